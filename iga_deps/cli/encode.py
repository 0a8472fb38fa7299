"""`iga-deps encode`."""

import argparse

from iga_deps.cli.arguments import add_mode_option, add_platform_option
from iga_deps.cli.console import FINE, emit
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.catalog import require_mode
from iga_deps.isa.fields import CLASS_NAMES
from iga_deps.isa.swsb import Swsb

USAGE = "TEXT -p NAME [--class CLASS]"
EXAMPLE = """\
example:
  iga-deps encode 'A@2,$5' -p xehpc --class send"""


def add_field_options(parser: argparse.ArgumentParser) -> None:
    add_platform_option(parser)
    add_mode_option(parser)
    parser.add_argument(
        "--class",
        dest="kind",
        choices=CLASS_NAMES,
        default="other",
        help="the kind of instruction, on which the meaning of the bits depends (default: other)",
    )


def chosen_mode(arguments: argparse.Namespace) -> str:
    if arguments.mode is not None:
        return require_mode(arguments.mode).name
    if arguments.platform is None:
        raise IgaDepsError("the layout of the field depends on the platform; pass -p NAME")
    return str(arguments.platform)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", help="an annotation, such as 'A@2,$5'")
    add_field_options(parser)


def run(arguments: argparse.Namespace) -> int:
    emit(f"{Swsb.parse(arguments.text).encode(chosen_mode(arguments), arguments.kind):#x}\n")
    return FINE
