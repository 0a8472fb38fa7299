"""Puts a wait into a slot where it holds and fits, and can take it out again.

Whoever places waits tries slots through this class, so no choice of theirs can be unsafe.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.assigner.safety.fields import NO_FIT
from iga_deps.assigner.safety.pipes import REACH
from iga_deps.assigner.safety.slots import Slot, Wait
from iga_deps.assigner.safety.tracker import Tracker
from iga_deps.isa.swsb import ALL, DST, MAX_DISTANCE, NO_PIPE, SRC, UNUSED
from iga_deps.isa.syncs import sync_count


@final
class Change:
    """A slot's field, or its syncs, as they were before one more wait was added."""

    def __init__(self, slot: Slot) -> None:
        self.slot = slot
        self.in_sync = False
        self.pipe: i64 = NO_PIPE
        self.distance: i64 = 0
        self.use: i64 = UNUSED
        self.token: i64 = 0
        self.src: i64 = 0
        self.dst: i64 = 0
        self.ready: i64 = 0  # for whoever places the wait: the cycle at which it passes

    def record(self, slot: Slot, in_sync: bool) -> None:
        self.slot = slot
        self.in_sync = in_sync
        self.pipe = slot.sync_pipe if in_sync else slot.pipe
        self.distance = slot.sync_distance if in_sync else slot.distance
        self.use, self.token = slot.use, slot.token
        self.src, self.dst = slot.sync_src, slot.sync_dst

    def undo(self) -> None:
        slot = self.slot
        if self.in_sync:
            slot.sync_pipe, slot.sync_distance = self.pipe, self.distance
            slot.sync_src, slot.sync_dst = self.src, self.dst
        else:
            slot.pipe, slot.distance = self.pipe, self.distance
            slot.use, slot.token = self.use, self.token


@final
class SlotEditor:
    def __init__(self, tracker: Tracker) -> None:
        self.tracker: Final = tracker
        self.pipes: Final = tracker.pipes
        self.fields: Final = tracker.fields
        self.changes: Final[list[Change]] = []  # reused, so only the first `changed` count
        self.changed: i64 = 0

    def reaches(self, slot: Slot, wait: Wait) -> bool:
        """Whether a wait in this slot would come after its producer."""
        if slot.index < wait.earliest:
            return False
        if wait.pipe == NO_PIPE or wait.pipe == ALL or slot.index == self.pipes.next:
            return True
        is_near = slot.index >= self.pipes.next - REACH
        return is_near and self.pipes.count_at(slot, wait.pipe) >= wait.number

    def add_to_field(self, slot: Slot, wait: Wait) -> Change | None:
        """None, with nothing changed, if `wait` would not hold or fit there."""
        requirement = slot.requirement
        if requirement.is_closed or not self._serves(slot, wait):
            return None
        pipe, distance, use, token = slot.pipe, slot.distance, slot.use, slot.token
        if wait.pipe == NO_PIPE and self._has_token_room(slot, wait):
            use, token = use if use == DST else wait.use, wait.token
        elif wait.pipe != NO_PIPE and self._has_distance_room(slot):
            pipe, distance = self._widened(slot, pipe, distance, wait)
        else:
            return None
        spelled = self.fields.spell(requirement, pipe, use)
        if spelled == NO_FIT and use == SRC and self._may_await_result(slot, token):
            use = DST
            spelled = self.fields.spell(requirement, pipe, use)
        fixed = requirement.fixed
        is_respelled = fixed.distance != 0 and spelled != fixed.pipe
        if spelled == NO_FIT or (
            is_respelled and (slot.has_room or pipe == NO_PIPE or spelled != ALL)
        ):
            return None
        change = self._record(slot, False)
        slot.pipe, slot.distance = spelled if spelled == ALL else pipe, distance
        slot.use, slot.token = use, token
        return change

    def _serves(self, slot: Slot, wait: Wait) -> bool:
        """An instruction that may be dropped or skipped holds only waits that it needs itself."""
        requirement = slot.requirement
        if slot.index == self.pipes.next and not requirement.waits_for_others:
            return True
        if wait.pipe == NO_PIPE and requirement.is_skippable():
            return False
        return (requirement.never_dropped or not wait.is_fused) and self.reaches(slot, wait)

    def _has_distance_room(self, slot: Slot) -> bool:
        """Where no sync can be added, a kept wait may give way to a stronger one."""
        return not slot.requirement.fixed.distance or (not slot.has_room and slot.pipe != NO_PIPE)

    def _may_await_result(self, slot: Slot, token: i64) -> bool:
        """Whether a `.src` may become a `.dst`. The result of an unknown owner may be far off."""
        is_free = slot.requirement.fixed.use == UNUSED
        return is_free and 0 <= self.tracker.setter[token] < slot.index

    def _has_token_room(self, slot: Slot, wait: Wait) -> bool:
        """The token half is empty, or the new wait does all that the old one did."""
        if slot.use == UNUSED:
            return not (wait.use == SRC and slot.requirement.resembles_dummy)
        if slot.token != wait.token or (slot.use != SRC and slot.use != DST):
            return False
        return slot.requirement.fixed.use == UNUSED or not slot.has_room

    def _widened(self, slot: Slot, pipe: i64, distance: i64, wait: Wait) -> tuple[i64, i64]:
        """One distance that covers both the given one and `wait`."""
        wanted: i64 = 1
        if wait.pipe != ALL:
            wanted = min(self.pipes.count_at(slot, wait.pipe) - wait.number + 1, MAX_DISTANCE)
        if pipe == NO_PIPE:
            return wait.pipe, wanted
        return pipe if pipe == wait.pipe else i64(ALL), min(distance, wanted)

    def add_to_sync(self, slot: Slot, wait: Wait, awaits_result: bool) -> Change | None:
        """With `awaits_result`, a `.src` becomes a `.dst`."""
        serves_one_path = slot.requirement.waits_above_label and slot.index != self.pipes.next
        if serves_one_path or not self.reaches(slot, wait):
            return None
        change = self._record(slot, True)
        bit: i64 = 1 << wait.token
        if wait.pipe != NO_PIPE:
            pipe, distance = self._widened(slot, slot.sync_pipe, slot.sync_distance, wait)
            slot.sync_pipe, slot.sync_distance = pipe, distance
        elif wait.use == DST or awaits_result:
            slot.sync_dst |= bit
            slot.sync_src &= ~bit
        else:
            slot.sync_src |= bit & ~slot.sync_dst
        return change

    def sync_count(self, slot: Slot) -> i64:
        pipe = self.fields.sync_pipe(slot.sync_pipe)
        return sync_count(self.fields.sync, pipe, slot.sync_src, slot.sync_dst)

    def _record(self, slot: Slot, in_sync: bool) -> Change:
        if self.changed == len(self.changes):
            self.changes.append(Change(slot))
        change = self.changes[self.changed]
        self.changed += 1
        change.record(slot, in_sync)
        return change

    def undo(self, mark: i64) -> None:
        """Take back the changes after the first `mark`."""
        while self.changed > mark:
            self.changed -= 1
            self.changes[self.changed].undo()

    def commit(self, change: Change) -> None:
        """Retire what a change waits for."""
        slot, tracker = change.slot, self.tracker
        if change.in_sync:
            tracker.retire(slot.sync_src & ~change.src, slot.sync_dst & ~change.dst, True)
            if not slot.requirement.waits_above_label:
                self.pipes.retire(slot, slot.sync_pipe, slot.sync_distance, True)
            return
        if slot.use != change.use or slot.token != change.token:
            tracker.retire_field_token(slot)
        self.pipes.retire(slot, slot.pipe, slot.distance, slot.requirement.never_dropped)
