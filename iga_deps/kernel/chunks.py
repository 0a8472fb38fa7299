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
    if chunk == 0:  # a search mostly goes on, and then need not wait for the product
        return CHUNK_BYTES
    below_lowest_bit = (chunk & -chunk) - 1
    return _count_top_bits(below_lowest_bit)


def filled_with(byte: i64) -> i64:
    return byte * _EACH_BYTE


def _marks_below(chunk: i64, limit: i64) -> i64:
    """The first byte that is less than `limit` becomes 1, and those before it become 0."""
    borrows = (chunk - filled_with(limit)) & ~chunk
    return (borrows >> _TOP_BIT) & _EACH_BYTE


def _marks_equal(chunk: i64, byte: i64) -> i64:
    return _marks_below(chunk ^ filled_with(byte), 1)


def leading_run(chunk: i64, byte: i64) -> i64:
    """How many bytes at the start of a chunk equal `byte`."""
    return _leading_zero_bytes(chunk ^ filled_with(byte))


def first_below(chunk: i64, limit: i64) -> i64:
    """The position of the first byte that is less than `limit`, or 8."""
    return _leading_zero_bytes(_marks_below(chunk, limit))


def first_equal(chunk: i64, byte: i64) -> i64:
    """The position of the first byte that equals `byte`, or 8."""
    return _leading_zero_bytes(_marks_equal(chunk, byte))


def first_of_three(chunk: i64, one: i64, two: i64, three: i64) -> i64:
    """The position of the first byte that equals any of these, or 8."""
    marks = _marks_equal(chunk, one) | _marks_equal(chunk, two) | _marks_equal(chunk, three)
    return _leading_zero_bytes(marks)


def count_equal(chunk: i64, byte: i64) -> i64:
    differences = chunk ^ filled_with(byte)
    low_bits = filled_with(0x7F)
    # The sum carries into the top bit of each byte that has one of its low bits set.
    return CHUNK_BYTES - _count_top_bits(((differences & low_bits) + low_bits) | differences)


def first_bytes(chunk: i64, count: i64) -> i64:
    """The chunk with all but its first `count` bytes cleared."""
    one: i64 = 1
    return chunk if count == CHUNK_BYTES else chunk & ((one << (8 * count)) - 1)
