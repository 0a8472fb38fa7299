"""Reads the sources of an instruction as the numbers that its meaning computes with."""

from typing import Any

import numpy as np

from iga_deps.emulator.alu.formats import FORMATS, float_values, integer_dtype, is_float, limits
from iga_deps.emulator.alu.meanings import EXACT, UNSIGNED, WIDE, Integers
from iga_deps.emulator.faults import Unsupported
from iga_deps.emulator.operands import Place
from iga_deps.emulator.registers import UNSIGNED as BITS
from iga_deps.emulator.registers import Array
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.operands import Immediate, Indirect, Operand, Register
from iga_deps.isa.types import Type

Dtype = np.dtype[Any]
_UNBOUNDED = np.dtype(object)  # Python's integers, for the rare result of more than 64 bits
_RANGES: list[tuple[Dtype, int, int]] = [
    (np.dtype(np.int32), -(1 << 31), (1 << 31) - 1),
    (np.dtype(np.uint32), 0, (1 << 32) - 1),
    (np.dtype(np.int64), -(1 << 63), 1 << 63),  # with room for the modifier of a signed source
    (np.dtype(np.uint64), 0, (1 << 64) - 1),
]


def modifier_of(operand: Operand | None) -> str:
    return operand.modifier if isinstance(operand, Register | Indirect) else ""


def _range_of(operand: Operand) -> tuple[int, int]:
    if isinstance(operand, Immediate):
        values = [operand.element(channel) or 0 for channel in range(8)]
        return min(values), max(values)
    least, greatest = limits(operand.type)
    if "abs" in modifier_of(operand):
        least, greatest = 0, max(greatest, -least)
    return (-greatest, -least) if "-" in modifier_of(operand) else (least, greatest)


def _holding(least: int, greatest: int) -> Dtype:
    fitting = (dtype for dtype, low, high in _RANGES if low <= least and greatest <= high)
    return next(fitting, _UNBOUNDED)


def integer_work_type(integers: Integers, sources: list[Operand], result_bits: int) -> Dtype:
    """The narrowest numpy type that gives the right result, since that is the fastest."""
    if integers is WIDE:
        return np.dtype(np.int64)
    if integers is UNSIGNED:
        return np.dtype(np.uint64 if 64 in (result_bits, sources[0].type.bits) else np.uint32)
    if integers is EXACT:
        ranges = [_range_of(source) for source in sources]
        return _holding(min(each[0] for each in ranges), max(each[1] for each in ranges))
    return np.dtype(np.int64 if result_bits == 64 else np.int32)


def saturating_work_type(name: str, sources: list[Operand]) -> Dtype:
    """A type that holds the whole result of a wrapping meaning, so that it can be clamped."""
    if name in ("mov", "sel"):
        return integer_work_type(EXACT, sources, 0)
    sizes = [max(map(abs, _range_of(source))) for source in sources]
    bound = sum(sizes)
    if name == "shl":
        bound = sizes[0] << 63
    elif name in ("mul", "mad", "mac"):
        bound += sizes[-1] * sizes[-2]
    return np.dtype(np.int64) if bound < 1 << 63 else _UNBOUNDED


def float_work_type(sources: list[Operand]) -> Dtype:
    if any(each.type.name not in FORMATS for each in sources if is_float(each.type)):
        raise Unsupported("only `dpas` takes operands of this type")
    return np.dtype(np.float64 if any(each.type.name == "df" for each in sources) else np.float32)


def converted(values: Array, dtype: Dtype) -> Array:
    """Integers keep their low bits."""
    if values.dtype == dtype:
        return values
    if values.dtype.kind in "iu" and dtype.kind in "iu" and values.itemsize == dtype.itemsize:
        return values.view(dtype)
    if values.dtype == _UNBOUNDED and dtype.kind in "iu":
        values = (values % (1 << 64)).astype(np.uint64)
    return values.astype(dtype)


class Source:
    """A register operand. `type` is the operand's own, unless its bits are only copied."""

    def __init__(
        self, place: Place, type: Type, modifier: str, dtype: Dtype, is_logic: bool
    ) -> None:
        self._place = place
        self._type = type
        self._own_dtype = None if is_float(type) else integer_dtype(type)
        self._dtype = dtype
        self._takes_magnitude = "abs" in modifier and (is_float(type) or type.is_signed)
        self._sign = None
        if modifier[:1] in ("-", "~"):
            self._sign = np.invert if is_logic else np.negative

    def read(self, registers: Array) -> Array:
        bits = self._place.read(registers)
        if self._own_dtype is None:
            values = float_values(bits, self._type)
        else:
            values = bits.view(self._own_dtype)
        if self._takes_magnitude:
            values = np.abs(values)
            if self._own_dtype is not None:  # the least value has no positive twin in its type
                values = values.view(bits.dtype)
        values = converted(values, self._dtype)
        return values if self._sign is None else self._sign(values)


def vector_elements(instruction: Instruction, vector: Immediate) -> range:
    """The element of a constant vector that each channel reads.

    Those of `:v` and `:uv` line up with the words of the destination. So channels that write dwords
    read every other one, and vISA spaces them out (`fixDstAlignmentWithVectorImm`).
    """
    dst, size = instruction.dst, instruction.size
    if vector.type.name in ("v", "uv") and size < 8 and isinstance(dst, Register | Indirect):
        if dst.layout(size, True).element(1) * dst.type.bits == 32:
            return range(0, 2 * size, 2)
    return range(size)


class Constant:
    """An immediate. Of a vector, the channels read these `elements`."""

    def __init__(self, immediate: Immediate, type: Type, elements: range, dtype: Dtype) -> None:
        bits = immediate.bits()
        if bits is None:
            raise Unsupported(f"`{immediate}` has no encoding")
        if type.name == "vf":
            values = np.array([_quarter_float(bits >> 8 * (at % 4)) for at in elements])
        elif type.is_vector:
            values = np.array([immediate.element(at) for at in elements])
        elif is_float(type):
            values = float_values(np.array([bits], BITS[type.bits // 8]), type)
        else:
            values = np.array([type.extend(bits)], integer_dtype(type))
        self._values = converted(values, dtype)[:, None]

    def read(self, registers: Array) -> Array:
        return self._values


def _quarter_float(bits: int) -> float:
    """An element of a `:vf` vector has a sign, 3 bits of exponent and 4 of fraction."""
    magnitude = (1 + (bits & 15) / 16) * 2.0 ** ((bits >> 4 & 7) - 3) if bits & 0x7F else 0.0
    return -magnitude if bits & 0x80 else magnitude
