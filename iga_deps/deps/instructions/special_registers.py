"""What an instruction does to the special registers, such as `cr0`, `sr0` and `tm0` (rule A3).

These have side effects, so an access usually waits until nothing at all is pending. A *mode
access* need not wait for sends. It only reads `cr0.0` or `sr0`, or changes the floating-point modes
in `cr0.0`. Bit 31 of `cr0.0` is the *exception bit*, and clearing it leaves a system routine. So a
write is a mode access only if it is proved to leave that bit alone.
"""

from typing import Final

from mypy_extensions import i64

from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import AND, MOV, OR, XOR
from iga_deps.isa.operands import BANKS, File, Immediate, Operand, Register
from iga_deps.isa.types import INTEGER

_CONTROL: Final = BANKS["cr"]
_STATE: Final = BANKS["sr"]
_MODE_BITS: Final = 32  # the width of cr0.0
_EXCEPTION_BIT: Final = 1 << 31


def special_register(instruction: Instruction) -> Operand | None:
    """The first one that it names, if any."""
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
    """`restores_mode` says that known values show its result to keep the exception bit."""
    for source in instruction.sources:
        if isinstance(source, Register) and _is_special(source):
            reach = _control_bits(source, instruction.size, False)
            if source.bank is not _STATE and reach > _MODE_BITS:
                return False
    dst = instruction.dst
    if not isinstance(dst, Register) or not _is_special(dst):
        return True
    bits = _control_bits(dst, instruction.size, True)
    if bits != _MODE_BITS:
        return bits <= 16  # the low word does not have the exception bit
    last = instruction.sources[len(instruction.sources) - 1]
    mask = last.element(0) if isinstance(last, Immediate) and not instruction.is_relocated else None
    kept = exception_bit_source(instruction, mask)
    return restores_mode or (kept is not None and is_mode_register(kept))


def _control_bits(register: Register, channels: i64, written: bool) -> i64:
    """How far into cr0 an operand reaches. Any other register counts as beyond cr0.0."""
    if register.bank is not _CONTROL or register.number != 0:
        return 2 * _MODE_BITS
    elements = register.layout(channels, written).last_element(channels) + 1
    return register.first_bit + elements * register.type.bits


def is_mode_register(register: Register) -> bool:
    """Whether it is all of cr0.0."""
    return _control_bits(register, 1, False) == register.type.bits == _MODE_BITS


def exception_bit_source(instruction: Instruction, mask: int | None) -> Register | None:
    """The source whose bit 31 becomes that of the result, if the instruction is on one dword.

    `mask` is the value of src1, if that is known.
    """
    opcode, dst = instruction.operation.opcode, instruction.dst
    if opcode is AND or opcode is OR or opcode is XOR:
        # An `and` keeps the bits that are set in its mask, and the others keep those that are not.
        if mask is None or bool(mask & _EXCEPTION_BIT) != (opcode is AND):
            return None
    elif opcode is not MOV:
        return None
    source = instruction.sources[0]
    if not isinstance(dst, Register) or not isinstance(source, Register):
        return None
    if instruction.size != 1 or instruction.traits() != INTEGER or dst.modifier or source.modifier:
        return None
    return source if dst.type.bits == source.type.bits == 32 else None
