"""The transfer of the linter's dataflow: what waits and later instructions do to facts.

State: the facts pending on the path at hand, and for each pipe a count of its instructions.
Join: see fact_sets.py. Counts restart at 0 there, so `leave` makes sequence numbers relative.
Transfer: a distance or the end of a window retires in-order facts, and a wait for a token
retires its owners. An instruction that joins a queue gives earlier facts more ways to retire.

A kernel is *safe* at a level if no path from an entry has a hazard. That says nothing about the
order of memory accesses, about what an unknown operand really touches, or about unseen code.
"""

from bisect import bisect_left
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.deps.depset import EMPTY, DepSet
from iga_deps.deps.lanes import after_mask_change, probably_runs, surely_runs
from iga_deps.deps.ops import FENCE, SEND, SPECIAL, Op
from iga_deps.deps.subject import NOBODY
from iga_deps.deps.waits import NO_TOKEN
from iga_deps.hardware.messages import SLM
from iga_deps.hardware.target import Target
from iga_deps.isa.swsb import ALL, NO_PIPE, PIPES
from iga_deps.linter.dataflow.facts import LONG_AGO, Fact, token_bit
from iga_deps.linter.dataflow.hazards import Hazards
from iga_deps.linter.dataflow.join import thinned
from iga_deps.linter.limits import Limits
from iga_deps.linter.needless.wait_uses import WaitUses


@final
class Pending:
    """With `uses`, a retired fact is kept, and marked with the wait that retired it."""

    def __init__(self, target: Target, strict: bool, limits: Limits, uses: WaitUses | None) -> None:
        self.hazards: Final = Hazards(target, strict)
        self.windows: Final = target.strict_windows if strict else target.error_windows
        self.dpas_window: Final = target.dpas_window
        self.reads_late: Final = strict and target.send_early_src
        self.uses: Final = uses
        self.looks_near: Final = uses is not None and uses.looks_near
        self.counts: Final = vec[i64]([0] * PIPES)
        self.oldest: Final = vec[i64]([0] * PIPES)  # no fact of a pipe has a lower number
        self.dpas_repeats: i64 = 0
        self.in_order: list[Fact] = []
        # The out-of-order facts. Waits replace this list, so an old one can be put back.
        self.owners: list[Fact] = []
        self.limit: Final = limits.facts
        # Retired facts seldom cover each other, so thinning them pays only much later.
        self.first_thinning: Final[i64] = limits.facts * (2 if uses is None else 6)
        self.most_owners = self.most_in_order = self.first_thinning
        self.has_thinned = False
        # The kinds of op that stay owners until `.dst` even with nothing left to access.
        self.awaited: i64 = FENCE | SPECIAL
        if uses is not None or (strict and target.mode.counters):  # O3, T6
            self.awaited |= SEND

    # Between blocks

    def load(self, facts: list[Fact]) -> None:
        uses = self.uses
        if uses is not None and not self.looks_near:
            facts = [fact for fact in facts if not uses.has_answered(fact)]
        self.in_order = [fact for fact in facts if fact.pipe >= 0]
        self.owners = [fact for fact in facts if fact.pipe < 0]
        for pipe in range(PIPES):
            self.counts[pipe] = 0
            self.oldest[pipe] = LONG_AGO if self.in_order else 0
        self.dpas_repeats = 0
        self.most_owners = self.most_in_order = self.first_thinning
        self._thin()

    def leave(self, branch: i64, keeps_in_order: bool) -> list[Fact]:
        """The facts as the next block sees them. `branch` is the one taken, or `NOBODY`."""
        facts: list[Fact] = []
        for fact in self.in_order if keeps_in_order else []:
            if fact.retired_by == NOBODY or not self.looks_near:
                facts.append(self._rebased(fact, branch))
        for fact in self.owners:
            if fact.retired_by == NOBODY or not self.looks_near:
                facts.append(self._rebased(fact, branch))
        return facts

    def retired_nearby(self, index: i64) -> list[Fact]:
        """The retired facts that `leave` holds back, as instruction `index` sees them."""
        oldest = NOBODY if self.uses is None else self.uses.oldest_near(index)
        retired: list[Fact] = []
        for facts in (self.in_order, self.owners):
            for fact in facts:
                if fact.retired_by > oldest:
                    retired.append(self._rebased(fact, NOBODY))
        return retired

    def _rebased(self, fact: Fact, branch: i64) -> Fact:
        """`fact` itself if nothing in it changes."""
        via = branch if fact.via == NOBODY else fact.via  # the first branch says the most
        sequence, other_sequence = fact.sequence, fact.other_sequence
        if sequence != LONG_AGO:
            sequence -= self.counts[fact.pipe] if fact.pipe >= 0 else self.dpas_repeats
        if other_sequence != LONG_AGO:
            other_sequence -= self.counts[fact.other_pipe]
        if via == fact.via and sequence == fact.sequence and other_sequence == fact.other_sequence:
            return fact
        moved = fact.copy()
        moved.via, moved.sequence, moved.other_sequence = via, sequence, other_sequence
        return moved

    # Keeping the state small

    def add(self, fact: Fact) -> None:
        if fact.pipe >= 0:
            self.in_order.append(fact)
        else:
            self.owners.append(fact)
        if len(self.in_order) > self.most_in_order or len(self.owners) > self.most_owners:
            self._thin()

    def _thin(self) -> None:
        """The next thinning comes only once a list has doubled, which spreads its cost."""
        if len(self.in_order) > self.most_in_order:
            self.in_order = thinned(self._without_old_questions(self.in_order))
            self.most_in_order = 2 * len(self.in_order) + self.first_thinning
        if len(self.owners) > self.most_owners:
            self.owners = thinned(self._without_old_questions(self.owners))
            self.most_owners = 2 * len(self.owners) + self.first_thinning
            self.has_thinned = True

    def _without_old_questions(self, facts: list[Fact]) -> list[Fact]:
        """Facts of different waits never cover each other, so the oldest waits are given up."""
        uses = self.uses
        if uses is None or self.looks_near:
            return facts
        waits = sorted({int(fact.retired_by) for fact in facts if not uses.has_answered(fact)})
        oldest = waits[-self.limit] if len(waits) > self.limit else NOBODY
        for fact in facts:
            if NOBODY < fact.retired_by < oldest:
                uses.give_up(fact)
        return [f for f in facts if not uses.has_answered(f) and not NOBODY < f.retired_by < oldest]

    def drop_answered(self, index: i64) -> None:
        """Forget the retired facts that have nothing more to tell about their waits."""
        uses = self.uses
        if uses is not None and uses.has_news:
            uses.has_news = False
            oldest = uses.oldest_near(index)
            _keep_followed(self.in_order, oldest)
            _keep_followed(self.owners, oldest)

    # In-order pipes

    def distance(self, fact: Fact) -> i64:
        """For a disputed instruction, the smaller of its two."""
        distance = self.counts[fact.pipe] - fact.sequence + 1
        if fact.other_pipe == NO_PIPE:
            return distance
        return min(distance, self.counts[fact.other_pipe] - fact.other_sequence + 1)

    def count(self, pipe: i64) -> None:
        """One more instruction has issued in `pipe`, which ages the others (D2)."""
        self.counts[pipe] += 1
        if self.counts[pipe] - self.oldest[pipe] >= self.windows[pipe]:
            self.retire(pipe, self.windows[pipe] + 1, NOBODY)

    def retire(self, pipe: i64, distance: i64, wait: i64) -> None:
        """D1. `wait` names the wait, or is `NOBODY` if nothing written does this."""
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
        while kept < count:  # `_after_distance` may have appended facts, which stay
            count -= 1
            facts.pop(count)
        if self.uses is None or wait == NOBODY:
            self._note_oldest(pipe, max(distance, 2))

    def _note_oldest(self, pipe: i64, distance: i64) -> None:
        """All facts left are nearer than `distance`, which spares `count` most of its work."""
        if pipe == ALL:
            for each in range(PIPES):
                self._note_oldest(each, distance)
        elif pipe != NO_PIPE:
            self.oldest[pipe] = max(self.oldest[pipe], self.counts[pipe] - distance + 2)

    def _reaches(self, fact: Fact, pipe: i64, distance: i64) -> bool:
        if fact.other_pipe == NO_PIPE:
            named = fact.pipe == pipe or pipe == ALL
            return named and self.counts[fact.pipe] - fact.sequence + 1 >= distance
        return self._is_past(fact.pipe, fact.sequence, pipe, distance) or self._is_past(
            fact.other_pipe, fact.other_sequence, pipe, distance
        )

    def _is_past(self, own: i64, sequence: i64, pipe: i64, distance: i64) -> bool:
        named = own == pipe or pipe == ALL
        return named and sequence != LONG_AGO and self.counts[own] - sequence + 1 >= distance

    def _reaches_any(self, pipe: i64, distance: i64) -> bool:
        for fact in self.in_order:
            if fact.retired_by == NOBODY and self._reaches(fact, pipe, distance):
                return True
        return False

    def _after_distance(
        self, fact: Fact, pipe: i64, distance: i64, wait: i64, is_idle: bool
    ) -> Fact | None:
        """A disputed instruction stays pending until it is retired in both its pipes."""
        left: Fact | None = None
        if fact.other_pipe != NO_PIPE:
            half = fact.copy()
            if self._is_past(fact.pipe, fact.sequence, pipe, distance):
                half.sequence = LONG_AGO
            if self._is_past(fact.other_pipe, fact.other_sequence, pipe, distance):
                half.other_sequence = LONG_AGO
            left = None if half.sequence == half.other_sequence == LONG_AGO else half
        uses = self.uses
        if uses is None or wait == NOBODY:
            return left
        if left is not None:  # this wait is not enough by itself, so the rest is followed too
            if is_idle or fact.retired_by == wait:
                return fact
            self.in_order.append(left)
        return uses.retire(fact, wait, is_idle)

    def interlock(self, reads: DepSet) -> None:
        """A1: the hardware holds back these reads of flags, `acc` or `a0` until they are written.

        Where that retires older instructions too, one fact acts on others. That is exact, since
        at the error level all in-order facts come along one path, straight down the text (C4).
        """
        facts = self.in_order
        for position in range(len(facts)):
            writer = facts[position]
            if not writer.writes.overlaps(reads):
                continue
            if not self.hazards.interlock_retires_pipe:
                facts[position] = _without(writer, EMPTY, reads)
            elif writer.retired_by == NOBODY:
                self._retire_interlocked(writer.pipe, writer.sequence)

    def _retire_interlocked(self, pipe: i64, sequence: i64) -> None:
        facts, registers = self.in_order, self.hazards.interlocked
        for position in range(len(facts)):
            fact = facts[position]
            if fact.pipe == pipe and fact.sequence <= sequence:
                facts[position] = _without(fact, registers, registers)

    # Tokens

    def gather_owners(self) -> bool:
        """Move the in-order facts that a token retires too (E4) to the owners. True if any."""
        if not self.reads_late:
            return False
        both = [fact for fact in self.in_order if fact.token != NO_TOKEN]
        if both:
            self.in_order = [fact for fact in self.in_order if fact.token == NO_TOKEN]
            self.owners = self.owners + both
        return len(both) > 0

    def sort_owners(self) -> None:
        """Move back those that the waits have left."""
        self.in_order += [fact for fact in self.owners if fact.pipe >= 0]
        self.owners = [fact for fact in self.owners if fact.pipe < 0]

    def wait(self, src: i64, dst: i64, wait: i64) -> None:
        """T1. A wait for `.dst` is one for `.src` too."""
        src |= dst
        if not self._retires_any(src, dst, False):
            return
        uses = None if wait == NOBODY else self.uses
        is_idle = uses is not None and not self._retires_any(src, dst, True)
        owners: list[Fact] = []
        for fact in self.owners:
            rest = self._after_wait(fact, src, dst)
            if uses is not None and rest is not fact:
                retired = uses.retire(fact if rest is None else _reads_of(fact), wait, is_idle)
                if retired is not None:
                    owners.append(retired)
            if rest is not None:
                owners.append(rest)
        self.owners = owners

    def _retires_any(self, src: i64, dst: i64, only_pending: bool) -> bool:
        for fact in self.owners:
            if dst & token_bit(fact.token) or _frees_reads(fact, src, dst):
                if fact.retired_by == NOBODY or not only_pending:
                    return True
        return False

    def _after_wait(self, fact: Fact, src: i64, dst: i64) -> Fact | None:
        """`fact` itself if the wait does not touch it."""
        if dst & token_bit(fact.token):
            return None
        if not _frees_reads(fact, src, dst):
            return fact
        is_awaited = fact.op.kind & self.awaited != 0 and not fact.only_reads_retired
        if fact.writes is EMPTY and (fact.workaround != NOBODY or not is_awaited):
            return None
        rest = fact.copy()
        rest.reads, rest.reads_near, rest.freed_by_src, rest.freed_by_dst = EMPTY, 0, 0, 0
        return rest

    def unfinished(self, kinds: i64) -> list[Fact]:
        """The owners of these kinds whose `.dst` is still to come."""
        return [
            fact
            for fact in self.owners
            if fact.op.kind & kinds and fact.workaround == NOBODY and not fact.only_reads_retired
        ]

    def keep_unsure_owners(self, before: list[Fact], token: i64, lanes: i64) -> None:
        """T2 at the strict level. `before` are the owners from before `token` was set again.

        The instruction that sets it may be dropped along with its wait, so for those after it
        the wait holds only towards the owners with which it surely runs.
        """
        for fact in before:
            if fact.token == token and not surely_runs(lanes, fact.lanes()):
                self.owners.append(fact)

    def change_mask(self) -> None:
        """A branch may have switched channels off, so equal lanes no longer prove anything."""
        owners = self.owners
        for position in range(len(owners)):
            fact = owners[position]
            if after_mask_change(fact.lanes()) != fact.lanes():
                fact = owners[position] = fact.copy()
                fact.mask_has_changed = True

    def enqueue(self, op: Op, token: i64) -> None:
        """`op` joins its queue, so its token can show that earlier sources were read (T3).

        The strict level takes no token but a producer's own as such proof.
        """
        hazards, owners = self.hazards, self.owners
        bit = token_bit(token)
        message = op.message
        is_slm_fence = message is not None and message.is_fence and message.unit == SLM
        for position in range(len(owners)):
            fact = owners[position]
            if fact.sequence != LONG_AGO and self.has_outlasted(fact):
                fact = owners[position] = fact.copy()
                fact.sequence = LONG_AGO  # so that it behaves like the other old ones
            if fact.reads is EMPTY or fact.workaround != NOBODY or not bit & ~fact.freed_by_src:
                continue
            in_queue = hazards.in_one_queue(fact.op, op)
            fenced = is_slm_fence and _is_slm_send(fact.op)
            if (in_queue or fenced) and probably_runs(op.lanes(), fact.op.lanes()):
                fact = owners[position] = fact.copy()
                fact.freed_by_src |= bit if in_queue else 0
                fact.freed_by_dst |= bit if fenced else 0

    def has_outlasted(self, fact: Fact) -> bool:
        """M5: whether enough dpas have issued since this one that the next finds it finished."""
        return self.dpas_repeats - fact.sequence >= self.dpas_window

    def lend(self, token: i64, borrowers: list[int]) -> None:
        """T5: the token of a dpas also stands for these earlier ones, which set none."""
        owners = self.owners
        for position in range(len(owners)):
            fact = owners[position]
            if fact.token == NO_TOKEN and borrowers[0] <= fact.producer and not fact.origin:
                if _is_among(fact.producer, borrowers):
                    fact = owners[position] = fact.copy()
                    fact.token = token
                    fact.freed_by_src |= token_bit(token)


def _is_among(index: int, ascending: list[int]) -> bool:
    place = bisect_left(ascending, index)
    return place < len(ascending) and ascending[place] == index


def _keep_followed(facts: list[Fact], oldest: i64) -> None:
    kept: i64 = 0
    for fact in facts:
        if fact.retired_by == NOBODY or (fact.retired_by > oldest and not fact.has_shown_need):
            facts[kept] = fact
            kept += 1
    while len(facts) > kept:
        facts.pop()


def _frees_reads(fact: Fact, src: i64, dst: i64) -> bool:
    return src & fact.freed_by_src | dst & fact.freed_by_dst != 0 and fact.reads is not EMPTY


def _is_slm_send(op: Op) -> bool:
    return op.message is not None and op.message.is_slm


def _without(fact: Fact, reads: DepSet, writes: DepSet) -> Fact:
    if not fact.reads.overlaps(reads) and not fact.writes.overlaps(writes):
        return fact
    rest = fact.copy()
    rest.reads, rest.writes = fact.reads.difference(reads), fact.writes.difference(writes)
    return rest


def _reads_of(fact: Fact) -> Fact:
    part = fact.copy()
    part.writes, part.only_reads_retired = EMPTY, True
    return part
