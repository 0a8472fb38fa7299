"""`iga-deps schedule`."""

import argparse

from iga_deps.api.scheduling import schedule
from iga_deps.cli import assign

USAGE = assign.USAGE
EXAMPLE = """\
examples:
  iga-deps schedule generated.asm -o scheduled.asm
  iga-deps schedule program.zebin --kernel gemm -o scheduled.zebin"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    assign.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    return assign.run_with(schedule, arguments)
