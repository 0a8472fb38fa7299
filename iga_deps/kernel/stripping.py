"""The plan that takes every annotation away."""

from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import NO_SWSB
from iga_deps.kernel.kernel import Anchor, Kernel
from iga_deps.kernel.steps import NOTHING, Plan, Step, code_bytes


def unchanged_plan(kernel: Kernel) -> Plan:
    target = kernel.target
    steps = [Step(target, n, each, each.swsb) for n, each in enumerate(kernel.instructions)]
    return Plan(kernel, steps, NOTHING)


def strip_plan(kernel: Kernel) -> Plan:
    steps = [step for step in unchanged_plan(kernel).steps if not step.instruction.only_waits()]
    for step in steps:
        step.swsb = NO_SWSB
        if step.instruction.operation.form is Form.DPAS:
            step.atomic = step.forward = False
    return Plan(kernel, steps, NOTHING)


def moved_anchors(plan: Plan) -> list[Anchor]:
    """The recorded offsets that a plan changes."""
    kernel = plan.kernel
    if not kernel.anchors:
        return []
    old, new = kernel.offsets(), plan.offsets()
    inserted = {int(step.index): int(code_bytes(step.before)) for step in plan.steps if step.before}
    return [
        anchor
        for anchor in kernel.anchors
        if old[anchor.index]
        != new[anchor.index] + (0 if anchor.is_entry else inserted.get(anchor.index, 0))
    ]
