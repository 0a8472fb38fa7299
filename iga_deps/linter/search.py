"""Walks blocks until nothing new is pending anywhere, which covers every path.

A subroutine is walked once for all its callers. A fact that enters it is replaced by a
stand-in, shared by every fact that would fare the same, and what is left of the stand-in at
the returns is handed back to each of those. So call sites stay apart at any depth.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.depset import DepSet
from iga_deps.deps.worklist import Worklist
from iga_deps.linter.facts import Fact, FactSet
from iga_deps.linter.findings import NOBODY
from iga_deps.linter.points import Point, Subroutine
from iga_deps.linter.walker import Walker


@final
class _Summary:
    def __init__(self) -> None:
        self.origins: Final[dict[tuple[tuple[int, ...], DepSet, DepSet, DepSet, DepSet], int]] = {}
        self.returned: Final[dict[int, FactSet]] = {}  # by origin


@final
class Search:
    def __init__(self, walker: Walker, points: list[Point]) -> None:
        self.walker: Final = walker
        self.pending: Final = walker.pending
        self.points: Final = points
        self.states: Final[list[FactSet | None]] = [None] * len(points)
        self.summaries: Final[dict[Subroutine, _Summary]] = {}
        self.work: Final = Worklist(len(points))

    def run(self) -> None:
        number = self.work.pop()
        while number >= 0:
            self._visit(number)
            number = self.work.pop()

    def _visit(self, number: i64) -> None:
        point = self.points[number]
        block = point.block
        state = self.states[number]
        self.pending.load([] if state is None else state.facts())
        self.walker.walk(block)
        for successor in point.successors:
            self._add(successor, self._leave(point, self.points[successor]))
        if point.callee is not None:
            self._call(point, point.callee)
        if block.returns and point.home is not None:
            self._return(point.home, self.pending.leave(block.end - 1, self.walker.strict))

    def _leave(self, point: Point, target: Point) -> list[Fact]:
        """At the error level, a taken branch retires every in-order instruction (C4)."""
        if target.block.start == point.block.end:
            return self.pending.leave(NOBODY, True)
        return self.pending.leave(point.block.end - 1, self.walker.strict)

    def _add(self, number: i64, facts: list[Fact]) -> None:
        if not facts:
            return
        state = self.states[number]
        if state is None:
            state = self.states[number] = FactSet()
        visited = self.work.visits[number] > 0
        for fact in facts:
            if state.add(fact, visited):
                self.work.push(number)

    def _summary(self, subroutine: Subroutine) -> _Summary:
        if subroutine not in self.summaries:
            self.summaries[subroutine] = _Summary()
        return self.summaries[subroutine]

    def _call(self, point: Point, callee: Subroutine) -> None:
        summary = self._summary(callee)
        entering: list[Fact] = []
        returning = _facts_of(summary, 0)
        for fact in self._leave(point, self.points[callee.entry]):
            key = fact.fate(), fact.reads, fact.writes, fact.late, fact.unproven
            origin = summary.origins.get(key, 0)
            if not origin:
                origin = summary.origins[key] = len(summary.origins) + 1
                stand_in = fact.copy()
                stand_in.origin = origin
                entering.append(stand_in)
            for left in _facts_of(summary, origin):
                own = left.copy()
                own.producer, own.op, own.origin = fact.producer, fact.op, fact.origin
                own.via = fact.via
                returning.append(own)
        self._add(callee.entry, entering)
        if point.block.comes_back:
            self._add(point.after_call, returning)

    def _return(self, home: Subroutine, facts: list[Fact]) -> None:
        returned = self._summary(home).returned
        grew = False
        for fact in facts:
            if fact.origin not in returned:
                returned[fact.origin] = FactSet()
            grew = returned[fact.origin].add(fact, True) or grew
        if grew:
            for caller in home.callers:
                self.work.push(caller)


def _facts_of(summary: _Summary, origin: int) -> list[Fact]:
    facts = summary.returned.get(origin)
    return [] if facts is None else facts.facts()
