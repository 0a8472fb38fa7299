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
from iga_deps.reports.timing import Floor, Model, Run, Stall, Written
from iga_deps.reports.traces import LOOP_TRIPS, Leg
from iga_deps.reports.trips import Span, find_spans
from iga_deps.timing.latency import DPAS_UNIT, LONE_DPAS, UNITS

_MOST_TRIPS: Final = 64
_LONGEST_PERIOD: Final = 8
_BINDING: Final = 0.75  # the share of a trip from which something counts as its bound


class Loop(NamedTuple):
    """The instructions from `first` to `last`. A trip runs each inner loop once.

    `bound` is `unit`, `chain`, `issue` or `stalls`. It is empty, and the figures are 0, for a loop
    that is nested too deeply to be timed. `threads` would keep the busiest unit or the issue busy.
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


def find_loops(model: Model) -> list[Loop]:
    spans = find_spans(model.subject.graph)
    if not spans:
        return []
    timer = _LoopTimer(model)
    return [timer.loop(span) for span in spans]


def modelled_weights(loops: list[Loop]) -> list[float]:
    """The cycles of each loop outside its inner ones, if every loop runs equally many trips."""
    weights: list[float] = []
    around: list[int] = []
    for loop in loops:
        del around[loop.depth - 1 :]
        runs = (LOOP_TRIPS + 1.0) ** min(loop.depth, 100)
        if around:
            weights[around[-1]] -= loop.cycles_per_trip * runs / (LOOP_TRIPS + 1)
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

    def loop(self, span: Span) -> Loop:
        first: int = span.head.start
        last: int = span.latch.end - 1
        if not span.trip:
            return Loop(first, last, span.depth, [], 0.0, 0.0, "", 0, [], 0, "", "")
        model, steps = self.model, self._steps(span.trip)
        horizon: i64 = 0
        for index in steps:
            horizon = max(horizon, model.timings[index].until_dst)
        cycles, stalls = _steady(self.written, span.trip, horizon)
        floor, hazards = _steady(self.floor, span.trip, horizon)
        unit, unit_cycles = self._busiest(steps)
        chain = self.recurrences.longest(steps)
        size: int = len(steps)
        issue = size + sum([leg.taken for leg in span.trip]) * (int(model.latencies.branch) - 1)
        limits = [(float(unit_cycles), "unit"), (cycles_per_trip(chain), "chain")]
        limit, bound = max([*limits, (float(issue), "issue")])
        bound = bound if limit >= _BINDING * cycles else "stalls"
        advice = advice_for(model, Trip(steps, cycles, floor, stalls, hazards), bound, unit)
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
        """As in the floor, every `dpas` directly after another continues a macro."""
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


def _steady(run: Run, trip: list[Leg], horizon: i64) -> tuple[float, dict[int, Stall]]:
    """The mean cycles of a trip once they repeat, and the stalls of the slowest trip among those.

    They have to repeat for `horizon` cycles, within which every result of a trip arrives.
    """
    run.rest()
    times: list[int] = []
    stalls: list[dict[int, Stall]] = []
    period = 0
    while not period and len(times) < _MOST_TRIPS:
        times.append(run.time(trip))
        stalls.append(run.take_stalls())
        period = _period(times, horizon)
    last = times[-(period or _MOST_TRIPS // 2) :]
    return sum(last) / len(last), stalls[len(times) - len(last) + last.index(max(last))]


def _period(times: list[int], horizon: i64) -> int:
    """The shortest period with which `times` ends, or 0."""
    count: i64 = len(times)
    for period in range(1, min(count // 2, _LONGEST_PERIOD) + 1):
        place = count - 1
        repeated: i64 = 0
        while place >= period and times[place] == times[place - period]:
            repeated += times[place]
            place -= 1
        if repeated >= horizon and count - 1 - place >= period:
            return period
    return 0
