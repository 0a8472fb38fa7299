"""Follows a walk down a region: says what each instruction has to wait for, and takes the waits.

`begin` lists the distances that an instruction is owed, and the tokens that it needs. Once it has
its own token, `owe_tokens` turns the remaining needs into waits. The `SlotEditor` has to place
every one of those before the instruction can `issue`.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.safety.distances import DRAIN, Distances
from iga_deps.assigner.safety.fields import NO_FIT, Fields
from iga_deps.assigner.safety.fused_eu import Scoreboards
from iga_deps.assigner.safety.kept import names_token, restore
from iga_deps.assigner.safety.pipes import Pipes, pipe_byte
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import (
    ANY_KIND,
    AWAITS_PREVIOUS,
    DISPUTED,
    DRAINS_FIRST,
    FREES_CHAIN_TOKENS,
    SETS_TOKEN,
    WAITS_FOR_OTHERS,
    WAITS_IN_PLACE,
)
from iga_deps.assigner.safety.scoreboard import Owner
from iga_deps.assigner.safety.slots import Owed, Slot, TokenNeeds
from iga_deps.deps.depset import EMPTY
from iga_deps.deps.instructions.waits import NO_TOKEN, waits_with
from iga_deps.deps.ops import ENDS_THREAD, NARROWS_MASK, SEND
from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import ALL, DST, INC, NO_SWSB, SET, SRC, UNUSED


@final
class Tracker:
    def __init__(self, program: Program, distances: Distances, without_room: set[int]) -> None:
        """Before the places of `without_room`, nothing should be inserted."""
        constraints = program.constraints
        self.program: Final = program
        self.target: Final = program.target
        self.distances: Final = distances
        self.fields: Final = Fields(program.target)
        self.slots: Final = [Slot(each) for each in program.requirements]
        self.tokens: Final = constraints.free_tokens | constraints.named_tokens
        self.token_count: Final[i64] = int(self.tokens).bit_length()
        self.boards: Final = Scoreboards(self.token_count, program.drops_masked)
        self.pipes: Final = Pipes(program.target.mode.pipes, program.drops_masked)
        self.top: i64 = 0  # the first slot of the region
        # For each token, the last slot of the region that has set it, or -1.
        self.setter: Final = vec[i64]([-1] * self.token_count)
        # These are for the instruction at hand.
        self.needs: Final = TokenNeeds()
        self.owed: Final = Owed()
        self.awaited: i64 = 0  # the tokens that have been waited for on its behalf
        for place in without_room:
            slot = self.slots[program.index_at[place]]
            if slot.requirement.place == place:
                slot.has_room = False

    def enter(self, start: i64) -> None:
        """Begin a region. The scoreboards are the caller's to load."""
        self.top = start
        self.pipes.enter(start)
        for token in range(self.token_count):
            self.setter[token] = -1

    def begin(self, slot: Slot) -> None:
        """Reset a slot to the waits that are settled, and find what else it needs."""
        requirement = slot.requirement
        slot.clear()
        slot.pipe_counts = self.pipes.packed_counts
        if requirement.kind & ENDS_THREAD:
            slot.token = NO_TOKEN  # whether it needs one depends on its waits
        self.awaited = 0
        self.owed.count = 0
        if requirement.has(AWAITS_PREVIOUS):
            self._await_previous(slot)
        if requirement.has_kept_waits():
            self._apply_kept(slot)
        normal, fused = self.distances.normal[slot.index], self.distances.fused[slot.index]
        if (normal | fused) & DRAIN:
            self._owe_drain(slot, fused != 0)
        elif normal | fused:
            self._owe_distances(slot, normal, fused)
            if pipe_byte(normal | fused, DISPUTED):
                self._owe_disputed(slot, pipe_byte(fused, DISPUTED) != 0)
        self._find_token_needs(slot)

    def _await_previous(self, slot: Slot) -> None:
        """Insert a sync for the instruction before, unless a kept wait for it comes first."""
        requirement, kept = slot.requirement, slot.requirement.kept
        token = self.slots[slot.index - 1].token
        may_follow_sync = kept.in_field is not kept.swsb or self.distances.normal[slot.index] != 0
        first = NO_SWSB if may_follow_sync else kept.swsb
        if not waits_with(requirement.op.instruction, first, self.target, True).dst & (1 << token):
            slot.prefix = self.fields.first_wait(requirement, token)
            self.retire(0, 1 << token, True)

    def _apply_kept(self, slot: Slot) -> None:
        requirement = slot.requirement
        instruction, is_never_dropped = requirement.op.instruction, requirement.is_never_dropped()
        restore(self.target, slot)
        listed = waits_with(instruction, NO_SWSB, self.target, True)
        self.retire(listed.src & self.tokens, listed.dst & self.tokens, is_never_dropped)
        if slot.use == SRC or slot.use == DST:
            self.retire_field_token(slot)
        elif slot.use == SET and instruction.operation.form is Form.SYNC:
            self.boards.claim(slot.token, requirement)
        self.retire(slot.sync_src, slot.sync_dst, True)
        self.pipes.retire(slot, slot.pipe, slot.distance, is_never_dropped)
        self.pipes.retire(slot, slot.sync_pipe, slot.sync_distance, True)

    def earliest(self, slot: Slot, limit: i64) -> i64:
        """The first slot that may hold a wait for `slot`, if the wait itself allows `limit`."""
        return slot.index if slot.requirement.has(WAITS_IN_PLACE) else max(limit, self.top)

    # The distances that an instruction is owed

    def _owe_distances(self, slot: Slot, normal_needs: i64, fused_needs: i64) -> None:
        """Leaves out those that the waits above have already met."""
        pipes = self.pipes
        for pipe in range(pipes.used):
            normal, fused = pipe_byte(normal_needs, pipe), pipe_byte(fused_needs, pipe)
            if normal and not pipes.is_pending(pipes.normal, pipe, normal):
                normal = 0
            if fused and not pipes.is_pending(pipes.fused, pipe, fused):
                fused = 0
            if fused and _field_serves_itself(slot, pipe, fused):
                fused = 0
            if normal or fused:
                distance = min(normal, fused) if normal and fused else max(normal, fused)
                number = pipes.counts[pipe] - distance + 1
                self.owed.add_distance(pipe, number, self.earliest(slot, pipes.top), fused != 0)

    def _owe_disputed(self, slot: Slot, is_unmasked: bool) -> None:
        """For a producer whose pipe is disputed, any `A@1` after it will do."""
        pipes = self.pipes
        progress = pipes.fused if is_unmasked else pipes.normal
        if progress.last_drain < pipes.after_disputed and not _field_serves_itself(slot, ALL, 1):
            self.owed.add_distance(ALL, 0, self.earliest(slot, pipes.after_disputed), is_unmasked)

    def _owe_drain(self, slot: Slot, is_unmasked: bool) -> None:
        """This `A@1` has to stand on the instruction itself, or on a sync directly before it."""
        requirement = slot.requirement
        may_be_lost = is_unmasked and not requirement.is_never_dropped()
        field_serves = not (may_be_lost and requirement.has(WAITS_FOR_OTHERS))
        field_drains = slot.pipe == ALL and slot.distance == 1
        if not (field_drains and field_serves) and not self._follows_kept_drain(slot):
            self.owed.add_distance(ALL, 0, slot.index, is_unmasked)

    def _follows_kept_drain(self, slot: Slot) -> bool:
        if slot.index == self.top or slot.requirement.has(DRAINS_FIRST):
            return False
        above = self.slots[slot.index - 1]
        sync = above.requirement
        if sync.op.instruction.operation.form is not Form.SYNC or not sync.is_never_dropped():
            return False
        return above.pipe == ALL and sync.kept.in_field.distance == 1

    # The tokens that it is owed

    def _find_token_needs(self, slot: Slot) -> None:
        needs = self.needs
        self.boards.check(slot.requirement, needs)
        if slot.use == INC:  # T6: it must not join an owner that has set the token
            self.boards.need_results(slot.token, SETS_TOKEN, needs)
        elif (slot.use == SRC or slot.use == DST) and not slot.requirement.has(WAITS_FOR_OTHERS):
            # A kept wait serves its own instruction, even one that may be dropped or skipped.
            needs.src &= ~(1 << slot.token)
            if slot.use == DST:
                needs.dst &= ~(1 << slot.token)

    def eot_needs_token(self, slot: Slot) -> bool:
        """An EOT send sets a token only to wait for one, or so that it may have a distance."""
        requirement = slot.requirement
        if names_token(requirement):
            return slot.use == SET or slot.use == INC
        has_distance = self.owed.count > 0 or slot.distance > 0
        if has_distance and self.fields.spell(requirement, ALL, UNUSED) == NO_FIT:
            return True
        kept = requirement.kept.in_field
        token_fits = not kept.distance or self.fields.holds(requirement, kept.pipe, SET)
        return token_fits and self.needs.dst != 0

    def set_token(self, slot: Slot) -> None:
        """Have an instruction set `slot.token`, which first waits for that token's `.dst`."""
        slot.use = SET
        # That wait is sure only for the instruction itself, not for the rest of its chain (T2).
        if not (slot.requirement.atomic or slot.requirement.has(WAITS_FOR_OTHERS)):
            self.needs.src &= ~(1 << slot.token)
            self.needs.dst &= ~(1 << slot.token)

    def fused_setters(self, head: Slot) -> list[Slot]:
        """The later members of a chain of fused sends that set a token (E6)."""
        setters: list[Slot] = []
        member = head
        while member.requirement.atomic:
            member = self.slots[member.index + 1]
            requirement = member.requirement
            if names_token(requirement):
                member.token = requirement.kept.in_field.token
                setters.append(member)
            elif requirement.takes_token and not requirement.kind & ENDS_THREAD:
                setters.append(member)
        return setters

    def owe_tokens(self, slot: Slot) -> None:
        """Turn the remaining needs into waits. A `.dst` also meets a need for the other two."""
        needs = self.needs
        if slot.requirement.has(FREES_CHAIN_TOKENS):
            self._free_chain_tokens(slot)
        dst = needs.dst | needs.late
        if dst | needs.src:
            self._owe_each(slot, DST, dst)
            self._owe_each(slot, SRC, needs.src & ~dst)

    def _free_chain_tokens(self, head: Slot) -> None:
        taken: i64 = 1 << head.token if head.owns_token() else 0
        for member in self.fused_setters(head):
            if taken & (1 << member.token):
                message = "this is fused with the send before it, so it needs a token of its own"
                raise self.program.error(member.requirement, message)
            taken |= 1 << member.token
            self.boards.need_results(member.token, ANY_KIND, self.needs)

    def _owe_each(self, slot: Slot, use: i64, tokens: i64) -> None:
        while tokens:
            token = lowest_bit(tokens)
            tokens &= tokens - 1
            earliest = self.earliest(slot, self.setter[token] + 1)
            self.owed.add_token(use, token, earliest, (self.needs.unmasked & (1 << token)) != 0)

    # What waits and instructions change

    def retire(self, src: i64, dst: i64, is_never_dropped: bool) -> None:
        self.boards.wait(src, dst, is_never_dropped)
        self.awaited |= src | dst

    def retire_field_token(self, slot: Slot) -> None:
        bit: i64 = 1 << slot.token
        if slot.requirement.is_skippable():  # its wait retires nothing for later ones (F2)
            self.awaited |= bit
        else:
            self.retire(bit, bit if slot.use == DST else 0, slot.requirement.is_never_dropped())

    def issue(self, slot: Slot) -> None:
        requirement = slot.requirement
        if not self.owed.is_settled():
            raise AssertionError(f"{slot} cannot issue, since it is still owed a wait")
        if slot.owns_token():
            self._become_owner(slot)
        elif requirement.takes_token and not requirement.kind & ENDS_THREAD:
            raise AssertionError(f"{slot} cannot issue without a token")
        if requirement.kind & NARROWS_MASK:
            self.boards.normal.narrow_mask()  # the owners on the other board ignore the mask
        self.pipes.issue(slot)

    def _become_owner(self, slot: Slot) -> None:
        requirement, op = slot.requirement, slot.requirement.op
        kind = requirement.kind
        if slot.use == SET:
            self.boards.claim(slot.token, requirement)
            kind |= SETS_TOKEN
        payload = last_grfs = EMPTY
        if self.target.send_early_src and kind & SEND:
            payload, last_grfs = self.program.late_reads[slot.index]
        reads, writes = requirement.reads, requirement.writes
        owner = Owner(reads, writes, payload, last_grfs, kind, op.queue(), op.lanes())
        self.boards.add(slot.token, owner, requirement)
        self.setter[slot.token] = slot.index


def _field_serves_itself(slot: Slot, pipe: i64, distance: i64) -> bool:
    """Whether a kept distance meets a need of its own instruction. It is dropped only with that."""
    if slot.requirement.has(WAITS_FOR_OTHERS):
        return False
    return 0 < slot.distance <= distance and (slot.pipe == pipe or slot.pipe == ALL)
