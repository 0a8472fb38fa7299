"""Comments that say something: `iga-deps:` notes, and the marks of recorded offsets."""

import re
from collections.abc import Iterator
from typing import Final, TypeVar

from mypy_extensions import i64

from iga_deps.errors import IgaDepsError
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import NO_NOTES, UNKNOWN_OPERANDS, Instruction, Notes
from iga_deps.isa.opcodes import MOV
from iga_deps.isa.operands import Immediate
from iga_deps.isa.syncs import is_dummy
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.markers import COMMENT
from iga_deps.kernel.offsets import PROLOG, Anchor, own
from iga_deps.kernel.source import Source, decode
from iga_deps.text.scanner import SLASH, is_blank

PREFIX: Final = b"iga-deps:"
DUMMY_NOTE: Final = "iga-deps: dummy"
_RELOCATION: Final = b"R_SYM_"
_MESA_PLACEHOLDER: Final = 0x4A7CC037
_LONGEST_SYMBOL: Final = 4096  # the mangled names of C++ are long
_GRFS: Final = r"r\d{1,4}(?:\s*-\s*r?\d{1,4})?"
_NOTE: Final = (
    rf"[\s,;]*(?:(keep|dummy|external)\b|ignore\[([^\]]*)\]"
    rf"|(reads|writes)\s+(none\b|{_GRFS}(?:\s*,\s*{_GRFS})*)"
    r"|reaches\s+(\w+)|memory[ \t]+(\w+))"
)
_HELP: Final = (
    "write keep, external, reaches LABEL, memory NAME, ignore[RULE], reads r10-r17"
    " or writes r20-r23"
)
_Item = TypeVar("_Item")


def has_remarks(text: bytes) -> bool:
    """Whether a text may hold a note, or the mark of a relocation."""
    return PREFIX in text or _RELOCATION in text


def _occurrences(
    instructions: list[Instruction], data: bytes, word: bytes, rare: bytes
) -> Iterator[int]:
    """The offsets of a word, from the first instruction on. A third of a dump comes before that.

    Looking for one `rare` byte of the word is many times faster than looking for the whole.
    """
    lead = word.index(rare)
    position = data.find(rare, instructions[0].start if instructions else len(data))
    while position >= 0:
        if position >= lead and data[position - lead : position - lead + len(word)] == word:
            yield position - lead
        position = data.find(rare, position + 1)


def _start(instruction: Instruction) -> int:
    return instruction.start


def _count_before(instructions: list[Instruction], position: i64) -> i64:
    from bisect import bisect_left  # few texts need it, and importing it slows every start

    return bisect_left(instructions, position, key=_start)


def _statements_before(instructions: list[Instruction], source: Source, position: i64) -> range:
    """The instructions that end on the line of `position`, before it."""
    line_start = source.line_start(position)
    first = end = _count_before(instructions, position)
    while first > 0 and instructions[first - 1].end > line_start:
        first -= 1
    return range(first, end)


def read_notes(
    instructions: list[Instruction], target: Target, source: Source
) -> list[IgaDepsError]:
    """A `//` note is about its whole line, a `/* */` note about the statement before it.

    Each noted instruction is replaced in the list. Gives an error for each note that is not
    understood.
    """
    data = source.data
    errors: list[IgaDepsError] = []
    for start, end in _comments_with_notes(instructions, data):
        if data[start + 1] == SLASH:
            noted = _statements_before(instructions, source, start)
        else:
            after = _count_before(instructions, start)
            adjacent = data.find(b"\n", instructions[after - 1].end, start) < 0
            noted = range(after - 1 if adjacent else after, after)
        try:
            notes = _parse_comment(target, source, start, end) if noted else NO_NOTES
        except IgaDepsError as error:
            errors.append(error)
            continue
        for index in noted:
            instructions[index] = _with_added_notes(instructions[index], notes)
    return errors


def _comments_with_notes(instructions: list[Instruction], data: bytes) -> list[tuple[int, int]]:
    """The start and the end of each comment that holds `iga-deps:`."""
    spans: list[tuple[int, int]] = []
    comment: re.Match[bytes] | None = None
    for position in _occurrences(instructions, data, PREFIX, b"-"):
        # No statement starts inside a comment, so the search for comments can begin at the last
        # statement before the note.
        statement = instructions[_count_before(instructions, position) - 1]
        while comment is None or comment.end() <= position:
            resumed = max(int(statement.start), 0 if comment is None else comment.end())
            comment = re.compile(COMMENT).search(data, resumed)
            if comment is None:
                return spans
        if comment.start() < position and comment.span() not in spans[-1:]:
            spans.append(comment.span())
    return spans


def _parse_comment(target: Target, source: Source, start: i64, end: i64) -> Notes:
    notes = NO_NOTES
    before, *texts = source.data[start:end].split(PREFIX)
    at = start + len(before)
    for text in texts:
        notes = _merged(notes, _parse_note(target, source, text.decode("latin-1"), at))
        at += len(PREFIX) + len(text)
    return notes


def _parse_note(target: Target, source: Source, text: str, at: i64) -> Notes:
    """What follows one `iga-deps:`. Words after the last item are the author's own remark."""
    pattern = re.compile(_NOTE)
    match = pattern.match(text)
    if match is None:
        raise source.error(at, f"this note is not understood; {_HELP}")
    notes = NO_NOTES
    while match is not None:
        notes = _merged(notes, _parse_item(target, source, match, at))
        understood = match.end()
        match = pattern.match(text, understood)
    if re.match(r"[\s,;]*(reads|writes|ignore)\b|\s*[-.:]\s*r?\d", text[understood:]):
        raise source.error(at, f"the end of this note is not understood; {_HELP}")
    return notes


def _parse_item(target: Target, source: Source, match: re.Match[str], at: i64) -> Notes:
    word, rules, direction, registers, label, memory = match.groups("")
    if direction == "reads":
        return Notes(reads={UNKNOWN_OPERANDS: _extents(target, source, registers, at)})
    if direction == "writes":
        return Notes(writes=_extents(target, source, registers, at))
    return Notes(
        keep=word == "keep",
        dummy=word == "dummy",
        external=word == "external",
        reaches=label,
        memory=memory,
        ignore=rules.replace(",", " ").split(),
    )


def _merged(first: Notes, second: Notes) -> Notes:
    """The notes of two comments as one."""
    reads = {
        key: _union(first.reads.get(key, []), second.reads.get(key, []))
        for key in [*first.reads, *second.reads]
    }
    writes = first.writes if second.writes is None else _union(first.writes or [], second.writes)
    return Notes(
        keep=first.keep or second.keep,
        dummy=first.dummy or second.dummy,
        external=first.external or second.external,
        reaches=second.reaches or first.reaches,
        memory=second.memory or first.memory,
        ignore=_union(first.ignore, second.ignore),
        reads=reads,
        writes=writes,
    )


def _with_added_notes(instruction: Instruction, added: Notes) -> Instruction:
    if added.dummy and not is_dummy(instruction):  # otherwise a real instruction could be dropped
        added = added.replace(dummy=False)
    notes = added if instruction.notes is None else _merged(instruction.notes, added)
    start, body_end, end = instruction.start, instruction.body_end, instruction.end
    return instruction.copied(instruction.options, notes, start, body_end, end)


def written_notes(instruction: Instruction, target: Target) -> str:
    """The comment that gives an instruction its notes, as far as a comment can; or nothing."""
    notes = instruction.notes
    if notes is None:
        return ""
    words = {"keep": notes.keep, "dummy": notes.dummy, "external": notes.external}
    items = [word for word, is_set in words.items() if is_set]
    if notes.reaches:
        items.append(f"reaches {notes.reaches}")
    if notes.memory:
        name = re.sub(r"\W", "_", notes.memory, flags=re.ASCII)  # a builder's may be any string
        items.append(f"memory {name}")
    if notes.ignore:
        items.append(f"ignore[{','.join(notes.ignore)}]")
    if UNKNOWN_OPERANDS in notes.reads:
        items.append(f"reads {_written_extents(notes.reads[UNKNOWN_OPERANDS], target)}")
    if notes.writes is not None and not notes.overrides_dst:
        items.append(f"writes {_written_extents(notes.writes, target)}")
    return f"{PREFIX.decode()} {', '.join(items)}" if items else ""


def written_remarks(kernel: Kernel, index: i64) -> str:
    """All that a comment has to say for an instruction: its relocations, and its notes."""
    instruction = kernel.instructions[index]
    anchors = kernel.anchors if instruction.is_relocated else []
    remarks = [anchor.name for anchor in anchors if anchor.point() == own(index)]
    remarks.append(written_notes(instruction, kernel.target))
    return "; ".join([remark for remark in remarks if remark])


def _written_extents(extents: list[range], target: Target) -> str:
    size = int(target.grf_bytes)
    ranges = [f"r{each.start // size}-r{(each.stop - 1) // size}" for each in extents]
    return ", ".join(ranges) or "none"


def _union(first: list[_Item], second: list[_Item]) -> list[_Item]:
    return list(dict.fromkeys(first + second))


def _extents(target: Target, source: Source, text: str, at: i64) -> list[range]:
    extents = []
    for item in re.findall(_GRFS, text):
        numbers = [int(number) for number in re.findall(r"\d+", item)]
        if not numbers[0] <= numbers[-1] < int(target.grfs):
            raise source.error(at, f"`{item}` is no range within r0-r{target.grfs - 1}")
        size = int(target.grf_bytes)
        extents.append(range(numbers[0] * size, (numbers[-1] + 1) * size))
    return extents


def is_prolog_comment(source: Source, start: i64, end: i64) -> bool:
    """Whether the comment from `start` to `end` is alone on its line, and names the prolog."""
    data = source.data
    word = start + 2
    while is_blank(data[word]):
        word += 1
    if data[word] != ord("c"):
        return False
    is_named = data[word:end].rstrip().removesuffix(b":") == b"cross_thread_prolog"
    return is_named and not data[source.line_start(start) : start].strip()


def find_anchors(
    instructions: list[Instruction], labels: dict[str, int], source: Source, seen: list[Anchor]
) -> list[Anchor]:
    """All anchors in the order of the code, with those that the parser has `seen` on its way.

    Each relocated instruction is replaced in the list by one that says so.
    """
    found = seen.copy()
    if PROLOG in labels:
        found.append(Anchor(PROLOG, labels[PROLOG], True))
    for position in _occurrences(instructions, source.data, _RELOCATION, b"Y"):
        index = _count_before(instructions, position) - 1
        if source.line_start(position) < instructions[index].end <= position:
            found.append(Anchor(_relocation_at(source, position), index, False))
    anchors = {int(anchor.point()): anchor for anchor in found}
    for anchor in anchors.values():
        if not anchor.is_entry:
            instructions[anchor.index] = instructions[anchor.index].replace(is_relocated=True)
    return [anchors[point] for point in sorted(anchors)]


def is_mesa_relocation(instruction: Instruction) -> bool:
    """Mesa records their offsets outside the code, in which only a placeholder shows them."""
    if instruction.operation.opcode is not MOV:
        return False
    source = instruction.sources[0]
    return isinstance(source, Immediate) and source.value == _MESA_PLACEHOLDER


def _relocation_at(source: Source, position: i64) -> str:
    """The type and the symbol, as in `R_SYM_ADDR_32: table`. Other remarks follow a `;`."""
    text = source.data[position : min(source.line_end(position), position + _LONGEST_SYMBOL)]
    return decode(text.partition(b";")[0].partition(b"*/")[0].strip())
