"""What is pending under each token.

State: for each token, one summary of all its possible owners, and which of their accesses may be
pending. So the state is bounded however many instructions go unwaited. Join: the union of what is
pending. Transfer: `wait`, `claim` and `add`, for an instruction that waits for a token, sets it,
and becomes its owner.

Only an owner's own token retires it. Hardware queues read in order, but no production generator
takes the `.src` of one instruction as proof that an earlier one has read other registers (T3).
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.assigner.safety.requirements import (
    ALL_POSITIONS,
    ANY_KIND,
    DPAS,
    IN_ORDER,
    SEVERAL,
    SLM_ACCESS,
    Checks,
    Requirement,
)
from iga_deps.deps.depset import EMPTY, DepSet
from iga_deps.deps.instructions.lanes import (
    MIXED_LANES,
    after_mask_change,
    may_overwrite,
    merged_lanes,
    surely_runs,
)
from iga_deps.deps.ops import FENCE, RAY_QUERY_CHECK, SEND, SPECIAL
from iga_deps.hardware.messages import MATH_QUEUE, NO_QUEUE
from iga_deps.isa.bits import bit_numbers, lowest_bit

# The kinds of instruction that a rule may wait for even though they write no register.
_AWAITED_WITHOUT_RESULT: Final = FENCE | RAY_QUERY_CHECK | DPAS | SPECIAL | SLM_ACCESS


@final
@mypyc_attr(acyclic=True)
class Owner:
    """An instruction that has set a token, or the union of several.

    `payload` and `last_grfs` are empty unless rule E4 applies: they are all the GRFs that a send
    reads, and the last two of them.
    """

    def __init__(
        self,
        reads: DepSet,
        writes: DepSet,
        payload: DepSet,
        last_grfs: DepSet,
        kind: i64,
        queue: i64,
        lanes: i64,
    ) -> None:
        self.reads: Final = reads
        self.writes: Final = writes
        self.payload: Final = payload
        self.last_grfs: Final = last_grfs
        self.kind: Final = kind
        # At the strict level, `math` is not trusted to read in order (T3).
        self.queue: Final[i64] = NO_QUEUE if queue == MATH_QUEUE else queue
        self.lanes: Final = lanes
        self.write_summary: Final = writes.summary
        self.read_summary: Final = reads.summary | payload.summary

    def with_lanes(self, lanes: i64) -> "Owner":
        if lanes == self.lanes:
            return self
        return Owner(
            self.reads, self.writes, self.payload, self.last_grfs, self.kind, self.queue, lanes
        )

    def union(self, other: "Owner") -> "Owner":
        """`self` itself if `other` adds nothing, so that `is` tells whether it has grown."""
        reads, writes = self.reads.union(other.reads), self.writes.union(other.writes)
        payload = self.payload.union(other.payload)
        last_grfs = self.last_grfs.union(other.last_grfs)
        kind = self.kind | other.kind
        queue: i64 = self.queue if self.queue == other.queue else NO_QUEUE
        lanes = merged_lanes(self.lanes, other.lanes)
        is_unchanged = (
            reads is self.reads
            and writes is self.writes
            and payload is self.payload
            and last_grfs is self.last_grfs
            and kind == self.kind
            and queue == self.queue
            and lanes == self.lanes
        )
        if is_unchanged:
            return self
        return Owner(reads, writes, payload, last_grfs, kind | SEVERAL, queue, lanes)


_NOBODY: Final = Owner(EMPTY, EMPTY, EMPTY, EMPTY, 0, NO_QUEUE, MIXED_LANES)
_ANYBODY: Final = Owner(
    ALL_POSITIONS,
    ALL_POSITIONS,
    ALL_POSITIONS,
    ALL_POSITIONS,
    ANY_KIND & ~IN_ORDER,
    NO_QUEUE,
    MIXED_LANES,
)


@final
@mypyc_attr(acyclic=True)
class Scoreboard:
    """Sets of tokens are the bits of an integer. Only an `unfinished` token has a valid owner."""

    def __init__(self, tokens: i64) -> None:
        self.owners = [_NOBODY] * tokens
        self.unfinished: i64 = 0  # the tokens whose `.dst` has not been waited for
        self.reading: i64 = 0  # those of them whose `.src` has not been waited for either
        self.late_reading: i64 = 0  # those that may read their payload even after `.src` (E4)
        # The kinds and the `DepSet` summaries of all owners together. Most instructions share no
        # bit with these, and are thus cleared without a look at each owner.
        self._kinds: i64 = 0
        self._write_summary: i64 = 0
        self._read_summary: i64 = 0
        self._summaries_are_loose = False  # they may also hold what has been retired

    def clear(self) -> None:
        self.unfinished = self.reading = self.late_reading = 0

    def assume_worst(self, tokens: i64, reads_late: bool) -> None:
        """Let each of `tokens` have an owner that may do anything."""
        self.unfinished = self.reading = tokens
        self.late_reading = tokens if reads_late else 0
        self.owners = [_ANYBODY] * len(self.owners)
        self._forget_summaries()

    def copy(self, other: "Scoreboard") -> None:
        self.unfinished = other.unfinished
        self.reading = other.reading
        self.late_reading = other.late_reading
        rest = other.unfinished
        while rest:
            token = lowest_bit(rest)
            rest &= rest - 1
            self.owners[token] = other.owners[token]
        self._forget_summaries()

    def join(self, other: "Scoreboard") -> bool:
        """Take in what is pending on another path. True if that adds anything."""
        new_tokens = (
            (other.unfinished & ~self.unfinished)
            | (other.reading & ~self.reading)
            | (other.late_reading & ~self.late_reading)
        )
        grew = new_tokens != 0
        rest = other.unfinished
        while rest:
            token = lowest_bit(rest)
            rest &= rest - 1
            known = self.owners[token]
            if not self.unfinished & (1 << token):
                self.owners[token] = other.owners[token]
            elif known is not other.owners[token]:
                self.owners[token] = self._pending_part(token).union(other._pending_part(token))
                grew = grew or self.owners[token] is not known
        self.unfinished |= other.unfinished
        self.reading |= other.reading
        self.late_reading |= other.late_reading
        self._forget_summaries()
        return grew

    def _pending_part(self, token: i64) -> Owner:
        """The token's owner without the reads that are retired, which a union would revive."""
        owner = self.owners[token]
        bit: i64 = 1 << token
        reads = owner.reads if self.reading & bit else EMPTY
        payload = owner.payload if self.late_reading & bit else EMPTY
        if reads is owner.reads and payload is owner.payload:
            return owner
        last_grfs = owner.last_grfs if self.late_reading & bit else EMPTY
        return Owner(reads, owner.writes, payload, last_grfs, owner.kind, owner.queue, owner.lanes)

    # What an instruction has to wait for

    def check(self, requirement: Requirement) -> tuple[i64, i64, i64]:
        """The tokens whose `.src`, whose `.dst` and whose late reads have to be retired first."""
        src: i64 = 0
        dst: i64 = 0
        late: i64 = 0
        checks = requirement.checks
        touched, changed, awaits = checks.touched, checks.changed, checks.awaits
        if not (
            self._kinds & awaits or self._write_summary & touched or self._read_summary & changed
        ):
            return src, dst, late
        if self._summaries_are_loose:
            self._summarize_all()
        rest = self.unfinished
        while rest:
            token = lowest_bit(rest)
            rest &= rest - 1
            bit: i64 = 1 << token
            owner = self.owners[token]
            may_need_result = (owner.kind & awaits) | (owner.write_summary & touched)
            if may_need_result and needs_result(checks, owner):
                dst |= bit
            elif owner.read_summary & changed:
                if self.reading & bit and _overwrites_source(requirement, owner):
                    src |= bit
                if self.late_reading & bit and _overtakes_late_read(checks, owner):
                    late |= bit
        return src, dst, late

    def _summarize_all(self) -> None:
        self._kinds = self._write_summary = self._read_summary = 0
        self._summaries_are_loose = False
        rest = self.unfinished
        while rest:
            self._summarize(lowest_bit(rest))
            rest &= rest - 1

    def _summarize(self, token: i64) -> None:
        owner = self.owners[token]
        self._kinds |= owner.kind
        self._write_summary |= owner.write_summary
        if (self.reading | self.late_reading) & (1 << token):
            self._read_summary |= owner.read_summary

    def _forget_summaries(self) -> None:
        self._kinds = self._write_summary = self._read_summary = -1
        self._summaries_are_loose = True

    def matters(self, token: i64) -> bool:
        """Whether a register, or a rule for its kind, could still make anything wait for it."""
        bit: i64 = 1 << token
        if not self.unfinished & bit:
            return False
        if (self.reading | self.late_reading) & bit:
            return True
        owner = self.owners[token]
        return owner.writes is not EMPTY or (owner.kind & _AWAITED_WITHOUT_RESULT) != 0

    def has_owner(self, token: i64, kinds: i64) -> bool:
        """Whether an instruction of one of these kinds may be pending under the token."""
        return (self.unfinished & (1 << token)) != 0 and (self.owners[token].kind & kinds) != 0

    def would_retire(self, token: i64, lanes: i64) -> bool:
        """Whether setting the token retires its owners for the instructions that follow (T2)."""
        return surely_runs(lanes, self.owners[token].lanes)

    # What waits and instructions change

    def wait(self, src: i64, dst: i64) -> None:
        if self.unfinished:
            self.unfinished &= ~dst
            self.late_reading &= ~dst
            self.reading &= ~(src | dst)
            self._summaries_are_loose = True

    def claim(self, token: i64, lanes: i64) -> None:
        """The wait that setting a token implies."""
        bit: i64 = 1 << token
        if self.unfinished & bit and self.would_retire(token, lanes):
            self.wait(0, bit)

    def add(self, token: i64, owner: Owner) -> None:
        """Earlier owners that `claim` has not retired stay under the token."""
        bit: i64 = 1 << token
        self.owners[token] = (
            self._pending_part(token).union(owner) if self.matters(token) else owner
        )
        self.unfinished |= bit
        self.reading |= bit
        if owner.payload is not EMPTY:
            self.late_reading |= bit
        self._summarize(token)

    def narrow_mask(self) -> None:
        """A branch may have switched channels off, so equal lanes prove less from here on."""
        rest = self.unfinished
        while rest:
            token = lowest_bit(rest)
            rest &= rest - 1
            owner = self.owners[token]
            self.owners[token] = owner.with_lanes(after_mask_change(owner.lanes))

    def retire_late_read(self, token: i64) -> None:
        self.late_reading &= ~(1 << token)

    def is_written(self, registers: DepSet) -> bool:
        """Whether a pending result goes to any of `registers`."""
        for token in bit_numbers(self.unfinished):
            if self.owners[token].writes.overlaps(registers):
                return True
        return False

    def __repr__(self) -> str:
        return f"<Scoreboard unfinished={self.unfinished:#x} reading={self.reading:#x}>"


def needs_result(checks: Checks, owner: Owner) -> bool:
    """Reading or overwriting a pending result is a hazard (T4). Other rules go by the kind."""
    writes = owner.writes
    return (
        (owner.kind & checks.awaits) != 0
        or writes.overlaps(checks.reads)
        or writes.overlaps(checks.writes)
        or writes.overlaps(checks.rewrites)
        or writes.overlaps(checks.exclusive)
    )


def _overwrites_source(requirement: Requirement, owner: Owner) -> bool:
    """That is a hazard, except within one queue, which reads in order (T3)."""
    checks = requirement.checks
    if owner.reads.overlaps(checks.exclusive):
        return True
    if not owner.reads.overlaps(checks.writes):
        return False
    same_queue = owner.queue != NO_QUEUE and owner.queue == requirement.op.queue()
    return not (same_queue and may_overwrite(requirement.op.lanes(), owner.lanes))


def _overtakes_late_read(checks: Checks, owner: Owner) -> bool:
    """Anything but a send of the owner's own class can overwrite its payload too early (E4)."""
    is_same_class = (owner.kind & SEND) == checks.send_class
    return not is_same_class and owner.payload.overlaps(checks.overwrites)
