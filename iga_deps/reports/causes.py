"""Finds whom a wait can be held up by, by walking backward from it along every path.

State: what is still looked for, which is a set of tokens, a distance, or some interlocks.
Join: none; a block is entered once with each state, nearest first.
Transfer: an instruction that is waited for is a cause. It ends the search for its part of the
state, and so does an earlier wait that has already retired that part.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.paths import ENTERS, LEAVES, STEPS_OVER, Paths
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.swsb import ALL, PIPES
from iga_deps.reports.timing import Model

_MOST_BLOCKS: Final = 200  # of one search; what lies further back has long finished
_IN_ORDER_REACH: Final = 32  # instructions, which take longer to issue than any pipe's latency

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
        """Each entry of the queue has the call site that its path came back from, or -1."""
        paths, blocks = self.paths, self.paths.graph.blocks
        first = blocks[paths.block_of[index]]
        reach: i64 = len(self.model.ops) * _MOST_BLOCKS  # time alone never retires a token
        if sought < PIPES or sought == _INTERLOCKS:
            reach = _IN_ORDER_REACH
        state = self._scan(max(first.start, index - reach), index, sought, state)
        left: int = reach - (index - first.start)
        if not state or left <= 0:
            return
        queue: list[tuple[int, int, int, int]] = [
            (2 * int(first.number) + idle, -1, int(state), left) for idle in (0, 1)
        ]
        seen: set[tuple[int, int, int]] = set()
        for node, site, wanted, left in queue:
            for arc in paths.backward[node]:
                is_elsewhere = arc.kind == LEAVES and site >= 0 and arc.target >> 1 != site
                if arc.kind == STEPS_OVER or is_elsewhere:
                    continue
                inner = (
                    (node >> 1) - 1 if arc.kind == ENTERS else -1 if arc.kind == LEAVES else site
                )
                if len(seen) == _MOST_BLOCKS:
                    return
                if (arc.target, inner, wanted) not in seen:
                    seen.add((arc.target, inner, wanted))
                    rest, size = wanted, 0
                    if arc.target < paths.first_exit:
                        block = blocks[arc.target >> 1]
                        size = min(int(block.end - block.start), left)
                        rest = self._scan(block.end - size, block.end, sought, wanted)
                    if rest and left > size:
                        queue.append((arc.target, inner, rest, left - size))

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
