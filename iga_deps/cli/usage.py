"""`iga-deps usage`."""

import argparse
from functools import partial

from iga_deps.api.usage import usage
from iga_deps.cli.arguments import add_report_options, add_target_options
from iga_deps.cli.console import FINE, FOUND, emit, emit_kernels
from iga_deps.cli.each_kernel import Report, reports_on
from iga_deps.cli.settings import Settings
from iga_deps.kernel.kernel import Kernel
from iga_deps.reports.usage_labels import ROLES

USAGE = "[options] FILE"
EXAMPLE = """example:
  iga-deps usage kernel.asm --estimate dpas-accumulators=64,total=120"""


def estimates(text: str) -> list[tuple[str, int]]:
    pairs = []
    for item in text.split(","):
        label, _, number = (part.strip() for part in item.partition("="))
        if not label or not number.isdecimal():
            raise argparse.ArgumentTypeError(f"expected LABEL=N, as in total=96, not {item!r}")
        pairs.append((label, int(number)))
    return pairs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_report_options(parser, ["text", "json"])
    parser.add_argument(
        "--estimate",
        metavar="LABEL=N,...",
        type=estimates,
        action="extend",
        default=[],
        help=f"fail if more registers are touched; the labels are {', '.join(ROLES)} and total",
    )
    add_target_options(parser)


def run(arguments: argparse.Namespace) -> int:
    settings = Settings(arguments)
    if arguments.dump_config:
        from iga_deps.cli.dump_config import dump_config

        return dump_config(settings, [arguments.path])
    reports = reports_on(settings, arguments, partial(_report, arguments))
    if arguments.format == "json":
        emit_kernels(each.text for each in reports)
    else:
        emit("\n".join(f"{each.text}\n" for each in reports))
    return FOUND if any(each.failed for each in reports) else FINE


def _report(arguments: argparse.Namespace, kernel: Kernel) -> Report:
    found = usage(kernel, dict(arguments.estimate))
    if arguments.format != "json":
        return Report(str(found), bool(found.failed))
    import json

    return Report(json.dumps(found.as_json()), bool(found.failed))
