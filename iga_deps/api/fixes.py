"""Fixes as replacements in the author's text, and `--fix` for a file that has macros."""

from typing import Any

from iga_deps.api.linting import fix, lint
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.settings import Request, settled
from iga_deps.kernel.kernel import Kernel
from iga_deps.linter.diagnostic import Diagnostic
from iga_deps.text.expansion import Expansion
from iga_deps.text.parser import parse_source
from iga_deps.text.replacements import (
    expanded_again,
    has_far_effects,
    in_written,
    local_changes,
    whole_changes,
)
from iga_deps.text.rewriter import Replacement

_MOST_ROUNDS = 8


def replacements_of(diagnostic: Diagnostic) -> list[Replacement]:
    """Those of its own fix, if it has one. Raises `IgaDepsError` if a macro is in the way."""
    source = diagnostic.subject.kernel.source
    return [] if source is None else in_written(source, _changes_of(diagnostic))


def obstacle(diagnostic: Diagnostic) -> str:
    """Why its fix cannot be written into the author's text, or the empty string."""
    if isinstance(diagnostic.subject.kernel.source, Expansion):
        try:
            replacements_of(diagnostic)
        except IgaDepsError as error:
            return error.message
    return ""


def _changes_of(diagnostic: Diagnostic) -> list[Replacement]:
    cure = diagnostic.fix
    if cure is None or cure.kernel.is_binary:
        return []
    if has_far_effects(cure.kernel, cure.steps):
        return whole_changes(cure.edits())
    return local_changes(cure.kernel, cure.steps, cure.after)


def fix_through_macros(kernel: Kernel, fresh: bool, move: bool = False, **choices: Any) -> Kernel:
    """The kernel after its author's text has been repaired as far as that text allows.

    Part of a whole repair could do harm, so if any of it lies in a macro, each finding gets its
    own fix instead, or none.
    """
    whole = whole_changes(fix(kernel, fresh=fresh, move=move, **choices).edits)
    if (repaired := _with_changes(kernel, whole)) is not None:
        return repaired
    for _ in range(_MOST_ROUNDS):
        changes = _reachable_changes(lint(kernel, **choices))
        if not changes or (repaired := _with_changes(kernel, changes)) is None:
            break
        kernel = repaired
    return kernel


def _with_changes(kernel: Kernel, changes: list[Replacement]) -> Kernel | None:
    """None if the author's text cannot be made to give them."""
    source = kernel.source
    assert isinstance(source, Expansion)
    if not changes:
        return kernel
    try:
        again = expanded_again(source, changes, in_written(source, changes))
    except IgaDepsError:
        return None
    return parse_source(again, Request([settled(kernel.target)], []), [])


def _reachable_changes(diagnostics: list[Diagnostic]) -> list[Replacement]:
    """A fix that meets an earlier one waits for the next round."""
    chosen: list[Replacement] = []
    for each in diagnostics:
        if each.cause is None and each.severity != "note" and not obstacle(each):
            changes = _changes_of(each)
            if changes and (not chosen or chosen[-1][1] < changes[0][0]):
                chosen += changes
    return chosen
