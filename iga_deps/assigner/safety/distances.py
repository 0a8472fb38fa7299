"""Finds the distance that each instruction needs in each pipe, over all paths.

State: for each pipe and distance, the accesses that may be pending there. Join: union, so a
producer counts at its smallest distance. Transfer: an instruction waits for the nearest access
that it conflicts with, which retires all older ones of that pipe, and becomes pending itself.
Where the wait really goes is decided later.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.safety.kept import kept_pipe
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import (
    ANY_KIND,
    DISPUTED,
    EVERYTHING,
    Access,
    Requirement,
)
from iga_deps.deps.depset import EMPTY, FLAGS, NO_LIMIT
from iga_deps.deps.ops import DISCARDS_READ, DUMMY_READ, EXECUTES, WIDE
from iga_deps.isa.swsb import ALL, INT, PIPES
from iga_deps.kernel.flow.dataflow import Dataflow
from iga_deps.kernel.flow.regions import Exit

DRAIN: Final = 2 << 8 * DISPUTED  # among the needs: `A@1`, on the instruction itself
_RING: Final = 32  # more than any window
_NOTHING: Final = Access(EMPTY, EMPTY, 0)
_ANYTHING: Final = Access(EVERYTHING, EVERYTHING, ANY_KIND)

# What is pending at distance 1 in each pipe, then at distance 2, and so on.
State = list[Access]
_ROW: Final = PIPES + 1
_IDLE_ROW: Final = [_NOTHING] * _ROW
_WORST: Final = [_ANYTHING] * _ROW


@final
class Distances:
    """What each instruction needs, a byte for each pipe: normally, and with fused EUs (F1)."""

    def __init__(self, normal: vec[i64], fused: vec[i64]) -> None:
        self.normal: Final = normal
        self.fused: Final = fused


def need_of(needs: i64, pipe: i64) -> i64:
    return needs >> 8 * pipe & 0xFF


def find_distances(program: Program) -> Distances:
    normal, fused = _Search(program, False), _Search(program, True)
    normal.solve()
    if program.drops_masked:
        fused.solve()
    return Distances(normal.needs, fused.needs)


@final
class _Search(Dataflow):
    """With `dropping`, only (W) producers count, and masked divergent code is dropped (F1)."""

    def __init__(self, program: Program, dropping: bool) -> None:
        super().__init__(program.regions, program.constraints.most_visits)
        target = program.target
        self.needs: Final = vec[i64]([0] * len(program.requirements))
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

    def transfer(self, start: i64, end: i64) -> None:
        requirements = self.program.requirements
        for index in range(start, end):
            self._step(requirements[index])

    def load(self, number: i64, assumes_worst: bool) -> None:
        state = _WORST if assumes_worst else self.states[number]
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

    def join(self, edge: Exit) -> bool:
        number = edge.target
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
                    state[slot] = access if known is _NOTHING else known.union(access)
                    grew = True
        return grew

    def _step(self, requirement: Requirement) -> None:
        if not self.dropping:
            self.needs[requirement.index] = self._check(requirement, True)
        elif requirement.may_run:
            self.needs[requirement.index] = self._check(requirement, requirement.never_dropped)
        pipe = requirement.pipe
        if pipe >= 0:
            access = requirement if requirement.no_mask or not self.dropping else _NOTHING
            self._issue(access, pipe, requirement.is_counted)

    def _check(self, requirement: Requirement, retires: bool) -> i64:
        if requirement.kept.distance and retires:
            self._retire(kept_pipe(self.program.target, requirement), requirement.kept.distance)
        needs: i64 = 0
        touched, changed = requirement.touched(), requirement.changed()
        awaits = requirement.awaits | (EXECUTES if requirement.awaits_pipes else 0)
        if requirement.kind & DISCARDS_READ and not requirement.atomic:  # D5
            touched = changed
        ring = self.ring
        for pipe in self.pipes:
            count = self.counts[pipe]
            for back in range(self.pending[pipe]):
                earlier = ring[pipe * _RING + (count - back & _RING - 1)]
                possible = earlier.writes.summary & touched | earlier.reads.summary & changed
                if earlier.kind & awaits or (
                    possible and self._conflicts(requirement, earlier, pipe)
                ):
                    needs |= (back + 1) << 8 * pipe
                    if retires:
                        self.pending[pipe] = back
                    break
        if (needs and requirement.drains) or requirement.has_drain:
            needs = DRAIN if needs or not self.dropping else 0
            if retires:
                self._retire(ALL, 1)
        return needs

    def _conflicts(self, requirement: Requirement, earlier: Access, pipe: i64) -> bool:
        reads, writes = earlier.reads, earlier.writes
        if writes.overlaps(requirement.rewrites):
            return True
        if writes.overlaps(requirement.exclusive) or reads.overlaps(requirement.exclusive):
            return True
        if earlier.kind & DUMMY_READ and reads.overlaps(requirement.overwrites):
            return True  # E4 counts a dummy only once it has retired
        if pipe == requirement.pipe and pipe != DISPUTED:
            # A pipe keeps its own order, and the hardware holds back a read of a flag or acc.
            overtakes = earlier.kind & WIDE != 0 and not requirement.kind & WIDE
            return writes.overlaps(requirement.check_reads, 0, FLAGS) or (
                overtakes and writes.overlaps(requirement.check_writes, 0, FLAGS)
            )
        limit = self.limit
        return (
            writes.overlaps(requirement.check_reads, 0, limit)
            or writes.overlaps(requirement.check_writes, 0, limit)
            or reads.overlaps(requirement.check_writes, 0, limit)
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
            self.ring[slot] = self.ring[slot].union(access)
        elif pending or access is not _NOTHING:
            self.ring[slot] = access
            self.pending[pipe] = min(pending + 1, self.windows[pipe])


def _is_known(access: Access, state: State, slot: i64) -> bool:
    """At this distance or a smaller one. Otherwise each trip of a short loop would be news."""
    while slot >= 0:
        if state[slot].covers(access):
            return True
        slot -= _ROW
    return False
