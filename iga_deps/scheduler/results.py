"""Tells the graph how soon the results of token instructions are needed beyond their regions.

These edges constrain nothing. They make a load urgent if a later block uses it, and keep its
consumers from being moved up into a stall.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, u8

from iga_deps.deps.depset import ROWS, DepSet, row_number
from iga_deps.hardware.pipes import TOKEN
from iga_deps.kernel.flow.loops import Loop
from iga_deps.scheduler.graph import Graph

_NOBODY: Final = -1
_UNUSED: Final = 1 << 40  # past every region


def add_awaited_results(graph: Graph, loops: list[Loop]) -> bool:
    """Also says whether a loop carries such a result from one trip to the next."""
    results, start = _Results(graph), 0
    for loop in loops:
        if loop.is_innermost and loop.start >= start:
            results.follow(start, loop.end)
            results.carry(loop)
            start = loop.end
    results.follow(start, len(graph.ops))
    return results.is_any_carried


@final
class _Results:
    def __init__(self, graph: Graph) -> None:
        self.graph: Final = graph
        # By row of a register: the token instruction that wrote it last, and the first region that
        # has used it since.
        self.writers: Final = vec[i64]([_NOBODY] * ROWS)
        self.first_users: Final = vec[i64]([_NOBODY] * ROWS)
        self.is_awaited: Final = vec[u8]([0] * len(graph.ops))  # by token instruction
        self.is_any_carried = False

    def follow(self, start: i64, end: i64) -> None:
        """Joins each result to its consumers in the first region down the text that has any."""
        for index in range(start, end):
            op = self.graph.ops[index]
            self._use(op.reads, index)
            self._use(op.writes, index)
            if op.pipe == TOKEN:
                for row in op.writes.rows:
                    self.writers[row_number(row)] = index
                    self.first_users[row_number(row)] = _UNUSED

    def _use(self, positions: DepSet, index: i64) -> None:
        graph = self.graph
        region = graph.region_of(index)
        for row in positions.rows:
            number = row_number(row)
            if region <= self.first_users[number]:
                self.first_users[number] = region
                writer = self.writers[number]
                self.is_awaited[writer] = 1
                if region != graph.region_of(writer):
                    graph.connect(writer, index, graph.latencies.until_dst(graph.ops[writer]))

    def carry(self, loop: Loop) -> None:
        """Deals with the results that a trip leaves unused, and the next one reads.

        The graph has no cycles, so each becomes two edges: the producer holds back the branch, and
        the top of the loop holds back the consumer. Each takes the instructions on the other side
        of the branch to last one cycle.
        """
        graph = self.graph
        for index in range(loop.start, loop.end):
            for row in graph.ops[index].reads.rows:
                writer = self.writers[row_number(row)]
                if writer >= index and not self.is_awaited[writer]:
                    self.is_any_carried = True
                    latency = graph.latencies.until_dst(graph.ops[writer]) - graph.latencies.branch
                    graph.connect(writer, loop.end - 1, max(latency - (index - loop.start), 1))
                    if loop.start > 0:
                        graph.connect(loop.start - 1, index, max(latency - (loop.end - writer), 1))
