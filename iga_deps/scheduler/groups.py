"""Cuts a kernel into groups, which move as a whole, and says which of them may not move at all.

A group is a stretch of the input. Mostly it is one instruction, with the waiting syncs before it.
It can also be an `{Atomic}` chain, a `dpas` macro, or the idiom of a workaround together with the
instruction that it protects. A *wall* is a group that nothing passes.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr, u8

from iga_deps.deps.dpas.macro_rules import leads_as_dummy
from iga_deps.deps.dpas.macros import DpasMacroBuilder
from iga_deps.deps.ops import DISCARDS_RESULT, DUMMY_DPAS, ENDS_THREAD, FENCE, SEND, Op
from iga_deps.deps.ordering.entries import pinned_places
from iga_deps.isa.instruction import ATOMIC, FORWARD, Instruction
from iga_deps.isa.opcodes import Form
from iga_deps.isa.operands import File, Register
from iga_deps.isa.syncs import is_constant_null_mov
from iga_deps.kernel.kernel import Kernel
from iga_deps.scheduler.idioms import (
    awaits_result,
    clears,
    copies_onto_itself,
    has_no_result,
    is_wall,
)
from iga_deps.scheduler.orders import keeps_dpas_in_order

_NONE: Final = -1


@final
@mypyc_attr(acyclic=True)
class Group:
    """The instructions from `start` up to `end`. It `opens_block` if it may not move up."""

    def __init__(self, start: i64, end: i64, is_wall: bool, opens_block: bool) -> None:
        self.start: Final = start
        self.end: Final = end
        self.is_wall: Final = is_wall
        self.opens_block: Final = opens_block


def find_groups(
    kernel: Kernel, ops: list[Op], macros: list[list[int]], keep: bool, offsets_may_move: bool
) -> list[Group]:
    """With `keep`, every annotation stays as it is written, so its instruction is a wall."""
    marks = _Marks(kernel, ops)
    marks.mark_instructions(keep)
    marks.mark_macros(macros)
    marks.mark_offsets(offsets_may_move)
    return marks.groups()


def assigned_macros(kernel: Kernel, rule: str, forward: bool) -> list[list[int]]:
    """The members of each macro that `assign` would form."""
    for instruction in kernel.instructions:
        if instruction.operation.form is Form.DPAS:
            return [macro.members for macro in DpasMacroBuilder(kernel, rule, forward).build()]
    return []


@final
class _Marks:
    """For each instruction: whether it is a wall, and whether it is tied to the one after it."""

    def __init__(self, kernel: Kernel, ops: list[Op]) -> None:
        self.kernel: Final = kernel
        self.ops: Final = ops
        self.walls: Final = vec[u8]([0] * (len(ops) + 1))
        self.tied: Final = vec[u8]([0] * (len(ops) + 1))
        # The latest flush before sends, and the last of the sends that are tied to it.
        self.flush: i64 = _NONE
        self.last_flushed: i64 = _NONE

    def mark_instructions(self, keep: bool) -> None:
        for index in range(len(self.ops)):
            op = self.ops[index]
            instruction = op.instruction
            if instruction.is_kept() or (keep and _is_annotated(instruction)):
                self.walls[index] = 1
            if instruction.only_waits():
                continue
            if is_wall(op):
                self.walls[index] = 1
            if instruction.has(ATOMIC | FORWARD) or op.kind & DUMMY_DPAS:
                self._tie(index, self._next(index))
            if op.kind & SEND:
                self._mark_message(index, op)
            elif has_no_result(op):
                self._mark_dummy(index, op)
            elif copies_onto_itself(instruction):
                self._mark_flush(index)

    def _mark_message(self, index: i64, op: Op) -> None:
        if op.kind & FENCE and self._kind(self._next(index)) & FENCE:  # a doubled typed fence
            self._tie(index, self._next(index))
        if op.kind & ENDS_THREAD:
            self._mark_accumulator_clearing(index)
        # oneDNN flushes once for a series of predicated loads, and sets flags between them. What
        # has read their registers before the flush must not sink below it.
        is_predicated_load = op.instruction.guard.flag is not None and op.writes.summary != 0
        if is_predicated_load and _NONE < self.last_flushed < index:
            self.walls[self.flush] = 1

    def _mark_accumulator_clearing(self, end: i64) -> None:
        """It stands before the sends that end the thread, and has to stay its last arithmetic."""
        for index in range(end - 1, -1, -1):
            op = self.ops[index]
            instruction = op.instruction
            if clears(instruction, File.ACC):
                self._tie(index, end)
                return
            is_passed = op.kind & SEND or instruction.only_waits() or has_no_result(op)
            if op.kind & ENDS_THREAD or not (is_passed or copies_onto_itself(instruction)):
                return

    def _mark_dummy(self, index: i64, op: Op) -> None:
        """The dummy reads of rule E4 go with the instruction that they were written for.

        One that awaits a result is kept in order with the messages. Any other may be a marker, or
        may keep two instructions apart.
        """
        following = self._next(index)
        opens_row = is_constant_null_mov(op.instruction) and self._kind(following) & DISCARDS_RESULT
        if opens_row or op.kind & DISCARDS_RESULT:
            self._tie(index, following)
        elif not awaits_result(op):
            self.walls[index] = 1

    def _mark_flush(self, index: i64) -> None:
        """A flush protects what directly follows it, which may be several sends.

        One before a `dpas` serves the later ones too, so it moves only where they stay in order.
        """
        following = self._next(index)
        self._tie(index, following)
        if self._kind(following) & SEND:
            while self._kind(self._next(following)) & SEND:
                self._tie(following, self._next(following))
                following = self._next(following)
            self.flush, self.last_flushed = index, following
        elif following < len(self.ops):
            protected = self.ops[following].instruction
            is_systolic = protected.operation.form is Form.DPAS
            may_move = is_systolic and keeps_dpas_in_order(self.kernel.target)
            if not may_move and not copies_onto_itself(protected):
                self.walls[index] = 1

    def mark_macros(self, macros: list[list[int]]) -> None:
        lone: i64 = _NONE  # the macro before, if it has one member
        for members in macros:
            self._tie(members[0], members[-1])
            if self.kernel.target.dummy_dpas and lone != _NONE:
                self._separate_dpas(lone, members[0])
            lone = members[0] if len(members) == 1 else _NONE

    def _separate_dpas(self, earlier: i64, later: i64) -> None:
        """On Xe-HPG, whether a `dpas` needs a dummy depends on the waits since a lone one before.

        That matters only if they share src1 (Wa_18023229625). And two that are brought together
        must not come to look like a dummy and its member.
        """
        first, second = self.ops[earlier].instruction, self.ops[later].instruction
        one, other = first.sources[1], second.sources[1]
        shares_src1 = (
            isinstance(one, Register) and isinstance(other, Register) and one.number == other.number
        )
        if shares_src1 or leads_as_dummy(first, second, self.kernel.target):
            self.walls[earlier] = self.walls[later] = 1

    def mark_offsets(self, may_move: bool) -> None:
        """Marks the instructions whose offsets the code itself, or a container, relies on."""
        kernel = self.kernel
        for index in kernel.fixed_places() if may_move else pinned_places(kernel):
            self.walls[index] = 1
        for displacement in kernel.references.displacements:
            self.walls[displacement.index] = 1
        # The code before an entry that stays has only as much room for waits as the input gives it.
        entries = [int(anchor.index) for anchor in kernel.anchors if anchor.is_entry]
        for index in range(max(entries) if entries and not may_move else 0):
            self.walls[index] = 1

    def groups(self) -> list[Group]:
        """Where a boundary cuts a tie, as between a flush and a branch, both parts are walls."""
        count = len(self.ops)
        is_boundary = vec[u8]([0] * (count + 1))
        for place in self.kernel.boundaries():
            is_boundary[place] = 1
        is_boundary[count] = 1
        groups: list[Group] = []
        start: i64 = 0
        has_wall = False
        for index in range(count):
            has_wall = has_wall or self.walls[index] != 0
            is_tied = self.tied[index] != 0
            goes_on = is_tied or self.ops[index].instruction.only_waits()
            if is_boundary[index + 1] or not goes_on:
                groups.append(Group(start, index + 1, has_wall or goes_on, is_boundary[start] != 0))
                start, has_wall = index + 1, is_tied
        return groups

    def _tie(self, first: i64, last: i64) -> None:
        for index in range(first, last):
            self.tied[index] = 1

    def _next(self, index: i64) -> i64:
        """The next instruction that does more than wait, or the end."""
        index = min(index + 1, len(self.ops))
        while index < len(self.ops) and self.ops[index].instruction.only_waits():
            index += 1
        return index

    def _kind(self, index: i64) -> i64:
        return self.ops[index].kind if index < len(self.ops) else i64(0)


def _is_annotated(instruction: Instruction) -> bool:
    return bool(instruction.swsb) or instruction.only_waits()
