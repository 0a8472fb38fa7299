"""Prints a kernel that never had text."""

from iga_deps.isa.instruction import Instruction
from iga_deps.kernel.steps import Plan
from iga_deps.text.rewriter import inserted_comment


def print_plan(plan: Plan) -> str:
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
