"""Turns the hazards of a walk into findings, and tells each mistake from its echoes.

The facts that the cure of a finding would retire are marked as excused by it. They stay
pending, so every consumer is still found, but one that meets only excused facts is an echo.
"""

from collections.abc import Callable
from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.depset import EMPTY, DepSet
from iga_deps.isa.swsb import ALL, NO_PIPE
from iga_deps.linter.facts import NO_TOKEN, Fact, token_bit
from iga_deps.linter.findings import (
    FUSED_LEVEL,
    MISSING_DRAIN,
    NOBODY,
    PENDING_AT_END,
    READ_AFTER_WRITE,
    RULES,
    WRITE_AFTER_READ,
    Finding,
    Need,
    finding_key,
)
from iga_deps.linter.pending import Pending
from iga_deps.linter.result_reads import ResultReads


@final
class Ledger:
    def __init__(self, level: i64, pending: Pending) -> None:
        self.level: Final = level
        self.pending: Final = pending
        self.findings: Final[dict[int, Finding]] = {}
        self._latest: Final[list[Finding | None]] = [None] * len(RULES)  # spares most look-ups
        # C3. A walk with `listed` only notes the reads of pending results there. One with
        # `find_allowed` calls it at the first such read, and lets only those count.
        self.listed: ResultReads | None = None
        self.find_allowed: Callable[[], ResultReads] | None = None
        self._allowed: ResultReads | None = None
        self._cure: Need | None = None  # for the instruction at hand
        self._tokenless: Final[list[int]] = []

    def record(self, rule: i64, fact: Fact, index: i64, shared: DepSet) -> None:
        uses = self.pending.uses
        if uses is not None:  # such a walk asks only what the waits are for
            if fact.shadow != NOBODY:
                uses.note(rule, fact, index, shared)
            return
        if rule == READ_AFTER_WRITE and fact.pipe < 0 and shared and not self._counts(fact, index):
            return
        drains = rule == MISSING_DRAIN or rule == PENDING_AT_END
        reads_only = rule == WRITE_AFTER_READ or (drains and fact.writes is EMPTY)
        root = fact.reads_excused if reads_only else fact.writes_excused
        if root == index:  # round a loop
            root = NOBODY
        finding = self._finding(rule, index, root)
        if finding.producer == NOBODY or _nearness(fact.producer, index) > _nearness(
            finding.producer, index
        ):
            finding.producer, finding.shared, finding.via = fact.producer, shared, fact.via
        finding.name_producer(fact.producer)
        self._add_need(finding.need, fact, reads_only, drains)
        if root == NOBODY:
            finding.root = NOBODY
            cure = self._cure = self._cure or Need()
            self._add_need(cure, fact, reads_only, drains)
            if fact.pipe < 0 and fact.token == NO_TOKEN:
                self._tokenless.append(fact.producer)

    def _finding(self, rule: i64, index: i64, root: i64) -> Finding:
        finding = self._latest[rule]
        if finding is None or finding.index != index:
            key: int = finding_key(index, rule)
            finding = self.findings.get(key)
            if finding is None:
                finding = self.findings[key] = Finding(rule, self.level, index)
                finding.root = root
            self._latest[rule] = finding
        return finding

    def _counts(self, fact: Fact, index: i64) -> bool:
        producer: i64 = NOBODY if fact.origin != 0 or self.pending.has_thinned else fact.producer
        if self.listed is not None:
            self.listed.add(producer, index)
            return False
        if self._allowed is None and self.find_allowed is not None:
            self._allowed = self.find_allowed()
        return self._allowed is None or self._allowed.has(producer, index)

    def _add_need(self, need: Need, fact: Fact, reads_only: bool, drains: bool) -> None:
        need.firm = self.level == FUSED_LEVEL
        need.latest = max(need.latest, fact.producer)
        if fact.pipe >= 0:
            pipe: i64 = ALL if drains or fact.rival != NO_PIPE else fact.pipe
            need.add_distance(pipe, 1 if drains else self.pending.distance(fact))
        elif fact.token == NO_TOKEN:
            need.tokenless = max(need.tokenless, fact.producer)
        elif reads_only:
            need.src |= 1 << fact.token & ~need.dst
        else:
            need.dst |= 1 << fact.token
            need.src &= ~need.dst

    def settle(self, index: i64) -> None:
        """All hazards of an instruction are in. Excuse what its cure would retire."""
        cure = self._cure
        if cure is None:
            return
        self._cure = None
        pending = self.pending
        for facts in (pending.in_order, pending.owners):
            for position in range(len(facts)):
                fact = facts[position]
                if fact.writes_excused == NOBODY and fact.shadow == NOBODY:
                    facts[position] = self._excused(fact, cure, index)
        self._tokenless.clear()

    def _excused(self, fact: Fact, cure: Need, index: i64) -> Fact:
        bit = token_bit(fact.token)
        if fact.pipe >= 0:
            named = cure.pipe == ALL or cure.pipe == fact.pipe
            whole = named and self.pending.distance(fact) >= cure.distance
        else:
            whole = cure.dst & bit != 0 or (bit == 0 and fact.producer in self._tokenless)
        reads = fact.reads_excused == NOBODY and (cure.src | cure.dst) & (bit | fact.freed_by) != 0
        if not whole and not reads:
            return fact
        excused = fact.copy()
        if fact.reads_excused == NOBODY:
            excused.reads_excused = index
        if whole:
            excused.writes_excused = index
        return excused


def _nearness(producer: i64, consumer: i64) -> i64:
    """Those above the consumer come first, then those from the end of a loop."""
    return producer + (1 << 32 if producer < consumer else 0)
