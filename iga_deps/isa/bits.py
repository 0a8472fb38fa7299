"""Sets of up to 32 tokens, as the bits of an integer."""

from typing import Final

from librt.vecs import vec
from mypy_extensions import i64

# Compiled Python cannot count trailing zeros. But the powers of 2 below 2**36 all leave different
# remainders when divided by 37, so this table leads from the remainder back to the exponent.
_BY_REMAINDER: Final = vec[i64](
    [{(1 << bit) % 37: bit for bit in range(36)}.get(rest, 0) for rest in range(37)]
)


def lowest_bit(bits: i64) -> i64:
    """The number of the lowest bit that is set."""
    return _BY_REMAINDER[(bits & -bits) % 37]


def is_single(bits: i64) -> bool:
    return bits != 0 and (bits & (bits - 1)) == 0


def bit_numbers(bits: i64) -> list[int]:
    numbers: list[int] = []
    while bits:
        numbers.append(lowest_bit(bits))
        bits &= bits - 1
    return numbers
