"""The numbers that the bits of each type stand for, and the conversions between types."""

from typing import Any, NamedTuple

import numpy as np

from iga_deps.emulator.registers import SIGNED, UNSIGNED, Array
from iga_deps.isa.types import FLOATING, Type

# The rounding modes, as cr0 numbers them.
NEAREST, UP, DOWN, TOWARD_ZERO = range(4)
_TO_INTEGER = (np.rint, np.ceil, np.floor, np.trunc)


class Format(NamedTuple):
    """A floating-point type. `carrier` is the numpy type that holds each of its values."""

    carrier: type[np.floating[Any]]
    fraction_bits: int
    least_exponent: int  # of a normal number
    largest: float
    keeps_denormals: int = 0  # the bit of cr0 that says so; without one, they are always kept


_SINGLE = Format(np.float32, 23, -126, float(np.finfo(np.float32).max), 1 << 7)
FORMATS = {
    "df": Format(np.float64, 52, -1022, float(np.finfo(np.float64).max), 1 << 6),
    "f": _SINGLE,
    "nf": _SINGLE,
    "vf": _SINGLE,
    "tf32": Format(np.float32, 10, -126, (2 - 2**-10) * 2.0**127),
    "bf": Format(np.float32, 7, -126, (2 - 2**-7) * 2.0**127),
    "hf": Format(np.float32, 10, -14, 65504.0, 1 << 10),
    "bf8": Format(np.float32, 2, -14, 57344.0),
    "hf8": Format(np.float32, 3, -6, 448.0),
}
_NATIVE = {"df": np.float64, "f": np.float32, "nf": np.float32, "hf": np.float16}


def is_float(type: Type) -> bool:
    return bool(type.traits & FLOATING)


def integer_dtype(type: Type) -> np.dtype[Any]:
    return (SIGNED if type.is_signed else UNSIGNED)[type.bits // 8]


def limits(type: Type) -> tuple[int, int]:
    """The least and the greatest value of an integer type."""
    size = 1 << type.bits
    return (-size // 2, size // 2 - 1) if type.is_signed else (0, size - 1)


def float_values(bits: Array, type: Type) -> Array:
    """The numbers that `bits` stand for, in the carrier of their type."""
    match type.name:
        case "hf":
            return bits.view(np.float16).astype(np.float32)
        case "bf":
            return (bits.astype(np.uint32) << 16).view(np.float32)
        case "tf32":
            return (bits & 0xFFFFE000).view(np.float32)
        case "bf8":
            return (bits.astype(np.uint16) << 8).view(np.float16).astype(np.float32)
        case "hf8":  # as a half whose exponent is 8 too small; all ones is NaN, and nothing is inf
            wide = bits.astype(np.uint16)
            half = ((wide & 0x80) << 8 | (wide & 0x7F) << 7).view(np.float16)
            return np.where(wide & 0x7F == 0x7F, np.float32("nan"), half.astype(np.float32) * 256)
    return bits.view(FORMATS[type.name].carrier)


def float_bits(values: Array, type: Type, rounding: int) -> Array:
    """Rounds floats to a type, and gives their bits."""
    native = _NATIVE.get(type.name)
    if native is not None:
        nearest = values.astype(native, copy=False)
        unsigned = nearest.view(UNSIGNED[nearest.itemsize])
        if rounding == NEAREST or nearest.itemsize >= values.itemsize:
            return unsigned
        if rounding == TOWARD_ZERO:  # integer division is built on this, so it has to be quick
            cut: Array = unsigned - (np.abs(nearest).astype(values.dtype) > np.abs(values))
            return cut
        return redirected(unsigned, nearest, values - nearest, rounding)
    values = rounded(values.astype(np.float64), FORMATS[type.name], rounding)
    match type.name:
        case "bf":
            return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
        case "bf8":
            return (values.astype(np.float16).view(np.uint16) >> 8).astype(np.uint8)
        case "hf8":
            half = (values / 256).astype(np.float16).view(np.uint16)
            magnitude = np.where(np.isfinite(values), half >> 7 & 0x7F, 0x7F)
            bits: Array = (half >> 8 & 0x80 | magnitude).astype(np.uint8)
            return bits
    return values.astype(np.float32).view(np.uint32)


def redirected(bits: Array, nearest: Array, error: Array, rounding: int) -> Array:
    """From the bits of the nearest float to those that a directed rounding chooses.

    The exact value is `nearest + error`. Floats of one sign are ordered like their bits.
    """
    is_inexact = (error > 0) | (error < 0)  # an infinite value has an error of NaN
    is_negative = np.signbit(nearest)
    is_too_large = is_inexact & (np.signbit(error) != is_negative)
    chosen: Array = bits - is_too_large
    if rounding != TOWARD_ZERO:
        chosen += is_inexact & (is_negative == (rounding == DOWN))
    return chosen


def rounded(values: Array, format: Format, rounding: int) -> Array:
    """Doubles, each moved to a value that a narrower format has."""
    exponents = np.maximum(np.frexp(values)[1] - 1, format.least_exponent) - format.fraction_bits
    moved = np.ldexp(_TO_INTEGER[rounding](np.ldexp(values, -exponents)), exponents)
    overflows = (np.abs(moved) > format.largest) & np.isfinite(values)
    # What is too large becomes infinite, unless the rounding leads towards zero.
    above = np.inf if rounding in (NEAREST, UP) else format.largest
    below = -np.inf if rounding in (NEAREST, DOWN) else -format.largest
    return np.where(overflows, np.where(values > 0, above, below), moved)


def flushed(values: Array, format: Format) -> Array:
    """With each denormal replaced by a zero of its sign."""
    return np.where(np.abs(values) < 2.0**format.least_exponent, values * 0, values)


def clamped(values: Array, type: Type) -> Array:
    """Integers, each moved to the nearest value that an integer type has."""
    least, greatest = limits(type)
    if not values.dtype.hasobject:  # numpy refuses a bound that the array could not hold
        least, greatest = (
            max(least, np.iinfo(values.dtype).min),
            min(greatest, np.iinfo(values.dtype).max),
        )
    return np.minimum(np.maximum(values, least), greatest)


def truncated(values: Array, type: Type) -> Array:
    """Floats as integers of a type: cut towards zero, and clamped. NaN gives 0."""
    least, greatest = limits(type)
    dtype = integer_dtype(type)
    if type.bits < 64:
        fitting = np.clip(values.astype(np.float64), least, greatest)
        fitting[np.isnan(fitting)] = 0
        return fitting.astype(np.int64 if type.name == "ud" else np.int32).astype(dtype)
    # No float equals the greatest value of these types.
    integers: Array = np.maximum(values, least).astype(dtype)
    integers[values >= float(greatest)] = greatest
    integers[np.isnan(values)] = 0
    return integers
