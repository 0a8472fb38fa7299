"""What `lint` does with one file."""

import argparse
from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any

from iga_deps.api.linting import fix
from iga_deps.api.loading import is_machine_code
from iga_deps.api.options import FIX_KEYS, LINT_KEYS
from iga_deps.cli.console import BAD_INPUT, FINE, FOUND
from iga_deps.cli.files import STDIN
from iga_deps.cli.settings import Settings
from iga_deps.cli.storing import Version, updating, write_file
from iga_deps.deps.subject import Subject
from iga_deps.errors import IgaDepsError, printable
from iga_deps.hardware.checks import platform_doubt
from iga_deps.kernel.kernel import Kernel
from iga_deps.linter.blind_spots import blind_spots
from iga_deps.linter.diagnostic import Diagnostic, diagnose
from iga_deps.linter.messages.snippets import render
from iga_deps.linter.rules import chosen_rules
from iga_deps.names import listed

if TYPE_CHECKING:
    from iga_deps.api.patching import Program
    from iga_deps.binary.loader import Copy, Spread


class Outcome:
    """What a kernel or a file gave. It crosses processes, so it holds only plain values."""

    def __init__(self) -> None:
        self.status = FINE
        self.counts: Counter[str] = Counter()
        self.text: list[str] = []  # the diagnostics, if the format is text
        self.kernels: list[dict[str, Any]] = []  # and otherwise these
        self.failures: list[dict[str, Any]] = []
        self.messages: list[str] = []
        self.product = b""  # a diff, or what standard input becomes

    def failed(self, error: IgaDepsError, file: str) -> "Outcome":
        error.path = error.path or file
        for each in (error, *error.others):
            path = each.path or file
            place = {"path": path, "line": each.line, "column": each.column}
            real_file = file if path.startswith(f"{file}(") else path  # which has no member
            self.failures.append({**place, "message": each.message, "file": real_file})
        self.messages.append(error.render())
        self.counts["failed"] += not self.counts["kernels"]
        self.status = BAD_INPUT
        return self


class LintJob:
    def __init__(self, settings: Settings, arguments: argparse.Namespace, colour: bool) -> None:
        self.settings = settings
        self.arguments = arguments
        self.colour = colour
        self.repairs: bool = arguments.fix or arguments.diff

    def __call__(self, path: str, spread: "Spread") -> Outcome:
        try:
            with updating(path if self.arguments.fix and path != STDIN else None) as version:
                return self._check_file(path, spread, version)
        except IgaDepsError as error:
            return Outcome().failed(error, self.settings.name(path))

    def _check_file(self, path: str, spread: "Spread", version: Version | None) -> Outcome:
        data, name = self.settings.read(path), self.settings.name(path)
        if path == STDIN and self.settings.excludes(path):
            outcome, repaired = Outcome(), data
        elif is_machine_code(data, name):
            outcome, repaired = self._check_program(path, data, spread)
        else:
            (kernel,) = self.settings.chosen_in(data, name, self.settings.kernel)
            outcome, repaired = self._check_text(path, kernel, data)
        if repaired != data:
            outcome.counts["edited"] = 1
            outcome.status = max(outcome.status, FOUND)
        if self.arguments.diff and repaired != data:
            self._add_diff(outcome, name, data, repaired)
        elif self.arguments.fix and path == STDIN:
            outcome.product = repaired
        elif repaired != data:
            write_file(path, [repaired], version)
        return outcome

    def _add_diff(self, outcome: Outcome, name: str, data: bytes, repaired: bytes) -> None:
        if is_machine_code(data, name):
            outcome.messages.append(f"{name}: note: --fix would change this binary")
        else:
            from iga_deps.cli.diffs import unified_diff

            outcome.product = unified_diff(name, data, repaired)

    def _check_text(self, path: str, kernel: Kernel, data: bytes) -> tuple[Outcome, bytes]:
        """The findings that are left, and the text after any repair."""
        if not self.repairs:
            return self._lint(path, kernel), data
        choices = self.settings.choices(path, kernel, FIX_KEYS)
        if not _is_expanded(kernel):
            repair = fix(kernel, **choices)
            outcome = self._describe(path, repair.subject, repair.remaining, choices["strict"])
            return outcome, repair.data
        from iga_deps.api.fixes import fix_through_macros

        repaired = fix_through_macros(kernel, **choices)
        assert repaired.source is not None
        return self._lint(path, repaired), repaired.source.written.original()

    def _check_program(self, path: str, data: bytes, spread: "Spread") -> tuple[Outcome, bytes]:
        """If the program cannot be repaired, its findings are still shown."""
        program = self.settings.program(path, data)
        outcome, faulty = self._lint_program(path, program, spread)
        if not self.repairs or not faulty:
            return outcome, data
        from iga_deps.api.patching import repair_of

        try:
            patched, said = program.edited(
                lambda kernel, _: repair_of(kernel, self.settings.choices(path, kernel, FIX_KEYS)),
                self.arguments.drop_ir,
                spread,
                faulty,
            )
        except IgaDepsError as error:
            return outcome.failed(error, program.path), data
        repaired = patched.data
        if repaired != data:
            outcome, _ = self._lint_program(path, self.settings.program(path, repaired), spread)
        outcome.messages += [*said, *(f"{program.path}: note: {note}" for note in patched.notes)]
        return outcome, repaired

    def _lint_program(
        self, path: str, program: "Program", spread: "Spread"
    ) -> "tuple[Outcome, list[Copy]]":
        """Also gives the kernels with faults. Those with the same code are shown once."""
        file, total = program.file, Outcome()
        results = file.each_kernel(lambda loaded: self._lint(path, loaded.kernel), spread=spread)
        sharing: dict[Outcome, list[Copy]] = defaultdict(list)
        for copy, outcome in results:
            sharing[outcome].append(copy)
            for entry in outcome.kernels:
                total.kernels.append({**entry, "path": file.path_of(copy.member)})
        faulty = []
        for outcome, copies in sharing.items():
            total.status = max(total.status, outcome.status)
            for key, count in outcome.counts.items():
                total.counts[key] += count * len(copies)
            total.messages += outcome.messages
            total.text += outcome.text
            if outcome.text and len(copies) > 1:
                others = printable(listed(file.members[copy.member].name for copy in copies[1:]))
                total.text.append(f"The same holds for this kernel in {others}.\n")
            if outcome.counts["error"] or outcome.counts["warning"]:
                faulty += copies
        return total, faulty

    def _lint(self, path: str, kernel: Kernel) -> Outcome:
        choices = self.settings.choices(path, kernel, LINT_KEYS)
        subject = Subject(kernel, choices["fragment"])
        rules = chosen_rules(choices["select"], choices["ignore"])
        diagnostics = diagnose(subject, choices["strict"], rules)
        return self._describe(path, subject, diagnostics, choices["strict"])

    def _describe(
        self, path: str, subject: Subject, diagnostics: list[Diagnostic], is_strict: bool
    ) -> Outcome:
        kernel, outcome = subject.kernel, Outcome()
        unseen = blind_spots(subject)
        leaders = [each for each in diagnostics if each.cause is None]
        outcome.counts.update({**unseen, "kernels": 1, "instructions": len(kernel)})
        for each in leaders:
            outcome.counts[each.severity] += 1
        if doubt := platform_doubt(kernel.instructions, kernel.target):
            outcome.messages.append(f"{kernel.path}: warning: {doubt}")
        if self.arguments.format != "text":
            from iga_deps.cli.lint_formats import kernel_json

            file, style = self.settings.name(path), self.arguments.format
            outcome.kernels.append(kernel_json(kernel, file, unseen, diagnostics, style))
        elif _is_expanded(kernel):
            outcome.text += map(_with_obstacle, render(diagnostics, self.colour), leaders)
        elif diagnostics:
            outcome.text += render(diagnostics, self.colour)
        failing = ("error", "warning") if is_strict else ("error",)
        if any(each.severity in failing for each in diagnostics):
            outcome.status = FOUND
        return outcome


def _is_expanded(kernel: Kernel) -> bool:
    """Whether the preprocessor has made its text."""
    return kernel.source is not None and kernel.source.written is not kernel.source


def _with_obstacle(snippet: str, diagnostic: Diagnostic) -> str:
    from iga_deps.api.fixes import obstacle

    margin = snippet.splitlines()[-1].partition("= ")[0]
    note = obstacle(diagnostic)
    return f"{snippet}{margin}= note: {printable(note)}\n" if note else snippet
