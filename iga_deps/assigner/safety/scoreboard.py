"""What is pending under each token.

A token has one summary of all its possible owners, so the state is bounded however many
instructions go unwaited. Paths join by union of what is pending, and by intersection of what
is known to retire it.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.assigner.safety.requirements import ANY_KIND, EVERYTHING, Requirement
from iga_deps.deps.depset import EMPTY, DepSet
from iga_deps.deps.ops import FENCE, SEND, may_overwrite, surely_runs
from iga_deps.hardware.messages import MATH_QUEUE, NO_QUEUE
from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.swsb import MAX_TOKENS

_MIXED: Final = -1
_NO_TOKENS: Final = vec[i64]([0] * MAX_TOKENS)
_SHARED: Final = 1 << 25  # a kind: it stands for several instructions


@final
@mypyc_attr(acyclic=True)
class Owner:
    """`late` may still be read after `.src`, until a dummy has read all of `unproven` (E4)."""

    def __init__(
        self,
        reads: DepSet,
        writes: DepSet,
        late: DepSet,
        unproven: DepSet,
        kind: i64,
        queue: i64,
        lanes: i64,
    ) -> None:
        self.reads: Final = reads
        self.writes: Final = writes
        self.late: Final = late
        self.unproven: Final = unproven
        self.kind: Final = kind
        self.queue: Final[i64] = NO_QUEUE if queue == MATH_QUEUE else queue  # T3, strict
        self.lanes: Final = lanes
        self.is_shared: Final = kind & _SHARED != 0


_NOBODY: Final = Owner(EMPTY, EMPTY, EMPTY, EMPTY, 0, NO_QUEUE, _MIXED)
_ANYBODY: Final = Owner(EVERYTHING, EVERYTHING, EVERYTHING, EVERYTHING, ANY_KIND, NO_QUEUE, _MIXED)


def _either(one: Owner, other: Owner) -> Owner:
    """`one` itself if `other` adds nothing."""
    if one is other:
        return one
    reads, writes = one.reads.union(other.reads), one.writes.union(other.writes)
    late, unproven = one.late.union(other.late), one.unproven.union(other.unproven)
    kind = one.kind | other.kind
    queue: i64 = one.queue if one.queue == other.queue else NO_QUEUE
    lanes: i64 = one.lanes if one.lanes == other.lanes else _MIXED
    if (
        reads is one.reads
        and writes is one.writes
        and late is one.late
        and unproven is one.unproven
    ):
        if kind == one.kind and queue == one.queue and lanes == one.lanes:
            return one
    return Owner(reads, writes, late, unproven, kind | _SHARED, queue, lanes)


@final
@mypyc_attr(acyclic=True)
class Scoreboard:
    """Sets of tokens are bits. Only `unfinished` tokens have a meaningful owner."""

    def __init__(self, tokens: i64) -> None:
        self.owners = [_NOBODY] * tokens
        self.unfinished: i64 = 0  # `.dst` is not retired
        self.reading: i64 = 0  # nor is `.src`
        self.lagging: i64 = 0  # its late GRFs may be unread
        self.passed_once: i64 = 0  # and one GRF has since been given to its class
        # For each token, those whose `.src` also retires its reads (T3), and its late GRFs (E4).
        self.freed_by = _NO_TOKENS[:tokens]
        self.outrun_by = _NO_TOKENS[:tokens]

    def clear(self) -> None:
        self.unfinished = self.reading = self.lagging = self.passed_once = 0

    def assume_worst(self, tokens: i64, lags: bool) -> None:
        self.unfinished = self.reading = tokens
        self.lagging = tokens if lags else 0
        self.passed_once = 0
        for token in range(len(self.owners)):
            self.owners[token] = _ANYBODY
            self.freed_by[token] = self.outrun_by[token] = 0

    def copy(self, other: "Scoreboard") -> None:
        self.unfinished, self.reading = other.unfinished, other.reading
        self.lagging, self.passed_once = other.lagging, other.passed_once
        self.owners = other.owners.copy()
        self.freed_by, self.outrun_by = other.freed_by[:], other.outrun_by[:]

    def join(self, other: "Scoreboard") -> bool:
        """Take in another path. True if that changes anything."""
        changed = (
            other.unfinished & ~self.unfinished
            | other.reading & ~self.reading
            | other.lagging & ~self.lagging
            | other.lagging & self.lagging & self.passed_once & ~other.passed_once
        ) != 0
        rest = other.unfinished
        while rest:
            token = lowest_bit(rest)
            rest &= rest - 1
            changed = self._join_token(other, token) or changed
        self.passed_once = (self.passed_once | ~self.lagging) & (other.passed_once | ~other.lagging)
        self.unfinished |= other.unfinished
        self.reading |= other.reading
        self.lagging |= other.lagging
        return changed

    def _join_token(self, other: "Scoreboard", token: i64) -> bool:
        known, freed_by, outrun_by = self.owners[token], self.freed_by[token], self.outrun_by[token]
        if not self.unfinished >> token & 1:
            self.owners[token] = other.owners[token]
        elif known is not other.owners[token]:
            self.owners[token] = _either(self._pending(token), other._pending(token))
        if other.reading >> token & 1:
            self.freed_by[token] = other.freed_by[token]
            if self.reading >> token & 1:
                self.freed_by[token] &= freed_by
        if other.lagging >> token & 1:
            self.outrun_by[token] = other.outrun_by[token]
            if self.lagging >> token & 1:
                self.outrun_by[token] &= outrun_by
        return (
            self.owners[token] is not known
            or self.freed_by[token] != freed_by
            or self.outrun_by[token] != outrun_by
        )

    def _pending(self, token: i64) -> Owner:
        """The owner, without the reads that have been retired."""
        owner = self.owners[token]
        reads = owner.reads if self.reading >> token & 1 else EMPTY
        lags = self.lagging >> token & 1 != 0
        if reads is owner.reads and (lags or owner.late is EMPTY):
            return owner
        late, unproven = (owner.late, owner.unproven) if lags else (EMPTY, EMPTY)
        return Owner(reads, owner.writes, late, unproven, owner.kind, owner.queue, owner.lanes)

    def check(self, requirement: Requirement) -> tuple[i64, i64, i64]:
        """The tokens whose `.src`, whose `.dst` and whose late reads have to be retired first."""
        src: i64 = 0
        dst: i64 = 0
        late: i64 = 0
        rest = self.unfinished
        touched, changed = requirement.touched(), requirement.changed()
        while rest:
            token = lowest_bit(rest)
            bit = rest & -rest
            rest ^= bit
            owner = self.owners[token]
            if owner.kind & requirement.awaits or (
                owner.writes.summary & touched and needs_result(requirement, owner)
            ):
                dst |= bit
                continue
            if (
                self.reading & bit
                and owner.reads.summary & changed
                and _clobbers(requirement, owner)
            ):
                src |= bit
            if self.lagging & bit and owner.late.overlaps(requirement.overwrites):
                late |= 0 if owner.kind & SEND == requirement.send_class else bit
        return src, dst, late

    def freed(self, tokens: i64) -> i64:
        """The tokens whose reads a wait for `tokens` retires, those included."""
        rest = self.reading & ~tokens
        freed = tokens
        while rest:
            if self.freed_by[lowest_bit(rest)] & tokens:
                freed |= rest & -rest
            rest &= rest - 1
        return freed

    def outrun(self, freed: i64) -> i64:
        """The tokens that stop lagging once the reads of `freed` are retired."""
        rest = self.lagging
        cured: i64 = 0
        while rest:
            if self.outrun_by[lowest_bit(rest)] & freed:
                cured |= rest & -rest
            rest &= rest - 1
        return cured

    def wait(self, src: i64, dst: i64) -> None:
        if self.unfinished:
            freed = self.freed(src | dst)
            self.lagging &= ~(dst | self.outrun(freed))
            self.reading &= ~freed
            self.unfinished &= ~dst

    def matters(self, token: i64) -> bool:
        """Whether anything could still have to wait for the token's owners."""
        if not self.unfinished >> token & 1:
            return False
        owner = self.owners[token]
        still_reads = (self.reading | self.lagging) >> token & 1 != 0
        return still_reads or owner.writes is not EMPTY or owner.kind & FENCE != 0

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
        for earlier in range(len(self.owners)):
            if not self.unfinished & bit:
                self.freed_by[earlier] &= ~bit
            if (self.reading | self.lagging) >> earlier & 1 and earlier != token:
                self._order(earlier, bit, owner, given)
        self.owners[token] = _either(self._pending(token), owner) if stays else owner
        self.unfinished |= bit
        self.reading |= bit
        self.lagging |= bit if owner.late is not EMPTY else 0
        self.passed_once &= ~bit
        self.freed_by[token] = self.outrun_by[token] = 0

    def _order(self, earlier: i64, bit: i64, owner: Owner, given: i64) -> None:
        before = self.owners[earlier]
        if not surely_runs(owner.lanes, before.lanes):
            return
        if owner.queue == before.queue and owner.queue != NO_QUEUE:
            self.freed_by[earlier] |= bit
        if before.kind & SEND != owner.kind & SEND:
            return
        if given > 1 or (given and self.passed_once >> earlier & 1):
            self.outrun_by[earlier] |= bit
        if given:
            self.passed_once |= 1 << earlier

    def lagging_on(self, registers: DepSet) -> i64:
        tokens: i64 = 0
        for token in range(len(self.owners)):
            if self.lagging >> token & 1 and self.owners[token].late.overlaps(registers):
                tokens |= 1 << token
        return tokens

    def prove(self, tokens: i64, registers: DepSet) -> None:
        """A dummy has read `registers` after the `.src` of `tokens`."""
        for token in range(len(self.owners)):
            if (tokens & self.lagging & ~self.reading) >> token & 1:
                old = self.owners[token]
                left = old.unproven.difference(registers)
                self.owners[token] = Owner(
                    old.reads, old.writes, old.late, left, old.kind, old.queue, old.lanes
                )
                if left is EMPTY:
                    self.lagging &= ~(1 << token)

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
