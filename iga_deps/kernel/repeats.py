"""Finds the instructions that a kernel repeats, so that the work on one can serve the others.

Large kernels are large because their loops are unrolled. Their annotations aside, half of their
instructions or more repeat an earlier one, and in small kernels a third still do.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.isa.instruction import Instruction

_HASH_BITS: Final = 62
_HASH_MASK: Final = (1 << _HASH_BITS) - 1
_MULTIPLIER: Final = 0x2545F4914F6CDD1D  # it is odd, and spreads each bit over the higher ones
_INDEX_MASK: Final = (1 << 24) - 1  # more than a kernel has instructions
_MOST_SLOT_BITS: Final = 14  # more slots would miss the processor's cache


def mixed(key: i64, value: i64) -> i64:
    """A hash of both, whose top bits are the best. It is the same compiled and interpreted."""
    return ((key + (key >> 32) + value) * _MULTIPLIER) & _HASH_MASK


@final
class Repeats:
    """A table with one slot for each hash, for about `count` instructions.

    A slot holds the top bits of a hash, above the index of the last instruction that had it.
    """

    def __init__(self, count: i64) -> None:
        bits: i64 = min(int(2 * count).bit_length(), _MOST_SLOT_BITS)
        self._shift: Final = _HASH_BITS - bits
        self._slots: Final = vec[i64]([-1] * (1 << bits))

    def earlier(self, key: i64, index: i64) -> i64:
        """The last instruction with this hash, or -1. From now on, that is `index`.

        Different instructions can have the same hash, so the caller has to compare the two.
        """
        slot = key >> self._shift
        last = self._slots[slot]
        self._slots[slot] = (key & ~_INDEX_MASK) | index
        if (last ^ key) & ~_INDEX_MASK:
            return -1
        return last & _INDEX_MASK


def hash_of_parts(instruction: Instruction) -> i64:
    """Equal operands are mostly one object, so their addresses are enough to find a repeat."""
    key = mixed(id(instruction.operation), id(instruction.guard))
    key = mixed(key + instruction.offset, id(instruction.dst))
    sources: tuple[object, ...] = instruction.sources
    for source in sources:
        key = mixed(key, id(source))
    return key


def has_same_parts(one: Instruction, other: Instruction) -> bool:
    """Whether both are made of the very same objects, but for their annotations."""
    return (
        one.operation is other.operation
        and one.guard is other.guard
        and one.size == other.size
        and one.offset == other.offset
        and one.condition is other.condition
        and one.dst is other.dst
        and _are_identical(one.sources, other.sources)
        and one.options.acts_like(other.options)
        and one.notes is other.notes
        and one.is_relocated == other.is_relocated
    )


def _are_identical(mine: tuple[object, ...], theirs: tuple[object, ...]) -> bool:
    if mine is theirs or len(mine) != len(theirs):
        return mine is theirs
    for position in range(len(mine)):
        if mine[position] is not theirs[position]:
            return False
    return True
