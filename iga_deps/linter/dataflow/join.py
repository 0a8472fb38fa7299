"""The join of the linter's dataflow.

The state at the top of a block is the set of facts that may be pending there. Where paths meet,
their sets are united, so every hazard that the linter finds lies on a real path. One producer can
then have several facts, its *variants*. A variant that another one dominates is left out.

Where much goes unwaited, two fallbacks keep a set small, and neither hides a mistake.

- *Thinning* drops a fact if others that behave like it cover its bytes. The same instructions are
  reported, though perhaps with another producer.
- *Weakening* makes a fact harder to retire, so that it dominates more variants. That can add
  findings.
"""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.instructions.wait_ids import index_of_wait
from iga_deps.deps.subject import NOBODY
from iga_deps.linter.dataflow.facts import Fact, token_bit
from iga_deps.linter.limits import Limits

_BUCKETS: Final = 256  # a power of two
_END: Final = -1  # of the chain of a bucket
_DOMINATED: Final = -1
_EMPTY_BUCKETS: Final = vec[i64]([_END] * _BUCKETS)


@final
@mypyc_attr(acyclic=True)
class _Group:
    """The bytes of some facts that behave like `fact`."""

    def __init__(self, fact: Fact, following: "_Group | None") -> None:
        self.fact: Final = fact
        self.following: Final = following  # another group with the same hash
        self.reads = fact.reads
        self.writes = fact.writes


@final
class Coverage:
    """For each way in which facts behave, the bytes that the facts added so far cover."""

    def __init__(self) -> None:
        self._groups: Final[dict[int, _Group]] = {}

    def add(self, fact: Fact) -> bool:
        """Returns False if every hazard of `fact` is also a hazard of an earlier fact."""
        key: int = fact.behaviour_hash() ^ fact.stand_in
        first = group = self._groups.get(key)
        while group is not None:
            if group.fact.stand_in == fact.stand_in and group.fact.behaves_like(fact):
                reads, writes = group.reads, group.writes
                group.reads, group.writes = reads.union(fact.reads), writes.union(fact.writes)
                return group.reads is not reads or group.writes is not writes
            group = group.following
        self._groups[key] = _Group(fact, first)
        return True


def _producer(fact: Fact) -> int:
    return fact.producer


def thinned(facts: list[Fact]) -> list[Fact]:
    """Leaves out the facts that those of later producers cover."""
    coverage = Coverage()
    kept = [fact for fact in sorted(facts, key=_producer, reverse=True) if coverage.add(fact)]
    kept.reverse()
    return kept


def with_only_its_own_token(fact: Fact) -> Fact:
    """The weakest variant of `fact`, whose reads no later instruction of its queue retires (T3)."""
    own = fact.freed_by_src & token_bit(fact.token)
    if fact.freed_by_src == own and not fact.freed_by_dst:
        return fact
    weakest = fact.copy()
    weakest.freed_by_src, weakest.freed_by_dst = own, 0
    return weakest


@final
@mypyc_attr(acyclic=True)
class _Table:
    """A hash table of the positions in a list of facts, chained by bucket."""

    def __init__(self) -> None:
        self.last_in_bucket: Final = _EMPTY_BUCKETS[:]
        self.previous_in_bucket = vec[i64]()
        self._count: i64 = 0

    def update(self, facts: list[Fact]) -> None:
        """Enters the facts that have been appended to the list since the last call."""
        for position in range(self._count, len(facts)):
            if position == len(self.previous_in_bucket):
                self.previous_in_bucket = append(self.previous_in_bucket, _END)
            bucket = _bucket(facts[position])
            self.previous_in_bucket[position] = self.last_in_bucket[bucket]
            self.last_in_bucket[bucket] = position
        self._count = len(facts)

    def clear(self, facts: list[Fact]) -> None:
        for fact in facts:
            self.last_in_bucket[_bucket(fact)] = _END
        self._count = 0


@final
@mypyc_attr(acyclic=True)
class FactSet:
    """The state at the top of one block. It only grows."""

    def __init__(self) -> None:
        self.facts: list[Fact] = []
        self.walked: i64 = 0  # the block has been walked with this many of the first facts
        self.table: _Table | None = None  # only a large set keeps one
        self._coverage: Coverage | None = None  # only a set that is thinned needs one

    def would_cover_more_with(self, fact: Fact) -> bool:
        """If so, the caller has to add `fact`, whose bytes now count as covered."""
        coverage = self._coverage
        if coverage is None:
            coverage = self._coverage = Coverage()
            for known in self.facts:
                coverage.add(known)
        return coverage.add(fact)


@final
class Merger:
    """Joins facts into a set.

    To find the variants of a fact, it needs a hash table of the set. For a small set it fills one
    anew for each join, which is cheaper than a table in every set. A large set keeps its own.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits: Final = limits
        self._facts: list[Fact] = []
        self._shared_table: Final = _Table()
        self._table = self._shared_table
        self._dominated: Final[set[int]] = set()

    def merge(self, known: FactSet, incoming: list[Fact], is_visited: bool) -> bool:
        """Returns whether the set grew.

        A block that `is_visited` has to be walked again if its set grows, so it is thinned sooner.
        """
        if not known.facts:
            known.facts = incoming
            return len(incoming) > 0
        facts = self._facts = known.facts
        if known.table is None and len(facts) > self._limits.facts:
            known.table = _Table()
        table = self._table = known.table or self._shared_table
        table.update(facts)
        most = self._limits.facts if is_visited else 4 * self._limits.facts
        grew = False
        for fact in incoming:
            variants = self._count_variants(fact)
            if variants == _DOMINATED:
                continue
            if variants == 0 and len(facts) > most and not known.would_cover_more_with(fact):
                continue
            self._add(fact if variants < self._limits.variants else self._weakened(fact))
            grew = True
        if known.table is None or self._dominated:
            table.clear(facts)
        if self._dominated:
            known.walked -= len([n for n in self._dominated if n < known.walked])
            known.facts = [fact for n, fact in enumerate(facts) if n not in self._dominated]
            self._dominated.clear()
        return grew

    def _first_variant(self, fact: Fact) -> i64:
        return self._variant_from(fact, self._table.last_in_bucket[_bucket(fact)])

    def _next_variant(self, fact: Fact, position: i64) -> i64:
        return self._variant_from(fact, self._table.previous_in_bucket[position])

    def _variant_from(self, fact: Fact, position: i64) -> i64:
        while position != _END and not self._facts[position].is_variant_of(fact):
            position = self._table.previous_in_bucket[position]
        return position

    def _count_variants(self, fact: Fact) -> i64:
        """How many variants of `fact` the set has, or `_DOMINATED` if one of them dominates it."""
        count: i64 = 0
        position = self._first_variant(fact)
        while position != _END:
            other = self._facts[position]
            if other is fact:
                return _DOMINATED
            if other.dominates(fact):
                if fact.via == NOBODY and other.via != NOBODY and fact.dominates(other):
                    self._facts[position] = fact  # a path without a branch is easier to explain
                return _DOMINATED
            count += 1
            position = self._next_variant(fact, position)
        return count

    def _add(self, fact: Fact) -> None:
        position = self._first_variant(fact)
        while position != _END:
            if fact.dominates(self._facts[position]):
                self._dominated.add(position)
            position = self._next_variant(fact, position)
        self._facts.append(fact)
        self._table.update(self._facts)

    def _weakened(self, fact: Fact) -> Fact:
        """A variant that only those waits retire which would retire all the variants."""
        weaker = fact.copy()
        position = self._first_variant(fact)
        while position != _END:
            other = self._facts[position]
            weaker.freed_by_src &= other.freed_by_src
            weaker.freed_by_dst &= other.freed_by_dst
            weaker.awaits_dummies = weaker.awaits_dummies.union(other.awaits_dummies)
            position = self._next_variant(fact, position)
        return weaker


def _bucket(fact: Fact) -> i64:
    """All variants of a fact fall into one bucket."""
    mixed = fact.producer + 37 * fact.stand_in + 11 * index_of_wait(fact.retired_by)
    return mixed & (_BUCKETS - 1)
