"""Suggests a token for an instruction that sets none."""

from bisect import bisect_left, insort
from typing import Final, final

from iga_deps.deps.subject import Subject
from iga_deps.isa.swsb import DST, SRC

_FAR: Final = 1 << 30


@final
class SpareTokens:
    """Any token is safe, since setting it waits for its owner.

    The one whose other uses are farthest away in the text is likely to wait least.
    """

    def __init__(self, subject: Subject) -> None:
        self.subject: Final = subject
        self.chosen: Final[dict[int, int]] = {}
        # For each token, the instructions that set it, and those that wait for it.
        self.setters: list[list[int]] = []
        self.waiters: list[list[int]] = []

    def near(self, index: int) -> int:
        if not self.setters:
            self._index()
        if index not in self.chosen:
            scores = [self._score(token, index) for token in range(len(self.setters))]
            token = self.chosen[index] = scores.index(max(scores))
            insort(self.setters[token], index)
        return self.chosen[index]

    def _index(self) -> None:
        subject = self.subject
        tokens = int(subject.target.tokens)
        self.setters = [[] for _ in range(tokens)]
        self.waiters = [[] for _ in range(tokens)]
        for index in range(len(subject.instructions)):
            swsb = subject.swsb(index)
            if swsb.token < subject.target.tokens and subject.sets_token(index):
                self.setters[swsb.token].append(index)
            elif swsb.token < subject.target.tokens and swsb.use in (SRC, DST):
                self.waiters[swsb.token].append(index)

    def _score(self, token: int, index: int) -> int:
        set_before, set_after = _neighbours(self.setters[token], index)
        waited_before, waited_after = _neighbours(self.waiters[token], index)
        # If the token is free here and yet a wait for it follows, the author meant this token.
        if waited_after < set_after and waited_before <= set_before:
            return 2 * _FAR - waited_after
        return min(set_before, set_after)


def _neighbours(places: list[int], index: int) -> tuple[int, int]:
    """How far the nearest place is, before `index` and after it."""
    position = bisect_left(places, index)
    before = index - places[position - 1] if position else _FAR
    return before, places[position] - index if position < len(places) else _FAR
