"""The registers whose readers the hardware holds back by itself until they are written.

Those are the flags, `a0` and the accumulators. An *interlock* stands for a small part of one, and a
set of interlocks is the bits of an integer.
"""

from typing import Final

from mypy_extensions import i64

from iga_deps.deps.depset import (
    ACCUMULATORS,
    ADDRESS,
    FLAGS,
    POSITIONS,
    ROW_POSITIONS,
    SCALAR,
    DepSet,
    row_mask,
    row_start,
)
from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.instruction import Instruction, flag_bit

# From bit 0 on each stands for 8 bits of the flags, then for a dword of `a0`, and then for 32 bytes
# of the accumulators. The sign bit stays clear, so the last rows of those share an interlock.
_FLAG_BITS: Final = 8
_FIRST_OF_ADDRESS: Final = 16
_ADDRESS_BYTES: Final = 4
FIRST_OF_ACCUMULATORS: Final = 32
_LAST: Final = 62
INTERLOCKS: Final = 64
_BELOW_ACCUMULATORS: Final = (1 << FIRST_OF_ACCUMULATORS) - 1


def lowest_interlock(interlocks: i64) -> i64:
    """`lowest_bit` takes only 32 bits at a time."""
    if interlocks & _BELOW_ACCUMULATORS:
        return lowest_bit(interlocks & _BELOW_ACCUMULATORS)
    return FIRST_OF_ACCUMULATORS + lowest_bit(interlocks >> FIRST_OF_ACCUMULATORS)


def interlocks_of(positions: DepSet) -> i64:
    """Rows ascend, and these registers lie above the GRFs, so only the last rows are looked at."""
    rows = positions.rows
    found: i64 = 0
    last = len(rows) - 1
    while last >= 0 and row_start(rows[last]) >= ADDRESS:
        start, mask = row_start(rows[last]), row_mask(rows[last])
        if ACCUMULATORS <= start < POSITIONS:
            interlock = FIRST_OF_ACCUMULATORS + (start - ACCUMULATORS) // ROW_POSITIONS
            found |= 1 << min(interlock, _LAST)
        elif FLAGS <= start < ACCUMULATORS:
            found |= _touched_groups(mask, _FLAG_BITS) << ((start - FLAGS) // _FLAG_BITS)
        elif start < SCALAR:
            first = _FIRST_OF_ADDRESS + (start - ADDRESS) // _ADDRESS_BYTES
            found |= _touched_groups(mask, _ADDRESS_BYTES) << first
        last -= 1
    return found


def _touched_groups(mask: i64, size: i64) -> i64:
    """Cuts the mask of a row into groups of `size` bits, and gives a bit for each that has any."""
    found: i64 = 0
    whole_group: i64 = (1 << size) - 1
    for group in range(ROW_POSITIONS // size):
        if (mask >> (group * size)) & whole_group:
            found |= 1 << group
    return found


def predicate_interlocks(instruction: Instruction) -> i64:
    """The exact footprint of a token instruction leaves out its predicate, but it still waits."""
    flag = instruction.guard.flag
    if flag is None:
        return 0
    first_bit = flag_bit(flag) + instruction.offset
    first, last = first_bit // _FLAG_BITS, (first_bit + instruction.size - 1) // _FLAG_BITS
    return (1 << (last + 1)) - (1 << first)
