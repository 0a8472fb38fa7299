"""Reads the DWARF line table of a zebin, and writes it again for code that has moved.

The runtime ignores debug sections, so a fault in them refuses nothing: the table counts as absent.
"""

import posixpath
import struct
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from iga_deps.binary.elf import (
    ADDRESS_32,
    ADDRESS_64,
    DEBUG,
    RELA,
    RELOCATED_BYTES,
    Elf,
    Rela,
    Section,
    Symbol,
)
from iga_deps.binary.image import NewCode, SourceLine, cut, damaged, read_name, require
from iga_deps.errors import IgaDepsError

# The opcodes of a line program. The last two follow an `_EXTENDED`.
_EXTENDED, _COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE = 0, 1, 2, 3, 4
_SET_COLUMN, _NEGATE_STATEMENT, _CONST_ADD_PC, _FIXED_ADVANCE_PC = 5, 6, 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2
# Attributes, their forms, and the content types of a version 5 table of files.
_NAME, _STMT_LIST, _LOW_PC, _HIGH_PC, _COMP_DIR = 0x03, 0x10, 0x11, 0x12, 0x1B
_ADDR, _STRING, _SDATA, _UDATA, _SEC_OFFSET = 0x01, 0x08, 0x0D, 0x0F, 0x17
_FIXED_FORMS = {0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, _SEC_OFFSET: 4, 0x19: 0, 0x1E: 16}
_STRING_TABLES = {0x0E: ".debug_str", 0x1F: ".debug_line_str"}
_PATH, _FOLDER = 1, 2
_MAX_NAME_BYTES = 4096

# Abbreviation 1: a compile unit without children, whose attributes `compile_unit` writes.
_ABBREVIATIONS = bytes(
    [1, 0x11, 0, _NAME, _STRING, _COMP_DIR, _STRING, _STMT_LIST, _SEC_OFFSET]
) + bytes([_LOW_PC, _ADDR, _HIGH_PC, _ADDR, 0, 0, 0])


class _Row(NamedTuple):
    symbol: int  # the one that its sequence counts from
    offset: int  # in that symbol's code
    file: int
    line: int
    column: int
    is_negated: bool  # whether it is a statement, against the table's default
    ends_sequence: bool
    opcodes: bytes  # those that lead to it from the row before, less every advance of the address


class _Unit(NamedTuple):
    header: bytes  # without its length, and with addresses counted in bytes
    name: str
    folder: str
    files: list[str]
    rows: list[_Row]
    address_bytes: int


class _Header(NamedTuple):
    """The numbers that a line program is read with."""

    instruction_bytes: int
    line_base: int
    line_range: int
    opcode_base: int
    operand_counts: bytes


class _Reader:
    def __init__(self, data: bytes, strings: Mapping[str, bytes], at: int = 0) -> None:
        self.data, self.strings, self.at = data, strings, at
        self.address_bytes = 8

    def take(self, size: int) -> bytes:
        self.at += size
        return cut(self.data, self.at - size, size, "a debug section")

    def fixed(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def leb128(self, signed: bool = False) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.fixed(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (0x80 << shift if signed and byte & 0x40 else 0)
        raise damaged("a number in a debug section has no end")

    def string(self) -> str:
        size = self.data.find(b"\0", self.at, self.at + _MAX_NAME_BYTES) + 1 - self.at
        if size <= 0:
            raise damaged("a name in a debug section has no end")
        return read_name(self.take(size))

    def value(self, form: int) -> int | str:
        if form == _STRING:
            return self.string()
        if form in _STRING_TABLES:
            return _Reader(self.strings.get(_STRING_TABLES[form], b""), {}, self.fixed(4)).string()
        if form in (_SDATA, _UDATA):
            return self.leb128(form == _SDATA)
        if form != _ADDR and form not in _FIXED_FORMS:
            raise damaged("a debug section has an unknown form")
        return self.fixed(_FIXED_FORMS.get(form, self.address_bytes))

    def units(self) -> Iterator[tuple[int, int]]:
        """The start and end of each unit, with the reader just behind its length."""
        while self.at < len(self.data):
            start = self.at
            end = start + 4 + self.fixed(4)
            require(self.data, end, "a debug section")
            yield start, end
            self.at = end


class LineTable:
    def __init__(
        self,
        elf: Elf,
        symbols: list[Symbol],
        relocations: Mapping[int, list[tuple[Section, list[Rela]]]],
        texts: Mapping[int, Section],
    ) -> None:
        self._elf, self._symbols, self._relocations = elf, symbols, relocations
        self.sections = {s.name: s for s in elf.sections if s.name.startswith(DEBUG)}
        self._strings = {name: section.data for name, section in self.sections.items()}
        # IGC refers to code through symbols of a debug section that bear the name of its section.
        by_name = {section.name: number for number, section in texts.items()}
        self._code_of = [s.section if s.section in texts else by_name.get(s.name) for s in symbols]
        self._units: list[_Unit] = []
        self._lines: dict[int | None, list[SourceLine]] = defaultdict(list)
        if ".debug_line" in self.sections:
            with suppress(IgaDepsError):
                self._units = self._attributed(list(self._read_units()), set(texts))
        for unit in self._units:
            for row in unit.rows:
                if not row.ends_sequence and row.line > 0 and row.file < len(unit.files):
                    line = SourceLine(row.offset, unit.files[row.file], row.line)
                    self._lines[self._code_of[row.symbol]].append(line)

    def lines(self, section: int) -> list[SourceLine]:
        return self._lines[section]

    def _attributed(self, units: list[_Unit], codes: set[int]) -> list[_Unit]:
        """Those whose rows belong to a kernel. IGC may leave one symbol without its name."""
        unknown = [u for u in units if any(self._code_of[row.symbol] is None for row in u.rows)]
        symbols = {row.symbol for unit in unknown for row in unit.rows}
        unclaimed = codes - {self._code_of[row.symbol] for unit in units for row in unit.rows}
        if len(unknown) == len(symbols) == len(unclaimed) == 1:
            self._code_of[symbols.pop()] = unclaimed.pop()
        return [u for u in units if all(self._code_of[row.symbol] for row in u.rows)]

    def _relocated(self, name: str) -> tuple[_Reader, dict[int, int]]:
        """A section with its relocations applied, and the symbol of each by its offset."""
        if name not in self.sections:
            return _Reader(b"", {}), {}
        data = bytearray(self.sections[name].data)
        symbols = {}
        for table, entries in self._relocations.get(self.sections[name].number, []):
            for offset, kind, symbol, addend in entries:
                size = RELOCATED_BYTES.get(kind, 0)
                if offset + size <= len(data):
                    if table.type != RELA:
                        addend = int.from_bytes(data[offset : offset + size], "little")
                    value = (self._symbols[symbol].value + addend) % (1 << 8 * size)
                    data[offset : offset + size] = value.to_bytes(size, "little")
                    symbols[offset] = symbol
        return _Reader(bytes(data), self._strings), symbols

    def _compile_units(self) -> Iterator[dict[int, int | str]]:
        """The attributes of each, if they are of the usual forms."""
        reader, _ = self._relocated(".debug_info")
        with suppress(IgaDepsError):
            for _ in reader.units():
                if reader.fixed(2) >= 5:
                    _, reader.address_bytes, start = struct.unpack("<2BI", reader.take(6))
                else:
                    start, reader.address_bytes = struct.unpack("<IB", reader.take(5))
                forms = _Reader(self._strings.get(".debug_abbrev", b""), {}, start)
                if forms.leb128() != reader.leb128():
                    continue
                forms.leb128(), forms.take(1)  # the tag, and whether there are children
                attributes = {}
                while attribute := forms.leb128():
                    attributes[attribute] = reader.value(forms.leb128())
                yield attributes

    def _read_units(self) -> Iterator[_Unit]:
        described = {each.get(_STMT_LIST): each for each in self._compile_units()}
        reader, symbols = self._relocated(".debug_line")
        for start, end in reader.units():
            attributes = described.get(start, {})
            folder = str(attributes.get(_COMP_DIR, ""))
            copy, header, files = _read_header(reader)
            rows = list(self._read_rows(reader, end, header, symbols))
            paths = [posixpath.join(folder, file) for file in files]
            name = str(attributes.get(_NAME, ""))
            yield _Unit(copy, name, folder, paths, rows, reader.address_bytes)

    def _read_rows(
        self, reader: _Reader, end: int, header: _Header, symbols: dict[int, int]
    ) -> Iterator[_Row]:
        step, line_base, line_range, opcode_base, operand_counts = header
        symbol, offset, file, line, kept = -1, 0, 1, 1, b""
        column, is_negated = 0, False
        while reader.at < end:
            start = reader.at
            opcode = reader.fixed(1)
            ends_sequence = False
            if opcode >= opcode_base:
                advance, change = divmod(opcode - opcode_base, line_range)
                offset += step * advance
                line += line_base + change
                kept += bytes([opcode_base + change])
            elif opcode == _ADVANCE_PC:
                offset += step * reader.leb128()
            elif opcode == _CONST_ADD_PC:
                offset += step * ((255 - opcode_base) // line_range)
            elif opcode == _FIXED_ADVANCE_PC:
                offset += reader.fixed(2)
            elif opcode == _EXTENDED:
                operands = reader.take(reader.leb128())
                ends_sequence = operands == bytes([_END_SEQUENCE])
                if operands[:1] == bytes([_SET_ADDRESS]):
                    reader.address_bytes = 4 if len(operands) == 5 else 8
                    symbol = symbols.get(reader.at - len(operands) + 1, -1)
                    offset = int.from_bytes(operands[1:], "little")
                else:
                    kept += reader.data[start : reader.at]
            else:
                is_signed = opcode == _ADVANCE_LINE
                values = [reader.leb128(is_signed) for _ in range(operand_counts[opcode])]
                line += sum(values) if opcode == _ADVANCE_LINE else 0
                file = sum(values) if opcode == _SET_FILE else file
                column = sum(values) if opcode == _SET_COLUMN else column
                is_negated ^= opcode == _NEGATE_STATEMENT
                kept += reader.data[start : reader.at]
            if len(kept) > _MAX_NAME_BYTES:
                raise damaged("the line table has no rows")
            if opcode >= opcode_base or opcode == _COPY or ends_sequence:
                if symbol < 0:
                    raise damaged("a row of the line table belongs to no kernel")
                yield _Row(symbol, offset, file, line, column, is_negated, ends_sequence, kept)
                kept = b""
            if ends_sequence:
                symbol, offset, file, line, column, is_negated = -1, 0, 1, 1, 0, False

    def moved(
        self, codes: Mapping[int, NewCode], symbols: list[Symbol], sizes: Mapping[int, int]
    ) -> dict[int, bytes]:
        """New contents, by section number, for the table and for what tools need to find it.

        `codes` are those of the sections that change. `symbols` have their new values, and `sizes`
        has the new size of each section's code.
        """
        lines, info = _Writer(symbols), _Writer(symbols)
        for unit in self._units:
            if unit.rows:
                section = self._code_of[unit.rows[0].symbol] or 0
                info.compile_unit(unit, len(lines.data), sizes[section])
            rows: list[_Row] = []
            for sequence in _sequences(unit.rows):
                rows += _moved_rows(sequence, codes.get(self._code_of[sequence[0].symbol] or 0))
            lines.line_program(unit, rows)
        contents = self._contents(".debug_line", lines)
        if contents and ".debug_abbrev" in self.sections:
            if described := self._contents(".debug_info", info):
                contents |= described | {self.sections[".debug_abbrev"].number: _ABBREVIATIONS}
        return contents

    def _contents(self, name: str, writer: "_Writer") -> dict[int, bytes]:
        """Nothing, unless the file has both the section and one table of relocations for it."""
        section = self.sections.get(name)
        tables = self._relocations.get(section.number, []) if section else []
        if section is None or not writer.data or len(tables) != 1:
            return {}
        table = tables[0][0]
        if table.type == RELA:
            for entry in writer.relocations:
                size = RELOCATED_BYTES[entry.kind]
                writer.data[entry.offset : entry.offset + size] = bytes(size)
        packed = self._elf.packed_relocations(table, writer.relocations)
        return {section.number: bytes(writer.data), table.number: packed}


def _sequences(rows: list[_Row]) -> Iterator[list[_Row]]:
    """Each covers one stretch of code, and begins from the initial state."""
    start = 0
    for number, row in enumerate(rows, 1):
        if row.ends_sequence or number == len(rows):
            yield rows[start:number]
            start = number


def _moved_rows(sequence: list[_Row], new: NewCode | None) -> list[_Row]:
    if new is None:
        return sequence
    if not new.starts or not sequence[-1].ends_sequence:
        return [row._replace(offset=new.moved(row.offset)) for row in sequence]
    return _reordered_rows(sequence, new)


def _reordered_rows(sequence: list[_Row], new: NewCode) -> list[_Row]:
    """Each instruction takes along the row that covered it."""
    offsets = [row.offset for row in sequence]
    first, end = (bisect_left(new.old_offsets, offset) for offset in (offsets[0], offsets[-1]))
    placed = sorted(
        (new.starts[index], bisect_right(offsets, new.old_offsets[index]) - 1)
        for index in range(first, min(end, len(new.starts)))
        if new.starts[index] >= 0
    )
    rows = []
    previous = sequence[0]._replace(file=1, line=1, column=0, is_negated=False)
    for number, group in groupby(placed, key=itemgetter(1)):
        row = sequence[number]
        rows.append(row._replace(offset=next(group)[0], opcodes=_opcodes_between(previous, row)))
        previous = row
    last_offset = max([new.moved(offsets[-1]), *[row.offset for row in rows[-1:]]])
    closing = bytes([_EXTENDED, 1, _END_SEQUENCE])
    return [*rows, sequence[-1]._replace(offset=last_offset, opcodes=closing)]


def _opcodes_between(previous: _Row, row: _Row) -> bytes:
    """A table may lack the opcodes that it never uses, so only what changes is set."""
    parts = [
        bytes([_SET_FILE]) + _leb128(row.file) if row.file != previous.file else b"",
        bytes([_ADVANCE_LINE]) + _leb128(row.line - previous.line, signed=True),
        bytes([_SET_COLUMN]) + _leb128(row.column) if row.column != previous.column else b"",
        bytes([_NEGATE_STATEMENT]) if row.is_negated != previous.is_negated else b"",
        bytes([_COPY]),
    ]
    return b"".join(parts)


def _read_header(reader: _Reader) -> tuple[bytes, _Header, list[str]]:
    """The bytes of a line program's header, its numbers, and its files by their number."""
    start = reader.at
    version = reader.fixed(2)
    if not 2 <= version <= 5:
        raise damaged("the line table has an unknown version")
    reader.take(2 if version == 5 else 0)
    size = reader.fixed(4)
    step_at = reader.at
    step = reader.fixed(1)
    reader.take(2 if version >= 4 else 1)
    line_base, line_range, opcode_base = struct.unpack("<b2B", reader.take(3))
    if not line_range or opcode_base <= _SET_FILE:
        raise damaged("the line table lacks opcodes")
    header = _Header(step, line_base, line_range, opcode_base, b"\0" + reader.take(opcode_base - 1))
    folders, files = _tables_of_version_5(reader) if version == 5 else _older_tables(reader)
    paths = [posixpath.join(folders[n] if n < len(folders) else "", name) for name, n in files]
    reader.at = step_at + 1
    return reader.data[start:step_at] + b"\1" + reader.take(max(size - 1, 0)), header, paths


def _older_tables(reader: _Reader) -> tuple[list[str], list[tuple[str, int]]]:
    """The folders, and each file with the number of its folder. Both count from 1."""
    folders, files = ["", *iter(reader.string, "")], [("", 0)]
    for name in iter(reader.string, ""):
        folder, _time, _size = reader.leb128(), reader.leb128(), reader.leb128()
        files.append((name, folder))
    return folders, files


def _tables_of_version_5(reader: _Reader) -> tuple[list[str], list[tuple[str, int]]]:
    def table() -> Iterator[tuple[str, int]]:
        columns = [(reader.leb128(), reader.leb128()) for _ in range(reader.fixed(1))]
        for _ in range(reader.leb128()):
            entry = {content: reader.value(form) for content, form in columns}
            path, folder = entry.get(_PATH), entry.get(_FOLDER, 0)
            if not isinstance(path, str) or not isinstance(folder, int) or folder < 0:
                raise damaged("the line table has a file without a name")
            yield path, folder

    return [path for path, _ in table()], list(table())


class _Writer:
    """The bytes of a debug section, and its relocations."""

    def __init__(self, symbols: list[Symbol]) -> None:
        self.symbols = symbols
        self.data = bytearray()
        self.relocations: list[Rela] = []

    def line_program(self, unit: _Unit, rows: list[_Row]) -> None:
        start = self._open_unit(unit.header)
        symbol, reached = -1, 0
        for row in rows:
            offset = row.offset
            if row.symbol != symbol or offset < reached:
                self.data += bytes([_EXTENDED, 1 + unit.address_bytes, _SET_ADDRESS])
                self._address(row.symbol, offset, unit.address_bytes)
            elif offset > reached:
                self.data += bytes([_ADVANCE_PC]) + _leb128(offset - reached)
            self.data += row.opcodes
            symbol, reached = -1 if row.ends_sequence else row.symbol, offset
        self._close_unit(start)

    def compile_unit(self, unit: _Unit, line_program: int, code_bytes: int) -> None:
        """Tools find a line program through its compile unit, and this one says no more."""
        start = self._open_unit(struct.pack("<HI2B", 4, 0, unit.address_bytes, 1))
        self.data += f"{unit.name}\0{unit.folder}\0".encode() + struct.pack("<I", line_program)
        for offset in (0, code_bytes):
            self._address(unit.rows[0].symbol, offset, unit.address_bytes)
        self._close_unit(start)

    def _address(self, symbol: int, offset: int, size: int) -> None:
        addend = offset - self.symbols[symbol].value
        kind = ADDRESS_64 if size == 8 else ADDRESS_32
        self.relocations.append(Rela(len(self.data), kind, symbol, addend))
        self.data += (addend % (1 << 8 * size)).to_bytes(size, "little")

    def _open_unit(self, header: bytes) -> int:
        self.data += bytes(4) + header
        return len(self.data) - len(header) - 4

    def _close_unit(self, start: int) -> None:
        struct.pack_into("<I", self.data, start, len(self.data) - start - 4)


def _leb128(value: int, signed: bool = False) -> bytes:
    bits = (~value if value < 0 else value).bit_length() + signed
    groups = [value >> shift & 0x7F for shift in range(0, max(bits, 1), 7)]
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])
