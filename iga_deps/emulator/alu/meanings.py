"""What each arithmetic and logic opcode computes.

A meaning is a function of the `Unit`, which knows the instruction, and of its sources. Those are
arrays with a row for each channel and a column for each thread, and have their modifiers applied.
What it returns is converted to the destination's type.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from iga_deps.emulator.alu import bit_fields
from iga_deps.emulator.alu.formats import FORMATS, TOWARD_ZERO, rounded
from iga_deps.emulator.alu.unit import Unit
from iga_deps.emulator.registers import Array, changes


class Integers(Enum):
    """The integers that a meaning computes with."""

    WRAPPING = auto()  # as wide as the destination, since higher bits cannot reach the result
    EXACT = auto()  # wide enough for the value of every source
    UNSIGNED = auto()  # 32 bits without a sign, or 64 if the destination or src0 has them
    WIDE = auto()  # 64 bits


WRAPPING, EXACT, UNSIGNED, WIDE = Integers


class Meaning(NamedTuple):
    """`integer` serves integer sources, and `floating` serves floats.

    A meaning with a `second` result returns a pair.
    """

    integer: Callable[..., Any] | None = None
    integers: Integers = WRAPPING
    floating: Callable[..., Any] | None = None
    is_logic: bool = False  # `-` on a source inverts its bits
    copies: bool = False  # it only moves floats, so that denormals and NaNs pass unchanged
    reads_acc: bool = False  # the implicit accumulator is one more source
    raw_source: int | None = None  # the source that counts as unsigned bits, whatever its type
    second: str = ""  # "acc", "flag", or "next" for the registers behind the destination

    @property
    def keeps_denormals(self) -> bool:
        """Whatever cr0 says."""
        return self.copies or self.raw_source is not None


def _integer(function: Callable[..., Any], integers: Integers = WRAPPING, **rest: Any) -> Meaning:
    return Meaning(function, integers, **rest)


def _logic(function: Callable[..., Any]) -> Meaning:
    return Meaning(function, is_logic=True)


def _float(function: Callable[..., Any], **rest: Any) -> Meaning:
    return Meaning(floating=function, **rest)


def _both(function: Callable[..., Any], integers: Integers = WRAPPING, **rest: Any) -> Meaning:
    return Meaning(function, integers, function, **rest)


def _precisely(function: Callable[..., Any]) -> Meaning:
    """A math function, computed in doubles. The hardware's approximations are not public."""
    return _float(lambda unit, *sources: function(*[each.astype(np.float64) for each in sources]))


def _select(unit: Unit, a: Array, b: Array, predicate: Array) -> Array:
    if a.dtype.kind in "iu":
        return b ^ changes(np.broadcast_to(b, predicate.shape), a, predicate)
    return np.where(predicate, a, b)


def _extreme(unit: Unit, a: Array, b: Array) -> Array:
    """Of a NaN and a number, the number is taken. -0 is less than +0."""
    if unit.test not in ("lt", "le", "gt", "ge"):
        return np.where(unit.compare(a, b), a, b)
    is_minimum = unit.test in ("lt", "le")
    extreme: Array = np.fmin(a, b) if is_minimum else np.fmax(a, b)
    if a.dtype.kind == "f" and (ties := a == b).any():
        return np.where(ties, np.where(np.signbit(a) == is_minimum, a, b), extreme)
    return extreme


def _compare_with_nans(unit: Unit, a: Array, b: Array) -> Array:
    """`cmpn` makes a following `sel` prefer the number to the NaN."""
    return np.where(np.isnan(b), unit.test != "ne", unit.compare(a, b))


def _finish_product(a: Array, b: Array, acc: Array) -> Array:
    """A `mul` by the low word of `b` has left the rest of the product in the accumulator."""
    product: Array = acc + (a * (b >> 16) << 16)
    return product


def _multiply_high(unit: Unit, a: Array, b: Array, acc: Array) -> tuple[Array, Array]:
    product = _finish_product(a, b, acc)
    return product >> 32, product


def _divide(a: Array, b: Array) -> tuple[Array, Array]:
    """The quotient, cut towards zero, and the remainder. Dividing by 0 gives all ones."""
    divisor = np.where(b == 0, 1, b)
    remainder = np.fmod(a, divisor)
    return np.where(b == 0, -1, (a - remainder) // divisor), np.where(b == 0, -1, remainder)


def _guess_quotient(unit: Unit, a: Array, b: Array) -> tuple[Array, Array]:
    """1/b, which `madm` then refines. Where that would fail, a/b at once, and the flag is set."""
    is_final = unit.is_extreme(a) | unit.is_extreme(b)
    return np.where(is_final, a, 1) / b.astype(np.float64), is_final


def _guess_root(unit: Unit, a: Array) -> tuple[Array, Array]:
    """Likewise 1/sqrt(a), or sqrt(a) at once."""
    is_final = unit.is_extreme(a) | (a < 0)
    root = np.sqrt(a.astype(np.float64))
    return np.where(is_final, root, 1 / root), is_final


def _fraction(unit: Unit, a: Array) -> Array:
    """It stays below 1, even for a tiny negative number."""
    fraction: Array = np.minimum(a - np.floor(a), unit.below_one)
    return fraction


def _round_stochastically(unit: Unit, a: Array, random: Array) -> Array:
    """Random bits are added to those that the destination lacks, and then these are cut off."""
    wide, narrow = FORMATS[unit.source_types[0].name], FORMATS[unit.dst_type.name]
    exponent = np.maximum(np.frexp(a)[1] - 1, wide.least_exponent) - wide.fraction_bits
    noise = random % (1 << 13 if wide.fraction_bits > 10 else 1 << 8)
    return rounded(a + np.copysign(np.ldexp(noise.astype(float), exponent), a), narrow, TOWARD_ZERO)


MEANINGS = {
    # Moves and selections
    "mov": _both(lambda unit, a: a, copies=True),
    "movi": _both(lambda unit, a: a, copies=True),
    "sel": _both(_select, copies=True),
    "sel with a condition": _both(_extreme, EXACT),
    "csel": _both(lambda unit, a, b, c: np.where(unit.compare(c, 0), a, b), EXACT, copies=True),
    # Comparisons
    "cmp": _both(Unit.compare, EXACT),
    "cmpn": Meaning(Unit.compare, EXACT, _compare_with_nans),
    # Arithmetic
    "add": Meaning(lambda unit, a, b: a + b, WRAPPING, Unit.add),
    "add3": _integer(lambda unit, a, b, c: a + b + c),
    "avg": _integer(lambda unit, a, b: (a + b + 1) >> 1, WIDE),
    "mul": Meaning(lambda unit, a, b: a * b, WRAPPING, Unit.multiply),
    "mad": _both(lambda unit, a, b, c: unit.fused(b, c, a)),
    "madm": _float(lambda unit, a, b, c: unit.fused(b, c, a)),
    "dp4a": _integer(lambda unit, a, b, c: a + bit_fields.dot_product(unit, b, c), WIDE),
    # Arithmetic with the accumulator
    "addc": _integer(lambda unit, a, b: (a + b, a + b < a), UNSIGNED, second="acc"),
    "subb": _integer(lambda unit, a, b: (a - b, a < b), UNSIGNED, second="acc"),
    "mac": _both(lambda unit, a, b, acc: unit.fused(a, b, acc), reads_acc=True),
    "mach": _integer(_multiply_high, WIDE, reads_acc=True, second="acc"),
    "macl": _integer(lambda unit, a, b, acc: _finish_product(a, b, acc), reads_acc=True),
    "mullh": _integer(lambda unit, a, b: (a * b, a * b >> 32), WIDE, second="next"),
    # Logic
    "not": _logic(lambda unit, a: ~a),
    "and": _logic(lambda unit, a, b: a & b),
    "or": _logic(lambda unit, a, b: a | b),
    "xor": _logic(lambda unit, a, b: a ^ b),
    "bfn": _logic(bit_fields.boolean_function),
    # Shifts
    "shl": _integer(lambda unit, a, b: a << unit.count(b)),
    "shr": _integer(lambda unit, a, b: a >> unit.count(b), UNSIGNED),
    "asr": _integer(lambda unit, a, b: a >> unit.count(b), EXACT),
    "rol": _integer(lambda unit, a, b: bit_fields.rotate_left(unit, a, b), UNSIGNED),
    "ror": _integer(lambda unit, a, b: bit_fields.rotate_left(unit, a, -b), UNSIGNED),
    # Bits and bit fields
    "cbit": _integer(lambda unit, a: np.bitwise_count(a), UNSIGNED),
    "lzd": _integer(lambda unit, a: bit_fields.leading_zeros(a), UNSIGNED),
    "fbh": _integer(bit_fields.first_bit_from_top, UNSIGNED),
    "fbl": _integer(bit_fields.first_bit_from_bottom, UNSIGNED),
    "bfrev": _integer(bit_fields.reverse, UNSIGNED),
    "bfe": _integer(bit_fields.extract, WIDE),
    "bfi1": _integer(lambda unit, width, at: ((1 << (width & 31)) - 1) << (at & 31), UNSIGNED),
    "bfi2": _integer(bit_fields.insert, UNSIGNED),
    # Rounding
    "rndd": _float(lambda unit, a: np.floor(a)),
    "rndu": _float(lambda unit, a: np.ceil(a)),
    "rnde": _float(lambda unit, a: np.rint(a)),
    "rndz": _float(lambda unit, a: np.trunc(a)),
    "srnd": _float(_round_stochastically, raw_source=1),
    "frc": _float(_fraction),
    # The math unit
    "math.inv": _precisely(np.reciprocal),
    "math.sqt": _precisely(np.sqrt),
    "math.rsqt": _precisely(lambda a: 1 / np.sqrt(a)),
    "math.exp": _precisely(np.exp2),
    "math.log": _precisely(np.log2),
    "math.sin": _precisely(np.sin),
    "math.cos": _precisely(np.cos),
    "math.tanh": _precisely(np.tanh),
    "math.sigm": _precisely(lambda a: 1 / (1 + np.exp(-a))),
    "math.fdiv": _precisely(np.divide),
    "math.pow": _precisely(lambda a, b: np.abs(a) ** b),
    "math.invm": _float(_guess_quotient, second="flag"),
    "math.rsqtm": _float(_guess_root, second="flag"),
    "math.idiv": _integer(lambda unit, a, b: _divide(a, b), WIDE, second="next"),
    "math.iqot": _integer(lambda unit, a, b: _divide(a, b)[0], WIDE),
    "math.irem": _integer(lambda unit, a, b: _divide(a, b)[1], WIDE),
}
