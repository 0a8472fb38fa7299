"""What one trip of each loop costs in the steady state, and what bounds it."""

from math import ceil
from typing import Final, NamedTuple, final

from librt.vecs import append, vec
from mypy_extensions import i64

from iga_deps.deps.ops import Op
from iga_deps.hardware.target import Target
from iga_deps.isa.swsb import PIPE_NAMES
from iga_deps.reports.advice import Trip, advice_for
from iga_deps.reports.recurrence import Link, Recurrences, cycles_per_trip
from iga_deps.reports.steady_state import Reassigned, steady_trip
from iga_deps.reports.timing import Floor, Model, Written
from iga_deps.reports.traces import Leg
from iga_deps.reports.trips import ASSUMED_TRIPS, Router, Span
from iga_deps.timing.latency import DPAS_UNIT, LONE_DPAS, UNITS

_BINDING: Final = 0.75  # the share of a trip from which something counts as its bound


class Loop(NamedTuple):
    """The instructions from `first` to `last`. `trip` has the stretches that a trip runs.

    `bound` says what limits a trip: `unit`, `chain`, `issue` or `stalls`. It is empty, and the
    figures are 0, for a loop that is nested too deeply to be timed. `threads` is how many threads
    it would take to keep the busiest unit or the issue port busy.
    """

    first: int
    last: int
    depth: int
    trip: list[range]
    cycles_per_trip: float
    floor_per_trip: float
    busiest_unit: str
    unit_cycles: int
    chain: list[Link]
    threads: int
    bound: str
    advice: str

    @property
    def chain_cycles(self) -> float:
        return cycles_per_trip(self.chain)

    @property
    def skips(self) -> list[range]:
        """The stretches of the loop that its trip does not run."""
        skips: list[range] = []
        start = self.first
        for stretch in self.trip:
            if start <= stretch.start <= self.last:  # a callee lies outside
                if start < stretch.start:
                    skips.append(range(start, stretch.start))
                start = stretch.stop
        return skips


def find_loops(model: Model, router: Router) -> list[Loop]:
    if not router.spans:
        return []
    timer = _LoopTimer(model)
    return [timer.loop(span) for span in router.spans]


def totals_by_loop(loops: list[Loop], amounts: dict[int, int]) -> list[int]:
    """Sums amounts that are given by instruction, each into the innermost loop around it."""
    totals = [0] * len(loops)
    around: list[int] = []
    entered = 0
    for index in sorted(amounts):
        while entered < len(loops) and loops[entered].first <= index:
            around.append(entered)
            entered += 1
        while around and loops[around[-1]].last < index:
            around.pop()
        if around:
            totals[around[-1]] += amounts[index]
    return totals


def modelled_weights(loops: list[Loop]) -> list[float]:
    """The cycles of each loop outside its inner ones, if every loop runs equally many trips."""
    weights: list[float] = []
    around: list[int] = []
    for loop in loops:
        del around[loop.depth - 1 :]
        runs = float(ASSUMED_TRIPS) ** min(loop.depth, 100)
        if around:
            weights[around[-1]] -= loop.cycles_per_trip * runs / ASSUMED_TRIPS
        around.append(len(weights))
        weights.append(loop.cycles_per_trip * runs)
    return weights


def unit_name(op: Op, target: Target) -> str:
    """A pipe's letter, `dpas`, `math`, or a send with its function."""
    if op.pipe >= 0:
        return "alu" if target.strategy.single else PIPE_NAMES[op.pipe]
    operation = op.instruction.operation
    if op.message is not None:
        return f"send.{operation.function}"
    return "dpas" if operation.repeat else "math"


@final
class _LoopTimer:
    def __init__(self, model: Model) -> None:
        self.model: Final = model
        self.written: Final = Written(model)
        self.floor: Final = Floor(model)
        self.recurrences: Final = Recurrences(model)
        self.busy: Final = vec[i64]([0] * UNITS)
        self.reassigned: Final = Reassigned(model)

    def loop(self, span: Span) -> Loop:
        first: int = span.head.start
        last: int = span.latch.end - 1
        if not span.trip:
            return Loop(first, last, span.depth, [], 0.0, 0.0, "", 0, [], 0, "", "")
        model, steps = self.model, self._steps(span.trip)
        cycles, stalls = steady_trip(self.written, span.trip)
        floor, hazards = steady_trip(self.floor, span.trip)
        unit, unit_cycles = self._busiest(steps)
        chain = self.recurrences.longest(steps)
        size: int = len(steps)
        issue = size + sum([leg.taken for leg in span.trip]) * (int(model.latencies.branch) - 1)
        limits = [(float(unit_cycles), "unit"), (cycles_per_trip(chain), "chain")]
        limit, bound = max([*limits, (float(issue), "issue")])
        bound = bound if limit >= _BINDING * cycles else "stalls"
        timed = Trip(steps, cycles, floor, stalls, hazards)
        advice = advice_for(model, timed, bound, unit, self.reassigned)
        threads = ceil(cycles / max(unit_cycles, size))
        trip = [range(leg.block.start, leg.block.end) for leg in span.trip]
        return Loop(
            first, last, span.depth, trip, cycles, floor, unit, unit_cycles, chain, threads,
            bound, advice,
        )  # fmt: skip

    def _steps(self, trip: list[Leg]) -> vec[i64]:
        """The instructions of a trip, without those that only wait."""
        steps, instructions = vec[i64](), self.model.subject.instructions
        for leg in trip:
            for index in range(leg.block.start, leg.block.end):
                if not instructions[index].only_waits():
                    steps = append(steps, index)
        return steps

    def _busiest(self, steps: vec[i64]) -> tuple[str, int]:
        """The unit with the most work in a trip, and its cycles.

        As in the floor, every `dpas` directly after another continues a macro.
        """
        busy, timings = self.busy, self.model.timings
        busiest = steps[len(steps) - 1]
        previous: i64 = -1
        for index in steps:
            unit = timings[index].unit
            if unit >= 0:
                busy[unit] += timings[index].busy - LONE_DPAS * i64(unit == previous == DPAS_UNIT)
                if busy[unit] > busy[timings[busiest].unit]:
                    busiest = index
            previous = unit
        cycles = busy[timings[busiest].unit]
        for index in steps:
            busy[max(timings[index].unit, 0)] = 0
        return unit_name(self.model.ops[busiest], self.model.subject.target), cycles
