"""`iga-deps deps`."""

import argparse

from iga_deps.api.reporting import dependencies
from iga_deps.cli.arguments import add_report_options, add_target_options
from iga_deps.cli.console import FINE, emit, emit_kernels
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
    found = map(dependencies, settings.load_named(arguments.path, arguments.kernel))
    if arguments.format == "json":
        emit_kernels(map(as_json_text, found))
    else:
        emit("\n\n".join(map(as_dot if arguments.format == "dot" else as_text, found)) + "\n")
    return FINE
