"""`iga-deps lint`."""

import argparse
import sys
from collections import Counter
from typing import Any, NamedTuple

from iga_deps.api.linting import fix
from iga_deps.api.options import FIX_KEYS
from iga_deps.cli.arguments import (
    add_format,
    add_jobs_option,
    add_paths,
    add_rule_options,
    add_switch,
    add_target_options,
)
from iga_deps.cli.console import BAD_INPUT, FINE, FOUND, emit, report, wants_colour
from iga_deps.cli.files import STDIN, Inputs, write_file
from iga_deps.cli.jobs import run_jobs
from iga_deps.cli.settings import Settings
from iga_deps.deps.subject import Subject
from iga_deps.errors import IgaDepsError, counted, printable
from iga_deps.hardware.checks import platform_doubt
from iga_deps.kernel.kernel import Kernel
from iga_deps.linter.blind_spots import blind_spots, describe_blind_spots
from iga_deps.linter.diagnostic import Diagnostic, diagnose
from iga_deps.linter.messages.snippets import render
from iga_deps.linter.rules import chosen_rules

USAGE = "[options] PATH..."
_Checked = tuple[Subject, list[Diagnostic]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser, "text, binaries, folders, or - for standard input")
    add_rule_options(parser)
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--fix", action="store_true", help="repair in place, with few edits")
    group.add_argument("--diff", action="store_true", help="print what --fix would change")
    add_switch(parser, "--fresh", "let --fix move the offsets that a container records")
    parser.add_argument("--exclude", metavar="PATTERN", action="append", help="skip these files")
    add_format(parser, ["text", "json", "sarif", "github"])
    add_jobs_option(parser)
    add_target_options(parser)


class _Outcome(NamedTuple):
    """What one file gave. It crosses processes, so it holds only plain values."""

    status: int
    counts: Counter[str]
    text: list[str]  # the diagnostics, if the format is text
    kernels: list[dict[str, Any]]  # or else these
    failures: list[dict[str, Any]]
    messages: list[str]
    product: list[bytes]  # a diff, or what standard input becomes


def run(arguments: argparse.Namespace) -> int:
    settings = Settings(arguments)
    chosen_rules(arguments.select or [], arguments.ignore or [])  # one message, not one a file
    inputs = Inputs(arguments.paths, settings.exclusions, True)
    if arguments.dump_config:
        from iga_deps.cli.dump_config import dump_config

        return dump_config(settings, list(inputs.files))
    # Where standard output carries text to be saved or applied, the report makes way.
    yields = arguments.diff or (arguments.fix and STDIN in inputs.files)
    if yields and arguments.format != "text":
        raise IgaDepsError(
            f"--format {arguments.format} and the repaired text cannot share standard output"
        )
    job = _Job(settings, arguments, wants_colour(sys.stderr if yields else sys.stdout))
    failed = [_failure(error, error.path or "") for error in inputs.failures]
    total = _Outcome(FINE, Counter(), [], [], [], [], [])
    for outcomes in (failed, run_jobs(job, list(inputs.files), arguments.jobs)):
        for outcome in outcomes:
            total = _take(total, outcome, yields)
    if arguments.format == "text":
        _show(_summary(total.counts, arguments.diff), yields)
    else:
        from iga_deps.cli.lint_formats import emit_report

        emit_report(arguments.format, total.kernels, total.failures)
    return total.status


def _show(text: str, yields: bool) -> None:
    if yields:
        print(text, file=sys.stderr)
    else:
        emit(text + "\n")


def _take(total: _Outcome, outcome: _Outcome, yields: bool) -> _Outcome:
    for message in outcome.messages:
        report(message)
    if outcome.text:
        _show("\n".join(outcome.text), yields)
    emit(b"".join(outcome.product))
    total.counts.update(outcome.counts)
    total.kernels.extend(outcome.kernels)
    total.failures.extend(outcome.failures)
    return total._replace(status=max(total.status, outcome.status))


def _failure(error: IgaDepsError, path: str) -> _Outcome:
    error.path = error.path or path
    failures = [
        {"path": each.path, "line": each.line, "column": each.column, "message": each.message}
        for each in (error, *error.others)
    ]
    return _Outcome(BAD_INPUT, Counter(failed=1), [], [], failures, [error.render()], [])


def _summary(counts: Counter[str], is_diff: bool) -> str:
    found = [counted(counts[kind], kind) for kind in ("error", "warning", "note") if counts[kind]]
    checked = (
        f"{counted(counts['kernels'], 'kernel')} ({counted(counts['instructions'], 'instruction')})"
    )
    lines = [f"Checked {checked}: {', '.join(found) or 'no errors'}."]
    if counts["edited"]:
        lines.append(
            f"{'Would repair' if is_diff else 'Repaired'} {counted(counts['edited'], 'file')}."
        )
    if counts["failed"]:
        lines.append(f"Could not check {counted(counts['failed'], 'path')}.")
    if unseen := describe_blind_spots(counts):
        lines.append(f"Could not see: {unseen}.")
    return "\n".join(lines)


class _Job:
    def __init__(self, settings: Settings, arguments: argparse.Namespace, colour: bool) -> None:
        self.settings = settings
        self.arguments = arguments
        self.colour = colour

    def __call__(self, path: str) -> _Outcome:
        outcome = _Outcome(FINE, Counter(), [], [], [], [], [])
        try:
            statuses = self._check_file(path, outcome)
        except IgaDepsError as error:
            return _failure(error, self.settings.name(path))
        return outcome._replace(status=max(statuses, default=FINE))

    def _check_file(self, path: str, outcome: _Outcome) -> list[int]:
        data, name = self.settings.read(path), self.settings.name(path)
        if path == STDIN and self.settings.excludes(path):
            outcome.product.append(data if self.arguments.fix else b"")
            return []
        kernels = self.settings.kernels_in(data, name)
        repairs = self.arguments.fix or self.arguments.diff
        if repairs and not kernels[0].is_binary:
            subject, diagnostics, repaired = self._fix(path, kernels[0])
            self._deliver(path, data, repaired, outcome)
            return [self._describe(path, subject, diagnostics, outcome)]
        checked = (self._lint(path, each) for each in kernels)
        if repairs:
            return self._fix_program(path, data, list(checked), outcome)
        return [self._describe(path, *each, outcome) for each in checked]

    def _fix_program(
        self, path: str, data: bytes, checked: list[_Checked], outcome: _Outcome
    ) -> list[int]:
        """If the program cannot be written, its findings are still shown."""
        from iga_deps.api.patching import Program

        settings, name = self.settings, self.settings.name(path)
        repaired, status = data, FINE
        if any(each.severity != "note" for _, found in checked for each in found):
            try:
                program = Program(data, name, settings.request(path))
                fixes = (fix(k, **settings.choices(path, k, FIX_KEYS)) for k in program.kernels)
                repaired, notes, _ = program.rewritten(each.edits for each in fixes if each.changed)
                outcome.messages.extend(f"{name}: note: {note}" for note in notes)
            except IgaDepsError as error:
                refusal = _failure(error, name)
                outcome.messages.extend(refusal.messages)
                outcome.failures.extend(refusal.failures)
                status = refusal.status
        if repaired != data:
            checked = [self._lint(path, each) for each in settings.kernels_in(repaired, name)]
        if not self.arguments.diff:
            self._deliver(path, data, repaired, outcome)
        elif repaired != data:
            outcome.counts["edited"] += 1
            outcome.messages.append(f"{name}: note: --fix would change this binary")
        return [status, *(self._describe(path, *each, outcome) for each in checked)]

    def _lint(self, path: str, kernel: Kernel) -> _Checked:
        choices = self.settings.choices(path, kernel, FIX_KEYS)
        subject = Subject(kernel, choices["fragment"])
        rules = chosen_rules(choices["select"], choices["ignore"])
        return subject, diagnose(subject, choices["strict"], rules)

    def _fix(self, path: str, kernel: Kernel) -> tuple[Subject, list[Diagnostic], bytes]:
        choices = self.settings.choices(path, kernel, FIX_KEYS)
        if not _is_expanded(kernel):
            repair = fix(kernel, **choices)
            return repair.subject, repair.remaining, repair.data
        from iga_deps.api.fixes import fix_through_macros

        repaired = fix_through_macros(kernel, **choices)
        assert repaired.source is not None
        return *self._lint(path, repaired), repaired.source.written.original()

    def _deliver(self, path: str, original: bytes, data: bytes, outcome: _Outcome) -> None:
        outcome.counts["edited"] += data != original
        if self.arguments.diff:
            from iga_deps.cli.diffs import unified_diff

            outcome.product.append(unified_diff(self.settings.name(path), original, data))
        elif path == STDIN:
            outcome.product.append(data)
        elif data != original:
            write_file(path, data)

    def _describe(
        self, path: str, subject: Subject, diagnostics: list[Diagnostic], outcome: _Outcome
    ) -> int:
        """Adds a kernel to the outcome, and gives its status."""
        kernel = subject.kernel
        unseen = blind_spots(subject)
        leaders = [each for each in diagnostics if each.cause is None]
        outcome.counts.update(unseen, kernels=1, instructions=len(kernel))
        outcome.counts.update(each.severity for each in leaders)
        if doubt := platform_doubt(kernel.instructions, kernel.target):
            outcome.messages.append(f"{kernel.path}: warning: {doubt}")
        if self.arguments.format == "text":
            snippets = render(diagnostics, self.colour)
            outcome.text.extend(
                map(_with_obstacle, snippets, leaders) if _is_expanded(kernel) else snippets
            )
        else:
            from iga_deps.cli.lint_formats import kernel_json

            outcome.kernels.append(kernel_json(kernel, unseen, diagnostics, self.arguments.format))
        is_strict = self.settings.choices(path, kernel, ("strict",))["strict"]
        failing = ("error", "warning") if is_strict else ("error",)
        failed = any(each.severity in failing for each in diagnostics)
        return FOUND if failed or outcome.counts["edited"] else FINE


def _is_expanded(kernel: Kernel) -> bool:
    return kernel.source is not None and kernel.source.written is not kernel.source


def _with_obstacle(snippet: str, diagnostic: Diagnostic) -> str:
    from iga_deps.api.fixes import obstacle

    margin = snippet.splitlines()[-1].partition("= ")[0]
    note = obstacle(diagnostic)
    return f"{snippet}{margin}= note: {printable(note)}\n" if note else snippet
