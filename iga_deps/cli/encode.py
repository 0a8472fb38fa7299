"""`iga-deps encode`."""

import argparse

from iga_deps.cli.console import FINE, emit
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.catalog import require_mode
from iga_deps.isa.fields import CLASS_NAMES
from iga_deps.isa.swsb import Swsb

USAGE = "TEXT -p NAME [--class CLASS]"


def add_field_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-p", "--platform", metavar="NAME", help="a platform, or your own FILE.toml"
    )
    parser.add_argument("--mode", metavar="NAME", help="the encode mode, by name or IGA's number")
    parser.add_argument(
        "--class",
        dest="kind",
        choices=CLASS_NAMES,
        default="other",
        help="of the instruction (default: other)",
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
