"""Finds out what each wait is for, by following what it has retired.

The search for hazards runs once more, with one difference. A fact is not dropped when a written
wait retires it. It is marked with that wait and stays, and if it then meets a hazard, the wait is
needed. It is dropped where it would have retired anyway: at the end of its pipe's window, or when
its token is set again.

A later wait that reaches a retired fact takes it over, unless that wait is *redundant*, which means
that it reaches no fact that is really pending. So of two waits that would each do, only one is
needless, and all needless waits can be removed at once.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.depset import EMPTY, DepSet
from iga_deps.deps.instructions.wait_ids import (
    ALL_TOKENS_PART,
    DISTANCE_PART,
    TOKEN_PART,
    index_of_wait,
    wait_id,
)
from iga_deps.deps.instructions.waits import EVERY_TOKEN, Waits
from iga_deps.deps.ops import BARRIER, MAY_WRITE_MEMORY, SEND, Op
from iga_deps.deps.subject import NOBODY
from iga_deps.hardware.target import Target
from iga_deps.isa.bits import bit_numbers
from iga_deps.isa.swsb import DST, SRC
from iga_deps.linter.dataflow.facts import Fact, token_bit
from iga_deps.linter.dataflow.join import thinned
from iga_deps.linter.dataflow.pending import Pending, is_reached_by
from iga_deps.linter.dataflow.recorder import Recorder
from iga_deps.linter.limits import Limits
from iga_deps.linter.needless.wait_uses import Use, WaitUses
from iga_deps.linter.rules import NEEDLESS_WAIT, Rule


@final
class TracingPending(Pending):
    def __init__(self, target: Target, strict: bool, limits: Limits, uses: WaitUses) -> None:
        super().__init__(target, strict, limits)
        self.uses: Final = uses
        self.most_waits: Final = limits.facts
        self.awaited_kinds |= SEND  # the end of any send can make an order (O3)
        # Retired facts seldom cover each other, so thinning pays only for much longer lists.
        self.least_limit *= 3

    def wait_for_distance(self, index: i64, waits: Waits) -> None:
        wait, pipe, distance = wait_id(index, DISTANCE_PART), waits.pipe, waits.distance
        is_redundant = True
        for fact in self.in_order:
            if not fact.is_retired() and self.reaches(fact, pipe, distance):
                is_redundant = False
                break
        facts: list[Fact] = []
        for fact in self.in_order:
            if not self.reaches(fact, pipe, distance):
                facts.append(fact)
                continue
            rest = self.after_distance(fact, pipe, distance)
            if rest is None:
                self._trace(fact, wait, is_redundant, facts)
            elif is_redundant or fact.retired_by == wait:
                facts.append(fact)
            else:  # it is still pending in its second pipe, and needs the wait in each
                self._trace(fact, wait, is_redundant, facts)
                facts.append(rest)
        self.in_order = facts

    def wait_for_tokens(self, index: i64, waits: Waits) -> None:
        """Each token waits by itself, so that each can be found needed or needless."""
        if waits.listed == EVERY_TOKEN:
            self._wait_for(wait_id(index, ALL_TOKENS_PART), EVERY_TOKEN, waits.lists_dst)
        elif waits.listed:
            for token in bit_numbers(waits.listed):
                self._wait_for(wait_id(index, token), token_bit(token), waits.lists_dst)
        swsb = waits.swsb
        if swsb.use == SRC or swsb.use == DST:
            self._wait_for(wait_id(index, TOKEN_PART), token_bit(swsb.token), swsb.use == DST)

    def _wait_for(self, wait: i64, tokens: i64, is_for_dst: bool) -> None:
        dst: i64 = tokens if is_for_dst else 0
        is_redundant = True
        for fact in self.owners:
            if not fact.is_retired() and is_reached_by(fact, tokens, dst):
                is_redundant = False
                break
        owners: list[Fact] = []
        for fact in self.owners:
            rest = self.after_tokens(fact, tokens, dst)
            if rest is None:
                self._trace(fact, wait, is_redundant, owners)
                continue
            if rest is not fact:
                self._trace(fact.only_reading(fact.reads), wait, is_redundant, owners)
            owners.append(rest)
        self.owners = owners

    def _trace(self, fact: Fact, wait: i64, is_redundant: bool, facts: list[Fact]) -> None:
        """`wait` has reached `fact`. Adds to `facts` what has to be followed further."""
        if fact.retired_by == wait:  # it has come round a loop
            facts.append(fact)
            return
        record = self.uses.of(wait)
        if is_redundant:
            record.covered_by = index_of_wait(fact.retired_by)
        elif not fact.is_retired():
            record.retires = fact.producer
        elif self.uses.of(fact.retired_by).covered_by == NOBODY:
            self.uses.of(fact.retired_by).covered_by = index_of_wait(wait)
        if record.is_settled:  # this wait stays in any case, so the fact ends here
            return
        if not is_redundant:
            fact = fact.copy()
            fact.retired_by = wait
        facts.append(fact)

    def load(self, facts: list[Fact]) -> None:
        super().load(self._unanswered(facts))

    def _unanswered(self, facts: list[Fact]) -> list[Fact]:
        """Leaves out the retired facts that have nothing more to tell about their waits."""
        return [fact for fact in facts if not (fact.is_retired() and self._is_answered(fact))]

    def _is_answered(self, retired: Fact) -> bool:
        record = self.uses.of(retired.retired_by)
        return record.is_given_up or (record.is_needed and record.keeps(retired.producer))

    def thinned(self, facts: list[Fact]) -> list[Fact]:
        """Facts of different waits never cover each other, so some waits are given up on.

        First come those that are known to be needed, whose facts could only name more producers.
        Of the others, the oldest are taken to be needed.
        """
        facts = self._unanswered(facts)
        waits = sorted({int(fact.retired_by) for fact in facts if fact.is_retired()})
        undecided = [wait for wait in waits if not self.uses.of(wait).is_needed]
        given_up = set(waits).difference(undecided[-self.most_waits :])
        for wait in given_up:
            record = self.uses.of(wait)
            record.is_needed = record.is_given_up = True
        return thinned([fact for fact in facts if fact.retired_by not in given_up])


@final
class UseRecorder(Recorder):
    """Notes the hazards that retired facts meet, and ignores the real ones."""

    def __init__(self, pending: TracingPending) -> None:
        super().__init__(pending)
        self.wants_only_retired = True
        self._uses: Final = pending.uses
        self._answered: Final[set[Fact]] = set()  # at the instruction at hand

    def record(self, rule: Rule, fact: Fact, index: i64, shared: DepSet, message: str = "") -> None:
        if not fact.is_retired():
            return
        self._answered.add(fact)
        record = self._uses.of(fact.retired_by)
        record.is_needed = True
        if not record.keeps(fact.producer):
            use = Use(self.reason or rule.reason, fact.producer, index, shared)
            record.uses[fact.producer] = use

    def at_send(self, index: i64, op: Op) -> None:
        """O3: a wait orders two sends if one may write memory, or the later signals a barrier."""
        orders_all = (op.kind & (BARRIER | MAY_WRITE_MEMORY)) != 0
        self._record_orders(index, SEND if orders_all else MAY_WRITE_MEMORY)

    def at_exit(self, index: i64) -> None:
        self._record_orders(index, MAY_WRITE_MEMORY)

    def _record_orders(self, index: i64, kinds: i64) -> None:
        for fact in self.pending.unfinished(kinds):
            self.record(NEEDLESS_WAIT, fact, index, EMPTY)

    def finish(self, index: i64) -> None:
        """A fact that has shown its wait to be needed is not followed further."""
        if self._answered:
            self._drop_answered(self.pending.in_order)
            self._drop_answered(self.pending.owners)
            self._answered.clear()

    def _drop_answered(self, facts: list[Fact]) -> None:
        for position in range(len(facts) - 1, -1, -1):
            if facts[position].is_retired() and facts[position] in self._answered:
                facts.pop(position)
