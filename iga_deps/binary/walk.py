"""Finds where instructions start, which nothing but a walk from the first one shows."""

from typing import Final

from mypy_extensions import i64

from iga_deps.isa.encoding import COMPACTED_BIT, COMPACTED_BYTES, NATIVE_BYTES
from iga_deps.kernel.kernel import MAX_INSTRUCTIONS

# Mesa pads a kernel to 16 bytes with this. It is valid code, but IGA has no such form.
COMPACTED_NOP: Final = bytes.fromhex("6000002000000000")

_FLAGS_BYTE: Final = COMPACTED_BIT // 8
_COMPACTED_MASK: Final = 1 << COMPACTED_BIT % 8


def instruction_offsets(code: bytes, limit: i64) -> list[int]:
    """The offset of each instruction that starts before `limit`, and of the end of the last.

    That end lies past the code if it is truncated. The walk stops at too many instructions.
    """
    offsets = [0]
    offset: i64 = 0
    size: i64 = len(code)
    for _ in range(MAX_INSTRUCTIONS + 1):
        if offset >= limit:
            break
        flags = offset + _FLAGS_BYTE
        if flags < size and code[flags] & _COMPACTED_MASK:
            offset += COMPACTED_BYTES
        else:
            offset += NATIVE_BYTES
        offsets.append(offset)
    return offsets


def split_padding(code: bytes) -> tuple[bytes, bytes]:
    """The instructions, and the padding after them: zeros, which Mesa's `nop` may precede."""
    used = len(code.rstrip(b"\0"))
    offsets = instruction_offsets(code, used)
    end = max(offsets[-1], used)
    if len(offsets) > 2 and code[offsets[-2] : end] == COMPACTED_NOP:
        end = offsets[-2]
    return code[:end], code[end:]
