"""Checks the numbers and names that an author passes."""

import re
from typing import Final, SupportsIndex

from mypy_extensions import i64

from iga_deps.errors import IgaDepsError, suggestion
from iga_deps.isa.operands import BANKS
from iga_deps.isa.types import TYPES, UNTYPED, Type

LARGEST: Final = 1 << 20  # It is past every register file. A target checks its own limits.
_TYPES: Final = {"": UNTYPED, **TYPES}


def shown(value: object) -> str:
    """A value as a message quotes it."""
    if isinstance(value, int) and value.bit_length() > 128:
        return f"a number of {value.bit_length()} bits"
    return f"`{repr(value)[:60]}`"


def whole(value: object, what: str) -> int:
    if isinstance(value, int):
        return value
    if isinstance(value, SupportsIndex):  # numpy's integers
        return value.__index__()
    raise IgaDepsError(f"{what} is an integer, not {shown(value)}")


def integer(value: object, what: str, lowest: int = 0, highest: int = LARGEST) -> i64:
    number = value if isinstance(value, int) else whole(value, what)
    if not lowest <= number <= highest:
        raise _out_of_range(value, what, lowest, highest)
    return number


def _out_of_range(value: object, what: str, lowest: int, highest: int) -> IgaDepsError:
    """This stands apart so that `integer` is small enough for the C compiler to inline."""
    return IgaDepsError(f"{what} is {lowest} to {highest}, not {shown(value)}")


def unknown(what: str, name: object, known: list[str]) -> IgaDepsError:
    hint = suggestion(name if isinstance(name, str) else "", known)
    return IgaDepsError(f"unknown {what} {shown(name)}; {hint}")


def type_named(name: str) -> Type:
    """`f`, `bf16`, `ud` and so on; the empty name is no type."""
    type = _TYPES.get(name)
    if type is None:
        raise unknown("type", name, list(TYPES))
    return type


def check_label(name: str) -> None:
    if not (name.isascii() and name.isidentifier()):
        raise IgaDepsError(f"{shown(name)} is no label; use letters, `_` and then also digits")
    letters = name.rstrip("0123456789")
    bank = BANKS.get(letters)
    if bank is not None and (letters != name or not bank.numbered):
        raise IgaDepsError(f"the label `{name}` would be read as a register; choose another name")


def check_name(name: str, what: str) -> None:
    """Check the name of a kernel, a buffer or a memory, which has to print as one word."""
    if not (name.isascii() and (name.isidentifier() or re.fullmatch(r"[\w.$-]+", name))):
        raise IgaDepsError(f"{shown(name)} cannot name a {what}; use letters, digits and _ . $ -")
