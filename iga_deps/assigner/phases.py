"""The assigner, phase by phase. Each phase makes one value, and the later ones only read it."""

from mypy_extensions import i64

from iga_deps.assigner.choice.estimates import estimate
from iga_deps.assigner.choice.loops import find_loops
from iga_deps.assigner.choice.placement import Placement
from iga_deps.assigner.constraints import Constraints
from iga_deps.assigner.emit import emit
from iga_deps.assigner.padding import pad_to_anchors
from iga_deps.assigner.safety.distances import Distances, find_distances
from iga_deps.assigner.safety.fields import Fields
from iga_deps.assigner.safety.orders import keep_orders
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.tracker import Tracker
from iga_deps.isa.swsb import ALL, UNUSED, swsb_of
from iga_deps.kernel.edits import Edits
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.steps import Step


def assignment_edits(kernel: Kernel, constraints: Constraints) -> Edits:
    program = Program(kernel, constraints)
    distances = find_distances(program)
    fields = Fields(kernel.target)
    steps = _steps(program, distances, fields, 0)
    drain = swsb_of(fields.sync_pipe(ALL), 1, UNUSED, 0)
    if constraints.keeps_offsets and kernel.anchors and pad_to_anchors(kernel, steps[:-1], drain):
        last = kernel.anchors[-1]  # what is inserted at an entry comes after it
        steps = _steps(
            program, distances, fields, program.index_at[last.index] + i64(not last.is_entry)
        )
        anchor = pad_to_anchors(kernel, steps[:-1], drain)
        if anchor is not None:
            raise kernel.error(
                min(anchor.index, len(kernel.instructions) - 1),
                f"the container records the offset of `{anchor.name}`; pass --fresh",
            )
    end = steps.pop()
    return Edits(kernel, steps, end.before)


def _steps(program: Program, distances: Distances, fields: Fields, room_from: int) -> list[Step]:
    loops = find_loops(program.graph)
    estimates = estimate(program, distances, loops)
    tracker = Tracker(program, distances, fields)
    Placement(tracker, estimates, loops, room_from).solve()
    if program.constraints.keeps_orders:
        keep_orders(program, tracker.slots)
    return emit(tracker.slots, fields)
