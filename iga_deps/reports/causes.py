"""Finds whom a wait can be held up by, by walking backward from it along every path.

State: what is still looked for, which is a set of tokens, a distance, or some interlocks.
Join: none; a block is entered once with each state, nearest first.
Transfer: an instruction that is waited for is a cause. It ends the search for its part of the
state, and so does an earlier wait that has already retired that part.
"""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from iga_deps.deps.paths import ENTERS, KIND, LEAVES, STEPS_OVER, TARGET_SHIFT, Paths
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.swsb import ALL, PIPES
from iga_deps.reports.timing import Model

_MOST_BLOCKS: Final = 200  # of one search; what lies further back has long finished
_IN_ORDER_REACH: Final = 32  # instructions, which take longer to issue than any pipe's latency
_FOREVER: Final = 1 << 40  # time alone never retires a token
_NO_SITE: Final = -1

# What a search looks for, besides a distance in the pipe of that number.
_RESULTS: Final = PIPES
_SOURCES: Final = PIPES + 1
_INTERLOCKS: Final = PIPES + 2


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
        """Breadth first. An entry of the queue is a node that has been passed, the call site that
        its path came back from, the state, and how many more instructions are within reach.
        """
        paths, blocks = self.paths, self.paths.graph.blocks
        first = blocks[paths.block_of[index]]
        reach: i64 = _IN_ORDER_REACH if sought < PIPES or sought == _INTERLOCKS else _FOREVER
        state = self._scan(max(first.start, index - reach), index, sought, state)
        reach -= index - first.start
        if not state or reach <= 0:
            return
        queue: list[tuple[i64, i64, i64, i64]] = [(2 * first.number, _NO_SITE, state, reach)]
        queue.append((2 * first.number + 1, _NO_SITE, state, reach))
        seen: set[tuple[i64, i64, i64]] = set()
        for node, site, state, reach in queue:
            for arc in self._arcs_back(node, site):
                earlier, kind = arc >> TARGET_SHIFT, arc & KIND
                inside = (node >> 1) - 1 if kind == ENTERS else _NO_SITE if kind == LEAVES else site
                key = (earlier, inside, state)
                if kind == STEPS_OVER or key in seen:
                    continue
                if len(seen) == _MOST_BLOCKS:
                    return
                seen.add(key)
                block = blocks[
                    min(earlier >> 1, len(blocks) - 1)
                ]  # an exit is as empty as the last
                size = min(block.end - block.start, reach)
                rest = self._scan(block.end - size, block.end, sought, state)
                if rest and reach > size:
                    queue.append((earlier, inside, rest, reach - size))

    def _arcs_back(self, node: i64, site: i64) -> vec[i64]:
        """A path that came back from a call leaves the subroutine through that call alone."""
        backward, arcs = self.paths.backward, vec[i64]()
        start = backward.starts[node]
        for number in range(start, min(backward.starts[node + 1], start + _MOST_BLOCKS)):
            if backward.arcs[number] & KIND == LEAVES and site != _NO_SITE:
                if self.paths.graph.blocks[site].callee == node >> 1:
                    idle = i64(not self.paths.graph.reached(2 * site))
                    return append(arcs, 2 * site + idle << TARGET_SHIFT | LEAVES)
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
        if waits.token >= 0 and tokens >> waits.token & 1 and self.model.ops[index].pipe == TOKEN:
            self.found.append(index)
        return tokens & ~(waits.dst | waits.claimed | (waits.src if sought == _SOURCES else 0))
