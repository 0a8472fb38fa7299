"""Estimates how urgent each instruction is, so that placement knows which delays are free.

An instruction's *tail* is the longest chain of latencies from its issue to the end of the text,
read straight down: its priority in a list scheduler. Only the quality of the result depends on it.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.safety.distances import DRAIN, RING_SIZE, Distances, ring_index
from iga_deps.assigner.safety.pipes import pipe_byte
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import ALL_POSITIONS, Requirement
from iga_deps.deps.depset import POSITIONS, ROW_POSITIONS, DepSet, row_number
from iga_deps.deps.ops import CACHE_SEND, DUMMY_READ
from iga_deps.isa.swsb import MAX_DISTANCE, PIPES
from iga_deps.kernel.flow.loops import find_loops, innermost_loops
from iga_deps.timing.interlocks import INTERLOCKS, lowest_interlock
from iga_deps.timing.latency import UNITS, Latencies, Timing

_NEVER: Final = -1_000_000  # the tail of an instruction that does not exist
_NO_TAILS: Final = vec[i64]([_NEVER] * (POSITIONS // ROW_POSITIONS))


@final
class Estimates:
    def __init__(self, program: Program, distances: Distances) -> None:
        latencies = Latencies(program.target.platform.latency)
        requirements = program.requirements
        loops = find_loops(program.graph)
        self.branch_cycles: Final = latencies.branch
        self.loop_count: Final[i64] = len(loops)
        self.loops: Final = innermost_loops(loops, len(requirements))
        self.timings: Final = [
            latencies.timing(each.op, each.continues_chain) for each in requirements
        ]
        self.token_count: Final[i64] = sum([each.takes_token for each in requirements])
        search = _TailSearch(_first_consumers(requirements, distances), len(program.dummy_rows) > 0)
        self._measure(requirements, search)
        self.tails: Final = search.tails
        self.overwriter_tails: Final = search.overwriter_tails

    def _measure(self, requirements: list[Requirement], search: "_TailSearch") -> None:
        for index in range(len(requirements) - 2, -1, -1):
            search.measure(requirements[index], self.timings[index])
            loop = self.loops[index]
            if loop is not None and loop.start == index and loop.is_innermost:
                # A second trip shows the urgency of what the next trip uses, such as a prefetch.
                search.tail += self.branch_cycles
                for again in range(loop.end - 1, index - 1, -1):
                    search.measure(requirements[again], self.timings[again])


def _first_consumers(requirements: list[Requirement], distances: Distances) -> vec[i64]:
    """The first instruction that waits for each in-order one, reading straight down, or -1."""
    consumers = vec[i64]([-1] * len(requirements))
    recent = vec[i64]([-1] * RING_SIZE)
    counts = vec[i64]([0] * PIPES)
    for requirement in requirements:
        needs = distances.normal[requirement.index]
        for pipe in range(i64(PIPES) if needs else i64(0)):
            distance = i64(1) if needs & DRAIN else min(pipe_byte(needs, pipe), i64(MAX_DISTANCE))
            if distance:
                producer = recent[ring_index(pipe, counts[pipe] - distance + 1)]
                if producer >= 0 and consumers[producer] < 0:
                    consumers[producer] = requirement.index
        own_pipe = requirement.op.pipe
        if own_pipe >= 0:
            counts[own_pipe] += i64(requirement.is_counted)
            recent[ring_index(own_pipe, counts[own_pipe])] = requirement.index
    return consumers


@final
class _TailSearch:
    """Goes through the instructions from the last to the first."""

    def __init__(self, consumers: vec[i64], has_dummies: bool) -> None:
        self.consumers: Final = consumers
        self.tails: Final = vec[i64]([0] * len(consumers))
        self.tail: i64 = -1  # of the instruction below
        # These hold the tail of the nearest later instruction that does something.
        self.touching: Final = _NO_TAILS[:]  # reads or writes each row of positions
        self.writing: Final = _NO_TAILS[:]  # writes it
        self.interlocked: Final = _NO_TAILS[:INTERLOCKS]  # reads each flag, `acc` or `a0`
        self.in_unit: Final = vec[i64]([0] * UNITS)  # uses each unit
        self.draining: i64 = _NEVER  # waits for everything
        # For each dummy of the author's, the tail of the next instruction that relies on it (E4).
        self.has_dummies: Final = has_dummies
        self.overwriting: Final = _NO_TAILS[:] if has_dummies else _NO_TAILS
        self.overwriter_tails: Final[dict[int, int]] = {}

    def measure(self, requirement: Requirement, timing: Timing) -> None:
        tail = self.tail + 1
        if requirement.takes_token:
            tail = max(tail, self._through_token(requirement, timing))
        if timing.interlocks_written:
            tail = max(tail, self._through_interlocks(timing))
        consumer = self.consumers[requirement.index]
        if consumer >= 0:
            tail = max(tail, self.tails[consumer] + timing.until_dst)
        if timing.unit >= 0:
            tail = self.in_unit[timing.unit] = max(tail, self.in_unit[timing.unit] + timing.busy)
        self.tail = self.tails[requirement.index] = tail
        self._note_accesses(requirement, timing, tail)
        if self.has_dummies:
            self._note_overwriter(requirement, tail)

    def _through_token(self, requirement: Requirement, timing: Timing) -> i64:
        after_result = _longest(requirement.writes, self.touching)
        if requirement.writes:
            after_result = max(after_result, self.draining)
        after_sources = _longest(requirement.reads, self.writing)
        return max(after_result + timing.until_dst, after_sources + timing.until_src)

    def _through_interlocks(self, timing: Timing) -> i64:
        tail: i64 = _NEVER
        rest = timing.interlocks_written
        while rest:
            interlock = lowest_interlock(rest)
            rest &= rest - 1
            tail = max(tail, self.interlocked[interlock] + timing.until_written(interlock))
        return tail

    def _note_accesses(self, requirement: Requirement, timing: Timing, tail: i64) -> None:
        checks, touching, writing = requirement.checks, self.touching, self.writing
        if checks.exclusive is ALL_POSITIONS:
            self.draining = tail
        for row in checks.reads.rows:
            touching[row_number(row)] = tail
        for row in checks.writes.rows:
            touching[row_number(row)] = writing[row_number(row)] = tail
        rest = timing.interlocks_read
        while rest:
            self.interlocked[lowest_interlock(rest)] = tail
            rest &= rest - 1

    def _note_overwriter(self, requirement: Requirement, tail: i64) -> None:
        """Dummies are nearly always for a send to a cache, so another such send needs none."""
        if requirement.kind & DUMMY_READ:
            overwriter = _longest(requirement.reads, self.overwriting)
            self.overwriter_tails[requirement.index] = max(overwriter, self.draining)
        elif not requirement.kind & CACHE_SEND:
            for row in requirement.checks.writes.rows:
                self.overwriting[row_number(row)] = tail


def _longest(positions: DepSet, tails: vec[i64]) -> i64:
    longest: i64 = _NEVER
    for row in positions.rows:
        if row_number(row) < len(tails):  # the registers that stand for orders lie beyond
            longest = max(longest, tails[row_number(row)])
    return longest
