"""`iga-deps lint`."""

import argparse
import sys
from collections import Counter
from typing import Any, NamedTuple

from iga_deps.api.linting import fix
from iga_deps.cli.arguments import add_jobs_option, add_list, add_switch, add_target_options
from iga_deps.cli.console import BAD_INPUT, FINE, FOUND, emit, report, wants_colour
from iga_deps.cli.files import STDIN, Inputs, write_file
from iga_deps.cli.jobs import failure_json, run_jobs
from iga_deps.cli.settings import Settings
from iga_deps.errors import IgaDepsError, counted
from iga_deps.hardware.checks import platform_doubt
from iga_deps.kernel.kernel import Kernel
from iga_deps.linter.blind_spots import blind_spots
from iga_deps.linter.diagnostic import Diagnostic, chosen_rules, diagnose
from iga_deps.linter.snippets import render
from iga_deps.linter.subject import Subject

USAGE = "[options] PATH..."
_KEYS = ("strict", "select", "ignore", "fragment", "fresh")
_BLIND_SPOTS = {
    "indirect_accesses": ("indirect access", "indirect accesses"),
    "unknown_lengths": ("unknown length", "unknown lengths"),
    "unseen_callees": ("unseen callee", "unseen callees"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="+", help="text, binaries, folders, or -")
    add_switch(parser, "--strict", "also report the strict level, and fail on any warning")
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--fix", action="store_true", help="repair text in place, with few edits")
    group.add_argument("--diff", action="store_true", help="print what --fix would change")
    add_list(parser, "--select", "RULE", "only these rules; `default` and `all` are groups")
    add_list(parser, "--ignore", "RULE", "not these rules")
    parser.add_argument("--exclude", metavar="PATTERN", action="append", help="skip these files")
    parser.add_argument("--format", choices=["text", "json", "sarif", "github"], default="text")
    add_switch(parser, "--fragment", "any jump may later lead to unknown code")
    add_switch(parser, "--fresh", "let --fix move the offsets that a container records")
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
    return _Outcome(
        BAD_INPUT, Counter(failed=1), [], [], [failure_json(error, path)], [error.render()], []
    )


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
    unseen = [counted(counts[key], *nouns) for key, nouns in _BLIND_SPOTS.items() if counts[key]]
    if unseen:
        lines.append(f"Could not see: {', '.join(unseen)}.")
    return "\n".join(lines)


class _Job:
    def __init__(self, settings: Settings, arguments: argparse.Namespace, colour: bool) -> None:
        self.settings = settings
        self.arguments = arguments
        self.colour = colour

    def __call__(self, path: str) -> _Outcome:
        outcome = _Outcome(FINE, Counter(), [], [], [], [], [])
        try:
            statuses = [self._check(path, kernel, outcome) for kernel in self.settings.load(path)]
        except IgaDepsError as error:
            return _failure(error, path)
        return outcome._replace(status=max(statuses, default=FINE))

    def _check(self, path: str, kernel: Kernel, outcome: _Outcome) -> int:
        choices = self.settings.choices(path, kernel, _KEYS)
        if (self.arguments.fix or self.arguments.diff) and not kernel.is_binary:
            repair = fix(kernel, **choices)
            self._deliver(path, kernel, repair.data, outcome)
            subject, diagnostics = repair.subject, repair.remaining
        else:
            subject = Subject(kernel, choices["fragment"])
            rules = chosen_rules(choices["select"], choices["ignore"])
            diagnostics = diagnose(subject, choices["strict"], rules)
        self._describe(subject, diagnostics, outcome)
        failing = ("error", "warning") if choices["strict"] else ("error",)
        failed = any(each.severity in failing for each in diagnostics)
        return FOUND if failed or outcome.counts["edited"] else FINE

    def _deliver(self, path: str, kernel: Kernel, data: bytes, outcome: _Outcome) -> None:
        assert kernel.source is not None
        original = kernel.source.original()
        outcome.counts["edited"] += data != original
        if self.arguments.diff:
            from iga_deps.cli.diffs import unified_diff

            outcome.product.append(unified_diff(kernel.path, original, data))
        elif path == STDIN:
            outcome.product.append(data)
        elif data != original:
            write_file(path, data)

    def _describe(self, subject: Subject, diagnostics: list[Diagnostic], outcome: _Outcome) -> None:
        kernel = subject.kernel
        unseen = blind_spots(subject)
        outcome.counts.update(unseen, kernels=1, instructions=len(kernel))
        outcome.counts.update(each.severity for each in diagnostics if each.cause is None)
        if doubt := platform_doubt(kernel.instructions, kernel.target):
            outcome.messages.append(f"{kernel.path}: warning: {doubt}")
        if self.arguments.format == "text":
            outcome.text.extend(render(diagnostics, self.colour))
            return
        outcome.kernels.append(
            {
                "path": kernel.path,
                "name": kernel.name,
                "platform": kernel.target.name,
                "instructions": len(kernel),
                **unseen,
                "diagnostics": [each.as_json() for each in diagnostics],
            }
        )
