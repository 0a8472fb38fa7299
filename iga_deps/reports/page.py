"""An explanation as one self-contained HTML page. Everything from a kernel or a profile is escaped.

Rows have one height and stand in chunks, so that a browser lays out only those in view.
"""

from html import escape
from typing import Final, final

from librt.strings import StringWriter
from mypy_extensions import i32, i64

from iga_deps.errors import printable
from iga_deps.names import short_name
from iga_deps.reports.explanation import Explanation, Row, Wait
from iga_deps.reports.listing import (
    footprint_text,
    samples_text,
    stall_text,
    wait_text,
    write_number,
)
from iga_deps.reports.loops import Loop
from iga_deps.reports.statements import file_changes, labels_by_place, source_lines, statement_text
from iga_deps.reports.verdict import (
    chain_text,
    comparison_table,
    diagnosis,
    figure,
    heading,
    kernel_verdict,
    loop_figures,
    loop_place,
    loop_verdict,
    stretch_text,
)
from iga_deps.text.scanner import SPACE

_CHUNK_ROWS: Final = 200
_LISTED_LOOPS: Final = 12
_DEEPEST_SHOWN: Final = 4
_ENTITIES: Final = [escape(chr(code)) for code in range(128)]


def html_page(
    template: str,
    explanations: list[Explanation],
    selections: list[list[int] | None],
    loop: Loop | None = None,
) -> str:
    """The page opens at the selected instructions, or else at `loop`, or else at the hottest."""
    head, middle, tail = template.split("{{}}")
    names = [short_name(each.kernel.name) for each in explanations]
    out = StringWriter()
    out.write(head + _escaped(", ".join(names)) + middle)
    for number, explanation in enumerate(explanations):
        _Section(out, explanation, f"k{number}-", set(selections[number] or []), loop).write()
    out.write(tail)
    return out.getvalue()


def _escaped(text: str) -> str:
    out = StringWriter()
    _write_escaped(out, printable(text), 0, False)
    return out.getvalue()


def _write_escaped(out: StringWriter, text: str, start: i64, stops_at_comment: bool) -> i64:
    """Also writes a run of spaces as one, which halves a dump. Gives the place where it stopped."""
    previous: i64 = SPACE
    for place in range(start, len(text)):
        code: i64 = ord(text[place])
        if stops_at_comment and code == ord("/") and place + 1 < len(text):
            if ord(text[place + 1]) == code:
                return place
        if code == ord("<") or code == ord(">") or code == ord("&") or code == ord('"'):
            out.write(_ENTITIES[code])
        elif code != SPACE or previous != SPACE:
            out.append(i32(code))
        previous = code
    return len(text)


def _paragraphs(lines: list[str]) -> str:
    return "".join([f"<p>{_escaped(line)}</p>" for line in lines])


def _longest_stall(explanation: Explanation) -> int:
    """Of one instruction, over all its waits."""
    totals = [0] * (len(explanation.kernel) + 1)
    for stall in explanation.cost.stalls.values():
        totals[stall.index] += int(stall.cycles)
    return max(totals)


def _bar(count: int, most: int, kind: str) -> str:
    if not count:
        return "<i></i>"
    width = max(100 * count // most, 2)
    return f'<i class="{kind}"><b class="bar" style="width:{width}%"></b>{count}</i>'


@final
class _Section:
    def __init__(
        self,
        out: StringWriter,
        explanation: Explanation,
        prefix: str,
        chosen: set[int],
        loop: Loop | None,
    ) -> None:
        self.out: Final = out
        self.explanation: Final = explanation
        self.kernel: Final = explanation.kernel
        self.prefix: Final = prefix
        self.chosen: Final = chosen
        self.chosen_loop: Final = loop
        self.loops: Final = explanation.hottest_loops()
        self.longest_stall: Final = max(_longest_stall(explanation), 1)
        most = 1
        if explanation.samples is not None:
            stalled = [explanation.samples.stalled(index) for index in explanation.samples.counts]
            most = max([1, *stalled, *explanation.samples.caused.values()])
        self.most_samples: Final = most

    def write(self) -> None:
        out, is_sampled = self.out, self.explanation.samples is not None
        out.write('<section class="sampled">' if is_sampled else "<section>")
        out.write(f"<nav><h1>{_escaped(heading(self.explanation))}</h1>{self._summary()}</nav>")
        names = ["line", "pc", "pipe", "modelled stall", *(["samples", "caused"] * is_sampled)]
        heads = "".join([f"<i>{name}</i>" for name in names])
        out.write(f'<main><div class="row head">{heads}<span>waits</span></div><svg></svg>\n')
        self._write_listing()
        out.write("</main></section>\n")

    def _summary(self) -> str:
        explanation = self.explanation
        parts: list[str] = []
        if self.loops:
            parts.append(
                f"<header>{_paragraphs(loop_verdict(explanation, self.chosen_loop))}</header>"
            )
        parts.append(_paragraphs(kernel_verdict(explanation)))
        if explanation.against is not None:
            parts.append(f"<h2>Against {_escaped(explanation.against.kernel.path)}</h2>")
            table = comparison_table(explanation, explanation.against)
            parts.append(_table([[_escaped(cell) for cell in row] for row in table]))
        if len(self.loops) > 1:
            parts.append(f"<h2>{len(self.loops):,} loops, hottest first</h2>")
            rows = [self._loop_cells(loop) for loop in self.loops[:_LISTED_LOOPS] if loop.bound]
            parts.append(_table([["", "per trip", "floor", "bound"], *rows]))
        title = "Costliest waits" if explanation.samples is None else "Most sampled stalls"
        waits = [self._item(wait) for wait in explanation.costliest(self.chosen_loop)]
        parts.append(f"<h2>{title}</h2><ol>{''.join(waits)}</ol>" if waits else "")
        return "".join(parts)

    def _loop_cells(self, loop: Loop) -> list[str]:
        place = _escaped(loop_place(self.kernel, loop))
        link = f'<button data-show="{self.prefix}loop{loop.first}">{place}</button>'
        bound = loop.busiest_unit if loop.bound == "unit" else loop.bound
        return [link, figure(loop.cycles_per_trip), figure(loop.floor_per_trip), bound]

    def _write_listing(self) -> None:
        """A chunk also ends where a loop begins or ends, since it bears the loop's mark."""
        count = len(self.kernel)
        above = self._rows_above()
        changes = [0] * (count + 1)
        cuts = {*range(0, count, _CHUNK_ROWS), count}
        for loop in self.loops:
            changes[loop.first] += 1
            changes[loop.last + 1] -= 1
            cuts.update((loop.first, loop.last + 1))
        starts = sorted(cuts)
        depth, hot = 0, self.chosen_loop or self.explanation.hottest_loop()
        for number in range(len(starts) - 1):
            start, end = starts[number], starts[number + 1]
            depth += changes[start]
            is_hot = hot is not None and hot.first <= start <= hot.last
            height = end - start + sum([len(lines) for lines in above[start:end]])
            style = f"--rows:{height};--depth:{min(depth, _DEEPEST_SHOWN)}"
            self.out.write(f'<div class="chunk{" hot" * is_hot}" style="{style}">')
            for index in range(start, end):
                for line in above[index]:
                    self.out.write(line)
                self._write_row(self.explanation.row(index))
            self.out.write("</div>")

    def _rows_above(self) -> list[tuple[str, ...]]:
        above: list[tuple[str, ...]] = [()] * (len(self.kernel) + 1)
        for loop in self.loops:
            text = f"Loop, {loop_place(self.kernel, loop)}: {loop_figures(self.explanation, loop)}"
            why = diagnosis(self.kernel, loop) if loop.bound else ""
            why += f" Carried chain: {chain_text(self.kernel, loop)}." if loop.chain else ""
            chain = " ".join([f"{self.prefix}{link.producer}" for link in loop.chain])
            name = f"{self.prefix}loop{loop.first}"
            above[loop.first] = (
                f'<div class="loop" id="{name}"><button data-row="{name}" data-producers="{chain}"'
                f' data-why="{_escaped(why)}">{_escaped(text)}</button></div>',
            )
        for index, names in labels_by_place(self.kernel).items():
            for name in names:
                above[index] += (f'<div class="label">{_escaped(short_name(name))}:</div>',)
        for stretch in self.explanation.path.skipped():
            text = f"not on the timed path: {stretch_text(self.kernel, stretch)}"
            above[stretch.start] += (f'<div class="source">{_escaped(text)}</div>',)
        for index, file in file_changes(self.kernel).items():
            above[index] += (f'<div class="source">in {_escaped(file)}</div>',)
        for index, source in source_lines(self.kernel).items():
            above[index] += (f'<div class="source">{_escaped(str(source))}</div>',)
        return above

    def _write_row(self, row: Row) -> None:
        out, kernel, index = self.out, self.kernel, row.index
        is_chosen = len(self.chosen) > 0 and index in self.chosen
        out.write('<div class="row consumer" id="' if is_chosen else '<div class="row" id="')
        out.write(f'{self.prefix}{index}" title="{footprint_text(row)}')
        if row.samples:
            out.write(f"; samples: {_escaped(samples_text(row))}")
        out.write('"><i>')
        write_number(out, kernel.line(index) or 0, 10)
        out.write("</i><i>")
        write_number(out, kernel.offset_vector()[index], 16)
        out.write(f"</i><i>{row.pipe}</i>{_bar(row.stall, self.longest_stall, 'stall')}")
        samples, waits = self.explanation.samples, row.waits
        if samples is not None:
            out.write(_bar(samples.stalled(index), self.most_samples, "samples"))
            out.write(_bar(row.caused, self.most_samples, "caused"))
        out.write("<span>")
        for wait in waits:
            self._write_button(out, wait, wait.text)
        for wait in self.explanation.sampled_waits(index) if row.samples else []:
            self._write_button(out, wait, wait.text.partition("Stall")[0])
        out.write("</span><code>")
        text = statement_text(kernel, index)
        comment = _write_escaped(out, text, 0, True)
        if row.macro:
            out.write(f"<em>{_escaped(row.macro)}</em>")
        if comment < len(text):
            out.write("<small>")
            _write_escaped(out, text, comment, False)
            out.write("</small>")
        out.write("</code></div>\n")

    def _write_button(self, out: StringWriter, wait: Wait, label: str) -> None:
        out.write(f'<button data-row="{self.prefix}{wait.index}" data-producers="')
        for producer in wait.producers:
            out.write(f"{self.prefix}{producer.index} ")
        out.write('" data-why="')
        _write_escaped(out, wait_text(self.kernel, wait), 0, False)
        out.write('">')
        _write_escaped(out, label, 0, False)
        out.write("</button>")

    def _item(self, wait: Wait) -> str:
        out = StringWriter()
        self._write_button(out, wait, stall_text(self.kernel, wait))
        return f"<li>{out.getvalue()} {_escaped(wait_text(self.kernel, wait, False))}</li>"


def _table(rows: list[list[str]]) -> str:
    lines = ["".join([f"<td>{cell}</td>" for cell in row]) for row in rows]
    return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>"
