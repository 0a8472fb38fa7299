"""The dependency graph of a kernel's groups, with the cycles that each edge takes.

The groups between two walls or boundaries are a *region*, and are free to move among themselves. A
wall is a region of its own. An edge inside a region is a constraint. An edge from one region to a
later one only tells how early a result is needed, so it may follow the text in place of a path.
"""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.ops import Op
from iga_deps.deps.ordering.edges import Edges
from iga_deps.hardware.pipes import TOKEN
from iga_deps.scheduler.groups import Group
from iga_deps.scheduler.orders import Orders
from iga_deps.timing.latency import DPAS_UNIT, Latencies, latency_of, unit_of

NO_EDGE: Final = -1
# The units that the scheduler tells apart. Sends keep no unit busy, so they all count as one.
SEND_UNIT: Final = DPAS_UNIT + 2
UNIT_COUNT: Final = SEND_UNIT + 1


@final
@mypyc_attr(acyclic=True)
class Node:
    """A group with its cycles, which are counted from the issue of its first instruction."""

    def __init__(self, group: Group, region: i64) -> None:
        self.start: Final = group.start
        self.end: Final = group.end
        self.region: Final = region
        self.unit: i64 = SEND_UNIT  # that of its last instruction
        self.last_issue: i64 = 0  # when that issues,
        self.busy: i64 = 0  # when its unit is free again,
        self.token_held: i64 = 0  # and when its token is, if it has one
        self.first_out: i64 = NO_EDGE  # the heads of its two lists of edges
        self.first_in: i64 = NO_EDGE


@final
class Graph:
    """The edges are columns. Each is on two linked lists: its producer's and its consumer's."""

    def __init__(self, groups: list[Group], ops: list[Op], latencies: Latencies) -> None:
        self.ops: Final = ops
        self.latencies: Final = latencies
        self.nodes: Final[list[Node]] = []
        self.node_of: Final = vec[i64]([0] * len(ops))  # by instruction
        self.region_starts = vec[i64]()  # the first node of each region, and then the end
        self.producers = vec[i64]()
        self.consumers = vec[i64]()
        self.cycles = vec[i64]()  # from the issue of the producer's node to that of the consumer's
        self.next_out = vec[i64]()
        self.next_in = vec[i64]()
        after_wall = True
        for group in groups:
            if after_wall or group.is_wall or group.opens_block:
                self.region_starts = append(self.region_starts, len(self.nodes))
            after_wall = group.is_wall
            self._add_node(group)
        self.region_starts = append(self.region_starts, len(self.nodes))

    def _add_node(self, group: Group) -> None:
        node, latencies = Node(group, len(self.region_starts) - 1), self.latencies
        for index in range(group.start, group.end):
            self.node_of[index] = len(self.nodes)
            op = self.ops[index]
            if op.instruction.only_waits():
                continue
            unit = unit_of(op)
            unit = unit if 0 <= unit < SEND_UNIT else i64(SEND_UNIT)
            if node.busy:  # this is not its first instruction
                node.last_issue = node.busy if unit == node.unit else node.last_issue + 1
                timing = latencies.timing(op, unit == node.unit)
            else:
                timing = latencies.timing(op)
            node.unit, node.busy = unit, node.last_issue + timing.busy
            node.token_held = node.last_issue + timing.until_dst if op.pipe == TOKEN else i64(0)
        self.nodes.append(node)

    def add_dependencies(self, edges: Edges) -> None:
        ops = self.ops
        for edge in range(len(edges.kinds)):
            producer, consumer = edges.producers[edge], edges.consumers[edge]
            cycles = latency_of(self.latencies, ops[producer], ops[consumer], edges.kinds[edge])
            self.connect(producer, consumer, cycles)

    def add_orders(self, orders: Orders) -> None:
        for number in range(len(orders.earlier)):
            earlier = orders.earlier[number]
            cycles = self.latencies.until_dst(self.ops[earlier]) if orders.completes[number] else 1
            self.connect(earlier, orders.later[number], cycles)

    def region_of(self, index: i64) -> i64:
        return self.nodes[self.node_of[index]].region

    def connect(self, earlier: i64, later: i64, latency: i64) -> None:
        """A chain has one token, so the latencies of a group count from its last instruction."""
        producer, consumer = self.node_of[earlier], self.node_of[later]
        source, target = self.nodes[producer], self.nodes[consumer]
        if producer == consumer or (latency <= 1 and source.region != target.region):
            return
        cycles = source.last_issue + latency
        latest = source.first_out
        if latest != NO_EDGE and self.consumers[latest] == consumer:
            self.cycles[latest] = max(self.cycles[latest], cycles)
            return
        self.next_out = append(self.next_out, source.first_out)
        self.next_in = append(self.next_in, target.first_in)
        source.first_out = target.first_in = len(self.cycles)
        self.producers = append(self.producers, producer)
        self.consumers = append(self.consumers, consumer)
        self.cycles = append(self.cycles, cycles)
