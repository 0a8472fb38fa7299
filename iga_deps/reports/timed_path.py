"""The path along which `explain` times a kernel: a real thread's, or else an assumed one."""

from bisect import bisect_right
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.kernel.flow.graph import Block, FlowGraph
from iga_deps.reports.timing import Cost, Floor, Model, Written
from iga_deps.reports.traces import Leg
from iga_deps.reports.trips import ASSUMED_TRIPS, Router, Span, is_taken

# A nest runs its innermost loop exponentially often. The assumed path may have this many
# instructions, and so many more for each of the kernel's. Beyond that, outer loops run once.
_ALLOWANCE: Final = 1 << 16
_ALLOWANCE_PER_INSTRUCTION: Final = 12


@final
class TimedPath:
    """`cost` has the cycles of the path, and the stalls of every instruction that was timed.

    Code that an assumed path skips is timed too, so that its waits have figures, but it does not
    count towards the cycles. `repeated_levels` is None if every loop runs its assumed trips, and
    otherwise says how many levels of a nest do, from the inside.
    """

    def __init__(self, model: Model, router: Router, run: list[Leg] | None) -> None:
        self.is_real: Final = run is not None
        self.repeated_levels: int | None = None
        # By instruction, how often the path runs it. By a block's first, the block's cycles.
        self.runs: Final = vec[i64]([0] * (len(model.ops) + 1))
        self.block_cycles: Final = vec[i64]([0] * (len(model.ops) + 1))
        routes = [run] if run is not None else self._assumed(router, len(model.ops))
        self.cost: Final = self._time(model, routes or [[]])

    def _assumed(self, router: Router, size: i64) -> list[list[Leg]]:
        once = routes = router.routes()
        levels = _by_level(router.spans)
        for count in range(1, len(levels) + 1):
            longer = _repeated(once, levels[:count], _ALLOWANCE + _ALLOWANCE_PER_INSTRUCTION * size)
            if longer is None:
                self.repeated_levels = count - 1
                return routes
            routes = longer
        if not all([len(span.trip) > 0 for span in router.spans]):
            self.repeated_levels = len(levels)
        return routes

    def _time(self, model: Model, routes: list[list[Leg]]) -> Cost:
        written, cycles = Written(model), 0
        for leg in routes[0]:
            block, leg_cycles = leg.block, written.time_leg(leg)
            cycles += leg_cycles
            self.block_cycles[block.start] += leg_cycles
            for index in range(block.start, block.end):
                self.runs[index] += 1
        stalls = written.take_stalls()
        for route in routes[1:]:
            written.rest()
            written.time(route)
        for wait, stall in written.take_stalls().items():
            if not self.runs[stall.index]:
                stalls[wait] = stall
        return Cost(model.count_syncs(), cycles, Floor(model, False).time(routes[0]), stalls)

    def skipped(self) -> list[range]:
        """The stretches of instructions that the path never runs."""
        stretches: list[range] = []
        start: i64 = 0
        for index in range(len(self.runs)):
            if self.runs[index] or index == len(self.runs) - 1:
                if start < index:
                    stretches.append(range(start, index))
                start = index + 1
        return stretches


def legs_of_run(graph: FlowGraph, executed: list[range]) -> list[Leg]:
    """The path of a real thread, given the stretches of instructions that it ran.

    A thread may start in the middle of a block, so a leg can be a part of one.
    """
    starts = [int(block.start) for block in graph.blocks]
    parts: list[Block] = []
    for stretch in executed:
        for number in range(bisect_right(starts, stretch.start) - 1, len(starts) - 1):
            block = graph.blocks[number]
            start, end = max(int(block.start), stretch.start), min(int(block.end), stretch.stop)
            if start >= end:
                break
            is_whole = start == block.start and end == block.end
            parts.append(block if is_whole else Block(number, start, end))
    legs: list[Leg] = []
    for place, part in enumerate(parts):
        block = graph.blocks[part.number]
        following: i64 = parts[place + 1].number if place + 1 < len(parts) else i64(-1)
        legs.append(Leg(part, part.end == block.end and is_taken(block, following)))
    return legs


def _by_level(spans: list[Span]) -> list[dict[int, Span]]:
    """The timed loops by their latches: first those with no loop on their trips, and so on up."""
    levels: list[dict[int, Span]] = []
    level_of: dict[int, int] = {}
    for _, number in sorted([(len(span.trip), n) for n, span in enumerate(spans) if span.trip]):
        span = spans[number]
        level = 1 + max([level_of.get(leg.block.number, -1) for leg in span.trip])
        if level == len(levels):
            levels.append({})
        levels[level][span.latch.number] = span
        level_of[span.latch.number] = level
    return levels


def _repeated(
    routes: list[list[Leg]], levels: list[dict[int, Span]], budget: i64
) -> list[list[Leg]] | None:
    """The routes with more trips of these loops, or None if that is too many instructions."""
    for loops in reversed(levels):
        longer: list[list[Leg]] = []
        size: i64 = 0
        for route in routes:
            legs: list[Leg] = []
            for leg in route:
                added = [*_further_trips(loops.get(leg.block.number)), leg]
                size += sum([int(each.block.end - each.block.start) for each in added])
                if size > budget:
                    return None
                legs += added
            longer.append(legs)
        routes = longer
    return routes


def _further_trips(span: Span | None) -> list[Leg]:
    """What a route runs between arriving at a loop's latch and leaving through it."""
    if span is None:
        return []
    return [span.trip[-1], *span.trip[:-1]] * (ASSUMED_TRIPS - 1)
