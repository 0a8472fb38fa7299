"""The order in which a dataflow analysis visits the parts of a kernel."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64


@final
class Heap:
    """A binary heap of at most `room` numbers, which gives the least first.

    `heapq` needs an object for each number, and making those takes a third of an analysis.
    """

    def __init__(self, room: i64) -> None:
        self.items: Final = vec[i64](
            [0] * (room + 1)
        )  # item 0 is unused, so n has children 2n, 2n+1
        self.size: i64 = 0

    def push(self, item: i64) -> None:
        items = self.items
        place = self.size = self.size + 1
        while place > 1 and items[place >> 1] > item:
            items[place] = items[place >> 1]
            place >>= 1
        items[place] = item

    def pop(self) -> i64:
        items = self.items
        least, last = items[1], items[self.size]
        size = self.size = self.size - 1
        child: i64 = 2
        while child <= size:
            child += i64(child < size and items[child + 1] < items[child])
            if last <= items[child]:
                break
            items[child >> 1] = items[child]
            child *= 2
        items[child >> 1] = last
        return least


@final
class Worklist:
    """Visits every item once in order, then sweeps up and down over those that are pushed.

    Sweeping both ways carries a fact along a whole chain of back edges in one go.
    """

    def __init__(self, count: i64) -> None:
        self.count: Final = count
        self.visits: Final = vec[i64]([0] * count)
        self._queued: Final = vec[i64]([1] * count)
        self._heap: Final = Heap(count)
        # Each visit has a *turn*, `sweep * count + place`, where `place` counts within the sweep.
        self._turn: i64 = -1

    def pop(self) -> i64:
        """The next item, or -1."""
        if self._turn + 1 < self.count:  # the first sweep takes every item
            self._turn += 1
        elif self._heap.size:
            self._turn = self._heap.pop()
        else:
            return -1
        item = self._place(self._turn // self.count, self._turn % self.count)
        self._queued[item] = 0
        self.visits[item] += 1
        return item

    def push(self, item: i64) -> None:
        if self._queued[item]:
            return
        self._queued[item] = 1
        sweep = self._turn // self.count
        if sweep * self.count + self._place(sweep, item) <= self._turn:
            sweep += 1  # this sweep has passed it already
        self._heap.push(sweep * self.count + self._place(sweep, item))

    def _place(self, sweep: i64, item: i64) -> i64:
        """Where an item comes in a sweep, and also which item comes at a place."""
        return self.count - 1 - item if sweep & 1 else item
