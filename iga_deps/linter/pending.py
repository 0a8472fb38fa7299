"""What is pending on the path at hand, and how waits retire it.

A hazard is an access to bytes that a pending producer writes, or a write to bytes that it
reads. A kernel is *safe* at a level if no path from an entry has one. This says nothing about
the order of memory accesses, about what an indirect operand really touches, or about code
behind a register target.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.deps.depset import EMPTY, DepSet
from iga_deps.deps.ops import FENCE, SEND, SPECIAL, Op, probably_runs, surely_runs
from iga_deps.deps.payloads import grfs_given
from iga_deps.isa.swsb import ALL, INT, NO_PIPE, PIPES
from iga_deps.linter.fact_sets import CROWD, thinned
from iga_deps.linter.facts import RETIRED, Fact, token_bit
from iga_deps.linter.findings import NOBODY
from iga_deps.linter.hazards import Hazards
from iga_deps.linter.uses import WaitUses


@final
class Pending:
    """With `uses`, a retired fact lives on as a shadow of the wait that retired it."""

    def __init__(self, hazards: Hazards, windows: vec[i64], uses: WaitUses | None) -> None:
        self.hazards: Final = hazards
        self.windows: Final = windows
        self.uses: Final = uses
        self.looks_near: Final = uses is not None and uses.looks_near
        self.counts: Final = vec[i64]([0] * PIPES)
        self.in_order: list[Fact] = []
        self.owners: list[Fact] = []
        self.most_owners: i64 = CROWD
        self.most_in_order: i64 = CROWD
        self.has_thinned = False
        # Whether a send still counts once it has nothing left to read or write (O3, T6).
        self.keeps_sends: Final = uses is not None or hazards.counts_owners

    def load(self, facts: list[Fact]) -> None:
        uses = self.uses
        if uses is not None and not self.looks_near:
            facts = [fact for fact in facts if not uses.is_spent(fact)]
        self.in_order = [fact for fact in facts if fact.pipe >= 0]
        self.owners = [fact for fact in facts if fact.pipe < 0]
        for pipe in range(PIPES):
            self.counts[pipe] = 0
        if len(self.in_order) > CROWD:
            self.in_order = thinned(self._without_old_shadows(self.in_order))
        self.most_in_order = 2 * len(self.in_order) + CROWD
        self.most_owners = CROWD
        self._thin_owners()

    def _thin_owners(self) -> None:
        if len(self.owners) > self.most_owners:
            self.owners = thinned(self._without_old_shadows(self.owners))
            self.most_owners = 2 * len(self.owners) + CROWD
            self.has_thinned = True

    def _without_old_shadows(self, facts: list[Fact]) -> list[Fact]:
        """Shadows never stand in for each other, so their number needs a bound of its own."""
        uses = self.uses
        if uses is None or self.looks_near:
            return facts
        waits = sorted({int(fact.shadow) for fact in facts if not uses.is_spent(fact)})
        oldest = waits[-CROWD] if len(waits) > CROWD else NOBODY
        for fact in facts:
            if NOBODY < fact.shadow < oldest:
                uses.give_up(fact)
        return [f for f in facts if not uses.is_spent(f) and not NOBODY < f.shadow < oldest]

    def drop_spent_shadows(self, index: i64) -> None:
        uses = self.uses
        if uses is not None and uses.has_news:
            uses.has_news = False
            oldest = uses.oldest_near(index)
            _drop_shadows(self.in_order, oldest)
            _drop_shadows(self.owners, oldest)

    def leave(self, branch: i64, keeps_in_order: bool) -> list[Fact]:
        """The facts as the next block sees them. `branch` is the one taken, or `NOBODY`."""
        facts: list[Fact] = []
        for fact in self.in_order if keeps_in_order else []:
            if fact.shadow == NOBODY or not self.looks_near:
                facts.append(self._rebased(fact, branch))
        for fact in self.owners:
            if fact.shadow == NOBODY or not self.looks_near:
                stays = branch == NOBODY or fact.via != NOBODY
                facts.append(fact if stays else self._rebased(fact, branch))
        return facts

    def near_shadows(self, index: i64) -> list[Fact]:
        """What `leave` holds back, as instruction `index` sees it."""
        oldest = NOBODY if self.uses is None else self.uses.oldest_near(index)
        shadows = [fact for fact in self.in_order + self.owners if fact.shadow > oldest]
        return [self._rebased(fact, NOBODY) for fact in shadows]

    def _rebased(self, fact: Fact, branch: i64) -> Fact:
        moved = fact.copy()
        if fact.via == NOBODY:  # the first branch on a path says the most about it
            moved.via = branch
        if fact.stamp != RETIRED:
            moved.stamp -= self.counts[fact.pipe]
        if fact.rival_stamp != RETIRED:
            moved.rival_stamp -= self.counts[fact.rival]
        return moved

    def distance(self, fact: Fact) -> i64:
        """For a disputed instruction, the smaller of its two."""
        distance = self.counts[fact.pipe] - fact.stamp + 1
        if fact.rival == NO_PIPE:
            return distance
        return min(distance, self.counts[fact.rival] - fact.rival_stamp + 1)

    # In-order pipes

    def count(self, pipe: i64) -> None:
        """One more instruction has issued in `pipe`, which ages the others (D2)."""
        self.counts[pipe] += 1
        if self.in_order:
            self.retire(pipe, self.windows[pipe] + 1, NOBODY)

    def retire(self, pipe: i64, distance: i64, wait: i64) -> None:
        """D1. `wait` names the wait, or is `NOBODY` for the mere passing of instructions."""
        facts = self.in_order
        is_idle = wait != NOBODY and self.uses is not None and not self._reaches_any(pipe, distance)
        kept: i64 = 0
        count: i64 = len(facts)
        for position in range(count):
            fact = facts[position]
            if self._reaches(fact, pipe, distance):
                rest = self._after_distance(fact, pipe, distance, wait, is_idle)
                if rest is None:
                    continue
                facts[kept] = rest
            elif kept < position:
                facts[kept] = fact
            kept += 1
        while kept < count:  # only those: a half-retired fact may have been appended
            count -= 1
            facts.pop(count)

    def _reaches(self, fact: Fact, pipe: i64, distance: i64) -> bool:
        if fact.rival == NO_PIPE:
            named = fact.pipe == pipe or pipe == ALL
            return named and self.counts[fact.pipe] - fact.stamp + 1 >= distance
        return self._is_past(fact.pipe, fact.stamp, pipe, distance) or self._is_past(
            fact.rival, fact.rival_stamp, pipe, distance
        )

    def _is_past(self, own: i64, stamp: i64, pipe: i64, distance: i64) -> bool:
        named = own == pipe or pipe == ALL
        return named and stamp != RETIRED and self.counts[own] - stamp + 1 >= distance

    def _reaches_any(self, pipe: i64, distance: i64) -> bool:
        for fact in self.in_order:
            if fact.shadow == NOBODY and self._reaches(fact, pipe, distance):
                return True
        return False

    def _after_distance(
        self, fact: Fact, pipe: i64, distance: i64, wait: i64, is_idle: bool
    ) -> Fact | None:
        left: Fact | None = None
        if fact.rival != NO_PIPE:
            half = fact.copy()
            if self._is_past(fact.pipe, fact.stamp, pipe, distance):
                half.stamp = RETIRED
            if self._is_past(fact.rival, fact.rival_stamp, pipe, distance):
                half.rival_stamp = RETIRED
            left = None if half.stamp == half.rival_stamp == RETIRED else half
        uses = self.uses
        if uses is None or wait == NOBODY:
            return left
        if left is not None and fact.shadow == NOBODY:
            self.in_order.append(left)
        return uses.shadow_of(fact, wait, is_idle)

    # Tokens

    def wait(self, src: i64, dst: i64, wait: i64) -> None:
        """T1. A wait for `.dst` is one for `.src` too."""
        if not self._concerns_any(src | dst):
            return
        uses = self.uses
        rests = [_after_wait(fact, src | dst, dst, self.keeps_sends) for fact in self.owners]
        owners: list[Fact] = []
        is_idle = uses is not None and self._changes_nothing(rests)
        for position in range(len(rests)):
            fact, rest = self.owners[position], rests[position]
            if uses is not None and rest is not fact:
                shadow = uses.shadow_of(_retired_part(fact, rest), wait, is_idle)
                if shadow is not None:
                    owners.append(shadow)
            if rest is not None:
                owners.append(rest)
        self.owners = owners

    def _concerns_any(self, tokens: i64) -> bool:
        for fact in self.owners:
            if tokens & (token_bit(fact.token) | fact.freed_by | fact.outrun_by):
                return True
        return False

    def _changes_nothing(self, rests: list[Fact | None]) -> bool:
        for position in range(len(rests)):
            fact = self.owners[position]
            if fact.shadow == NOBODY and rests[position] is not fact:
                return False
        return True

    def claim(self, token: i64, lanes: i64) -> None:
        """T2, as it holds for the instructions after the one that sets `token`."""
        bit: i64 = 1 << token
        if not self._concerns_any(bit):
            return
        owners: list[Fact] = []
        strict = self.hazards.strict
        stayers = (
            [f for f in self.owners if f.token == token and not surely_runs(lanes, f.op.lanes())]
            if strict
            else []
        )
        for fact in self.owners:
            rest: Fact | None = fact
            if not stayers or self._is_claimed(fact, token, lanes):
                rest = _after_wait(fact, bit, bit, self.keeps_sends)
            if rest is not None:
                owners.append(rest)
        self.owners = owners

    def _is_claimed(self, fact: Fact, token: i64, lanes: i64) -> bool:
        """Where only some owners are retired: whether `fact` is one, or is queued before one."""
        if fact.token == token:
            return surely_runs(lanes, fact.op.lanes())
        for owner in self.owners:
            if owner.token == token and surely_runs(lanes, owner.op.lanes()):
                if (
                    surely_runs(owner.op.lanes(), fact.op.lanes())
                    and owner.op.queue() == fact.op.queue()
                ):
                    return True
        return False

    def follow(self, op: Op, token: i64) -> None:
        """`op` joins its queue and its class behind the pending owners (T3, E4)."""
        bit = token_bit(token)
        message = op.message
        given = grfs_given(message) if message is not None else 0
        lanes = op.lanes()
        owners = self.owners
        for position in range(len(owners)):
            fact = owners[position]
            if fact.reads is EMPTY and fact.late is EMPTY:
                continue
            earlier = fact.op.lanes()
            runs = (
                surely_runs(lanes, earlier)
                if self.hazards.strict
                else probably_runs(lanes, earlier)
            )
            frees = runs and self.hazards.in_one_queue(fact.op, op) and bit & ~fact.freed_by != 0
            passes = (
                runs and given > 0 and fact.late is not EMPTY and fact.op.kind & op.kind & SEND != 0
            )
            if frees or passes:
                fact = owners[position] = fact.copy()
                fact.freed_by |= bit if frees else 0
                if passes:
                    fact.given = min(fact.given + given, 2)
                    fact.outrun_by |= bit if fact.given == 2 else 0

    def add_in_order(self, fact: Fact) -> None:
        self.in_order.append(fact)
        if len(self.in_order) > self.most_in_order:  # uncounted instructions do not age
            self.in_order = thinned(self.in_order)
            self.most_in_order = 2 * len(self.in_order) + CROWD

    def add_owner(self, fact: Fact) -> None:
        self.owners.append(fact)
        self._thin_owners()

    def prove(self, registers: DepSet) -> None:
        """E4 (c): a dummy reads `registers`. What it proves holds once it has retired."""
        owners = self.owners
        for position in range(len(owners)):
            fact = owners[position]
            if fact.reads is EMPTY and fact.unproven.overlaps(registers):
                fact = owners[position] = fact.copy()
                fact.unproven = fact.unproven.difference(registers)
                if fact.unproven is EMPTY:
                    guard = fact.copy()
                    guard.pipe, guard.stamp, guard.writes = INT, self.counts[INT], EMPTY
                    self.in_order.append(guard)
                    fact.late = EMPTY


def _drop_shadows(facts: list[Fact], oldest: i64) -> None:
    kept: i64 = 0
    for fact in facts:
        if fact.shadow == NOBODY or (fact.shadow > oldest and not fact.is_spent):
            facts[kept] = fact
            kept += 1
    while len(facts) > kept:
        facts.pop()


def _after_wait(fact: Fact, src: i64, dst: i64, keeps_sends: bool) -> Fact | None:
    """`fact` itself if the wait does not touch it."""
    own = token_bit(fact.token)
    if dst & own:
        return None
    reads = EMPTY if src & (own | fact.freed_by) else fact.reads
    late = EMPTY if src & fact.outrun_by else fact.late
    if reads is fact.reads and late is fact.late:
        return fact
    awaited = fact.op.kind & (FENCE | SPECIAL | (SEND if keeps_sends else 0)) != 0
    if reads is EMPTY and late is EMPTY and fact.writes is EMPTY and not awaited:
        return None
    rest = fact.copy()
    rest.reads, rest.late = reads, late
    if late is EMPTY:
        rest.unproven = EMPTY
    return rest


def _retired_part(fact: Fact, rest: Fact | None) -> Fact:
    if rest is None:
        return fact
    part = fact.copy()
    part.reads, part.writes = fact.reads.difference(rest.reads), EMPTY
    part.late = fact.late.difference(rest.late)
    part.is_part = True
    return part
