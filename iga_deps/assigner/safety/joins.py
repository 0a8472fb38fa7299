"""Rule C7: nothing is inserted between a label and the `join`, `endif` or `while` at it.

Channels wait at the very address that a branch names, so that address has to hold the instruction
which switches them on again. Here all three are called *joins*.

Nearly always the waits of a join fit in its field. Otherwise it is *crowded*, and the kernel is
assigned again with a drain on every way in: before each branch to it, and above its label.
"""

from iga_deps.assigner.safety.fields import drain_swsb
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import ANY_KIND, EVERYTHING, Requirement
from iga_deps.assigner.safety.slots import Slot
from iga_deps.isa.swsb import NO_SWSB


def crowded_joins(program: Program, slots: list[Slot]) -> set[int]:
    """The places of the joins that have been given a sync, although they have no room for one."""
    places = set()
    for place in program.joins:
        slot = slots[program.index_at[place]]
        if (slot.has_sync() or slot.prefix) and not slot.requirement.waits_above_label:
            places.add(place)
    return places


def drain_ways_in(program: Program, crowded: set[int]) -> None:
    """Leave nothing pending for the joins at the places `crowded`, but the branch to them."""
    if not crowded:
        return
    branches: dict[int, list[Requirement]] = {}
    for jump in program.jumps:
        for target in {jump.jip, jump.uip}:
            branches.setdefault(target, []).append(program.requirements[jump.index])
    joins = [program.requirements[program.index_at[place]] for place in sorted(crowded)]
    while joins:
        join = joins.pop()
        if not join.waits_above_label:
            _move_waits_above_label(program, join)
            for branch in branches.get(join.index, []):
                _drain(branch)
                if branch.place in program.joins:  # its drain may not fit either
                    joins.append(branch)


def _move_waits_above_label(program: Program, join: Requirement) -> None:
    """Its syncs now serve only the falling path. The `A@1` in its field is for the branches."""
    drain = drain_swsb(program.target)
    if join.op.instruction.is_kept() and join.kept is not drain:
        message = f"the waits for this do not fit beside what is kept; make that {{{drain}}}"
        raise program.error(join, message)
    _drain(join)
    join.waits_above_label = join.has_kept_waits = join.is_closed = True
    if join.kept is NO_SWSB:
        program.notable.append(join)
    join.kept = drain


def _drain(requirement: Requirement) -> None:
    requirement.exclusive = requirement.overwrites = EVERYTHING
    requirement.awaits = ANY_KIND
    requirement.drains = requirement.waits_for_others = True
