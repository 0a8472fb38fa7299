"""`iga-deps platforms`."""

import argparse

from iga_deps.api.loading import read_file
from iga_deps.cli.arguments import add_format
from iga_deps.cli.console import FINE, emit, emit_json
from iga_deps.hardware.catalog import builtin_platforms, builtin_texts, find_platform
from iga_deps.hardware.pipes import STRATEGIES
from iga_deps.hardware.platform import WORKAROUNDS, Platform

USAGE = "[NAME]"
EXAMPLE = """\
example:
  iga-deps platforms xe2 > mine.toml"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", metavar="NAME", nargs="?", help="print this one, as a file that -p accepts"
    )
    add_format(parser, ["text", "json"])


def run(arguments: argparse.Namespace) -> int:
    name = arguments.name
    platforms = builtin_platforms() if name is None else [find_platform(name)]
    if arguments.format == "json":
        emit_json(platforms=[_as_json(platform) for platform in platforms], workarounds=WORKAROUNDS)
    elif name is None:
        emit(_overview(platforms))
    else:
        emit(
            read_file(name)
            if name.lower().endswith(".toml")
            else builtin_texts()[platforms[0].name]
        )
    return FINE


def _as_json(value: object) -> object:
    fields = getattr(value, "_fields", None)
    return value if fields is None else {name: _as_json(getattr(value, name)) for name in fields}


def _overview(platforms: list[Platform]) -> str:
    lines = [f"{'name':<12} {'pipes':<30} also called"]
    for platform in platforms:
        others = dict.fromkeys(name.lower() for name in platform.aliases)
        lines.append(f"{platform.name:<12} {STRATEGIES[platform.mode].name:<30} {' '.join(others)}")
    lines += ["", "Workarounds, for --with and --without:"]
    for name, meaning in WORKAROUNDS.items():
        users = ", ".join(platform.name for platform in platforms if name in platform.workarounds)
        lines += [
            f"  {name:<18} {meaning}",
            f"  {'':<18} {'on for ' + users if users else 'off by default'}",
        ]
    return "\n".join(lines) + "\n"
