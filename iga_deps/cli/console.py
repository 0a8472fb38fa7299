"""Standard output, standard error and exit statuses."""

import os
import sys
from typing import TextIO

from iga_deps.errors import IgaDepsError

FINE = 0
FOUND = 1  # errors were found, or --fix edited
BAD_INPUT = 2
JSON_VERSION = 1


def emit(result: str | bytes) -> None:
    """Write to standard output, as UTF-8 whatever the locale."""
    data = memoryview(
        result.encode("utf-8", "surrogateescape") if isinstance(result, str) else result
    )
    try:
        while data:
            data = data[os.write(1, data) :]
    except BrokenPipeError:
        raise
    except OSError as error:
        raise IgaDepsError(f"cannot write to standard output: {error.strerror}") from None


def emit_json(**content: object) -> None:
    import json

    emit(json.dumps({"version": JSON_VERSION, **content}) + "\n")


def report(message: str) -> None:
    print(message, file=sys.stderr)


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def wants_colour(stream: TextIO | None) -> bool:
    return is_terminal(stream) and not os.environ.get("NO_COLOR")
