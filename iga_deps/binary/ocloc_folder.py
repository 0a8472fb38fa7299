"""The offsets that a folder from `ocloc disasm` records beside the text of a kernel.

`ocloc asm` builds a program from such a folder, and updates none of them.
"""

import os
import re
from bisect import bisect_right

from iga_deps.binary import ze_info
from iga_deps.binary.image import AFTER_PROLOGUE
from iga_deps.errors import IgaDepsError
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import PROLOG, Anchor

_INDEX = "sections.txt"
_ROW = re.compile(rb"^(\d+), (.*)$", re.MULTILINE)  # of a table, below its heading


def is_in_its_folder(path: str) -> bool:
    return os.path.isfile(os.path.join(os.path.dirname(path), _INDEX))


def with_recorded_offsets(kernel: Kernel, path: str) -> Kernel:
    """The kernel of the file `.text.NAME.asm`, with an anchor wherever its folder has an offset."""
    if not is_in_its_folder(path):
        return kernel
    folder, name = os.path.split(path)
    section = os.path.splitext(name)[0]
    recorded = [
        *_starts(_content(folder, ".ze_info"), section.removeprefix(".text.")),
        *_functions(_content(folder, ".symtab"), section),
        *_relocations(_content(folder, f".rel{section}") + _content(folder, f".rela{section}")),
    ]
    offsets, instructions = kernel.offsets(), list(kernel.instructions)
    anchors = {anchor.point(): anchor for anchor in kernel.anchors}
    for what, offset, is_entry in recorded:
        index = bisect_right(offsets, offset) - 1
        if index < len(instructions) and (offset or not is_entry):
            anchor = Anchor(what, index, is_entry)
            anchors.setdefault(anchor.point(), anchor)
            if not is_entry:
                instructions[index] = instructions[index].replace(is_relocated=True)
    return kernel.replace(instructions=instructions, anchors=[anchors[n] for n in sorted(anchors)])


def _content(folder: str, name: str) -> bytes:
    path = os.path.join(folder, name)
    if not os.path.isfile(path):
        return b""
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise IgaDepsError(f"cannot read it: {error.strerror}", path) from None


def _starts(info: bytes, name: str) -> list[tuple[str, int, bool]]:
    environment = ze_info.read_environments(info, "kernels").get(name)
    starts = environment.starts.values() if environment else []
    return [(PROLOG, number.value, True) for number in starts]


def _functions(table: bytes, section: str) -> list[tuple[str, int, bool]]:
    """A row has a symbol's number, name, section and value. Nothing goes by `_entry`."""
    rows = [os.fsdecode(row[2]).split(", ") for row in _ROW.finditer(table)]
    return [
        (row[0], int(row[2]), True)
        for row in rows
        if len(row) > 2 and row[1] == section and row[2].isdecimal() and row[0] != AFTER_PROLOGUE
    ]


def _relocations(table: bytes) -> list[tuple[str, int, bool]]:
    offsets = [int(row[1]) for row in _ROW.finditer(table)]
    return [(f"the relocation at {offset:#x}", offset, False) for offset in offsets]
