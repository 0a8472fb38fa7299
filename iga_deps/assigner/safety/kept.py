"""Annotations that the author wrote and that have to stay, by `keep` or by a note."""

from mypy_extensions import i64

from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import CLOSED_FIELD, Kept, Requirement
from iga_deps.assigner.safety.slots import Slot
from iga_deps.deps.instructions.waits import distance_pipe
from iga_deps.deps.ops import ENDS_THREAD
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


def keep_annotation(program: Program, requirement: Requirement) -> None:
    """Note what stays of an instruction's annotation, and whether waits may be added to it."""
    instruction, constraints = requirement.op.instruction, program.constraints
    swsb = NO_SWSB
    # An annotation that cannot be encoded waits for nothing, and is always replaced (W2).
    if instruction.swsb is not NO_SWSB and not instruction.swsb.fault:
        meant = program.target.meaning(instruction, instruction.swsb)
        swsb = constraints.kept_swsb(instruction, meant)
    if swsb.use == NO_ACC and requirement.takes_token:
        message = "this needs a token, but NoAccSBSet fills its field; remove that"
        raise program.error(requirement, message)
    if swsb is not NO_SWSB or instruction.operation.only_waits:
        requirement.kept = Kept(swsb)
    # In code that cannot move, the field of a waiting sync is the only room that there is.
    is_closed_sync = instruction.only_waits() and requirement.place not in constraints.fixed_places
    if instruction.is_kept() or is_closed_sync:
        requirement.duties |= CLOSED_FIELD


def fit_kept_waits(program: Program) -> None:
    """Decide what stays in each field. The rest moves to a sync, where it is just as binding."""
    for requirement in program.rare:
        kept = requirement.kept
        if kept.swsb is not NO_SWSB:
            kept.in_field = _part_in_field(program.target, requirement)
            needs_sync = kept.in_field is not kept.swsb
            if requirement.continues_chain and (holds_wait(kept.swsb) or needs_sync):
                message = f"{{{kept.swsb}}} cannot stay inside an {{Atomic}} chain"
                raise program.error(requirement, message)


def _part_in_field(target: Target, requirement: Requirement) -> Swsb:
    """An instruction that needs a token has to leave room for that."""
    swsb = requirement.kept.swsb
    field = target.field_format(requirement.op.instruction)
    owns_token = swsb.use == SET or swsb.use == INC
    may_lack_token = not requirement.takes_token or (requirement.kind & ENDS_THREAD) != 0
    # A send that waits in a 10-bit field has to set a token, and S@N does not fit beside one.
    is_scalar_on_send = swsb.pipe == SCALAR and field.kind == SEND_CLASS
    if (
        (owns_token or may_lack_token)
        and field.holds(swsb.pipe, swsb.use)
        and not is_scalar_on_send
    ):
        return swsb
    if requirement.takes_token and not owns_token:
        return swsb.with_token(UNUSED, 0) if field.holds(swsb.pipe, SET) else NO_SWSB
    return swsb.with_distance(NO_PIPE, 0) if field.holds(NO_PIPE, swsb.use) else NO_SWSB


def restore(target: Target, slot: Slot) -> None:
    """Put back the kept waits of a slot that has been cleared."""
    swsb, in_field = slot.requirement.kept.swsb, slot.requirement.kept.in_field
    pipe = kept_pipe(target, slot.requirement)
    if in_field.distance:
        slot.pipe, slot.distance = pipe, swsb.distance
    elif swsb.distance:
        slot.sync_pipe = ALL if pipe == NO_PIPE else pipe
        slot.sync_distance = swsb.distance
    if in_field.use != UNUSED:
        slot.use, slot.token = swsb.use, swsb.token
    elif swsb.use == SRC:
        slot.sync_src = 1 << swsb.token
    elif swsb.use == DST:
        slot.sync_dst = 1 << swsb.token


def kept_pipe(target: Target, requirement: Requirement) -> i64:
    """The pipe in which a kept distance counts, or `NO_PIPE` if it proves nothing."""
    return distance_pipe(requirement.op.instruction, requirement.kept.swsb, target, True)


def holds_wait(swsb: Swsb) -> bool:
    return swsb.distance != 0 or swsb.use == SRC or swsb.use == DST


def names_token(requirement: Requirement) -> bool:
    """Whether what is kept in its field has settled its token."""
    use = requirement.kept.in_field.use
    return use != UNUSED and use != NO_ACC
