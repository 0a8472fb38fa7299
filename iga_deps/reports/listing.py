"""An explanation as text: the verdict, and the user's own listing with narrow columns beside it."""

from bisect import bisect_right
from typing import Final, final

from librt.strings import StringWriter
from mypy_extensions import i32, i64

from iga_deps.errors import counted, printable
from iga_deps.kernel.kernel import Kernel
from iga_deps.names import short_name
from iga_deps.reports.explanation import Explanation, Producer, Row, Wait
from iga_deps.reports.loops import Loop
from iga_deps.reports.statements import file_changes, labels_by_place, source_lines, statement_text
from iga_deps.reports.unitrace import ACTIVE
from iga_deps.reports.verdict import (
    chain_text,
    comparison_table,
    heading,
    kernel_verdict,
    loop_figures,
    loop_place,
    loop_verdict,
    skips_text,
    stretch_text,
)
from iga_deps.text.scanner import SPACE

_OTHER_LOOPS: Final = 4  # in the verdict
_DIGITS: Final = b"0123456789abcdef"


def wait_text(kernel: Kernel, wait: Wait, in_full: bool = True) -> str:
    out = StringWriter()
    write_wait(out, kernel, wait, in_full)
    return out.getvalue()


def write_wait(out: StringWriter, kernel: Kernel, wait: Wait, in_full: bool) -> None:
    """Unless `in_full`, only the producer that decides is named."""
    out.write(wait.text)
    separator = " waits for "
    for producer in wait.producers:
        out.write(separator)
        _write_producer(out, kernel, wait, producer)
        separator = ", "
        if not in_full and len(wait.producers) > 1:
            out.write(f" and {len(wait.producers) - 1} more")
            break
    if wait.note:
        out.write(": ")
        out.write(wait.note)


def _write_producer(out: StringWriter, kernel: Kernel, wait: Wait, producer: Producer) -> None:
    out.write(kernel.place(producer.index))
    out.write(" `")
    out.write(kernel.instructions[producer.index].operation.text)
    out.write("` (")
    out.write(producer.reason)
    if producer.registers:
        out.write(" on ")
        out.write(producer.registers)
    if producer.consumer == len(kernel.instructions):
        out.write(", for the end of the text")
    elif producer.consumer != wait.index:
        out.write(", for ")
        out.write(kernel.place(producer.consumer))
    out.write(")")


def write_number(out: StringWriter, value: i64, base: i64, width: i64 = 0) -> None:
    """Aligned to the right, with blanks for a decimal 0. `format` is slow from compiled code."""
    power: i64 = 1
    width -= 1 + 2 * i64(base == 16)
    while power * base <= value:
        power *= base
        width -= 1
    for _column in range(width + i64(base == 10 and value == 0)):
        out.append(SPACE)
    if base == 16:
        out.write("0x")
    elif value == 0:
        return
    while power:
        out.append(i32(_DIGITS[value // power % base]))
        power //= base


def stall_text(kernel: Kernel, wait: Wait) -> str:
    amount = counted(wait.samples, "sample") if wait.samples else counted(wait.stall, "cycle")
    return f"{amount} at {kernel.place(wait.index)}"


def footprint_text(row: Row) -> str:
    if row.reads and row.writes:
        return f"reads {row.reads}; writes {row.writes}"
    return f"reads {row.reads}" if row.reads else f"writes {row.writes}" if row.writes else ""


def samples_text(row: Row) -> str:
    counts = sorted([(-count, reason) for reason, count in (row.samples or {}).items()])
    return ", ".join([f"{-count:,} {reason}" for count, reason in counts])


def as_text(
    explanation: Explanation,
    selected: list[int] | None,
    loop: Loop | None = None,
    is_summary: bool = False,
) -> str:
    """The verdict, and unless `is_summary` the listing.

    With `selected`, that has only those instructions, but every producer of their waits. With
    `loop`, both are about that loop alone.
    """
    lines = [heading(explanation)]
    if selected is None:
        lines += loop_verdict(explanation, loop)
    lines += kernel_verdict(explanation)
    if explanation.against is not None:
        lines.append(f"Against {explanation.against.kernel.path}, in the model:")
        lines += _aligned(comparison_table(explanation, explanation.against))
    if selected is None:
        lines += _other_loops(explanation) if loop is None else []
        lines += _costliest(explanation, loop)
    listing = _Listing(explanation, selected is not None)
    listing.out.write("\n".join([printable(line) for line in lines]))
    if not is_summary:
        listing.write(list(explanation.indices(loop)) if selected is None else selected)
    return listing.out.getvalue()


def _aligned(table: list[list[str]]) -> list[str]:
    titles, olds, news = [max([len(row[column]) for row in table]) for column in range(3)]
    return [
        f"  {title.ljust(titles)}  {old.rjust(olds)}  {new.rjust(news)}  {change}".rstrip()
        for title, old, new, change in table
    ]


def _other_loops(explanation: Explanation) -> list[str]:
    kernel, loops = explanation.kernel, explanation.hottest_loops()[1:]
    if not loops or explanation.hottest_loop() is None:
        return []
    more = f" ({_OTHER_LOOPS} of {len(loops):,})" if len(loops) > _OTHER_LOOPS else ""
    shown = loops[:_OTHER_LOOPS]
    return [f"Other loops{more}:"] + [
        f"{loop_place(kernel, n):>28}: {loop_figures(explanation, n)}" for n in shown
    ]


def _costliest(explanation: Explanation, loop: Loop | None) -> list[str]:
    kernel, waits = explanation.kernel, explanation.costliest(loop)
    title = "Costliest waits:" if explanation.samples is None else "Most sampled stalls:"
    lines = [f"{stall_text(kernel, wait):>28}: {wait_text(kernel, wait, False)}" for wait in waits]
    return [title if waits else "No wait stalls.", *lines]


@final
class _Listing:
    def __init__(self, explanation: Explanation, is_selection: bool) -> None:
        columns = "  line      pc pipe   stall "
        if explanation.samples is not None:
            columns += "samples  caused "
        self.explanation: Final = explanation
        self.kernel: Final = explanation.kernel
        self.is_selection: Final = is_selection
        self.columns: Final = columns
        self.margin: Final = f"\n{' ' * len(columns)}| "
        self.detail: Final = self.margin + " " * 12
        self.out: Final = StringWriter()

    def write(self, indices: list[int]) -> None:
        self.out.write(f"\n\n{self.columns}|")
        above = self._lines_above(indices)
        for index in indices:
            if above[index]:
                self.out.write(above[index])
            row = self.explanation.row(index)
            self._write_columns(row)
            self._write_details(row)

    def _lines_above(self, indices: list[int]) -> list[str]:
        """By instruction: its labels, the loop that it opens, and its line of the source."""
        kernel, margin = self.kernel, self.margin
        above = [""] * (len(kernel) + 1)
        sources = source_lines(kernel)
        if self.is_selection:
            starts, shown = list(sources), 0
            for index in indices:
                count = bisect_right(starts, index)
                if count != shown:
                    above[index], shown = f"{margin}// {sources[starts[count - 1]]}", count
            return above
        for index, names in labels_by_place(kernel).items():
            above[index] = "".join([f"{margin}{short_name(name)}:" for name in names])
        for loop in self.explanation.loops:
            figures = loop_figures(self.explanation, loop)
            above[loop.first] += f"{margin}loop to {kernel.place(loop.last)}: {figures}"
            if loop.skips:
                above[loop.first] += f"{margin}its timed trip skips {skips_text(kernel, loop)}"
            if loop.chain:
                above[loop.first] += f"{margin}carried chain: {chain_text(kernel, loop)}"
        for stretch in self.explanation.path.skipped():
            above[stretch.start] += (
                f"{margin}not on the timed path: {stretch_text(kernel, stretch)}"
            )
        for index, file in file_changes(kernel).items():
            above[index] += f"{margin}// in {printable(file)}"
        for index, source in sources.items():
            above[index] += f"{margin}// {source}"
        return above

    def _write_columns(self, row: Row) -> None:
        out, kernel = self.out, self.kernel
        out.write("\n")
        write_number(out, kernel.line(row.index) or 0, 10, 6)
        out.append(SPACE)
        write_number(out, kernel.offset_vector()[row.index], 16, 7)
        out.append(SPACE)
        out.write(row.pipe)
        write_number(out, row.stall, 10, 12 - len(row.pipe))
        if row.samples is not None:
            stalled = sum(row.samples.values()) - row.samples.get(ACTIVE, 0)
            out.write(f" {stalled or '':>7} {row.caused or '':>7}")
        out.write(" | " if row.runs else " : ")
        out.write(statement_text(kernel, row.index))

    def _write_details(self, row: Row) -> None:
        out, detail = self.out, self.detail
        if row.reads or row.writes:
            out.write(detail)
            out.write(footprint_text(row))
        for wait in row.waits:
            out.write(detail)
            write_wait(out, self.kernel, wait, self.is_selection)
            if wait.stall:
                out.write(f" [{wait.stall} cycles]")
        if self.is_selection and not row.waits:
            out.write(f"{detail}it has no wait of its own")
        if row.samples:
            out.write(f"{detail}samples: {samples_text(row)}")
            for wait in self.explanation.sampled_waits(row.index) if self.is_selection else []:
                out.write(detail + wait_text(self.kernel, wait))
        if row.macro:
            out.write(detail + row.macro)
