"""The text of a kernel. Lines and columns are worked out only when someone asks."""

from typing import Final, final

from librt.strings import read_i64_le
from librt.vecs import append, vec
from mypy_extensions import i64

from iga_deps.errors import IgaDepsError

BYTE_ORDER_MARK: Final = b"\xef\xbb\xbf"
EACH_BYTE: Final = 0x0101010101010101
_NEWLINE: Final = 10
_USUAL_LINE: Final = 256  # reading this much costs less than calling `find`


def decode(data: bytes) -> str:
    """Text that `encode` turns back into the same bytes, whatever encoding its comments have."""
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def leading_zero_bytes(chunk: i64) -> i64:
    """How many of eight bytes, as read from the text, are 0 before one is not."""
    below = (chunk & -chunk) - 1
    # A 1 in each of those bytes, and the product sums them into the top one.
    return (below >> 7 & EACH_BYTE) * EACH_BYTE >> 56 & 0xFF


def first_below(chunk: i64, limit: i64) -> i64:
    """The place of the first of eight bytes that is less than `limit`, or 8."""
    return leading_zero_bytes(((chunk - limit * EACH_BYTE) & ~chunk) >> 7 & EACH_BYTE)


@final
class Source:
    def __init__(self, data: bytes, path: str) -> None:
        self.size: Final[i64] = len(data)
        # Scanners rely on a line end after everything.
        self.data: Final = data if data.endswith(b"\n") else data + b"\n"
        self.path: Final = path
        self.first: Final[i64] = len(BYTE_ORDER_MARK) if data.startswith(BYTE_ORDER_MARK) else 0
        self._line_starts = vec[i64]()

    def original(self) -> bytes:
        return self.data[: self.size]

    def line_start(self, offset: i64) -> i64:
        data = self.data
        limit = max(offset - _USUAL_LINE, self.first)
        while offset > limit:
            if data[offset - 1] == _NEWLINE:
                return offset
            offset -= 1
        return max(data.rfind(b"\n", 0, offset) + 1, int(self.first))

    def line_end(self, offset: i64) -> i64:
        """Where the next line starts."""
        data = self.data
        limit = min(offset + _USUAL_LINE, len(data) - 8)
        while offset < limit:
            place = first_below(read_i64_le(data, offset) ^ _NEWLINE * EACH_BYTE, 1)
            if place < 8:
                return offset + place + 1
            offset += 8
        return data.find(b"\n", offset) + 1

    def line_number(self, offset: i64) -> int:
        starts = self._line_starts
        if not len(starts):
            starts = vec[i64]()
            start: i64 = 0
            while start < len(self.data):
                starts = append(starts, start)
                start = self.line_end(start)
            self._line_starts = starts
        low: i64 = 0
        high: i64 = len(starts)
        while low < high:  # `bisect` would box every number
            middle = (low + high) >> 1
            if starts[middle] <= offset:
                low = middle + 1
            else:
                high = middle
        return low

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
