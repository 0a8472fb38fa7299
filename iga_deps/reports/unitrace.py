"""Reads the stall samples that `unitrace --stall-sampling` writes, in each of its four layouts.

A file that a spreadsheet has saved is read too. It may have another encoding and separator, titles
above the first table, and empty cells that pad each row to the widest.
"""

import csv
import re
from json import detect_encoding
from typing import Final, final

from iga_deps.errors import IgaDepsError, printable

ACTIVE: Final = "Active"
TOKEN_STALL: Final = "SbidStall"
DISTANCE_STALL: Final = "DistStall"
_EVENTS: Final = "[Events]"
_ADDRESS: Final = "IP[Address]"
_OFFSET: Final = re.compile(r"(?:0[xX])?[0-9a-fA-F]{1,16}")
_DEVICE: Final = re.compile(r"=== Device #\d+ Metrics ===")
# The first cell of any header, and the separator that follows it.
_HEADER: Final = re.compile(r'[ ,;\t|]*"? *(?:Kernel|Source|IP\[Address\])"? *([,;\t|])')
_SCIENTIFIC: Final = re.compile(r"\d+([.,]\d+)?[eE][+-]\d+")
_HOW: Final = "record one with `unitrace --stall-sampling`"
_NO_HEADER: Final = (
    "expected the header of a table of stall samples, which begins `Kernel,IP[Address]`,"
    f" `Source,Offset` or `IP[Address]`; {_HOW}, and keep the names and order of its columns"
)


@final
class Sample:
    """One row: the counts other than 0 at one offset, by reason."""

    def __init__(self, line: int, offset: int, counts: dict[str, int]) -> None:
        self.line: Final = line
        self.offset: Final = offset
        self.counts: Final = counts

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return Sample, (self.line, self.offset, self.counts)


@final
class Profile:
    """`runs` holds, by name, the rows of each kernel on each device. Kernels may share a name.

    Only the last layout `tells_kernels_apart`; in the others an offset that falls back has to.
    """

    def __init__(
        self, path: str, runs: dict[str, list[list[Sample]]], tells_kernels_apart: bool
    ) -> None:
        self.tells_kernels_apart: Final = tells_kernels_apart
        self.path: Final = path
        self.runs: Final = runs

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return Profile, (self.path, self.runs, self.tells_kernels_apart)

    def __repr__(self) -> str:
        return f"<Profile of {len(self.runs)} kernels>"


def parse_profile(data: bytes, path: str) -> Profile:
    lines = data.decode(detect_encoding(data), "replace").splitlines()
    headers = (header for header in map(_HEADER.match, lines) if header)
    first = next(headers, None)
    if first is None:
        raise IgaDepsError(_NO_HEADER, path, 1)
    reader = _Reader(path, first[1])
    for line in lines:
        reader.read(line)
    if not reader.runs:
        raise IgaDepsError(f"it holds no stall samples; {_HOW}", path)
    return Profile(path, reader.runs, reader.name is not None)


@final
class _Reader:
    def __init__(self, path: str, separator: str) -> None:
        self.path: Final = path
        self.separator: Final = separator
        self.runs: Final[dict[str, list[list[Sample]]]] = {}
        self.line = 0
        self.header: list[str] = []
        self.reasons: list[tuple[int, str]] = []  # each with its column, counted from the end
        self.name: str | None = None  # in the last layout, from the table before the header
        self.run: list[Sample] = []
        self.run_name = ""

    def read(self, text: str) -> None:
        self.line += 1
        cells = self._cells(text)
        if not cells or _DEVICE.fullmatch(cells[0]):
            return
        if cells[:2] == ["Kernel", "Pid"] or _is_header(cells):
            self._start_table(cells)
        elif not self.header:
            if len(cells) > 1 and _HEADER.match(text):
                raise self._error(_NO_HEADER)
        elif not self.reasons:
            self.name = cells[0]
        else:
            self._row(cells)

    def _cells(self, text: str) -> list[str]:
        """Without the empty cells at either end."""
        try:
            row = next(csv.reader([text], delimiter=self.separator, skipinitialspace=True))
        except csv.Error as error:
            raise self._error(f"this is no row of a CSV file: {error}") from None
        filled = [column for column, cell in enumerate(row) if cell.strip()]
        return [cell.strip() for cell in row[filled[0] : filled[-1] + 1]] if filled else []

    def _start_table(self, cells: list[str]) -> None:
        self.header, self.run = cells, []
        self.reasons = [
            (column - len(cells), printable(cell.removesuffix(_EVENTS).replace(" ", "")))
            for column, cell in enumerate(cells)
            if cell.endswith(_EVENTS)
        ]
        if not _is_header(cells):
            self.name, self.reasons = None, []
        elif not self.reasons:
            raise self._error(f"no column's name ends in {_EVENTS}; {_HOW}")

    def _row(self, cells: list[str]) -> None:
        header = self.header
        surplus = len(cells) - len(header)
        if header[0] == _ADDRESS and surplus > 0:  # the name has no quotes here, and holds commas
            cells = [", ".join(cells[: surplus + 1]), *cells[surplus + 1 :]]
        if len(cells) != len(header):
            raise self._error(f"this row has {len(cells)} cells, and its header {len(header)}")
        name, offset = self._place(cells)
        if _SCIENTIFIC.fullmatch(offset):
            raise self._error(
                f"a spreadsheet has turned a hexadecimal offset into the number `{offset[:40]}`;"
                " give unitrace's own file, or import that column as text"
            )
        if not _OFFSET.fullmatch(offset):
            raise self._error(f"`{offset[:40]}` is no hexadecimal offset")
        counts = {reason: self._count(cells[column], reason) for column, reason in self.reasons}
        sample = Sample(self.line, int(offset, 16), {r: n for r, n in counts.items() if n})
        # An offset that falls back begins another kernel of the same name.
        if not self.run or name != self.run_name or sample.offset <= self.run[-1].offset:
            self.run, self.run_name = [], name
            self.runs.setdefault(name, []).append(self.run)
        self.run.append(sample)

    def _place(self, cells: list[str]) -> tuple[str, str]:
        header = self.header
        if header[0] == _ADDRESS:
            name, mark, offset = cells[0].rpartition("!")
            if not mark:
                raise self._error("expected a kernel and an offset, as in name!0x1b8")
            return name, offset
        if _ADDRESS in header:
            return cells[0], cells[header.index(_ADDRESS)]
        if self.name is None:
            raise self._error("no `Kernel,Pid,KernelId` table names the kernel of this row")
        return self.name, cells[header.index("Offset")]

    def _count(self, cell: str, reason: str) -> int:
        if not (cell.isascii() and cell.isdigit() and len(cell) <= 20):
            raise self._error(
                f"the count of {reason[:40]} is a whole number in plain digits, not `{cell[:40]}`"
            )
        return int(cell)

    def _error(self, message: str) -> IgaDepsError:
        return IgaDepsError(message, self.path, self.line)


def _is_header(cells: list[str]) -> bool:
    return _ADDRESS in cells[:2] or cells[:2] == ["Source", "Offset"]
