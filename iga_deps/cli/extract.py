"""`iga-deps extract`."""

import argparse
import os
import re
import zlib

from iga_deps.api.patching import Program
from iga_deps.cli.arguments import add_jobs_option, add_selection, add_target_options
from iga_deps.cli.console import FINE
from iga_deps.cli.files import STDIN
from iga_deps.cli.jobs import spread_over
from iga_deps.cli.outputs import InputFiles, write_output
from iga_deps.cli.settings import Settings
from iga_deps.errors import IgaDepsError
from iga_deps.names import listed

USAGE = "[options] PROGRAM [--kernel TEXT] [-o FILE | --out-dir DIR]"
EXAMPLE = """\
examples:
  iga-deps extract libkernels.so --kernel decode -p xe2 -o decode.asm
  iga-deps extract libkernels.so --kernel decode -p xe2 --format zebin -o decode.zebin"""
_LONGEST_NAME = 200  # bytes; the mangled name of a SYCL kernel can exceed what a folder allows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", metavar="PROGRAM", nargs="?", help="a compiled program, a host library or raw code"
    )
    add_selection(parser)
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "-o", "--output", metavar="FILE", help="write here instead of to standard output"
    )
    group.add_argument(
        "--out-dir", metavar="DIR", help="write DIR/KERNEL.asm or DIR/MEMBER.zebin for each"
    )
    parser.add_argument(
        "--format",
        choices=["text", "zebin"],
        help="zebin: write the whole member that holds the kernel, as a program of its own"
        " (the default for -o FILE.zebin)",
    )
    add_jobs_option(parser)
    add_target_options(parser)


def run(arguments: argparse.Namespace) -> int:
    settings, path = Settings(arguments), arguments.path
    if arguments.dump_config:
        from iga_deps.cli.dump_config import dump_config

        return dump_config(settings, [path])
    usual = "zebin" if (arguments.output or "").endswith(".zebin") else "text"
    program, is_text = settings.program(path), (arguments.format or usual) == "text"
    if arguments.out_dir is None:
        outputs = {arguments.output or STDIN: (_only_text if is_text else _only_zebin)(program)}
    elif is_text:
        texts = program.texts(spread_over(arguments.jobs))
        outputs = {_file_name(arguments.out_dir, key, ".asm"): texts[key] for key in texts}
    else:
        zebins = {member or "program": data for member, data in program.zebins().items()}
        outputs = {_file_name(arguments.out_dir, key, ".zebin"): zebins[key] for key in zebins}
    inputs = InputFiles([path])
    for output in outputs:
        inputs.is_replaced_by(output)
    for output, content in outputs.items():
        write_output(output, content, arguments.out_dir is not None)
    return FINE


def _only_text(program: Program) -> bytes:
    copies = program.file.distinct_copies()
    # Kernels of several names are refused before any is decoded.
    texts = program.texts() if len({copy.name for copy in copies}) == 1 else {}
    if len(texts) != 1:
        choice = program.file.how_to_choose(copies)
        message = f"it holds {len(copies):,} kernels: {choice}, or use --out-dir DIR"
        raise IgaDepsError(message, program.path)
    return texts.popitem()[1]


def _only_zebin(program: Program) -> bytes:
    """Even members with the same code each name a GPU of their own."""
    zebins = program.zebins()
    if len(set(zebins.values())) != 1:
        message = f"it has the members {listed(zebins)}; choose with --member, or use --out-dir DIR"
        raise IgaDepsError(message, program.path)
    return zebins.popitem()[1]


def _file_name(folder: str, key: str, suffix: str) -> str:
    """The names come from the program, so none may lead out of the folder."""
    return os.path.join(folder, *map(_harmless, key.split("/", 1))) + suffix


def _harmless(name: str) -> str:
    plain = re.sub(r"^\.|[^\w.@:$+-]", "_", name, flags=re.ASCII)[:_LONGEST_NAME]
    return name if name and plain == name else f"{plain}-{zlib.crc32(name.encode()):08x}"
