"""Finds a place for each wait of one instruction: its own field, an earlier one, or a sync.

A wait may move up as far as its producer. The clock says what the stall costs in each place, and a
sync has a price too. Up to four arrangements are tried, and the cheapest wins.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.assigner.choice.clock import Clock
from iga_deps.assigner.safety.editor import SlotEditor
from iga_deps.assigner.safety.pipes import REACH
from iga_deps.assigner.safety.slots import Slot, Wait
from iga_deps.assigner.safety.tracker import Tracker
from iga_deps.isa.swsb import DST

FORBIDDING_PRICE: Final = 1 << 32  # of a sync where there is no room: more than any stall
_NO_ROOM: Final = 1 << 40  # the cost of a wait in a place that cannot hold it
_FAILED: Final = 1 << 50  # the cost of an arrangement that leaves a wait out
_MOST_SYNCS: Final = 2  # before one instruction, which is enough for any set of waits

# An arrangement is a set of these bits.
_DISTANCES_FIRST: Final = 1  # distances are placed before token waits, and so get the first pick
_WITH_SYNC: Final = 2  # the instruction may get a sync


@final
class Packer:
    def __init__(self, tracker: Tracker, clock: Clock) -> None:
        self.editor: Final = SlotEditor(tracker)
        self.slots: Final = tracker.slots
        self.owed: Final = tracker.owed
        self.clock: Final = clock
        self.last_sync: i64 = -1  # the latest slot of the region that has a sync

    def pack(self, slot: Slot, price: i64) -> None:
        """Place every wait that `slot` is owed. `price` is that of one sync."""
        _sort_latest_first(self.owed.waits, self.owed.count)
        lowest = self._arrange(slot, 0, price)
        best: i64 = 0
        in_place: i64 = 0  # the arrangement that the slots hold now
        for arrangement in range(1, (_DISTANCES_FIRST | _WITH_SYNC) + 1):
            if lowest == 0 or (arrangement & _WITH_SYNC and lowest <= price):
                break
            if arrangement & _DISTANCES_FIRST and self.owed.count == 1:
                continue
            cost = self._arrange(slot, arrangement, price)
            in_place = arrangement
            if cost < lowest:
                lowest, best = cost, arrangement
        if best != in_place:
            self._arrange(slot, best, price)
        self._delay_clock(slot)
        self.editor.commit()

    def _delay_clock(self, slot: Slot) -> None:
        for position in range(self.editor.changed):
            change = self.editor.changes[position]
            index = change.slot.index
            if change.in_sync:
                self.last_sync = max(self.last_sync, index)
                if index == slot.index:
                    self.clock.expect(index, self.clock.now + 1)
            self.clock.delay(index, change.ready, slot.index)

    def _arrange(self, slot: Slot, arrangement: i64, price: i64) -> i64:
        """Place the waits anew, and give the cost."""
        self.editor.undo(0)
        distances_first = (arrangement & _DISTANCES_FIRST) != 0
        with_sync = (arrangement & _WITH_SYNC) != 0
        total: i64 = 0
        for turn in range(2 if distances_first else 1):
            for position in range(self.owed.count):
                wait = self.owed.waits[position]
                if distances_first and wait.is_for_token() != (turn == 1):
                    continue
                if with_sync or slot.has_sync():
                    total += self._place_with_sync(slot, wait, price)
                else:
                    total += self._place_without_sync(slot, wait, price - total)
                if total >= _NO_ROOM and not with_sync:
                    return _FAILED
        return total

    # Each of these methods leaves the wait in place and gives its cost, or gives `_NO_ROOM`.

    def _place_without_sync(self, slot: Slot, wait: Wait, budget: i64) -> i64:
        mark = self.editor.changed
        in_field = self._try_field(slot, wait)
        if in_field == 0:
            return 0
        self.editor.undo(mark)
        above = self._move_up(slot, wait, min(in_field - 1, budget))
        if above < _NO_ROOM or in_field >= _NO_ROOM:
            return above
        return self._try_field(slot, wait)

    def _place_with_sync(self, slot: Slot, wait: Wait, price: i64) -> i64:
        editor = self.editor
        mark = editor.changed
        in_field = self._try_field(slot, wait)
        if in_field == 0:
            return 0
        editor.undo(mark)
        syncs = editor.sync_count(slot)
        stall = self._try_sync(slot, wait, _MOST_SYNCS)
        in_sync = stall + (editor.sync_count(slot) - syncs) * price
        if in_sync == 0 or (syncs == 0 and in_field >= _NO_ROOM):
            return in_sync
        editor.undo(mark)
        # This arrangement is there to pay for a first sync, so its price does not count against it.
        to_beat = min(in_field, stall if syncs == 0 else in_sync)
        above = self._move_up(slot, wait, to_beat - 1)
        if above < _NO_ROOM:
            return above
        if in_field <= to_beat:
            return self._try_field(slot, wait)
        self._try_sync(slot, wait, _MOST_SYNCS)
        return in_sync

    def _move_up(self, slot: Slot, wait: Wait, budget: i64) -> i64:
        """Into the cheapest field or sync above that costs at most `budget`. Adds no sync."""
        editor = self.editor
        mark = editor.changed
        highest = max(wait.earliest, slot.index - REACH)
        best: i64 = -1
        best_is_sync = False
        for index in range(slot.index - 1, highest - 1, -1):
            above = self.slots[index]
            if self.clock.cost(index, wait.ready) > budget or not editor.reaches(above, wait):
                break
            if above.has_sync():
                cost = self._try_existing_sync(above, wait)
                editor.undo(mark)
                if cost <= budget:
                    best, best_is_sync, budget = index, True, cost - 1
            cost = self._try_field(above, wait)
            editor.undo(mark)
            if cost <= budget:
                best, best_is_sync, budget = index, False, cost - 1
        # A token wait can go any distance, so the last sync is worth a try even if it is far away.
        if best < 0 and wait.is_for_token() and wait.earliest <= self.last_sync < highest:
            if self._try_existing_sync(self.slots[self.last_sync], wait) <= budget:
                best, best_is_sync = self.last_sync, True
            editor.undo(mark)
        if best < 0:
            return _NO_ROOM
        if best_is_sync:
            return self._try_existing_sync(self.slots[best], wait)
        return self._try_field(self.slots[best], wait)

    def _try_field(self, slot: Slot, wait: Wait) -> i64:
        change = self.editor.add_to_field(slot, wait)
        if change is None:
            return _NO_ROOM
        clock = self.clock
        change.ready = 0
        if slot.pipe != change.pipe or slot.distance != change.distance:
            change.ready = clock.distance_ready(slot.index, slot.pipe, slot.distance)
        if change.changes_field_token():
            change.ready = max(change.ready, clock.token_ready(slot.use, slot.token))
        return clock.cost(slot.index, change.ready)

    def _try_existing_sync(self, slot: Slot, wait: Wait) -> i64:
        return self._try_sync(slot, wait, self.editor.sync_count(slot))

    def _try_sync(self, slot: Slot, wait: Wait, most_syncs: i64) -> i64:
        clock = self.clock
        # A result that is there anyway joins the `.dst` list, which may save a second sync.
        result_at = clock.token_ready(DST, wait.token)
        awaits_result = slot.sync_dst != 0 and result_at < clock.issues[slot.index]
        change = self.editor.add_to_sync(slot, wait, awaits_result)
        if change is None or self.editor.sync_count(slot) > most_syncs:
            return _NO_ROOM
        ready = wait.ready
        if not wait.is_for_token():
            ready = clock.distance_ready(slot.index, slot.sync_pipe, slot.sync_distance)
        elif awaits_result:
            ready = result_at
        change.ready = ready + 1  # the sync itself takes a cycle
        return clock.cost(slot.index, change.ready)


def _sort_latest_first(waits: list[Wait], count: i64) -> None:
    """Sorts the first `count`. They are seldom more than two, so `list.sort` is much slower."""
    for unsorted in range(1, count):
        wait = waits[unsorted]
        position = unsorted
        while position > 0 and waits[position - 1].ready < wait.ready:
            waits[position] = waits[position - 1]
            position -= 1
        waits[position] = wait
