"""Annotations that the author wrote and that have to stay."""

from mypy_extensions import i64

from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import Requirement
from iga_deps.assigner.safety.slots import Slot
from iga_deps.deps.ops import ENDS_THREAD
from iga_deps.deps.waits import distance_pipe
from iga_deps.hardware.target import Target
from iga_deps.isa.fields import SEND_CLASS
from iga_deps.isa.swsb import (
    ALL,
    DST,
    INC,
    NO_ACC,
    NO_PIPE,
    NO_SWSB,
    SCALAR,
    SET,
    SRC,
    UNUSED,
    Swsb,
)


def kept_pipe(target: Target, requirement: Requirement) -> i64:
    """The pipe in which a kept distance counts."""
    return distance_pipe(requirement.op.instruction, requirement.kept, target, True)


def fix_fields(program: Program) -> None:
    """Decide what stays in each field. The rest moves to a sync, where it is just as binding."""
    for requirement in program.notable:
        if requirement.kept is not NO_SWSB:
            requirement.fixed = _fixed_part(program.target, requirement)
            kept = requirement.kept
            waits = kept.distance != 0 or kept.use == SRC or kept.use == DST
            if requirement.continues_chain and (waits or requirement.fixed is not kept):
                message = f"{{{requirement.kept}}} cannot stay inside an {{Atomic}} chain"
                raise program.error(requirement, message)


def _fixed_part(target: Target, requirement: Requirement) -> Swsb:
    kept = requirement.kept
    field = target.field_format(requirement.op.instruction)
    owns = kept.use == SET or kept.use == INC
    may_lack_token = not requirement.takes_token or requirement.kind & ENDS_THREAD != 0
    # A send that waits in a 10-bit field has to set a token, and S@N does not fit beside one.
    is_lone_scalar = kept.pipe == SCALAR and field.kind == SEND_CLASS
    if (owns or may_lack_token) and field.holds(kept.pipe, kept.use) and not is_lone_scalar:
        return kept
    if requirement.takes_token and not owns:
        return kept.with_token(UNUSED, 0) if field.holds(kept.pipe, SET) else NO_SWSB
    token = kept.with_distance(NO_PIPE, 0)
    return token if field.holds(NO_PIPE, kept.use) else NO_SWSB


def restore(target: Target, slot: Slot) -> None:
    """Put back the kept waits of a slot that has been cleared."""
    requirement = slot.requirement
    kept, fixed = requirement.kept, requirement.fixed
    pipe = kept_pipe(target, requirement)
    if fixed.distance:
        slot.pipe, slot.distance = pipe, fixed.distance
    elif kept.distance:
        slot.sync_pipe, slot.sync_distance = ALL if pipe == NO_PIPE else pipe, kept.distance
    if fixed.use != UNUSED:
        slot.use, slot.token = fixed.use, fixed.token
    elif kept.use == SRC:
        slot.sync_src = 1 << kept.token
    elif kept.use == DST:
        slot.sync_dst = 1 << kept.token


def names_token(requirement: Requirement) -> bool:
    return requirement.fixed.use != UNUSED and requirement.fixed.use != NO_ACC
