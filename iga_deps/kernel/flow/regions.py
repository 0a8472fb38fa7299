"""The flow graph with its calls, cut into the regions that a dataflow analysis visits.

All returns of a subroutine lead to one empty node, its *hub*, and that leads to the block after
each of its calls. This merges call sites, which only adds paths, and n returns to m sites take
n + m edges.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.kernel.flow.graph import Block, FlowGraph


@final
@mypyc_attr(acyclic=True)
class Exit:
    """An edge to region `target`, taken once the instructions before `end` have issued."""

    def __init__(self, end: i64, target: i64, falls_through: bool) -> None:
        self.end: Final = end
        self.target: Final = target
        self.falls_through: Final = falls_through


@final
@mypyc_attr(acyclic=True)
class Region:
    """Instructions that are entered only at the top: each path to one passes those above it."""

    def __init__(self, start: i64, end: i64, in_callee: bool) -> None:
        self.start: Final = start
        self.end = end
        self.in_callee: Final = in_callee
        self.exits: Final[list[Exit]] = []


def block_edges(graph: FlowGraph, of_channel: bool = False) -> list[list[int]]:
    """The successors of each block and then of each hub, for the thread or for one channel."""
    if of_channel:
        return _find_edges(graph, True)
    graph.thread_edges = graph.thread_edges or _find_edges(graph, False)
    return graph.thread_edges


def _find_edges(graph: FlowGraph, of_channel: bool) -> list[list[int]]:
    edges = [_successors(graph, block, of_channel) for block in graph.blocks]
    calls = [block for block in graph.blocks if block.callee >= 0]
    if not calls:
        return edges
    parents = _subroutines(graph)
    hubs: dict[int, int] = {}
    for call in calls:
        hub = hubs.setdefault(_root(parents, call.callee), len(edges))
        if hub == len(edges):
            edges.append([])
        edges[hub].append(call.number + 1)
    for block in graph.blocks:
        if block.returns and _root(parents, block.number) in hubs:
            edges[block.number].append(hubs[_root(parents, block.number)])
    return edges


def _successors(graph: FlowGraph, block: Block, of_channel: bool) -> list[int]:
    """Whether the thread is idle or not, which only adds paths."""
    targets = graph.channel_successors(block.number) if of_channel else []
    for node in range(2 * block.number, 2 * block.number + 2):
        if graph.reached(node) and not of_channel:
            for successor in graph.successors(node):
                if successor >> 1 not in targets:
                    targets.append(successor >> 1)
    if block.callee >= 0:
        targets.append(block.callee)
    elif block.leaves and not block.returns and block.number + 1 not in targets:
        targets.append(block.number + 1)  # unseen code may come back there
    return targets


def _subroutines(graph: FlowGraph) -> list[int]:
    """A union-find forest over the blocks. Subroutines that share code are one tree."""
    parents = list(range(len(graph.blocks)))
    for node in range(2 * len(parents)):
        if graph.inner[node]:
            for successor in graph.local_successors(node):
                parents[_root(parents, successor >> 1)] = _root(parents, node >> 1)
    return parents


def _root(parents: list[int], item: int) -> int:
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item


def find_regions(graph: FlowGraph, of_channel: bool = False) -> list[Region]:
    """For a forward analysis: in text order, and then the hubs.

    The last region before the hubs reaches the end of the text, and may be empty.
    """
    blocks, edges = graph.blocks, block_edges(graph, of_channel)
    numbers = _number_regions(blocks, edges)
    regions: list[Region] = []
    for number in range(len(edges)):
        end: i64 = 0
        if number >= len(blocks):
            regions.append(Region(0, 0, True))
        else:
            end = blocks[number].end
            if numbers[number] == len(regions):
                regions.append(Region(blocks[number].start, end, graph.inner[2 * number] != 0))
        region = regions[-1]
        region.end = end
        for target in edges[number]:
            is_next = target == number + 1 and target < len(blocks)
            if not is_next or numbers[target] != numbers[number]:
                region.exits.append(Exit(end, numbers[target], is_next))
    return regions


def _number_regions(blocks: list[Block], edges: list[list[int]]) -> vec[i64]:
    numbers = vec[i64]([0] * len(edges))  # first a mark on each node that starts a region
    for number in range(len(edges)):
        following = number + 1
        if following < len(edges):
            is_call = following >= len(blocks) or blocks[number].callee >= 0
            numbers[following] |= i64(is_call or following not in edges[number])
        for target in edges[number]:
            numbers[target] |= i64(target != following)
    numbers[0] = 0
    for number in range(1, len(edges)):
        numbers[number] += numbers[number - 1]
    return numbers


def reversed_regions(graph: FlowGraph, of_channel: bool = False) -> list[Region]:
    """For a backward analysis: a region for each hub and block, last first, with edges reversed."""
    edges = block_edges(graph, of_channel)
    regions = [
        Region(each.start, each.end, graph.inner[2 * each.number] != 0) for each in graph.blocks
    ]
    regions += [Region(0, 0, True) for _ in range(len(regions), len(edges))]
    for number, targets in enumerate(edges):
        for target in targets:
            region = regions[target]
            region.exits.append(Exit(region.end, len(edges) - 1 - number, False))
    return regions[::-1]
