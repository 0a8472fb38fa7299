"""Finds the files that paths stand for, reads them, and replaces them atomically."""

import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

from iga_deps.api.loading import (
    CONTAINER_MAGIC,
    CONTAINER_SUFFIXES,
    RAW_SUFFIXES,
    TEXT_SUFFIXES,
    read_file,
    read_stream,
)
from iga_deps.cli.console import write_all
from iga_deps.errors import IgaDepsError

STDIN = "-"
_SURE_CONTAINERS = (".zebin", ".elf", ".progbin")
_MOST_LINKS = 40
Exclusions = Callable[[str], list[tuple[str, str]]]


def read_input(path: str) -> bytes:
    if path != STDIN:
        return read_file(path)
    if sys.stdin is None:
        raise IgaDepsError("standard input is closed")
    return read_stream(sys.stdin.buffer, "<stdin>")


class Inputs:
    """`files` maps each path to its name below the folder that it was found in."""

    def __init__(
        self, paths: list[str], exclusions: Exclusions, binaries: bool, skip: str | None = None
    ) -> None:
        self.files: dict[str, str] = {}
        self.failures: list[IgaDepsError] = []
        self._binaries = binaries
        self._skip = skip and os.path.realpath(skip)
        seen: set[tuple[str, str]] = set()
        real_folder = cache(os.path.realpath)
        for path in paths:
            for file, name in self._expand(path, exclusions(path)):
                folder, last = os.path.split(_followed(file))
                if (real := (real_folder(folder), last)) not in seen:
                    seen.add(real)
                    self.files[file] = name

    def _expand(self, path: str, patterns: list[tuple[str, str]]) -> list[tuple[str, str]]:
        if path == STDIN or not os.path.isdir(path):
            found = [(path, os.path.basename(path))]
        else:
            prefix = os.path.join(path, "")
            found = [(file, file.removeprefix(prefix)) for file in self._walk(path)]
            if not found:
                kinds = ".asm files or containers" if self._binaries else ".asm files"
                self.failures.append(IgaDepsError(f"this folder holds no {kinds}", path))
        return [(file, name) for file, name in found if not is_excluded(file, name, patterns)]

    def _walk(self, top: str) -> Iterator[str]:
        for folder, folders, names in os.walk(top, onerror=self._unreadable):
            folders[:] = sorted(
                name
                for name in folders
                if not name.startswith(".")
                and os.path.realpath(os.path.join(folder, name)) != self._skip
            )
            paths = (
                os.path.join(folder, name) for name in sorted(names) if not name.startswith(".")
            )
            yield from filter(self._holds_kernels, paths)

    def _unreadable(self, error: OSError) -> None:
        self.failures.append(IgaDepsError(f"cannot read it: {error.strerror}", error.filename))

    def _holds_kernels(self, path: str) -> bool:
        suffix = os.path.splitext(path)[1].lower()
        if not os.path.isfile(path) and os.path.exists(path):
            return False
        if suffix in TEXT_SUFFIXES:
            return True
        if not self._binaries or suffix not in CONTAINER_SUFFIXES + RAW_SUFFIXES:
            return False
        if suffix in _SURE_CONTAINERS + RAW_SUFFIXES or not os.access(path, os.R_OK):
            return True
        with open(path, "rb") as file:
            return file.read(8).startswith(CONTAINER_MAGIC)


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


def _followed(path: str) -> str:
    """The file that `path` is a link to, or else `path`."""
    return os.path.realpath(path) if os.path.islink(path) else path


def write_file(path: str, data: bytes) -> None:
    """Keeps the file's mode and the links to it. On any failure it stays as it was."""
    try:
        old = os.stat(path) if os.path.exists(path) else None
        if (descriptor := _descriptor_named(path)) is not None:
            write_all(descriptor, data)
        elif old is None or stat.S_ISREG(old.st_mode):
            with _signals_deferred():
                _replace(_followed(path), data, old)
        else:  # a device or a pipe
            with open(path, "wb") as file:
                file.write(data)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise IgaDepsError(f"cannot write it: {error.strerror}", path) from None


def _descriptor_named(path: str) -> int | None:
    """`/dev/stdout` and the like stand for an open file, which may be open for appending."""
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """A request to stop takes effect after the block, so that it leaves no temporary file."""
    import signal

    received: list[int] = []
    usual = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    }
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
        for each in received:
            signal.raise_signal(each)


def _replace(path: str, data: bytes, old: os.stat_result | None) -> None:
    temporary = os.path.join(os.path.dirname(path), f".iga-deps-{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb", buffering=0) as file:
            if old is not None:
                with suppress(PermissionError):
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            write_all(file.fileno(), data)
            if old is not None:
                os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise
