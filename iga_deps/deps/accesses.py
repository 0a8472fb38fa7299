"""Who touches which bytes, sorted by register, for following one register at a time."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import NO_LIMIT, Collector, DepSet

CHUNKS: Final = NO_LIMIT >> 6  # a chunk is 64 positions, whose mask is one signed integer
_HALF: Final = 0xFFFFFFFF
_SIGN: Final = 0x80000000


@final
@mypyc_attr(acyclic=True)
class Effect:
    """What an instruction may read and may write, and the part of that it surely overwrites.

    `rewrites` holds the bytes that a byte destination writes back unchanged. `follows` and `orders`
    are invented positions that it reads and overwrites, for order that no register shows.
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
        self.met_by: i64 = -1  # the number of the last walk that found this write
        self.reached_by: i64 = -1  # and of the last that found a write which left its bytes to it
        self.heir: i64 = -1  # the access to which its own walk left bytes


def accesses_by_chunk(effects: list[Effect], blocks: vec[i64]) -> list[list[Access]]:
    """Each list is in the order of the text. `blocks` gives the block of each instruction."""
    chunks: list[list[Access]] = [[] for _ in range(CHUNKS)]
    for index, effect in enumerate(effects):
        block = blocks[index]
        for row in effect.reads.rows:
            _access(chunks[row >> 33], index, block).reads |= _mask(row)
        for row in effect.writes.rows:
            _access(chunks[row >> 33], index, block).writes |= _mask(row)
        for row in effect.kills.rows:
            _access(chunks[row >> 33], index, block).kills |= _mask(row)
        for row in effect.rewrites.rows:
            _access(chunks[row >> 33], index, block).rewrites |= _mask(row)
        for row in effect.follows.rows:
            _access(chunks[row >> 33], index, block).reads = _mask(row)
        for row in effect.orders.rows:
            access = _access(chunks[row >> 33], index, block)
            access.writes = access.kills = _mask(row)
    return chunks


def _access(accesses: list[Access], index: i64, block: i64) -> Access:
    if not accesses or accesses[-1].index != index:
        accesses.append(Access(index, block))
    return accesses[-1]


def _mask(row: i64) -> i64:
    """A row of a `DepSet` as a mask of its chunk. An odd row is the upper half, with the sign."""
    if row >> 32 & 1:
        return ((row & _HALF ^ _SIGN) - _SIGN) << 32
    return row & _HALF


def collect(out: Collector, chunk: i64, mask: i64) -> None:
    if mask & _HALF:
        out.add_mask(2 * chunk, mask & _HALF)
    if mask >> 32:
        out.add_mask(2 * chunk + 1, mask >> 32 & _HALF)
