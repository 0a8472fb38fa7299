"""Bounds a remainder by a constant, such as the index `i % 12`.

There is no instruction for it. A compiler multiplies by a reciprocal, shifts the high half of the
product right, and takes that quotient times the divisor away again. No bound on a single step
shows that the result is small, so the steps are followed as `Quotient`s of the dividend.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.bounds import WORD, Bound, bound_of
from iga_deps.deps.contents import NOWHERE, Contents, Quotient, position_of
from iga_deps.deps.depset import ACCUMULATORS, ADDRESS, DepSet
from iga_deps.hardware.checks import high_half_grfs
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import ADD, MAD, MOV, MUL, MULLH, OPCODES, SHR
from iga_deps.isa.operands import File, Immediate, Operand, Register, scalar_value
from iga_deps.isa.types import INTEGER, UD

_MACH: Final = OPCODES["mach"]
_STEPS: Final = frozenset([MOV, MUL, _MACH, MULLH, SHR])
_LARGEST_DWORD: Final = 0xFFFFFFFF


def makes_quotients(instruction: Instruction) -> bool:
    dst = instruction.dst
    if not isinstance(dst, Register) or dst.modifier or dst.type.bits != 32:
        return False
    if (dst.file is not File.GRF and dst.file is not File.ACC) or instruction.is_relocated:
        return False
    opcode = instruction.operation.opcode
    if opcode not in _STEPS or instruction.traits() != INTEGER or instruction.notes is not None:
        return False
    if instruction.guard.flag is not None:  # a quotient would have to end at a write of the flag
        return False
    return opcode is MOV or isinstance(instruction.sources[1], Immediate)


def divides_exactly(reciprocal: int, shift: int, divisor: int) -> bool:
    """Whether `x * reciprocal >> shift` is `x // divisor` for every dword `x`."""
    excess = reciprocal * divisor - (1 << shift)
    return excess >= 0 and excess * _LARGEST_DWORD < 1 << shift


@final
class Remainders:
    def __init__(self, grf_bytes: i64) -> None:
        self.grf_bytes: Final = grf_bytes

    def quotients(
        self, instruction: Instruction, state: Contents, wanted: DepSet
    ) -> dict[int, Quotient]:
        """Those among the `wanted` results of an instruction that `makes_quotients`."""
        dst = instruction.dst
        assert isinstance(dst, Register)
        is_mullh = instruction.operation.opcode is MULLH
        high_half = high_half_grfs(instruction) * self.grf_bytes * i64(is_mullh)
        results: dict[int, Quotient] = {}
        for channel in range(instruction.size):
            position = position_of(instruction, dst, channel, self.grf_bytes) + high_half
            if wanted.touches(position, position + 4):
                result = self._step(instruction, channel, state)
                if result is not None and not wanted.touches(result.dividend, result.dividend + 4):
                    result.guard = state.guard_of(instruction, channel)
                    results[position] = result
        return results

    def _step(self, instruction: Instruction, channel: i64, state: Contents) -> Quotient | None:
        opcode, source = instruction.operation.opcode, instruction.sources[0]
        known = self._quotient(instruction, source, channel, state)
        if opcode is MOV:
            return known.scaled(1) if known is not None and known.shift else None
        constant = scalar_value(instruction.sources[1])
        if constant is None:
            return None
        if opcode is SHR:
            if known is None or known.factor != 1 or not known.shift or source.type is not UD:
                return None
            return Quotient(known.dividend, known.reciprocal, known.shift + (constant & 31), 1)
        if opcode is MUL and known is not None and known.shift:
            return known.scaled(constant)
        return self._product(instruction, channel, constant, state)

    def _product(
        self, instruction: Instruction, channel: i64, constant: int, state: Contents
    ) -> Quotient | None:
        """`mach` adds to what a `mul` by the constant's low word has left in the accumulator."""
        opcode, dst, source = instruction.operation.opcode, instruction.dst, instruction.sources[0]
        dividend = self._place(instruction, source, channel)
        is_unsigned = dst is not None and dst.type is UD and source.type is UD and constant >= 0
        if not is_unsigned or not 0 <= dividend < ADDRESS:
            return None
        if opcode is MUL:
            is_low_half = constant <= WORD and isinstance(dst, Register) and dst.file is File.ACC
            return Quotient(dividend, constant, 0, 1) if is_low_half else None
        if (
            instruction.sources[1].type is not UD
            or not isinstance(dst, Register)
            or dst.file is not File.GRF
        ):
            return None
        if opcode is _MACH:
            low = state.quotient(ACCUMULATORS + 4 * channel, state.guard_of(instruction, channel))
            if low is None or low.shift or low.dividend != dividend:
                return None
            if low.reciprocal != constant & WORD:
                return None
        return Quotient(dividend, constant, 32, 1)

    def remainder(self, instruction: Instruction, channel: i64, state: Contents) -> Bound | None:
        """The bound of an `add` or `mad` that takes a quotient's multiple from its dividend."""
        opcode, sources = instruction.operation.opcode, instruction.sources
        factor = scalar_value(sources[2]) if opcode is MAD else 1 if opcode is ADD else None
        if factor is None:
            return None
        for first in range(2 if opcode is ADD else 1):
            known = self._quotient(instruction, sources[1 - first], channel, state)
            if known is not None and known.shift and sources[first].type.bits >= 16:
                divisor = -int(known.factor) * factor & WORD
                is_dividend = self._place(instruction, sources[first], channel) == known.dividend
                if is_dividend and divides_exactly(known.reciprocal, known.shift, divisor):
                    return bound_of(0, 1, divisor - 1)
        return None

    def _quotient(
        self, instruction: Instruction, source: Operand, channel: i64, state: Contents
    ) -> Quotient | None:
        if source.type.bits != 32:
            return None
        position = self._place(instruction, source, channel)
        return state.quotient(position, state.guard_of(instruction, channel))

    def _place(self, instruction: Instruction, source: Operand, channel: i64) -> i64:
        if not isinstance(source, Register) or source.modifier:
            return NOWHERE
        return position_of(instruction, source, channel, self.grf_bytes)
