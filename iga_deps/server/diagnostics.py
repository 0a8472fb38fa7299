"""Findings and errors, as an editor shows them."""

import re

from lsprotocol import types as lsp

from iga_deps.errors import MOST_ERRORS, IgaDepsError, counted
from iga_deps.linter.blind_spots import blind_spots, describe_blind_spots
from iga_deps.linter.diagnostic import Diagnostic
from iga_deps.server.analysis import Analysis, line_location
from iga_deps.server.document import Document

_SEVERITIES = {
    "error": lsp.DiagnosticSeverity.Error,
    "warning": lsp.DiagnosticSeverity.Warning,
    "note": lsp.DiagnosticSeverity.Hint,
}
_SOURCE = "iga-deps"


def of_analysis(analysis: Analysis) -> list[lsp.Diagnostic]:
    """One for each mistake. Errors go first, since a kernel without annotations has thousands."""
    leaders = [each for each in analysis.diagnostics if each.cause is None]
    leaders.sort(key=lambda each: _SEVERITIES[each.severity].value)
    shown = [of_finding(analysis, each) for each in leaders[:MOST_ERRORS]]
    if len(leaders) > MOST_ERRORS:
        more = counted(len(leaders) - MOST_ERRORS, "more finding")
        shown.append(_remark(analysis, f"{more} not shown; `iga-deps lint` lists all"))
    if unseen := describe_blind_spots(blind_spots(analysis.subject)):
        advice = "select the rule `blind-spot` to have each marked"
        shown.append(_remark(analysis, f"could not see: {unseen}; {advice}"))
    return shown


def of_finding(analysis: Analysis, finding: Diagnostic) -> lsp.Diagnostic:
    related = [
        lsp.DiagnosticRelatedInformation(analysis.location_of(place.index), role)
        for place, role in ((finding.producer, "the producer"), (finding.via, "on the path"))
        if place is not None
    ]
    index = finding.place.index
    if (own := analysis.location_of(index)).uri != analysis.document.uri:
        related.append(lsp.DiagnosticRelatedInformation(own, "in this included file"))
    return lsp.Diagnostic(
        range=analysis.document.range(*analysis.span(index)),
        message=f"{finding.message}; {finding.help}",
        severity=_SEVERITIES[finding.severity],
        code=finding.rule,
        source=_SOURCE,
        related_information=related,
    )


def _remark(analysis: Analysis, message: str) -> lsp.Diagnostic:
    severity = lsp.DiagnosticSeverity.Information
    return lsp.Diagnostic(analysis.document.range(0, 0), message, severity, source=_SOURCE)


def of_error(document: Document, error: IgaDepsError) -> list[lsp.Diagnostic]:
    data = document.data()
    return [_of_one_error(document, data, each) for each in (error, *error.others)]


def _of_one_error(document: Document, data: bytes, error: IgaDepsError) -> lsp.Diagnostic:
    """An error in an included file or in the configuration names that file."""
    start = min(error.position or 0, len(data))
    word = re.compile(rb"[^\s;]+").match(data, start)
    is_elsewhere = error.path not in (None, document.path)
    related = []
    if is_elsewhere and error.path is not None:
        location = line_location(error.path, error.line or 1)
        related.append(lsp.DiagnosticRelatedInformation(location, error.message))
    return lsp.Diagnostic(
        range=document.range(start, start if word is None else word.end()),
        message=str(error) if is_elsewhere else error.message,
        severity=lsp.DiagnosticSeverity.Error,
        source=_SOURCE,
        related_information=related,
    )
