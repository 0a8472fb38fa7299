"""The assigner, pass by pass."""

from mypy_extensions import i64

from iga_deps.assigner.carriers import Carriers
from iga_deps.assigner.constraints import Constraints
from iga_deps.assigner.distances import find_distances
from iga_deps.assigner.estimates import estimate
from iga_deps.assigner.nodes import Node
from iga_deps.assigner.offsets import pad_to_anchors
from iga_deps.assigner.orders import keep_orders
from iga_deps.assigner.placement import Placement
from iga_deps.assigner.placer import Placer
from iga_deps.assigner.program import Program
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.swsb import ALL, NO_SWSB, UNUSED, Swsb, swsb_of
from iga_deps.isa.syncs import syncs_for
from iga_deps.kernel.edits import Edits
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.steps import Step


def assignment_edits(kernel: Kernel, constraints: Constraints) -> Edits:
    program = Program(kernel, constraints)
    find_distances(program)
    estimate(program.nodes, program.loops, kernel.platform.latency.branch)
    carriers = Carriers(kernel.target)
    plan = _place(program, carriers, 0)
    if not constraints.keeps_offsets or not kernel.anchors:
        return Edits(kernel, *plan)
    drain = swsb_of(carriers.sync_pipe(ALL), 1, UNUSED, 0)
    if pad_to_anchors(kernel, plan[0], drain) is None:
        return Edits(kernel, *plan)
    last = kernel.anchors[-1]  # what is inserted at an entry comes after it
    plan = _place(program, carriers, program.node_at[last.index] + i64(not last.is_entry))
    anchor = pad_to_anchors(kernel, plan[0], drain)
    if anchor is None:
        return Edits(kernel, *plan)
    raise kernel.error(
        min(anchor.index, len(kernel.instructions) - 1),
        f"the container records the offset of `{anchor.name}`, and the waits before it do not fit"
        " in the room that the input leaves; if that offset may move, pass --fresh",
    )


def _place(
    program: Program, carriers: Carriers, frugal_until: int
) -> tuple[list[Step], tuple[Instruction, ...]]:
    Placement(program, Placer(program, carriers, frugal_until)).run()
    if program.constraints.keeps_orders:
        keep_orders(program)
    steps = [_step(node, carriers) for node in program.nodes]
    end = steps.pop()
    return steps, end.before


def _step(node: Node, carriers: Carriers) -> Step:
    step = Step(carriers.target, node.place, node.op.instruction, _annotation(node, carriers))
    step.before = _inserted(node, carriers)
    step.atomic = node.atomic or (step.atomic and node.op.message is not None)
    step.forward = node.forward
    return step


def _annotation(node: Node, carriers: Carriers) -> Swsb:
    if node.use == UNUSED and node.distance == 0:
        return NO_SWSB
    pipe = node.fixed.pipe
    if not node.fixed.distance:
        pipe = carriers.spell(node, node.wait_pipe, node.use)
    swsb = swsb_of(pipe, node.distance, node.use, node.token * i64(node.use != UNUSED))
    return carriers.target.spelling(node.op.instruction, swsb)


def _inserted(node: Node, carriers: Carriers) -> tuple[Instruction, ...]:
    if not node.has_sync():
        return node.prefix
    pipe = carriers.sync_pipe(node.sync_pipe)
    syncs = syncs_for(carriers.sync, pipe, node.sync_distance, node.sync_src, node.sync_dst)
    return node.prefix + tuple(syncs)
