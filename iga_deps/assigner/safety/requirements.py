"""What has to have finished before an instruction issues, and what it leaves pending."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import EMPTY, DepSet, depset_of
from iga_deps.deps.ops import SKIPPABLE, Op
from iga_deps.isa.swsb import ALL, NO_SWSB
from iga_deps.kernel.steps import NOTHING

# An instruction whose pipe is disputed counts in none, and only `A@1` retires it.
DISPUTED: Final = ALL
# An order that a builder asks for is a register past the real ones, which the earlier one writes.
FIRST_ORDER: Final = 34816
ORDERS: Final = 1024
EVERYTHING: Final = depset_of([range(FIRST_ORDER + ORDERS)])

# Kinds beyond those of `Op.kind`.
DPAS: Final = 1 << 40
SETS_TOKEN: Final = 1 << 41  # rather than counting on it with `.inc`
SEVERAL: Final = 1 << 42  # it stands for more than one instruction
SLM_ACCESS: Final = 1 << 43  # any send to SLM, where a fence has to wait for all of them (E2)
ANY_KIND: Final = (1 << 44) - 1


@mypyc_attr(acyclic=True)
class Access:
    """What is left pending by one instruction, or by any of several where paths meet."""

    def __init__(self, reads: DepSet, writes: DepSet, kind: i64) -> None:
        self.reads = reads
        self.writes = writes
        self.kind = kind

    def covers(self, other: "Access") -> bool:
        return (
            other.kind & ~self.kind == 0
            and self.writes.covers(other.writes)
            and self.reads.covers(other.reads)
        )

    def union(self, other: "Access") -> "Access":
        reads, writes = self.reads.union(other.reads), self.writes.union(other.writes)
        return Access(reads, writes, self.kind | other.kind)


@final
@mypyc_attr(acyclic=True)
class Requirement(Access):
    """The first phase writes these, and the later ones only read them."""

    def __init__(self, op: Op, index: i64, place: i64) -> None:
        self.reads = op.reads
        self.writes = op.writes
        self.kind = op.kind
        self.op: Final = op
        self.index: Final = index
        self.place: Final = place  # in the input kernel, which also has the waiting syncs
        self.pipe = op.pipe
        self.is_counted = True  # in the distances of its pipe
        self.takes_token = False
        self.atomic = False
        self.forward = False

        # What is checked before it issues. The head of an {Atomic} chain checks for all members.
        self.check_reads = op.reads
        self.check_writes = op.writes
        self.rewrites = op.rewrites  # conflicts with a pending write, in its own pipe too
        self.exclusive = EMPTY  # conflicts with every pending access
        self.overwrites = op.writes  # conflicts with the late reads of sends (E4)
        self.send_class: i64 = 0  # a send cannot overtake the late reads of its own class
        self.awaits: i64 = 0  # the kinds of pending instruction that have to finish
        self.awaits_pipes = False  # every in-order instruction has to finish
        self.awaits_previous = False  # the `.dst` of the instruction before comes first of all
        self.frees_chain_tokens = False  # the tokens that its chain sets have no owner left (E6)

        # How it waits.
        self.drains = False  # if it waits for a pipe at all, then with A@1
        self.has_drain = False  # it has A@1, whatever is pending
        self.drain_comes_first = False  # and so has whatever is inserted first before it
        self.continues_chain = False  # it follows an {Atomic}, so nothing may stand before it
        self.waits_above_label = False
        self.leaves = False  # for code that may expect nothing to be pending
        self.waits_for_others = False  # its waits have to hold even where it does not run

        # With fused EUs, masked instructions can be dropped along with their waits (F1).
        self.no_mask: Final = op.instruction.guard.no_mask
        self.may_run = True  # while others are dropped
        self.never_dropped = True

        # Its field.
        self.is_closed = False  # no wait may be added
        self.has_kept_waits = False
        self.resembles_dummy = False
        self.field_class: i64 = 0
        self.kept = NO_SWSB  # what the author wrote, as far as it stays
        self.fixed = NO_SWSB  # the part of that which stays in the field
        self.prefix = NOTHING  # what a workaround inserts before it

    def touched(self) -> i64:
        """The summary of all that conflicts with a pending write."""
        return self.check_reads.summary | self.rewrites.summary | self.changed()

    def changed(self) -> i64:
        """The summary of all that conflicts with a pending read."""
        return self.check_writes.summary | self.overwrites.summary | self.exclusive.summary

    def is_skippable(self) -> bool:
        """Whether a token wait in its field serves no instruction but itself (F2)."""
        return self.kind & SKIPPABLE != 0

    def drain_first(self) -> None:
        self.has_drain = self.drain_comes_first = True

    def __repr__(self) -> str:
        return f"<Requirement {self.index}: {self.op.instruction}>"
