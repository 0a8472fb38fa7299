"""The thread's paths as arcs that can be walked in either direction, with calls kept apart.

The nodes are those of the flow graph, and after them one *exit* for each subroutine. A walk
that meets a call both enters the subroutine and steps over it. Once it has entered, it does not
leave through the exit, so it never returns to a call site that it did not come from.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.flow import FlowGraph

PLAIN: Final = 0
ENTERS: Final = 1  # into a subroutine
LEAVES: Final = 2  # out of one, to each of its call sites
STEPS_OVER: Final = 3  # from one side of a call to the other
_REVERSED: Final = [PLAIN, LEAVES, ENTERS, STEPS_OVER]


@final
@mypyc_attr(acyclic=True)
class Arc:
    """`is_back` marks a backward branch. `callee` is the first node of what is stepped over."""

    def __init__(self, target: i64, kind: i64, is_back: bool, callee: i64) -> None:
        self.target: Final = target
        self.kind: Final = kind
        self.is_back: Final = is_back
        self.callee: Final = callee


@final
class Paths:
    """`forward` and `backward` hold the arcs by node. The exits start at node `first_exit`."""

    def __init__(self, graph: FlowGraph) -> None:
        self.graph: Final = graph
        self.first_exit: Final[i64] = 2 * len(graph.blocks)
        callees = sorted({2 * block.callee for block in graph.blocks if block.callee >= 0})
        exits = {callee: int(self.first_exit) + n for n, callee in enumerate(callees)}
        self.count: Final[i64] = self.first_exit + len(callees)
        self.forward: Final[list[list[Arc]]] = [[] for _ in range(self.count)]
        self.backward: Final[list[list[Arc]]] = [[] for _ in range(self.count)]
        for node in range(self.first_exit):
            if graph.reached(node):
                self._connect(node, exits)
        self._connect_returns(exits)
        self.block_of: Final = vec[i64]([0] * len(graph.instructions))
        for block in graph.blocks:
            for index in range(block.start, block.end):
                self.block_of[index] = block.number

    def is_outside_calls(self, node: i64) -> bool:
        return node < self.first_exit and not self.graph.inner[node]

    def _add(self, source: i64, target: i64, kind: i64, is_back: bool, callee: i64 = -1) -> None:
        self.forward[source].append(Arc(target, kind, is_back, callee))
        self.backward[target].append(Arc(source, _REVERSED[kind], is_back, callee))

    def _connect(self, node: i64, exits: dict[int, int]) -> None:
        block = self.graph.blocks[node >> 1]
        for target in self.graph.successors(node):
            self._add(node, target, PLAIN, target >> 1 <= block.number)
        after = 2 * block.number + 2
        if block.callee >= 0:
            self._add(node, 2 * block.callee, ENTERS, False)
            if block.comes_back:
                self._add(node, after, STEPS_OVER, False, 2 * block.callee)
                self._add(exits[2 * block.callee], after, LEAVES, False)
        elif block.comes_back:  # from code that cannot be seen
            self._add(node, after, PLAIN, False)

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
                        self._add(node, exit_node, PLAIN, False)
                elif owners[node] != exit_node:
                    self._add(owners[node], exit_node, PLAIN, False)
