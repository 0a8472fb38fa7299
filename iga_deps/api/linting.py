"""`lint` and `fix`."""

from collections.abc import Iterable
from typing import Unpack

from iga_deps.api.options import TargetOptions, names, retargeted
from iga_deps.errors import IgaDepsError
from iga_deps.kernel.edits import Edits, unchanged_steps
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.source import decode
from iga_deps.linter.diagnostic import Diagnostic, chosen_rules, diagnose
from iga_deps.linter.repair import is_about_form, repair_edits
from iga_deps.linter.subject import Subject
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
    """The outcome of `fix`. `remaining` is what the linter says about `kernel`."""

    def __init__(
        self, subject: Subject, data: bytes, changed: bool, remaining: list[Diagnostic]
    ) -> None:
        self.subject = subject
        self.kernel = subject.kernel
        self.data = data
        self.changed = changed
        self.remaining = remaining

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
    **options: Unpack[TargetOptions],
) -> Repair:
    """Cure what `lint` reports with few edits. Needless waits are reported, and left."""
    kernel = retargeted(kernel, options)
    fixer = _Fixer(kernel, strict, chosen_rules(names(select), names(ignore)), fragment, fresh)
    fixer.run()
    source = fixer.kernel.source
    data = (
        edited_text(Edits(kernel, unchanged_steps(kernel))) if source is None else source.original()
    )
    return Repair(fixer.subject, data, fixer.kernel is not kernel, fixer.diagnostics)


class _Fixer:
    def __init__(
        self, kernel: Kernel, strict: bool, rules: list[str], fragment: bool, fresh: bool
    ) -> None:
        self.strict, self.rules, self.fragment = strict, rules, fragment
        self.keeps_offsets = not fresh and bool(kernel.anchors) and kernel.is_annotated()
        self.original = kernel
        self._look_at(kernel)

    def run(self) -> None:
        if self._faults() and not self.original.is_annotated():
            self._reassign(keep=True)
        for _ in range(_MOST_ROUNDS):
            # Warnings are many and entangled, so the assigner fills in for those.
            faults = [d for d in self._faults() if not self._is_left_to_assigner(d)]
            if not faults or not self._edit(faults):
                break
        if self._faults():
            self._reassign(keep=True)
        if any(each.severity == "error" or self.strict for each in self._faults()):
            self._reassign(keep=False)

    def _is_left_to_assigner(self, diagnostic: Diagnostic) -> bool:
        is_warning = diagnostic.severity != "error"
        return self.strict and is_warning and not is_about_form(diagnostic.finding)

    def _faults(self) -> list[Diagnostic]:
        return [each for each in self.diagnostics if each.severity != "note"]

    def _look_at(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.subject = Subject(kernel, self.fragment)
        self.diagnostics = diagnose(self.subject, self.strict, self.rules)

    def _adopt(self, edits: Edits) -> None:
        self._look_at(edited_kernel(edits))

    def _edit(self, faults: list[Diagnostic]) -> bool:
        """False if small edits get no further."""
        anchors = self.kernel.anchors if self.keeps_offsets else []
        edits = repair_edits(self.subject, faults, anchors[-1].index if anchors else -1)
        if not edits.changes_anything() or (anchors and edits.moved_anchors()):
            return False
        self._adopt(edits)
        return True

    def _reassign(self, keep: bool) -> None:
        from iga_deps.assigner.constraints import Constraints
        from iga_deps.assigner.passes import assignment_edits

        constraints = Constraints(self.kernel, keep=keep, fragment=self.fragment)
        constraints.keeps_offsets = self.keeps_offsets
        try:
            self._adopt(assignment_edits(self.kernel, constraints))
        except IgaDepsError:
            if not keep:  # otherwise replacing what is written may still work
                raise
