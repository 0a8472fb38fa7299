"""`iga-deps strip`."""

import argparse

from iga_deps.api.assigning import Assignment, strip
from iga_deps.cli.arguments import add_output_options, add_target_options
from iga_deps.cli.rewriting import rewrite_files
from iga_deps.cli.settings import Settings
from iga_deps.kernel.kernel import Kernel

USAGE = "[options] PATH... [-o OUT | --in-place | --out-dir DIR]"
EXAMPLE = """\
example:
  iga-deps strip kernel.asm -o plain.asm"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_options(parser)
    add_target_options(parser)


def run(arguments: argparse.Namespace) -> int:
    return rewrite_files(arguments, _stripped)


def _stripped(settings: Settings, path: str, kernel: Kernel, messages: list[str]) -> Assignment:
    return strip(kernel)
