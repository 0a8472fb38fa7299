"""`iga-deps decode`."""

import argparse

from iga_deps.cli.arguments import number
from iga_deps.cli.console import FINE, emit
from iga_deps.cli.encode import add_field_options, chosen_mode
from iga_deps.isa.swsb import Swsb

USAGE = "VALUE -p NAME [--class CLASS]"
EXAMPLE = """\
example:
  iga-deps decode 0x145 -p xehpc --class send"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "value", metavar="VALUE", type=number, help="the bits of an SWSB field, such as 0x145"
    )
    add_field_options(parser)


def run(arguments: argparse.Namespace) -> int:
    emit(f"{Swsb.decode(arguments.value, chosen_mode(arguments), arguments.kind)}\n")
    return FINE
