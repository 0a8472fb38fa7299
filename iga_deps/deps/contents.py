"""What is known about the contents of the GRFs, s0 and a0 at one point of a kernel.

State, by position:

- `constants`: bytes that have the same value on every path.
- `bounds`: the values that an aligned word may have.
- `guarded`: tighter bounds that hold only if the channel that wrote the word was on. They serve a
  reader under the same mask and predicate, and end with the block or at a write of the flag.
- `masks`: words that hold the execution mask of some lanes. These end with the block too.
- `quotients`: dwords on the way to a remainder, likewise.
- `modes`: dwords that hold a reading of cr0.0 whose exception bit is still that of cr0.0.

A word of the flags is at the position of its first bit.

Join: constants and modes stay if both sides have them, and a bound grows to hold both sides.
Transfer: `forget` what an instruction may write, and add what the `Evaluator` makes of it.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.deps import bounds
from iga_deps.deps.bounds import Bound
from iga_deps.deps.depset import ACCUMULATORS, ADDRESS, FLAGS, SCALAR, DepSet
from iga_deps.deps.guards import ALWAYS, any_of, implies, is_predicated, lane_bits, written_guard
from iga_deps.isa.bits import is_single, lowest_bit
from iga_deps.isa.instruction import Instruction, flag_bit
from iga_deps.isa.operands import File, Register

NOWHERE: Final = -1
_MOST_QUOTIENTS: Final = 64  # for two remainders at once, in 32 channels
_ANY_GROUPS: Final = {"any8h": 8, "any16h": 16, "any32h": 32}


def position_of(instruction: Instruction, register: Register, channel: i64, grf_bytes: i64) -> i64:
    region = register.layout(instruction.size, register is instruction.dst)
    bit = register.first_bit + region.element(channel) * register.type.bits
    file = register.file
    if file is File.GRF:
        return register.number * grf_bytes + (bit >> 3)
    if file is File.ACC:
        return ACCUMULATORS + register.number * grf_bytes + (bit >> 3)
    if file is File.FLAG:
        return FLAGS + 32 * register.number + bit
    if file is File.ADDRESS:
        return ADDRESS + (bit >> 3)
    return SCALAR + (bit >> 3) if file is File.SCALAR else i64(NOWHERE)


def word_at(position: i64, word: i64) -> i64:
    """The position of a word of the element at `position`."""
    return position + 16 * word if FLAGS <= position < ACCUMULATORS else position + 2 * word


@final
@mypyc_attr(acyclic=True)
class Guarded:
    """A bound that holds if a channel ran under `guard`, until one of `flags` is written."""

    def __init__(self, bound: Bound, guard: i64, flags: DepSet) -> None:
        self.bound: Final = bound
        self.guard: Final = guard
        self.flags: Final = flags

    def __repr__(self) -> str:
        return f"{self.bound} if {self.guard:#x}"


@final
@mypyc_attr(acyclic=True)
class Quotient:
    """`factor * (x * reciprocal >> shift)`, where `x` is the dword at position `dividend`.

    Unless `factor` is 1, that tells only of the low word. It holds if a channel ran under `guard`.
    """

    def __init__(self, dividend: i64, reciprocal: int, shift: int, factor: int) -> None:
        self.dividend: Final = dividend
        self.reciprocal: Final = reciprocal
        self.shift: Final = shift
        self.factor: Final = factor
        self.guard: i64 = ALWAYS

    def scaled(self, factor: int) -> "Quotient":
        product = self.factor * factor
        if product != 1:  # keep the low word, and a mark that it is no more than that
            product = product & bounds.WORD | bounds.WORD + 1
        return Quotient(self.dividend, self.reciprocal, self.shift, product)


@final
@mypyc_attr(acyclic=True)
class Contents:
    def __init__(self) -> None:
        self.constants: dict[int, int] = {}
        self.bounds: dict[int, Bound] = {}
        self.guarded: dict[int, Guarded] = {}
        self.masks: dict[int, int] = {}
        self.quotients: dict[int, Quotient] = {}
        self.modes: set[int] = set()
        self._kept: DepSet | None = None  # what `carried` has already cut it down to

    def constant(self, position: i64, size: i64) -> int | None:
        """The unsigned number in `size` bytes."""
        value = 0
        for byte in range(size):
            known = self.constants.get(position + size - 1 - byte)
            if known is None:
                return None
            value = value << 8 | known
        return value

    def word(self, position: i64, guard: i64) -> Bound | None:
        """What a channel that runs under `guard` may read there."""
        guarded = self.guarded.get(position)
        if guarded is not None and implies(guard, guarded.guard):
            return guarded.bound
        value = self.constant(position, 2)
        return self.bounds.get(position) if value is None else Bound(value)

    def quotient(self, position: i64, guard: i64) -> Quotient | None:
        known = self.quotients.get(position)
        return known if known is not None and implies(guard, known.guard) else None

    def guard_of(self, instruction: Instruction, channel: i64) -> i64:
        flag = instruction.guard.flag
        if flag is not None and self.masks and is_predicated(instruction):
            lanes = self._watched_lanes(instruction, flag)
            if lanes:
                return any_of(lanes)
        return written_guard(instruction, channel)

    def _watched_lanes(self, instruction: Instruction, flag: Register) -> i64:
        """On Xe-LP the compiler makes `(W)` code depend on `.any16h` of a copy of the mask."""
        guard = instruction.guard
        group = _ANY_GROUPS.get(guard.group, 0)
        if not guard.no_mask or guard.inverted or instruction.offset or instruction.size > group:
            return 0
        first = FLAGS + flag_bit(flag)
        lanes: i64 = self.masks.get(first, 0)
        if group == 32:
            upper: i64 = self.masks.get(first + 16, 0)
            return lanes | upper if lanes and upper and flag_bit(flag) % 32 == 0 else i64(0)
        return lanes & 0x00FF00FF if group == 8 else lanes

    def only_channel(self, instruction: Instruction) -> i64:
        """The channel that a known predicate lets run, if there is exactly one. Otherwise -1."""
        guard = instruction.guard
        if guard.flag is None or guard.group or not is_predicated(instruction):
            return -1
        lanes = lane_bits(instruction)
        runs = ALWAYS if guard.no_mask else any_of(lanes)
        bits: i64 = 0
        first, end = instruction.offset, instruction.offset + instruction.size
        for word in range(first >> 4, (end + 15) >> 4):
            known = self.word(word_at(FLAGS + flag_bit(guard.flag), word), runs)
            if known is None or known.count > 1:
                return -1
            bits |= known.low << 16 * word
        enabled = lanes & (~bits if guard.inverted else bits)
        return lowest_bit(enabled) - first if is_single(enabled) else i64(-1)

    def set_constant(self, position: i64, size: i64, value: int) -> None:
        for byte in range(size):
            self.constants[position + byte] = value & 0xFF
            value >>= 8

    def forget(self, positions: DepSet) -> None:
        self.forget_constants(positions)
        if self.quotients:
            self._keep_quotients_outside(positions)
        if not (self.bounds or self.guarded or self.masks or self.modes):
            return
        edges = positions.edges()
        for run in range(0, len(edges), 2):
            word = edges[run] & -16 if edges[run] >= FLAGS else edges[run] & -2
            while word < edges[run + 1]:
                self.bounds.pop(word, None)
                self.guarded.pop(word, None)
                self.masks.pop(word, None)
                self.modes.discard(word & -4)
                word = word_at(word, 1)

    def _keep_quotients_outside(self, positions: DepSet) -> None:
        self.quotients = {
            at: each
            for at, each in self.quotients.items()
            if not positions.touches(at, at + 4)
            and not positions.touches(each.dividend, each.dividend + 4)
        }

    def add_quotients(self, quotients: dict[int, Quotient]) -> None:
        """Each write looks at all of them, so the oldest are given up."""
        self.quotients.update(quotients)
        if len(self.quotients) > _MOST_QUOTIENTS:
            self.quotients = dict(list(self.quotients.items())[-_MOST_QUOTIENTS:])

    def forget_accumulators(self) -> None:
        """Their layout depends on the type, so a write may change any of them."""
        self.quotients = {at: each for at, each in self.quotients.items() if at < ACCUMULATORS}

    def forget_channels(self) -> None:
        """The execution mask may have changed."""
        self.guarded, self.masks, self.quotients = {}, {}, {}

    def forget_constants(self, positions: DepSet) -> None:
        if self.constants:
            edges = positions.edges()
            for run in range(0, len(edges), 2):
                for position in range(edges[run], edges[run + 1]):
                    self.constants.pop(position, None)

    def forget_predicates(self, written: DepSet) -> None:
        self.guarded = {
            at: each for at, each in self.guarded.items() if not each.flags.overlaps(written)
        }

    def clear(self) -> None:
        self.constants, self.bounds, self.modes = {}, {}, set()
        self.forget_channels()

    def copy(self) -> "Contents":
        """Of a state between blocks, which is shared and never changed."""
        copy = Contents()
        copy.constants, copy.bounds = dict(self.constants), dict(self.bounds)
        copy.modes = set(self.modes)
        return copy

    def size(self) -> i64:
        return len(self.constants) + len(self.bounds) + len(self.modes)

    def carried(self, kept: DepSet) -> "Contents":
        """What holds in the next block, for the positions in `kept`."""
        if kept is self._kept:
            return self
        rest = Contents()
        rest._kept = kept
        rest.constants = {at: byte for at, byte in self.constants.items() if kept.has(at)}
        rest.bounds = {
            at: bound for at, bound in self.bounds.items() if kept.has(at) and kept.has(at + 1)
        }
        rest.modes = {at for at in self.modes if all([kept.has(at + n) for n in range(4)])}
        return rest

    def join(self, other: "Contents", widens: bool) -> "Contents":
        """What holds for both: `self` itself if nothing is lost. Widening drops a growing bound."""
        if other is self:
            return self
        both = Contents()
        both.constants = {
            at: byte for at, byte in self.constants.items() if other.constants.get(at) == byte
        }
        both.modes = self.modes & other.modes
        has_grown = False
        for position, bound in self.bounds.items():
            joined = bounds.join(bound, other.bounds.get(position))
            has_grown = has_grown or joined is not bound
            if joined is not None and (joined is bound or not widens):
                both.bounds[position] = joined
        return both if has_grown or both.size() < self.size() else self

    def __repr__(self) -> str:
        return f"<Contents {self.constants} {self.bounds} {self.guarded} {self.modes}>"
