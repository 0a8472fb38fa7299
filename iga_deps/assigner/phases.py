"""The assigner, phase by phase. Each phase makes one value, and the later ones only read it.

    Kernel -> Program (requirements) -> Distances -> Estimates -> Slots (tokens, waits) -> Edits

The modules of `safety` decide what has to hold, and those of `choice` what is fastest.
"""

from iga_deps.assigner.choice.estimates import Estimates
from iga_deps.assigner.choice.placement import Placement
from iga_deps.assigner.constraints import Constraints, drains_pipes
from iga_deps.assigner.emit import emit
from iga_deps.assigner.padding import align, pad_to_anchors
from iga_deps.assigner.safety.distances import Distances, find_distances
from iga_deps.assigner.safety.orders import keep_orders
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.rules import find_requirements
from iga_deps.assigner.safety.tracker import Tracker
from iga_deps.kernel.edits import Edits
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.steps import Step


def assignment_edits(kernel: Kernel, constraints: Constraints) -> Edits:
    drains_first = len(kernel) > 0 and drains_pipes(kernel, kernel.instructions[0])
    program = find_requirements(kernel, constraints, drains_first)
    steps = _padded_steps(program)
    if not drains_first and _starts_with_new_drain(program, steps[0]):
        # A second run would keep that wait (O5), so let this one choose as the second would.
        steps = _padded_steps(find_requirements(kernel, constraints, True))
    end = steps.pop()
    return Edits(kernel, steps, end.before)


def _starts_with_new_drain(program: Program, step: Step) -> bool:
    if step.before:
        return drains_pipes(program.kernel, step.before[0])
    first = step.instruction.with_options(step.options())
    return drains_pipes(program.kernel, first) and not program.requirements[0].has_drain


def _padded_steps(program: Program) -> list[Step]:
    kernel, constraints = program.kernel, program.constraints
    distances = find_distances(program)
    steps = _steps(program, distances, constraints.fixed_places)
    if not (constraints.keeps_offsets and kernel.anchors):
        align(kernel, steps[:-1])
        return steps
    if pad_to_anchors(kernel, steps[:-1]) is None:
        return steps
    # Try again, with as few instructions as possible before the last recorded offset.
    last = kernel.anchors[-1]
    cramped = set(range(int(last.index) + (not last.is_entry)))
    steps = _steps(program, distances, constraints.fixed_places | cramped)
    anchor = pad_to_anchors(kernel, steps[:-1])
    if anchor is None:
        return steps
    raise kernel.error(
        min(anchor.index, len(kernel.instructions) - 1),
        f"the container records the offset of `{anchor.name}`, and the waits before it do not fit"
        " in the room that the input leaves; if that offset may move, pass --fresh",
    )


def _steps(program: Program, distances: Distances, cramped: set[int]) -> list[Step]:
    """Before the places of `cramped`, nothing is inserted that can be avoided."""
    tracker = Tracker(program, distances, cramped)
    Placement(tracker, Estimates(program, distances)).solve()
    if program.constraints.keeps_orders:
        keep_orders(program, tracker.slots)
    return emit(tracker.slots, tracker.fields)
