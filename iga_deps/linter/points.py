"""The graph that the linter walks. A *point* is a block, idle or not, within one subroutine.

The regions of `deps` merge those cases. That is safe for an assigner, but the paths that it adds
would make the linter report errors that cannot happen.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.flow import Block, FlowGraph


@final
class Subroutine:
    def __init__(self, entry: i64) -> None:
        self.entry = entry  # a point
        self.callers: Final[list[int]] = []  # the points from which its calls are walked
        self.returns_to: Final[list[int]] = []


@final
@mypyc_attr(acyclic=True)
class Point:
    """Points are named by their place in the list."""

    def __init__(self, block: Block, home: Subroutine | None) -> None:
        self.block: Final = block
        self.home: Final = home  # None outside calls
        self.successors: list[int] = []
        self.callee: Subroutine | None = None
        self.after_call: i64 = -1
        self.is_continuation = False  # reached only by falling into it from one point


def find_points(graph: FlowGraph, channels: bool) -> list[Point]:
    """In text order. With `channels`, the edges are one channel's rather than the thread's."""
    size: i64 = 2 * len(graph.blocks)
    # A point's key is its node and, above that, 1 + the first block of its subroutine.
    edges: dict[int, list[int]] = {}
    stack = [2 * entry for entry in graph.entries]
    if channels:  # a channel's paths start wherever the thread can be
        stack = [node & -2 for node in range(size) if graph.outer[node]]
    starts = stack.copy()
    while stack:
        key: i64 = stack.pop()
        if key in edges:
            continue
        node = key % size
        block = graph.blocks[node >> 1]
        nodes = graph.successors(node)
        if channels:
            nodes = [2 * number for number in graph.channel_successors(block.number)]
        edges[key] = [key - node + each for each in nodes]
        stack += edges[key]
        if block.comes_back:
            stack.append(key - node + 2 * block.number + 2)
        if block.callee >= 0:
            stack.append((block.callee + 1) * size + 2 * block.callee)
    return _link(graph, edges, starts, size)


def _link(
    graph: FlowGraph, edges: dict[int, list[int]], starts: list[int], size: i64
) -> list[Point]:
    count = int(size)
    keys = [key % count * count + key // count for key in edges]
    keys = [key % count * count + key // count for key in sorted(keys)]
    numbers = {key: number for number, key in enumerate(keys)}
    homes: dict[int, Subroutine] = {}
    for key in keys:
        home = key // count
        if home and home not in homes:
            homes[home] = Subroutine(numbers[home * count + 2 * (home - 1)])
    points = [Point(graph.blocks[key % count >> 1], homes.get(key // count)) for key in keys]
    for number, key in enumerate(keys):
        point = points[number]
        point.successors = [numbers[each] for each in edges[key]]
        if point.block.callee >= 0:
            point.callee = homes[point.block.callee + 1]
            point.after_call = numbers.get(key - key % count + 2 * int(point.block.number) + 2, -1)
    _find_continuations(points, [numbers[key] for key in starts])
    return points


def _find_continuations(points: list[Point], starts: list[int]) -> None:
    ways_in = vec[i64]([0] * len(points))
    for number in starts:
        ways_in[number] += 2
    for point in points:
        for number in point.successors:
            ways_in[number] += 1
        if point.callee is not None:
            ways_in[point.callee.entry] += 2
            ways_in[max(point.after_call, 0)] += 2
    heads = list(range(len(points)))
    for number, point in enumerate(points):
        for successor in point.successors:
            if ways_in[successor] == 1 and points[successor].block.start == point.block.end:
                points[successor].is_continuation = True
                heads[successor] = heads[number]
                break
        if point.callee is not None:
            point.callee.callers.append(heads[number])
            if point.block.comes_back:
                point.callee.returns_to.append(point.after_call)
