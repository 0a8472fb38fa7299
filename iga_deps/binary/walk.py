"""Finds where instructions start, which nothing but a walk from the first one shows."""

import re

from iga_deps.isa.encoding import COMPACTED_BIT, COMPACTED_BYTES, NATIVE_BYTES
from iga_deps.kernel.kernel import MAX_INSTRUCTIONS

# Mesa pads a kernel to 16 bytes with this. It is valid code, but IGA has no such form.
COMPACTED_NOP = bytes.fromhex("6000002000000000")

_SAYS_COMPACTED = bytes(byte for byte in range(256) if byte << 24 >> COMPACTED_BIT & 1)
# The regular expression engine walks several times as fast as a loop would.
_INSTRUCTION = re.compile(b"...[%b]....|.{1,16}" % re.escape(_SAYS_COMPACTED), re.DOTALL)
_WHOLE_INSTRUCTIONS = re.compile(b"(?:...[%b]....|.{16})*+" % re.escape(_SAYS_COMPACTED), re.DOTALL)
_MOST_BYTES = NATIVE_BYTES * (MAX_INSTRUCTIONS + 1)


def split_instructions(code: bytes) -> list[bytes]:
    """The bytes of each. The last may be cut short, and the walk stops soon after the limit."""
    return _INSTRUCTION.findall(code, 0, _MOST_BYTES)


def is_whole(instruction: bytes) -> bool:
    is_compacted = int.from_bytes(instruction[:4], "little") >> COMPACTED_BIT & 1
    return len(instruction) == (COMPACTED_BYTES if is_compacted else NATIVE_BYTES)


def split_padding(code: bytes) -> tuple[bytes, bytes]:
    """The instructions, and the padding after them: zeros, which Mesa's `nop` may precede."""
    end = len(code.rstrip(b"\0"))
    if 0 < end <= _MOST_BYTES - NATIVE_BYTES:
        # Only the last few instructions matter, so the others are just stepped over.
        skipped = _WHOLE_INSTRUCTIONS.match(code, 0, max(end - 2 * NATIVE_BYTES, 0))
        start = skipped.end() if skipped else 0
        instructions = split_instructions(code[start : end + NATIVE_BYTES])
        while not any(instructions[-1]):
            instructions.pop()
        if len(instructions) > 1 and instructions[-1] == COMPACTED_NOP:
            instructions.pop()
        end = start + sum(map(len, instructions))
    return code[:end], code[end:]
