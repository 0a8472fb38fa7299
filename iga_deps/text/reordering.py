"""Moves the lines of a text into the order of some edits, which the rewriter then applies.

The text is cut into a *piece* for each statement, and the gaps between them. A piece is the
statement's line together with the comment lines directly above it, and moves as a whole. The gaps
hold labels, directives and headings, and stay. Statements that share a line each get their own.

A compiler's `// Line 12:` and a preprocessor's line marker speak of all that follows them. So they
are repeated above a piece that has moved out of their reach.
"""

import re
from typing import Final, final

from librt.strings import BytesWriter
from mypy_extensions import i64

from iga_deps.isa.instruction import Instruction
from iga_deps.kernel.edits import Edits
from iga_deps.kernel.markers import quoted
from iga_deps.kernel.source import Source, encode
from iga_deps.text.lines import is_last_on_line, line_ending, own_line_start
from iga_deps.text.notes import written_remarks
from iga_deps.text.scanner import Scanner

# A line that holds only a comment, other than `//.platform`, `// B001: Preds` or `// a_label:`.
_COMMENT_LINE: Final = rb"[ \t]*//(?!\.|\s*B\d+: Preds|\s*\w+:\s|\s*cross_thread_prolog).*\n"
_SOURCE_COMMENT: Final = rb"(?m)^// (File:|Line \d+:).*\n"
_DEFAULT_DIRECTIVE: Final = rb"(?m)^[ \t]*\.default_"
_NO_COMMENTS: Final[dict[bytes, bytes]] = {}
_NEWLINE: Final = 10
_LAST_OF_BYTE_ORDER_MARK: Final = 0xBF


@final
class _Piece:
    """It starts at `start` of the old text, and `gap` is what lay between it and the one before."""

    def __init__(self, gap: bytes, start: i64, text: bytes, above: bytes) -> None:
        self.gap: Final = gap
        self.start: Final = start
        self.text: Final = text
        self.above: Final = above  # the part of `text` that is comment lines
        self.source_comments = _NO_COMMENTS  # the `// File` and `// Line` that hold here


@final
class Reordered:
    """`source` is the new text. `instructions` are the kernel's, each where it stands in that."""

    def __init__(self, edits: Edits, old: Source) -> None:
        self._kernel: Final = edits.kernel
        self._old: Final = old
        self._ending: Final = line_ending(old, 0)
        self._text: Final = BytesWriter()
        self._text.write(old.data[: old.first])
        self._has_markers: Final = len(old.markers().all) > 0
        self._cut_at = old.first
        self.instructions: Final[list[Instruction]] = []
        self.count_at: i64 = -1
        order = list(range(len(edits.kernel.instructions)))
        for number, step in enumerate(edits.steps):
            order[edits.destinations[number]] = step.index
        self._write(self._pieces(), order)
        self.source: Final = Source(self._text.getvalue(), old.path)

    def _pieces(self) -> list[_Piece]:
        scanner = Scanner(self._old)
        pieces: list[_Piece] = []
        in_force = _NO_COMMENTS
        for index in range(len(self._kernel.instructions)):
            piece = self._cut(scanner, index)
            in_force = piece.source_comments = _after(in_force, piece.gap, piece.above)
            pieces.append(piece)
        return pieces

    def _cut(self, scanner: Scanner, index: i64) -> _Piece:
        old, instruction = self._old, self._kernel.instructions[index]
        line = own_line_start(old, instruction.start, self._cut_at)
        start = instruction.start if line < 0 else self._above_comments(line)
        gap, above = old.data[self._cut_at : start], old.data[start : max(line, start)]
        if is_last_on_line(scanner, instruction.end):
            self._cut_at = old.line_end(scanner.position)
            return _Piece(gap, start, old.data[start : self._cut_at], above)
        # The `//` comment of a shared line goes with its last statement, but its notes are for all.
        self._cut_at = scanner.position
        remarks = written_remarks(self._kernel, index)
        comment = encode(f" // {remarks}") if remarks else b""
        text = old.data[start : self._cut_at].rstrip() + comment + self._ending
        return _Piece(gap, start, text, above)

    def _above_comments(self, line: i64) -> i64:
        """The start of the comment lines directly above a line, unless they head the file."""
        old = self._old
        start = line
        while start > self._cut_at:
            previous = old.line_start(start - 1)
            is_comment = re.fullmatch(_COMMENT_LINE, old.data[previous:start]) is not None
            if previous < self._cut_at or not is_comment or b"*/" in old.data[previous:start]:
                break
            start = previous
        return line if start == old.first else start

    def _write(self, pieces: list[_Piece], order: list[int]) -> None:
        in_force = _NO_COMMENTS
        last_moved = -1  # the farthest index that has changed places with one written so far
        for place, index in enumerate(order):
            piece, gap = pieces[index], pieces[place].gap
            if gap and last_moved >= place and re.search(_DEFAULT_DIRECTIVE, gap):
                raise self._kernel.error(place, "code cannot move across the directive above this")
            last_moved = max(last_moved, index)
            if gap:
                self._write_gap(gap, pieces[place].start - len(gap))
            self._end_line()
            in_force = _after(in_force, gap, piece.above)
            if in_force is not piece.source_comments:
                self._repeat(in_force, piece.source_comments)
                in_force = in_force | piece.source_comments
                if in_force == piece.source_comments:
                    in_force = piece.source_comments
            if index != place or (place > 0 and order[place - 1] != place - 1):
                self._write_marker(piece)
            self._write_piece(piece, self._kernel.instructions[index])
        self._write_gap(self._old.data[self._cut_at : self._old.size], self._cut_at)

    def _end_line(self) -> None:
        size = len(self._text)
        if size and self._text[size - 1] not in (_NEWLINE, _LAST_OF_BYTE_ORDER_MARK):
            self._text.write(self._ending)

    def _repeat(self, in_force: dict[bytes, bytes], wanted: dict[bytes, bytes]) -> None:
        for kind, comment in wanted.items():
            if in_force.get(kind) != comment:
                self._text.write(comment)

    def _write_gap(self, gap: bytes, start: i64) -> None:
        count_at = self._kernel.count_at
        if start <= count_at < start + len(gap):
            self.count_at = len(self._text) + count_at - start
        self._text.write(gap)

    def _write_marker(self, piece: _Piece) -> None:
        old = self._old
        if self._has_markers:
            line, path = old.line_number(piece.start), quoted(old.path_at(piece.start))
            self._text.write(b"//.line %d %b%b" % (line, path, self._ending))

    def _write_piece(self, piece: _Piece, instruction: Instruction) -> None:
        shift = len(self._text) - piece.start
        start, body_end, end = instruction.start, instruction.body_end, instruction.end
        moved = instruction.copied(
            instruction.options, instruction.notes, start + shift, body_end + shift, end + shift
        )
        self.instructions.append(moved)
        self._text.write(piece.text)


def _after(in_force: dict[bytes, bytes], gap: bytes, above: bytes) -> dict[bytes, bytes]:
    """The last `// File` and `// Line` comment after this text, by their first four letters.

    Most pieces have neither, and then share the dictionary of the piece before.
    """
    if not gap and not above:
        return in_force
    found = {match[1][:4]: match[0] for match in re.finditer(_SOURCE_COMMENT, gap + above)}
    return in_force | found if found else in_force
