"""Finds out whether a statement has its line to itself."""

from mypy_extensions import i64

from iga_deps.kernel.source import Source
from iga_deps.text.scanner import NEWLINE, RETURN, SEMICOLON, SLASH, STAR, Scanner, is_blank


def own_line_start(source: Source, start: i64, limit: i64) -> i64:
    """The start of the line, if only blanks and whole comments lie before `start`; or -1.

    What comes before `limit` belongs to an earlier statement.
    """
    data = source.data
    position = start
    while position > source.first and data[position - 1] != NEWLINE:
        if position <= limit:
            return -1
        if is_blank(data[position - 1]):
            position -= 1
        elif data[position - 1] == SLASH and data[position - 2] == STAR:
            position = _comment_start(source, position, limit)
        else:
            return -1
    return position


def _comment_start(source: Source, end: i64, limit: i64) -> i64:
    """The start of the comment that ends at `end`, if that is surely on the same line; or -1."""
    data = source.data
    line = source.line_start(end)
    opened = data.rfind(b"/*", limit, line)
    continued = opened >= 0 and data.find(b"*/", opened + 2, line) < 0
    start: i64 = data.find(b"/*", max(line, limit), end)
    whole = not continued and start >= 0 and data.find(b"*/", start + 2) == end - 2
    return start if whole else -1


def is_last_on_line(scanner: Scanner, end: i64) -> bool:
    """Whether only comments and semicolons follow the statement that ends at `end`.

    The cursor is left at what comes next: the line end, a `//` comment, a label or a statement.
    """
    scanner.position = end
    while scanner.accept(SEMICOLON):
        pass
    return scanner.at_statement_end()


def line_ending(source: Source, position: i64) -> bytes:
    """LF or CRLF, as on the line of `position`. A last line that has neither goes by the first."""
    end = source.line_end(position)
    if end > source.size:
        end = source.line_end(0)
    return b"\r\n" if end > 1 and source.data[end - 2] == RETURN else b"\n"
