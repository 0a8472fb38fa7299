"""Finds the route that does the work: through a kernel, and through one trip of each loop.

Compilers put the arm that skips a loop, or that only clears its results, on the fall-through
path. So a route does not follow the text. At each predicated forward branch it takes the arm with
an inner loop, or else the arm with the most modelled cycles. Where a real run is known, it takes
the arm that the run took most often.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.kernel.flow.graph import Block
from iga_deps.kernel.flow.loops import Loop, find_loops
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
    """A loop, with the route of one trip through it."""

    def __init__(self, loop: Loop) -> None:
        self.head: Final = loop.head
        self.latch: Final = loop.latch
        self.depth: Final[int] = loop.depth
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
        self.spans: Final = [Span(loop) for loop in find_loops(graph)]
        self._latch_numbers: Final = {int(span.latch.number) for span in self.spans}
        self._ways: Final = _find_ways(graph.blocks)
        self._weights: Final = _block_weights(model, self.spans, self._ways)
        self._taken: Final = _count_edges(run or [])
        self._exit_weights: Final[dict[int, int]] = {}  # of the route from each block to its end
        self._to_exit: Final = self._choose_ways(0, len(graph.blocks) - 1, self._exit_weights)
        # Each trip of an outer loop holds one of every inner loop, so a deep nest would take
        # quadratic time. This many instructions may be routed, and small loops go first.
        self._budget: i64 = 3 * self._size + 2000
        sizes = [(int(span.latch.end - span.head.start), n) for n, span in enumerate(self.spans)]
        for _, number in sorted(sizes):
            self._find_trip(self.spans[number])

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

    def _find_trip(self, span: Span) -> None:
        size = span.latch.end - span.head.start
        if size > self._budget:
            return
        self._budget -= size
        onward = self._choose_ways(span.head.number, span.latch.number, {})
        legs: list[Leg] = []
        block = span.head
        while block is not span.latch:
            if block.number not in onward or not self._pass(block, onward[block.number], legs):
                return
            block = self.blocks[onward[block.number]]
        span.trip = [*legs, Leg(block, True)]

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


def _block_weights(model: Model, spans: list[Span], ways: list[list[int]]) -> list[int]:
    """The cycles of each block over the assumed trips of the loops around it.

    They are those of the floor, so that annotations change no route.
    """
    blocks = model.subject.graph.blocks
    if all([len(onward) < 2 for onward in ways]):
        return [0] * len(blocks)
    opening = {int(span.head.number) for span in spans}
    closing = {int(span.latch.number) for span in spans}
    floor, depth = Floor(model, False), 0
    weights: list[int] = []
    for block in blocks:
        depth += int(block.number in opening)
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
