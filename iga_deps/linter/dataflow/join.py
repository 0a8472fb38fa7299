"""The join of the linter's dataflow.

State: the set of facts that may be pending at a point.
Join: union, less the facts that another variant of the same producer dominates. So a hazard
that any walk sees lies on a real path.
Transfer: see pending.py.

Where much goes unwaited, two fallbacks keep a set small. *Thinning* drops a fact whose bytes are
covered by others that behave like it. *Weakening* merges the variants of one producer.
"""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.subject import NOBODY
from iga_deps.linter.dataflow.facts import Fact
from iga_deps.linter.limits import Limits

_BUCKETS: Final = 256
_NONE: Final = -1
_EMPTY_BUCKETS: Final = vec[i64]([_NONE] * _BUCKETS)


@final
@mypyc_attr(acyclic=True)
class _Covered:
    def __init__(self, fact: Fact, other: "_Covered | None") -> None:
        self.fact: Final = fact
        self.other: Final = other  # with the same hash
        self.reads, self.writes = fact.reads, fact.writes


@final
class Coverage:
    """For each way in which facts behave, the bytes that those added so far cover."""

    def __init__(self) -> None:
        self.by_hash: Final[dict[int, _Covered]] = {}

    def add(self, fact: Fact) -> bool:
        """False if every hazard of `fact` is also one of an earlier fact."""
        key: int = fact.behaviour_hash() ^ fact.origin
        first = known = self.by_hash.get(key)
        while known is not None:
            if known.fact.origin == fact.origin and known.fact.behaves_like(fact):
                reads, writes = known.reads, known.writes
                known.reads, known.writes = reads.union(fact.reads), writes.union(fact.writes)
                return known.reads is not reads or known.writes is not writes
            known = known.other
        self.by_hash[key] = _Covered(fact, first)
        return True


def _producer(fact: Fact) -> int:
    return fact.producer


def thinned(facts: list[Fact]) -> list[Fact]:
    """Without the facts that later producers cover."""
    coverage = Coverage()
    kept = [fact for fact in sorted(facts, key=_producer, reverse=True) if coverage.add(fact)]
    kept.reverse()
    return kept


@final
@mypyc_attr(acyclic=True)
class FactSet:
    """The state at one point. It only grows."""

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
    """Joins facts into a set. It indexes the set each time, so that no set needs its own table."""

    def __init__(self, limits: Limits) -> None:
        self.limits: Final = limits
        self.facts: list[Fact] = []
        self.latest: Final = _EMPTY_BUCKETS[:]  # the last place in each bucket
        self.earlier = vec[i64]()  # for each place, the one before in its bucket
        self.replaced: Final[set[int]] = set()

    def merge(self, known: FactSet, incoming: list[Fact], visited: bool) -> bool:
        """True if the set grew. Growth costs more at a `visited` point, so that thins sooner."""
        if not known.facts:
            known.facts = incoming
            return len(incoming) > 0
        facts = self.facts = known.facts
        for place in range(len(facts)):
            self._index(place)
        most = self.limits.facts * (1 if visited else 4)
        grew = False
        for fact in incoming:
            variants = self._count_variants(fact)
            if variants == 0 and len(facts) > most and not known.covers_more(fact):
                continue
            if variants >= 0:
                self._add(fact if variants < self.limits.variants else self._weakened(fact))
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
        """The first variant of `fact` from `place` on down its bucket."""
        while place != _NONE and not self.facts[place].is_variant_of(fact):
            place = self.earlier[place]
        return place

    def _count_variants(self, fact: Fact) -> i64:
        """Gives -1 if one of them dominates `fact`."""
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
        """A variant that is retired only by what retires the producer on all paths."""
        weaker = fact.copy()
        place = self._variant(fact, self.latest[_bucket(fact)])
        while place != _NONE:
            other = self.facts[place]
            weaker.freed_by_src &= other.freed_by_src
            weaker.freed_by_dst &= other.freed_by_dst
            weaker.awaits_dummies = weaker.awaits_dummies.union(other.awaits_dummies)
            weaker.mask_has_changed = weaker.mask_has_changed or other.mask_has_changed
            place = self._variant(fact, self.earlier[place])
        return weaker


def _bucket(fact: Fact) -> i64:
    return (fact.producer + 37 * fact.origin + 11 * (fact.retired_by >> 6)) & _BUCKETS - 1
