"""The condition under which one channel of an instruction runs, as one number: a *guard*.

A masked or predicated write of an address happens only in the channels that are on. What it
wrote is still known to a reader that can only run if the writer ran. A guard holds all that this
depends on: the channel's number, whether the execution mask applies, and the predicate.
"""

from typing import Final

from mypy_extensions import i64

from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import SEL

ALWAYS: Final = 0  # the guard of an instruction with `(W)` and no predicate
_CHANNEL_BITS: Final = 31
_MASKED: Final = 32
# From here up, a guard tells the predicate. The channels that a group such as `.any` looks at
# depend on the execution size, so the size is a part of such a predicate.
_GROUP_SIZE_SHIFT: Final = 6
_PREDICATE_SHIFT: Final = 12


def is_predicated(instruction: Instruction) -> bool:
    """Whether a flag switches channels off. The predicate of a `sel` only chooses the source."""
    return instruction.guard.flag is not None and instruction.operation.opcode is not SEL


def guard_of(instruction: Instruction, channel: i64) -> i64:
    written = instruction.guard
    guard = instruction.offset + channel
    if not written.no_mask:
        guard |= _MASKED
    if not is_predicated(instruction):
        return i64(ALWAYS) if written.no_mask else guard
    if written.group:
        guard |= instruction.size << _GROUP_SIZE_SHIFT
    return guard | (written.predicate << _PREDICATE_SHIFT)


def _predicate_of(guard: i64) -> i64:
    return guard >> _GROUP_SIZE_SHIFT


def implies(reader: i64, writer: i64) -> bool:
    """Whether the writer's channel has run if the reader's runs."""
    if writer == ALWAYS:
        return True
    if _predicate_of(writer) and _predicate_of(writer) != _predicate_of(reader):
        return False
    if writer & _MASKED and not reader & _MASKED:
        return False
    return (reader & _CHANNEL_BITS) == (writer & _CHANNEL_BITS)
