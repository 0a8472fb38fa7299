"""Which channels an instruction runs in, and what that says about two token instructions.

A token instruction with no enabled channel may be dropped. Its token then proves nothing about
the instructions before it, so rules T2 and T3 ask whether a later one *surely runs* whenever an
earlier one did. The *lanes* of an instruction hold all that this depends on in one number: its
channel offset, execution size, `(W)` and predicate.

Equal offsets and sizes prove nothing once a branch has switched channels off. A forward analysis
therefore replaces the lanes of each pending instruction with `after_mask_change(lanes)` when it
passes an op of kind `NARROWS_MASK`. Where paths meet, `merged_lanes` joins them.
"""

from typing import Final

from mypy_extensions import i64

from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import Form

# The channel offset takes the lowest five bits.
_SIZE_SHIFT: Final = 5
_NO_MASK: Final = 1 << 11
# A change of the mask may leave it without a channel while the thread goes on.
CAN_LOSE_ALL_CHANNELS: Final = 1 << 12
_MASK_HAS_CHANGED: Final = 1 << 13
_PREDICATE_SHIFT: Final = 14
_WITHOUT_PREDICATE: Final = (1 << _PREDICATE_SHIFT) - 1

MIXED_LANES: Final = -1  # stands for instructions whose lanes differ


def lanes_of(instruction: Instruction) -> i64:
    """As far as its own text shows them. `Op.lanes` adds `CAN_LOSE_ALL_CHANNELS`."""
    guard = instruction.guard
    if instruction.operation.form is Form.SYNC:
        return _NO_MASK  # it has no channels to lose
    lanes = (guard.predicate << _PREDICATE_SHIFT) | (instruction.size << _SIZE_SHIFT)
    lanes |= instruction.offset
    return lanes | _NO_MASK if guard.no_mask else lanes


def after_mask_change(lanes: i64) -> i64:
    """The lanes of a pending instruction, once the mask may have lost channels."""
    return lanes | _MASK_HAS_CHANGED if lanes & CAN_LOSE_ALL_CHANNELS else lanes


def merged_lanes(one: i64, other: i64) -> i64:
    """Lanes that prove no more than either of two do."""
    if (one | _MASK_HAS_CHANGED) == (other | _MASK_HAS_CHANGED):
        return one | other
    return MIXED_LANES


def _has_predicate(lanes: i64) -> bool:
    return (lanes >> _PREDICATE_SHIFT) != 0


def surely_runs(later: i64, earlier: i64) -> bool:
    """Whether a token instruction runs whenever an earlier one did."""
    if _has_predicate(later):
        return False
    if later & _NO_MASK:
        return True
    return earlier != MIXED_LANES and later == (earlier & _WITHOUT_PREDICATE)


def probably_runs(later: i64, earlier: i64) -> bool:
    """The same at the error level, which takes equal predicates to hold equal values."""
    return later in (earlier, earlier | _NO_MASK) or surely_runs(later, earlier)


def may_overwrite(later: i64, earlier: i64) -> bool:
    """Whether, at the strict level, it may overwrite the sources of one in its queue (T3 a)."""
    return later == earlier and (not later & _NO_MASK or _has_predicate(later))
