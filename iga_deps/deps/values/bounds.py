"""Bounds on a 16-bit word, such as an address in a0: strided intervals that may wrap around.

None stands for any value. Sums, products and masks modulo 2**16 depend only on the low words of
their operands, so these bounds follow address arithmetic of any width.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

WORD: Final = 0xFFFF


@final
@mypyc_attr(acyclic=True)
class Bound:
    """The `count` values `low + k * step`, modulo 2**16. A single value has a step of 0."""

    def __init__(self, low: i64, step: i64 = 0, count: i64 = 1) -> None:
        self.low: Final = low
        self.step: Final = step
        self.count: Final = count

    def span(self) -> i64:
        return self.step * (self.count - 1)

    def high(self) -> i64:
        """Above `WORD` if the values wrap around."""
        return self.low + self.span()

    def equals(self, other: "Bound") -> bool:
        return self.low == other.low and self.step == other.step and self.count == other.count

    def __repr__(self) -> str:
        return f"Bound({self.low:#x}, {self.step}, {self.count})"


def bound_of(low: i64, step: i64, span: i64) -> Bound | None:
    """The values from `low` to `low + span`, in steps of `step`."""
    if span > WORD:
        return None
    return Bound(low & WORD, step, span // step + 1) if span else Bound(low & WORD)


def _gcd(one: i64, other: i64) -> i64:
    while other:
        one, other = other, one % other
    return one


def join(one: Bound | None, other: Bound | None) -> Bound | None:
    """The shortest bound that holds both. It is `one` itself if that already does."""
    if one is None or other is None:
        return None
    # The values lie on a circle, so the result may start at either of the two.
    forward, backward = (other.low - one.low) & WORD, (one.low - other.low) & WORD
    from_one = max(one.span(), forward + other.span())
    from_other = max(other.span(), backward + one.span())
    step = _gcd(one.step, other.step)
    if from_one < from_other or (from_one == from_other and one.low <= other.low):
        joined = bound_of(one.low, _gcd(step, forward), from_one)
    else:
        joined = bound_of(other.low, _gcd(step, backward), from_other)
    return one if joined is not None and joined.equals(one) else joined


def add(one: Bound | None, other: Bound | None) -> Bound | None:
    if one is None or other is None:
        return None
    return bound_of(one.low + other.low, _gcd(one.step, other.step), one.span() + other.span())


def multiply(one: Bound | None, other: Bound | None) -> Bound | None:
    """There is a bound only if one of the two is a single value."""
    if one is None or other is None or min(one.count, other.count) > 1:
        return None
    varying, factor = (one, other.low) if other.count == 1 else (other, one.low)
    first = varying.low * factor
    if factor > WORD // 2:  # it is negative, so the last value becomes the first
        first, factor = varying.high() * factor, WORD + 1 - factor
    return bound_of(first, varying.step * factor, varying.span() * factor)


def shift_right(bound: Bound | None, bits: i64) -> Bound | None:
    if bound is None or bound.high() > WORD:
        return bound_of(0, 1, WORD >> bits)
    return bound_of(bound.low >> bits, 1, (bound.high() >> bits) - (bound.low >> bits))


def bitwise_and(one: Bound | None, other: Bound | None) -> Bound | None:
    return within_bits(possible_bits(one) & possible_bits(other))


def bitwise_or(one: Bound | None, other: Bound | None) -> Bound | None:
    """This bounds `xor` too. Where the two have no bit in common, both are a sum."""
    mine, theirs = possible_bits(one), possible_bits(other)
    return within_bits(mine | theirs) if mine & theirs else add(one, other)


def _lowest_set_bit(bits: i64) -> i64:
    return bits & -bits


def possible_bits(bound: Bound | None) -> i64:
    """The bits that some value may have set."""
    if bound is None:
        return WORD
    if bound.count == 1:
        return bound.low
    up_to_highest: i64 = (1 << int(bound.high()).bit_length()) - 1
    always_clear = _lowest_set_bit(bound.low | bound.step) - 1
    return up_to_highest & ~always_clear & WORD


def within_bits(bits: i64) -> Bound | None:
    """The values that have no other bits set."""
    return bound_of(0, _lowest_set_bit(bits), bits)
