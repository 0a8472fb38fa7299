"""What each instruction reads and writes, as a scheduler has to see it.

Footprints are exact where they can be known, and otherwise all that they could be. Order that no
register shows becomes two invented positions, so that it is found like any other dependency.
"""

from typing import Final

from iga_deps.deps.accesses import Effect
from iga_deps.deps.depset import ADDRESS, EMPTY, NO_LIMIT, POSITIONS, depset_of
from iga_deps.deps.ops import (
    BARRIER,
    ENDS_THREAD,
    EXECUTES,
    MAY_WRITE_MEMORY,
    UNKNOWN_ADDRESS,
    UNKNOWN_LENGTH,
    Op,
    build_ops,
)
from iga_deps.deps.special import special_register
from iga_deps.hardware.pipes import TOKEN
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import SEL, Form
from iga_deps.isa.operands import Address, File, Operand, Register
from iga_deps.kernel.flow.graph import CONVERGENT, FlowGraph

# Every message reads the first, and every instruction the second.
_MEMORY: Final = depset_of([range(POSITIONS, POSITIONS + 1)])
_MODES: Final = depset_of([range(POSITIONS + 64, POSITIONS + 65)])
_MEMORY_AND_MODES: Final = _MEMORY.union(_MODES)
_UNKNOWN: Final = UNKNOWN_ADDRESS | UNKNOWN_LENGTH
_NOTHING: Final = Effect(EMPTY, EMPTY, EMPTY, EMPTY, EMPTY, EMPTY)


def find_effects(graph: FlowGraph, target: Target, ops: list[Op]) -> list[Effect]:
    """`ops` are those of the error level."""
    divergence = graph.divergence()
    leaving = {block.end - 1 for block in graph.blocks if block.leaves and block.calls()}
    widened: list[Op] = []
    effects: list[Effect] = []
    for index, op in enumerate(ops):
        instruction = op.instruction
        if instruction.only_waits() or not (op.kind or instruction.operation.form is Form.SYNC):
            effects.append(_NOTHING)
            continue
        reads, writes = op.reads, op.writes
        is_masked = not instruction.guard.no_mask and divergence[index] != CONVERGENT
        kills = EMPTY if is_masked or is_predicated(instruction) else writes
        if op.kind & _UNKNOWN or _has_hidden_operand(op):
            widened = widened or build_ops(graph, target, True)
            start = 0 if op.kind & _UNKNOWN else ADDRESS
            reads = reads.union(widened[index].reads.within(start, NO_LIMIT))
            writes = writes.union(widened[index].writes.within(start, NO_LIMIT))
        is_fixed = _is_fixed(instruction) or (len(leaving) > 0 and index in leaving)
        follows = _MODES if op.message is None else _MEMORY_AND_MODES
        orders = _MEMORY_AND_MODES if is_fixed else _MEMORY if _orders_messages(op) else EMPTY
        effects.append(Effect(reads, writes, kills, op.rewrites, follows, orders))
    return effects


def is_predicated(instruction: Instruction) -> bool:
    """Whether a flag decides if it writes. That of a `sel` only chooses the source."""
    return instruction.guard.flag is not None and instruction.operation.opcode is not SEL


def _has_hidden_operand(op: Op) -> bool:
    """The error level leaves out `mme`, and the predicate and `a0` of a token instruction."""
    instruction = op.instruction
    if instruction.operation.is_math_macro or _names(instruction, File.MME):
        return True
    if op.pipe != TOKEN:
        return False
    return instruction.guard.flag is not None or _names(instruction, File.ADDRESS)


def _is_fixed(instruction: Instruction) -> bool:
    """Nothing may pass a special register, or a wait that a builder was asked for."""
    notes = instruction.notes
    if notes is not None and (notes.after or notes.after_bytes):
        return True
    return special_register(instruction) is not None


def _orders_messages(op: Op) -> bool:
    if op.message is not None:
        return op.kind & (MAY_WRITE_MEMORY | BARRIER | ENDS_THREAD) != 0
    return not op.kind & EXECUTES or _names(op.instruction, File.PROTECTED)


def _names(instruction: Instruction, file: File) -> bool:
    for source in instruction.sources:
        if _is_in(source.surface if isinstance(source, Address) else source, file):
            return True
    return _is_in(instruction.dst, file)


def _is_in(operand: Operand | None, file: File) -> bool:
    return isinstance(operand, Register) and operand.file is file
