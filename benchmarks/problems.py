"""Turns descriptors and lists of options into problems, and problems into kernels."""

import argparse
import re
import shlex
import tarfile
from collections.abc import Iterator
from fnmatch import fnmatch
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import gemm
import iga_deps
import launches
import reorder
from iga_deps import IgaDepsError
from shapes import SHAPES, shape_text

BUNDLE = Path(__file__).parent.parent / "examples" / "kernels.tar.gz"
JOBS = [
    *"assign reassign keep lint strict errors fix".split(),
    *"explain json html against deps usage fields".split(),
]
LARGE = 30_000  # instructions
INTERFACES = ["python", "command", "builder", "binary"]
ATTRIBUTES = ["none", "scale", "zero-point", "scale+zero-point"]
_GENERATED = ("gemm", "reorder", "shape", "run")
_FOR_RUNS = ("platform", "via")  # the other options mean nothing to a launch


class Option(NamedTuple):
    default: str
    help: str
    kinds: tuple[str, ...] = ()  # of the problems that it applies to; empty for all
    choices: list[str] | None = None


OPTIONS = {
    "platform": Option("xehpc", "of generated kernels", _GENERATED),
    "dt": Option("bf16", "the data type of a gemm", ("gemm",)),
    "sdt": Option("f32", "the source type of a reorder", ("reorder",)),
    "ddt": Option("bf16", "its destination type", ("reorder",)),
    "stag": Option("ab", "its source layout", ("reorder",)),
    "dtag": Option("ba", "its destination layout", ("reorder",)),
    "attr": Option("none", "what else it does", ("reorder",), ATTRIBUTES),
    "job": Option("assign", "what to time", (), JOBS),
    "via": Option("python", "through which interface", (), INTERFACES),
    "macros": Option("auto", "how to group dpas", (), ["auto", "reuse", "greedy", "none"]),
    "without": Option("none", "workarounds to switch off, joined by +"),
    "memory": Option("1", "a factor on the model's memory latencies", (), list("123456789")),
}
_FORMS = {
    "gemm": r"gemm:m(\d+)n(\d+)k(\d+)(?:u(\d+))?",
    "reorder": r"reorder:(\d+)x(\d+)",
    "run": rf"run:({'|'.join(launches.NAMES)}|all):(\d+)",
    "shape": rf"shape:({'|'.join(SHAPES)}):(\d+)",
}


class Problem(NamedTuple):
    descriptor: str
    options: dict[str, str]

    def arguments(self) -> list[str]:
        """The shortest ones that give this problem again."""
        given = [f"--{k}={v}" for k, v in self.options.items() if v != OPTIONS[k].default]
        return [*given, self.descriptor]

    def __str__(self) -> str:
        return shlex.join(self.arguments())


def expand(arguments: argparse.Namespace) -> Iterator[Problem]:
    """The cross product of the descriptors and of the options that apply to each."""
    for descriptor in [each for given in arguments.problems for each in _singly(given)]:
        kind = descriptor.partition(":")[0]
        names = [name for name, option in OPTIONS.items() if kind in (option.kinds or [kind])]
        names = [name for name in names if kind != "run" or name in _FOR_RUNS]
        for values in product(*[getattr(arguments, name) for name in names]):
            yield Problem(descriptor, dict(zip(names, values, strict=True)))


def _singly(descriptor: str) -> list[str]:
    kind = descriptor.partition(":")[0]
    if kind == "large":
        return [name for name in _names(descriptor.removeprefix("large:")) if _is_large(name)]
    if kind not in _FORMS:
        names = _names(descriptor.removeprefix("all:"))
        return [descriptor] if kind == "all" else names
    if not re.fullmatch(_FORMS[kind], descriptor):
        raise IgaDepsError(f"`{descriptor}` is not of the form {_FORMS[kind]}")
    if descriptor.startswith("run:all:"):
        return [descriptor.replace("all", name) for name in launches.NAMES]
    return [descriptor]


def _is_large(name: str) -> bool:
    text = _text(name)
    return text.count(b"\n") > LARGE and len(iga_deps.parse(text, path=name)) > LARGE


def _text(name: str) -> bytes:
    bundled = name.removeprefix("bundled:")
    return _bundle()[bundled] if bundled != name else Path(name).read_bytes()


def _names(place: str) -> list[str]:
    """The descriptor of each kernel in a folder, a file or the bundle."""
    if place.partition(":")[0] == "bundled":
        pattern = place.partition(":")[2] or "*"
        names = [f"bundled:{name}" for name in _bundle() if fnmatch(name, pattern)]
    else:
        path = Path(place)
        names = [place] if path.is_file() else sorted(map(str, path.rglob("*.asm")))
    if not names:
        raise IgaDepsError(f"`{place}` is no descriptor, and holds no .asm file")
    return names


@cache
def _bundle() -> dict[str, bytes]:
    with tarfile.open(BUNDLE) as archive:
        files = {member.name: archive.extractfile(member) for member in archive}
        return {
            name.removeprefix("kernels/").removesuffix(".asm"): file.read()
            for name, file in files.items()
            if file is not None
        }


def texts(problem: Problem) -> Iterator[tuple[str, bytes]]:
    """The name and the text of each kernel. Only a compiler's dump has annotations."""
    descriptor = problem.descriptor
    if descriptor.partition(":")[0] in _FORMS:
        yield descriptor, _generate(descriptor, problem.options)
        return
    for name in _names(descriptor.removeprefix("all:")):
        yield name, _text(name)


def _generate(descriptor: str, options: dict[str, str]) -> bytes:
    kind, *parts = descriptor.split(":")
    platform = options["platform"]
    if kind == "shape":
        return shape_text(parts[0], int(parts[1]), platform).encode()
    sizes = [int(number) for number in re.findall(r"\d+", parts[0])]
    if kind == "gemm":
        kernel = gemm.build(platform, options["dt"], *sizes)
    else:
        types, layouts = (options["sdt"], options["ddt"]), (options["stag"], options["dtag"])
        attributes = "scale" in options["attr"], "zero-point" in options["attr"]
        kernel = reorder.build(platform, *types, *layouts, sizes[0], sizes[1], *attributes)
    return iga_deps.strip(kernel).data
