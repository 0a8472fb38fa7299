"""Rule O3: where the input has completed a send before a later point, so has the output.

`input_orders.py` defines these words. The analysis here follows the input and the output side by
side, after all other waits are placed, and adds a wait wherever the output lags behind.

State: for each token of the output, a summary of the sends that are pending under it: their
tokens in the input, their ranks, and whether the input has completed one of them. Join: union.
Transfer: a wait of the input marks a summary as complete, and a wait of the output clears it. A
point waits for each token whose summary is complete and of a high enough rank.

So a send that the input completes on one path is waited for even if another path leaves it
pending. That is more than the rule asks, but keeps the state at one integer for each token.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.safety.fields import Fields
from iga_deps.assigner.safety.input_orders import (
    NO_RANK,
    TokenUses,
    input_uses,
    point_ranks,
    send_ranks,
)
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import CLOSED_FIELD
from iga_deps.assigner.safety.slots import Slot
from iga_deps.deps.instructions.waits import NO_TOKEN, waits_with, written_waits
from iga_deps.hardware.target import Target
from iga_deps.isa.bits import is_single, lowest_bit
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import DST, MAX_TOKENS, NO_SWSB, SET, UNUSED
from iga_deps.kernel.flow.dataflow import Dataflow
from iga_deps.kernel.flow.regions import Exit

_MOST_ROUNDS: Final = 12
# A summary has a bit for each token of the input, then this one, and then a bit for each rank.
_COMPLETE: Final = 1 << MAX_TOKENS
_NO_SUMMARIES: Final = vec[i64]([0] * MAX_TOKENS)


def missing_orders(program: Program, slots: list[Slot]) -> dict[int, int]:
    """For each instruction, the tokens whose `.dst` it still has to wait for, as bits."""
    points, output = point_ranks(program), _output_uses(program, slots)
    waits = _OrderSearch(program, points, input_uses(program), output).missing_waits()
    # A second run of the assigner reads these waits as orders. Where paths meet, it may find that
    # one makes another idle. So repeat what it would do, until it would change nothing.
    for _ in range(_MOST_ROUNDS if waits and program.jumps else 0):
        earlier = waits
        waits = _OrderSearch(program, points, _with_waits(output, waits), output).missing_waits()
        if waits == earlier:
            break
    return waits


def _with_waits(uses: TokenUses, waits: dict[int, int]) -> TokenUses:
    more = TokenUses(0)
    more.awaited, more.claimed = uses.awaited[:], uses.claimed
    more.token, more.awaited_above = uses.token, uses.awaited_above
    for index, tokens in waits.items():
        more.awaited[index] |= tokens
    return more


def _output_uses(program: Program, slots: list[Slot]) -> TokenUses:
    uses, keeps_any = TokenUses(len(slots)), program.constraints.keeps_any
    for slot in slots:
        has_inserted = slot.sync_dst != 0 or len(slot.prefix) > 0
        if slot.use != UNUSED or has_inserted or (keeps_any and slot.requirement.has_kept_waits()):
            uses.awaited[slot.index] = _awaited(slot, program.target)
            is_sync = slot.requirement.op.instruction.operation.form is Form.SYNC
            if slot.use == SET and (is_sync or slot.owns_token()):
                uses.claimed[slot.index] = 1 << slot.token
            if slot.owns_token():
                uses.token[slot.index] = slot.token
    return uses


def _awaited(slot: Slot, target: Target) -> i64:
    """The tokens whose `.dst` is waited for in the slot's field, or before it."""
    tokens = slot.sync_dst
    if slot.use == DST:
        tokens |= 1 << slot.token
    if slot.requirement.has_kept_waits():
        tokens |= waits_with(slot.requirement.op.instruction, NO_SWSB, target, False).dst
    for inserted in slot.prefix:
        tokens |= written_waits(inserted, target, False).dst
    return tokens


def _rank_bit(rank: i64) -> i64:
    return _COMPLETE << rank


def _after_input_wait(summary: i64, tokens: i64) -> i64:
    return (summary & ~tokens) | _COMPLETE if summary & tokens else summary


@final
class _OrderSearch(Dataflow):
    def __init__(
        self, program: Program, points: vec[i64], given: TokenUses, output: TokenUses
    ) -> None:
        super().__init__(program.regions)
        self.requirements: Final = program.requirements
        self.points: Final = points
        self.ranks: Final = send_ranks(program, given)
        self.given: Final = given
        self.output: Final = output
        self.waits: Final[dict[int, int]] = {}
        # At the top of each region, and for the walk at hand: the tokens of the output that have
        # a pending send, and the summary of each.
        self.pending_at: Final = vec[i64]([0] * len(program.regions))
        self.summaries_at: Final = [_NO_SUMMARIES] * len(program.regions)
        self.pending: i64 = 0
        self.summaries = _NO_SUMMARIES

    def missing_waits(self) -> dict[int, int]:
        self.solve()
        at_heads: dict[int, int] = {}
        for index, tokens in self.waits.items():
            while self.requirements[index].continues_chain:  # no wait may stand inside a chain
                index -= 1
            at_heads[index] = at_heads.get(index, 0) | tokens
        return at_heads

    def load(self, number: i64, assumes_worst: bool) -> None:
        self.pending = self.pending_at[number]
        self.summaries = self.summaries_at[number][:]

    def join(self, edge: Exit) -> bool:
        if self.pending and not self.pending_at[edge.target]:
            self.summaries_at[edge.target] = _NO_SUMMARIES[:]
        self.pending_at[edge.target] |= self.pending
        known = self.summaries_at[edge.target]
        completed: i64 = self.given.awaited_above[edge.end] if edge.falls_through else 0
        new_bits: i64 = 0
        rest = self.pending
        while rest:
            token = lowest_bit(rest)
            rest &= rest - 1
            summary = _after_input_wait(self.summaries[token], completed)
            new_bits |= summary & ~known[token]
            known[token] |= summary
        return new_bits != 0

    def transfer(self, start: i64, end: i64) -> None:
        given, output = self.given, self.output
        for index in range(start, end):
            self.pending &= ~output.completed(index)
            if given.completed(index) or self.points[index] != NO_RANK:
                self._arrive(index)
            if self.ranks[index] != NO_RANK and output.token[index] != NO_TOKEN:
                self._issue(index)

    def _arrive(self, index: i64) -> None:
        """Apply the input's waits. If the instruction is a point, wait for what is ordered."""
        summaries, rank = self.summaries, self.points[index]
        completed = self.given.completed(index)
        ordered: i64 = 0
        rest = self.pending
        while rest:
            token = lowest_bit(rest)
            rest &= rest - 1
            summary = summaries[token] = _after_input_wait(summaries[token], completed)
            # The rank bits are the highest, so a comparison tells whether any rank is high enough.
            if rank != NO_RANK and summary & _COMPLETE and summary >= _rank_bit(rank):
                ordered |= 1 << token
        if ordered:
            self.waits[index] = self.waits.get(index, 0) | int(ordered)
            self.pending &= ~ordered

    def _issue(self, index: i64) -> None:
        token = self.output.token[index]
        if not self.pending & (1 << token):
            self.summaries[token] = 0
        self.pending |= 1 << token
        self.summaries[token] |= (1 << self.given.token[index]) | _rank_bit(self.ranks[index])


def add_order_waits(
    program: Program, slots: list[Slot], fields: Fields, waits: dict[int, int]
) -> None:
    """A single wait goes into the field of the instruction above, if it can. Others need a sync."""
    for index, tokens in waits.items():
        slot, above = slots[index], slots[index - 1]
        if is_single(tokens) and not slot.has_sync() and _has_room(program, above, fields):
            above.use, above.token = DST, lowest_bit(tokens)
        else:
            slot.sync_dst |= tokens
            slot.sync_src &= ~slot.sync_dst


def _has_room(program: Program, slot: Slot, fields: Fields) -> bool:
    """Whether a `.dst` fits in its field, and serves the next instruction on every path."""
    requirement = slot.requirement
    if slot.use != UNUSED or requirement.has(CLOSED_FIELD) or requirement.has_kept_waits():
        return False
    if requirement.op.pipe < 0 or requirement.op.instruction.operation.form is Form.BRANCH:
        return False
    if requirement.is_skippable() or not requirement.is_never_dropped():
        return False
    if slot.index + 1 in program.region_starts:
        return False
    return fields.spell(requirement, slot.pipe, DST) == fields.spell(requirement, slot.pipe, UNUSED)
