"""The assigner's record of one instruction: what it needs, and what it has been given."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import EMPTY, DepSet, depset_of
from iga_deps.deps.ops import Op
from iga_deps.isa.swsb import ALL, NO_PIPE, NO_SWSB, UNUSED
from iga_deps.kernel.steps import NOTHING

# An instruction whose pipe is disputed counts in none, and only `A@1` retires it.
DISPUTED: Final = ALL
FIRST_ORDER: Final = 34816  # invented positions, one for each instruction that is waited for
ORDERS: Final = 1024
FLAG_REGISTERS: Final = 4
EVERYTHING: Final = depset_of([range(FIRST_ORDER + ORDERS)])

# Kinds beyond those of `Op.kind`.
PLAIN_OWNER: Final = 1 << 12  # set its token, rather than counting on it
ANY_KIND: Final = (1 << 13) - 1


@mypyc_attr(acyclic=True)
class Access:
    """What is left pending by one instruction, or by any of several where paths meet."""

    def __init__(self, reads: DepSet, writes: DepSet, kind: i64) -> None:
        self.reads = reads
        self.writes = writes
        self.kind = kind


def covers(one: Access, other: Access) -> bool:
    return (
        other.kind & ~one.kind == 0
        and one.writes.covers(other.writes)
        and one.reads.covers(other.reads)
    )


def merged(one: Access, other: Access) -> Access:
    return Access(
        one.reads.union(other.reads), one.writes.union(other.writes), one.kind | other.kind
    )


@final
@mypyc_attr(acyclic=True)
class Node(Access):
    def __init__(self, op: Op, index: i64, place: i64) -> None:
        self.reads = op.reads
        self.writes = op.writes
        self.kind = op.kind
        self.op: Final = op
        self.index: Final = index
        self.place: Final = place  # in the input kernel
        self.pipe = op.pipe
        self.counts = True  # in the distances of its pipe
        self.takes_token = False
        self.atomic = False
        self.forward = False

        # What is checked before it issues. The head of an {Atomic} chain checks for all.
        self.check_reads = op.reads
        self.check_writes = op.writes
        self.rewrites = op.rewrites  # conflicts with pending writes in every pipe
        self.settles = EMPTY  # conflicts with every pending access
        self.overwrites = op.writes  # as rule E4 sees it
        self.send_class: i64 = 0  # which spares the sends of its own class
        self.awaits: i64 = 0  # the kinds of pending instruction that have to finish
        self.awaits_pipes = False  # and whether every in-order instruction has to
        self.drains = False  # if it waits for a pipe at all, then with A@1
        self.follows = False  # comes after an {Atomic}, so nothing may stand before it
        self.forced = False  # has A@1 whatever is pending
        self.after_special = False
        self.after_fence = False

        # With fused EUs (F1).
        self.may_run = True  # when the masked instructions of divergent code are dropped
        self.holds = True  # and its waits surely count then
        self.no_mask = op.instruction.guard.no_mask
        self.leaves = False  # for unseen code, even if dropped
        self.firm_use = False  # its token wait also retired something then

        self.field_class: i64 = 0
        self.closed = False  # no wait may be added to the field
        self.has_kept_waits = False
        self.kept = NO_SWSB  # what the author wrote, as far as it stays
        self.fixed = NO_SWSB  # the part of that which stays in the field

        # The distances that it needs, a byte for each pipe: normally, and with fused EUs.
        self.needs: i64 = 0
        self.firm_needs: i64 = 0

        # Estimates, which steer choices and never decide what is safe.
        self.unit: i64 = 0
        self.busy: i64 = 1
        self.src_cycles: i64 = 0
        self.dst_cycles: i64 = 0
        self.flags: i64 = 0  # a bit for each flag register that it reads, then writes
        self.consumer: i64 = -1
        self.tail: i64 = 0
        self.issue: i64 = 0
        self.stamps: i64 = 0

        # Its field. `wait_pipe` is the pipe that is meant, however it will be spelled.
        self.wait_pipe: i64 = NO_PIPE
        self.distance: i64 = 0
        self.use: i64 = UNUSED
        self.token: i64 = -1

        # What stands before it: ready-made instructions, then the waits of up to two syncs.
        self.prefix = NOTHING
        self.sync_src: i64 = 0
        self.sync_dst: i64 = 0
        self.sync_pipe: i64 = NO_PIPE
        self.sync_distance: i64 = 0

    def has_sync(self) -> bool:
        return self.sync_src | self.sync_dst | self.sync_distance != 0

    def touched(self) -> i64:
        """The summary of all that conflicts with a pending write."""
        return self.check_reads.summary | self.rewrites.summary | self.changed()

    def changed(self) -> i64:
        """The summary of all that conflicts with a pending read."""
        return self.check_writes.summary | self.settles.summary

    def __repr__(self) -> str:
        return f"<Node {self.index}: {self.op.instruction}>"


def need_of(needs: i64, pipe: i64) -> i64:
    return needs >> 8 * pipe & 0xFF


MOST_VISITS: Final = 12
