"""Puts a wait into a slot where it holds and fits, and can take it out again.

Whoever places waits tries slots through this class, and commits the changes that it wants to keep.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.assigner.safety.fields import NO_FIT
from iga_deps.assigner.safety.pipes import REACH
from iga_deps.assigner.safety.requirements import (
    CLOSED_FIELD,
    NO_SRC_IN_FIELD,
    WAITS_ABOVE_LABEL,
    WAITS_FOR_OTHERS,
)
from iga_deps.assigner.safety.slots import Slot, Wait
from iga_deps.assigner.safety.tracker import Tracker
from iga_deps.isa.swsb import ALL, DST, MAX_DISTANCE, NO_PIPE, SRC, UNUSED
from iga_deps.isa.syncs import sync_count


@final
class Change:
    """A slot's field, or its syncs, as they were before `wait` was added."""

    def __init__(self, slot: Slot, wait: Wait) -> None:
        self.slot = slot
        self.wait = wait
        self.in_sync = False
        self.pipe: i64 = NO_PIPE
        self.distance: i64 = 0
        self.use: i64 = UNUSED
        self.token: i64 = 0
        self.src: i64 = 0
        self.dst: i64 = 0
        self.ready: i64 = 0  # for whoever places the wait: the cycle at which it passes

    def record(self, slot: Slot, wait: Wait, in_sync: bool) -> None:
        self.slot, self.wait, self.in_sync = slot, wait, in_sync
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

    def changes_field_token(self) -> bool:
        return self.slot.use != self.use or self.slot.token != self.token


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
        if wait.is_for_token() or wait.pipe == ALL or slot.index == self.pipes.current:
            return True
        is_near = slot.index >= self.pipes.current - REACH
        return is_near and self.pipes.count_at(slot, wait.pipe) >= wait.number

    def add_to_field(self, slot: Slot, wait: Wait) -> Change | None:
        """None, with nothing changed, if `wait` would not hold or fit there."""
        requirement = slot.requirement
        if requirement.has(CLOSED_FIELD) or not self._field_serves(slot, wait):
            return None
        pipe, distance, use, token = slot.pipe, slot.distance, slot.use, slot.token
        if wait.is_for_token() and _has_token_room(slot, wait):
            token = wait.token
            if use != DST:
                use = wait.use
        elif not wait.is_for_token() and _has_distance_room(slot):
            pipe, distance = self._widened(slot, pipe, distance, wait)
        else:
            return None
        spelled = self.fields.spell(requirement, pipe, use)
        if spelled == NO_FIT and use == SRC and self._may_await_result(slot, token):
            use = DST
            spelled = self.fields.spell(requirement, pipe, use)
        if spelled == NO_FIT or not _respects_kept_distance(slot, pipe, spelled):
            return None
        change = self._record(slot, wait, False)
        slot.pipe = ALL if spelled == ALL else pipe
        slot.distance, slot.use, slot.token = distance, use, token
        return change

    def _field_serves(self, slot: Slot, wait: Wait) -> bool:
        """An instruction that may be dropped (F1) or skipped (F2) waits only for its own sake."""
        requirement = slot.requirement
        if slot.index == self.pipes.current and not requirement.has(WAITS_FOR_OTHERS):
            return True
        if wait.is_for_token() and requirement.is_skippable():
            return False
        if wait.is_unmasked and not requirement.is_never_dropped():
            return False
        return self.reaches(slot, wait)

    def _may_await_result(self, slot: Slot, token: i64) -> bool:
        """Whether a `.src` may become a `.dst`. The result of an unknown owner may be far off."""
        is_kept = slot.requirement.kept.in_field.use != UNUSED
        return not is_kept and 0 <= self.tracker.setter[token] < slot.index

    def _widened(self, slot: Slot, pipe: i64, distance: i64, wait: Wait) -> tuple[i64, i64]:
        """One pipe and distance that cover both the given ones and `wait`."""
        wanted: i64 = 1
        if wait.pipe != ALL:
            wanted = min(self.pipes.count_at(slot, wait.pipe) - wait.number + 1, MAX_DISTANCE)
        if pipe == NO_PIPE:
            return wait.pipe, wanted
        return (pipe if pipe == wait.pipe else i64(ALL)), min(distance, wanted)

    def add_to_sync(self, slot: Slot, wait: Wait, awaits_result: bool) -> Change | None:
        """None if `wait` would not hold there. With `awaits_result`, a `.src` becomes a `.dst`."""
        # A sync above a label would serve a later instruction on only one of its paths.
        is_bypassed = slot.requirement.has(WAITS_ABOVE_LABEL) and slot.index != self.pipes.current
        if is_bypassed or not self.reaches(slot, wait):
            return None
        change = self._record(slot, wait, True)
        bit: i64 = 1 << wait.token
        if not wait.is_for_token():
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

    def _record(self, slot: Slot, wait: Wait, in_sync: bool) -> Change:
        if self.changed == len(self.changes):
            self.changes.append(Change(slot, wait))
        change = self.changes[self.changed]
        self.changed += 1
        change.record(slot, wait, in_sync)
        return change

    def undo(self, mark: i64) -> None:
        """Take back the changes after the first `mark`."""
        while self.changed > mark:
            self.changed -= 1
            self.changes[self.changed].undo()

    def commit(self) -> None:
        """Make the changes final: their waits are placed, and what they wait for is retired."""
        for position in range(self.changed):
            self._retire(self.changes[position])
            self.changes[position].wait.is_placed = True
        self.changed = 0

    def _retire(self, change: Change) -> None:
        slot, tracker = change.slot, self.tracker
        if change.in_sync:
            tracker.retire(slot.sync_src & ~change.src, slot.sync_dst & ~change.dst, True)
            # On the other paths to a label no token is pending, but the branch still is.
            if not slot.requirement.has(WAITS_ABOVE_LABEL):
                self.pipes.retire(slot, slot.sync_pipe, slot.sync_distance, True)
            return
        if change.changes_field_token():
            tracker.retire_field_token(slot)
        self.pipes.retire(slot, slot.pipe, slot.distance, slot.requirement.is_never_dropped())


# Where no sync can be added, a kept wait may give way to a stronger one. Elsewhere it stays as is.


def _has_token_room(slot: Slot, wait: Wait) -> bool:
    """The field names no token yet, or waits for the same one."""
    if slot.use == UNUSED:
        return not (wait.use == SRC and slot.requirement.has(NO_SRC_IN_FIELD))
    if slot.token != wait.token or (slot.use != SRC and slot.use != DST):
        return False
    return slot.requirement.kept.in_field.use == UNUSED or not slot.has_room


def _has_distance_room(slot: Slot) -> bool:
    if not slot.requirement.kept.in_field.distance:
        return True
    return not slot.has_room and slot.pipe != NO_PIPE


def _respects_kept_distance(slot: Slot, pipe: i64, spelled: i64) -> bool:
    """Whether a kept distance may be spelled with this pipe."""
    kept = slot.requirement.kept.in_field
    if not kept.distance or spelled == kept.pipe:
        return True
    return not slot.has_room and pipe != NO_PIPE and spelled == ALL
