"""Turns the code of one kernel into text that is safe to edit, and that into a `Kernel`.

Whatever holds an offset becomes a label or a comment, as in a compiler's dump.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from itertools import accumulate, takewhile
from operator import itemgetter

from iga_deps.binary.disassembler import Disassembler
from iga_deps.binary.dummies import own_dummies
from iga_deps.binary.image import Code, Entry, Relocation
from iga_deps.binary.library import DecodeError
from iga_deps.binary.walk import is_whole, split_instructions
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.settings import Request, settled
from iga_deps.hardware.target import Target
from iga_deps.isa.encoding import (
    CALLA_OPCODE,
    OPCODE_MASK,
)
from iga_deps.isa.opcodes import Form
from iga_deps.kernel.kernel import MAX_INSTRUCTIONS, Kernel
from iga_deps.kernel.offsets import PROLOG, Anchor
from iga_deps.names import short_name
from iga_deps.text.notes import DUMMY_NOTE
from iga_deps.text.parser import parse_kernel

_BRANCH_OPCODE = re.compile(rb"[\x20-\x2f\xa0-\xaf]")  # in the first byte, whose top bit is no part
_RELOCATION_NAMES = {1: "ADDR", 2: "ADDR_32", 3: "ADDR_32_HI", 7: "ADDR_16"}
_NUMBER = re.compile(rb"(?<=\s)-?(?:0x[0-9A-F]+|\d+)(?!\S)")
_TWO_DIGIT_GRF = re.compile(rb"r(\d\d+)")
_PAIR_AT_ZERO = re.compile(rb"[\x80-\x8f]")  # an 8-bit field that has a token and a distance of 0


class Listing:
    def __init__(self, code: Code, disassembler: Disassembler) -> None:
        self.code = code
        self._is_raw = disassembler.is_raw
        self._instructions = split_instructions(code.data)
        self.offsets = [0, *accumulate(map(len, self._instructions))]
        self._check_extent()
        try:
            self.lines = disassembler.lines(self._instructions)
        except DecodeError as error:
            offset = self.offsets[self._instructions.index(error.instruction)]
            raise self._error(offset, error.message) from None

    def uses_fp64(self) -> bool:
        return any(b":df" in line for line in self.lines)

    def highest_grf(self) -> int:
        """A lower bound, since an operand may reach beyond the register that it names."""
        return max(map(int, set(_TWO_DIGIT_GRF.findall(b"".join(set(self.lines))))), default=0)

    def kernel(self, path: str, target: Target, origins: dict[str, str], movable: bool) -> Kernel:
        """Some comments depend on what the code means, so such a kernel is parsed twice."""
        kernel = self._parsed(path, target, movable, {}, [])
        reached = reached_places(kernel)
        dummies = own_dummies(kernel)
        if reached or dummies:
            kernel = self._parsed(path, target, movable, reached, dummies)
        # Raw code records nothing, but the parser knows Mesa's relocations by their constant.
        anchors = kernel.anchors if self._is_raw else self._anchors()
        return kernel.replace(anchors=anchors, origins=origins)

    def _parsed(
        self, path: str, target: Target, movable: bool, reached: dict[int, int], dummies: list[int]
    ) -> Kernel:
        header = _header(self.code.name, target, movable and not self._is_raw)
        lines = self._marked_lines(target, reached, dummies)
        text, request = b"\n".join([header, *lines]), Request([settled(target)], [])
        try:
            kernel = parse_kernel(text, path, request, [], self.code.name, is_binary=True)
        except IgaDepsError as error:
            if error.line is None or not self.lines:
                raise
            last_lines = list(accumulate(part.count(b"\n") + 1 for part in [header, *lines]))
            index = min(max(bisect_right(last_lines, error.line - 1), 1), len(self.lines)) - 1
            shown = " ".join(self.lines[index].decode().partition("//")[0].split())
            raise self._error(self.offsets[index], f"`{shown}`: {error.message}") from None
        self._check_offsets(kernel.offsets())
        return kernel

    def _index_at(self, offset: int) -> int:
        """The instruction that holds a byte, or the number of instructions."""
        return bisect_right(self.offsets, offset) - 1

    def _error(self, offset: int, message: str) -> IgaDepsError:
        return IgaDepsError(f"{short_name(self.code.name)}, offset {offset:#x}: {message}")

    def _check_extent(self) -> None:
        code, offsets = self.code, self.offsets
        if len(offsets) - 1 > MAX_INSTRUCTIONS:
            limit = f"a kernel may have at most {MAX_INSTRUCTIONS:,} instructions"
            raise IgaDepsError(f"{short_name(code.name)}: {limit}")
        if self._instructions and not is_whole(self._instructions[-1]):
            raise self._error(
                offsets[-2], "the code ends inside this instruction; is it truncated?"
            )
        for entry in code.entries:
            if entry.is_start and entry.offset >= len(code.data):
                raise self._error(entry.offset, "threads start here, behind the code")
            if offsets[self._index_at(entry.offset)] != entry.offset < len(code.data):
                raise self._error(
                    entry.offset, f"`{short_name(entry.name)}` begins inside an instruction"
                )
        for relocation in code.relocations:
            if relocation.offset >= len(code.data) + len(code.padding):
                raise self._error(relocation.offset, "a relocation lies outside the code")

    def _check_offsets(self, parsed: list[int]) -> None:
        """The sizes differ if the bytes claim a compacted form that the opcode does not have."""
        if parsed != self.offsets:
            right = takewhile(
                lambda pair: pair[0] == pair[1], zip(self.offsets, parsed, strict=False)
            )
            raise self._error(max(right)[0], "this instruction has no form of this size")

    def _marked_lines(
        self, target: Target, reached: dict[int, int], dummies: list[int]
    ) -> list[bytes]:
        """Each instruction with its labels and comments, and last the labels at the end."""
        lines = [*self.lines, b""]
        if target.strategy.double_on_math:
            self._respell_tokens_on_df(lines)
        above: dict[int, list[str]] = defaultdict(list)
        for entry, label in zip(self.code.entries, entry_labels(self.code), strict=True):
            if entry.offset <= len(self.code.data):
                above[self._index_at(entry.offset)].append(f"{label}:")
        relocated = self._mark_relocations(lines)
        for index, place in reached.items():
            lines[index] += b" // iga-deps: reaches L%d" % self.offsets[place]
        for index in dummies:
            lines[index] += b" // " + DUMMY_NOTE.encode()
        for index in self._name_targets(lines, relocated) | set(reached.values()):
            above[index].append(f"L{self.offsets[index]}:")
        self._note_source_lines(above)
        for index, parts in above.items():
            lines[index] = "\n".join([*parts, ""]).encode() + lines[index]
        return lines

    def _respell_tokens_on_df(self, lines: list[bytes]) -> None:
        """The library reads MTL's `{@d,$t}` as `{@d,$t.dst}`, and `Target.meaning` undoes that.

        But a distance of 0 is not printed, which would leave a plain wait.
        """
        fields = bytes(map(itemgetter(1), self._instructions))
        for index in [match.start() for match in _PAIR_AT_ZERO.finditer(fields)]:
            if b":df" in lines[index]:
                lines[index] = lines[index].replace(b".dst", b"")

    def _mark_relocations(self, lines: list[bytes]) -> set[int]:
        relocated = set()
        for relocation in sorted(self.code.relocations):
            if relocation.offset < len(self.code.data):
                index = self._index_at(relocation.offset)
                lines[index] += b"; " if b"//" in lines[index] else b" // "
                lines[index] += relocation_note(relocation).encode()
                relocated.add(index)
        return relocated

    def _name_targets(self, lines: list[bytes], relocated: set[int]) -> set[int]:
        """Puts labels for the numbers in branches, and gives the places that they name."""
        named: set[int] = set()
        base = 0

        def label(number: re.Match[bytes]) -> bytes:
            offset = base + int(number[0], 0)
            index = self._index_at(offset)
            if self.offsets[index] != offset:
                return number[0]  # which the parser refuses
            named.add(index)
            return b"L%d" % offset

        opcodes = bytes(map(itemgetter(0), self._instructions))
        for index in [match.start() for match in _BRANCH_OPCODE.finditer(opcodes)]:
            base = 0 if opcodes[index] & OPCODE_MASK == CALLA_OPCODE else self.offsets[index]
            if index in relocated:  # its target is only a placeholder
                lines[index] = _NUMBER.sub(b"0", lines[index]) + b"; iga-deps: external"
            else:
                lines[index] = _NUMBER.sub(label, lines[index])
        return named

    def _note_source_lines(self, above: dict[int, list[str]]) -> None:
        rows = {self._index_at(row.offset): row for row in self.code.lines}
        file, line = "", 0
        for index in sorted(rows.keys() - {len(self.lines)}):
            row = rows[index]
            if row.file != file:
                above[index].append(f"// File: {row.file}")
            if (row.file, row.line) != (file, line):
                above[index].append(f"// Line {row.line}:")
            file, line = row.file, row.line

    def _anchors(self) -> list[Anchor]:
        size = len(self.code.data)
        anchors = [
            self._entry_anchor(entry, label)
            for entry, label in zip(self.code.entries, entry_labels(self.code), strict=True)
            if (entry.offset > 0 or entry.is_start) and entry.offset < size
        ] + [
            Anchor(relocation_note(each), self._index_at(each.offset), False)
            for each in self.code.relocations
            if each.offset < size
        ]
        return sorted(anchors, key=Anchor.point)

    def _entry_anchor(self, entry: Entry, label: str) -> Anchor:
        index = self._index_at(entry.offset)
        if not entry.is_start:
            return Anchor(label, index, True)
        return Anchor(PROLOG, index, True, entry.stated if entry.stated != entry.offset else -1)


def reached_places(kernel: Kernel) -> dict[int, int]:
    """Maps each instruction that adds a constant to `ip` to the place where the sum leads.

    If the sum is the distance for a `call`, that place is the `call` itself.
    """
    places = {}
    for each in kernel.references.displacements:
        if kernel.instructions[each.index].operation.form is not Form.BRANCH:
            origin = kernel.instructions[each.origin >> 1]
            serves_call = origin.operation.form is Form.BRANCH
            places[each.index] = (each.origin if serves_call else each.target) >> 1
    return places


def _header(name: str, target: Target, movable: bool) -> bytes:
    platform = target.platform
    lines = [
        f"//.kernel {written_name(name)}",
        f"//.platform {platform.dump_names[0] if platform.dump_names else platform.name}",
        f"//.thread_config numGRF={target.grfs}, numSWSB={target.tokens}",
    ]
    return "\n".join(lines + ["//.movable"] * movable).encode()


def text_of(kernel: Kernel) -> bytes:
    """The listing that a kernel in machine code was parsed from."""
    assert kernel.source is not None
    return kernel.source.original()


def written_name(name: str) -> str:
    """A kernel's name as the one word of a `//.kernel` line, and as one part of a path."""
    return re.sub(r"[\s,/]", "_", name.encode("utf-8", "replace").decode())


def entry_labels(code: Code) -> list[str]:
    """A label for each of `code.entries`: its name, as far as that can be one."""
    labels = []
    taken = {entry.name for entry in code.entries if entry.is_start}
    for number, entry in enumerate(code.entries):
        label = entry.name
        if not entry.is_start:
            label = re.sub(r"\W|^(?=\d|L\d+$)", "_", label, flags=re.ASCII)
            while label in taken:
                label += f"_{number}"
        taken.add(label)
        labels.append(label)
    return labels


def relocation_note(relocation: Relocation) -> str:
    """The comment that marks it, as in a compiler's dump."""
    kind = _RELOCATION_NAMES.get(relocation.kind, f"TYPE_{relocation.kind}")
    addend = f"{relocation.addend:+}" if relocation.addend else ""
    return f"R_SYM_{kind}: {written_symbol(relocation.symbol)}{addend}"


def written_symbol(name: str) -> str:
    """The parser acts on some comments, so a symbol must not be able to spell one."""
    return re.sub(r"[^\w.]", "_", name, flags=re.ASCII)
