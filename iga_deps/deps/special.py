"""What an instruction does to the special registers, which have side effects and no bytes (A3)."""

from typing import Final

from mypy_extensions import i64

from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import AND, OR, XOR
from iga_deps.isa.operands import BANKS, File, Immediate, Operand, Register
from iga_deps.isa.types import INTEGER

_CONTROL: Final = BANKS["cr"]
_STATE: Final = BANKS["sr"]


def special_register(instruction: Instruction) -> Operand | None:
    if _is_special(instruction.dst):
        return instruction.dst
    for source in instruction.sources:
        if _is_special(source):
            return source
    return None


def _is_special(operand: Operand | None) -> bool:
    if not isinstance(operand, Register):
        return False
    return operand.file is File.CONTROL or operand.file is File.SPECIAL


def is_mode_access(instruction: Instruction) -> bool:
    """Whether it only reads cr0.0 or sr0, or writes cr0.0 and leaves the exception bit alone."""
    for source in instruction.sources:
        if isinstance(source, Register) and _is_special(source):
            if source.bank is not _STATE and _control_bits(source, instruction.size, False) > 32:
                return False
    dst = instruction.dst
    if not isinstance(dst, Register) or not _is_special(dst):
        return True
    bits = _control_bits(dst, instruction.size, True)
    return bits <= 16 or (bits == 32 and _keeps_exception_bit(instruction, dst))


def _control_bits(register: Register, channels: i64, written: bool) -> i64:
    """How far into cr0 an operand reaches. Any other register counts as beyond cr0.0."""
    if register.bank is not _CONTROL or register.number != 0:
        return 64
    elements = register.layout(channels, written).last_element(channels) + 1
    return register.first_bit + elements * register.type.bits


def _keeps_exception_bit(instruction: Instruction, dst: Register) -> bool:
    opcode = instruction.operation.opcode
    if (opcode is not AND and opcode is not OR and opcode is not XOR) or dst.modifier:
        return False
    mode, mask = instruction.sources[0], instruction.sources[1]
    if not isinstance(mode, Register) or mode.bank is not _CONTROL or mode.modifier:
        return False
    if instruction.traits() != INTEGER or dst.type.bits != 32 or mode.type.bits != 32:
        return False
    if not isinstance(mask, Immediate) or mask.type.is_vector:
        return False
    return (mask.type.extend(int(mask.value)) >> 31 & 1 != 0) == (opcode is AND)
