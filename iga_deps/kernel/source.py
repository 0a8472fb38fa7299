"""The text of a kernel. Lines and columns are worked out only when someone asks."""

from typing import Final, final

from librt.strings import read_i64_le
from librt.vecs import append, vec
from mypy_extensions import i64

from iga_deps.errors import EXCERPT_WIDTH, IgaDepsError, printable
from iga_deps.kernel.bisection import count_below
from iga_deps.kernel.chunks import CHUNK_BYTES, count_equal, first_equal
from iga_deps.kernel.markers import Markers

BYTE_ORDER_MARK: Final = b"\xef\xbb\xbf"
_NEWLINE: Final = 10
_USUAL_LINE: Final = 256  # up to this length, a loop is faster than a call of `bytes.find`
_BLOCK: Final = 256  # line ends are counted in advance for each block of this many bytes


def decode(data: bytes) -> str:
    """Text that `encode` turns back into the same bytes, whatever encoding its comments have."""
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _line_ends(data: bytes, start: i64, end: i64) -> i64:
    """Counts them. Over so few bytes, a call of `bytes.count` would take several times as long."""
    count: i64 = 0
    while start + CHUNK_BYTES <= end:
        count += count_equal(read_i64_le(data, start), _NEWLINE)
        start += CHUNK_BYTES
    for position in range(start, end):
        count += i64(data[position] == _NEWLINE)
    return count


@final
class _Column:
    def __init__(self, line_start: i64, offset: i64, column: int) -> None:
        self.line_start: Final = line_start
        self.offset: Final = offset
        self.column: Final = column


class Source:
    """The bytes of a text. The lines and files that it names are those that the author wrote.

    If the text came from a preprocessor, they follow its line markers.
    """

    def __init__(self, data: bytes, path: str) -> None:
        self.size: Final[i64] = len(data)
        # A scanner needs no other test for the end of the text if the last byte is a line end.
        self.data: Final = data if data.endswith(b"\n") else data + b"\n"
        self.path: Final = path
        self.first: Final[i64] = len(BYTE_ORDER_MARK) if data.startswith(BYTE_ORDER_MARK) else 0
        self._line_counts = vec[i64]()
        self._markers: Markers | None = None
        # A line may hold thousands of statements. To keep that linear, the last long line and the
        # last column are remembered, and the next search starts from there.
        self._long_line = range(0)
        self._last_column = _Column(0, 0, 1)

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return Source, (self.original(), self.path)

    @property
    def written(self) -> "Source":
        """The text that the author wrote. It is another one if the preprocessor made this."""
        return self

    def written_span(self, start: i64, end: i64) -> tuple[int, int]:
        """The part of the `written` text from which this part of this text came."""
        return start, end

    def original(self) -> bytes:
        return self.data[: self.size]

    def line_start(self, offset: i64) -> i64:
        data = self.data
        limit = max(offset - _USUAL_LINE, self.first)
        while offset > limit:
            if data[offset - 1] == _NEWLINE:
                return offset
            offset -= 1
        return self.first if limit == self.first else self._line_around(offset).start

    def line_end(self, offset: i64) -> i64:
        """Where the next line starts."""
        data = self.data
        limit = min(offset + _USUAL_LINE, len(data) - CHUNK_BYTES)
        while offset < limit:
            place = first_equal(read_i64_le(data, offset), _NEWLINE)
            if place < CHUNK_BYTES:
                return offset + place + 1
            offset += CHUNK_BYTES
        return self._line_around(offset).stop

    def _line_around(self, offset: int) -> range:
        line = self._long_line
        if offset not in line:
            start = max(self.data.rfind(b"\n", 0, offset) + 1, int(self.first))
            line = self._long_line = range(start, self.data.find(b"\n", offset) + 1)
        return line

    def lines_before(self, offset: i64) -> i64:
        """How many lines of this very text end before `offset`, whatever its markers say."""
        block = offset // _BLOCK
        return self._counts()[block] + _line_ends(self.data, block * _BLOCK, offset)

    def start_of_line(self, line: i64) -> i64:
        """The offset of a line of this very text, counted from 1; or -1 if there is none."""
        counts = self._counts()
        block = max(count_below(counts, line - 1) - 1, 0)
        start: i64 = block * _BLOCK
        for _ in range(line - 1 - counts[block]):
            if start == len(self.data):
                break
            start = self.line_end(start)
        return max(start, self.first) if line > 0 and start < len(self.data) else -1

    def _counts(self) -> vec[i64]:
        """How many lines end before each block. A table of all lines could outgrow the text."""
        if not len(self._line_counts):
            counts = vec[i64]()
            count: i64 = 0
            size: i64 = len(self.data)
            for start in range(0, size + 1, _BLOCK):
                counts = append(counts, count)
                count += _line_ends(self.data, start, min(start + _BLOCK, size))
            self._line_counts = counts
        return self._line_counts

    def markers(self) -> Markers:
        if self._markers is None:
            self._markers = Markers(self.data, self.path)
        return self._markers

    def path_at(self, offset: i64) -> str:
        marker = self.markers().before(offset)
        return self.path if marker is None else marker.path

    def line_number(self, offset: i64) -> int:
        marker = self.markers().before(offset)
        if marker is None:
            return self.lines_before(offset) + 1
        return marker.line + int(self.lines_before(offset) - self.lines_before(marker.offset))

    def label(self, offset: i64) -> str:
        """How a message refers to a line. It names the file if the code comes from several."""
        line = self.line_number(offset)
        if self.markers().mix_files:
            return f"{printable(self.path_at(offset))}:{line}"
        return f"line {line}"

    def column(self, offset: i64) -> int:
        start = self.line_start(offset)
        last = self._last_column
        if last.line_start != start:
            last = _Column(start, start, 1)
        between = self.data[min(offset, last.offset) : max(offset, last.offset)]
        characters = len(between.decode("utf-8", "replace"))
        column = last.column + (characters if offset > last.offset else -characters)
        self._last_column = _Column(start, offset, column)
        return column

    def excerpt(self, offset: i64) -> tuple[str, int]:
        """The text to show for an offset, and where in it the offset is. A long line is cut."""
        start = max(self.line_start(offset), offset - EXCERPT_WIDTH)
        end = min(self.line_end(offset), offset + 2 * EXCERPT_WIDTH)
        before = self.data[start:offset].decode("utf-8", "replace")
        after = self.data[offset:end].decode("utf-8", "replace")
        return (before + after).rstrip("\r\n"), len(before)

    def error(self, offset: i64, message: str) -> IgaDepsError:
        offset = min(offset, len(self.data) - 1)
        text, caret = self.excerpt(offset)
        line, column = self.line_number(offset), self.column(offset)
        error = IgaDepsError(message, self.path_at(offset), line, column, text, caret)
        error.position = self.written_span(offset, offset)[0]
        return error
