"""Reads and writes an `ar` archive, in which `ocloc` packs a program for each of several GPUs."""

import re
from typing import NamedTuple

from iga_deps.binary.image import damaged, read_name, require

MAGIC = b"!<arch>\n"
_HEADER_BYTES = 60
_HEADER = re.compile(rb"(?=.{58}`\n)(.{16}).{32}(\d{1,10}) *`\n", re.DOTALL)
_LONG_NAMES = "//"
_MAX_NAME_BYTES = 255
_FILLER = re.compile(r"pad_\d+")
_SYMBOL_INDEX = ""
PORTABLE_FORM = "generic_ir"
_SIZE_FIELD = slice(48, 58)
_ALIGNMENT = 8
_IP_VERSION = re.compile(r"(?:32|64)\.(\d{1,3})\.(\d{1,3})\.(\d{1,3})")


class Entry(NamedTuple):
    """A member's name, and where its content lies. Its header stands just before that."""

    name: str
    start: int
    end: int

    def is_program(self) -> bool:
        return self.name not in (_LONG_NAMES, _SYMBOL_INDEX, PORTABLE_FORM)


def read_entries(data: bytes, start: int, end: int) -> tuple[list[Entry], int]:
    """The members of the archive at `start`, less those that align the next one, and its end.

    Nothing states the size of an archive. It ends where no further header follows.
    """
    entries = []
    long_names = b""
    name = ""
    position = start + len(MAGIC)
    view = memoryview(data)
    while match := _HEADER.match(data, position, end):
        field, size = read_name(match[1].rstrip()), int(match[2])
        require(view[match.end() : end], size, f"the member `{field}`")
        name = field if field == _LONG_NAMES else field.removesuffix("/")
        if field == _LONG_NAMES:
            long_names = data[match.end() : match.end() + size]
        elif re.fullmatch(r"/[0-9]+", field):
            at = int(field[1:])
            name = read_name(long_names[at : at + _MAX_NAME_BYTES].partition(b"/\n")[0])
            if not name:
                raise damaged("the name of a member is missing")
        if not _FILLER.fullmatch(name):
            entries.append(Entry(name, match.end(), match.end() + size))
        position = min(match.end() + size + size % 2, end)
    if _FILLER.fullmatch(name):
        raise damaged(f"the member that `{name}` aligns is missing")
    return entries, position


def ip_version_in(name: str) -> tuple[int, ...] | None:
    """Members are named by pointer size and IP version, as in `64.12.60.7`."""
    match = _IP_VERSION.fullmatch(name)
    return tuple(map(int, match.groups())) if match else None


def write_archive(data: bytes, members: list[tuple[Entry, bytes]], size: int = 0) -> bytes:
    """An archive of entries from `data`, each with the content beside it.

    Names and order stay, since the runtime takes the first member that suits its GPU. An archive
    that would be smaller than `size` gets a longer first filler.
    """
    parts = [MAGIC]
    position, fillers = len(MAGIC), 0
    for entry, content in members:
        if entry.name == _SYMBOL_INDEX:  # it holds file offsets, and the runtime never reads it
            continue
        header = data[entry.start - _HEADER_BYTES : entry.start]
        if (position + _HEADER_BYTES) % _ALIGNMENT:
            blanks = _ALIGNMENT - (position + 2 * _HEADER_BYTES) % _ALIGNMENT
            parts.append(_entry((b"pad_%d/" % fillers).ljust(16) + header[16:], b" " * blanks))
            position += len(parts[-1])
            fillers += 1
        parts.append(_entry(header, content))
        position += len(parts[-1])
    if (spare := size - position) > 0:
        # The first member always has a filler. The runtime ignores a rest too short for a header.
        header, blanks_before = parts[1][:_HEADER_BYTES], parts[1][_HEADER_BYTES:]
        parts[1] = _entry(header, blanks_before + b" " * (spare - spare % _ALIGNMENT))
        parts.append(bytes(spare % _ALIGNMENT))
    return b"".join(parts)


def _entry(header: bytes, content: bytes) -> bytes:
    sized = bytearray(header)
    sized[_SIZE_FIELD] = b"%-10d" % len(content)
    return bytes(sized) + content + bytes(len(content) % 2)
