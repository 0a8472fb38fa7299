"""What has to have finished before an instruction issues, and what it leaves pending.

The first phase of the assigner writes a `Requirement` for each instruction, and the later phases
only read it. Its parts go by who writes them:

- `rules.py` describes the instruction itself, and starts its `checks` and its `duties`. Each
  workaround may add to those two, and never takes away.
- `macros.py` and `chains.py` settle its place in an `{Atomic}` chain.
- `fused_eu.py` says whether it can be dropped, and `kept.py` what stays of its annotation.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr, u8

from iga_deps.deps.depset import EMPTY, DepSet, depset_of
from iga_deps.deps.ops import SKIPPABLE, Op
from iga_deps.isa.swsb import ALL, NO_SWSB, Swsb
from iga_deps.kernel.steps import NOTHING

# Stands for the pipe of an instruction whose pipe is disputed. Only `A@1` retires such a one.
DISPUTED: Final = ALL
# An order between two instructions is modelled as a register that the earlier one writes. These
# invented registers lie past the real ones.
FIRST_ORDER: Final = 34816
ORDERS: Final = 1024
ALL_POSITIONS: Final = depset_of([range(FIRST_ORDER + ORDERS)])

# Kinds of instruction, as bits beside those of `Op.kind`.
DPAS: Final = 1 << 40
SETS_TOKEN: Final = 1 << 41  # it sets its token, and does not count on it with `.inc`
SEVERAL: Final = 1 << 42  # it is the union of several owners of a token
SLM_ACCESS: Final = 1 << 43  # any send to SLM, where an SLM fence has to wait for all of them
IN_ORDER: Final = 1 << 44  # it executes in an in-order pipe
ANY_KIND: Final = (1 << 45) - 1

# Duties: what the rules say about how an instruction waits, as bits.
WAITS_BY_DRAIN: Final = 1  # if it waits for any pipe, then with `A@1`
ALWAYS_DRAINS: Final = 2  # it has `A@1`, whatever is pending
DRAINS_FIRST: Final = 4  # the first instruction that is inserted before it has `A@1` too
AWAITS_PREVIOUS: Final = 8  # it starts with a wait for the `.dst` of the instruction before
FREES_CHAIN_TOKENS: Final = 16  # it waits for the owners of all tokens that its chain sets
WAITS_IN_PLACE: Final = 32  # none of its waits may move up to an earlier instruction
WAITS_FOR_OTHERS: Final = 64  # its waits have to hold even where it is dropped or skipped
WAITS_ABOVE_LABEL: Final = 128  # its syncs stand above its label, on the falling path only
CLOSED_FIELD: Final = 256  # no wait may be added to its field
NO_SRC_IN_FIELD: Final = 512  # no `.src` wait may be added to its field

# What becomes of an instruction when its block runs with every channel off (F1).
NEVER_DROPPED: Final = 0
MAYBE_DROPPED: Final = 1
DROPPED: Final = 2


@mypyc_attr(acyclic=True)
class Access:
    """What is left pending by one instruction, or by any of several where paths meet."""

    def __init__(self, reads: DepSet, writes: DepSet, kind: i64) -> None:
        self.reads = reads
        self.writes = writes
        self.kind = kind

    def covers(self, other: "Access") -> bool:
        return (
            (other.kind & ~self.kind) == 0
            and self.writes.covers(other.writes)
            and self.reads.covers(other.reads)
        )

    def union(self, other: "Access") -> "Access":
        reads, writes = self.reads.union(other.reads), self.writes.union(other.writes)
        return Access(reads, writes, self.kind | other.kind)


@final
@mypyc_attr(acyclic=True)
class Checks:
    """What is compared with the pending accesses before an instruction issues.

    It is immutable, so that the repeats of an instruction can share it.
    """

    def __init__(
        self,
        reads: DepSet,
        writes: DepSet,
        rewrites: DepSet,
        exclusive: DepSet,
        overwrites: DepSet,
        send_class: i64,
        awaits: i64,
    ) -> None:
        # These two enjoy the exemptions of the instruction's own pipe or queue.
        self.reads: Final = reads
        self.writes: Final = writes
        self.rewrites: Final = rewrites  # conflicts with a pending write, in its own pipe too
        self.exclusive: Final = exclusive  # conflicts with every pending access
        # This conflicts with the late reads of sends, but for those of `send_class` (E4).
        self.overwrites: Final = overwrites
        self.send_class: Final = send_class
        self.awaits: Final = awaits  # the kinds of instruction that must not be pending at all
        # The `DepSet` summaries of all that conflicts with a pending read, and a pending write.
        self.changed: Final = writes.summary | overwrites.summary | exclusive.summary
        self.touched: Final = reads.summary | rewrites.summary | self.changed

    def plus(self, exclusive: DepSet, overwrites: DepSet, awaits: i64) -> "Checks":
        return Checks(
            self.reads,
            self.writes,
            self.rewrites,
            exclusive.union(self.exclusive),
            overwrites.union(self.overwrites),
            self.send_class,
            self.awaits | awaits,
        )


NO_CHECKS: Final = Checks(EMPTY, EMPTY, EMPTY, EMPTY, EMPTY, 0, 0)


@final
@mypyc_attr(acyclic=True)
class Kept:
    """The part of the author's annotation that stays. What is not `in_field` moves to a sync."""

    def __init__(self, swsb: Swsb) -> None:
        self.swsb: Final = swsb
        self.in_field = swsb


NOTHING_KEPT: Final = Kept(NO_SWSB)


@final
@mypyc_attr(acyclic=True)
class Requirement(Access):
    def __init__(self, op: Op, index: i64, place: i64, checks: Checks) -> None:
        self.reads = op.reads
        self.writes = op.writes
        self.kind = op.kind
        self.op: Final = op
        self.index: Final = index
        self.place: Final = place  # in the input kernel, which also has the waiting syncs
        self.pipe = op.pipe
        self.field_class: i64 = 0

        self.checks = checks
        self.duties: i64 = 0
        self.prefix = NOTHING  # the instructions that a workaround inserts before it

        self.is_counted = True  # in the distances of its pipe
        self.takes_token = False
        self.atomic = False
        self.forward = False
        self.continues_chain = False  # it follows an {Atomic}, so nothing may stand before it

        self.no_mask: Final = op.instruction.guard.no_mask
        self.dropping: u8 = NEVER_DROPPED
        self.kept = NOTHING_KEPT

    def wait_for_kinds(self, kinds: i64) -> None:
        """No instruction of these kinds may be pending when it issues."""
        self.checks = self.checks.plus(EMPTY, EMPTY, kinds)

    def wait_for_accesses(self, positions: DepSet) -> None:
        """No read or write of these positions may be pending when it issues."""
        self.checks = self.checks.plus(positions, EMPTY, 0)

    def wait_for_every_access(self) -> None:
        """That includes the late reads of sends (E4)."""
        self.checks = self.checks.plus(ALL_POSITIONS, ALL_POSITIONS, 0)

    def has(self, duties: i64) -> bool:
        """Whether it has any of these duties."""
        return (self.duties & duties) != 0

    def has_kept_waits(self) -> bool:
        """True also of a waiting sync that stays, whose waits may all be in its list."""
        return self.kept is not NOTHING_KEPT

    def is_skippable(self) -> bool:
        """Whether a token wait in its field serves no instruction but itself (F2)."""
        return (self.kind & SKIPPABLE) != 0

    def is_never_dropped(self) -> bool:
        return self.dropping == NEVER_DROPPED

    def waits_with_channels_off(self) -> bool:
        """Whether its hazards count even while masked instructions are dropped (F1)."""
        return self.dropping != DROPPED or self.has(WAITS_FOR_OTHERS)

    def __repr__(self) -> str:
        return f"<Requirement {self.index}: {self.op.instruction}>"
