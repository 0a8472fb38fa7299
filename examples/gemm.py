"""Generates a GEMM microkernel on `dpas`: one thread computes an m x n tile of C = A B.

Surfaces 0, 1 and 2 hold A, B and C, packed as the registers want them. One step along k is 32
bytes deep. A step of A is m rows of it; a step of B is a VNNI block for each group of columns;
C is one group of columns after another. The loads of a step overlap the products of the last.

`python examples/gemm.py xehpc bf16` prints the assigned kernel.
"""

import sys

import iga_deps
from block_io import BlockIo, builder_for
from iga_deps import IgaDepsError, Kernel, Platform
from iga_deps.frontend.operands import condition, flag, imm

# The bytes of an element, and the type of the sums.
TYPES = {"bf16": (2, "f"), "f16": (2, "f"), "tf32": (4, "f"), "s8": (1, "d"), "u8": (1, "d")}
A, B, C = range(3)
ROWS = 8  # of one dpas, which is also the GRFs of its accumulator and of its part of B
STEP_BYTES = 32


def build(
    platform: str, dtype: str = "bf16", m: int = 32, n: int = 16, k: int = 256, unroll: int = 2
) -> Kernel:
    """`unroll` is the even number of steps in the loop. With enough of them there is no loop."""
    hardware = Platform.load(platform)
    _check(hardware, dtype, m, n, k, unroll)
    steps = k * TYPES[dtype][0] // STEP_BYTES
    gemm = _Gemm(hardware, dtype, m, n, steps)
    trips = (steps - 1) // unroll
    gemm.load(0)
    if trips:
        gemm.loop(trips, unroll)
    for step in range(trips * unroll, steps):
        if step + 1 < steps:
            gemm.load(step + 1)
        gemm.multiply(step)
    return gemm.finish()


def _check(platform: Platform, dtype: str, m: int, n: int, k: int, unroll: int) -> None:
    lanes = platform.registers.grf_bytes // 4
    if "dpas" not in platform.opcodes:
        raise IgaDepsError(f"{platform.name} has no dpas")
    if dtype not in TYPES:
        raise IgaDepsError(f"gemm is not implemented for {dtype}; choose from {', '.join(TYPES)}")
    if dtype == "tf32" and lanes < 16:
        raise IgaDepsError(f"the dpas of {platform.name} has no tf32")
    depth = STEP_BYTES // TYPES[dtype][0]
    multiples = ("m", m, ROWS), ("n", n, lanes), ("k", k, depth), ("unroll", unroll, 2)
    for name, size, unit in multiples:
        if size <= 0 or size % unit:
            raise IgaDepsError(f"{name} has to be a positive multiple of {unit}, not {size}")


class _Gemm:
    def __init__(self, platform: Platform, dtype: str, m: int, n: int, steps: int) -> None:
        self.grf_bytes = platform.registers.grf_bytes
        self.lanes = self.grf_bytes // 4
        a_grfs, b_grfs = m * STEP_BYTES // self.grf_bytes, n * STEP_BYTES // self.grf_bytes
        c_grfs = m * n // self.lanes
        builder = builder_for(platform, f"gemm_{dtype}", c_grfs + 2 * (a_grfs + b_grfs) + 1)
        self.builder, self.io = builder, BlockIo(builder)
        scalars = builder.claim("scalars", 1)
        self.cursors = [scalars.sub(4 * surface) for surface in (A, B, C)]
        self.counter = scalars.sub(12, "d")
        self.a = [builder.claim("A", a_grfs, dtype) for _ in range(2)]
        self.b = [builder.claim("B", b_grfs, dtype, block=ROWS) for _ in range(2)]
        self.c = builder.claim("C", c_grfs, TYPES[dtype][1], block=ROWS)
        tiles = self.a[0].size * steps, self.b[0].size * steps, self.c.size
        for cursor, size in zip(self.cursors, tiles, strict=True):
            self.io.point_at_tile(cursor, size)
        for offset in range(0, self.c.size, 2 * self.grf_bytes):
            zeroed = self.c.region(offset, 2 * self.lanes, type="ud")
            builder.emit("mov", 2 * self.lanes, zeroed, imm(0, "ud"), no_mask=True)

    def load(self, step: int) -> None:
        for surface, buffer in ((A, self.a[step % 2]), (B, self.b[step % 2])):
            self.io.load(buffer, surface, self.cursors[surface])
            self.io.advance(self.cursors[surface], buffer.size)

    def multiply(self, step: int) -> None:
        """Neighbours share their part of B, so that they can form a macro."""
        a, b, emit = self.a[step % 2], self.b[step % 2], self.builder.emit
        block_bytes, a_bytes = ROWS * self.grf_bytes, ROWS * STEP_BYTES
        offset = 0
        for column in range(0, b.size, block_bytes):
            for row in range(0, a.size, a_bytes):
                sums = self.c.reg(offset, ROWS)
                factors = b.reg(column, ROWS), a.reg(row, a_bytes // self.grf_bytes)
                emit("dpas.8x8", self.lanes, sums, sums, *factors, no_mask=True)
                offset += block_bytes

    def loop(self, trips: int, unroll: int) -> None:
        emit, counter, more = self.builder.emit, self.counter, flag(0)
        emit("mov", 1, counter, imm(trips, "d"), no_mask=True)
        self.builder.label("k_loop")
        emit("add", 1, counter, counter, imm(-1, "w"), cond=condition("gt", more), no_mask=True)
        for step in range(unroll):
            self.load(step + 1)
            self.multiply(step)
        emit("jmpi", 1, "k_loop", pred=more, no_mask=True)

    def finish(self) -> Kernel:
        self.io.store(self.c, C, self.cursors[C])
        self.io.end_thread()
        return self.builder.build()


if __name__ == "__main__":
    try:
        print(iga_deps.assign(build(*sys.argv[1:3] or ["xehpc"])).text, end="")  # type: ignore[arg-type]
    except IgaDepsError as error:
        sys.exit(error.render())
