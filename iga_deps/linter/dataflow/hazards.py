"""Which bytes make a hazard between a pending producer and a consumer, at one level."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.depset import A0, ACCUMULATORS, EMPTY, FLAGS, POSITIONS, DepSet, depset_of
from iga_deps.deps.lanes import after_mask_change, may_overwrite
from iga_deps.deps.ops import DISCARDS_READ, DISCARDS_RESULT, SEND, WIDE, Op
from iga_deps.hardware.messages import MATH_QUEUE, NO_QUEUE
from iga_deps.hardware.pipes import TOKEN
from iga_deps.hardware.target import Target
from iga_deps.isa.opcodes import Form

FLAG_FILE: Final = depset_of([range(FLAGS, ACCUMULATORS)])
_FLAGS_AND_ACC: Final = depset_of([range(FLAGS, POSITIONS)])
INTERLOCKED: Final = A0.union(_FLAGS_AND_ACC)


@final
class Hazards:
    """`same_pipe` says that both are surely in one in-order pipe."""

    def __init__(self, target: Target, strict: bool) -> None:
        registers = target.platform.registers
        self.strict: Final = strict
        self.single: Final = target.strategy.single
        # The registers whose reads the hardware holds back (A1, A4).
        self.interlocked: Final = _FLAGS_AND_ACC if strict else INTERLOCKED
        self.interlock_retires_pipe: Final = target.interlock_retires_pipe
        ordered = self.interlocked if self.single else EMPTY
        self.ordered_writes: Final = ordered
        if registers.flag_overwrite_is_ordered and not strict:
            ordered = ordered.union(FLAG_FILE)
        if registers.address_overwrite_is_ordered and not strict:
            ordered = ordered.union(A0)
        self.ordered_after_reads: Final = ordered  # A2, A4
        # What `math` or a `:df` instruction under a token may write without a later wait (A1).
        is_trusted = target.token_flag_write_is_ordered and not strict
        self.ordered_token_writes: Final = FLAG_FILE if is_trusted else EMPTY

    def read_after_write(self, producer: Op, writes: DepSet, op: Op, same_pipe: bool) -> DepSet:
        if op.kind & (DISCARDS_RESULT if producer.pipe == TOKEN else DISCARDS_READ):  # D5
            return EMPTY
        shared = writes.intersection(op.reads)
        if producer.pipe == TOKEN:
            return shared.difference(self.ordered_token_writes)
        if same_pipe or self.single or not self.strict:
            return shared.difference(self.interlocked)
        return shared

    def write_after_write(
        self, producer: Op, writes: DepSet, op: Op, same_pipe: bool, combined: bool
    ) -> DepSet:
        """`combined` says that both are in one write-combining block."""
        words = EMPTY if combined else writes.intersection(op.rewrites)  # D4
        if same_pipe and not (producer.kind & WIDE and not op.kind & WIDE):
            return words
        shared = writes.intersection(op.writes)
        if producer.pipe == TOKEN:
            if not self.strict and _may_exclude_each_other(producer, op):
                return EMPTY
            shared = shared.difference(self.ordered_token_writes)
        elif shared:
            shared = shared.difference(self.ordered_writes)
            if not self.strict:  # the consumer's own read has waited for these
                shared = shared.difference(op.reads.intersection(self.interlocked))
        return shared.union(words)

    def write_after_read(
        self, producer: Op, reads: DepSet, op: Op, same_pipe: bool, mask_has_changed: bool = False
    ) -> DepSet:
        if same_pipe or not reads.overlaps(op.writes):
            return EMPTY
        shared = reads.intersection(op.writes)
        if producer.pipe != TOKEN:
            if not self.strict and producer.instruction.operation.form is Form.BRANCH:
                return shared.difference(self.interlocked)  # it is decided before the next issues
            return shared.difference(self.ordered_after_reads)
        if self.in_one_queue(producer, op):
            lanes = after_mask_change(producer.lanes()) if mask_has_changed else producer.lanes()
            if not self.strict or may_overwrite(op.lanes(), lanes):
                return EMPTY
        return shared if self.strict else shared.difference(self.interlocked)

    def in_one_queue(self, earlier: Op, later: Op) -> bool:
        queue: i64 = earlier.queue()
        if queue == NO_QUEUE or (self.strict and queue == MATH_QUEUE):
            return False
        return queue == later.queue()


def _may_exclude_each_other(one: Op, other: Op) -> bool:
    """T4: two sends under different predicates are taken to serve different channels."""
    first, second = one.instruction.guard.predicate, other.instruction.guard.predicate
    are_sends = (one.kind & SEND) != 0 and (other.kind & SEND) != 0
    return are_sends and first != 0 and second != 0 and first != second
