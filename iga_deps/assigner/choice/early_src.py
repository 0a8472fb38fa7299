"""Rule E4: picks the cheapest way to be sure that a send has read its last two GRFs."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.assigner.choice.clock import Clock
from iga_deps.assigner.safety.pipes import REACH
from iga_deps.assigner.safety.slots import Slot, Wait
from iga_deps.assigner.safety.tracker import Needs, Tracker
from iga_deps.isa.bits import bit_numbers
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import ALL, DST, INT, NO_PIPE, NO_SWSB, SRC, UNUSED, swsb_of
from iga_deps.isa.syncs import dummy_read, sync_nop

_DUMMY_CYCLES: Final = 12  # two moves and the wait for them
_FARTHEST_SEND: Final = 256  # slots searched for another write of the same GRFs


@final
class Curer:
    def __init__(self, tracker: Tracker, clock: Clock) -> None:
        self.tracker: Final = tracker
        self.board: Final = tracker.normal
        self.clock: Final = clock
        self.grf_bytes: Final = tracker.target.grf_bytes

    def cure(self, slot: Slot, needs: Needs, earliest: i64, price: i64) -> Needs:
        """Turn late reads into plain needs, or into dummy reads from slot `earliest` on."""
        board, clock = self.board, self.clock
        src, dst = needs.src, needs.dst
        last: i64 = -1  # the last slot with dummies before it, and when they have finished
        finished: i64 = 0
        for token in bit_numbers(needs.late):
            bit: i64 = 1 << token
            if (board.outrun(board.freed(src | dst)) | ~board.lagging) & bit:
                continue
            cost = clock.cost(slot.index, clock.dst_at[token])
            later: i64 = -1
            for candidate in bit_numbers(board.outrun_by[token]):
                if clock.cost(slot.index, clock.src_at[candidate]) <= cost:
                    cost, later = clock.cost(slot.index, clock.src_at[candidate]), candidate
            carrier = self._carrier(slot, token, earliest) if cost > 2 * price else slot
            ready = (
                max(clock.src_at[token], min(clock.estimates[carrier.index].issue, clock.now))
                + _DUMMY_CYCLES
            )
            if clock.cost(slot.index, ready) + 2 * price < cost and self._may_prove(slot, token):
                self._insert(carrier, slot, token)
                src &= board.reading
                clock.expect(slot.index, ready)
                last, finished = max(last, carrier.index), max(finished, ready)
            elif later >= 0:
                src |= 1 << later
            else:
                dst |= bit
        if last >= 0:
            self._await_dummies(clock.slots[last], slot, finished)
        return Needs(src, dst, needs.fused_src, needs.fused_dst)

    def _may_prove(self, slot: Slot, token: i64) -> bool:
        board = self.board
        late = board.owners[token].late
        if (
            slot.requirement.has_drain
            or slot.requirement.leaves
            or slot.requirement.continues_chain
        ):
            return False
        # The board has already seen the slot's kept wait, which comes after the dummies.
        if slot.requirement.kept.use == DST and board.owners[
            slot.requirement.kept.token
        ].writes.overlaps(late):
            return False
        return late.grfs(self.grf_bytes).bit_count() <= 2 and not board.is_written(late)

    def _carrier(self, slot: Slot, token: i64, earliest: i64) -> Slot:
        """The slot to put dummies before: the first that the send's `.src` does not hold back."""
        slots, owner = self.clock.slots, self.board.owners[token]
        send = self.clock.setter[token]
        if send < 0 or owner.is_shared or slot.index - send > _FARTHEST_SEND:
            return slot
        for index in range(send, slot.index):
            if slots[index].requirement.op.writes.overlaps(owner.late):
                return slot
        carrier = slot
        for index in range(slot.index - 1, max(send, earliest - 1, slot.index - REACH), -1):
            above = slots[index]
            if self.clock.estimates[index].issue < self.clock.src_at[token] or _stops_dummies(
                above
            ):
                break
            if not above.requirement.continues_chain:
                carrier = above
        return carrier

    def _insert(self, carrier: Slot, slot: Slot, token: i64) -> None:
        board = self.board
        owner = board.owners[token]
        bit: i64 = 1 << token
        has_read = not board.reading & bit and not slot.requirement.kept and carrier is slot
        first = NO_SWSB if has_read else swsb_of(NO_PIPE, 0, SRC, token)
        inserted: list[Instruction] = []
        if self.clock.setter[token] < 0 or owner.is_shared:
            # On another path, an in-order instruction may have just written these registers.
            inserted = [sync_nop(first)] if first else []
            first = swsb_of(ALL, 1, UNUSED, 0)
        registers = owner.late.grfs(self.grf_bytes)
        while registers:
            inserted.append(dummy_read((registers & -registers).bit_length() - 1, first))
            registers &= registers - 1
            first = NO_SWSB
        carrier.prefix += tuple(inserted)
        board.wait(bit, 0)
        board.prove(bit, owner.late)

    def _await_dummies(self, carrier: Slot, slot: Slot, finished: i64) -> None:
        """They are not counted, so the wait names them as it names the integer slot before."""
        clock = self.clock
        earliest = carrier.index
        while earliest < slot.index and clock.estimates[earliest].issue < finished:
            earliest += 1
        wait = Wait(INT, self.tracker.pipes.count_at(carrier, INT), UNUSED, 0, earliest)
        wait.ready = min(finished, clock.estimates[slot.index].issue)
        self.tracker.owe(wait, self.tracker.program.drops_masked)


def _stops_dummies(slot: Slot) -> bool:
    """Above a branch, a dummy would be pending on a path that knows nothing of it."""
    is_branch = slot.requirement.op.instruction.operation.form is Form.BRANCH
    return (
        is_branch
        or slot.requirement.has_drain
        or slot.requirement.awaits_previous
        or slot.requirement.has_kept_waits
    )
