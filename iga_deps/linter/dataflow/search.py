"""Walks blocks until nothing new is pending anywhere, which covers every path.

State: a set of facts at the top of each block, and for each subroutine what is left at its returns.
Join: see `join.py`. Transfer: see `walker.py` and `pending.py`.

A subroutine is walked once for all its callers. A fact that enters it is replaced by a *stand-in*,
which is shared by every fact that would fare the same there. What is left of the stand-in at the
returns is handed back to each of those facts. So call sites stay apart at any depth. Where nested
calls need too many stand-ins, the search starts again with all call sites merged.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.subject import NOBODY
from iga_deps.kernel.flow.worklist import Worklist
from iga_deps.linter.dataflow.facts import Fact
from iga_deps.linter.dataflow.join import FactSet, Merger, with_only_its_own_token
from iga_deps.linter.dataflow.walker import Walker
from iga_deps.linter.limits import INSTRUCTIONS_PER_ALLOWANCE, Limits
from iga_deps.linter.paths.block_copies import BlockCopy, Callee


@final
class _Summary:
    """What one subroutine does to the facts that enter it."""

    def __init__(self) -> None:
        self.stand_ins: Final[dict[int, list[Fact]]] = {}  # by their hashes
        # What is left of each stand-in at the returns. The first set has the subroutine's own.
        self.returned: Final = [FactSet()]

    def stand_in_for(self, fact: Fact, new: list[Fact]) -> Fact:
        """If it has to be made, it is also added to `new`."""
        bytes_hash = (fact.reads.summary + 3 * fact.writes.summary) % 1_000_003
        candidates = self.stand_ins.setdefault(fact.behaviour_hash() ^ bytes_hash, [])
        for each in candidates:
            same_bytes = each.reads.equals(fact.reads) and each.writes.equals(fact.writes)
            if same_bytes and each.behaves_like(fact):
                return each
        made = fact.copy()
        made.stand_in = len(self.returned)
        self.returned.append(FactSet())
        candidates.append(made)
        new.append(made)
        return made


def search(walker: Walker, copies: list[BlockCopy], limits: Limits) -> None:
    if not _Search(walker, copies, limits, merges_calls=False).run():
        _Search(walker, copies, limits, merges_calls=True).run()


@final
class _Search:
    def __init__(
        self, walker: Walker, copies: list[BlockCopy], limits: Limits, merges_calls: bool
    ) -> None:
        allowances = 1 + len(walker.ops) // INSTRUCTIONS_PER_ALLOWANCE
        self.limits: Final = limits
        self.merges_calls: Final = merges_calls
        self.stand_ins_left: i64 = limits.stand_ins * allowances
        self.walker: Final = walker
        self.pending: Final = walker.pending
        self.copies: Final = copies
        self.states: Final[list[FactSet | None]] = [None] * len(copies)
        self.summaries: Final[dict[Callee, _Summary]] = {}
        self.merger: Final = Merger(limits)
        self.work: Final = Worklist(len(copies))

    def run(self) -> bool:
        """Returns False if it ran out of stand-ins."""
        number = self.work.pop()
        while number >= 0 and self.stand_ins_left >= 0:
            if not self.copies[number].is_continuation:
                state = self.states[number]
                self.pending.load([] if state is None else self._facts_to_walk(state))
                while number != NOBODY:
                    number = self._visit(self.copies[number])
            number = self.work.pop()
        return self.stand_ins_left >= 0

    def _facts_to_walk(self, state: FactSet) -> list[Fact]:
        """Of a large state, this leaves out the owners that have been through the block already.

        They would only show the same hazards again. Facts that act on each other have to be
        walked together each time: the in-order ones (A1), and all of them under workaround E4.
        """
        facts, walked = state.facts, state.walked
        state.walked = len(facts)
        if len(facts) <= 2 * self.limits.facts or self.pending.has_early_src:
            return facts
        self.pending.has_thinned_owners = True  # the joins have thinned a state of this size
        return [fact for fact in facts[:walked] if fact.is_in_order()] + facts[walked:]

    def _visit(self, copy: BlockCopy) -> i64:
        """Returns the block's continuation, if it has one, which goes on from the present state."""
        block = copy.block
        self.walker.walk(block, copy.subroutine is not None)
        continuation: i64 = NOBODY
        for successor in copy.successors:
            target = self.copies[successor]
            if target.is_continuation:
                continuation = successor
            else:
                self._add(successor, self._leave(copy, target))
        if copy.callee is not None:
            self._call(copy, copy.callee)
        if block.returns and copy.subroutine is not None:
            self._return(copy.subroutine, self._take_branch(copy))
        return continuation

    def _leave(self, copy: BlockCopy, target: BlockCopy) -> list[Fact]:
        if target.block.start == copy.block.end:
            return self.pending.leave(NOBODY, keeps_in_order=True)
        return self._take_branch(copy)

    def _take_branch(self, copy: BlockCopy) -> list[Fact]:
        """At the error level, a branch that is taken retires every in-order instruction (C4)."""
        return self.pending.leave(copy.block.end - 1, keeps_in_order=self.walker.strict)

    def _add(self, number: i64, facts: list[Fact]) -> None:
        if not facts:
            return
        state = self.states[number]
        if state is None:
            state = self.states[number] = FactSet()
        visits = self.work.visits[number]
        if visits > self.limits.visits and len(state.facts) > self.limits.facts:
            facts = [with_only_its_own_token(fact) for fact in facts]
        if self.merger.merge(state, facts, visits > 0):
            self.work.push(number)

    def _summary(self, subroutine: Callee) -> _Summary:
        if subroutine not in self.summaries:
            self.summaries[subroutine] = _Summary()
        return self.summaries[subroutine]

    def _call(self, copy: BlockCopy, callee: Callee) -> None:
        entering = self._leave(copy, self.copies[callee.entry])
        returning: list[Fact] = []
        if not self.merges_calls:
            entering = self._stand_ins(self._summary(callee), entering, returning)
        self._add(callee.entry, entering)
        if copy.block.comes_back:
            self._add(copy.after_call, returning)

    def _stand_ins(self, summary: _Summary, facts: list[Fact], returning: list[Fact]) -> list[Fact]:
        """Returns the new stand-ins, and adds to `returning` what the callee leaves of `facts`."""
        new: list[Fact] = []
        for fact in facts:
            known = len(new)
            stand_in = summary.stand_in_for(fact, new)
            for left in summary.returned[stand_in.stand_in].facts:
                own = left.copy()
                own.producer, own.op = fact.producer, fact.op
                own.stand_in, own.via = fact.stand_in, fact.via
                returning.append(own)
            if fact.stand_in and len(new) > known:  # only those of nested calls can multiply
                self.stand_ins_left -= 1
        return new

    def _return(self, subroutine: Callee, facts: list[Fact]) -> None:
        returned = self._summary(subroutine).returned
        own = [fact for fact in facts if not fact.stand_in]
        if self.merger.merge(returned[0], own, True):  # these are the same for every caller
            for number in subroutine.returns_to:
                self._add(number, returned[0].facts.copy())
        by_stand_in: dict[int, list[Fact]] = {}
        for fact in facts:
            if fact.stand_in:
                by_stand_in.setdefault(fact.stand_in, []).append(fact)
        grew = False
        for stand_in, group in by_stand_in.items():
            if self.merger.merge(returned[stand_in], group, True):
                grew = True
        if grew:
            for caller in subroutine.callers:
                state = self.states[caller]
                if state is not None:
                    state.walked = 0  # more of each fact may come back now
                self.work.push(caller)
