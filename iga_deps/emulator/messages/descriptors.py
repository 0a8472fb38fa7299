"""Reads what a message to the load/store cache (LSC) asks for, from any of its three spellings.

The fields are those of IGA's message decoders.
"""

import re
from typing import NamedTuple

from iga_deps.emulator.faults import Unsupported
from iga_deps.emulator.messages.atomics import ATOMICS
from iga_deps.emulator.messages.transfers import LOAD, STORE, Shape, masked_vector, vector
from iga_deps.emulator.spellings import address_offsets
from iga_deps.isa.opcodes import Operation
from iga_deps.isa.operands import Address

FENCE = "fence"
FLAT, BINDLESS, SURFACE_STATE, BINDING_TABLE = range(4)  # the kinds of surface

# By opcode: the operation, and how its data is laid out.
_OPERATIONS = {
    0x00: (LOAD, ""),
    0x01: (LOAD, "strided"),
    0x02: (LOAD, "quad"),
    0x03: (LOAD, "block2d"),
    0x04: (STORE, ""),
    0x05: (STORE, "strided"),
    0x06: (STORE, "quad"),
    0x07: (STORE, "block2d"),
    **{0x08 + number: (f"atomic_{name}", "") for number, name in enumerate(ATOMICS)},
    0x1F: (FENCE, ""),
}
# By the code of a data size: the bytes in memory, and in a register.
_DATA_SIZES = {"d8": (1, 1), "d16": (2, 2), "d32": (4, 4), "d64": (8, 8)}
_DATA_SIZES |= {"d8u32": (1, 4), "d16u32": (2, 4)}
_VECTOR_LENGTHS = (1, 2, 3, 4, 8, 16, 32, 64)
_SPELLED_DATA = re.compile(r"(d\d+(?:[uc]32h?)?)(?:[xv](\d+))?([tv]*)")
_SPELLED_SURFACES = {"": FLAT, "flat": FLAT, "bss": BINDLESS, "ss": SURFACE_STATE}


class Fields(NamedTuple):
    operation: str
    layout: str = ""
    shape: Shape = Shape(4, 4)
    is_transposed: bool = False
    is_vnni: bool = False
    address_bytes: int = 4
    is_signed: bool = False  # 32-bit addresses extend their sign
    surface: int = FLAT
    state_index: int = 0  # counts surface states from the one that the handle names
    scale: int = 1
    offsets: tuple[int, int] = (0, 0)  # in bytes; for a 2D block, x and y in elements


def bits(value: int, high: int, low: int) -> int:
    return value >> low & ((2 << (high - low)) - 1)


def _signed(value: int, high: int, low: int) -> int:
    return bits(value, high, low) - (bits(value, high, high) << (high - low + 1))


def _operation(descriptor: int) -> tuple[str, str]:
    opcode = bits(descriptor, 5, 0)
    if opcode not in _OPERATIONS:
        raise Unsupported(f"the message with opcode {opcode:#x} is not emulated")
    return _OPERATIONS[opcode]


def _shape(layout: str, size_code: int, vector_field: int) -> Shape:
    """`vector_field` has 4 bits: a mask of components, or a length below the transpose bit."""
    if layout == "quad":
        return masked_vector(vector_field)
    if size_code >= len(_DATA_SIZES):
        raise Unsupported(f"the data size with code {size_code} is not emulated")
    return vector(*list(_DATA_SIZES.values())[size_code], _VECTOR_LENGTHS[vector_field & 7])


def of_send(descriptor: int, extended: int) -> Fields:
    """`extended` is the constant extended descriptor, or the constant beside `a0`."""
    operation, layout = _operation(descriptor)
    if operation == FENCE:
        return Fields(FENCE)
    surface = bits(descriptor, 30, 29)
    offsets = (_signed(extended, 31, 12), 0)
    if layout == "block2d":
        offsets = (_signed(extended, 21, 12), _signed(extended, 31, 22))
    elif surface == BINDING_TABLE:
        offsets = (_signed(extended, 23, 12), 0)
    elif surface != FLAT:
        offsets = (_signed(extended, 31, 19) << 4 | bits(extended, 15, 12), 0)
    return Fields(
        operation,
        layout,
        _shape(layout, bits(descriptor, 11, 9), bits(descriptor, 15, 12)),
        is_transposed=layout != "quad" and bool(bits(descriptor, 15, 15)),
        is_vnni=bool(bits(descriptor, 7, 7)),
        address_bytes=1 << bits(descriptor, 8, 7),
        surface=surface,
        offsets=offsets,
    )


def of_sendg(descriptor: int) -> Fields:
    operation, layout = _operation(descriptor)
    if operation == FENCE:
        return Fields(FENCE)
    shape = _shape(layout, bits(descriptor, 13, 11), bits(descriptor, 10, 7))
    addressing = bits(descriptor, 15, 14)
    is_stateful = addressing == 3
    offsets = (_signed(descriptor, 43, 27 if is_stateful else 22) * shape.size, 0)
    if layout == "block2d":
        offsets = (_signed(descriptor, 33, 22), _signed(descriptor, 45, 34))
    return Fields(
        operation,
        layout,
        shape,
        is_transposed=layout != "quad" and bool(bits(descriptor, 10, 10)),
        is_vnni=bool(bits(descriptor, 9, 9)),
        address_bytes=8 if addressing == 2 else 4,
        is_signed=addressing == 1,
        surface=SURFACE_STATE if is_stateful else FLAT,
        state_index=bits(descriptor, 26, 22) if is_stateful else 0,
        scale=shape.size * len(shape.components) if bits(descriptor, 45, 44) else 1,
        offsets=offsets,
    )


def of_mnemonic(operation: Operation, address: Address) -> Fields:
    """From the spelling `load.ugm.d32x4t.a64`, which the parser has accepted."""
    name, _, data, *rest = operation.text.replace(" ", "").split(".")
    spelled = _SPELLED_DATA.fullmatch(data.replace("c32", "u32"))
    kind, _, layout = name.replace("_uncompressed", "").partition("_")
    is_atomic = kind == "atomic"
    if not spelled or spelled[1] not in _DATA_SIZES or (is_atomic and layout not in ATOMICS):
        raise Unsupported(f"`{name}` of `{data}` is not emulated")
    shape = vector(*_DATA_SIZES[spelled[1]], int(spelled[2] or 1))
    if layout == "quad":
        shape = masked_vector(sum(1 << "xyzw".index(letter) for letter in rest.pop(0)))
    x, y, *_ = [*address_offsets(address.offset), 0]
    return Fields(
        name if is_atomic else kind,
        "" if is_atomic else layout,
        shape,
        is_transposed="t" in spelled[3],
        is_vnni="v" in spelled[3],
        address_bytes=int(rest[0][1:3]) // 8,
        is_signed=rest[0].endswith("s"),
        surface=_SPELLED_SURFACES.get(address.space, BINDING_TABLE),
        offsets=(x, y),
    )
