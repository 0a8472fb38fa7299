"""Rule O3: where the input has completed a send before a later one, so has the output.

State: the sends that are pending in the output, in two sets: those that the input has completed
on the same path, and the others. Join: union. Transfer: a wait of the input moves sends to the
first set, and one of the output removes them. Wherever one of the first set is ordered before the
instruction at hand, a wait is added.

This runs last and only adds waits. They make their own orders, so a second run adds the same.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, u8

from iga_deps.assigner.safety.fields import Fields
from iga_deps.assigner.safety.input_orders import InputOrders, Sends, TokenUses, input_uses, no_uses
from iga_deps.assigner.safety.lingering import lingering_sends
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.send_sets import MOST_SENDS, SendSet
from iga_deps.assigner.safety.slots import Slot
from iga_deps.deps.ops import SEND
from iga_deps.deps.waits import waits_with, written_waits
from iga_deps.hardware.target import Target
from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import DST, NO_SWSB, SET, UNUSED
from iga_deps.kernel.flow.dataflow import Dataflow
from iga_deps.kernel.flow.regions import Exit

_MOST_ROUNDS: Final = 12


def keep_orders(program: Program, slots: list[Slot], fields: Fields) -> None:
    points, output = _output_uses(program, slots)
    waits = _order_waits(program, points, input_uses(program), output)
    # Where paths are merged, a new wait can look like further orders. Settle those now.
    for _ in range(_MOST_ROUNDS if waits and program.jumps else 0):
        earlier, waits = waits, _order_waits(program, points, output.with_waits(waits), output)
        if waits == earlier:
            break
    for index, tokens in waits.items():
        _add_waits(program, slots, index, tokens, fields)


def _order_waits(
    program: Program, points: vec[i64], given: TokenUses, output: TokenUses
) -> dict[int, int]:
    sends, watched = lingering_sends(program, points, given, output)
    waits: dict[int, int] = {}
    for first in range(0, len(sends), MOST_SENDS):
        batch = Sends(points, watched, sends[first : first + MOST_SENDS], given, output)
        for index, tokens in _fewest_waits(program, batch, output.with_waits(waits)).items():
            waits[index] = waits.get(index, 0) | tokens
    return waits


def _output_uses(program: Program, slots: list[Slot]) -> tuple[vec[i64], TokenUses]:
    """Also the *points*: the kind of each instruction that a send can be ordered before, or 0."""
    points, uses = vec[i64]([0] * len(slots)), no_uses(len(slots))
    for slot in slots:
        requirement = slot.requirement
        if requirement.kind & SEND:
            points[slot.index] = requirement.kind
        if slot.use != UNUSED or slot.sync_dst or requirement.has_kept_waits or slot.prefix:
            uses.awaited[slot.index] = _awaited(slot, program.target)
            uses.claimed[slot.index] = _claimed(slot)
            uses.token[slot.index] = slot.token if slot.owns_token() else i64(-1)
    points[len(slots) - 1] = SEND  # the end of the text counts like a load
    return points, uses


def _awaited(slot: Slot, target: Target) -> i64:
    tokens = slot.sync_dst | (1 << slot.token if slot.use == DST else 0)
    if slot.requirement.has_kept_waits:
        tokens |= waits_with(slot.requirement.op.instruction, NO_SWSB, target, False).dst
    for inserted in slot.prefix:
        tokens |= written_waits(inserted, target, False).dst
    return tokens


def _claimed(slot: Slot) -> i64:
    if slot.use != SET:
        return 0
    is_sync = slot.requirement.op.instruction.operation.form is Form.SYNC
    return 1 << slot.token if is_sync or slot.owns_token() else 0


def _fewest_waits(program: Program, batch: Sends, output: TokenUses) -> dict[int, int]:
    """The tokens to wait for before each instruction, none of which the others make idle."""
    orders = InputOrders(program, batch)
    orders.solve()
    # Start with the waits that stand where the input has them. In a second run those are all.
    waits = _Search(program, batch, output, orders.just_before, {}).run().waits
    for turn in range(_MOST_ROUNDS):
        search = _Search(program, batch, output, orders.before, waits.copy()).run()
        if search.needed == waits:
            break
        if turn == 1 and search.waits == waits:  # mostly all the idle ones can go at once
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
class _Search(Dataflow):
    """Takes `waits` to be in place, adds to them, and notes which are `needed`."""

    def __init__(
        self,
        program: Program,
        batch: Sends,
        output: TokenUses,
        orders: list[SendSet],
        waits: dict[int, int],
    ) -> None:
        super().__init__(program.regions)
        self.output: Final = output
        self.batch: Final = batch
        self.orders: Final = orders
        self.waits: Final = waits
        self.has_wait: Final = vec[u8]([0] * len(batch.points))  # quicker to ask than `waits`
        for index in waits:
            self.has_wait[index] = 1
        self.needed: Final[dict[int, int]] = {}
        self.states: Final = [(batch.nobody, batch.nobody)] * len(program.regions)
        self.complete: Final = batch.nobody.copy()
        self.incomplete: Final = batch.nobody.copy()

    def run(self) -> "_Search":
        self.solve()
        return self

    def load(self, number: i64, assumes_worst: bool) -> None:
        complete, incomplete = self.states[number]
        self.complete.assign(complete)
        self.incomplete.assign(incomplete)

    def join(self, edge: Exit) -> bool:
        batch, complete, incomplete = self.batch, self.complete, self.incomplete
        if not complete.used | incomplete.used:
            return False
        tokens = batch.written.awaited_above[edge.end] if edge.falls_through else 0
        if tokens:
            complete, incomplete = complete.copy(), incomplete.copy()
            incomplete.remove_owners(tokens, batch.by_input_token, complete)
        if self.states[edge.target][0] is batch.nobody:
            self.states[edge.target] = complete.copy(), incomplete.copy()
            return True
        grew = self.states[edge.target][0].update(complete)
        return self.states[edge.target][1].update(incomplete) or grew

    def transfer(self, start: i64, end: i64) -> None:
        batch, written, output = self.batch, self.batch.written, self.output
        for index in range(start, end):
            if self.complete.used | self.incomplete.used:
                tokens = output.awaited[index] | output.claimed[index]
                if tokens:
                    self._retire(tokens)
                tokens = written.awaited[index] | written.claimed[index]
                if tokens:
                    self.incomplete.remove_owners(tokens, batch.by_input_token, self.complete)
                if batch.watched[index]:
                    self._order(index)
            if batch.numbers[index] >= 0:
                self.incomplete.add(batch.numbers[index])

    def _retire(self, tokens: i64) -> None:
        self.complete.remove_owners(tokens, self.batch.by_output_token)
        self.incomplete.remove_owners(tokens, self.batch.by_output_token)

    def _order(self, index: i64) -> None:
        ordered = self.orders[index]
        rest = self.batch.watched[index] if self.complete.used & ordered.used else i64(0)
        needed: i64 = 0
        while rest:
            owners = self.batch.by_output_token[lowest_bit(rest)]
            if self.complete.shares(ordered, owners):
                needed |= rest & -rest
            rest &= rest - 1
        if needed:
            self.needed[index] = self.needed.get(index, 0) | int(needed)
            self.waits[index] = self.waits.get(index, 0) | int(needed)
            self.has_wait[index] = 1
        if self.has_wait[index]:
            self._retire(self.waits[index])
