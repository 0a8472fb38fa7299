"""The command line of the benchmark driver. docs/benchmarks.md is its manual."""

import argparse
import shlex
import sys
from collections.abc import Iterator
from copy import copy
from functools import partial
from pathlib import Path

import baseline
from iga_deps import IgaDepsError
from iga_deps.cli.arguments import count
from iga_deps.cli.main import version
from measure import add_growth, measure
from problems import OPTIONS, Problem, expand
from rows import COLUMNS, TEMPLATES, own_name, print_rows
from samples import checked_sample

_BATCHES = Path(__file__).parent / "batches"
_DESCRIPTORS = (
    "FILE.asm, FOLDER, bundled[:PATTERN], all:FOLDER (one row for all of it),"
    " large:FOLDER (its kernels of over 30,000 instructions), gemm:m32n16k256[u2],"
    " reorder:16x16, shape:NAME:SIZE, or run:NAME:ITEMS and run:all:ITEMS (`run` beside Oclgrind)"
)


def _values(choices: list[str] | None, text: str) -> list[str]:
    values = text.split(",")
    if choices is not None and not set(values) <= set(choices):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(choices)}")
    return values


def _columns(text: str) -> list[str]:
    columns = ",".join(TEMPLATES.get(name, name) for name in text.split(",")).split(",")
    _values([*COLUMNS], ",".join(map(own_name, columns)))
    return columns


def _problem_parser() -> argparse.ArgumentParser:
    """What a line of a batch file may hold."""
    parser = argparse.ArgumentParser(prog="python benchmarks", add_help=False)
    parser.add_argument("problems", metavar="PROBLEM", nargs="*", help=_DESCRIPTORS)
    for name, option in OPTIONS.items():
        choices = f": {', '.join(option.choices)}" if option.choices else ""
        parser.add_argument(
            f"--{name}",
            metavar="A,B",
            type=partial(_values, option.choices),
            default=[option.default],
            help=f"{option.help}{choices} (default: {option.default})",
        )
    return parser


def _parser() -> argparse.ArgumentParser:
    legend = [f"  {name:<13} {text}" for name, (text, _) in COLUMNS.items()]
    parser = argparse.ArgumentParser(
        prog="python benchmarks",
        parents=[_problem_parser()],
        epilog="\n".join(["columns:", *legend]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--batch", action="append", default=[], help="a file of problems, or a name in batches/")
    add(
        "--mode",
        choices=["all", "model", "time", "alone"],
        default="all",
        help="after the check: the model's figures, times, both, or times without iga64",
    )
    add("--repeat", type=count, default=3, help="report the best of so many times (default: 3)")
    add("--template", type=_columns, default="default", help=f"columns, or {', '.join(TEMPLATES)}")
    add("--format", choices=["table", "csv", "json"], default="table")
    add("--baseline", metavar="FILE", help="fail if syncs or cycles are worse than there")
    add("--save-baseline", metavar="FILE", help="record syncs and cycles")
    add("--chart", metavar="FILE", help="draw the rows, as .svg or .png (needs matplotlib)")
    return parser


def _problems(arguments: argparse.Namespace) -> Iterator[Problem]:
    """On a line of a batch file, the command's own options are the defaults."""
    if not arguments.problems and not arguments.batch:
        arguments.problems = ["bundled"]
    yield from expand(arguments)
    for name in arguments.batch:
        path = Path(name) if Path(name).exists() else _BATCHES / f"{name}.txt"
        for line in path.read_text(encoding="utf-8-sig").splitlines():
            if words := shlex.split(line, comments=True):
                yield from expand(_problem_parser().parse_args(words, copy(arguments)))


def _run(arguments: argparse.Namespace) -> int:
    checked_sample.cache_clear()
    problems = list(_problems(arguments))
    print(f"{version()}, Python {sys.version.split()[0]}", file=sys.stderr)
    rows = [measure(problem, arguments.mode, arguments.repeat) for problem in problems]
    add_growth(rows)
    print_rows(rows, arguments.template, arguments.format)
    faults = [f"{row['case']}: {row['reason']}" for row in rows if row["status"] == "FAILED"]
    if arguments.baseline:
        faults += baseline.regressions(rows, arguments.baseline)
    if arguments.save_baseline and not faults:
        baseline.save(rows, arguments.save_baseline)
    if arguments.chart:
        from chart import draw

        draw(rows, arguments.chart)
    for fault in faults:
        print(f"FAILED {fault}", file=sys.stderr)
    return 1 if faults else 0


def main(words: list[str]) -> int:
    try:
        return _run(_parser().parse_intermixed_args(words))
    except (IgaDepsError, OSError) as error:
        print(f"benchmarks: error: {error}", file=sys.stderr)
        return 2
