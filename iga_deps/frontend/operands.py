"""The functions that make operands. None of them depends on the platform.

A region is a stride or `(V, W, H)`, in elements; `emit` spells it as the position requires.
"""

import math
from typing import Final, Literal, SupportsFloat, SupportsIndex, cast

from mypy_extensions import i64

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.arguments import integer, shown, type_named, unknown, whole
from iga_deps.frontend.buffers import RegBuffer
from iga_deps.frontend.literals import BankName, Comparison, Mnemonic, PredicateGroup, TypeName
from iga_deps.frontend.regions import Shape, region_of
from iga_deps.frontend.sharing import GRF, shared_register
from iga_deps.isa.instruction import PREDICATE_GROUPS, Condition, Guard
from iga_deps.isa.operands import (
    BANKS,
    NO_MME,
    OMITTED,
    Address,
    File,
    Immediate,
    Indirect,
)
from iga_deps.isa.operands import Operand as Operand
from iga_deps.isa.operands import Register as Register
from iga_deps.isa.swsb import MAX_TOKENS
from iga_deps.isa.syncs import token_list
from iga_deps.isa.types import FLOATING, UNTYPED, Type
from iga_deps.text.mnemonics import operation_named
from iga_deps.text.modifiers import CONDITIONS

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


def mnemonic(text: str) -> Mnemonic:
    """A mnemonic that `Mnemonic` does not list, such as `bfn.0xE8` or `load.ugm.d32.a64`."""
    if text != ".inline_inst":
        operation_named(text)
    return cast(Mnemonic, text)


def _optional(value: object, what: str) -> i64:
    if value is None:
        return OMITTED
    return integer(value, what)


def grf(
    number: SupportsIndex,
    type: TypeName = "",
    sub: SupportsIndex | None = None,
    region: Shape = None,
) -> Register:
    """`r10.2<2>:w` is `grf(10, "w", 2, 2)`. With `sub` and no region, a source is a scalar."""
    first, element = integer(number, "a register number"), _optional(sub, "a subregister")
    return shared_register(GRF, first, element, type_named(type), region_of(region))


def arf(
    name: BankName,
    number: SupportsIndex = 0,
    type: TypeName = "",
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


def null(type: TypeName = "", region: Shape = None) -> Register:
    """The register that discards what is written to it."""
    return shared_register(_NULL, 0, OMITTED, type_named(type), region_of(region))


def retyped(register: Register, type: TypeName) -> Register:
    """The operand of another type that starts at the same byte: `r4.1:ud` becomes `r4.2:uw`."""
    kind = type_named(type)
    if register.first_bit % kind.bits or register.region is not None or register.modifier:
        raise IgaDepsError(f"`{register}` cannot be read as {kind}")
    sub = OMITTED if register.sub == OMITTED else register.first_bit // kind.bits
    return shared_register(register.bank, register.number, sub, kind, None, register.limit)


def macro(
    number: SupportsIndex, type: TypeName, mme: SupportsIndex | None = None, name: BankName = "r"
) -> Register:
    """An operand of `madm`, `math.invm` or `math.rsqtm`: `r20.mme1:df`, or `acc0.nomme:df`."""
    extra: i64 = NO_MME if mme is None else integer(mme, "the number of an mme", 0, 7)
    plain = arf(name, number, type)
    return Register(plain.bank, plain.number, type=plain.type, mme=extra)


def indirect(
    sub: SupportsIndex, type: TypeName, offset: SupportsIndex = 0, region: Shape = None
) -> Indirect:
    """`r[a0.2,32]:f` is `indirect(2, "f", 32)`. The region `<W,H>` is `(None, W, H)`."""
    shift = integer(offset, "an indirect offset", -0xFFFF, 0xFFFF)
    return Indirect(a0(sub), shift, type_named(type), region_of(region))


# Constants


def imm(value: SupportsFloat | SupportsIndex, type: TypeName) -> Immediate:
    """A constant by its value: `imm(1, "f")` is 1.0. `bits` gives one by its pattern."""
    kind = type_named(type)
    if kind.traits & FLOATING == 0:
        return Immediate(_fitting(value, kind), kind)
    if type == "vf":
        raise IgaDepsError("a :vf constant holds four numbers; give its pattern with `bits`")
    if not isinstance(value, (int, float)) and not hasattr(value, "__float__"):
        raise IgaDepsError(f"a {kind} constant is a number, not {shown(value)}")
    number = float(_fitting(value, UNTYPED) if isinstance(value, int) else value)
    return Immediate(number, kind, "qnan(0x0)" if math.isnan(number) else "")


def bits(pattern: SupportsIndex, type: TypeName) -> Immediate:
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
    """An integer with no more bits than `type`. `emit` goes on to check its sign."""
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


def neg(source: Operand | RegBuffer) -> Operand:
    """`-x`, as a source."""
    return _modified(source, "neg", _NEGATED)


def absolute(source: Operand | RegBuffer) -> Operand:
    """`(abs)x`, as a source."""
    return _modified(source, "absolute", _ABSOLUTE)


def invert(source: Operand | RegBuffer) -> Operand:
    """`~`, for the sources of logical instructions."""
    return _modified(source, "invert", _INVERTED)


def sat(destination: Operand | RegBuffer) -> Operand:
    """`(sat)x`: the result is clamped to the range of an integer, or to 0..1 for a float."""
    return _modified(destination, "sat", _SATURATED)


def _modified(operand: object, name: str, outcomes: dict[str, str]) -> Operand:
    if isinstance(operand, RegBuffer):
        operand = operand.reg()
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


def when(flag: Register, group: PredicateGroup = "") -> Guard:
    """A predicate: `(f0.0.any)` is `when(flag(0), "any")`."""
    return _predicate(flag, False, group)


def unless(flag: Register, group: PredicateGroup = "") -> Guard:
    """An inverted predicate: `(~f0.0)` is `unless(flag(0))`."""
    return _predicate(flag, True, group)


def condition(test: Comparison, flag: Register) -> Condition:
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
    space: Literal["", "flat", "bti", "ss", "bss"] = "",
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
    """The register without its type, which the syntax of an address does not allow."""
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
