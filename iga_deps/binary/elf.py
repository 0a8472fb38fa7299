"""Reads a little-endian ELF file with every size checked, and lays one out again.

The `ELFFile` of pyelftools would not do: it cannot write, it follows links between sections
recursively, and it reads short where a size lies.
"""

import math
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from iga_deps.binary.image import cut, damaged, read_name
from iga_deps.errors import IgaDepsError

MAGIC = b"\x7fELF"
NULL, PROGBITS, SYMTAB, STRTAB, RELA, NOTE, NOBITS, REL = 0, 1, 2, 3, 4, 7, 8, 9  # `sh_type`
DEBUG = ".debug_"  # begins the name of each debug section
ADDRESS_64, ADDRESS_32 = 1, 2  # types of relocation
RELOCATED_BYTES = {ADDRESS_64: 8, ADDRESS_32: 4}

_SECTION_ALIGNMENT = 8
_RELOCATABLE, _INTEL_GPU = 1, 205  # `e_type` and `e_machine` of a zebin
_ALLOCATED_AND_EXECUTABLE = 6  # `sh_flags`
_WITHOUT_BYTES = (NULL, NOBITS)
_NOTE_HEADER = struct.Struct("<3I")
# Sections and names may share their bytes, so a small file could otherwise spell gigabytes.
_COPIES_PER_BYTE = 16


class _Class(NamedTuple):
    """The records of 32-bit or of 64-bit ELF."""

    header: struct.Struct
    section: struct.Struct
    symbol: struct.Struct
    symbol_order: tuple[int, ...]  # where name, value, size, info, other and section are
    rel: struct.Struct
    rela: struct.Struct
    kind_bits: int  # of a relocation's `r_info`


def _class(word: str, symbol: str, order: tuple[int, ...], kind_bits: int) -> _Class:
    return _Class(
        struct.Struct(f"<16s2HI3{word}I6H"),
        struct.Struct(f"<2I4{word}2I2{word}"),
        struct.Struct(symbol),
        order,
        struct.Struct(f"<2{word}"),
        struct.Struct(f"<2{word}{word.lower()}"),
        kind_bits,
    )


_64_BITS = b"\x02\x01"  # and little-endian
_CLASSES = {
    b"\x01\x01": _class("I", "<3I2BH", (0, 1, 2, 3, 4, 5), 8),
    _64_BITS: _class("Q", "<I2BH2Q", (0, 4, 5, 1, 2, 3), 32),
}


class _Header(NamedTuple):
    identity: bytes
    type: int
    machine: int
    version: int
    entry: int
    segments_at: int
    sections_at: int
    flags: int
    size: int
    segment_bytes: int
    segment_count: int
    section_bytes: int
    section_count: int
    names: int


class _SectionHeader(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_bytes: int

    def has_bytes(self) -> bool:
        return self.type not in _WITHOUT_BYTES


_NO_SECTION = _SectionHeader(*bytes(len(_SectionHeader._fields)))


class Section(NamedTuple):
    number: int
    name: str
    type: int
    data: bytes
    link: int
    info: int


class Symbol(NamedTuple):
    name: str
    value: int
    size: int
    info: int
    section: int

    def is_global(self) -> bool:
        return self.info >> 4 != 0


class Rela(NamedTuple):
    """An entry of a relocation section. In a REL section the addend is 0."""

    offset: int
    kind: int
    symbol: int
    addend: int


class Elf:
    """`data` may go on behind the file, as it does inside a host library.

    A library holds thousands of these, so a section's bytes are read only when they are needed.
    """

    def __init__(self, data: bytes | memoryview) -> None:
        identity = cut(data, 0, 16, "the ELF header")
        if identity[4:6] not in _CLASSES:
            raise IgaDepsError("this ELF file is not little-endian, as Intel's kernels are")
        self._data = data
        self._class = _CLASSES[identity[4:6]]
        self._budget = _COPIES_PER_BYTE * len(data)
        layout = self._class.header
        self._header = _Header(*layout.unpack(cut(data, 0, layout.size, "the ELF header")))
        self._rows = self._section_table()
        if not 0 < self._header.names < len(self._rows):
            raise damaged("the table of section names is missing")
        self._names = self._content(self._header.names)
        self._sections: list[Section] = []

    def _section_table(self) -> list[tuple[int, ...]]:
        header, layout = self._header, self._class.section
        if header.section_bytes < layout.size:
            raise damaged(f"a section header has {layout.size} bytes, not {header.section_bytes}")
        size = header.section_count * header.section_bytes
        table = cut(self._data, header.sections_at, size, "the section table")
        if header.section_bytes > layout.size:
            layout = struct.Struct(f"{layout.format}{header.section_bytes - layout.size}x")
        return list(layout.iter_unpack(table))

    @property
    def sections(self) -> list[Section]:
        if not self._sections:
            self._sections = [
                Section(
                    number, self._name(self._names, name), kind, self._content(number), link, info
                )
                for number, (name, kind, _, _, _, _, link, info, _, _) in enumerate(self._rows)
            ]
        return self._sections

    def named(self, prefix: bytes) -> list[tuple[str, int, int]]:
        """The name, offset and size of each section whose name begins with `prefix`."""
        names = self._names
        return [
            (self._name(names, name), offset, size if kind not in _WITHOUT_BYTES else 0)
            for name, kind, _, _, offset, size, _, _, _, _ in self._rows
            if names.startswith(prefix, name)
        ]

    def _content(self, number: int) -> bytes:
        _, kind, _, _, offset, size, _, _, _, _ = self._rows[number]
        if kind in _WITHOUT_BYTES:
            return b""
        content = cut(self._data, offset, size, f"section {number}")
        self._spend(size, "sections")
        return content

    def _name(self, table: bytes, start: int) -> str:
        end = table.find(b"\0", start)
        if end < 0:
            raise damaged("a name lies outside its string table")
        self._spend(end - start, "names")
        return read_name(table[start:end])

    def _spend(self, size: int, what: str) -> None:
        self._budget -= size
        if self._budget < 0:
            raise damaged(f"its {what} are far longer than the file")

    def _extents(self) -> list[tuple[int, int, int]]:
        """The start, end and number of each part of the file. The two tables have number -1."""
        header = self._header
        table_end = header.sections_at + header.section_count * header.section_bytes
        parts = [(0, self._class.header.size, -1), (header.sections_at, table_end, -1)]
        for number, (_, kind, _, _, offset, size, _, _, _, _) in enumerate(self._rows):
            if size and kind not in _WITHOUT_BYTES:
                parts.append((offset, offset + size, number))
        return sorted(parts)

    def size(self) -> int:
        """Where the last part of the file ends."""
        header = self._header
        ends = [
            offset + size if size and kind not in _WITHOUT_BYTES else 0
            for _, kind, _, _, offset, size, _, _, _, _ in self._rows
        ]
        if max(ends) > len(self._data):
            self._content(ends.index(max(ends)))  # which says what is missing
        return max(*ends, header.sections_at + header.section_count * header.section_bytes)

    def refuse_overlaps(self, numbers: set[int]) -> None:
        """Other sections may share their bytes, but not these."""
        reached, last = 0, -1
        for start, end, number in self._extents():
            if start < reached and (shared := {number, last} & numbers):
                raise damaged(f"`{self.sections[min(shared)].name}` overlaps another part")
            if end > reached:
                reached, last = end, number

    def symbols(self, table: Section) -> list[Symbol]:
        # The runtime looks these names up among those of the sections, whatever the link says.
        is_linked = table.link < len(self.sections) and self.sections[table.link].type == STRTAB
        names = self.sections[table.link if is_linked else self._header.names].data
        name, value, size, info, _, section = self._class.symbol_order
        return [
            Symbol(self._name(names, f[name]), f[value], f[size], f[info], f[section])
            for f in _records(self._class.symbol, table.data)
        ]

    def moved_symbols(self, table: Section, symbols: list[Symbol]) -> bytes:
        """`table` with the values and sizes of `symbols`."""
        layout = self._class.symbol
        _, value, size, *_ = self._class.symbol_order
        records = [list(record) for record in _records(layout, table.data)]
        for record, symbol in zip(records, symbols, strict=True):
            record[value], record[size] = symbol.value, symbol.size
        return _packed(layout, records)

    def relocations(self, section: Section) -> list[Rela]:
        layout = self._class.rela if section.type == RELA else self._class.rel
        bits = self._class.kind_bits
        return [
            Rela(offset, info % (1 << bits), info >> bits, addend[0] if addend else 0)
            for offset, info, *addend in _records(layout, section.data)
        ]

    def packed_relocations(self, section: Section, entries: list[Rela]) -> bytes:
        bits = self._class.kind_bits
        records = [(each.offset, each.symbol << bits | each.kind, each.addend) for each in entries]
        if section.type == RELA:
            return _packed(self._class.rela, records)
        return _packed(self._class.rel, [record[:2] for record in records])

    def rebuilt(self, contents: Mapping[int, bytes | None], size: int = 0) -> bytes:
        """The file with other contents in some sections. None drops one, and keeps its number.

        A file that would be smaller than `size` is filled up with zeros before its section table.
        """
        parts = []
        for section, header in zip(
            self.sections, map(_SectionHeader._make, self._rows), strict=True
        ):
            content = contents.get(section.number, section.data)
            if section.number == self._header.names:
                content = section.data
            parts.append((_NO_SECTION, b"") if content is None else (header, content))
        return _laid_out(self._class, self._header, parts, size)


def _laid_out(
    records: _Class, first: _Header, parts: list[tuple[_SectionHeader, bytes]], size: int = 0
) -> bytes:
    """A file of the header `first`, the content of each section, and the section table."""
    out = bytearray(records.header.size)
    headers = []
    for header, content in parts:
        if header.has_bytes():
            out += bytes(-len(out) % _alignment(header.offset))
            header = header._replace(offset=len(out), size=len(content))
            out += content
        headers.append(header._replace(offset=min(header.offset, len(out))))
    table = _packed(records.section, headers)
    out += bytes(-len(out) % _alignment(first.sections_at))
    spare = max(size - len(out) - len(table), 0)
    out += bytes(spare - spare % _SECTION_ALIGNMENT)
    # Only a debugger's copy of a zebin has segments, and they would point at the old places.
    first = first._replace(
        sections_at=len(out), section_bytes=records.section.size, segments_at=0, segment_count=0
    )
    records.header.pack_into(out, 0, *first)
    return bytes(out) + table + bytes(spare % _SECTION_ALIGNMENT)


def _alignment(old_offset: int) -> int:
    """A part is aligned no better than it was, or a program would outgrow its place for nothing."""
    return math.gcd(old_offset, _SECTION_ALIGNMENT)


def new_elf(sections: list[Section], symbols: list[Symbol]) -> bytes:
    """A 64-bit zebin of these sections, numbered from 1, and then the symbols and the names."""
    records = _CLASSES[_64_BITS]
    strings = bytearray(1)

    def stored(name: str) -> int:
        start = len(strings)
        strings.extend(name.encode() + b"\0")
        return start

    parts = [(_NO_SECTION, b"")]
    for each in sections:
        flags = _ALLOCATED_AND_EXECUTABLE if each.name.startswith(".text") else 0
        header = _NO_SECTION._replace(name=stored(each.name), type=each.type, flags=flags)
        entry_bytes = {REL: records.rel.size, RELA: records.rela.size}.get(each.type, 0)
        parts.append(
            (header._replace(link=each.link, info=each.info, entry_bytes=entry_bytes), each.data)
        )
    rows = [
        (stored(each.name), each.info, 0, each.section, each.value, each.size) for each in symbols
    ]
    symbol_table = _NO_SECTION._replace(
        name=stored(".symtab"),
        type=SYMTAB,
        link=len(parts) + 1,
        info=1 + sum(not each.is_global() for each in symbols),
        entry_bytes=records.symbol.size,
    )
    parts.append((symbol_table, bytes(records.symbol.size) + _packed(records.symbol, rows)))
    parts.append((_NO_SECTION._replace(name=stored(".strtab"), type=STRTAB), bytes(strings)))
    first = _Header(MAGIC + _64_BITS + b"\1", _RELOCATABLE, _INTEL_GPU, 1, *bytes(10))._replace(
        size=records.header.size, section_count=len(parts), names=len(parts) - 1
    )
    return _laid_out(records, first, parts)


def _records(layout: struct.Struct, data: bytes) -> Iterator[tuple[int, ...]]:
    """Like the runtime, this ignores a part of a record at the end."""
    return layout.iter_unpack(data[: len(data) - len(data) % layout.size])


def _packed(layout: struct.Struct, records: Iterable[Iterable[int]]) -> bytes:
    try:
        return b"".join([layout.pack(*record) for record in records])
    except struct.error:
        raise damaged("an offset in it lies far outside its section") from None


def packed_note(owner: str, kind: int, content: bytes) -> bytes:
    name = owner.encode() + b"\0"
    padded = [part + bytes(-len(part) % 4) for part in (name, content)]
    return b"".join([_NOTE_HEADER.pack(len(name), len(content), kind), *padded])


def notes(data: bytes, section: str) -> Iterator[tuple[str, int, bytes]]:
    """The owner, type and content of each note."""
    what = f"a note in `{section}`"
    start = 0
    while start < len(data):
        owner_size, size, kind = _NOTE_HEADER.unpack(cut(data, start, _NOTE_HEADER.size, what))
        start += _NOTE_HEADER.size
        owner = read_name(cut(data, start, owner_size, what))
        start += owner_size + -owner_size % 4
        yield owner, kind, cut(data, start, size, what)
        start += size + -size % 4
