"""`iga-deps patch`."""

import argparse
import sys

from iga_deps.api.options import LINT_KEYS
from iga_deps.api.patching import UnsafeText
from iga_deps.cli.arguments import add_rule_options, add_settings
from iga_deps.cli.console import FINE, FOUND, report, wants_colour
from iga_deps.cli.files import STDIN, Inputs
from iga_deps.cli.outputs import InputFiles, write_output
from iga_deps.cli.settings import Settings
from iga_deps.cli.storing import updating
from iga_deps.errors import IgaDepsError, gathered
from iga_deps.kernel.source import Source
from iga_deps.linter.messages.snippets import render

USAGE = "[options] PROGRAM TEXT... (-o OUT | --in-place)"
EXAMPLE = """\
example:
  iga-deps extract libkernels.so --kernel decode -p xe2 -o decode.asm
  $EDITOR decode.asm && iga-deps assign --in-place decode.asm
  iga-deps patch libkernels.so decode.asm -o libkernels-new.so"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "program", metavar="PROGRAM", help="a zebin, an archive, a host library or raw code"
    )
    parser.add_argument(
        "texts",
        metavar="TEXT",
        nargs="+",
        help="a kernel from `extract`, a compiler's dump, or a folder of those",
    )
    group = parser.add_mutually_exclusive_group(required=True)
    group.add_argument("-o", "--output", metavar="OUT", help="write the new program here")
    group.add_argument("--in-place", action="store_true", help="replace PROGRAM")
    parser.add_argument(
        "--member",
        metavar="NAME",
        help="replace the code that this member has, there and in each member with the same code",
    )
    parser.add_argument(
        "--drop-ir", action="store_true", help="remove the SPIR-V, which `patch` does in any case"
    )
    add_rule_options(parser)
    add_settings(parser)


def run(arguments: argparse.Namespace) -> int:
    settings, path = Settings(arguments), arguments.program
    texts = Inputs(arguments.texts, settings.exclusions)
    if texts.failures:
        raise gathered(texts.failures)
    if not texts.files:
        raise IgaDepsError("the configuration excludes every text, so there is nothing to patch")
    if path == STDIN and (arguments.in_place or STDIN in texts.files):
        raise IgaDepsError("standard input has no name and is read once; name the program's file")
    output = path if arguments.in_place else arguments.output
    replaces = InputFiles([path, *texts.files]).is_replaced_by(output, allowed=path)
    sources = [_source(settings, each) for each in texts.files]
    with updating(output if replaces else None) as version:
        try:
            patched = settings.program(path).patched(
                sources, lambda kernel: settings.choices(kernel.path, kernel, LINT_KEYS)
            )
        except UnsafeText as error:
            print(*render(error.diagnostics, wants_colour(sys.stderr)), sep="\n", file=sys.stderr)
            report(error.render())
            return FOUND
        write_output(output, patched.pieces, expected=version)
    for warning in patched.warnings:
        report(f"{warning.place}: warning: {warning.message}")
    for note in patched.notes:
        report(f"{settings.name(path)}: note: {note}")
    return FINE


def _source(settings: Settings, path: str) -> Source:
    data, name = settings.read(path), settings.name(path)
    preprocessing = settings.preprocessing(path)
    if preprocessing is None:
        return Source(data, name)
    from iga_deps.text.preprocessor import Preprocessor

    return Preprocessor(**preprocessing).expand(data, name)
