"""The sizes of the operands of `dpas`, the matrix multiplication of the systolic array.

`dpas.DxR` has a *depth* D and a *repeat count* R. It multiplies R rows of src2 by the matrix in
src1. An operand is known by its *position* among the sources, or as `DESTINATION`.
"""

from typing import Final

from mypy_extensions import i64

from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import DPASW
from iga_deps.isa.operands import File, Operand, Register
from iga_deps.isa.types import DOUBLE

DESTINATION: Final = -1
FULL_DEPTH: Final = 8
FULL_REPEAT: Final = 8
_NO_GRF: Final = -1


def dpas_operand(instruction: Instruction, position: i64) -> Operand | None:
    return instruction.dst if position == DESTINATION else instruction.sources[position]


def _operations_per_channel(instruction: Instruction) -> i64:
    """How many elements fit the dword that a channel takes at each stage, up to 8."""
    bits = max(instruction.sources[1].type.bits, instruction.sources[2].type.bits)
    return max(min(32 // bits, 8), 1)


def src2_bytes(instruction: Instruction, depth: i64, repeat: i64) -> i64:
    """Its rows lie as far apart as at full depth, so only the last gets shorter with `depth`."""
    elements = (FULL_DEPTH * (repeat - 1) + depth) * _operations_per_channel(instruction)
    return (elements * instruction.sources[2].type.bits + 7) // 8


def dpas_bytes(instruction: Instruction, position: i64, grf_bytes: i64) -> i64:
    """The true size of an operand, without any workaround."""
    operation = instruction.operation
    operand = dpas_operand(instruction, position)
    assert operand is not None
    channels = max(grf_bytes >> 2, instruction.size)
    if operand.type.traits & DOUBLE:
        channels = max(instruction.size, 8)
    if position < 1:  # the result, or what it accumulates onto
        return operation.repeat * channels * operand.type.bits // 8
    if position == 1:
        elements = operation.depth * _operations_per_channel(instruction) * channels
        return elements * operand.type.bits // 8
    if position == 2:
        # The two threads of a fused pair each supply half of the rows of a dpasw.
        repeat = (operation.repeat + 1) // 2 if operation.opcode is DPASW else operation.repeat
        return src2_bytes(instruction, operation.depth, repeat)
    return 1  # the scales of a bdpas lie in one GRF each


def dpas_grfs(instruction: Instruction, position: i64, grf_bytes: i64) -> tuple[i64, i64]:
    """The first GRF of an operand, and the one after its last. Both are 0 for `null`."""
    operand = dpas_operand(instruction, position)
    if not isinstance(operand, Register) or operand.file is not File.GRF:
        return 0, 0
    size = operand.first_bit // 8 + dpas_bytes(instruction, position, grf_bytes)
    return operand.number, operand.number + (size + grf_bytes - 1) // grf_bytes


def is_dummy_dpas(dummy: Instruction, member: Instruction) -> bool:
    """Whether `dummy` only clears the src1 buffer for the `member` after it (rule M4).

    The compiler writes one with the member's destination and no src0. Both its factors are one
    register, which is that destination or lies near the member's src1.
    """
    if dummy.operation.opcode is not member.operation.opcode:
        return False
    if not _is_8x8(dummy) or not _is_8x8(member) or _grf(dummy.sources[0]) != _NO_GRF:
        return False
    dst, filler, src1 = _grf(dummy.dst), _grf(dummy.sources[1]), _grf(member.sources[1])
    if dst != _grf(member.dst) or filler != _grf(dummy.sources[2]) or filler == src1:
        return False
    return filler == dst or src1 - 7 <= filler <= src1 + 7


def _is_8x8(instruction: Instruction) -> bool:
    operation = instruction.operation
    return operation.depth == FULL_DEPTH and operation.repeat == FULL_REPEAT


def _grf(operand: Operand | None) -> i64:
    if isinstance(operand, Register) and operand.file is File.GRF:
        return operand.number
    return _NO_GRF


def is_full_size(instruction: Instruction) -> bool:
    """Whether it has the largest repeat count, which for `:df` is 4."""
    repeat = instruction.operation.repeat
    return repeat == FULL_REPEAT or (repeat == 4 and (instruction.traits() & DOUBLE) != 0)
