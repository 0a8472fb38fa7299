"""The meanings that take a dword apart."""

import numpy as np

from iga_deps.emulator.alu.unit import Unit
from iga_deps.emulator.registers import Array

_NOT_FOUND = np.uint32(0xFFFFFFFF)
_SWAPS = ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F))


def boolean_function(unit: Unit, *sources: Array) -> Array:
    """Bit `s0 + 2*s1 + 4*s2` of the truth table gives the result for those bits of the sources."""
    result = _from_table(unit.truth_table, sources)
    return np.full_like(sources[0], result) if isinstance(result, int) else result


def _from_table(table: int, sources: tuple[Array, ...]) -> Array | int:
    """Splits the table by its last source, so that the usual functions take few operations."""
    if not sources:
        return -table
    half = 1 << (len(sources) - 1)
    if_clear, if_set = table % (1 << half), table >> half
    result = _from_table(if_clear, sources[:-1])
    if if_clear == if_set:
        return result
    change = _from_table(if_clear ^ if_set, sources[:-1])
    change = sources[-1] if isinstance(change, int) else change & sources[-1]
    return change ^ result if if_clear else change


def rotate_left(unit: Unit, value: Array, count: Array) -> Array:
    width = unit.source_types[0].bits
    value, count = value & ((1 << width) - 1), count & (width - 1)
    rotated: Array = value << count | value >> (width - count)
    return rotated


def leading_zeros(value: Array) -> Array:
    zeros: Array = 32 - np.frexp(value.astype(np.float64))[1]
    return zeros


def first_bit_from_top(unit: Unit, value: Array) -> Array:
    """How many bits stand before the first one, or for a signed type the first unlike the sign."""
    if unit.source_types[0].is_signed:
        value = np.where(value >> 31, ~value, value)
    return np.where(value == 0, _NOT_FOUND, leading_zeros(value))


def first_bit_from_bottom(unit: Unit, value: Array) -> Array:
    return np.where(value == 0, _NOT_FOUND, np.bitwise_count(~value & (value - 1)))


def reverse(unit: Unit, value: Array) -> Array:
    for distance, mask in _SWAPS:
        value = (value & mask) << distance | (value >> distance) & mask
    return value.byteswap()


def extract(unit: Unit, width: Array, offset: Array, value: Array) -> Array:
    """The field is extended by its sign if the destination is signed."""
    width = width & 31
    value = value.astype(np.int32 if unit.dst_type.is_signed else np.uint32)
    field: Array = value >> (offset & 31) & ((1 << width) - 1)
    if unit.dst_type.is_signed:
        sign = 1 << width >> 1
        field = (field ^ sign) - sign
    return field


def insert(unit: Unit, mask: Array, field: Array, base: Array) -> Array:
    """The field is shifted to the lowest bit of the mask, which `bfi1` has made."""
    merged: Array = field << np.bitwise_count(~mask & (mask - 1)) & mask | base & ~mask
    return merged


def dot_product(unit: Unit, a: Array, b: Array) -> Array:
    """Of the four bytes of two dwords. The bytes are signed if the type of their dword is."""
    first, second = (np.int8 if each.is_signed else np.uint8 for each in unit.source_types[1:])
    products = [
        (a >> at).astype(first).astype(np.int64) * (b >> at).astype(second) for at in (0, 8, 16, 24)
    ]
    total: Array = products[0] + products[1] + products[2] + products[3]
    return total
