"""The transfer of the linter's dataflow: what waits and later instructions do to facts.

State: the facts that are pending on the paths being walked, and how many instructions each
in-order pipe has issued. An in-order fact's distance follows from that count and its own number.
Join: see `join.py`. The counts restart at 0 in each block, so `leave` renumbers the facts.
Transfer: an in-order fact retires when a distance reaches it, or when it leaves its pipe's window.
An *owner*, the fact of an out-of-order instruction, retires at a wait for its token.

A kernel is *safe* at a level if no path from an entry has a hazard. That says nothing about the
order of memory accesses, about what an unknown operand really touches, or about unseen code.
"""

from bisect import bisect_left
from typing import Final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.deps.depset import EMPTY, DepSet
from iga_deps.deps.instructions.lanes import after_mask_change, probably_runs, surely_runs
from iga_deps.deps.instructions.waits import NO_TOKEN, Waits
from iga_deps.deps.ops import FENCE, SEND, SPECIAL, Op
from iga_deps.deps.subject import NOBODY
from iga_deps.hardware.messages import SLM
from iga_deps.hardware.target import Target
from iga_deps.isa.swsb import ALL, NO_PIPE, PIPES
from iga_deps.linter.dataflow.facts import NO_SEQUENCE, Fact, token_bit
from iga_deps.linter.dataflow.hazards import Hazards
from iga_deps.linter.dataflow.join import thinned
from iga_deps.linter.limits import Limits


class Pending:
    """The state within one block. `needless/tracing.py` extends it, to learn what waits do."""

    def __init__(self, target: Target, strict: bool, limits: Limits) -> None:
        self.hazards: Final = Hazards(target, strict)
        self.windows: Final = target.strict_windows if strict else target.error_windows
        self.dpas_window: Final = target.dpas_window
        self.has_early_src: Final = strict and target.send_early_src
        self.in_order: list[Fact] = []
        # A wait makes a new list of owners, so that the walker can put the old one back.
        self.owners: list[Fact] = []
        self.counts: Final = vec[i64]([0] * PIPES)
        # No fact of a pipe has a lower number than this, which tells when none can be too old.
        self.oldest: Final = vec[i64]([0] * PIPES)
        self.dpas_repeats: i64 = 0  # the sum of the repeat counts so far
        # An op of these kinds stays an owner until its `.dst`, even with nothing left to access.
        self.awaited_kinds: i64 = FENCE | SPECIAL
        if strict and target.mode.counters:  # T6
            self.awaited_kinds |= SEND
        # A list is thinned when it is longer than its limit.
        self.least_limit: i64 = 2 * limits.facts
        self.in_order_limit: i64 = 0
        self.owners_limit: i64 = 0
        self.has_thinned_owners = False

    # Entering and leaving a block

    def load(self, facts: list[Fact]) -> None:
        self.in_order = [fact for fact in facts if fact.is_in_order()]
        self.owners = [fact for fact in facts if not fact.is_in_order()]
        for pipe in range(PIPES):
            self.counts[pipe] = 0
            self.oldest[pipe] = NO_SEQUENCE if self.in_order else 0
        self.dpas_repeats = 0
        self.owners_limit = self.in_order_limit = self.least_limit
        self._thin()

    def leave(self, branch: i64, keeps_in_order: bool) -> list[Fact]:
        """The facts as the next block sees them. `branch` is the one taken, or `NOBODY`."""
        facts: list[Fact] = []
        if keeps_in_order:
            for fact in self.in_order:
                facts.append(self._renumbered(fact, branch))
        for fact in self.owners:
            facts.append(self._renumbered(fact, branch))
        return facts

    def _renumbered(self, fact: Fact, branch: i64) -> Fact:
        """Returns `fact` itself if nothing in it changes."""
        via = branch if fact.via == NOBODY else fact.via
        sequence, other_sequence = fact.sequence, fact.other_sequence
        if sequence != NO_SEQUENCE:
            sequence -= self.counts[fact.pipe] if fact.is_in_order() else self.dpas_repeats
        if other_sequence != NO_SEQUENCE:
            other_sequence -= self.counts[fact.other_pipe]
        if via == fact.via and sequence == fact.sequence and other_sequence == fact.other_sequence:
            return fact
        moved = fact.copy()
        moved.via, moved.sequence, moved.other_sequence = via, sequence, other_sequence
        return moved

    # Keeping the state small

    def add(self, fact: Fact) -> None:
        if fact.is_in_order():
            self.in_order.append(fact)
        else:
            self.owners.append(fact)
        self._thin()

    def _thin(self) -> None:
        """A list is thinned again only once it has doubled, which spreads the cost."""
        if len(self.in_order) > self.in_order_limit:
            self.in_order = self.thinned(self.in_order)
            self.in_order_limit = 2 * len(self.in_order) + self.least_limit
        if len(self.owners) > self.owners_limit:
            self.owners = self.thinned(self.owners)
            self.owners_limit = 2 * len(self.owners) + self.least_limit
            self.has_thinned_owners = True

    def thinned(self, facts: list[Fact]) -> list[Fact]:
        return thinned(facts)

    # The waits that are written on instruction `index`

    def wait_for_distance(self, index: i64, waits: Waits) -> None:
        self.retire_in_order(waits.pipe, waits.distance)

    def wait_for_tokens(self, index: i64, waits: Waits) -> None:
        self.retire_owners(waits.src, waits.dst)

    # In-order pipes

    def distance(self, fact: Fact) -> i64:
        """For an instruction that is pending in two pipes, this is the smaller of its distances."""
        distance = self.counts[fact.pipe] - fact.sequence + 1
        if fact.other_pipe == NO_PIPE:
            return distance
        return min(distance, self.counts[fact.other_pipe] - fact.other_sequence + 1)

    def count(self, pipe: i64) -> None:
        """One more instruction has issued in `pipe`, which may push one out of the window (D2)."""
        self.counts[pipe] += 1
        if self.counts[pipe] - self.oldest[pipe] >= self.windows[pipe]:
            self.retire_in_order(pipe, self.windows[pipe] + 1)

    def retire_in_order(self, pipe: i64, distance: i64) -> None:
        """D1: retires all of `pipe` at `distance` or more. The list is compacted in place."""
        facts = self.in_order
        kept: i64 = 0
        for position in range(len(facts)):
            fact = facts[position]
            if self.reaches(fact, pipe, distance):
                rest = self.after_distance(fact, pipe, distance)
                if rest is None:
                    continue
                facts[kept] = rest
            elif kept < position:
                facts[kept] = fact
            kept += 1
        while len(facts) > kept:
            facts.pop()
        for each in range(PIPES):
            if pipe == each or pipe == ALL:
                youngest_retired = self.counts[each] - max(distance, 2) + 1
                self.oldest[each] = max(self.oldest[each], youngest_retired + 1)

    def reaches(self, fact: Fact, pipe: i64, distance: i64) -> bool:
        """Whether a distance in `pipe` retires `fact` in one of the pipes that hold it."""
        if self._reaches_in(fact.pipe, fact.sequence, pipe, distance):
            return True
        return self._reaches_in(fact.other_pipe, fact.other_sequence, pipe, distance)

    def _reaches_in(self, own_pipe: i64, sequence: i64, pipe: i64, distance: i64) -> bool:
        if sequence == NO_SEQUENCE or (pipe != own_pipe and pipe != ALL):
            return False
        return self.counts[own_pipe] - sequence + 1 >= distance

    def after_distance(self, fact: Fact, pipe: i64, distance: i64) -> Fact | None:
        """What is left of a fact that a distance reaches: its place in a second pipe, if any."""
        if fact.other_pipe == NO_PIPE:
            return None
        rest = fact.copy()
        if self._reaches_in(fact.pipe, fact.sequence, pipe, distance):
            rest.sequence = NO_SEQUENCE
        if self._reaches_in(fact.other_pipe, fact.other_sequence, pipe, distance):
            rest.other_sequence = NO_SEQUENCE
        if rest.sequence == NO_SEQUENCE and rest.other_sequence == NO_SEQUENCE:
            return None
        return rest

    def interlock(self, reads: DepSet) -> None:
        """A1: the hardware holds back these reads of flags, `acc` or `a0` until they are written.

        On Xe3p that also settles older instructions of the writer's pipe, so one fact acts on
        others. This would be wrong for facts from different paths. But only the error level trusts
        the interlock, and there all in-order facts come straight down the text (C4).
        """
        facts = self.in_order
        for position in range(len(facts)):
            writer = facts[position]
            if not writer.writes.overlaps(reads):
                continue
            if not self.hazards.interlock_retires_pipe:
                facts[position] = _without(writer, EMPTY, reads)
            elif not writer.is_retired():
                self._retire_interlocked(writer.pipe, writer.sequence)

    def _retire_interlocked(self, pipe: i64, sequence: i64) -> None:
        facts, registers = self.in_order, self.hazards.interlocked
        for position in range(len(facts)):
            fact = facts[position]
            if fact.pipe == pipe and fact.sequence <= sequence:
                facts[position] = _without(fact, registers, registers)

    # Tokens

    def retire_owners(self, src: i64, dst: i64) -> None:
        """T1: waits for the `.src` of one set of tokens, and the `.dst` of another."""
        for fact in self.owners:
            if is_reached_by(fact, src, dst):
                break
        else:
            return
        owners: list[Fact] = []
        for fact in self.owners:
            rest = self.after_tokens(fact, src, dst)
            if rest is not None:
                owners.append(rest)
        self.owners = owners

    def after_tokens(self, fact: Fact, src: i64, dst: i64) -> Fact | None:
        """What such a wait leaves of `fact`. That is `fact` itself if the wait misses it."""
        if not is_reached_by(fact, src, dst):
            return fact
        if dst & token_bit(fact.token) or fact.is_only_reads:
            return None
        if fact.writes is EMPTY and not fact.op.kind & self.awaited_kinds:
            return None
        rest = fact.copy()
        rest.reads, rest.read_summary = EMPTY, 0
        rest.freed_by_src = rest.freed_by_dst = 0
        return rest

    def unfinished(self, kinds: i64) -> list[Fact]:
        """The owners of these kinds whose `.dst` is still to come."""
        return [fact for fact in self.owners if fact.op.kind & kinds and not fact.is_only_reads]

    def keep_unsure_owners(self, before: list[Fact], token: i64, lanes: i64) -> None:
        """T2 at the strict level. `before` are the owners from before `token` was set again.

        The instruction that sets a token may be dropped together with its wait. So those after it
        can count on that wait only for the owners with which it surely runs.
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

    def gather_owners(self) -> bool:
        """Moves the in-order facts that also have a token to the owners, and says if there are any.

        Only workaround E4 makes such facts. They stay there while an instruction waits for tokens.
        """
        if not self.has_early_src:
            return False
        with_token = [fact for fact in self.in_order if fact.token != NO_TOKEN]
        if with_token:
            self.in_order = [fact for fact in self.in_order if fact.token == NO_TOKEN]
            self.owners = self.owners + with_token
        return len(with_token) > 0

    def scatter_owners(self) -> None:
        """Undoes `gather_owners`, for the facts that the waits have left."""
        self.in_order += [fact for fact in self.owners if fact.is_in_order()]
        self.owners = [fact for fact in self.owners if not fact.is_in_order()]

    # What only the error level trusts

    def enqueue(self, op: Op, token: i64) -> None:
        """T3: a queue reads in order, so the token of `op` shows that earlier sources were read.

        The `.dst` of an SLM fence shows the same for all earlier messages to SLM.
        """
        owners, bit = self.owners, token_bit(token)
        message = op.message
        is_slm_fence = message is not None and message.is_fence and message.unit == SLM
        for position in range(len(owners)):
            fact = owners[position]
            if fact.sequence != NO_SEQUENCE and self.has_outlasted(fact):
                fact = owners[position] = fact.copy()
                fact.sequence = NO_SEQUENCE  # it now behaves like all other old dpas
            if fact.reads is EMPTY or not bit & ~fact.freed_by_src:
                continue
            is_in_queue = self.hazards.in_one_queue(fact.op, op)
            is_fenced = is_slm_fence and _is_slm_send(fact.op)
            if (is_in_queue or is_fenced) and probably_runs(op.lanes(), fact.op.lanes()):
                fact = owners[position] = fact.copy()
                if is_in_queue:
                    fact.freed_by_src |= bit
                if is_fenced:
                    fact.freed_by_dst |= bit

    def has_outlasted(self, fact: Fact) -> bool:
        """M5: whether enough dpas have issued since this one that the next finds it finished."""
        return self.dpas_repeats - fact.sequence >= self.dpas_window

    def lend(self, token: i64, borrowers: list[int]) -> None:
        """T5: the token of a dpas also stands for these earlier ones, which set none."""
        owners = self.owners
        for position in range(len(owners)):
            fact = owners[position]
            if fact.token == NO_TOKEN and not fact.stand_in and _is_among(fact.producer, borrowers):
                fact = owners[position] = fact.copy()
                fact.token = token
                fact.freed_by_src |= token_bit(token)


def is_reached_by(fact: Fact, src: i64, dst: i64) -> bool:
    """Whether a wait for these sets of tokens retires `fact`, or at least its reads."""
    if dst & token_bit(fact.token):
        return True
    # A wait for a `.dst` is one for the `.src` too.
    freeing = ((src | dst) & fact.freed_by_src) | (dst & fact.freed_by_dst)
    return freeing != 0 and fact.reads is not EMPTY


def _is_among(index: int, ascending: list[int]) -> bool:
    position = bisect_left(ascending, index)
    return position < len(ascending) and ascending[position] == index


def _is_slm_send(op: Op) -> bool:
    return op.message is not None and op.message.is_slm


def _without(fact: Fact, reads: DepSet, writes: DepSet) -> Fact:
    if not fact.reads.overlaps(reads) and not fact.writes.overlaps(writes):
        return fact
    rest = fact.copy()
    rest.reads, rest.writes = fact.reads.difference(reads), fact.writes.difference(writes)
    return rest
