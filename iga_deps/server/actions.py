"""Quick fixes, and the actions on a whole file."""

from collections.abc import Callable

from lsprotocol import types as lsp

from iga_deps.api.assigning import assign
from iga_deps.api.fixes import replacements_of
from iga_deps.api.linting import fix
from iga_deps.api.options import ASSIGN_KEYS, FIX_KEYS
from iga_deps.errors import MOST_ERRORS, IgaDepsError
from iga_deps.kernel.edits import Edits
from iga_deps.server.analysis import Analysis
from iga_deps.server.diagnostics import of_finding
from iga_deps.text.replacements import written_replacements
from iga_deps.text.rewriter import Replacement

FIX_ALL = "source.fixAll.iga-deps"
ASSIGN = "source.assign.iga-deps"
KINDS = [lsp.CodeActionKind.QuickFix.value, FIX_ALL, ASSIGN]


def _fixed(analysis: Analysis) -> Edits:
    return fix(analysis.kernel, **analysis.choices(FIX_KEYS)).edits


def _assigned(analysis: Analysis) -> Edits:
    return assign(analysis.kernel, **analysis.choices(ASSIGN_KEYS)).edits


_FILE_ACTIONS: dict[str, tuple[str, Callable[[Analysis], Edits]]] = {
    FIX_ALL: ("Fix all findings in this file", _fixed),
    ASSIGN: ("Assign this file", _assigned),
}


def actions(analysis: Analysis, params: lsp.CodeActionParams, lazily: bool) -> list[lsp.CodeAction]:
    """An editor asks whenever the cursor moves. If `lazily`, it asks again for a file's edits."""
    only = [getattr(kind, "value", kind) for kind in params.context.only or KINDS]
    wanted = [kind for kind in KINDS if any(f"{kind}.".startswith(f"{each}.") for each in only)]
    found = _quick_fixes(analysis, params.range) if KINDS[0] in wanted else []
    for kind, (title, _) in _FILE_ACTIONS.items():
        if kind in wanted and (kind != FIX_ALL or analysis.diagnostics):
            action = lsp.CodeAction(title, kind, data=analysis.document.uri)
            try:
                found.append(action if lazily else resolved(analysis, action))
            except IgaDepsError as error:
                action.disabled = lsp.CodeActionDisabled(str(error))
                found.append(action)
    return found


def resolved(analysis: Analysis, action: lsp.CodeAction) -> lsp.CodeAction:
    """The action with its edit. Raises `IgaDepsError` where the command would refuse."""
    if action.kind in _FILE_ACTIONS:
        edits = _FILE_ACTIONS[action.kind][1](analysis)
        action.edit = _edit(analysis, written_replacements(edits))
    return action


def _quick_fixes(analysis: Analysis, range_: lsp.Range) -> list[lsp.CodeAction]:
    whole_lines = lsp.Range(lsp.Position(range_.start.line, 0), range_.end)
    touched = analysis.within(whole_lines)
    fixes = []
    for finding in analysis.diagnostics:
        if finding.cause is None and finding.place.index in touched and finding.fix:
            action = lsp.CodeAction(finding.help[:1].upper() + finding.help[1:], KINDS[0])
            action.diagnostics = [of_finding(analysis, finding)]
            try:
                action.edit, action.is_preferred = _edit(analysis, replacements_of(finding)), True
            except IgaDepsError as error:
                action.disabled = lsp.CodeActionDisabled(error.message)
            fixes.append(action)
            if len(fixes) == MOST_ERRORS:
                break
    return fixes


def _edit(analysis: Analysis, changes: list[Replacement]) -> lsp.WorkspaceEdit:
    document = analysis.document
    edits = [
        lsp.TextEdit(document.range(start, end), text.decode()) for start, end, text in changes
    ]
    return lsp.WorkspaceEdit({document.uri: edits})
