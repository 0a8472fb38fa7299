"""The order in which a dataflow analysis visits the parts of a kernel."""

from heapq import heappop, heappush
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64


@final
class Worklist:
    """Visits every item once in order, then sweeps up and down over those that are pushed.

    Sweeping both ways carries a fact along a whole chain of back edges in one go.
    """

    def __init__(self, count: i64) -> None:
        self.count: Final = count
        self.visits: Final = vec[i64]([0] * count)
        self._queued: Final = vec[i64]([1] * count)
        self._heap: Final[list[int]] = []
        self._turn: i64 = -1  # sweep * count + place in the sweep

    def pop(self) -> i64:
        """The next item, or -1."""
        if self._turn + 1 < self.count:
            self._turn += 1
        elif self._heap:
            self._turn = heappop(self._heap)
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
            sweep += 1
        heappush(self._heap, sweep * self.count + self._place(sweep, item))

    def _place(self, sweep: i64, item: i64) -> i64:
        """Its own inverse."""
        return self.count - 1 - item if sweep & 1 else item
