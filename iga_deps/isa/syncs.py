"""The instructions that an assigner inserts."""

from typing import Final

from mypy_extensions import i64

from iga_deps.isa import operands
from iga_deps.isa.instruction import NO_MASK, Instruction, Notes, Options
from iga_deps.isa.opcodes import MOV, OPCODES, Operation
from iga_deps.isa.operands import BANKS, NULL, File, Immediate, Operand, Register
from iga_deps.isa.swsb import MAX_TOKENS, SRC, Swsb
from iga_deps.isa.types import UD, UNTYPED

_NOP: Final = Operation(OPCODES["sync"], "sync.nop", "nop")
_ALL_READS: Final = Operation(OPCODES["sync"], "sync.allrd", "allrd")
_ALL_WRITES: Final = Operation(OPCODES["sync"], "sync.allwr", "allwr")
_MOV: Final = Operation(MOV, "mov")
_NOWHERE: Final = NULL.replace(UD, operands.strided(1), "")


def tokens_in(bits: i64) -> list[int]:
    return [token for token in range(MAX_TOKENS) if bits >> token & 1]


def token_list(bits: i64) -> Immediate:
    names = ",".join([f"${token}" for token in tokens_in(bits)])
    return Immediate(bits, UNTYPED, f"({names})")


def _sync(operation: Operation, operand: Operand, options: Options) -> Instruction:
    # Always (W): with fused EUs a masked instruction can be dropped with its waits.
    return Instruction(operation, NO_MASK, 1, 0, None, None, (operand,), options)


def sync_nop(swsb: Swsb, compacted: bool = False) -> Instruction:
    return _sync(_NOP, NULL, Options(("Compacted",) if compacted else (), swsb))


def sync_all(use: i64, tokens: i64, swsb: Swsb) -> Instruction:
    """A wait for the `.src` or the `.dst` of several tokens."""
    return _sync(_ALL_READS if use == SRC else _ALL_WRITES, token_list(tokens), Options((), swsb))


def dummy_read(register: i64, swsb: Swsb) -> Instruction:
    """The read that proves that a send has let go of `register` (rule E4)."""
    source = Register(BANKS["r"], register, 0, UD, operands.SCALAR)
    dummy = Instruction(_MOV, NO_MASK, 1, 0, None, _NOWHERE, (source,), Options((), swsb))
    notes = dummy.notes = Notes()
    notes.dummy = True
    return dummy


def is_dummy_read(instruction: Instruction) -> bool:
    dst = instruction.dst
    if not isinstance(dst, Register) or dst.file is not File.NULL:
        return False
    guard = instruction.guard
    if instruction.operation.opcode is not MOV or not guard.no_mask or guard.flag is not None:
        return False
    source = instruction.sources[0]
    return (
        instruction.size == 1
        and instruction.condition is None
        and isinstance(source, Register)
        and source.file is File.GRF
        and source.first_bit == 0
        and source.type is UD
        and dst.type is UD
    )
