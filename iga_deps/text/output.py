"""Carries out a plan: as text, and as a new kernel."""

from mypy_extensions import i64

from iga_deps.isa.instruction import Instruction
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.source import encode
from iga_deps.kernel.steps import Plan
from iga_deps.text.parser import parse_for_target
from iga_deps.text.rewriter import inserted_comment, rewrite


def plan_bytes(plan: Plan) -> bytes:
    source = plan.kernel.source
    return encode(_printed(plan)) if source is None else rewrite(plan, source)


def plan_kernel(plan: Plan, data: bytes) -> Kernel:
    """The kernel in `data`, which is the text of `plan`, with what the text does not say."""
    old = plan.kernel
    kernel = parse_for_target(data, old.path, old.name, old.target)
    kernel.inherit(old)
    places: dict[int, int] = {}
    place: i64 = -1
    for step in plan.steps:
        place += len(step.before) + 1
        notes = step.instruction.notes
        if notes is not None:
            places[step.index] = place
            kernel.instructions[place].notes = notes.moved(places)
    return kernel


def _printed(plan: Plan) -> str:
    """For a kernel that never had text."""
    kernel = plan.kernel
    target = kernel.target
    platform = target.platform
    lines = [
        f"//.kernel {kernel.name}",
        f"//.platform {platform.dump_names[0] if platform.dump_names else platform.name}",
        f"//.thread_config numGRF={target.grfs}, numSWSB={target.tokens}",
    ]
    labels = sorted(kernel.labels.items(), key=lambda item: item[1])[::-1]
    for step in plan.steps:
        while labels and labels[-1][1] <= int(step.index):
            lines.append(f"{labels.pop()[0]}:")
        lines += _inserted(step.before)
        lines.append(f"{step.instruction.with_options(step.options())} //")
    lines += [f"{name}:" for name, _ in reversed(labels)]
    lines += _inserted(plan.after)
    return "\n".join(lines) + "\n"


def _inserted(instructions: tuple[Instruction, ...]) -> list[str]:
    return [f"{each} // {inserted_comment(each)}" for each in instructions]
