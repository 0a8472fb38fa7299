"""Pending accesses.

A fact follows one producer along one class of paths, and no fact depends on another. So paths
join by union, and a hazard that any walk sees is real.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import EMPTY
from iga_deps.deps.ops import Op
from iga_deps.isa.swsb import NO_PIPE
from iga_deps.linter.findings import NOBODY

NO_TOKEN: Final = -1
RETIRED: Final = -(1 << 40)  # as a stamp
_MIX: Final = 0x2545F4914F6CDD1D


def token_bit(token: i64) -> i64:
    return i64(token != NO_TOKEN) << (token & 31)


@final
@mypyc_attr(acyclic=True)
class Fact:
    """Changed only while fresh from `copy`, since states share facts."""

    def __init__(self, producer: i64, op: Op, pipe: i64) -> None:
        self.producer = producer
        self.op = op
        self.reads = op.reads
        self.writes = op.writes
        # In order: its distance is its pipe's count, less its stamp, plus 1.
        self.pipe = pipe
        self.stamp: i64 = RETIRED
        self.rival: i64 = NO_PIPE  # a disputed instruction is pending in two pipes
        self.rival_stamp: i64 = RETIRED
        # Out of order.
        self.token: i64 = NO_TOKEN
        self.freed_by: i64 = 0  # tokens whose .src retires its reads (T3)
        self.late = EMPTY  # E4: may be read after .src,
        self.unproven = EMPTY  # until dummies have read these,
        self.outrun_by: i64 = 0  # or one of these tokens has had its .src
        self.given: i64 = 0
        # Which fact it was when its subroutine was entered; 0 if it arose there.
        self.origin: i64 = 0
        # The wait that has retired it, when asking whether that wait is needed.
        self.shadow: i64 = NOBODY
        self.is_part = False  # a shadow of the reads alone
        self.is_spent = False  # a shadow that has shown its wait to be needed
        # For messages: a branch that it crossed, and the findings whose cures would retire it.
        self.via: i64 = NOBODY
        self.reads_excused: i64 = NOBODY
        self.writes_excused: i64 = NOBODY

    def copy(self) -> "Fact":
        fact = Fact(self.producer, self.op, self.pipe)
        fact.reads, fact.writes = self.reads, self.writes
        fact.stamp, fact.rival, fact.rival_stamp = self.stamp, self.rival, self.rival_stamp
        fact.token, fact.freed_by = self.token, self.freed_by
        fact.late, fact.unproven = self.late, self.unproven
        fact.outrun_by, fact.given = self.outrun_by, self.given
        fact.origin, fact.shadow, fact.via = self.origin, self.shadow, self.via
        fact.reads_excused, fact.writes_excused = self.reads_excused, self.writes_excused
        fact.is_part = self.is_part
        return fact

    def dominates(self, other: "Fact") -> bool:
        """Whether this variant of a producer stays pending wherever `other` does."""
        return (
            self.pipe == other.pipe
            and (other.is_part or not self.is_part)
            and self.stamp >= other.stamp
            and self.rival_stamp >= other.rival_stamp
            and self.reads.covers(other.reads)
            and self.writes.covers(other.writes)
            and self.late.covers(other.late)
            and self.unproven.covers(other.unproven)
            and (other.reads is EMPTY or self.freed_by & ~other.freed_by == 0)
            and (other.late is EMPTY or self.outrun_by & ~other.outrun_by == 0)
            and (other.late is EMPTY or self.given <= other.given)
            and (self.reads_excused == NOBODY or other.reads_excused != NOBODY)
            and (self.writes_excused == NOBODY or other.writes_excused != NOBODY)
        )

    def shares_fate(self, other: "Fact") -> bool:
        """Whether the same instructions retire both, and the same rules spare them."""
        return (
            self._shape() == other._shape()
            and self.shadow == other.shadow
            and self.stamp == other.stamp
            and self.rival_stamp == other.rival_stamp
            and self.freed_by == other.freed_by
            and self.outrun_by == other.outrun_by
        )

    def has_the_bytes_of(self, other: "Fact") -> bool:
        return (
            self.reads.equals(other.reads)
            and self.writes.equals(other.writes)
            and self.late.equals(other.late)
            and self.unproven.equals(other.unproven)
        )

    def fate_hash(self) -> i64:
        parts = self._shape() + (self.shadow << 9) + (self.stamp << 3) + (self.freed_by << 19)
        return parts * _MIX >> 34 & 0x3FFFFFFF

    def _shape(self) -> i64:
        op = self.op
        excused = i64(self.reads_excused == NOBODY) << 1 | i64(self.writes_excused == NOBODY)
        shape = op.kind << 9 | self.pipe + 2 << 6 | self.rival + 1 << 3 | excused << 1
        shape |= i64(self.is_part)
        if self.pipe >= 0:
            return shape
        route = (op.lanes() << 6 | op.queue() + 1) << 6 | self.token + 1
        return route << 22 | self.given << 20 | shape

    def __repr__(self) -> str:
        state = f"stamp {self.stamp}" if self.pipe >= 0 else f"token {self.token}"
        return f"<Fact of {self.producer}, {state}: reads {self.reads}, writes {self.writes}>"
