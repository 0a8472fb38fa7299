"""The last phase: spells out what has been placed, as a step for each instruction."""

from mypy_extensions import i64

from iga_deps.assigner.safety.fields import Fields
from iga_deps.assigner.safety.kept import kept_pipe
from iga_deps.assigner.safety.requirements import (
    ALWAYS_DRAINS,
    AWAITS_PREVIOUS,
    DRAINS_FIRST,
    WAITS_ABOVE_LABEL,
)
from iga_deps.assigner.safety.slots import Slot
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.swsb import ALL, NO_SWSB, UNUSED, Swsb, swsb_of
from iga_deps.isa.syncs import syncs_for
from iga_deps.kernel.steps import Step


def emit(slots: list[Slot], fields: Fields) -> list[Step]:
    """The last step is for the end of the text, so only its `before` counts.

    It empties `slots` as it goes, so that the steps take over their memory.
    """
    steps: list[Step] = []
    while slots:
        steps.append(_step(slots.pop(), slots, fields))
    steps.reverse()
    return steps


def _step(slot: Slot, slots: list[Slot], fields: Fields) -> Step:
    requirement = slot.requirement
    op = requirement.op
    step = Step(fields.target, requirement.place, op.instruction, _annotation(slot, fields))
    step.before = _inserted(slot, slots, fields) if slot.has_sync() else slot.prefix
    if requirement.has(WAITS_ABOVE_LABEL):
        step.before_label = len(step.before)
    if op.message is None:  # a send keeps its {Atomic}, even with EOT, where it opens no chain
        step.atomic = requirement.atomic
    step.forward = requirement.forward
    return step


def _annotation(slot: Slot, fields: Fields) -> Swsb:
    if slot.use == UNUSED and slot.distance == 0:
        return NO_SWSB
    requirement, kept = slot.requirement, slot.requirement.kept.in_field
    if kept.distance and slot.pipe == kept_pipe(fields.target, requirement):
        pipe = kept.pipe  # as the author spelled it
    else:
        pipe = fields.spell(requirement, slot.pipe, slot.use)
    token: i64 = 0 if slot.use == UNUSED else slot.token
    swsb = swsb_of(pipe, slot.distance, slot.use, token)
    return fields.target.spelling(requirement.op.instruction, swsb)


def _inserted(slot: Slot, slots: list[Slot], fields: Fields) -> tuple[Instruction, ...]:
    """Some rules ask for a wait on the very next instruction, which is now a sync (A3, E3)."""
    requirement, prefix = slot.requirement, slot.prefix
    pipe, distance = slot.sync_pipe, slot.sync_distance
    field_drains = slot.pipe == ALL and slot.distance == 1
    if requirement.has(DRAINS_FIRST) or (requirement.has(ALWAYS_DRAINS) and not field_drains):
        pipe, distance = ALL, 1
    if requirement.has(AWAITS_PREVIOUS) and not prefix:
        prefix = fields.first_wait(requirement, slots[slot.index - 1].token)
    syncs = syncs_for(fields.sync, fields.sync_pipe(pipe), distance, slot.sync_src, slot.sync_dst)
    return prefix + tuple(syncs)
