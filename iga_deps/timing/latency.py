"""What an instruction costs in the static model. These are scheduler estimates, in cycles."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import ACCUMULATORS, ADDRESS, FLAGS, POSITIONS, SCALAR, DepSet
from iga_deps.deps.edges import ORDER, READ_AFTER_WRITE, WRITE_AFTER_READ
from iga_deps.deps.ops import FENCE, SPECIAL, Op
from iga_deps.hardware.messages import (
    DC0,
    DCRO,
    DPAS_QUEUE,
    GATEWAY,
    LONGEST_PAYLOAD,
    NO_QUEUE,
    QUEUES,
    SAMPLER,
    Message,
)
from iga_deps.hardware.pipes import TOKEN
from iga_deps.hardware.platform import Latency
from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.instruction import Instruction, flag_bit
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import PIPES

LONE_DPAS: Final = 2  # added to every figure of a dpas that continues no macro
FLAG_CYCLES: Final = 16  # until a flag or a0 is written
UNITS: Final[i64] = PIPES + QUEUES + 1
DPAS_UNIT: Final = PIPES + DPAS_QUEUE
INTERLOCKS: Final = 64
_SLOTS: Final = 256
_HALF: Final = 0xFFFFFFFF


@final
@mypyc_attr(acyclic=True)
class Timing:
    """The cycles of one instruction, counted from its issue.

    The hardware holds back a read of a flag, `a0` or an accumulator until it is written. Those
    interlocks are bits: from 0 a byte of the flags each, from 16 a dword of `a0`, and from 32
    half of a 64-byte accumulator.
    """

    def __init__(self, unit: i64, busy: i64, until_src: i64, until_dst: i64) -> None:
        self.unit: Final = unit
        self.busy: Final = busy
        self.until_src: Final = until_src
        self.until_dst: Final = until_dst
        self.until_accumulator: i64 = 0
        self.interlocks_read: i64 = 0
        self.interlocks_written: i64 = 0

    def until_written(self, interlock: i64) -> i64:
        return i64(FLAG_CYCLES) if interlock < 32 else self.until_accumulator


def lowest_interlock(bits: i64) -> i64:
    return lowest_bit(bits & _HALF) if bits & _HALF else 32 + lowest_bit(bits >> 32)


_PASSIVE: Final = Timing(-1, 1, 0, 0)


def _interlocks(positions: DepSet) -> i64:
    rows = positions.rows
    found: i64 = 0
    last = len(rows) - 1
    while last >= 0 and rows[last] >> 32 >= ADDRESS // 32:
        start = rows[last] >> 32 << 5
        if ACCUMULATORS <= start < POSITIONS:
            found |= 1 << 32 + min((start - ACCUMULATORS) >> 5, 30)
        elif FLAGS <= start < ACCUMULATORS:
            found |= _groups(rows[last], 8) << ((start - FLAGS) >> 3)
        elif start < ADDRESS + 64:
            found |= _groups(rows[last], 4) << 16 + ((start - ADDRESS) >> 2)
        last -= 1
    return found


def _groups(mask: i64, size: i64) -> i64:
    """A bit for each `size` of the low 32 bits, set if any of those is."""
    found: i64 = 0
    for group in range(32 // size):
        found |= i64(mask >> group * size & (1 << size) - 1 != 0) << group
    return found


def _predicate(instruction: Instruction) -> i64:
    """The exact footprint of a token instruction leaves out its predicate, but it still waits."""
    flag = instruction.guard.flag
    if flag is None:
        return 0
    first = flag_bit(flag) + instruction.offset
    return (2 << ((first + instruction.size - 1) >> 3)) - (1 << (first >> 3))


def unit_of(op: Op) -> i64:
    """The pipe or queue that an op keeps busy. Sends of unknown queues share the last."""
    if op.pipe != TOKEN:
        return op.pipe
    queue = op.queue()
    return UNITS - 1 if queue < 0 else PIPES + queue


def _width_step(op: Op) -> i64:
    size = op.instruction.size
    return 0 if size <= 8 else 1 if size == 16 else 3


@final
class Latencies:
    def __init__(self, table: Latency, memory_factor: i64 = 1) -> None:
        self.table: Final = table
        self.alu: Final[i64] = table.alu
        self.math: Final[i64] = table.math
        self.branch: Final[i64] = table.branch
        self.dpas: Final = vec[i64](list(table.dpas))
        self.memory_factor: Final = memory_factor
        self._shared: Final = [_PASSIVE] * _SLOTS

    def timing(self, op: Op, continues_macro: bool = False) -> Timing:
        unit = unit_of(op)
        if unit < 0:
            return _PASSIVE
        extra = LONE_DPAS * i64(unit == DPAS_UNIT and not continues_macro)
        busy, dst = self.busy(op) + extra, self.until_dst(op) + extra
        src = self.until_src(op) + extra
        read, written = _interlocks(op.reads), _interlocks(op.writes)
        if op.pipe == TOKEN:
            read |= _predicate(op.instruction)
        # Most instructions share their timing with many others.
        slot = (unit * 37 + busy * 11 + src * 3 + dst + (read + 5 * written) % 251) % _SLOTS
        timing = self._shared[slot]
        if timing.unit == unit and timing.busy == busy and timing.until_dst == dst:
            same_interlocks = (
                timing.interlocks_read == read and timing.interlocks_written == written
            )
            if same_interlocks and timing.until_src == src:
                return timing
        timing = self._shared[slot] = Timing(unit, busy, src, dst)
        timing.until_accumulator = self.until_accumulator(op)
        timing.interlocks_read, timing.interlocks_written = read, written
        return timing

    def busy(self, op: Op) -> i64:
        """Until its unit takes the next instruction."""
        operation = op.instruction.operation
        if operation.form is Form.SEND:
            return 1
        if operation.form is Form.DPAS:
            return operation.repeat
        return (_width_step(op) + 1) * (4 if operation.form is Form.MATH else 1)

    def until_src(self, op: Op) -> i64:
        message = op.message
        if message is None:
            return 2
        return 8 + min(message.src0.least + message.src1.least, LONGEST_PAYLOAD)

    def until_dst(self, op: Op) -> i64:
        operation = op.instruction.operation
        message = op.message
        if message is not None:
            return self._send(message, op.instruction.size)
        if operation.form is Form.DPAS:
            return self.dpas[operation.repeat - 1]
        if operation.form is Form.MATH:
            return self.math + 4 * _width_step(op)
        return self.alu + _width_step(op)

    def until_accumulator(self, op: Op) -> i64:
        is_math = op.instruction.operation.form is Form.MATH
        return self.until_dst(op) if is_math else 6 + _width_step(op)

    def _send(self, message: Message, size: i64) -> i64:
        table = self.table
        if message.is_slm:
            return table.slm_simd32 if size == 32 else table.slm
        if message.uses_cache:
            return self.memory_factor * table.memory
        if DC0 <= message.unit <= DCRO:
            return self.memory_factor * table.data_port
        if message.unit == SAMPLER:
            return self.memory_factor * table.sampler
        return table.gateway if message.unit == GATEWAY else table.other_send


def latency_of(table: Latencies, producer: Op, consumer: Op, kind: i64) -> i64:
    """The cycles from the issue of the one until the other may issue."""
    if kind == ORDER:
        return table.until_dst(producer) if producer.kind & (FENCE | SPECIAL) else 1
    if producer.pipe == TOKEN:
        if kind != WRITE_AFTER_READ:
            return table.until_dst(producer)
        is_queued = producer.queue() != NO_QUEUE and producer.queue() == consumer.queue()
        return 1 if is_queued else table.until_src(producer)
    if kind != READ_AFTER_WRITE:
        return 1 if producer.pipe == consumer.pipe else table.until_dst(producer)
    writes, reads = producer.writes, consumer.reads
    if writes.has_only_grfs():
        return table.until_dst(producer)
    # The hardware itself holds back a read of a flag, of `a0` or of an accumulator.
    is_waited = writes.overlaps(reads, 0, ADDRESS) or writes.overlaps(reads, SCALAR, FLAGS)
    latency = table.until_dst(producer) * i64(is_waited)
    if writes.overlaps(reads, ACCUMULATORS):
        return max(latency, table.until_accumulator(producer))
    is_flag = writes.overlaps(reads, FLAGS) or not is_waited
    return max(latency, FLAG_CYCLES * i64(is_flag))
