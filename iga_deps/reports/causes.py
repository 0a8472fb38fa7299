"""Finds the instructions that can hold up a wait, by walking backward from it along every path.

A walk's state is what it still looks for: a set of tokens, a distance, or a set of interlocks. An
instruction that is waited for is a cause, and ends the search for its part of the state. So does an
earlier wait that has already retired that part. Each block is entered once with each state.
"""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.ordering.paths import (
    ENTERS,
    LEAVES,
    STEPS_OVER,
    Paths,
    arc_kind,
    arc_target,
    make_arc,
)
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.swsb import ALL, PIPES
from iga_deps.kernel.flow.graph import Block, active_node, block_of_node, idle_node
from iga_deps.reports.timing import Model

_MOST_BLOCKS: Final = 200  # of one search; what lies further back has long finished
_IN_ORDER_REACH: Final = 32  # instructions, which take longer to issue than any pipe's latency
_FOREVER: Final = 1 << 40  # time alone never retires a token
_NO_SITE: Final = -1

# What a search looks for. A smaller number stands for a distance in the pipe of that number.
_RESULTS: Final = PIPES
_SOURCES: Final = PIPES + 1
_INTERLOCKS: Final = PIPES + 2


@final
@mypyc_attr(acyclic=True)
class _Walk:
    """A backward walk that has passed `node`, still looks for `state`, and may pass `reach` more
    instructions. Inside a subroutine, `site` is the block whose call it has entered that by.
    """

    def __init__(self, node: i64, site: i64, state: i64, reach: i64) -> None:
        self.node: Final = node
        self.site: Final = site
        self.state: Final = state
        self.reach: Final = reach


def _site_after(walk: _Walk, kind: i64) -> i64:
    if kind == ENTERS:  # it comes from the block after the call
        return block_of_node(walk.node) - 1
    return i64(_NO_SITE) if kind == LEAVES else walk.site


@final
class Causes:
    def __init__(self, model: Model) -> None:
        self.model: Final = model
        self.paths: Final = Paths(model.subject.graph)
        self.found: list[int] = []

    def of_tokens(self, index: i64) -> list[int]:
        """The owners of each token that the instruction waits for, or sets again."""
        waits = self.model.waits[index]
        self.found = []
        self._search(index, _RESULTS, waits.dst | waits.claimed)
        self._search(index, _SOURCES, waits.src)
        return list(dict.fromkeys(self.found))

    def of_distance(self, index: i64) -> list[int]:
        """Those at its distance, and the writers of the flags and accumulators that it reads."""
        waits = self.model.waits[index]
        self.found = []
        for pipe in range(PIPES):
            if waits.pipe == pipe or waits.pipe == ALL:
                self._search(index, pipe, waits.distance)
        self._search(index, _INTERLOCKS, self.model.timings[index].interlocks_read)
        return list(dict.fromkeys(self.found))

    def _search(self, index: i64, sought: i64, state: i64) -> None:
        """Goes breadth first, so that the nearest blocks are searched before the limit is met."""
        paths = self.paths
        first = paths.graph.blocks[paths.block_of[index]]
        reach: i64 = _IN_ORDER_REACH if sought < PIPES or sought == _INTERLOCKS else _FOREVER
        state = self._scan(max(first.start, index - reach), index, sought, state)
        reach -= index - first.start
        if not state or reach <= 0:
            return
        nodes = (active_node(first.number), idle_node(first.number))
        queue = [_Walk(node, _NO_SITE, state, reach) for node in nodes]
        seen: set[tuple[i64, i64, i64]] = set()
        for walk in queue:
            for arc in self._arcs_back(walk.node, walk.site):
                earlier, site = arc_target(arc), _site_after(walk, arc_kind(arc))
                if arc_kind(arc) == STEPS_OVER or (earlier, site, walk.state) in seen:
                    continue
                if len(seen) == _MOST_BLOCKS:
                    return
                seen.add((earlier, site, walk.state))
                block = self._block_of(earlier)
                size = min(block.end - block.start, walk.reach)
                rest = self._scan(block.end - size, block.end, sought, walk.state)
                if rest and walk.reach > size:
                    queue.append(_Walk(earlier, site, rest, walk.reach - size))

    def _block_of(self, node: i64) -> Block:
        """The exit of a subroutine has no block, and gets the last one, which is empty."""
        blocks = self.paths.graph.blocks
        return blocks[min(block_of_node(node), len(blocks) - 1)]

    def _arcs_back(self, node: i64, site: i64) -> vec[i64]:
        """A walk leaves a subroutine only through the call that it has entered by."""
        graph, backward, arcs = self.paths.graph, self.paths.backward, vec[i64]()
        start = backward.starts[node]
        for number in range(start, min(backward.starts[node + 1], start + _MOST_BLOCKS)):
            if arc_kind(backward.arcs[number]) == LEAVES and site != _NO_SITE:
                if graph.blocks[site].callee == block_of_node(node):
                    call = (
                        active_node(site) if graph.reached(active_node(site)) else idle_node(site)
                    )
                    return append(arcs, make_arc(call, LEAVES))
                break
            arcs = append(arcs, backward.arcs[number])
        return arcs

    def _scan(self, start: i64, index: i64, sought: i64, state: i64) -> i64:
        """Goes back from before `index` to `start`, and gives what is still looked for."""
        while state and index > start:
            index -= 1
            if sought < PIPES:
                state = self._pass_distance(index, sought, state)
            elif sought == _INTERLOCKS:
                written = self.model.timings[index].interlocks_written
                if written & state:
                    self.found.append(index)
                state &= ~written
            else:
                state = self._pass_tokens(index, sought, state)
        return state

    def _pass_distance(self, index: i64, pipe: i64, distance: i64) -> i64:
        if self.model.ops[index].pipe == pipe:
            distance -= 1
            if not distance:
                self.found.append(index)
        waits = self.model.waits[index]
        is_retired = (waits.pipe == pipe or waits.pipe == ALL) and waits.distance <= distance
        return 0 if is_retired else distance

    def _pass_tokens(self, index: i64, sought: i64, tokens: i64) -> i64:
        waits = self.model.waits[index]
        if waits.token >= 0 and (tokens >> waits.token) & 1 and self.model.ops[index].pipe == TOKEN:
            self.found.append(index)
        return tokens & ~(waits.dst | waits.claimed | (waits.src if sought == _SOURCES else 0))
