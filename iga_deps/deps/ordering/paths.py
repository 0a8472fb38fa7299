"""The thread's paths as arcs that can be walked in either direction, with call sites kept apart.

The nodes are those of the flow graph, and after them one *exit* for each subroutine, to which its
returns lead. A walk that meets a call both enters the subroutine and steps over it. Once it has
entered, it does not leave through the exit, so it never returns to a call that it did not come
from.
"""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from iga_deps.kernel.flow.calls import CallGraph, Subroutine
from iga_deps.kernel.flow.graph import FlowGraph, active_node, block_of_node

# The kinds of arc.
PLAIN: Final = 0
BACK: Final = 1  # a backward branch
ENTERS: Final = 2  # into a subroutine
LEAVES: Final = 3  # out of one, to each of its call sites
STEPS_OVER: Final = 4  # from one side of a call to the other
_REVERSED: Final = [PLAIN, BACK, LEAVES, ENTERS, STEPS_OVER]

# An arc is one number, with its target above its kind.
_TARGET_SHIFT: Final = 3
_KIND_BITS: Final = 7


def make_arc(target: i64, kind: i64) -> i64:
    return (target << _TARGET_SHIFT) | kind


def arc_target(arc: i64) -> i64:
    return arc >> _TARGET_SHIFT


def arc_kind(arc: i64) -> i64:
    return arc & _KIND_BITS


@final
class Arcs:
    """The arcs from a node are `arcs[starts[node] : starts[node + 1]]`, with `LEAVES` last."""

    def __init__(self, nodes: i64, sources: vec[i64], arcs: vec[i64]) -> None:
        # A counting sort by source: each start begins as the end, and moves down as arcs are added.
        starts = vec[i64]([0] * (nodes + 1))
        for source in sources:
            starts[source] += 1
        for node in range(nodes):
            starts[node + 1] += starts[node]
        ordered = arcs[:]
        for leaves in (True, False):
            for number in range(len(arcs)):
                if (arc_kind(arcs[number]) == LEAVES) == leaves:
                    starts[sources[number]] -= 1
                    ordered[starts[sources[number]]] = arcs[number]
        self.starts: Final = starts
        self.arcs: Final = ordered

    def count_from(self, node: i64) -> i64:
        return self.starts[node + 1] - self.starts[node]


@final
class Paths:
    """There are `count` nodes, and the exits start at `first_exit`."""

    def __init__(self, graph: FlowGraph) -> None:
        call_graph = CallGraph(graph)
        subroutines = call_graph.subroutines
        self.graph: Final = graph
        self.first_exit: Final = graph.nodes
        self.count: Final[i64] = self.first_exit + len(subroutines)
        self.has_calls: Final = len(subroutines) > 0
        # The first block of each subroutine, in the order of the text.
        self.callees: Final = [int(each.entry) for each in subroutines]
        self.block_of: Final = vec[i64]([0] * len(graph.instructions))  # for each instruction
        self._sources = vec[i64]()
        self._arcs = vec[i64]()
        for block in graph.blocks:
            for index in range(block.start, block.end):
                self.block_of[index] = block.number
        for node in range(self.first_exit):
            if graph.reached(node):
                self._connect(node, call_graph)
        for subroutine in subroutines:
            self._connect_returns(subroutine)
        self.forward: Final = Arcs(self.count, self._sources, self._arcs)
        self.backward: Final = self._reversed()

    def is_outside_calls(self, node: i64) -> bool:
        return node < self.first_exit and not self.graph.inner[node]

    def stepped_over(self, node: i64, other: i64) -> i64:
        """The first node of the subroutine that is called between these two."""
        return active_node(self.graph.blocks[block_of_node(min(node, other))].callee)

    def _add(self, source: i64, target: i64, kind: i64) -> None:
        self._sources = append(self._sources, source)
        self._arcs = append(self._arcs, make_arc(target, kind))

    def _reversed(self) -> Arcs:
        sources, arcs = self._sources[:], self._arcs[:]
        for number in range(len(arcs)):
            source, arc = sources[number], arcs[number]
            sources[number] = arc_target(arc)
            arcs[number] = make_arc(source, _REVERSED[arc_kind(arc)])
        return Arcs(self.count, sources, arcs)

    def _connect(self, node: i64, call_graph: CallGraph) -> None:
        block = self.graph.blocks[block_of_node(node)]
        for target in self.graph.successors(node):
            self._add(node, target, BACK if block_of_node(target) <= block.number else PLAIN)
        after = active_node(block.number + 1)
        if block.callee >= 0:
            self._add(node, active_node(block.callee), ENTERS)
            if block.comes_back:
                self._add(node, after, STEPS_OVER)
                self._add(self.first_exit + call_graph.callee_of(block).number, after, LEAVES)
        elif block.comes_back:  # from code that cannot be seen
            self._add(node, after, PLAIN)

    def _connect_returns(self, subroutine: Subroutine) -> None:
        """Where it runs into another subroutine, every return of that one also ends this one."""
        exit_node = self.first_exit + subroutine.number
        for node in subroutine.returns:
            self._add(node, exit_node, PLAIN)
        for other in sorted(subroutine.runs_into):
            self._add(self.first_exit + other, exit_node, PLAIN)
