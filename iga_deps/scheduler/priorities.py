"""How urgent each node is: the cycles from its issue to the end of the kernel, at the least."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.scheduler.graph import NO_EDGE, UNIT_COUNT, Graph

_IDLE_UNITS: Final = vec[i64]([0] * UNIT_COUNT)


@final
class Priorities:
    """`heights` counts every way from a node to the end, and `exits` only those that lead
    straight out of its region. So an order of a region is as good as its latest issue plus exit.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph: Final = graph
        self.heights: Final = vec[i64]([0] * len(graph.nodes))
        self.exits: Final = vec[i64]([0] * len(graph.nodes))
        starts = graph.region_starts
        rest: i64 = 0
        for region in range(len(starts) - 2, -1, -1):
            rest = self._measure(starts[region], starts[region + 1], rest)

    def _measure(self, start: i64, end: i64, rest: i64) -> i64:
        """Gives the cycles from the start of a region to the end. `rest` is those after it."""
        graph, heights = self.graph, self.heights
        work = _IDLE_UNITS[:]
        total = rest + end - start
        for number in range(end - 1, start - 1, -1):
            node = graph.nodes[number]
            height = exit = node.last_issue + 1 + rest
            edge = node.first_out
            while edge != NO_EDGE:
                consumer = graph.consumers[edge]
                height = max(height, graph.cycles[edge] + heights[consumer])
                if consumer >= end:
                    exit = max(exit, graph.cycles[edge] + heights[consumer])
                edge = graph.next_out[edge]
            heights[number], self.exits[number] = height, exit
            total = max(total, height, rest + work[node.unit])
            work[node.unit] += node.busy
        return total
