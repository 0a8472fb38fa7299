"""Rule O3: where the input has completed a send before a later one, so has the output.

State: for each token of the output, the sends that are still pending under it. A send is known
by its token in the input, or as *complete* once the input has retired that, and by its *rank*,
which says what it is ordered before. Join: union. Transfer: a wait of the input completes
sends, one of the output removes them, and a send that finds a complete one pending gets a wait.

This runs last and only adds waits. They make their own orders, so a second run adds the same.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.slots import Slot
from iga_deps.deps.dataflow import Dataflow
from iga_deps.deps.ops import BARRIER, MAY_WRITE_MEMORY, SEND
from iga_deps.deps.regions import Exit, reversed_regions
from iga_deps.deps.waits import waits_with, written_waits
from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.swsb import DST, MAX_TOKENS, NO_SWSB, SET
from iga_deps.kernel.offsets import UNSEEN

# The ranks. A send that no written wait retires is ordered only before barrier signals.
_BEFORE_BARRIERS: Final = 0
_BEFORE_WRITES: Final = 1
_BEFORE_ALL: Final = 2
_RANKS: Final = 3
_COMPLETE: Final = 1 << MAX_TOKENS  # beside the bits of the input's tokens
_NO_SENDS: Final = vec[i64]([0] * (MAX_TOKENS * _RANKS))
_MOST_ROUNDS: Final = 4


def keep_orders(program: Program, slots: list[Slot]) -> None:
    written = _Written(program)
    ranks = _Ranks(program, written)
    ranks.solve()
    added: dict[int, int] = {}
    # A wait that is found late can make an earlier find idle, so search again with all in place.
    for _ in range(_MOST_ROUNDS):
        search = _Search(program, slots, written, ranks.ranks, added.copy())
        search.solve()
        if search.needed == added:
            break
        added = search.needed
    for index, tokens in search.added.items():
        slot = slots[index]
        while slot.requirement.continues_chain:
            slot = slots[slot.index - 1]
        slot.sync_dst |= tokens
        slot.sync_src &= ~slot.sync_dst


@final
class _Written:
    """What the input does with tokens at each instruction, and in the syncs removed before it."""

    def __init__(self, program: Program) -> None:
        kernel, index_at = program.kernel, program.index_at
        count = len(program.requirements)
        self.awaited: Final = vec[i64]([0] * count)  # with `.dst` or `sync.allwr`
        self.claimed: Final = vec[i64]([0] * count)
        self.token: Final = vec[i64]([-1] * count)  # that it sets or counts on
        # Syncs above a branch target run only on the way that falls into it.
        self.awaited_above: Final = vec[i64]([0] * count)
        for place in range(len(kernel.instructions)):
            instruction = kernel.instructions[place]
            if instruction.swsb.use or instruction.operation.only_waits:
                waits = written_waits(instruction, kernel.target, False)
                self.awaited[index_at[place]] |= waits.dst
                if waits.token >= 0:
                    self.claimed[index_at[place]] = waits.claimed
                    self.token[index_at[place]] = waits.token
        self._split_at_targets(program)

    def _split_at_targets(self, program: Program) -> None:
        kernel, index_at = program.kernel, program.index_at
        tops = {int(region.start) for region in program.regions}
        targets = {int(place) for jump in kernel.jumps for place in (jump.jip, jump.uip)}
        seen: set[int] = set()
        for target in sorted(targets - {UNSEEN}):
            index = index_at[target]
            if self.awaited[index] and index in tops and index not in seen:
                seen.add(index)
                self.awaited_above[index], self.awaited[index] = self.awaited[index], 0
                last = min(program.requirements[index].place + 1, len(kernel.instructions))
                for instruction in kernel.instructions[target:last]:
                    self.awaited[index] |= written_waits(instruction, kernel.target, False).dst


@final
class _Ranks(Dataflow):
    """Backward. State: the tokens that, on some path, a written wait is the next to retire."""

    def __init__(self, program: Program, written: _Written) -> None:
        super().__init__(reversed_regions(program.graph))
        self.requirements: Final = program.requirements
        self.written: Final = written
        self.ranks: Final = vec[i64]([0] * len(program.requirements))
        self.states: Final = vec[i64]([0] * len(self.regions))
        self.awaited: i64 = 0

    def load(self, number: i64, assumes_worst: bool) -> None:
        self.awaited = self.states[number]

    def transfer(self, start: i64, end: i64) -> None:
        written, awaited = self.written, self.awaited
        for index in range(end - 1, start - 1, -1):
            token = written.token[index]
            if token >= 0 and awaited >> token & 1:
                writes = self.requirements[index].kind & MAY_WRITE_MEMORY
                self.ranks[index] = _BEFORE_ALL if writes else _BEFORE_WRITES
            awaited &= ~written.claimed[index]
            awaited |= written.awaited[index] | written.awaited_above[index]
        self.awaited = awaited

    def join(self, edge: Exit) -> bool:
        known = self.states[edge.target]
        self.states[edge.target] = known | self.awaited
        return self.awaited & ~known != 0


@final
class _Search(Dataflow):
    """Takes the waits of `added` to be in place, adds to them, and notes which are `needed`."""

    def __init__(
        self,
        program: Program,
        slots: list[Slot],
        written: _Written,
        ranks: vec[i64],
        added: dict[int, int],
    ) -> None:
        super().__init__(program.regions)
        self.target: Final = program.target
        self.slots: Final = slots
        self.written: Final = written
        self.ranks: Final = ranks
        self.added: Final = added
        self.needed: Final[dict[int, int]] = {}
        self.states: Final = [_NO_SENDS] * len(program.regions)
        self.tokens_at: Final = vec[i64]([0] * len(program.regions))
        # By token and rank. Only the entries of `tokens` have a meaning.
        self.sends = _NO_SENDS[:]
        self.tokens: i64 = 0

    def load(self, number: i64, assumes_worst: bool) -> None:
        self.tokens = self.tokens_at[number]
        if self.tokens:
            self.sends = self.states[number][:]

    def join(self, edge: Exit) -> bool:
        number, rest = edge.target, self.tokens
        if rest and not self.tokens_at[number]:
            self.states[number] = _NO_SENDS[:]
        self.tokens_at[number] |= rest
        state = self.states[number]
        completed = self.written.awaited_above[edge.end] if edge.falls_through else 0
        grew = False
        while rest:
            first = lowest_bit(rest) * _RANKS
            rest &= rest - 1
            for entry in range(first, first + _RANKS):
                sends = _completed(self.sends[entry], completed)
                grew = grew or sends & ~state[entry] != 0
                state[entry] |= sends
        return grew

    def transfer(self, start: i64, end: i64) -> None:
        for index in range(start, end):
            slot = self.slots[index]
            is_send = slot.requirement.kind & SEND != 0
            if self.tokens:
                self.tokens &= ~self._retired_by_output(slot)
                self._complete(self.written.awaited[index] | self.written.claimed[index])
                if is_send or index == len(self.slots) - 1:
                    self._order(slot)
            if is_send and slot.owns_token():
                self._add(slot)

    def _retired_by_output(self, slot: Slot) -> i64:
        tokens = slot.sync_dst
        if slot.use == DST or slot.use == SET:
            is_wait = slot.use == DST or slot.owns_token()
            tokens |= i64(is_wait or self.written.claimed[slot.index] != 0) << slot.token
        if slot.requirement.has_kept_waits:
            tokens |= waits_with(slot.requirement.op.instruction, NO_SWSB, self.target, False).dst
        for inserted in slot.prefix:
            tokens |= written_waits(inserted, self.target, False).dst
        return tokens

    def _complete(self, completed: i64) -> None:
        rest = self.tokens if completed else 0
        while rest:
            first = lowest_bit(rest) * _RANKS
            rest &= rest - 1
            for entry in range(first, first + _RANKS):
                self.sends[entry] = _completed(self.sends[entry], completed)

    def _order(self, slot: Slot) -> None:
        kind = slot.requirement.kind
        lowest: i64 = _BEFORE_WRITES if kind & MAY_WRITE_MEMORY else _BEFORE_ALL
        if kind & BARRIER:
            lowest = _BEFORE_BARRIERS
        needed: i64 = 0
        rest = self.tokens
        while rest:
            token = lowest_bit(rest)
            rest &= rest - 1
            for rank in range(lowest, _RANKS):
                needed |= i64(self.sends[token * _RANKS + rank] >= _COMPLETE) << token
        if needed:
            self.needed[slot.index] = self.needed.get(slot.index, 0) | int(needed)
            self.added[slot.index] = self.added.get(slot.index, 0) | int(needed)
        if self.added:
            self.tokens &= ~self.added.get(slot.index, 0)

    def _add(self, slot: Slot) -> None:
        given = self.written.token[slot.index]
        if given < 0:
            return
        first = slot.token * _RANKS
        if not self.tokens >> slot.token & 1:
            for entry in range(first, first + _RANKS):
                self.sends[entry] = 0
        self.tokens |= 1 << slot.token
        self.sends[first + self.ranks[slot.index]] |= 1 << given


def _completed(sends: i64, tokens: i64) -> i64:
    return sends & ~tokens | _COMPLETE if sends & tokens else sends
