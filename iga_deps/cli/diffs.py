"""`lint --diff`."""

import difflib
import io
import os


def unified_diff(path: str, old: bytes, new: bytes) -> bytes:
    """One that `patch -p0` applies."""
    if old == new:
        return b""
    name = os.fsencode(path)
    lines = difflib.diff_bytes(
        difflib.unified_diff, io.BytesIO(old).readlines(), io.BytesIO(new).readlines(), name, name
    )
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in lines
    )
