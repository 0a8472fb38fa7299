"""`lint` and `fix`."""

from collections.abc import Iterable
from functools import reduce
from typing import Unpack

from iga_deps.api.options import TargetOptions, names, retargeted
from iga_deps.deps.subject import Subject
from iga_deps.errors import IgaDepsError
from iga_deps.kernel.edits import Edits, unchanged_steps
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.source import decode
from iga_deps.linter.diagnostic import Diagnostic, diagnose
from iga_deps.linter.findings import ADD_WAITS
from iga_deps.linter.fixes.repair import repair_edits
from iga_deps.linter.rules import ERROR, MISALIGNED_ENTRY, NOTE, chosen_rules
from iga_deps.text.output import edited_kernel, edited_text

_MOST_ROUNDS = 8


def lint(
    kernel: Kernel,
    *,
    strict: bool = False,
    select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    fragment: bool = False,
    **options: Unpack[TargetOptions],
) -> list[Diagnostic]:
    """Check the annotations as written, on every path. In the order of the text."""
    rules = chosen_rules(names(select), names(ignore))
    return diagnose(Subject(retargeted(kernel, options), fragment), strict, rules)


class Repair:
    """The outcome of `fix`. `remaining` is what the linter says about the repaired `kernel`."""

    def __init__(self, subject: Subject, rounds: list[Edits], remaining: list[Diagnostic]) -> None:
        self.subject = subject
        self.kernel = subject.kernel
        self.changed = bool(rounds)
        self.remaining = remaining
        self._rounds = rounds

    @property
    def edits(self) -> Edits:
        """The whole repair, as edits of the kernel that `fix` was given."""
        if not self._rounds:
            return Edits(self.kernel, unchanged_steps(self.kernel))
        return reduce(Edits.then, self._rounds)

    @property
    def data(self) -> bytes:
        source = self.kernel.source
        return edited_text(self.edits) if source is None else source.original()

    @property
    def text(self) -> str:
        return decode(self.data)


def fix(
    kernel: Kernel,
    *,
    strict: bool = False,
    select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    fragment: bool = False,
    fresh: bool = False,
    move: bool = False,
    **options: Unpack[TargetOptions],
) -> Repair:
    """Cure what `lint` reports with few edits. Needless waits are reported, and left.

    With `move` or `fresh`, the offsets that a container records may move.
    """
    kernel = retargeted(kernel, options)
    rules = chosen_rules(names(select), names(ignore))
    fixer = _Fixer(kernel, strict, rules, fragment, move or fresh)
    fixer.run()
    return Repair(fixer.subject, fixer.rounds, fixer.diagnostics)


class _Fixer:
    """Tries small edits, then the assigner on top of what is written, then the assigner alone."""

    def __init__(
        self, kernel: Kernel, strict: bool, rules: list[str], fragment: bool, may_move: bool
    ) -> None:
        self.strict, self.rules, self.fragment = strict, rules, fragment
        self.is_annotated = kernel.is_annotated()
        is_pinned = bool(kernel.anchors) and not kernel.movable
        self.keeps_offsets = is_pinned and self.is_annotated and not may_move
        self.rounds: list[Edits] = []
        self._look_at(Subject(kernel, fragment))

    def run(self) -> None:
        if self.faults and not self.is_annotated:
            self._reassign(keep=True)
        for _ in range(_MOST_ROUNDS):
            faults = [each for each in self.faults if not self._is_left_to_assigner(each)]
            if not faults or not self._edit(faults):
                break
        if self.faults:
            self._reassign(keep=True)
        if any(self.strict or each.severity == ERROR for each in self.faults):
            self._reassign(keep=False)

    def _is_left_to_assigner(self, diagnostic: Diagnostic) -> bool:
        """The waits that the strict level asks for are many and entangled."""
        finding = diagnostic.finding
        return self.strict and finding.cure == ADD_WAITS and not finding.is_error()

    def _look_at(self, subject: Subject) -> None:
        self.subject = subject
        self.diagnostics = diagnose(subject, self.strict, self.rules)
        self.faults = [
            each
            for each in self.diagnostics
            if each.severity != NOTE and each.rule != MISALIGNED_ENTRY.name
        ]

    def _adopt(self, edits: Edits) -> None:
        if edits.changes_anything():
            self.rounds.append(edits)
            self._look_at(Subject(edited_kernel(edits), self.fragment))

    def _edit(self, faults: list[Diagnostic]) -> bool:
        """False if small edits get no further, or would move code that has to stay."""
        from iga_deps.assigner.padding import aligned

        try:
            edits = repair_edits(self.subject, faults, self.keeps_offsets)
            edits = aligned(edits) if edits.changes_anything() else edits
        except IgaDepsError:
            return False
        if not edits.changes_anything() or (self.keeps_offsets and edits.moved_anchors()):
            return False
        self._adopt(edits)
        return True

    def _reassign(self, keep: bool) -> None:
        from iga_deps.assigner.constraints import Constraints
        from iga_deps.assigner.phases import assignment_edits

        kernel = self.subject.kernel
        try:
            constraints = Constraints(
                kernel, keep=keep, fragment=self.fragment, keeps_offsets=self.keeps_offsets
            )
            edits = assignment_edits(kernel, constraints)
        except IgaDepsError:
            if keep:  # replacing what is written may still work
                return
            raise
        self._adopt(edits)
