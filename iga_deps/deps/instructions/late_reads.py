"""The *late reads* of a send on Xe-HPC (rule E4).

There, the `.src` of a send can come before the last two GRFs of its payload have been read. A
*dummy*, which is a `mov` of such a GRF to null, does not finish until the send has read it.
"""

from typing import Final

from mypy_extensions import i64

from iga_deps.deps.depset import ADDRESS, Collector, DepSet, row_start
from iga_deps.deps.ops import Op
from iga_deps.hardware.messages import Message
from iga_deps.isa.operands import Register

_LATE_GRFS: Final = 2


def late_grfs(op: Op, message: Message, grf_bytes: i64, out: Collector) -> DepSet:
    """The GRFs that may be among the last two of the payloads. The second payload comes last."""
    wanted: i64 = _LATE_GRFS
    for payload in (message.src1, message.src0):
        operand = payload.operand
        if wanted == 0 or payload.length == 0:
            continue
        notes = op.instruction.notes
        stated = notes is not None and len(notes.reads) > 0
        if stated or payload.least != payload.most or not isinstance(operand, Register):
            # Any of its registers may be the last.
            for run in op.reads.ranges():
                out.add(run.start, min(run.stop, ADDRESS))
            break
        taken = min(wanted, payload.length)
        end = operand.number + payload.length
        out.add((end - taken) * grf_bytes, end * grf_bytes)
        wanted -= taken
    return out.take()


def dummy_grf(op: Op, grf_bytes: i64, out: Collector) -> DepSet:
    """The whole register of which a dummy reads the first bytes."""
    if op.reads:
        start = row_start(op.reads.rows[0])
        out.add(start, start + grf_bytes)
    return out.take()
