"""Turns the hazards of a walk into findings, and tells each mistake from its echoes.

The facts that the cure of a finding would retire are marked as cured there. They stay pending,
so that every consumer is still found, but a consumer that meets only cured facts is an *echo*.
"""

from collections.abc import Callable
from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.depset import EMPTY, Collector, DepSet
from iga_deps.deps.subject import NOBODY
from iga_deps.deps.waits import NO_TOKEN
from iga_deps.hardware.messages import DPAS_QUEUE
from iga_deps.isa.swsb import ALL, NO_PIPE
from iga_deps.linter.dataflow.channel_reads import ResultReads
from iga_deps.linter.dataflow.facts import Fact, token_bit
from iga_deps.linter.dataflow.pending import Pending
from iga_deps.linter.findings import Finding, Findings, Need
from iga_deps.linter.limits import Limits
from iga_deps.linter.rules import (
    MISSING_DRAIN,
    PENDING_AT_END,
    READ_AFTER_WRITE,
    UNWAITED_FENCE,
    WRITE_AFTER_READ,
    Rule,
)


@final
class Recorder:
    def __init__(self, level: i64, pending: Pending, findings: Findings, limits: Limits) -> None:
        self.level: Final = level
        self.pending: Final = pending
        self.findings: Final = findings
        self.collector: Final = Collector()  # for whoever needs to make a set of bytes
        self.reason = ""  # names the workaround that is being checked, if any
        # C3. The walk along the paths of a channel notes its reads of pending results in `listed`.
        # The thread's walk asks for that list at its first such read, and reports only those.
        self.listed: ResultReads | None = None
        self.list_channel_reads: Callable[[], ResultReads] | None = None
        self._channel_reads: ResultReads | None = None
        self._hazards_left = limits.hazards
        self._latest: i64 = NOBODY  # the last instruction with a hazard
        self._cure: Need | None = None  # for the instruction at hand
        self._tokenless: Final[set[int]] = set()  # its producers that no wait can retire

    def record(
        self, rule: Rule, fact: Fact, index: i64, shared: DepSet, message: str = ""
    ) -> Finding | None:
        """Instruction `index` breaks `rule` while `fact` is pending."""
        uses = self.pending.uses
        if uses is not None:  # such a walk asks only what the waits are for
            if fact.retired_by != NOBODY:
                uses.note(self.reason or rule.reason, fact, index, shared)
            return None
        if rule is READ_AFTER_WRITE and fact.pipe < 0 and shared:
            if not self._a_channel_reads(fact, index):
                return None
        drains = rule is MISSING_DRAIN or rule is PENDING_AT_END
        reads_only = rule is WRITE_AFTER_READ or (drains and fact.writes is EMPTY)
        echo_of = fact.reads_cured_at if reads_only else fact.writes_cured_at
        if echo_of == index or self._hazards_left <= 0:  # the former happens round a loop
            echo_of = NOBODY
        if echo_of == NOBODY:
            cure = self._cure = self._cure or Need()
            self._add_need(cure, fact, reads_only, drains)
            if fact.pipe < 0 and fact.token == NO_TOKEN:
                self._tokenless.add(fact.producer)
        if index != self._latest and rule is not UNWAITED_FENCE:
            self._latest = index
            self._hazards_left -= 1
        finding = self.findings.get(rule, index)
        if finding is None:
            finding = Finding(rule, self.level, index, message)
            finding.echo_of = echo_of
            self.findings.add(finding)
        if finding.level == self.level or not finding.is_error():
            self._add_need(finding.need, fact, reads_only, drains)
        if finding.level == self.level and finding.message == message:
            _add_producer(finding, fact, shared, echo_of)
            if drains:
                finding.name_producer(fact.producer)
        return finding

    def _a_channel_reads(self, fact: Fact, index: i64) -> bool:
        producer: i64 = NOBODY if fact.origin != 0 or self.pending.has_thinned else fact.producer
        if self.listed is not None:
            self.listed.add(producer, index)
        elif self._channel_reads is None and self.list_channel_reads is not None:
            self._channel_reads = self.list_channel_reads()
        return self._channel_reads is None or self._channel_reads.has(producer, index)

    def _add_need(self, need: Need, fact: Fact, reads_only: bool, drains: bool) -> None:
        need.level = max(need.level, self.level)
        need.latest = max(need.latest, fact.producer)
        bit = token_bit(fact.token)
        if fact.pipe >= 0:
            pipe: i64 = ALL if drains or fact.other_pipe != NO_PIPE else fact.pipe
            need.add_distance(pipe, 1 if drains else self.pending.distance(fact))
        elif not bit:
            need.tokenless = max(need.tokenless, fact.producer)
        else:
            need.add_tokens(bit, 0 if reads_only else bit)

    def finish(self, index: i64) -> None:
        """All hazards of an instruction are in. Mark what their cure would retire."""
        cure = self._cure
        if cure is None:
            return
        self._cure = None
        pending = self.pending
        if self._hazards_left <= 0:
            self._apply(cure)
        else:
            pending.in_order = [self._cured(fact, cure, index) for fact in pending.in_order]
            pending.owners = [self._cured(fact, cure, index) for fact in pending.owners]
        self._tokenless.clear()

    def _apply(self, cure: Need) -> None:
        pending = self.pending
        if cure.pipe != NO_PIPE:
            pending.retire(cure.pipe, cure.distance, NOBODY)
        pending.wait(cure.src, cure.dst, NOBODY)
        pending.owners = [fact for fact in pending.owners if self._can_retire(fact)]

    def _can_retire(self, fact: Fact) -> bool:
        """A dpas may yet borrow a token (T5). Any other without one is reported for that."""
        may_borrow = fact.op.queue() == DPAS_QUEUE and not self._is_given_up(fact)
        return fact.token != NO_TOKEN or may_borrow

    def _is_given_up(self, fact: Fact) -> bool:
        return fact.token == NO_TOKEN and fact.producer in self._tokenless

    def _cured(self, fact: Fact, cure: Need, index: i64) -> Fact:
        if fact.writes_cured_at != NOBODY:
            return fact
        if fact.pipe >= 0:
            named = cure.pipe == ALL or cure.pipe == fact.pipe
            whole = named and self.pending.distance(fact) >= cure.distance
        else:
            whole = cure.dst & token_bit(fact.token) != 0 or self._is_given_up(fact)
        reads = fact.reads_cured_at == NOBODY and (cure.src | cure.dst) & fact.freed_by_src != 0
        if not whole and not reads:
            return fact
        cured = fact.copy()
        if fact.reads_cured_at == NOBODY:
            cured.reads_cured_at = index
        if whole:
            cured.writes_cured_at = index
        return cured


def _add_producer(finding: Finding, fact: Fact, shared: DepSet, echo_of: i64) -> None:
    index = finding.index
    if finding.producer == NOBODY or _nearness(fact.producer, index) > _nearness(
        finding.producer, index
    ):
        finding.producer, finding.shared, finding.via = fact.producer, shared, fact.via
    if echo_of == NOBODY:
        finding.echo_of = NOBODY


def _nearness(producer: i64, consumer: i64) -> i64:
    """Those above the consumer come first, then those from the end of a loop."""
    return producer + (1 << 32 if producer < consumer else 0)
