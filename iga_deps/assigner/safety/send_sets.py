"""Sets of the sends that rule O3 follows. Large Python integers would take ten times as long."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.isa.bits import lowest_bit

_WORD_BITS: Final = 62
_MOST_WORDS: Final = 32
MOST_SENDS: Final = _WORD_BITS * _MOST_WORDS
_NO_WORDS: Final = vec[i64]([0] * _MOST_WORDS)


@final
@mypyc_attr(acyclic=True)
class SendSet:
    """A mutable set of the numbers below `size`. An operation visits only the words in use."""

    def __init__(self, size: i64) -> None:
        self.size: Final = size
        self.words: Final = _NO_WORDS[: size // _WORD_BITS + i64(size % _WORD_BITS != 0)]
        self.used: i64 = 0  # a bit for each word that is not zero

    def copy(self) -> "SendSet":
        copy = SendSet(self.size)
        copy.update(self)
        return copy

    def clear(self) -> None:
        while self.used:
            self._put(lowest_bit(self.used), 0)

    def assign(self, other: "SendSet") -> None:
        self.clear()
        self.update(other)

    def add(self, number: i64) -> None:
        word, one = number // _WORD_BITS, i64(1)
        self._put(word, self.words[word] | one << number % _WORD_BITS)

    def discard(self, number: i64) -> None:
        word, one = number // _WORD_BITS, i64(1)
        self._put(word, self.words[word] & ~(one << number % _WORD_BITS))

    def update(self, other: "SendSet") -> bool:
        """Add the members of `other`. True if any is new."""
        rest, words = other.used, self.words
        news: i64 = 0
        while rest:
            word = lowest_bit(rest)
            rest &= rest - 1
            news |= other.words[word] & ~words[word]
            words[word] |= other.words[word]
        self.used |= other.used
        return news != 0

    def remove(self, other: "SendSet", removed: "SendSet | None" = None) -> None:
        """Take out the members of `other`, and add those that were here to `removed`."""
        rest = self.used & other.used
        while rest:
            word = lowest_bit(rest)
            rest &= rest - 1
            shared = self.words[word] & other.words[word]
            if shared:
                self._put(word, self.words[word] ^ shared)
                if removed is not None:
                    removed._put(word, removed.words[word] | shared)

    def shares(self, one: "SendSet", other: "SendSet") -> bool:
        """Whether a member is in both of the others too."""
        rest = self.used & one.used & other.used
        while rest:
            word = lowest_bit(rest)
            rest &= rest - 1
            if self.words[word] & one.words[word] & other.words[word]:
                return True
        return False

    def remove_owners(
        self, tokens: i64, by_token: list["SendSet"], removed: "SendSet | None" = None
    ) -> None:
        while tokens and self.used:
            self.remove(by_token[lowest_bit(tokens)], removed)
            tokens &= tokens - 1

    def _put(self, word: i64, bits: i64) -> None:
        self.words[word] = bits
        self.used = self.used & ~(i64(1) << word) | i64(bits != 0) << word
