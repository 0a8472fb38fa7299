"""Rule O3: where the input has completed a send before a later one, so has the output.

Two analyses follow sets of sends, as the bits of an integer, and both join by union.

* In the input, the state is the sends that are pending, and those that a written wait has
  retired. The transfer moves sends from the first set to the second. That gives the *orders*.
* In the output, the state is the sends that are pending. The transfer adds a wait wherever one of
  them is ordered before the instruction at hand.

This runs last and only adds waits. They make their own orders, so a second run adds the same.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.safety.fields import Fields
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.slots import Slot
from iga_deps.deps.dataflow import Dataflow
from iga_deps.deps.ops import BARRIER, MAY_WRITE_MEMORY, SEND
from iga_deps.deps.regions import Exit
from iga_deps.deps.waits import waits_with, written_waits
from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import DST, MAX_TOKENS, NO_SWSB, SET, UNUSED
from iga_deps.kernel.offsets import UNSEEN

_BATCH: Final = 4096  # sends that are followed at once, which bounds the size of a state
_MOST_ROUNDS: Final = 12


def keep_orders(program: Program, slots: list[Slot], fields: Fields) -> None:
    written = _Written(program)
    sends = [slot for slot in slots if slot.requirement.kind & SEND and slot.owns_token()]
    for first in range(0, len(sends), _BATCH):
        batch = _Batch(slots, sends[first : first + _BATCH], written)
        orders = _Orders(program, batch, written)
        orders.solve()
        for index, tokens in _fewest_waits(program, batch, orders).items():
            _add_waits(program, slots, index, tokens, fields)


def _fewest_waits(program: Program, batch: "_Batch", orders: "_Orders") -> dict[int, int]:
    """The tokens to wait for before each instruction, none of which the others make idle."""
    if not _Search(program, batch, orders.before, {}).run().waits:
        return {}
    # Start with the waits that stand where the input has them. In a second run those are all.
    waits = _Search(program, batch, orders.just_before, {}).run().waits
    for turn in range(_MOST_ROUNDS):
        search = _Search(program, batch, orders.before, waits.copy()).run()
        if search.needed == waits:
            break
        if turn == 1 and search.waits == waits:
            waits = search.needed
        else:  # two waits can make each other idle, so that only one of them may go
            waits = _less_one_idle(search) if search.waits == waits else search.waits
    return search.waits


def _less_one_idle(search: "_Search") -> dict[int, int]:
    waits = search.waits.copy()
    index = min([each for each in waits if waits[each] != search.needed.get(each)])
    idle = waits[index] & ~search.needed.get(index, 0)
    waits[index] ^= idle & -idle
    return {each: tokens for each, tokens in waits.items() if tokens}


def _add_waits(
    program: Program, slots: list[Slot], index: i64, tokens: i64, fields: Fields
) -> None:
    while slots[index].requirement.continues_chain:
        index -= 1
    slot, above = slots[index], slots[index - 1]
    if tokens & tokens - 1 == 0 and not slot.has_sync() and _has_room(program, above, fields):
        above.use, above.token = DST, lowest_bit(tokens)
    else:
        slot.sync_dst |= tokens
        slot.sync_src &= ~slot.sync_dst


def _has_room(program: Program, slot: Slot, fields: Fields) -> bool:
    """Whether a `.dst` fits in its field, and serves the next instruction on every path."""
    requirement = slot.requirement
    if slot.use != UNUSED or requirement.is_closed or requirement.has_kept_waits:
        return False
    if requirement.op.pipe < 0 or requirement.op.instruction.operation.form is Form.BRANCH:
        return False
    if requirement.is_skippable() or not requirement.never_dropped:
        return False
    is_entered = slot.index + 1 in program.region_starts
    spelling = fields.spell(requirement, slot.pipe, DST)
    return not is_entered and spelling == fields.spell(requirement, slot.pipe, UNUSED)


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
            if instruction.swsb.use != UNUSED or instruction.operation.only_waits:
                waits = written_waits(instruction, kernel.target, False)
                self.awaited[index_at[place]] |= waits.dst
                if waits.token >= 0:
                    self.claimed[index_at[place]] = waits.claimed
                    self.token[index_at[place]] = waits.token
        self._split_at_targets(program)

    def _split_at_targets(self, program: Program) -> None:
        kernel = program.kernel
        targets = {int(place) for jump in kernel.jumps for place in (jump.jip, jump.uip)}
        seen: set[int] = set()
        for target in sorted(targets - {UNSEEN}):
            index = program.index_at[target]
            if self.awaited[index] and index in program.region_starts and index not in seen:
                seen.add(index)
                self.awaited_above[index], self.awaited[index] = self.awaited[index], 0
                last = min(program.requirements[index].place + 1, len(kernel.instructions))
                for instruction in kernel.instructions[target:last]:
                    self.awaited[index] |= written_waits(instruction, kernel.target, False).dst


@final
class _Batch:
    """The sends that are followed, and the bit of each."""

    def __init__(self, slots: list[Slot], sends: list[Slot], written: _Written) -> None:
        self.slots: Final = slots
        self.written: Final = written
        self.bits: Final = {int(send.index): 1 << number for number, send in enumerate(sends)}
        self.writers = 0  # those that may write memory
        self.by_input_token: Final = [0] * MAX_TOKENS
        self.by_output_token: Final = [0] * MAX_TOKENS
        for send in sends:
            bit = self.bits[send.index]
            self.by_output_token[send.token] |= bit
            if written.token[send.index] >= 0:
                self.by_input_token[written.token[send.index]] |= bit
            if send.requirement.kind & MAY_WRITE_MEMORY:
                self.writers |= bit

    def is_point(self, index: i64) -> bool:
        """Whether a send can be ordered before it."""
        return self.slots[index].requirement.kind & SEND != 0 or index == len(self.slots) - 1


def _owners(sends: int, tokens: i64, by_token: list[int]) -> int:
    owners = 0
    while tokens and sends:
        owners |= sends & by_token[lowest_bit(tokens)]
        tokens &= tokens - 1
    return owners


@final
class _Orders(Dataflow):
    def __init__(self, program: Program, batch: _Batch, written: _Written) -> None:
        super().__init__(program.regions)
        self.batch: Final = batch
        self.written: Final = written
        # The sends that are ordered before each point, and those of them that it waits for itself.
        self.before: Final[dict[int, int]] = {}
        self.just_before: Final[dict[int, int]] = {}
        self.pending_at: Final = [0] * len(program.regions)
        self.awaited_at: Final = [0] * len(program.regions)
        self.pending = 0
        self.awaited = 0
        self.latest = 0  # awaited by the instruction at hand or the one before

    def load(self, number: i64, assumes_worst: bool) -> None:
        self.pending, self.awaited = self.pending_at[number], self.awaited_at[number]
        self.latest = 0

    def join(self, edge: Exit) -> bool:
        number = edge.target
        tokens = self.written.awaited_above[edge.end] if edge.falls_through else 0
        retired = _owners(self.pending, tokens, self.batch.by_input_token)
        pending = self.pending_at[number] | self.pending ^ retired
        awaited = self.awaited_at[number] | self.awaited | retired
        grew = pending != self.pending_at[number] or awaited != self.awaited_at[number]
        self.pending_at[number], self.awaited_at[number] = pending, awaited
        return grew

    def transfer(self, start: i64, end: i64) -> None:
        written, batch = self.written, self.batch
        for index in range(start, end):
            previous = self.latest
            self.latest = _owners(self.pending, written.awaited[index], batch.by_input_token)
            if self.latest:
                self.pending ^= self.latest
                self.awaited |= self.latest
            if written.claimed[index]:
                self.pending ^= _owners(self.pending, written.claimed[index], batch.by_input_token)
            if batch.is_point(index):
                self._note_orders(index, previous | self.latest)
                bit = batch.bits.get(index, 0)
                self.pending |= bit
                self.awaited ^= self.awaited & bit

    def _note_orders(self, index: i64, latest: int) -> None:
        kind = self.batch.slots[index].requirement.kind
        wanted = self.awaited if kind & MAY_WRITE_MEMORY else self.awaited & self.batch.writers
        ordered = ~self.pending if kind & BARRIER else wanted ^ wanted & self.pending
        self.before[index] = ordered
        self.just_before[index] = ordered & latest


@final
class _Search(Dataflow):
    """Takes `waits` to be in place, adds to them, and notes which are `needed`."""

    def __init__(
        self, program: Program, batch: _Batch, orders: dict[int, int], waits: dict[int, int]
    ) -> None:
        super().__init__(program.regions)
        self.target: Final = program.target
        self.batch: Final = batch
        self.orders: Final = orders
        self.waits: Final = waits
        self.needed: Final[dict[int, int]] = {}
        self.pending_at: Final = [0] * len(program.regions)
        self.pending = 0

    def run(self) -> "_Search":
        self.solve()
        return self

    def load(self, number: i64, assumes_worst: bool) -> None:
        self.pending = self.pending_at[number]

    def join(self, edge: Exit) -> bool:
        known = self.pending_at[edge.target]
        self.pending_at[edge.target] = known | self.pending
        return self.pending_at[edge.target] != known

    def transfer(self, start: i64, end: i64) -> None:
        batch = self.batch
        for index in range(start, end):
            self._retire(self._retired_by(batch.slots[index]))
            if batch.is_point(index):
                self._order(index)
                self.pending |= batch.bits.get(index, 0)

    def _retired_by(self, slot: Slot) -> i64:
        tokens = slot.sync_dst
        if slot.use == DST or slot.use == SET:
            is_wait = slot.use == DST or slot.owns_token()
            tokens |= i64(is_wait or self.batch.written.claimed[slot.index] != 0) << slot.token
        if slot.requirement.has_kept_waits:
            tokens |= waits_with(slot.requirement.op.instruction, NO_SWSB, self.target, False).dst
        for inserted in slot.prefix:
            tokens |= written_waits(inserted, self.target, False).dst
        return tokens

    def _retire(self, tokens: i64) -> None:
        if tokens:
            self.pending ^= _owners(self.pending, tokens, self.batch.by_output_token)

    def _order(self, index: i64) -> None:
        late = self.pending & self.orders[index]
        needed = 0
        for token in range(MAX_TOKENS if late else 0):
            if late & self.batch.by_output_token[token]:
                needed |= 1 << token
        if needed:
            self.needed[index] = self.needed.get(index, 0) | needed
            self.waits[index] = self.waits.get(index, 0) | needed
        if self.waits:
            self._retire(self.waits.get(index, 0))
