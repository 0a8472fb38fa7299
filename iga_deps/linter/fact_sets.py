"""What may be pending at one point, kept bounded however much goes unwaited."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.linter.facts import Fact
from iga_deps.linter.findings import NOBODY

CROWD: Final = 64  # above this many facts, one that others stand in for is dropped
_MOST_VARIANTS: Final = 12
_BUCKETS: Final = 256
_NONE: Final = -1
_EMPTY_BUCKETS: Final = vec[i64]([_NONE] * _BUCKETS)


@final
@mypyc_attr(acyclic=True)
class _Covered:
    def __init__(self, fact: Fact, other: "_Covered | None") -> None:
        self.fact: Final = fact
        self.other: Final = other  # with the same hash
        self.reads, self.writes, self.late = fact.reads, fact.writes, fact.late


@final
class Coverage:
    """The bytes that facts of each fate already stand for."""

    def __init__(self) -> None:
        self.by_hash: Final[dict[int, _Covered]] = {}

    def add(self, fact: Fact) -> bool:
        """False if every hazard of `fact` is also one of an earlier fact."""
        key: int = fact.fate_hash() ^ fact.origin
        first = known = self.by_hash.get(key)
        while known is not None:
            if known.fact.origin == fact.origin and known.fact.shares_fate(fact):
                reads, writes, late = known.reads, known.writes, known.late
                known.reads, known.writes = reads.union(fact.reads), writes.union(fact.writes)
                known.late = late.union(fact.late)
                return not (known.reads is reads and known.writes is writes and known.late is late)
            known = known.other
        self.by_hash[key] = _Covered(fact, first)
        return True


def _producer(fact: Fact) -> int:
    return fact.producer


def thinned(facts: list[Fact]) -> list[Fact]:
    """Without those that later producers stand in for."""
    coverage = Coverage()
    kept = [fact for fact in sorted(facts, key=_producer, reverse=True) if coverage.add(fact)]
    kept.reverse()
    return kept


@final
@mypyc_attr(acyclic=True)
class FactSet:
    """It only grows."""

    def __init__(self) -> None:
        self.facts: list[Fact] = []
        self.coverage: Coverage | None = None

    def covers_more(self, fact: Fact) -> bool:
        coverage = self.coverage
        if coverage is None:
            coverage = self.coverage = Coverage()
            for known in self.facts:
                coverage.add(known)
        return coverage.add(fact)


@final
class Merger:
    """Adds facts to a set. It indexes the set each time, so that no set needs its own table."""

    def __init__(self) -> None:
        self.facts: list[Fact] = []
        self.latest: Final = _EMPTY_BUCKETS[:]  # the last place in each bucket
        self.earlier = vec[i64]()  # for each place, the one before in its bucket
        self.replaced: Final[set[int]] = set()

    def merge(self, known: FactSet, incoming: list[Fact], visited: bool) -> bool:
        """True if there is news. A crowded point is not visited again for a mere stand-in."""
        if not known.facts:
            known.facts = incoming
            return len(incoming) > 0
        facts = self.facts = known.facts
        for place in range(len(facts)):
            self._index(place)
        crowd: i64 = CROWD if visited else 4 * CROWD
        grew = False
        for fact in incoming:
            variants = self._compare(fact)
            if variants == 0 and len(facts) > crowd and not known.covers_more(fact):
                continue
            if variants >= 0:
                self._add(fact if variants < _MOST_VARIANTS else self._weakened(fact))
                grew = True
        for fact in facts:
            self.latest[_bucket(fact)] = _NONE
        if self.replaced:
            known.facts = [fact for place, fact in enumerate(facts) if place not in self.replaced]
            self.replaced.clear()
        return grew

    def _index(self, place: i64) -> None:
        if place == len(self.earlier):
            self.earlier = append(self.earlier, _NONE)
        bucket = _bucket(self.facts[place])
        self.earlier[place] = self.latest[bucket]
        self.latest[bucket] = place

    def _variant(self, fact: Fact, place: i64) -> i64:
        """From `place` on down its bucket, the first variant of the same producer."""
        while place != _NONE:
            other = self.facts[place]
            same_role = other.shadow == fact.shadow and other.origin == fact.origin
            if other.producer == fact.producer and same_role:
                break
            place = self.earlier[place]
        return place

    def _compare(self, fact: Fact) -> i64:
        """How many variants of `fact` there are, or -1 if one of them makes it no news."""
        count: i64 = 0
        place = self._variant(fact, self.latest[_bucket(fact)])
        while place != _NONE:
            other = self.facts[place]
            if other is fact:
                return -1
            if other.dominates(fact):
                if fact.via == NOBODY and other.via != NOBODY and fact.dominates(other):
                    self.facts[place] = fact  # the straight path is the easier one to explain
                return -1
            count += 1
            place = self._variant(fact, self.earlier[place])
        return count

    def _add(self, fact: Fact) -> None:
        place = self._variant(fact, self.latest[_bucket(fact)])
        while place != _NONE:
            if fact.dominates(self.facts[place]):
                self.replaced.add(place)
            place = self._variant(fact, self.earlier[place])
        self.facts.append(fact)
        self._index(len(self.facts) - 1)

    def _weakened(self, fact: Fact) -> Fact:
        """With only what all paths agree retires its producer. This can only add findings."""
        weaker = fact.copy()
        place = self._variant(fact, self.latest[_bucket(fact)])
        while place != _NONE:
            weaker.freed_by &= self.facts[place].freed_by
            weaker.outrun_by &= self.facts[place].outrun_by
            place = self._variant(fact, self.earlier[place])
        return weaker


def _bucket(fact: Fact) -> i64:
    return (fact.producer + 37 * fact.origin + 11 * (fact.shadow >> 6)) & _BUCKETS - 1
