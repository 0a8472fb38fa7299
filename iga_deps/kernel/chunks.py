"""Searches eight bytes of text at once, which compiled code does in a few machine instructions.

A *chunk* is eight bytes read as a little-endian integer, so the first of them is the lowest. Each
function works on all eight side by side, and gathers its result in the top bit of each.
"""

from typing import Final

from mypy_extensions import i64

CHUNK_BYTES: Final = 8
_EACH_BYTE: Final = 0x0101010101010101  # times a byte, this gives a chunk of eight such bytes
_TOP_BIT: Final = 7
_LAST_BYTE: Final = 56


def _count_top_bits(chunk: i64) -> i64:
    ones = (chunk >> _TOP_BIT) & _EACH_BYTE
    return ((ones * _EACH_BYTE) >> _LAST_BYTE) & 0xFF  # the product sums them into the last byte


def _leading_zero_bytes(chunk: i64) -> i64:
    below_lowest_bit = (chunk & -chunk) - 1
    return _count_top_bits(below_lowest_bit)


def leading_run(chunk: i64, byte: i64) -> i64:
    """How many bytes at the start of a chunk equal `byte`."""
    return _leading_zero_bytes(chunk ^ (byte * _EACH_BYTE))


def first_below(chunk: i64, limit: i64) -> i64:
    """The position of the first byte that is less than `limit`, or 8."""
    borrows = (chunk - limit * _EACH_BYTE) & ~chunk
    return _leading_zero_bytes((borrows >> _TOP_BIT) & _EACH_BYTE)


def first_equal(chunk: i64, byte: i64) -> i64:
    """The position of the first byte that equals `byte`, or 8."""
    return first_below(chunk ^ (byte * _EACH_BYTE), 1)


def count_equal(chunk: i64, byte: i64) -> i64:
    differences = chunk ^ (byte * _EACH_BYTE)
    low_bits: i64 = 0x7F * _EACH_BYTE
    # The sum carries into the top bit of each byte that has one of its low bits set.
    return CHUNK_BYTES - _count_top_bits(((differences & low_bits) + low_bits) | differences)


def first_bytes(chunk: i64, count: i64) -> i64:
    """The chunk with all but its first `count` bytes cleared."""
    one: i64 = 1
    return chunk if count == CHUNK_BYTES else chunk & ((one << (8 * count)) - 1)
