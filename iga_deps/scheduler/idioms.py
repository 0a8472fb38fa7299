"""Recognises the instructions whose place matters for a reason that no register shows.

A compiler schedules first and applies its workarounds afterwards. In finished code those look like
dead or independent instructions, and a scheduler that moved them would bring the fault back. The
sources are vISA's `CheckBarrier`, `G4_INST::isOptBarrier`, `SWWA.cpp` and `insertPageFaultWA`, and
oneDNN's `doReadSuppressionWA`.
"""

from typing import Final

from mypy_extensions import i64

from iga_deps.deps.instructions.special_registers import special_register
from iga_deps.deps.ops import DISCARDS_RESULT, ENDS_THREAD, EXECUTES, Op
from iga_deps.hardware.messages import DC0, DCRO, SAMPLER, Message
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import CSEL, MOV, Form, Spelling
from iga_deps.isa.operands import File, Immediate, Operand, Register

_PLACED_OPTIONS: Final = ["Breakpoint", "Serialize", "Switch"]


def is_wall(op: Op) -> bool:
    """Whether nothing may pass this instruction, in either direction."""
    instruction = op.instruction
    operation = instruction.operation
    if not op.kind & EXECUTES or operation.form is Form.BRANCH or operation.is_math_macro:
        return True
    for name in instruction.options.names:
        if name in _PLACED_OPTIONS:
            return True
    if op.message is not None:
        return op.kind & ENDS_THREAD != 0 or not _only_accesses_memory(instruction, op.message)
    if special_register(instruction) is not None or _names_protected_register(instruction):
        return True
    # Clearing all of `a0` protects the channels that a later indirect access has switched off.
    return instruction.size > 1 and clears(instruction, File.ADDRESS)


def _only_accesses_memory(instruction: Instruction, message: Message) -> bool:
    """Other messages signal, synchronise or start threads. So does `sendc`, to any function."""
    operation = instruction.operation
    if operation.opcode.name.endswith("c") and operation.spelling is not Spelling.ATOMIC:
        return False
    return message.uses_cache or message.unit == SAMPLER or DC0 <= message.unit <= DCRO


def _names_protected_register(instruction: Instruction) -> bool:
    for source in instruction.sources:
        if _is_in(source, File.PROTECTED):
            return True
    return _is_in(instruction.dst, File.PROTECTED)


def clears(instruction: Instruction, file: File) -> bool:
    """Whether it moves a zero to a register of this file."""
    if instruction.operation.opcode is not MOV or not _is_in(instruction.dst, file):
        return False
    source = instruction.sources[0]
    return isinstance(source, Immediate) and source.bits() == 0


def has_no_result(op: Op) -> bool:
    """An arithmetic instruction that writes nothing is there to wait, to mark or to separate."""
    return op.instruction.operation.form is Form.ALU and op.writes.summary == 0


def awaits_result(op: Op) -> bool:
    """A `mov` of a register to null holds later messages back until that register has arrived.

    That is how a fence is committed, and how a probe takes a page fault ahead of its store.
    """
    instruction = op.instruction
    if instruction.operation.opcode is not MOV or op.kind & DISCARDS_RESULT:
        return False
    return has_no_result(op) and _is_in(instruction.sources[0], File.GRF)


def copies_onto_itself(instruction: Instruction) -> bool:
    """A `mov` or `csel` of a register onto itself flushes the read suppression buffers."""
    opcode, dst = instruction.operation.opcode, instruction.dst
    if (opcode is not MOV and opcode is not CSEL) or not isinstance(dst, Register):
        return False
    for source in instruction.sources:
        if not isinstance(source, Register) or not _is_same_element(source, dst):
            return False
        if not _has_same_last_element(source, dst, instruction.size):
            return False
    return True


def _is_same_element(one: Register, other: Register) -> bool:
    if one.bank is not other.bank or one.number != other.number or one.type is not other.type:
        return False
    return one.first_bit == other.first_bit and not one.modifier and not other.modifier


def _has_same_last_element(source: Register, dst: Register, size: i64) -> bool:
    return source.layout(size, False).last_element(size) == dst.layout(size, True).last_element(
        size
    )


def _is_in(operand: Operand | None, file: File) -> bool:
    return isinstance(operand, Register) and operand.file is file
