"""The text of a kernel. Lines and columns are worked out only when someone asks."""

from bisect import bisect_right
from typing import Final, final

from mypy_extensions import i64

from iga_deps.errors import IgaDepsError

BYTE_ORDER_MARK: Final = b"\xef\xbb\xbf"


def decode(data: bytes) -> str:
    """Text that `encode` turns back into the same bytes, whatever encoding its comments have."""
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


@final
class Source:
    def __init__(self, data: bytes, path: str) -> None:
        self.size: Final[i64] = len(data)
        # Scanners rely on a line end after everything.
        self.data: Final = data if data.endswith(b"\n") else data + b"\n"
        self.path: Final = path
        self.first: Final[i64] = len(BYTE_ORDER_MARK) if data.startswith(BYTE_ORDER_MARK) else 0
        self._line_starts: list[int] = []

    def original(self) -> bytes:
        return self.data[: self.size]

    def line_start(self, offset: i64) -> i64:
        return max(self.data.rfind(b"\n", 0, offset) + 1, int(self.first))

    def line_end(self, offset: i64) -> i64:
        """Where the next line starts."""
        return self.data.find(b"\n", offset) + 1

    def line_number(self, offset: i64) -> int:
        if not self._line_starts:
            starts = [0]
            while starts[-1] < len(self.data):
                starts.append(self.data.find(b"\n", starts[-1]) + 1)
            self._line_starts = starts[:-1]
        return bisect_right(self._line_starts, offset)

    def column(self, offset: i64) -> int:
        before = self.data[self.line_start(offset) : offset]
        return len(before.decode("utf-8", "replace")) + 1

    def line_text(self, offset: i64) -> str:
        line = self.data[self.line_start(offset) : self.line_end(offset)]
        return line.decode("utf-8", "replace").rstrip("\r\n")

    def error(self, offset: i64, message: str) -> IgaDepsError:
        offset = min(offset, len(self.data) - 1)
        line = self.data.count(b"\n", 0, offset) + 1
        return IgaDepsError(message, self.path, line, self.column(offset), self.line_text(offset))
