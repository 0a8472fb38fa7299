"""Rule E4: chooses between a send's `.dst` and dummy reads. `safety/early_src.py` explains both."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.assigner.choice import tuning
from iga_deps.assigner.choice.clock import Clock
from iga_deps.assigner.choice.estimates import Estimates
from iga_deps.assigner.safety.early_src import LateReads
from iga_deps.assigner.safety.slots import Slot
from iga_deps.isa.bits import bit_numbers


@final
class DummyChooser:
    def __init__(self, late_reads: LateReads, clock: Clock, estimates: Estimates) -> None:
        self.late_reads: Final = late_reads
        self.clock: Final = clock
        self.overwriter_tails: Final = estimates.overwriter_tails

    def worthwhile_src_waits(self, dummy: Slot) -> i64:
        """The tokens whose `.src` a dummy of the author's should wait for, so that it counts.

        That stall is wasted if the send has finished by the time its registers are overwritten.
        """
        clock, index = self.clock, dummy.index
        tokens: i64 = 0
        for token in bit_numbers(self.late_reads.missing_src_waits(dummy)):
            until_overwrite = clock.tails[index] - self._overwriter_tail(index, token)
            is_needed = clock.issues[index] + until_overwrite < clock.dst_at[token]
            if is_needed or clock.cost(index, clock.src_at[token]) == 0:
                tokens |= 1 << token
        return tokens

    def _overwriter_tail(self, first: i64, token: i64) -> i64:
        """The tail of the first instruction to rely on this dummy, or on its partner in the row."""
        last_grfs = self.late_reads.board.owners[token].last_grfs
        tail: i64 = self.overwriter_tails[first]
        index = first + 1
        while index in self.overwriter_tails and index < first + tuning.LOOKAHEAD:
            if self.clock.slots[index].requirement.op.reads.overlaps(last_grfs):
                tail = max(tail, self.overwriter_tails[index])
            index += 1
        return tail

    def retire_late_reads(self, slot: Slot, tokens: i64, price: i64) -> None:
        """Uses dummies where they are cheaper than the `.dst`. Each has the `price` of a sync."""
        clock, late_reads = self.clock, self.late_reads
        positions: dict[int, int] = {}
        finished: i64 = 0  # when all the dummies have
        for token in bit_numbers(tokens):
            dst_cost = clock.cost(slot.index, clock.dst_at[token])
            count = late_reads.dummy_count(slot, token) if dst_cost else i64(0)
            position = self._best_position(slot, token) if count else slot.index
            if count and late_reads.fit_before(position):
                start = max(clock.src_at[token], min(clock.issues[position], clock.now))
                ready = start + tuning.DUMMY_CYCLES
                if clock.cost(slot.index, ready) + count * price < dst_cost:
                    positions[token] = position
                    clock.expect(slot.index, ready)
                    finished = max(finished, ready)
        wait = late_reads.retire(slot, positions)
        if wait is not None:
            # Any higher up, the wait for the dummies would stall.
            while wait.earliest < slot.index and clock.issues[wait.earliest] < finished:
                wait.earliest += 1
            wait.ready = min(finished, clock.issues[slot.index])

    def _best_position(self, slot: Slot, token: i64) -> i64:
        """As high up as the send's `.src` holds nothing back, or further until they fit."""
        clock, late_reads = self.clock, self.late_reads
        best = slot.index
        for index in range(slot.index - 1, late_reads.first_position(slot, token) - 1, -1):
            if clock.issues[index] < clock.src_at[token] and late_reads.fit_before(best):
                break
            if late_reads.fit_before(index):
                best = index
        return best
