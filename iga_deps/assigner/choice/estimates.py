"""Estimates how urgent each instruction is, so that placement knows which delays are free.

An instruction's *tail* is the longest chain of latencies from its issue to the end of the text,
read straight down: its priority in a list scheduler. A delay costs nothing while issue plus tail
stays below that of some earlier instruction. Only the quality of the result depends on these.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.safety.distances import DRAIN, Distances, need_of
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import EVERYTHING, Requirement
from iga_deps.deps.depset import POSITIONS, DepSet
from iga_deps.deps.ops import CACHE_SEND, DUMMY_READ
from iga_deps.isa.swsb import MAX_DISTANCE, PIPES
from iga_deps.kernel.flow.loops import find_loops, innermost_loops
from iga_deps.timing.latency import INTERLOCKS, UNITS, Latencies, Timing, lowest_interlock

_RING: Final = 32
_NEAREST: Final = 0x0101010101  # as needs: distance 1 in every pipe
_NEVER: Final = -1_000_000
_NO_TAILS: Final = vec[i64]([_NEVER] * (POSITIONS // 32))


@final
class Estimates:
    def __init__(self, program: Program, distances: Distances) -> None:
        latencies = Latencies(program.target.platform.latency)
        requirements = program.requirements
        self.branch_cycles: Final = latencies.branch
        loops = find_loops(program.graph)
        self.loop_count: Final[i64] = len(loops)
        self.loops: Final = innermost_loops(loops, len(requirements))
        self.timings: Final = [
            latencies.timing(each.op, each.continues_chain) for each in requirements
        ]
        self.token_count: Final[i64] = sum([each.takes_token for each in requirements])
        self.tails: Final = vec[i64]([0] * len(requirements))
        # For a dummy read, the tail of the next instruction that overwrites its register (E4).
        self.overwriter_tails: Final[dict[int, int]] = {}
        self._overwriting: Final = _NO_TAILS[: len(_NO_TAILS) * i64(len(program.dummy_rows) > 0)]
        self._measure(requirements, _Tails(self.tails, _first_consumers(requirements, distances)))

    def _measure(self, requirements: list[Requirement], tails: "_Tails") -> None:
        for index in range(len(requirements) - 2, -1, -1):
            self._measure_one(requirements[index], tails)
            loop = self.loops[index]
            if loop is not None and loop.start == index and loop.is_innermost:
                # A second trip shows the urgency of what the next trip uses, such as a prefetch.
                tails.tail += self.branch_cycles
                for again in range(loop.end - 1, index - 1, -1):
                    self._measure_one(requirements[again], tails)

    def _measure_one(self, requirement: Requirement, tails: "_Tails") -> None:
        tails.measure(requirement, self.timings[requirement.index])
        if len(self._overwriting):
            self._note_overwriter(requirement, tails)

    def _note_overwriter(self, requirement: Requirement, tails: "_Tails") -> None:
        """Dummies are nearly always for a send to a cache, whose own class overtakes nothing."""
        if requirement.kind & DUMMY_READ:
            overwriter = _longest(requirement.reads, self._overwriting)
            self.overwriter_tails[requirement.index] = max(overwriter, tails.draining)
        elif not requirement.kind & CACHE_SEND:
            for row in requirement.check_writes.rows:
                self._overwriting[row >> 32] = tails.tail


def _first_consumers(requirements: list[Requirement], distances: Distances) -> vec[i64]:
    """The first instruction that waits for each in-order one, reading straight down, or -1."""
    consumers = vec[i64]([-1] * len(requirements))
    recent = vec[i64]([-1] * (PIPES * _RING))
    counts = vec[i64]([0] * PIPES)
    for requirement in requirements:
        needs = distances.normal[requirement.index]
        needs = i64(_NEAREST) if needs & DRAIN else needs & 255 * _NEAREST
        pipe: i64 = 0
        while needs:
            distance = min(need_of(needs, 0), MAX_DISTANCE)
            if distance:
                producer = recent[pipe * _RING + (counts[pipe] - distance + 1 & _RING - 1)]
                if producer >= 0 and consumers[producer] < 0:
                    consumers[producer] = requirement.index
            needs >>= 8
            pipe += 1
        own = requirement.op.pipe
        if own >= 0:
            counts[own] += i64(requirement.is_counted)
            recent[own * _RING + (counts[own] & _RING - 1)] = requirement.index
    return consumers


@final
class _Tails:
    """Goes through the instructions from the last to the first."""

    def __init__(self, tails: vec[i64], consumers: vec[i64]) -> None:
        self.tails: Final = tails
        self.consumers: Final = consumers
        self.tail: i64 = -1
        # The tail of the nearest later instruction that touches or writes each row of positions,
        # that reads each interlock, that uses each unit, and that waits for everything.
        self.touching: Final = _NO_TAILS[:]
        self.writing: Final = _NO_TAILS[:]
        self.interlocked: Final = _NO_TAILS[:INTERLOCKS]
        self.in_unit: Final = vec[i64]([0] * UNITS)
        self.draining: i64 = _NEVER

    def measure(self, requirement: Requirement, timing: Timing) -> None:
        tail = self.tail + 1
        if requirement.takes_token:
            tail = max(tail, self._after_token(requirement, timing))
        if timing.interlocks_written:
            tail = max(tail, self._after_interlocks(timing))
        consumer = self.consumers[requirement.index]
        if consumer >= 0:
            tail = max(tail, self.tails[consumer] + timing.until_dst)
        if timing.unit >= 0:
            tail = self.in_unit[timing.unit] = max(tail, self.in_unit[timing.unit] + timing.busy)
        self.tail = self.tails[requirement.index] = tail
        self._note_accesses(requirement, timing, tail)

    def _note_accesses(self, requirement: Requirement, timing: Timing, tail: i64) -> None:
        if requirement.exclusive is EVERYTHING:
            self.draining = tail
        touching, writing = self.touching, self.writing
        for row in requirement.check_reads.rows:
            touching[row >> 32] = tail
        for row in requirement.check_writes.rows:
            touching[row >> 32] = writing[row >> 32] = tail
        rest = timing.interlocks_read
        while rest:
            self.interlocked[lowest_interlock(rest)] = tail
            rest &= rest - 1

    def _after_token(self, requirement: Requirement, timing: Timing) -> i64:
        result = _longest(requirement.writes, self.touching)
        if requirement.writes:
            result = max(result, self.draining)
        sources = _longest(requirement.reads, self.writing)
        return max(result + timing.until_dst, sources + timing.until_src)

    def _after_interlocks(self, timing: Timing) -> i64:
        tail: i64 = _NEVER
        rest = timing.interlocks_written
        while rest:
            interlock = lowest_interlock(rest)
            tail = max(tail, self.interlocked[interlock] + timing.until_written(interlock))
            rest &= rest - 1
        return tail


def _longest(positions: DepSet, tails: vec[i64]) -> i64:
    longest: i64 = _NEVER
    for row in positions.rows:
        if row >> 32 < len(tails):
            longest = max(longest, tails[row >> 32])
    return longest
