"""The options that several commands share. Those that a configuration can set default to None."""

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
    group.add_argument(
        "--stdin-filename", metavar="NAME", help="read standard input as if it were this file"
    )


def add_platform_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "-p",
        "--platform",
        metavar="NAME",
        help="the GPU, such as xe2 or pvc (see `iga-deps platforms`), or your own FILE.toml",
    )


def add_mode_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--mode", metavar="NAME", help="the layout of the SWSB field, if not the platform's own"
    )


def add_settings(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("the GPU (most files state these themselves)")
    add_platform_option(group)
    group.add_argument("--grf", metavar="N", type=count, help="the kernel's number of registers")
    group.add_argument(
        "--tokens", metavar="N", type=count, help="the number of tokens ($0, $1, ...) that it has"
    )
    add_mode_option(group)
    add_list(group, "--with", "NAME", "switch on a workaround for a hardware fault")
    add_list(group, "--without", "NAME", "switch one off; `iga-deps platforms` lists them")
    group = parser.add_argument_group("reading the input")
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


def add_exclude_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--exclude", metavar="PATTERN", action="append", help="skip the files that match this"
    )


def add_member_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--member",
        metavar="NAME",
        help="only this program of an archive or a host library, as `iga-deps list` names it",
    )


def add_selection(parser: argparse.ArgumentParser) -> None:
    """Which kernels of a binary take part."""
    parser.add_argument(
        "--kernel", metavar="TEXT", help="only the kernel with this name, or with TEXT in its name"
    )
    add_member_option(parser)


def add_report_options(parser: argparse.ArgumentParser, formats: list[str]) -> None:
    parser.add_argument(
        "path", metavar="FILE", nargs="?", help="assembly or machine code; - for standard input"
    )
    add_selection(parser)
    add_format(parser, formats)


def add_format(parser: argparse.ArgumentParser, formats: list[str]) -> None:
    text = f"{', '.join(formats[:-1])} or {formats[-1]} (default: {formats[0]})"
    parser.add_argument(
        "--format", metavar="FORMAT", choices=formats, default=formats[0], help=text
    )


def add_rule_options(parser: argparse.ArgumentParser) -> None:
    add_switch(
        parser,
        "--strict",
        "also warn of waits that some of Intel's code generators write and others leave out (the"
        " strict level), and fail on any warning",
    )
    add_list(parser, "--select", "RULE", "check only these rules; `default` and `all` are groups")
    add_list(parser, "--ignore", "RULE", "do not check these rules")
    add_fragment_option(parser)


def add_fragment_option(parser: argparse.ArgumentParser) -> None:
    add_switch(
        parser,
        "--fragment",
        "the code will be joined to other code, so nothing may be pending at a jump",
    )


def add_move_option(parser: argparse.ArgumentParser) -> None:
    add_switch(
        parser, "--move", "let entries and relocations move; you then update their offsets yourself"
    )


def add_drop_ir_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--drop-ir",
        action="store_true",
        help="remove a binary's SPIR-V, which the runtime may compile in place of the new code",
    )


def add_jobs_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-j",
        "--jobs",
        metavar="N",
        type=count,
        help="use N processes (default: as many as pay off)",
    )


def add_output_options(parser: argparse.ArgumentParser) -> None:
    add_paths(parser, "assembly, binaries, folders of assembly, or - for standard input")
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "-o", "--output", metavar="OUT", help="write here instead of to standard output"
    )
    group.add_argument("--in-place", action="store_true", help="replace each file")
    group.add_argument(
        "--out-dir", metavar="DIR", help="write below DIR, keeping the layout of folders"
    )
    add_selection(parser)
    add_drop_ir_option(parser)
    add_exclude_option(parser)
    add_jobs_option(parser)
