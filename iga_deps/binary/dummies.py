"""Recognises the dummy `mov`s that `assign` has inserted, which carry no comment in a binary.

A later run has to replace them, or the code would grow each time. Those of a compiler stay.
"""

from iga_deps.isa.instruction import ATOMIC, Instruction
from iga_deps.isa.operands import Immediate
from iga_deps.isa.swsb import SRC
from iga_deps.isa.syncs import is_constant_null_mov, is_dummy_read, is_null_mov
from iga_deps.kernel.kernel import Kernel


def own_dummies(kernel: Kernel) -> list[int]:
    """Their indices. One that a relocation lies in is not ours."""
    instructions = kernel.instructions
    found = _before_leading_block(instructions) if kernel.target.leading_byte_block else []
    if kernel.target.send_early_src:
        found += _late_reads(instructions)
    return [index for index in found if not instructions[index].is_relocated]


def _before_leading_block(instructions: list[Instruction]) -> list[int]:
    """Rule E7: a kernel may not start with a write-combining block."""
    working = (index for index, each in enumerate(instructions) if not each.only_waits())
    first, second = next(working, None), next(working, None)
    if first is None or second is None or not instructions[second].has(ATOMIC):
        return []
    return [first] if _moves_one_to_null(instructions[first]) else []


def _late_reads(instructions: list[Instruction]) -> list[int]:
    """Rule E4: a row of ours begins with a read that waits for a `.src` and for nothing else.

    IGC and nGEN put a `mov` of a constant in front of theirs.
    """
    found: list[int] = []
    is_foreign = False
    for index, instruction in enumerate(instructions):
        if not is_null_mov(instruction):
            is_foreign = is_foreign and instruction.only_waits()
        elif not is_dummy_read(instruction):
            is_foreign = is_constant_null_mov(instruction)
        elif not is_foreign:
            swsb = instruction.swsb
            begins_row = swsb.use == SRC and not swsb.distance
            if begins_row or (not swsb and found[-1:] == [index - 1]):
                found.append(index)
    return found


def _moves_one_to_null(instruction: Instruction) -> bool:
    source = instruction.sources[0] if is_constant_null_mov(instruction) else None
    return isinstance(source, Immediate) and source.value == 1
