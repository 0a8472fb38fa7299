"""Finds the edges, by following each write along the thread's paths, one chunk at a time.

State: the bytes of the write that may still hold its value, as a mask.
Join: union, so a block is entered again only with bytes that have not entered it yet.
Transfer: a write that surely overwrites removes its bytes.

A *walk* forward from a write meets the reads and writes that depend on it. A walk backward meets
the reads that it has to follow, so no set of readers is ever kept. Backward branches are taken
last, which tells the carried edges from the others.

A run of n predicated writes has n * n edges, since none of them ends the others. So in a *busy*
chunk, one with many writes and accesses, two shortcuts keep the edges linear:

- A walk ends at any write, even a predicated one.
- If it comes to a join through which the walk of a write that it has met has already gone, it
  *hands over* its bytes to that write, and does not follow them any further.

Every edge that is left out then follows from two that are kept.
"""

from bisect import bisect_right
from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from iga_deps.deps.ordering.accesses import NO_ACCESS, Access, Effect, accesses_by_chunk
from iga_deps.deps.ordering.edges import (
    READ_AFTER_WRITE,
    WRITE_AFTER_READ,
    WRITE_AFTER_WRITE,
    Edges,
    Hits,
)
from iga_deps.deps.ordering.paths import (
    BACK,
    ENTERS,
    LEAVES,
    STEPS_OVER,
    Paths,
    arc_kind,
    arc_target,
)
from iga_deps.kernel.flow.graph import active_node, block_of_node, idle_node
from iga_deps.kernel.flow.worklist import Heap

# A chunk is busy if its walks would take more steps, were each to pass every access and block.
_MOST_STEPS: Final = 400
_MOST_SEARCHED: Final = 64  # of the earlier walks through a join, for one to hand over to
_FORWARD: Final = 1
_BACKWARD: Final = -1
_ALL_BYTES: Final[i64] = -1
_NONE: Final[i64] = -1


def find_edges(paths: Paths, effects: list[Effect], within_blocks: bool = False) -> Edges:
    """With `within_blocks`, only the edges that lead down within one block, which is faster."""
    hits = Hits()
    walker = _Walker(paths, hits, within_blocks)
    for chunk, accesses in enumerate(accesses_by_chunk(effects, paths.block_of)):
        if accesses:
            walker.follow(chunk, accesses)
    return hits.merged(len(effects))


# A *state* is a node together with whether the walk is *confined* there. A confined walk may not
# leave through a subroutine's exit: it has entered that subroutine itself, or no call is under way.


def _state(node: i64, is_confined: bool) -> i64:
    return 2 * node + i64(is_confined)


def _node_of(state: i64) -> i64:
    return state >> 1


def _is_confined(state: i64) -> bool:
    return state & 1 != 0


@final
class _JoinVisits:
    """The walks that have gone through each join, as linked lists with the latest first."""

    def __init__(self, states: i64) -> None:
        self.latest: Final = vec[i64]([_NONE] * states)
        self.writes = vec[i64]()  # for each visit: whose walk it was,
        self.masks = vec[i64]()  # with which bytes,
        self.carried = vec[i64]()  # whether it had taken a backward branch,
        self.earlier = vec[i64]()  # and the visit to the same join before it

    def add(self, state: i64, write: i64, mask: i64, carried: i64) -> None:
        self.earlier = append(self.earlier, self.latest[state])
        self.latest[state] = len(self.writes)
        self.writes = append(self.writes, write)
        self.masks = append(self.masks, mask)
        self.carried = append(self.carried, carried)

    def clear(self) -> None:
        """`latest` is left stale, and the walker resets each entry when it first comes there."""
        self.writes, self.masks = vec[i64](), vec[i64]()
        self.carried, self.earlier = vec[i64](), vec[i64]()


@final
class _Walker:
    """An access is known by its *place* in the list of its chunk."""

    def __init__(self, paths: Paths, hits: Hits, within_blocks: bool) -> None:
        states = 2 * paths.count
        self.paths: Final = paths
        self.hits: Final = hits
        self.within_blocks: Final = within_blocks
        self.states: Final = states
        # For the chunk at hand. The accesses of a block are those from its start up to its end.
        self.chunk: i64 = 0
        self.accesses: list[Access] = []
        self.starts: Final = vec[i64]([0] * paths.count)
        self.ends: Final = vec[i64]([0] * paths.count)
        self.survivors = vec[i64]()
        self.is_busy = False
        # For the direction at hand.
        self.direction: i64 = _FORWARD
        self.arcs_out = paths.forward
        self.arcs_in = paths.backward
        self.first_walk: i64 = 0
        self.visits: Final = _JoinVisits(states)
        # For the walk at hand.
        self.walk: i64 = 0  # its number
        self.write: i64 = 0  # the place of the write that it follows
        self.carried: i64 = 0  # 1 once it has to take backward branches to get any further
        self.has_met_write = False
        # The queue holds the rank of each state to enter, plus `states` if the way is carried.
        self.queue: Final = Heap(2 * states)
        self.queued: Final = vec[i64]([0] * (2 * states))  # the bytes for each item of the queue
        # For each state, the last walk that entered it, and with which bytes.
        self.entered_by: Final = vec[i64]([0] * states)
        self.entered: Final = vec[i64]([0] * states)

    def follow(self, chunk: i64, accesses: list[Access]) -> None:
        """Find all the hits in one chunk."""
        writes = vec[i64]()
        for place, access in enumerate(accesses):
            if access.writes:
                writes = append(writes, place)
            if self.ends[access.block] == 0:
                self.starts[access.block] = place
            self.ends[access.block] = place + 1
        self.chunk, self.accesses = chunk, accesses
        self.is_busy = len(writes) * (len(accesses) + len(self.paths.graph.blocks)) > _MOST_STEPS
        if self.paths.has_calls and len(writes) and not self.within_blocks:
            self._find_survivors()
        # The writes that a walk will meet go first, so that it can hand over to them.
        self._turn(_FORWARD)
        for number in range(len(writes) - 1, -1, -1):
            self._walk(writes[number])
        self._turn(_BACKWARD)
        for write in self._callees_first(writes):
            self._walk(write)
        for access in accesses:
            self.starts[access.block] = self.ends[access.block] = 0

    def _callees_first(self, writes: vec[i64]) -> vec[i64]:
        """The writes of each subroutine in their order, but the last subroutine first."""
        callees, ordered = self.paths.callees, vec[i64]()
        end = len(writes)
        while end:
            count = bisect_right(callees, self.accesses[writes[end - 1]].block)
            entry: i64 = callees[count - 1] if count else 0
            start = end - 1
            while start and self.accesses[writes[start - 1]].block >= entry:
                start -= 1
            for number in range(start, end):
                ordered = append(ordered, writes[number])
            end = start
        return ordered

    def _turn(self, direction: i64) -> None:
        paths = self.paths
        self.direction, self.first_walk = direction, self.walk + 1
        self.visits.clear()
        for access in self.accesses:
            access.handed_to = NO_ACCESS
        self.arcs_out = paths.forward if direction == _FORWARD else paths.backward
        self.arcs_in = paths.backward if direction == _FORWARD else paths.forward

    def _find_survivors(self) -> None:
        """For each node of a subroutine, the bytes that get from there to its exit on some path.

        At its first node, those are the bytes with which a walk can step over a call of it.
        """
        paths, backward = self.paths, self.paths.backward
        survivors = self.survivors = vec[i64]([0] * paths.count)
        stack: list[int] = list(range(paths.first_exit, paths.count))
        while stack:
            node: i64 = stack.pop()
            mask = self._surviving(node) if node < paths.first_exit else _ALL_BYTES
            if mask != survivors[node]:
                survivors[node] = mask
                for number in range(backward.starts[node], backward.starts[node + 1]):
                    source = arc_target(backward.arcs[number])
                    if not paths.is_outside_calls(source):
                        stack.append(source)

    def _surviving(self, node: i64) -> i64:
        forward, block = self.paths.forward, block_of_node(node)
        mask: i64 = 0
        for number in range(forward.starts[node], forward.starts[node + 1]):
            arc = forward.arcs[number]
            if arc_kind(arc) != ENTERS:
                mask |= self.survivors[arc_target(arc)] & self._passing(node, arc)
        for place in range(self.starts[block], self.ends[block]):
            mask &= ~self._stops(self.accesses[place])
        return mask

    def _stops(self, access: Access) -> i64:
        """The bytes that a walk does not follow past an access."""
        return access.writes if self.is_busy else access.kills

    def _passing(self, node: i64, arc: i64) -> i64:
        """The bytes that can get along an arc."""
        if arc_kind(arc) != STEPS_OVER:
            return _ALL_BYTES
        return self.survivors[self.paths.stepped_over(node, arc_target(arc))]

    def _walk(self, place: i64) -> None:
        write = self.accesses[place]
        self.walk += 1
        self.write, self.carried, self.has_met_write = place, 0, False
        mask = self._scan(write.block, place + self.direction, write.writes)
        if not mask or self.within_blocks:
            return
        self._leave_first_block(active_node(write.block), mask)
        self._leave_first_block(idle_node(write.block), mask)
        queue, queued, states = self.queue, self.queued, self.states
        while queue.size:
            item = queue.pop()
            mask, queued[item] = queued[item], 0
            self.carried = i64(item >= states)
            self._enter(self._rank(item - self.carried * states), mask)

    def _leave_first_block(self, node: i64, mask: i64) -> None:
        is_confined = self.direction == _FORWARD and self.paths.is_outside_calls(node)
        self._spread(_state(node, is_confined), mask)

    def _rank(self, state: i64) -> i64:
        """The queue takes states in the walk's direction. This function is its own inverse."""
        return state if self.direction == _FORWARD else self.states - 1 - state

    def _enter(self, state: i64, mask: i64) -> None:
        last_walk = self.entered_by[state]
        if last_walk == self.walk:
            mask &= ~self.entered[state]
            self.entered[state] |= mask
        else:
            self.entered_by[state], self.entered[state] = self.walk, mask
        node = _node_of(state)
        if self.is_busy and self.arcs_in.count_from(node) > 1:
            if last_walk < self.first_walk:
                self.visits.latest[state] = _NONE
            mask = self._pass_join(state, mask)
        block = block_of_node(node)
        if node < self.paths.first_exit and self.ends[block]:
            first = self.starts[block] if self.direction == _FORWARD else self.ends[block] - 1
            mask = self._scan(block, first, mask)
        if mask:
            self._spread(state, mask)

    def _pass_join(self, state: i64, mask: i64) -> i64:
        """Hand over what can be handed over, and give the bytes that this walk has to go on with.

        If this walk has met another write, there is an edge to that write. If that write's own walk
        has taken some bytes through this join, there are edges from it to all that lies beyond.
        """
        visits, rest = self.visits, mask
        visit = visits.latest[state] if self.has_met_write else _NONE
        searched: i64 = 0
        while visit != _NONE and rest and searched < _MOST_SEARCHED:
            write = visits.writes[visit]
            if rest & visits.masks[visit] and visits.carried[visit] <= self.carried:
                if write != self.write and self._leads_to(self.accesses[write]):
                    rest &= ~visits.masks[visit]
                    self.accesses[self.write].handed_to = write
            visit = visits.earlier[visit]
            searched += 1
        if mask:
            visits.add(state, self.write, mask, self.carried)
        return rest

    def _leads_to(self, write: Access) -> bool:
        """Whether a chain of edges joins it to this walk's write.

        The chain may go through a write that has handed over to it. Such a chain may be carried, so
        it serves only a walk that is carried itself.
        """
        return write.met_by == self.walk or (self.carried != 0 and write.reached_by == self.walk)

    def _spread(self, state: i64, mask: i64) -> None:
        """Queue the states that come next."""
        arcs_out, node = self.arcs_out, _node_of(state)
        for number in range(arcs_out.starts[node], arcs_out.starts[node + 1]):
            arc = arcs_out.arcs[number]
            kind = arc_kind(arc)
            if not self.paths.has_calls:
                self._queue(_state(arc_target(arc), _is_confined(state)), kind, mask)
                continue
            if kind == LEAVES and _is_confined(state):
                return  # these come last, and there is one for each call site
            if kind == STEPS_OVER and self.direction == _BACKWARD and self.is_busy:
                self._meet_writes_before_call(block_of_node(arc_target(arc)))
            target = self._across_calls(state, arc)
            if target != _NONE:
                self._queue(target, kind, mask & self._passing(node, arc))

    def _queue(self, state: i64, kind: i64, mask: i64) -> None:
        if self.entered_by[state] == self.walk:
            mask &= ~self.entered[state]
        if mask:
            item = self._rank(state)
            if self.carried or kind == BACK:
                item += self.states
            if not self.queued[item]:
                self.queue.push(item)
            self.queued[item] |= mask

    def _meet_writes_before_call(self, block: i64) -> None:
        """Edges lead from those to this walk's write, either directly or through the callee."""
        end = self.ends[block]
        for place in range(max(self.starts[block], end - _MOST_SEARCHED), end):
            self.accesses[place].met_by, self.has_met_write = self.walk, True

    def _across_calls(self, state: i64, arc: i64) -> i64:
        """The state that an arc leads to, or `_NONE` if no path with matching returns takes it."""
        node, is_confined = arc_target(arc), _is_confined(state)
        if not self.paths.is_outside_calls(node):
            return _state(node, is_confined or arc_kind(arc) == ENTERS)
        if self.direction == _FORWARD:
            return _state(node, True)
        if is_confined:  # the walk came in through a return, but this code falls in without a call
            return _NONE
        return _state(node, False)

    def _scan(self, block: i64, place: i64, mask: i64) -> i64:
        """Go through a block's accesses from `place` on, and give the bytes that are left."""
        start, end = self.starts[block], self.ends[block]
        index, chunk, carried = self.accesses[self.write].index, self.chunk, self.carried
        while mask and start <= place < end:
            access = self.accesses[place]
            read, written = mask & access.reads, mask & (access.writes | access.rewrites)
            if self.direction == _BACKWARD:
                if read:
                    self.hits.add(access.index, index, WRITE_AFTER_READ, chunk, carried, read)
            else:
                if read:
                    self.hits.add(index, access.index, READ_AFTER_WRITE, chunk, carried, read)
                if written:
                    self.hits.add(index, access.index, WRITE_AFTER_WRITE, chunk, carried, written)
            if mask & access.writes:
                access.met_by, self.has_met_write = self.walk, True
                if access.handed_to != NO_ACCESS:
                    self.accesses[access.handed_to].reached_by = self.walk
                mask &= ~self._stops(access)
            place += self.direction
        return mask
