"""The options that several commands share. None of them has a default: settings.py has those."""

import argparse

from iga_deps.api.options import names


def numbers(text: str) -> list[int]:
    return [int(name.lstrip("$")) for name in names(text)]


def number(text: str) -> int:
    return int(text, 0)


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("expected a number from 1 up")
    return int(text)


def add_switch(parser: argparse._ActionsContainer, name: str, text: str) -> None:
    parser.add_argument(name, action="store_true", default=None, help=text)


def add_list(parser: argparse._ActionsContainer, name: str, what: str, text: str) -> None:
    parser.add_argument(name, metavar=what, type=names, action="extend", help=text)


def add_target_options(parser: argparse.ArgumentParser) -> None:
    """How to read the inputs."""
    group = add_settings(parser)
    add_switch(group, "--dump-config", "print the settings in effect for each kernel, and stop")
    group.add_argument("--stdin-filename", metavar="NAME", help="read standard input as this file")


def add_settings(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("target")
    group.add_argument("-p", "--platform", metavar="NAME", help="a platform, or your own FILE.toml")
    group.add_argument("--grf", metavar="N", type=count, help="the number of GRFs")
    group.add_argument("--tokens", metavar="N", type=count, help="the number of tokens")
    group.add_argument("--mode", metavar="NAME", help="the encode mode, by name or IGA's number")
    add_list(group, "--with", "NAME", "switch a workaround on (`iga-deps platforms` lists them)")
    add_list(group, "--without", "NAME", "switch a workaround off")
    group = parser.add_argument_group("input")
    add_switch(group, "--cpp", "run the C preprocessor first; -I and -D imply this")
    for flag, key, what, text in (
        ("-I", "include", "DIR", "look here for #include"),
        ("-D", "define", "NAME[=VALUE]", "define a macro"),
    ):
        group.add_argument(flag, dest=key, metavar=what, action="append", help=text)
    group.add_argument("--config", metavar="FILE", help="read settings from this TOML file")
    return group


def add_paths(parser: argparse.ArgumentParser, text: str) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="*", help=text)


def add_report_options(parser: argparse.ArgumentParser, formats: list[str]) -> None:
    parser.add_argument(
        "path", metavar="FILE", nargs="?", help="assembly or machine code; - for standard input"
    )
    parser.add_argument("--kernel", metavar="NAME", help="only this kernel of a container")
    add_format(parser, formats)


def add_format(parser: argparse.ArgumentParser, formats: list[str]) -> None:
    text = f"{', '.join(formats[:-1])} or {formats[-1]} (default: {formats[0]})"
    parser.add_argument(
        "--format", metavar="FORMAT", choices=formats, default=formats[0], help=text
    )


def add_rule_options(parser: argparse.ArgumentParser) -> None:
    add_switch(parser, "--strict", "also check the strict level; any warning counts as a failure")
    add_list(parser, "--select", "RULE", "only these rules; `default` and `all` are groups")
    add_list(parser, "--ignore", "RULE", "not these rules")
    add_switch(parser, "--fragment", "any jump may later lead to unknown code")


def add_jobs_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-j", "--jobs", metavar="N", type=count, help="processes (default: as many as pay off)"
    )


def add_output_options(parser: argparse.ArgumentParser) -> None:
    add_paths(parser, "files, folders, or - for standard input")
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "-o", "--output", metavar="OUT", help="write here instead of to standard output"
    )
    group.add_argument("--in-place", action="store_true", help="replace each file")
    group.add_argument(
        "--out-dir", metavar="DIR", help="write below DIR, keeping the layout of folders"
    )
    parser.add_argument("--exclude", metavar="PATTERN", action="append", help="skip these files")
    add_jobs_option(parser)
