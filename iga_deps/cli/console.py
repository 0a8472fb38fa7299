"""Standard output, standard error and exit statuses."""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from iga_deps.errors import IgaDepsError, printable

FINE = 0
FOUND = 1  # errors were found, or --fix edited
BAD_INPUT = 2
JSON_VERSION = 1
# A file in pieces, so that a small change to a large library does not take a copy of it.
Content = Sequence[bytes | memoryview]


def emit(result: str | bytes | memoryview) -> None:
    """Write to standard output, as UTF-8 whatever the locale."""
    data = result.encode("utf-8", "surrogateescape") if isinstance(result, str) else result
    try:
        write_all(1, [data])
    except BrokenPipeError:
        raise
    except OSError as error:
        raise IgaDepsError(f"cannot write to standard output: {error.strerror}") from None


def write_all(descriptor: int, pieces: Content) -> None:
    for piece in pieces:
        rest = memoryview(piece)
        while rest:
            rest = rest[os.write(descriptor, rest) :]


def emit_json(**content: object) -> None:
    import json

    emit(json.dumps({"version": JSON_VERSION, **content}) + "\n")


def emit_kernels(entries: Iterable[str]) -> None:
    """A document of kernels, each of which is JSON already."""
    emit(f'{{"version": {JSON_VERSION}, "kernels": [{", ".join(entries)}]}}\n')


def report(message: str) -> None:
    """Write to standard error. A message may quote any name, so it is made printable here."""
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def wants_colour(stream: TextIO | None) -> bool:
    return is_terminal(stream) and not os.environ.get("NO_COLOR")
