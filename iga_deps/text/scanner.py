"""A cursor over the bytes of assembly text."""

from typing import Final, final

from librt.strings import read_i64_le
from mypy_extensions import i64

from iga_deps.errors import IgaDepsError
from iga_deps.kernel.chunks import CHUNK_BYTES, leading_run
from iga_deps.kernel.source import Source

TAB: Final = 9
NEWLINE: Final = 10
RETURN: Final = 13
SPACE: Final = 32
HASH: Final = 35
DOLLAR: Final = 36
OPEN: Final = 40
CLOSE: Final = 41
STAR: Final = 42
PLUS: Final = 43
COMMA: Final = 44
MINUS: Final = 45
DOT: Final = 46
SLASH: Final = 47
COLON: Final = 58
SEMICOLON: Final = 59
LESS: Final = 60
GREATER: Final = 62
OPEN_SQUARE: Final = 91
CLOSE_SQUARE: Final = 93
OPEN_BRACE: Final = 123
CLOSE_BRACE: Final = 125
BAR: Final = 124
TILDE: Final = 126


def lower_case(byte: i64) -> i64:
    """The lower case of a letter. Any other byte stays something other than a letter."""
    return byte | 0x20


def is_digit(byte: i64) -> bool:
    return ord("0") <= byte <= ord("9")


def is_letter(byte: i64) -> bool:
    return ord("a") <= lower_case(byte) <= ord("z") or byte == ord("_")


def is_blank(byte: i64) -> bool:
    return byte == SPACE or (TAB <= byte <= RETURN and byte != NEWLINE)


@final
class Scanner:
    """Every method stops at a line end, and the data ends in one, so none runs off the end."""

    def __init__(self, source: Source) -> None:
        self.source: Final = source
        self.data: Final = source.data
        self.position = source.first

    def peek(self) -> i64:
        """The next byte that is neither blank nor in a `/* */` comment. Moves up to it."""
        byte = self.current()
        return byte if byte > SPACE and byte != SLASH else self._skip()

    def _skip(self) -> i64:
        data = self.data
        position = self.position
        while True:
            byte: i64 = data[position]
            if byte == SPACE and position + CHUNK_BYTES <= len(data):  # dumps pad their columns
                position += leading_run(read_i64_le(data, position), SPACE)
            elif is_blank(byte):
                position += 1
            elif byte == SLASH and data[position + 1] == STAR:
                position = self._comment_end(position)
            else:
                self.position = position
                return byte

    def _comment_end(self, start: i64) -> i64:
        close: i64 = self.data.find(b"*/", start + 2)
        if close < 0:
            raise self.error("this comment is never closed; end it with */", start)
        return close + 2

    def current(self) -> i64:
        return self.data[self.position]

    def at_comment(self) -> bool:
        return self.current() == SLASH and self.data[self.position + 1] == SLASH

    def at_statement_end(self) -> bool:
        byte = self.peek()
        return byte == NEWLINE or byte == SEMICOLON or self.at_comment()

    def at_operands_end(self) -> bool:
        """Whether only options can follow. The cursor stays."""
        start = self.position
        ends = self.at_statement_end() or self.current() == OPEN_BRACE
        self.position = start
        return ends

    def accept(self, byte: i64) -> bool:
        """Take `byte` if it comes next. Otherwise stay, so that no statement ends in blanks."""
        start = self.position
        if self.peek() == byte:
            self.position += 1
            return True
        self.position = start
        return False

    def expect(self, byte: i64, purpose: str) -> None:
        if not self.accept(byte):
            raise self.unexpected(f"`{chr(byte)}` {purpose}")

    def name(self) -> str:
        """Take a run of letters, digits and underscores, which may be empty."""
        byte = self.peek()
        start = self.position
        while is_letter(byte) or is_digit(byte):
            self.position += 1
            byte = self.current()
        return self.text(start)

    def letters(self) -> str:
        byte = self.peek()
        start = self.position
        while is_letter(byte):
            self.position += 1
            byte = self.current()
        return self.text(start)

    def number(self, what: str) -> i64:
        """Take a small decimal number."""
        byte = self.peek()
        if not is_digit(byte):
            raise self.unexpected(what)
        start = self.position
        value: i64 = 0
        while is_digit(byte):
            value = value * 10 + (byte - ord("0"))
            if value > 99_999:
                raise self.error(f"this is too large for {what}", start)
            self.position += 1
            byte = self.current()
        return value

    def text(self, start: i64) -> str:
        """What lies between `start` and the cursor."""
        return self.data[start : self.position].decode("latin-1")

    def error(self, message: str, position: i64 = -1) -> IgaDepsError:
        return self.source.error(self.position if position < 0 else position, message)

    def unexpected(self, expected: str) -> IgaDepsError:
        if self.at_statement_end():
            return self.error(f"expected {expected}, but the statement ends here")
        byte = self.current()
        if not SPACE < byte < 127:
            return self.error(f"expected {expected}; byte {byte:#04x} may stand only in a comment")
        found = self.data[self.position : self.position + 24].split()[0]
        return self.error(f"expected {expected}, not `{found.decode('utf-8', 'replace')}`")
