"""The assigner, phase by phase. Each phase makes one value, and the later ones only read it.

    Kernel -> Program (requirements) -> Distances -> Estimates -> Slots (tokens, waits) -> Edits

The modules of `safety` decide what has to hold, and those of `choice` what is fastest.
"""

from typing import Final, final

from iga_deps.assigner.choice.estimates import Estimates
from iga_deps.assigner.choice.loops import find_loops
from iga_deps.assigner.choice.macros import cut_macros
from iga_deps.assigner.choice.placement import Placement
from iga_deps.assigner.constraints import Constraints, drains_pipes
from iga_deps.assigner.emit import emit
from iga_deps.assigner.padding import align, pad_to_anchors
from iga_deps.assigner.safety.distances import Distances, find_distances
from iga_deps.assigner.safety.orders import keep_orders
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.rules import close_requirements, find_requirements
from iga_deps.assigner.safety.tracker import Tracker
from iga_deps.kernel.edits import Edits
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.steps import Step

NOTABLE_LOSS: Final = 0.01  # of the modelled cycles


@final
class Outcome:
    """`roomier` is the faster result that recorded offsets have ruled out, if that may matter."""

    def __init__(self, steps: list[Step], roomier: list[Step] | None = None) -> None:
        self.steps: Final = steps  # the last is for the end of the text
        self.roomier: Final = roomier


def assignment_edits(kernel: Kernel, constraints: Constraints) -> Edits:
    return edits_of(kernel, assign_waits(kernel, constraints).steps)


def edits_of(kernel: Kernel, steps: list[Step]) -> Edits:
    return Edits(kernel, steps[:-1], steps[-1].before)


def assign_waits(kernel: Kernel, constraints: Constraints) -> Outcome:
    drains_first = len(kernel) > 0 and drains_pipes(kernel, kernel.instructions[0])
    program = find_requirements(kernel, constraints, drains_first)
    outcome = _assigned(program)
    if not drains_first and _starts_with_new_drain(program, outcome.steps[0]):
        # A second run would keep that wait (O5), so let this one choose as the second would.
        return _assigned(find_requirements(kernel, constraints, True))
    return outcome


def _assigned(program: Program) -> Outcome:
    loops = find_loops(program.graph)
    cut_macros(program, loops)
    close_requirements(program)
    distances = find_distances(program)
    return _placed(program, distances, Estimates(program, distances, loops))


def _starts_with_new_drain(program: Program, step: Step) -> bool:
    if step.before:
        return drains_pipes(program.kernel, step.before[0])
    first = step.instruction.with_options(step.options())
    return drains_pipes(program.kernel, first) and not program.requirements[0].has_drain


def _placed(program: Program, distances: Distances, estimates: Estimates) -> Outcome:
    kernel, constraints = program.kernel, program.constraints
    steps = _steps(program, distances, estimates, constraints.fixed_places)
    if not (constraints.keeps_offsets and kernel.anchors):
        align(kernel, steps[:-1])
        return Outcome(steps)
    if pad_to_anchors(kernel, steps[:-1]) is None:
        return Outcome(steps)
    # Try again, with as few instructions as possible before the last recorded offset.
    last = kernel.anchors[-1]
    cramped = set(range(int(last.index) + (not last.is_entry)))
    tighter = _steps(program, distances, estimates, constraints.fixed_places | cramped)
    anchor = pad_to_anchors(kernel, tighter[:-1])
    if anchor is None:
        # At worst, everything without room is waited for at once.
        worst = sum([each.until_dst for each in estimates.timings[: program.index_at[last.index]]])
        return Outcome(
            tighter, steps if int(worst) > NOTABLE_LOSS * int(estimates.tails[0]) else None
        )
    raise kernel.error(
        min(anchor.index, len(kernel.instructions) - 1),
        f"the container records the offset of `{anchor.name}`, and the waits before it do not fit"
        " in the room that the input leaves; if that offset may move, pass --fresh",
    )


def _steps(
    program: Program, distances: Distances, estimates: Estimates, cramped: set[int]
) -> list[Step]:
    """Before the places of `cramped`, nothing is inserted that can be avoided."""
    tracker = Tracker(program, distances, cramped)
    Placement(tracker, estimates).solve()
    if program.constraints.keeps_orders:
        keep_orders(program, tracker.slots, tracker.fields)
    return emit(tracker.slots, tracker.fields)
