"""A softmax over each row of 64 floats: `softmax(x, y)`, with a work group of 64 for each row.

Each of the four threads of a group holds 16 elements. For the maximum and for the sum, a thread
reduces its own elements, and then the threads exchange their results through local memory.
"""

import math

import iga_deps
from command_line import main
from iga_deps import KernelBuilder, RegBuffer
from iga_deps.frontend.addresses import Local
from iga_deps.frontend.blocks import load_block, store_block
from iga_deps.frontend.interface import Interface, declare
from iga_deps.frontend.memory import load, store
from iga_deps.frontend.messages import barrier, end_thread, fence
from iga_deps.frontend.operands import Register, condition, flag, imm, neg

ROW, SIMD = 64, 16
THREADS = ROW // SIMD
PARTS_BYTES = 4 * THREADS  # a float from each thread


def build(platform: str) -> iga_deps.Kernel:
    builder = KernelBuilder(platform, "softmax")
    kernel = declare(
        builder, {"x": "global", "y": "global"}, group_size=ROW, local_memory=2 * PARTS_BYTES
    )
    x, y = kernel.arguments.values()
    offsets, values = kernel.global_id(), kernel.vector("values", "f")
    builder.emit("shl", SIMD, offsets, offsets, imm(2, "uw"))
    load(builder, values, x, offsets)

    largest = reduce_row(builder, kernel, values, "max", Local(0))
    builder.emit("add", SIMD, values, values, neg(largest))
    builder.emit("mul", SIMD, values, values, imm(math.log2(math.e), "f"))
    builder.emit("math.exp", SIMD, values, values)  # to the base 2

    # The sums get a place of their own, since another thread may still be reading the maxima.
    total = reduce_row(builder, kernel, values, "sum", Local(PARTS_BYTES))
    builder.emit("math.inv", 1, total, total)
    builder.emit("mul", SIMD, values, values, total)
    store(builder, values, y, offsets)
    end_thread(builder)
    return builder.build()


def reduce_row(
    builder: KernelBuilder, kernel: Interface, values: RegBuffer, kind: str, parts: Local
) -> Register:
    """The `max` or the `sum` of the whole row, as a scalar."""
    own = reduce_channels(builder, values, SIMD, kind)
    slot = builder.claim("slot", 1)
    builder.emit("shl", 1, slot.sub(), kernel.thread_id(), imm(2, "uw"), no_mask=True)
    store_block(builder, own.span(0, 4), parts, slot.sub())
    fence(builder, memory="slm")
    barrier(builder)
    load_block(builder, own.span(0, PARTS_BYTES), parts)
    result = reduce_channels(builder, own, THREADS, kind)
    builder.release(own, slot)
    return result.sub()


def reduce_channels(builder: KernelBuilder, values: RegBuffer, count: int, kind: str) -> RegBuffer:
    """A new buffer whose first element combines the first `count` of `values`."""
    result = builder.claim("reduced", 1, "f")
    upper = builder.claim("upper", 1, "f")
    while count > 1:
        count //= 2
        # Float arithmetic wants its operands at the same place in their registers. An integer
        # `mov` can bring the upper half there.
        half = values.region(4 * count, count, type="ud")
        builder.emit("mov", count, upper.reg(type="ud"), half, no_mask=True)
        if kind == "max":
            larger = condition("ge", flag(0))
            builder.emit("sel", count, result, values, upper, cond=larger, no_mask=True)
        else:
            builder.emit("add", count, result, values, upper, no_mask=True)
        values = result
    builder.release(upper)
    return result


if __name__ == "__main__":
    main(build, __doc__)
