"""Gives the line of text for each instruction. Most repeat, and libiga64 sees each only once."""

from bisect import bisect_right
from functools import cache
from itertools import accumulate, filterfalse

from iga_deps.binary.library import DecodeError, LibraryError, disassemble
from iga_deps.binary.walk import COMPACTED_NOP
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.catalog import require_mode
from iga_deps.hardware.platform import Platform
from iga_deps.isa.encoding import FIELD_SHIFT, ILLEGAL_OPCODE, OPCODE_MASK, inserted_bytes
from iga_deps.isa.fields import OTHER_CLASS, FieldFormat
from iga_deps.isa.swsb import NO_SWSB, reserved_item
from iga_deps.isa.syncs import sync_nop

# libiga64 keeps over a kilobyte for each instruction, and reads on after an error.
_INSTRUCTIONS_AT_ONCE = 1024
_MOST_KNOWN = 100_000  # lines that are remembered from one kernel to the next, at 300 bytes each


class Disassembler:
    """`is_raw` code may hold `illegal`; in a compiler's output that is a wiped stretch.

    With `load_store`, messages are spelled as in the compiler's dumps.
    """

    def __init__(self, platform: Platform, is_raw: bool, load_store: bool = False) -> None:
        self.platform = platform
        self.is_raw = is_raw
        self.load_store = load_store
        self._known: dict[bytes, bytes] = {}

    def lines(self, instructions: list[bytes]) -> list[bytes]:
        known = self._known
        if len(known) > _MOST_KNOWN:
            known.clear()
        fresh = list(dict.fromkeys(filterfalse(known.__contains__, instructions)))
        if not self.is_raw:
            _refuse_illegal(fresh)
        for start in range(0, len(fresh), _INSTRUCTIONS_AT_ONCE):
            self._learn(fresh[start : start + _INSTRUCTIONS_AT_ONCE])
        return list(map(known.__getitem__, instructions))

    def _learn(self, instructions: list[bytes]) -> None:
        shown = list(instructions)
        # The library refuses a reserved field, which is a finding and no reason to give up.
        reserved = self._reserved(instructions)
        for index, value in reserved.items():
            word = int.from_bytes(shown[index][:3], "little") ^ value << FIELD_SHIFT
            shown[index] = word.to_bytes(3, "little") + shown[index][3:]
        if COMPACTED_NOP in shown:  # IGA lacks this form, and a `sync.nop` does as little
            form = self.platform.container.iga_platform
            shown[shown.index(COMPACTED_NOP)] = inserted_bytes(sync_nop(NO_SWSB, True), 0, form)
        try:
            lines = disassemble(b"".join(shown), self.platform, self.load_store).splitlines()
        except LibraryError as error:
            index = bisect_right(list(accumulate(map(len, shown[:-1]))), error.offset)
            advice = f"is the code damaged, or not for {self.platform.name}?"
            raise DecodeError(f"{error.message}; {advice}", instructions[index]) from None
        if len(lines) != len(instructions):
            message = "libiga64 does not print a line for each instruction"
            raise DecodeError(message, instructions[0])
        for index, value in reserved.items():
            lines[index] = _with_option(lines[index], reserved_item(value))
        self._known.update(zip(instructions, map(bytes.rstrip, lines), strict=True))

    def _reserved(self, instructions: list[bytes]) -> dict[int, int]:
        """The field of each instruction in which that has no meaning, by its index."""
        mode = self.platform.mode
        mask = (1 << require_mode(mode).bits) - 1
        fields = [(each[1] | each[2] << 8) & mask for each in instructions]
        reserved = {value for value in set(fields) if _is_reserved(mode, value)}
        return {
            index: value
            for index, value in enumerate(fields if reserved else [])
            if value in reserved and instructions[index][0] & OPCODE_MASK != ILLEGAL_OPCODE
        }


def _refuse_illegal(instructions: list[bytes]) -> None:
    """The library takes `illegal` for an instruction."""
    for each in instructions:
        if each[0] & OPCODE_MASK == ILLEGAL_OPCODE:
            raise DecodeError("the opcode is 0; the code is damaged", each)


def _with_option(line: bytes, option: str) -> bytes:
    body, slashes, comment = line.partition(b"//")
    body = body.rstrip()
    opened = body[:-1] + b"," if body.endswith(b"}") else body + b" {"
    return b"%b%b} %b%b" % (opened, option.encode(), slashes, comment)


@cache
def _is_reserved(mode: str, value: int) -> bool:
    """The values that mean nothing are the same for every class of instruction."""
    try:
        _format_of(mode).decode(value)
    except IgaDepsError:
        return True
    return False


@cache
def _format_of(mode: str) -> FieldFormat:
    return FieldFormat(require_mode(mode), OTHER_CLASS)
