"""Sets of register bytes, as sparse bitsets.

All register files lie in one space of *positions*. Byte b of GRF n is at `n * grf_bytes + b`, and
the other files start at the constants below. A position is a byte, except among the flags, where
it is a bit.

The space is cut into *rows* of 32 positions, and a set stores only the rows that it touches. Each
is one integer, with the number of the row above a mask of its 32 positions. Code outside this
module takes a row apart with `row_number`, `row_start`, `row_mask` and `grf_of_row`.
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
POSITIONS: Final = 34048  # the end of the real registers
NO_LIMIT: Final = 36864  # analyses invent positions past the real ones, up to here

ROW_POSITIONS: Final = 32
ROWS: Final = NO_LIMIT // ROW_POSITIONS  # every row's number is below this
_ROW_LOG2: Final = 5
_NUMBER_SHIFT: Final = 32
_MASK: Final = 0xFFFFFFFF
# A summary has a bit for each pair of rows, modulo a prime, so that strides of 2**n spread out.
_SUMMARY_BITS: Final = 61
_FEW_ROWS: Final = 16  # up to so many, a scan is faster than a bisection
_SHARED_SLOTS: Final = 1 << 11  # more would find more equal sets, but miss the processor's cache


def row_number(row: i64) -> i64:
    return row >> _NUMBER_SHIFT


def row_start(row: i64) -> i64:
    """The first position that the row could hold."""
    return (row >> _NUMBER_SHIFT) << _ROW_LOG2


def row_mask(row: i64) -> i64:
    """Bit n stands for position `row_start(row) + n`."""
    return row & _MASK


def grf_of_row(row: i64, grf_bytes: i64) -> i64:
    """The number of the GRF in which a row lies. For other files it is past the last GRF."""
    return row_start(row) // grf_bytes


@final
@mypyc_attr(acyclic=True)
class DepSet:
    """An immutable set of positions. Its `rows` are sorted, and none of them is empty."""

    def __init__(self, rows: vec[i64]) -> None:
        summary: i64 = 0
        one: i64 = 1
        for row in rows:
            summary |= one << ((row >> (_NUMBER_SHIFT + 1)) % _SUMMARY_BITS)
        self.rows: Final = rows
        # Sets whose summaries share no bit are disjoint, which settles most questions.
        self.summary: Final = summary

    def overlaps(self, other: "DepSet", start: i64 = 0, end: i64 = NO_LIMIT) -> bool:
        """Whether they share a position. `start` and `end` are the starts of register files."""
        return (self.summary & other.summary) != 0 and self._rows_overlap(other, start, end)

    def _rows_overlap(self, other: "DepSet", start: i64, end: i64) -> bool:
        """This stands apart so that the C compiler inlines the test of the summaries."""
        mine, theirs = self.rows, other.rows
        i, j = _skip_to(mine, theirs[0]), _skip_to(theirs, mine[0])
        while i < len(mine) and j < len(theirs):
            my_number, their_number = mine[i] >> _NUMBER_SHIFT, theirs[j] >> _NUMBER_SHIFT
            if my_number == their_number and mine[i] & theirs[j] & _MASK:
                if start <= (my_number << _ROW_LOG2) < end:
                    return True
            i += i64(my_number <= their_number)
            j += i64(my_number >= their_number)
        return False

    def has(self, position: i64) -> bool:
        rows, number = self.rows, position >> _ROW_LOG2
        place = count_below(rows, number << _NUMBER_SHIFT)
        if place == len(rows) or row_number(rows[place]) != number:
            return False
        return (rows[place] >> (position & (ROW_POSITIONS - 1))) & 1 != 0

    def touches(self, start: i64, end: i64) -> bool:
        """Whether it has one of a few consecutive positions."""
        for position in range(start, end):
            if self.has(position):
                return True
        return False

    def has_only_grfs(self) -> bool:
        rows = self.rows
        return len(rows) == 0 or row_start(rows[len(rows) - 1]) < ADDRESS

    def covers(self, other: "DepSet") -> bool:
        if self is other or other.summary == 0:
            return True
        if other.summary & ~self.summary or len(other.rows) > len(self.rows):
            return False
        mine = self.rows
        i = _skip_to(mine, other.rows[0])
        for row in other.rows:
            number = row >> _NUMBER_SHIFT
            while i < len(mine) and (mine[i] >> _NUMBER_SHIFT) < number:
                i += 1
            if i == len(mine) or (mine[i] >> _NUMBER_SHIFT) != number or row & ~mine[i]:
                return False
        return True

    def equals(self, other: "DepSet") -> bool:
        return self is other or _first_rows_equal(self.rows, len(self.rows), other.rows)

    def union(self, other: "DepSet") -> "DepSet":
        """`self` itself if `other` adds nothing, so that `is` tells whether it grew."""
        if self.covers(other):
            return self
        if other.covers(self):
            return other
        return _merged(self.rows, other.rows)

    def intersection(self, other: "DepSet") -> "DepSet":
        if not self.overlaps(other):
            return EMPTY
        if other.covers(self):
            return self
        if self.covers(other):
            return other
        return _filtered(self.rows, other.rows, keeps_shared=True)

    def difference(self, other: "DepSet") -> "DepSet":
        if not self.overlaps(other):
            return self
        if other.covers(self):
            return EMPTY
        return _filtered(self.rows, other.rows, keeps_shared=False)

    def within(self, start: i64, end: i64) -> "DepSet":
        """The part between the starts of two register files."""
        rows = vec[i64]()
        for row in self.rows:
            if start <= row_start(row) < end:
                rows = append(rows, row)
        if len(rows) == len(self.rows):
            return self
        return DepSet(rows) if len(rows) else EMPTY

    def edges(self) -> vec[i64]:
        """The start and then the stop of each run of consecutive positions."""
        edges = vec[i64]()
        for row in self.rows:
            mask = row_mask(row)
            while mask:
                # Adding its lowest bit clears the lowest run, and sets the bit just above it.
                carried = mask + (mask & -mask)
                start = row_start(row) + lowest_bit(mask)
                if not len(edges) or edges[len(edges) - 1] != start:
                    edges = append(append(edges, start), 0)
                edges[len(edges) - 1] = row_start(row) + lowest_bit(carried)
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
            if row_start(row) < ADDRESS:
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
_ZEROS: Final = vec[i64]([0] * (2 * ROWS))  # slicing this is the fastest way to make a vector


def _skip_to(rows: vec[i64], row: i64) -> i64:
    """A place from which a scan finds the number of `row` soon, however many the `rows` are."""
    return count_below(rows, row & ~_MASK) if len(rows) > _FEW_ROWS else 0


def _merged(left: vec[i64], right: vec[i64]) -> DepSet:
    rows = _ZEROS[: len(left) + len(right)]
    count: i64 = 0
    j: i64 = 0
    for row in left:
        while j < len(right) and right[j] <= row | _MASK:
            if right[j] >= row & ~_MASK:  # both have this row
                row |= right[j]
            else:
                rows[count] = right[j]
                count += 1
            j += 1
        rows[count] = row
        count += 1
    for rest in range(j, len(right)):
        rows[count] = right[rest]
        count += 1
    return DepSet(rows if count == len(rows) else rows[:count])


def _filtered(left: vec[i64], right: vec[i64], keeps_shared: bool) -> DepSet:
    """The positions of `left` that are in `right`, or else those that are not."""
    rows = left[:]
    count: i64 = 0
    j = _skip_to(right, left[0])
    for row in left:
        while j < len(right) and right[j] < row & ~_MASK:
            j += 1
        shared: i64 = 0
        if j < len(right) and right[j] <= row | _MASK:
            shared = row & right[j] & _MASK
        rows[count] = (row & ~_MASK) | shared if keeps_shared else row & ~shared
        count += i64(row_mask(rows[count]) != 0)
    return DepSet(rows if count == len(rows) else rows[:count])


def _hash(rows: vec[i64], count: i64) -> i64:
    """A multiplicative hash of 30 bits, which is the same compiled and interpreted."""
    mixed: i64 = 0
    for index in range(count):
        mixed = (((mixed + rows[index]) * 0x2545F4914F6CDD1D) >> 34) & 0x3FFFFFFF
    return mixed


# Recent sets by their hash. It has a fixed size, and threads can share it without a lock.
_SHARED: Final[list[DepSet]] = [EMPTY] * _SHARED_SLOTS


@final
class Collector:
    """Gathers positions, and then hands them out as a set. Equal sets are mostly one object."""

    def __init__(self) -> None:
        self.rows = _ZEROS[:16]
        self.count: i64 = 0

    def add_mask(self, number: i64, mask: i64) -> None:
        """Add some positions of the row with this number."""
        rows = self.rows
        count = self.count
        place = count
        while place > 0 and (rows[place - 1] >> _NUMBER_SHIFT) > number:
            place -= 1
        if place > 0 and (rows[place - 1] >> _NUMBER_SHIFT) == number:
            rows[place - 1] |= mask
            return
        if count == len(rows):
            rows = self.rows = append(rows, 0)
        self.count = count + 1
        while count > place:
            rows[count] = rows[count - 1]
            count -= 1
        rows[place] = (number << _NUMBER_SHIFT) | mask

    def add(self, start: i64, end: i64) -> None:
        one: i64 = 1
        while start < end:
            first_bit = start & (ROW_POSITIONS - 1)
            stop = min(end, start - first_bit + ROW_POSITIONS)
            self.add_mask(start >> _ROW_LOG2, ((one << (stop - start)) - 1) << first_bit)
            start = stop

    def add_set(self, positions: DepSet) -> None:
        for row in positions.rows:
            self.add_mask(row_number(row), row_mask(row))

    def take(self) -> DepSet:
        """The positions that were added since the last `take`."""
        count = self.count
        if count == 0:
            return EMPTY
        self.count = 0
        rows = self.rows
        slot = _hash(rows, count) & (_SHARED_SLOTS - 1)
        shared = _SHARED[slot]
        if not _first_rows_equal(rows, count, shared.rows):
            shared = _SHARED[slot] = DepSet(rows[:count])
        return shared


def _first_rows_equal(rows: vec[i64], count: i64, other: vec[i64]) -> bool:
    """Whether `rows[:count]` equals `other`."""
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


ALL_POSITIONS: Final = depset_of([range(POSITIONS)])
A0: Final = depset_of([range(ADDRESS, SCALAR)])
FLAG_BITS: Final = depset_of([range(FLAGS, ACCUMULATORS)])


def union_of(sets: list[DepSet]) -> DepSet:
    """This takes time in proportion to their sizes, which a chain of `union` calls does not."""
    end: i64 = 0
    for each in sets:
        if each.summary:
            end = max(end, row_number(each.rows[len(each.rows) - 1]) + 1)
    if not end:
        return EMPTY
    rows = _ZEROS[:end]
    for each in sets:
        for row in each.rows:
            rows[row >> _NUMBER_SHIFT] |= row
    count: i64 = 0
    for row in rows:
        if row:
            rows[count] = row
            count += 1
    return DepSet(rows[:count])
