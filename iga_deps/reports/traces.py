"""The paths along which `cost` times a kernel, to compare sets of annotations.

Each *trace* starts at the first block that no earlier one has visited, so together they visit every
block. A trace falls through each predicated forward branch, and takes a backward one the first few
times. These are not the paths that a thread is likely to take: `trips.py` finds those.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.isa import opcodes
from iga_deps.kernel.flow.graph import Block, FlowGraph
from iga_deps.kernel.offsets import UNSEEN

_BACKWARD_TAKEN: Final = 3  # how often each backward branch is taken
_CALLS_FOLLOWED: Final = 16  # and how often each call is followed
# The branches that a path can take. It falls through the others, since a thread runs both arms.
FOLLOWED: Final = [opcodes.JMPI, opcodes.BRD, opcodes.GOTO, opcodes.WHILE]
_END: Final = -1
# A nest of n loops runs its innermost 3 * n + 1 times. So that time stays in proportion, nothing is
# repeated any more after this many instructions, plus so many for each of the kernel's.
_ALLOWANCE: Final = 1 << 16
_REPEATS: Final = 12


@final
class Leg:
    """One pass through a block. `taken` says that its branch is taken."""

    def __init__(self, block: Block, taken: bool) -> None:
        self.block: Final = block
        self.taken: Final = taken


def find_traces(graph: FlowGraph) -> list[list[Leg]]:
    tracer = _Tracer(graph)
    traces: list[list[Leg]] = []
    for block in graph.blocks[:-1]:
        if tracer.first_trace[block.number] < 0:
            traces.append(tracer.trace(block, len(traces)))
    return traces


@final
class _Tracer:
    def __init__(self, graph: FlowGraph) -> None:
        self.blocks: Final = graph.blocks
        # By block: the first trace that has visited it, and how often its branch has been reached.
        self.first_trace: Final = [-1] * len(graph.blocks)
        self.reached: Final = [0] * len(graph.blocks)
        self.returns: list[int] = []
        self.budget: i64 = _ALLOWANCE + _REPEATS * len(graph.instructions)

    def trace(self, block: Block, number: int) -> list[Leg]:
        legs: list[Leg] = []
        self.returns = []
        while True:
            if self.first_trace[block.number] < 0:
                self.first_trace[block.number] = number
            self.budget -= block.end - block.start
            following, taken = self._next(block)
            legs.append(Leg(block, taken))
            if following == _END or following == len(self.blocks) - 1:
                return legs
            if not self.returns and 0 <= self.first_trace[following] < number:
                return legs
            block = self.blocks[following]

    def _next(self, block: Block) -> tuple[i64, bool]:
        """The next block or `_END`, and whether a branch is taken to get there."""
        following = block.number + 1
        if block.branch is None:
            return _END if block.ends_path else following, False
        self.reached[block.number] += 1
        if block.calls():
            if (
                block.callee == UNSEEN
                or self.reached[block.number] > _CALLS_FOLLOWED
                or self.budget < 0
            ):
                return _END, False
            self.returns.append(following)
            return block.callee, True
        if block.returns and not block.predicated:
            return (self.returns.pop(), True) if self.returns else (_END, False)
        if block.branch not in FOLLOWED:
            return following, False
        earlier = min(block.jip, block.uip)
        if earlier == UNSEEN:
            return _END, False
        if earlier > block.number:
            return (following, False) if block.predicated else (block.jip, True)
        if self.reached[block.number] <= _BACKWARD_TAKEN and self.budget >= 0:
            return earlier, True
        return following if block.predicated else _END, False
