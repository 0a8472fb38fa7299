"""Writes a zebin in which some kernels have new code, and moves all that holds an offset."""

from collections.abc import Mapping

from iga_deps.binary import ze_info
from iga_deps.binary.elf import DEBUG, REL, RELOCATED_BYTES, Elf, Rela, Section, Symbol
from iga_deps.binary.image import Code, Entry, Grants, NewCode
from iga_deps.binary.walk import split_padding
from iga_deps.binary.zebin import Zebin, start_offset
from iga_deps.errors import IgaDepsError
from iga_deps.isa.encoding import NATIVE_BYTES, NOP_OPCODE
from iga_deps.kernel.offsets import START_ALIGNMENT
from iga_deps.names import listed, short_name

_IR_TYPES = (0xFF000009, 0xFF000015)  # of the sections `.spv` and `.pisa`
_PREFETCH_BYTES = 128  # the hardware reads this far ahead of the last instruction
_STRINGS = (".debug_str", ".debug_line_str")
_VISA = ".visaasm."  # the compiler's intermediate code for a kernel
_GTPIN = ".gtpin_info."  # its free registers and tokens, and the offsets of some instructions


class ZebinWriter:
    """`changes` go by a kernel's place among those of the zebin."""

    def __init__(self, data: bytes, changes: Mapping[int, NewCode]) -> None:
        self.data = data
        self.zebin = Zebin(Elf(data))
        self.elf = self.zebin.elf
        olds = self.zebin.codes()
        differing = [n for n, new in changes.items() if _differs(olds[n], new)]
        # Both by the number of the section.
        self.olds = {olds[n].section: olds[n] for n in differing}
        self.codes = {olds[n].section: changes[n] for n in differing}
        self.entries = {
            (number, entry.offset): offset
            for number, new in self.codes.items()
            for entry, offset in new.entries.items()
        }
        self.symbols = [self._moved_symbol(symbol) for symbol in self.zebin.symbols]
        self.ir = [section for section in self.elf.sections if section.type in _IR_TYPES]
        self.contents: dict[int, bytes | None] = {}  # by section; None drops it
        self.notes: list[str] = []

    def is_bindless(self) -> bool:
        return self.zebin.info_section is not None and b" bindless" in self.zebin.info_section.data

    def write(self, drops_ir: bool, size: int = 0) -> bytes:
        """The file, filled up to `size`. `notes` then has one on each part that had to change."""
        if not self.codes and not (drops_ir and self.ir):
            return self.data
        for number, new in self.codes.items():
            self.contents[number] = new.data + _padding(self.olds[number], new)
        if table := self.zebin.symbol_table:
            self.contents[table.number] = self.elf.moved_symbols(table, self.symbols)
        if info := self.zebin.info_section:
            replacements = self._moved_starts() | self._grants(info.data)
            self.contents[info.number] = ze_info.replaced(info.data, replacements)
        for number, tables in self.zebin.relocations.items():
            if not self.elf.sections[number].name.startswith(DEBUG):
                self._move_relocations(number, tables)
        if drops_ir:
            self.contents |= dict.fromkeys(section.number for section in self.ir)
        self._drop_descriptions()
        if any(new.is_edited or new.moves_anything() for new in self.codes.values()):
            self._reduce_debug_sections()
        return self.elf.rebuilt(self.contents, size)

    def _moved(self, section: int, offset: int) -> int:
        new = self.codes.get(section)
        return offset if new is None else new.moved(offset)

    def _moved_address(self, section: int, offset: int) -> int:
        """An entry follows its label and not its old instruction, since code may come between."""
        return self.entries.get((section, offset), self._moved(section, offset))

    def _moved_symbol(self, symbol: Symbol) -> Symbol:
        new = self.codes.get(symbol.section)
        if new is None:
            return symbol
        usual = self._moved_address(symbol.section, symbol.value) if symbol.value else 0
        value = new.entries.get(Entry(symbol.name, symbol.value), usual)
        end = self._moved_address(symbol.section, symbol.value + symbol.size)
        end = min(end, len(new.data) + len(_padding(self.olds[symbol.section], new)))
        return symbol._replace(value=value, size=max(end - value, 0) if symbol.size else 0)

    def _moved_starts(self) -> dict[ze_info.Span, bytes]:
        replacements = {}
        for section, new in self.codes.items():
            name = self.olds[section].name
            for entry, offset in new.entries.items():
                if not entry.is_start or offset == start_offset(new.data, entry.stated):
                    continue
                if offset % START_ALIGNMENT:
                    raise IgaDepsError(
                        f"{short_name(name)}: threads would start at `{entry.name}`, byte {offset},"
                        f" which is no multiple of {START_ALIGNMENT}; put `nop`s before it"
                    )
                number = self.zebin.kernels[name].starts[entry.name]
                replacements[number.start, number.end] = b"%d" % offset
        return replacements

    def _grants(self, info: bytes) -> dict[ze_info.Span, bytes]:
        replacements: dict[ze_info.Span, bytes] = {}
        for section, new in self.codes.items():
            name = self.olds[section].name
            environment = self.zebin.kernels.get(name)
            if environment is None or not any(new.grants):
                continue
            granted = ze_info.read_grants(info[environment.span])
            lacking = {
                key: needed
                for key, needed, has in zip(Grants._fields, new.grants, granted, strict=True)
                if needed > has
            }
            replacements |= ze_info.granting(info, environment, lacking)
            self.notes += [
                f"`{short_name(name)}` now has `{key}: {str(value).lower()}` in `.ze_info`"
                for key, value in lacking.items()
            ]
        return replacements

    def _move_relocations(self, number: int, tables: list[tuple[Section, list[Rela]]]) -> None:
        """Updates those that patch section `number`: their places, and the code they point at."""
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
            self.notes.append(f"dropped {listed(each.name for each in sections)}, {reason}")

    def _drop_descriptions(self) -> None:
        stale = set()
        for number, new in self.codes.items():
            old = self.olds[number]
            names = {old.name, *(entry.name for entry in old.entries)}  # a function has its own
            prefixes = [_GTPIN, _VISA] if new.is_edited else [_GTPIN]
            stale |= {prefix + name for prefix in prefixes for name in names}
        sections = [section for section in self.elf.sections if section.name in stale]
        self._drop(sections, "which would describe the old code")

    def _reduce_debug_sections(self) -> None:
        """The line table moves along. Where variables live, and in which frames, is lost."""
        table = self.zebin.line_table
        if table is None:
            return
        sizes = {n: len(split_padding(each.data)[0]) for n, each in self.zebin.texts.items()}
        sizes |= {number: len(new.data) for number, new in self.codes.items()}
        kept = table.moved(self.codes, self.symbols, sizes)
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


def _differs(old: Code, new: NewCode) -> bool:
    """Even the same bytes may have their labels or relocations elsewhere, or need a grant."""
    if new.data != old.data or any(new.grants):
        return True
    offsets = [(number, each.offset) for number, each in enumerate(old.relocations)]
    has_moved_entry = any(entry.offset != offset for entry, offset in new.entries.items())
    return has_moved_entry or not set(new.relocations) <= set(offsets)


def _padding(old: Code, new: NewCode) -> bytes:
    """The compiler fills up with zeros. oneDNN ends its code with `nop`s instead."""
    if len(new.data) == len(old.data):
        return old.padding
    opcodes = new.data[-_PREFETCH_BYTES::NATIVE_BYTES]
    if not old.padding and opcodes == bytes([NOP_OPCODE]) * (_PREFETCH_BYTES // NATIVE_BYTES):
        return b""
    size = max(_PREFETCH_BYTES, len(old.padding) - START_ALIGNMENT + 1)
    return bytes(size + -(len(new.data) + size) % START_ALIGNMENT)
