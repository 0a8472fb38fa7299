"""Finds the parts of an instruction that libiga64 has left out of its bytes without a word.

It does so where the encoding has no room, as for a predicate on a `dpas`. The program would then
differ from its text. Disassembling the bytes again shows that on any platform.
"""

import re

from iga_deps.binary.library import disassemble
from iga_deps.hardware.platform import Platform
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.operands import Immediate, Indirect, Register

_PARTS = {
    "predicate": r"^\s*\([^)]*f\d",
    "condition": r"\(\w+\)\s*f\d",
    "`(sat)`": r"\(sat\)",
    "`(abs)`": r"\(abs\)",
    "`-`": r"\s-[(ra]",
    "`~`": r"\s~[(ra]",
}


def first_dropped(
    instructions: list[Instruction], code: bytes, platform: Platform
) -> tuple[int, str] | None:
    """The index of the first instruction that has lost a part in `code`, and a message."""
    samples: dict[object, tuple[int, bytes]] = {}
    offset = 0
    for index, instruction in enumerate(instructions):
        shape, end = _shape(instruction), offset + instruction.code_bytes()
        if shape is not None and shape not in samples:
            samples[shape] = index, code[offset:end]
        offset = end
    if not samples or offset != len(code):
        return None
    lines = disassemble(b"".join([part for _, part in samples.values()]), platform).splitlines()
    for (index, _), line in zip(samples.values(), lines, strict=True):
        written, kept = str(instructions[index]), line.decode().partition("//")[0]
        for part, pattern in _PARTS.items():
            if len(re.findall(pattern, written)) > len(re.findall(pattern, kept)):
                return index, f"machine code has no room for this {part} here, and would omit it"
    return None


def _shape(instruction: Instruction) -> object:
    """Instructions of one shape keep the same parts. It is None where there are none to lose."""
    operands = [instruction.dst, *instruction.sources]
    modifiers = [
        each.modifier if isinstance(each, (Register, Indirect)) else "" for each in operands
    ]
    has_predicate = instruction.guard.flag is not None
    has_condition = instruction.condition is not None
    if not (has_predicate or has_condition or any(modifiers)):
        return None
    constants = [each.type.bits for each in operands if isinstance(each, Immediate)]
    return (
        instruction.operation.text,
        has_predicate,
        has_condition,
        tuple(modifiers),
        tuple(constants),
    )
