"""The static cost model: one thread, scheduler estimates, and nothing measured on a GPU.

A `Run` steps the machine along paths through a kernel. `Written` waits as the annotations say, and
gives the kernel's cycles. `Floor` waits for exactly the hazards, and gives a lower bound that no
annotations can reach.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import ADDRESS, EMPTY, FLAG_BITS, FLAGS, POSITIONS, DepSet
from iga_deps.deps.dpas.macro_rules import Member, can_forward, control_fault, type_fault
from iga_deps.deps.instructions.wait_ids import ALL_TOKENS_PART, DISTANCE_PART, TOKEN_PART, wait_id
from iga_deps.deps.instructions.waits import EVERY_TOKEN, NO_WAITS, Waits, written_waits
from iga_deps.deps.ops import DISCARDS_READ, DUMMY_DPAS, EXECUTES, SPECIAL, Op
from iga_deps.deps.ordering.edges import (
    ORDER,
    READ_AFTER_WRITE,
    WRITE_AFTER_READ,
    WRITE_AFTER_WRITE,
)
from iga_deps.deps.subject import NOBODY, Subject
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import DST, NO_PIPE, PIPES, SRC
from iga_deps.linter.dataflow.hazards import Hazards
from iga_deps.reports.traces import Leg, find_traces
from iga_deps.timing.latency import DPAS_UNIT, Latencies, Timing
from iga_deps.timing.machine import Machine

SLOWEST_MEMORY: Final = 1000
# A cause of a stall besides the kinds of edges: the hardware holds back the read of a flag, of `a0`
# or of an accumulator.
INTERLOCK: Final = 4
_SPECIAL_SUMMARY: Final = 1 << 62  # a bit that no summary of registers has


@final
@mypyc_attr(acyclic=True)
class Stall:
    """The cycles that instruction `index` loses, over all its runs, by waiting for `blocker`.

    What `cause` means depends on the kind of `Run` that found the stall.
    """

    def __init__(self, index: i64, cause: i64, blocker: i64, cycles: i64) -> None:
        self.index: Final = index
        self.cause: Final = cause
        self.blocker: Final = blocker
        self.cycles = cycles

    def __reduce__(self) -> tuple[object, tuple[int, int, int, int]]:
        return Stall, (self.index, self.cause, self.blocker, self.cycles)


@final
class Cost:
    """The waiting syncs, the modelled cycles and the floor. `stalls` is keyed by `wait_id`."""

    def __init__(self, syncs: int, cycles: int, floor: int, stalls: dict[int, Stall]) -> None:
        self.syncs: Final = syncs
        self.cycles: Final = cycles
        self.floor: Final = floor
        self.stalls: Final = stalls

    @property
    def overhead(self) -> float:
        return self.cycles / self.floor - 1 if self.floor else 0.0

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return Cost, (self.syncs, self.cycles, self.floor, self.stalls)

    def __repr__(self) -> str:
        return f"<Cost: {self.syncs} syncs, {self.cycles} modelled cycles, floor {self.floor}>"


@final
class Model:
    """A kernel with the times and the written waits of each instruction."""

    def __init__(self, subject: Subject, memory_factor: int = 1) -> None:
        if not 1 <= memory_factor <= SLOWEST_MEMORY:
            raise IgaDepsError(f"memory_factor is 1 to {SLOWEST_MEMORY:,}")
        target = subject.target
        latencies = Latencies(target.platform.latency, memory_factor)
        self.subject: Final = subject
        self.ops: Final = subject.ops(False)
        self.latencies: Final = latencies
        self.waits: Final = [written_waits(each, target, False) for each in subject.instructions]
        self.timings: Final = [latencies.timing(op) for op in self.ops]

    def cost(self) -> Cost:
        written, floor = Written(self), Floor(self, False)
        cycles = floor_cycles = 0
        for trace in find_traces(self.subject.graph):
            written.rest()
            floor.rest()
            cycles += written.time(trace)
            floor_cycles += floor.time(trace)
        return Cost(self.count_syncs(), cycles, floor_cycles, written.take_stalls())

    def cycles(self) -> int:
        """Those of `cost`, which takes more than twice as long since it also finds the floor."""
        written, cycles = Written(self), 0
        for trace in find_traces(self.subject.graph):
            written.rest()
            cycles += written.time(trace)
        return cycles

    def count_syncs(self) -> int:
        return sum([each.operation.only_waits for each in self.subject.instructions])


class Run:
    """Steps the machine along traces. A subclass says what each instruction waits for."""

    def __init__(self, model: Model) -> None:
        self.model: Final = model
        self.machine: Final = Machine(model.latencies.branch)
        self.stalls: dict[int, Stall] = {}
        self.previous: i64 = NOBODY  # the last instruction other than a waiting sync
        # For the instruction at hand: when it can issue, the cause that decides that, and the
        # instruction that it waits for.
        self.ready: i64 = 0
        self.cause: i64 = NOBODY
        self.blocker: i64 = NOBODY

    def rest(self) -> None:
        """Let everything finish."""
        self.machine.idle()
        self.previous = NOBODY

    def time(self, trace: list[Leg]) -> int:
        start = self.machine.now
        for leg in trace:
            self.time_leg(leg)
        return self.machine.now - start

    def time_leg(self, leg: Leg) -> i64:
        machine, ops = self.machine, self.model.ops
        start = machine.now
        for index in range(leg.block.start, leg.block.end):
            self.step(index, ops[index])
        if leg.taken:
            machine.take_branch()
            self.branched()
        return machine.now - start

    def take_stalls(self) -> dict[int, Stall]:
        """The stalls since the last call, keyed by `wait_id` of the instruction and the cause."""
        stalls, self.stalls = self.stalls, {}
        return stalls

    def step(self, index: i64, op: Op) -> None:
        raise NotImplementedError

    def branched(self) -> None:
        self.previous = NOBODY

    def hold(self, cycle: i64, blocker: i64, cause: i64) -> None:
        """The instruction at hand cannot issue before `cycle`."""
        if cycle > self.ready:
            self.ready, self.cause, self.blocker = cycle, cause, blocker

    def note_stall(self, index: i64, cycles: i64) -> None:
        key = wait_id(index, self.cause)
        stall = self.stalls.get(key)
        if stall is None:
            self.stalls[key] = Stall(index, self.cause, self.blocker, cycles)
        else:
            stall.cycles += cycles


@final
class Written(Run):
    """Waits as annotated. The cause of a stall is the part of the annotation that waits longest."""

    def step(self, index: i64, op: Op) -> None:
        model = self.model
        timing, waits = model.timings[index], model.waits[index]
        if timing.unit == DPAS_UNIT and self.previous in model.subject.inner_members:
            timing = model.latencies.timing(op, True)
        earliest = self.ready = self.machine.earliest(timing)
        if waits is not NO_WAITS:
            self._await_all(waits)
            if self.ready > earliest:
                self.note_stall(index, self.ready - earliest)
        self.machine.issue(index, timing, self.ready, waits.token if op.pipe == TOKEN else -1)
        if not op.instruction.operation.only_waits:
            self.previous = index

    def _await_all(self, waits: Waits) -> None:
        machine, swsb = self.machine, waits.swsb
        if waits.pipe != NO_PIPE:
            slot = machine.awaited_slot(waits.pipe, waits.distance, machine.counts)
            self.hold(machine.finish[slot], machine.finisher[slot], DISTANCE_PART)
        rest = waits.listed
        while rest:
            token = lowest_bit(rest)
            rest &= rest - 1
            part = ALL_TOKENS_PART if waits.listed == EVERY_TOKEN else token
            self._await_token(DST if waits.lists_dst else SRC, token, part)
        if waits.claimed or swsb.use == SRC or swsb.use == DST:
            self._await_token(swsb.use, swsb.token, TOKEN_PART)

    def _await_token(self, use: i64, token: i64, part: i64) -> None:
        self.hold(self.machine.token_ready(use, token), self.machine.owner[token], part)


@final
@mypyc_attr(acyclic=True)
class _Flight:
    """An instruction that has issued and may not have finished.

    It has read its sources at cycle `src` and finishes at `dst`. `sequence` numbers the
    instructions of its pipe.
    """

    def __init__(self, index: i64, op: Op, src: i64, dst: i64, sequence: i64) -> None:
        self.index: Final = index
        self.op: Final = op
        self.src: Final = src
        self.dst: Final = dst
        self.sequence: Final = sequence
        self.writes = op.writes
        # Summaries of its footprints, which rule out most consumers with one `&`. Every instruction
        # depends on one that writes a special register.
        self.write_summary: Final[i64] = -1 if op.kind & SPECIAL else op.writes.summary
        self.read_summary: Final = op.reads.summary


@final
class Floor(Run):
    """Waits for hazards alone. The cause of a stall is the kind of the last, or `INTERLOCK`."""

    def __init__(self, model: Model, notes_stalls: bool = True) -> None:
        super().__init__(model)
        self.notes_stalls: Final = notes_stalls
        self.target: Final = model.subject.target
        self.hazards: Final = Hazards(self.target, False)
        self.flights: list[_Flight] = []
        self.counts: Final = vec[i64]([0] * PIPES)
        self.free_flags: Final[bool] = self.target.platform.registers.flag_overwrite_is_ordered
        self.forwarded: Final[dict[int, bool]] = {}
        # By pipe, the last instruction whose flag or accumulator has been read since (A1).
        self.interlocked: Final = vec[i64]([0] * PIPES)

    def branched(self) -> None:
        """A taken branch outlasts every in-order instruction (C4)."""
        self.previous = NOBODY
        self.flights = [flight for flight in self.flights if flight.op.pipe == TOKEN]

    def step(self, index: i64, op: Op) -> None:
        if not op.kind & EXECUTES or op.instruction.notes is not None:
            if op.instruction.only_waits():
                return
        machine, timing = self.machine, self._timing(index, op)
        self.ready = machine.now
        if timing.unit >= 0:
            self.ready = max(self.ready, machine.unit_free[timing.unit])
        unhindered = self.ready
        if timing.interlocks_read:
            self.hold(machine.earliest(timing), NOBODY, INTERLOCK)
            if self.target.interlock_retires_pipe:
                self._retire_interlocked(op)
        self._await_flights(index, op)
        if self.ready > unhindered and self.notes_stalls:
            self.note_stall(index, self.ready - unhindered)
        machine.issue(index, timing, self.ready, -1)
        sequence: i64 = 0
        if op.pipe >= 0:
            sequence = self.counts[op.pipe] = self.counts[op.pipe] + 1
        self.flights.append(_Flight(index, op, machine.last_src, machine.last_dst, sequence))
        self.previous = index

    def _timing(self, index: i64, op: Op) -> Timing:
        """Every `dpas` directly after another continues a macro, with `{Fwd}` where it can."""
        timings = self.model.timings
        if timings[index].unit != DPAS_UNIT or self.previous == NOBODY:
            return timings[index]
        if timings[self.previous].unit != DPAS_UNIT:
            return timings[index]
        if self.target.forwarding and self._is_forwarded_to(index):
            self.flights[-1].writes = EMPTY  # this one writes the same registers, and later
        return self.model.latencies.timing(op, True)

    def _is_forwarded_to(self, index: i64) -> bool:
        if index not in self.forwarded:
            target, instructions = self.target, self.model.subject.instructions
            first = Member(instructions[self.previous], target)
            second = Member(instructions[index], target)
            fault = first.fault or second.fault or type_fault(first, second, target)
            fault = fault or control_fault(first.instruction, second.instruction)
            self.forwarded[index] = not fault and can_forward(first, second)
        return self.forwarded[index]

    def _retire_interlocked(self, op: Op) -> None:
        for flight in self.flights:
            pipe = flight.op.pipe
            if pipe >= 0 and flight.writes.overlaps(op.reads, FLAGS, POSITIONS):
                self.interlocked[pipe] = max(self.interlocked[pipe], flight.sequence)

    def _await_flights(self, index: i64, op: Op) -> None:
        """Holds an instruction back for its hazards, and forgets the flights that have finished."""
        flights, now = self.flights, self.machine.now
        written = op.writes.summary
        touched = op.reads.summary | written | op.rewrites.summary | _SPECIAL_SUMMARY
        kept: i64 = 0
        for flight in flights:
            if flight.dst > now:
                flights[kept] = flight
                kept += 1
                may_conflict = (flight.write_summary & touched) | (flight.read_summary & written)
                if may_conflict and flight.dst > self.ready:
                    self._await(flight, index, op)
        while len(flights) > kept:
            flights.pop()

    def _await(self, flight: _Flight, index: i64, op: Op) -> None:
        producer, hazards = flight.op, self.hazards
        pipe = producer.pipe
        if pipe >= 0 and self.counts[pipe] - flight.sequence >= self.target.error_windows[pipe]:
            return
        if producer.kind & DUMMY_DPAS and flight.index == self.previous:
            return
        same_pipe = pipe >= 0 and pipe == op.pipe
        reads, writes = producer.reads, flight.writes
        if pipe >= 0 and flight.sequence <= self.interlocked[pipe]:
            reads, writes = reads.within(0, FLAGS), writes.within(0, FLAGS)
        if producer.kind & SPECIAL and op.kind & EXECUTES:
            self.hold(flight.dst, flight.index, ORDER)
        elif not op.kind & DISCARDS_READ and hazards.read_after_write(
            producer, writes, op, same_pipe
        ):
            self.hold(flight.dst, flight.index, READ_AFTER_WRITE)
        elif self._overwrites_result(flight, writes, index, op):
            self.hold(flight.dst, flight.index, WRITE_AFTER_WRITE)
        elif not same_pipe and self._overwrites_source(producer, reads, op):
            self.hold(flight.src, flight.index, WRITE_AFTER_READ)

    def _overwrites_result(self, flight: _Flight, writes: DepSet, index: i64, op: Op) -> bool:
        producer, timings = flight.op, self.model.timings
        if timings[index].unit == DPAS_UNIT and timings[flight.index].unit == DPAS_UNIT:
            return False
        first = self.model.subject.combined[index]
        combined = first != NOBODY and first <= flight.index < index
        same_pipe = producer.pipe >= 0 and producer.pipe == op.pipe
        return bool(self.hazards.write_after_write(producer, writes, op, same_pipe, combined))

    def _overwrites_source(self, producer: Op, reads: DepSet, op: Op) -> bool:
        """Across pipes `a0` always waits here, though XeHPC needs no annotation for it."""
        if producer.pipe == TOKEN or self.hazards.single:
            return bool(self.hazards.write_after_read(producer, reads, op, False))
        if producer.instruction.operation.form is Form.BRANCH:
            return reads.overlaps(op.writes, 0, ADDRESS)
        return (reads.difference(FLAG_BITS) if self.free_flags else reads).overlaps(op.writes)
