"""Operands. They are immutable, and equal words of a text share one."""

from enum import Enum
from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.errors import IgaDepsError
from iga_deps.isa.floats import float_bits
from iga_deps.isa.pickling import Recipe
from iga_deps.isa.types import FLOATING, UNTYPED, Type

OMITTED: Final = -1  # a part of an operand that the text leaves out
NO_MME: Final = -2  # written `.nomme`


class File(Enum):
    """Register files, told apart as far as the scoreboard treats them differently."""

    GRF = 0
    NULL = 1
    ADDRESS = 2
    SCALAR = 3
    FLAG = 4
    ACC = 5
    MME = 6
    CONTROL = 7  # these change how every later instruction runs
    SPECIAL = 8  # an access has side effects, so it is not tracked by bytes
    PROTECTED = 9  # the hardware orders the accesses itself


@final
class Bank:
    """The registers whose names have the same letters, such as `acc`."""

    def __init__(self, name: str, file: File, numbered: bool = True) -> None:
        self.name: Final = name
        self.file: Final = file
        self.numbered: Final = numbered

    def __reduce__(self) -> Recipe:
        return _bank_named, (self.name,)


def _bank_named(name: str) -> Bank:
    return BANKS[name]


BANKS: Final = {
    bank.name: bank
    for bank in (
        Bank("r", File.GRF),
        Bank("null", File.NULL, False),
        Bank("a", File.ADDRESS),
        Bank("s", File.SCALAR),
        Bank("f", File.FLAG),
        Bank("acc", File.ACC),
        Bank("mme", File.MME),
        Bank("cr", File.CONTROL),
        Bank("sr", File.CONTROL),
        Bank("ce", File.CONTROL, False),
        Bank("fc", File.SPECIAL),
        Bank("sp", File.SPECIAL, False),
        Bank("ip", File.SPECIAL, False),
        Bank("tm", File.SPECIAL),
        Bank("dbg", File.SPECIAL),
        Bank("n", File.PROTECTED),
        Bank("tdr", File.PROTECTED),
        Bank("msg", File.PROTECTED),
    )
}
IP: Final = BANKS["ip"]


@final
class Region:
    """Channel i is element `i // width * vstride + i % width * hstride`.

    Without a `vstride`, each row of an indirect operand has an address of its own.
    """

    def __init__(self, vstride: i64, width: i64, hstride: i64, text: str) -> None:
        if width not in (1, 2, 4, 8, 16, 32):
            raise IgaDepsError(f"the width in {text} must be a power of 2 up to 32")
        if vstride not in (OMITTED, 0, 1, 2, 4, 8, 16, 32) or hstride not in (0, 1, 2, 4, 8):
            raise IgaDepsError(f"the strides in {text} must be 0 or small powers of 2")
        self.vstride: Final = vstride
        self.width: Final = width
        self.width_log2: Final[i64] = int(width).bit_length() - 1  # dividing would be slow
        self.hstride: Final = hstride
        self.text: Final = text
        self.is_stride: Final = text[1:-1].isdigit()  # it is written `<H>`
        self.has_width: Final = "," in text

    def element(self, channel: i64) -> i64:
        row = channel >> self.width_log2
        return row * self.vstride + (channel & (self.width - 1)) * self.hstride

    def last_element(self, channels: i64) -> i64:
        return self.element(channels - 1)

    def run(self, channels: i64) -> i64:
        """The length of the groups of channels within which the elements have no gaps."""
        if self.width > 1 and self.hstride > 1:
            return 1
        row_elements = (self.width - 1) * self.hstride + 1
        return channels if self.vstride <= row_elements else min(self.width, channels)

    def __repr__(self) -> str:
        return self.text

    def __reduce__(self) -> Recipe:
        return Region, (self.vstride, self.width, self.hstride, self.text)


def strided(stride: i64) -> Region:
    """`<H>`: a destination, or the last of three sources."""
    return Region(stride, 1, 0, f"<{stride}>")


def rectangular(vstride: i64, width: i64, hstride: i64) -> Region:
    """`<V;W,H>`: a source."""
    return Region(vstride, width, hstride, f"<{vstride};{width},{hstride}>")


def ternary(vstride: i64, hstride: i64) -> Region:
    """`<V;H>`: the first two of three sources, whose width is implied."""
    if vstride == 0 and hstride != 0:
        raise IgaDepsError(f"<0;{hstride}> is not a region; a scalar is <0;0>")
    width = vstride // hstride if hstride else vstride
    return Region(vstride, max(width, 1), hstride, f"<{vstride};{hstride}>")


def per_row(width: i64, hstride: i64) -> Region:
    """`<W,H>`: an indirect source with one address for each row."""
    return Region(OMITTED, width, hstride, f"<{width},{hstride}>")


BROADCAST: Final = rectangular(0, 1, 0)
PACKED: Final = rectangular(1, 1, 0)


@mypyc_attr(acyclic=True)
class Operand:
    def __init__(self, type: Type, is_code_address: bool = False) -> None:
        self.type: Final = type
        self.is_code_address: Final = is_code_address  # a label, or `ip`


@final
@mypyc_attr(acyclic=True)
class Register(Operand):
    """A register named directly. `length` counts the registers of a message payload.

    If a builder's buffer has handed it out, `limit` is the GRF after the last one of that buffer.
    """

    def __init__(
        self,
        bank: Bank,
        number: i64,
        sub: i64 = OMITTED,
        type: Type = UNTYPED,
        region: Region | None = None,
        modifier: str = "",
        length: i64 = OMITTED,
        mme: i64 = OMITTED,
        limit: i64 = OMITTED,
    ) -> None:
        super().__init__(type, bank is IP)
        self.bank: Final = bank
        self.file: Final = bank.file
        self.number: Final = number
        self.sub: Final = sub
        self.region: Final = region
        self.modifier: Final = modifier
        self.length: Final = length
        self.mme: Final = mme
        self.limit: Final = limit
        self.first_bit: Final[i64] = 0 if sub == OMITTED else sub * type.bits

    def layout(self, channels: i64, written: bool) -> Region:
        """The region as written, or the one that the assembler fills in."""
        region = self.region
        if self.mme != OMITTED:
            return PACKED
        if region is not None:
            return region
        return PACKED if written or (self.sub == OMITTED and channels > 1) else BROADCAST

    def replace(self, type: Type, region: Region | None, modifier: str) -> "Register":
        return Register(
            self.bank,
            self.number,
            self.sub,
            type,
            region,
            modifier,
            self.length,
            self.mme,
            self.limit,
        )

    def __repr__(self) -> str:
        name = self.bank.name + (str(self.number) if self.bank.numbered else "")
        if self.mme != OMITTED:
            name += ".nomme" if self.mme == NO_MME else f".mme{self.mme}"
        elif self.sub != OMITTED:
            name += f".{self.sub}"
        return self.modifier + name + _suffix(self.region, self.type, self.length)

    def __reduce__(self) -> Recipe:
        if self is NULL:
            return "NULL"
        place = (self.bank, self.number, self.sub)
        access = (self.type, self.region, self.modifier)
        return Register, (*place, *access, self.length, self.mme, self.limit)


@final
@mypyc_attr(acyclic=True)
class Indirect(Operand):
    """`r[a0.k, offset]`, or the gathered payload `r[s0.k]`."""

    def __init__(
        self,
        pointer: Register,
        offset: i64 = 0,
        type: Type = UNTYPED,
        region: Region | None = None,
        modifier: str = "",
        length: i64 = OMITTED,
    ) -> None:
        super().__init__(type)
        self.pointer: Final = pointer
        self.offset: Final = offset
        self.region: Final = region
        self.modifier: Final = modifier
        self.length: Final = length

    def layout(self, channels: i64, written: bool) -> Region:
        """The region as written, or the one that the assembler fills in."""
        return self.region or (PACKED if written or channels > 1 else BROADCAST)

    def addresses(self, channels: i64) -> i64:
        """How many words of a0 it reads."""
        region = self.region
        if region is None or region.vstride != OMITTED:
            return 1
        return max(channels // region.width, 1)

    def __repr__(self) -> str:
        place = f"{self.pointer},{self.offset}" if self.offset else str(self.pointer)
        return f"{self.modifier}r[{place}]{_suffix(self.region, self.type, self.length)}"

    def __reduce__(self) -> Recipe:
        return Indirect, (
            self.pointer,
            self.offset,
            self.type,
            self.region,
            self.modifier,
            self.length,
        )


@final
@mypyc_attr(acyclic=True)
class Immediate(Operand):
    """A constant, a descriptor, a branch offset or a set of tokens, with its spelling."""

    def __init__(self, value: int | float, type: Type = UNTYPED, text: str = "") -> None:
        super().__init__(type)
        self.value: Final = value
        self.text: Final = text

    def bits(self) -> int | None:
        """What the assembler encodes, as an unsigned number. None if it refuses the constant."""
        value = self.value
        if isinstance(value, float):
            return float_bits(value, self.type)
        return value if self.type is UNTYPED else value % (1 << int(self.type.bits))

    def element(self, channel: i64) -> int | None:
        """The integer that a channel reads, or the bits of a float. None for `:vf`."""
        value, type = self.value, self.type
        if isinstance(value, float) or type.traits & FLOATING:
            return None if type.is_vector else self.bits()
        if not type.is_vector:
            return type.extend(value)
        nibble = (value >> int(4 * (channel % 8))) & 0xF
        return nibble - 16 if type.is_signed and nibble > 7 else nibble

    def spelling(self) -> str:
        """The constant as it is written, without its type."""
        value = self.value
        return self.text or (hex(value) if isinstance(value, int) and value > 9 else str(value))

    def __repr__(self) -> str:
        return f"{self.spelling()}{self.type}"

    def __reduce__(self) -> Recipe:
        return Immediate, (self.value, self.type, self.text)


@final
@mypyc_attr(acyclic=True)
class Label(Operand):
    def __init__(self, name: str, type: Type = UNTYPED) -> None:
        super().__init__(type, True)
        self.name: Final = name

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> Recipe:
        return Label, (self.name, self.type)


@final
@mypyc_attr(acyclic=True)
class Address(Operand):
    """The address of a load or store, as in `ss[a0.2][r4:1+0x40]`."""

    def __init__(
        self, payload: Register, space: str = "", surface: Operand | None = None, offset: str = ""
    ) -> None:
        super().__init__(UNTYPED)
        self.payload: Final = payload
        self.space: Final = space
        self.surface: Final = surface
        self.offset: Final = offset

    def __repr__(self) -> str:
        surface = "" if self.surface is None else f"[{self.surface}]"
        return f"{self.space}{surface}[{self.payload}{self.offset}]"

    def __reduce__(self) -> Recipe:
        return Address, (self.payload, self.space, self.surface, self.offset)


def _suffix(region: Region | None, type: Type, length: i64) -> str:
    size = str(type) if length == OMITTED else f":{length}"
    return size if region is None else region.text + size


NULL: Final = Register(BANKS["null"], 0)


def is_ip(operand: Operand | None) -> bool:
    return isinstance(operand, Register) and operand.bank is IP


def scalar_value(operand: Operand) -> int | None:
    """The integer that an immediate gives to every channel alike, or else None."""
    if isinstance(operand, Immediate) and not operand.type.is_vector:
        return operand.element(0)
    return None
