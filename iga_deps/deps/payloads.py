"""The last two GRFs of a send, which it may still read after its `.src` (rule E4)."""

from mypy_extensions import i64

from iga_deps.deps.depset import ADDRESS, Collector, DepSet, row_start
from iga_deps.deps.ops import Op
from iga_deps.hardware.messages import Message
from iga_deps.isa.operands import Register


def grfs_given(message: Message) -> i64:
    """How many GRFs a send surely hands to its class."""
    return message.src0.least + message.src1.least


def late_grfs(op: Op, message: Message, grf_bytes: i64, out: Collector) -> DepSet:
    wanted: i64 = 2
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
    start = row_start(op.reads.rows[0]) if op.reads else i64(0)
    out.add(start, start + grf_bytes if op.reads else start)
    return out.take()
