"""Rule E4, way (c): dummy reads that show a send to have let go of its last two GRFs."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.assigner.safety.pipes import REACH
from iga_deps.assigner.safety.requirements import SEVERAL
from iga_deps.assigner.safety.slots import Slot, Wait
from iga_deps.assigner.safety.tracker import Tracker
from iga_deps.deps.ops import DUMMY_READ
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import DST, INT, NO_PIPE, NO_SWSB, SRC, swsb_of
from iga_deps.isa.syncs import dummy_read, is_null_mov

_MOST_DUMMIES: Final = 4  # for the sends under one token, on any path
_FARTHEST_SEND: Final = 256  # slots searched for another write of the same GRFs


@final
class Dummies:
    """Inserts them for the instruction at hand, `slot`, before it or before an earlier *host*."""

    def __init__(self, tracker: Tracker) -> None:
        self.tracker: Final = tracker
        self.board: Final = tracker.normal
        self.target: Final = tracker.target

    def count(self, slot: Slot, token: i64) -> i64:
        """How many it takes to retire the late reads under a token, or 0 if they cannot."""
        board, requirement = self.board, slot.requirement
        late = board.owners[token].last_grfs
        # Rule A3 wants its `A@1` first of all, or on the kept sync that is directly before.
        follows_kept = self.tracker.slots[slot.index - 1].requirement.has_kept_waits
        if requirement.drain_comes_first or (requirement.has_drain and follows_kept):
            return 0
        if board.is_written(late) or not self.target.null_mov_discards:
            return 0
        # The scoreboard has already seen the slot's kept wait, which comes after the dummies.
        kept = requirement.kept
        if kept.use == DST and board.owners[kept.token].writes.overlaps(late):
            return 0
        count: i64 = late.grfs(self.target.grf_bytes).bit_count()
        return count if count <= _MOST_DUMMIES else 0

    def first_host(self, slot: Slot, token: i64) -> i64:
        """The first slot before which they may stand."""
        tracker, owner = self.tracker, self.board.owners[token]
        send = tracker.setter[token]
        if send < 0 or owner.kind & SEVERAL or slot.index - send > _FARTHEST_SEND:
            return slot.index
        for index in range(send, slot.index):
            if tracker.slots[index].requirement.op.writes.overlaps(owner.last_grfs):
                return slot.index
        first = slot.index
        limit = max(tracker.earliest(slot, tracker.pipes.top), send + 1, slot.index - REACH + 1)
        while first > limit and not _stops_dummies(tracker.slots[first - 1]):
            first -= 1
        return first

    def fit_before(self, host: Slot) -> bool:
        """Next to a `mov` to null of the author's, nobody could tell them apart in a binary."""
        if host.requirement.continues_chain or host.requirement.kind & DUMMY_READ:
            return False
        instructions, above = self.tracker.program.instructions, host.index - 1
        while above > 0 and instructions[above].operation.only_waits:
            above -= 1
        return not is_null_mov(instructions[above])

    def insert(self, host: Slot, slot: Slot, token: i64) -> None:
        board = self.board
        bit: i64 = 1 << token
        swsb = swsb_of(NO_PIPE, 0, SRC, token)
        inserted: list[Instruction] = []
        registers = board.owners[token].last_grfs.grfs(self.target.grf_bytes)
        while registers:
            inserted.append(dummy_read((registers & -registers).bit_length() - 1, swsb))
            registers &= registers - 1
            swsb = NO_SWSB
        host.prefix += tuple(inserted)
        board.wait(bit, 0)
        board.retire_late_reads(bit)

    def owe_wait(self, host: Slot, earliest: i64) -> Wait:
        """Wait for the dummies before `host` to finish.

        The pipe counts leave dummies out. So this asks for the last integer instruction above
        them, and in the output that distance reaches the last dummy, or something later.
        """
        tracker = self.tracker
        number, is_fused = tracker.pipes.count_at(host, INT), tracker.program.drops_masked
        return tracker.owed.add_distance(INT, number, max(earliest, host.index), is_fused)


def _stops_dummies(slot: Slot) -> bool:
    """Above a branch, a dummy would be pending on a path that knows nothing of it."""
    requirement = slot.requirement
    if requirement.op.instruction.operation.form is Form.BRANCH or not slot.has_room:
        return True
    return requirement.has_drain or requirement.awaits_previous or requirement.has_kept_waits
