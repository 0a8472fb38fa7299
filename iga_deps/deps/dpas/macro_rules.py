"""The conditions under which `dpas` instructions may form one macro.

Each check gives a *fault*: a clause that says why they may not, or the empty string if they may.
Two operands overlap if they share a GRF. A `dpas` computes `dst = src0 + src1 * src2`, so src0 is
what it accumulates onto, and the other sources are its *factors*.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.hardware.systolic import (
    DESTINATION,
    FULL_DEPTH,
    FULL_REPEAT,
    dpas_grfs,
    dpas_operand,
    is_dummy_dpas,
    is_full_size,
)
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import FORWARD, Instruction
from iga_deps.isa.operands import Operand, Register
from iga_deps.isa.types import BF, F, Type

READS_A_RESULT: Final = "it reads the result of a member"
_GRF_SHIFT: Final = 16  # in the start of an operand


@final
@mypyc_attr(acyclic=True)
class Member:
    """A `dpas` with the GRFs of its operands, at their true sizes, as bits of integers."""

    def __init__(self, instruction: Instruction, target: Target) -> None:
        grf_bytes = target.grf_bytes
        self.instruction: Final = instruction
        self.dst: Final = _grfs(instruction, DESTINATION, grf_bytes)
        self.src0: Final = _grfs(instruction, 0, grf_bytes)
        factors = 0
        for position in range(1, len(instruction.sources)):
            factors |= _grfs(instruction, position, grf_bytes)
        self.factors: Final = factors
        self.reads: Final = self.src0 | factors
        self.full_size: Final = is_full_size(instruction)
        self.dst_start: Final = _start(instruction.dst)
        self.src0_start: Final = _start(instruction.sources[0])
        self.src1_start: Final = _start(instruction.sources[1])
        self.src2_start: Final = _start(instruction.sources[2])
        self.fault = ""  # why it cannot be in any macro
        self.fault = _own_fault(self, target)

    def type(self, position: i64) -> Type:
        operand = dpas_operand(self.instruction, position)
        assert operand is not None
        return operand.type


def _start(operand: Operand | None) -> i64:
    """Where an operand starts, as one number: its GRF above its first bit in that GRF."""
    assert isinstance(operand, Register)
    return (operand.number << _GRF_SHIFT) | operand.first_bit


def grf_of_start(start: i64) -> i64:
    return start >> _GRF_SHIFT


def _grfs(instruction: Instruction, position: i64, grf_bytes: i64) -> int:
    first, end = dpas_grfs(instruction, position, grf_bytes)
    return (1 << int(end)) - (1 << int(first))


def _own_fault(member: Member, target: Target) -> str:
    if member.instruction.operation.depth != FULL_DEPTH:
        return "its depth is not 8"
    if member.dst & member.factors:
        return "its destination overlaps its src1 or src2"
    in_place = member.dst_start == member.src0_start and member.dst == member.src0
    if not in_place and member.dst & member.src0:
        return "its destination overlaps its src0 without being identical to it"
    if not member.full_size and target.platform.macros.full_size_only:
        return f"{target.name} has macros only with a repeat count of 8"
    return ""


def control_fault(first: Instruction, second: Instruction) -> str:
    """Why two neighbours might not both run, or run as different things."""
    if first.operation.opcode is not second.operation.opcode:
        return "it has another opcode"
    return _channel_fault(first, second)


def _channel_fault(first: Instruction, second: Instruction) -> str:
    if first.size != second.size or first.offset != second.offset:
        return "it has another execution size or channel offset"
    if first.guard.no_mask != second.guard.no_mask:
        return "only one of the two has (W)"
    return "" if first.guard.predicate == second.guard.predicate else "it has another predicate"


def leads_as_dummy(first: Instruction, second: Instruction, target: Target) -> bool:
    """Whether `first` is a dummy that only clears the src1 buffer for `second` (M4).

    The two then have to be in one macro, whose conditions ignore the dummy.
    """
    return target.dummy_dpas and is_dummy_dpas(first, second) and not control_fault(first, second)


def type_fault(first: Member, second: Member, target: Target) -> str:
    for position in range(DESTINATION, len(first.instruction.sources)):
        one, other = first.type(position), second.type(position)
        if one is not other:
            mixes = position < 1 and target.platform.macros.mixed_accumulators
            if not mixes or not _are_f_and_bf(one, other):
                return "its operands have other types"
    return ""


def _are_f_and_bf(one: Type, other: Type) -> bool:
    return (one is F and other is BF) or (one is BF and other is F)


def can_forward(first: Member, second: Member) -> bool:
    """Whether `{Fwd}` can hand the result of `first` to `second`, if the platform forwards."""
    for member in (first, second):
        if member.instruction.operation.repeat != FULL_REPEAT:
            return False
    result = first.type(DESTINATION)
    next_result = second.type(DESTINATION)
    return (
        first.dst != 0
        and second.src0 != 0
        and first.dst_start == second.dst_start == second.src0_start
        and (result.bits == 32 or result is BF)
        and second.type(0) is result
        and (next_result is result or _are_f_and_bf(next_result, result))
        and not first.dst & second.factors
    )


@final
class Chain:
    """A macro that grows one member at a time, in constant time for each."""

    def __init__(self, first: Member, target: Target, forward: bool) -> None:
        self.target: Final = target
        self.forward = forward
        self.first: Final = first
        self.last = first
        # The GRFs that members before the last have written, except a result that is forwarded.
        self.earlier_results = 0
        self.all_full_size = first.full_size
        self.one_src1 = True

    def fault(self, member: Member) -> str:
        """Why `member` cannot come next, or the empty string."""
        if self.last.fault:
            return f"no macro can hold it: {self.last.fault}"
        fault = self.newcomer_fault(member)
        return f"the next dpas cannot join: {fault}" if fault else ""

    def newcomer_fault(self, member: Member) -> str:
        """The part of `fault` that lies with `member`."""
        return (
            control_fault(self.last.instruction, member.instruction)
            or type_fault(self.last, member, self.target)
            or member.fault
            or self._data_fault(member)
        )

    def forwards_to(self, member: Member) -> bool:
        return self.forward and can_forward(self.last, member)

    def add(self, member: Member) -> None:
        forwarded = member.dst if self.forwards_to(member) else 0
        self.earlier_results |= self.last.dst & ~forwarded
        self.one_src1 = self.one_src1 and member.src1_start == self.first.src1_start
        self.all_full_size = self.all_full_size and member.full_size
        self.last = member

    def _data_fault(self, member: Member) -> str:
        written = self.earlier_results
        if not self.forwards_to(member):
            written |= self.last.dst
        if written & member.reads:
            return READS_A_RESULT
        one_src1 = self.one_src1 and member.src1_start == self.first.src1_start
        if not one_src1 and not (self.all_full_size and member.full_size):
            return "src1 may change only where every repeat count is 8"
        return ""


def written_faults(macro: list[Member], target: Target, strict: bool) -> list[tuple[int, str]]:
    """The members that a macro as written cannot have, and why (M1, M2)."""
    positions = [n for n in range(len(macro)) if not _is_dummy(macro, n, target)]
    if len(positions) < 2:
        return []
    members = [macro[position] for position in positions]
    faults = _strict_faults(members, target) if strict else _error_level_faults(members, target)
    return [(positions[member], fault) for member, fault in faults]


def _is_dummy(macro: list[Member], position: int, target: Target) -> bool:
    if position + 1 == len(macro):
        return False
    return leads_as_dummy(macro[position].instruction, macro[position + 1].instruction, target)


def forward_fault(member: Member, following: Member | None, target: Target) -> str:
    """Why a written {Fwd} cannot hand the result to the next member of its macro, or nothing."""
    if not member.instruction.has(FORWARD):
        return ""
    if not target.forwarding:
        return "only Crescent Island forwards results, and not in mode FiveCvtToIntNoFwd"
    if following is None:
        return "no member of its macro follows"
    if not can_forward(member, following):
        return "the next dpas has to accumulate onto the same 32-bit or :bf result, both as 8x8"
    return (
        member.fault
        or following.fault
        or control_fault(member.instruction, following.instruction)
        or type_fault(member, following, target)
    )


def _strict_faults(macro: list[Member], target: Target) -> list[tuple[int, str]]:
    faults = [(0, macro[0].fault)]
    chain = Chain(macro[0], target, False)
    for position, member in enumerate(macro[1:], 1):
        chain.forward = forwards(chain.last, member, target)
        faults.append((position, chain.newcomer_fault(member)))
        chain.add(member)
    return [(position, fault) for position, fault in faults if fault]


def _error_level_faults(macro: list[Member], target: Target) -> list[tuple[int, str]]:
    faults: list[tuple[int, str]] = []
    same_src1 = 0  # the first of the latest members that share one src1
    for position, member in enumerate(macro[1:], 1):
        previous = macro[position - 1]
        fault = control_fault(previous.instruction, member.instruction)
        if position + 1 == len(macro) and _follows_dpasw(member, previous):
            fault = _channel_fault(previous.instruction, member.instruction)
        if member.src1_start != previous.src1_start:
            if not previous.full_size and not _may_change_src1(macro[same_src1:position], target):
                fault = fault or "with a repeat count other than 8, {Atomic} promises the same src1"
            same_src1 = position
        if fault:
            faults.append((position, fault))
        if unready_producer(macro, position, target, False) >= 0:
            faults.append((position, READS_A_RESULT))
    return faults


def _follows_dpasw(member: Member, previous: Member) -> bool:
    """oneDNN closes a row of `dpasw` with a plain `dpas`, which the error level accepts (M1)."""
    opcodes = previous.instruction.operation.opcode, member.instruction.operation.opcode
    return opcodes[0].name == "dpasw" and opcodes[1].name == "dpas"


def forwards(first: Member, second: Member, target: Target) -> bool:
    """Whether a written {Fwd} works."""
    written = first.instruction.has(FORWARD) and target.forwarding
    return written and can_forward(first, second)


def unready_producer(macro: list[Member], position: int, target: Target, strict: bool) -> int:
    """The nearest earlier member whose result the one at `position` reads too soon, or -1."""
    reader = macro[position]
    reads = reader.reads
    if position and forwards(macro[position - 1], reader, target):
        reads = reader.factors
    repeats = 0
    for earlier in range(position - 1, -1, -1):
        if _is_dummy(macro, earlier, target):
            continue
        repeats += int(macro[earlier].instruction.operation.repeat)
        if not strict and repeats > int(target.dpas_window):
            break  # vISA counts on the result being there by now
        if macro[earlier].dst & reads:
            return earlier
    return -1


def _may_change_src1(sharing: list[Member], target: Target) -> bool:
    """Whether src1 may change after these members, which share one and are not of full size.

    vISA allows that on DG2 and MTL, and on Crescent Island once they have read enough GRFs.
    """
    if target.platform.macros.src1_may_change:
        return True
    enough = target.platform.macros.src1_change_after
    src0 = sum([member.src0.bit_count() for member in sharing])
    src2 = sum([_grfs(member.instruction, 2, target.grf_bytes).bit_count() for member in sharing])
    return enough > 0 and len(sharing) > 1 and max(src0, src2) >= enough
