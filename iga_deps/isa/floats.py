"""The bits that the assembler encodes for a floating-point literal."""

import math
import struct
from typing import Final

from iga_deps.isa.types import DF, HF, F, Type

DOUBLE_QUIET_BIT: Final = 1 << 51
_SINGLE_QUIET_BIT: Final = 1 << 22
_HALF_QUIET_BIT: Final = 1 << 9
_DOUBLE_INFINITY: Final = 0x7FF << 52


def not_a_number(is_quiet: bool, payload: int) -> float:
    """The value of `qnan(payload)` or `snan(payload)`."""
    bits = _DOUBLE_INFINITY | (DOUBLE_QUIET_BIT if is_quiet else 0) | payload
    number: float = struct.unpack("<d", bits.to_bytes(8, "little"))[0]
    return number


def float_bits(number: float, type: Type) -> int | None:
    """None for a type that has no literals, such as `:bf`."""
    if type is DF:
        return _packed("<d", number)
    if type is not F and type is not HF:
        return None
    if math.isnan(number):
        return _narrow_nan(number, type)
    single = _rounded("<f", number)
    # The assembler reaches a half by way of a single, so it rounds twice.
    return _packed("<f", single) if type is F else _packed("<e", _rounded("<e", single))


def _packed(layout: str, number: float) -> int:
    return int.from_bytes(struct.pack(layout, number), "little")


def _rounded(layout: str, number: float) -> float:
    try:
        rounded: float = struct.unpack(layout, struct.pack(layout, number))[0]
    except OverflowError:
        return math.copysign(math.inf, number)
    return rounded


def _narrow_nan(number: float, type: Type) -> int:
    """The assembler keeps the low bits of the payload, where a cast would keep the high ones."""
    double = _packed("<d", number)
    quiet_bit = _SINGLE_QUIET_BIT if type is F else _HALF_QUIET_BIT
    mantissa = (double & (quiet_bit - 1)) | (quiet_bit if double & DOUBLE_QUIET_BIT else 0)
    infinity = _packed("<f" if type is F else "<e", math.copysign(math.inf, number))
    return infinity | (mantissa or 1)
