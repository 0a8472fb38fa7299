"""Remembers what a word parsed to. Most words of a kernel repeat, and few whole lines do."""

from typing import Final, final

from librt.strings import read_i64_le
from mypy_extensions import i64, mypyc_attr

_LONGEST: Final = 40
_MIX: Final = 0x2545F4914F6CDD1D


@final
@mypyc_attr(acyclic=True)
class _Entry:
    def __init__(self, padded: bytes, size: i64, value: object) -> None:
        self.padded: Final = padded
        self.size: Final = size
        self.value: Final = value


def _chunk(data: bytes, position: i64, end: i64) -> i64:
    """Up to eight bytes as one integer."""
    chunk = read_i64_le(data, position)
    left = end - position
    one: i64 = 1
    return chunk if left >= 8 else chunk & (one << 8 * left) - 1


@final
class WordCache:
    """A word has one slot and evicts whatever is there. So the cache is bounded, a look-up
    allocates nothing, and threads can share it: a slot changes in one step.
    """

    def __init__(self, bits: i64) -> None:
        self.last: Final[i64] = (1 << bits) - 1
        self.entries: Final[list[_Entry | None]] = [None] * (1 << bits)

    def get(self, data: bytes, start: i64, end: i64) -> object:
        if end - start > _LONGEST or end + 8 > len(data):
            return None
        entry = self.entries[self._slot(data, start, end)]
        if entry is None or entry.size != end - start:
            return None
        position = start
        while position < end:
            if _chunk(data, position, end) != _chunk(entry.padded, position - start, entry.size):
                return None
            position += 8
        return entry.value

    def put(self, data: bytes, start: i64, end: i64, value: object) -> None:
        if end - start <= _LONGEST and end + 8 <= len(data):
            entry = _Entry(data[start : end + 8], end - start, value)
            self.entries[self._slot(data, start, end)] = entry

    def _slot(self, data: bytes, start: i64, end: i64) -> i64:
        mixed: i64 = 0
        while start < end:
            mixed = (mixed ^ _chunk(data, start, end)) * _MIX
            mixed ^= mixed >> 29
            start += 8
        return mixed * _MIX >> 44 & self.last
