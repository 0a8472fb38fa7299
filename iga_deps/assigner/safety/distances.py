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
from iga_deps.assigner.safety.pipes import in_pipe_byte
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import (
    ALL_POSITIONS,
    ALWAYS_DRAINS,
    ANY_KIND,
    DISPUTED,
    WAITS_BY_DRAIN,
    Access,
    Requirement,
)
from iga_deps.deps.depset import EMPTY, FLAGS, NO_LIMIT
from iga_deps.deps.ops import DISCARDS_READ, DUMMY_READ, WIDE
from iga_deps.isa.swsb import ALL, INT, PIPES
from iga_deps.kernel.flow.dataflow import Dataflow
from iga_deps.kernel.flow.regions import Exit

# In place of any distances: `A@1`, on the instruction itself. No need for `DISPUTED` is above 1.
DRAIN: Final = 2 << (8 * DISPUTED)
_RING: Final = 32  # a power of two, and more than any pipe's window
_NOTHING: Final = Access(EMPTY, EMPTY, 0)
_ANYTHING: Final = Access(ALL_POSITIONS, ALL_POSITIONS, ANY_KIND)

# A row of what is pending at distance 1 in each pipe, then one for distance 2, and so on.
State = list[Access]
_ROW: Final = PIPES + 1  # `DISPUTED` is the last
_IDLE_ROW: Final = [_NOTHING] * _ROW
_WORST: Final = [_ANYTHING] * _ROW


@final
class Distances:
    """What each instruction needs in the two runs of `fused_eu.py`, with a byte for each pipe."""

    def __init__(self, normal: vec[i64], fused: vec[i64]) -> None:
        self.normal: Final = normal
        self.fused: Final = fused


def find_distances(program: Program) -> Distances:
    normal = _needs(program, is_fused=False)
    if program.drops_masked:
        return Distances(normal, _needs(program, is_fused=True))
    return Distances(normal, vec[i64]([0] * len(normal)))


def _needs(program: Program, is_fused: bool) -> vec[i64]:
    search = _Search(program, is_fused)
    search.solve()
    return search.needs


def ring_index(pipe: i64, count: i64) -> i64:
    """Where a list with a ring for each pipe has the instruction that made this count."""
    return pipe * _RING + (count & (_RING - 1))


RING_SIZE: Final = _ROW * _RING


@final
class _Search(Dataflow):
    def __init__(self, program: Program, is_fused: bool) -> None:
        super().__init__(program.regions, program.constraints.most_visits)
        target = program.target
        self.needs: Final = vec[i64]([0] * len(program.requirements))
        self.program: Final = program
        self.is_fused: Final = is_fused
        pipes = [INT] if target.strategy.single else [*range(target.mode.pipes), DISPUTED]
        self.pipes: Final = vec[i64](pipes)
        windows = [*target.platform.windows.strict, 1]  # the last is for `DISPUTED`
        self.windows: Final = vec[i64](windows)
        # The positions below this are checked. On Xe-LP, flags and accumulators need no distance.
        self.limit: Final[i64] = FLAGS if target.strategy.single else NO_LIMIT
        self.states: Final[list[State | None]] = [None] * len(program.regions)
        # The walk at hand: the latest accesses of each pipe, and how many of them are pending.
        self.recent: Final = [_NOTHING] * RING_SIZE
        # Copies of their kinds and `DepSet` summaries, which rule out most conflicts much faster.
        self.kinds: Final = vec[i64]([0] * RING_SIZE)
        self.read: Final = self.kinds[:]
        self.written: Final = self.kinds[:]
        self.counts: Final = vec[i64]([0] * _ROW)
        self.pending: Final = vec[i64]([0] * _ROW)

    def load(self, number: i64, assumes_worst: bool) -> None:
        state = _WORST if assumes_worst else self.states[number]
        for pipe in self.pipes:
            self.counts[pipe] = _RING
            self.pending[pipe] = 0
            if state is None:
                continue
            for age in range(len(state) // _ROW):
                access = state[age * _ROW + pipe]
                self._put(ring_index(pipe, _RING - age), access)
                if access is not _NOTHING:
                    self.pending[pipe] = age + 1

    def join(self, edge: Exit) -> bool:
        depth: i64 = 0
        for pending in self.pending:
            depth = max(depth, pending)
        state = self.states[edge.target]
        if state is None:
            state = self.states[edge.target] = [_NOTHING] * (depth * _ROW)
        while len(state) < depth * _ROW:
            state += _IDLE_ROW
        grew = False
        for pipe in self.pipes:
            for age in range(self.pending[pipe]):
                access = self.recent[ring_index(pipe, self.counts[pipe] - age)]
                entry = age * _ROW + pipe
                if access is not _NOTHING and not _is_known(access, state, entry):
                    known = state[entry]
                    state[entry] = access if known is _NOTHING else known.union(access)
                    grew = True
        return grew

    def transfer(self, start: i64, end: i64) -> None:
        requirements = self.program.requirements
        for index in range(start, end):
            requirement = requirements[index]
            access: Access = requirement
            if not self.is_fused:
                self.needs[index] = self._check(requirement, True)
            else:
                if requirement.waits_with_channels_off():
                    self.needs[index] = self._check(requirement, requirement.is_never_dropped())
                if not requirement.no_mask:
                    access = _NOTHING  # it still counts in the distances
            if requirement.pipe >= 0:
                self._issue(access, requirement.pipe, requirement.is_counted)

    def _check(self, requirement: Requirement, retires: bool) -> i64:
        """The distances that it needs. With `retires`, its waits also serve later instructions."""
        kept = requirement.kept.swsb
        if kept.distance and retires:
            self._retire(kept_pipe(self.program.target, requirement), kept.distance)
        needs: i64 = 0
        for pipe in self.pipes:
            distance = self._nearest_conflict(requirement, pipe) if self.pending[pipe] else i64(0)
            needs |= in_pipe_byte(distance, pipe)
            if distance and retires:
                self.pending[pipe] = distance - 1
        if requirement.has(ALWAYS_DRAINS) or (needs and requirement.has(WAITS_BY_DRAIN)):
            # The normal run already asks for this drain, so the fused one does only for a hazard.
            needs = DRAIN if needs or not self.is_fused else 0
            if retires:
                self._retire(ALL, 1)
        return needs

    def _nearest_conflict(self, requirement: Requirement, pipe: i64) -> i64:
        """Its distance, or 0."""
        checks = requirement.checks
        touched, changed, awaits = checks.touched, checks.changed, checks.awaits
        if requirement.kind & DISCARDS_READ and not requirement.atomic:  # D5
            touched = changed
        kinds, read, written, count = self.kinds, self.read, self.written, self.counts[pipe]
        for age in range(self.pending[pipe]):
            entry = ring_index(pipe, count - age)
            if kinds[entry] & awaits:
                return age + 1
            may_conflict = (written[entry] & touched) | (read[entry] & changed)
            if may_conflict and self._conflicts(requirement, self.recent[entry], pipe):
                return age + 1
        return 0

    def _conflicts(self, requirement: Requirement, earlier: Access, pipe: i64) -> bool:
        checks, reads, writes = requirement.checks, earlier.reads, earlier.writes
        if writes.overlaps(checks.rewrites):
            return True
        if writes.overlaps(checks.exclusive) or reads.overlaps(checks.exclusive):
            return True
        if earlier.kind & DUMMY_READ and reads.overlaps(checks.overwrites):
            return True  # E4 counts a dummy only once it has finished
        if pipe == requirement.pipe and pipe != DISPUTED:
            # A pipe keeps its own order (D3), and holds back a read of a flag or acc (A1). But on
            # Xe-LP a write can overtake that of an instruction with a 64-bit operand.
            overtakes = (earlier.kind & WIDE) != 0 and not requirement.kind & WIDE
            return writes.overlaps(checks.reads, 0, FLAGS) or (
                overtakes and writes.overlaps(checks.writes, 0, FLAGS)
            )
        return (
            writes.overlaps(checks.reads, 0, self.limit)
            or writes.overlaps(checks.writes, 0, self.limit)
            or reads.overlaps(checks.writes, 0, self.limit)
        )

    def _retire(self, pipe: i64, distance: i64) -> None:
        for each in self.pipes:
            if each == pipe or pipe == ALL:
                self.pending[each] = min(self.pending[each], distance - 1)

    def _issue(self, access: Access, pipe: i64, is_counted: bool) -> None:
        pending = self.pending[pipe]
        if is_counted:
            self.counts[pipe] += 1
        latest = ring_index(pipe, self.counts[pipe])
        if not is_counted and pending:  # it shares the distance of the one before
            self._put(latest, self.recent[latest].union(access))
        elif pending or access is not _NOTHING:
            self._put(latest, access)
            self.pending[pipe] = min(pending + 1, self.windows[pipe])

    def _put(self, entry: i64, access: Access) -> None:
        self.recent[entry] = access
        self.kinds[entry] = access.kind
        self.read[entry], self.written[entry] = access.reads.summary, access.writes.summary


def _is_known(access: Access, state: State, entry: i64) -> bool:
    """Whether the state has it at this distance or a smaller one.

    Without the smaller ones, each further trip of a short loop would seem to add something.
    """
    while entry >= 0:
        if state[entry].covers(access):
            return True
        entry -= _ROW
    return False
