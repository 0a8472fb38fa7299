"""Who touches which bytes, sorted by register, so that one register can be followed at a time.

The positions are cut into *chunks* of 64, two rows of a `DepSet` each. A set of positions within
one chunk is then a single machine word, called a *mask*.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import NO_LIMIT, Collector, DepSet, row_mask, row_number

CHUNK_POSITIONS: Final = 64
NO_ACCESS: Final = -1
_LOW_HALF: Final = 0xFFFFFFFF
_TOP_BIT_OF_HALF: Final = 0x80000000


@final
@mypyc_attr(acyclic=True)
class Effect:
    """What an instruction may read, what it may write, and what it surely overwrites (`kills`).

    `rewrites` holds the words that a byte destination reads and writes back. `follows` and `orders`
    are invented positions, which `effects.py` explains.
    """

    def __init__(
        self,
        reads: DepSet,
        writes: DepSet,
        kills: DepSet,
        rewrites: DepSet,
        follows: DepSet,
        orders: DepSet,
    ) -> None:
        self.reads: Final = reads
        self.writes: Final = writes
        self.kills: Final = kills
        self.rewrites: Final = rewrites
        self.follows: Final = follows
        self.orders: Final = orders


@final
@mypyc_attr(acyclic=True)
class Access:
    """The part of an instruction's effect that lies in one chunk, as masks."""

    def __init__(self, index: i64, block: i64) -> None:
        self.index: Final = index
        self.block: Final = block
        self.reads: i64 = 0
        self.writes: i64 = 0
        self.kills: i64 = 0
        self.rewrites: i64 = 0
        # `walks.py` keeps these on a write, in order to leave out edges that others imply.
        self.met_by: i64 = -1  # the number of the last walk that met it
        self.handed_to: i64 = NO_ACCESS  # the write to which its own walk handed over
        self.reached_by: i64 = -1  # the last walk that met a write which handed over to it


def accesses_by_chunk(effects: list[Effect], blocks: vec[i64]) -> list[list[Access]]:
    """Each list is in the order of the text. `blocks` gives the block of each instruction."""
    chunks: list[list[Access]] = [[] for _ in range(NO_LIMIT // CHUNK_POSITIONS)]
    for index, effect in enumerate(effects):
        block = blocks[index]
        for row in effect.reads.rows:
            _access(chunks, row, index, block).reads |= _chunk_mask(row)
        for row in effect.writes.rows:
            _access(chunks, row, index, block).writes |= _chunk_mask(row)
        for row in effect.kills.rows:
            _access(chunks, row, index, block).kills |= _chunk_mask(row)
        for row in effect.rewrites.rows:
            _access(chunks, row, index, block).rewrites |= _chunk_mask(row)
        for row in effect.follows.rows:
            _access(chunks, row, index, block).reads |= _chunk_mask(row)
        for row in effect.orders.rows:
            access = _access(chunks, row, index, block)
            access.writes |= _chunk_mask(row)
            access.kills = access.writes
    return chunks


def _access(chunks: list[list[Access]], row: i64, index: i64, block: i64) -> Access:
    """The access of instruction `index` to the chunk of a row. It is added if it is new."""
    accesses = chunks[row_number(row) >> 1]
    if not accesses or accesses[-1].index != index:
        accesses.append(Access(index, block))
    return accesses[-1]


def _chunk_mask(row: i64) -> i64:
    """An odd row is the upper half of its chunk."""
    mask = row_mask(row)
    if row_number(row) & 1:
        # Extend the sign first, so that the result fits a signed 64-bit integer.
        return ((mask ^ _TOP_BIT_OF_HALF) - _TOP_BIT_OF_HALF) << 32
    return mask


def add_chunk(out: Collector, chunk: i64, mask: i64) -> None:
    low, high = mask & _LOW_HALF, (mask >> 32) & _LOW_HALF
    if low:
        out.add_mask(2 * chunk, low)
    if high:
        out.add_mask(2 * chunk + 1, high)
