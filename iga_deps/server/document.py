"""The text in an editor, and the positions by which the editor refers to it."""

from bisect import bisect_right
from itertools import accumulate

from lsprotocol import types as lsp

# The codec of each position encoding, and the bytes in one of its units.
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


class Document:
    """Lines are bytes, which split where the protocol's do. A string would at a form feed too."""

    def __init__(self, item: lsp.TextDocumentItem, path: str, encoding: str) -> None:
        self.uri = item.uri
        self.path = path
        self.version = item.version
        self._codec, self._unit = _CODECS[encoding]
        self._lines = _encoded(item.text).splitlines(keepends=True)
        self._starts: list[int] = []

    def data(self) -> bytes:
        return b"".join(self._lines)

    def change(self, change: lsp.TextDocumentContentChangeEvent) -> None:
        text = _encoded(change.text)
        first, last = 0, len(self._lines)
        if isinstance(change, lsp.TextDocumentContentChangePartial):
            first, start = self._locate(change.range.start)
            last, end = self._locate(change.range.end)
            text = self._line(first)[:start] + text + self._line(last)[end:]
        self._lines[first : last + 1] = text.splitlines(keepends=True)
        self._starts = []

    def offset(self, position: lsp.Position) -> int:
        line, column = self._locate(position)
        return self._line_starts()[line] + column

    def position(self, offset: int) -> lsp.Position:
        starts = self._line_starts()
        line = min(bisect_right(starts, offset) - 1, self._last_line())
        before = self._line(line)[: offset - starts[line]].decode("utf-8", "replace")
        return lsp.Position(line, len(before.encode(self._codec)) // self._unit)

    def range(self, start: int, end: int) -> lsp.Range:
        return lsp.Range(self.position(start), self.position(end))

    def _locate(self, position: lsp.Position) -> tuple[int, int]:
        """The line and the byte in it. A position past the end of either means that end."""
        line = min(position.line, self._last_line())
        text = self._line(line).rstrip(b"\r\n")
        if line < position.line:
            return line, len(text)
        units = text.decode("utf-8", "replace").encode(self._codec)
        before = units[: position.character * self._unit].decode(self._codec, "ignore")
        return line, len(before.encode())

    def _last_line(self) -> int:
        """After a final line end, it is an empty one."""
        is_open = bool(self._lines) and not self._lines[-1].endswith((b"\n", b"\r"))
        return len(self._lines) - is_open

    def _line(self, line: int) -> bytes:
        return self._lines[line] if line < len(self._lines) else b""

    def _line_starts(self) -> list[int]:
        if not self._starts:
            self._starts = list(accumulate(map(len, self._lines), initial=0))
        return self._starts


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "replace")
