"""Remembers what a word parsed to. Most words repeat, even where their statements do not.

A *word* is a run of up to 31 bytes between blanks, such as `r10.0<1;1,0>:f`. It is held as four
chunks of eight bytes, so that looking it up makes no object.
"""

from typing import Final, final

from librt.strings import read_i64_le
from mypy_extensions import i64, mypyc_attr

from iga_deps.kernel.chunks import first_below, first_bytes
from iga_deps.text.scanner import SPACE, Scanner

_LONGEST: Final = 32
_MIX: Final = 0x2545F4914F6CDD1D  # an odd multiplier, which spreads each byte over the higher bits

# The length of a word, and its four chunks. All are 0 if it is too long.
_Word = tuple[i64, i64, i64, i64, i64]


def _word_at(data: bytes, start: i64) -> _Word:
    if start + _LONGEST > len(data):
        return 0, 0, 0, 0, 0
    size, first = _visible(read_i64_le(data, start))
    if size < 8:
        return size, first, 0, 0, 0
    size, second = _visible(read_i64_le(data, start + 8))
    if size < 8:
        return 8 + size, first, second, 0, 0
    size, third = _visible(read_i64_le(data, start + 16))
    if size < 8:
        return 16 + size, first, second, third, 0
    size, fourth = _visible(read_i64_le(data, start + 24))
    if size < 8:
        return 24 + size, first, second, third, fourth
    return 0, 0, 0, 0, 0


def _visible(chunk: i64) -> tuple[i64, i64]:
    """How many of eight bytes come before a blank or a line end, and those bytes."""
    size = first_below(chunk, SPACE + 1)
    return size, first_bytes(chunk, size)


@final
@mypyc_attr(acyclic=True)
class _Entry:
    def __init__(self, word: _Word, value: object) -> None:
        self.first: Final = word[1]
        self.second: Final = word[2]
        self.third: Final = word[3]
        self.fourth: Final = word[4]
        self.value: Final = value


@final
class WordCache:
    """A hash table with `2 ** bits` slots, in which a new word evicts whatever has its slot.

    So it never grows, and threads can share it, since a slot changes in one step.
    """

    def __init__(self, bits: i64) -> None:
        self.shift: Final = 64 - bits
        self.last: Final[i64] = (1 << bits) - 1
        self.entries: Final[list[_Entry | None]] = [None] * (1 << bits)

    def take(self, scanner: Scanner) -> object:
        """What the word at the cursor parsed to, or None. The cursor moves past a known word."""
        word = _word_at(scanner.data, scanner.position)
        entry = self.entries[self._slot(word)]
        if entry is None or entry.first != word[1] or entry.second != word[2]:
            return None
        if entry.third != word[3] or entry.fourth != word[4]:
            return None
        scanner.position += word[0]
        return entry.value

    def put(self, scanner: Scanner, start: i64, value: object) -> None:
        """Remember what lies between `start` and the cursor, if that is one whole word."""
        word = _word_at(scanner.data, start)
        if word[0] and start + word[0] == scanner.position:
            self.entries[self._slot(word)] = _Entry(word, value)

    def _slot(self, word: _Word) -> i64:
        mixed = ((word[1] * _MIX + word[2]) * _MIX + word[3] + word[4]) * _MIX
        return (mixed >> self.shift) & self.last  # only the top bits depend on every byte
