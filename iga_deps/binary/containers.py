"""Tells the kinds of container apart, and finds the programs in a file. It needs no libiga64.

A file is a tree of parts. A host library holds archives or programs, each perhaps compressed, and
an archive holds programs. The programs at the leaves are the file's *members*. Finding them reads
only headers and names. The code of a member is read when someone asks for it.
"""

import re
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from iga_deps.binary import archive, compression, elf, patch_tokens, zebin
from iga_deps.binary.image import Code, Outline, damaged
from iga_deps.errors import IgaDepsError

_WINDOWS_MAGIC = b"MZ"
MAGIC = (elf.MAGIC, patch_tokens.MAGIC, archive.MAGIC)

# An ELF header up to `e_type` and `e_machine`. A zebin has machine 205, or one of the types that
# predate that number. Type 0xFF04 is the older container.
_IDENTITY = rb"\x7fELF[\x01\x02]\x01.{10}"
_GPU_ELF = re.compile(_IDENTITY + rb"(?:(?P<older>\x04\xff)|[\x11-\x13]\xff|..\xcd\x00)", re.DOTALL)
_DEVICE_BINARY = 0xFF000005  # the type of the section with the `CTNI` program


class Kind(Enum):
    """Each value is what a message calls such a file."""

    RAW = "raw machine code"
    ZEBIN = "a zebin"
    OLDER = "a program in the older container"
    ARCHIVE = "an archive"
    HOST = "a host file"
    COMPRESSED = "a compressed program"


class Part(NamedTuple):
    """A stretch of the file or, inside a compressed part, of what that unpacks to."""

    kind: Kind
    start: int
    end: int
    children: list["Part"]
    member: int = -1  # for a program, its number among the members


class Place(NamedTuple):
    """Where a part lies: the names that lead to it, and the compressed part around it, if any."""

    labels: tuple[str, ...] = ()
    frame: tuple[int, int] | None = None

    def within(self, label: str) -> "Place":
        return Place((*self.labels, label), self.frame)

    def __str__(self) -> str:
        """Such as `64.bmg` in an archive, or `@0x2040:64.bmg` if that lies in a host file."""
        return ":".join(self.labels).replace(":@", "@")


class Member(NamedTuple):
    """One program: the kernels for one GPU. It has no name if it is the whole file."""

    name: str
    place: Place
    part: Part
    outline: Outline


def kind_of(data: bytes, start: int = 0) -> Kind:
    """Going by the first bytes alone. Whatever is no container counts as raw code."""
    if data.startswith(archive.MAGIC, start):
        return Kind.ARCHIVE
    if match := _GPU_ELF.match(data, start):
        return Kind.OLDER if match["older"] else Kind.ZEBIN
    if data.startswith(patch_tokens.MAGIC, start):
        return Kind.OLDER
    is_windows = data.startswith(_WINDOWS_MAGIC, start) and b"\0" in data[start : start + 64]
    return Kind.HOST if is_windows or data.startswith(elf.MAGIC, start) else Kind.RAW


class Container:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.members: list[Member] = []
        self._unpacked = (-1, b"")  # only the latest compressed part is held, with its offset
        self.root = self._whole(data, 0, len(data), Place())
        if not self.members and self.root.kind is Kind.HOST:
            raise IgaDepsError(
                "this is not a compiled program for an Intel GPU, and holds none;"
                " pass what `ocloc compile` writes, or a host file that was compiled ahead of time"
            )
        if not any(member.outline.names for member in self.members):
            raise IgaDepsError("the container holds no kernels")

    def content(self, member: Member) -> memoryview:
        frame = member.place.frame
        data = self.data if frame is None else self.unpacked(*frame)
        return memoryview(data)[member.part.start : member.part.end]

    def codes(self, member: Member) -> list[Code]:
        content = self.content(member)
        if member.part.kind is Kind.ZEBIN:
            return zebin.Zebin(elf.Elf(content)).codes()
        is_bare = content[: len(elf.MAGIC)] != elf.MAGIC
        program = bytes(content) if is_bare else _device_binary(elf.Elf(content))
        return patch_tokens.read_patch_tokens(program)[1]

    def unpacked(self, start: int, end: int) -> bytes:
        if self._unpacked[0] != start:
            self._unpacked = start, compression.unpacked(self.data, start, end, MAGIC)[0]
        return self._unpacked[1]

    def _whole(self, data: bytes, start: int, end: int, place: Place) -> Part:
        """A stretch that something else delimits: a file, a member, or what a frame unpacks to."""
        kind = kind_of(data, start)
        if kind is Kind.HOST:
            return Part(kind, start, end, list(self._embedded(data, start, end, place)))
        if kind is Kind.RAW:
            raise IgaDepsError("this is neither an ELF file nor a `CTNI` program")
        count = len(self.members)
        part = self._image(data, start, end, place)
        if _GPU_ELF.search(data, part.end, end):
            # SYCL lays programs end to end. Something may know their offsets, as in a host file.
            del self.members[count:]
            return Part(Kind.HOST, start, end, list(self._embedded(data, start, end, place)))
        if kind is Kind.ARCHIVE and data[part.end : end].strip(b"\0\n"):
            raise damaged(f"no archive member starts at byte {part.end - start}")
        return part

    def _image(self, data: bytes, start: int, limit: int, place: Place) -> Part:
        """The archive or the program at `start`, which tells its own size."""
        kind = kind_of(data, start)
        if kind is Kind.ARCHIVE:
            return self._archive(data, start, limit, place)
        outline = _outline(kind, memoryview(data)[start:limit])
        if outline.device.ip_version is None and place.labels:
            version = archive.ip_version_in(place.labels[-1])
            outline = outline._replace(device=outline.device._replace(ip_version=version))
        part = Part(kind, start, start + outline.size, [], len(self.members))
        self.members.append(Member(str(place), place, part, outline))
        return part

    def _archive(self, data: bytes, start: int, limit: int, place: Place) -> Part:
        entries, end = archive.read_entries(data, start, limit)
        children = []
        for entry in filter(archive.Entry.is_program, entries):
            kind = kind_of(data, entry.start)
            if kind is Kind.RAW and place.labels:  # a host file may keep anything in an archive
                continue
            try:
                if kind is Kind.ARCHIVE:
                    raise IgaDepsError("this is neither an ELF file nor a `CTNI` program")
                children.append(self._whole(data, entry.start, entry.end, place.within(entry.name)))
            except IgaDepsError as error:
                raise IgaDepsError(f"member `{entry.name}`: {error.message}") from None
        return Part(Kind.ARCHIVE, start, end, children)

    def _embedded(self, data: bytes, base: int, end: int, place: Place) -> Iterator[Part]:
        """The images in a host file. SYCL gives them a section, but others keep them anywhere."""
        position, next_elf = base, -1
        while True:
            if next_elf < position:
                next_elf = _next_program(data, position, end)
            part = None if place.frame else self._compressed(base, position, next_elf, end, place)
            if part is None and next_elf == end:
                return
            if part is None:
                start = _archive_around(data, position, next_elf, end)
                label = f"@{start - base:#x}"
                try:
                    part = self._image(data, start, end, place.within(label))
                except IgaDepsError as error:
                    raise IgaDepsError(f"the program {label}: {error.message}") from None
            yield part
            position = part.end

    def _compressed(
        self, base: int, position: int, before: int, limit: int, place: Place
    ) -> Part | None:
        """The first compressed image that starts from `position` on, and `before` that offset."""
        while (start := self.data.find(compression.MAGIC, position, before)) >= 0:
            content, end = compression.unpacked(self.data, start, limit, MAGIC)
            if content:
                self._unpacked = start, content
                inside = Place((*place.labels, f"@{start - base:#x}"), (start, end))
                try:
                    image = self._whole(content, 0, len(content), inside)
                except IgaDepsError as error:
                    raise IgaDepsError(f"the program {inside}: {error.message}") from None
                return Part(Kind.COMPRESSED, start, end, [image])
            position = start + 1
        return None


def _next_program(data: bytes, position: int, end: int) -> int:
    """Where the next ELF file for a GPU starts, or else `end`."""
    while (position := data.find(elf.MAGIC, position, end)) >= 0:
        if _GPU_ELF.match(data, position, end):
            return position
        position += 1
    return end


def _archive_around(data: bytes, position: int, program: int, end: int) -> int:
    """Where the archive starts whose first program is at `program`, or else that offset."""
    start = data.rfind(archive.MAGIC, position, program)
    entries = archive.read_entries(data, start, end)[0] if start >= 0 else []
    starts = [entry.start for entry in entries if entry.is_program()]
    return start if starts[:1] == [program] else program


def _outline(kind: Kind, data: memoryview) -> Outline:
    if kind is Kind.ZEBIN:
        return zebin.outline(elf.Elf(data), data)
    if data[: len(elf.MAGIC)] != elf.MAGIC:
        return patch_tokens.outline(bytes(data))
    file = elf.Elf(data)
    return patch_tokens.outline(_device_binary(file))._replace(size=file.size())


def _device_binary(file: elf.Elf) -> bytes:
    found = [section for section in file.sections if section.type == _DEVICE_BINARY]
    if len(found) != 1:
        raise damaged(f"it should have one device binary, and has {len(found)}")
    return found[0].data
