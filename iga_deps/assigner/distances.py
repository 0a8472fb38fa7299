"""Finds the distance that each node needs in each pipe, over all paths.

The state holds, for each pipe and distance, what may be pending there. Paths join by union, so
a producer counts at its smallest distance. A need is taken to be met at its node, which
retires everything older in that pipe; where the wait really goes is decided later.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.kept import kept_pipe
from iga_deps.assigner.nodes import (
    ANY_KIND,
    DISPUTED,
    EVERYTHING,
    MOST_VISITS,
    Access,
    Node,
    covers,
    merged,
)
from iga_deps.assigner.program import Program
from iga_deps.deps.depset import EMPTY, FLAGS, NO_LIMIT
from iga_deps.deps.ops import DUMMY_READ, EXECUTES, WIDE
from iga_deps.deps.regions import Region
from iga_deps.deps.worklist import Worklist
from iga_deps.isa.swsb import ALL, INT, PIPES

_RING: Final = 32  # more than any window
_NOTHING: Final = Access(EMPTY, EMPTY, 0)
_ANYTHING: Final = Access(EVERYTHING, EVERYTHING, ANY_KIND)
_DRAIN: Final = 1 << 8 * ALL

# What is pending at distance 1 in each pipe, then at distance 2, and so on.
State = list[Access]
_ROW: Final = PIPES + 1
_IDLE_ROW: Final = [_NOTHING] * _ROW
_WORST: Final = [_ANYTHING] * _ROW


def find_distances(program: Program) -> None:
    _Search(program, False).run()
    if program.fused:
        _Search(program, True).run()


@final
class _Search:
    """With `dropping`, only (W) producers count, and masked divergent code is dropped (F1)."""

    def __init__(self, program: Program, dropping: bool) -> None:
        target = program.target
        self.program: Final = program
        self.dropping: Final = dropping
        pipes = [INT] if target.strategy.single else [*range(target.mode.pipes), DISPUTED]
        self.pipes: Final = vec[i64](pipes)
        windows = [*target.platform.windows.strict, 1]
        self.windows: Final = vec[i64](windows)
        # On Xe-LP, flags and accumulators never ask for a distance.
        self.limit: Final[i64] = FLAGS if target.strategy.single else NO_LIMIT
        self.ring: Final = [_NOTHING] * ((PIPES + 1) * _RING)
        self.counts: Final = vec[i64]([0] * (PIPES + 1))
        self.pending: Final = vec[i64]([0] * (PIPES + 1))  # the largest distance still pending
        self.states: Final[list[State | None]] = [None] * len(program.regions)
        self.work: Final = Worklist(len(program.regions))

    def run(self) -> None:
        number = self.work.pop()
        while number >= 0:
            self._load(number)
            self._walk(self.program.regions[number])
            number = self.work.pop()

    def _walk(self, region: Region) -> None:
        nodes = self.program.nodes
        index = region.start
        for edge in region.exits:
            while index < edge.end:
                self._step(nodes[index])
                index += 1
            if self.work.visits[edge.target] < MOST_VISITS and self._join(edge.target):
                self.work.push(edge.target)
        while index < region.end:
            self._step(nodes[index])
            index += 1

    def _load(self, number: i64) -> None:
        state = _WORST if self.work.visits[number] == MOST_VISITS else self.states[number]
        for pipe in self.pipes:
            self.counts[pipe] = _RING
            self.pending[pipe] = 0
            if state is None:
                continue
            for back in range(len(state) // _ROW):
                access = state[back * _ROW + pipe]
                self.ring[pipe * _RING + (-back & _RING - 1)] = access
                if access is not _NOTHING:
                    self.pending[pipe] = back + 1

    def _join(self, number: i64) -> bool:
        depth: i64 = 0
        for pending in self.pending:
            depth = max(depth, pending)
        state = self.states[number]
        if state is None:
            state = self.states[number] = [_NOTHING] * (depth * _ROW)
        while len(state) < depth * _ROW:
            state += _IDLE_ROW
        grew = False
        for pipe in self.pipes:
            for back in range(self.pending[pipe]):
                access = self.ring[pipe * _RING + (self.counts[pipe] - back & _RING - 1)]
                slot = back * _ROW + pipe
                if access is not _NOTHING and not _is_known(access, state, slot):
                    known = state[slot]
                    state[slot] = access if known is _NOTHING else merged(known, access)
                    grew = True
        return grew

    def _step(self, node: Node) -> None:
        if not self.dropping:
            node.needs = self._check(node, True)
        elif node.may_run:
            node.firm_needs = self._check(node, node.holds)
        pipe = node.pipe
        if pipe >= 0:
            self._issue(node if node.no_mask or not self.dropping else _NOTHING, pipe, node.counts)

    def _check(self, node: Node, retires: bool) -> i64:
        if node.kept.distance and retires:
            self._retire(kept_pipe(self.program.target, node), node.kept.distance)
        needs: i64 = 0
        touched, changed = node.touched(), node.changed()
        awaits = node.awaits | (EXECUTES if node.awaits_pipes else 0)
        if node.overwrites.summary:
            awaits |= DUMMY_READ  # E4 counts a dummy only once it has retired
        ring = self.ring
        for pipe in self.pipes:
            count = self.counts[pipe]
            for back in range(self.pending[pipe]):
                earlier = ring[pipe * _RING + (count - back & _RING - 1)]
                possible = earlier.writes.summary & touched | earlier.reads.summary & changed
                if earlier.kind & awaits or (possible and self._conflicts(node, earlier, pipe)):
                    needs |= (back + 1) << 8 * pipe
                    if retires:
                        self.pending[pipe] = back
                    break
        if needs >= _DRAIN or (needs and node.drains) or node.forced:
            needs = _DRAIN if needs or not self.dropping else 0
            if retires:
                self._retire(ALL, 1)
        return needs

    def _conflicts(self, node: Node, earlier: Access, pipe: i64) -> bool:
        reads, writes = earlier.reads, earlier.writes
        if writes.overlaps(node.rewrites):
            return True
        if writes.overlaps(node.settles) or reads.overlaps(node.settles):
            return True
        if pipe == node.pipe and pipe != DISPUTED:
            # A pipe keeps its own order, and the hardware holds back a read of a flag or acc.
            overtakes = earlier.kind & WIDE != 0 and not node.kind & WIDE
            return writes.overlaps(node.check_reads, 0, FLAGS) or (
                overtakes and writes.overlaps(node.check_writes, 0, FLAGS)
            )
        limit = self.limit
        return (
            writes.overlaps(node.check_reads, 0, limit)
            or writes.overlaps(node.check_writes, 0, limit)
            or reads.overlaps(node.check_writes, 0, limit)
        )

    def _retire(self, pipe: i64, distance: i64) -> None:
        for each in self.pipes:
            if each == pipe or pipe == ALL:
                self.pending[each] = min(self.pending[each], distance - 1)

    def _issue(self, access: Access, pipe: i64, counts: bool) -> None:
        pending = self.pending[pipe]
        if counts:
            self.counts[pipe] += 1
        slot = pipe * _RING + (self.counts[pipe] & _RING - 1)
        if not counts and pending:  # it shares the distance of the one before
            self.ring[slot] = merged(self.ring[slot], access)
        elif pending or access is not _NOTHING:
            self.ring[slot] = access
            self.pending[pipe] = min(pending + 1, self.windows[pipe])


def _is_known(access: Access, state: State, slot: i64) -> bool:
    """At this distance or a smaller one. Otherwise each trip of a short loop would be news."""
    while slot >= 0:
        if covers(state[slot], access):
            return True
        slot -= _ROW
    return False
