"""Times a trip of a loop again and again, until its cycles repeat."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.subject import Subject
from iga_deps.errors import IgaDepsError
from iga_deps.reports.timing import Model, Run, Stall, Written
from iga_deps.reports.traces import Leg
from iga_deps.reports.trips import Router, Span

_MOST_TRIPS: Final = 64
_LONGEST_PERIOD: Final = 8


def steady_trip(run: Run, trip: list[Leg]) -> tuple[float, list[Stall]]:
    """The mean cycles of a trip once they repeat, and the stalls of the slowest trip among those.

    They have to repeat for as long as the slowest result of a trip takes to arrive.
    """
    horizon: i64 = 0
    for leg in trip:
        for index in range(leg.block.start, leg.block.end):
            horizon = max(horizon, run.model.timings[index].until_dst)
    run.rest()
    times: list[int] = []
    stalls: list[list[Stall]] = []
    period = 0
    while not period and len(times) < _MOST_TRIPS:
        times.append(run.time(trip))
        stalls.append(list(run.take_stalls().values()))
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


@final
class Reassigned:
    """Times trips as `assign` would annotate them, so that it is advised only where it helps."""

    def __init__(self, model: Model) -> None:
        self._kernel: Final = model.subject.kernel
        self._written: Written | None = None
        self._spans: dict[int, Span] | None = None  # by the input's branch that closes each

    def cycles_per_trip(self, last: int, fallback: float) -> float:
        """Of the loop that ends at `last`, or `fallback` if `assign` refuses or changes nothing."""
        if self._spans is None:
            self._spans = self._assign()
        assigned = self._spans.get(last)
        if self._written is None or assigned is None or not assigned.trip:
            return fallback
        return steady_trip(self._written, assigned.trip)[0]

    def _assign(self) -> dict[int, Span]:
        from iga_deps.assigner.constraints import Constraints
        from iga_deps.assigner.phases import assignment_edits

        try:
            edits = assignment_edits(self._kernel, Constraints(self._kernel))
        except IgaDepsError:
            return {}
        if not edits.changes_anything():
            return {}
        kernel = edits.applied(edits.instructions())
        model = Model(Subject(kernel))
        self._written = Written(model)
        spans = {int(span.latch.end) - 1: span for span in Router(model).spans}
        branches = zip(self._kernel.jumps, kernel.jumps, strict=True)
        return {old.index: spans[new.index] for old, new in branches if new.index in spans}
