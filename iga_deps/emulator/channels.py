"""Which channels of an instruction are enabled: the execution mask, and the predicate."""

import numpy as np

from iga_deps.emulator.registers import FLAGS, Array, span
from iga_deps.emulator.threads import ALL_CHANNELS, Threads
from iga_deps.isa.instruction import Instruction, flag_bit
from iga_deps.isa.operands import Register

_TO_SIGN_BIT = np.arange(31, -1, -1, dtype=np.int32)[:, None]
_WEIGHTS = np.uint32(1) << np.arange(32, dtype=np.uint32)


def spread(bits: Array, size: int) -> Array:
    """From a dword for each thread, a row for each channel, with all ones where its bit is set."""
    rows = bits.view(np.int32) << _TO_SIGN_BIT[:size]
    rows >>= 31
    return rows


class Enabled:
    """The enabled channels of each column of the window. Bit 0 is the instruction's first."""

    def __init__(self, bits: Array, size: int) -> None:
        self.bits = bits
        self.size = size
        is_everywhere = not np.count_nonzero(bits != span(0, size))
        self.blend = None if is_everywhere else spread(bits, size)  # what `Elements.write` takes

    @property
    def flags(self) -> Array | None:
        """A boolean for each channel of each column, or None if all are true."""
        return None if self.blend is None else self.blend != 0


class FlagBits:
    """The flag bits of an instruction's channels, for its predicate or its condition modifier."""

    def __init__(self, flag: Register, offset: int, size: int) -> None:
        first = flag_bit(flag) + offset
        self.size = size
        self.touched = span(FLAGS + first, size)
        self._row, self._shift = divmod(FLAGS * 8 + first, 32)

    def read(self, threads: Threads) -> Array:
        bits: Array = threads.window[self._row] >> self._shift & span(0, self.size)
        return bits

    def write(self, threads: Threads, truth: Array, enabled: Enabled) -> None:
        """`truth` has a row for each channel, or one for all. A disabled channel keeps its bit."""
        if len(truth) == 1:
            bits = truth[0] * np.uint32(ALL_CHANNELS)
        else:
            bits = np.einsum("c,ct->t", _WEIGHTS[: self.size], truth)
        flags = threads.window[self._row]
        flags ^= (flags ^ bits << self._shift) & enabled.bits << self._shift


class Predicate:
    """`(f0.0)`, `(~f0.0)`, or a form such as `(f0.0.any16h)` that judges groups of channels."""

    def __init__(self, instruction: Instruction, flag: Register) -> None:
        guard, size, offset = instruction.guard, instruction.size, instruction.offset
        self._inversion = span(0, size) if guard.inverted else 0
        self._size = size
        self._needs_all = guard.group.startswith("all")
        self._is_vertical = guard.group.endswith("v")
        self._group = 1
        if guard.group.endswith("h"):
            self._group = int(guard.group[3:-1])
        elif guard.group in ("any", "all"):
            self._group = size
        self._flags = [FlagBits(flag, offset - offset % self._group, max(size, self._group))]
        if self._is_vertical:  # the same bit of f0 and of f1
            both = [Register(flag.bank, number, flag.sub) for number in (0, 1)]
            self._flags = [FlagBits(each, offset, size) for each in both]
        self.touched = sum(each.touched for each in self._flags)

    def bits(self, threads: Threads) -> Array:
        bits = self._flags[0].read(threads)
        if self._is_vertical:
            other = self._flags[1].read(threads)
            bits = bits & other if self._needs_all else bits | other
        elif self._group > 1:
            bits = self._by_group(bits)
        return bits ^ self._inversion if self._inversion else bits

    def _by_group(self, bits: Array) -> Array:
        verdicts = np.zeros_like(bits)
        for first in range(0, self._size, self._group):
            group = np.uint32(span(first, self._group))
            verdicts |= group * (bits & group == group if self._needs_all else bits & group != 0)
        return verdicts & span(0, self._size)


class Channels:
    """The channels of one instruction."""

    def __init__(self, instruction: Instruction) -> None:
        flag = instruction.guard.flag
        self.size = instruction.size
        self.predicate = None if flag is None else Predicate(instruction, flag)
        self._no_mask = instruction.guard.no_mask
        self._offset = instruction.offset
        self._key = (self._no_mask, self._offset, self.size)

    def unpredicated(self, threads: Threads) -> Enabled:
        enabled = threads.enabled_cache.get(self._key)
        if not isinstance(enabled, Enabled):
            bits = threads.present & span(0, self.size)
            if not self._no_mask:
                bits &= threads.masks >> self._offset
            enabled = threads.enabled_cache[self._key] = Enabled(bits, self.size)
        return enabled

    def enabled(self, threads: Threads) -> Enabled:
        enabled = self.unpredicated(threads)
        if self.predicate is None:
            return enabled
        return Enabled(enabled.bits & self.predicate.bits(threads), self.size)
