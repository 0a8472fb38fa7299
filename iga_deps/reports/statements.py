"""The user's own text of each instruction, and what stands between the instructions."""

from iga_deps.errors import printable
from iga_deps.kernel.kernel import Kernel
from iga_deps.text.scanner import SPACE


def statement_text(kernel: Kernel, index: int) -> str:
    """The user's own line or, where statements share it, this one's part."""
    instructions = kernel.instructions
    instruction = instructions[index]
    source = kernel.source
    if source is None:
        return str(instruction)
    start, end = source.line_start(instruction.start), source.line_end(instruction.end)
    if index > 0 and instructions[index - 1].end > start:
        start = instruction.start
    if index + 1 < len(instructions) and instructions[index + 1].start < end:
        end = instruction.end
    data = source.data
    while end > start and data[end - 1] <= SPACE:
        end -= 1
    return printable(data[start:end].decode("utf-8", "replace"))


def labels_by_place(kernel: Kernel) -> dict[int, list[str]]:
    labels: dict[int, list[str]] = {}
    for name, index in kernel.labels.items():
        labels.setdefault(index, []).append(name)
    return labels
