"""`iga-deps assign`."""

import argparse
from functools import partial

from iga_deps.api.assigning import assign
from iga_deps.cli.arguments import add_output_options, add_switch, add_target_options, numbers
from iga_deps.cli.rewriting import rewrite_files
from iga_deps.cli.settings import Settings
from iga_deps.deps.macros import RULES
from iga_deps.hardware.checks import platform_doubt
from iga_deps.kernel.kernel import Kernel

USAGE = "[options] PATH... [-o OUT | --in-place | --out-dir DIR]"
_KEYS = ("keep", "fresh", "reserve-tokens", "fragment", "serialize", "macros", "forward")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_options(parser)
    parser.add_argument("--binary", action="store_true", help="write machine code (needs libiga64)")
    add_switch(parser, "--keep", "honour the written tokens, waits and chains; add what is missing")
    add_switch(parser, "--fresh", "take neither orders nor offsets from the input's annotations")
    parser.add_argument(
        "--reserve-tokens", metavar="N,N", type=numbers, action="extend", help="never choose these"
    )
    add_switch(parser, "--fragment", "any jump may later lead to unknown code: drain before it")
    add_switch(parser, "--serialize", "wait for everything everywhere, to rule the scoreboard out")
    parser.add_argument("--macros", choices=RULES, help="how to group dpas (default: auto)")
    add_switch(parser, "--forward", "allow {Fwd} in macros, where the platform has it")
    add_target_options(parser)


def run(arguments: argparse.Namespace) -> int:
    return rewrite_files(arguments, partial(_assigned, arguments.binary), arguments.binary)


def _assigned(
    binary: bool, settings: Settings, path: str, kernel: Kernel
) -> tuple[bytes, list[str]]:
    result = assign(kernel, **settings.choices(path, kernel, _KEYS))
    doubt = platform_doubt(kernel.instructions, kernel.target)
    warnings = [f"{kernel.path}: warning: {doubt}"] if doubt else []
    return result.binary if binary else result.data, warnings
