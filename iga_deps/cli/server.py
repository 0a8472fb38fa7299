"""`iga-deps server`."""

import argparse

from iga_deps.cli.arguments import add_rule_options, add_settings
from iga_deps.cli.settings import Settings

USAGE = "[options]"
EXAMPLE = """\
example, as the command that an editor starts:
  iga-deps server -p xe2 --strict"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_rule_options(parser)
    # The clients of VS Code add this, to name the only transport that there is.
    parser.add_argument("--stdio", action="store_true", help=argparse.SUPPRESS)
    add_settings(parser)


def run(arguments: argparse.Namespace) -> int:
    from iga_deps.server.session import serve

    return serve(Settings(arguments))
