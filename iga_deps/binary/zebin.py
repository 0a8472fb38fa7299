"""Reads a zebin: an ELF file with a section of code for each kernel.

It refuses what the runtime refuses, and what would let code go missing unnoticed.
"""

import sys
from collections import defaultdict
from functools import lru_cache
from typing import TYPE_CHECKING

from iga_deps.binary import ze_info
from iga_deps.binary.elf import DEBUG, REL, RELA, SYMTAB, Elf, Rela, Section, Symbol, notes
from iga_deps.binary.image import (
    Code,
    Device,
    Entry,
    Outline,
    Relocation,
    damaged,
)
from iga_deps.binary.walk import split_padding
from iga_deps.hardware.settings import FUNCTION_HOLDER
from iga_deps.isa.encoding import NATIVE_BYTES, NOP_OPCODE
from iga_deps.kernel.offsets import START_ALIGNMENT
from iga_deps.names import short_name

if TYPE_CHECKING:
    from iga_deps.binary.dwarf import LineTable

TEXT = ".text"
_DEVICE_NOTES = ".note.intelgt.compat"
_PRODUCT_NOTE, _CORE_NOTE, _TARGET_NOTE, _IP_NOTE = 1, 2, 3, 6


class Zebin:
    def __init__(self, elf: Elf) -> None:
        self.elf = elf
        self.texts = {
            each.number: each for each in elf.sections if _is_code(each.name, len(each.data))
        }
        elf.refuse_overlaps(set(self.texts))
        self.info_section = self._only(ze_info.SECTION_TYPE, "`.ze_info` sections")
        info = self.info_section.data if self.info_section else b""
        self.kernels = ze_info.read_environments(info, "kernels")
        self.functions = ze_info.read_environments(info, "functions")
        self.symbol_table = self._only(SYMTAB, "symbol tables")
        self.symbols = elf.symbols(self.symbol_table) if self.symbol_table else []
        # By the number of the section that they patch.
        self.relocations: dict[int, list[tuple[Section, list[Rela]]]] = defaultdict(list)
        for section in elf.sections:
            if section.type in (REL, RELA):
                self.relocations[section.info].append((section, self._relocations(section)))
        self.line_table: LineTable | None = None
        if any(section.name.startswith(DEBUG) for section in elf.sections):
            from iga_deps.binary import dwarf

            self.line_table = dwarf.LineTable(elf, self.symbols, self.relocations, self.texts)

    def codes(self) -> list[Code]:
        names = {kernel_name(section.name) for section in self.texts.values()}
        for name in self.kernels:
            if name not in names:
                raise damaged(f"the kernel `{short_name(name)}` has no code")
        defined: dict[int, list[Symbol]] = defaultdict(list)
        for symbol in self.symbols:
            defined[symbol.section].append(symbol)
        return [self._code(each, defined[number]) for number, each in self.texts.items()]

    def _only(self, kind: int, plural: str) -> Section | None:
        found = [section for section in self.elf.sections if section.type == kind]
        if len(found) > 1:
            raise damaged(f"it has several {plural}")
        return found[0] if found else None

    def _relocations(self, section: Section) -> list[Rela]:
        if section.info >= len(self.elf.sections):
            raise damaged(f"`{section.name}` patches a section that is missing")
        entries = self.elf.relocations(section)
        if any(entry.symbol >= len(self.symbols) for entry in entries):
            raise damaged(f"`{section.name}` names a symbol that is missing")
        return entries

    def _code(self, section: Section, symbols: list[Symbol]) -> Code:
        """The runtime loads the whole section, whatever size the symbols state."""
        name = kernel_name(section.name)
        data, padding = split_padding(section.data)
        for symbol in symbols:
            if symbol.is_global() and symbol.value + symbol.size > len(section.data):
                function, kernel = short_name(symbol.name), short_name(name)
                raise damaged(f"the function `{function}` runs past the end of `{kernel}`")
        entries = [Entry(symbol.name, symbol.value) for symbol in symbols if symbol.name]
        environment = self.kernels.get(name)
        for label, number in environment.starts.items() if environment else []:
            entries.append(Entry(label, start_offset(data, number.value), number.value))
        relocations = [
            Relocation(entry.offset, entry.kind, self.symbols[entry.symbol].name, entry.addend)
            for _, table in self.relocations[section.number]
            for entry in table
        ]
        grfs = environment.grfs if environment else None
        if name in (FUNCTION_HOLDER, TEXT):
            listed = [self.functions.get(symbol.name) for symbol in symbols]
            grfs = max([grfs or 0, *[each.grfs or 0 for each in listed if each]]) or None
        lines = self.line_table.lines(section.number) if self.line_table else []
        return Code(name, data, padding, grfs, entries, relocations, lines, section.number)


def outline(elf: Elf, data: memoryview) -> Outline:
    """`data` is what `elf` was made from."""
    size = elf.size()
    texts = elf.named(TEXT.encode())
    # The members of an archive repeat the same names, each of perhaps a kilobyte.
    names = [sys.intern(kernel_name(name)) for name, _, size in texts if _is_code(name, size)]
    # By name, since `.note.intelgt.metrics` has the same type and holds no notes.
    places = [slice(start, start + size) for _, start, size in elf.named(_DEVICE_NOTES.encode())]
    device = _device(b"".join([data[place] for place in places]))
    return Outline(size, device, names, places[0] if places else slice(0, 0))


def kernel_name(section_name: str) -> str:
    return section_name.removeprefix(f"{TEXT}.")


def start_offset(code: bytes, stated: int) -> int:
    """Where a thread does its first work. It starts at `stated` rounded down, perhaps on `nop`s."""
    offset = stated - stated % START_ALIGNMENT
    while offset + NATIVE_BYTES <= min(stated, len(code)) and code[offset] == NOP_OPCODE:
        offset += NATIVE_BYTES
    return offset


def _is_code(section_name: str, size: int) -> bool:
    return section_name.startswith(f"{TEXT}.") or (section_name == TEXT and size > 0)


@lru_cache(256)
def _device(data: bytes) -> Device:
    words = {
        kind: int.from_bytes(content, "little")
        for owner, kind, content in notes(data, _DEVICE_NOTES)
        if owner.lower() == "intelgt" and len(content) == 4
    }
    ip, target = words.get(_IP_NOTE), words.get(_TARGET_NOTE)
    return Device(
        (ip >> 22, ip >> 14 & 0xFF, ip & 0x3F) if ip else None,
        words.get(_PRODUCT_NOTE) or None,
        words.get(_CORE_NOTE) or None,
        None if target is None else target >> 8 & 0x1F,
    )
