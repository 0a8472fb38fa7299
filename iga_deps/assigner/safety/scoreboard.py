"""What is pending under each token.

State: for each token, one summary of all its possible owners, and whether their reads and their
results may be pending. So it is bounded however many instructions go unwaited. Join: the union
of what is pending, and the intersection of what is known to retire it. Transfer: `wait`, `claim`
and `add`, for an instruction that waits for a token, sets it, and becomes its owner.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.assigner.safety.requirements import ANY_KIND, DPAS, EVERYTHING, SEVERAL, Requirement
from iga_deps.deps.depset import EMPTY, DepSet
from iga_deps.deps.ops import FENCE, RAY_QUERY_CHECK, SEND, SPECIAL, may_overwrite, surely_runs
from iga_deps.hardware.messages import MATH_QUEUE, NO_QUEUE
from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.swsb import MAX_TOKENS

_MIXED: Final = -1
_NO_TOKENS: Final = vec[i64]([0] * MAX_TOKENS)
# The kinds that something may wait for even when they have no result.
_AWAITED: Final = FENCE | RAY_QUERY_CHECK | DPAS | SPECIAL


@final
@mypyc_attr(acyclic=True)
class Owner:
    """`late` are the GRFs that a send may still read after its `.src` (E4)."""

    def __init__(
        self, reads: DepSet, writes: DepSet, late: DepSet, kind: i64, queue: i64, lanes: i64
    ) -> None:
        self.reads: Final = reads
        self.writes: Final = writes
        self.late: Final = late
        self.kind: Final = kind
        self.queue: Final[i64] = NO_QUEUE if queue == MATH_QUEUE else queue  # T3, strict
        self.lanes: Final = lanes
        self.is_shared: Final = kind & SEVERAL != 0
        self.written: Final = writes.summary
        self.read: Final = reads.summary | late.summary


_NOBODY: Final = Owner(EMPTY, EMPTY, EMPTY, 0, NO_QUEUE, _MIXED)
_ANYBODY: Final = Owner(EVERYTHING, EVERYTHING, EVERYTHING, ANY_KIND, NO_QUEUE, _MIXED)


def _either(one: Owner, other: Owner) -> Owner:
    """`one` itself if `other` adds nothing."""
    if one is other:
        return one
    reads, writes = one.reads.union(other.reads), one.writes.union(other.writes)
    late = one.late.union(other.late)
    kind = one.kind | other.kind
    queue: i64 = one.queue if one.queue == other.queue else NO_QUEUE
    lanes: i64 = one.lanes if one.lanes == other.lanes else _MIXED
    if reads is one.reads and writes is one.writes and late is one.late:
        if kind == one.kind and queue == one.queue and lanes == one.lanes:
            return one
    return Owner(reads, writes, late, kind | SEVERAL, queue, lanes)


@final
@mypyc_attr(acyclic=True)
class Scoreboard:
    """Sets of tokens are bits. Only `unfinished` tokens have a meaningful owner."""

    def __init__(self, tokens: i64) -> None:
        self.owners = [_NOBODY] * tokens
        self.unfinished: i64 = 0  # `.dst` is not retired
        self.reading: i64 = 0  # nor is `.src`
        self.late_reading: i64 = 0  # nor are its late reads (E4)
        self.given_one: i64 = 0  # and one GRF has since been given to its class
        # For each token, those whose `.src` also retires its reads (T3), and its late reads.
        self.freed_by = _NO_TOKENS[:tokens]
        self.flushed_by = _NO_TOKENS[:tokens]
        # At least the kinds and the summaries of all that is pending, for a quick answer.
        self._kinds: i64 = 0
        self._written: i64 = 0
        self._read: i64 = 0
        self._has_shrunk = False  # so they may hold more than is pending

    def clear(self) -> None:
        self.unfinished = self.reading = self.late_reading = self.given_one = 0

    def assume_worst(self, tokens: i64, reads_late: bool) -> None:
        self.unfinished = self.reading = tokens
        self.late_reading = tokens if reads_late else 0
        self.given_one = 0
        self._forget_summaries()
        for token in range(len(self.owners)):
            self.owners[token] = _ANYBODY
            self.freed_by[token] = self.flushed_by[token] = 0

    def copy(self, other: "Scoreboard") -> None:
        self.unfinished, self.reading = other.unfinished, other.reading
        self.late_reading, self.given_one = other.late_reading, other.given_one
        self._forget_summaries()
        self.owners = other.owners.copy()
        self.freed_by, self.flushed_by = other.freed_by[:], other.flushed_by[:]

    def join(self, other: "Scoreboard") -> bool:
        """Take in another path. True if that changes anything."""
        changed = (
            other.unfinished & ~self.unfinished
            | other.reading & ~self.reading
            | other.late_reading & ~self.late_reading
            | other.late_reading & self.late_reading & self.given_one & ~other.given_one
        ) != 0
        rest = other.unfinished
        while rest:
            token = lowest_bit(rest)
            rest &= rest - 1
            changed = self._join_token(other, token) or changed
        self.given_one = (self.given_one | ~self.late_reading) & (
            other.given_one | ~other.late_reading
        )
        self._forget_summaries()
        self.unfinished |= other.unfinished
        self.reading |= other.reading
        self.late_reading |= other.late_reading
        return changed

    def _join_token(self, other: "Scoreboard", token: i64) -> bool:
        known, freed_by, flushed_by = (
            self.owners[token],
            self.freed_by[token],
            self.flushed_by[token],
        )
        if not self.unfinished >> token & 1:
            self.owners[token] = other.owners[token]
        elif known is not other.owners[token]:
            self.owners[token] = _either(self._pending(token), other._pending(token))
        if other.reading >> token & 1:
            self.freed_by[token] = other.freed_by[token]
            if self.reading >> token & 1:
                self.freed_by[token] &= freed_by
        if other.late_reading >> token & 1:
            self.flushed_by[token] = other.flushed_by[token]
            if self.late_reading >> token & 1:
                self.flushed_by[token] &= flushed_by
        return (
            self.owners[token] is not known
            or self.freed_by[token] != freed_by
            or self.flushed_by[token] != flushed_by
        )

    def _pending(self, token: i64) -> Owner:
        """The owner, without the reads that have been retired."""
        owner = self.owners[token]
        reads = owner.reads if self.reading >> token & 1 else EMPTY
        reads_late = self.late_reading >> token & 1 != 0
        if reads is owner.reads and (reads_late or owner.late is EMPTY):
            return owner
        late = owner.late if reads_late else EMPTY
        return Owner(reads, owner.writes, late, owner.kind, owner.queue, owner.lanes)

    def check(self, requirement: Requirement) -> tuple[i64, i64, i64]:
        """The tokens whose `.src`, whose `.dst` and whose late reads have to be retired first."""
        src: i64 = 0
        dst: i64 = 0
        late: i64 = 0
        touched, changed, awaits = requirement.touched(), requirement.changed(), requirement.awaits
        if not (self._kinds & awaits | self._written & touched | self._read & changed):
            return src, dst, late
        if self._has_shrunk:
            self._summarize_all()
        rest = self.unfinished
        while rest:
            token = lowest_bit(rest)
            bit = rest & -rest
            rest ^= bit
            owner = self.owners[token]
            if not (owner.kind & awaits | owner.written & touched | owner.read & changed):
                continue
            if owner.kind & awaits or (
                owner.written & touched and needs_result(requirement, owner)
            ):
                dst |= bit
                continue
            if (
                self.reading & bit
                and owner.reads.summary & changed
                and _clobbers(requirement, owner)
            ):
                src |= bit
            if self.late_reading & bit and owner.late.overlaps(requirement.overwrites):
                late |= 0 if owner.kind & SEND == requirement.send_class else bit
        return src, dst, late

    def _summarize_all(self) -> None:
        self._kinds = self._written = self._read = 0
        self._has_shrunk = False
        rest = self.unfinished
        while rest:
            self._summarize(self.owners[lowest_bit(rest)], rest & -rest)
            rest &= rest - 1

    def _forget_summaries(self) -> None:
        self._kinds = self._written = self._read = -1
        self._has_shrunk = True

    def _summarize(self, owner: Owner, bit: i64) -> None:
        self._kinds |= owner.kind
        self._written |= owner.written
        if (self.reading | self.late_reading) & bit:
            self._read |= owner.read

    def freed(self, tokens: i64) -> i64:
        """The tokens whose reads a wait for `tokens` retires, those included."""
        rest = self.reading & ~tokens
        freed = tokens
        while rest:
            if self.freed_by[lowest_bit(rest)] & tokens:
                freed |= rest & -rest
            rest &= rest - 1
        return freed

    def flushed(self, freed: i64) -> i64:
        """The tokens whose late reads are retired along with the reads of `freed`."""
        rest = self.late_reading
        flushed: i64 = 0
        while rest:
            if self.flushed_by[lowest_bit(rest)] & freed:
                flushed |= rest & -rest
            rest &= rest - 1
        return flushed

    def wait(self, src: i64, dst: i64) -> None:
        if self.unfinished:
            freed = self.freed(src | dst)
            self.late_reading &= ~(dst | self.flushed(freed))
            self.reading &= ~freed
            self.unfinished &= ~dst
            self._has_shrunk = True

    def matters(self, token: i64) -> bool:
        """Whether anything could still have to wait for the token's owners."""
        if not self.unfinished >> token & 1:
            return False
        owner = self.owners[token]
        still_reads = (self.reading | self.late_reading) >> token & 1 != 0
        return still_reads or owner.writes is not EMPTY or owner.kind & _AWAITED != 0

    def would_retire(self, token: i64, lanes: i64) -> bool:
        """Whether setting the token retires its owners for the instructions that follow (T2)."""
        return surely_runs(lanes, self.owners[token].lanes)

    def claim(self, token: i64, lanes: i64) -> None:
        bit: i64 = 1 << token
        if self.unfinished & bit and self.would_retire(token, lanes):
            self.wait(0, bit)

    def add(self, token: i64, owner: Owner, given: i64) -> None:
        """`given` counts the GRFs that the new owner hands to the class of E4."""
        bit: i64 = 1 << token
        stays = self.matters(token)
        rest = (self.reading | self.late_reading) & ~bit
        while rest:
            earlier = lowest_bit(rest)
            rest &= rest - 1
            if not self.unfinished & bit:
                self.freed_by[earlier] &= ~bit
            self._order(earlier, bit, owner, given)
        self.owners[token] = _either(self._pending(token), owner) if stays else owner
        self.unfinished |= bit
        self.reading |= bit
        self.late_reading |= bit if owner.late is not EMPTY else 0
        self._summarize(self.owners[token], bit)
        self.given_one &= ~bit
        self.freed_by[token] = self.flushed_by[token] = 0

    def _order(self, earlier: i64, bit: i64, owner: Owner, given: i64) -> None:
        before = self.owners[earlier]
        if not surely_runs(owner.lanes, before.lanes):
            return
        if owner.queue == before.queue and owner.queue != NO_QUEUE:
            self.freed_by[earlier] |= bit
        if before.kind & SEND != owner.kind & SEND:
            return
        if given > 1 or (given and self.given_one >> earlier & 1):
            self.flushed_by[earlier] |= bit
        if given:
            self.given_one |= 1 << earlier

    def late_readers(self, registers: DepSet, wholly: bool) -> i64:
        """The tokens with pending late reads that `registers` hold in part, or `wholly`."""
        tokens: i64 = 0
        rest = self.late_reading
        while rest:
            late = self.owners[lowest_bit(rest)].late
            if registers.covers(late) if wholly else registers.overlaps(late):
                tokens |= rest & -rest
            rest &= rest - 1
        return tokens

    def retire_late_reads(self, tokens: i64) -> None:
        self.late_reading &= ~tokens

    def is_written(self, registers: DepSet) -> bool:
        for token in range(len(self.owners)):
            if self.unfinished >> token & 1 and self.owners[token].writes.overlaps(registers):
                return True
        return False

    def __repr__(self) -> str:
        return f"<Scoreboard unfinished={self.unfinished:#x} reading={self.reading:#x}>"


def needs_result(requirement: Requirement, owner: Owner) -> bool:
    writes = owner.writes
    return (
        writes.overlaps(requirement.check_reads)
        or writes.overlaps(requirement.check_writes)
        or writes.overlaps(requirement.rewrites)
        or writes.overlaps(requirement.exclusive)
    )


def _clobbers(requirement: Requirement, owner: Owner) -> bool:
    if owner.reads.overlaps(requirement.exclusive):
        return True
    if not owner.reads.overlaps(requirement.check_writes):
        return False
    same_queue = owner.queue != NO_QUEUE and owner.queue == requirement.op.queue()
    return not (same_queue and may_overwrite(requirement.op.lanes(), owner.lanes))
