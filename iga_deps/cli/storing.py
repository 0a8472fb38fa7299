"""Writes a file so that a failure, a signal or a second run at the same time loses nothing."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from iga_deps.cli.console import Content, report, write_all
from iga_deps.errors import IgaDepsError, counted

_MOST_LINKS = 40
_ANY_WRITE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
Version = tuple[int, int, int, int]  # it changes whenever a file is written or replaced


def followed(path: str) -> str:
    """The file that `path` is a link to, or else `path`."""
    return os.path.realpath(path) if os.path.islink(path) else path


def _version(status: os.stat_result) -> Version:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def updating(path: str | None) -> Iterator[Version | None]:
    """Holds a file from before it is read until it is written. Pass the value to `write_file`.

    Another run waits here, and then reads what this one wrote. None holds nothing.
    """
    if path is None or not os.path.isfile(path) or not os.access(path, os.R_OK):
        yield None
        return
    import fcntl

    while True:
        with open(path, "rb") as file:
            with suppress(OSError):  # without locks, `write_file` still notices the other run
                fcntl.flock(file, fcntl.LOCK_EX)
            status = os.fstat(file.fileno())
            # The run that had the lock may have put another file under this name.
            if not os.path.exists(path) or os.path.samestat(status, os.stat(path)):
                yield _version(status)
                return


def write_file(path: str, data: Content, expected: Version | None = None) -> None:
    """Keeps the file's mode and the links to it. On any failure it stays as it was."""
    try:
        old = os.stat(path) if os.path.exists(path) else None
        if (descriptor := _descriptor_named(path)) is not None:
            write_all(descriptor, data)
        elif old is None or stat.S_ISREG(old.st_mode):
            _check_replaceable(path, old, expected)
            with _signals_deferred():
                _replace(followed(path), data, old)
        else:  # a device or a pipe
            with open(path, "wb") as file:
                file.writelines(data)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise IgaDepsError(f"cannot write it: {error.strerror}", path) from None


def _check_replaceable(path: str, old: os.stat_result | None, expected: Version | None) -> None:
    if expected is not None and (old is None or _version(old) != expected):
        message = "something else has changed it since it was read, so it is left alone; try again"
        raise IgaDepsError(message, path)
    # Renaming asks only for the right to write the folder, and root may write any file.
    if old is not None and not (old.st_mode & _ANY_WRITE and os.access(path, os.W_OK)):
        raise IgaDepsError("it is read-only; make it writable, or write to another file", path)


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


def _replace(path: str, data: Content, old: os.stat_result | None) -> None:
    """The whole new content is on the disk before the old is touched."""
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
        if old is None or old.st_nlink == 1:
            os.replace(temporary, path)
        else:
            _overwrite(path, data)
            others = counted(old.st_nlink - 1, "other name")
            report(f"{path}: note: the change also shows under its {others} (hard links)")
    finally:
        with suppress(OSError):
            os.unlink(temporary)


def _overwrite(path: str, data: Content) -> None:
    """Renaming would leave the other hard links with the old content."""
    with open(path, "r+b", buffering=0) as file:

        def put(content: Content) -> None:
            file.seek(0)
            write_all(file.fileno(), content)
            file.truncate()
            os.fsync(file.fileno())

        before = file.readall()
        try:
            put(data)
        except BaseException:
            put([before])
            raise
