"""The static cost model: one thread, scheduler estimates, and nothing measured on a GPU.

`cycles` times the annotations as written. The `floor` times the same traces with each
instruction waiting for exactly what it has a hazard with, which no annotations can reach.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import ACCUMULATORS, ADDRESS, EMPTY, NO_LIMIT, DepSet
from iga_deps.deps.footprints import DepSetBuilder
from iga_deps.deps.latency import FLAG_CYCLES, LONE_DPAS, UNITS, Latencies, unit_of
from iga_deps.deps.ops import EXECUTES, SPECIAL, Op
from iga_deps.hardware.messages import DPAS_QUEUE
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.bits import bit_numbers
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import ALL, DST, INC, MAX_TOKENS, NO_SWSB, PIPES, SET, SRC
from iga_deps.linter.findings import NOBODY
from iga_deps.linter.hazards import FLAG_FILE, INTERLOCKED, Hazards
from iga_deps.linter.subject import Subject
from iga_deps.linter.uses import ALL_TOKENS_PART, DISTANCE_PART, TOKEN_PART, wait_id
from iga_deps.linter.walker import distance_pipe
from iga_deps.reports.traces import Leg, find_traces

_RING: Final = 8
_DPAS_UNIT: Final = PIPES + DPAS_QUEUE


@final
@mypyc_attr(acyclic=True)
class Stall:
    """The cycles that one wait loses over all traces, and the instruction that it waits for."""

    def __init__(self, blocker: i64) -> None:
        self.cycles: i64 = 0
        self.blocker = blocker


@final
class Cost:
    """`stalls` is keyed by the id of a wait."""

    def __init__(self, syncs: int, cycles: int, floor: int, stalls: dict[int, Stall]) -> None:
        self.syncs: Final = syncs
        self.cycles: Final = cycles
        self.floor: Final = floor
        self.stalls: Final = stalls

    @property
    def overhead(self) -> float:
        return self.cycles / self.floor - 1 if self.floor else 0.0

    def __repr__(self) -> str:
        return f"<Cost: {self.syncs} syncs, {self.cycles} modelled cycles, floor {self.floor}>"


def measure(subject: Subject, memory_factor: int = 1) -> Cost:
    latencies = Latencies(subject.target.platform.latency, memory_factor)
    written, ideal = _Written(subject, latencies), _Ideal(subject, latencies)
    traces = find_traces(subject.graph)
    cycles = sum([written.time(trace) for trace in traces])
    floor = sum([ideal.time(trace) for trace in traces])
    syncs = sum([instruction.operation.only_waits for instruction in subject.instructions])
    return Cost(syncs, cycles, floor, written.stalls)


@final
@mypyc_attr(acyclic=True)
class _Flight:
    """An instruction that has issued."""

    def __init__(self, index: i64, op: Op, src: i64, dst: i64) -> None:
        self.index: Final = index
        self.op: Final = op
        self.src: Final = src
        self.dst: Final = dst
        self.stamp: i64 = 0


class _Machine:
    """What does not depend on annotations: units, interlocks and latencies."""

    def __init__(self, subject: Subject, latencies: Latencies) -> None:
        self.subject: Final = subject
        self.ops: Final = subject.ops(False)
        self.latencies: Final = latencies
        self.widened: Final = DepSetBuilder(subject.target)  # knows a send's predicate
        self.now: i64 = 0
        self.unit_free: Final = vec[i64]([0] * UNITS)
        self.unit_src: Final = vec[i64]([0] * UNITS)
        self.unit_dst: Final = vec[i64]([0] * UNITS)
        self.counts: Final = vec[i64]([0] * PIPES)
        self.interlocks: list[tuple[DepSet, int]] = []  # flags, acc and a0 being written
        self.previous: i64 = NOBODY  # the last instruction other than a waiting sync

    def time(self, trace: list[Leg]) -> int:
        self.now += 1 << 32  # everything earlier has long finished
        self.previous = NOBODY
        start = self.now
        for leg in trace:
            for index in range(leg.block.start, leg.block.end):
                self.step(index, self.ops[index])
            if leg.taken:
                self.now += self.latencies.branch - 1
                self.branched()
        return self.now - start

    def step(self, index: i64, op: Op) -> None:
        raise NotImplementedError

    def branched(self) -> None:
        self.previous = NOBODY

    def unhindered(self, op: Op) -> i64:
        unit = unit_of(op)
        issue = self.now if unit < 0 else max(self.now, self.unit_free[unit])
        if self.interlocks:
            reads = op.reads
            if op.pipe == TOKEN and op.instruction.guard.flag is not None:
                reads = reads.union(self.widened.reads(op.instruction).intersection(FLAG_FILE))
            for written, ready in self.interlocks:
                if ready > issue and written.overlaps(reads):
                    issue = ready
        return issue

    def issue(self, index: i64, op: Op, issue: i64, continues: bool) -> _Flight:
        self.now = issue + 1
        unit = unit_of(op)
        if unit < 0:
            return _Flight(index, op, issue, issue)
        latencies = self.latencies
        start = issue + (LONE_DPAS if unit == _DPAS_UNIT and not continues else 0)
        self.unit_free[unit] = start + latencies.busy(op)
        src = dst = start + latencies.until_dst(op)
        if op.pipe == TOKEN:
            src = start + latencies.until_src(op)
            if unit < UNITS - 1:
                src = self.unit_src[unit] = max(src, self.unit_src[unit])
            dst = max(dst, src)
        if op.pipe >= 0 or unit == _DPAS_UNIT:
            dst = self.unit_dst[unit] = max(dst, self.unit_dst[unit])
        flight = _Flight(index, op, src if op.pipe == TOKEN else dst, dst)
        if op.pipe >= 0:
            self.counts[op.pipe] += 1
            flight.stamp = self.counts[op.pipe]
        if op.writes.overlaps(INTERLOCKED):
            self._note_interlocks(op, issue)
        return flight

    def _note_interlocks(self, op: Op, issue: i64) -> None:
        self.interlocks = [(written, ready) for written, ready in self.interlocks if ready > issue]
        accumulators = op.writes.within(ACCUMULATORS, NO_LIMIT)
        others = op.writes.within(ADDRESS, ACCUMULATORS).intersection(INTERLOCKED)
        if accumulators is not EMPTY:
            self.interlocks.append((accumulators, issue + self.latencies.until_accumulator(op)))
        if others is not EMPTY:
            self.interlocks.append((others, issue + FLAG_CYCLES))


@final
class _Written(_Machine):
    def __init__(self, subject: Subject, latencies: Latencies) -> None:
        super().__init__(subject, latencies)
        self.recent: Final[list[_Flight | None]] = [None] * (PIPES * _RING)
        self.owners: Final[list[_Flight | None]] = [None] * MAX_TOKENS
        self.stalls: Final[dict[int, Stall]] = {}
        self.blocker: i64 = NOBODY
        self.ready: i64 = 0  # of the instruction at hand, and the part of it that decides that
        self.part: i64 = NOBODY

    def step(self, index: i64, op: Op) -> None:
        earliest = self.ready = self.unhindered(op)
        swsb = self.subject.swsb(index)
        if swsb.distance:
            self._await_distance(distance_pipe(self.subject, index, swsb, False), swsb.distance)
        if op.instruction.operation.only_waits:
            self._await_list(op)
        is_sync = op.instruction.operation.form is Form.SYNC
        sets = swsb.use == SET and (op.pipe == TOKEN or is_sync)
        if swsb is not NO_SWSB and (sets or swsb.use == SRC or swsb.use == DST):
            self._await(self.owners[swsb.token], swsb.use != SRC, TOKEN_PART)
        if self.ready > earliest:
            stall = self.stalls.setdefault(wait_id(index, self.part), Stall(self.blocker))
            stall.cycles += self.ready - earliest
        continues = self.previous != NOBODY and self.previous in self.subject.inner_members
        flight = self.issue(index, op, self.ready, op.pipe == TOKEN and continues)
        if not op.instruction.operation.only_waits:
            self.previous = index
        if op.pipe >= 0:
            self.recent[op.pipe * _RING + flight.stamp % _RING] = flight
        elif op.pipe == TOKEN and (sets or swsb.use == INC):
            self.owners[swsb.token] = flight

    def _await(self, flight: _Flight | None, result: bool, part: i64) -> None:
        if flight is not None and (flight.dst if result else flight.src) > self.ready:
            self.ready = flight.dst if result else flight.src
            self.part, self.blocker = part, flight.index

    def _await_distance(self, pipe: i64, distance: i64) -> None:
        for each in range(PIPES):
            if pipe == each or pipe == ALL:
                stamp = self.counts[each] - distance + 1
                self._await(self.recent[each * _RING + stamp % _RING], True, DISTANCE_PART)

    def _await_list(self, op: Op) -> None:
        results = op.instruction.operation.function == "allwr"
        listed = op.instruction.listed_tokens()
        for token in bit_numbers(listed):
            self._await(
                self.owners[token], results, ALL_TOKENS_PART if listed == 0xFFFFFFFF else token
            )


@final
class _Ideal(_Machine):
    def __init__(self, subject: Subject, latencies: Latencies) -> None:
        super().__init__(subject, latencies)
        self.hazards: Final = Hazards(subject.target, False)
        self.flights: list[_Flight] = []

    def branched(self) -> None:
        self.previous = NOBODY
        self.flights = [flight for flight in self.flights if flight.op.pipe == TOKEN]

    def step(self, index: i64, op: Op) -> None:
        if op.instruction.only_waits():
            return
        issue = self.unhindered(op)
        flights = self.flights
        touched = op.reads.summary | op.writes.summary | op.rewrites.summary
        kept: i64 = 0
        for flight in flights:
            if flight.dst > self.now:
                flights[kept] = flight
                kept += 1
                producer = flight.op
                near = (producer.reads.summary | producer.writes.summary) & touched
                if flight.dst > issue and (near or producer.kind & SPECIAL):
                    issue = max(issue, self._ready(flight, index, op))
        while len(flights) > kept:
            flights.pop()
        continues = self.previous != NOBODY and self.ops[self.previous].queue() == DPAS_QUEUE
        flights.append(self.issue(index, op, issue, continues))
        self.previous = index

    def _ready(self, flight: _Flight, index: i64, op: Op) -> i64:
        """When `op` may issue as far as `flight` is concerned."""
        producer, hazards = flight.op, self.hazards
        pipe = producer.pipe
        if (
            pipe >= 0
            and self.counts[pipe] - flight.stamp >= self.subject.target.error_windows[pipe]
        ):
            return 0
        same_pipe = pipe >= 0 and pipe == op.pipe
        if producer.kind & SPECIAL and op.kind & EXECUTES:
            return flight.dst
        if hazards.read_after_write(producer, producer.writes, op, same_pipe):
            return flight.dst
        if producer.queue() != DPAS_QUEUE or op.queue() != DPAS_QUEUE:
            first = self.subject.combined[index]
            combined = first != NOBODY and first <= flight.index < index
            if hazards.write_after_write(producer, producer.writes, op, same_pipe, combined):
                return flight.dst
        across_pipes = pipe >= 0 and not same_pipe and not hazards.single
        if across_pipes and producer.reads.overlaps(op.writes):
            return flight.dst
        return (
            flight.src if hazards.write_after_read(producer, producer.reads, op, same_pipe) else 0
        )
