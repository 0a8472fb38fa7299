"""Works out the results of integer arithmetic from what is known about its sources."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps import bounds
from iga_deps.deps.bounds import WORD, Bound
from iga_deps.deps.contents import NOWHERE, Contents, Guarded, position_of, word_at
from iga_deps.deps.depset import EMPTY, DepSet
from iga_deps.deps.footprints import DepSetBuilder
from iga_deps.deps.guards import ALWAYS, has_predicate
from iga_deps.deps.masks import add_masks, copies_mask, sets_flags
from iga_deps.deps.remainders import Remainders, makes_quotients
from iga_deps.deps.special import exception_bit_source, is_mode_register
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import ADD, AND, MAD, MOV, MUL, OPCODES, OR, SEL, SHL, SHR, XOR
from iga_deps.isa.operands import File, Immediate, Operand, Register, scalar_value
from iga_deps.isa.types import FLOATING, INTEGER

_ADD3: Final = OPCODES["add3"]
_FBL: Final = OPCODES["fbl"]
_ANY_WIDTH: Final = frozenset([MOV, ADD, AND, OR, XOR])
_UP_TO_DWORDS: Final = frozenset([MUL, SHL, SHR])
# These give a bit's number or a count of bits, whatever their source. -1 is for no bit at all.
_BIT_COUNTS: Final = {
    OPCODES["fbh"]: Bound(WORD, 1, 33),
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
    return (
        dst if dst.file is File.GRF or dst.file is File.SCALAR or dst.file is File.ADDRESS else None
    )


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
    dst = _plain_destination(instruction)
    if dst is None or dst.file is File.SCALAR or dst.type.bits < 16:
        return False
    return instruction.operation.opcode in _BOUNDED and instruction.traits() == INTEGER


def bounds_follow_sources(instruction: Instruction) -> bool:
    """Whether it pays to look for what is known about the sources of `makes_bounds`."""
    opcode = instruction.operation.opcode
    is_masking = opcode is AND and isinstance(instruction.sources[1], Immediate)
    return not is_masking and opcode not in _BIT_COUNTS and not copies_mask(instruction)


@final
class Evaluator:
    def __init__(self, footprints: DepSetBuilder, with_bounds: bool) -> None:
        self.footprints: Final = footprints
        self.grf_bytes: Final = footprints.target.grf_bytes
        self.with_bounds: Final = with_bounds
        self.remainders: Final = Remainders(self.grf_bytes)

    def execute(
        self,
        instruction: Instruction,
        state: Contents,
        sources: Contents,
        wanted: DepSet,
        writes_accumulator: bool,
    ) -> None:
        """Put the `wanted` part of a result into `state`. Registers are read in `sources`."""
        result = Contents()  # every channel reads before any writes
        if self.with_bounds and copies_mask(instruction):
            add_masks(instruction, state, result)
        else:
            self._add_channels(instruction, state, sources, wanted, result)
        if self.with_bounds and makes_quotients(instruction):
            result.quotients = self.remainders.quotients(instruction, sources, wanted)
        state.forget(wanted)
        if writes_accumulator:
            state.forget_accumulators()
        state.constants.update(result.constants)
        state.bounds.update(result.bounds)
        state.guarded.update(result.guarded)
        state.masks.update(result.masks)
        state.add_quotients(result.quotients)
        state.modes |= result.modes

    def _add_channels(
        self,
        instruction: Instruction,
        state: Contents,
        sources: Contents,
        wanted: DepSet,
        result: Contents,
    ) -> None:
        dst = instruction.dst
        assert isinstance(dst, Register)
        size = dst.type.bits if dst.file is File.FLAG else dst.type.bits >> 3
        is_exact = makes_constants(instruction)
        is_bounded = self.with_bounds and (makes_bounds(instruction) or sets_flags(instruction))
        holds_mode = is_exact and self.holds_mode(instruction, sources)
        for channel in range(instruction.size if is_exact or is_bounded else 0):
            position = self._position(instruction, dst, channel)
            if not wanted.touches(position, position + size):
                continue
            value = self._constant(instruction, channel, sources) if is_exact else None
            if value is not None:
                result.set_constant(position, size, value)
            if is_bounded:
                self._add_bounds(instruction, channel, position, state, sources, result)
            if holds_mode:
                result.modes.add(position)

    def holds_mode(self, instruction: Instruction, state: Contents) -> bool:
        """Whether its result has the exception bit that cr0.0 has."""
        sources = instruction.sources
        mask = self._source(instruction, sources[1], 0, state) if len(sources) == 2 else None
        source = exception_bit_source(instruction, mask)
        if source is None:
            return False
        return is_mode_register(source) or self._position(instruction, source, 0) in state.modes

    def _position(self, instruction: Instruction, register: Register, channel: i64) -> i64:
        """An accumulator has more bits than its type shows, so no value is read there."""
        if register.file is File.ACC or (register.file is File.FLAG and register.type.bits < 16):
            return NOWHERE
        return position_of(instruction, register, channel, self.grf_bytes)

    # Constants

    def _constant(self, instruction: Instruction, channel: i64, state: Contents) -> int | None:
        opcode, sources = instruction.operation.opcode, instruction.sources
        left = self._source(instruction, sources[0], channel, state)
        if opcode is MOV or left is None:
            return left
        right = self._source(instruction, sources[1], channel, state)
        if right is None:
            return None
        if opcode is ADD:
            return left + right
        if opcode is MUL:
            return left * right
        if opcode is SHL:
            return left << (right & 31)
        if opcode is SHR:  # how many sign bits come in depends on the width that it runs at
            return None if left < 0 else left >> (right & 31)
        return left & right if opcode is AND else left | right if opcode is OR else left ^ right

    def _source(
        self, instruction: Instruction, source: Operand, channel: i64, state: Contents
    ) -> int | None:
        """Extended by its type. Of a float, the bits."""
        if isinstance(source, Immediate):
            return None if instruction.is_relocated else source.element(channel)
        if not isinstance(source, Register) or source.modifier or source.type.bits < 8:
            return None
        position = self._position(instruction, source, channel)
        value = None if position == NOWHERE else state.constant(position, source.type.bits >> 3)
        return None if value is None else source.type.extend(value)

    # Bounds

    def _add_bounds(
        self,
        instruction: Instruction,
        channel: i64,
        position: i64,
        state: Contents,
        sources: Contents,
        result: Contents,
    ) -> None:
        dst = instruction.dst
        assert dst is not None
        guard = state.guard_of(instruction, channel)
        for word in range(dst.type.bits >> 4):
            at = word_at(position, word)
            value = result.constant(at, 2)
            bound = (
                self._bound(instruction, channel, word, sources) if value is None else Bound(value)
            )
            if bound is not None and guard != ALWAYS:
                flags = self.footprints.predicate(instruction) if has_predicate(guard) else EMPTY
                result.guarded[at] = Guarded(bound, guard, flags)
                bound = bounds.join(bound, state.word(at, ALWAYS))  # the channel may be off
            if bound is not None:
                result.bounds[at] = bound
            if guard == ALWAYS and instruction.operation.opcode is MOV:
                self._copy_word(instruction, channel, word, at, sources, result)

    def _copy_word(
        self,
        instruction: Instruction,
        channel: i64,
        word: i64,
        at: i64,
        state: Contents,
        result: Contents,
    ) -> None:
        """A copy keeps what is known only under a guard, as when a flag is spilled."""
        source = instruction.sources[0]
        if (
            isinstance(source, Register)
            and not source.modifier
            and 16 * word + 16 <= source.type.bits
        ):
            position = self._position(instruction, source, channel)
            origin = word_at(position, word) if position != NOWHERE else position
            if origin in state.guarded:
                result.guarded[at] = state.guarded[origin]
            if origin in state.masks:
                result.masks[at] = state.masks[origin]

    def _bound(
        self, instruction: Instruction, channel: i64, word: i64, state: Contents
    ) -> Bound | None:
        """Of one word of the result. Only `mov` and `and` tell of those above the lowest."""
        opcode = instruction.operation.opcode
        words = [
            self._word(instruction, each, channel, word, state) for each in instruction.sources
        ]
        if opcode is MOV:
            return words[0]
        if opcode is AND:
            return bounds.within_bits(
                bounds.possible_bits(words[0]) & bounds.possible_bits(words[1])
            )
        if word > 0:
            return None
        remainder = (
            self.remainders.remainder(instruction, channel, state) if state.quotients else None
        )
        if remainder is not None:
            return remainder
        if opcode is OR or opcode is XOR:
            left, right = bounds.possible_bits(words[0]), bounds.possible_bits(words[1])
            return (
                bounds.within_bits(left | right) if left & right else bounds.add(words[0], words[1])
            )
        if opcode is ADD:
            return bounds.add(words[0], words[1])
        if opcode is _ADD3:
            return bounds.add(bounds.add(words[0], words[1]), words[2])
        if opcode is MUL:
            return bounds.multiply(words[0], words[1])
        if opcode is MAD:
            return bounds.add(words[0], bounds.multiply(words[1], words[2]))
        if opcode is SEL:
            return _selected(instruction, words[0], words[1])
        if opcode in _BIT_COUNTS:
            return _BIT_COUNTS[opcode]
        high = self._word(instruction, instruction.sources[0], channel, 1, state)
        if opcode is _FBL:
            bits = bounds.possible_bits(high) << 16 | bounds.possible_bits(words[0])
            return bounds.bound_of(WORD, 1, int(bits).bit_length())  # -1 is for no bit at all
        return _shifted(words[0], high, words[1], opcode is SHL)

    def _word(
        self, instruction: Instruction, source: Operand, channel: i64, word: i64, state: Contents
    ) -> Bound | None:
        value = self._source(instruction, source, channel, state)
        if value is not None:
            return Bound(value >> int(16 * word) & WORD)
        if not isinstance(source, Register) or source.modifier or source.file is File.ACC:
            return None
        bits = source.type.bits
        if 16 * word >= bits:
            return None if source.type.is_signed else Bound(0)
        if bits < 16:
            return Bound(WORD - 127 if source.type.is_signed else 0, 1, 256)
        position = self._position(instruction, source, channel)
        if position == NOWHERE:
            return None
        return state.word(word_at(position, word), state.guard_of(instruction, channel))


def _selected(instruction: Instruction, left: Bound | None, right: Bound | None) -> Bound | None:
    """An unsigned minimum with a constant word is a clamp. Any other `sel` gives either source."""
    condition, limit = instruction.condition, instruction.sources[1]
    if condition is not None and condition.test in ("lt", "le") and instruction.guard.flag is None:
        source = instruction.sources[0]
        is_plain = isinstance(source, Register) and source.file is File.GRF and not source.modifier
        if is_plain and not source.type.is_signed:
            highest = scalar_value(limit)
            if highest is not None and 0 <= highest <= WORD:
                return bounds.bound_of(0, 1, highest)
    return bounds.join(left, right)


def _shifted(
    low: Bound | None, high: Bound | None, count: Bound | None, left: bool
) -> Bound | None:
    """The low word of a shifted dword, given its two words."""
    if count is None or count.count > 1:
        return None
    bits = count.low & 31
    if left:
        return bounds.multiply(low, Bound((1 << int(bits)) & WORD))
    if bits >= 16:
        return bounds.shift_right(high, bits - 16)
    return bounds.shift_right(low, bits) if bounds.possible_bits(high) == 0 else None
