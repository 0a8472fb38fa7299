"""The user's own text of each instruction, and what stands between the instructions."""

import json
import re
from typing import Final, NamedTuple

from iga_deps.errors import printable
from iga_deps.kernel.kernel import Kernel
from iga_deps.text.scanner import SPACE

_SOURCE_COMMENT: Final = re.compile(rb"\n// (?:File: ([^\n]*)|Line (\d{1,9}):([^\n]*))")


class SourceLine(NamedTuple):
    """Where the compiler says that some instructions come from. `file` and `text` may be empty."""

    file: str
    line: int
    text: str

    def __str__(self) -> str:
        place = f"{self.file.rpartition('/')[2]}:" if self.file else "source line "
        return printable(f"{place}{self.line}  {self.text}".rstrip())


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


def source_lines(kernel: Kernel) -> dict[int, SourceLine]:
    """By the first instruction after each `// Line N:` comment."""
    lines: dict[int, SourceLine] = {}
    if kernel.source is None:
        return lines
    instructions = kernel.instructions
    file = ""
    index = 0
    for comment in _SOURCE_COMMENT.finditer(kernel.source.data):
        if comment[1] is not None:
            file = comment[1].decode("utf-8", "replace").strip()
            continue
        start: int = comment.start()
        while index < len(instructions) and instructions[index].start <= start:
            index += 1
        text = comment[3].decode("utf-8", "replace").strip()
        lines[index] = SourceLine(file, int(comment[2]), text)
    return lines


def _mixes_files(kernel: Kernel) -> bool:
    """Whether line markers put some instruction in another file than the kernel's own."""
    source = kernel.source
    if source is None or not kernel.instructions:
        return False
    return source.markers().mix_files or kernel.file(0) != kernel.path


def file_changes(kernel: Kernel) -> dict[int, str]:
    """The instructions from which on the lines are those of another file."""
    changes: dict[int, str] = {}
    file = kernel.path
    for index in range(len(kernel) if _mixes_files(kernel) else 0):
        if kernel.file(index) != file:
            file = changes[index] = kernel.file(index)
    return changes


def json_places(kernel: Kernel) -> list[str]:
    """The members that name each instruction in JSON, and then the end of the text."""
    offsets, changes = kernel.offsets(), file_changes(kernel)
    places: list[str] = []
    path = ""
    for index in range(len(kernel)):
        if changes and index in changes:
            path = (
                "" if changes[index] == kernel.path else f'"path": {json.dumps(changes[index])}, '
            )
        line = kernel.line(index)
        places.append(
            f'{path}"line": {"null" if line is None else str(line)}, "pc": {offsets[index]}'
        )
    return [*places, f'"line": null, "pc": {offsets[-1]}']
