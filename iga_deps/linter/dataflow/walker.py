"""Walks one block. Each instruction first waits, then is checked, then becomes pending (W1)."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.depset import EMPTY
from iga_deps.deps.instructions.waits import written_waits
from iga_deps.deps.ops import (
    ACCESSES,
    BARRIER,
    ENDS_THREAD,
    EXECUTES,
    FENCE,
    NARROWS_MASK,
    SEND,
    SLM_LOAD,
    SPECIAL,
    Op,
)
from iga_deps.deps.subject import NOBODY, Subject
from iga_deps.hardware.messages import DPAS_QUEUE
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.instruction import ATOMIC
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import ALL, INC, NO_PIPE, Swsb
from iga_deps.kernel.flow.graph import Block
from iga_deps.linter.dataflow.facts import SPECIAL_SUMMARY, Fact, token_bit
from iga_deps.linter.dataflow.recorder import Recorder
from iga_deps.linter.local.special_accesses import SpecialAccess, find_special_accesses
from iga_deps.linter.rules import (
    ILLEGAL_ANNOTATION,
    MISSING_DRAIN,
    PENDING_AT_END,
    READ_AFTER_WRITE,
    UNWAITED_FENCE,
    UNWAITED_SLM_LOAD,
    WRITE_AFTER_READ,
    WRITE_AFTER_WRITE,
    Rule,
)
from iga_deps.linter.workarounds import NO_KIND, Workaround


@final
class Walker:
    """An instruction in `dropped` accesses nothing and waits for nothing, but still counts (F1).

    With `only_results`, it looks for nothing but the reads of pending results (C3).
    """

    def __init__(
        self,
        subject: Subject,
        recorder: Recorder,
        workarounds: list[Workaround],
        dropped: set[int],
        only_results: bool = False,
    ) -> None:
        self.subject: Final = subject
        self.recorder: Final = recorder
        self.reason: Final = recorder.reason  # the workaround that the whole walk serves, if any
        self.pending: Final = recorder.pending
        self.hazards: Final = recorder.pending.hazards
        self.strict: Final = recorder.pending.hazards.strict
        self.ops: Final = subject.ops(self.strict)
        self.dropped: Final = dropped
        self.drops: Final = len(dropped) > 0
        self.only_results: Final = only_results
        self.workarounds: Final = workarounds
        self.watched_kinds: Final = [each.watched_kinds() for each in workarounds]
        self.all_watched_kinds: i64 = 0
        self.self_serving_kinds: i64 = 0
        for each in workarounds:
            self.all_watched_kinds |= self.watched_kinds[each.number]
            self.self_serving_kinds |= each.self_serving_kinds()
            self.pending.awaited_kinds |= each.awaited_kinds()
        self.special_accesses: Final = find_special_accesses(subject) if self.strict else {}
        self.last_special = SpecialAccess(NOBODY, NOBODY)
        self.dpas_run: i64 = 0  # the sum of the repeat counts of the dpas directly before (D6)
        self.is_in_call = False

    def walk(self, block: Block, is_in_call: bool) -> None:
        self.dpas_run = 0
        self.is_in_call = is_in_call
        for index in range(block.start, block.end):
            op = self.ops[index]
            ended = block if index + 1 == block.end else None
            if self.drops and index in self.dropped:
                self._skip(index, op, ended)
            else:
                self._execute(index, op, ended)
            if op.kind & NARROWS_MASK:
                self.pending.change_mask()
        if block.start == block.end:
            self._check_end_of_text(block.start)

    def _skip(self, index: i64, op: Op, ended: Block | None) -> None:
        if ended is not None:
            self._check_branch(index, ended)
            self.recorder.finish(index)
        if op.pipe >= 0:
            self._count(index, op)

    def _execute(self, index: i64, op: Op, ended: Block | None) -> None:
        """`ended` is the block, if this is its last instruction."""
        pending = self.pending
        waits = written_waits(op.instruction, self.subject.target, self.strict)
        if waits.distance:
            pending.wait_for_distance(index, waits)
        if self._outlasts_every_pipe(op):
            pending.retire_in_order(ALL, 1)
        has_gathered = (waits.src | waits.dst | waits.claimed) != 0 and pending.gather_owners()
        before_waits = pending.owners
        if waits.src | waits.dst:
            pending.wait_for_tokens(index, waits)
        before_claim = pending.owners
        if waits.claimed:  # setting a token first waits for its owners (T2)
            pending.retire_owners(0, waits.claimed)

        if op.kind & EXECUTES:
            self._check(index, op, waits.swsb)
        if self._is_watched(op):
            self._call_workarounds(index, op, None, has_issued=False)
        if ended is not None:
            self._check_branch(index, ended)

        # Those waits have served this instruction, but some do not serve the ones after it.
        if op.kind & self.self_serving_kinds:
            pending.owners = before_waits
        elif waits.claimed and self.strict:
            pending.keep_unsure_owners(before_claim, waits.token, op.lanes())
        if has_gathered:
            pending.scatter_owners()
        self.recorder.finish(index)
        self._issue(index, op, waits.token)

    def _outlasts_every_pipe(self, op: Op) -> bool:
        """D6: a dpas after a long enough run of others acts as if it had `A@1`."""
        is_long_enough = not self.strict and self.dpas_run >= self.pending.dpas_window
        return is_long_enough and op.instruction.operation.form is Form.DPAS

    def _is_watched(self, op: Op) -> bool:
        return (_watchable_kind(op) & self.all_watched_kinds) != 0

    def _call_workarounds(self, index: i64, op: Op, fact: Fact | None, has_issued: bool) -> None:
        recorder = self.recorder
        for each in self.workarounds:
            if _watchable_kind(op) & self.watched_kinds[each.number]:
                recorder.reason = each.reason
                if has_issued:
                    each.issue(recorder, index, op, fact)
                else:
                    each.check(recorder, index, op)
        recorder.reason = self.reason

    # Hazards on registers

    def _check(self, index: i64, op: Op, swsb: Swsb) -> None:
        if not self.strict:
            if op.reads.summary & self.hazards.interlocked.summary:
                self.pending.interlock(op.reads.intersection(self.hazards.interlocked))
        elif op.kind & SPECIAL or op.instruction.has(ATOMIC):
            self._check_special_access(index)
        self._check_facts(self.pending.in_order, index, op)
        self._check_facts(self.pending.owners, index, op)
        if op.kind & SEND:
            self._check_send(index, op)
        if swsb.use == INC and self.strict:
            self._check_counted_token(index, swsb.token)

    def _check_facts(self, facts: list[Fact], index: i64, op: Op) -> None:
        """This is the inner loop. It passes over the facts whose summaries rule out a hazard."""
        written = op.writes.summary
        read = op.reads.summary | op.rewrites.summary | SPECIAL_SUMMARY
        # A pipe keeps its own order, so that there only reading a result can be a hazard.
        is_ordered = op.pipe >= 0 and op.other_pipe == NO_PIPE and not self.hazards.single
        for fact in facts:
            if not fact.write_summary & read:
                if not (fact.write_summary | fact.read_summary) & written:
                    continue
                if is_ordered and _share_a_pipe(fact, op) and fact.workaround == NOBODY:
                    continue
            if fact.is_retired() or not self.recorder.wants_only_retired:
                self._check_pair(fact, index, op)

    def _check_pair(self, fact: Fact, index: i64, op: Op) -> None:
        hazards, recorder = self.hazards, self.recorder
        if fact.workaround != NOBODY:
            workaround = self.workarounds[fact.workaround]
            recorder.reason = workaround.reason
            workaround.check_fact(recorder, fact, index, op)
            recorder.reason = self.reason
            return
        if fact.producer == index and not self.strict and self.subject.swsb(index).use == INC:
            return  # its earlier trips round the loop serve other channels (T6)
        producer, same_pipe = fact.op, _share_a_pipe(fact, op)
        writes = EMPTY if self._has_finished_for(fact, op) else fact.writes
        shared = hazards.read_after_write(producer, writes, op, same_pipe)
        if shared or (producer.kind & SPECIAL and self._reads_special_register(fact, index)):
            recorder.record(READ_AFTER_WRITE, fact, index, shared)
        if self.only_results:
            return
        combined = self._share_a_combining_block(fact, index)
        shared = hazards.write_after_write(producer, writes, op, same_pipe, combined)
        if shared:
            recorder.record(WRITE_AFTER_WRITE, fact, index, shared)
        reads, mask_has_changed = fact.reads, fact.mask_has_changed
        shared = hazards.write_after_read(producer, reads, op, same_pipe, mask_has_changed)
        if shared:
            recorder.record(WRITE_AFTER_READ, fact, index, shared)

    def _has_finished_for(self, fact: Fact, op: Op) -> bool:
        """M5: a dpas need not wait for the result of one that is far enough back."""
        if self.strict or op.queue() != DPAS_QUEUE:
            return False
        return fact.op.queue() == DPAS_QUEUE and self.pending.has_outlasted(fact)

    def _reads_special_register(self, fact: Fact, index: i64) -> bool:
        """A3: every instruction reads a special register, but for the rest of its own chain."""
        special = self.last_special
        is_in_chain = special.first <= fact.producer < index <= special.last and fact.via == NOBODY
        return not is_in_chain and not fact.is_only_reads

    def _share_a_combining_block(self, fact: Fact, index: i64) -> bool:
        first = self.subject.combined[index]
        return first != NOBODY and first <= fact.producer < index and fact.via == NOBODY

    # Orders that no register shows

    def _check_special_access(self, index: i64) -> None:
        """A3: a mode access waits for the pipes and for dpas, and any other for everything."""
        special = self.special_accesses.get(index)
        if special is None:
            return
        self.last_special = special
        message = "this names a special register with work still pending, from <places>"
        for fact in self.pending.in_order + self.pending.owners:
            is_dpas = fact.op.queue() == DPAS_QUEUE and not fact.is_only_reads
            if fact.is_in_order() or is_dpas or not special.is_mode_access:
                self._check_retired(MISSING_DRAIN, fact, index, message)

    def _check_send(self, index: i64, op: Op) -> None:
        recorder, pending = self.recorder, self.pending
        if not op.kind & FENCE:
            for fact in pending.unfinished(FENCE):  # O1
                if self.strict or op.kind & BARRIER or _go_to_one_function(fact.op, op):
                    recorder.record(UNWAITED_FENCE, fact, index, EMPTY)
        if op.kind & BARRIER and self.strict:
            for fact in pending.unfinished(SLM_LOAD):  # O2
                if not fact.op.kind & FENCE:
                    recorder.record(UNWAITED_SLM_LOAD, fact, index, fact.writes)
        recorder.at_send(index, op)

    def _check_counted_token(self, index: i64, token: i64) -> None:
        """T6: `$t.inc` may not be used while an instruction that has set `$t` is pending."""
        for fact in self.pending.owners:
            if fact.token == token and self.subject.swsb(fact.producer).use != INC:
                self.recorder.record(ILLEGAL_ANNOTATION, fact, index, EMPTY)

    def _check_branch(self, index: i64, block: Block) -> None:
        """C5: the pipes are empty at a `ret`, and nothing is pending at a branch to unseen code."""
        is_unseen = block.leaves and not (block.returns and self.is_in_call)
        if self.strict:
            if is_unseen or (self.subject.fragment and block.branch is not None):
                self._check_drained(MISSING_DRAIN, index)
            elif block.returns:
                message = "this returns with work still pending, from <places>"
                for fact in self.pending.in_order:
                    if fact.workaround == NOBODY:
                        self.recorder.record(MISSING_DRAIN, fact, index, EMPTY, message)
        if is_unseen:
            self.recorder.at_exit(index)

    def _check_end_of_text(self, index: i64) -> None:
        """C6: unknown code follows a text that ends without `EOT`."""
        self._check_drained(PENDING_AT_END, index)
        self.recorder.at_exit(index)
        self.recorder.finish(index)

    def _check_drained(self, rule: Rule, index: i64) -> None:
        for fact in self.pending.in_order + self.pending.owners:
            self._check_retired(rule, fact, index, "")

    def _check_retired(self, rule: Rule, fact: Fact, index: i64, message: str) -> None:
        """A drain is about accesses, so it need not wait for an instruction with none left."""
        is_special = fact.is_in_order() and (fact.op.kind & SPECIAL) != 0
        if fact.workaround == NOBODY and (fact.reads or fact.writes or is_special):
            self.recorder.record(rule, fact, index, fact.writes or fact.reads, message)

    # Becoming pending

    def _issue(self, index: i64, op: Op, token: i64) -> None:
        operation = op.instruction.operation
        is_dpas = operation.form is Form.DPAS
        # Where masked instructions are dropped, only one with (W) is known to have run (F1).
        is_producer = not self.drops or op.instruction.guard.no_mask
        fact: Fact | None = None
        if op.pipe >= 0 and not self.only_results:
            self._count(index, op)
            if is_producer and op.kind & (EXECUTES if self.strict else ACCESSES | SPECIAL):
                fact = self._add_in_order(index, op)
        elif op.pipe == TOKEN and not (is_dpas and index in self.subject.inner_members):
            if not self.strict:
                self.pending.enqueue(op, token)
            if is_producer and not op.kind & ENDS_THREAD:
                fact = _owner(index, op, token)
                if is_dpas:
                    self._add_macro(fact)
                else:
                    self.pending.add(fact)
        if is_dpas:
            self.pending.dpas_repeats += operation.repeat
            self.dpas_run += operation.repeat
        elif operation.form is not Form.SYNC:
            self.dpas_run = 0
        if self._is_watched(op):
            self._call_workarounds(index, op, fact, has_issued=True)

    def _count(self, index: i64, op: Op) -> None:
        """D1: the strict level counts only what every implementation counts."""
        if not self.strict or (_surely_counts(op) and not self._is_counted_later(index, op)):
            self.pending.count(op.pipe)

    def _is_counted_later(self, index: i64, op: Op) -> bool:
        """The strict level counts an `{Atomic}` block once in a pipe, at its last member there."""
        member = op
        while self.strict and member.instruction.has(ATOMIC) and _surely_counts(op):
            index = self.subject.after_syncs(index + 1)
            if index == len(self.ops):
                return False
            member = self.ops[index]
            if member.pipe == op.pipe and _surely_counts(member):
                return True
            if self.subject.combined[index] == NOBODY:
                return False
        return False

    def _add_in_order(self, index: i64, op: Op) -> Fact:
        pending = self.pending
        fact = Fact(index, op, op.pipe)
        fact.sequence = pending.counts[op.pipe]
        if self._is_counted_later(index, op):
            fact.sequence += 1
        if op.other_pipe != NO_PIPE:
            fact.other_pipe, fact.other_sequence = op.other_pipe, pending.counts[op.other_pipe]
        pending.add(fact)
        return fact

    def _add_macro(self, last: Fact) -> None:
        """All members become pending with the last (M1), as do the dpas that borrow its token."""
        pending, index = self.pending, last.producer
        if not self.strict and index in self.subject.borrowers:
            pending.lend(last.token, self.subject.borrowers[index])
        members = self.subject.macros.get(index) or [index]
        sequence = pending.dpas_repeats  # this already counts the members before the last
        for member in members[:-1]:
            sequence -= self.ops[member].instruction.operation.repeat
        for member in members:
            fact = last if member == index else _owner(member, self.ops[member], last.token)
            if not self.strict:
                fact.sequence = sequence
            sequence += fact.op.instruction.operation.repeat
            pending.add(fact)


def _watchable_kind(op: Op) -> i64:
    if op.kind == 0:
        return NO_KIND
    return op.kind


def _share_a_pipe(fact: Fact, op: Op) -> bool:
    """Whether both are surely in one in-order pipe."""
    is_undisputed = fact.other_pipe == NO_PIPE and op.other_pipe == NO_PIPE
    return fact.is_in_order() and fact.pipe == op.pipe and is_undisputed


def _go_to_one_function(one: Op, other: Op) -> bool:
    return one.instruction.operation.unit == other.instruction.operation.unit


def _surely_counts(op: Op) -> bool:
    return op.other_pipe == NO_PIPE and not op.is_uncounted()


def _owner(index: i64, op: Op, token: i64) -> Fact:
    fact = Fact(index, op, TOKEN)
    fact.token, fact.freed_by_src = token, token_bit(token)
    return fact
