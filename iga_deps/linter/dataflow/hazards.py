"""Says which bytes make a hazard between a pending producer and a consumer, at one level."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.depset import A0, EMPTY, FLAG_BITS, FLAGS, POSITIONS, DepSet, depset_of
from iga_deps.deps.instructions.lanes import after_mask_change, may_overwrite
from iga_deps.deps.ops import DISCARDS_READ, DISCARDS_RESULT, SEND, WIDE, Op
from iga_deps.hardware.messages import MATH_QUEUE, NO_QUEUE
from iga_deps.hardware.pipes import TOKEN
from iga_deps.hardware.target import Target
from iga_deps.isa.opcodes import Form

_FLAGS_AND_ACC: Final = depset_of([range(FLAGS, POSITIONS)])
_FLAGS_ACC_AND_A0: Final = A0.union(_FLAGS_AND_ACC)


@final
class Hazards:
    """Each of the three checks is given what is still pending of the producer's reads or writes.

    `op` is the consumer, and `same_pipe` says that both are surely in one in-order pipe.
    """

    def __init__(self, target: Target, strict: bool) -> None:
        registers = target.platform.registers
        self.strict: Final = strict
        self.single: Final = target.strategy.single  # there is one in-order pipe, as on Xe-LP
        # The hardware holds back a read of these until an in-order write is done (A1, A4).
        self.interlocked: Final = _FLAGS_AND_ACC if strict else _FLAGS_ACC_AND_A0
        self.interlock_retires_pipe: Final = target.interlock_retires_pipe
        # These may be overwritten without a wait after an in-order write (A2).
        self.ordered_after_writes: Final = self.interlocked if self.single else EMPTY
        # And these after an in-order read (A2, A4).
        ordered = self.ordered_after_writes
        if registers.flag_overwrite_is_ordered and not strict:
            ordered = ordered.union(FLAG_BITS)
        if registers.address_overwrite_is_ordered and not strict:
            ordered = ordered.union(A0)
        self.ordered_after_reads: Final = ordered
        # These need no wait after `math` or a `:df` instruction has written them (A1).
        is_trusted = target.token_flag_write_is_ordered and not strict
        self.ordered_after_token_writes: Final = FLAG_BITS if is_trusted else EMPTY

    def read_after_write(self, producer: Op, writes: DepSet, op: Op, same_pipe: bool) -> DepSet:
        is_token = producer.pipe == TOKEN
        if op.kind & (DISCARDS_RESULT if is_token else DISCARDS_READ):  # D5
            return EMPTY
        shared = writes.intersection(op.reads)
        if is_token:
            return shared.difference(self.ordered_after_token_writes)
        if same_pipe or self.single or not self.strict:
            return shared.difference(self.interlocked)
        return shared

    def write_after_write(
        self, producer: Op, writes: DepSet, op: Op, same_pipe: bool, combined: bool
    ) -> DepSet:
        """`combined` says that both are in one write-combining block."""
        # A byte destination rewrites the whole word, which is a hazard even in one pipe (D4).
        words = EMPTY if combined else writes.intersection(op.rewrites)
        # On Xe-LP, an instruction without a 64-bit operand can overtake one that has one (D3).
        can_overtake = (producer.kind & WIDE) != 0 and (op.kind & WIDE) == 0
        if same_pipe and not can_overtake:
            return words
        shared = writes.intersection(op.writes)
        if producer.pipe == TOKEN:
            if not self.strict and _may_exclude_each_other(producer, op):
                return EMPTY
            shared = shared.difference(self.ordered_after_token_writes)
        else:
            shared = shared.difference(self.ordered_after_writes)
            if not self.strict:  # the consumer's own read has waited for these (A2)
                shared = shared.difference(op.reads.intersection(self.interlocked))
        return shared.union(words)

    def write_after_read(
        self, producer: Op, reads: DepSet, op: Op, same_pipe: bool, mask_has_changed: bool = False
    ) -> DepSet:
        if same_pipe or not reads.overlaps(op.writes):
            return EMPTY
        shared = reads.intersection(op.writes)
        if producer.pipe != TOKEN:
            # A branch is decided before the next instruction issues (A2).
            if not self.strict and producer.instruction.operation.form is Form.BRANCH:
                return shared.difference(self.interlocked)
            return shared.difference(self.ordered_after_reads)
        if self.in_one_queue(producer, op):  # T3 (a)
            lanes = after_mask_change(producer.lanes()) if mask_has_changed else producer.lanes()
            if not self.strict or may_overwrite(op.lanes(), lanes):
                return EMPTY
        return shared if self.strict else shared.difference(self.interlocked)

    def in_one_queue(self, earlier: Op, later: Op) -> bool:
        """Whether the two read their sources in order (T3)."""
        queue: i64 = earlier.queue()
        if queue == NO_QUEUE or (self.strict and queue == MATH_QUEUE):
            return False
        return queue == later.queue()


def _may_exclude_each_other(one: Op, other: Op) -> bool:
    """T4: two sends under different predicates are taken to serve different channels."""
    first, second = one.instruction.guard.predicate, other.instruction.guard.predicate
    are_sends = (one.kind & SEND) != 0 and (other.kind & SEND) != 0
    return are_sends and first != 0 and second != 0 and first != second
