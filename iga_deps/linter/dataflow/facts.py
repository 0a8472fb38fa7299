"""The unit of the linter's state: one instruction that may still be reading or writing."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import EMPTY
from iga_deps.deps.lanes import after_mask_change
from iga_deps.deps.ops import SPECIAL, Op
from iga_deps.deps.subject import NOBODY
from iga_deps.deps.waits import NO_TOKEN
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import NO_PIPE

LONG_AGO: Final = -(1 << 40)  # a sequence number that every distance reaches
EVERYWHERE: Final = 1 << 61  # a bit that no summary has, and that every consumer touches
_MIX: Final = 0x2545F4914F6CDD1D


def token_bit(token: i64) -> i64:
    return i64(token != NO_TOKEN) << (token & 31)


@final
@mypyc_attr(acyclic=True)
class Fact:
    """A producer with what is pending of it on some path.

    States share facts, so one is changed only while it is fresh from `copy`.
    """

    def __init__(self, producer: i64, op: Op, pipe: i64) -> None:
        self.producer = producer
        self.op = op
        self.reads = op.reads
        self.writes = op.writes
        # The summaries of those two at their largest, kept here for the walker's inner loop.
        self.reads_near = op.reads.summary
        self.writes_near = op.writes.summary | i64(op.kind & SPECIAL != 0) * EVERYWHERE
        self.pipe = pipe
        # The count of its pipe when it issued. A dpas counts repeats instead (M5).
        self.sequence: i64 = LONG_AGO
        # An instruction whose pipe is disputed is pending in a second one too.
        self.other_pipe: i64 = NO_PIPE
        self.other_sequence: i64 = LONG_AGO
        # The `.dst` of `token` retires all of it. These sets of tokens retire its reads (T3).
        self.token: i64 = NO_TOKEN
        self.freed_by_src: i64 = 0
        self.freed_by_dst: i64 = 0
        # Whether a branch may have switched off all its channels since it issued.
        self.mask_has_changed = False
        # A workaround can add facts that only it checks, and marks them with its number.
        self.workaround: i64 = NOBODY
        self.awaits_dummies = EMPTY  # the GRFs that a dummy `mov` has yet to read (E4)
        # The number that it was given on entering its subroutine, or 0 if it arose there.
        self.origin: i64 = 0
        # To learn whether a wait is needed, what it retires is followed further (see uses.py).
        self.retired_by: i64 = NOBODY
        self.only_reads_retired = False
        self.has_shown_need = False
        # For messages: a branch that it crossed, and the findings whose cures would retire it.
        self.via: i64 = NOBODY
        self.reads_cured_at: i64 = NOBODY
        self.writes_cured_at: i64 = NOBODY

    def copy(self) -> "Fact":
        fact = Fact(self.producer, self.op, self.pipe)
        fact.reads, fact.writes, fact.sequence = self.reads, self.writes, self.sequence
        fact.reads_near, fact.writes_near = self.reads_near, self.writes_near
        fact.other_pipe, fact.other_sequence = self.other_pipe, self.other_sequence
        fact.token, fact.origin, fact.via = self.token, self.origin, self.via
        fact.freed_by_src, fact.freed_by_dst = self.freed_by_src, self.freed_by_dst
        fact.workaround, fact.awaits_dummies = self.workaround, self.awaits_dummies
        fact.mask_has_changed = self.mask_has_changed
        fact.retired_by, fact.only_reads_retired = self.retired_by, self.only_reads_retired
        fact.reads_cured_at, fact.writes_cured_at = self.reads_cured_at, self.writes_cured_at
        return fact

    def lanes(self) -> i64:
        lanes = self.op.lanes()
        return after_mask_change(lanes) if self.mask_has_changed else lanes

    def is_variant_of(self, other: "Fact") -> bool:
        """Whether both are about the same thing, along different paths."""
        return (
            self.producer == other.producer
            and self.origin == other.origin
            and self.retired_by == other.retired_by
            and self.workaround == other.workaround
        )

    def dominates(self, other: "Fact") -> bool:
        """Whether this variant stays pending wherever `other` does."""
        frees_sooner = (
            self.freed_by_src & ~other.freed_by_src | self.freed_by_dst & ~other.freed_by_dst
        )
        return (
            self.pipe == other.pipe
            and self.sequence >= other.sequence
            and self.other_sequence >= other.other_sequence
            and (other.reads is EMPTY or not frees_sooner)
            and (self.token == other.token or self.token == NO_TOKEN)
            and (self.mask_has_changed or not other.mask_has_changed)
            and self.awaits_dummies.covers(other.awaits_dummies)
            and (other.only_reads_retired or not self.only_reads_retired)
            and (self.reads_cured_at == NOBODY or other.reads_cured_at != NOBODY)
            and (self.writes_cured_at == NOBODY or other.writes_cured_at != NOBODY)
            and self.reads.covers(other.reads)
            and self.writes.covers(other.writes)
        )

    def behaves_like(self, other: "Fact") -> bool:
        """Whether both differ at most in their producer and their bytes."""
        return (
            self.sequence == other.sequence
            and self.other_sequence == other.other_sequence
            and self.freed_by_src == other.freed_by_src
            and self.freed_by_dst == other.freed_by_dst
            and self.awaits_dummies.equals(other.awaits_dummies)
            and self.retired_by == other.retired_by
            and self._small_fields() == other._small_fields()
            and self._producer_traits() == other._producer_traits()
        )

    def behaviour_hash(self) -> i64:
        parts = self._small_fields() + (self.retired_by << 9) + (self.sequence << 21)
        parts += self.freed_by_src << 19 ^ self._producer_traits()
        return parts * _MIX >> 34 & 0x3FFFFFFF

    def _small_fields(self) -> i64:
        packed = (self.workaround + 1 << 6 | self.token + 1) << 6 | self.pipe + 2 << 3
        packed = (packed | self.other_pipe + 1) << 3 | i64(self.only_reads_retired) << 2
        return packed | i64(self.reads_cured_at < 0) << 1 | i64(self.writes_cured_at < 0)

    def _producer_traits(self) -> i64:
        """All that the rules ask about the producer, as one number."""
        op = self.op
        if self.pipe >= 0:
            return op.kind << 1 | i64(op.instruction.operation.form is Form.BRANCH)
        return (self.lanes() << 6 | op.queue() + 1) << 28 | op.kind

    def __repr__(self) -> str:
        state = f"number {self.sequence}" if self.pipe >= 0 else f"token {self.token}"
        return f"<Fact of {self.producer}, {state}: reads {self.reads}, writes {self.writes}>"
