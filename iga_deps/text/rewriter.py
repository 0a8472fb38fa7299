"""Applies a plan to the text of a kernel, and leaves every other byte alone."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.isa.instruction import NO_OPTIONS, Instruction, Options
from iga_deps.isa.opcodes import CALLA
from iga_deps.isa.operands import Immediate, Operand
from iga_deps.isa.swsb import Swsb
from iga_deps.kernel.kernel import Jump
from iga_deps.kernel.source import Source
from iga_deps.kernel.steps import Plan, Step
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

_BRACES: Final[list[bytes | None]] = [None] * (1 << 14)
_WORTH_A_VIEW: Final = 448  # bytes; a longer copy would not reuse the memory of small objects


def rewrite(plan: Plan, source: Source) -> bytes:
    return _Rewriter(plan, source).run()


def inserted_comment(instruction: Instruction) -> str:
    """Profilers find an offset by counting the lines that end in a comment."""
    return DUMMY_NOTE if instruction.notes is not None else "wait"


def moved_targets(
    instruction: Instruction, jump: Jump, offsets: list[int], at: int
) -> list[Operand]:
    """The sources of the branch at byte `at`, with numeric targets brought up to date."""
    base = 0 if instruction.operation.opcode is CALLA else at
    sources = list(instruction.sources)
    for position, source in enumerate(sources):
        offset = offsets[jump.uip if position else jump.jip] - base
        if isinstance(source, Immediate) and source.value != offset:
            sources[position] = Immediate(offset, text=str(offset))
    return sources


def _new_braces(swsb: Swsb) -> bytes:
    braces = _BRACES[swsb.key()]
    if braces is None:
        braces = _BRACES[swsb.key()] = f" {{{swsb}}}".encode()
    return braces


@final
class _Rewriter:
    def __init__(self, plan: Plan, source: Source) -> None:
        self.plan: Final = plan
        self.source: Final = source
        self.data: Final = source.data
        self.scanner: Final = Scanner(source)
        self.out: Final[list[bytes | memoryview]] = []
        self.copied: i64 = 0
        self.count_at = plan.kernel.count_at
        self.previous_end = source.first  # of the statement before the one at hand
        # Braces that are spelled alike share their `Options`.
        self.edited_braces: Final[dict[Options, dict[int, bytes]]] = {}

    def run(self) -> bytes:
        instructions = self.plan.kernel.instructions
        numeric = self.plan.numeric_jumps()
        offsets = self.plan.offsets() if numeric else []
        index: i64 = 0
        for step in self.plan.steps:
            while index < step.index:
                self._remove(instructions[index])
                index += 1
            if len(step.before):
                self._insert(step.before, step.instruction.start)
            if numeric and index in numeric:
                self._move_targets(step, numeric[index], offsets)
            self._annotate(step)
            self.previous_end = step.instruction.end
            index += 1
        for removed in instructions[index:]:
            self._remove(removed)
        self._finish()
        return b"".join(self.out)

    def _replace(self, start: i64, end: i64, text: bytes) -> None:
        if 0 <= self.count_at < start:
            self._update_count()
        if start - self.copied < _WORTH_A_VIEW:
            self.out.append(self.data[self.copied : start])
        else:
            self.out.append(memoryview(self.data)[self.copied : start])
        self.out.append(text)
        self.copied = end

    def _update_count(self) -> None:
        start = end = self.count_at
        self.count_at = -1
        while is_digit(self.data[end]):
            end += 1
        if start >= self.copied:
            self._replace(start, end, str(self.plan.instruction_count()).encode())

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

    def _lines(self, instructions: tuple[Instruction, ...], ending: bytes) -> bytes:
        lines = [f"{each} // {inserted_comment(each)}".encode() for each in instructions]
        return ending.join(lines) + ending

    def _insert(self, instructions: tuple[Instruction, ...], start: i64) -> None:
        line = self._own_line_start(start)
        if line >= 0:
            self._replace(line, line, self._lines(instructions, self._line_ending(start)))
            return
        for each in instructions:
            note = "" if each.notes is None else f" /* {DUMMY_NOTE} */"
            self._replace(start, start, f"{each}{note}; ".encode())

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

    def _move_targets(self, step: Step, jump: Jump, offsets: list[int]) -> None:
        instruction = step.instruction
        at = offsets[step.index + 1] - instruction.code_bytes()
        parser = StatementParser(self.scanner)
        parser.default_size = instruction.size
        self.scanner.position = instruction.start
        parser.parse(instruction.start, None)
        first = 0 if instruction.dst is None else 1
        for position, moved in enumerate(moved_targets(instruction, jump, offsets, at)):
            old = instruction.sources[position]
            if moved is not old and isinstance(old, Immediate):
                start = parser.starts[first + position]
                self._replace(start, start + len(old.text), str(moved).encode())

    def _annotate(self, step: Step) -> None:
        instruction = step.instruction
        old = instruction.options
        if old.swsb is step.swsb and not step.regroups():
            return
        start = instruction.end
        if old is not NO_OPTIONS:
            self.scanner.position = instruction.body_end
            self.scanner.peek()
            start = self.scanner.position
        braces = self._braces(step, start)
        if not braces and self.data[start - 1] == SPACE:
            start -= 1
        self._replace(start, instruction.end, braces)

    def _braces(self, step: Step, start: i64) -> bytes:
        old = step.instruction.options
        if old is NO_OPTIONS and not step.regroups():
            return _new_braces(step.swsb)
        edits = self.edited_braces.get(old)
        if edits is None:
            edits = self.edited_braces[old] = {}
        change: int = step.swsb.key() << 2 | i64(step.forward) << 1 | i64(step.atomic)
        braces = edits.get(change)
        if braces is None and old is NO_OPTIONS:
            braces = edits[change] = f" {step.options()}".encode()
        elif braces is None:
            braces = edits[change] = self._edited(start, step.instruction.end, step.options())
        return braces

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

    def _finish(self) -> None:
        size = self.source.size
        if self.count_at >= 0:
            self._update_count()
        ends_open = self.copied <= size and size > 0 and self.data[size - 1] != NEWLINE
        self._replace(size, size, b"")
        if len(self.plan.after):
            ending = self._line_ending(size - 1)
            self.out.append((ending if ends_open else b"") + self._lines(self.plan.after, ending))
