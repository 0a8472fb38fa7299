"""The graph that the linter walks, in which a basic block has one copy for each context.

A context says whether the thread is idle (has no channel on), and in which subroutine it runs.
The assigner's regions merge these cases. That is safe for an assigner, but the paths that it adds
would make the linter report errors that cannot happen.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.subject import NOBODY
from iga_deps.kernel.flow.calls import CallGraph
from iga_deps.kernel.flow.graph import Block, FlowGraph, active_node, block_of_node


@final
class Callee:
    """A subroutine. Its fields are numbers of copies, that is, positions in their list."""

    def __init__(self, entry: i64) -> None:
        self.entry: Final = entry
        self.callers: Final[list[int]] = []  # where a walk has to start to get to each call
        self.returns_to: Final[list[int]] = []


@final
@mypyc_attr(acyclic=True)
class BlockCopy:
    def __init__(self, block: Block, subroutine: Callee | None, successors: list[int]) -> None:
        self.block: Final = block
        self.subroutine: Final = subroutine  # None outside calls
        self.successors: Final = successors  # no call or return is among them
        self.callee: Callee | None = None
        self.after_call: i64 = NOBODY
        self.is_entry = False  # a path can start here, with nothing pending
        # The only way in is to fall from the block above. It is then walked together with that
        # block, and needs no state of its own.
        self.is_continuation = False


def thread_copies(graph: FlowGraph) -> list[BlockCopy]:
    """The copies along the paths of a thread, in the order of the text."""
    entries = [int(active_node(block)) for block in graph.entries]
    return _Copier(graph, follows_channels=False).copies_from(entries)


def channel_copies(graph: FlowGraph) -> list[BlockCopy]:
    """The same along the paths of one channel, which start wherever the thread can be."""
    reached = [block_of_node(node) for node in range(graph.nodes) if graph.outer[node]]
    entries = [int(active_node(block)) for block in reached]
    return _Copier(graph, follows_channels=True).copies_from(entries)


@final
class _Copier:
    """A copy is known by a key, which is made of a node of the flow graph and a *frame*.

    The frame is 0 outside calls, and otherwise 1 more than the number of the subroutine. Keys
    ascend with the text.
    """

    def __init__(self, graph: FlowGraph, follows_channels: bool) -> None:
        self.graph: Final = graph
        self.calls: Final = CallGraph(graph)
        self.frames: Final[int] = len(self.calls.subroutines) + 1
        self.follows_channels: Final = follows_channels

    def _key(self, node: int, frame: int) -> int:
        return node * self.frames + frame

    def _node(self, key: int) -> int:
        return key // self.frames

    def _frame(self, key: int) -> int:
        return key % self.frames

    def _block(self, key: int) -> Block:
        return self.graph.blocks[block_of_node(self._node(key))]

    def _callee_entry(self, call: Block) -> int:
        return self._key(active_node(call.callee), self.calls.callee_of(call).number + 1)

    def _after_call(self, key: int) -> int:
        return self._key(active_node(self._block(key).number + 1), self._frame(key))

    def _successors(self, key: int) -> list[int]:
        frame = self._frame(key)
        if self.follows_channels:
            blocks = self.graph.channel_successors(self._block(key).number)
            return [self._key(active_node(block), frame) for block in blocks]
        return [self._key(node, frame) for node in self.graph.successors(self._node(key))]

    def copies_from(self, entries: list[int]) -> list[BlockCopy]:
        starts = [self._key(node, 0) for node in entries]
        edges = self._edges_from(starts)
        keys = sorted(edges)
        numbers = {key: number for number, key in enumerate(keys)}
        callees: dict[int, Callee] = {}  # by frame
        for call in self.calls.calls:
            entry = self._callee_entry(call)
            if entry in numbers:
                callees[self._frame(entry)] = Callee(numbers[entry])
        copies: list[BlockCopy] = []
        for key in keys:
            block = self._block(key)
            successors = [numbers[each] for each in edges[key]]
            copy = BlockCopy(block, callees.get(self._frame(key)), successors)
            if block.callee >= 0:
                copy.callee = callees[self._frame(self._callee_entry(block))]
            if block.comes_back:
                copy.after_call = numbers[self._after_call(key)]
            copies.append(copy)
        for key in starts:
            copies[numbers[key]].is_entry = True
        link_copies(copies)
        return copies

    def _edges_from(self, starts: list[int]) -> dict[int, list[int]]:
        """The successors of every copy that can be reached."""
        edges: dict[int, list[int]] = {}
        stack = starts.copy()
        while stack:
            key = stack.pop()
            if key in edges:
                continue
            edges[key] = successors = self._successors(key)
            stack += successors
            block = self._block(key)
            if block.comes_back:
                stack.append(self._after_call(key))
            if block.callee >= 0:
                stack.append(self._callee_entry(block))
        return edges


def link_copies(copies: list[BlockCopy]) -> None:
    """Finds the continuations, and tells each subroutine who calls it."""
    # An entry, a call and a return each count twice, since no continuation can start there.
    ways_in = vec[i64]([2 if copy.is_entry else 0 for copy in copies])
    for copy in copies:
        for number in copy.successors:
            ways_in[number] += 1
        if copy.callee is not None:
            ways_in[copy.callee.entry] += 2
            if copy.block.comes_back:
                ways_in[copy.after_call] += 2
    walked_from = list(range(len(copies)))
    for number, copy in enumerate(copies):
        for successor in copy.successors:
            if ways_in[successor] == 1 and copies[successor].block.start == copy.block.end:
                copies[successor].is_continuation = True
                walked_from[successor] = walked_from[number]
                break
        if copy.callee is not None:
            copy.callee.callers.append(walked_from[number])
            if copy.block.comes_back:
                copy.callee.returns_to.append(copy.after_call)
