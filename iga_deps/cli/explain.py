"""`iga-deps explain`."""

import argparse
import os
import re
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from iga_deps import reports
from iga_deps.api.loading import is_machine_code, read_file
from iga_deps.api.reporting import explain
from iga_deps.cli.arguments import add_report_options, add_target_options, count, number
from iga_deps.cli.console import FINE, emit, emit_kernels
from iga_deps.cli.each_kernel import Report, reports_on
from iga_deps.cli.files import STDIN
from iga_deps.cli.settings import Settings
from iga_deps.errors import IgaDepsError
from iga_deps.kernel.kernel import Kernel
from iga_deps.names import listed, short_name
from iga_deps.reports.explanation import Explanation
from iga_deps.reports.listing import as_text
from iga_deps.reports.listing_json import as_json_text
from iga_deps.reports.loops import Loop
from iga_deps.reports.samples import names_for
from iga_deps.reports.unitrace import Profile, parse_profile

if TYPE_CHECKING:
    from iga_deps.api.running import Run

USAGE = "[options] FILE"
EXAMPLE = """\
examples:
  iga-deps explain kernel.asm --summary
  iga-deps explain edited.asm --against kernel.asm --loop 120
  iga-deps explain program.zebin --launch good.npz --summary"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_report_options(parser, ["text", "json", "html"])
    parser.add_argument("--summary", action="store_true", help="leave out the listing")
    parser.add_argument(
        "--loop",
        metavar="LINE",
        help="only the innermost loop around this line, or around an offset such as 0x1a0",
    )
    parser.add_argument(
        "--line",
        metavar="N",
        type=count,
        action="append",
        default=[],
        help="only the instruction on this line, with all that it waits for; may repeat",
    )
    parser.add_argument(
        "--pc",
        metavar="OFFSET",
        type=number,
        action="append",
        default=[],
        help="like --line, for the instruction at a byte offset such as 0x1a0",
    )
    parser.add_argument(
        "--against", metavar="OLD", help="compare with OLD, the same kernel before an edit"
    )
    parser.add_argument(
        "--profile",
        metavar="FILE",
        help="rank waits and loops by the samples of `unitrace --stall-sampling`",
    )
    parser.add_argument(
        "--profile-kernel", metavar="NAME", help="the kernel's name in the profile, if it differs"
    )
    parser.add_argument(
        "--launch",
        metavar="FILE",
        help="run the program with this launch file of `iga-deps run`, and time the path it takes",
    )
    parser.add_argument(
        "--thread",
        metavar="N",
        type=number,
        help="with --launch, the thread to follow (default: 0)",
    )
    parser.add_argument(
        "--program",
        metavar="ZEBIN",
        help="with --launch on a text, the program in which it takes the kernel's place",
    )
    add_target_options(parser)


def run(arguments: argparse.Namespace) -> int:
    settings = Settings(arguments)
    if arguments.dump_config:
        from iga_deps.cli.dump_config import dump_config

        return dump_config(settings, [arguments.path])
    _check_options(arguments)
    if _treats_kernels_apart(arguments):
        reports = reports_on(settings, arguments, partial(_report, arguments))
        _emit_texts([each.text for each in reports], arguments.format)
        return FINE
    real = _traced(settings, arguments, arguments.path, arguments.kernel)
    kernels = settings.load_named(arguments.path, real.kernel.name if real else arguments.kernel)
    if len(kernels) > 1 and (arguments.pc or arguments.loop):
        names = listed([kernel.name for kernel in kernels])
        raise IgaDepsError(f"an offset needs --kernel, one of {names}", arguments.path)
    explanations = _explained(kernels, settings, arguments, real)
    selections = [_selection(each, arguments) for each in explanations]
    loop = None if arguments.loop is None else _loop(explanations[0], arguments.loop)
    if arguments.format == "html":
        emit(_page(explanations, selections, loop))
        return FINE
    written = as_json_text if arguments.format == "json" else as_text
    pairs = zip(explanations, selections, strict=True)
    _emit_texts([written(*pair, loop, arguments.summary) for pair in pairs], arguments.format)
    return FINE


def _treats_kernels_apart(arguments: argparse.Namespace) -> bool:
    """Then the kernels of a library need not all be held at once."""
    others = ("line", "pc", "loop", "launch", "against", "profile", "profile_kernel")
    is_plain = all(getattr(arguments, name) in (None, []) for name in others)
    return is_plain and arguments.format != "html"


def _report(arguments: argparse.Namespace, kernel: Kernel) -> Report:
    written = as_json_text if arguments.format == "json" else as_text
    return Report(written(explain(kernel), None, None, arguments.summary))


def _emit_texts(texts: list[str], style: str) -> None:
    if style == "json":
        emit_kernels(texts)
    else:
        emit("\n\n".join(texts) + "\n")


def _check_options(arguments: argparse.Namespace) -> None:
    if (arguments.line or arguments.pc) and (arguments.summary or arguments.loop):
        raise IgaDepsError("--line and --pc go with neither --summary nor --loop")
    if arguments.summary and arguments.format == "html":
        raise IgaDepsError("a page always has its listing; leave out --summary")
    if arguments.launch is None and (arguments.thread is not None or arguments.program):
        raise IgaDepsError("--thread and --program need --launch")
    if arguments.launch is not None and STDIN in (arguments.path, arguments.against):
        raise IgaDepsError("with --launch, the program has to be a file")


def _traced(
    settings: Settings, arguments: argparse.Namespace, path: str, name: str | None
) -> "Run | None":
    """A run of the program or the text at `path`, if there is a launch."""
    if arguments.launch is None:
        return None
    from iga_deps.api.running import launched, read_launch

    code = None
    if not is_machine_code(settings.read(path), path):
        if arguments.program is None:
            message = "a launch needs the zebin that this text belongs to; name it with --program"
            raise IgaDepsError(message, path)
        code, path, name = settings.load(path)[0], arguments.program, arguments.kernel
    launch = read_launch(arguments.launch)
    launch = launch._replace(kernel=name or launch.kernel)
    program = settings.read(path), settings.name(path), settings.request(path)
    return launched(*program, launch, arguments.member, {"trace": arguments.thread or 0}, code)


def _explained(
    kernels: list[Kernel], settings: Settings, arguments: argparse.Namespace, real: "Run | None"
) -> list[Explanation]:
    profile, name = _profile(arguments), arguments.profile_kernel
    if len(kernels) > 1 and name is not None:
        raise IgaDepsError(
            "--profile-kernel needs --kernel, to say whose name it is", arguments.path
        )
    if profile is not None:  # a program seldom runs all of its kernels
        kernels = [kernel for kernel in kernels if names_for(profile, kernel)] or kernels
    olds = {} if arguments.against is None else _older(kernels, settings, arguments.against)
    explanations = []
    for kernel in kernels:
        old = olds.get(kernel.name)
        old_run = None if old is None else _traced(settings, arguments, arguments.against, old.name)
        explanations.append(
            explain(
                kernel,
                against=old,
                profile=profile,
                profile_kernel=name,
                run=real,
                against_run=old_run,
            )
        )
    return explanations


def _profile(arguments: argparse.Namespace) -> Profile | None:
    if arguments.profile is not None:
        return parse_profile(read_file(arguments.profile), arguments.profile)
    if arguments.profile_kernel is not None:
        raise IgaDepsError("--profile-kernel needs --profile")
    return None


def _older(kernels: list[Kernel], settings: Settings, path: str) -> dict[str, Kernel]:
    """By the new kernels' names. A lone kernel is compared with a lone one of any name."""
    if len(kernels) == 1:
        with suppress(IgaDepsError):  # of a large library, only that kernel is then decoded
            return {kernels[0].name: settings.load_named(path, kernels[0].name)[0]}
    olds = settings.load(path)
    if len(kernels) == len(olds) == 1:
        return {kernels[0].name: olds[0]}
    by_name = {old.name: old for old in olds}
    if not any(kernel.name in by_name for kernel in kernels):
        raise IgaDepsError(f"no kernel here is called `{short_name(kernels[0].name)}`", path)
    return by_name


def _selection(explanation: Explanation, arguments: argparse.Namespace) -> list[int] | None:
    groups = [*map(explanation.at_line, arguments.line), *map(explanation.at_pc, arguments.pc)]
    return sorted({index for group in groups for index in group}) if groups else None


def _loop(explanation: Explanation, place: str) -> Loop:
    kernel = explanation.kernel
    if re.fullmatch(r"0[xX][0-9a-fA-F]+", place):
        return explanation.loop_around(explanation.at_pc(int(place, 16))[-1])
    if kernel.is_binary or not place.isdecimal():
        wanted = "an offset such as 0x1a0" if kernel.is_binary else "a line or an offset"
        raise IgaDepsError(f"--loop takes {wanted}, not `{place}`", kernel.path)
    return explanation.loop_around(explanation.at_or_after_line(int(place)))


def _page(
    explanations: list[Explanation], selections: list[list[int] | None], loop: Loop | None
) -> str:
    from iga_deps.reports.page import html_page

    with open(os.path.join(reports.__path__[0], "page.html"), encoding="utf-8") as file:
        return html_page(file.read(), explanations, selections, loop)
