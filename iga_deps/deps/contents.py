"""What is known about the contents of the GRFs, s0 and a0 at one point of a kernel.

State, by position:

- `constants`: bytes that have the same value on every path.
- `bounds`: the values that an aligned word may have.
- `guarded`: tighter bounds that hold only if the channel that wrote the word was on. They serve a
  reader under the same mask and predicate, and end with the block or at a write of the flag.
- `modes`: dwords that hold a reading of cr0.0 whose exception bit is still that of cr0.0.

Join: constants and modes stay if both sides have them, and a bound grows to hold both sides.
Transfer: `forget` what an instruction may write, and add what the `Evaluator` makes of it.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.deps import bounds
from iga_deps.deps.bounds import Bound
from iga_deps.deps.depset import DepSet
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import SEL

# When a channel runs, as one number: its lane, whether the execution mask applies, its predicate.
ALWAYS: Final = 0
_LANE: Final = 31
_MASKED: Final = 32
_PREDICATE_SHIFT: Final = 6


def guard_of(instruction: Instruction, channel: i64) -> i64:
    guard = instruction.guard
    predicate: i64 = 0
    if guard.flag is not None and instruction.operation.opcode is not SEL:
        # The channels that `.any` and `.all` look at depend on the execution size.
        predicate = guard.predicate << 6 | (instruction.size if guard.group else 0)
    if guard.no_mask and not predicate:
        return ALWAYS
    lane = instruction.offset + channel
    return predicate << _PREDICATE_SHIFT | (0 if guard.no_mask else _MASKED) | lane


def _implies(reader: i64, writer: i64) -> bool:
    """Whether the writer's channel has run if the reader's runs."""
    predicate = writer >> _PREDICATE_SHIFT
    if predicate and predicate != reader >> _PREDICATE_SHIFT:
        return False
    return reader & _LANE == writer & _LANE and writer & ~reader & _MASKED == 0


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
class Contents:
    def __init__(self) -> None:
        self.constants: dict[int, int] = {}
        self.bounds: dict[int, Bound] = {}
        self.guarded: dict[int, Guarded] = {}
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
        if guarded is not None and _implies(guard, guarded.guard):
            return guarded.bound
        value = self.constant(position, 2)
        return self.bounds.get(position) if value is None else Bound(value)

    def set_constant(self, position: i64, size: i64, value: int) -> None:
        for byte in range(size):
            self.constants[position + byte] = value & 0xFF
            value >>= 8

    def forget(self, positions: DepSet) -> None:
        self.forget_constants(positions)
        if not (self.bounds or self.guarded or self.modes):
            return
        edges = positions.edges()
        for run in range(0, len(edges), 2):
            for word in range(edges[run] >> 1, (edges[run + 1] + 1) >> 1):
                self.bounds.pop(2 * word, None)
                self.guarded.pop(2 * word, None)
                self.modes.discard(2 * word & -4)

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
        self.constants, self.bounds, self.guarded, self.modes = {}, {}, {}, set()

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
