"""Applies edits to the text of a kernel, and leaves every other byte alone."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.isa.instruction import Instruction, Options
from iga_deps.isa.opcodes import Form
from iga_deps.isa.operands import Immediate
from iga_deps.kernel.edits import Edits
from iga_deps.kernel.source import Source
from iga_deps.kernel.steps import Step
from iga_deps.text.modifiers import option_items
from iga_deps.text.notes import DUMMY_NOTE
from iga_deps.text.scanner import (
    NEWLINE,
    RETURN,
    SEMICOLON,
    SLASH,
    SPACE,
    STAR,
    Scanner,
    is_blank,
    is_digit,
)
from iga_deps.text.statements import StatementParser

# The start and the end of the bytes that go, and what comes in their place.
Replacement = tuple[int, int, bytes]


def inserted_comment(instruction: Instruction) -> str:
    """Profilers find an offset by counting the lines that end in a comment."""
    return DUMMY_NOTE if instruction.notes is not None else "wait"


def set_span(instruction: Instruction, start: i64, text: str) -> None:
    """Note where an instruction stands that has been printed as `text`."""
    braces: i64 = len(str(instruction.options))
    instruction.start, instruction.end = start, start + len(text)
    instruction.body_end = instruction.end - (braces + 1 if braces else 0)


@final
@mypyc_attr(acyclic=True)
class _Braces:
    """The options after a step, as they are printed. Empty if there are none."""

    def __init__(self, step: Step, change: i64) -> None:
        self.names: Final = step.instruction.options.names
        self.change: Final = change
        self.text: Final = str(step.options()).encode()
        self.appended: Final = b" " + self.text


_BRACES_SLOTS: Final = 1 << 12
_BRACES: Final[list[_Braces | None]] = [None] * _BRACES_SLOTS  # one for each hash


def _braces_after(step: Step) -> _Braces:
    old = step.instruction.options
    change = (old.flags << 14 | step.swsb.key()) << 2 | i64(step.forward) << 1 | i64(step.atomic)
    slot = change * 0x9E3779B1 >> 20 & _BRACES_SLOTS - 1
    known = _BRACES[slot]
    if known is None or known.change != change or known.names is not old.names:
        known = _BRACES[slot] = _Braces(step, change)
    return known


@final
class Rewriter:
    """Given the `edited` instructions, it also tells each where it stands in the new text."""

    def __init__(self, source: Source, edited: list[Instruction] | None = None) -> None:
        self.source: Final = source
        self.data: Final = source.data
        self.scanner: Final = Scanner(source)
        self.pieces: Final[list[bytes]] = []  # of the new text
        self.copied: i64 = 0
        self.shift: i64 = 0  # how far the text after `copied` has moved
        self.edited: Final = edited
        self.placed: i64 = 0  # how many of those have their span
        self.log: list[Replacement] | None = (
            None  # if set, it gets the changes, and no text is made
        )
        self.count_at: i64 = -1
        self.count = 0
        self.new_count_at: i64 = -1
        self.previous_end = source.first  # of the statement before the one at hand

    def run(self, edits: Edits) -> bytes:
        instructions = edits.kernel.instructions
        self.count_at = edits.kernel.count_at
        self.count = edits.instruction_count() if self.count_at >= 0 else 0
        index: i64 = 0
        for step in edits.steps:
            while index < step.index:
                self._remove(instructions[index])
                index += 1
            self._rewrite(step, instructions[index])
            index += 1
        for removed in instructions[index:]:
            self._remove(removed)
        self._finish(edits.after)
        return b"".join(self.pieces)

    def run_locally(
        self, instructions: list[Instruction], steps: list[Step], after: tuple[Instruction, ...]
    ) -> None:
        """Applies a few steps and leaves the other instructions, in time that follows the steps."""
        for step in steps:
            if step.index > 0:
                self.previous_end = instructions[step.index - 1].end
            self._rewrite(step, instructions[step.index])
        self._finish(after)

    def _rewrite(self, step: Step, old: Instruction) -> None:
        if 0 <= self.count_at < old.start:
            self._update_count()
        if len(step.before):
            self._insert(step.before, old.start)
        start = old.start + self.shift
        self.previous_end = old.end
        if step.instruction is not old and not self._replace_constants(step.instruction, old):
            self._print(step.instruction.with_options(step.options()), old.start, old.end, b"")
            return
        body_end = old.body_end + self.shift
        has_braces = self._annotate(step, old)
        if self.edited is not None:
            new = self.edited[self.placed]
            self.placed += 1
            new.start, new.body_end = start, body_end
            new.end = old.end + self.shift if has_braces else body_end

    def _print(self, instruction: Instruction, start: i64, end: i64, trailer: bytes) -> None:
        if 0 <= self.count_at < start:
            self._update_count()
        text = str(instruction)
        if self.edited is not None:
            set_span(self.edited[self.placed], start + self.shift, text)
            self.placed += 1
        self._replace(start, end, text.encode() + trailer)

    def _replace(self, start: i64, end: i64, text: bytes) -> None:
        if 0 <= self.count_at < start:
            self._update_count()
        if self.log is None:
            self.pieces.append(self.data[self.copied : start])
            self.pieces.append(text)
        elif start < end or len(text):
            self.log.append((int(start), int(end), text))
        self.copied = end
        self.shift += len(text) - (end - start)

    def _update_count(self) -> None:
        start = end = self.count_at
        self.count_at = -1
        while is_digit(self.data[end]):
            end += 1
        if start >= self.copied:
            self.new_count_at = start + self.shift
            self._replace(start, end, str(self.count).encode())

    def _own_line_start(self, start: i64) -> i64:
        """The start of the line, if only blanks and whole comments lie before `start`; or -1."""
        data = self.data
        limit = max(self.previous_end, self.copied)
        position = start
        while position > self.source.first and data[position - 1] != NEWLINE:
            if position <= limit:
                return -1
            if is_blank(data[position - 1]):
                position -= 1
            elif data[position - 1] == SLASH and data[position - 2] == STAR:
                position = self._comment_start(position, limit)
            else:
                return -1
        return position

    def _comment_start(self, end: i64, limit: i64) -> i64:
        """Of the comment that ends at `end`, if it surely starts on the same line; or -1."""
        data = self.data
        line = self.source.line_start(end)
        opened = data.rfind(b"/*", limit, line)
        continued = opened >= 0 and data.find(b"*/", opened + 2, line) < 0
        start: i64 = data.find(b"/*", max(line, limit), end)
        whole = not continued and start >= 0 and data.find(b"*/", start + 2) == end - 2
        return start if whole else -1

    def _line_ending(self, position: i64) -> bytes:
        end = self.source.line_end(position)
        if end > self.source.size:  # the last line has none: go by the first
            end = self.source.line_end(0)
        return b"\r\n" if end > 1 and self.data[end - 2] == RETURN else b"\n"

    def _insert_lines(self, instructions: tuple[Instruction, ...], at: i64, ending: bytes) -> None:
        for each in instructions:
            self._print(each, at, at, f" // {inserted_comment(each)}".encode() + ending)

    def _insert(self, instructions: tuple[Instruction, ...], start: i64) -> None:
        line = self._own_line_start(start)
        if line >= 0:
            self._insert_lines(instructions, line, self._line_ending(start))
            return
        for each in instructions:
            note = "" if each.notes is None else f" /* {DUMMY_NOTE} */"
            self._print(each, start, start, f"{note}; ".encode())

    def _remove(self, instruction: Instruction) -> None:
        """Alone on its line, a statement takes the line with it, and its comment."""
        scanner = self.scanner
        start = instruction.start
        line = self._own_line_start(start)
        scanner.position = instruction.end
        shared = scanner.accept(SEMICOLON) and not scanner.at_statement_end()
        line_end = self.source.line_end(instruction.end) if line >= 0 else 0
        if line >= 0 and not shared and self._ends_line(line_end):
            self._replace(line, line_end, b"")
        else:
            self._replace(start, self._shared_end(instruction), b"")
        self.previous_end = self.copied if line < 0 else line

    def _ends_line(self, line_end: i64) -> bool:
        scanner = self.scanner
        while scanner.accept(SEMICOLON):
            pass
        return scanner.at_statement_end() and scanner.position < line_end

    def _shared_end(self, instruction: Instruction) -> i64:
        """Where a statement that shares its line ends, with the `; ` that `_insert` gives it."""
        end = instruction.end
        for trailer in (f" /* {DUMMY_NOTE} */".encode(), b";", b" "):
            if self.data.startswith(trailer, end):
                end += len(trailer)
        return end

    def _replace_constants(self, new: Instruction, old: Instruction) -> bool:
        """False, with nothing done, if more than constants differs."""
        if new.operation is not old.operation or new.dst is not old.dst:
            return False
        if new.guard is not old.guard or new.options is not old.options or new.size != old.size:
            return False
        changed = [n for n, source in enumerate(new.sources) if source is not old.sources[n]]
        for position in changed:
            was, value = old.sources[position], new.sources[position]
            if not (isinstance(was, Immediate) and isinstance(value, Immediate)):
                return False
        parser = StatementParser(self.scanner)
        parser.default_size = old.size
        self.scanner.position = old.start
        parser.parse(old.start, None)
        for position in changed:
            was, value = old.sources[position], new.sources[position]
            assert isinstance(was, Immediate) and isinstance(value, Immediate)
            start = parser.starts[position + (old.dst is not None)]
            text = value.text or str(value.value)
            if position and old.operation.form is Form.BRANCH and value.value < 0:
                # After another number, the assembler would read the sign as a subtraction.
                text = text if was.text.startswith("-") else f"({text})"
            self._replace(start, start + len(was.text), text.encode())
        return True

    def _annotate(self, step: Step, old: Instruction) -> bool:
        """True if the statement has braces afterwards."""
        had_braces = old.body_end != old.end
        if not step.reannotates():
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
            ending = self._line_ending(size - 1)
            self._replace(size, size, ending if ends_open else b"")
            self._insert_lines(after, size, ending)
