"""What an instruction does to the special registers, which have side effects and no bytes (A3)."""

from typing import Final

from mypy_extensions import i64

from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import AND, MOV, OR, XOR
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


def writes_special_register(instruction: Instruction) -> bool:
    return _is_special(instruction.dst)


def is_mode_access(instruction: Instruction, restores_mode: bool = False) -> bool:
    """Whether it only reads cr0.0 or sr0, or writes cr0.0 and leaves the exception bit alone.

    `restores_mode` says that known values have shown its result to have that bit as it is.
    """
    for source in instruction.sources:
        if isinstance(source, Register) and _is_special(source):
            if source.bank is not _STATE and _control_bits(source, instruction.size, False) > 32:
                return False
    dst = instruction.dst
    if not isinstance(dst, Register) or not _is_special(dst):
        return True
    bits = _control_bits(dst, instruction.size, True)
    if bits != 32:
        return bits <= 16
    last = instruction.sources[len(instruction.sources) - 1]
    mask = last.element(0) if isinstance(last, Immediate) and not instruction.is_relocated else None
    kept = exception_bit_source(instruction, mask)
    return restores_mode or (kept is not None and is_mode_register(kept))


def _control_bits(register: Register, channels: i64, written: bool) -> i64:
    """How far into cr0 an operand reaches. Any other register counts as beyond cr0.0."""
    if register.bank is not _CONTROL or register.number != 0:
        return 64
    elements = register.layout(channels, written).last_element(channels) + 1
    return register.first_bit + elements * register.type.bits


def is_mode_register(register: Register) -> bool:
    return _control_bits(register, 1, False) == register.type.bits == 32


def exception_bit_source(instruction: Instruction, mask: int | None) -> Register | None:
    """The dword source whose bit 31 a scalar instruction passes on. `mask` is the value of src1."""
    opcode, dst = instruction.operation.opcode, instruction.dst
    if opcode is AND or opcode is OR or opcode is XOR:
        if mask is None or (mask >> 31 & 1 != 0) != (opcode is AND):
            return None
    elif opcode is not MOV:
        return None
    source = instruction.sources[0]
    if not isinstance(dst, Register) or not isinstance(source, Register):
        return None
    if instruction.size != 1 or instruction.traits() != INTEGER or dst.modifier or source.modifier:
        return None
    return source if dst.type.bits == source.type.bits == 32 else None
