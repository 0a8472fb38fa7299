"""Finds where instructions start, which nothing but a walk from the first one shows."""

from collections.abc import Iterator

from iga_deps.kernel.kernel import MAX_INSTRUCTIONS

OPCODE_MASK = 0x7F
FIELD_SHIFT = 8
COMPACTED_BIT = 29
COMPACTED_BYTES = 8
NATIVE_BYTES = 16
ILLEGAL_OPCODE = 0

_COMPACTED_BYTE, _COMPACTED_MASK = COMPACTED_BIT // 8, 1 << COMPACTED_BIT % 8


def instruction_ends(code: bytes) -> Iterator[int]:
    """The offset after each instruction. The last lies past the end if the code is truncated."""
    offset, size = 0, len(code)
    while offset < size:
        flags = offset + _COMPACTED_BYTE
        offset += (
            COMPACTED_BYTES if flags < size and code[flags] & _COMPACTED_MASK else NATIVE_BYTES
        )
        yield offset


def without_padding(code: bytes) -> bytes:
    """Up to the last instruction that is not all zeros. Code past the limit is left as it is."""
    used = len(code.rstrip(b"\0"))
    if used > NATIVE_BYTES * MAX_INSTRUCTIONS:
        return code
    return code[: next(end for end in instruction_ends(code) if end >= used)] if used else b""
