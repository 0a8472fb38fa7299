"""Finds the dependencies between instructions, by walking from each write.

State: the bytes of one write that may still hold its value, as a mask of one chunk.
Join: union, so a block is entered again only with bytes that have not entered it.
Transfer: a sure write removes its bytes.

A walk forward meets the reads and writes that depend on the write. A walk backward meets the
reads that it has to follow, so no set of readers is ever kept. Backward branches are taken last,
which tells the carried edges from the others.

A run of n predicated writes has n * n edges. So a walk that has met enough other writes leaves
its bytes to one of them, at a place where that write's own walk goes on. Every edge that is lost
then follows from two that are kept.
"""

from heapq import heappop, heappush
from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.accesses import Access, Effect, accesses_by_chunk, collect
from iga_deps.deps.depset import POSITIONS, Collector, DepSet
from iga_deps.deps.paths import ENTERS, LEAVES, PLAIN, STEPS_OVER, Paths

READ_AFTER_WRITE: Final = 0
WRITE_AFTER_WRITE: Final = 1
WRITE_AFTER_READ: Final = 2
ORDER: Final = 3  # any of the three, on a position past the real ones

_FEW_WRITES: Final = 8  # no edge is left out on a chunk that has no more writes than this
_UNSURE_WRITES: Final = 3  # otherwise a walk ends at the third write that may not happen,
_RIVALS: Final = 16  # and after meeting this many writes, at the first join that one has passed
_RECENT: Final = 256  # how many of the walks through a join are searched for such a write
_ALL: Final = -1


@final
class Edges:
    """Columns, sorted by consumer, then producer, then kind."""

    def __init__(self) -> None:
        self.producers = vec[i64]()
        self.consumers = vec[i64]()
        self.kinds = vec[i64]()
        self.carried = vec[i64]()
        self.shared: Final[list[DepSet]] = []  # empty for an order

    def add(self, producer: i64, consumer: i64, kind: i64, carried: i64, shared: DepSet) -> None:
        self.producers = append(self.producers, producer)
        self.consumers = append(self.consumers, consumer)
        self.kinds = append(self.kinds, kind)
        self.carried = append(self.carried, carried)
        self.shared.append(shared)


def find_edges(paths: Paths, effects: list[Effect]) -> Edges:
    walker = _Walker(paths)
    for chunk, accesses in enumerate(accesses_by_chunk(effects, paths.block_of)):
        walker.follow(chunk, accesses)
    return walker.hits.merged(len(effects))


@final
class _Hits:
    """The parts of edges, one for each chunk and each visit, in the order of the chunks."""

    def __init__(self) -> None:
        self.consumers = vec[i64]()
        self.sources = vec[i64]()  # producer * 4 + kind
        self.places = vec[i64]()  # chunk * 2 + carried
        self.masks = vec[i64]()

    def add(self, producer: i64, consumer: i64, kind: i64, place: i64, mask: i64) -> None:
        self.consumers = append(self.consumers, consumer)
        self.sources = append(self.sources, 4 * producer + (ORDER if _is_order(place) else kind))
        self.places = append(self.places, place)
        self.masks = append(self.masks, mask)

    def merged(self, instructions: i64) -> Edges:
        consumers, sources = self.consumers, self.sources
        order = self.masks[:]
        for hit in range(len(order)):
            order[hit] = hit
        order = _sorted(_sorted(order, sources, 4 * instructions), consumers, instructions)
        edges, out = Edges(), Collector()
        carried: i64 = 1
        for turn in range(len(order)):
            hit = order[turn]
            carried &= self.places[hit]
            source, consumer = sources[hit], consumers[hit]
            if source & 3 != ORDER:
                collect(out, self.places[hit] >> 1, self.masks[hit])
            if turn + 1 < len(order):
                following = order[turn + 1]
                if sources[following] == source and consumers[following] == consumer:
                    continue
            if source & 3 != ORDER or not _is_connected(edges, source >> 2, consumer, carried):
                edges.add(source >> 2, consumer, source & 3, carried, out.take())
            carried = 1
        return edges


def _is_order(place: i64) -> bool:
    return place >> 1 >= POSITIONS >> 6


def _is_connected(edges: Edges, producer: i64, consumer: i64, carried: i64) -> bool:
    """Whether one of the last edges makes an order between these two needless."""
    edge: i64 = len(edges.kinds) - 1
    while edge >= 0 and edges.producers[edge] == producer and edges.consumers[edge] == consumer:
        if edges.carried[edge] <= carried:
            return True
        edge -= 1
    return carried == 1 and producer == consumer  # its trips cannot be swapped anyway


def _sorted(items: vec[i64], keys: vec[i64], limit: i64) -> vec[i64]:
    """A stable counting sort by `keys[item]`, each of which is below `limit`."""
    starts = vec[i64]([0] * (limit + 1))
    for key in keys:
        starts[key + 1] += 1
    for key in range(limit):
        starts[key + 1] += starts[key]
    result = items[:]
    for item in items:
        key = keys[item]
        result[starts[key]] = item
        starts[key] += 1
    return result


@final
@mypyc_attr(acyclic=True)
class _Passage:
    """An earlier walk through a join, and the one before it."""

    def __init__(self, write: Access, mask: i64, carried: i64, before: "_Passage | None") -> None:
        self.write: Final = write
        self.mask: Final = mask
        self.carried: Final = carried
        self.before: Final = before


@final
class _Walker:
    """A *state* is `2 * node`, plus 1 where the walk may not leave a subroutine: it has entered
    that itself, or no call is under way.
    """

    def __init__(self, paths: Paths) -> None:
        self.paths: Final = paths
        self.hits: Final = _Hits()
        self.states: Final = 2 * paths.count
        # For the chunk at hand: its accesses, those of each block, and what survives a call.
        self.chunk: i64 = 0
        self.accesses: list[Access] = []
        self.starts: Final = vec[i64]([0] * paths.count)
        self.ends: Final = vec[i64]([0] * paths.count)
        self.survivors = vec[i64]()
        self.is_crowded = False
        # For the direction at hand.
        self.step: i64 = 1
        self.arcs = paths.forward
        self.arrivals = paths.backward
        self.passages: list[_Passage | None] = []
        # For the walk at hand.
        self.number: i64 = 0
        self.write = Access(0, 0)
        self.carried: i64 = 0
        self.rivals: i64 = 0
        self.unsure: i64 = 0
        self.queue: Final[list[int]] = []
        self.queued: Final = vec[i64]([0] * (2 * self.states))
        self.entered: Final = vec[i64]([0] * self.states)
        self.entered_by: Final = vec[i64]([0] * self.states)

    def follow(self, chunk: i64, accesses: list[Access]) -> None:
        writes: list[int] = [n for n, access in enumerate(accesses) if access.writes]
        if not writes:
            return
        self.chunk, self.accesses = chunk, accesses
        self.is_crowded = len(writes) > _FEW_WRITES
        for place, access in enumerate(accesses):
            if self.ends[access.block] == 0:
                self.starts[access.block] = place
            self.ends[access.block] = place + 1
        if self.paths.count > self.paths.first_exit:
            self._find_survivors()
        # The writes that a walk will meet go first, so that it can leave its bytes to them.
        self._turn(1)
        for write in reversed(writes):
            self._walk(write)
        self._turn(-1)
        for write in writes:
            self._walk(write)
        for access in accesses:
            self.starts[access.block] = self.ends[access.block] = 0

    def _turn(self, step: i64) -> None:
        paths = self.paths
        self.step = step
        self.arcs = paths.forward if step > 0 else paths.backward
        self.arrivals = paths.backward if step > 0 else paths.forward
        self.passages = [None] * (self.states if self.is_crowded else 0)

    def _find_survivors(self) -> None:
        """By node, the bytes that some path from there to the subroutine's exit does not kill."""
        paths = self.paths
        survivors = self.survivors = vec[i64]([0] * paths.count)
        stack: list[int] = list(range(paths.first_exit, paths.count))
        while stack:
            node: i64 = stack.pop()
            mask: i64 = _ALL
            if node < paths.first_exit:
                mask = 0
                for arc in paths.forward[node]:
                    if arc.kind == PLAIN:
                        mask |= survivors[arc.target]
                    elif arc.kind == STEPS_OVER:
                        mask |= survivors[arc.target] & survivors[arc.callee]
                for place in range(self.starts[node >> 1], self.ends[node >> 1]):
                    mask &= ~self.accesses[place].kills
            if mask != survivors[node]:
                survivors[node] = mask
                for arc in paths.backward[node]:
                    if not paths.is_outside_calls(arc.target):
                        stack.append(arc.target)

    def _walk(self, place: i64) -> None:
        write = self.write = self.accesses[place]
        self.number += 1
        self.carried = self.rivals = self.unsure = 0
        mask = self._scan(write.block, place + self.step, write.writes)
        for node in range(2 * write.block, 2 * write.block + (2 if mask else 0)):
            self._spread(2 * node + i64(self.step > 0 and self.paths.is_outside_calls(node)), mask)
        while self.queue:
            turn: i64 = heappop(self.queue)
            mask, self.queued[turn] = self.queued[turn], 0
            self.carried = i64(turn >= self.states)
            self._enter(self._rank(turn - self.carried * self.states), mask)

    def _rank(self, state: i64) -> i64:
        """Where a state stands in the queue, which follows the text. It is its own inverse."""
        return state if self.step > 0 else self.states - 1 - state

    def _enter(self, state: i64, mask: i64) -> None:
        if self.entered_by[state] != self.number:
            self.entered_by[state], self.entered[state] = self.number, 0
        mask &= ~self.entered[state]
        self.entered[state] |= mask
        if mask and self.is_crowded and len(self.arrivals[state >> 1]) > 1:
            mask = self._pass_join(state, mask)
        block = state >> 2
        if mask and state >> 1 < self.paths.first_exit and self.ends[block]:
            first = self.starts[block] if self.step > 0 else self.ends[block] - 1
            mask = self._scan(block, first, mask)
        if mask:
            self._spread(state, mask)

    def _pass_join(self, state: i64, mask: i64) -> i64:
        """The bytes that no write that this walk has met takes through the join."""
        last = passage = self.passages[state]
        for _ in range(_RECENT if self.rivals >= _RIVALS else 0):
            if passage is None or not mask:
                break
            is_met = passage.write.met_by == self.number and passage.write is not self.write
            if is_met and passage.carried <= self.carried:
                mask &= ~passage.mask
            passage = passage.before
        if mask:
            self.passages[state] = _Passage(self.write, mask, self.carried, last)
        return mask

    def _spread(self, state: i64, mask: i64) -> None:
        inside = state & 1
        for arc in self.arcs[state >> 1]:
            passing = mask & self.survivors[arc.callee] if arc.kind == STEPS_OVER else mask
            if not passing or (inside and arc.kind == LEAVES):
                continue
            target = 2 * arc.target + (1 if arc.kind == ENTERS else inside)
            if self.paths.is_outside_calls(arc.target):
                if self.step < 0 and inside:
                    continue  # it only falls into the subroutine, and so never returns from it
                target |= i64(self.step > 0)
            turn = self._rank(target)
            if self.carried or arc.is_back:
                turn += self.states
            if not self.queued[turn]:
                heappush(self.queue, turn)
            self.queued[turn] |= passing

    def _scan(self, block: i64, place: i64, mask: i64) -> i64:
        """Goes through a block's accesses from `place` on, and gives the bytes that are left."""
        start, end = self.starts[block], self.ends[block]
        index, where = self.write.index, 2 * self.chunk + self.carried
        while mask and start <= place < end:
            access = self.accesses[place]
            read, written = mask & access.reads, mask & (access.writes | access.rewrites)
            if self.step < 0:
                if read:
                    self.hits.add(access.index, index, WRITE_AFTER_READ, where, read)
            else:
                if read:
                    self.hits.add(index, access.index, READ_AFTER_WRITE, where, read)
                if written:
                    self.hits.add(index, access.index, WRITE_AFTER_WRITE, where, written)
            if mask & access.writes:
                mask = self._pass_write(access, mask)
            place += self.step
        return mask

    def _pass_write(self, access: Access, mask: i64) -> i64:
        if access.met_by != self.number:
            access.met_by = self.number
            self.rivals += 1
        mask &= ~access.kills
        if mask & access.writes and self.is_crowded:
            self.unsure += 1
            if self.unsure >= _UNSURE_WRITES:
                return mask & ~access.writes
        return mask
