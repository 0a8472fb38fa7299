"""Rule E4: on Xe-HPC a send's `.src` can come before its last two GRFs are read.

Until that *late read* is known to be over, nothing but a send of its own class may overwrite any
GRF of the payload. There are two ways to know. One is the send's `.dst`. The other is a *dummy*
`mov` to null for each of the two GRFs, which comes after the `.src` and has itself finished.

The scoreboard follows the late reads. This module makes the author's dummies count, and inserts
new ones where `choice/early_src.py` finds them cheaper than the `.dst`.

In a binary no comment marks the new dummies. They are told by their form: the first of a row has
the `.src` wait and nothing else, and the row touches no `mov` to null of the author's.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.assigner.safety.pipes import REACH
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import (
    ALWAYS_DRAINS,
    AWAITS_PREVIOUS,
    DRAINS_FIRST,
    NO_SRC_IN_FIELD,
    SEVERAL,
    Requirement,
)
from iga_deps.assigner.safety.slots import Slot, Wait
from iga_deps.assigner.safety.tracker import Tracker
from iga_deps.deps.depset import ADDRESS, EMPTY, Collector, DepSet, grf_of_row, row_start
from iga_deps.deps.instructions.late_reads import dummy_grf, late_grfs
from iga_deps.deps.ops import DISCARDS_RESULT, DUMMY_READ
from iga_deps.isa.bits import bit_numbers
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import DST, INT, NO_PIPE, NO_SWSB, SRC, swsb_of
from iga_deps.isa.syncs import dummy_read, is_null_mov

_MOST_DUMMIES: Final = 4  # for the sends that may own one token
_FARTHEST_SEND: Final = 256  # how many slots are searched for a write of the same GRFs


def mark_late_reads(program: Program) -> None:
    collector, grf_bytes = Collector(), program.target.grf_bytes
    for send in program.sends:
        assert send.op.message is not None
        last_grfs = late_grfs(send.op, send.op.message, grf_bytes, collector)
        program.late_reads[send.index] = send.op.reads.within(0, ADDRESS), last_grfs
    dummies = program.of_kind(DUMMY_READ)
    if dummies:
        _mark_dummies(program, dummies, collector)


def _mark_dummies(program: Program, dummies: list[Requirement], collector: Collector) -> None:
    """Find the rows of the author's dummies, and make whoever relies on one wait for it.

    A dummy that completes the last two GRFs of any send is taken to read that send's whole payload.
    So an overwrite of any of it gets a distance to the dummy.
    """
    grf_bytes = program.target.grf_bytes
    payloads, block_starts = _payloads_by_grf(program), program.block_starts()
    row = EMPTY
    for dummy in dummies:
        grf = dummy.reads = dummy_grf(dummy.op, grf_bytes, collector)
        row = row.union(grf)
        for number in _grf_numbers(grf, grf_bytes):
            for last_grfs, payload in payloads.get(number, {}).items():
                if row.covers(last_grfs):
                    dummy.reads = dummy.reads.union(payload)
        following = program.after_syncs(dummy.index + 1)
        ends_block = not block_starts.isdisjoint(range(dummy.index + 1, following.index + 1))
        if ends_block or not following.kind & DUMMY_READ:
            program.dummy_rows[dummy.index] = row
            row = EMPTY
        if program.kernel.is_binary and not dummy.kind & DISCARDS_RESULT:
            dummy.duties |= NO_SRC_IN_FIELD  # the next run would take it for one of ours


def _payloads_by_grf(program: Program) -> dict[int, dict[DepSet, DepSet]]:
    """For each GRF: the last GRFs of the sends that read it late, with the payloads of those."""
    by_last_grfs: dict[DepSet, DepSet] = {}
    for payload, last_grfs in program.late_reads.values():
        by_last_grfs[last_grfs] = by_last_grfs.get(last_grfs, EMPTY).union(payload)
    by_grf: dict[int, dict[DepSet, DepSet]] = {}
    for last_grfs, payload in by_last_grfs.items():
        for number in _grf_numbers(last_grfs, program.target.grf_bytes):
            by_grf.setdefault(number, {})[last_grfs] = payload
    return by_grf


def _grf_numbers(positions: DepSet, grf_bytes: i64) -> list[int]:
    numbers = {
        int(grf_of_row(row, grf_bytes)) for row in positions.rows if row_start(row) < ADDRESS
    }
    return sorted(numbers)


@final
class LateReads:
    """Retires late reads during the walk. `slot` is always the instruction at hand."""

    def __init__(self, tracker: Tracker) -> None:
        self.tracker: Final = tracker
        self.board: Final = tracker.boards.normal
        self.target: Final = tracker.target
        self._collector: Final = Collector()
        self._read_too_soon: i64 = 0  # the tokens for which the current row came before the `.src`

    # The author's dummies

    def missing_src_waits(self, dummy: Slot) -> i64:
        """The tokens whose `.src` a dummy has yet to wait for, if it is to count for them."""
        grf = dummy_grf(dummy.requirement.op, self.target.grf_bytes, self._collector)
        tokens: i64 = 0
        for token in bit_numbers(self.board.late_reading & self.board.reading):
            if self.board.owners[token].last_grfs.overlaps(grf):
                tokens |= 1 << token
        return tokens

    def issue_dummy(self, dummy: Slot) -> None:
        self._read_too_soon |= self.missing_src_waits(dummy)
        row = self.tracker.program.dummy_rows.get(dummy.index)
        if row is not None:
            for token in bit_numbers(self.board.late_reading & ~self._read_too_soon):
                if row.covers(self.board.owners[token].last_grfs):
                    self.board.retire_late_read(token)
            self._read_too_soon = 0

    # New dummies

    def dummy_count(self, slot: Slot, token: i64) -> i64:
        """How many it takes to retire the late reads under a token, or 0 if they cannot."""
        board, requirement = self.board, slot.requirement
        last_grfs = board.owners[token].last_grfs
        # Rule A3 wants its `A@1` first of all, or on the kept sync that is directly before.
        follows_kept = self.tracker.slots[slot.index - 1].requirement.has_kept_waits()
        if requirement.has(DRAINS_FIRST) or (requirement.has(ALWAYS_DRAINS) and follows_kept):
            return 0
        # A dummy must not need a wait of its own for what it reads (D5). The scoreboard has
        # already seen the slot's kept wait, but that comes after the dummies.
        if not self.target.null_mov_discards or board.is_written(last_grfs):
            return 0
        kept = requirement.kept.swsb
        if kept.use == DST and board.owners[kept.token].writes.overlaps(last_grfs):
            return 0
        count: i64 = len(_grf_numbers(last_grfs, self.target.grf_bytes))
        return count if count <= _MOST_DUMMIES else 0

    def first_position(self, slot: Slot, token: i64) -> i64:
        """The first slot before which the dummies for a token may stand."""
        tracker, owner = self.tracker, self.board.owners[token]
        send = tracker.setter[token]
        if send < 0 or owner.kind & SEVERAL or slot.index - send > _FARTHEST_SEND:
            return slot.index
        for index in range(send, slot.index):
            if tracker.slots[index].requirement.op.writes.overlaps(owner.last_grfs):
                return slot.index  # above that write, a dummy would make a hazard of its own
        first = slot.index
        limit = max(tracker.earliest(slot, tracker.pipes.top), send + 1, slot.index - REACH + 1)
        while first > limit and _lets_dummies_pass(tracker.slots[first - 1]):
            first -= 1
        return first

    def fit_before(self, index: i64) -> bool:
        """Whether dummies before this slot would be in no chain, and in a row of their own."""
        program = self.tracker.program
        requirement = program.requirements[index]
        if requirement.continues_chain or requirement.kind & DUMMY_READ:
            return False
        above = index - 1
        while above > 0 and program.instructions[above].operation.only_waits:
            above -= 1
        return not is_null_mov(program.instructions[above])

    def retire(self, slot: Slot, positions: dict[int, int]) -> Wait | None:
        """Meet the instruction's need for late reads to be over.

        For each token in `positions`, dummies go before that slot. The other tokens get a `.dst`.
        Gives the wait for the dummies, if there are any, which is then owed like any other.
        """
        tracker, needs = self.tracker, self.tracker.needs
        for token, index in positions.items():
            assert self.dummy_count(slot, token) and self.fit_before(index)
            assert self.first_position(slot, token) <= index <= slot.index
            self._insert_dummies(tracker.slots[index], token)
            needs.late &= ~(1 << token)
            needs.src &= ~(1 << token)
        needs.dst |= needs.late
        needs.late = 0
        if not positions:
            return None
        # The pipe counts leave dummies out. So this asks for the last integer instruction above
        # them, and in the output that distance reaches the last dummy, or something later.
        last = tracker.slots[max(positions.values())]
        number = tracker.pipes.count_at(last, INT)
        return tracker.owed.add_distance(INT, number, last.index, tracker.program.drops_masked)

    def _insert_dummies(self, slot: Slot, token: i64) -> None:
        swsb = swsb_of(NO_PIPE, 0, SRC, token)
        for number in _grf_numbers(self.board.owners[token].last_grfs, self.target.grf_bytes):
            slot.prefix += (dummy_read(number, swsb),)
            swsb = NO_SWSB
        self.board.wait(1 << token, 0)
        self.board.retire_late_read(token)


def _lets_dummies_pass(slot: Slot) -> bool:
    requirement = slot.requirement
    # Above a branch, a dummy would be pending on a path that knows nothing of it.
    if requirement.op.instruction.operation.form is Form.BRANCH or not slot.has_room:
        return False
    # These have waits that have to come first, or that the scoreboard has already counted on.
    return not (requirement.has(ALWAYS_DRAINS | AWAITS_PREVIOUS) or requirement.has_kept_waits())
