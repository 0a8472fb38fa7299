"""The static cost model: one thread, scheduler estimates, and nothing measured on a GPU.

`cycles` times the annotations as written. The `floor` times the same traces with each
instruction waiting for exactly what it has a hazard with, which no annotations can reach.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.ops import EXECUTES, SPECIAL, Op
from iga_deps.deps.waits import EVERY_TOKEN, NO_WAITS, Waits, written_waits
from iga_deps.hardware.messages import DPAS_QUEUE
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.bits import bit_numbers
from iga_deps.isa.swsb import DST, NO_PIPE, PIPES, SRC
from iga_deps.linter.findings import NOBODY
from iga_deps.linter.hazards import Hazards
from iga_deps.linter.subject import Subject
from iga_deps.linter.uses import ALL_TOKENS_PART, DISTANCE_PART, TOKEN_PART, wait_id
from iga_deps.reports.traces import Leg, find_traces
from iga_deps.timing.latency import Latencies
from iga_deps.timing.machine import Machine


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


class _Run:
    """Steps the machine along traces. A subclass says what each instruction waits for."""

    def __init__(self, subject: Subject, latencies: Latencies) -> None:
        self.subject: Final = subject
        self.ops: Final = subject.ops(False)
        self.latencies: Final = latencies
        self.machine: Final = Machine(latencies.branch)
        self.previous: i64 = NOBODY  # the last instruction other than a waiting sync

    def time(self, trace: list[Leg]) -> int:
        machine = self.machine
        machine.idle()
        self.previous = NOBODY
        start = machine.now
        for leg in trace:
            for index in range(leg.block.start, leg.block.end):
                self.step(index, self.ops[index])
            if leg.taken:
                machine.take_branch()
                self.branched()
        return machine.now - start

    def step(self, index: i64, op: Op) -> None:
        raise NotImplementedError

    def branched(self) -> None:
        self.previous = NOBODY


@final
class _Written(_Run):
    def __init__(self, subject: Subject, latencies: Latencies) -> None:
        super().__init__(subject, latencies)
        self.stalls: Final[dict[int, Stall]] = {}
        # When the instruction at hand can issue, the part of it that decides that, and for whom.
        self.ready: i64 = 0
        self.part: i64 = NOBODY
        self.blocker: i64 = NOBODY

    def step(self, index: i64, op: Op) -> None:
        continues = op.pipe == TOKEN and self.previous in self.subject.inner_members
        timing = self.latencies.timing(op, continues)
        earliest = self.ready = self.machine.earliest(timing)
        waits = written_waits(op.instruction, self.subject.target, False)
        if waits is not NO_WAITS:
            self._await_all(waits)
        if self.ready > earliest:
            stall = self.stalls.setdefault(wait_id(index, self.part), Stall(self.blocker))
            stall.cycles += self.ready - earliest
        self.machine.issue(index, timing, self.ready, waits.token if op.pipe == TOKEN else -1)
        if not op.instruction.operation.only_waits:
            self.previous = index

    def _await_all(self, waits: Waits) -> None:
        machine, swsb = self.machine, waits.swsb
        if waits.pipe != NO_PIPE:
            slot = machine.awaited_slot(waits.pipe, waits.distance, machine.counts)
            self._await(machine.finish[slot], machine.finisher[slot], DISTANCE_PART)
        for token in bit_numbers(waits.listed) if waits.listed else []:
            part = ALL_TOKENS_PART if waits.listed == EVERY_TOKEN else token
            self._await_token(DST if waits.lists_dst else SRC, token, part)
        if waits.claimed or swsb.use == SRC or swsb.use == DST:
            self._await_token(swsb.use, swsb.token, TOKEN_PART)

    def _await_token(self, use: i64, token: i64, part: i64) -> None:
        self._await(self.machine.token_ready(use, token), self.machine.owner[token], part)

    def _await(self, cycle: i64, blocker: i64, part: i64) -> None:
        if cycle > self.ready:
            self.ready, self.part, self.blocker = cycle, part, blocker


@final
class _Ideal(_Run):
    def __init__(self, subject: Subject, latencies: Latencies) -> None:
        super().__init__(subject, latencies)
        self.hazards: Final = Hazards(subject.target, False)
        self.flights: list[_Flight] = []
        self.counts: Final = vec[i64]([0] * PIPES)

    def branched(self) -> None:
        self.previous = NOBODY
        self.flights = [flight for flight in self.flights if flight.op.pipe == TOKEN]

    def step(self, index: i64, op: Op) -> None:
        if op.instruction.only_waits():
            return
        machine = self.machine
        continues = self.previous != NOBODY and self.ops[self.previous].queue() == DPAS_QUEUE
        timing = self.latencies.timing(op, continues)
        issue = machine.earliest(timing)
        flights = self.flights
        touched = op.reads.summary | op.writes.summary | op.rewrites.summary
        kept: i64 = 0
        for flight in flights:
            if flight.dst > machine.now:
                flights[kept] = flight
                kept += 1
                producer = flight.op
                near = (producer.reads.summary | producer.writes.summary) & touched
                if flight.dst > issue and (near or producer.kind & SPECIAL):
                    issue = max(issue, self._ready(flight, index, op))
        while len(flights) > kept:
            flights.pop()
        machine.issue(index, timing, issue, -1)
        issued = _Flight(index, op, machine.last_src, machine.last_dst)
        if op.pipe >= 0:
            self.counts[op.pipe] += 1
            issued.stamp = self.counts[op.pipe]
        flights.append(issued)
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
