"""Where things lie in machine code, and the bytes of the instructions that an assigner inserts."""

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

# The first eight bytes of the native forms, the same from Xe-LP to Xe3p. All have (W).
_SYNC: Final = 0x00010000_80000001
_SYNC_WITH_TOKENS: Final = 0x00014200_80000001
_MOV_REGISTER: Final = 0x00010220_80000061
_MOV_CONSTANT: Final = 0x00014220_80000061
# Their third 32-bit word has the function of a sync, or the source of a mov.
_SYNC_FUNCTIONS: Final = {"nop": 0, "allrd": 2, "allwr": 3}
_FUNCTION_SHIFT: Final = 28
_IN_GRFS: Final = 4
_REGISTER_SHIFT: Final = 8

# A compacted form indexes tables that change between generations. This is `(W) sync.nop null`,
# from each of IGA's platform numbers on, newest first.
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
    third = _SYNC_FUNCTIONS[operation.function] << _FUNCTION_SHIFT if is_sync else 0
    constant = 0
    if isinstance(source, Immediate):
        bits |= _SYNC_WITH_TOKENS if is_sync else _MOV_CONSTANT
        constant = int(source.value)
    elif is_sync:
        bits |= _SYNC
    else:
        assert isinstance(source, Register)
        bits |= _MOV_REGISTER
        third = _IN_GRFS | int(source.number) << _REGISTER_SHIFT
    return (bits | third << 64 | constant << 96).to_bytes(2 * COMPACTED_BYTES, "little")
