"""Applies edits to the text of a kernel, and leaves every other byte alone."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.isa.instruction import Instruction, Options
from iga_deps.isa.opcodes import Form
from iga_deps.isa.operands import Immediate
from iga_deps.isa.swsb import KEY_LIMIT
from iga_deps.kernel.edits import Edits
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.source import Source
from iga_deps.kernel.steps import Step
from iga_deps.text.lines import is_last_on_line, line_ending, own_line_start
from iga_deps.text.modifiers import option_items
from iga_deps.text.notes import DUMMY_NOTE, written_notes
from iga_deps.text.scanner import NEWLINE, SLASH, SPACE, Scanner, is_digit
from iga_deps.text.statements import StatementParser

# The start and the end of the bytes that go, and what comes in their place.
Replacement = tuple[int, int, bytes]
_PIECES_PER_PART: Final = 1024


def inserted_comment(instruction: Instruction) -> str:
    """Every inserted line gets a comment, since profilers find an offset by counting such lines."""
    notes = instruction.notes
    return DUMMY_NOTE if notes is not None and notes.dummy else "wait"


def with_printed_span(spans: vec[i64], instruction: Instruction, start: i64, text: str) -> vec[i64]:
    """`spans`, followed by that of an instruction which is printed as `text` from `start` on."""
    braces: i64 = len(str(instruction.options))
    end = start + len(text)
    return _with_span(spans, start, end - braces - 1 if braces else end, end)


def _with_span(spans: vec[i64], start: i64, body_end: i64, end: i64) -> vec[i64]:
    return append(append(append(spans, start), body_end), end)


@final
@mypyc_attr(acyclic=True)
class _Braces:
    """The options after a step, as they are printed. Empty if there are none."""

    def __init__(self, step: Step, change: i64) -> None:
        self.names: Final = step.instruction.options.names
        self.change: Final = change
        self.text: Final = str(step.options()).encode()
        self.appended: Final = b" " + self.text


# A kernel has few distinct braces, so their texts are cached, with one slot for each hash.
_BRACES_SLOTS: Final = 4093  # a prime, so that every part of a key counts
_BRACES: Final[list[_Braces | None]] = [None] * _BRACES_SLOTS


def _braces_after(step: Step) -> _Braces:
    old = step.instruction.options
    if step.swsb.fault:  # all of these have the same key
        return _Braces(step, 0)
    grouping = 2 * i64(step.forward) + i64(step.atomic)
    change = (4 * old.flags + grouping) * KEY_LIMIT + step.swsb.key()
    slot = change % _BRACES_SLOTS
    known = _BRACES[slot]
    if known is None or known.change != change or known.names is not old.names:
        known = _BRACES[slot] = _Braces(step, change)
    return known


@final
class Rewriter:
    """Goes through the text once from the top, and copies what lies between the changes.

    With `records_spans`, it also notes where each instruction stands in the new text.
    """

    def __init__(self, source: Source, kernel: Kernel, records_spans: bool = False) -> None:
        self.source: Final = source
        self.kernel: Final = kernel
        self.data: Final = source.data
        self.scanner: Final = Scanner(source)
        # The new text. Its small pieces are joined now and then, so that their memory is reused.
        self.parts: Final[list[bytes]] = []
        self.pieces: Final[list[bytes]] = []
        self.copied: i64 = 0  # the old text up to here has been dealt with
        self.shift: i64 = 0  # how far the text after that has moved
        self.previous_end = source.first  # where the statement before the one at hand ends
        self.records_spans: Final = records_spans
        self.spans = vec[i64]()  # as `Edits.instructions` takes them
        # If this is set, it collects the changes, and no text is made.
        self.log: list[Replacement] | None = None
        # The number of `//.instCount`: where it is until it has been updated, and where it goes.
        self.count_at: i64 = -1
        self.count = 0
        self.new_count_at: i64 = -1

    def run(self, edits: Edits, statements: list[Instruction], count_at: i64) -> None:
        """`statements` are the instructions of the text, which is already in the new order."""
        self.count_at = count_at
        self.count = edits.instruction_count() if count_at >= 0 else 0
        place: i64 = 0
        for number in range(i64(len(edits.steps))):
            step = edits.steps[number]
            if step.before_label:
                self._insert_after_previous(step.before[: step.before_label])
            while place < edits.destinations[number]:
                self._remove(statements[place])
                place += 1
            self._rewrite(step, statements[place])
            place += 1
        for removed in statements[place:]:
            self._remove(removed)
        self._finish(edits.after)

    def run_locally(self, steps: list[Step], after: tuple[Instruction, ...]) -> None:
        """Applies a few steps, in the kernel's order, and does not look at other instructions."""
        instructions = self.kernel.instructions
        for step in steps:
            if step.index > 0:
                self.previous_end = instructions[step.index - 1].end
            if step.before_label:
                self._insert_after_previous(step.before[: step.before_label])
            self._rewrite(step, instructions[step.index])
        self._finish(after)

    def text(self) -> bytes:
        return b"".join(self.parts)

    def _rewrite(self, step: Step, old: Instruction) -> None:
        if 0 <= self.count_at < old.start:
            self._update_count()
        if len(step.before) > step.before_label:
            self._insert(step.before[step.before_label :], old.start)
        start = old.start + self.shift
        self.previous_end = old.end
        if step.instruction is not self.kernel.instructions[step.index]:
            self._refuse_other_notes(step, old)
            if not _differ_only_in_constants(step.instruction, old):
                self._print(step.emitted(), old.start, old.end, b"")
                return
            self._replace_constants(step.instruction, old)
        body_end = old.body_end + self.shift
        has_braces = self._annotate(step, old)
        if self.records_spans:
            end = old.end + self.shift if has_braces else body_end
            self.spans = _with_span(self.spans, start, body_end, end)

    def _refuse_other_notes(self, step: Step, old: Instruction) -> None:
        """Notes and relocations stand in the author's comments, which are never edited."""
        new, target = step.instruction, self.kernel.target
        has_same_notes = written_notes(new, target) == written_notes(old, target)
        if not old.only_waits() and not (has_same_notes and new.is_relocated == old.is_relocated):
            message = "an edit cannot change what the comments say about this instruction"
            raise self.kernel.error(step.index, message)

    def _print(self, instruction: Instruction, start: i64, end: i64, trailer: bytes) -> None:
        if 0 <= self.count_at < start:
            self._update_count()
        text = str(instruction)
        if self.records_spans:
            self.spans = with_printed_span(self.spans, instruction, start + self.shift, text)
        self._replace(start, end, text.encode() + trailer)

    def _replace(self, start: i64, end: i64, text: bytes) -> None:
        if 0 <= self.count_at < start:
            self._update_count()
        if self.log is None:
            self.pieces.append(self.data[self.copied : start])
            self.pieces.append(text)
            if len(self.pieces) >= _PIECES_PER_PART:
                self._join_pieces()
        elif start < end or len(text):
            self.log.append((int(start), int(end), text))
        self.copied = end
        self.shift += len(text) - (end - start)

    def _join_pieces(self) -> None:
        self.parts.append(b"".join(self.pieces))
        self.pieces.clear()

    def _update_count(self) -> None:
        start = end = self.count_at
        self.count_at = -1
        while is_digit(self.data[end]):
            end += 1
        if start >= self.copied:
            self.new_count_at = start + self.shift
            self._replace(start, end, str(self.count).encode())

    def _own_line_start(self, start: i64) -> i64:
        return own_line_start(self.source, start, max(self.previous_end, self.copied))

    def _insert_lines(self, instructions: tuple[Instruction, ...], at: i64, ending: bytes) -> None:
        for each in instructions:
            self._print(each, at, at, f" // {inserted_comment(each)}".encode() + ending)

    def _insert(self, instructions: tuple[Instruction, ...], start: i64) -> None:
        line = self._own_line_start(start)
        if line >= 0:
            self._insert_lines(instructions, line, line_ending(self.source, start))
        else:
            self._insert_inline(instructions, start)

    def _insert_inline(self, instructions: tuple[Instruction, ...], at: i64) -> None:
        for each in instructions:
            note = f" /* {DUMMY_NOTE} */" if inserted_comment(each) == DUMMY_NOTE else ""
            self._print(each, at, at, f"{note}; ".encode())

    def _insert_after_previous(self, instructions: tuple[Instruction, ...]) -> None:
        """Directly behind the last statement that was written, and so ahead of any label."""
        scanner = self.scanner
        if is_last_on_line(scanner, self.previous_end):
            ending = line_ending(self.source, scanner.position)
            self._insert_lines(instructions, self.source.line_end(scanner.position), ending)
        else:
            self._insert_inline(instructions, scanner.position)

    def _remove(self, instruction: Instruction) -> None:
        """Alone on its line, a statement takes the line with it, and its comment."""
        line = self._own_line_start(instruction.start)
        if line >= 0 and is_last_on_line(self.scanner, instruction.end):
            line_end = self.source.line_end(instruction.end)
            if self.scanner.position < line_end:  # no comment goes on to the next line
                self._replace(line, line_end, b"")
                self.previous_end = line
                return
        self._replace(instruction.start, self._shared_end(instruction), b"")
        self.previous_end = self.copied if line < 0 else line

    def _shared_end(self, instruction: Instruction) -> i64:
        """The end of a statement that shares its line, with all that `_insert_inline` appends."""
        end = instruction.end
        for trailer in (f" /* {DUMMY_NOTE} */".encode(), b";", b" "):
            if self.data.startswith(trailer, end):
                end += len(trailer)
        return end

    def _replace_constants(self, new: Instruction, old: Instruction) -> None:
        """The rest of the statement keeps its spelling and its blanks."""
        changed = [n for n, source in enumerate(new.sources) if source is not old.sources[n]]
        parser = StatementParser(self.scanner)
        parser.default_size = old.size
        self.scanner.position = old.start
        written = parser.parse(old.start, None)
        for position in changed:
            was, value = written.sources[position], new.sources[position]
            assert isinstance(was, Immediate) and isinstance(value, Immediate)
            start = parser.starts[position + (old.dst is not None)]
            text = value.spelling()
            if position and old.operation.form is Form.BRANCH and value.value < 0:
                # After another number, the assembler would read the sign as a subtraction.
                text = text if was.text.startswith("-") else f"({text})"
            self._replace(start, start + len(was.text), text.encode())

    def _annotate(self, step: Step, old: Instruction) -> bool:
        """True if the statement has braces afterwards."""
        had_braces = old.body_end != old.end
        if step.instruction.options is old.options and not step.reannotates():
            return had_braces
        start = old.end
        if had_braces:
            self.scanner.position = old.body_end
            self.scanner.peek()
            start = self.scanner.position
        braces = self._braces(step, start, old.end)
        if not braces and self.data[start - 1] == SPACE:
            start -= 1
        self._replace(start, old.end, braces)
        return braces.endswith(b"}")

    def _braces(self, step: Step, start: i64, end: i64) -> bytes:
        """What replaces the old braces. If those hold blanks or comments, the new ones do too."""
        if start == end:
            return _braces_after(step).appended
        for position in range(start, end):
            if self.data[position] <= SPACE or self.data[position] == SLASH:
                return self._edited(start, end, step.options())
        return _braces_after(step).text

    def _edited(self, start: i64, end: i64, options: Options) -> bytes:
        """The braces with other items. The gaps between items keep their blanks and comments."""
        items = option_items(self.scanner)
        edges = [start + 1, *[edge for _, left, right in items for edge in (left, right)], end - 1]
        gaps = [self.data[edges[n] : edges[n + 1]] for n in range(0, len(edges), 2)]
        wanted = [name.encode() for name in (*options.names, *str(options.swsb).split(",")) if name]
        comments = b"".join(
            [gap[gap.index(b"/*") : gap.rindex(b"*/") + 2] for gap in gaps if b"/*" in gap]
        )
        if not wanted:
            return comments
        if comments:
            return b"{" + b",".join(wanted) + b" " + comments + b"}"
        separator = gaps[1] if len(gaps) > 2 else b","
        return b"{" + gaps[0] + separator.join(wanted) + (gaps[-1] if items else b"") + b"}"

    def _finish(self, after: tuple[Instruction, ...]) -> None:
        size = self.source.size
        if self.count_at >= 0:
            self._update_count()
        ends_open = self.copied <= size and size > 0 and self.data[size - 1] != NEWLINE
        self._replace(size, size, b"")
        if len(after):
            ending = line_ending(self.source, size - 1)
            self._replace(size, size, ending if ends_open else b"")
            self._insert_lines(after, size, ending)
        self._join_pieces()


def _differ_only_in_constants(new: Instruction, old: Instruction) -> bool:
    """Their options aside. A constant may have another value, but not another type."""
    if new.head() != old.head() or new.dst is not old.dst or len(new.sources) != len(old.sources):
        return False
    for value, was in zip(new.sources, old.sources, strict=True):
        are_constants = isinstance(value, Immediate) and isinstance(was, Immediate)
        if value is not was and not (are_constants and value.type is was.type):
            return False
    return True
