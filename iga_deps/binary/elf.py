"""The sections, symbols, relocations and notes of an ELF file, with every size checked.

This uses the structures of pyelftools but not its `ELFFile`, which follows links between
sections recursively, inflates compressed ones and reads short where a size lies.
"""

import struct
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from elftools.elf.structs import ELFStructs

from iga_deps.binary.program import cut, damaged, read_name
from iga_deps.errors import IgaDepsError

_CLASS_AND_ORDER = b"\x02\x01"  # 64-bit, little-endian
_WITHOUT_BYTES = ("SHT_NULL", "SHT_NOBITS")
_NOTE_HEADER = struct.Struct("<3I")
# Names may share their bytes, so a small file could otherwise spell gigabytes of them.
_NAME_BYTES_PER_BYTE = 16


class Section(NamedTuple):
    number: int
    name: str
    type: str | int  # pyelftools names the standard ones
    data: bytes
    link: int
    info: int


class Symbol(NamedTuple):
    name: str
    is_function: bool
    section: str | int
    value: int
    size: int


@cache
def _structures() -> Any:
    structures = ELFStructs(little_endian=True, elfclass=64)
    structures.create_basic_structs()
    structures.create_advanced_structs()
    return structures


def _records(layout: Any, data: bytes, what: str) -> Iterator[Any]:
    size = layout.sizeof()
    if len(data) % size:
        raise damaged(f"{what} ends inside an entry")
    for start in range(0, len(data), size):
        yield layout.parse(data[start : start + size])


class Elf:
    def __init__(self, data: bytes) -> None:
        layout = _structures().Elf_Ehdr
        header = cut(data, 0, layout.sizeof(), "the ELF header")
        if header[4:6] != _CLASS_AND_ORDER:
            raise IgaDepsError("this ELF file is not 64-bit little-endian, as Intel's kernels are")
        self._data = data
        self._header = layout.parse(header)
        self._name_budget = _NAME_BYTES_PER_BYTE * len(data)
        # As numbers: which of them pyelftools has a name for depends on its version.
        self.type, self.machine = struct.unpack_from("<2H", header, 16)

    def sections(self) -> list[Section]:
        headers = self._section_headers()
        self._refuse_overlaps(headers)
        contents = [self._content(number, header) for number, header in enumerate(headers)]
        if self._header.e_shstrndx >= len(headers):
            raise damaged("the table of section names is missing")
        names = contents[self._header.e_shstrndx]
        return [
            Section(n, self._name(names, h.sh_name), h.sh_type, contents[n], h.sh_link, h.sh_info)
            for n, h in enumerate(headers)
        ]

    def symbols(self, table: Section, sections: list[Section]) -> list[Symbol]:
        if table.link >= len(sections) or sections[table.link].type != "SHT_STRTAB":
            raise damaged("the table of symbol names is missing")
        names = sections[table.link].data
        return [
            Symbol(
                self._name(names, entry.st_name),
                entry.st_info.type == "STT_FUNC",
                entry.st_shndx,
                entry.st_value,
                entry.st_size,
            )
            for entry in _records(_structures().Elf_Sym, table.data, "the symbol table")
        ]

    def _section_headers(self) -> list[Any]:
        header, layout = self._header, _structures().Elf_Shdr
        if header.e_shentsize != layout.sizeof():
            raise damaged(f"a section header has {layout.sizeof()} bytes, not {header.e_shentsize}")
        size = header.e_shnum * header.e_shentsize
        table = cut(self._data, header.e_shoff, size, "the section table")
        return list(_records(layout, table, "the section table"))

    def _refuse_overlaps(self, headers: list[Any]) -> None:
        """Besides catching a size that lies, this bounds the sections' sum by the file's size."""
        header = self._header
        parts = [
            (0, _structures().Elf_Ehdr.sizeof(), "the ELF header"),
            (header.e_shoff, header.e_shnum * header.e_shentsize, "the section table"),
        ]
        for number, each in enumerate(headers):
            if each.sh_size and each.sh_type not in _WITHOUT_BYTES:
                parts.append((each.sh_offset, each.sh_size, f"section {number}"))
        for (start, size, first), (following, _, second) in pairwise(sorted(parts)):
            if start + size > following:
                raise damaged(f"{first} runs into {second}")

    def _content(self, number: int, header: Any) -> bytes:
        if header.sh_type in _WITHOUT_BYTES:
            return b""
        return cut(self._data, header.sh_offset, header.sh_size, f"section {number}")

    def _name(self, table: bytes, start: int) -> str:
        end = table.find(b"\0", start)
        if end < 0:
            raise damaged("a name lies outside its string table")
        self._name_budget -= end - start
        if self._name_budget < 0:
            raise damaged("its names are far longer than the file")
        return read_name(table[start:end])


def relocations(section: Section) -> Iterator[tuple[int, int, int]]:
    """The offset, type and symbol number of each entry."""
    layout = _structures().Elf_Rela if section.type == "SHT_RELA" else _structures().Elf_Rel
    size = 24 if section.type == "SHT_RELA" else 16  # computed fields keep `sizeof` from saying
    for start in range(0, len(section.data), size):
        entry = layout.parse(cut(section.data, start, size, f"an entry of `{section.name}`"))
        yield entry.r_offset, entry.r_info_type, entry.r_info_sym


def notes(section: Section) -> Iterator[tuple[str, int, bytes]]:
    """The owner, type and content of each note."""
    data, what = section.data, f"a note in `{section.name}`"
    start = 0
    while start < len(data):
        owner_size, size, kind = _NOTE_HEADER.unpack(cut(data, start, _NOTE_HEADER.size, what))
        start += _NOTE_HEADER.size
        owner = read_name(cut(data, start, owner_size, what))
        start += owner_size + -owner_size % 4
        yield owner, kind, cut(data, start, size, what)
        start += size + -size % 4
