"""Where things lie in machine code, and the bytes of the instructions that an assigner inserts."""

import struct
from typing import Final

from iga_deps.isa.instruction import COMPACTED, Instruction
from iga_deps.isa.opcodes import Form
from iga_deps.isa.operands import Immediate, Register

OPCODE_MASK: Final = 0x7F
ILLEGAL_OPCODE: Final = 0
NOP_OPCODE: Final = 0x60
CALLA_OPCODE: Final = 0x2B
FIELD_SHIFT: Final = 8
COMPACTED_BIT: Final = 29
COMPACTED_BYTES: Final = 8
NATIVE_BYTES: Final = 16

# The first eight bytes of each inserted instruction in its 16-byte (native) form, with (W) and an
# empty SWSB field. They are the same from Xe-LP to Xe3p.
_SYNC: Final = 0x00010000_80000001
_SYNC_WITH_TOKENS: Final = 0x00014200_80000001
_MOV_REGISTER: Final = 0x00010220_80000061
_MOV_CONSTANT: Final = 0x00014220_80000061
# The third 32-bit word holds the function of a sync or the source register of a mov, and the
# fourth any constant.
_SYNC_FUNCTIONS: Final = {"nop": 0, "allrd": 2, "allwr": 3}
_FUNCTION_SHIFT: Final = 28
_SOURCE_IS_GRF: Final = 4
_REGISTER_SHIFT: Final = 8

# A compacted instruction is a row of indices into tables, and those differ between generations.
# So here is `(W) sync.nop null` for each, with the first of IGA's platform numbers that uses it.
_COMPACTED_SYNC_NOP: Final = [
    (0x3000003, 0x00000000_34840001),
    (0x2000000, 0x00100000_3C840001),
    (0x1000004, 0x00000000_24840001),
    (0, 0x00110001_E2000001),
]


def inserted_bytes(instruction: Instruction, field: int, iga_platform: int) -> bytes:
    """The machine code of an instruction from `isa.syncs`, whose SWSB field holds `field`."""
    bits = field << FIELD_SHIFT
    if instruction.has(COMPACTED):
        bits |= next(form for first, form in _COMPACTED_SYNC_NOP if iga_platform >= first)
        return bits.to_bytes(COMPACTED_BYTES, "little")
    operation = instruction.operation
    source = instruction.sources[0]
    is_sync = operation.form is Form.SYNC
    third = (_SYNC_FUNCTIONS[operation.function] << _FUNCTION_SHIFT) if is_sync else 0
    constant = 0
    if isinstance(source, Immediate):
        bits |= _SYNC_WITH_TOKENS if is_sync else _MOV_CONSTANT
        constant = int(source.value)
    elif is_sync:
        bits |= _SYNC
    else:
        assert isinstance(source, Register)
        bits |= _MOV_REGISTER
        third = _SOURCE_IS_GRF | (int(source.number) << _REGISTER_SHIFT)
    return struct.pack("<QII", bits, third, constant)
