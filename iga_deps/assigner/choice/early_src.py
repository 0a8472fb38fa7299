"""Rule E4: picks the cheapest way to be sure that a send has read its last two GRFs."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.assigner.choice import tuning
from iga_deps.assigner.choice.clock import Clock
from iga_deps.assigner.choice.estimates import Estimates
from iga_deps.assigner.safety.early_src import Dummies
from iga_deps.assigner.safety.slots import Slot
from iga_deps.assigner.safety.tracker import Needs, Tracker
from iga_deps.isa.bits import bit_numbers


@final
class LateReads:
    def __init__(self, tracker: Tracker, clock: Clock, estimates: Estimates) -> None:
        self.overwriter_tails: Final = estimates.overwriter_tails
        self.tracker: Final = tracker
        self.board: Final = tracker.normal
        self.dummies: Final = Dummies(tracker)
        self.clock: Final = clock

    def use_dummy(self, slot: Slot, needs: Needs) -> Needs:
        """A dummy of the author's counts only after the `.src` of the send that it is for.

        That stall is wasted if the send has finished by the time its registers are overwritten.
        """
        clock, src = self.clock, needs.src
        for token in bit_numbers(self.tracker.unread_under(slot)):
            gap = clock.tails[slot.index] - self._overwriter_tail(slot.index, token)
            is_needed = clock.issues[slot.index] + gap < clock.dst_at[token]
            if is_needed or clock.cost(slot.index, clock.src_at[token]) == 0:
                src |= 1 << token
        return Needs(src, needs.dst, needs.fused_src, needs.fused_dst, needs.late)

    def _overwriter_tail(self, first: i64, token: i64) -> i64:
        """Of the first instruction to overwrite either GRF, since both dummies have to count."""
        tail: i64 = self.overwriter_tails[first]
        index = first + 1
        while index in self.overwriter_tails and index < first + tuning.LOOKAHEAD:
            if self.tracker.slots[index].requirement.op.reads.overlaps(
                self.board.owners[token].last_grfs
            ):
                tail = max(tail, self.overwriter_tails[index])
            index += 1
        return tail

    def retire(self, slot: Slot, needs: Needs, price: i64) -> Needs:
        """Turn late reads into plain needs, or insert dummies. `price` is that of a sync."""
        board, clock = self.board, self.clock
        src, dst = needs.src, needs.dst
        last: i64 = -1  # the last slot with dummies before it, and when they have finished
        finished: i64 = 0
        for token in bit_numbers(needs.late):
            bit: i64 = 1 << token
            cost = clock.cost(slot.index, clock.dst_at[token])
            count = self.dummies.count(slot, token) if cost else 0
            host = self._host(slot, token) if count else slot
            count = count if self.dummies.fit_before(host) else 0
            start = min(clock.issues[host.index], clock.now)
            ready = max(clock.src_at[token], start) + tuning.DUMMY_CYCLES
            if count and clock.cost(slot.index, ready) + count * price < cost:
                self.dummies.insert(host, slot, token)
                src &= board.reading
                clock.expect(slot.index, ready)
                last, finished = max(last, host.index), max(finished, ready)
            else:
                dst |= bit
        if last >= 0:
            self._await_dummies(self.tracker.slots[last], slot, finished)
        return Needs(src, dst, needs.fused_src, needs.fused_dst)

    def _host(self, slot: Slot, token: i64) -> Slot:
        """The first slot for the dummies that the send's `.src` does not hold back."""
        host = slot
        for index in range(slot.index - 1, self.dummies.first_host(slot, token) - 1, -1):
            if self.clock.issues[index] < self.clock.src_at[token] and self.dummies.fit_before(
                host
            ):
                break
            if self.dummies.fit_before(self.tracker.slots[index]):
                host = self.tracker.slots[index]
        return host

    def _await_dummies(self, host: Slot, slot: Slot, finished: i64) -> None:
        issues = self.clock.issues
        earliest = host.index
        while earliest < slot.index and issues[earliest] < finished:
            earliest += 1
        self.dummies.owe_wait(host, earliest).ready = min(finished, issues[slot.index])
