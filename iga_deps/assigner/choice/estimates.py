"""Estimates how urgent each estimate is, so that placement knows which delays are free.

A estimate's *tail* is the longest chain of latencies from its issue to the end of the text, read
straight down. Delaying a estimate costs nothing while its issue plus its tail stays below that of
some earlier estimate. Only the quality of the result depends on these figures.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.choice.loops import Loop
from iga_deps.assigner.safety.distances import Distances, need_of
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import EVERYTHING, Requirement
from iga_deps.deps.depset import ACCUMULATORS, FLAGS, POSITIONS, DepSet
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import PIPES
from iga_deps.timing.latency import FLAG_CYCLES, LONE_DPAS, UNITS, Latencies, unit_of

_RING: Final = 32
_NEVER: Final = -1_000_000
_NO_TAILS: Final = vec[i64]([_NEVER] * (POSITIONS // 32))


FLAG_REGISTERS: Final = 4


@final
class Estimate:
    def __init__(self, requirement: Requirement) -> None:
        self.requirement: Final = requirement
        self.index: Final = requirement.index
        self.unit: i64 = 0
        self.busy: i64 = 1
        self.src_cycles: i64 = 0
        self.dst_cycles: i64 = 0
        self.flags: i64 = 0  # a bit for each flag register that it reads, then writes
        self.consumer: i64 = -1
        self.tail: i64 = 0
        self.issue: i64 = 0


def estimate(program: Program, distances: Distances, loops: list[Loop | None]) -> list[Estimate]:
    latencies = Latencies(program.target.platform.latency)
    branch_cycles = latencies.branch
    estimates = [Estimate(each) for each in program.requirements]
    for each in estimates:
        price(each, latencies)
    _find_consumers(estimates, distances)
    tails = _Tails(estimates)
    for index in range(len(estimates) - 2, -1, -1):
        tails.measure(estimates[index])
        loop = loops[index]
        if loop is not None and loop.start == index and loop.is_innermost:
            # A second trip shows the urgency of what the next trip uses, such as a prefetch.
            tails.tail += branch_cycles
            for again in range(loop.end - 1, index - 1, -1):
                tails.measure(estimates[again])
    return estimates


def price(estimate: Estimate, latencies: Latencies) -> None:
    op = estimate.requirement.op
    estimate.unit = unit_of(op)
    if estimate.unit < 0:
        return
    extra = LONE_DPAS * i64(
        op.instruction.operation.form is Form.DPAS and not estimate.requirement.continues_chain
    )
    estimate.busy = latencies.busy(op) + extra
    estimate.src_cycles = latencies.until_src(op) + extra
    estimate.dst_cycles = latencies.until_dst(op) + extra
    estimate.flags = _flag_registers(op.reads) | _flag_registers(op.writes) << FLAG_REGISTERS


def _flag_registers(positions: DepSet) -> i64:
    rows = positions.rows
    found: i64 = 0
    last = len(rows) - 1
    while last >= 0 and rows[last] >> 32 >= FLAGS // 32:
        if rows[last] >> 32 < ACCUMULATORS // 32:
            found |= 1 << (rows[last] >> 32) % FLAG_REGISTERS
        last -= 1
    return found


def _find_consumers(estimates: list[Estimate], distances: Distances) -> None:
    """The first of each in-order producer, reading straight down the text."""
    recent = vec[i64]([-1] * (PIPES * _RING))
    counts = vec[i64]([0] * PIPES)
    for estimate in estimates:
        for pipe in range(PIPES if distances.normal[estimate.index] else 0):
            distance = need_of(distances.normal[estimate.index], pipe) or need_of(
                distances.normal[estimate.index], PIPES
            )
            producer = recent[pipe * _RING + (counts[pipe] - min(distance, 7) + 1 & _RING - 1)]
            if distance and producer >= 0 and estimates[producer].consumer < 0:
                estimates[producer].consumer = estimate.index
        if 0 <= estimate.unit < PIPES:
            counts[estimate.unit] += i64(estimate.requirement.counts)
            recent[estimate.unit * _RING + (counts[estimate.unit] & _RING - 1)] = estimate.index


@final
class _Tails:
    """Goes through the estimates from the last to the first."""

    def __init__(self, estimates: list[Estimate]) -> None:
        self.estimates: Final = estimates
        self.tail: i64 = -1
        # The tail of the nearest later one that touches, writes or reads each row of positions.
        self.touching: Final = _NO_TAILS[:]
        self.writing: Final = _NO_TAILS[:]
        self.reading: Final = _NO_TAILS[:]
        self.in_unit: Final = vec[i64]([0] * UNITS)
        self.settling: i64 = _NEVER  # and of the nearest that waits for everything

    def measure(self, estimate: Estimate) -> None:
        tail = max(self.tail + 1, self._after_accesses(estimate))
        if estimate.consumer >= 0:
            tail = max(tail, self.estimates[estimate.consumer].tail + estimate.dst_cycles)
        if estimate.unit >= 0:
            tail = self.in_unit[estimate.unit] = max(
                tail, self.in_unit[estimate.unit] + estimate.busy
            )
        self.tail = estimate.tail = tail
        if estimate.requirement.exclusive is EVERYTHING:
            self.settling = tail
        touching, writing, reading = self.touching, self.writing, self.reading
        for row in estimate.requirement.check_reads.rows:
            touching[row >> 32] = reading[row >> 32] = tail
        for row in estimate.requirement.check_writes.rows:
            touching[row >> 32] = writing[row >> 32] = tail

    def _after_accesses(self, estimate: Estimate) -> i64:
        if not estimate.requirement.takes_token:
            if not estimate.flags >> FLAG_REGISTERS:
                return _NEVER
            return (
                _latest(estimate.requirement.writes, self.reading, FLAGS, ACCUMULATORS)
                + FLAG_CYCLES
            )
        result = _latest(estimate.requirement.writes, self.touching, 0, POSITIONS)
        if estimate.requirement.writes:
            result = max(result, self.settling)
        sources = _latest(estimate.requirement.reads, self.writing, 0, POSITIONS)
        return max(result + estimate.dst_cycles, sources + estimate.src_cycles)


def _latest(positions: DepSet, tails: vec[i64], start: i64, end: i64) -> i64:
    latest: i64 = _NEVER
    for row in positions.rows:
        if start <= row >> 32 << 5 < end:
            latest = max(latest, tails[row >> 32])
    return latest
