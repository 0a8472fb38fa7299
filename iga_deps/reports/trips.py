"""Finds the loops of a kernel, and the path of one trip through each."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.kernel.flow.graph import Block, FlowGraph
from iga_deps.kernel.offsets import UNSEEN
from iga_deps.reports.traces import FOLLOWED, Leg

_NOWHERE: Final = -1


@final
class Span:
    """The blocks from the target of a backward branch to the last branch that leads there."""

    def __init__(self, head: Block, latch: Block) -> None:
        self.head: Final = head
        self.latch: Final = latch
        self.depth = 1
        self.trip: list[Leg] = []  # empty if the loop is not timed


def find_spans(graph: FlowGraph) -> list[Span]:
    """In the order of the text.

    A trip of an outer loop runs each inner one once, so deep nests would take quadratic time.
    Small loops go first, and those that no longer fit a budget get no trip.
    """
    blocks = graph.blocks
    latches = {_backward_target(each): each for each in blocks if _backward_target(each) >= 0}
    spans = [Span(blocks[head], latches[head]) for head in sorted(latches)]
    finder = _TripFinder(blocks, 3 * len(graph.instructions) + 2000)
    sizes = sorted([(int(each.latch.end - each.head.start), n) for n, each in enumerate(spans)])
    loops = sorted([number for _, number in sizes if finder.is_loop(spans[number])])
    open_ends: list[int] = []
    for number in loops:
        span = spans[number]
        while open_ends and open_ends[-1] < span.latch.end:
            open_ends.pop()
        open_ends.append(span.latch.end)
        span.depth = len(open_ends)
    return [spans[number] for number in loops]


def _backward_target(block: Block) -> int:
    earlier = min(block.jip, block.uip)
    is_backward = block.branch in FOLLOWED and earlier != UNSEEN and earlier <= block.number
    return earlier if is_backward else _NOWHERE


def _ways_on(block: Block) -> list[int]:
    """The later blocks that can come next. The first is the one that the cost model takes."""
    following: int = block.number + 1
    if block.ends_path or (block.returns and not block.predicated):
        return []
    if block.branch not in FOLLOWED:
        return [following]
    targets: list[int] = [block.jip] if min(block.jip, block.uip) > block.number else []
    return [following, *targets] if block.predicated else targets


@final
class _TripFinder:
    def __init__(self, blocks: list[Block], budget: i64) -> None:
        self.blocks: Final = blocks
        self.budget = budget  # of instructions, over all trips

    def is_loop(self, span: Span) -> bool:
        """Gives it its trip. A branch that its own target does not lead to closes no loop."""
        size = span.latch.end - span.head.start
        if size > self.budget:
            return True
        self.budget -= size
        onward = {int(span.latch.number): int(span.head.number)}
        for number in range(span.latch.number - 1, span.head.number - 1, -1):
            for way in reversed(_ways_on(self.blocks[number])):
                if way in onward:
                    onward[number] = way
        if span.head.number not in onward:
            return False
        block, legs = span.head, span.trip
        while block is not span.latch:
            if not self._pass(block, onward[block.number], legs):
                legs.clear()
                return True
            block = self.blocks[onward[block.number]]
        legs.append(Leg(block, True))
        return True

    def _pass(self, block: Block, following: i64, legs: list[Leg]) -> bool:
        """Adds a block, and what it calls. False if that is more than the budget allows."""
        returns: list[int] = []
        legs.append(Leg(block, _is_taken(block, following)))
        while True:
            if block.callee >= 0:
                returns.append(following)
                following = block.callee
            if not returns:
                return True
            block = self.blocks[following]
            self.budget -= block.end - block.start + 1
            if self.budget < 0:
                return False
            ways = _ways_on(block)
            following = ways[0] if ways else returns.pop()
            legs.append(Leg(block, not ways or _is_taken(block, following)))


def _is_taken(block: Block, following: i64) -> bool:
    is_jump = block.branch in FOLLOWED and not block.predicated
    return is_jump or block.calls() or following != block.number + 1
