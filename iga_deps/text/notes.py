"""Comments that say something: `iga-deps:` notes, and the marks of recorded offsets."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import Final

from mypy_extensions import i64

from iga_deps.isa.instruction import UNKNOWN_OPERANDS, Instruction, Notes
from iga_deps.isa.syncs import is_dummy
from iga_deps.kernel.kernel import Anchor, Kernel
from iga_deps.kernel.source import Source
from iga_deps.text.scanner import is_blank

PREFIX: Final = b"iga-deps:"
DUMMY_NOTE: Final = "iga-deps: dummy"
PROLOG: Final = "cross_thread_prolog"
_RELOCATION: Final = b"R_SYM_"
_GRFS: Final = r"r\d{1,4}(?:\s*-\s*r?\d{1,4})?"
_NOTE: Final = (
    rf"[\s,;]*(?:(keep|dummy)\b|ignore\[([^\]]*)\]"
    rf"|(reads|writes)\s+(none\b|{_GRFS}(?:\s*,\s*{_GRFS})*))"
)
_HELP: Final = "write keep, ignore[RULE], reads r10-r17 or writes r20-r23"


def _occurrences(kernel: Kernel, data: bytes, word: bytes, rare: bytes) -> Iterator[int]:
    """From the first instruction on: a third of a dump comes before it.

    Looking for the word's `rare` byte is many times faster than looking for the word.
    """
    lead = word.index(rare)
    position = data.find(rare, kernel.instructions[0].start if kernel.instructions else len(data))
    while position >= 0:
        if position >= lead and data[position - lead : position - lead + len(word)] == word:
            yield position - lead
        position = data.find(rare, position + 1)


def _start(instruction: Instruction) -> int:
    return instruction.start


def _statements_before(kernel: Kernel, source: Source, position: i64) -> range:
    """The instructions that end on the line of `position`, before it."""
    instructions = kernel.instructions
    line_start = source.line_start(position)
    first = end = bisect_left(instructions, position, key=_start)
    while first > 0 and instructions[first - 1].end > line_start:
        first -= 1
    return range(first, end)


def read_notes(kernel: Kernel, source: Source) -> None:
    data = source.data
    for position in _occurrences(kernel, data, PREFIX, b"-"):
        start = position + len(PREFIX)
        text = data[start : min(source.line_end(position), start + 1000)].decode("latin-1")
        for index in _noted_statements(kernel, source, position):
            _apply(kernel, source, kernel.instructions[index], text, position)


def _noted_statements(kernel: Kernel, source: Source, position: i64) -> range:
    """A `//` note is about its whole line, a `/* */` note about the statement before it."""
    if not source.data.endswith(b"/* ", 0, position):
        return _statements_before(kernel, source, position)
    index = bisect_left(kernel.instructions, position, key=_start)
    adjacent = index > 0 and b"\n" not in source.data[kernel.instructions[index - 1].end : position]
    return range(index - 1 if adjacent else index, index)


def _apply(kernel: Kernel, source: Source, instruction: Instruction, text: str, at: i64) -> None:
    notes = instruction.notes or Notes()
    pattern = re.compile(_NOTE)
    match = pattern.match(text)
    if match is None:
        raise source.error(at, f"this note is not understood; {_HELP}")
    while match is not None:
        word, rules, direction, registers = match.groups()
        notes.keep = notes.keep or word == "keep"
        notes.dummy = notes.dummy or (word == "dummy" and is_dummy(instruction))
        if rules is not None:
            notes.ignore += rules.replace(",", " ").split()
        if direction == "reads":
            notes.reads.setdefault(UNKNOWN_OPERANDS, []).extend(
                _extents(kernel, source, registers, at)
            )
        elif direction == "writes":
            notes.writes = (notes.writes or []) + _extents(kernel, source, registers, at)
        rest = text[match.end() :]
        match = pattern.match(text, match.end())
    if re.match(r"[\s,;]*(reads|writes|ignore)\b|\s*[-.:]\s*r?\d", rest):
        raise source.error(at, f"the end of this note is not understood; {_HELP}")
    instruction.notes = notes


def _extents(kernel: Kernel, source: Source, text: str, at: i64) -> list[range]:
    target = kernel.target
    extents = []
    for item in re.findall(_GRFS, text):
        numbers = [int(number) for number in re.findall(r"\d+", item)]
        if not numbers[0] <= numbers[-1] < int(target.grfs):
            raise source.error(at, f"`{item}` is no range within r0-r{target.grfs - 1}")
        size = int(target.grf_bytes)
        extents.append(range(numbers[0] * size, (numbers[-1] + 1) * size))
    return extents


def is_prolog_comment(source: Source, start: i64, end: i64) -> bool:
    """Whether the comment from `start` to `end` is alone on its line, and names that entry."""
    data = source.data
    word = start + 2
    while is_blank(data[word]):
        word += 1
    if data[word] != ord("c"):
        return False
    return (
        re.match(rb"\s*//\s*cross_thread_prolog:?\s*$", data[source.line_start(start) : end])
        is not None
    )


def find_anchors(kernel: Kernel, source: Source, prologs: list[int]) -> list[Anchor]:
    data = source.data
    anchors: dict[tuple[int, bool], Anchor] = {}
    if PROLOG in kernel.labels:
        anchors[kernel.labels[PROLOG], True] = Anchor(PROLOG, kernel.labels[PROLOG], True)
    for index in prologs:
        anchors[index, True] = Anchor(PROLOG, index, True)
    for position in _occurrences(kernel, data, _RELOCATION, b"Y"):
        for index in _statements_before(kernel, source, position)[-1:]:
            if position >= int(kernel.instructions[index].end):
                symbol = re.split(rb"[;\r\n]", data[position : position + 100])[0]
                anchors[index, False] = Anchor(symbol.decode("latin-1").strip(), index, False)
    return [anchors[key] for key in sorted(anchors, key=lambda key: (key[0], not key[1]))]
