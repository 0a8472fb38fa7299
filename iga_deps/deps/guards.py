"""When a channel runs, as one number: a *guard*.

Most guards hold the channel's lane, whether the execution mask applies, and its predicate. One can
also be a set of lanes, and then the channel runs just when any of those is on.
"""

from typing import Final

from mypy_extensions import i64

from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import SEL

ALWAYS: Final = 0
_LANE: Final = 31
_MASKED: Final = 32
_PREDICATE_SHIFT: Final = 6
_LANES_SHIFT: Final = 24


def written_guard(instruction: Instruction, channel: i64) -> i64:
    """As far as the text shows it."""
    guard = instruction.guard
    predicate: i64 = 0
    if is_predicated(instruction):
        # The channels that `.any` and `.all` look at depend on the execution size.
        predicate = guard.predicate << 6 | (instruction.size if guard.group else 0)
    if guard.no_mask and not predicate:
        return ALWAYS
    lane = instruction.offset + channel
    return predicate << _PREDICATE_SHIFT | (0 if guard.no_mask else _MASKED) | lane


def is_predicated(instruction: Instruction) -> bool:
    """The predicate of a `sel` switches no channel off."""
    return instruction.guard.flag is not None and instruction.operation.opcode is not SEL


def lane_bits(instruction: Instruction) -> i64:
    return (i64(1) << instruction.size) - 1 << instruction.offset


def any_of(lanes: i64) -> i64:
    return lanes << _LANES_SHIFT


def has_predicate(guard: i64) -> bool:
    return guard >> _LANES_SHIFT == 0 and guard >> _PREDICATE_SHIFT != 0


def implies(reader: i64, writer: i64) -> bool:
    """Whether the writer's channel has run if the reader's runs."""
    if writer == ALWAYS:
        return True
    if reader >> _LANES_SHIFT:
        return reader & ~writer == 0
    if writer >> _LANES_SHIFT:
        return reader & _MASKED != 0 and writer >> _LANES_SHIFT + (reader & _LANE) & 1 != 0
    predicate = writer >> _PREDICATE_SHIFT
    if predicate and predicate != reader >> _PREDICATE_SHIFT:
        return False
    return reader & _LANE == writer & _LANE and writer & ~reader & _MASKED == 0
