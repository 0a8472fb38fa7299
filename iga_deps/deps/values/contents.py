"""What is known about the contents of the GRFs, s0 and a0 at one point of a kernel.

The state has four kinds of fact, each by the position at which its value starts:

- `constants`: bytes that have the same value on every path.
- `bounds`: the values that an aligned 16-bit word may have.
- `guarded`: tighter bounds that hold only if the channel that wrote the word was on. They serve a
  reader under the same mask and predicate, and end with the block or at a write of the flag.
- `saved_modes`: dwords that hold a reading of cr0.0 whose exception bit is still that of cr0.0.

Join: constants and saved modes stay if both sides have them, and a bound grows to hold both sides.
Transfer: `forget` what an instruction may write, and add what the `Evaluator` makes of it.
"""

from typing import Final, TypeVar, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import EMPTY, DepSet
from iga_deps.deps.values import bounds
from iga_deps.deps.values.bounds import Bound
from iga_deps.deps.values.guards import implies

NOWHERE: Final = -1  # the position of an operand whose value is not followed
_WORD_BYTES: Final = 2
_LOOKUPS_PER_ROW: Final = 8  # so many facts are tested in the time that one row is looked up
_Fact = TypeVar("_Fact")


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
        self.saved_modes: set[int] = set()
        self._guard_flags = EMPTY  # at least all the flags on which `guarded` depends
        self._restricted_to: DepSet | None = None  # lets `restricted` skip work that is done

    def constant(self, position: i64, size: i64) -> int | None:
        """The unsigned number in `size` bytes."""
        if not self.constants:
            return None
        value = 0
        for byte in range(size):
            known = self.constants.get(position + size - 1 - byte)
            if known is None:
                return None
            value = (value << 8) | known
        return value

    def word(self, position: i64, guard: i64) -> Bound | None:
        """What a channel that runs under `guard` may read there."""
        guarded = self.guarded.get(position)
        if guarded is not None and implies(guard, guarded.guard):
            return guarded.bound
        value = self.constant(position, 2)
        return self.bounds.get(position) if value is None else Bound(value)

    def set_constant(self, position: i64, size: i64, value: int) -> None:
        for byte in range(size):
            self.constants[position + byte] = value & 0xFF
            value >>= 8

    def set_guarded(self, position: i64, guarded: Guarded) -> None:
        self.guarded[position] = guarded
        self._guard_flags = self._guard_flags.union(guarded.flags)

    def add(self, other: "Contents") -> None:
        self.constants.update(other.constants)
        self.bounds.update(other.bounds)
        self.guarded.update(other.guarded)
        self._guard_flags = self._guard_flags.union(other._guard_flags)
        self.saved_modes |= other.saved_modes

    def forget(self, positions: DepSet) -> None:
        """Drop every fact about a value that has one of these bytes."""
        self.forget_constants(positions)
        _drop(self.bounds, _WORD_BYTES, positions)
        _drop(self.guarded, _WORD_BYTES, positions)
        if self.saved_modes:
            self.saved_modes = {at for at in self.saved_modes if not positions.touches(at, at + 4)}

    def forget_constants(self, positions: DepSet) -> None:
        _drop(self.constants, 1, positions)

    def forget_predicates(self, written_flags: DepSet) -> None:
        """Drop the bounds whose guard reads one of these flags."""
        if not self._guard_flags.overlaps(written_flags):
            return
        self._guard_flags = self._guard_flags.difference(written_flags)
        self.guarded = {
            position: guarded
            for position, guarded in self.guarded.items()
            if not guarded.flags.overlaps(written_flags)
        }

    def forget_control_state(self) -> None:
        """A write of a special register may change the execution mask, or the exception bit."""
        self.guarded, self.saved_modes = {}, set()

    def forget_all(self) -> None:
        self.constants, self.bounds = {}, {}
        self.forget_control_state()

    def copy(self) -> "Contents":
        """The states between blocks are shared, so a block changes a copy. None is `guarded`."""
        copy = Contents()
        copy.constants, copy.bounds = dict(self.constants), dict(self.bounds)
        copy.saved_modes = set(self.saved_modes)
        return copy

    def size(self) -> i64:
        return len(self.constants) + len(self.bounds) + len(self.saved_modes)

    def restricted(self, kept: DepSet) -> "Contents":
        """The facts that hold beyond the block, and whose bytes are all in `kept`."""
        if self._restricted_to is not None and kept.covers(self._restricted_to):
            return self
        rest = Contents()
        rest._restricted_to = kept
        rest.constants = {at: byte for at, byte in self.constants.items() if kept.has(at)}
        rest.bounds = {
            at: bound for at, bound in self.bounds.items() if kept.has(at) and kept.has(at + 1)
        }
        rest.saved_modes = {
            at for at in self.saved_modes if all([kept.has(at + byte) for byte in range(4)])
        }
        return rest

    def join(self, other: "Contents", widens: bool) -> "Contents":
        """What holds for both. That is `self` itself if nothing is lost.

        With `widens`, a bound that would grow is dropped, so that a loop's counter settles at once.
        """
        if other is self or self._has_same_facts(other):
            return self
        both = Contents()
        both.constants = {
            at: byte for at, byte in self.constants.items() if other.constants.get(at) == byte
        }
        both.saved_modes = self.saved_modes & other.saved_modes
        has_grown = False
        for position, bound in self.bounds.items():
            joined = bounds.join(bound, other.bounds.get(position))
            has_grown = has_grown or joined is not bound
            if joined is not None and (joined is bound or not widens):
                both.bounds[position] = joined
        return both if has_grown or both.size() < self.size() else self

    def _has_same_facts(self, other: "Contents") -> bool:
        """A quick test, which knows a bound only by its identity."""
        if self.constants != other.constants or self.bounds != other.bounds:
            return False
        return self.saved_modes == other.saved_modes

    def __repr__(self) -> str:
        return f"<Contents {self.constants} {self.bounds} {self.guarded} {self.saved_modes}>"


def _drop(facts: dict[int, _Fact], size: i64, positions: DepSet) -> None:
    """Remove the facts about aligned values of `size` bytes that have one of these positions.

    It goes through the facts or through the positions, whichever are fewer.
    """
    if len(facts) == 0:
        return
    if len(facts) < _LOOKUPS_PER_ROW * len(positions.rows):
        for stale in [at for at in facts if positions.touches(at, at + size)]:
            del facts[stale]
        return
    edges = positions.edges()
    for run in range(0, len(edges), 2):
        at = edges[run] - edges[run] % size
        while at < edges[run + 1]:
            # Compiled, `pop` is a call through the interpreter, and `in` and `del` are not.
            key = int(at)
            if key in facts:
                del facts[key]  # noqa: RUF051
            at += size
