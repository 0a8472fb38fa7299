"""`dpas` and `dpasw`: dst = src0 + A x B, where A is src2 and B is src1."""

import numpy as np

from iga_deps.emulator.alu import formats
from iga_deps.emulator.alu.formats import NEAREST, is_float
from iga_deps.emulator.faults import Unsupported
from iga_deps.emulator.operands import size_of
from iga_deps.emulator.registers import UNSIGNED, Array, Elements, extent, packed
from iga_deps.emulator.steps import Site, Step
from iga_deps.emulator.threads import Threads
from iga_deps.isa.opcodes import DPASW
from iga_deps.isa.operands import File, Operand, Register
from iga_deps.isa.types import Type

_FULL_DEPTH = 8  # the rows of A lie this far apart, whatever the depth
_E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def _numbers(dwords: Array, type: Type) -> Array:
    """The elements that are packed into some rows, as doubles, with a row for each thread."""
    data = np.ascontiguousarray(dwords.T)
    if type.bits < 8:
        shifts = np.array(range(0, 8, type.bits), np.uint8)
        fields = (data.view(np.uint8)[..., None] >> shifts) % (1 << type.bits)
        fields = fields.reshape(len(data), -1)
        if is_float(type):
            return np.asarray(_E2M1[fields])
        sign = 1 << (type.bits - 1) if type.is_signed else 0
        return (fields ^ sign).astype(np.float64) - sign
    if is_float(type):
        return formats.float_values(data.view(UNSIGNED[type.bits // 8]), type).astype(np.float64)
    return data.view(formats.integer_dtype(type)).astype(np.float64)


class Dpas(Step):
    """The order in which the hardware rounds its sums is unknown. Here they are rounded once."""

    def __init__(self, site: Site, is_dummy: bool) -> None:
        super().__init__(site)
        instruction = site.instruction
        operation = instruction.operation
        if len(instruction.sources) != 3 or instruction.dst is None:
            raise Unsupported(f"`{operation.opcode}` is not emulated")
        src0, src1, src2 = instruction.sources
        self._is_dummy = is_dummy  # what it writes, the next member overwrites
        self._rows, self._depth = operation.repeat, operation.depth
        # The operations of one channel in one stage of the systolic array.
        self._packing = max(min(32 // max(src1.type.bits, src2.type.bits), 8), 1)
        self._is_shared = self.is_dynamic = operation.opcode is DPASW
        own_rows = (self._rows + 1) // 2 if self._is_shared else self._rows
        a_elements = (_FULL_DEPTH * (own_rows - 1) + self._depth) * self._packing
        b_elements = self._depth * self._packing * instruction.size
        self._a = self._run_of(src2, -(-a_elements * src2.type.bits // 32), 4)
        self._b = self._run_of(src1, b_elements * src1.type.bits // 32, 4)
        results = self._rows * instruction.size
        self._dst = self._run_of(instruction.dst, results, size_of(instruction.dst.type))
        self._addend = None
        if not (isinstance(src0, Register) and src0.file is File.NULL):
            self._addend = self._run_of(src0, results, size_of(src0.type))
        self._types = instruction.dst.type, src0.type, src1.type, src2.type
        self.reads = self._a.touched | self._b.touched
        self.reads |= self._addend.touched if self._addend else 0
        self.writes = self._dst.touched

    def _run_of(self, operand: Operand, count: int, size: int) -> Elements:
        target = self.site.target
        if not isinstance(operand, Register) or operand.file is not File.GRF:
            raise Unsupported(f"`{operand}` is not emulated as an operand of `dpas`")
        start, end = extent(operand, target.grf_bytes, target.grfs)
        if start + count * size > end:
            raise Unsupported(f"`{operand}` runs past the last register")
        return packed(start, count, size)

    def ready(self, threads: Threads) -> Array | None:
        """The two threads of a fused pair execute a `dpasw` together."""
        has_partner: Array = threads.members[self._partners(threads)]
        return has_partner

    def _partners(self, threads: Threads) -> Array:
        """For each column, the slot of the other thread of its pair. An odd one out has its own."""
        within = threads.slots % threads.group_size
        partners: Array = threads.slots - within + np.minimum(within ^ 1, threads.group_size - 1)
        return partners

    def run(self, threads: Threads) -> None:
        if self._is_dummy:
            return
        dst_type, addend_type, _, _ = self._types
        product = self._matrix_a(threads) @ self._matrix_b(threads)
        total = product.reshape(threads.width, -1).T
        if self._addend is not None:
            bits = self._addend.read(threads.window)
            if is_float(addend_type):
                total = total + formats.float_values(bits, addend_type)
            else:
                total = total + bits.view(formats.integer_dtype(addend_type))
        if is_float(dst_type):
            bits = formats.float_bits(np.ascontiguousarray(total), dst_type, NEAREST)
        else:
            bits = total.astype(np.int64).astype(self._dst.dtype)
        blend = self.channels.enabled(threads).blend
        blend = None if blend is None else np.tile(blend, (self._rows, 1))
        self._dst.write(threads.window, bits, blend)

    def _matrix_a(self, threads: Threads) -> Array:
        """It is packed by rows. For `dpasw`, the even thread has the first half of them."""
        row = _FULL_DEPTH * self._packing
        values = _numbers(self._a.read(threads.window), self._types[3])
        values = np.pad(values, ((0, 0), (0, -values.shape[1] % row)))
        if self._is_shared:
            columns = np.zeros(threads.count, np.intp)
            columns[threads.slots] = np.arange(threads.width)
            others = values[columns[self._partners(threads)]]
            is_odd = (threads.slots % threads.group_size % 2 == 1)[:, None]
            values = np.where(is_odd, np.hstack([others, values]), np.hstack([values, others]))
        matrix = values.reshape(threads.width, -1, row)
        return matrix[:, : self._rows, : self._depth * self._packing]

    def _matrix_b(self, threads: Threads) -> Array:
        """Dword j of each register holds consecutive elements of column j."""
        type, size = self._types[2], self.channels.size
        values = _numbers(self._b.read(threads.window), type)
        by_dword = values.reshape(threads.width, -1, size, max(32 // type.bits, 1))
        return by_dword.transpose(0, 1, 3, 2).reshape(threads.width, -1, size)
