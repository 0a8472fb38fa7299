"""Adds two vectors: `c[i] = a[i] + b[i]` for each global id below `n`, in groups of 64."""

import iga_deps
from command_line import main
from iga_deps.frontend.interface import declare
from iga_deps.frontend.memory import load, store
from iga_deps.frontend.messages import end_thread
from iga_deps.frontend.operands import condition, flag, imm, null


def build(platform: str) -> iga_deps.Kernel:
    builder = iga_deps.KernelBuilder(platform, "add")
    kernel = declare(
        builder, {"a": "global", "b": "global", "c": "global", "n": "d"}, group_size=64
    )
    a, b, c, n = kernel.arguments.values()
    index, inside = kernel.global_id(), flag(0)
    offsets, x, y = kernel.vector("offsets"), kernel.vector("x", "f"), kernel.vector("y", "f")

    builder.emit("cmp", kernel.simd, null("d"), index, n, cond=condition("lt", inside))
    builder.emit("shl", kernel.simd, offsets, index, imm(2, "uw"))
    load(builder, x, a, offsets, pred=inside)
    load(builder, y, b, offsets, pred=inside)
    builder.emit("add", kernel.simd, x, x, y)
    store(builder, x, c, offsets, pred=inside)
    end_thread(builder)
    return builder.build()


if __name__ == "__main__":
    main(build, __doc__)
