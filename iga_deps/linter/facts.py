"""Pending accesses, and sets of them.

A fact follows one producer along one class of paths, and no fact depends on another. So paths
join by union, and a hazard that any walk sees is real.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import EMPTY, DepSet
from iga_deps.deps.ops import Op
from iga_deps.isa.swsb import NO_PIPE
from iga_deps.linter.findings import NOBODY

NO_TOKEN: Final = -1
RETIRED: Final = -(1 << 40)  # as a stamp
CROWD: Final = 64  # above this many facts, one that others stand in for is dropped
_MOST_VARIANTS: Final = 12


@final
@mypyc_attr(acyclic=True)
class Fact:
    """Changed only while fresh from `copy`, since states share facts."""

    def __init__(self, producer: i64, op: Op, pipe: i64) -> None:
        self.producer = producer
        self.op = op
        self.reads = op.reads
        self.writes = op.writes
        # In order: its distance is its pipe's count, less its stamp, plus 1.
        self.pipe = pipe
        self.stamp: i64 = RETIRED
        self.rival: i64 = NO_PIPE  # a disputed instruction is pending in two pipes
        self.rival_stamp: i64 = RETIRED
        # Out of order.
        self.token: i64 = NO_TOKEN
        self.freed_by: i64 = 0  # tokens whose .src retires its reads (T3)
        self.late = EMPTY  # E4: may be read after .src,
        self.unproven = EMPTY  # until dummies have read these,
        self.outrun_by: i64 = 0  # or one of these tokens has had its .src
        self.given: i64 = 0
        # Which fact it was when its subroutine was entered; 0 if it arose there.
        self.origin: i64 = 0
        # The wait that has retired it, when asking whether that wait is needed.
        self.shadow: i64 = NOBODY
        self.is_part = False  # a shadow of the reads alone
        # For messages: a branch that it crossed, and the findings whose cures would retire it.
        self.via: i64 = NOBODY
        self.reads_excused: i64 = NOBODY
        self.writes_excused: i64 = NOBODY

    def copy(self) -> "Fact":
        fact = Fact(self.producer, self.op, self.pipe)
        fact.reads, fact.writes = self.reads, self.writes
        fact.stamp, fact.rival, fact.rival_stamp = self.stamp, self.rival, self.rival_stamp
        fact.token, fact.freed_by = self.token, self.freed_by
        fact.late, fact.unproven = self.late, self.unproven
        fact.outrun_by, fact.given = self.outrun_by, self.given
        fact.origin, fact.shadow, fact.via = self.origin, self.shadow, self.via
        fact.reads_excused, fact.writes_excused = self.reads_excused, self.writes_excused
        fact.is_part = self.is_part
        return fact

    def dominates(self, other: "Fact") -> bool:
        """Whether this variant of a producer stays pending wherever `other` does."""
        return (
            self.pipe == other.pipe
            and (other.is_part or not self.is_part)
            and self.stamp >= other.stamp
            and self.rival_stamp >= other.rival_stamp
            and self.reads.covers(other.reads)
            and self.writes.covers(other.writes)
            and self.late.covers(other.late)
            and self.unproven.covers(other.unproven)
            and (other.reads is EMPTY or self.freed_by & ~other.freed_by == 0)
            and (other.late is EMPTY or self.outrun_by & ~other.outrun_by == 0)
            and (other.late is EMPTY or self.given <= other.given)
            and (self.reads_excused == NOBODY or other.reads_excused != NOBODY)
            and (self.writes_excused == NOBODY or other.writes_excused != NOBODY)
        )

    def fate(self) -> tuple[int, ...]:
        """Equal for facts that the same instructions retire, and that the same rules spare."""
        op = self.op
        excused = (self.reads_excused == NOBODY) + 2 * (self.writes_excused == NOBODY)
        shape = (op.kind << 8 | (self.pipe + 2) << 5 | (self.rival + 1) << 2 | excused) << 2
        if self.pipe >= 0:
            return shape, self.stamp, self.rival_stamp, self.shadow
        lanes = (op.lanes() << 8 | op.queue() + 1) << 8 | self.token + 1
        return (
            shape | (3 if self.is_part else self.given),
            lanes,
            self.freed_by,
            self.outrun_by,
            self.shadow,
        )

    def __repr__(self) -> str:
        state = f"stamp {self.stamp}" if self.pipe >= 0 else f"token {self.token}"
        return f"<Fact of {self.producer}, {state}: reads {self.reads}, writes {self.writes}>"


@final
class Coverage:
    """The bytes that facts of each fate already stand for."""

    def __init__(self) -> None:
        self.by_fate: Final[dict[tuple[int, tuple[int, ...]], list[DepSet]]] = {}

    def add(self, fact: Fact) -> bool:
        """False if every hazard of `fact` is also one of an earlier fact."""
        parts = [fact.reads, fact.writes, fact.late]
        known = self.by_fate.setdefault((int(fact.origin), fact.fate()), parts)
        grew = known is parts
        for index in range(3):
            wider = known[index].union(parts[index])
            grew = grew or wider is not known[index]
            known[index] = wider
        return grew


def _producer(fact: Fact) -> int:
    return fact.producer


def thinned(facts: list[Fact]) -> list[Fact]:
    """Without those that later producers stand in for, so that a list stays bounded."""
    coverage = Coverage()
    kept = [fact for fact in sorted(facts, key=_producer, reverse=True) if coverage.add(fact)]
    kept.reverse()
    return kept


@final
class FactSet:
    """What may be pending at one point. It only grows."""

    def __init__(self) -> None:
        self.variants: Final[dict[int, list[Fact]]] = {}
        self.coverage: Coverage | None = None

    def facts(self) -> list[Fact]:
        return [fact for variants in self.variants.values() for fact in variants]

    def add(self, fact: Fact, visited: bool) -> bool:
        """True if `fact` is news. A crowded point is not visited again for a mere stand-in."""
        key = (int(fact.shadow + 1) << 24 | int(fact.origin)) << 22 | int(fact.producer)
        variants = self.variants.get(key)
        if variants is None:
            if visited and len(self.variants) > CROWD and not self._covers_more(fact):
                return False
            self.variants[key] = [fact]
            return True
        for position in range(len(variants)):
            if variants[position].dominates(fact):
                if fact.via == NOBODY and fact.dominates(variants[position]):
                    variants[position] = fact  # the straight path is the easier one to explain
                return False
        variants = self.variants[key] = [each for each in variants if not fact.dominates(each)]
        variants.append(fact)
        if len(variants) > _MOST_VARIANTS:
            self.variants[key] = _forgetful(variants)
        return True

    def _covers_more(self, fact: Fact) -> bool:
        coverage = self.coverage
        if coverage is None:
            coverage = self.coverage = Coverage()
            for known in self.facts():
                coverage.add(known)
        return coverage.add(fact)


def _forgetful(variants: list[Fact]) -> list[Fact]:
    """Keep only what all paths agree retires a producer. This can only add findings."""
    freed_by: i64 = -1
    outrun_by: i64 = -1
    for fact in variants:
        freed_by &= fact.freed_by
        outrun_by &= fact.outrun_by
    kept: list[Fact] = []
    for fact in variants:
        weaker = fact.copy()
        weaker.freed_by, weaker.outrun_by = freed_by, outrun_by
        if not any([each.dominates(weaker) for each in kept]):
            kept = [each for each in kept if not weaker.dominates(each)] + [weaker]
    return kept
