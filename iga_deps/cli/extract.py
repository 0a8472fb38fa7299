"""`iga-deps extract`."""

import argparse
import os
import re
import zlib

from iga_deps.api.patching import Program
from iga_deps.cli.arguments import add_target_options
from iga_deps.cli.console import FINE
from iga_deps.cli.files import STDIN
from iga_deps.cli.outputs import InputFiles, listed, write_output
from iga_deps.cli.settings import Settings
from iga_deps.errors import IgaDepsError

USAGE = "[options] PROGRAM [--kernel NAME] [-o FILE | --out-dir DIR]"
_LONGEST_NAME = 200  # bytes; the mangled name of a SYCL kernel can exceed what a folder allows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", metavar="PROGRAM", nargs="?", help="a container, a host file or raw code"
    )
    parser.add_argument("--kernel", metavar="NAME", help="only this kernel")
    parser.add_argument("--member", metavar="NAME", help="only this member of an archive")
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "-o", "--output", metavar="FILE", help="write here instead of to standard output"
    )
    group.add_argument("--out-dir", metavar="DIR", help="write DIR/KERNEL.asm for each kernel")
    add_target_options(parser)


def run(arguments: argparse.Namespace) -> int:
    settings, path = Settings(arguments), arguments.path
    if arguments.dump_config:
        from iga_deps.cli.dump_config import dump_config

        return dump_config(settings, [path])
    name, request = settings.name(path), settings.request(path)
    texts = Program(settings.read(path), name, request, arguments.kernel, arguments.member).texts()
    if arguments.out_dir is not None:
        outputs = {os.path.join(arguments.out_dir, _file_name(key)): texts[key] for key in texts}
    elif len(texts) == 1:
        outputs = {arguments.output or STDIN: texts.popitem()[1]}
    else:
        has_members = any("/" in key for key in texts)
        choice = "--kernel NAME and --member NAME" if has_members else "--kernel NAME"
        message = f"it holds {listed(texts)}; choose with {choice}, or use --out-dir DIR"
        raise IgaDepsError(message, name)
    inputs = InputFiles([path])
    for output in outputs:
        inputs.is_replaced_by(output)
    for output, text in outputs.items():
        write_output(output, text, arguments.out_dir is not None)
    return FINE


def _file_name(key: str) -> str:
    """The names come from the program, so none may lead out of the folder."""
    return os.path.join(*map(_harmless, key.split("/", 1))) + ".asm"


def _harmless(name: str) -> str:
    plain = re.sub(r"^\.|[^\w.@$+-]", "_", name, flags=re.ASCII)[:_LONGEST_NAME]
    return name if name and plain == name else f"{plain}-{zlib.crc32(name.encode()):08x}"
