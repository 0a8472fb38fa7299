"""What an instruction costs in the static model. These are scheduler estimates, in cycles."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import ACCUMULATORS, ADDRESS, FLAGS, SCALAR
from iga_deps.deps.ops import FENCE, SPECIAL, Op
from iga_deps.deps.ordering.edges import ORDER, READ_AFTER_WRITE, WRITE_AFTER_READ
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
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import PIPES
from iga_deps.timing.interlocks import FIRST_OF_ACCUMULATORS, interlocks_of, predicate_interlocks

LONE_DPAS: Final = 2  # added to every figure of a dpas that continues no macro
FLAG_CYCLES: Final = 16  # until a flag or a0 is written
# A *unit* is what an instruction keeps busy: the pipes, then the queues, and then one more for the
# sends whose queue is not known.
UNITS: Final[i64] = PIPES + QUEUES + 1
DPAS_UNIT: Final = PIPES + DPAS_QUEUE
UNKNOWN_QUEUE_UNIT: Final[i64] = UNITS - 1
_CACHE_SLOTS: Final = 256


@final
@mypyc_attr(acyclic=True)
class Timing:
    """The cycles of one instruction, counted from its issue.

    Its `unit` is `busy` for some cycles, it has read its sources after `until_src`, and it has
    finished after `until_dst`. A `sync` has the unit -1. `interlocks.py` explains the rest.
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
        return i64(FLAG_CYCLES) if interlock < FIRST_OF_ACCUMULATORS else self.until_accumulator


_WITHOUT_UNIT: Final = Timing(-1, 1, 0, 0)


def unit_of(op: Op) -> i64:
    if op.pipe != TOKEN:
        return op.pipe
    queue = op.queue()
    return UNKNOWN_QUEUE_UNIT if queue < 0 else PIPES + queue


def _extra_passes(op: Op) -> i64:
    """A pipe takes 8 channels at a time. This counts the passes after the first."""
    size = op.instruction.size
    return 0 if size <= 8 else 1 if size == 16 else 3


@final
class Latencies:
    """The timing of each instruction on one platform. `memory_factor` makes memory slower."""

    def __init__(self, table: Latency, memory_factor: i64 = 1) -> None:
        self.table: Final = table
        self.alu: Final[i64] = table.alu
        self.math: Final[i64] = table.math
        self.branch: Final[i64] = table.branch
        self.dpas: Final = vec[i64](list(table.dpas))
        self.memory_factor: Final = memory_factor
        self._cache: Final = [_WITHOUT_UNIT] * _CACHE_SLOTS

    def timing(self, op: Op, continues_macro: bool = False) -> Timing:
        unit = unit_of(op)
        if unit < 0:
            return _WITHOUT_UNIT
        extra = LONE_DPAS * i64(unit == DPAS_UNIT and not continues_macro)
        busy, dst = self.busy(op) + extra, self.until_dst(op) + extra
        src = self.until_src(op) + extra
        read, written = interlocks_of(op.reads), interlocks_of(op.writes)
        if op.pipe == TOKEN:
            read |= predicate_interlocks(op.instruction)
        # Most instructions have the same timing as many others, so the objects are shared.
        slot = (unit * 37 + busy * 11 + src * 3 + dst + (read + 5 * written) % 251) % _CACHE_SLOTS
        timing = self._cache[slot]
        if timing.unit == unit and timing.busy == busy and timing.until_dst == dst:
            same_interlocks = (
                timing.interlocks_read == read and timing.interlocks_written == written
            )
            if same_interlocks and timing.until_src == src:
                return timing
        timing = self._cache[slot] = Timing(unit, busy, src, dst)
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
        return (_extra_passes(op) + 1) * (4 if operation.form is Form.MATH else 1)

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
            return self.math + 4 * _extra_passes(op)
        return self.alu + _extra_passes(op)

    def until_accumulator(self, op: Op) -> i64:
        is_math = op.instruction.operation.form is Form.MATH
        return self.until_dst(op) if is_math else 6 + _extra_passes(op)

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
