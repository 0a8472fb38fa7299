"""Walks blocks until nothing new is pending anywhere, which covers every path.

State: a set of facts at the top of each point, and for each subroutine what is left at its returns.
Join: see fact_sets.py. Transfer: see walker.py and pending.py.

A subroutine is walked once for all its callers. A fact that enters it is replaced by a
stand-in, shared by every fact that would fare the same, and what is left of the stand-in at
the returns is handed back to each of those. So call sites stay apart at any depth. Where
nested calls need too many stand-ins, the search starts again with all call sites merged.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.subject import NOBODY
from iga_deps.kernel.flow.worklist import Worklist
from iga_deps.linter.dataflow.facts import Fact
from iga_deps.linter.dataflow.join import FactSet, Merger
from iga_deps.linter.dataflow.walker import Walker
from iga_deps.linter.limits import Limits
from iga_deps.linter.paths.block_copies import Point, Subroutine


@final
class _Summary:
    def __init__(self) -> None:
        self.stand_ins: Final[dict[int, list[Fact]]] = {}  # by a hash
        self.returned: Final = [FactSet()]  # by origin

    def stand_in(self, fact: Fact, new: list[Fact]) -> Fact:
        """One that has to be made is also added to `new`."""
        bytes_hash = (fact.reads.summary + 3 * fact.writes.summary) % 1_000_003
        candidates = self.stand_ins.setdefault(fact.behaviour_hash() ^ bytes_hash, [])
        for each in candidates:
            same_bytes = each.reads.equals(fact.reads) and each.writes.equals(fact.writes)
            if same_bytes and each.behaves_like(fact):
                return each
        made = fact.copy()
        made.origin = len(self.returned)
        self.returned.append(FactSet())
        candidates.append(made)
        new.append(made)
        return made


def search(walker: Walker, points: list[Point], limits: Limits) -> None:
    if not _Search(walker, points, limits, False).run():
        _Search(walker, points, limits, True).run()


@final
class _Search:
    def __init__(
        self, walker: Walker, points: list[Point], limits: Limits, merges_calls: bool
    ) -> None:
        self.merges_calls: Final = merges_calls
        self.stand_ins_left: i64 = limits.stand_ins * (1 + len(walker.ops) // 2048)
        self.walker: Final = walker
        self.pending: Final = walker.pending
        self.points: Final = points
        self.states: Final[list[FactSet | None]] = [None] * len(points)
        self.summaries: Final[dict[Subroutine, _Summary]] = {}
        self.merger: Final = Merger(limits)
        self.work: Final = Worklist(len(points))
        # Retired facts that go only straight down the text, and the point that they wait at.
        self.passing: list[Fact] = []
        self.passing_to: i64 = NOBODY

    def run(self) -> bool:
        """False if it ran out of stand-ins."""
        number = self.work.pop()
        while number >= 0 and self.stand_ins_left >= 0:
            if not self.points[number].is_continuation:
                self._load(number)
                while number >= 0:
                    number = self._visit(self.points[number])
            number = self.work.pop()
        return self.stand_ins_left >= 0

    def _load(self, number: i64) -> None:
        state = self.states[number]
        facts = [] if state is None else state.facts
        if number == self.passing_to:
            facts, self.passing_to = facts + self.passing, NOBODY
        self.pending.load(facts)

    def _visit(self, point: Point) -> i64:
        """Gives the continuation, if there is one: what is pending there is already loaded."""
        block = point.block
        self.walker.walk(block, point.home is not None)
        continuation: i64 = NOBODY
        for successor in point.successors:
            target = self.points[successor]
            if target.is_continuation:
                continuation = successor
                continue
            self._add(successor, self._leave(point, target))
            if target.block.start == block.end and self.pending.looks_near:
                self.passing, self.passing_to = self.pending.retired_nearby(block.end), successor
        if point.callee is not None:
            self._call(point, point.callee)
        if block.returns and point.home is not None:
            self._return(point.home, self.pending.leave(block.end - 1, self.walker.strict))
        return continuation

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
        if self.merger.merge(state, facts, self.work.visits[number] > 0):
            self.work.push(number)

    def _summary(self, subroutine: Subroutine) -> _Summary:
        if subroutine not in self.summaries:
            self.summaries[subroutine] = _Summary()
        return self.summaries[subroutine]

    def _call(self, point: Point, callee: Subroutine) -> None:
        entering = self._leave(point, self.points[callee.entry])
        returning: list[Fact] = []
        if not self.merges_calls:
            entering = self._stand_ins(self._summary(callee), entering, returning)
        self._add(callee.entry, entering)
        if point.block.comes_back:
            self._add(point.after_call, returning)

    def _stand_ins(self, summary: _Summary, facts: list[Fact], returning: list[Fact]) -> list[Fact]:
        """Gives those that are new, and adds to `returning` what is known to be left of `facts`."""
        new: list[Fact] = []
        for fact in facts:
            known = len(new)
            for left in summary.returned[summary.stand_in(fact, new).origin].facts:
                own = left.copy()
                own.producer, own.op, own.origin = fact.producer, fact.op, fact.origin
                own.via = fact.via
                returning.append(own)
            self.stand_ins_left -= i64(fact.origin != 0 and len(new) > known)
        return new

    def _return(self, home: Subroutine, facts: list[Fact]) -> None:
        returned = self._summary(home).returned
        own = [fact for fact in facts if not fact.origin]
        if self.merger.merge(returned[0], own, True):  # these are the same for every caller
            for number in home.returns_to:
                self._add(number, returned[0].facts.copy())
        by_origin: dict[int, list[Fact]] = {}
        for fact in facts:
            if fact.origin:
                by_origin.setdefault(fact.origin, []).append(fact)
        grew = False
        for origin, group in by_origin.items():
            grew = self.merger.merge(returned[origin], group, True) or grew
        for caller in home.callers if grew else []:
            self.work.push(caller)
