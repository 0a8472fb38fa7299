"""The writes of a flag whose result can be known: a constant, or the execution mask.

To write an array at an index that varies, the compiler takes one channel at a time, under a
constant predicate. So each of those writes has the address that its own channel has computed.
"""

from typing import Final

from iga_deps.deps.bounds import WORD, possible_bits
from iga_deps.deps.contents import Contents, word_at
from iga_deps.deps.depset import FLAGS
from iga_deps.deps.guards import ALWAYS, lane_bits
from iga_deps.isa.instruction import Instruction, flag_bit
from iga_deps.isa.opcodes import MOV, OPCODES
from iga_deps.isa.operands import File, Register
from iga_deps.isa.types import INTEGER

_CMP: Final = OPCODES["cmp"]


def sets_flags(instruction: Instruction) -> bool:
    """Whether what it writes to a flag can be known: it is a scalar `mov`, or copies the mask."""
    dst = instruction.dst
    if isinstance(dst, Register) and dst.file is File.FLAG:
        is_copy = instruction.operation.opcode is MOV and instruction.traits() == INTEGER
        is_plain = not (dst.modifier or instruction.is_relocated or instruction.condition)
        return is_copy and is_plain and instruction.size == 1 and dst.type.bits >= 16
    return copies_mask(instruction)


def copies_mask(instruction: Instruction) -> bool:
    """Comparing an integer with itself sets the bit of each channel that is on."""
    condition, sources = instruction.condition, instruction.sources
    if instruction.operation.opcode is not _CMP or condition is None or condition.test != "eq":
        return False
    guard = instruction.guard
    if guard.no_mask or guard.flag is not None or instruction.source_traits != INTEGER:
        return False
    first = sources[0]
    return isinstance(first, Register) and first.file is File.GRF and str(first) == str(sources[1])


def add_masks(instruction: Instruction, state: Contents, result: Contents) -> None:
    """A channel that is off leaves its bit alone, so the flag has to be clear before."""
    flag = instruction.written_flag()
    assert flag is not None
    for word in range(2):
        lanes = lane_bits(instruction) & WORD << 16 * word
        position = word_at(FLAGS + flag_bit(flag), word)
        if lanes and possible_bits(state.word(position, ALWAYS)) == 0:
            result.masks[position] = lanes
