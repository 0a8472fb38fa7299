"""Follows each write of one chunk of the registers along the thread's paths.

State: the bytes of the write that may still hold its value, as a mask.
Join: union, so a block is entered again only with bytes that have not entered it.
Transfer: a sure write removes its bytes.

A walk forward meets the reads and writes that depend on the write. A walk backward meets the
reads that it has to follow, so no set of readers is ever kept. Backward branches are taken last,
which tells the carried edges from the others.

A run of n predicated writes has n * n edges. So in a *crowded* chunk a walk leaves its bytes to
another write that it has met, at the first place where that one's own walk goes on. Every edge
that is lost then follows from two that are kept.
"""

from bisect import bisect_right
from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from iga_deps.deps.accesses import Access, Effect, accesses_by_chunk
from iga_deps.deps.edges import READ_AFTER_WRITE, WRITE_AFTER_READ, WRITE_AFTER_WRITE, Edges, Hits
from iga_deps.deps.paths import BACK, ENTERS, KIND, LEAVES, STEPS_OVER, TARGET_SHIFT, Paths
from iga_deps.kernel.flow.worklist import Heap

CROWDED: Final = 400  # steps, if the walk of each write passed every access and every block
_RECENT: Final = 64  # how many of the walks through a join are searched for a write that was met
_ALL: Final[i64] = -1
_NONE: Final[i64] = -1


def find_edges(paths: Paths, effects: list[Effect], within_blocks: bool = False) -> Edges:
    """With `within_blocks`, only the edges that lead down within one block, which is faster."""
    hits = Hits()
    walker = _Walker(paths, hits, within_blocks)
    for chunk, accesses in enumerate(accesses_by_chunk(effects, paths.block_of)):
        if accesses:
            walker.follow(chunk, accesses)
    return hits.merged(len(effects))


@final
class _Walker:
    """A *state* is `2 * node`, plus 1 where the walk may not leave a subroutine: it has entered
    that itself, or no call is under way.
    """

    def __init__(self, paths: Paths, hits: Hits, within_blocks: bool) -> None:
        states = 2 * paths.count
        self.paths: Final = paths
        self.hits: Final = hits
        self.within_blocks: Final = within_blocks
        self.states: Final = states
        # For the chunk at hand: its accesses, those of each block, and what survives a call.
        self.chunk: i64 = 0
        self.accesses: list[Access] = []
        self.starts: Final = vec[i64]([0] * paths.count)
        self.ends: Final = vec[i64]([0] * paths.count)
        self.survivors = vec[i64]()
        self.is_crowded = False
        # For the direction at hand. A passage through a join is four numbers: the write, its
        # bytes, whether they were carried, and where the passage before it is.
        self.step: i64 = 1
        self.ways = paths.forward
        self.arrivals = paths.backward
        self.first_walk: i64 = 0
        self.passages = vec[i64]()
        self.last_passage: Final = vec[i64]([_NONE] * states)
        # For the walk at hand.
        self.number: i64 = 0
        self.write: i64 = 0
        self.carried: i64 = 0
        self.has_met_write = False
        self.queue: Final = Heap(2 * states)
        self.queued: Final = vec[i64]([0] * (2 * states))
        self.entered: Final = vec[i64]([0] * states)
        self.entered_by: Final = vec[i64]([0] * states)

    def follow(self, chunk: i64, accesses: list[Access]) -> None:
        writes = vec[i64]()
        for place, access in enumerate(accesses):
            if access.writes:
                writes = append(writes, place)
            if self.ends[access.block] == 0:
                self.starts[access.block] = place
            self.ends[access.block] = place + 1
        self.chunk, self.accesses = chunk, accesses
        self.is_crowded = len(writes) * (len(accesses) + len(self.paths.graph.blocks)) > CROWDED
        if self.paths.has_calls and len(writes) and not self.within_blocks:
            self._find_survivors()
        # The writes that a walk will meet go first, so that it can leave its bytes to them.
        self._turn(1)
        for number in range(len(writes) - 1, -1, -1):
            self._walk(writes[number])
        self._turn(-1)
        for write in self._callees_first(writes):
            self._walk(write)
        for access in accesses:
            self.starts[access.block] = self.ends[access.block] = 0

    def _callees_first(self, writes: vec[i64]) -> vec[i64]:
        """The writes of each subroutine in their order, but the last subroutine first."""
        callees, ordered = self.paths.callees, vec[i64]()
        end = len(writes)
        while end:
            count = bisect_right(callees, 2 * self.accesses[writes[end - 1]].block)
            entry: i64 = callees[count - 1] if count else 0
            start = end - 1
            while start and 2 * self.accesses[writes[start - 1]].block >= entry:
                start -= 1
            for number in range(start, end):
                ordered = append(ordered, writes[number])
            end = start
        return ordered

    def _turn(self, step: i64) -> None:
        paths = self.paths
        self.step, self.first_walk, self.passages = step, self.number + 1, vec[i64]()
        for access in self.accesses:
            access.handed_to = _NONE
        self.ways = paths.forward if step > 0 else paths.backward
        self.arrivals = paths.backward if step > 0 else paths.forward

    def _find_survivors(self) -> None:
        """By node, the bytes that some path from there to the subroutine's exit does not stop."""
        paths = self.paths
        forward, backward = paths.forward, paths.backward
        survivors = self.survivors = vec[i64]([0] * paths.count)
        stack: list[int] = list(range(paths.first_exit, paths.count))
        while stack:
            node: i64 = stack.pop()
            mask: i64 = _ALL
            if node < paths.first_exit:
                mask = 0
                for number in range(forward.starts[node], forward.starts[node + 1]):
                    arc = forward.arcs[number]
                    if arc & KIND != ENTERS:
                        mask |= survivors[arc >> TARGET_SHIFT] & self._passing(node, arc)
                for place in range(self.starts[node >> 1], self.ends[node >> 1]):
                    mask &= ~self._stops(self.accesses[place])
            if mask != survivors[node]:
                survivors[node] = mask
                for number in range(backward.starts[node], backward.starts[node + 1]):
                    if not paths.is_outside_calls(backward.arcs[number] >> TARGET_SHIFT):
                        stack.append(backward.arcs[number] >> TARGET_SHIFT)

    def _stops(self, access: Access) -> i64:
        """The bytes that a walk does not follow past an access."""
        return access.writes if self.is_crowded else access.kills

    def _passing(self, node: i64, arc: i64) -> i64:
        """The bytes that can get along an arc."""
        if arc & KIND != STEPS_OVER:
            return _ALL
        return self.survivors[self.paths.stepped_over(node, arc >> TARGET_SHIFT)]

    def _walk(self, place: i64) -> None:
        write = self.accesses[place]
        self.number += 1
        self.write, self.carried, self.has_met_write = place, 0, False
        mask = self._scan(write.block, place + self.step, write.writes)
        if not mask or self.within_blocks:
            return
        for node in range(2 * write.block, 2 * write.block + 2):
            self._spread(2 * node + i64(self.step > 0 and self.paths.is_outside_calls(node)), mask)
        queue, queued, states = self.queue, self.queued, self.states
        while queue.size:
            turn = queue.pop()
            mask, queued[turn] = queued[turn], 0
            self.carried = i64(turn >= states)
            self._enter(self._rank(turn - self.carried * states), mask)

    def _rank(self, state: i64) -> i64:
        """Where a state stands in the queue, which follows the text. It is its own inverse."""
        return state if self.step > 0 else self.states - 1 - state

    def _enter(self, state: i64, mask: i64) -> None:
        earlier = self.entered_by[state]
        if earlier == self.number:
            mask &= ~self.entered[state]
            self.entered[state] |= mask
        else:
            self.entered_by[state], self.entered[state] = self.number, mask
        node, block = state >> 1, state >> 2
        if self.is_crowded and self.arrivals.starts[node + 1] - self.arrivals.starts[node] > 1:
            if earlier < self.first_walk:
                self.last_passage[state] = _NONE
            mask = self._pass_join(state, mask)
        if node < self.paths.first_exit and self.ends[block]:
            first = self.starts[block] if self.step > 0 else self.ends[block] - 1
            mask = self._scan(block, first, mask)
        if mask:
            self._spread(state, mask)

    def _pass_join(self, state: i64, mask: i64) -> i64:
        """The bytes that no write that this walk has met answers for from the join on."""
        passages, rest = self.passages, mask
        last = passage = self.last_passage[state]
        for _turn in range(_RECENT * i64(self.has_met_write)):
            if passage == _NONE or not rest:
                break
            write = passages[passage]
            if rest & passages[passage + 1] and passages[passage + 2] <= self.carried:
                if write != self.write and self._leads_to(self.accesses[write]):
                    rest &= ~passages[passage + 1]
                    self.accesses[self.write].handed_to = write
            passage = passages[passage + 3]
        if mask:
            self.last_passage[state] = len(passages)
            passages = append(append(passages, self.write), mask)
            self.passages = append(append(passages, self.carried), last)
        return rest

    def _leads_to(self, write: Access) -> bool:
        """Whether edges join it to the walk's write. Those to an heir may be carried."""
        return write.met_by == self.number or (
            self.carried != 0 and write.reached_by == self.number
        )

    def _spread(self, state: i64, mask: i64) -> None:
        ways, queued, node = self.ways, self.queued, state >> 1
        for number in range(ways.starts[node], ways.starts[node + 1]):
            arc = ways.arcs[number]
            target, passing = 2 * (arc >> TARGET_SHIFT) + (state & 1), mask
            if self.paths.has_calls:
                if arc & KIND == LEAVES and state & 1:
                    return  # these come last, and there is one for each call site
                if arc & KIND == STEPS_OVER and self.step < 0 and self.is_crowded:
                    self._meet_writes(arc >> TARGET_SHIFT >> 1)
                target, passing = self._across_calls(state, arc), mask & self._passing(node, arc)
            if target != _NONE and self.entered_by[target] == self.number:
                passing &= ~self.entered[target]
            if passing and target != _NONE:
                turn = self._rank(target) + self.states * (self.carried | i64(arc & KIND == BACK))
                if not queued[turn]:
                    self.queue.push(turn)
                queued[turn] |= passing

    def _meet_writes(self, block: i64) -> None:
        """Those before a call lead to this walk's write, if need be through the callee's."""
        for place in range(max(self.starts[block], self.ends[block] - _RECENT), self.ends[block]):
            self.accesses[place].met_by, self.has_met_write = self.number, True

    def _across_calls(self, state: i64, arc: i64) -> i64:
        """The state that an arc leads to, or `_NONE` if no path with matching returns takes it."""
        node, stays_inside = arc >> TARGET_SHIFT, state & 1
        if not self.paths.is_outside_calls(node):
            return 2 * node + (stays_inside | i64(arc & KIND == ENTERS))
        if self.step > 0:
            return 2 * node + 1
        if stays_inside:  # this code falls into the subroutine, without a call
            return _NONE
        return 2 * node

    def _scan(self, block: i64, place: i64, mask: i64) -> i64:
        """Goes through a block's accesses from `place` on, and gives the bytes that are left."""
        start, end = self.starts[block], self.ends[block]
        index, chunk, carried = self.accesses[self.write].index, self.chunk, self.carried
        while mask and start <= place < end:
            access = self.accesses[place]
            read, written = mask & access.reads, mask & (access.writes | access.rewrites)
            if self.step < 0:
                if read:
                    self.hits.add(access.index, index, WRITE_AFTER_READ, chunk, carried, read)
            else:
                if read:
                    self.hits.add(index, access.index, READ_AFTER_WRITE, chunk, carried, read)
                if written:
                    self.hits.add(index, access.index, WRITE_AFTER_WRITE, chunk, carried, written)
            if mask & access.writes:
                access.met_by, self.has_met_write = self.number, True
                if access.handed_to != _NONE:
                    self.accesses[access.handed_to].reached_by = self.number
                mask &= ~self._stops(access)
            place += self.step
        return mask
