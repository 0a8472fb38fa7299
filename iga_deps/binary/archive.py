"""Reads an `ar` archive, in which `ocloc` packs a program for each of several GPUs."""

import re
from collections.abc import Iterator

from iga_deps.binary.program import cut, damaged, read_name

MAGIC = b"!<arch>\n"
_HEADER_BYTES = 60
_HEADER = re.compile(rb"(.{16}).{32}(\d+) *`\n", re.DOTALL)
_LONG_NAMES = "//"
_MAX_NAME_BYTES = 255
_FILLER = re.compile(r"pad_\d+")
# The symbol index, and the portable form of the program.
_WITHOUT_CODE = ("", "generic_ir")
_IP_VERSION = re.compile(r"(?:32|64)\.(\d{1,3})\.(\d{1,3})\.(\d{1,3})")


def program_members(data: bytes) -> Iterator[tuple[str, bytes]]:
    """The name and content of each member that should be a program."""
    long_names = b""
    name = ""
    for field, content in _members(data):
        if field == _LONG_NAMES:
            long_names = content
            continue
        name = field.removesuffix("/")
        if re.fullmatch(r"/[0-9]+", field):
            start = int(field[1:])
            name = read_name(long_names[start : start + _MAX_NAME_BYTES].partition(b"/\n")[0])
            if not name:
                raise damaged("the name of a member is missing")
        if name not in _WITHOUT_CODE and not _FILLER.fullmatch(name):
            yield name, content
    if _FILLER.fullmatch(name):
        raise damaged(f"the member that `{name}` aligns is missing")


def ip_version_in(name: str) -> tuple[int, ...] | None:
    """Members are named by pointer size and IP version, as in `64.12.60.7`."""
    match = _IP_VERSION.fullmatch(name)
    return tuple(map(int, match.groups())) if match else None


def _members(data: bytes) -> Iterator[tuple[str, bytes]]:
    start = len(MAGIC)
    while start < len(data):
        match = _HEADER.fullmatch(cut(data, start, _HEADER_BYTES, "the header of a member"))
        if match is None:
            raise damaged(f"no archive member starts at byte {start}")
        name, size = read_name(match[1].rstrip()), int(match[2])
        yield name, cut(data, start + _HEADER_BYTES, size, f"the member `{name}`")
        start += _HEADER_BYTES + size + size % 2
