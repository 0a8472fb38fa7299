"""Writes a zebin in which some kernels have new code, and moves all that holds an offset."""

from iga_deps.binary.elf import DEBUG, REL, RELOCATED_BYTES, Elf, Rela, Section, Symbol
from iga_deps.binary.image import Entry, NewCode
from iga_deps.binary.walk import split_padding
from iga_deps.binary.ze_info import Number, with_numbers
from iga_deps.binary.zebin import Zebin, start_offset
from iga_deps.errors import IgaDepsError
from iga_deps.isa.encoding import NATIVE_BYTES, NOP_OPCODE
from iga_deps.kernel.offsets import START_ALIGNMENT

RECOMPILED = "which the runtime may compile in place of the new code"

_SPIR_V = 0xFF000009  # a type of section
_PREFETCH_BYTES = 128  # the hardware reads this far ahead of the last instruction
_STRINGS = (".debug_str", ".debug_line_str")
# These describe a kernel as it was compiled, such as the registers that it leaves free.
_DESCRIPTIONS = (".visaasm.", ".gtpin_info.")


class ZebinWriter:
    def __init__(self, data: bytes, codes: list[NewCode]) -> None:
        self.zebin = Zebin(Elf(data))
        self.elf = self.zebin.elf
        self.codes = {new.old.section: new for new in codes}
        self.entries = {
            (number, entry.offset): offset
            for number, new in self.codes.items()
            for entry, offset in new.entries.items()
        }
        self.symbols = [self._moved_symbol(symbol) for symbol in self.zebin.symbols]
        self.contents: dict[int, bytes | None] = {}  # by section; None drops it
        self.notes: list[str] = []

    def write(self) -> tuple[bytes, list[str]]:
        """The file, and a note on each part that had to go."""
        for number, new in self.codes.items():
            self.contents[number] = new.data + _padding(new)
        if table := self.zebin.symbol_table:
            self.contents[table.number] = self.elf.moved_symbols(table, self.symbols)
        self._move_starts()
        for number, tables in self.zebin.relocations.items():
            if not self.elf.sections[number].name.startswith(DEBUG):
                self._move_relocations(number, tables)
        self._drop_source()
        if any(new.is_edited or new.moves_anything() for new in self.codes.values()):
            self._reduce_debug_sections()
        return self.elf.rebuilt(self.contents), self.notes

    def _moved(self, section: int, offset: int) -> int:
        new = self.codes.get(section)
        return offset if new is None else new.moved(offset)

    def _moved_address(self, section: int, offset: int) -> int:
        """Code that is put behind a label belongs to it, so an entry is not its old instruction."""
        return self.entries.get((section, offset), self._moved(section, offset))

    def _moved_symbol(self, symbol: Symbol) -> Symbol:
        new = self.codes.get(symbol.section)
        if new is None:
            return symbol
        usual = self._moved_address(symbol.section, symbol.value) if symbol.value else 0
        value = new.entries.get(Entry(symbol.name, symbol.value), usual)
        end = self._moved_address(symbol.section, symbol.value + symbol.size)
        end = min(end, len(new.data) + len(_padding(new)))
        return symbol._replace(value=value, size=max(end - value, 0) if symbol.size else 0)

    def _move_starts(self) -> None:
        values: dict[Number, int] = {}
        for new in self.codes.values():
            environment = self.zebin.kernels.get(new.old.name)
            for entry, offset in new.entries.items():
                if not entry.is_start or environment is None:
                    continue
                number = environment.starts[entry.name]
                if offset == start_offset(new.data, number.value):
                    continue
                if offset % START_ALIGNMENT:
                    raise IgaDepsError(
                        f"{new.old.name}: threads would start at `{entry.name}`, byte {offset},"
                        f" which is no multiple of {START_ALIGNMENT}; put `nop`s before it"
                    )
                values[number] = offset
        if values and (section := self.zebin.info_section):
            self.contents[section.number] = with_numbers(section.data, values)

    def _move_relocations(self, number: int, tables: list[tuple[Section, list[Rela]]]) -> None:
        """Those that patch section `number`. A table may lie in code, point into it, or both."""
        new = self.codes.get(number)
        offsets: dict[int, list[int]] = {}
        for which, offset in new.relocations if new else []:
            offsets.setdefault(which, []).append(offset)
        which = 0
        for table, entries in tables:
            moved = []
            for entry in entries:
                if table.type == REL and number not in self.zebin.texts:
                    self._move_stored_addend(number, entry)
                addend = self._moved_addend(entry.symbol, entry.addend)
                for offset in offsets.get(which) or [self._moved(number, entry.offset)]:
                    moved.append(entry._replace(offset=offset, addend=addend))
                which += 1
            if moved != entries:
                self.contents[table.number] = self.elf.packed_relocations(table, moved)

    def _moved_addend(self, number: int, addend: int) -> int:
        symbol = self.zebin.symbols[number]
        if not addend or symbol.section not in self.codes or symbol.value + addend < 0:
            return addend
        address = self._moved_address(symbol.section, symbol.value + addend)
        return address - self.symbols[number].value

    def _move_stored_addend(self, number: int, entry: Rela) -> None:
        """In data, the runtime adds the symbol's address to what is there."""
        data = self.elf.sections[number].data
        end = entry.offset + RELOCATED_BYTES.get(entry.kind, 0)
        stored = int.from_bytes(data[entry.offset : end], "little", signed=True)
        addend = self._moved_addend(entry.symbol, stored)
        if addend != stored and end <= len(data):
            data = self.contents.get(number) or data
            size = end - entry.offset
            field = (addend % (1 << 8 * size)).to_bytes(size, "little")
            self.contents[number] = data[: entry.offset] + field + data[end:]

    def _drop(self, sections: list[Section], reason: str) -> None:
        for section in sections:
            tables = [table for table, _ in self.zebin.relocations.get(section.number, [])]
            self.contents |= dict.fromkeys(each.number for each in [section, *tables])
        if sections:
            names = ", ".join(f"`{section.name}`" for section in sections[:8])
            self.notes.append(f"dropped {names}{', ...' * (len(sections) > 8)}, {reason}")

    def _drop_source(self) -> None:
        sections = self.elf.sections
        self._drop([each for each in sections if each.type == _SPIR_V], f"the SPIR-V {RECOMPILED}")
        if self.notes and (info := self.zebin.info_section) and b" bindless" in info.data:
            self.notes.append(
                "OpenCL needs that SPIR-V for a bindless kernel; load this through Level Zero,"
                " or compile with `ocloc -stateful_address_mode bindful`"
            )
        edited = [new.old.name for new in self.codes.values() if new.is_edited]
        stale = {prefix + name for prefix in _DESCRIPTIONS for name in edited}
        self._drop([each for each in sections if each.name in stale], "which describe the old code")

    def _reduce_debug_sections(self) -> None:
        """The line table moves along. Where variables live, and in which frames, is lost."""
        table = self.zebin.line_table
        if table is None:
            return
        sizes = {n: len(split_padding(each.data)[0]) for n, each in self.zebin.texts.items()}
        sizes |= {number: len(new.data) for number, new in self.codes.items()}
        kept = table.moved(self._moved, self.symbols, sizes)
        self.contents |= kept
        gone = [
            section
            for section in self.elf.sections
            if section.name.startswith(DEBUG) and section.number not in kept
            if not (kept and section.name in _STRINGS)
        ]
        self._drop(gone, "which would no longer be true")
        if kept:
            self.notes.append("the debug information now holds only the line table, which is moved")


def _padding(new: NewCode) -> bytes:
    """The compiler fills up with zeros. oneDNN ends its code with `nop`s instead."""
    if len(new.data) == len(new.old.data):
        return new.old.padding
    opcodes = new.data[-_PREFETCH_BYTES::NATIVE_BYTES]
    if not new.old.padding and opcodes == bytes([NOP_OPCODE]) * (_PREFETCH_BYTES // NATIVE_BYTES):
        return b""
    size = max(_PREFETCH_BYTES, len(new.old.padding) - START_ALIGNMENT + 1)
    return bytes(size + -(len(new.data) + size) % START_ALIGNMENT)
