"""The graph that the linter walks. A *point* is a block, idle or not, within one subroutine.

The regions of `deps` merge those cases. That is safe for an assigner, but the paths that it adds
would make the linter report errors that cannot happen.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.kernel.flow.graph import Block, FlowGraph

_SHIFT: Final = 24  # a kernel has fewer blocks than this many bits can count
_HOME: Final = (1 << 24) - 1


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

    def __init__(self, block: Block, home: Subroutine | None, successors: list[int]) -> None:
        self.block: Final = block
        self.home: Final = home  # None outside calls
        self.successors: Final = successors
        self.callee: Subroutine | None = None
        self.after_call: i64 = -1
        self.is_entry = False  # a path can start here, with nothing pending
        self.is_continuation = False  # reached only by falling into it from one point


def find_points(graph: FlowGraph, channels: bool) -> list[Point]:
    """In text order. With `channels`, the edges are one channel's rather than the thread's."""
    # A point's key is its node and, below that, 1 + the first block of its subroutine.
    starts = [entry << _SHIFT + 1 for entry in graph.entries]
    if channels:  # a channel's paths start wherever the thread can be
        nodes = range(2 * len(graph.blocks))
        starts = [(node & -2) << _SHIFT for node in nodes if graph.outer[node]]
    edges: dict[int, list[int]] = {}
    stack = starts.copy()
    while stack:
        key = stack.pop()
        if key in edges:
            continue
        block, home = graph.blocks[key >> _SHIFT + 1], key & _HOME
        if channels:
            targets = [n << _SHIFT + 1 | home for n in graph.channel_successors(block.number)]
        else:
            targets = [node << _SHIFT | home for node in graph.successors(key >> _SHIFT)]
        edges[key] = targets
        stack += targets
        if block.comes_back:
            stack.append(_after_call(key))
        if block.callee >= 0:
            stack.append(_entry(block.callee + 1))
    return _link(graph, edges, starts)


def _entry(home: int) -> int:
    return home - 1 << _SHIFT + 1 | home


def _after_call(key: int) -> int:
    return (key >> _SHIFT | 1) + 1 << _SHIFT | key & _HOME


def _link(graph: FlowGraph, edges: dict[int, list[int]], starts: list[int]) -> list[Point]:
    keys = sorted(edges)
    numbers = {key: number for number, key in enumerate(keys)}
    homes = {key & _HOME for key in keys if key & _HOME}
    subroutines = {home: Subroutine(numbers[_entry(home)]) for home in homes}
    points: list[Point] = []
    for key in keys:
        successors = [numbers[each] for each in edges[key]]
        point = Point(graph.blocks[key >> _SHIFT + 1], subroutines.get(key & _HOME), successors)
        if point.block.callee >= 0:
            point.callee = subroutines[point.block.callee + 1]
        if point.block.comes_back:
            point.after_call = numbers.get(_after_call(key), -1)
        points.append(point)
    for key in starts:
        points[numbers[key]].is_entry = True
    link_points(points)
    return points


def link_points(points: list[Point]) -> None:
    """Finds the continuations, and tells each subroutine who calls it."""
    ways_in = vec[i64]([2 if point.is_entry else 0 for point in points])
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
