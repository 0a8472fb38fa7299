"""Sets of register bytes, as sparse bitsets.

All register files lie in one space of positions. GRF byte b of register n is at
`n * grf_bytes + b`; the other files start at the constants below. A position is a byte,
except among the flags, where it is a bit.
"""

from typing import TYPE_CHECKING, Final, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.pickling import Recipe
from iga_deps.kernel.bisection import count_below

if TYPE_CHECKING:
    from bitarray import frozenbitarray

ADDRESS: Final = 32768
SCALAR: Final = 32832
FLAGS: Final = 32896  # from here on, the hardware orders a read after a write
ACCUMULATORS: Final = 33024
POSITIONS: Final = 34048
NO_LIMIT: Final = 36864  # the assigner invents positions past the real ones

_MASK: Final = 0xFFFFFFFF
_SLOTS: Final = 1 << 11  # more would find more equal sets, and miss the cache


@final
@mypyc_attr(acyclic=True)
class DepSet:
    """Immutable. A row is `position // 32` above a mask of 32 positions; rows are sorted."""

    def __init__(self, rows: vec[i64]) -> None:
        summary: i64 = 0
        one: i64 = 1
        for row in rows:
            summary |= one << (row >> 33) % 61
        self.rows: Final = rows
        # Sets whose summaries share no bit are disjoint, which settles most questions.
        self.summary: Final = summary

    def overlaps(self, other: "DepSet", start: i64 = 0, end: i64 = NO_LIMIT) -> bool:
        """Whether they share a position between the starts of two register files."""
        if self.summary & other.summary == 0:
            return False
        mine, theirs = self.rows, other.rows
        i: i64 = 0
        j: i64 = 0
        while i < len(mine) and j < len(theirs):
            a, b = mine[i], theirs[j]
            if a >> 32 == b >> 32 and a & b & _MASK and start <= a >> 32 << 5 < end:
                return True
            i += i64(a >> 32 <= b >> 32)
            j += i64(a >> 32 >= b >> 32)
        return False

    def has(self, position: i64) -> bool:
        rows = self.rows
        place = count_below(rows, position >> 5 << 32)
        if place == len(rows) or rows[place] >> 32 != position >> 5:
            return False
        return rows[place] >> (position & 31) & 1 != 0

    def touches(self, start: i64, end: i64) -> bool:
        """Whether it has one of a few consecutive positions."""
        for position in range(start, end):
            if self.has(position):
                return True
        return False

    def covers(self, other: "DepSet") -> bool:
        if self is other:
            return True
        if other.summary & ~self.summary:
            return False
        mine = self.rows
        i: i64 = 0
        for row in other.rows:
            while i < len(mine) and mine[i] >> 32 < row >> 32:
                i += 1
            if i == len(mine) or mine[i] >> 32 != row >> 32 or row & ~mine[i]:
                return False
        return True

    def equals(self, other: "DepSet") -> bool:
        return self is other or _starts_with(self.rows, len(self.rows), other.rows)

    def union(self, other: "DepSet") -> "DepSet":
        """`self` itself if `other` adds nothing, so that `is` tells whether it grew."""
        if self.covers(other):
            return self
        return other if self.summary == 0 else _combine(self, other, True, True, True)

    def intersection(self, other: "DepSet") -> "DepSet":
        if not self.overlaps(other):
            return EMPTY
        if other.covers(self):
            return self
        return other if self.covers(other) else _combine(self, other, False, True, False)

    def difference(self, other: "DepSet") -> "DepSet":
        if not self.overlaps(other):
            return self
        return EMPTY if other.covers(self) else _combine(self, other, True, False, False)

    def within(self, start: i64, end: i64) -> "DepSet":
        """The part between the starts of two register files."""
        rows = vec[i64]()
        for row in self.rows:
            if start <= row >> 32 << 5 < end:
                rows = append(rows, row)
        return self if len(rows) == len(self.rows) else DepSet(rows) if len(rows) else EMPTY

    def edges(self) -> vec[i64]:
        """The start and the stop of each run of consecutive positions."""
        edges = vec[i64]()
        for row in self.rows:
            mask = row & _MASK
            while mask:
                carried = mask + (mask & -mask)  # the lowest run becomes the bit above it
                start = (row >> 32 << 5) + lowest_bit(mask)
                if not len(edges) or edges[len(edges) - 1] != start:
                    edges = append(append(edges, start), 0)
                edges[len(edges) - 1] = (row >> 32 << 5) + lowest_bit(carried)
                mask &= carried
        return edges

    def ranges(self) -> list[range]:
        """The runs of consecutive positions."""
        edges = self.edges()
        return [range(edges[run], edges[run + 1]) for run in range(0, len(edges), 2)]

    def grfs(self, grf_bytes: i64) -> int:
        """The GRFs that it touches, as bits of an integer."""
        bits = 0
        for row in self.rows:
            if row >> 32 << 5 < ADDRESS:
                bits |= 1 << int(grf_of_row(row, grf_bytes))
        return bits

    @property
    def bits(self) -> "frozenbitarray":
        """One bit for each position."""
        from bitarray import bitarray, frozenbitarray

        bits = bitarray(POSITIONS)
        for run in self.ranges():
            bits[run.start : run.stop] = 1
        return frozenbitarray(bits)

    def __or__(self, other: "DepSet") -> "DepSet":
        return self.union(other)

    def __and__(self, other: "DepSet") -> "DepSet":
        return self.intersection(other)

    def __sub__(self, other: "DepSet") -> "DepSet":
        return self.difference(other)

    def __bool__(self) -> bool:
        return self.summary != 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DepSet) and self.equals(other)

    def __hash__(self) -> int:
        return _hash(self.rows, len(self.rows))

    def __repr__(self) -> str:
        return f"DepSet({', '.join([f'{run.start}..{run.stop - 1}' for run in self.ranges()])})"

    def __reduce__(self) -> Recipe:
        return depset_of, (self.ranges(),)


EMPTY: Final = DepSet(vec[i64]())
_ROOM: Final = vec[i64]([0] * (NO_LIMIT // 16))  # slicing is the fastest way to make a vector


def _combine(left: DepSet, right: DepSet, only_left: bool, both: bool, only_right: bool) -> DepSet:
    """Keep the positions that are only in `left`, in both, or only in `right`."""
    mine, theirs = left.rows, right.rows
    rows = _ROOM[: len(mine) + len(theirs) * i64(only_right)]
    count: i64 = 0
    i: i64 = 0
    j: i64 = 0
    while i < len(mine) or j < len(theirs):
        unit: i64 = NO_LIMIT
        if i < len(mine):
            unit = mine[i] >> 32
        if j < len(theirs):
            unit = min(unit, theirs[j] >> 32)
        a: i64 = 0
        b: i64 = 0
        if i < len(mine) and mine[i] >> 32 == unit:
            a = mine[i]
            i += 1
        if j < len(theirs) and theirs[j] >> 32 == unit:
            b = theirs[j]
            j += 1
        mask = (a & b) * i64(both) | (a & ~b) * i64(only_left) | (b & ~a) * i64(only_right)
        if mask & _MASK:
            rows[count] = unit << 32 | mask & _MASK
            count += 1
    return DepSet(rows if count == len(rows) else rows[:count]) if count else EMPTY


def _hash(rows: vec[i64], count: i64) -> i64:
    mixed: i64 = 0
    for index in range(count):
        mixed = (mixed + rows[index]) * 0x2545F4914F6CDD1D >> 34 & 0x3FFFFFFF
    return mixed


# One slot for each hash: bounded, and safe to share between threads.
_SHARED: Final[list[DepSet]] = [EMPTY] * _SLOTS


@final
class Collector:
    """Gathers positions, then hands them out as a set that equal footprints share."""

    def __init__(self) -> None:
        self.rows = _ROOM[:16]
        self.count: i64 = 0

    def add_mask(self, unit: i64, mask: i64) -> None:
        """Add some of the 32 positions from `32 * unit` on."""
        rows = self.rows
        count = self.count
        place = count
        while place > 0 and rows[place - 1] >> 32 > unit:
            place -= 1
        if place > 0 and rows[place - 1] >> 32 == unit:
            rows[place - 1] |= mask
            return
        if count == len(rows):
            rows = self.rows = append(rows, 0)
        self.count = count + 1
        while count > place:
            rows[count] = rows[count - 1]
            count -= 1
        rows[place] = unit << 32 | mask

    def add(self, start: i64, end: i64) -> None:
        one: i64 = 1
        while start < end:
            stop = min(end, (start | 31) + 1)
            self.add_mask(start >> 5, ((one << (stop - start)) - 1) << (start & 31))
            start = stop

    def add_set(self, positions: DepSet) -> None:
        for row in positions.rows:
            self.add_mask(row >> 32, row & _MASK)

    def take(self) -> DepSet:
        count = self.count
        if count == 0:
            return EMPTY
        self.count = 0
        rows = self.rows
        slot = _hash(rows, count) & (_SLOTS - 1)
        shared = _SHARED[slot]
        if not _starts_with(rows, count, shared.rows):
            shared = _SHARED[slot] = DepSet(rows[:count])
        return shared


def _starts_with(rows: vec[i64], count: i64, other: vec[i64]) -> bool:
    if len(other) != count:
        return False
    for index in range(count):
        if rows[index] != other[index]:
            return False
    return True


def depset_of(runs: list[range]) -> DepSet:
    collector = Collector()
    for run in runs:
        collector.add(run.start, run.stop)
    return collector.take()


A0: Final = depset_of([range(ADDRESS, SCALAR)])
FLAG_BITS: Final = depset_of([range(FLAGS, ACCUMULATORS)])


def union_of(sets: list[DepSet]) -> DepSet:
    """In time proportional to their sizes, which a chain of `union`s is not."""
    end: i64 = 0
    for each in sets:
        if each.summary:
            end = max(end, (each.rows[len(each.rows) - 1] >> 32) + 1)
    if not end:
        return EMPTY
    masks = _ROOM[:end]
    for each in sets:
        for row in each.rows:
            masks[row >> 32] |= row
    count: i64 = 0
    for row in masks:
        if row:
            masks[count] = row
            count += 1
    return DepSet(masks[:count])


def grf_of_row(row: i64, grf_bytes: i64) -> i64:
    """The number of the GRF in which a row of a `DepSet` lies."""
    return (row >> 32 << 5) // grf_bytes
