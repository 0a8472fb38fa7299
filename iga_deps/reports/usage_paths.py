"""The edges between blocks that the analyses of usage follow, calls included.

Every `ret` leads to one extra node, and that to the block after every call. This merges call
sites, which can only raise a peak, and keeps the number of edges linear.
"""

from iga_deps.deps.flow import FlowGraph
from iga_deps.kernel.offsets import UNSEEN


def successors(graph: FlowGraph, of_thread: bool) -> list[list[int]]:
    """By block, along the paths of the thread or of one channel. The extra node is last."""
    edges: list[list[int]] = []
    return_sites: list[int] = []
    for block in graph.blocks:
        number: int = block.number
        if of_thread:
            nodes = graph.successors(2 * number)
            if graph.reached(2 * number + 1):
                nodes = nodes + graph.successors(2 * number + 1)
            following = [node >> 1 for node in nodes]
        else:
            following = graph.channel_successors(number)
        if block.callee == UNSEEN:
            following.append(number + 1)
        elif block.calls():
            following.append(block.callee)
            return_sites.append(number + 1)
        elif block.returns:
            following.append(len(graph.blocks))
        edges.append(following)
    edges.append(return_sites)
    return edges


def predecessors(edges: list[list[int]]) -> list[list[int]]:
    reverse: list[list[int]] = [[] for _ in edges]
    for number, following in enumerate(edges):
        for each in following:
            reverse[each].append(number)
    return reverse
