"""Moves the tiles of `gemm.py` between row-major memory and the layouts that `dpas` wants.

For one step along k, a `dpas` takes 8 rows of A with 8 dwords each, row after row. Of B it takes
the same 8 dwords from one row for each channel, but transposed: a register has one dword of each
row. Both ways of loading below move plain bits, so neither depends on the type of the elements.
"""

from typing import NamedTuple

from iga_deps import KernelBuilder, RegBuffer
from iga_deps.frontend.addresses import add_offset
from iga_deps.frontend.blocks import load_2d, matrix, store_2d
from iga_deps.frontend.integers import multiply
from iga_deps.frontend.interface import Interface
from iga_deps.frontend.memory import load, store
from iga_deps.frontend.operands import Register, bits, imm

ROWS = 8  # of one dpas, which is also the number of GRFs in its result and in its part of B
STEP_DWORDS = 8
STEP_BYTES = 4 * STEP_DWORDS


class Problem(NamedTuple):
    m: int
    n: int
    row_bytes: int  # of A and of B


def product(
    builder: KernelBuilder, dst: Register, left: Register, right: Register | int
) -> Register:
    multiply(builder, 1, dst, left, right, no_mask=True)
    return dst


class BlockTiles:
    """With 2D block messages."""

    def __init__(self, builder: KernelBuilder, kernel: Interface, problem: Problem) -> None:
        self.builder, self.problem = builder, problem
        a, b, c = kernel.arguments.values()
        scalars = builder.claim("scalars", 1, "d")
        self.row = product(builder, scalars.sub(0), kernel.group_id(1), problem.m)
        self.column = product(builder, scalars.sub(4), kernel.group_id(0), problem.n)
        rows = product(builder, scalars.sub(8), kernel.group_count(1), problem.m)
        columns = product(builder, scalars.sub(12), kernel.group_count(0), problem.n)
        self.depth = scalars.sub(16)
        builder.emit("mov", 1, self.depth, imm(0, "d"), no_mask=True)
        self.a = matrix(builder, a, "ud", rows, problem.row_bytes // 4)
        self.b = matrix(builder, b, "ud", columns, problem.row_bytes // 4)
        self.c = matrix(builder, c, "ud", rows, columns)

    def load_step(self, a: RegBuffer, b: RegBuffer) -> None:
        builder, depth = self.builder, self.depth
        for row in range(0, self.problem.m, 32):
            shape = min(self.problem.m - row, 32), STEP_DWORDS
            load_2d(builder, a.reg(row * STEP_BYTES), self.a, self.row, depth, shape, plus=(row, 0))
        for row in range(0, self.problem.n, 16):
            part, shape = b.reg(row * STEP_BYTES), (16, STEP_DWORDS)
            load_2d(
                builder, part, self.b, self.column, depth, shape, plus=(row, 0), layout="transposed"
            )
        builder.emit("add", 1, depth, depth, imm(STEP_DWORDS, "w"), no_mask=True)

    def store(self, c: RegBuffer) -> None:
        m, n, _ = self.problem
        for column in range(0, n, 16):
            for row in range(0, m, ROWS):
                part, plus = c.reg(4 * (column * m + 16 * row)), (row, column)
                store_2d(self.builder, part, self.c, self.row, self.column, (ROWS, 16), plus=plus)


class GatheredTiles:
    """With an address for each channel, for the platforms that have no 2D blocks.

    These have 8 channels in a `dpas`, and so 8 dwords in each row of each operand.
    """

    def __init__(self, builder: KernelBuilder, kernel: Interface, problem: Problem) -> None:
        self.builder, self.problem = builder, problem
        self.a, self.b, self.c = kernel.arguments.values()
        m, n, row_bytes = problem
        scalars = builder.claim("scalars", 1)
        start, self.c_pitch = scalars.sub(0), scalars.sub(4)
        product(builder, self.c_pitch, kernel.group_count(0), 4 * n)
        for pointer, dimension, tile_bytes in (
            (self.a, 1, m * row_bytes),
            (self.b, 0, n * row_bytes),
            (self.c, 0, 4 * n),
            (self.c, 1, product(builder, scalars.sub(8), self.c_pitch, m)),
        ):
            product(builder, start, kernel.group_id(dimension), tile_bytes)
            add_offset(builder, pointer, pointer, start)
        self.a_offsets = self._four_rows(row_bytes)
        self.b_offsets = self._multiples([0x76543210], row_bytes)

    def _multiples(self, patterns: list[int], factor: Register | int) -> RegBuffer:
        """A new buffer with `factor` times each hexadecimal digit, from the lowest digit on."""
        builder = self.builder
        offsets, digits = builder.claim("offsets", len(patterns)), builder.claim("offsets", 1, "uw")
        for number, pattern in enumerate(patterns):
            builder.emit("mov", 8, digits.region(16 * number, 8), bits(pattern, "uv"), no_mask=True)
        builder.emit("mov", 8 * len(patterns), offsets, digits, no_mask=True)
        multiply(builder, 8 * len(patterns), offsets, offsets, factor, no_mask=True)
        builder.release(digits)
        return offsets

    def _four_rows(self, pitch: Register | int) -> RegBuffer:
        """The offsets with which 16 channels move 4 rows of 32 bytes, as 64-bit elements."""
        rows = self._multiples([0x11110000, 0x33332222], pitch)
        columns = self._multiples([0x32103210, 0x32103210], 8)
        self.builder.emit("add", 16, rows, rows, columns, no_mask=True)
        self.builder.release(columns)
        return rows

    def load_step(self, a: RegBuffer, b: RegBuffer) -> None:
        builder, (m, n, row_bytes) = self.builder, self.problem
        for row in range(0, m, 4):
            part = a.reg(row * STEP_BYTES, type="uq")
            load(builder, part, self.a, self.a_offsets, plus=row * row_bytes, size=16, no_mask=True)
        for row in range(0, n, 8):
            part = b.reg(row * STEP_BYTES, type="ud")
            load(builder, part, self.b, self.b_offsets, plus=row * row_bytes, count=STEP_DWORDS)
        for offsets, size in ((self.a_offsets, 16), (self.b_offsets, 8)):
            builder.emit("add", size, offsets, offsets, imm(STEP_BYTES, "uw"), no_mask=True)

    def store(self, c: RegBuffer) -> None:
        builder, (m, n, _) = self.builder, self.problem
        offsets = self._four_rows(self.c_pitch)
        for row in range(0, m, 4):
            for column in range(0, n, 8):
                part = c.reg(4 * (column * m + 8 * row), type="uq")
                store(builder, part, self.c, offsets, plus=4 * column, size=16, no_mask=True)
            builder.emit("mad", 16, offsets, offsets, self.c_pitch, imm(4, "uw"), no_mask=True)
