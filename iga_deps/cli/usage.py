"""`iga-deps usage`."""

import argparse

from iga_deps.api.usage import usage
from iga_deps.cli.arguments import add_report_options, add_target_options
from iga_deps.cli.console import FINE, FOUND, emit, emit_json
from iga_deps.cli.settings import Settings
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
    kernels = settings.load_named(arguments.path, arguments.kernel)
    reports = [usage(kernel, dict(arguments.estimate)) for kernel in kernels]
    if arguments.format == "json":
        emit_json(kernels=[each.as_json() for each in reports])
    else:
        emit("\n".join(f"{each}\n" for each in reports))
    return FOUND if any(each.failed for each in reports) else FINE
