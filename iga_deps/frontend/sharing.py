"""Gives equal registers the same object, which spares the garbage collector most of its work."""

from typing import Final

from mypy_extensions import i64

from iga_deps.isa.operands import BANKS, OMITTED, Bank, Region, Register
from iga_deps.isa.types import Type

GRF: Final = BANKS["r"]

# The cache has one slot for each hash, so it is bounded and needs no lock.
_SLOTS: Final = 1 << 15
_SHARED: Final[list[Register | None]] = [None] * _SLOTS


def shared_register(
    bank: Bank, number: i64, sub: i64, type: Type, region: Region | None, limit: i64 = OMITTED
) -> Register:
    mixed = (number * 67 + sub) * 131 + type.bits + 5 * len(type.name) + type.traits + 17 * limit
    if region is not None:
        mixed += (region.vstride * 7 + region.width * 3 + len(region.text)) * 1021
    slot = mixed & (_SLOTS - 1)
    known = _SHARED[slot]
    if known is not None and known.number == number and known.sub == sub and known.limit == limit:
        if known.type is type and known.region is region and known.bank is bank:
            return known
    made = Register(bank, number, sub, type, region, "", OMITTED, OMITTED, limit)
    _SHARED[slot] = made
    return made
