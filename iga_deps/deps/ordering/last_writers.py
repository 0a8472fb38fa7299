"""Which step of a straight run of instructions last wrote each byte."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import ROWS, DepSet, row_mask, row_number


@final
@mypyc_attr(acyclic=True)
class _Writer:
    """The step that last wrote the bytes `mask` of a row. `older` wrote other bytes of that row."""

    def __init__(self, step: i64, mask: i64, older: "_Writer | None") -> None:
        self.step: Final = step
        self.mask = mask
        self.older = older


@final
class LastWriters:
    """A *step* is any number by which the caller knows a write, such as an instruction's index."""

    def __init__(self) -> None:
        self._by_row: Final[list[_Writer | None]] = [None] * ROWS
        self._written_rows = vec[i64]()

    def write(self, step: i64, positions: DepSet) -> None:
        for row in positions.rows:
            number, mask = row_number(row), row_mask(row)
            writer = self._by_row[number]
            if writer is None:
                self._written_rows = append(self._written_rows, number)
            kept = self._by_row[number] = _Writer(step, mask, writer)
            while writer is not None:  # drop the writers that have no byte left
                writer.mask &= ~mask
                if writer.mask:
                    kept = writer
                else:
                    kept.older = writer.older
                writer = writer.older

    def writers_of(self, positions: DepSet) -> vec[i64]:
        """The steps that last wrote any of them. A step may come again, but not twice in a row."""
        steps = vec[i64]()
        for row in positions.rows:
            writer = self._by_row[row_number(row)]
            while writer is not None:
                if writer.mask & row_mask(row):
                    if len(steps) == 0 or steps[len(steps) - 1] != writer.step:
                        steps = append(steps, writer.step)
                writer = writer.older
        return steps

    def clear(self) -> None:
        """This takes time only for the rows that were written."""
        for number in self._written_rows:
            self._by_row[number] = None
        self._written_rows = vec[i64]()
