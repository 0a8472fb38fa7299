"""The words from which a frontend makes operands. None of them depends on the platform.

A region is a stride or `(V, W, H)`, in elements; `emit` spells it as the position requires.
"""

import math
from typing import Final, SupportsFloat, SupportsIndex

from mypy_extensions import i64

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.arguments import integer, shown, type_named, unknown, whole
from iga_deps.frontend.regions import Shape, region_of
from iga_deps.isa.instruction import PREDICATE_GROUPS, Condition, Guard
from iga_deps.isa.operands import (
    BANKS,
    NO_MME,
    OMITTED,
    Address,
    Bank,
    File,
    Immediate,
    Indirect,
    Operand,
    Region,
    Register,
)
from iga_deps.isa.swsb import MAX_TOKENS
from iga_deps.isa.syncs import token_list
from iga_deps.isa.types import FLOATING, UNTYPED, Type
from iga_deps.text.modifiers import CONDITIONS

GRF: Final = BANKS["r"]
_NULL: Final = BANKS["null"]
_FLAG: Final = BANKS["f"]
_ADDRESS: Final = BANKS["a"]
_SCALAR: Final = BANKS["s"]
_SURFACES: Final = ["bti", "ss", "bss"]

# What each modifier makes of the one that an operand already has.
_NEGATED: Final = {"": "-", "-": "", "(abs)": "-(abs)", "-(abs)": "(abs)"}
_ABSOLUTE: Final = dict.fromkeys(_NEGATED, "(abs)")
_INVERTED: Final = {"": "~", "~": ""}
_SATURATED: Final = {"": "(sat)", "(sat)": "(sat)"}

# One slot for each hash. Sharing equal registers spares the garbage collector most of its work.
_SLOTS: Final = 1 << 15
_SHARED: Final[list[Register | None]] = [None] * _SLOTS


def shared_register(
    bank: Bank, number: i64, sub: i64, type: Type, region: Region | None
) -> Register:
    mixed = (number * 67 + sub) * 131 + type.bits + 5 * len(type.name) + type.traits
    if region is not None:
        mixed += (region.vstride * 7 + region.width * 3 + len(region.text)) * 1021
    slot = mixed & (_SLOTS - 1)
    known = _SHARED[slot]
    if known is not None and known.number == number and known.sub == sub:
        if known.type is type and known.region is region and known.bank is bank:
            return known
    made = Register(bank, number, sub, type, region)
    _SHARED[slot] = made
    return made


def _optional(value: object, what: str) -> i64:
    if value is None:
        return OMITTED
    return integer(value, what)


def grf(
    number: SupportsIndex, type: str = "", sub: SupportsIndex | None = None, region: Shape = None
) -> Register:
    """`r10.2<2>:w` is `grf(10, "w", 2, 2)`. With `sub` and no region, a source is a scalar."""
    first, element = integer(number, "a register number"), _optional(sub, "a subregister")
    return shared_register(GRF, first, element, type_named(type), region_of(region))


def arf(
    name: str,
    number: SupportsIndex = 0,
    type: str = "",
    sub: SupportsIndex | None = None,
    region: Shape = None,
) -> Register:
    """Any other register: `acc2:f` is `arf("acc", 2, "f")`."""
    bank = BANKS.get(name)
    if bank is None:
        raise unknown("register", name, list(BANKS))
    first = integer(number, "a register number", 0, 1023 if bank.numbered else 0)
    element = _optional(sub, "a subregister")
    return shared_register(bank, first, element, type_named(type), region_of(region))


def null(type: str = "", region: Shape = None) -> Register:
    return shared_register(_NULL, 0, OMITTED, type_named(type), region_of(region))


def macro(
    number: SupportsIndex, type: str, mme: SupportsIndex | None = None, name: str = "r"
) -> Register:
    """An operand of `madm`, `math.invm` or `math.rsqtm`: `r20.mme1:df`, or `acc0.nomme:df`."""
    extra: i64 = NO_MME if mme is None else integer(mme, "the number of an mme", 0, 7)
    plain = arf(name, number, type)
    return Register(plain.bank, plain.number, type=plain.type, mme=extra)


def indirect(
    sub: SupportsIndex, type: str, offset: SupportsIndex = 0, region: Shape = None
) -> Indirect:
    """`r[a0.2,32]:f` is `indirect(2, "f", 32)`. The region `<W,H>` is `(None, W, H)`."""
    shift = integer(offset, "an indirect offset", -0xFFFF, 0xFFFF)
    return Indirect(a0(sub), shift, type_named(type), region_of(region))


# Constants


def imm(value: SupportsFloat, type: str) -> Immediate:
    """A number. `imm(1, "f")` is 1.0; `bits` gives a pattern."""
    kind = type_named(type)
    if kind.traits & FLOATING == 0:
        return Immediate(_fitting(value, kind), kind)
    if type == "vf":
        raise IgaDepsError("a :vf constant holds four numbers; give its pattern with `bits`")
    if not isinstance(value, (int, float)) and not hasattr(value, "__float__"):
        raise IgaDepsError(f"a {kind} constant is a number, not {shown(value)}")
    number = float(_fitting(value, UNTYPED) if isinstance(value, int) else value)
    return Immediate(number, kind, "qnan(0x0)" if math.isnan(number) else "")


def bits(pattern: SupportsIndex, type: str) -> Immediate:
    """A constant by its bits: `bits(0x3F800000, "f")` is 1.0."""
    kind = type_named(type)
    value = _fitting(pattern, kind)
    if value < 0:
        raise IgaDepsError(f"a bit pattern is not negative, as {value} is")
    return Immediate(value, kind, hex(value))


def constant(value: object) -> Immediate:
    """What a plain integer stands for: a descriptor, a branch offset or a raw word."""
    return Immediate(_fitting(value, UNTYPED))


def _fitting(value: object, type: Type) -> int:
    """Signed or unsigned, as assemblers take either."""
    number = value if isinstance(value, int) else whole(value, f"a constant{type}")
    size: int = 64 if type is UNTYPED else int(type.bits)
    if (number if number >= 0 else 2 * ~number).bit_length() > size:
        raise IgaDepsError(f"{shown(value)} does not fit the {size} bits of a constant{type}")
    return number + 0  # True becomes 1


def token_set(*tokens: SupportsIndex) -> Immediate:
    """The operand of `sync.allrd` and `sync.allwr`."""
    mask: i64 = 0
    one: i64 = 1
    for token in tokens:
        mask |= one << integer(token, "a token", 0, MAX_TOKENS - 1)
    return token_list(mask)


# Modifiers


def neg(source: Operand) -> Operand:
    return _modified(source, "neg", _NEGATED)


def absolute(source: Operand) -> Operand:
    return _modified(source, "absolute", _ABSOLUTE)


def invert(source: Operand) -> Operand:
    """`~`, for the sources of logical instructions."""
    return _modified(source, "invert", _INVERTED)


def sat(destination: Operand) -> Operand:
    return _modified(destination, "sat", _SATURATED)


def _modified(operand: object, name: str, outcomes: dict[str, str]) -> Operand:
    if isinstance(operand, Register) and operand.modifier in outcomes:
        return operand.replace(operand.type, operand.region, outcomes[operand.modifier])
    if isinstance(operand, Indirect) and operand.modifier in outcomes:
        modifier = outcomes[operand.modifier]
        return Indirect(operand.pointer, operand.offset, operand.type, operand.region, modifier)
    raise IgaDepsError(f"`{name}` does not apply to {shown(operand)}")


# Flags


def flag(number: SupportsIndex, sub: SupportsIndex = 0) -> Register:
    """`f0.1`, for predicates and conditions. As an operand it is `arf("f", 0, "uw", 1)`."""
    half = integer(sub, "the subregister of a flag", 0, 1)
    return shared_register(_FLAG, integer(number, "the number of a flag"), half, UNTYPED, None)


def when(flag: Register, group: str = "") -> Guard:
    """A predicate: `(f0.0.any)` is `when(flag(0), "any")`."""
    return _predicate(flag, False, group)


def unless(flag: Register, group: str = "") -> Guard:
    return _predicate(flag, True, group)


def condition(test: str, flag: Register) -> Condition:
    """`(lt)f0.0` is `condition("lt", flag(0))`."""
    if test not in CONDITIONS:
        raise unknown("condition", test, CONDITIONS[:9])
    return Condition(test, _plain_flag(flag))


def _predicate(flag: Register, inverted: bool, group: str) -> Guard:
    if group not in PREDICATE_GROUPS:
        raise unknown("predicate group", group, PREDICATE_GROUPS[1:])
    return Guard(False, _plain_flag(flag), inverted, group)


def _plain_flag(flag: object) -> Register:
    if isinstance(flag, Register) and flag.file is File.FLAG:
        if flag.type is UNTYPED and flag.region is None and not flag.modifier:
            return flag
    raise IgaDepsError(f"expected a flag, such as flag(0, 1), not {shown(flag)}")


# Messages


def payload(number: SupportsIndex | None, length: SupportsIndex) -> Register:
    """`r10:2` is `payload(10, 2)`, and `null:0` is `payload(None, 0)`."""
    grfs = integer(length, "the length of a payload", 0, 32)
    if number is None:
        return Register(_NULL, 0, length=grfs)
    return Register(GRF, integer(number, "a register number"), length=grfs)


def gather(sub: SupportsIndex, length: SupportsIndex | None = None) -> Indirect:
    """`r[s0.8]:2`: a payload whose registers are listed in s0."""
    return Indirect(s0(sub), length=_optional(length, "the length of a payload"))


def a0(sub: SupportsIndex, offset: SupportsIndex | None = None) -> Register:
    """The descriptor `a0.2`, or with an offset `0x100:a0.2`."""
    element = integer(sub, "a subregister")
    if offset is None:
        return shared_register(_ADDRESS, 0, element, UNTYPED, None)
    prefix = hex(integer(offset, "a descriptor's offset", 0, 0xFFFFFFFF))
    return Register(_ADDRESS, 0, element, modifier=f"{prefix}:")


def s0(byte: SupportsIndex) -> Register:
    """A descriptor of `sendg`."""
    return shared_register(_SCALAR, 0, integer(byte, "a subregister"), UNTYPED, None)


def address(
    registers: Register,
    space: str = "",
    surface: Register | int | None = None,
    offset: int | tuple[int, ...] = 0,
) -> Address:
    """`bti[3][r20:1+0x40]` is `address(payload(20, 1), "bti", 3, 0x40)`."""
    bare = _bare(registers)
    if space not in _SURFACES and space not in ("", "flat"):
        raise unknown("address space", space, ["flat", *_SURFACES])
    if (space in _SURFACES) != (surface is not None):
        raise IgaDepsError("the spaces bti, ss and bss take a surface, and no other does")
    if isinstance(surface, Register):
        return Address(bare, space, _bare(surface), _offset_text(offset))
    index = None if surface is None else Immediate(integer(surface, "a surface", 0, 0xFFFFFFFF))
    return Address(bare, space, index, _offset_text(offset))


def _bare(register: object) -> Register:
    """An address has no room for a type."""
    if isinstance(register, Register) and register.region is None:
        if not register.modifier and register.mme == OMITTED:
            return register if register.type is UNTYPED else register.replace(UNTYPED, None, "")
    raise IgaDepsError(f"an address is made of whole registers, not of {shown(register)}")


def _offset_text(offset: object) -> str:
    if not isinstance(offset, tuple):
        return "" if offset == 0 else f"{_offset(offset):+#x}"
    if len(offset) != 2:
        raise IgaDepsError(f"an offset is a number or (x, y), not {shown(offset)}")
    return f"+({_offset(offset[0])},{_offset(offset[1])})"


def _offset(value: object) -> int:
    return integer(value, "an address offset", -(1 << 31), (1 << 31) - 1)
