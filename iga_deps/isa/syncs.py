"""The instructions that an assigner inserts."""

from typing import Final

from mypy_extensions import i64

from iga_deps.isa import operands
from iga_deps.isa.bits import bit_numbers, is_single, lowest_bit
from iga_deps.isa.fields import FieldFormat
from iga_deps.isa.instruction import NO_MASK, Instruction, Notes, Options
from iga_deps.isa.opcodes import MOV, OPCODES, Operation
from iga_deps.isa.operands import BANKS, NULL, File, Immediate, Operand, Register
from iga_deps.isa.swsb import DST, SRC, UNUSED, Swsb, swsb_of
from iga_deps.isa.types import UD, UNTYPED

_NOP: Final = Operation(OPCODES["sync"], "sync.nop", "nop")
_ALL_READS: Final = Operation(OPCODES["sync"], "sync.allrd", "allrd")
_ALL_WRITES: Final = Operation(OPCODES["sync"], "sync.allwr", "allwr")
_MOV: Final = Operation(MOV, "mov")
_NOWHERE: Final = NULL.replace(UD, operands.strided(1), "")


def token_list(bits: i64) -> Immediate:
    names = ",".join([f"${token}" for token in bit_numbers(bits)])
    return Immediate(bits, UNTYPED, f"({names})")


def _sync(operation: Operation, operand: Operand, options: Options) -> Instruction:
    # It always has (W). With fused EUs, an instruction without may be dropped, and its waits too.
    return Instruction(operation, NO_MASK, 1, 0, None, None, (operand,), options)


def sync_nop(swsb: Swsb, compacted: bool = False) -> Instruction:
    return _sync(_NOP, NULL, Options(("Compacted",) if compacted else (), swsb))


def sync_all(use: i64, tokens: i64, swsb: Swsb) -> Instruction:
    """A wait for the `.src` or the `.dst` of several tokens."""
    return _sync(_ALL_READS if use == SRC else _ALL_WRITES, token_list(tokens), Options((), swsb))


def sync_count(field: FieldFormat, pipe: i64, src: i64, dst: i64) -> i64:
    """How many instructions `syncs_for` gives."""
    if not src or not dst:
        return 1 if (src | dst) or pipe >= 0 else 0
    # A sync lists tokens of one kind. A single token of the other kind may fit in its own field.
    fits_field = (is_single(dst) and field.holds(pipe, DST)) or (is_single(src) and pipe < 0)
    return 1 if fits_field else 2


def syncs_for(
    field: FieldFormat, pipe: i64, distance: i64, src: i64, dst: i64
) -> list[Instruction]:
    """The fewest syncs that wait for a distance, and for the `.src` and `.dst` of sets of tokens.

    `field` is the format of a sync's own field.
    """
    alone = swsb_of(pipe, distance, UNUSED, 0)
    count = sync_count(field, pipe, src, dst)
    if count == 2:
        return [sync_all(SRC, src, alone), sync_all(DST, dst, alone)]
    if is_single(dst) and field.holds(pipe, DST):
        swsb = alone.with_token(DST, lowest_bit(dst))
        return [sync_all(SRC, src, swsb) if src else sync_nop(swsb)]
    if is_single(src) and pipe < 0:
        swsb = alone.with_token(SRC, lowest_bit(src))
        return [sync_all(DST, dst, swsb) if dst else sync_nop(swsb)]
    if src | dst:
        return [sync_all(SRC if src else DST, src | dst, alone)]
    return [sync_nop(alone)] if count else []


def dummy_read(register: i64, swsb: Swsb) -> Instruction:
    """The read that proves that a send has let go of `register` (rule E4)."""
    return _dummy(Register(BANKS["r"], register, 0, UD, operands.BROADCAST), swsb)


def dummy_mov(swsb: Swsb) -> Instruction:
    """What stands in front of a write-combining block that would start a kernel (rule E7)."""
    return _dummy(Immediate(1, UD), swsb)


def _dummy(source: Operand, swsb: Swsb) -> Instruction:
    options = Options((), swsb)
    return Instruction(_MOV, NO_MASK, 1, 0, None, _NOWHERE, (source,), options, Notes(dummy=True))


def is_null_mov(instruction: Instruction) -> bool:
    """An unpredicated `(W) mov (1) null ...` without a condition modifier."""
    if instruction.operation.opcode is not MOV or instruction.size != 1:
        return False
    dst, guard = instruction.dst, instruction.guard
    if not isinstance(dst, Register) or dst.file is not File.NULL:
        return False
    return guard.no_mask and guard.flag is None and instruction.condition is None


def is_dummy_read(instruction: Instruction) -> bool:
    if not is_null_mov(instruction):
        return False
    dst, source = instruction.dst, instruction.sources[0]
    return (
        isinstance(source, Register)
        and source.file is File.GRF
        and source.first_bit == 0
        and source.type is UD
        and dst is not None
        and dst.type is UD
    )


def is_dummy(instruction: Instruction) -> bool:
    """Whether it has the form of a `dummy_read` or a `dummy_mov`, and so may be marked as one."""
    return is_dummy_read(instruction) or is_constant_null_mov(instruction)


def is_constant_null_mov(instruction: Instruction) -> bool:
    return is_null_mov(instruction) and isinstance(instruction.sources[0], Immediate)
