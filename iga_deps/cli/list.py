"""`iga-deps list`."""

import argparse

from iga_deps.api.patching import ListedKernel, Program
from iga_deps.cli.arguments import add_format, add_member_option, add_platform_option
from iga_deps.cli.console import FINE, emit, emit_json
from iga_deps.cli.settings import Settings
from iga_deps.errors import printable
from iga_deps.names import short_name

USAGE = "[options] PROGRAM"
EXAMPLE = """\
example:
  iga-deps list libkernels.so --kernel decode -p xe2"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PROGRAM", help="a compiled program or a host library")
    parser.add_argument(
        "--kernel", metavar="TEXT", help="only the kernels with TEXT in their names, mangled or not"
    )
    add_member_option(parser)
    add_platform_option(parser)
    parser.add_argument(
        "--long", action="store_true", help="print each whole demangled name, however long it is"
    )
    add_format(parser, ["text", "json"])
    parser.add_argument("--config", metavar="FILE", help="read settings from this TOML file")


def run(arguments: argparse.Namespace) -> int:
    settings, path = Settings(arguments), arguments.path
    data, name = settings.read(path), settings.name(path)
    program = Program(data, name, settings.request(path), member=arguments.member)
    kernels = program.listed(arguments.kernel)
    if arguments.format == "json":
        emit_json(kernels=[{"demangled": each.demangled, **each._asdict()} for each in kernels])
    else:
        emit(_table(kernels, arguments.long))
    return FINE


def _table(kernels: list[ListedKernel], is_long: bool) -> str:
    distinct = {each.name: each for each in kernels}
    names = {name: _shown(each, is_long) for name, each in distinct.items()}
    member_width = max([len(each.member or "") for each in kernels], default=0)
    lines = []
    for each in kernels:
        member = f"{each.member or '':<{member_width}}  " if member_width else ""
        counts = f"{each.bytes:>9,} bytes {each.grf or '?':>4} GRFs"
        lines.append(f"{member}{each.platform or '?':<5} {counts}  {names[each.name]}\n")
    return "".join(lines)


def _shown(kernel: ListedKernel, is_long: bool) -> str:
    short = short_name(kernel.name)
    return printable(kernel.demangled if is_long or short == kernel.name else short)
