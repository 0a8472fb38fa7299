"""Finds a place for each wait of one node: its own field, an earlier one, or a sync.

A wait may move up as far as its producer. Each place has a price from the clock, and a sync
has one too; the cheapest arrangement wins.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.assigner.board import Board
from iga_deps.assigner.carriers import NO_FIT, Carriers
from iga_deps.assigner.clock import Clock
from iga_deps.assigner.nodes import Node
from iga_deps.isa.swsb import ALL, DST, MAX_DISTANCE, MAX_TOKENS, NO_PIPE, SRC, UNUSED
from iga_deps.isa.syncs import sync_count

REACH: Final = 48  # how many nodes up a wait looks for room
PRICELESS: Final = 1 << 40


@final
class Wait:
    """For a stamp in a pipe, or for a token. Reused from node to node."""

    def __init__(self) -> None:
        self.pipe: i64 = NO_PIPE
        self.stamp: i64 = 0
        self.use: i64 = UNUSED
        self.token: i64 = 0
        self.firm = False  # its carrier must not be dropped (F1)
        self.earliest: i64 = 0  # the first node that may carry it
        self.ready: i64 = 0


@final
class Change:
    """A node's waits as they were before one more was added, and when the new one passes."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.in_sync = False
        self.ready: i64 = 0
        self.pipe: i64 = NO_PIPE
        self.distance: i64 = 0
        self.use: i64 = UNUSED
        self.token: i64 = 0
        self.src: i64 = 0
        self.dst: i64 = 0

    def record(self, node: Node, in_sync: bool) -> None:
        self.node = node
        self.in_sync = in_sync
        self.pipe = node.sync_pipe if in_sync else node.wait_pipe
        self.distance = node.sync_distance if in_sync else node.distance
        self.use, self.token = node.use, node.token
        self.src, self.dst = node.sync_src, node.sync_dst

    def undo(self) -> None:
        node = self.node
        if self.in_sync:
            node.sync_pipe, node.sync_distance = self.pipe, self.distance
            node.sync_src, node.sync_dst = self.src, self.dst
        else:
            node.wait_pipe, node.distance = self.pipe, self.distance
            node.use, node.token = self.use, self.token


@final
class Packer:
    def __init__(self, clock: Clock, carriers: Carriers, normal: Board, fused: Board) -> None:
        self.clock: Final = clock
        self.nodes: Final = clock.nodes
        self.carriers: Final = carriers
        self.normal: Final = normal
        self.fused: Final = fused
        self.waits: Final[list[Wait]] = []
        self.count: i64 = 0
        self.changes: Final[list[Change]] = []
        self.changed: i64 = 0
        self.last_sync: i64 = -1  # the latest node of the region with a sync before it

    def new_wait(self, firm: bool, earliest: i64, ready: i64) -> Wait:
        """Add a wait for the node at hand. They are kept in order, the last to pass first."""
        waits = self.waits
        if self.count == len(waits):
            waits.append(Wait())
        place = self.count
        self.count += 1
        wait = waits[place]
        while place > 0 and waits[place - 1].ready < ready:
            waits[place] = waits[place - 1]
            place -= 1
        waits[place] = wait
        wait.pipe, wait.use = NO_PIPE, UNUSED
        wait.firm, wait.earliest, wait.ready = firm, earliest, ready
        return wait

    def pack(self, node: Node, price: i64) -> None:
        """Place every wait. `changes` then says where. `price` is that of one sync."""
        self.changed = 0
        best = self._arrange(node, 0, price)
        choice: i64 = 0
        latest: i64 = 0
        for arrangement in range(1, 4):
            if best == 0 or (arrangement > 1 and best <= price):
                break
            if arrangement & 1 and self.count == 1:
                continue
            self._undo(0)
            cost = self._arrange(node, arrangement, price)
            latest = arrangement
            if cost < best:
                best, choice = cost, arrangement
        if choice != latest:
            self._undo(0)
            self._arrange(node, choice, price)

    def _arrange(self, node: Node, arrangement: i64, price: i64) -> i64:
        """Bit 0: distances get the first pick. Bit 1: the node gets a sync."""
        distances_first = arrangement & 1 != 0
        total: i64 = 0
        for turn in range(2 if distances_first else 1):
            for index in range(self.count):
                wait = self.waits[index]
                if distances_first and (wait.pipe != NO_PIPE) != (turn == 0):
                    continue
                if arrangement & 2 or node.has_sync():
                    total += self._place_with_sync(node, wait, price)
                else:
                    total += self._place(node, wait, price - total)
                if total >= PRICELESS and not arrangement & 2:
                    return PRICELESS * MAX_TOKENS * MAX_TOKENS
        return total

    def _place(self, node: Node, wait: Wait, budget: i64) -> i64:
        """In the node's field or an earlier one. The cost, or `PRICELESS` if there is no room."""
        mark = self.changed
        here = self._try_field(node, wait, True)
        if here == 0:
            return 0
        self._undo(mark)
        above = self._move_up(node, wait, min(here - 1, budget))
        if above < PRICELESS or here >= PRICELESS:
            return above
        return self._try_field(node, wait, True)

    def _place_with_sync(self, node: Node, wait: Wait, price: i64) -> i64:
        mark = self.changed
        here = self._try_field(node, wait, True)
        if here == 0:
            return 0
        self._undo(mark)
        before = self._sync_count(node)
        in_sync = self._try_sync(node, wait, 2)
        added = self._sync_count(node) - before
        cost = in_sync + added * price
        if cost == 0 or (before == 0 and here >= PRICELESS):
            return cost
        self._undo(mark)
        limit = min(here, in_sync if before == 0 else cost)
        above = self._move_up(node, wait, limit - 1)
        if above < PRICELESS:
            return above
        if here <= limit:
            return self._try_field(node, wait, True)
        self._try_sync(node, wait, 2)
        return cost

    def _move_up(self, node: Node, wait: Wait, budget: i64) -> i64:
        mark = self.changed
        lowest = max(wait.earliest, node.index - REACH)
        index = node.index - 1
        best: i64 = -1
        best_in_sync = False
        cost: i64 = PRICELESS
        while index >= lowest and cost > 0:
            carrier = self.nodes[index]
            if self.clock.cost(carrier, wait.ready) > budget:
                break
            if wait.pipe != NO_PIPE and self.clock.count_at(carrier, wait.pipe) < wait.stamp:
                break
            for in_sync in range(1 if carrier.has_sync() else 0, -1, -1):
                offer = self._try(carrier, wait, in_sync == 1)
                self._undo(mark)
                if offer <= budget:
                    best, best_in_sync, cost, budget = index, in_sync == 1, offer, offer - 1
            index -= 1
        if best < 0 and wait.pipe == NO_PIPE and wait.earliest <= self.last_sync < lowest:
            if self._try(self.nodes[self.last_sync], wait, True) <= budget:
                best, best_in_sync = self.last_sync, True
            self._undo(mark)
        return PRICELESS if best < 0 else self._try(self.nodes[best], wait, best_in_sync)

    def _try(self, carrier: Node, wait: Wait, in_sync: bool) -> i64:
        if in_sync:
            return self._try_sync(carrier, wait, self._sync_count(carrier))
        return self._try_field(carrier, wait, False)

    def _try_field(self, carrier: Node, wait: Wait, is_own: bool) -> i64:
        """Add `wait` to a field. The cost, or `PRICELESS` if it does not fit."""
        if carrier.closed:
            return PRICELESS
        if wait.firm and not carrier.holds and (carrier.leaves or not is_own):
            return PRICELESS
        if wait.pipe == NO_PIPE:
            if not self._has_token_room(carrier, wait):
                return PRICELESS
            pipe, distance = carrier.wait_pipe, carrier.distance
            use: i64 = DST if carrier.use == DST else wait.use
            token = wait.token
        else:
            if carrier.fixed.distance:
                return PRICELESS
            pipe, distance = self._widened(carrier, carrier.wait_pipe, carrier.distance, wait)
            use, token = carrier.use, carrier.token
        spelled = self.carriers.spell(carrier, pipe, use)
        if spelled == NO_FIT and use == SRC and self._may_await_result(carrier, token):
            use = DST
            spelled = self.carriers.spell(carrier, pipe, use)
        if spelled == NO_FIT or (carrier.fixed.distance and spelled != carrier.fixed.pipe):
            return PRICELESS
        change = self._record(carrier, False)
        carrier.firm_use = carrier.firm_use or (wait.firm and wait.pipe == NO_PIPE)
        if spelled == ALL:
            pipe = ALL
        if pipe != carrier.wait_pipe or distance != carrier.distance:
            change.ready = self.clock.distance_ready(carrier, pipe, distance)
        if use != carrier.use or token != carrier.token:
            change.ready = max(change.ready, self.clock.token_ready(use, token))
        carrier.wait_pipe, carrier.distance, carrier.use, carrier.token = pipe, distance, use, token
        return self.clock.cost(carrier, change.ready)

    def _may_await_result(self, carrier: Node, token: i64) -> bool:
        """Whether a `.src` may become a `.dst`, whose time the clock has to know for sure."""
        return carrier.fixed.use == UNUSED and 0 <= self.clock.setter[token] < carrier.index

    def _has_token_room(self, carrier: Node, wait: Wait) -> bool:
        """The token half is empty, or the new wait does all that the old one did."""
        if carrier.use == UNUSED:
            return True
        if carrier.fixed.use != UNUSED or (carrier.use != SRC and carrier.use != DST):
            return False
        old = carrier.token
        if old == wait.token:
            return True
        if carrier.use == DST or self.clock.setter[old] >= carrier.index:
            return False
        if carrier.firm_use and not self.fused.freed_by[old] >> wait.token & 1:
            return False
        return self.normal.freed_by[old] >> wait.token & 1 != 0

    def _widened(self, carrier: Node, pipe: i64, distance: i64, wait: Wait) -> tuple[i64, i64]:
        """One distance that covers both what `carrier` has and `wait`."""
        wanted: i64 = 1
        if wait.pipe != ALL:
            wanted = min(self.clock.count_at(carrier, wait.pipe) - wait.stamp + 1, MAX_DISTANCE)
        if pipe == NO_PIPE:
            return wait.pipe, wanted
        return pipe if pipe == wait.pipe else ALL, min(distance, wanted)

    def _sync_count(self, node: Node) -> i64:
        pipe = self.carriers.sync_pipe(node.sync_pipe)
        return sync_count(self.carriers.sync, pipe, node.sync_src, node.sync_dst)

    def _try_sync(self, carrier: Node, wait: Wait, most: i64) -> i64:
        """Add `wait` to the syncs before `carrier`, if `most` of them can hold it."""
        change = self._record(carrier, True)
        if wait.pipe != NO_PIPE:
            pipe, distance = self._widened(carrier, carrier.sync_pipe, carrier.sync_distance, wait)
            carrier.sync_pipe, carrier.sync_distance = pipe, distance
            change.ready = self.clock.distance_ready(carrier, pipe, distance) + 1
        else:
            change.ready = self._add_token(carrier, wait) + 1
        if self._sync_count(carrier) > most:
            return PRICELESS
        return self.clock.cost(carrier, change.ready)

    def _add_token(self, carrier: Node, wait: Wait) -> i64:
        bit: i64 = 1 << wait.token
        result_at = self.clock.token_ready(DST, wait.token)
        # A result that is there anyway joins the `.dst` list, which may save a second sync.
        if wait.use == DST or (carrier.sync_dst and result_at < carrier.issue):
            carrier.sync_dst |= bit
            carrier.sync_src &= ~bit
            return result_at
        carrier.sync_src |= bit & ~carrier.sync_dst
        return wait.ready

    def _record(self, node: Node, in_sync: bool) -> Change:
        if self.changed == len(self.changes):
            self.changes.append(Change(node))
        change = self.changes[self.changed]
        self.changed += 1
        change.record(node, in_sync)
        change.ready = 0
        return change

    def _undo(self, mark: i64) -> None:
        while self.changed > mark:
            self.changed -= 1
            self.changes[self.changed].undo()
