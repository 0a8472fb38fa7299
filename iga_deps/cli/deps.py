"""`iga-deps deps`."""

import argparse

from iga_deps.api.reporting import dependencies
from iga_deps.cli.arguments import add_report_options, add_target_options
from iga_deps.cli.console import FINE, emit, emit_kernels
from iga_deps.cli.each_kernel import Report, reports_on
from iga_deps.cli.settings import Settings
from iga_deps.reports.edge_formats import as_dot, as_json_text, as_text

USAGE = "[options] FILE"
EXAMPLE = """example:
  iga-deps deps kernel.asm --format dot | dot -Tsvg > kernel.svg"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_report_options(parser, ["text", "json", "dot"])
    add_target_options(parser)


def run(arguments: argparse.Namespace) -> int:
    settings = Settings(arguments)
    if arguments.dump_config:
        from iga_deps.cli.dump_config import dump_config

        return dump_config(settings, [arguments.path])
    written = {"text": as_text, "json": as_json_text, "dot": as_dot}[arguments.format]
    reports = reports_on(settings, arguments, lambda kernel: Report(written(dependencies(kernel))))
    if arguments.format == "json":
        emit_kernels(each.text for each in reports)
    else:
        emit("\n\n".join(each.text for each in reports) + "\n")
    return FINE
