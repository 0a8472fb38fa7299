"""The thread's paths as arcs that can be walked in either direction, with calls kept apart.

The nodes are those of the flow graph, and after them one *exit* for each subroutine. A walk
that meets a call both enters the subroutine and steps over it. Once it has entered, it does not
leave through the exit, so it never returns to a call site that it did not come from.
"""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from iga_deps.kernel.flow.graph import FlowGraph

# An arc is one number: its target, shifted, above one of these kinds.
TARGET_SHIFT: Final = 3
KIND: Final = 7
PLAIN: Final = 0
BACK: Final = 1  # a backward branch
ENTERS: Final = 2  # into a subroutine
LEAVES: Final = 3  # out of one, to each of its call sites
STEPS_OVER: Final = 4  # from one side of a call to the other
_REVERSED: Final = [PLAIN, BACK, LEAVES, ENTERS, STEPS_OVER]


@final
class Arcs:
    """Those from a node are `arcs[starts[node] : starts[node + 1]]`, with `LEAVES` last."""

    def __init__(self, nodes: i64, sources: vec[i64], arcs: vec[i64]) -> None:
        starts = vec[i64]([0] * (nodes + 1))
        for source in sources:
            starts[source] += 1
        for node in range(nodes):
            starts[node + 1] += starts[node]
        ordered = arcs[:]
        for leaves in (True, False):  # a node's arcs are filled in from the end
            for number in range(len(arcs)):
                if (arcs[number] & KIND == LEAVES) == leaves:
                    starts[sources[number]] -= 1
                    ordered[starts[sources[number]]] = arcs[number]
        self.starts: Final = starts
        self.arcs: Final = ordered


@final
class Paths:
    """The exits start at node `first_exit`. `block_of` gives the block of each instruction."""

    def __init__(self, graph: FlowGraph) -> None:
        self.graph: Final = graph
        self.first_exit: Final[i64] = 2 * len(graph.blocks)
        callees = sorted({2 * block.callee for block in graph.blocks if block.callee >= 0})
        exits = {callee: int(self.first_exit) + n for n, callee in enumerate(callees)}
        self.count: Final[i64] = self.first_exit + len(callees)
        self.has_calls: Final = len(callees) > 0
        self.callees: Final = callees  # their first nodes, in the order of the text
        self.block_of: Final = vec[i64]([0] * len(graph.instructions))
        self._sources = vec[i64]()
        self._arcs = vec[i64]()
        for block in graph.blocks:
            for index in range(block.start, block.end):
                self.block_of[index] = block.number
        for node in range(self.first_exit):
            if graph.reached(node):
                self._connect(node, exits)
        self._connect_returns(exits)
        self.forward: Final = Arcs(self.count, self._sources, self._arcs)
        self.backward: Final = self._reversed()

    def is_outside_calls(self, node: i64) -> bool:
        return node < self.first_exit and not self.graph.inner[node]

    def stepped_over(self, node: i64, other: i64) -> i64:
        """The first node of the subroutine that is called between these two."""
        return 2 * self.graph.blocks[min(node, other) >> 1].callee

    def _add(self, source: i64, target: i64, kind: i64) -> None:
        self._sources = append(self._sources, source)
        self._arcs = append(self._arcs, target << TARGET_SHIFT | kind)

    def _reversed(self) -> Arcs:
        sources, arcs = self._sources[:], self._arcs[:]
        for number in range(len(arcs)):
            source, arc = sources[number], arcs[number]
            sources[number] = arc >> TARGET_SHIFT
            arcs[number] = source << TARGET_SHIFT | _REVERSED[arc & KIND]
        return Arcs(self.count, sources, arcs)

    def _connect(self, node: i64, exits: dict[int, int]) -> None:
        block = self.graph.blocks[node >> 1]
        for target in self.graph.successors(node):
            self._add(node, target, BACK if target >> 1 <= block.number else PLAIN)
        after = 2 * block.number + 2
        if block.callee >= 0:
            self._add(node, 2 * block.callee, ENTERS)
            if block.comes_back:
                self._add(node, after, STEPS_OVER)
                self._add(exits[2 * block.callee], after, LEAVES)
        elif block.comes_back:  # from code that cannot be seen
            self._add(node, after, PLAIN)

    def _connect_returns(self, exits: dict[int, int]) -> None:
        """Where two subroutines share code, every return of the first also ends the second."""
        owners = vec[i64]([-1] * int(self.first_exit))
        for callee, exit_node in exits.items():
            stack = [callee]
            while stack:
                node = stack.pop()
                if owners[node] < 0:
                    owners[node] = exit_node
                    stack += self.graph.local_successors(node)
                    if self.graph.blocks[node >> 1].returns:
                        self._add(node, exit_node, PLAIN)
                elif owners[node] != exit_node:
                    self._add(owners[node], exit_node, PLAIN)
