"""Turns the hazards of a walk into findings, and tells each mistake from its echoes.

One missing wait often shows at several consumers. When a hazard is found, the facts that its cure
would retire are marked as cured there. They stay pending, so that every consumer is still found.
But a consumer that meets only cured facts is an *echo* of the first one.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.depset import EMPTY, DepSet
from iga_deps.deps.instructions.waits import NO_TOKEN
from iga_deps.deps.ops import Op
from iga_deps.deps.subject import NOBODY
from iga_deps.hardware.messages import DPAS_QUEUE
from iga_deps.isa.swsb import ALL, NO_PIPE
from iga_deps.linter.dataflow.channel_reads import ChannelReads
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


class Recorder:
    """What the walker tells of each instruction. Each kind of search listens in its own way."""

    def __init__(self, pending: Pending) -> None:
        self.pending: Final = pending
        self.reason = ""  # names the workaround that is being checked, if any
        self.wants_only_retired = False  # if so, the walker need not check the other facts

    def record(self, rule: Rule, fact: Fact, index: i64, shared: DepSet, message: str = "") -> None:
        """Instruction `index` breaks `rule` while `fact` is pending, on the bytes `shared`."""

    def at_send(self, index: i64, op: Op) -> None:
        """The instruction is a send, and has waited."""

    def at_exit(self, index: i64) -> None:
        """The thread goes on in code that cannot be seen."""

    def finish(self, index: i64) -> None:
        """All checks of the instruction are done."""


@final
class FindingRecorder(Recorder):
    """With `channel_reads`, it reports only the reads of results that those confirm."""

    def __init__(
        self,
        pending: Pending,
        level: i64,
        findings: Findings,
        limits: Limits,
        channel_reads: ChannelReads | None,
    ) -> None:
        super().__init__(pending)
        self._level: Final = level
        self._findings: Final = findings
        self._channel_reads: Final = channel_reads
        self._hazards_left = limits.hazards
        self._last_with_hazard: i64 = NOBODY
        # The waits that the instruction at hand lacks, and its producers that have no token.
        self._cure: Need | None = None
        self._tokenless: Final[set[int]] = set()

    def record(self, rule: Rule, fact: Fact, index: i64, shared: DepSet, message: str = "") -> None:
        if rule is READ_AFTER_WRITE and shared and not self._is_on_a_channels_path(fact, index):
            return
        drains = rule is MISSING_DRAIN or rule is PENDING_AT_END
        needs_only_src = rule is WRITE_AFTER_READ or (drains and fact.writes is EMPTY)
        echo_of = fact.reads_cured_at if needs_only_src else fact.writes_cured_at
        # Round a loop, an instruction meets the facts that it has itself marked as cured.
        if echo_of == index or self._hazards_left <= 0:
            echo_of = NOBODY
        if echo_of == NOBODY:
            cure = self._cure = self._cure or Need()
            self._add_need(cure, fact, needs_only_src, drains)
            if not fact.is_in_order() and fact.token == NO_TOKEN:
                self._tokenless.add(fact.producer)
        if index != self._last_with_hazard and rule is not UNWAITED_FENCE:
            self._last_with_hazard = index
            self._hazards_left -= 1
        finding = self._findings.get(rule, index)
        if finding is None:
            finding = Finding(rule, self._level, index, message)
            finding.echo_of = echo_of
            self._findings.add(finding)
        if finding.level == self._level or not finding.is_error():
            self._add_need(finding.need, fact, needs_only_src, drains)
        if finding.level == self._level and finding.message == message:
            _add_producer(finding, fact, shared, echo_of)
            if drains:
                finding.name_producer(fact.producer)

    def _is_on_a_channels_path(self, fact: Fact, index: i64) -> bool:
        if self._channel_reads is None or fact.is_in_order():
            return True
        stands_for_others = fact.stand_in != 0 or self.pending.has_thinned_owners
        return self._channel_reads.confirms(NOBODY if stands_for_others else fact.producer, index)

    def _add_need(self, need: Need, fact: Fact, needs_only_src: bool, drains: bool) -> None:
        need.level = max(need.level, self._level)
        need.latest = max(need.latest, fact.producer)
        bit = token_bit(fact.token)
        if fact.is_in_order():
            pipe: i64 = ALL if drains or fact.other_pipe != NO_PIPE else fact.pipe
            need.add_distance(pipe, 1 if drains else self.pending.distance(fact))
        elif not bit:
            need.tokenless = max(need.tokenless, fact.producer)
        else:
            need.add_tokens(bit, 0 if needs_only_src else bit)

    def finish(self, index: i64) -> None:
        """Marks the facts that the cure would retire. Past the limit of hazards, retires them."""
        cure = self._cure
        if cure is None:
            return
        self._cure = None
        pending = self.pending
        if self._hazards_left <= 0:
            self._apply(cure)
        else:
            pending.in_order = [self._marked(fact, cure, index) for fact in pending.in_order]
            pending.owners = [self._marked(fact, cure, index) for fact in pending.owners]
        self._tokenless.clear()

    def _apply(self, cure: Need) -> None:
        pending = self.pending
        if cure.pipe != NO_PIPE:
            pending.retire_in_order(cure.pipe, cure.distance)
        pending.retire_owners(cure.src, cure.dst)
        pending.owners = [fact for fact in pending.owners if self._may_yet_retire(fact)]

    def _may_yet_retire(self, fact: Fact) -> bool:
        """An owner without a token is reported for that, but a dpas may yet borrow one (T5)."""
        if fact.token != NO_TOKEN:
            return True
        return fact.op.queue() == DPAS_QUEUE and fact.producer not in self._tokenless

    def _marked(self, fact: Fact, cure: Need, index: i64) -> Fact:
        if fact.writes_cured_at != NOBODY:
            return fact
        is_cured = self._would_retire(cure, fact)
        frees_reads = ((cure.src | cure.dst) & fact.freed_by_src) != 0
        if not is_cured and not (frees_reads and fact.reads_cured_at == NOBODY):
            return fact
        marked = fact.copy()
        if fact.reads_cured_at == NOBODY:
            marked.reads_cured_at = index
        if is_cured:
            marked.writes_cured_at = index
        return marked

    def _would_retire(self, cure: Need, fact: Fact) -> bool:
        if fact.is_in_order():
            names_its_pipe = cure.pipe == ALL or cure.pipe == fact.pipe
            return names_its_pipe and self.pending.distance(fact) >= cure.distance
        if fact.token == NO_TOKEN:  # the cure gives it a token
            return fact.producer in self._tokenless
        return (cure.dst & token_bit(fact.token)) != 0


def _add_producer(finding: Finding, fact: Fact, shared: DepSet, echo_of: i64) -> None:
    """A finding names its nearest producer, and is an echo only if all its producers make one."""
    if finding.producer == NOBODY or _is_nearer(fact.producer, finding.producer, finding.index):
        finding.producer, finding.shared, finding.via = fact.producer, shared, fact.via
    if echo_of == NOBODY:
        finding.echo_of = NOBODY


def _is_nearer(one: i64, other: i64, consumer: i64) -> bool:
    """A producer above the consumer is nearer than one that comes round a loop."""
    if (one < consumer) != (other < consumer):
        return one < consumer
    return one > other
