"""The call graph: the subroutines of a kernel, who calls each, and where each returns.

A subroutine is all the code that its first block leads to without entering a call. Two of them can
share code, as when one jumps into the other. Each node is therefore given to the first subroutine
in the text that reaches it, and a later one only records whose code it runs into. That keeps the
graph as small as the kernel.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.kernel.flow.graph import Block, FlowGraph, active_node, block_of_node, idle_node

_NOBODY: Final = -1


@final
class Subroutine:
    """`number` is its place in `CallGraph.subroutines`, and `entry` its first block."""

    def __init__(self, number: i64, entry: i64) -> None:
        self.number: Final = number
        self.entry: Final = entry
        self.calls: Final[list[Block]] = []  # the blocks that call it, in the order of the text
        self.returns: Final[list[int]] = []  # its own nodes that end with a `ret`
        self.runs_into: Final[set[int]] = set()  # the earlier subroutines whose code it reaches


@final
class CallGraph:
    def __init__(self, graph: FlowGraph) -> None:
        calls = [block for block in graph.blocks if block.callee >= 0]
        entries = sorted({int(call.callee) for call in calls})
        self.graph: Final = graph
        self.calls: Final = calls  # those whose callee is in the kernel
        self.subroutines: Final = [Subroutine(n, entry) for n, entry in enumerate(entries)]
        self._by_entry: Final = {int(each.entry): each for each in self.subroutines}
        self._owners: Final = vec[i64]([_NOBODY] * (int(graph.nodes) if calls else 0))
        for call in calls:
            self.callee_of(call).calls.append(call)
        for subroutine in self.subroutines:
            self._claim_nodes(subroutine)

    def callee_of(self, call: Block) -> Subroutine:
        return self._by_entry[call.callee]

    def groups(self) -> list[int]:
        """A number for each subroutine, which is the same for those that share any block."""
        parents = list(range(len(self.subroutines)))  # a union-find forest
        for subroutine in self.subroutines:
            for other in subroutine.runs_into:
                parents[_root(parents, other)] = _root(parents, subroutine.number)
        for block in range(len(self._owners) // 2):
            active, idle = self._owners[active_node(block)], self._owners[idle_node(block)]
            if active != _NOBODY and idle != _NOBODY:
                parents[_root(parents, active)] = _root(parents, idle)
        return [_root(parents, number) for number in range(len(parents))]

    def _claim_nodes(self, subroutine: Subroutine) -> None:
        graph, owners = self.graph, self._owners
        stack: list[int] = [active_node(subroutine.entry)]
        while stack:
            node = stack.pop()
            if owners[node] == _NOBODY:
                owners[node] = subroutine.number
                stack += graph.local_successors(node)
                if graph.blocks[block_of_node(node)].returns:
                    subroutine.returns.append(node)
            elif owners[node] != subroutine.number:
                subroutine.runs_into.add(owners[node])


def _root(parents: list[int], item: int) -> int:
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item
