"""Follows a walk down a region: says what each instruction has to wait for, and takes the waits.

For each instruction the caller runs `begin`, asks for its `token_needs`, gives it a token, turns
the needs into `owed` waits, has the `SlotEditor` place every one of them, and ends with `issue`.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.assigner.safety.distances import DRAIN, Distances, need_of
from iga_deps.assigner.safety.fields import NO_FIT, Fields
from iga_deps.assigner.safety.kept import names_token, restore
from iga_deps.assigner.safety.pipes import Pipes
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import DISPUTED, SETS_TOKEN
from iga_deps.assigner.safety.scoreboard import Owner, Scoreboard
from iga_deps.assigner.safety.slots import Owed, Slot
from iga_deps.deps.depset import ADDRESS, EMPTY, Collector
from iga_deps.deps.ops import DUMMY_READ, NARROWS_MASK
from iga_deps.deps.payloads import dummy_grf, late_grfs
from iga_deps.deps.waits import waits_with
from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import ALL, DST, INC, NO_SWSB, SET, SRC, UNUSED


@final
@mypyc_attr(acyclic=True)
class Needs:
    """The tokens that an instruction has to wait for: normally, and with fused EUs (F1)."""

    def __init__(self, src: i64, dst: i64, fused_src: i64, fused_dst: i64, late: i64 = 0) -> None:
        self.src: Final = src
        self.dst: Final = dst
        self.fused_src: Final = fused_src
        self.fused_dst: Final = fused_dst
        self.late: Final = late  # the sends whose late reads it would overtake (E4)


NO_NEEDS: Final = Needs(0, 0, 0, 0)


@final
class Tracker:
    def __init__(self, program: Program, distances: Distances, cramped: set[int]) -> None:
        """Nothing should be inserted before the places of `cramped`."""
        constraints = program.constraints
        self.program: Final = program
        self.target: Final = program.target
        self.distances: Final = distances
        self.fields: Final = Fields(program.target)
        self.slots: Final = [Slot(each) for each in program.requirements]
        self.tokens: Final = constraints.free_tokens | constraints.named_tokens
        count: i64 = int(self.tokens).bit_length()
        self.normal: Final = Scoreboard(count)
        self.fused: Final = Scoreboard(count)  # of (W) owners, while masked code is dropped
        self.pipes: Final = Pipes(program.target.mode.pipes)
        self.setter: Final = vec[i64]([-1] * count)  # its slot, if that is in this region
        self.top: i64 = 0  # the first slot of the region
        self.owed: Final = Owed()  # to the instruction at hand
        self.awaited: i64 = 0  # the tokens that have been waited for on its behalf
        self._read_too_soon: i64 = 0  # by a dummy of the row at hand, before their `.src` (E4)
        self._collector: Final = Collector()
        for place in cramped | set(program.joins):
            slot = self.slots[program.index_at[place]]
            slot.has_room = slot.has_room and slot.requirement.place != place

    def enter(self, start: i64) -> None:
        """Begin a region. The scoreboards are the caller's to load."""
        self.top = start
        self.pipes.enter(start)
        for token in range(len(self.setter)):
            self.setter[token] = -1

    def begin(self, slot: Slot) -> None:
        """Reset a slot to the waits that are settled, and list the distances that it is owed."""
        requirement = slot.requirement
        slot.clear()
        slot.counts = self.pipes.packed
        self.awaited = 0
        self.owed.count = 0
        if requirement.awaits_previous:
            self._await_previous(slot)
        if requirement.has_kept_waits:
            self._apply_kept(slot)
        normal, fused = self.distances.normal[slot.index], self.distances.fused[slot.index]
        if (normal | fused) & DRAIN:
            self._owe_drain(slot, fused != 0)
        elif normal | fused:
            self._owe_distances(slot, normal, fused)
            if need_of(normal | fused, DISPUTED):
                self._owe_disputed(slot, need_of(fused, DISPUTED) != 0)

    def _await_previous(self, slot: Slot) -> None:
        requirement = slot.requirement
        token = self.slots[slot.index - 1].token
        fixed = requirement.fixed
        if fixed is not requirement.kept or self.distances.normal[slot.index]:
            fixed = NO_SWSB  # a sync may come before its field
        if not waits_with(requirement.op.instruction, fixed, self.target, True).dst >> token & 1:
            slot.prefix = self.fields.first_wait(requirement, token)
            self.retire(0, 1 << token, True)

    def _apply_kept(self, slot: Slot) -> None:
        requirement = slot.requirement
        restore(self.target, slot)
        listed = waits_with(requirement.op.instruction, NO_SWSB, self.target, True)
        self.retire(listed.src & self.tokens, listed.dst & self.tokens, requirement.never_dropped)
        if slot.use == SRC or slot.use == DST:
            self.retire_field_token(slot)
        elif slot.use == SET and requirement.op.instruction.operation.form is Form.SYNC:
            self._claim(slot)
        self.retire(slot.sync_src, slot.sync_dst, True)
        self.pipes.retire(slot, slot.pipe, slot.distance, requirement.never_dropped)
        self.pipes.retire(slot, slot.sync_pipe, slot.sync_distance, True)

    # What an instruction is owed

    def earliest(self, slot: Slot, limit: i64) -> i64:
        """The first slot for its waits. Those that speak of the instruction itself stay there."""
        stays = slot.requirement.leaves or self.program.constraints.serialize
        return slot.index if stays else max(limit, self.top)

    def _owe_distances(self, slot: Slot, normal_needs: i64, fused_needs: i64) -> None:
        pipes = self.pipes
        for pipe in range(pipes.used):
            normal, fused = need_of(normal_needs, pipe), need_of(fused_needs, pipe)
            if not normal | fused:
                continue
            count = pipes.counts[pipe]
            if normal and count - normal < pipes.done[pipe]:
                normal = 0
            if fused and count - fused < pipes.fused_done[pipe]:
                fused = 0
            if slot.distance and not slot.requirement.waits_for_others and slot.pipe in (pipe, ALL):
                fused = 0 if slot.distance <= fused else fused  # a kept wait serves its own slot
            if normal or fused:
                distance = min(normal, fused) if normal and fused else normal | fused
                earliest = self.earliest(slot, pipes.top)
                self.owed.add_distance(pipe, count - distance + 1, earliest, fused != 0)

    def _owe_disputed(self, slot: Slot, is_fused: bool) -> None:
        """Any `A@1` after the producer will do."""
        pipes = self.pipes
        is_kept = slot.pipe == ALL and slot.distance == 1 and not slot.requirement.waits_for_others
        if (pipes.fused_drained if is_fused else pipes.drained) < pipes.after_disputed:
            if not is_kept:
                earliest = self.earliest(slot, pipes.after_disputed)
                self.owed.add_distance(ALL, 0, earliest, is_fused)

    def _owe_drain(self, slot: Slot, is_fused: bool) -> None:
        requirement = slot.requirement
        serves = requirement.never_dropped or not is_fused or not requirement.waits_for_others
        is_kept = slot.pipe == ALL and slot.distance == 1 and serves
        if not is_kept and not self._follows_kept_drain(slot):
            self.owed.add_distance(ALL, 0, slot.index, is_fused)

    def _follows_kept_drain(self, slot: Slot) -> bool:
        if slot.index == self.top or slot.requirement.drain_comes_first:
            return False
        previous = self.slots[slot.index - 1]
        sync = previous.requirement
        is_sync = sync.op.instruction.operation.form is Form.SYNC
        return is_sync and sync.never_dropped and sync.fixed.distance == 1 and previous.pipe == ALL

    def token_needs(self, slot: Slot) -> Needs:
        requirement, normal, fused = slot.requirement, self.normal, self.fused
        src, dst, late = normal.check(requirement)
        fused_src: i64 = 0
        fused_dst: i64 = 0
        if requirement.may_run and fused.unfinished:
            fused_src, fused_dst, fused_late = fused.check(requirement)
            fused_dst |= fused_late
        if slot.use == INC:  # T6
            dst |= _plain_owner(normal, slot.token)
            fused_dst |= _plain_owner(fused, slot.token)
        if (slot.use == SRC or slot.use == DST) and not requirement.waits_for_others:
            # A kept wait serves its own instruction, even one that may be dropped or skipped.
            src &= ~(1 << slot.token)
            fused_src &= ~(1 << slot.token)
            if slot.use == DST:
                dst &= ~(1 << slot.token)
                fused_dst &= ~(1 << slot.token)
        if src | dst | late | fused_src | fused_dst:
            return Needs(src, dst, fused_src, fused_dst, late)
        return NO_NEEDS

    def unread_under(self, dummy: Slot) -> i64:
        """The tokens whose `.src` a dummy of the author's has to follow, if it is to count."""
        read = dummy_grf(dummy.requirement.op, self.target.grf_bytes, self._collector)
        return self.normal.late_readers(read, False) & self.normal.reading

    def free_token(self, head: Slot, member: Slot, needs: Needs) -> Needs:
        """Have the head of a chain wait for the owners of a token that a later member sets."""
        bit: i64 = 1 << member.token
        for earlier in self.slots[head.index : member.index]:
            if earlier.requirement.takes_token and earlier.token == member.token:
                message = "this is fused with the send before it, so it needs a token of its own"
                raise self.program.error(member.requirement, message)
        dst = needs.dst | self.normal.unfinished & bit
        return Needs(needs.src, dst, needs.fused_src, needs.fused_dst | self.fused.unfinished & bit)

    def eot_needs_token(self, slot: Slot, needs: Needs) -> bool:
        """An EOT send sets a token only to wait for one, or so that it may have a distance."""
        requirement = slot.requirement
        if names_token(requirement):
            return slot.use == SET or slot.use == INC
        has_distance = self.owed.count > 0 or slot.distance > 0
        if has_distance and self.fields.spell(requirement, ALL, UNUSED) == NO_FIT:
            return True
        fixed = requirement.fixed
        fits = not fixed.distance or self.fields.holds(requirement, fixed.pipe, SET)
        return fits and needs.dst | needs.fused_dst != 0

    def set_token(self, slot: Slot, needs: Needs) -> Needs:
        """Have an instruction set `slot.token`. Gives the needs that this leaves unmet."""
        slot.use = SET
        # The wait that it implies is sure only for the instruction itself (T2).
        if needs is NO_NEEDS or slot.requirement.atomic or slot.requirement.waits_for_others:
            return needs
        bit: i64 = 1 << slot.token
        return Needs(
            needs.src & ~bit, needs.dst & ~bit, needs.fused_src & ~bit, needs.fused_dst & ~bit
        )

    def owe_tokens(self, slot: Slot, needs: Needs) -> None:
        dst = needs.dst | needs.fused_dst
        fused_src = needs.fused_src
        src = (needs.src | fused_src) & ~dst
        self._owe_each(slot, DST, dst, needs.fused_dst | fused_src)
        self._owe_each(slot, SRC, src, fused_src)

    def _owe_each(self, slot: Slot, use: i64, tokens: i64, fused: i64) -> None:
        while tokens:
            token = lowest_bit(tokens)
            tokens &= tokens - 1
            earliest = self.earliest(slot, self.setter[token] + 1)
            self.owed.add_token(use, token, earliest, fused >> token & 1 != 0)

    # What waits and instructions change

    def retire(self, src: i64, dst: i64, is_fused: bool) -> None:
        self.normal.wait(src, dst)
        if is_fused:
            self.fused.wait(src, dst)
        self.awaited |= src | dst

    def retire_field_token(self, slot: Slot) -> None:
        if slot.requirement.is_skippable():
            self.awaited |= 1 << slot.token
            return
        bit: i64 = 1 << slot.token
        is_fused = slot.requirement.never_dropped
        self.retire(bit, bit if slot.use == DST else 0, is_fused)

    def _claim(self, slot: Slot) -> None:
        lanes = slot.requirement.op.lanes()
        self.normal.claim(slot.token, lanes)
        if slot.requirement.never_dropped:
            self.fused.claim(slot.token, lanes)

    def issue(self, slot: Slot) -> None:
        if slot.requirement.kind & DUMMY_READ:
            self._read_by_dummy(slot)
        if slot.owns_token():
            self._own(slot)
        if slot.requirement.kind & NARROWS_MASK:
            self.normal.narrow_mask()
        self.pipes.issue(slot)

    def _read_by_dummy(self, slot: Slot) -> None:
        self._read_too_soon |= self.unread_under(slot)
        row = self.program.dummy_rows.get(slot.index)
        if row is not None:
            normal = self.normal
            normal.retire_late_reads(normal.late_readers(row, True) & ~self._read_too_soon)
            self._read_too_soon = 0

    def _own(self, slot: Slot) -> None:
        requirement = slot.requirement
        op = requirement.op
        message = op.message
        payload = last_grfs = EMPTY
        if message is not None and self.target.send_early_src:
            payload = op.reads.within(0, ADDRESS)
            last_grfs = late_grfs(op, message, self.target.grf_bytes, self._collector)
        kind = requirement.kind
        if slot.use == SET:
            self._claim(slot)
            kind |= SETS_TOKEN
        reads, writes = requirement.reads, requirement.writes
        owner = Owner(reads, writes, payload, last_grfs, kind, op.queue(), op.lanes())
        self.normal.add(slot.token, owner)
        if self.program.drops_masked and requirement.no_mask:
            self.fused.add(slot.token, owner)
        self.setter[slot.token] = slot.index


def _plain_owner(board: Scoreboard, token: i64) -> i64:
    is_plain = board.unfinished >> token & 1 and board.owners[token].kind & SETS_TOKEN
    return 1 << token if is_plain else 0
