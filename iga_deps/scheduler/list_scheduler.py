"""Orders one region after another, down the text.

Of the nodes whose producers have been placed, the scheduler takes one that can issue first, and of
those the most urgent. A region keeps its old order unless the new one is faster in the model. What
is still under way at the end of a region, such as a load, carries over into the next.
"""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from iga_deps.kernel.flow.worklist import Heap
from iga_deps.scheduler.clock import Clock
from iga_deps.scheduler.errata import Errata
from iga_deps.scheduler.graph import NO_EDGE, UNIT_COUNT, Graph
from iga_deps.scheduler.priorities import Priorities

_NONE: Final = -1
_NEVER: Final = 1 << 60
_NODE_BITS: Final = 24  # a heap's item is a rank above the number of a node
_MOST_HELD_BACK: Final = 16  # nodes that an erratum forbids, before a region is given up
_LATEST_RANK: Final = 1 << 38


def _item(rank: i64, node: i64) -> i64:
    return (rank << _NODE_BITS) | node


def _rank_of(item: i64) -> i64:
    return item >> _NODE_BITS


def _node_of(item: i64) -> i64:
    return item & ((1 << _NODE_BITS) - 1)


@final
class ListScheduler:
    def __init__(self, graph: Graph, errata: Errata, tokens: i64) -> None:
        count = len(graph.nodes)
        self.graph: Final = graph
        self.priorities: Final = Priorities(graph)
        self.settled: Final = Clock(errata, tokens)  # after the regions that are done
        self.clock: Final = Clock(errata, tokens)  # for trying an order
        self.issued_at: Final = vec[i64]([0] * count)
        self.unplaced_producers: Final = vec[i64]([0] * count)
        # Nodes whose producers are all placed: by the cycle at which their operands arrive, and
        # once those have arrived, for each unit by urgency.
        self.waiting: Final = Heap(count)
        self.ready: Final = [Heap(count) for _ in range(UNIT_COUNT)]
        self.order: Final = vec[i64]([0] * count)
        self.gain: i64 = 0

    def run(self) -> vec[i64]:
        """The nodes in their new order."""
        starts = self.graph.region_starts
        for region in range(len(starts) - 1):
            start, end = starts[region], starts[region + 1]
            self._restore(start, end)
            if end - start > 1:
                self._improve(start, end)
            self._time(self.settled, start, end)
        return self.order

    def _improve(self, start: i64, end: i64) -> None:
        self.clock.copy_from(self.settled)
        before = self._time(self.clock, start, end)
        self.clock.copy_from(self.settled)
        after = self._schedule(start, end)
        if after < before:
            self.gain += before - after
        else:
            self._restore(start, end)

    def _restore(self, start: i64, end: i64) -> None:
        for number in range(start, end):
            self.order[number] = number

    def _time(self, clock: Clock, start: i64, end: i64) -> i64:
        """Runs a region in the order that it has. Gives when the kernel would end."""
        finish: i64 = 0
        for place in range(start, end):
            number = self.order[place]
            finish = max(finish, self._issue(clock, number, self._operands_ready(number)))
        return finish

    def _issue(self, clock: Clock, number: i64, not_before: i64) -> i64:
        node = self.graph.nodes[number]
        cycle = self.issued_at[number] = max(clock.earliest(node), not_before)
        clock.issue(node, cycle)
        return cycle + self.priorities.exits[number]

    def _operands_ready(self, number: i64) -> i64:
        graph = self.graph
        cycle: i64 = 0
        edge = graph.nodes[number].first_in
        while edge != NO_EDGE:
            cycle = max(cycle, self.issued_at[graph.producers[edge]] + graph.cycles[edge])
            edge = graph.next_in[edge]
        return cycle

    def _schedule(self, start: i64, end: i64) -> i64:
        """Like `_time`, for a new order. Gives `_NEVER` if the errata leave no way on."""
        self._count_producers(start, end)
        finish: i64 = 0
        for place in range(start, end):
            number = self._pick_allowed()
            if number == _NONE:
                return _NEVER
            self.order[place] = number
            finish = max(finish, self._issue(self.clock, number, self._operands_ready(number)))
            self._release_consumers(number, end)
        # The code after the region may keep its order, so it has to be allowed as it stands.
        following = self.graph.nodes[end - 1].end
        return finish if self.clock.allows(following, _NEVER) else i64(_NEVER)

    def _count_producers(self, start: i64, end: i64) -> None:
        graph = self.graph
        self.waiting.size = 0
        for heap in self.ready:
            heap.size = 0
        for number in range(start, end):
            count: i64 = 0
            edge = graph.nodes[number].first_in
            while edge != NO_EDGE:
                count += i64(graph.producers[edge] >= start)
                edge = graph.next_in[edge]
            self.unplaced_producers[number] = count
            if count == 0:
                self.waiting.push(_item(self._operands_ready(number), number))

    def _release_consumers(self, number: i64, end: i64) -> None:
        graph = self.graph
        edge = graph.nodes[number].first_out
        while edge != NO_EDGE:
            consumer = graph.consumers[edge]
            if consumer < end:
                self.unplaced_producers[consumer] -= 1
                if self.unplaced_producers[consumer] == 0:
                    self.waiting.push(_item(self._operands_ready(consumer), consumer))
            edge = graph.next_out[edge]

    def _pick_allowed(self) -> i64:
        held_back = vec[i64]()
        number = self._pick()
        while number != _NONE and len(held_back) < _MOST_HELD_BACK:
            node = self.graph.nodes[number]
            if self.clock.allows(node.start, node.end):
                for held in held_back:
                    self.waiting.push(_item(self._operands_ready(held), held))
                return number
            held_back = append(held_back, number)
            number = self._pick()
        return _NONE

    def _pick(self) -> i64:
        """Takes the most urgent of the nodes that can issue first."""
        waiting, nodes = self.waiting, self.graph.nodes
        while True:
            best: i64 = _NONE
            best_cycle: i64 = _NEVER
            best_item: i64 = _NEVER
            for unit in range(UNIT_COUNT):
                if self.ready[unit].size:
                    item = self.ready[unit].items[1]
                    cycle = self.clock.earliest(nodes[_node_of(item)])
                    if cycle < best_cycle or (cycle == best_cycle and item < best_item):
                        best, best_cycle, best_item = unit, cycle, item
            if not waiting.size or _rank_of(waiting.items[1]) > best_cycle:
                return _NONE if best == _NONE else _node_of(self.ready[best].pop())
            arrival = max(_rank_of(waiting.items[1]), self.clock.now)
            while waiting.size and _rank_of(waiting.items[1]) <= arrival:
                number = _node_of(waiting.pop())
                rank = _LATEST_RANK - self.priorities.heights[number]
                self.ready[nodes[number].unit].push(_item(rank, number))
