"""Converts the result of an instruction, and writes it wherever it goes.

Beside the destination that may be a flag, the accumulator, or the registers behind the destination.
"""

import numpy as np

from iga_deps.emulator.alu import formats
from iga_deps.emulator.alu.formats import FORMATS, NEAREST, is_float
from iga_deps.emulator.alu.meanings import Meaning
from iga_deps.emulator.alu.rounding import from_integers
from iga_deps.emulator.alu.sources import Dtype, Source, converted, modifier_of
from iga_deps.emulator.alu.unit import Unit
from iga_deps.emulator.channels import Enabled, FlagBits
from iga_deps.emulator.faults import Unsupported
from iga_deps.emulator.operands import Place, size_of
from iga_deps.emulator.registers import (
    ACCUMULATORS,
    CARRIES,
    GRFS,
    UNSIGNED,
    Array,
    Elements,
    packed,
)
from iga_deps.emulator.steps import Site
from iga_deps.emulator.threads import Threads
from iga_deps.isa.instruction import ACC_WRITE
from iga_deps.isa.opcodes import Form
from iga_deps.isa.operands import Register
from iga_deps.isa.types import Type

_WIDE = np.dtype(np.int64)


class Accumulator:
    """Some channels of the accumulators. One of a dword has 64 bits, and operands see the low half.

    Only `mac` and its kin see the high half, so that is kept only where those exist.
    """

    def __init__(self, elements: Elements, type: Type, site: Site) -> None:
        self.elements = elements
        self._type = type
        self.carries: Elements | None = None
        if type.name in ("d", "ud") and "mach" in site.target.opcodes:
            self.carries = elements.moved(CARRIES - ACCUMULATORS)

    def read(self, registers: Array, dtype: Dtype) -> Array:
        if self.carries is None or dtype.itemsize < 8:
            return Source(self.elements, self._type, "", dtype, False).read(registers)
        high = self.carries.read(registers).astype(_WIDE)
        return converted(high << 32 | self.elements.read(registers), dtype)

    def write_carries(self, registers: Array, result: Array, enabled: Enabled) -> None:
        if self.carries is not None:
            high = (converted(result, _WIDE) >> 32).astype(np.uint32)
            self.carries.write(registers, high, enabled.blend)


class Results:
    """`dst` is None for `null`. `touched` has all that is written, but for an indirect `dst`."""

    def __init__(self, site: Site, meaning: Meaning, unit: Unit, dst: Place | None) -> None:
        instruction = site.instruction
        self.saturates = "sat" in modifier_of(instruction.dst)
        self._meaning = meaning
        self._unit = unit
        self._type = unit.dst_type
        self._has_rounding_modes = instruction.operation.form is not Form.MATH
        self._dst = dst
        flag = instruction.written_flag()
        self._flag = None if flag is None else FlagBits(flag, instruction.offset, instruction.size)
        direct = dst if isinstance(dst, Elements) else None
        self._next: Elements | None = None
        if meaning.second == "next" and direct is not None:
            grf_bytes = site.target.grf_bytes
            self._next = direct.moved(-(-instruction.size * direct.size // grf_bytes) * grf_bytes)
            if self._next.touched >> (GRFS + site.target.grfs * grf_bytes):
                raise Unsupported("its second result runs past the last register")
        # The implicit accumulator starts at the subregister of the destination.
        self.implicit: Accumulator | None = None
        self._writes_implicit = meaning.second == "acc" or instruction.has(ACC_WRITE)
        if self._writes_implicit or meaning.reads_acc:
            first = instruction.dst.first_bit // 8 if isinstance(instruction.dst, Register) else 0
            elements = packed(ACCUMULATORS + first, instruction.size, size_of(self._type))
            self.implicit = Accumulator(elements, self._type, site)
        self._accumulator = self.implicit if self._writes_implicit else None  # the one written
        if self._accumulator is None and direct and ACCUMULATORS <= direct.positions[0] < CARRIES:
            self._accumulator = Accumulator(direct, self._type, site)
        self.touched = 0
        for part in (
            direct,
            self._flag,
            self._next,
            self._accumulator and self._accumulator.elements,
        ):
            self.touched |= part.touched if part else 0

    @property
    def bits(self) -> int:
        """How many bits of an integer result are kept."""
        return 64 if self._accumulator and self._accumulator.carries else self._type.bits

    def write(
        self, threads: Threads, enabled: Enabled, result: Array, second: Array | None
    ) -> None:
        registers = threads.window
        if result.dtype == bool and self._flag is not None:  # a comparison
            self._flag.write(threads, result, enabled)
            if self._dst is None:
                return
        bits = self._converted(result, threads.float_mode)
        if result.dtype != bool and self._flag is not None:
            self._flag.write(threads, self._tested(bits, second), enabled)
        if self._accumulator is not None:
            bits = bits.copy()  # it may be a view of a register that is about to change
            self._accumulate(self._accumulator, registers, enabled, result, bits, second)
        if self._dst is not None:
            self._dst.write(registers, bits, enabled.blend)
        if self._next is not None and second is not None:
            self._next.write(registers, converted(second, self._next.dtype), enabled.blend)

    def _accumulate(
        self,
        accumulator: Accumulator,
        registers: Array,
        enabled: Enabled,
        result: Array,
        bits: Array,
        second: Array | None,
    ) -> None:
        if second is not None and self._meaning.second == "acc":
            result, bits = second, converted(second, bits.dtype)
        accumulator.write_carries(registers, result, enabled)
        if self._writes_implicit:
            accumulator.elements.write(registers, bits, enabled.blend)

    def _converted(self, result: Array, float_mode: int) -> Array:
        """The bits of a result in the destination's type. Truth is all ones."""
        type, unsigned = self._type, UNSIGNED[self._type.bits // 8]
        if result.dtype == bool:
            return np.negative(result, dtype=unsigned)
        if is_float(type):
            return self._float_bits(result, float_mode)
        if result.dtype.kind == "f":
            return formats.truncated(result, type).view(unsigned)
        return converted(formats.clamped(result, type) if self.saturates else result, unsigned)

    def _float_bits(self, result: Array, float_mode: int) -> Array:
        type, format = self._type, FORMATS[self._type.name]
        rounding = self._unit.rounding if self._has_rounding_modes else NEAREST
        if result.dtype.kind != "f":
            result = from_integers(result, type.name == "df", rounding)
        if self.saturates:
            result = np.where(result > 0, np.minimum(result, 1), 0)
        bits = formats.float_bits(result, type, rounding)
        if format.keeps_denormals & ~float_mode and not self._meaning.keeps_denormals:
            kept = formats.flushed(formats.float_values(bits, type), format)
            return formats.float_bits(kept, type, NEAREST)
        return bits

    def _tested(self, bits: Array, second: Array | None) -> Array:
        """A condition modifier compares the result with 0, in the destination's type."""
        if second is not None and self._meaning.second == "flag":
            return second
        if is_float(self._type):
            return self._unit.compare(formats.float_values(bits, self._type), 0)
        return self._unit.compare(bits.view(formats.integer_dtype(self._type)), 0)
