"""The unit of the linter's state: one instruction that may still be reading or writing."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import EMPTY, DepSet
from iga_deps.deps.instructions.lanes import after_mask_change
from iga_deps.deps.instructions.waits import NO_TOKEN
from iga_deps.deps.ops import SPECIAL, Op
from iga_deps.deps.subject import NOBODY
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import NO_PIPE

NO_SEQUENCE: Final = -(1 << 40)  # in place of a sequence number; it is older than any real one
# A bit that the summary of no `DepSet` has. It marks a write of a special register, which every
# later instruction reads (A3).
SPECIAL_SUMMARY: Final = 1 << 61
_HASH_MASK: Final = (1 << 30) - 1


def token_bit(token: i64) -> i64:
    """A set of tokens has one bit for each."""
    if token == NO_TOKEN:
        return 0
    return 1 << token


@final
@mypyc_attr(acyclic=True)
class Fact:
    """Says that on some path, these reads and writes of instruction `producer` are still pending.

    Many states share one fact, so only a fresh `copy` may be changed.
    """

    def __init__(self, producer: i64, op: Op, pipe: i64) -> None:
        self.producer = producer
        self.op = op
        self.reads = op.reads
        self.writes = op.writes
        # These cover the summaries of those two sets. The walker's inner loop looks only at them.
        self.read_summary = op.reads.summary
        self.write_summary = op.writes.summary
        if op.kind & SPECIAL:
            self.write_summary |= SPECIAL_SUMMARY
        self.pipe = pipe
        # How many instructions its pipe had issued, itself included. For a dpas at the error
        # level, this is instead the sum of the repeat counts of the dpas before it (M5).
        self.sequence: i64 = NO_SEQUENCE
        # Where implementations disagree on the pipe of an instruction, it is pending in both.
        self.other_pipe: i64 = NO_PIPE
        self.other_sequence: i64 = NO_SEQUENCE
        # The `.dst` of `token` retires the whole fact. The two sets hold the tokens whose `.src`,
        # or whose `.dst`, retires its reads (T3).
        self.token: i64 = NO_TOKEN
        self.freed_by_src: i64 = 0
        self.freed_by_dst: i64 = 0
        self.mask_has_changed = False  # a branch since may have switched off all its channels
        # It is an extra fact for the producer's reads, and says nothing about the producer's end.
        self.is_only_reads = False
        # A workaround can add facts that only it checks, and marks them with its number.
        self.workaround: i64 = NOBODY
        self.awaits_dummies = EMPTY  # the GRFs that a dummy `mov` has yet to read (E4)
        # Inside a subroutine, its number as a stand-in (see `search.py`); 0 if it arose there.
        self.stand_in: i64 = 0
        # Only the search for needless waits keeps a fact that a wait has retired, and sets this.
        self.retired_by: i64 = NOBODY
        # These serve the messages. `via` is the first branch that its path took. The other two
        # are instructions with a finding whose cure would have retired its reads, or its writes.
        self.via: i64 = NOBODY
        self.reads_cured_at: i64 = NOBODY
        self.writes_cured_at: i64 = NOBODY

    def copy(self) -> "Fact":
        fact = Fact(self.producer, self.op, self.pipe)
        fact.reads, fact.read_summary = self.reads, self.read_summary
        fact.writes, fact.write_summary = self.writes, self.write_summary
        fact.sequence = self.sequence
        fact.other_pipe, fact.other_sequence = self.other_pipe, self.other_sequence
        fact.token, fact.mask_has_changed = self.token, self.mask_has_changed
        fact.freed_by_src, fact.freed_by_dst = self.freed_by_src, self.freed_by_dst
        fact.workaround, fact.awaits_dummies = self.workaround, self.awaits_dummies
        fact.is_only_reads, fact.retired_by = self.is_only_reads, self.retired_by
        fact.stand_in, fact.via = self.stand_in, self.via
        fact.reads_cured_at, fact.writes_cured_at = self.reads_cured_at, self.writes_cured_at
        return fact

    def only_reading(self, reads: DepSet) -> "Fact":
        """An extra fact that follows some of its reads, and nothing else of the producer."""
        fact = self.copy()
        fact.reads, fact.read_summary = reads, reads.summary
        fact.writes, fact.write_summary = EMPTY, 0
        fact.is_only_reads = True
        return fact

    def is_in_order(self) -> bool:
        return self.pipe >= 0

    def is_retired(self) -> bool:
        return self.retired_by != NOBODY

    def lanes(self) -> i64:
        lanes = self.op.lanes()
        return after_mask_change(lanes) if self.mask_has_changed else lanes

    def is_variant_of(self, other: "Fact") -> bool:
        """Whether both follow the same producer for the same purpose, along different paths."""
        return (
            self.producer == other.producer
            and self.stand_in == other.stand_in
            and self.retired_by == other.retired_by
            and self.workaround == other.workaround
        )

    def dominates(self, other: "Fact") -> bool:
        """Whether this variant stays pending wherever `other` does, which makes `other` useless."""
        more_src = self.freed_by_src & ~other.freed_by_src
        more_dst = self.freed_by_dst & ~other.freed_by_dst
        return (
            self.pipe == other.pipe
            and self.sequence >= other.sequence
            and self.other_sequence >= other.other_sequence
            and (other.reads is EMPTY or (more_src == 0 and more_dst == 0))
            and (self.token == other.token or self.token == NO_TOKEN)
            and (self.mask_has_changed or not other.mask_has_changed)
            and (other.is_only_reads or not self.is_only_reads)
            and (self.reads_cured_at == NOBODY or other.reads_cured_at != NOBODY)
            and (self.writes_cured_at == NOBODY or other.writes_cured_at != NOBODY)
            and self.awaits_dummies.covers(other.awaits_dummies)
            and self.reads.covers(other.reads)
            and self.writes.covers(other.writes)
        )

    def behaves_like(self, other: "Fact") -> bool:
        """Whether every rule treats both alike, though their producers and bytes may differ."""
        return (
            self.pipe == other.pipe
            and self.sequence == other.sequence
            and self.other_pipe == other.other_pipe
            and self.other_sequence == other.other_sequence
            and self.token == other.token
            and self.freed_by_src == other.freed_by_src
            and self.freed_by_dst == other.freed_by_dst
            and self.is_only_reads == other.is_only_reads
            and self.workaround == other.workaround
            and self.retired_by == other.retired_by
            and (self.reads_cured_at == NOBODY) == (other.reads_cured_at == NOBODY)
            and (self.writes_cured_at == NOBODY) == (other.writes_cured_at == NOBODY)
            and self.awaits_dummies.equals(other.awaits_dummies)
            and self._has_a_producer_like(other)
        )

    def _has_a_producer_like(self, other: "Fact") -> bool:
        mine, theirs = self.op, other.op
        if mine.kind != theirs.kind:
            return False
        if self.is_in_order():
            return _is_branch(mine) == _is_branch(theirs) and self._has_lanes_like(other)
        return mine.queue() == theirs.queue() and self.lanes() == other.lanes()

    def _has_lanes_like(self, other: "Fact") -> bool:
        """The lanes of an in-order fact matter only if it also has a token (T2, E4)."""
        return self.token == NO_TOKEN or self.lanes() == other.lanes()

    def behaviour_hash(self) -> i64:
        """Facts that behave alike have the same hash."""
        mixed = _mix(_mix(self.op.kind, self.pipe), self.sequence)
        mixed = _mix(_mix(mixed, self.token), self.freed_by_src)
        return _mix(_mix(mixed, self.retired_by), self.awaits_dummies.summary)

    def __repr__(self) -> str:
        state = f"number {self.sequence}" if self.is_in_order() else f"token {self.token}"
        return f"<Fact of {self.producer}, {state}: reads {self.reads}, writes {self.writes}>"


def _is_branch(op: Op) -> bool:
    return op.instruction.operation.form is Form.BRANCH


def _mix(mixed: i64, value: i64) -> i64:
    """The remainder folds the high bits of `value` in, and keeps the sum within 64 bits."""
    return (mixed * 1_000_003 + value % _HASH_MASK) & _HASH_MASK
