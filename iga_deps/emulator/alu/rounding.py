"""Sums and products that are rounded once, in any rounding mode.

numpy only rounds to nearest, and has no fused multiply-add. So results are computed in doubles,
together with the *error* that this rounding made. For a narrower destination, a result with an
error is then *rounded to odd*: it gets the neighbour whose last bit is set. Rounding that a second
time gives what rounding the exact value would have given (Boldo and Melquiond, 2008).
"""

import numpy as np

from iga_deps.emulator.alu.formats import DOWN, NEAREST, redirected
from iga_deps.emulator.registers import Array

_SPLITTER = 2.0**27 + 1
_NEGLIGIBLE = -200  # a term so many binades below the other only matters by its sign
_NO_EXPONENT = -10_000
_BELOW_SINGLE = (1 << 29) - 1  # the bits of a double that a single lacks
_LEAST_NORMAL_SINGLE = 1 << 23


def _exact_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """Knuth's two-sum: the rounded sum, and its error."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def _halves(value: Array) -> tuple[Array, Array]:
    scaled = value * _SPLITTER
    high = scaled - (scaled - value)
    return high, value - high


def _exact_product(a: Array, b: Array) -> tuple[Array, Array]:
    """Dekker's product: the rounded product, and its error."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _to_odd(value: Array, error: Array) -> Array:
    bits = value.view(np.int64)
    is_inexact = np.abs(error) > 0  # which is false for the NaN that an infinite value brings
    is_too_large = is_inexact & ((bits ^ error.view(np.int64)) < 0)
    return ((bits - is_too_large) | is_inexact).view(np.float64)


def _directed(value: Array, error: Array, rounding: int) -> Array:
    """From the nearest double to the one that another rounding mode chooses."""
    if rounding == NEAREST:
        return value
    return redirected(value.view(np.uint64), value, error, rounding).view(np.float64)


def _signed_zero(result: Array, product: Array, addend: Array, rounding: int) -> Array:
    """Terms that cancel give +0, except when rounding down."""
    if rounding != DOWN:
        return result
    cancels = (result == 0) & (np.signbit(product) != np.signbit(addend))
    return np.where(cancels, -0.0, result)


def fused_narrow(a: Array, b: Array, c: Array, rounding: int) -> Array:
    """`a * b + c` of singles, as a double that is rounded to odd."""
    product, addend = a.astype(np.float64) * b.astype(np.float64), c.astype(np.float64)
    total, error = _exact_sum(product, addend)
    return _signed_zero(_to_odd(total, error) if error.any() else total, product, addend, rounding)


def fused_single(a: Array, b: Array, c: Array) -> Array:
    """`a * b + c` of singles, rounded to the nearest single.

    Rounding twice only goes wrong for a double that lies halfway between two singles, or among
    their denormals. Those are few, and only they pay for the error.
    """
    total = a.astype(np.float64) * b.astype(np.float64) + c.astype(np.float64)
    result = total.astype(np.float32)
    doubtful = total.view(np.uint64).astype(np.uint32) & _BELOW_SINGLE == (_BELOW_SINGLE + 1) // 2
    doubtful |= (result.view(np.uint32) & 0x7FFFFFFF) - 1 < _LEAST_NORMAL_SINGLE
    if doubtful.any():
        a, b, c = (np.broadcast_to(each, result.shape)[doubtful] for each in (a, b, c))
        result[doubtful] = fused_narrow(a, b, c, NEAREST)
    return result


def fused_double(a: Array, b: Array, c: Array, rounding: int) -> Array:
    """`a * b + c` of doubles. The terms are scaled to about 1 first, so that nothing overflows."""
    (a_part, a_exponent), (b_part, b_exponent), (c_part, c_exponent) = map(np.frexp, (a, b, c))
    product_exponent = a_exponent + b_exponent
    exponent = np.maximum(product_exponent, np.where(c == 0, _NO_EXPONENT, c_exponent))
    a_part = np.ldexp(a_part, np.maximum(product_exponent - exponent, _NEGLIGIBLE))
    addend = np.ldexp(c_part, np.maximum(c_exponent - exponent, _NEGLIGIBLE))
    product, product_error = _exact_product(a_part, b_part)
    total, total_error = _exact_sum(addend, product)
    scaled, error = _exact_sum(total, _to_odd(*_exact_sum(total_error, product_error)))
    result = _signed_zero(_unscaled(scaled, error, exponent, rounding), product, addend, rounding)
    # With a zero, an infinity or a NaN among the terms, nothing is rounded.
    is_ordinary = np.isfinite(scaled) & (product != 0)
    if is_ordinary.all():
        return result
    plain = _signed_zero(product + c, product, c, rounding)
    return np.where(is_ordinary, result, plain)


def _unscaled(scaled: Array, error: Array, exponent: Array, rounding: int) -> Array:
    """`(scaled + error) * 2**exponent`. A denormal result loses further bits here."""
    result = np.ldexp(scaled, exponent)
    lost = scaled - np.ldexp(result, -exponent)
    if rounding != NEAREST:
        return _directed(result, lost + error, rounding)
    if not lost.any():
        return result
    # What looked like a tie was none if the error lies on the same side.
    was_no_tie = (np.ldexp(np.abs(lost), exponent + 1075) == 1) & (np.sign(lost) * error > 0)
    return np.where(was_no_tie, np.nextafter(result, lost * np.inf), result)


def from_integers(values: Array, to_double: bool, rounding: int) -> Array:
    """Integers as doubles: rounded for a `:df` destination, and to odd for a narrower one."""
    if values.dtype.itemsize < 8:
        return values.astype(np.float64)
    high, low = (values >> 32).astype(np.float64), (values & 0xFFFFFFFF).astype(np.float64)
    total, error = _exact_sum(high * 2.0**32, low)
    return _directed(total, error, rounding) if to_double else _to_odd(total, error)
