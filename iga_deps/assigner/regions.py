"""Cuts the flow graph into regions that are entered only at the top, and orders their visits.

Within a region a wait can move up freely: every path to a node passes the nodes above it.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.flow import Block, FlowGraph

# After this many visits a region assumes the worst, which bounds the work on any graph.
MOST_VISITS: Final = 12


@final
@mypyc_attr(acyclic=True)
class Exit:
    """An edge to region `target`, taken once the nodes before `end` have issued."""

    def __init__(self, end: i64, target: i64, falls_through: bool) -> None:
        self.end: Final = end
        self.target: Final = target
        self.falls_through: Final = falls_through


@final
@mypyc_attr(acyclic=True)
class Region:
    def __init__(self, start: i64, in_callee: bool) -> None:
        self.start: Final = start
        self.in_callee: Final = in_callee
        self.end = start
        self.exits: Final[list[Exit]] = []

    def is_hub(self) -> bool:
        return self.start == self.end


def find_regions(graph: FlowGraph) -> list[Region]:
    """In text order. Then come empty regions, each joining the returns of one subroutine."""
    blocks = graph.blocks
    edges = [_edges(graph, block) for block in blocks]
    numbers = _number_regions(blocks, edges)
    regions: list[Region] = []
    for block in blocks:
        if numbers[block.number] == len(regions):
            regions.append(Region(block.start, graph.inner[2 * block.number] != 0))
        regions[-1].end = block.end
    regions[-1].end += 1  # the node that stands for the end of the text
    hubs = _return_hubs(graph, regions, numbers)
    for block in blocks:
        exits = regions[numbers[block.number]].exits
        for target in edges[block.number]:
            is_next = target == block.number + 1
            if not is_next or numbers[target] != numbers[block.number]:
                exits.append(Exit(block.end, numbers[target], is_next))
        if block.number in hubs:
            exits.append(Exit(block.end, hubs[block.number], False))
    return regions


def _edges(graph: FlowGraph, block: Block) -> list[int]:
    """Idle or not, which only adds paths."""
    targets: list[int] = []
    for node in (2 * block.number, 2 * block.number + 1):
        if graph.reached(node):
            for successor in graph.successors(node):
                if successor >> 1 not in targets:
                    targets.append(successor >> 1)
    if block.callee >= 0:
        targets.append(block.callee)
    elif block.leaves and not block.returns and block.number + 1 not in targets:
        targets.append(block.number + 1)  # what the call itself wrote may still be pending
    return targets


def _number_regions(blocks: list[Block], edges: list[list[int]]) -> vec[i64]:
    numbers = vec[i64]([0] * len(blocks))  # first a mark on each block that starts a region
    for block in blocks[:-1]:
        following = block.number + 1
        if block.callee >= 0 or following not in edges[block.number]:
            numbers[following] = 1
        for target in edges[block.number]:
            if target != following:
                numbers[target] = 1
    numbers[0] = 0
    for number in range(1, len(blocks)):
        numbers[number] += numbers[number - 1]
    return numbers


def _return_hubs(graph: FlowGraph, regions: list[Region], numbers: vec[i64]) -> dict[int, int]:
    """The hub of each block that returns. With hubs, n returns to m sites take n + m edges."""
    blocks = graph.blocks
    calls = [block for block in blocks if block.callee >= 0]
    if not calls:
        return {}
    # Subroutines that share code share a hub.
    parents = list(range(len(blocks)))
    for node in range(2 * len(blocks)):
        if graph.inner[node]:
            for successor in graph.local_successors(node):
                parents[_root(parents, successor >> 1)] = _root(parents, node >> 1)
    by_root: dict[int, int] = {}
    for call in calls:
        hub = by_root.setdefault(_root(parents, call.callee), len(regions))
        if hub == len(regions):
            regions.append(Region(0, True))
        regions[hub].exits.append(Exit(0, numbers[call.number + 1], False))
    returning = [int(block.number) for block in blocks if block.returns]
    roots = [(number, _root(parents, number)) for number in returning]
    return {number: by_root[root] for number, root in roots if root in by_root}


def _root(parents: list[int], item: int) -> int:
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item
