"""The one driver of dataflow analyses: it visits regions until no state at a top grows."""

from typing import Final

from mypy_extensions import i64

from iga_deps.kernel.flow.regions import Exit, Region
from iga_deps.kernel.flow.worklist import Worklist

UNBOUNDED: Final = 1 << 40


class Dataflow:
    """An analysis keeps a state at the top of each region, and one more for the walk at hand.

    Every region is visited at least once. On visit number `most_visits` it starts from the worst
    state instead, and is not visited again, which bounds the work on any graph.
    """

    def __init__(self, regions: list[Region], most_visits: i64 = UNBOUNDED) -> None:
        self.regions: Final = regions
        self.most_visits: Final = most_visits
        self.work: Final = Worklist(len(regions))

    def load(self, number: i64, assumes_worst: bool) -> None:
        """Start a walk from the state at the top of a region."""
        raise NotImplementedError

    def transfer(self, start: i64, end: i64) -> None:
        """Walk over some instructions. A backward analysis takes them from the last."""
        raise NotImplementedError

    def join(self, edge: Exit) -> bool:
        """Add the state of the walk to that at the top of `edge.target`. True if that grows."""
        raise NotImplementedError

    def solve(self) -> None:
        number = self.work.pop()
        while number >= 0:
            self.visit(number)
            number = self.work.pop()

    def visit(self, number: i64) -> None:
        region, work = self.regions[number], self.work
        self.load(number, work.visits[number] >= self.most_visits)
        start = region.start
        for edge in region.exits:
            if start < edge.end:
                self.transfer(start, edge.end)
                start = edge.end
            if work.visits[edge.target] < self.most_visits and self.join(edge):
                work.push(edge.target)
        if start < region.end:
            self.transfer(start, region.end)
