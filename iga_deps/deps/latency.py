"""What an instruction costs in the static model. These are scheduler estimates, in cycles."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.deps.ops import Op
from iga_deps.hardware.messages import (
    DC0,
    DCRO,
    GATEWAY,
    LONGEST_PAYLOAD,
    QUEUES,
    SAMPLER,
    Message,
)
from iga_deps.hardware.pipes import TOKEN
from iga_deps.hardware.platform import Latency
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import PIPES

LONE_DPAS: Final = 2  # added to every figure of a dpas that continues no macro
FLAG_CYCLES: Final = 16  # until a flag or a0 is written
UNITS: Final[i64] = PIPES + QUEUES + 1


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
