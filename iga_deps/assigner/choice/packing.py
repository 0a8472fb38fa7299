"""Finds a place for each wait of one instruction: its own field, an earlier one, or a sync.

A wait may move up as far as its producer. The clock prices each place, and a sync has a price
too. The cheapest arrangement wins.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.assigner.choice.clock import Clock
from iga_deps.assigner.safety.editor import SlotEditor
from iga_deps.assigner.safety.pipes import REACH
from iga_deps.assigner.safety.slots import Slot, Wait
from iga_deps.assigner.safety.tracker import Tracker
from iga_deps.isa.swsb import DST, MAX_TOKENS, NO_PIPE

PRICELESS: Final = 1 << 40
# The bits of an arrangement.
_DISTANCES_FIRST: Final = 1  # they get the first pick
_WITH_SYNC: Final = 2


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
        editor = self.editor
        editor.changed = 0
        _sort_latest_first(self.owed.waits, self.owed.count)
        best = self._arrange(slot, 0, price)
        choice: i64 = 0
        latest: i64 = 0
        for arrangement in range(1, 4):
            if best == 0 or (arrangement & _WITH_SYNC and best <= price):
                break
            if arrangement & _DISTANCES_FIRST and self.owed.count == 1:
                continue
            editor.undo(0)
            cost = self._arrange(slot, arrangement, price)
            latest = arrangement
            if cost < best:
                best, choice = cost, arrangement
        if choice != latest:
            editor.undo(0)
            self._arrange(slot, choice, price)
        self._commit(slot)

    def _commit(self, slot: Slot) -> None:
        for position in range(self.editor.changed):
            change = self.editor.changes[position]
            index = change.slot.index
            self.editor.commit(change)
            if change.in_sync:
                self.last_sync = max(self.last_sync, index)
                if index == slot.index:
                    self.clock.expect(index, self.clock.now + 1)
            self.clock.delay(index, change.ready, slot.index)

    def _arrange(self, slot: Slot, arrangement: i64, price: i64) -> i64:
        distances_first = arrangement & _DISTANCES_FIRST != 0
        total: i64 = 0
        for turn in range(2 if distances_first else 1):
            for position in range(self.owed.count):
                wait = self.owed.waits[position]
                if distances_first and (wait.pipe != NO_PIPE) != (turn == 0):
                    continue
                if arrangement & _WITH_SYNC or slot.has_sync():
                    total += self._place_with_sync(slot, wait, price)
                else:
                    total += self._place(slot, wait, price - total)
                if total >= PRICELESS and not arrangement & _WITH_SYNC:
                    return PRICELESS * MAX_TOKENS * MAX_TOKENS
        return total

    def _place(self, slot: Slot, wait: Wait, budget: i64) -> i64:
        """In its own field or an earlier slot. The cost, or `PRICELESS` if there is no room."""
        mark = self.editor.changed
        here = self._try_field(slot, wait)
        if here == 0:
            return 0
        self.editor.undo(mark)
        above = self._move_up(slot, wait, min(here - 1, budget))
        if above < PRICELESS or here >= PRICELESS:
            return above
        return self._try_field(slot, wait)

    def _place_with_sync(self, slot: Slot, wait: Wait, price: i64) -> i64:
        editor = self.editor
        mark = editor.changed
        here = self._try_field(slot, wait)
        if here == 0:
            return 0
        editor.undo(mark)
        before = editor.sync_count(slot)
        in_sync = self._try_sync(slot, wait, 2)
        cost = in_sync + (editor.sync_count(slot) - before) * price
        if cost == 0 or (before == 0 and here >= PRICELESS):
            return cost
        editor.undo(mark)
        limit = min(here, in_sync if before == 0 else cost)
        above = self._move_up(slot, wait, limit - 1)
        if above < PRICELESS:
            return above
        if here <= limit:
            return self._try_field(slot, wait)
        self._try_sync(slot, wait, 2)
        return cost

    def _move_up(self, slot: Slot, wait: Wait, budget: i64) -> i64:
        editor = self.editor
        mark = editor.changed
        lowest = max(wait.earliest, slot.index - REACH)
        index = slot.index - 1
        best: i64 = -1
        best_in_sync = False
        cost: i64 = PRICELESS
        while index >= lowest and cost > 0:
            above = self.slots[index]
            if self.clock.cost(index, wait.ready) > budget or not editor.reaches(above, wait):
                break
            for in_sync in range(1 if above.has_sync() else 0, -1, -1):
                offer = self._try(above, wait, in_sync == 1)
                editor.undo(mark)
                if offer <= budget:
                    best, best_in_sync, cost, budget = index, in_sync == 1, offer, offer - 1
            index -= 1
        if best < 0 and wait.pipe == NO_PIPE and wait.earliest <= self.last_sync < lowest:
            if self._try(self.slots[self.last_sync], wait, True) <= budget:
                best, best_in_sync = self.last_sync, True
            editor.undo(mark)
        return PRICELESS if best < 0 else self._try(self.slots[best], wait, best_in_sync)

    def _try(self, slot: Slot, wait: Wait, in_sync: bool) -> i64:
        if in_sync:
            return self._try_sync(slot, wait, self.editor.sync_count(slot))
        return self._try_field(slot, wait)

    def _try_field(self, slot: Slot, wait: Wait) -> i64:
        change = self.editor.add_to_field(slot, wait)
        if change is None:
            return PRICELESS
        clock = self.clock
        change.ready = 0
        if slot.pipe != change.pipe or slot.distance != change.distance:
            change.ready = clock.distance_ready(slot.index, slot.pipe, slot.distance)
        if slot.use != change.use or slot.token != change.token:
            change.ready = max(change.ready, clock.token_ready(slot.use, slot.token))
        return clock.cost(slot.index, change.ready)

    def _try_sync(self, slot: Slot, wait: Wait, most: i64) -> i64:
        """Add `wait` to the syncs of a slot, if `most` of them can hold it."""
        clock = self.clock
        ready = wait.ready
        # A result that is there anyway joins the `.dst` list, which may save a second sync.
        result_at = clock.token_ready(DST, wait.token)
        awaits_result = slot.sync_dst != 0 and result_at < clock.issues[slot.index]
        change = self.editor.add_to_sync(slot, wait, awaits_result)
        if change is None or self.editor.sync_count(slot) > most:
            return PRICELESS
        if wait.pipe != NO_PIPE:
            ready = clock.distance_ready(slot.index, slot.sync_pipe, slot.sync_distance)
        elif awaits_result:
            ready = result_at
        change.ready = ready + 1
        return clock.cost(slot.index, change.ready)


def _sort_latest_first(waits: list[Wait], total: i64) -> None:
    """There are seldom more than two, and `list.sort` would call back for each key."""
    for count in range(1, total):
        wait = waits[count]
        place = count
        while place > 0 and waits[place - 1].ready < wait.ready:
            waits[place] = waits[place - 1]
            place -= 1
        waits[place] = wait
