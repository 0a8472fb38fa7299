"""Writes a command's output, but never over a file that the command needs or was not to change."""

import os
import stat
from collections.abc import Iterable

from iga_deps.cli.console import emit
from iga_deps.cli.files import STDIN, write_file
from iga_deps.errors import IgaDepsError

_NAMES_SHOWN = 6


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


def write_output(output: str, data: bytes, makes_folders: bool = False) -> None:
    if output == STDIN:
        emit(data)
        return
    if makes_folders and not os.path.isdir(folder := os.path.dirname(output) or "."):
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError as error:
            raise IgaDepsError(f"cannot make its folder: {error.strerror}", output) from None
    write_file(output, data)


def listed(names: Iterable[str]) -> str:
    """Names for a message of one line."""
    unique = [f"`{name}`" for name in dict.fromkeys(names)]
    more = len(unique) - _NAMES_SHOWN
    return ", ".join(unique[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
