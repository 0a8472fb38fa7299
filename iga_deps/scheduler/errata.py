"""The pairs of instructions that must not become neighbours in their pipe.

A pipe keeps the operands that it has just read, and does not read them again if the next
instruction names the same registers. Two errata make it reuse the wrong data. vISA separates such
pairs with a dummy instruction after it has scheduled. We add none, so we must create none.

Both rules are applied on every platform, and are a little wider than vISA's. That costs next to
nothing, and no platform file can get them wrong.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.deps.ops import Op
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import MOV, MUL, OPCODES, SEL
from iga_deps.isa.operands import File, Indirect, Operand, Register
from iga_deps.isa.swsb import INT
from iga_deps.isa.types import DF, FLOATING, HF, F

NOBODY: Final = -1
# Each erratum is about successive instructions of one *stream*. An instruction can be in both.
INTEGER_STREAM: Final = 0
FLOAT_STREAM: Final = 1
STREAMS: Final = 2

_MAC: Final = OPCODES["mac"]
_MACH: Final = OPCODES["mach"]
_MACL: Final = OPCODES["macl"]


@final
class Errata:
    def __init__(self, ops: list[Op], grf_bytes: i64) -> None:
        self.ops: Final = ops
        self.grf_bytes: Final = grf_bytes
        # By `_slot`: the next instruction of a stream in the input, from each place on.
        self._following: Final = vec[i64]([NOBODY] * (STREAMS * (len(ops) + 1)))
        for index in range(len(ops) - 1, -1, -1):
            for stream in range(STREAMS):
                following = self.first_from(index + 1, stream)
                if _is_in_stream(ops[index], stream):
                    following = index
                self._following[_slot(index, stream)] = following

    def first_from(self, place: i64, stream: i64) -> i64:
        """The first instruction of a stream at or after a place of the input, or `NOBODY`."""
        return self._following[_slot(place, stream)]

    def forbids(self, earlier: i64, later: i64, stream: i64) -> bool:
        """A pair that the input has already is its author's business."""
        if earlier == NOBODY or later == NOBODY or self.first_from(earlier + 1, stream) == later:
            return False
        first, second = self.ops[earlier].instruction, self.ops[later].instruction
        if stream == INTEGER_STREAM:
            return _reuses_multiplier(first, second, self.grf_bytes)
        return _switches_bus(first, second)


def _slot(place: i64, stream: i64) -> i64:
    return STREAMS * place + stream


def _is_in_stream(op: Op, stream: i64) -> bool:
    if stream == INTEGER_STREAM:
        return op.pipe == INT
    dst = op.instruction.dst
    return op.message is None and dst is not None and dst.type.traits & FLOATING != 0


def _reuses_multiplier(first: Instruction, second: Instruction, grf_bytes: i64) -> bool:
    """A multiplication with a packed src1 gets the src1 of the instruction before it, if that was
    in the same register with another region (Wa_18035690555 on Xe2 and Xe3; vISA's `mulMacRSWA`).
    """
    is_high = _multiplies_high(second)
    if not (is_high or _multiplies_low(second)) or len(first.sources) < 2:
        return False
    if _multiplies_low(first) == is_high:  # a low one is safe after all else, a high one after it
        return False
    one, other = first.sources[1], second.sources[1]
    if isinstance(one, Indirect) or isinstance(other, Indirect):
        return True
    if not isinstance(one, Register) or not isinstance(other, Register):
        return False
    if other.layout(second.size, False).last_element(second.size) == 0:
        return False  # a scalar is not packed
    if not _share_grf(one, first.size, other, second.size, grf_bytes):
        return False
    return is_high != _multiplies_high(first) or not _have_same_layout(first, second)


def _multiplies_low(instruction: Instruction) -> bool:
    return instruction.operation.opcode is MUL or instruction.operation.opcode is _MAC


def _multiplies_high(instruction: Instruction) -> bool:
    return instruction.operation.opcode is _MACH or instruction.operation.opcode is _MACL


def _share_grf(one: Register, size: i64, other: Register, other_size: i64, grf_bytes: i64) -> bool:
    if one.file is not File.GRF or other.file is not File.GRF:
        return False
    last, other_last = _last_grf(one, size, grf_bytes), _last_grf(other, other_size, grf_bytes)
    return one.number <= other_last and other.number <= last


def _last_grf(source: Register, size: i64, grf_bytes: i64) -> i64:
    last_bit = source.first_bit + source.layout(size, False).last_element(size) * source.type.bits
    return source.number + last_bit // (8 * grf_bytes)


def _have_same_layout(first: Instruction, second: Instruction) -> bool:
    """Then either both read a packed src1, or neither does."""
    if first.size != second.size or first.sources[0].type is not second.sources[0].type:
        return False
    if not _lie_alike(first.dst, second.dst, first.size, True):
        return False
    return _lie_alike(first.sources[1], second.sources[1], first.size, False)


def _lie_alike(one: Operand | None, other: Operand | None, size: i64, written: bool) -> bool:
    """Whether their elements are at the same places within their registers."""
    if not isinstance(one, Register) or not isinstance(other, Register):
        return False
    if one.type is not other.type or one.first_bit != other.first_bit:
        return False
    return one.layout(size, written).text == other.layout(size, written).text


def _switches_bus(first: Instruction, second: Instruction) -> bool:
    """The float pipe has a second bus, and loses a source that it shares across a change of bus
    (Xe-HPC; vISA's `fixReadSuppressioninFPU0`).
    """
    if not (_may_use_second_bus(first) or _may_use_second_bus(second)):
        return False
    for position in range(min(len(first.sources), len(second.sources))):
        one, other = first.sources[position], second.sources[position]
        if isinstance(one, Register) and isinstance(other, Register):
            if one.bank is other.bank and one.number == other.number:
                if one.first_bit == other.first_bit and one.type is other.type:
                    return True
        elif isinstance(one, Indirect) and isinstance(other, Indirect):
            return True
    return False


def _may_use_second_bus(instruction: Instruction) -> bool:
    """Plain moves and selections of `:hf` do, and whatever narrows `:df` to `:f`."""
    opcode, dst = instruction.operation.opcode, instruction.dst
    if not instruction.sources or dst is None:
        return False
    source_type = instruction.sources[0].type
    if source_type is HF:
        return opcode is MOV or opcode is SEL
    return source_type is DF and dst.type is F
