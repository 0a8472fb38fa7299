"""Reads and writes all SWSB fields of a buffer of machine code at once, without libiga64."""

import os
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iga_deps.errors import IgaDepsError
from iga_deps.hardware.catalog import find_platform, require_mode
from iga_deps.hardware.pipes import STRATEGIES
from iga_deps.hardware.platform import Platform
from iga_deps.isa.encoding import (
    COMPACTED_BIT,
    COMPACTED_BYTES,
    FIELD_SHIFT,
    ILLEGAL_OPCODE,
    OPCODE_MASK,
)
from iga_deps.isa.fields import (
    CLASS_NAMES,
    DPAS_CLASS,
    MATH_CLASS,
    OTHER_CLASS,
    SEND_CLASS,
    FieldFormat,
    Mode,
)
from iga_deps.isa.swsb import BARE, MAX_DISTANCE, MAX_TOKENS, NO_ACC, NO_PIPE, UNUSED, Swsb

_CLASSES = np.full(OPCODE_MASK + 1, OTHER_CLASS, np.uint8)
_CLASSES[0x31:0x37] = SEND_CLASS
_CLASSES[0x38] = MATH_CLASS
_CLASSES[[0x59, 0x5A, 0x5C]] = DPAS_CLASS

# How many sources each arithmetic opcode of XeHPG's encoding has.
_SOURCES = np.zeros(OPCODE_MASK + 1, np.uint8)
_SOURCES[list(bytes.fromhex("43 44 45 46 47 4a 4b 4c 4d 61 64 77"))] = 1
_SOURCES[list(bytes.fromhex("40 41 42 48 49 4e 4f 62 63 65 66 67 68 69 6c 6e 6f 70 71 79"))] = 2
_SOURCES[list(bytes.fromhex("52 58 5b 5d 6b 72 78 7a"))] = 3
# Where its native form has the operands' types, and their value for `:df`. With three sources
# each type has three bits, and they share the fourth, which says "floating point".
_DST_TYPE, _SRC0_TYPE, _SRC1_TYPE, _SRC2_TYPE = 36, 40, 88, 80
_DF = 0b1011
_FLOATING = 0b1000

_RESERVED = -1  # in place of a use, and of a value that cannot be written
_LIMITS = {
    "pipe": (NO_PIPE, BARE),
    "distance": (0, MAX_DISTANCE),
    "use": (UNUSED, NO_ACC),
    "token": (0, MAX_TOKENS - 1),
}


class Annotations(NamedTuple):
    """An array for each attribute of `Swsb`, with the constants of `iga_deps.isa.swsb`."""

    pipe: NDArray[np.int8]
    distance: NDArray[np.int8]
    use: NDArray[np.int8]
    token: NDArray[np.int8]


class FieldArrays:
    """A view of `code`, which is any contiguous buffer, with an element for each instruction.

    Zeros after the last instruction are padding. The buffer may change under the view as long as
    only fields do. To write, it has to be writable, like a `bytearray`.
    """

    def __init__(self, code: Any, platform: str | os.PathLike[str] | Platform) -> None:
        self.platform = find_platform(platform)
        self._mode = _mode(self.platform.mode)
        self._mask = (1 << self._mode.bits) - 1
        data = np.frombuffer(code, np.uint8)
        whole = len(data) - len(data) % COMPACTED_BYTES
        self._words: NDArray[np.uint32] = data[:whole].view("<u4")
        slots = _instruction_slots(self._words)
        self._first_words = 2 * slots
        first = self._words[self._first_words]
        self.offsets: NDArray[np.intp] = slots * COMPACTED_BYTES
        self.compacted: NDArray[np.bool_] = first & (1 << COMPACTED_BIT) != 0
        self._refuse_truncation(whole, data)
        self.opcodes: NDArray[np.uint8] = (first & OPCODE_MASK).astype(np.uint8)
        self.classes: NDArray[np.uint8] = _CLASSES.take(self.opcodes)
        if STRATEGIES[self._mode.name].double_on_math:
            self.classes[self._with_df_operand()] = MATH_CLASS

    def __len__(self) -> int:
        return len(self.offsets)

    def __repr__(self) -> str:
        return f"<FieldArrays: {len(self)} instructions for {self.platform.name}>"

    def read(self) -> NDArray[np.uint16]:
        """The raw value of each field, as a new array."""
        return (self._words[self._first_words] >> FIELD_SHIFT & self._mask).astype(np.uint16)

    def decode(self) -> Annotations:
        """What each field means, as new arrays. A reserved value is an error."""
        return Annotations(*self._meanings(self.read()).T)

    def write(self, values: ArrayLike | Annotations) -> None:
        """Replace every field, by raw values or annotations. If one is refused, none is written."""
        if not self._words.flags.writeable:
            raise IgaDepsError("the code is read-only; pass a bytearray")
        if isinstance(values, Annotations):
            values = self.encode(values)
        fields = self._checked(values, "value", 0, self._mask).astype(np.uint16)
        self._meanings(fields)
        others = self._words[self._first_words] & ~np.uint32(self._mask << FIELD_SHIFT)
        self._words[self._first_words] = others | fields.astype(np.uint32) << FIELD_SHIFT

    def encode(self, annotations: Annotations) -> NDArray[np.uint16]:
        """The raw values of `annotations`.

        An annotation that the field already holds keeps its bits, since compilers write a few
        that an assembler refuses.
        """
        present = self.read()
        held = self._lookup(present).T
        asked = [
            self._integers(each, name) for name, each in zip(_LIMITS, annotations, strict=True)
        ]
        same = np.logical_and.reduce([new == old for new, old in zip(asked, held, strict=True)])
        same &= held[2] != _RESERVED
        pipe, distance, use, token = (
            self._checked(np.where(same, 0, each), name, *_LIMITS[name])
            for name, each in zip(_LIMITS, asked, strict=True)
        )
        values = _encodings(self._mode)[self.classes, pipe - NO_PIPE, distance, use, token]
        refused = np.flatnonzero(values == _RESERVED)
        if len(refused):
            index = refused[0]
            swsb = Swsb(*[int(each[index]) for each in (pipe, distance, use, token)])
            reason = FieldFormat(self._mode, int(self.classes[index])).refusal(swsb)
            pipeless = swsb.distance and swsb.pipe == NO_PIPE
            raise self._error(index, "a distance needs a pipe" if pipeless else reason)
        return np.where(same, present, values).astype(np.uint16)

    def _lookup(self, values: NDArray[np.uint16]) -> NDArray[np.int8]:
        """A row of pipe, distance, use and token for each instruction."""
        keys = self.classes.astype(np.uint16) << self._mode.bits | values
        keys[self.opcodes == ILLEGAL_OPCODE] = 0  # the hardware ignores its field
        # One gather of words is several times as fast as four of bytes.
        return _decodings(self._mode).take(keys).view(np.int8).reshape(-1, 4)

    def _meanings(self, values: NDArray[np.uint16]) -> NDArray[np.int8]:
        rows = self._lookup(values)
        reserved = rows[:, 2] == _RESERVED
        if reserved.any():
            index = int(reserved.argmax())
            raise self._error(index, f"{values[index]:#x} is reserved on {self.platform.name}")
        return rows

    def _integers(self, values: ArrayLike, name: str) -> NDArray[Any]:
        array = np.asarray(values)
        if array.shape != self.offsets.shape or (array.size and array.dtype.kind not in "iu"):
            raise IgaDepsError(f"expected {len(self)} integers, a {name} for each instruction")
        return array

    def _checked(self, values: ArrayLike, name: str, lowest: int, highest: int) -> NDArray[np.intp]:
        array = self._integers(values, name)
        outside = np.flatnonzero((array < lowest) | (array > highest))
        if len(outside):
            index = outside[0]
            raise self._error(index, f"a {name} is {lowest} to {highest}, not {array[index]}")
        return array.astype(np.intp)

    def _error(self, index: int, message: str) -> IgaDepsError:
        return IgaDepsError(f"offset {self.offsets[index]:#x}: {message}")

    def _refuse_truncation(self, whole: int, data: NDArray[np.uint8]) -> None:
        cut_short = "the code ends inside this instruction"
        if len(self) and self.offsets[-1] + COMPACTED_BYTES == whole and not self.compacted[-1]:
            raise self._error(-1, cut_short)
        if whole < len(data):
            raise IgaDepsError(f"offset {whole:#x}: {cut_short}")

    def _with_df_operand(self) -> NDArray[np.intp]:
        """The arithmetic with a `:df` operand. This encoding has no compacted form for one."""
        sources = _SOURCES.take(self.opcodes)
        indices = np.flatnonzero((sources != 0) & ~self.compacted)
        sources, first_words = sources[indices], self._first_words[indices]
        dst, src0, src1, src2 = (
            (self._words[first_words + bit // 32] >> bit % 32).astype(np.uint8) & 0xF
            for bit in (_DST_TYPE, _SRC0_TYPE, _SRC1_TYPE, _SRC2_TYPE)
        )
        of_two = (dst == _DF) | (src0 == _DF) | ((sources == 2) & (src1 == _DF))
        of_three = [each | _FLOATING == _DF for each in (dst, src0, src1, src2)]
        floating = dst & _FLOATING != 0
        found = np.where(sources == 3, floating & np.logical_or.reduce(of_three), of_two)
        return indices.compress(found)


def _instruction_slots(words: NDArray[np.uint32]) -> NDArray[np.intp]:
    """Which of the 8-byte slots begin an instruction, found without walking.

    A slot with the compaction bit is a compacted instruction or the second half of a native one,
    so either way one begins after it. From there to the next such slot, every other one does.
    """
    used = _used_slots(words)
    following = np.arange(1, used + 1, dtype=np.int32 if used < 1 << 31 else np.int64)
    run_starts = np.maximum.accumulate(
        following * (words[: 2 * used : 2] & 1 << COMPACTED_BIT != 0)
    )
    begins = np.ones(used, np.bool_)
    begins[1:] = (following ^ run_starts)[:-1] & 1 == 0
    return np.flatnonzero(begins)


def _used_slots(words: NDArray[np.uint32]) -> int:
    """Up to the last slot that is not zero, searched from the end since padding is short."""
    end, step = len(words), 128
    while end:
        start = max(end - step, 0)
        found = words[start:end].nonzero()[0]
        if len(found):
            return (start + int(found[-1])) // 2 + 1
        end, step = start, min(2 * step, 1 << 20)
    return 0


@cache
def _mode(name: str) -> Mode:
    return require_mode(name)


@cache
def _decodings(mode: Mode) -> NDArray[np.int32]:
    """By class and value: pipe, distance, use and token, a byte each."""
    rows = []
    for kind in range(len(CLASS_NAMES)):
        field = FieldFormat(mode, kind)
        for value in range(1 << mode.bits):
            try:
                swsb = field.decode(value)
                rows.append(
                    (swsb.pipe if swsb.distance else NO_PIPE, swsb.distance, swsb.use, swsb.token)
                )
            except IgaDepsError:
                rows.append((NO_PIPE, 0, _RESERVED, 0))
    return np.array(rows, np.int8).view(np.int32).ravel()


@cache
def _encodings(mode: Mode) -> NDArray[np.int16]:
    """By class, pipe, distance, use and token: the value, where one may be written."""
    shape = [highest - lowest + 1 for lowest, highest in _LIMITS.values()]
    table = np.full([len(CLASS_NAMES), *shape], _RESERVED, np.int16)
    meanings = _decodings(mode).view(np.int8).reshape(len(CLASS_NAMES), -1, 4).tolist()
    for kind, rows in enumerate(meanings):
        field = FieldFormat(mode, kind)
        for pipe, distance, use, token in rows:
            if use != _RESERVED and distance <= MAX_DISTANCE and field.holds(pipe, use):
                # Without a distance the pipe says nothing, and likewise a token without a use.
                pipes = pipe - NO_PIPE if distance else slice(None)
                tokens = slice(None) if use in (UNUSED, NO_ACC) else token
                value = field.encode(Swsb(pipe, distance, use, token))
                table[kind, pipes, distance, use, tokens] = value
    return table
