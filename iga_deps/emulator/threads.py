"""The registers of a batch of threads, and the choice of those that execute an instruction.

A thread is known by its *slot* in the batch, and its registers lie in one *column*. Instructions
work on the *window*, the range of columns that holds all selected threads, and mask out the others
in it. When that has wasted more time than moving columns would take, the selected threads are moved
together.
"""

import numpy as np

from iga_deps.emulator.registers import GRFS, MASK, Array, Elements

ALL_CHANNELS = 0xFFFFFFFF
_ROWS_MOVED_PER_STEP = 12  # moving so many rows of a column costs as much as one instruction on it
_LEAST_GAIN = 16  # columns; below that numpy's overhead outweighs the width


class Disagreement(Exception):
    """The selected threads differ in a value that an instruction needs to be uniform.

    `agreeing` says, for each column of the window, whether it holds the first thread's value.
    """

    def __init__(self, agreeing: Array) -> None:
        self.agreeing = agreeing


class Threads:
    def __init__(self, registers: Array, group_size: int) -> None:
        self.registers = registers
        self.count: int = registers.shape[1]
        self.group_size = group_size  # the threads of a work-group have consecutive slots
        self.column_slots = np.arange(self.count)
        self.float_mode = 0  # cr0.0, which the selected threads share while floats are computed
        self.enabled_cache: dict[object, object] = {}  # holds until the masks change
        self._wasted = 0
        self.select(np.ones(self.count, bool))

    def select(self, members: Array) -> None:
        """Chooses the threads that execute from now on. `members` goes by slot."""
        chosen = members[self.column_slots]
        columns = chosen.nonzero()[0]
        window = slice(int(columns[0]), int(columns[-1]) + 1)
        self.members = members
        self.window = self.registers[:, window]
        self.slots = self.column_slots[window]
        self.selected = chosen[window]
        self.present = np.negative(self.selected, dtype=np.uint32)  # all ones where selected
        self.width = len(self.selected)
        self.idle_columns = self.width - len(columns)
        self.masks = self.window[MASK // 4]
        self.enabled_cache.clear()

    def set_masks(self, masks: Array) -> None:
        """Gives the selected threads these execution masks."""
        self.masks ^= (self.masks ^ masks) & self.present
        self.enabled_cache.clear()

    def by_slot(self, chosen: Array) -> Array:
        """Turns a choice among the columns of the window into one of selected slots."""
        members = np.zeros(self.count, bool)
        members[self.slots] = chosen & self.selected
        return members

    def first_slot(self, chosen: Array | None = None) -> int:
        """The lowest selected slot, among some columns of the window if those are given."""
        return int(self.slots[self.selected if chosen is None else chosen & self.selected].min())

    def of_all_slots(self, position: int) -> Array:
        """One dword of every thread, by slot."""
        values = np.empty(self.count, np.uint32)
        values[self.column_slots] = self.registers[position // 4]
        return values

    def uniform(self, elements: Elements) -> list[int]:
        """The values of elements that steer an instruction, such as a message descriptor."""
        return self.agreed(elements.read(self.window))

    def agreed(self, values: Array) -> list[int]:
        """The first column of `values`. Raises `Disagreement` unless all threads share it."""
        first = values[:, :1]  # the window starts with a selected thread
        if self.width > 1:
            differs = values != first
            if self.idle_columns:
                differs &= self.selected
            if differs.any():
                raise Disagreement(~differs.any(axis=0))
        return first.ravel().tolist()

    def spend(self, steps: int) -> None:
        """Accounts for instructions that ran on the window, and narrows it once that pays."""
        if self.idle_columns < max(self.width // 4, _LEAST_GAIN):
            return
        self._wasted += steps * self.idle_columns
        needed = self.width - self.idle_columns
        moved = min(needed, self.idle_columns)
        if self._wasted * _ROWS_MOVED_PER_STEP > moved * len(self.registers):
            self._narrow(needed)

    def _narrow(self, needed: int) -> None:
        """Swaps the selected threads at the back of the window into the gaps at its front."""
        gaps = (~self.selected[:needed]).nonzero()[0]
        stragglers = needed + self.selected[needed:].nonzero()[0]
        here, there = np.concatenate([gaps, stragglers]), np.concatenate([stragglers, gaps])
        self.window[:, here] = self.window[:, there]
        self.slots[here] = self.slots[there]
        self._wasted = 0
        self.select(self.members)


def register_rows(grf_bytes: int, grfs: int) -> int:
    return (GRFS + grf_bytes * grfs) // 4
