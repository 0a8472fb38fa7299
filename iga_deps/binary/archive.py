"""Reads and writes an `ar` archive, in which `ocloc` packs a program for each of several GPUs."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from iga_deps.binary.image import cut, damaged, read_name

MAGIC = b"!<arch>\n"
_HEADER_BYTES = 60
_HEADER = re.compile(rb"(.{16}).{32}(\d+) *`\n", re.DOTALL)
_LONG_NAMES = "//"
_MAX_NAME_BYTES = 255
_FILLER = re.compile(r"pad_\d+")
_SYMBOL_INDEX = ""
PORTABLE_FORM = "generic_ir"
_SIZE_FIELD = slice(48, 58)
_ALIGNMENT = 8
_IP_VERSION = re.compile(r"(?:32|64)\.(\d{1,3})\.(\d{1,3})\.(\d{1,3})")


class Member(NamedTuple):
    name: str
    header: bytes
    content: bytes

    def is_program(self) -> bool:
        return self.name not in (_LONG_NAMES, _SYMBOL_INDEX, PORTABLE_FORM)


def read_members(data: bytes) -> list[Member]:
    """Every member but those that only align the next one."""
    members = []
    long_names = b""
    name = ""
    for field, header, content in _entries(data):
        name = field if field == _LONG_NAMES else field.removesuffix("/")
        if field == _LONG_NAMES:
            long_names = content
        elif re.fullmatch(r"/[0-9]+", field):
            start = int(field[1:])
            name = read_name(long_names[start : start + _MAX_NAME_BYTES].partition(b"/\n")[0])
            if not name:
                raise damaged("the name of a member is missing")
        if not _FILLER.fullmatch(name):
            members.append(Member(name, header, content))
    if _FILLER.fullmatch(name):
        raise damaged(f"the member that `{name}` aligns is missing")
    return members


def ip_version_in(name: str) -> tuple[int, ...] | None:
    """Members are named by pointer size and IP version, as in `64.12.60.7`."""
    match = _IP_VERSION.fullmatch(name)
    return tuple(map(int, match.groups())) if match else None


def _entries(data: bytes) -> Iterator[tuple[str, bytes, bytes]]:
    start = len(MAGIC)
    while start < len(data):
        match = _HEADER.fullmatch(cut(data, start, _HEADER_BYTES, "the header of a member"))
        if match is None:
            raise damaged(f"no archive member starts at byte {start}")
        name, size = read_name(match[1].rstrip()), int(match[2])
        yield name, match[0], cut(data, start + _HEADER_BYTES, size, f"the member `{name}`")
        start += _HEADER_BYTES + size + size % 2


def write_archive(members: list[Member]) -> bytes:
    """Names and order stay, since the runtime takes the first member that suits its GPU."""
    out = bytearray(MAGIC)
    fillers = 0
    for member in members:
        if member.name == _SYMBOL_INDEX:  # it holds file offsets, and the runtime never reads it
            continue
        if (len(out) + _HEADER_BYTES) % _ALIGNMENT:
            size = _ALIGNMENT - (len(out) + 2 * _HEADER_BYTES) % _ALIGNMENT
            out += _entry((b"pad_%d/" % fillers).ljust(16) + member.header[16:], b" " * size)
            fillers += 1
        out += _entry(member.header, member.content)
    return bytes(out)


def _entry(header: bytes, content: bytes) -> bytes:
    sized = bytearray(header)
    sized[_SIZE_FIELD] = b"%-10d" % len(content)
    return bytes(sized) + content + bytes(len(content) % 2)
