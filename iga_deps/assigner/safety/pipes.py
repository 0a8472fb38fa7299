"""Counts the instructions of each pipe on a walk, and knows how far each pipe has finished.

An instruction's *sequence number* is its pipe's count once it has issued. A wait that is placed
often retires more than was needed, and later needs in its region profit from that.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.safety.requirements import DISPUTED
from iga_deps.assigner.safety.slots import Slot
from iga_deps.isa.swsb import ALL, INT, PIPES

REACH: Final = 48  # how many slots up a distance can move; it is below the modulus of the counts
_MODULUS: Final = 128


@final
class Pipes:
    def __init__(self, pipes: i64) -> None:
        self.used: Final = max(pipes, INT + 1)
        self.counts: Final = vec[i64]([_MODULUS] * PIPES)
        self.packed: i64 = 0  # the same as a slot keeps them
        # The latest sequence number that is retired: normally, and with fused EUs.
        self.done: Final = vec[i64]([0] * PIPES)
        self.fused_done: Final = vec[i64]([0] * PIPES)
        self.top: i64 = 0  # no distance moves above this slot
        self.next: i64 = 0
        # The slot after the last instruction of a disputed pipe, and the last slots with `A@1`.
        self.after_disputed: i64 = 0
        self.drained: i64 = -1
        self.fused_drained: i64 = -1

    def enter(self, start: i64) -> None:
        for pipe in range(PIPES):
            self.done[pipe] = self.fused_done[pipe] = 0
        self.top = self.next = self.after_disputed = start
        self.drained = self.fused_drained = -1

    def count_at(self, slot: Slot, pipe: i64) -> i64:
        """The count of a pipe just before a recent instruction."""
        count = self.counts[pipe]
        return count - (count - (slot.counts >> 8 * pipe) & _MODULUS - 1)

    def retire(self, slot: Slot, pipe: i64, distance: i64, is_fused: bool) -> None:
        if pipe == ALL and distance == 1:
            self.drained = max(self.drained, slot.index)
            self.fused_drained = max(self.fused_drained, slot.index if is_fused else -1)
        if distance == 0 or slot.index < max(self.top, self.next - REACH):
            return
        for each in range(self.used):
            if each == pipe or pipe == ALL:
                number = self.count_at(slot, each) - distance + 1
                self.done[each] = max(self.done[each], number)
                if is_fused:
                    self.fused_done[each] = max(self.fused_done[each], number)

    def issue(self, slot: Slot) -> None:
        self.next = slot.index + 1
        pipe = slot.requirement.pipe
        if pipe == DISPUTED:
            self.after_disputed = self.next
        if not 0 <= pipe < PIPES:
            return
        if slot.requirement.is_counted:
            self.counts[pipe] += 1
            self.packed = self.packed + (1 << 8 * pipe) & 0x7F7F7F7F7F
            return
        # It shares the number of the one before, which is thereby pending again.
        self.done[pipe] = min(self.done[pipe], self.counts[pipe] - 1)
        self.fused_done[pipe] = min(self.fused_done[pipe], self.counts[pipe] - 1)
        self.top = self.next
