"""Finds the elements that a direct or indirect operand names."""

import numpy as np

from iga_deps.emulator.channels import Enabled
from iga_deps.emulator.faults import OUT_OF_BOUNDS, Fault, Unsupported
from iga_deps.emulator.registers import (
    ADDRESS,
    GRFS,
    UNSIGNED,
    Array,
    Elements,
    elements_at,
    extent,
    packed,
    span,
)
from iga_deps.emulator.threads import Threads
from iga_deps.hardware.target import Target
from iga_deps.isa.operands import OMITTED, Indirect, Register
from iga_deps.isa.types import Type


def size_of(type: Type) -> int:
    if type.bits < 8:
        raise Unsupported(f"only `dpas` takes operands of type {type}")
    return type.bits // 8


def direct(register: Register, channels: int, is_written: bool, target: Target) -> Elements:
    """A scalar source has one element, which broadcasts."""
    if is_written and register.bank.name == "ce":
        raise Unsupported("`ce0` can only be read")
    size = size_of(register.type)
    start, end = extent(register, target.grf_bytes, target.grfs)
    region = register.layout(channels, is_written)
    if not is_written and region.vstride == 0 and region.hstride == 0:
        channels = 1
    positions = tuple([start + region.element(channel) * size for channel in range(channels)])
    if max(positions) + size > end:
        raise Unsupported(f"`{register}` runs past the end of its register file")
    return elements_at(positions, size)


class IndirectElements:
    """`r[a0.k, offset]`. Each thread has its own positions, which `locate` works out.

    It reads and writes like `Elements`, at the positions that were located last.
    """

    def __init__(
        self, operand: Indirect, channels: int, is_written: bool, is_movi: bool, target: Target
    ) -> None:
        self.size = size_of(operand.type)
        self._operand = operand
        self._is_movi = is_movi
        self._grf_bytes = target.grf_bytes
        self._file_bytes = target.grf_bytes * target.grfs
        region = operand.layout(channels, is_written)
        numbers = np.arange(channels)
        if is_movi:
            self._words, elements = numbers, np.zeros_like(numbers)
        elif region.vstride == OMITTED:
            self._words, elements = numbers // region.width, numbers % region.width * region.hstride
        else:
            self._words = np.zeros_like(numbers)
            elements = np.array([region.element(channel) for channel in range(channels)])
        self._offsets = (elements * self.size + operand.offset)[:, None]
        first = ADDRESS + 2 * max(operand.pointer.sub, 0)
        self.pointers = packed(first, int(self._words[-1]) + 1, 2)
        self.touched = self.pointers.touched  # all that is known before it runs
        # The GRF byte of each channel of each column, or -1 where the channel is disabled.
        self.located: Array = np.zeros((channels, 0), np.int64)

    def locate(self, threads: Threads, enabled: Enabled) -> int:
        """Gives the positions that any selected thread touches."""
        words = self.pointers.read(threads.window)[self._words]
        located = (words + self._offsets) & (0xFFFF & -self.size)
        if self._is_movi:  # the first word names the GRF, and each word a place in it
            located = located[0] & -self._grf_bytes | located & (self._grf_bytes - 1)
        if enabled.blend is not None:
            located |= ~enabled.blend
        if located.max() >= self._file_bytes:
            raise self._outside(threads, located)
        self.located = located
        starts = np.zeros(self._file_bytes + 1, bool)
        starts[located] = True
        bits = int.from_bytes(np.packbits(starts[:-1], bitorder="little").tobytes(), "little")
        return bits * span(0, self.size) << GRFS

    def _outside(self, threads: Threads, located: Array) -> Fault:
        register = int(located.max()) // self._grf_bytes
        return Fault(
            OUT_OF_BOUNDS,
            f"`{self._operand}` points at r{register}, behind the last register",
            "check how the address in a0 is computed, and the index that it comes from",
            threads.first_slot((located == located.max()).any(axis=0)),
        )

    def read(self, registers: Array) -> Array:
        columns = np.arange(registers.shape[1])
        rows = (GRFS + self.located) >> 2
        values: Array = registers[rows, columns]
        if self.size == 8:
            values = registers[rows + 1, columns].astype(np.uint64) << 32 | values
        elif self.size < 4:
            values = (values >> (self.located & 3) * 8).astype(UNSIGNED[self.size])
        return values

    def write(self, registers: Array, bits: Array, blend: Array | None = None) -> None:
        """The disabled channels are those of `locate`, so `blend` adds nothing."""
        enabled = self.located >= 0
        positions, columns = GRFS + self.located[enabled], enabled.nonzero()[1]
        values = np.broadcast_to(bits, enabled.shape)[enabled]
        if self.size == 8:
            registers[positions >> 2, columns] = values.astype(np.uint32)
            registers[(positions >> 2) + 1, columns] = (values >> 32).astype(np.uint32)
        else:
            parts = registers.view(UNSIGNED[self.size])
            parts[positions >> 2, (4 * columns + (positions & 3)) // self.size] = values


Place = Elements | IndirectElements
