"""Finds the loops of a kernel, and the route that does the work through each.

Compilers put the arm that skips a loop, or that only clears its results, on the fall-through
path. So a route does not follow the text. At each predicated forward branch it takes the arm with
an inner loop, or else the arm with the most modelled cycles. Where a real run is known, it takes
the arm that the run took most often.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.kernel.flow.graph import Block
from iga_deps.kernel.offsets import UNSEEN
from iga_deps.reports.timing import Floor, Model
from iga_deps.reports.traces import FOLLOWED, Leg

_NOWHERE: Final = -1
ASSUMED_TRIPS: Final = 4  # of each loop
_DEEPEST_WEIGHED: Final = 8  # deeper loops weigh no more
_LOOP_WEIGHT: Final = 1 << 40  # more than the cycles of any arm without a loop
_HEAVIEST: Final = 1 << 60  # nested calls can double a weight at every level


@final
class Span:
    """The blocks from the target of a backward branch to the last branch that leads there."""

    def __init__(self, head: Block, latch: Block) -> None:
        self.head: Final = head
        self.latch: Final = latch
        self.depth = 1
        self.trip: list[Leg] = []  # empty if the loop is not timed


@final
class Router:
    """Chooses routes. A route passes through each loop on its way once, and follows calls.

    `spans` are the loops in the order of the text. `run` is the path of a real thread, if known.
    """

    def __init__(self, model: Model, run: list[Leg] | None = None) -> None:
        graph = model.subject.graph
        self.blocks: Final = graph.blocks
        self._size: Final[i64] = len(graph.instructions)
        self._latches: Final = _find_latches(graph.blocks)
        self._latch_numbers: Final = {int(latch.number) for latch in self._latches.values()}
        self._ways: Final = _find_ways(graph.blocks)
        self._weights: Final = _block_weights(model, self._latches, self._ways)
        self._taken: Final = _count_edges(run or [])
        self._exit_weights: Final[dict[int, int]] = {}  # of the route from each block to its end
        self._to_exit: Final = self._choose_ways(0, len(graph.blocks) - 1, self._exit_weights)
        # Each trip of an outer loop holds one of every inner loop, so a deep nest would take
        # quadratic time. This many instructions may be routed, and small loops go first.
        self._budget: i64 = 3 * self._size + 2000
        self.spans: Final = self._find_spans()

    def routes(self) -> list[list[Leg]]:
        """The route from the entry to the end, and then routes through the blocks that it skips."""
        self._budget = 12 * self._size + 2000
        visited = [False] * (len(self.blocks) - 1) + [True]
        routes: list[list[Leg]] = []
        for block in self.blocks:
            if not visited[block.number]:
                routes.append(self._route(block, visited))
        return routes

    def _route(self, block: Block, visited: list[bool]) -> list[Leg]:
        legs: list[Leg] = []
        passed: set[int] = set()
        while True:
            passed.add(block.number)
            following = self._to_exit.get(block.number, _NOWHERE)
            if following == _NOWHERE:  # code that was placed out of line jumps back
                following = _backward_target(block)
            self._pass(block, following, legs)
            if following == _NOWHERE or visited[following] or following in passed:
                break
            block = self.blocks[following]
        for leg in legs:
            visited[leg.block.number] = True
        return legs

    def _find_spans(self) -> list[Span]:
        spans = [Span(self.blocks[head], self._latches[head]) for head in sorted(self._latches)]
        sizes = [(int(span.latch.end - span.head.start), n) for n, span in enumerate(spans)]
        numbers = sorted([number for _, number in sorted(sizes) if self._find_trip(spans[number])])
        loops = [spans[number] for number in numbers]
        open_ends: list[int] = []
        for span in loops:
            while open_ends and open_ends[-1] < span.latch.end:
                open_ends.pop()
            open_ends.append(span.latch.end)
            span.depth = len(open_ends)
        return loops

    def _find_trip(self, span: Span) -> bool:
        """False if the span is no loop, since its head does not lead to its latch."""
        size = span.latch.end - span.head.start
        if size > self._budget:
            return True
        self._budget -= size
        onward = self._choose_ways(span.head.number, span.latch.number, {})
        if span.head is not span.latch and span.head.number not in onward:
            return False
        block = span.head
        while block is not span.latch:
            if not self._pass(block, onward[block.number], span.trip):
                span.trip.clear()
                return True
            block = self.blocks[onward[block.number]]
        span.trip.append(Leg(block, True))
        return True

    def _choose_ways(self, first: i64, last: i64, route_weights: dict[int, int]) -> dict[int, int]:
        """For each block from `first` on, the next block of its heaviest route to block `last`.

        A route to the end of the text may also end earlier, and goes by cycles alone. In a trip, an
        inner loop outweighs all else. `route_weights` is filled in.
        """
        may_end_early = last == len(self.blocks) - 1
        onward: dict[int, int] = {}
        route_weights[last] = 0
        for number in range(last - 1, first - 1, -1):
            best = (-1, 0)
            for way in self._ways[number]:
                if way in route_weights:
                    merit = (self._taken.get((number, way), 0), route_weights[way])
                    if merit > best:
                        best, onward[number] = merit, way
            if number in onward or may_end_early:
                called = self._exit_weights.get(self.blocks[number].callee, 0)
                weight = self._weights[number] + called + best[1]
                if number in self._latch_numbers and not may_end_early:
                    weight += _LOOP_WEIGHT
                route_weights[number] = min(weight, _HEAVIEST)
        return onward

    def _pass(self, block: Block, following: i64, legs: list[Leg]) -> bool:
        """Adds a block and all that it calls. False if the budget ruled out a call."""
        returns: dict[int, int] = {}  # by each callee that is under way, where it returns to
        is_whole = True
        legs.append(Leg(block, is_taken(block, following)))
        while True:
            if block.callee >= 0 and block.callee not in returns:  # a recursive call is skipped
                is_whole = self._budget >= 0
                if is_whole:
                    returns[block.callee], following = following, block.callee
            if not returns:
                return is_whole
            block = self.blocks[following]
            self._budget -= block.end - block.start + 1
            following = self._to_exit.get(block.number, _NOWHERE)
            if following == _NOWHERE:
                following = returns.popitem()[1]
            legs.append(Leg(block, is_taken(block, following)))


def is_taken(block: Block, following: i64) -> bool:
    """Whether the branch of a block is taken on the way to the block `following`."""
    if following == _NOWHERE or block.branch is None:
        return False
    is_jump = block.branch in FOLLOWED or block.returns
    return (is_jump and not block.predicated) or block.calls() or following != block.number + 1


def _backward_target(block: Block) -> int:
    earlier = min(block.jip, block.uip)
    is_backward = block.branch in FOLLOWED and earlier != UNSEEN and earlier <= block.number
    return earlier if is_backward else _NOWHERE


def _find_latches(blocks: list[Block]) -> dict[int, Block]:
    """By the target of a backward branch, the last block that branches there."""
    return {_backward_target(block): block for block in blocks if _backward_target(block) >= 0}


def _find_ways(blocks: list[Block]) -> list[list[int]]:
    """For each block, the later blocks that can come next.

    A loop that ends in an unconditional jump is left through a branch above that jump. So that a
    route runs the whole body, the jump leads on to the target of the nearest such branch.
    """
    ways: list[list[int]] = []
    open_branches: list[Block] = []  # predicated forward branches whose targets are still to come
    for block in blocks:
        while open_branches and open_branches[-1].jip <= block.number:
            open_branches.pop()
        onward = _forward_ways(block)
        head = _backward_target(block)
        if len(onward) == 2:
            open_branches.append(block)
        elif not onward and open_branches and 0 <= head <= open_branches[-1].number:
            onward.append(open_branches[-1].jip)
        ways.append(onward)
    return ways


def _forward_ways(block: Block) -> list[int]:
    """A thread runs both arms of an `if`, so only the branches of `FOLLOWED` can skip code."""
    following: int = block.number + 1
    if block.ends_path or (block.returns and not block.predicated):
        return []
    if block.branch not in FOLLOWED:
        return [following]
    targets: list[int] = [block.jip] if min(block.jip, block.uip) > block.number else []
    return [following, *targets] if block.predicated else targets


def _block_weights(model: Model, latches: dict[int, Block], ways: list[list[int]]) -> list[int]:
    """The cycles of each block over the assumed trips of the loops around it.

    They are those of the floor, so that annotations change no route.
    """
    blocks = model.subject.graph.blocks
    if all([len(onward) < 2 for onward in ways]):
        return [0] * len(blocks)
    closing = {int(latch.number) for latch in latches.values()}
    floor, depth = Floor(model, False), 0
    weights: list[int] = []
    for block in blocks:
        depth += int(block.number in latches)
        floor.rest()
        runs: int = ASSUMED_TRIPS ** min(depth, _DEEPEST_WEIGHED)
        weights.append(runs * floor.time([Leg(block, block.number in closing)]))
        depth -= int(block.number in closing)
    return weights


def _count_edges(run: list[Leg]) -> dict[tuple[int, int], int]:
    counts: dict[tuple[int, int], int] = {}
    for place in range(1, len(run)):
        edge: tuple[int, int] = (run[place - 1].block.number, run[place].block.number)
        counts[edge] = counts.get(edge, 0) + 1
    return counts
