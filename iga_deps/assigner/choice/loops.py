"""The loops of a kernel as its text shows them. They steer choices and prove nothing."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.isa import opcodes
from iga_deps.isa.swsb import MAX_TOKENS
from iga_deps.kernel.flow.graph import FlowGraph
from iga_deps.kernel.offsets import UNSEEN

_LOOP_BRANCHES: Final = [opcodes.JMPI, opcodes.BRD, opcodes.GOTO, opcodes.WHILE]
_UNNAMED: Final = vec[i64]([-1] * MAX_TOKENS)


@final
@mypyc_attr(acyclic=True)
class Loop:
    """From a backward target to its last branch."""

    def __init__(self, start: i64, end: i64, parent: "Loop | None") -> None:
        self.start: Final = start
        self.end: Final = end
        self.parent: Final = parent
        self.is_innermost = True
        if parent is not None:
            parent.is_innermost = False
        self.first_use: Final = _UNNAMED[:]  # the first instruction to name each token


def find_loops(graph: FlowGraph) -> list[Loop | None]:
    """The innermost loop around each instruction."""
    ends: dict[int, int] = {}
    for jump in graph.jumps:
        start = min(jump.jip, jump.uip)
        if UNSEEN < start <= jump.index:
            if jump.opcode in _LOOP_BRANCHES:
                ends[start] = jump.index + 1
    around: list[Loop | None] = [None] * (len(graph.instructions) + 1)
    starts = sorted(ends, reverse=True)
    loop: Loop | None = None
    for index in range(starts[-1] if starts else len(around), len(around)):
        while loop is not None and index >= loop.end:
            loop = loop.parent
        if starts and starts[-1] == index:
            loop = Loop(index, ends[starts.pop()], loop)
        around[index] = loop
    return around


def note_use(loop: Loop | None, token: i64, index: i64) -> None:
    for _ in range(2):
        if loop is None:
            return
        if loop.first_use[token] < 0:
            loop.first_use[token] = index
        loop = loop.parent
