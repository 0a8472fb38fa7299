"""What the linter asks for on account of each hardware fault.

Each fault is one class, and a new one needs no change outside this module. The faults that merely
widen a footprint are not here, since `deps` has already made them part of each op.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.depset import ADDRESS, EMPTY, Collector, DepSet
from iga_deps.deps.instructions.late_reads import dummy_grf, late_grfs
from iga_deps.deps.instructions.wait_ids import ALL_TOKENS_PART, TOKEN_PART
from iga_deps.deps.ops import (
    CACHE_SEND,
    DUMMY_DPAS,
    DUMMY_READ,
    ENDS_THREAD,
    EXECUTES,
    FENCE,
    INDIRECT_SOURCE,
    RAY_QUERY_CHECK,
    SEND,
    SKIPPABLE,
    SLM_LOAD,
    Op,
)
from iga_deps.deps.subject import NOBODY, Subject
from iga_deps.hardware.messages import SLM
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.instruction import ATOMIC
from iga_deps.isa.swsb import ALL, DST, INT, SRC
from iga_deps.kernel.flow.graph import LATCH
from iga_deps.linter.dataflow.facts import Fact, token_bit
from iga_deps.linter.dataflow.recorder import Recorder
from iga_deps.linter.findings import FUSED_LEVEL, Finding
from iga_deps.linter.local.annotations import AnnotationCheck
from iga_deps.linter.local.pinned import aligned_dummies
from iga_deps.linter.rules import (
    BROKEN_MACRO,
    EARLY_OVERWRITE,
    MISSING_DRAIN,
    UNWAITED_FENCE,
    UNWAITED_RAY_QUERY,
    UNWAITED_SLM_LOAD,
)

# The kind of a `sync` or a `nop` has no bit set. A workaround watches them by this bit.
NO_KIND: Final = 1 << 40
_FARTHEST_NAMED_WAIT: Final = 256  # how many instructions a note looks back
_CACHE_LINE: Final = 64
_NATIVE_PAIR: Final = 32  # the bytes of two instructions that are not compacted


class Workaround:
    """Each method is a place where a workaround can act. Only `check_text` serves both levels."""

    def __init__(self, subject: Subject, number: i64, name: str) -> None:
        self.subject: Final = subject
        self.number: Final = number  # marks the facts that it adds
        self.reason: Final = f"workaround {name}"  # what `explain` says of a wait for it

    def check_text(self, check: AnnotationCheck) -> None:
        """Reports what shows without following any path. This is called once for each level."""

    def watched_kinds(self) -> i64:
        """The bits of `Op.kind` for which `check` and `issue` are called."""
        return 0

    def awaited_kinds(self) -> i64:
        """The kinds of op that stay owners until their `.dst`, even with nothing to write."""
        return 0

    def self_serving_kinds(self) -> i64:
        """The kinds of op whose token wait serves no later instruction."""
        return 0

    def dropped(self) -> set[int]:
        """The instructions without which the kernel is checked once more."""
        return set()

    def check(self, recorder: Recorder, index: i64, op: Op) -> None:
        """Called when `op` has waited, and before it issues."""

    def issue(self, recorder: Recorder, index: i64, op: Op, fact: Fact | None) -> None:
        """Called when `op` has issued. `fact` is what becomes pending of it, if anything."""

    def check_fact(self, recorder: Recorder, fact: Fact, index: i64, op: Op) -> None:
        """Called when `op` may touch the bytes of a fact that this workaround has added."""

    def note(self, finding: Finding) -> str:
        """An explanation for the user, if this fault is the reason for the finding."""
        return ""


@final
class FusedThreads(Workaround):
    """F1: a block can run with every channel off, and then only `(W)` instructions execute."""

    def dropped(self) -> set[int]:
        divergence = self.subject.graph.divergence()
        instructions = self.subject.instructions
        return {
            index
            for index in range(len(instructions))
            if divergence[index] >= LATCH and not instructions[index].guard.no_mask
        }

    def note(self, finding: Finding) -> str:
        if finding.level != FUSED_LEVEL:
            return ""
        return "with fused EUs, a masked instruction in divergent code is dropped with its waits"


@final
class SkippedWait(Workaround):
    """F2: an instruction with no channel on may be skipped along with its token wait."""

    def self_serving_kinds(self) -> i64:
        return SKIPPABLE

    def note(self, finding: Finding) -> str:
        subject = self.subject
        tokens = finding.need.src | finding.need.dst
        farthest = max(finding.producer, finding.index - _FARTHEST_NAMED_WAIT)
        for index in range(finding.index - 1, farthest, -1):
            swsb = subject.swsb(index)
            if (swsb.use == SRC or swsb.use == DST) and tokens & token_bit(swsb.token):
                if subject.ops(True)[index].kind & SKIPPABLE:
                    return (
                        f"the wait at {subject.kernel.place(index)} serves that instruction alone:"
                        " with no channel on, it may be skipped"
                    )
        return ""


@final
class DrainAtEnd(Workaround):
    """E1: no in-order instruction is pending at `EOT`."""

    def watched_kinds(self) -> i64:
        return ENDS_THREAD

    def check(self, recorder: Recorder, index: i64, op: Op) -> None:
        message = "the thread ends with work still pending, from <places>"
        for fact in recorder.pending.in_order:
            recorder.record(MISSING_DRAIN, fact, index, EMPTY, message)


@final
class SlmFenceWait(Workaround):
    """E2: no result of an `.slm` send is pending at an `.slm` fence."""

    def watched_kinds(self) -> i64:
        return FENCE

    def check(self, recorder: Recorder, index: i64, op: Op) -> None:
        for fact in recorder.pending.unfinished(SLM_LOAD):
            if _is_sent_to_slm(op) and _is_sent_to_slm(fact.op):
                recorder.record(UNWAITED_SLM_LOAD, fact, index, fact.writes)


@final
class SlmStoreFenceWait(Workaround):
    """E2 on DG2 and MTL: an `.slm` send without a result has to have had its `.dst` as well."""

    def watched_kinds(self) -> i64:
        return FENCE

    def awaited_kinds(self) -> i64:
        ops = self.subject.ops(True)
        fences = self.subject.indices_of(FENCE, True)
        return CACHE_SEND if any([_is_sent_to_slm(ops[index]) for index in fences]) else 0

    def check(self, recorder: Recorder, index: i64, op: Op) -> None:
        message = "<producer> may still be accessing SLM when this fence is sent"
        for fact in recorder.pending.unfinished(CACHE_SEND):
            if _is_sent_to_slm(op) and _is_sent_to_slm(fact.op):
                recorder.record(UNWAITED_SLM_LOAD, fact, index, EMPTY, message)


def _is_sent_to_slm(op: Op) -> bool:
    return op.message is not None and op.message.unit == SLM


@final
class NullFenceWait(Workaround):
    """E3: a fence without a destination is waited for at once."""

    def check_text(self, check: AnnotationCheck) -> None:
        subject = self.subject
        if not check.strict:
            return
        for index in subject.indices_of(FENCE, True):
            op = check.ops[index]
            has_no_result = op.message is not None and op.message.dst.length == 0
            if has_no_result and subject.sets_token(index) and not op.kind & ENDS_THREAD:
                token = subject.swsb(index).token
                if index + 1 == len(check.ops) or not self._waits(check, index + 1, token):
                    self._report(check, index, token)

    def _waits(self, check: AnnotationCheck, index: i64, token: i64) -> bool:
        op, waits, bit = check.ops[index], self.subject.waits(index, True), token_bit(token)
        # A wait on an instruction that may be skipped serves no later one (F2).
        is_written = waits.swsb.use == DST and waits.swsb.token == token and not op.kind & SKIPPABLE
        if is_written or waits.claimed == bit:
            check.require(index, TOKEN_PART)
            return True
        if waits.lists_dst and waits.listed & bit:
            check.require(index, token)
            check.require(index, ALL_TOKENS_PART)
            return True
        return False

    def _report(self, check: AnnotationCheck, fence: i64, token: i64) -> None:
        message = "a fence without a destination has to be waited for by the very next instruction"
        finding = check.report(UNWAITED_FENCE, fence + 1, message, fence)
        finding.need.add_tokens(0, token_bit(token))


@final
class EarlySrc(Workaround):
    """E4: a send's `.src` can come before it has read all of its payload.

    So each send has a second fact, which reads the payload and which `.src` does not retire. The
    send's `.dst` does. So does the retiring of dummy `mov`s that have read the last two GRFs of
    the payload after the `.src`.
    """

    def __init__(self, subject: Subject, number: i64, name: str) -> None:
        super().__init__(subject, number, name)
        self.collector: Final = Collector()

    def watched_kinds(self) -> i64:
        return SEND | DUMMY_READ

    def issue(self, recorder: Recorder, index: i64, op: Op, fact: Fact | None) -> None:
        grf_bytes = self.subject.target.grf_bytes
        if op.message is None:
            self._read_by_dummy(recorder, dummy_grf(op, grf_bytes, self.collector))
            return
        payload = op.reads.within(0, ADDRESS)
        if fact is not None and payload:
            late = fact.only_reading(payload)
            late.freed_by_src, late.workaround = 0, self.number
            late.awaits_dummies = late_grfs(op, op.message, grf_bytes, self.collector)
            recorder.pending.add(late)

    def _read_by_dummy(self, recorder: Recorder, register: DepSet) -> None:
        """After its last dummy, a fact moves to the integer pipe and retires with that dummy."""
        pending = recorder.pending
        owners: list[Fact] = []
        for fact in pending.owners:
            if fact.awaits_dummies.overlaps(register) and not _awaits_src(recorder, fact, register):
                fact = fact.copy()
                fact.awaits_dummies = fact.awaits_dummies.difference(register)
                if not fact.awaits_dummies:
                    fact.pipe, fact.sequence = INT, pending.counts[INT]
            (owners if fact.pipe == TOKEN else pending.in_order).append(fact)
        pending.owners = owners

    def check_fact(self, recorder: Recorder, fact: Fact, index: i64, op: Op) -> None:
        shared = fact.reads.intersection(op.writes)
        is_of_one_class = (fact.op.kind & op.kind & SEND) != 0
        # Before the `.src`, an overwrite is an ordinary hazard, and is reported as one.
        if shared and not is_of_one_class and not _awaits_src(recorder, fact, shared):
            recorder.record(EARLY_OVERWRITE, fact, index, shared)


def _awaits_src(recorder: Recorder, late: Fact, registers: DepSet) -> bool:
    """Whether a send of the token and the class of `late` has yet to signal `.src` for these."""
    for fact in recorder.pending.owners:
        if fact.token == late.token and fact.workaround == NOBODY and not fact.is_retired():
            if (fact.op.kind & late.op.kind & SEND) and fact.reads.overlaps(registers):
                return True
    return False


@final
class DrainAfterIndirectSource(Workaround):
    """E5: the instruction after an indirect source has `A@1`, itself or on a `sync` before it."""

    def check_text(self, check: AnnotationCheck) -> None:
        subject = self.subject
        if not check.strict:
            return
        for index in subject.indices_of(INDIRECT_SOURCE, True):
            following = subject.after_syncs(index + 1)
            if following < len(check.ops) and not self._waits(check, index + 1, following):
                message = (
                    "this follows an indirect source, so it has to wait for every pipe:"
                    " read suppression could give it stale registers"
                )
                check.report(MISSING_DRAIN, following, message, index).need.add_distance(ALL, 1)

    def _waits(self, check: AnnotationCheck, first: i64, last: i64) -> bool:
        for index in range(last, first - 1, -1):
            if check.waits_for_every_pipe(index):
                return True
        return False


@final
class FusedSends(Workaround):
    """E6: a send with `{Atomic}` is fused with the next, which then cannot wait for its token."""

    def watched_kinds(self) -> i64:
        return SEND

    def awaited_kinds(self) -> i64:
        ops = self.subject.ops(True)
        has_fused_sends = any([op.kind & SEND and op.instruction.has(ATOMIC) for op in ops])
        return EXECUTES if has_fused_sends else 0

    def check(self, recorder: Recorder, index: i64, op: Op) -> None:
        """If the second send ends the thread, every token has had its `.dst` before the first."""
        second = self._fused_with(index, op)
        if second != NOBODY and self.subject.ops(True)[second].kind & ENDS_THREAD:
            message = "this is fused with the end of the thread, with <producer> still pending"
            for owner in recorder.pending.unfinished(EXECUTES):
                recorder.record(BROKEN_MACRO, owner, index, EMPTY, message)

    def issue(self, recorder: Recorder, index: i64, op: Op, fact: Fact | None) -> None:
        subject = self.subject
        second = self._fused_with(index, op)
        if second == NOBODY or not subject.sets_token(second):
            return
        message = (
            "this is fused with the send before it, so it does not wait for <producer>,"
            " which may still own its token"
        )
        for owner in recorder.pending.owners:
            if owner.token == subject.swsb(second).token and not owner.is_only_reads:
                recorder.record(BROKEN_MACRO, owner, second, EMPTY, message)

    def _fused_with(self, index: i64, op: Op) -> i64:
        """The send that is fused with the one at `index`, or `NOBODY`."""
        if not op.instruction.has(ATOMIC) or op.kind & ENDS_THREAD:
            return NOBODY
        ops, second = self.subject.ops(True), self.subject.after_syncs(index + 1)
        return second if second < len(ops) and ops[second].kind & SEND else NOBODY


@final
class LeadingByteBlock(Workaround):
    """E7: a kernel does not start with a write-combining block."""

    def check_text(self, check: AnnotationCheck) -> None:
        first = self.subject.after_syncs(0)
        if check.strict and first < len(check.ops) and self.subject.combined[first] == first:
            message = "the hardware mishandles a write-combining block at the start of a kernel"
            advice = "put `(W) mov (1) null:ud 1:ud` before it"
            check.report(BROKEN_MACRO, first, message).advise(advice)


@final
class DummyDpas(Workaround):
    """M4: nothing may delay the member of a macro that follows a dummy dpas.

    The dummy writes garbage to the accumulator, which that member has to read first.
    """

    def check_text(self, check: AnnotationCheck) -> None:
        subject = self.subject
        for index in subject.indices_of(DUMMY_DPAS, check.strict):
            if index not in subject.inner_members or subject.after_syncs(index + 1) > index + 1:
                message = "this dummy dpas is cut off from the next, so it destroys its accumulator"
                advice = "give it {Atomic} and no token, and move the waits that follow before it"
                check.report(BROKEN_MACRO, index, message).advise(advice)
        if not check.strict:
            return
        for index in aligned_dummies(subject):
            if subject.kernel.offset_vector()[index] % _CACHE_LINE + _NATIVE_PAIR > _CACHE_LINE:
                message = "an instruction-cache miss can part this dummy dpas from the next"
                advice = "put `(W) sync.nop null` before it, so that both are in one 64-byte line"
                check.report(BROKEN_MACRO, index, message).advise(advice)


@final
class RayQueryWait(Workaround):
    """O4: a ray-query check is waited for before the next token instruction, branch or label."""

    def __init__(self, subject: Subject, number: i64, name: str) -> None:
        super().__init__(subject, number, name)
        self.entered: Final = subject.kernel.entered_places()

    def watched_kinds(self) -> i64:
        return (EXECUTES | NO_KIND) if self.subject.indices_of(RAY_QUERY_CHECK, True) else 0

    def awaited_kinds(self) -> i64:
        return RAY_QUERY_CHECK

    def check(self, recorder: Recorder, index: i64, op: Op) -> None:
        subject = self.subject
        if op.pipe == TOKEN or index in subject.branches or index in self.entered:
            for fact in recorder.pending.unfinished(RAY_QUERY_CHECK):
                recorder.record(UNWAITED_RAY_QUERY, fact, index, EMPTY)


def workarounds_of(subject: Subject) -> list[Workaround]:
    """Those that the kernel's target has switched on."""
    kinds: dict[str, type[Workaround]] = {
        "fused-eu": FusedThreads,
        "skipped-wait": SkippedWait,
        "eot-drain": DrainAtEnd,
        "slm-fence-wait": SlmFenceWait,
        "slm-store-fence-wait": SlmStoreFenceWait,
        "null-fence-wait": NullFenceWait,
        "send-early-src": EarlySrc,
        "indirect-source-drain": DrainAfterIndirectSource,
        "fused-sends": FusedSends,
        "leading-byte-block": LeadingByteBlock,
        "dummy-dpas": DummyDpas,
        "ray-query-wait": RayQueryWait,
    }
    names = [name for name in kinds if name in subject.target.workarounds]
    return [kinds[name](subject, number, name) for number, name in enumerate(names)]
