"""Rule C7: nothing is inserted between a label and the `join`, `endif` or `while` at it.

Channels wait at the very address that a branch names, so that address has to hold the instruction
which switches them on again. Here all three instructions are called *joins*.

Nearly always the waits of a join fit in its field. Where they do not, the kernel is assigned again
with a drain on every way in: before each branch to the join, and above its label.
"""

from iga_deps.assigner.safety.fields import drain_swsb
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import (
    ANY_KIND,
    CLOSED_FIELD,
    WAITS_ABOVE_LABEL,
    WAITS_BY_DRAIN,
    WAITS_FOR_OTHERS,
    Kept,
    Requirement,
)
from iga_deps.assigner.safety.slots import Slot
from iga_deps.deps.ops import ACCESSES


def joins_to_drain(program: Program, slots: list[Slot]) -> set[int]:
    """The places of the joins that have been given a sync behind their label."""
    places = set()
    for place in program.joins:
        slot = slots[program.index_at[place]]
        if (slot.has_sync() or slot.prefix) and not slot.requirement.has(WAITS_ABOVE_LABEL):
            places.add(place)
    return places


def drain_ways_in(program: Program, places: set[int]) -> None:
    """Leave nothing pending at the joins at these places, but the branch that leads there."""
    if program.constraints.keep_all:
        # The author's syncs behind a label could not stay. A drain does all that they did.
        places = places | {join for join, label in program.joins.items() if label < join}
    if not places:
        return
    branches_to: dict[int, list[Requirement]] = {}
    for jump in program.jumps:
        for target in {jump.jip, jump.uip}:
            branches_to.setdefault(target, []).append(program.requirements[jump.index])
    joins = [program.at_place(place) for place in sorted(places)]
    while joins:
        join = joins.pop()
        if not join.has(WAITS_ABOVE_LABEL):
            _move_waits_above_label(program, join)
            for branch in branches_to.get(join.index, []):
                _refuse_unwaited_branch(program, branch, join)
                _drain(branch)
                if branch.place in program.joins:  # its new drain may not fit either
                    joins.append(branch)


def _move_waits_above_label(program: Program, join: Requirement) -> None:
    """Its syncs now serve only the falling path. The `A@1` in its field is for the branches."""
    drain = drain_swsb(program.target)
    if join.op.instruction.is_kept() and join.kept.swsb is not drain:
        message = f"the waits for this do not fit beside what is kept; make that {{{drain}}}"
        raise program.error(join, message)
    _drain(join)
    join.duties |= WAITS_ABOVE_LABEL | CLOSED_FIELD
    join.kept = Kept(drain)


def _refuse_unwaited_branch(program: Program, branch: Requirement, join: Requirement) -> None:
    """In a fragment a join may leave for unknown code, so the branch to it has to have finished.

    Only the join's own field can wait for that, and F1 can drop it while a `(W)` branch runs.
    """
    always_accesses = branch.no_mask and (branch.kind & ACCESSES) != 0
    if program.constraints.fragment and always_accesses and not join.is_never_dropped():
        raise program.error(
            branch,
            "this (W) branch has to be waited for at its target, but no sync may stand between a"
            " label and its join, endif or while; give the branch a label of its own, at a nop",
        )


def _drain(requirement: Requirement) -> None:
    requirement.wait_for_every_access()
    requirement.wait_for_kinds(ANY_KIND)
    requirement.duties |= WAITS_BY_DRAIN | WAITS_FOR_OTHERS
