"""`iga-deps strip`."""

import argparse

from iga_deps.api.assigning import strip
from iga_deps.cli.arguments import add_output_options, add_target_options
from iga_deps.cli.rewriting import rewrite_files
from iga_deps.cli.settings import Settings
from iga_deps.errors import printable
from iga_deps.kernel.kernel import Kernel

USAGE = "[options] PATH... [-o OUT | --in-place | --out-dir DIR]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_options(parser)
    add_target_options(parser)


def run(arguments: argparse.Namespace) -> int:
    return rewrite_files(arguments, _stripped)


def _stripped(settings: Settings, path: str, kernel: Kernel) -> tuple[bytes, list[str]]:
    result = strip(kernel)
    advice = "a container records that offset, so assign the annotated text if it has to stay"
    warnings = [
        f"{kernel.path}: warning: this moves `{printable(name)}`; {advice}" for name in result.moved
    ]
    return result.data, warnings
