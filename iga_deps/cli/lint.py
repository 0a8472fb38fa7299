"""`iga-deps lint`."""

import argparse
import sys
from collections import Counter

from iga_deps.cli.arguments import (
    add_drop_ir_option,
    add_exclude_option,
    add_format,
    add_jobs_option,
    add_move_option,
    add_paths,
    add_rule_options,
    add_selection,
    add_switch,
    add_target_options,
)
from iga_deps.cli.console import emit, report, wants_colour
from iga_deps.cli.files import STDIN, Inputs
from iga_deps.cli.jobs import run_jobs
from iga_deps.cli.lint_job import LintJob, Outcome
from iga_deps.cli.settings import Settings
from iga_deps.errors import IgaDepsError, counted, printable
from iga_deps.linter.blind_spots import describe_blind_spots
from iga_deps.linter.rules import chosen_rules

USAGE = "[options] PATH..."
EXAMPLE = """\
examples:
  iga-deps lint kernels/ libkernels.so
  iga-deps lint --fix -p xe2 kernel.asm"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser, "assembly, binaries, folders, or - for standard input")
    add_rule_options(parser)
    add_selection(parser)
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--fix", action="store_true", help="repair in place, with few edits")
    group.add_argument("--diff", action="store_true", help="print what --fix would change")
    add_move_option(parser)
    add_switch(parser, "--fresh", "for --fix, the same as --move")
    add_drop_ir_option(parser)
    add_exclude_option(parser)
    add_format(parser, ["text", "json", "sarif", "github"])
    add_jobs_option(parser)
    add_target_options(parser)


def run(arguments: argparse.Namespace) -> int:
    settings = Settings(arguments)
    # A misspelt rule is reported here once, and not for each file.
    rules = chosen_rules(arguments.select or [], arguments.ignore or [])
    has_platform = arguments.platform is not None
    inputs = Inputs(arguments.paths, settings.exclusions, binaries=True, dumps=has_platform)
    if arguments.dump_config:
        from iga_deps.cli.dump_config import dump_config

        return dump_config(settings, list(inputs.files))
    # Where standard output carries text to be saved or applied, the report makes way.
    uses_stderr = arguments.diff or (arguments.fix and STDIN in inputs.files)
    if uses_stderr and arguments.format != "text":
        raise IgaDepsError(
            f"--format {arguments.format} and the repaired text cannot share standard output"
        )
    job = LintJob(settings, arguments, wants_colour(sys.stderr if uses_stderr else sys.stdout))
    total = Outcome()
    for error in inputs.failures:
        _take(total, Outcome().failed(error, error.path or ""), uses_stderr)
    for outcome in run_jobs(job, list(inputs.files), arguments.jobs):
        _take(total, outcome, uses_stderr)
    if arguments.format == "text":
        summary = _summary(total.counts, arguments.diff, "blind-spot" in rules)
        _show("\n".join([*summary, *_skipped(inputs)]), uses_stderr)
    else:
        from iga_deps.cli.lint_formats import emit_report

        emit_report(arguments.format, total.kernels, total.failures)
        for line in _skipped(inputs):
            report(line)
    return total.status


def _show(text: str, uses_stderr: bool) -> None:
    if uses_stderr:
        print(text, file=sys.stderr)
    else:
        emit(text + "\n")


def _take(total: Outcome, outcome: Outcome, uses_stderr: bool) -> None:
    """Prints what can be printed at once, and adds the rest to the total."""
    for message in outcome.messages:
        report(message)
    if outcome.text:
        _show("\n".join(outcome.text), uses_stderr)
    emit(outcome.product)
    total.status = max(total.status, outcome.status)
    total.counts.update(outcome.counts)
    total.kernels += outcome.kernels
    total.failures += outcome.failures


def _summary(counts: Counter[str], is_diff: bool, has_named_blind_spots: bool) -> list[str]:
    found = [counted(counts[kind], kind) for kind in ("error", "warning", "note") if counts[kind]]
    checked = (
        f"{counted(counts['kernels'], 'kernel')} ({counted(counts['instructions'], 'instruction')})"
    )
    lines = []
    if counts["kernels"] or not counts["failed"]:
        lines.append(f"Checked {checked}: {', '.join(found) or 'no errors'}.")
    if counts["edited"]:
        lines.append(
            f"{'Would repair' if is_diff else 'Repaired'} {counted(counts['edited'], 'file')}."
        )
    if counts["failed"]:
        lines.append(f"Could not check {counted(counts['failed'], 'path')}.")
    if unseen := describe_blind_spots(counts):
        advice = "" if has_named_blind_spots else " `--select blind-spot` names each."
        lines.append(f"Could not see: {unseen}.{advice}")
    return lines


def _skipped(inputs: Inputs) -> list[str]:
    lines = []
    if inputs.skipped:
        files, first = counted(len(inputs.skipped), "file"), printable(inputs.skipped[0])
        lines.append(
            f"Skipped {files} that may be raw code, such as {first}; -p NAME has them checked."
        )
    if inputs.libraries:
        files = counted(len(inputs.libraries), "host library", "host libraries")
        first = printable(inputs.libraries[0])
        lines.append(f"Skipped {files}, such as {first}; a library is checked only if it is named.")
    return lines
