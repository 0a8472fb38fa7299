"""Works out what an instruction writes, from what is known about its sources.

It finds two kinds of result. A *constant* comes from an unpredicated `(W)` instruction whose
sources are constants. A *bound* limits a 16-bit word of the result, and often needs nothing of the
sources: `and` with 15 gives at most 15.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.depset import ADDRESS, EMPTY, SCALAR, DepSet
from iga_deps.deps.instructions.footprints import DepSetBuilder
from iga_deps.deps.instructions.special_registers import exception_bit_source, is_mode_register
from iga_deps.deps.values import bounds
from iga_deps.deps.values.bounds import WORD, Bound
from iga_deps.deps.values.contents import NOWHERE, Contents, Guarded
from iga_deps.deps.values.guards import ALWAYS, guard_of, is_predicated
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import ADD, AND, MAD, MOV, MUL, OPCODES, OR, SEL, SHL, SHR, XOR
from iga_deps.isa.operands import File, Immediate, Operand, Register, scalar_value
from iga_deps.isa.types import FLOATING, INTEGER

_ADD3: Final = OPCODES["add3"]
_FBL: Final = OPCODES["fbl"]
# The opcodes whose constants are followed: for integers of any width, and for those up to 32 bits.
_ANY_WIDTH: Final = frozenset([MOV, ADD, AND, OR, XOR])
_UP_TO_DWORDS: Final = frozenset([MUL, SHL, SHR])
_MINUS_ONE: Final = WORD
_SHIFT_COUNT_BITS: Final = 31  # the hardware ignores the others
# Whatever their source, these give a count of bits, or a bit's number and -1 if there is no bit.
_BIT_COUNTS: Final = {
    OPCODES["fbh"]: Bound(_MINUS_ONE, 1, 33),
    OPCODES["lzd"]: Bound(0, 1, 33),
    OPCODES["cbit"]: Bound(0, 1, 33),
}
_BOUNDED: Final = _ANY_WIDTH | _UP_TO_DWORDS | frozenset([MAD, _ADD3, _FBL, SEL, *_BIT_COUNTS])


def _plain_destination(instruction: Instruction) -> Register | None:
    """A direct destination in a GRF, s0 or a0 that gets whole bytes, unsaturated."""
    dst, notes = instruction.dst, instruction.notes
    if not isinstance(dst, Register) or dst.modifier or dst.type.bits < 8:
        return None
    if instruction.is_relocated or (notes is not None and notes.writes is not None):
        return None
    is_followed = dst.file is File.GRF or dst.file is File.SCALAR or dst.file is File.ADDRESS
    return dst if is_followed else None


def makes_constants(instruction: Instruction) -> bool:
    """Whether its result is a constant wherever its sources are."""
    dst, guard = _plain_destination(instruction), instruction.guard
    if dst is None or not guard.no_mask or guard.flag is not None:
        return False
    opcode = instruction.operation.opcode
    if instruction.traits() & FLOATING:
        return opcode is MOV and dst.type is instruction.sources[0].type
    return opcode in _ANY_WIDTH or (opcode in _UP_TO_DWORDS and instruction.traits() == INTEGER)


def makes_bounds(instruction: Instruction) -> bool:
    """Whether a bound on its result can be worked out."""
    dst = _plain_destination(instruction)
    if dst is None or dst.file is File.SCALAR or dst.type.bits < 16:
        return False
    return instruction.operation.opcode in _BOUNDED and instruction.traits() == INTEGER


def bounds_follow_sources(instruction: Instruction) -> bool:
    """False if it gives a useful bound by itself, so that its sources need not be followed."""
    opcode = instruction.operation.opcode
    is_masking = opcode is AND and isinstance(instruction.sources[1], Immediate)
    return not is_masking and opcode not in _BIT_COUNTS


@final
class Evaluator:
    def __init__(self, footprints: DepSetBuilder, with_bounds: bool) -> None:
        self.footprints: Final = footprints
        self.grf_bytes: Final = footprints.target.grf_bytes
        self.with_bounds: Final = with_bounds

    def execute(
        self, instruction: Instruction, state: Contents, inputs: Contents, wanted: DepSet
    ) -> None:
        """Put the `wanted` bytes of the result into `state`. Sources are read from `inputs`."""
        dst = instruction.dst
        assert isinstance(dst, Register)
        size = dst.type.bits // 8
        is_exact = makes_constants(instruction)
        is_bounded = self.with_bounds and makes_bounds(instruction)
        keeps_mode = is_exact and self.keeps_exception_bit(instruction, inputs)
        result = Contents()  # kept apart, since every channel reads before any writes
        for channel in range(instruction.size):
            position = self._position(instruction, dst, channel)
            if not wanted.touches(position, position + size):
                continue
            value = self._constant(instruction, channel, inputs) if is_exact else None
            if value is not None:
                result.set_constant(position, size, value)
            if is_bounded:
                for word in range(size // 2):
                    at = position + 2 * word
                    known = result.constant(at, 2)
                    if known is not None:
                        result.bounds[at] = Bound(known)
                    else:
                        bound = self._bound(instruction, channel, word, inputs)
                        self._add_bound(instruction, channel, at, bound, state, result)
            if keeps_mode:
                result.saved_modes.add(position)
        state.forget(wanted)
        state.add(result)

    def keeps_exception_bit(self, instruction: Instruction, state: Contents) -> bool:
        """Whether its result has the exception bit that cr0.0 has."""
        sources = instruction.sources
        mask = self._value(instruction, sources[1], 0, state) if len(sources) == 2 else None
        source = exception_bit_source(instruction, mask)
        if source is None:
            return False
        if is_mode_register(source):
            return True
        return self._position(instruction, source, 0) in state.saved_modes

    def _position(self, instruction: Instruction, register: Register, channel: i64) -> i64:
        """Where a channel's element starts, if that is in a GRF, a0 or s0."""
        region = register.layout(instruction.size, register is instruction.dst)
        byte = (register.first_bit + region.element(channel) * register.type.bits) >> 3
        if register.file is File.GRF:
            return register.number * self.grf_bytes + byte
        if register.file is File.ADDRESS:
            return ADDRESS + byte
        return SCALAR + byte if register.file is File.SCALAR else i64(NOWHERE)

    # Constants

    def _constant(self, instruction: Instruction, channel: i64, state: Contents) -> int | None:
        opcode, sources = instruction.operation.opcode, instruction.sources
        left = self._value(instruction, sources[0], channel, state)
        if opcode is MOV or left is None:
            return left
        right = self._value(instruction, sources[1], channel, state)
        if right is None:
            return None
        if opcode is ADD:
            return left + right
        if opcode is MUL:
            return left * right
        if opcode is SHL:
            return left << (right & _SHIFT_COUNT_BITS)
        if opcode is SHR:  # how many sign bits come in depends on the width that it runs at
            return None if left < 0 else left >> (right & _SHIFT_COUNT_BITS)
        if opcode is AND:
            return left & right
        return left | right if opcode is OR else left ^ right

    def _value(
        self, instruction: Instruction, source: Operand, channel: i64, state: Contents
    ) -> int | None:
        """The constant that a channel reads: an integer extended by its type, or a float's bits."""
        if isinstance(source, Immediate):
            if source.type.is_vector and channel > 0 and not _writes_adjacent_words(instruction):
                return None
            return None if instruction.is_relocated else source.element(channel)
        if not isinstance(source, Register) or source.modifier or source.type.bits < 8:
            return None
        position = self._position(instruction, source, channel)
        value = None if position == NOWHERE else state.constant(position, source.type.bits >> 3)
        return None if value is None else source.type.extend(value)

    # Bounds

    def _add_bound(
        self,
        instruction: Instruction,
        channel: i64,
        position: i64,
        bound: Bound | None,
        before: Contents,
        result: Contents,
    ) -> None:
        """A channel that is off leaves the word as it was `before`."""
        guard = guard_of(instruction, channel)
        if bound is not None and guard != ALWAYS:
            flags = self.footprints.predicate(instruction) if is_predicated(instruction) else EMPTY
            result.set_guarded(position, Guarded(bound, guard, flags))
            bound = bounds.join(bound, before.word(position, ALWAYS))
        if bound is not None:
            result.bounds[position] = bound

    def _bound(
        self, instruction: Instruction, channel: i64, word: i64, state: Contents
    ) -> Bound | None:
        """The bound on one word of a channel's result.

        Only `mov` and `and` give one for the words above the lowest, since no carry reaches those.
        """
        opcode = instruction.operation.opcode
        if word > 0 and opcode is not MOV and opcode is not AND:
            return None
        sources = instruction.sources
        first = self._word(instruction, sources[0], channel, word, state)
        if opcode is MOV:
            return first
        if opcode is _FBL:  # the number of the lowest bit that is set, or -1
            high = self._word(instruction, sources[0], channel, 1, state)
            bits = (bounds.possible_bits(high) << 16) | bounds.possible_bits(first)
            return bounds.bound_of(_MINUS_ONE, 1, int(bits).bit_length())
        if len(sources) == 1:
            return _BIT_COUNTS[opcode]
        second = self._word(instruction, sources[1], channel, word, state)
        if opcode is AND:
            return bounds.bitwise_and(first, second)
        if opcode is OR or opcode is XOR:
            return bounds.bitwise_or(first, second)
        if opcode is ADD:
            return bounds.add(first, second)
        if opcode is MUL:
            return bounds.multiply(first, second)
        if opcode is SEL:
            return _selected(instruction, first, second)
        if opcode is SHL or opcode is SHR:
            high = self._word(instruction, sources[0], channel, 1, state)
            return _shifted(first, high, second, opcode is SHL)
        third = self._word(instruction, sources[2], channel, word, state)
        if opcode is MAD:
            return bounds.add(first, bounds.multiply(second, third))
        return bounds.add(bounds.add(first, second), third)  # `add3`

    def _word(
        self, instruction: Instruction, source: Operand, channel: i64, word: i64, state: Contents
    ) -> Bound | None:
        """The bound on one word of what a channel reads, once that is extended by its type."""
        value = self._value(instruction, source, channel, state)
        if value is not None:
            return Bound((value >> int(16 * word)) & WORD)
        # An accumulator has more bits than its type shows.
        if not isinstance(source, Register) or source.modifier or source.file is File.ACC:
            return None
        bits = source.type.bits
        if 16 * word >= bits:
            return None if source.type.is_signed else Bound(0)
        if bits < 16:
            return Bound(-128 & WORD if source.type.is_signed else 0, 1, 256)
        position = self._position(instruction, source, channel)
        if position == NOWHERE:
            return None
        return state.word(position + 2 * word, guard_of(instruction, channel))


def _writes_adjacent_words(instruction: Instruction) -> bool:
    """The elements of a constant vector line up with the words of the destination, and not with
    the channels. So only then does each channel read its own (`fixDstAlignmentWithVectorImm`).
    """
    dst = instruction.dst
    if not isinstance(dst, Register):
        return False
    return dst.layout(instruction.size, True).element(1) * dst.type.bits == 16


def _selected(instruction: Instruction, left: Bound | None, right: Bound | None) -> Bound | None:
    """The unsigned minimum with a constant is a clamp. Any other `sel` gives either source."""
    condition, source = instruction.condition, instruction.sources[0]
    is_minimum = condition is not None and condition.test in ("lt", "le")
    is_plain = isinstance(source, Register) and source.file is File.GRF and not source.modifier
    if is_minimum and is_plain and instruction.guard.flag is None and not source.type.is_signed:
        highest = scalar_value(instruction.sources[1])
        if highest is not None and 0 <= highest <= WORD:
            return bounds.bound_of(0, 1, highest)
    return bounds.join(left, right)


def _shifted(
    low: Bound | None, high: Bound | None, count: Bound | None, to_left: bool
) -> Bound | None:
    """The low word of a shifted dword, given its two words."""
    if count is None or count.count > 1:
        return None
    bits = count.low & _SHIFT_COUNT_BITS
    if to_left:
        return bounds.multiply(low, Bound((1 << int(bits)) & WORD))
    if bits >= 16:
        return bounds.shift_right(high, bits - 16)
    return bounds.shift_right(low, bits) if bounds.possible_bits(high) == 0 else None
