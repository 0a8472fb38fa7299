"""Makes containers for the tests, and reads them with pyelftools and `iga64`, not the product."""

import ctypes.util
import io
import os
import re
import struct
import tarfile
from pathlib import Path

import pytest
import zstandard
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection

import iga_deps
from assembled import Assembled, assert_same_program
from iga_deps.binary.library import VARIABLE

MARK = "0x7E57AB1E"
INSERTED = f"(W) mov (1|M0) null<1>:ud {MARK}:ud"
needs_library = pytest.mark.skipif(
    not (os.environ.get(VARIABLE) or ctypes.util.find_library("iga64")),
    reason="needs libiga64: apt-get install libigc1",
)

with tarfile.open(Path(__file__).parent / "data/binary/containers.tar.xz") as _archive:
    FILES = {member.name: _archive.extractfile(member).read() for member in _archive}


def members(data):
    """The name and content of each member of an archive. A zebin is its own only member."""
    if not data.startswith(b"!<arch>\n"):
        return [("", data)]
    found, start = [], 8
    while data[start:].strip(b"\0"):
        name, size = (
            data[start : start + 16].decode().rstrip(" /"),
            int(data[start + 48 : start + 58]),
        )
        if not name.startswith("pad_"):
            assert (start + 60) % 8 == 0
            found.append((name, data[start + 60 : start + 60 + size]))
        start += 60 + size + size % 2
    return found


def sections(data):
    """The content of each section, by name."""
    return {each.name: each.data() for each in ELFFile(io.BytesIO(data)).iter_sections()}


def code_sections(data):
    return [
        (member, name, code)
        for member, content in members(data)
        if member != "generic_ir"
        for name, code in sections(content).items()
        if name.startswith(".text.")
    ]


class _Hiding:
    """A disassembler that shows the instructions with some text as waits, which do not count."""

    def __init__(self, iga64, text):
        self.iga64, self.text = iga64, text

    def disassemble(self, *arguments):
        return self.iga64.disassemble(*arguments).replace(self.text, "sync.nop")


class Zebin:
    """Each offset is replaced by the instruction that it leads to, those with `ignored` aside."""

    def __init__(self, iga64, platform, data, ignored="no such text"):
        self.data = data
        self.elf = ELFFile(io.BytesIO(data))
        self.names = [section.name for section in self.elf.iter_sections()]
        self.symbols = list(self.elf.get_section_by_name(".symtab").iter_symbols())
        self.bytes = {name: code for _, name, code in code_sections(data)}
        self.code = {
            name: Assembled(_Hiding(iga64, ignored), platform, _without_zeros(code))
            for name, code in self.bytes.items()
        }

    def recorded(self):
        return {
            "symbols": list(self._symbols()),
            "relocations": sorted(self._relocations()),
            "entries": list(self._entries()),
            "rows": list(self._rows()),
        }

    def _section_of(self, symbol):
        number = symbol["st_shndx"]
        name = self.names[number] if isinstance(number, int) else ""
        return name if name in self.code else symbol.name

    def _symbols(self):
        for symbol in self.symbols:
            start, size = symbol["st_value"], symbol["st_size"]
            code = self.code.get(self._section_of(symbol))
            if code and not symbol.name.startswith(".text."):
                yield symbol.name, code.reached(start), size and code.reached(start + size)
            else:
                yield symbol.name, start, size

    def _tables(self):
        for table in self.elf.iter_sections():
            if isinstance(table, RelocationSection):
                for entry in table.iter_relocations():
                    yield self.names[table["sh_info"]], entry, self.symbols[entry["r_info_sym"]]

    def _relocations(self):
        for name, entry, symbol in self._tables():
            offset = entry["r_offset"]
            if name in self.code:
                code = self.code[name]
                start = max(each for each in code.starts if each <= offset)
                # Less its first word, which has the annotation. oneDNN relocates a dummy `mov`.
                body = self.bytes[name][start + 4 : start + 16]
                offset = code.reached(start), offset - start, body
            if not name.startswith(".debug_"):
                yield name, offset, entry["r_info_type"], symbol.name

    def _entries(self):
        text = self.elf.get_section_by_name(".ze_info").data().decode()
        for part in re.split(r"\n +- name: +", text)[1:]:
            name = ".text." + part.split()[0].strip('"')
            for number in re.findall(r"offset_to_skip_\w+: +(\d+)", part):
                code, offset = self.code[name], int(number)
                # A thread starts at the offset rounded down, so only `nop`s may lie in between.
                assert all(each == 0x60 for each in self.bytes[name][offset & ~63 : offset : 16])
                yield name, code.reached(offset)

    def _rows(self):
        """pyelftools knows no relocation of this machine, so each kernel gets an address here."""
        data = bytearray(self.data)
        order = list(self.code)
        for name, entry, symbol in self._tables():
            if name in (".debug_line", ".debug_info"):
                section = self._section_of(symbol)
                base = order.index(section) + 1 << 32 if section in order else 0
                start = self.elf.get_section_by_name(name)["sh_offset"] + entry["r_offset"]
                layout = "<Q" if entry["r_info_type"] == 1 else "<I"
                struct.pack_into(layout, data, start, base + symbol["st_value"] + entry["r_addend"])
        if ".debug_line" not in self.names:
            return
        dwarf = ELFFile(io.BytesIO(data)).get_dwarf_info(relocate_dwarf_sections=False)
        for unit in dwarf.iter_CUs():
            program = dwarf.line_program_for_CU(unit)
            files = [file.name for file in program["file_entry"]]
            for row in [entry.state for entry in program.get_entries() if entry.state]:
                name = order[(row.address >> 32) - 1]
                place = self.code[name].reached(row.address % (1 << 32))
                yield name, place, files, row.file, row.line, row.column, row.is_stmt


def _without_zeros(code):
    used, offset = len(code.rstrip(b"\0")), 0
    while offset < used:
        offset += 8 if code[offset + 3] & 0x20 else 16
    return code[:offset]


def assert_same_zebin(old, new):
    assert list(old.code) == list(new.code)
    for name, code in new.bytes.items():
        assert_same_program(old.code[name], new.code[name])
        if len(code) != len(old.bytes[name]):
            is_padded = len(code) % 64 == 0 and len(code) - len(_without_zeros(code)) >= 128
            assert is_padded or code[-128::16] == b"\x60" * 8
    assert old.recorded() == new.recorded()


def archive(*parts):
    """An archive of (name, content) pairs, without the fillers that align them."""
    data = b"!<arch>\n"
    for name, content in parts:
        data += b"%-48s%-10d`\n" % (name + b"/", len(content)) + content + bytes(len(content) % 2)
    return data


def host(*images):
    """A host file with each image at a multiple of 16, and the stretch that each takes."""
    data, places = b"\x7fELF" + bytes(60), []
    for image in images:
        places.append(slice(len(data), len(data) + len(image)))
        data += image + b"the host's own bytes"
        data += bytes(-len(data) % 16)
    return data, places


def compressed(data):
    return zstandard.ZstdCompressor(10).compress(data)


def decompressed(data):
    """As SYCL does it: all the bytes go to the decoder, and the first frame gives the size."""
    reader = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
    content = reader.read()
    assert len(content) == zstandard.frame_content_size(data)
    return content


def edited(text, old, new, count=1):
    assert re.search(old, text)
    return re.sub(old, new, text, count=count)


def grown(text, label="_entry", lines=INSERTED):
    """`text` with more instructions, and annotations that are right for that."""
    text = edited(text, rf"(?m)^{label}:\n", rf"\g<0>{lines}\n")
    return iga_deps.assign(iga_deps.parse(text)).text
