"""Hover, going to a definition, and inlay hints."""

import re

from lsprotocol import types as lsp

from iga_deps.errors import counted
from iga_deps.kernel.markers import COMMENT
from iga_deps.reports.listing import footprint_text, wait_text
from iga_deps.server.analysis import Analysis
from iga_deps.server.document import Document


def hover(analysis: Analysis, position: lsp.Position) -> lsp.Hover | None:
    """On a macro, it describes each instruction of the expansion."""
    indices = analysis.within(lsp.Range(position, position))
    if not indices:
        return None
    text = "\n\n".join(_description(analysis, index) for index in indices[:16])
    span = analysis.span(indices[0])[0], analysis.span(indices[-1])[1]
    return lsp.Hover(
        lsp.MarkupContent(lsp.MarkupKind.PlainText, text), analysis.document.range(*span)
    )


def _description(analysis: Analysis, index: int) -> str:
    kernel, row = analysis.kernel, analysis.explanation.row(index)
    pipe = "out of order, under a token" if row.pipe == "token" else row.pipe and f"pipe {row.pipe}"
    lines = [str(kernel.instructions[index]), pipe, footprint_text(row)]
    for wait in row.waits:
        stall = f" [{counted(wait.stall, 'cycle')}, modelled]" if wait.stall else ""
        lines.append(wait_text(kernel, wait) + stall)
    return "\n".join(filter(None, [*lines, row.macro]))


def _word_at(document: Document, position: lsp.Position) -> bytes:
    """A name, or a wait such as `F@1` or `$2.dst`."""
    start, offset = document.offset(lsp.Position(position.line, 0)), document.offset(position)
    for match in re.compile(rb"\$\d+(?:\.\w+)?|[\w@]+").finditer(document.data(), start):
        if match.end() >= offset:
            return match[0] if match.start() <= offset else b""
    return b""


def _label_in(data: bytes, name: bytes) -> tuple[int, int] | None:
    """Where the label is defined."""
    pattern = rb"%b|(?:^|;|:\s)[ \t]*(%b)[ \t]*:(?!\w)" % (COMMENT, re.escape(name))
    spans = (match.span(1) for match in re.finditer(pattern, data, re.MULTILINE) if match[1])
    return next(spans, None)


def labels(document: Document, position: lsp.Position) -> list[lsp.Location]:
    """The definition of the label at the cursor, in a text that does not parse."""
    span = _label_in(document.data(), _word_at(document, position))
    return [] if span is None else [lsp.Location(document.uri, document.range(*span))]


def definitions(analysis: Analysis, position: lsp.Position) -> list[lsp.Location]:
    """Of the label at the cursor; else the producers of the wait there, or of all its waits."""
    word = _word_at(analysis.document, position)
    if word.decode() in analysis.kernel.labels and (span := _label_in(analysis.source.data, word)):
        return [analysis.location(*span)]
    indices = analysis.within(lsp.Range(position, position))
    waits = [wait for index in indices for wait in analysis.explanation.waits(index)]
    named = [
        wait for wait in waits if wait.text.partition(".")[0] == word.decode().partition(".")[0]
    ]
    producers = {producer.index for wait in named or waits for producer in wait.producers}
    return [analysis.location_of(index) for index in sorted(producers)]


def inlay_hints(analysis: Analysis, range_: lsp.Range) -> list[lsp.InlayHint]:
    """The modelled stall after each statement or macro that has one."""
    stalls: dict[int, int] = {}
    for index in analysis.within(range_):
        if stall := sum(wait.stall for wait in analysis.explanation.waits(index)):
            end = analysis.span(index)[1]
            stalls[end] = stalls.get(end, 0) + stall
    return [
        lsp.InlayHint(
            analysis.document.position(end),
            f"stalls {counted(stall, 'cycle')}",
            tooltip="Modelled, and summed over the traces of the model. Nothing is measured.",
            padding_left=True,
        )
        for end, stall in stalls.items()
    ]
