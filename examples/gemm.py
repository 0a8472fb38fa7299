"""A matrix product on `dpas`: `gemm(a, b, c)` computes `c = a @ b.T`, as a linear layer does.

All three are row-major: `a` is M x k, `b` is N x k, and `c` is M x N with 32-bit sums. A work
group is one thread, and computes a tile of m x n; by default m = 32, n = 16 and k = 256. With
`simd` channels (8 on Xe-HPG and MTL, otherwise 16), the global size is (simd * N / n, M / m).

One step along k is 32 bytes deep, and its loads overlap the products of the step before.
"""

from typing import Literal, cast

from command_line import main
from iga_deps import IgaDepsError, Kernel, KernelBuilder, Platform
from iga_deps.frontend.blocks import has_2d_blocks
from iga_deps.frontend.interface import declare
from iga_deps.frontend.literals import TypeName
from iga_deps.frontend.messages import end_thread
from iga_deps.frontend.operands import condition, flag, imm
from tiles import ROWS, STEP_BYTES, BlockTiles, GatheredTiles, Problem

# The bytes of an element, and the type of the sums.
TYPES: dict[str, tuple[int, TypeName]] = {
    "bf16": (2, "f"),
    "f16": (2, "f"),
    "tf32": (4, "f"),
    "s8": (1, "d"),
    "u8": (1, "d"),
}
OTHER_GRFS = 24  # for the arguments, the addresses and the headers of messages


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
    depth = STEP_BYTES // TYPES[dtype][0]
    multiples = ("m", m, ROWS), ("n", n, lanes), ("k", k, depth), ("unroll", unroll, 2)
    for name, size, unit in multiples:
        if size <= 0 or size % unit:
            raise IgaDepsError(f"{name} has to be a positive multiple of {unit}, not {size}")


class _Gemm:
    def __init__(self, platform: Platform, dtype: str, m: int, n: int, steps: int) -> None:
        self.grf_bytes = platform.registers.grf_bytes
        self.lanes: Literal[8, 16] = 8 if self.grf_bytes == 32 else 16
        a_grfs, b_grfs = m * STEP_BYTES // self.grf_bytes, n * STEP_BYTES // self.grf_bytes
        c_grfs = m * n // self.lanes
        needed = c_grfs + 2 * (a_grfs + b_grfs) + OTHER_GRFS
        if needed > 256:
            raise IgaDepsError(f"this tile needs {needed} registers, which is too many")
        self.builder = builder = KernelBuilder(platform, "gemm", grf=128 if needed <= 128 else 256)
        kernel = declare(
            builder,
            {"a": "global", "b": "global", "c": "global"},
            simd=self.lanes,
            group_size=self.lanes,
            local_ids=False,
        )
        factors = cast(TypeName, dtype)
        # C is one column of dpas results after another.
        self.c = builder.claim("C", c_grfs, TYPES[dtype][1], lowest=True)
        self.a = [builder.claim("A", a_grfs, factors, lowest=True) for _ in range(2)]
        self.b = [builder.claim("B", b_grfs, factors, lowest=True) for _ in range(2)]
        self.counter = builder.claim("scalars", 1, "d", lowest=True).sub()
        problem = Problem(m, n, steps * STEP_BYTES)
        tiles = BlockTiles if has_2d_blocks(builder) else GatheredTiles
        self.tiles = tiles(builder, kernel, problem)
        for offset in range(0, self.c.size, 2 * self.grf_bytes):
            zeroed = self.c.region(offset, 2 * self.lanes, type="ud")
            builder.emit("mov", 2 * self.lanes, zeroed, imm(0, "ud"), no_mask=True)

    def load(self, step: int) -> None:
        self.tiles.load_step(self.a[step % 2], self.b[step % 2])

    def multiply(self, step: int) -> None:
        """Neighbours share their part of B, so that they can form a macro."""
        a, b = self.a[step % 2], self.b[step % 2]
        block_bytes, a_bytes = ROWS * self.grf_bytes, ROWS * STEP_BYTES
        offset = 0
        for column in range(0, b.size, block_bytes):
            for row in range(0, a.size, a_bytes):
                sums = self.c.reg(offset)
                factors = b.reg(column), a.reg(row)
                self.builder.emit("dpas.8x8", self.lanes, sums, sums, *factors, no_mask=True)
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
        self.tiles.store(self.c)
        end_thread(self.builder)
        return self.builder.build()


if __name__ == "__main__":
    main(build, __doc__, "dtype")
