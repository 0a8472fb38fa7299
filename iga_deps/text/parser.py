"""Parses a whole text: lines, labels and directives."""

import os
import re
from typing import Final, final

from mypy_extensions import i64

from iga_deps.errors import MOST_ERRORS, IgaDepsError, gathered
from iga_deps.hardware.settings import Layer, Request
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import Instruction, Options
from iga_deps.isa.operands import Label
from iga_deps.isa.swsb import unencodable
from iga_deps.kernel.kernel import MAX_INSTRUCTIONS, Kernel
from iga_deps.kernel.markers import COMMENT
from iga_deps.kernel.offsets import MESA_RELOCATION, PROLOG, Anchor
from iga_deps.kernel.source import Source
from iga_deps.text.header import Header
from iga_deps.text.notes import find_anchors, is_mesa_relocation, is_prolog_comment, read_notes
from iga_deps.text.operands import parse_type
from iga_deps.text.repeats import RepeatedStatements
from iga_deps.text.scanner import (
    CLOSE,
    COLON,
    DOT,
    HASH,
    NEWLINE,
    OPEN,
    SEMICOLON,
    Scanner,
    is_digit,
    is_letter,
)
from iga_deps.text.statements import StatementParser, known_operation

MAX_FILE_BYTES: Final = 512 << 20
MAX_LINE_BYTES: Final = 1 << 20
# The rest of a statement that has an error. The `;` inside a region does not end it, and a comment
# that is never closed takes all the rest of the text.
_STATEMENT: Final = rb"(?:%b|/\*(?s:.*)|< *\w+ *;|[^;\n])*+[;\n]?" % COMMENT
# What only Mesa prints: its heading, a named target, `mov.sat`, and its older `g2<8,8,1>F`.
_MESA_SIGN: Final = (
    rb"Native code for |SIMD\d+ shader: |\b(?:jip|JIP): ?\w|\.sat ?\(|\bg\d+(?:\.\d+)?<[\d,]+>[A-Z]"
)
_MESA_SEARCH_BYTES: Final = 1 << 16


def parse_kernel(
    data: bytes,
    path: str,
    request: Request,
    stated: list[Layer],
    name: str = "",
    is_binary: bool = False,
) -> Kernel:
    """`stated` is what a container says about the text."""
    return parse_source(Source(data, path), request, stated, name, is_binary)


def parse_source(
    source: Source, request: Request, stated: list[Layer], name: str = "", is_binary: bool = False
) -> Kernel:
    refuse_non_text(source)
    stem = os.path.splitext(os.path.basename(source.path))[0]
    header = Header(source, name or stem, request, stated)
    parser = _Parser(source, header)
    try:
        target = parser.run()
    except IgaDepsError as error:
        raise _mesa_refusal(source) or error from None
    instructions, labels = parser.instructions, parser.labels
    anchors = find_anchors(instructions, labels, source, parser.anchors)
    try:
        return Kernel(
            header.name,
            target,
            instructions,
            labels,
            source,
            anchors,
            is_binary,
            header.origins,
            count_at=header.count_at,
            movable=header.movable,
        )
    except IgaDepsError as error:  # linking stops at the first label that it misses
        raise gathered(parser.undefined_labels() or [error]) from None


def _mesa_refusal(source: Source) -> IgaDepsError | None:
    """Mesa's text looks much like IGA's, but nearly every line of it would be a syntax error."""
    for match in re.finditer(COMMENT + b"|" + _MESA_SIGN, source.data[:_MESA_SEARCH_BYTES]):
        if not match[0].startswith(b"/"):
            return source.error(
                match.start(),
                "this is Mesa's own syntax, which is not IGA's and cannot be read. Run the program"
                " with INTEL_SHADER_BIN_DUMP_PATH=FOLDER, and pass the `.bin` file that Mesa writes"
                " there, with -p",
            )
    return None


def refuse_large(size: int, path: str) -> None:
    if size > MAX_FILE_BYTES:
        raise IgaDepsError("the input is larger than the limit of 512 MiB", path)


def refuse_non_text(source: Source) -> None:
    refuse_large(source.size, source.path)
    data = source.data
    # A line that is too long covers one of these windows entirely, so only those are measured.
    for start in range(0, len(data), MAX_LINE_BYTES // 2):
        if data.find(b"\n", start, start + MAX_LINE_BYTES // 2) < 0:
            first = source.line_start(start)
            if source.line_end(start) - first > MAX_LINE_BYTES + 1:
                raise source.error(first, "this line is longer than the limit of 1 MiB")
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise source.error(0, "the file is UTF-16; save it as UTF-8")
    position = data.find(b"\0")
    if position >= 0:
        raise source.error(position, "a NUL byte: this is machine code, UTF-16 or a damaged file")
    if b"\r" in data and data.count(b"\r") > data.count(b"\r\n") + data.count(b"\r\r"):
        # Taken as blanks, these would let a comment swallow the code after it.
        position = data.replace(b"\r\r", b" \r").replace(b"\r\n", b" \n").find(b"\r")
        raise source.error(position, "a line ends in a bare CR; save the file with LF or CRLF")


def _with_unencodable_token(instruction: Instruction, target: Target) -> Instruction:
    """Only the platform tells that a token is too high for the field (rule W2)."""
    swsb = instruction.swsb
    fault = target.field_format(instruction).refusal(swsb)
    options = Options(instruction.options.names, unencodable(str(swsb), fault))
    return instruction.replace(options=options)


def _position(error: IgaDepsError) -> int:
    return error.position or 0


@final
class _Parser:
    def __init__(self, source: Source, header: Header) -> None:
        self.source: Final = source
        self.header: Final = header
        self.scanner: Final = Scanner(source)
        self.statements: Final = StatementParser(self.scanner)
        self.instructions: Final[list[Instruction]] = []
        self.repeated: Final = RepeatedStatements(self.scanner, self.instructions)
        self.labels: Final[dict[str, int]] = {}
        self.anchors: Final[list[Anchor]] = []
        self.target: Target | None = None
        self.statement_start: i64 = 0
        self.must_stop = False  # any further error would only be a consequence of the last one

    def run(self) -> Target:
        """Goes on after an error, and raises all of them at the end."""
        errors: list[IgaDepsError] = []
        while self.scanner.position < len(self.scanner.data):
            try:
                self._parse_lines()
            except IgaDepsError as error:
                errors.append(error)
                if self.must_stop or len(errors) == MOST_ERRORS:
                    raise gathered(errors) from None
                self._skip_statement()
        if self.target is not None:
            errors += read_notes(self.instructions, self.target, self.source)
        if errors:
            errors += self.undefined_labels()
            raise gathered(sorted(errors, key=_position)[:MOST_ERRORS])
        return self.target or self.header.target_without_code()

    def _skip_statement(self) -> None:
        rest = re.compile(_STATEMENT).match(self.scanner.data, self.statement_start)
        assert rest is not None
        self.scanner.position = rest.end()

    def undefined_labels(self) -> list[IgaDepsError]:
        errors: list[IgaDepsError] = []
        for user in self.instructions:
            for name in dict.fromkeys([x.name for x in user.sources if isinstance(x, Label)]):
                if name not in self.labels and len(errors) < MOST_ERRORS:
                    errors.append(
                        self.source.error(user.start, f"the label `{name}` is not defined")
                    )
        return errors

    def _parse_lines(self) -> None:
        scanner = self.scanner
        size: i64 = len(scanner.data)
        while scanner.position < size:
            self.statement_start = scanner.position
            byte = scanner.peek()
            if byte == NEWLINE or byte == SEMICOLON:
                scanner.position += 1
            elif scanner.at_comment():
                self._comment()
            elif byte == HASH:
                self._line_marker()
            elif byte == DOT:
                self._directive()
            else:
                self._statement()

    def _comment(self) -> None:
        scanner = self.scanner
        data = scanner.data
        start = scanner.position
        scanner.position = self.source.line_end(start)
        if is_prolog_comment(self.source, start, scanner.position):
            self.anchors.append(Anchor(PROLOG, len(self.instructions), True))
        # A header line starts with `//.`. So does `//.declare`, which is most of a dump.
        if data[start + 2] != DOT or data[start + 3] == ord("d"):
            return
        changed = self.header.read(start, scanner.position)
        if changed and self.target is not None and self.header.target(start) is not self.target:
            raise scanner.error(
                "this changes the settings; put it before the first instruction", start
            )

    def _line_marker(self) -> None:
        scanner = self.scanner
        start = scanner.position
        scanner.position += 1
        if not is_digit(scanner.peek()) and scanner.name() not in ("line", "pragma"):
            self.must_stop = True
            advice = "pass --cpp, or set `cpp = true` in the configuration"
            raise scanner.error(f"this is a directive for the preprocessor; {advice}", start)
        scanner.position = self.source.line_end(start)

    def _directive(self) -> None:
        scanner = self.scanner
        start = scanner.position
        scanner.position += 1
        name = scanner.name()
        self.repeated.forget()
        if name == "inline_inst":
            self._add(self.statements.parse_inline(start))
        elif name == "default_execution_size":
            bracketed = scanner.accept(OPEN)
            self.statements.default_size = scanner.number("an execution size")
            if bracketed:
                scanner.expect(CLOSE, "after the execution size")
        elif name == "default_register_type":
            scanner.expect(COLON, "and a type")
            self.statements.default_type = parse_type(scanner)
        else:
            self.must_stop = self.target is None
            hint = "is this vISA rather than machine assembly?"
            raise scanner.error(f"unknown directive `.{name[:40]}`; {hint}", start)

    def _statement(self) -> None:
        scanner = self.scanner
        start = scanner.position
        repeat = self.repeated.take()
        if repeat is not None:
            self._add(repeat, is_checked=True)
            return
        operation = known_operation(scanner) if scanner.current() != OPEN else None
        if operation is None and is_letter(scanner.current()):
            name = scanner.name()
            if scanner.accept(COLON):
                if name in self.labels:
                    raise scanner.error(f"the label `{name}` is defined twice", start)
                self.labels[name] = len(self.instructions)
                return
            scanner.position = start
        self._add(self.statements.parse(start, operation))

    def _add(self, instruction: Instruction, is_checked: bool = False) -> None:
        target = self.target
        if target is None:
            self.must_stop = True  # in case no platform is known, which the next line raises
            target = self.target = self.header.target(instruction.start)
            self.must_stop = False
        if len(self.instructions) == MAX_INSTRUCTIONS:
            self.must_stop = True
            message = f"a kernel may have at most {MAX_INSTRUCTIONS:,} instructions"
            raise self.scanner.error(message, instruction.start)
        if instruction.swsb.token >= target.mode.tokens:
            instruction = _with_unencodable_token(instruction, target)
        if not is_checked:
            self.statements.check(instruction, target)
        if is_mesa_relocation(instruction):
            self.anchors.append(Anchor(MESA_RELOCATION, len(self.instructions), False))
        self.instructions.append(instruction)
