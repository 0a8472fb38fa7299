"""`iga-deps explain`."""

import argparse
import os

from iga_deps import reports
from iga_deps.api.reporting import explain
from iga_deps.cli.arguments import add_report_options, add_target_options, count, number
from iga_deps.cli.console import FINE, emit, emit_json
from iga_deps.cli.settings import Settings
from iga_deps.errors import IgaDepsError
from iga_deps.reports.explanation import Explanation
from iga_deps.reports.listing import as_json, as_text

USAGE = "[options] FILE"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_report_options(parser, ["text", "json", "html"])
    parser.add_argument(
        "--line",
        metavar="N",
        type=count,
        action="append",
        default=[],
        help="only this line; may repeat",
    )
    parser.add_argument(
        "--pc",
        metavar="OFFSET",
        type=number,
        action="append",
        default=[],
        help="only this offset, such as 0x1a0",
    )
    add_target_options(parser)


def run(arguments: argparse.Namespace) -> int:
    settings = Settings(arguments)
    if arguments.dump_config:
        from iga_deps.cli.dump_config import dump_config

        return dump_config(settings, [arguments.path])
    kernels = settings.load_named(arguments.path, arguments.kernel)
    if len(kernels) > 1 and arguments.pc:
        names = ", ".join(kernel.name for kernel in kernels)
        raise IgaDepsError(f"an offset needs --kernel, one of {names}", arguments.path)
    explanations = [explain(kernel) for kernel in kernels]
    selections = [_selection(each, arguments) for each in explanations]
    pairs = list(zip(explanations, selections, strict=True))
    if arguments.format == "json":
        emit_json(kernels=[as_json(*pair) for pair in pairs])
    elif arguments.format == "html":
        emit(_page(explanations, selections))
    else:
        emit("\n\n".join(as_text(*pair) for pair in pairs) + "\n")
    return FINE


def _selection(explanation: Explanation, arguments: argparse.Namespace) -> list[int] | None:
    groups = [*map(explanation.at_line, arguments.line), *map(explanation.at_pc, arguments.pc)]
    return sorted({index for group in groups for index in group}) if groups else None


def _page(explanations: list[Explanation], selections: list[list[int] | None]) -> str:
    from iga_deps.reports.page import html_page

    with open(os.path.join(reports.__path__[0], "page.html"), encoding="utf-8") as file:
        return html_page(file.read(), explanations, selections)
