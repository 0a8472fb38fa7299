"""Picks the command, and turns every failure into a message and a status."""

import argparse
import os
import sys
from importlib import import_module
from typing import NoReturn

from iga_deps.cli.console import BAD_INPUT, report
from iga_deps.errors import IgaDepsError, printable, suggestion

# Each has a module of its name with `add_arguments` and `run`, imported only when chosen.
COMMANDS = {
    "assign": "replace annotations and waiting syncs by correct ones",
    "lint": "check the annotations as written, on every path",
    "schedule": "reorder each block so that it stalls less, then assign",
    "strip": "remove annotations, waiting syncs and dpas grouping",
    "explain": "show what each wait is for and what it costs",
    "deps": "list the dependencies between instructions",
    "usage": "show the registers and tokens that a kernel uses",
    "list": "list the kernels of a binary, without decoding them",
    "run": "execute a kernel on the CPU, and check its results and its waits",
    "extract": "write the kernels of a binary as text that is safe to edit",
    "patch": "put edited kernels back into a binary",
    "server": "serve an editor, as a language server on standard input and output",
    "encode": "print the bits of an annotation",
    "decode": "print the annotation in a field",
    "platforms": "list the platforms, or print one as TOML",
}
_HELP = ("-h", "--help")
INTERRUPTED = 130
CLOSED_PIPE = 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


class _Help(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        # With a width given, argparse does not import shutil for every command.
        super().__init__(prog, max_help_position=30, width=100)


def version() -> str:
    from iga_deps import __version__
    from iga_deps.isa import swsb

    return (
        f"iga-deps {__version__} ({'interpreted' if swsb.__file__.endswith('.py') else 'compiled'})"
    )


def _choose_command(arguments: list[str]) -> NoReturn:
    """No command comes first, so there is only help, the version or an error to give."""
    parser = _Parser(
        prog="iga-deps",
        description="Assigns and checks the scoreboard (SWSB) annotations of Intel Xe GPU kernels.",
        epilog="commands:\n" + "\n".join(f"  {name:<11}{job}" for name, job in COMMANDS.items()),
        formatter_class=_Help,
    )
    parser.add_argument("--version", action="version", version=version())
    parser.add_argument("command", metavar="COMMAND", help="each has a --help of its own")
    if COMMANDS.keys() & arguments and arguments[0].startswith("-") and arguments[0] not in _HELP:
        parser.error("put the command first")
    name = parser.parse_args(arguments[:1]).command
    parser.error(f"there is no command `{name}`; {suggestion(name, list(COMMANDS))}")


def _settle_inputs(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    """The input may be left out only with --stdin-filename."""
    given = vars(arguments)
    for key, standard in (("paths", ["-"]), ("path", "-")):
        if key in given and given[key] in (None, []):
            if given.get("stdin_filename") is None:
                parser.error("name an input, or - for standard input")
            given[key] = standard
        elif given.get("stdin_filename") is not None and given.get(key, standard) != standard:
            parser.error("with --stdin-filename, the only input is standard input")


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0] not in COMMANDS:
        _choose_command(arguments)
    name = arguments[0]
    command = import_module(f"iga_deps.cli.{name}")
    parser = _Parser(
        prog=f"iga-deps {name}",
        usage=f"%(prog)s {command.USAGE}",
        description=COMMANDS[name],
        epilog=command.EXAMPLE,
        formatter_class=_Help,
    )
    command.add_arguments(parser)
    parsed = parser.parse_intermixed_args(arguments[1:])
    _settle_inputs(parser, parsed)
    try:
        status: int = command.run(parsed)
    except IgaDepsError as error:
        report(error.render())
        return BAD_INPUT
    return status


def run() -> NoReturn:
    # All other text is English too, and argparse's search for translations takes a millisecond.
    vars(argparse)["_"] = lambda message: message
    try:
        status = main(sys.argv[1:])
    except KeyboardInterrupt:
        report("iga-deps: interrupted; every file is either as it was or complete")
        status = INTERRUPTED
    except MemoryError:
        report("iga-deps: error: out of memory")
        status = BAD_INPUT
    except BrokenPipeError:
        status = CLOSED_PIPE
    # Nothing is left in a buffer. The usual exit would free every object one by one, and could
    # wait for ever for the threads of an interrupted pool.
    os._exit(status)
