"""Loads the code and the data of a zebin at their addresses, and applies its relocations."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate

import numpy as np

from iga_deps.binary.image import Code, Relocation
from iga_deps.binary.listing import relocation_note
from iga_deps.binary.walk import split_instructions
from iga_deps.binary.zebin import Zebin, kernel_name
from iga_deps.emulator.code import Loaded
from iga_deps.emulator.messages.memory import Buffer
from iga_deps.errors import IgaDepsError
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.operands import Immediate
from iga_deps.kernel.kernel import Kernel

_CODE_SPACING = 1 << 26  # all code lies below 4 GB, since a return address has 32 bits
# By the type of a relocation: the bit of the value at which it starts, and its size in bytes.
_FIELDS = {1: (0, 8), 2: (0, 4), 3: (32, 4), 7: (0, 2)}
_LAST_SOURCE_BYTE = 12  # in an instruction with two constants, the later one lies from here on
# The runtime puts the sections of each kind behind each other, in one buffer.
_SEGMENTS = {
    "const_base": ("the program's constants", (".data.const", ".bss.const")),
    "global_base": ("the program's global variables", (".data.global", ".bss.global")),
    "strings": ("the program's strings", (".data.const.string",)),
}


class Linker:
    """`place` maps a buffer and gives its address. `decode` reads the code of another section.

    `values` are those of the symbols that the runtime defines.
    """

    def __init__(
        self,
        zebin: Zebin,
        place: Callable[[Buffer], int],
        decode: Callable[[str], tuple[Kernel, Code]],
        values: dict[str, int],
    ) -> None:
        self.segments: dict[str, Buffer] = {}
        self.loaded: list[Loaded] = []
        self._zebin = zebin
        self._decode = decode
        self._values = values
        self._symbols = {symbol.name: symbol for symbol in zebin.symbols}
        self._addresses: dict[int, int] = {}  # by the number of a section
        self._contents: dict[int, tuple[Buffer, int]] = {}  # the buffer, and the offset in it
        for key, (title, names) in _SEGMENTS.items():
            self._load_segment(key, title, names, place)

    def _load_segment(
        self, key: str, title: str, names: tuple[str, ...], place: Callable[[Buffer], int]
    ) -> None:
        content, starts = b"", {}
        for name in names:
            for section in [each for each in self._zebin.elf.sections if each.name == name]:
                symbols = [each for each in self._zebin.symbols if each.section == section.number]
                size = max((each.value + each.size for each in symbols), default=0)
                starts[section.number] = len(content)
                content += section.data.ljust(size, b"\0")
        buffer = self.segments[key] = Buffer.holding(title, content)
        address = place(buffer)
        for number, start in starts.items():
            self._addresses[number] = address + start
            self._contents[number] = buffer, start

    def link(self, kernel: Kernel, code: Code) -> list[Loaded]:
        """Gives the kernel, and behind it the code of the functions that it may call."""
        self._load_code(kernel, code)
        for number, (buffer, start) in self._contents.items():
            for _, table in self._zebin.relocations.get(number, []):
                for entry in table:
                    name = self._zebin.symbols[entry.symbol].name
                    field = self._field(Relocation(entry.offset, entry.kind, name, entry.addend))
                    if start + entry.offset + len(field) > buffer.size:
                        raise IgaDepsError(f"a relocation lies outside {buffer.name}")
                    buffer.data[start + entry.offset :][: len(field)] = np.frombuffer(field, "u1")
        return self.loaded

    def _load_code(self, kernel: Kernel, code: Code) -> None:
        address = self._addresses[code.section] = (len(self.loaded) + 1) * _CODE_SPACING
        relocated: dict[int, Instruction] = {}
        self.loaded.append(Loaded(kernel, address, relocated))
        # The kernel may be an edited text, in which only a comment marks each relocation.
        marked = {relocation_note(each): each for each in code.relocations}
        starts = [0, *accumulate(map(len, split_instructions(code.data)))] if marked else []
        for anchor in kernel.anchors:
            if anchor.is_entry:
                continue
            if anchor.name not in marked:
                raise kernel.error(anchor.index, f"the program has no relocation `{anchor.name}`")
            relocation = marked[anchor.name]
            byte = relocation.offset - starts[bisect_right(starts, relocation.offset) - 1]
            instruction = relocated.get(anchor.index, kernel.instructions[anchor.index])
            value = int.from_bytes(self._field(relocation), "little")
            relocated[anchor.index] = _with_constant(instruction, value, byte >= _LAST_SOURCE_BYTE)

    def _field(self, relocation: Relocation) -> bytes:
        if relocation.kind not in _FIELDS:
            raise IgaDepsError(f"relocations of type {relocation.kind} are not emulated")
        shift, size = _FIELDS[relocation.kind]
        value = (self._value(relocation.symbol) + relocation.addend) >> shift
        return (value % (1 << 8 * size)).to_bytes(size, "little")

    def _value(self, name: str) -> int:
        if name in self._values:
            return self._values[name]
        symbol = self._symbols[name]
        if symbol.section not in self._addresses and symbol.section in self._zebin.texts:
            self._load_code(*self._decode(kernel_name(self._zebin.texts[symbol.section].name)))
        if symbol.section not in self._addresses:
            raise IgaDepsError(f"the program needs the symbol `{name}`, and does not define it")
        return self._addresses[symbol.section] + symbol.value


def _with_constant(instruction: Instruction, value: int, is_last: bool) -> Instruction:
    sources = list(instruction.sources)
    constants = [at for at, source in enumerate(sources) if isinstance(source, Immediate)]
    if not constants:
        raise IgaDepsError(f"a relocation names `{instruction}`, which has no constant")
    position = constants[-1 if is_last else 0]
    sources[position] = Immediate(value, sources[position].type)
    return instruction.with_sources(tuple(sources))
