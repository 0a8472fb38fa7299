"""Writes a command's output, but never over a file that the command needs or was not to change."""

import os
import stat
from collections.abc import Iterable

from iga_deps.api.loading import (
    CONTAINER_SUFFIXES,
    RAW_SUFFIXES,
    SURE_CONTAINERS,
    TEXT_SUFFIXES,
    is_machine_code,
)
from iga_deps.cli.console import Content, emit
from iga_deps.cli.files import STDIN, first_bytes
from iga_deps.cli.storing import Version, write_file
from iga_deps.errors import IgaDepsError

_TEXT = "text"
_RAW = "raw machine code"
_UTF_16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_SAMPLE_BYTES = 256


class InputFiles:
    """A command's inputs by device and inode, so that the spelling of a path plays no part."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths: dict[tuple[int, int], list[str]] = {}
        for path in paths:
            if identity := _identity(0 if path == STDIN else path):
                self._paths.setdefault(identity, []).append(path)

    def is_replaced_by(self, output: str, allowed: str | None = None) -> bool:
        """Whether `output` is the input `allowed`. Being any other input is an error."""
        identity = _identity(1 if output == STDIN else output)
        paths = self._paths.get(identity, []) if identity else []
        if paths and (allowed not in paths or output == STDIN):
            name = "the file on standard input" if paths[0] == STDIN else paths[0]
            raise IgaDepsError(f"the output would replace {name}, an input; write to another file")
        return bool(paths)


def _identity(file: str | int) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def write_output(
    output: str, data: bytes | Content, makes_folders: bool = False, expected: Version | None = None
) -> None:
    """With `expected`, the output is an input that is updated: see `storing.updating`."""
    pieces = [data] if isinstance(data, bytes) else data
    if output == STDIN:
        for piece in pieces:
            emit(piece)
        return
    start = b"".join([piece[:_SAMPLE_BYTES] for piece in pieces[:2]])[:_SAMPLE_BYTES]
    if expected is None and start:
        _check_kind(output, _kind_of(start))
    if makes_folders and not os.path.isdir(folder := os.path.dirname(output) or "."):
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError as error:
            raise IgaDepsError(f"cannot make its folder: {error.strerror}", output) from None
    write_file(output, pieces, expected)


def _kind_of(start: bytes) -> str:
    """What a message calls a file that begins like this. Machine code is full of NULs."""
    if is_machine_code(start, ""):
        from iga_deps.binary.containers import kind_of

        return kind_of(start).value
    return _RAW if b"\0" in start and not start.startswith(_UTF_16_MARKS) else _TEXT


def _check_kind(output: str, kind: str) -> None:
    """`-o PROGRAM` on a text is an easy slip for `patch`, and would destroy the program."""
    start = first_bytes(output, _SAMPLE_BYTES) if _identity(output) else b""
    old = _kind_of(start) if start and not output.startswith("/dev/") else kind
    suffix = os.path.splitext(output)[1].lower()
    unfit = CONTAINER_SUFFIXES + RAW_SUFFIXES if kind == _TEXT else TEXT_SUFFIXES
    if old != kind:
        problem = f"this is {'a binary' if old == _RAW else old}, and the output is {kind}"
        advice = "write to another file, or remove this one first"
    elif suffix in unfit or (kind == _RAW and suffix in SURE_CONTAINERS):
        problem = f"the output is {kind}, which a name that ends in {suffix} does not stand for"
        advice = "choose another name"
    else:
        return
    if kind == _TEXT and (old == _RAW or suffix in RAW_SUFFIXES):
        advice = f"`assign --binary` writes raw code; otherwise {advice}"
    elif kind in (_TEXT, _RAW) and (old != _TEXT or suffix in CONTAINER_SUFFIXES):
        advice = f"`iga-deps patch PROGRAM TEXT` puts a kernel into a program; otherwise {advice}"
    raise IgaDepsError(f"{problem}; {advice}", output)
