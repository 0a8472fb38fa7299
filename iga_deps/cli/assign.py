"""`iga-deps assign`."""

import argparse
from collections.abc import Callable
from functools import partial

from iga_deps.api.assigning import Assignment, assign
from iga_deps.api.loading import is_section_text
from iga_deps.api.options import ASSIGN_KEYS
from iga_deps.cli.arguments import (
    add_fragment_option,
    add_move_option,
    add_output_options,
    add_switch,
    add_target_options,
    numbers,
)
from iga_deps.cli.rewriting import RAW, SAME, note_on, rewrite_files
from iga_deps.cli.settings import Settings
from iga_deps.deps.dpas.macros import RULES
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.checks import platform_doubt
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import MESA_RELOCATION

USAGE = "[options] PATH... [-o OUT | --in-place | --out-dir DIR]"
EXAMPLE = """\
examples:
  iga-deps assign kernel.asm -p xe2 -o annotated.asm
  iga-deps assign libkernels.so --kernel decode -o libkernels-new.so"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_options(parser)
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--binary", action="store_true", help="write raw machine code (needs Intel's libiga64)"
    )
    group.add_argument(
        "--format",
        choices=["text", "json"],
        help="write assembly, or each new field and offset for another program to apply",
    )
    add_switch(parser, "--keep", "keep the annotations that are there, and add what is missing")
    add_move_option(parser)
    add_switch(
        parser,
        "--fresh",
        "as --move, and also forget which messages the input's waits kept in order",
    )
    parser.add_argument(
        "--reserve-tokens",
        metavar="N,N",
        type=numbers,
        action="extend",
        help="never choose these tokens",
    )
    add_fragment_option(parser)
    add_switch(
        parser, "--serialize", "wait for everything everywhere, to see whether a fault is a race"
    )
    parser.add_argument(
        "--macros", choices=RULES, help="how to group dpas with {Atomic} (default: auto)"
    )
    add_switch(parser, "--forward", "let a group of dpas pass results on with {Fwd}, on Xe3p")
    add_target_options(parser)


def run(arguments: argparse.Namespace) -> int:
    return run_with(assign, arguments)


def run_with(call: Callable[..., Assignment], arguments: argparse.Namespace) -> int:
    """`call` takes a kernel and the options of `assign`."""
    form = RAW if arguments.binary else arguments.format or SAME
    return rewrite_files(arguments, partial(_assigned, call), form)


def _assigned(
    call: Callable[..., Assignment],
    settings: Settings,
    path: str,
    kernel: Kernel,
    messages: list[str],
) -> Assignment:
    choices = settings.choices(path, kernel, ASSIGN_KEYS)
    try:
        result = call(kernel, **choices)
        if kernel.is_binary:
            from iga_deps.api.patching import checked_for_moves

            checked_for_moves(result.edits, choices)
    except IgaDepsError as error:
        if advice := _safe_route(kernel):
            error.message += f"; {advice}"
        raise
    if doubt := platform_doubt(kernel.instructions, kernel.target):
        messages.append(f"{kernel.path}: warning: {doubt}")
    messages += [note_on(kernel, note) for note in result.notes]
    return result


def _safe_route(kernel: Kernel) -> str:
    """A container's writer moves the offsets that have to stay in a text or in raw code."""
    if kernel.movable or all(anchor.name == MESA_RELOCATION for anchor in kernel.anchors):
        return ""
    if kernel.is_binary:
        return "no offset has to stay if you write the program, with -o PROGRAM"
    if is_section_text(kernel.path):
        return "`ocloc asm` updates no offset, so run `iga-deps assign PROGRAM -o NEW` instead"
    return ""
