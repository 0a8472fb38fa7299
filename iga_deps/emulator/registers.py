"""Where the registers lie, and how their elements are read and written.

All register files share one space of byte *positions*. A batch of threads keeps that space in one
array, with a row for each dword and a column for each thread. A packed operand of 32-bit elements
is therefore a slice of whole rows, which numpy computes on at full speed, and a scalar is one row,
which broadcasts.

A set of positions is a Python integer with a bit for each. There the flags alone go by bit: flag
bit `b` is position `FLAGS + b`.
"""

from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iga_deps.emulator.faults import Unsupported
from iga_deps.isa.operands import File, Register

Array = NDArray[Any]

FLAGS = 0
ADDRESS = 128
SCALAR = 192
CONTROL = 256  # cr0
STATE = 272  # sr0
MASK = 288  # ce0, which is the execution mask itself
IP = 292
SIGNALS = 296  # counts the barrier signals that the thread has sent
BARRIERS = 300  # and the barriers that it has passed
NOTIFICATIONS = 304  # n0
QUIET = 320  # the special registers that only keep what is written to them
TOKEN_MASKS = 384  # for each token, the execution mask with which it was set
ACCUMULATORS = 512
CARRIES = 1024  # the upper halves of the 64-bit channels of the accumulators
GRFS = 1536

# For each bank but the GRFs and accumulators: its start, its size, and the size of one register.
_BANKS = {
    "f": (FLAGS, 16, 4),
    "a": (ADDRESS, 64, 64),
    "s": (SCALAR, 64, 64),
    "cr": (CONTROL, 16, 16),
    "sr": (STATE, 16, 16),
    "ce": (MASK, 4, 4),
    "ip": (IP, 4, 4),
    "n": (NOTIFICATIONS, 12, 12),
    "msg": (QUIET, 16, 16),
    "tm": (QUIET + 16, 20, 20),
    "dbg": (QUIET + 40, 8, 8),
    "sp": (QUIET + 48, 16, 16),
}
UNSIGNED: dict[int, np.dtype[Any]] = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
SIGNED: dict[int, np.dtype[Any]] = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}


def span(start: int, size: int) -> int:
    """The set of `size` positions from `start` on."""
    return ((1 << size) - 1) << start


def extent(register: Register, grf_bytes: int, grfs: int) -> tuple[int, int]:
    """The position at which an operand starts, and the one at which its register file ends."""
    if register.file is File.GRF:
        start, size, step = GRFS, grfs * grf_bytes, grf_bytes
    elif register.file is File.ACC:
        start, size, step = ACCUMULATORS, CARRIES - ACCUMULATORS, grf_bytes
    elif register.bank.name in _BANKS:
        start, size, step = _BANKS[register.bank.name]
    else:
        raise Unsupported(f"the register `{register.bank.name}` is not emulated")
    return start + register.number * step + register.first_bit // 8, start + size


def _selector(numbers: list[int]) -> slice | Array:
    """A slice if the numbers allow it, since numpy copies nothing for a slice."""
    step = numbers[1] - numbers[0] if len(numbers) > 1 else 1
    if step > 0 and all(later - earlier == step for earlier, later in pairwise(numbers)):
        return slice(numbers[0], numbers[-1] + 1, step)
    return np.array(numbers)


def changes(old: Array, new: Array, blend: Array) -> Array:
    """The bits to flip in `old` so that it is `new` where `blend` is all ones.

    Blending with these is faster than `np.where`.
    """
    changed: Array = old ^ new
    changed &= blend.view(changed.dtype) if changed.itemsize == 4 else blend.astype(changed.dtype)
    return changed


class Elements:
    """Elements of `size` bytes at fixed positions. Values have a row for each of them."""

    def __init__(self, positions: tuple[int, ...], size: int) -> None:
        self.positions = positions
        self.size = size
        self.dtype = UNSIGNED[size]
        self._rows = _selector([position // 4 for position in positions])
        parts = [position % 4 // size for position in positions]
        self._parts: int | Array = parts[0]
        if len(set(parts)) > 1:
            self._rows, self._parts = np.array(positions) // 4, np.array(parts)
        if size == 8:
            self._low = elements_at(positions, 4)
            self._high = self._low.moved(4)
        self.touched = _touched(positions, size)

    def moved(self, distance: int) -> "Elements":
        return elements_at(tuple([at + distance for at in self.positions]), self.size)

    def read(self, registers: Array) -> Array:
        """The bits of the elements. The result may be a view of `registers`."""
        if self.size == 4:
            return registers[self._rows]
        if self.size == 8:
            values = self._high.read(registers).astype(np.uint64)
            values <<= 32
            values |= self._low.read(registers)
            return values
        return self._split(registers)[self._rows, :, self._parts]

    def write(self, registers: Array, bits: Array, blend: Array | None = None) -> None:
        """Stores unsigned `bits` of the elements' size, where `blend` is all ones if given."""
        if self.size == 8:
            self._low.write(registers, bits.astype(np.uint32), blend)
            self._high.write(registers, (bits >> 32).astype(np.uint32), blend)
            return
        if blend is not None and self.size == 4 and isinstance(self._rows, slice):
            old = registers[self._rows]
            old ^= changes(old, bits, blend)
            return
        if blend is not None:
            old = self.read(registers)
            bits = old ^ changes(old, bits, blend)
        if self.size == 4:
            registers[self._rows] = bits
        else:
            self._split(registers)[self._rows, :, self._parts] = bits

    def _split(self, registers: Array) -> Array:
        """The same array with a third axis, for the parts of a dword."""
        return registers.view(self.dtype).reshape(len(registers), -1, 4 // self.size)


def _touched(positions: tuple[int, ...], size: int) -> int:
    first = min(positions)
    unit = 8 if first < ADDRESS else 1
    element, touched = span(0, size * unit), 0
    for position in positions:
        touched |= element << (position - first) * unit
    return touched << first * unit


@lru_cache(maxsize=4096)
def elements_at(positions: tuple[int, ...], size: int) -> Elements:
    """Equal operands share one `Elements`."""
    return Elements(positions, size)


def packed(start: int, count: int, size: int) -> Elements:
    """`count` elements without gaps."""
    return elements_at(tuple(range(start, start + count * size, size)), size)
