"""`iga-deps assign`."""

import argparse

from iga_deps.api.assigning import Assignment, assign
from iga_deps.api.options import ASSIGN_KEYS
from iga_deps.cli.arguments import add_output_options, add_switch, add_target_options, numbers
from iga_deps.cli.outputs import listed
from iga_deps.cli.rewriting import RAW, SAME, rewrite_files
from iga_deps.cli.settings import Settings
from iga_deps.deps.macros import RULES
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.checks import platform_doubt
from iga_deps.kernel.kernel import Kernel

USAGE = "[options] PATH... [-o OUT | --in-place | --out-dir DIR]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_options(parser)
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--binary", action="store_true", help="write raw code (needs libiga64)")
    group.add_argument(
        "--format", choices=["text", "json"], help="json: the fields and offsets, for a frontend"
    )
    parser.add_argument("--kernel", metavar="NAME", help="only this kernel of a container")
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
    form = RAW if arguments.binary else arguments.format or SAME
    return rewrite_files(arguments, _assigned, form)


def _assigned(settings: Settings, path: str, kernel: Kernel, messages: list[str]) -> Assignment:
    choices = settings.choices(path, kernel, ASSIGN_KEYS)
    try:
        result = assign(kernel, **choices)
        if kernel.is_binary and not choices["fresh"] and result.moved:
            moved = f"{listed(result.moved)} in `{kernel.name}`"
            raise IgaDepsError(f"this would move {moved}, which its container records")
    except IgaDepsError as error:
        if kernel.is_binary and kernel.anchors and not kernel.movable:
            error.message += "; no offset has to stay if you write the program, with -o PROGRAM"
        raise
    if doubt := platform_doubt(kernel.instructions, kernel.target):
        messages.append(f"{kernel.path}: warning: {doubt}")
    messages += [f"{kernel.path}: note: {note}" for note in result.notes]
    return result
