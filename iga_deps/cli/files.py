"""Finds the files that paths stand for, and reads them."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import cache

from iga_deps.api.loading import (
    CONTAINER_MAGIC,
    CONTAINER_SUFFIXES,
    DUMP_SUFFIXES,
    RAW_SUFFIXES,
    SURE_CONTAINERS,
    TEXT_SUFFIXES,
    is_section_text,
    read_file,
    read_stream,
)
from iga_deps.cli.storing import followed
from iga_deps.errors import IgaDepsError

STDIN = "-"
_MAGIC_BYTES = 8
Exclusions = Callable[[str], list[tuple[str, str]]]


def read_input(path: str) -> bytes:
    if path != STDIN:
        return read_file(path)
    if sys.stdin is None:
        raise IgaDepsError("standard input is closed")
    return read_stream(sys.stdin.buffer, "<stdin>")


def first_bytes(path: str, count: int) -> bytes:
    """Nothing, if the file cannot be read. That is reported when it is really needed."""
    try:
        with open(path, "rb") as file:
            return file.read(count)
    except OSError:
        return b""


class Inputs:
    """`files` maps each path to its name below the folder that it was found in.

    A folder yields its text files and, with `binaries`, its containers and raw code. A dump whose
    name does not tell what it is counts only with `dumps`. What may hold kernels and is passed
    over goes into `skipped`, or into `libraries` if its name is that of a host library.
    """

    def __init__(
        self,
        paths: list[str],
        exclusions: Exclusions,
        binaries: bool = False,
        dumps: bool = False,
        out_dir: str | None = None,
    ) -> None:
        self.files: dict[str, str] = {}
        self.skipped: list[str] = []
        self.libraries: list[str] = []
        self.failures: list[IgaDepsError] = []
        self._binaries, self._dumps = binaries, dumps
        self._out_dir = out_dir and os.path.realpath(out_dir)
        seen: set[tuple[str, str]] = set()
        real_folder = cache(os.path.realpath)
        for path in paths:
            for file, name in self._expand(path, exclusions(path)):
                folder, last = os.path.split(followed(file))
                if (real := (real_folder(folder), last)) not in seen:
                    seen.add(real)
                    self.files[file] = name
        self.skipped = [path for path in self.skipped if path not in self.files]
        self.libraries = [path for path in self.libraries if path not in self.files]

    def _expand(self, path: str, patterns: list[tuple[str, str]]) -> list[tuple[str, str]]:
        if path == STDIN or not os.path.isdir(path):
            name = os.path.basename(path)
            return [] if is_excluded(path, name, patterns) else [(path, name)]
        found, is_taken = [], {file: self._is_taken(file) for file in self._walk(path)}
        for file in is_taken:
            name = file.removeprefix(os.path.join(path, ""))
            if is_excluded(file, name, patterns):
                continue
            if is_taken[file]:
                found.append((file, name))
            elif _is_library(file):
                self.libraries.append(file)
            else:
                self.skipped.append(file)
        if not any(is_taken.values()):
            kinds = ".asm files or containers" if self._binaries else ".asm files"
            self.failures.append(IgaDepsError(f"this folder holds no {kinds}", path))
        return found

    def _walk(self, top: str) -> Iterator[str]:
        for folder, folders, names in os.walk(top, onerror=self._unreadable):
            folders[:] = sorted(
                name
                for name in folders
                if not name.startswith(".")
                and os.path.realpath(os.path.join(folder, name)) != self._out_dir
            )
            shown = [name for name in names if not name.startswith(".") or is_section_text(name)]
            yield from filter(_may_hold_kernels, [os.path.join(folder, n) for n in sorted(shown)])

    def _unreadable(self, error: OSError) -> None:
        self.failures.append(IgaDepsError(f"cannot read it: {error.strerror}", error.filename))

    def _is_taken(self, path: str) -> bool:
        suffix = os.path.splitext(path)[1].lower()
        if suffix in TEXT_SUFFIXES or not self._binaries:
            return suffix in TEXT_SUFFIXES
        if _is_library(path):
            return False
        if self._dumps or suffix not in DUMP_SUFFIXES or not os.access(path, os.R_OK):
            return True
        return _is_container(path)


def _may_hold_kernels(path: str) -> bool:
    stem, suffix = os.path.splitext(path)
    suffix = suffix.lower()
    if not os.path.isfile(path) and os.path.exists(path):
        return False
    if suffix in TEXT_SUFFIXES + RAW_SUFFIXES + SURE_CONTAINERS or _is_library(path):
        return True
    if suffix == ".dat":  # the compiler dumps the code of each text under this name too
        return not os.path.exists(f"{stem}.asm")
    return suffix in DUMP_SUFFIXES or (suffix in CONTAINER_SUFFIXES and _is_container(path))


def _is_library(path: str) -> bool:
    """A version may follow the extension, as in `libkernels.so.1.2`."""
    return path.lower().rstrip(".0123456789").endswith((".so", ".dll"))


def _is_container(path: str) -> bool:
    return first_bytes(path, _MAGIC_BYTES).startswith(CONTAINER_MAGIC)


def is_excluded(path: str, name: str, patterns: list[tuple[str, str]]) -> bool:
    """A pattern may match the file or a folder above it, by its last part or by its path."""
    if not patterns:
        return False
    from fnmatch import fnmatch

    for pattern, base in patterns:
        for spelling in (name, os.path.relpath(path, base or "."), os.path.abspath(path)):
            parts = spelling.split(os.sep)
            candidates = ["/".join(parts[: end + 1]) for end in range(len(parts))]
            candidates += parts if spelling == name else []
            if any(fnmatch(each, os.path.normpath(pattern)) for each in candidates):
                return True
    return False
