"""`iga-deps run`."""

import argparse
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

# Starting a thread for each core takes longer than most launches, and no matrix here is large.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

from iga_deps.api.run_reports import Run, describe_mismatch
from iga_deps.api.running import (
    DEFAULT_MAX_STEPS,
    Launch,
    LocalMemory,
    RunOptions,
    copied,
    launched,
    load_numpy,
    read_launch,
)
from iga_deps.cli.arguments import add_format, add_selection, add_settings, count
from iga_deps.cli.console import FINE, FOUND, emit, emit_json, is_terminal, report, wants_colour
from iga_deps.cli.files import STDIN
from iga_deps.cli.outputs import InputFiles, write_output
from iga_deps.cli.settings import Settings
from iga_deps.errors import IgaDepsError, printable
from iga_deps.kernel.kernel import Kernel

USAGE = "[options] PROGRAM [LAUNCH.npz]"
EXAMPLE = """example:
  iga-deps run saxpy.zebin --global 120 --local 24 \\
      --arg f32:2.5 --arg x.npy --arg y.npy --arg i32:111 -o good.npz
  iga-deps run edited.zebin good.npz"""

_QUIET_SECONDS = 1.0
_TYPED = re.compile(r"(?P<type>[iu]8|[iuf](?:16|32|64))(?::(?P<values>.*)|\[(?P<length>\d+)\])")
_WRONG_RESULT = "wrong-result"


def sizes(text: str) -> list[int]:
    return [count(part.strip()) for part in re.split("[,x]", text)]


def tolerance(text: str) -> float:
    if not float(text) >= 0:
        raise argparse.ArgumentTypeError("expected a number from 0 up")
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("program", metavar="PROGRAM", help="a zebin, or a file that holds some")
    parser.add_argument(
        "launch", metavar="LAUNCH", nargs="?", help="sizes, arguments and expected results"
    )
    add_selection(parser)
    parser.add_argument(
        "--code", metavar="FILE.asm", help="run this text in place of the kernel's own code"
    )
    group = parser.add_argument_group("launch")
    for name, what in (("global", "work-items in all"), ("local", "work-items in a group")):
        group.add_argument(
            f"--{name}", dest=f"{name}_size", metavar="X[,Y[,Z]]", type=sizes, help=f"the {what}"
        )
    group.add_argument(
        "--arg",
        metavar="VALUE",
        action="append",
        default=[],
        help="the next argument: a buffer as FILE.npy, or of zeros as f32[256]; a value as i32:7"
        " or f32:1,2,3,4; local memory as local:BYTES",
    )
    for name, what in (("rtol", "relative"), ("atol", "absolute")):
        text = f"the {what} tolerance for buffers of floats (default: the launch's, or 0)"
        group.add_argument(f"--{name}", metavar="X", type=tolerance, help=text)
    parser.add_argument(
        "-o", "--output", metavar="OUT.npz", help="write the launch, expecting these results"
    )
    parser.add_argument(
        "--seed", metavar="N", type=int, default=0, help="of the junk in unwritten registers"
    )
    parser.add_argument(
        "--max-steps",
        metavar="N",
        type=count,
        default=DEFAULT_MAX_STEPS,
        help=f"the instructions that one thread may execute (default: {DEFAULT_MAX_STEPS:,})",
    )
    add_format(parser, ["text", "json", "sarif", "github"])
    add_settings(parser)


def run(arguments: argparse.Namespace) -> int:
    settings, path, output = Settings(arguments), arguments.program, arguments.output
    launch = _launch(arguments)
    if output == STDIN:
        raise IgaDepsError("the report goes to standard output, so -o needs the name of a file")
    if output is not None:
        inputs = [path, *arguments.arg, *filter(None, [arguments.launch, arguments.code])]
        InputFiles(inputs).is_replaced_by(output, arguments.launch)
    program = settings.read(path), settings.name(path), settings.request(path)
    code = None if arguments.code is None else _only_kernel(settings, arguments.code)
    own = copied(launch) if output else launch
    with _progress() as progress:
        options = RunOptions(seed=arguments.seed, max_steps=arguments.max_steps, progress=progress)
        result = launched(*program, own, arguments.member, options, code)
    for warning in result.warnings:
        report(f"{arguments.launch or 'iga-deps'}: warning: {warning}")
    if arguments.format == "text":
        _show(result, arguments.launch, len(launch.expected))
    else:
        _emit(result, settings.name(arguments.code or path), arguments.format)
    if output is not None and result.diagnostics:
        report(f"{output}: note: not written, since the results of this run cannot be trusted")
    elif output is not None and result.launch is not None:
        write_output(output, result.launch.to_bytes(launch.arguments))
    return FOUND if result.failed else FINE


def _only_kernel(settings: Settings, path: str) -> Kernel:
    kernel, *others = settings.load(path)
    if others:
        raise IgaDepsError("--code takes one kernel, and this holds several", path)
    return kernel


def _launch(arguments: argparse.Namespace) -> Launch:
    """The options take the place of what a launch file says."""
    if arguments.launch is None:
        if arguments.global_size is None:
            raise IgaDepsError("name a launch file, or give --global, --local and each --arg")
        launch = Launch(None, None, [_argument(text) for text in arguments.arg])
    elif arguments.arg:
        raise IgaDepsError("the launch file has the arguments, so --arg cannot be given too")
    else:
        launch = read_launch(arguments.launch)
    keys = ("global_size", "local_size", "kernel", "rtol", "atol")
    given = {key: getattr(arguments, key) for key in keys}
    return launch._replace(**{key: value for key, value in given.items() if value is not None})


def _argument(text: str) -> Any:
    kind, _, size = text.partition(":")
    if kind == "local" and size.isdecimal():
        return LocalMemory(int(size))
    if typed := _TYPED.fullmatch(text):
        dtype = np.dtype(f"{typed['type'][0]}{int(typed['type'][1:]) // 8}")
        try:
            if typed["length"]:
                return np.zeros(int(typed["length"]), dtype)
            parts = typed["values"].split(",")
            numbers = [float(part) if dtype.kind == "f" else int(part, 0) for part in parts]
            with np.errstate(over="raise"):
                values = np.array(numbers, dtype)
        except (ValueError, OverflowError, FloatingPointError):
            raise IgaDepsError(f"--arg {text}: this does not fit the type {dtype}") from None
        return values[0] if len(values) == 1 else values.tobytes()
    if not text.lower().endswith(".npy"):
        raise IgaDepsError(
            f"--arg {text}: expected FILE.npy, a value with its type such as i32:7 or f32:2.5,"
            " zeros such as f32[256], or local:BYTES"
        )
    array = load_numpy(text)
    if not isinstance(array, np.ndarray):
        raise IgaDepsError("this holds several arrays, and an argument is one", text)
    return array


@contextmanager
def _progress() -> Iterator[Callable[[int, int, int], None] | None]:
    """On a terminal, a bar shows once a run turns out to be long."""
    deadline = time.monotonic() + _QUIET_SECONDS
    bars: list[Any] = []

    def update(ended: int, total: int, instructions: int) -> None:
        if time.monotonic() < deadline:
            return
        if not bars:
            from rich.console import Console
            from rich.progress import Progress

            bars.append(stack.enter_context(Progress(console=Console(stderr=True), transient=True)))
            bars[0].add_task("")
        text = f"{ended:,} of {total:,} threads, {instructions:,} instructions"
        bars[0].update(bars[0].task_ids[0], description=text, completed=ended, total=total)

    with ExitStack() as stack:
        yield update if is_terminal(sys.stderr) else None


def _show(result: Run, launch: str | None, expectations: int) -> None:
    lines = []
    if result.diagnostics:
        from iga_deps.linter.messages.snippets import render

        lines += render(result.diagnostics, wants_colour(sys.stdout))
    for mismatch in result.mismatches:
        lines.append(printable(f"{launch}: error: {describe_mismatch(mismatch)} [{_WRONG_RESULT}]"))
    is_confirmed = expectations and not result.failed
    lines.append(
        f"{result.summary()}{', and the results are as expected' if is_confirmed else ''}."
    )
    emit("\n".join(lines) + "\n")


def _emit(result: Run, file: str, style: str) -> None:
    """The report of `lint`, with the thread of each diagnostic, and what only a run has."""
    from iga_deps.cli.lint_formats import emit_report, kernel_json

    kernels = []
    for kernel in dict.fromkeys([result.kernel, *(d.place.kernel for d in result.diagnostics)]):
        own = [each for each in result.diagnostics if each.place.kernel is kernel]
        kernels.append(kernel_json(kernel, file, {}, own, style))
        for diagnostic, entry in zip(own, kernels[-1]["diagnostics"], strict=True):
            entry["thread"] = result.thread_of(diagnostic)._asdict()
    messages = [describe_mismatch(each) for each in result.mismatches]
    if style != "json":
        place = {"path": result.kernel.path, "file": file, "line": None, "column": None}
        emit_report(style, kernels, [place | {"message": message} for message in messages])
        return
    mismatches = [
        each._asdict() | {"found": str(each.found), "expected": str(each.expected), "message": text}
        for each, text in zip(result.mismatches, messages, strict=True)
    ]
    totals = {"threads": result.threads, "executed": result.instructions}
    emit_json(
        kernels=kernels, failures=[], mismatches=mismatches, complete=result.is_complete, **totals
    )
