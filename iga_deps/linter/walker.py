"""Takes one block: each instruction first waits, then is checked, then becomes pending (W1)."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, u8

from iga_deps.deps.depset import EMPTY, Collector, DepSet
from iga_deps.deps.flow import LATCH, Block
from iga_deps.deps.ops import (
    ACCESSES,
    BARRIER,
    DUMMY_READ,
    ENDS_THREAD,
    EXECUTES,
    FENCE,
    SEND,
    SLM_LOAD,
    SPECIAL,
    Op,
)
from iga_deps.deps.payloads import dummy_grf, late_grfs
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.bits import bit_numbers
from iga_deps.isa.instruction import ATOMIC
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import ALL, BARE, DST, INC, NO_PIPE, NO_SWSB, SET, SRC, Swsb
from iga_deps.linter.facts import NO_TOKEN, Fact
from iga_deps.linter.findings import (
    EARLY_OVERWRITE,
    ERROR_LEVEL,
    FUSED_LEVEL,
    ILLEGAL_ANNOTATION,
    MISSING_DRAIN,
    NEEDLESS_WAIT,
    NOBODY,
    PENDING_AT_END,
    READ_AFTER_WRITE,
    UNWAITED_FENCE,
    UNWAITED_SLM_LOAD,
    WRITE_AFTER_READ,
    WRITE_AFTER_WRITE,
)
from iga_deps.linter.hazards import Hazards
from iga_deps.linter.ledger import Ledger
from iga_deps.linter.pending import Pending
from iga_deps.linter.subject import Subject
from iga_deps.linter.uses import ALL_TOKENS_PART, DISTANCE_PART, TOKEN_PART, WaitUses, wait_id

_EVERY_TOKEN: Final = 0xFFFFFFFF
_ORDERING: Final = SPECIAL | SEND  # consumers with rules that no register shows


@final
class Walker:
    def __init__(self, subject: Subject, level: i64, uses: WaitUses | None = None) -> None:
        target = subject.target
        strict = level != ERROR_LEVEL
        self.subject: Final = subject
        self.target: Final = target
        self.strict: Final = strict
        self.dropping: Final = level == FUSED_LEVEL
        self.ops: Final = subject.ops(strict)
        self.divergence: Final = subject.graph.divergence() if self.dropping else vec[u8]()
        self.hazards: Final = Hazards(target, strict)
        windows = target.strict_windows if strict else target.error_windows
        self.pending: Final = Pending(self.hazards, windows, uses)
        self.ledger: Final = Ledger(level, self.pending)
        self.collector: Final = Collector()

    def walk(self, block: Block, in_call: bool) -> None:
        unseen = block.leaves and not (block.returns and in_call)
        leaves = unseen or (self.subject.fragment and block.branch is not None)
        for index in range(block.start, block.end):
            self._step(index, leaves and self.strict and index + 1 == block.end)
        if block.start == block.end:
            self._check_drained(PENDING_AT_END, block.start, 0)
            self.ledger.settle(block.start)

    def _step(self, index: i64, leaves: bool) -> None:
        op = self.ops[index]
        instruction = op.instruction
        runs = not self.dropping or instruction.guard.no_mask or self.divergence[index] < LATCH
        swsb = self.subject.swsb(index) if runs else NO_SWSB
        is_sync = instruction.operation.form is Form.SYNC
        if swsb is not NO_SWSB or (runs and is_sync):
            self._wait(index, op, swsb)
        claims = swsb.use == SET and (op.pipe == TOKEN or is_sync)
        claimed = i64(claims) << swsb.token
        if runs and op.kind & EXECUTES:
            self._check(index, op, claimed)
            if swsb.use == INC and self.strict:
                self._check_counter(index, swsb.token)
        if leaves:
            self._check_drained(MISSING_DRAIN, index, claimed)  # C5
        self.ledger.settle(index)
        self.pending.drop_spent_shadows(index)
        if claims:
            self.pending.claim(swsb.token, op.lanes())
        is_producer = runs and (not self.dropping or instruction.guard.no_mask)
        if op.pipe >= 0:
            self._issue_in_order(index, op, is_producer)
        elif op.pipe == TOKEN and runs and index not in self.subject.inner_members:
            token: i64 = swsb.token if swsb.use == SET or swsb.use == INC else NO_TOKEN
            self._issue_out_of_order(index, op, token, is_producer)

    def _wait(self, index: i64, op: Op, swsb: Swsb) -> None:
        pending = self.pending
        if swsb.distance:
            pipe = distance_pipe(self.subject, index, swsb, self.strict)
            pending.retire(pipe, swsb.distance, wait_id(index, DISTANCE_PART))
        listed = op.instruction.listed_tokens()
        if listed:
            results = op.instruction.operation.function == "allwr"
            parts = [ALL_TOKENS_PART] if listed == _EVERY_TOKEN else bit_numbers(listed)
            for part in parts:
                tokens: i64 = listed if part == ALL_TOKENS_PART else 1 << part
                pending.wait(tokens, tokens if results else 0, wait_id(index, part))
        if swsb.use == SRC or swsb.use == DST:
            bit: i64 = 1 << swsb.token
            pending.wait(bit, bit if swsb.use == DST else 0, wait_id(index, TOKEN_PART))

    # Checks. `claimed` is the token that the instruction sets, and so itself waits for (T2).

    def _check(self, index: i64, op: Op, claimed: i64) -> None:
        touched = op.reads.summary | op.writes.summary | op.rewrites.summary
        changed = op.writes.summary
        in_order = self.pending.in_order
        for position in range(len(in_order)):
            fact = in_order[position]
            near = (
                fact.writes.summary & touched | (fact.reads.summary | fact.late.summary) & changed
            )
            if near or fact.op.kind & SPECIAL:
                self._check_pair(fact, index, op, 0)
                if not self.strict and fact.writes.summary & op.reads.summary:
                    in_order[position] = self._after_interlock(fact, op)
        for fact in self.pending.owners:
            near = (
                fact.writes.summary & touched | (fact.reads.summary | fact.late.summary) & changed
            )
            if (near or fact.op.kind & SPECIAL) and not _is_owner(fact, claimed):
                self._check_pair(fact, index, op, claimed)
        if op.kind & _ORDERING:
            self._check_orders(index, op, claimed)

    def _after_interlock(self, fact: Fact, op: Op) -> Fact:
        """A read of a flag, `acc` or `a0` retires the write of those bits (A1)."""
        read = fact.writes.intersection(op.reads).intersection(self.hazards.interlocked)
        if read is EMPTY:
            return fact
        rest = fact.copy()
        rest.writes = fact.writes.difference(read)
        return rest

    def _check_pair(self, fact: Fact, index: i64, op: Op, claimed: i64) -> None:
        if fact.shadow == NOBODY and self.pending.uses is not None:
            return
        hazards, ledger = self.hazards, self.ledger
        producer = fact.op
        is_undisputed = fact.rival == NO_PIPE and op.other_pipe == NO_PIPE
        same_pipe = fact.pipe >= 0 and fact.pipe == op.pipe and is_undisputed
        shared = hazards.read_after_write(producer, fact.writes, op, same_pipe)
        if shared or (producer.kind & SPECIAL and not fact.is_part):  # A3
            ledger.record(READ_AFTER_WRITE, fact, index, shared)
        if ledger.listed is not None:
            return
        combined = self._combined(fact, index)
        shared = hazards.write_after_write(producer, fact.writes, op, same_pipe, combined)
        if shared:
            ledger.record(WRITE_AFTER_WRITE, fact, index, shared)
        shared = EMPTY
        if not fact.freed_by & claimed:
            shared = hazards.write_after_read(producer, fact.reads, op, same_pipe)
        if shared:
            ledger.record(WRITE_AFTER_READ, fact, index, shared)
        elif fact.late.overlaps(op.writes) and not producer.kind & op.kind & SEND:
            if fact.pipe >= 0 or not fact.outrun_by & claimed:
                ledger.record(EARLY_OVERWRITE, fact, index, fact.late.intersection(op.writes))

    def _combined(self, fact: Fact, index: i64) -> bool:
        first = self.subject.combined[index]
        return first != NOBODY and first <= fact.producer < index and fact.via == NOBODY

    def _check_orders(self, index: i64, op: Op, claimed: i64) -> None:
        message = op.message
        if message is None:
            if self.strict:
                self._check_drained(MISSING_DRAIN, index, claimed)  # A3
            return
        is_slm_fence = message.is_fence and message.is_slm and self.target.slm_fence_wait
        for fact in self.pending.owners:
            if _is_owner(fact, claimed) or fact.is_part:
                continue
            kind = fact.op.kind
            if kind & FENCE and not message.is_fence:  # O1
                self.ledger.record(UNWAITED_FENCE, fact, index, EMPTY)
            elif kind & SLM_LOAD and self.strict and (op.kind & BARRIER or is_slm_fence):  # O2, E2
                self.ledger.record(UNWAITED_SLM_LOAD, fact, index, fact.writes)
            elif kind & SEND and op.kind & BARRIER and fact.shadow != NOBODY:  # O3
                self.ledger.record(NEEDLESS_WAIT, fact, index, EMPTY)
        if op.kind & ENDS_THREAD and self.strict and self.target.eot_drain:  # E1
            for fact in self.pending.in_order:
                self.ledger.record(MISSING_DRAIN, fact, index, EMPTY)

    def _check_drained(self, rule: i64, index: i64, claimed: i64) -> None:
        for fact in self.pending.in_order:
            if fact.reads or fact.writes or fact.op.kind & SPECIAL:
                self.ledger.record(rule, fact, index, fact.writes or fact.reads)
        for fact in self.pending.owners:
            reads = EMPTY if fact.freed_by & claimed else fact.reads
            if (reads or fact.writes) and not _is_owner(fact, claimed):
                self.ledger.record(rule, fact, index, fact.writes or reads)

    def _check_counter(self, index: i64, token: i64) -> None:
        """T6."""
        for fact in self.pending.owners:
            if fact.token == token and self.subject.swsb(fact.producer).use != INC:
                self.ledger.record(ILLEGAL_ANNOTATION, fact, index, EMPTY)

    # Becoming pending

    def _issue_in_order(self, index: i64, op: Op, is_producer: bool) -> None:
        if self.ledger.listed is not None:
            return
        pending = self.pending
        rival = op.other_pipe
        counts = True
        if self.strict:
            counts = rival == NO_PIPE and not op.is_uncounted() and not self._continues(index, op)
        if counts:
            pending.count(op.pipe)
        if op.kind & DUMMY_READ:
            pending.prove(dummy_grf(op, self.target.grf_bytes, self.collector))
        if is_producer and op.kind & (EXECUTES if self.strict else ACCESSES | SPECIAL):
            fact = Fact(index, op, op.pipe)
            fact.stamp = pending.counts[op.pipe]
            if rival != NO_PIPE:
                fact.rival, fact.rival_stamp = rival, pending.counts[rival]
            pending.add_in_order(fact)

    def _continues(self, index: i64, op: Op) -> bool:
        """Whether it is in a block that has already been counted in its pipe."""
        first = self.subject.combined[index]
        if first != NOBODY and first != index:
            return self.ops[first].pipe == op.pipe
        before = self.ops[index - 1]
        return index > 0 and before.pipe == op.pipe and before.instruction.has(ATOMIC)

    def _issue_out_of_order(self, index: i64, op: Op, token: i64, is_producer: bool) -> None:
        self.pending.follow(op, token)
        if not is_producer or op.kind & ENDS_THREAD:
            return
        for member in self.subject.macros.get(index) or [index]:
            fact = Fact(member, self.ops[member], TOKEN)
            fact.token = token
            fact.late = fact.unproven = self._late_grfs(op)
            self.pending.add_owner(fact)

    def _late_grfs(self, op: Op) -> DepSet:
        message = op.message
        if message is None or not (self.strict and self.target.send_early_src):
            return EMPTY
        return late_grfs(op, message, self.target.grf_bytes, self.collector)


def _is_owner(fact: Fact, tokens: i64) -> bool:
    return fact.token != NO_TOKEN and tokens >> fact.token & 1 != 0


def distance_pipe(subject: Subject, index: i64, swsb: Swsb, strict: bool) -> i64:
    """The pipe that a written distance counts in, or `NO_PIPE` if it proves nothing (D1)."""
    target = subject.target
    if target.strategy.single:
        return ALL if swsb.pipe == BARE or swsb.pipe == ALL else NO_PIPE
    if swsb.pipe != BARE:
        return swsb.pipe
    instruction = subject.instructions[index]
    return (
        target.trusted_bare_pipe(instruction) if strict else target.strategy.bare_pipe(instruction)
    )
