"""The flow graph with its calls, cut into the regions that a dataflow analysis visits.

All returns of a subroutine lead to one empty node, its *hub*, and the hub leads to the block after
each of its calls. So n returns to m call sites take n + m edges. A path can then enter from one
call and return to another. That only adds paths, which is safe.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.kernel.flow.calls import CallGraph
from iga_deps.kernel.flow.graph import Block, FlowGraph, active_node, block_of_node, idle_node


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
    call_graph = CallGraph(graph)
    groups = call_graph.groups()
    hubs: dict[int, int] = {}  # subroutines that share code share a hub
    for call in call_graph.calls:
        hub = hubs.setdefault(groups[call_graph.callee_of(call).number], len(edges))
        if hub == len(edges):
            edges.append([])
        edges[hub].append(call.number + 1)
    for subroutine in call_graph.subroutines:
        hub = hubs[groups[subroutine.number]]
        for node in subroutine.returns:
            if hub not in edges[block_of_node(node)]:
                edges[block_of_node(node)].append(hub)
    return edges


def _successors(graph: FlowGraph, block: Block, of_channel: bool) -> list[int]:
    if of_channel:
        targets = graph.channel_successors(block.number)
    else:
        targets = _thread_successors(graph, block)
    if block.callee >= 0:
        targets.append(block.callee)
    elif block.leaves and not block.returns and block.number + 1 not in targets:
        targets.append(block.number + 1)  # unseen code may come back there
    return targets


def _thread_successors(graph: FlowGraph, block: Block) -> list[int]:
    """The next blocks, whether the thread is idle or not. Merging the two only adds paths."""
    targets: list[int] = []
    for node in (active_node(block.number), idle_node(block.number)):
        if graph.reached(node):
            for successor in graph.successors(node):
                if block_of_node(successor) not in targets:
                    targets.append(block_of_node(successor))
    return targets


def _in_callee(graph: FlowGraph, block: i64) -> bool:
    return graph.inner[active_node(block)] != 0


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
                regions.append(Region(blocks[number].start, end, _in_callee(graph, number)))
        region = regions[-1]
        region.end = end
        for target in edges[number]:
            is_next = target == number + 1 and target < len(blocks)
            if not is_next or numbers[target] != numbers[number]:
                region.exits.append(Exit(end, numbers[target], is_next))
    return regions


def _number_regions(blocks: list[Block], edges: list[list[int]]) -> vec[i64]:
    """The region of each block and hub. A block that is only fallen into joins the one before."""
    numbers = vec[i64]([0] * len(edges))  # at first, 1 for each that starts a region
    for number in range(len(edges)):
        following = number + 1
        if following < len(edges):
            is_hub_or_after_call = following >= len(blocks) or blocks[number].callee >= 0
            numbers[following] |= i64(is_hub_or_after_call or following not in edges[number])
        for target in edges[number]:
            numbers[target] |= i64(target != following)
    numbers[0] = 0
    for number in range(1, len(edges)):
        numbers[number] += numbers[number - 1]
    return numbers


def block_regions(graph: FlowGraph) -> list[Region]:
    """For a forward analysis that needs a state at every block: a region for each block and hub."""
    edges = block_edges(graph)
    regions = _unlinked_regions(graph, len(edges))
    for region, targets in zip(regions, edges, strict=True):
        for target in targets:
            region.exits.append(Exit(region.end, target, False))
    return regions


def _unlinked_regions(graph: FlowGraph, count: i64) -> list[Region]:
    """One for each block, and then empty ones for the hubs."""
    blocks = graph.blocks
    regions = [Region(each.start, each.end, _in_callee(graph, each.number)) for each in blocks]
    return regions + [Region(0, 0, True) for _ in range(len(blocks), count)]


def reversed_regions(graph: FlowGraph, of_channel: bool = False) -> list[Region]:
    """For a backward analysis: a region for each hub and block, last first, with edges reversed."""
    edges = block_edges(graph, of_channel)
    regions = _unlinked_regions(graph, len(edges))
    for number, targets in enumerate(edges):
        for target in targets:
            region = regions[target]
            region.exits.append(Exit(region.end, len(edges) - 1 - number, False))
    return regions[::-1]
