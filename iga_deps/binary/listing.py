"""Turns the code of one kernel into text, a line for each instruction, and that into a `Kernel`."""

import re
from bisect import bisect_right
from functools import cache
from itertools import islice, takewhile

from iga_deps.binary.library import DecodeError, disassemble
from iga_deps.binary.program import Code
from iga_deps.binary.walk import FIELD_SHIFT, ILLEGAL_OPCODE, OPCODE_MASK, instruction_ends
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.catalog import require_mode
from iga_deps.hardware.platform import Platform
from iga_deps.hardware.settings import Layer, Request
from iga_deps.isa.fields import OTHER_CLASS, FieldFormat
from iga_deps.kernel.kernel import MAX_INSTRUCTIONS, Kernel
from iga_deps.text.parser import parse_kernel

# libiga64 keeps over a kilobyte for each instruction, and reads on after an error.
_INSTRUCTIONS_AT_ONCE = 4096
_RELOCATION_NAMES = {1: "R_SYM_ADDR", 2: "R_SYM_ADDR_32", 3: "R_SYM_ADDR_32_HI"}
_NUMERIC_TARGET = re.compile(rb"^([^/]*\b(?:calla?|jmpi)\s[^/]*?\s)-?\d\w*(?=\s*(?:\{|//|$))")
_PAIR_AT_ZERO = 0b1000  # the top of an 8-bit field that has a token and a distance of 0
_UNKNOWN_TARGET = "set_at_load_time"


class Listing:
    """`is_raw` code may hold `illegal`; in a compiler's output that is a wiped stretch."""

    def __init__(self, code: Code, platform: Platform, is_raw: bool) -> None:
        self.code = code
        self.offsets = [0, *islice(instruction_ends(code.data), MAX_INSTRUCTIONS + 1)]
        self._check_extent()
        self._check_first_words(platform, is_raw)
        self.lines = self._disassemble(platform)
        self._relocated_branches: set[int] = set()
        self._mark_relocations()

    def uses_fp64(self) -> bool:
        return any(b":df" in line for line in self.lines)

    def parse(self, path: str, request: Request, stated: list[Layer]) -> Kernel:
        if request.resolve(self.code.name, stated)[0].strategy.double_on_math:
            self._respell_tokens_on_df()
        label = [f"{_UNKNOWN_TARGET}:".encode()] if self._relocated_branches else []
        text = b"\n".join([*self.lines, *label, b""])
        try:
            kernel = parse_kernel(text, path, request, stated, self.code.name, is_binary=True)
        except IgaDepsError as error:
            if error.line is None or not self.lines:
                raise
            shown = " ".join(error.text.partition("//")[0].split())
            index = min(error.line, len(self.lines)) - 1
            raise self._error(self.offsets[index], f"`{shown}`: {error.message}") from None
        self._check_offsets(kernel.offsets())
        return kernel

    def _error(self, offset: int, message: str) -> IgaDepsError:
        return IgaDepsError(f"{self.code.name}, offset {offset:#x}: {message}")

    def _check_extent(self) -> None:
        offsets = self.offsets
        if len(offsets) - 1 > MAX_INSTRUCTIONS:
            limit = f"a kernel may have at most {MAX_INSTRUCTIONS:,} instructions"
            raise IgaDepsError(f"{self.code.name}: {limit}")
        if offsets[-1] != len(self.code.data):
            raise self._error(
                offsets[-2], "the code ends inside this instruction; is it truncated?"
            )
        for entry in self.code.entries:
            if offsets[bisect_right(offsets, entry) - 1] != entry:
                raise self._error(entry, "a function begins here, inside an instruction")

    def _check_first_words(self, platform: Platform, is_raw: bool) -> None:
        """The library words a reserved field vaguely, and takes `illegal` for an instruction."""
        data = self.code.data
        mask = (1 << require_mode(platform.mode).bits) - 1
        reserved = reserved_fields(platform.mode)
        for offset in self.offsets[:-1]:
            word = int.from_bytes(data[offset : offset + 4], "little")
            if word & OPCODE_MASK == ILLEGAL_OPCODE:
                if not is_raw:
                    raise self._error(offset, "the opcode is 0; the code is damaged")
            elif (value := word >> FIELD_SHIFT & mask) in reserved:
                message = f"the SWSB field holds {value:#x}, which is reserved on {platform.name}"
                raise self._error(offset, message)

    def _check_offsets(self, parsed: list[int]) -> None:
        """The text shows no compaction on an opcode that has no compacted form."""
        if parsed != self.offsets:
            right = takewhile(
                lambda pair: pair[0] == pair[1], zip(self.offsets, parsed, strict=False)
            )
            raise self._error(max(right)[0], "this instruction has no form of this size")

    def _disassemble(self, platform: Platform) -> list[bytes]:
        lines: list[bytes] = []
        count = len(self.offsets) - 1
        for first in range(0, count, _INSTRUCTIONS_AT_ONCE):
            last = min(first + _INSTRUCTIONS_AT_ONCE, count)
            start, end = self.offsets[first], self.offsets[last]
            try:
                text = disassemble(self.code.data[start:end], platform)
            except DecodeError as error:
                advice = f"is the code damaged, or not for {platform.name}?"
                raise self._error(start + error.offset, f"{error.message}; {advice}") from None
            lines += [line.rstrip() for line in text.splitlines()]
            if len(lines) != last:
                raise self._error(start, "libiga64 does not print a line for each instruction")
        return lines

    def _respell_tokens_on_df(self) -> None:
        """The library reads MTL's `{@d,$t}` as `{@d,$t.dst}`, and `Target.meaning` undoes that.

        But a distance of 0 is not printed, which would leave a plain wait.
        """
        for index, line in enumerate(self.lines):
            if b":df" in line and self.code.data[self.offsets[index] + 1] >> 4 == _PAIR_AT_ZERO:
                self.lines[index] = line.replace(b".dst", b"")

    def _mark_relocations(self) -> None:
        """Note each as a compiler dump does. A branch target among them is only a placeholder."""
        patched = {}
        for relocation in self.code.relocations:
            if relocation.offset >= len(self.code.data):
                raise self._error(relocation.offset, "a relocation lies outside the code")
            patched[bisect_right(self.offsets, relocation.offset) - 1] = relocation
        for index, (_, kind, symbol) in patched.items():
            line, is_branch = _NUMERIC_TARGET.subn(
                rb"\1" + _UNKNOWN_TARGET.encode(), self.lines[index]
            )
            if is_branch:
                self._relocated_branches.add(index)
                line += b" /* iga-deps: external */"
            if kind in _RELOCATION_NAMES:
                # The parser acts on some comments, so a symbol must not be able to spell one.
                name = re.sub(r"[^\w.]", "_", symbol[:80], flags=re.ASCII)
                line += f" // {_RELOCATION_NAMES[kind]}: {name}".encode()
            self.lines[index] = line


@cache
def reserved_fields(mode_name: str) -> frozenset[int]:
    """The values that mean nothing. They are the same for every class."""
    mode = require_mode(mode_name)
    field = FieldFormat(mode, OTHER_CLASS)
    reserved = set()
    for value in range(1 << mode.bits):
        try:
            field.decode(value)
        except IgaDepsError:
            reserved.add(value)
    return frozenset(reserved)
