"""The bytes that an instruction reads and writes.

*Exact* footprints are what production compilers honour, and what the error level checks.
*Widened* ones add every workaround and every safe guess, for the strict level. `n0`, `tdr`
and `msg` are left out because the hardware orders them; special registers have no bytes.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.depset import (
    ACCUMULATORS,
    ADDRESS,
    EMPTY,
    FLAGS,
    POSITIONS,
    SCALAR,
    Collector,
    DepSet,
)
from iga_deps.hardware.checks import result_grfs, slot_bytes
from iga_deps.hardware.messages import LONGEST_PAYLOAD, UNKNOWN, Message, Payload, decode_message
from iga_deps.hardware.pipes import TOKEN
from iga_deps.hardware.systolic import (
    DESTINATION,
    FULL_DEPTH,
    FULL_REPEAT,
    dpas_grfs,
    src2_bytes,
)
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import ACC_WRITE, UNKNOWN_OPERANDS, Instruction, flag_bit
from iga_deps.isa.opcodes import CSEL, MULLH, SEL, Form
from iga_deps.isa.operands import Address, File, Indirect, Operand, Region, Register
from iga_deps.isa.types import DOUBLE, INTEGER

_FIRST_MME: Final = 8  # the encoding places mme0 at acc8


@final
class DepSetBuilder:
    """Builds the footprints of valid instructions. One builder serves one thread."""

    def __init__(self, target: Target, widened: bool = True) -> None:
        self.target: Final = target
        self.widened: Final = widened
        self._out: Final = Collector()
        self._grf_bytes: Final = target.grf_bytes
        self._grf_end: Final = target.grfs * target.grf_bytes

    def reads(self, instruction: Instruction, message: Message | None = None) -> DepSet:
        """`message` saves decoding a send again."""
        form = instruction.operation.form
        if form is Form.SYNC or form is Form.NOP or form is Form.ILLEGAL:
            return EMPTY
        if instruction.guard.flag is not None:
            self._predicate(instruction, instruction.guard.flag)
        if form is Form.SEND:
            self._send_reads(instruction, message or decode_message(instruction, self.target))
        elif form is Form.DPAS:
            self._dpas_reads(instruction)
        else:
            self._source_reads(instruction)
        notes = instruction.notes
        if notes is not None:
            for extents in notes.reads.values():
                self._stated(extents)
        return self._out.take()

    def writes(self, instruction: Instruction, message: Message | None = None) -> DepSet:
        if message is None and instruction.operation.form is Form.SEND:
            message = decode_message(instruction, self.target)
        dst = instruction.dst
        notes = instruction.notes
        if notes is not None and notes.writes is not None:
            self._stated(notes.writes)
        if dst is not None and not _is_replaced(instruction, dst, message):
            self._destination(instruction, dst, message)
        if isinstance(dst, Register) and dst.mme >= 0:
            self._math_macro(dst)
        condition = instruction.condition
        opcode = instruction.operation.opcode
        if condition is not None and opcode is not SEL and opcode is not CSEL:
            start = flag_bit(condition.flag) + instruction.offset
            self._flag_bits(start, start + instruction.size)
        if opcode.writes_acc or instruction.has(ACC_WRITE):
            self._implicit_accumulator(instruction)
        return self._out.take()

    def rewrites(self, instruction: Instruction) -> DepSet:
        """The words that a byte destination reads in order to write them back (D4)."""
        dst = instruction.dst
        if dst is None or dst.type.bits > 8 or not self.target.byte_write_word:
            return EMPTY
        form = instruction.operation.form
        if form is not Form.ALU and form is not Form.MATH:
            return EMPTY
        if isinstance(dst, Indirect):
            return self.writes(instruction)
        if isinstance(dst, Register) and dst.file is File.GRF:
            self._region(dst, instruction.size, True, 2)
        return self._out.take()

    # Operands of arithmetic and branches

    def _source_reads(self, instruction: Instruction) -> None:
        sources = instruction.sources
        is_branch = instruction.operation.form is Form.BRANCH
        for position in range(len(sources)):
            source = sources[position]
            if isinstance(source, Register):
                if _is_stated(instruction, position, False):
                    continue
                if is_branch:
                    self._slot(instruction, source)
                else:
                    self._source(instruction, source, position)
            elif isinstance(source, Indirect):
                self._pointer(source, instruction.size)
                if not _is_stated(instruction, position, True):
                    self._any_grf()
        dst = instruction.dst
        if isinstance(dst, Indirect):
            self._pointer(dst, instruction.size)
        if instruction.operation.opcode.reads_acc:
            self._implicit_accumulator(instruction)
        if self.widened and self.target.shared_source_grf:
            self._shared_registers(instruction)

    def _source(self, instruction: Instruction, source: Register, position: i64) -> None:
        channels = instruction.size
        granule: i64 = 1
        if self.widened:
            # IGA takes a whole row even where the execution size is smaller.
            channels = max(channels, source.layout(channels, False).width)
            if position == 1 and self.target.src1_two_grfs and source.file is File.GRF:
                first, last = self._grf_span(source, instruction.size)
                granule = self._grf_bytes if last > first else 1
        self._region(source, channels, False, granule)
        if source.mme >= 0:
            self._math_macro(source)

    def _destination(self, instruction: Instruction, dst: Operand, message: Message | None) -> None:
        form = instruction.operation.form
        if message is not None:
            self._result(instruction, message)
        elif form is Form.DPAS:
            first, end = dpas_grfs(instruction, DESTINATION, self._grf_bytes)
            self._whole_grfs(first, end - first)
        elif not isinstance(dst, Register):
            self._any_grf()
        elif form is Form.BRANCH:
            self._slot(instruction, dst)
        elif dst.file is not File.GRF:
            self._region(dst, instruction.size, True, 1)
        else:
            granule = self._write_granule(instruction, dst)
            self._region(dst, instruction.size, True, granule)
            self._whole_grfs(dst.number, result_grfs(instruction))
            if instruction.operation.opcode is MULLH:  # the high halves lie one GRF on
                self._region(dst, instruction.size, True, granule, self._grf_bytes)

    def _write_granule(self, instruction: Instruction, dst: Register) -> i64:
        target = self.target
        if not self.widened:
            return 1
        is_math = instruction.operation.form is Form.MATH
        if is_math and target.math_whole_grf and not target.strategy.math_pipe:
            return self._grf_bytes
        if target.df_whole_grf and instruction.traits() & DOUBLE:
            return self._grf_bytes
        return 2 if dst.type.bits <= 8 and target.byte_write_word else 1

    def _region(
        self, register: Register, channels: i64, written: bool, granule: i64, shift: i64 = 0
    ) -> None:
        """The elements of a direct operand, rounded outward to `granule` bytes."""
        region = register.layout(channels, written)
        file = register.file
        if file is File.GRF:
            base = register.number * self._grf_bytes + shift
            self._elements(register, region, channels, base, granule, self._grf_end)
        elif file is File.ACC or file is File.MME:
            self._accumulator(register, region, channels)
        elif file is File.FLAG:
            start = 32 * register.number + register.first_bit
            for channel in range(channels if region.last_element(channels) else 1):
                first = start + region.element(channel) * register.type.bits
                self._flag_bits(first, first + register.type.bits)
        elif file is File.ADDRESS:
            self._elements(register, region, channels, ADDRESS, 1, SCALAR)
        elif file is File.SCALAR:
            self._elements(register, region, channels, SCALAR, 1, FLAGS)

    def _elements(
        self, register: Register, region: Region, channels: i64, base: i64, granule: i64, limit: i64
    ) -> None:
        bits = register.type.bits
        start = 8 * base + register.first_bit
        run = region.run(channels)
        channel: i64 = 0
        while channel < channels:
            first = start + region.element(channel) * bits
            end = start + (region.element(channel + run - 1) + 1) * bits
            rounded_end = (((end + 7) >> 3) + granule - 1) & -granule
            self._out.add(first >> 3 & -granule, min(rounded_end, limit))
            channel += run

    def _grf_span(self, register: Register, channels: i64) -> tuple[i64, i64]:
        """The first and the last GRF of a source."""
        elements = register.layout(channels, False).last_element(channels) + 1
        last_byte = (register.first_bit + elements * register.type.bits - 1) >> 3
        return register.number, register.number + last_byte // self._grf_bytes

    def _shared_registers(self, instruction: Instruction) -> None:
        """Read suppression on Xe-LP: a GRF that two sources touch is read whole."""
        sources = instruction.sources
        for later in range(1, len(sources)):
            for earlier in range(later):
                one, other = sources[earlier], sources[later]
                if not isinstance(one, Register) or not isinstance(other, Register):
                    continue
                if one.file is File.GRF and other.file is File.GRF:
                    first, last = self._grf_span(one, instruction.size)
                    other_first, other_last = self._grf_span(other, instruction.size)
                    shared = max(first, other_first)
                    self._whole_grfs(shared, min(last, other_last) + 1 - shared)

    def _slot(self, instruction: Instruction, register: Register) -> None:
        if register.file is File.GRF:
            start = register.number * self._grf_bytes + register.first_bit // 8
            self._out.add(start, start + slot_bytes(instruction, register, self.target))
        else:
            self._region(register, 1, False, 1)

    def _pointer(self, operand: Indirect, channels: i64) -> None:
        start = ADDRESS + 2 * max(operand.pointer.sub, 0)
        self._out.add(start, start + 2 * operand.addresses(channels))

    # Flags and accumulators

    def _predicate(self, instruction: Instruction, flag: Register) -> None:
        if not self.widened and self.target.strategy.classify(instruction) == TOKEN:
            return  # A1
        start = flag_bit(flag) + instruction.offset
        end = start + instruction.size
        group = instruction.guard.group
        if group.endswith("h"):
            size: i64 = int(group[3:-1])
            start, end = start & -size, (end + size - 1) & -size
        elif group and self.widened:
            start, end = start & -32, (end + 31) & -32
            if group.endswith("v"):
                self._flag_bits(0, 64)
        self._flag_bits(start, end)

    def _flag_bits(self, start: i64, end: i64) -> None:
        if self.widened:
            start, end = start & -8, (end + 7) & -8
        self._out.add(FLAGS + start, min(FLAGS + end, ACCUMULATORS))

    def _accumulator(self, register: Register, region: Region, channels: i64) -> None:
        is_mme = register.file is File.MME
        number = register.number + (_FIRST_MME if is_mme else 0)
        if not self.widened:
            if not is_mme:
                base = ACCUMULATORS + number * self._grf_bytes
                self._elements(register, region, channels, base, 1, POSITIONS)
            return
        bits = register.first_bit + (region.last_element(channels) + 1) * register.type.bits
        last = number + (bits - 1) // (8 * self._grf_bytes)
        self._accumulator_pairs(number, last, register.type.traits & INTEGER != 0)
        if number >= _FIRST_MME:
            self._accumulator_pairs(number - _FIRST_MME, last - _FIRST_MME, False)

    def _accumulator_pairs(self, first: i64, last: i64, is_integer: bool) -> None:
        """The layout inside a pair depends on the type, so any access takes all of it."""
        end = max((last | 1) + 1, last + 2 if is_integer else 0)
        start = ACCUMULATORS + (first & -2) * self._grf_bytes
        self._out.add(start, min(ACCUMULATORS + end * self._grf_bytes, POSITIONS))

    def _implicit_accumulator(self, instruction: Instruction) -> None:
        dst = instruction.dst
        element_bytes: i64 = 4 if dst is None else max(dst.type.bits // 8, 1)
        size = instruction.size * element_bytes
        if not self.widened:
            self._out.add(ACCUMULATORS, ACCUMULATORS + size)
            return
        self._accumulator_pairs(0, (size - 1) // self._grf_bytes, False)
        moved = instruction.offset * element_bytes // 32  # where IGA puts the write
        self._accumulator_pairs(moved, moved, False)

    def _math_macro(self, register: Register) -> None:
        if self.widened:
            start = ACCUMULATORS + (_FIRST_MME + register.mme) * self._grf_bytes
            self._out.add(start, start + self._grf_bytes)
            self._accumulator_pairs(register.mme, register.mme, False)

    # Sends and dpas

    def _send_reads(self, instruction: Instruction, message: Message) -> None:
        self._payload(instruction, message.src0, 0)
        self._payload(instruction, message.src1, 1)
        for source in instruction.sources:
            descriptor = source.surface if isinstance(source, Address) else source
            if not isinstance(descriptor, Register):
                continue
            if descriptor.file is File.SCALAR:
                start = SCALAR + max(descriptor.sub, 0)
                self._out.add(start, start + 8)
            elif descriptor.file is File.ADDRESS and self.widened:  # A4
                self._out.add(ADDRESS, ADDRESS + self.target.address_bytes)

    def _payload(self, instruction: Instruction, payload: Payload, position: i64) -> None:
        operand = payload.operand
        if isinstance(operand, Indirect):  # each byte of s0 names one GRF
            start = SCALAR + max(operand.pointer.sub, 0)
            self._out.add(start, min(start + self._length(payload), FLAGS))
            if not _is_stated(instruction, position, True):
                self._any_grf()
        elif isinstance(operand, Register):
            if not _is_stated(instruction, position, payload.length == UNKNOWN):
                self._whole_grfs(operand.number, self._length(payload))

    def _result(self, instruction: Instruction, message: Message) -> None:
        length = self._length(message.dst)
        narrow_slm = message.is_slm and length == 1 and instruction.size <= 8
        if narrow_slm and self.widened and self.target.slm_load_two_grfs:
            length = 2
        dst = message.dst.operand
        if isinstance(dst, Register):
            self._whole_grfs(dst.number, length)

    def _length(self, payload: Payload) -> i64:
        return LONGEST_PAYLOAD if payload.length == UNKNOWN and self.widened else payload.least

    def _dpas_reads(self, instruction: Instruction) -> None:
        for position in range(len(instruction.sources)):
            if not _is_stated(instruction, position, False):
                first, end = dpas_grfs(instruction, position, self._grf_bytes)
                widened = self._widened_dpas(instruction, position) if self.widened else 0
                self._whole_grfs(first, max(end - first, widened))

    def _widened_dpas(self, instruction: Instruction, position: i64) -> i64:
        """The GRFs of a source under the workarounds."""
        if position == 1 and self.target.dpas_src1_full:
            return 8
        source = instruction.sources[position]
        if position != 2 or not isinstance(source, Register):
            return 0
        operation = instruction.operation
        size = src2_bytes(instruction, operation.depth, operation.repeat)  # all rows of a dpasw
        if self.target.dpas_src2_full:
            size = src2_bytes(instruction, FULL_DEPTH, FULL_REPEAT)
        return (source.first_bit // 8 + size + self._grf_bytes - 1) // self._grf_bytes

    def _whole_grfs(self, first: i64, count: i64) -> None:
        start = first * self._grf_bytes
        self._out.add(start, min(start + count * self._grf_bytes, self._grf_end))

    def _any_grf(self) -> None:
        if self.widened:
            self._out.add(0, self._grf_end)

    def _stated(self, extents: list[range]) -> None:
        for extent in extents:
            self._out.add(extent.start, extent.stop)


def _is_stated(instruction: Instruction, position: i64, is_unknown: bool) -> bool:
    """Whether the author has given the extent of this source."""
    notes = instruction.notes
    if notes is None:
        return False
    return position in notes.reads or (is_unknown and UNKNOWN_OPERANDS in notes.reads)


def _is_replaced(instruction: Instruction, dst: Operand, message: Message | None) -> bool:
    """A comment can stand for an unknown destination; only a builder overrides a known one."""
    notes = instruction.notes
    if notes is None or notes.writes is None:
        return False
    return (
        notes.overrides_dst
        or isinstance(dst, Indirect)
        or (message is not None and message.dst.length == UNKNOWN)
    )
