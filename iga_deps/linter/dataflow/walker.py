"""Takes one block: each instruction first waits, then is checked, then becomes pending (W1)."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.depset import EMPTY
from iga_deps.deps.ops import (
    ACCESSES,
    BARRIER,
    ENDS_THREAD,
    EXECUTES,
    FENCE,
    MAY_WRITE_MEMORY,
    NARROWS_MASK,
    SEND,
    SLM_LOAD,
    SPECIAL,
    Op,
)
from iga_deps.deps.subject import NOBODY, Subject
from iga_deps.deps.wait_ids import ALL_TOKENS_PART, DISTANCE_PART, TOKEN_PART, wait_id
from iga_deps.deps.waits import EVERY_TOKEN, NO_WAITS, Waits, written_waits
from iga_deps.hardware.messages import DPAS_QUEUE
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.instruction import ATOMIC
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import ALL, DST, INC, NO_PIPE, SRC, Swsb
from iga_deps.kernel.flow.graph import Block
from iga_deps.linter.dataflow.facts import EVERYWHERE, Fact, token_bit
from iga_deps.linter.dataflow.recorder import Recorder
from iga_deps.linter.findings import FUSED_LEVEL
from iga_deps.linter.local.special_accesses import SpecialAccess, find_special_accesses
from iga_deps.linter.rules import (
    ILLEGAL_ANNOTATION,
    MISSING_DRAIN,
    NEEDLESS_WAIT,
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
    """An instruction in `dropped` accesses nothing and waits for nothing, but still counts."""

    def __init__(
        self, subject: Subject, recorder: Recorder, workarounds: list[Workaround], dropped: set[int]
    ) -> None:
        self.subject: Final = subject
        self.recorder: Final = recorder
        self.reason: Final = recorder.reason  # that of the whole walk
        self.pending: Final = recorder.pending
        self.hazards: Final = recorder.pending.hazards
        self.strict: Final = recorder.pending.hazards.strict
        self.ops: Final = subject.ops(self.strict)
        self.workarounds: Final = workarounds
        self.watched: Final = [each.watched_kinds() for each in workarounds]
        self.dropping: Final = recorder.level == FUSED_LEVEL
        self.dropped: Final = dropped
        self.any_watched: i64 = 0
        self.self_serving: i64 = 0
        for each in workarounds:
            self.any_watched |= self.watched[each.number]
            self.self_serving |= each.self_serving_kinds()
            self.pending.awaited |= each.awaited_kinds()
        self.specials: Final = find_special_accesses(subject) if self.strict else {}
        self.special = SpecialAccess(NOBODY, NOBODY)  # the latest, at the strict level
        self.dpas_run: i64 = 0  # the repeat counts of the dpas directly before (D6)
        self.in_call = False  # whether the block at hand is walked as part of a callee

    def walk(self, block: Block, in_call: bool) -> None:
        self.dpas_run = 0
        self.in_call = in_call
        for index in range(block.start, block.end):
            op = self.ops[index]
            ended = block if index + 1 == block.end else None
            if self.dropping and index in self.dropped:
                self._skip(index, op, ended)
            else:
                self._execute(index, op, ended)
            if op.kind & NARROWS_MASK:
                self.pending.change_mask()
        if block.start == block.end:
            self._check_end(block.start)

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
            pending.retire(waits.pipe, waits.distance, wait_id(index, DISTANCE_PART))
        are_gathered = waits.src | waits.dst | waits.claimed != 0 and pending.gather_owners()
        unwaited = pending.owners
        if waits is not NO_WAITS:
            self._wait(index, waits)
        unclaimed = pending.owners
        if waits.claimed:
            pending.wait(0, waits.claimed, NOBODY)  # T2
        if self.dpas_run and not self.strict and op.instruction.operation.form is Form.DPAS:
            if self.dpas_run >= pending.dpas_window:
                pending.retire(ALL, 1, NOBODY)  # D6
        if op.kind & EXECUTES:
            self._check(index, op, waits.swsb)
        if self.any_watched:
            self._call_workarounds(False, index, op, None)
        if ended is not None:
            self._check_branch(index, ended)
        if op.kind & self.self_serving:
            pending.owners = unwaited
        elif waits.claimed and self.strict:
            pending.keep_unsure_owners(unclaimed, waits.token, op.lanes())
        if are_gathered:
            pending.sort_owners()
        self.recorder.finish(index)
        pending.drop_answered(index)
        self._issue(index, op, waits.token)

    def _wait(self, index: i64, waits: Waits) -> None:
        """Each part waits by itself, so that each can be found needed or needless."""
        pending, swsb, listed = self.pending, waits.swsb, waits.listed
        if listed == EVERY_TOKEN:
            pending.wait(listed, listed if waits.lists_dst else 0, wait_id(index, ALL_TOKENS_PART))
        while listed and listed != EVERY_TOKEN:
            bit = listed & -listed
            pending.wait(bit, bit if waits.lists_dst else 0, wait_id(index, lowest_bit(bit)))
            listed ^= bit
        if swsb.use == SRC or swsb.use == DST:
            bit = 1 << swsb.token
            pending.wait(bit, bit if swsb.use == DST else 0, wait_id(index, TOKEN_PART))

    def _call_workarounds(self, issued: bool, index: i64, op: Op, fact: Fact | None) -> None:
        kind = op.kind or NO_KIND
        if not kind & self.any_watched:
            return
        recorder = self.recorder
        for each in self.workarounds:
            if kind & self.watched[each.number]:
                recorder.reason = each.reason
                if issued:
                    each.issue(recorder, index, op, fact)
                else:
                    each.check(recorder, index, op)
        recorder.reason = self.reason

    # Checks

    def _check(self, index: i64, op: Op, swsb: Swsb) -> None:
        if not self.strict:
            if op.reads.summary & self.hazards.interlocked.summary:
                self.pending.interlock(op.reads.intersection(self.hazards.interlocked))
        elif op.kind & SPECIAL or op.instruction.has(ATOMIC):
            self._check_special(index)
        self._check_facts(self.pending.in_order, index, op)
        self._check_facts(self.pending.owners, index, op)
        if op.kind & SEND:
            self._check_orders(index, op)
        if swsb.use == INC and self.strict:
            self._check_counter(index, swsb.token)

    def _check_facts(self, facts: list[Fact], index: i64, op: Op) -> None:
        changed = op.writes.summary
        read = op.reads.summary | op.rewrites.summary | EVERYWHERE
        # One pipe keeps its own order, so there only a result that is read can be a hazard.
        is_ordered = op.pipe >= 0 and op.other_pipe == NO_PIPE and not self.hazards.single
        for fact in facts:
            if not fact.writes_near & read:
                if not (fact.writes_near | fact.reads_near) & changed:
                    continue
                if is_ordered and fact.pipe == op.pipe and fact.other_pipe == NO_PIPE:
                    if fact.workaround == NOBODY:
                        continue
            if fact.retired_by != NOBODY or self.pending.uses is None:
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
            return  # T6: its earlier trips serve other channels
        producer = fact.op
        writes = EMPTY if self._has_finished_for(fact, op) else fact.writes
        is_undisputed = fact.other_pipe == NO_PIPE and op.other_pipe == NO_PIPE
        same_pipe = fact.pipe >= 0 and fact.pipe == op.pipe and is_undisputed
        shared = hazards.read_after_write(producer, writes, op, same_pipe)
        if shared or (producer.kind & SPECIAL and self._reads_special(fact, index)):
            recorder.record(READ_AFTER_WRITE, fact, index, shared)
        if recorder.listed is not None:
            return
        combined = self._combined(fact, index)
        shared = hazards.write_after_write(producer, writes, op, same_pipe, combined)
        if shared:
            recorder.record(WRITE_AFTER_WRITE, fact, index, shared)
        shared = hazards.write_after_read(
            producer, fact.reads, op, same_pipe, fact.mask_has_changed
        )
        if shared:
            recorder.record(WRITE_AFTER_READ, fact, index, shared)

    def _has_finished_for(self, fact: Fact, op: Op) -> bool:
        """M5."""
        if self.strict or op.pipe != TOKEN or fact.pipe != TOKEN:
            return False
        return op.queue() == fact.op.queue() == DPAS_QUEUE and self.pending.has_outlasted(fact)

    def _reads_special(self, fact: Fact, index: i64) -> bool:
        """A3: everything reads a special register, but for the later members of its chain."""
        special = self.special
        in_chain = special.first <= fact.producer < index <= special.last and fact.via == NOBODY
        return not in_chain and not fact.only_reads_retired

    def _combined(self, fact: Fact, index: i64) -> bool:
        first = self.subject.combined[index]
        return first != NOBODY and first <= fact.producer < index and fact.via == NOBODY

    def _check_special(self, index: i64) -> None:
        """A3."""
        special = self.specials.get(index)
        if special is None:
            return
        self.special = special
        message = "this names a special register with work still pending, from <places>"
        if not special.is_mode_access:
            self._check_drained(MISSING_DRAIN, index, message)
            return
        for fact in self.pending.in_order + self.pending.owners:
            if fact.pipe >= 0 or (fact.op.queue() == DPAS_QUEUE and not fact.only_reads_retired):
                self._check_retired(MISSING_DRAIN, fact, index, message)

    def _check_orders(self, index: i64, op: Op) -> None:
        recorder, pending = self.recorder, self.pending
        if not op.kind & FENCE:
            for fact in pending.unfinished(FENCE):  # O1
                if self.strict or op.kind & BARRIER or _go_to_one_function(fact.op, op):
                    recorder.record(UNWAITED_FENCE, fact, index, EMPTY)
        if op.kind & BARRIER and self.strict:
            for fact in pending.unfinished(SLM_LOAD):  # O2
                if not fact.op.kind & FENCE:
                    recorder.record(UNWAITED_SLM_LOAD, fact, index, fact.writes)
        self._note_orders(
            index, SEND if op.kind & (BARRIER | MAY_WRITE_MEMORY) else MAY_WRITE_MEMORY
        )

    def _note_orders(self, index: i64, kinds: i64) -> None:
        """O3 is no rule of the linter's, but a wait that makes such an order is needed."""
        if self.pending.uses is not None:
            for fact in self.pending.unfinished(kinds):
                self.recorder.record(NEEDLESS_WAIT, fact, index, EMPTY)

    def _check_branch(self, index: i64, block: Block) -> None:
        """C5: what has to be retired before a `ret`, and before a branch to unseen code."""
        is_unseen = block.leaves and not (block.returns and self.in_call)
        if self.strict:
            if is_unseen or (self.subject.fragment and block.branch is not None):
                self._check_drained(MISSING_DRAIN, index)
            elif block.returns:
                message = "this returns with work still pending, from <places>"
                for fact in self.pending.in_order:
                    if fact.workaround == NOBODY:
                        self.recorder.record(MISSING_DRAIN, fact, index, EMPTY, message)
        if is_unseen:
            self._note_orders(index, MAY_WRITE_MEMORY)

    def _check_end(self, index: i64) -> None:
        """C6."""
        self._check_drained(PENDING_AT_END, index)
        self._note_orders(index, MAY_WRITE_MEMORY)
        self.recorder.finish(index)

    def _check_drained(self, rule: Rule, index: i64, message: str = "") -> None:
        for fact in self.pending.in_order + self.pending.owners:
            self._check_retired(rule, fact, index, message)

    def _check_retired(self, rule: Rule, fact: Fact, index: i64, message: str) -> None:
        is_special = fact.pipe >= 0 and fact.op.kind & SPECIAL != 0
        if fact.workaround == NOBODY and (fact.reads or fact.writes or is_special):
            self.recorder.record(rule, fact, index, fact.writes or fact.reads, message)

    def _check_counter(self, index: i64, token: i64) -> None:
        """T6."""
        for fact in self.pending.owners:
            if fact.token == token and self.subject.swsb(fact.producer).use != INC:
                self.recorder.record(ILLEGAL_ANNOTATION, fact, index, EMPTY)

    # Becoming pending

    def _issue(self, index: i64, op: Op, token: i64) -> None:
        instruction = op.instruction
        form = instruction.operation.form
        # Once masked instructions are dropped, only a (W) instruction is known to have run (F1).
        is_producer = not self.dropping or instruction.guard.no_mask
        fact: Fact | None = None
        if op.pipe >= 0 and self.recorder.listed is None:
            self._count(index, op)
            if is_producer and op.kind & (EXECUTES if self.strict else ACCESSES | SPECIAL):
                fact = self._add_in_order(index, op)
        elif op.pipe == TOKEN and (
            form is not Form.DPAS or index not in self.subject.inner_members
        ):
            if not self.strict:
                self.pending.enqueue(op, token)
            if is_producer and not op.kind & ENDS_THREAD:
                fact = self._add_owner(index, op, token)
        if form is Form.DPAS:
            self.pending.dpas_repeats += instruction.operation.repeat
            self.dpas_run += instruction.operation.repeat
        elif form is not Form.SYNC:
            self.dpas_run = 0
        if self.any_watched:
            self._call_workarounds(True, index, op, fact)

    def _count(self, index: i64, op: Op) -> None:
        """D1."""
        if not self.strict or (_surely_counts(op) and not self._counts_later(index, op)):
            self.pending.count(op.pipe)

    def _counts_later(self, index: i64, op: Op) -> bool:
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
        fact.sequence = pending.counts[op.pipe] + i64(self._counts_later(index, op))
        if op.other_pipe != NO_PIPE:
            fact.other_pipe, fact.other_sequence = op.other_pipe, pending.counts[op.other_pipe]
        pending.add(fact)
        return fact

    def _add_owner(self, index: i64, op: Op, token: i64) -> Fact:
        fact = _owner(index, op, token)
        if op.instruction.operation.form is Form.DPAS:
            self._add_macro(fact)
        else:
            self.pending.add(fact)
        return fact

    def _add_macro(self, last: Fact) -> None:
        """All members become pending with the last (M1), as do the dpas that borrow its token."""
        pending, index = self.pending, last.producer
        if not self.strict and index in self.subject.borrowers:
            pending.lend(last.token, self.subject.borrowers[index])
        members = self.subject.macros.get(index) or [index]
        sequence = pending.dpas_repeats
        for member in members[:-1]:
            sequence -= self.ops[member].instruction.operation.repeat
        for member in members:
            fact = last if member == index else _owner(member, self.ops[member], last.token)
            if not self.strict:
                fact.sequence = sequence
            sequence += fact.op.instruction.operation.repeat
            pending.add(fact)


def _go_to_one_function(one: Op, other: Op) -> bool:
    return one.instruction.operation.unit == other.instruction.operation.unit


def _surely_counts(op: Op) -> bool:
    return op.other_pipe == NO_PIPE and not op.is_uncounted()


def _owner(index: i64, op: Op, token: i64) -> Fact:
    fact = Fact(index, op, TOKEN)
    fact.token, fact.freed_by_src = token, token_bit(token)
    return fact
