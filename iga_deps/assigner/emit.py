"""Spells out what has been placed, as a step for each instruction."""

from mypy_extensions import i64

from iga_deps.assigner.safety.fields import Fields
from iga_deps.assigner.safety.slots import Slot
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.swsb import NO_SWSB, UNUSED, Swsb, swsb_of
from iga_deps.isa.syncs import syncs_for
from iga_deps.kernel.steps import Step


def emit(slots: list[Slot], fields: Fields) -> list[Step]:
    """The last step is for the end of the text, so only its `before` counts."""
    return [_step(slot, fields) for slot in slots]


def _step(slot: Slot, fields: Fields) -> Step:
    requirement = slot.requirement
    op = requirement.op
    step = Step(fields.target, requirement.place, op.instruction, _annotation(slot, fields))
    step.before = _inserted(slot, fields)
    step.atomic = requirement.atomic or (step.atomic and op.message is not None)
    step.forward = requirement.forward
    return step


def _annotation(slot: Slot, fields: Fields) -> Swsb:
    if slot.use == UNUSED and slot.distance == 0:
        return NO_SWSB
    requirement = slot.requirement
    pipe = requirement.fixed.pipe
    if not requirement.fixed.distance:
        pipe = fields.spell(requirement, slot.pipe, slot.use)
    swsb = swsb_of(pipe, slot.distance, slot.use, slot.token * i64(slot.use != UNUSED))
    return fields.target.spelling(requirement.op.instruction, swsb)


def _inserted(slot: Slot, fields: Fields) -> tuple[Instruction, ...]:
    if not slot.has_sync():
        return slot.prefix
    pipe = fields.sync_pipe(slot.sync_pipe)
    syncs = syncs_for(fields.sync, pipe, slot.sync_distance, slot.sync_src, slot.sync_dst)
    return slot.prefix + tuple(syncs)
