"""The registers of a batch of threads, and the choice of those that execute an instruction.

A thread is known by its *slot* in the batch, and its registers lie in one *column*. Instructions
work on the *window*, a range of columns that holds all selected threads, and mask out the others
in it. When that has wasted more time than moving columns would take, the selected threads are moved
together.
"""

from collections.abc import Iterator

import numpy as np

from iga_deps.emulator.junk import junk
from iga_deps.emulator.registers import (
    ACCUMULATORS,
    CARRIES,
    CONTROL,
    GRFS,
    MASK,
    NOTIFICATIONS,
    Array,
    Elements,
    span,
)

ALL_CHANNELS = 0xFFFFFFFF
_LINE = 64  # bytes; registers come into use a line at a time
_LINE_ROWS = _LINE // 4
_ROWS_PER_STEP = 16  # to move so many rows takes a third of the time of an instruction
_CARRY_LINES = span(CARRIES // _LINE, (GRFS - CARRIES) // _LINE)  # no operand can set these
_LEAST_GAIN = 16  # columns; below that numpy's overhead outweighs the width


def lines_of(positions: int) -> int:
    """The lines in which some positions lie, as bits. An accumulator brings its upper halves."""
    accumulators = positions & span(ACCUMULATORS, CARRIES - ACCUMULATORS)
    positions |= accumulators << (CARRIES - ACCUMULATORS)
    words = np.frombuffer(positions.to_bytes(positions.bit_length() // 64 * 8 + 8, "little"), "<u8")
    return int.from_bytes(np.packbits(words != 0, bitorder="little").tobytes(), "little")


def _row_ranges(lines: int) -> Iterator[slice]:
    """The rows of each run of consecutive lines."""
    while lines:
        lowest = lines & -lines
        rest = lines & (lines + lowest)
        first, end = lowest.bit_length() - 1, (lines ^ rest).bit_length()
        yield slice(first * _LINE_ROWS, end * _LINE_ROWS)
        lines = rest


class Disagreement(Exception):
    """The selected threads differ in a value that an instruction needs to be uniform.

    `agreeing` says, for each column of the window, whether it holds the first thread's value.
    """

    def __init__(self, agreeing: Array) -> None:
        self.agreeing = agreeing


class Threads:
    """Most kernels use few of their registers. So a line gets its junk only when it is first
    needed, and until then it takes no memory and is never moved.

    `numbers` are those of the threads in the launch.
    """

    def __init__(self, rows: int, numbers: range, group_size: int, seed: int) -> None:
        self.registers: Array = np.zeros((rows, len(numbers)), np.uint32)
        self.count = len(numbers)
        self.group_size = group_size  # the threads of a work-group have consecutive slots
        self.column_slots = np.arange(self.count)
        self.float_mode = 0  # cr0.0, which the selected threads share while floats are computed
        self.enabled_cache: dict[object, object] = {}  # holds until the masks change
        self._wasted = 0
        self._junk = junk(rows, numbers, seed)
        self._lines_in_use = lines_of(span(CONTROL, ACCUMULATORS - CONTROL))  # these start as 0
        self.use(lines_of(span(0, CONTROL)))
        # Code that polls for the barrier's notification goes on to `sync.bar`, and waits there.
        self.registers[NOTIFICATIONS // 4] = 1
        self.select(np.ones(self.count, bool))

    def use(self, lines: int) -> None:
        """Has to come before the first access to any of these lines."""
        if fresh := lines & ~self._lines_in_use:
            self._lines_in_use |= fresh
            places, owners = self._junk
            for rows in _row_ranges(fresh & ~_CARRY_LINES):
                self.registers[rows] = places[rows, None] ^ owners[self.column_slots]

    def select(self, members: Array) -> None:
        """Chooses the threads that execute from now on. `members` goes by slot."""
        chosen = members[self.column_slots]
        columns = chosen.nonzero()[0]
        window = slice(int(columns[0]), int(columns[-1]) + 1)
        if 3 * (window.stop - window.start) > 2 * self.count:  # numpy is faster on whole rows
            window = slice(0, self.count)
        self._first = int(columns[0]) - window.start
        self.members = members
        self.window = self.registers[:, window]
        self.slots = self.column_slots[window]
        self.selected = chosen[window]
        self.present = np.negative(self.selected, dtype=np.uint32)  # all ones where selected
        self.width = len(self.selected)
        self.idle_columns = self.width - len(columns)
        self.masks = self.window[MASK // 4]
        self.enabled_cache.clear()

    def flip_channels(self, channels: Array) -> None:
        """Switches these channels of each column on if they were off, and off if they were on."""
        self.masks ^= channels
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
        """The values of elements that steer an instruction, such as a message descriptor.

        Raises `Disagreement` unless all the selected threads share them.
        """
        if elements.positions[-1] >= GRFS:
            self.use(lines_of(elements.touched))
        values = elements.read(self.window)
        first = values[:, self._first, None]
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
        if self._wasted * _ROWS_PER_STEP > self._lines_in_use.bit_count() * _LINE_ROWS * self.width:
            self._narrow()

    def _narrow(self) -> None:
        """Moves the selected threads to the front of the window."""
        order = np.argsort(~self.selected, kind="stable")
        for rows in _row_ranges(self._lines_in_use):
            self.window[rows] = self.window[rows].take(order, axis=1)
        self.slots[:] = self.slots[order]
        self._wasted = 0
        self.select(self.members)


def register_rows(grf_bytes: int, grfs: int) -> int:
    return (GRFS + grf_bytes * grfs) // 4
