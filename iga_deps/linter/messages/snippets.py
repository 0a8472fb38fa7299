"""Shows diagnostics on a terminal: one for each mistake, with the lines that make it."""

from typing import Final, final

from iga_deps.errors import printable
from iga_deps.isa.opcodes import CALL, CALLA, RET
from iga_deps.linter.diagnostic import Diagnostic, Place
from iga_deps.linter.messages import wording
from iga_deps.names import short_name

_COLOURS: Final = {"error": "1;31", "warning": "1;33", "note": "1;36"}
_CONTEXT: Final = "1;34"
_MOST_ECHOES: Final = 6


def render(diagnostics: list[Diagnostic], colour: bool) -> list[str]:
    """One snippet for each diagnostic that is no echo of another."""
    echoes: dict[Diagnostic, list[Diagnostic]] = {}
    for diagnostic in diagnostics:
        leader = diagnostic
        while (cause := leader.cause) is not None:
            leader = cause
        if leader is not diagnostic:
            echoes.setdefault(leader, []).append(diagnostic)
    return [
        _Snippet(each, colour).text(echoes.get(each, []))
        for each in diagnostics
        if each.cause is None
    ]


@final
class _Snippet:
    def __init__(self, diagnostic: Diagnostic, colour: bool) -> None:
        self.diagnostic: Final = diagnostic
        self.kernel: Final = diagnostic.subject.kernel
        self.colour: Final = colour
        self.own_style: Final = _COLOURS[diagnostic.severity]

    def paint(self, text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self.colour else text

    def text(self, echoes: list[Diagnostic]) -> str:
        diagnostic = self.diagnostic
        marks = self._marks()
        gutters = [_gutter(place, diagnostic.path) for place, _, _ in marks]
        margin = " " * (max([len(gutter) for gutter in gutters]) + 1)
        lines = [self._heading()]
        for position, (place, mark, label) in enumerate(marks):
            shown, start, width = _excerpt(place)
            style = self.own_style if mark == "^" else _CONTEXT
            lines.append(
                f"{self.paint(gutters[position].rjust(len(margin)) + ' |', _CONTEXT)} {shown}"
            )
            underline = self.paint(f"{mark * width} {label}".rstrip(), style)
            lines.append(f"{self.paint(margin + ' |', _CONTEXT)} {' ' * start}{underline}")
        footers = [
            ("help", diagnostic.help),
            ("note", diagnostic.note),
            ("note", self._echoes(echoes)),
        ]
        lines += [f"{margin} = {self.paint(kind, '1')}: {text}" for kind, text in footers if text]
        return "\n".join(lines) + "\n"

    def _heading(self) -> str:
        diagnostic, kernel = self.diagnostic, self.kernel
        where = f"{diagnostic.path}:{diagnostic.line}:{diagnostic.column}"
        if diagnostic.line is None:
            where = f"{kernel.path}: {short_name(kernel.name)}+{diagnostic.pc:#x}"
        severity = self.paint(diagnostic.severity, self.own_style)
        message = self.paint(diagnostic.message, "1")
        return f"{printable(where)}: {severity}: {message} [{diagnostic.rule}]"

    def _marks(self) -> list[tuple[Place, str, str]]:
        """Each line to show, with its underline and label, in the order that the thread takes."""
        diagnostic = self.diagnostic
        marks: list[tuple[Place, str, str]] = []
        producer, via = diagnostic.producer, diagnostic.via
        if producer is not None:
            marks.append(
                (producer, "-", wording.producer_label(diagnostic.subject, diagnostic.finding))
            )
        if via is not None:
            marks.append((via, "-", self._path_label(via.index)))
        marks.append((diagnostic.place, "^", wording.consumer_label(diagnostic.finding)))
        return marks

    def _path_label(self, index: int) -> str:
        opcode = self.kernel.instructions[index].operation.opcode
        if opcode is RET:
            return "the path returns here"
        if opcode is CALL or opcode is CALLA:
            return "the path enters this call"
        jump = self.kernel.jump_at(index)
        return (
            f"the path takes this {'back edge' if min(jump.jip, jump.uip) <= index else 'branch'}"
        )

    def _echoes(self, echoes: list[Diagnostic]) -> str:
        own = self.diagnostic.place.index
        others = sorted({echo.place.index for echo in echoes if echo.place.index != own})
        places = ", ".join([self.kernel.place(index) for index in others[:_MOST_ECHOES]])
        more = f" and {len(others) - _MOST_ECHOES} more" if len(others) > _MOST_ECHOES else ""
        return f"the same cure also serves {places}{more}" if others else ""


def _gutter(place: Place, path: str) -> str:
    """`path` is the file that the heading names."""
    line = place.line
    if line is None:
        return hex(place.kernel.offsets()[place.index])
    return str(line) if place.path == path else f"{printable(place.path)}:{line}"


def _excerpt(place: Place) -> tuple[str, int, int]:
    """The line, and where in it the statement starts, and how much to underline."""
    instruction = place.kernel.instructions[place.index]
    source = place.kernel.source
    if source is None:
        return str(instruction), 0, len(str(instruction))
    line, start = source.excerpt(instruction.start)
    shown = printable(line)
    end = start + int(instruction.end - instruction.start)
    statement, rest = shown[start:end], shown[end:]
    if "    " in statement:  # a dump pads its columns so widely that a line would wrap
        statement, rest = " ".join(statement.split()), " " + rest.strip()
    return (shown[:start] + statement + rest).rstrip(), start, len(statement)
