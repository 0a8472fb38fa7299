"""Counts the instructions of each pipe on a walk, and knows how far each pipe has finished.

An instruction's *sequence number* is its pipe's count once it has issued. A wait that is placed
often retires more than was needed, and later instructions of its region profit from that.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.safety.requirements import DISPUTED
from iga_deps.assigner.safety.slots import Slot
from iga_deps.isa.swsb import ALL, INT, PIPES

REACH: Final = 48  # how many slots up a distance can move
# A slot remembers the low seven bits of each pipe's count, which is enough within `REACH`.
_LOW_BITS: Final = 0x7F
_LOW_BITS_OF_ALL: Final = 0x7F7F7F7F7F
_FIRST_COUNT: Final = 128  # more than any distance, so that sequence numbers stay positive


def pipe_byte(packed: i64, pipe: i64) -> i64:
    """One pipe's part of an integer that has a byte for each."""
    return (packed >> (8 * pipe)) & 0xFF


def in_pipe_byte(value: i64, pipe: i64) -> i64:
    return value << (8 * pipe)


@final
class Progress:
    """What the waits of a region have retired so far."""

    def __init__(self) -> None:
        self.retired: Final = vec[i64]([0] * PIPES)  # the latest sequence number in each pipe
        self.last_drain: i64 = -1  # the latest slot with `A@1`

    def clear(self) -> None:
        for pipe in range(PIPES):
            self.retired[pipe] = 0
        self.last_drain = -1


@final
class Pipes:
    def __init__(self, pipes: i64, drops_masked: bool) -> None:
        self.drops_masked: Final = drops_masked
        self.used: Final = max(pipes, INT + 1)  # the one pipe of Xe-LP goes by `INT`
        self.counts: Final = vec[i64]([_FIRST_COUNT] * PIPES)
        self.packed_counts: i64 = 0  # as a slot remembers them
        self.normal: Final = Progress()
        self.fused: Final = Progress()  # by the waits that are never dropped (F1)
        self.top: i64 = 0  # no distance moves above this slot
        self.current: i64 = 0  # the slot that issues next
        self.after_disputed: i64 = 0  # the slot after the last instruction of a disputed pipe

    def enter(self, start: i64) -> None:
        """Begin a region."""
        self.normal.clear()
        self.fused.clear()
        self.top = self.current = self.after_disputed = start

    def count_at(self, slot: Slot, pipe: i64) -> i64:
        """The count of a pipe just before an instruction that is within `REACH`."""
        count = self.counts[pipe]
        issued_since = (count - pipe_byte(slot.pipe_counts, pipe)) & _LOW_BITS
        return count - issued_since

    def is_pending(self, progress: Progress, pipe: i64, distance: i64) -> bool:
        """Whether the instruction at this distance has yet to be waited for."""
        return self.counts[pipe] - distance >= progress.retired[pipe]

    def retire(self, slot: Slot, pipe: i64, distance: i64, is_never_dropped: bool) -> None:
        """Take note of a distance that stands in a slot."""
        if distance:
            self._advance(self.normal, slot, pipe, distance)
            if is_never_dropped and self.drops_masked:
                self._advance(self.fused, slot, pipe, distance)

    def _advance(self, progress: Progress, slot: Slot, pipe: i64, distance: i64) -> None:
        if pipe == ALL and distance == 1:
            progress.last_drain = max(progress.last_drain, slot.index)
        if slot.index < max(self.top, self.current - REACH):
            return
        for each in range(self.used):
            if each == pipe or pipe == ALL:
                number = self.count_at(slot, each) - distance + 1
                progress.retired[each] = max(progress.retired[each], number)

    def issue(self, slot: Slot) -> None:
        self.current = slot.index + 1
        pipe = slot.requirement.pipe
        if pipe == DISPUTED:
            self.after_disputed = self.current
        if not 0 <= pipe < PIPES:
            return
        if slot.requirement.is_counted:
            self.counts[pipe] += 1
            self.packed_counts = (self.packed_counts + in_pipe_byte(1, pipe)) & _LOW_BITS_OF_ALL
            return
        # It shares the number of the one before. So that number is pending again, and a wait for
        # it has to stand below this instruction.
        before = self.counts[pipe] - 1
        self.normal.retired[pipe] = min(self.normal.retired[pipe], before)
        self.fused.retired[pipe] = min(self.fused.retired[pipe], before)
        self.top = self.current
