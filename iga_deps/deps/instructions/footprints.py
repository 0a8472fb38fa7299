"""The bytes that an instruction reads and writes: its *footprints*.

There are two of each. The *exact* footprint is what production compilers honour, and what the
error level checks. The *widened* one, for the strict level, adds every hardware workaround and
takes each guess at its largest. docs/model.md lists the rules that comments name, such as D4.

`n0`, `tdr` and `msg` are left out, because the hardware orders them. So are the special registers,
such as `cr0`, which have side effects and no bytes: see `special_registers.py`.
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
from iga_deps.deps.values.bounds import Bound
from iga_deps.hardware.checks import branch_register_bytes, high_half_grfs, result_grfs
from iga_deps.hardware.messages import UNKNOWN, Message, Payload, block_address, decode_message
from iga_deps.hardware.pipes import TOKEN
from iga_deps.hardware.systolic import (
    DESTINATION,
    FULL_DEPTH,
    FULL_REPEAT,
    dpas_bytes,
    dpas_operand,
    src2_bytes,
)
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import ACC_WRITE, UNKNOWN_OPERANDS, Instruction, flag_bit
from iga_deps.isa.opcodes import MOVI, MULLH, Form
from iga_deps.isa.operands import (
    OMITTED,
    PACKED,
    Address,
    File,
    Indirect,
    Operand,
    Region,
    Register,
    strided,
)
from iga_deps.isa.pickling import Recipe
from iga_deps.isa.types import DOUBLE, INTEGER, UD

_FLAG_BITS: Final = 32  # in one flag register
_FIRST_MME: Final = 8  # the encoding places mme0 at acc8
_MOST_ADDRESSES: Final = 64  # a bound with more values counts as all from its lowest to its highest

# Where known values put an instruction's indirect operands. The key is the position of a source, or
# `DESTINATION`. The list has the byte addresses at which each row, or each GRF of a gather, may
# start. None is an address that is not known, and so is a missing key.
Pointers = dict[int, list[Bound | None]]
_NO_POINTERS: Final[Pointers] = {}
_ANYWHERE: Final[list[Bound | None]] = [None]


@final
class DepSetBuilder:
    """Builds the footprints of valid instructions. One builder serves one thread."""

    def __init__(self, target: Target, widened: bool = True) -> None:
        self.target: Final = target
        self.widened: Final = widened
        self._out: Final = Collector()
        self._grf_bytes: Final = target.grf_bytes
        self._grf_end: Final = target.grfs * target.grf_bytes
        self._pointers = _NO_POINTERS
        # An operand that may touch any GRF only sets this flag, and `_take` adds the GRFs. Some
        # kernels have hundreds of such operands, and they then share a few large sets.
        self._touches_any_grf = False
        self._with_all_grfs: Final[dict[DepSet, DepSet]] = {}

    def reads(
        self,
        instruction: Instruction,
        message: Message | None = None,
        pointers: Pointers | None = None,
    ) -> DepSet:
        """`message` and `pointers` tell what known values add to the text."""
        self._pointers = _NO_POINTERS if pointers is None else pointers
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
        return self._take()

    def writes(
        self,
        instruction: Instruction,
        message: Message | None = None,
        pointers: Pointers | None = None,
    ) -> DepSet:
        self._pointers = _NO_POINTERS if pointers is None else pointers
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
        flag = instruction.written_flag()
        if flag is not None:
            start = flag_bit(flag) + instruction.offset
            self._flag_bits(start, start + instruction.size)
        if instruction.operation.opcode.writes_acc or instruction.has(ACC_WRITE):
            self._implicit_accumulator(instruction)
        return self._take()

    def predicate(self, instruction: Instruction) -> DepSet:
        """The flag bits that its predicate reads."""
        if instruction.guard.flag is not None:
            self._predicate(instruction, instruction.guard.flag)
        return self._take()

    def rewrites(self, instruction: Instruction, pointers: Pointers | None = None) -> DepSet:
        """The words that a byte destination reads in order to write them back (D4)."""
        dst = instruction.dst
        if dst is None or dst.type.bits > 8 or not self.target.byte_write_word:
            return EMPTY
        form = instruction.operation.form
        if form is not Form.ALU and form is not Form.MATH:
            return EMPTY
        if isinstance(dst, Indirect):
            if pointers is None or DESTINATION not in pointers:
                return self.writes(instruction)
            self._pointers = pointers
            self._indirect(instruction, dst, DESTINATION, 2)
        elif isinstance(dst, Register) and dst.file is File.GRF:
            self._region(dst, instruction.size, True, 2)
        return self._take()

    def _take(self) -> DepSet:
        positions = self._out.take()
        if not self._touches_any_grf:
            return positions
        self._touches_any_grf = False
        rest = positions.within(ADDRESS, POSITIONS)
        if rest not in self._with_all_grfs:
            self._out.add(0, self._grf_end)
            self._with_all_grfs[rest] = self._out.take().union(rest)
        return self._with_all_grfs[rest]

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
                    self._branch_register(instruction, source)
                else:
                    self._source(instruction, source, position)
            elif isinstance(source, Indirect):
                self._pointer(instruction, source)
                if _is_stated(instruction, position, True):
                    continue
                if is_movi_source(instruction, source):
                    self._movi_source(source, position)
                else:
                    granule = self._read_granule(instruction, position)
                    self._indirect(instruction, source, position, granule)
        dst = instruction.dst
        if isinstance(dst, Indirect):
            self._pointer(instruction, dst)
        if instruction.operation.opcode.reads_acc:
            self._implicit_accumulator(instruction)
        if self.widened and self.target.shared_source_grf:
            self._shared_registers(instruction)

    def _source(self, instruction: Instruction, source: Register, position: i64) -> None:
        channels = instruction.size
        if self.widened:
            # IGA takes a whole row even where the execution size is smaller.
            channels = max(channels, source.layout(channels, False).width)
        self._region(source, channels, False, self._read_granule(instruction, position))
        if source.mme != OMITTED and source.region is not None and self.widened:
            # A math macro reads packed elements, but the assembler encodes a written region.
            plain = Register(source.bank, source.number, 0, source.type, source.region)
            self._region(plain, max(channels, source.region.width), False, 1)
        if source.mme >= 0:
            self._math_macro(source)

    def _read_granule(self, instruction: Instruction, position: i64) -> i64:
        """A *granule* is the number of bytes to which an operand is rounded outward."""
        if position != 1 or not self.widened or not self.target.src1_two_grfs:
            return 1
        first, last = self._grf_span(instruction, position)
        return self._grf_bytes if last > first else 1

    def _destination(self, instruction: Instruction, dst: Operand, message: Message | None) -> None:
        form = instruction.operation.form
        if message is not None:
            self._result(instruction, message)
        elif form is Form.DPAS:
            self._dpas_operand(instruction, DESTINATION)
        elif not isinstance(dst, Register):
            assert isinstance(dst, Indirect)
            self._indirect(instruction, dst, DESTINATION, self._write_granule(instruction, dst))
        elif form is Form.BRANCH:
            self._branch_register(instruction, dst)
        elif dst.file is not File.GRF:
            self._region(dst, instruction.size, True, 1)
        else:
            granule = self._write_granule(instruction, dst)
            self._region(dst, instruction.size, True, granule)
            self._whole_grfs(dst.number, result_grfs(instruction))
            if instruction.operation.opcode is MULLH:
                shift = high_half_grfs(instruction) * self._grf_bytes
                self._region(dst, instruction.size, True, granule, shift)

    def _write_granule(self, instruction: Instruction, dst: Operand) -> i64:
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
            self._direct(register, region, channels, base, granule, self._grf_end)
        elif file is File.ACC or file is File.MME:
            self._accumulator(register, region, channels)
        elif file is File.FLAG:
            start = _FLAG_BITS * register.number + register.first_bit
            for channel in range(channels if region.last_element(channels) else 1):
                first = start + region.element(channel) * register.type.bits
                self._flag_bits(first, first + register.type.bits)
        elif file is File.ADDRESS:
            self._direct(register, region, channels, ADDRESS, 1, SCALAR)
        elif file is File.SCALAR:
            self._direct(register, region, channels, SCALAR, 1, FLAGS)

    def _direct(
        self, register: Register, region: Region, channels: i64, base: i64, granule: i64, limit: i64
    ) -> None:
        start = 8 * base + register.first_bit
        self._elements(start, register.type.bits, region, channels, granule, limit)

    def _elements(
        self, start_bit: i64, bits: i64, region: Region, channels: i64, granule: i64, limit: i64
    ) -> None:
        """Add a region that starts at a bit of the position space, up to position `limit`."""
        run = region.run(channels)  # so many channels at a time have no gap between them
        channel: i64 = 0
        while channel < channels:
            first = start_bit + region.element(channel) * bits
            end = start_bit + (region.element(channel + run - 1) + 1) * bits
            rounded_end = _round_up(_bytes_in(end), granule)
            self._out.add(_round_down(first >> 3, granule), min(rounded_end, limit))
            channel += run

    def _indirect(
        self, instruction: Instruction, operand: Indirect, position: i64, granule: i64
    ) -> None:
        """The elements of each row, at every address that the row may have."""
        region, channels = row_of(instruction, operand, self.widened)
        bits = operand.type.bits
        length = row_bytes(instruction, operand)
        has_no_gaps = region.run(channels) == channels
        previous: Bound | None = None
        for address in self._pointers.get(position, _ANYWHERE):
            if address is None:
                self._any_grf()
                if self.widened:
                    return
            elif previous is not None and address.equals(previous):
                continue
            elif address.count > _MOST_ADDRESSES or (has_no_gaps and 0 < address.step <= length):
                self._rounded_bytes(address.low, address.high() + length, granule)
            else:
                for step in range(address.count):
                    start = 8 * (address.low + step * address.step)
                    self._elements(start, bits, region, channels, granule, self._grf_end)
            previous = address

    def _movi_source(self, source: Indirect, position: i64) -> None:
        """The first channel's address names one GRF, and each channel's own an element of it.

        That is inferred from the compiler's use of `movi`. So the widened footprint is every GRF
        that any of the addresses may name.
        """
        addresses = self._pointers.get(position, _ANYWHERE)
        element_bytes = _bytes_in(source.type.bits)
        first = addresses[0]
        for address in addresses:
            if self.widened:
                if address is None:
                    self._any_grf()
                else:
                    self._rounded_bytes(
                        address.low, address.high() + element_bytes, self._grf_bytes
                    )
            elif first is not None:
                grf = first.low // self._grf_bytes
                if address is None:
                    self._whole_grfs(grf, 1)
                else:
                    start = grf * self._grf_bytes + address.low % self._grf_bytes
                    self._rounded_bytes(start, start + element_bytes, 1)

    def _rounded_bytes(self, start: i64, end: i64, granule: i64) -> None:
        self._out.add(_round_down(start, granule), min(_round_up(end, granule), self._grf_end))

    def _grf_span(self, instruction: Instruction, position: i64) -> tuple[i64, i64]:
        """The first and the last GRF of a source. The last is below the first if it has none."""
        source = instruction.sources[position]
        if isinstance(source, Register) and source.file is File.GRF:
            elements = source.layout(instruction.size, False).last_element(instruction.size) + 1
            last_byte = (source.first_bit + elements * source.type.bits - 1) >> 3
            return source.number, source.number + last_byte // self._grf_bytes
        start = self._grf_end
        end: i64 = 0
        if isinstance(source, Indirect):
            for address in self._pointers.get(position, _ANYWHERE):
                if address is not None:
                    start = min(start, address.low)
                    end = max(end, address.high() + row_bytes(instruction, source))
        return start // self._grf_bytes, (end - 1) // self._grf_bytes

    def _shared_registers(self, instruction: Instruction) -> None:
        """On Xe-LP, a GRF that two sources touch is read whole, and may then be reused."""
        for later in range(1, len(instruction.sources)):
            first, last = self._grf_span(instruction, later)
            if first <= last:
                for earlier in range(later):
                    other_first, other_last = self._grf_span(instruction, earlier)
                    shared = max(first, other_first)
                    self._whole_grfs(shared, min(last, other_last) + 1 - shared)

    def _branch_register(self, instruction: Instruction, register: Register) -> None:
        """The target of a branch, or the return address of a call."""
        start, end = branch_register_bytes(instruction, register, self.target)
        if register.file is File.GRF:
            base = register.number * self._grf_bytes
            self._out.add(base + start, base + end)
        else:
            dwords = register.replace(UD, PACKED, "")
            self._region(dwords, (end - start) // 4, False, 1)

    def _pointer(self, instruction: Instruction, operand: Indirect) -> None:
        """The words of a0 that an indirect operand takes its addresses from."""
        start = ADDRESS + 2 * max(operand.pointer.sub, 0)
        words = address_count(instruction, operand)
        self._out.add(start, min(start + 2 * words, ADDRESS + self.target.address_bytes))

    # Flags and accumulators

    def _predicate(self, instruction: Instruction, flag: Register) -> None:
        if not self.widened and self.target.strategy.classify(instruction) == TOKEN:
            return  # compilers do not track the predicate of a token instruction (A1)
        start = flag_bit(flag) + instruction.offset
        end = start + instruction.size
        group = instruction.guard.group
        if group.endswith("h"):  # such as `.any8h`, which looks at aligned groups of 8 bits
            size: i64 = int(group[3:-1])
            start, end = _round_down(start, size), _round_up(end, size)
        elif group and self.widened:
            start, end = _round_down(start, _FLAG_BITS), _round_up(end, _FLAG_BITS)
            if group.endswith("v"):  # `.anyv` and `.allv` combine f0 and f1
                self._flag_bits(0, 2 * _FLAG_BITS)
        self._flag_bits(start, end)

    def _flag_bits(self, start: i64, end: i64) -> None:
        if self.widened:
            start, end = _round_down(start, 8), _round_up(end, 8)
        self._out.add(FLAGS + start, min(FLAGS + end, ACCUMULATORS))

    def _accumulator(self, register: Register, region: Region, channels: i64) -> None:
        is_mme = register.file is File.MME
        number = register.number + (_FIRST_MME if is_mme else 0)
        if not self.widened:
            if not is_mme:
                base = ACCUMULATORS + number * self._grf_bytes
                self._direct(register, region, channels, base, 1, POSITIONS)
            return
        bits = register.first_bit + (region.last_element(channels) + 1) * register.type.bits
        last = number + (bits - 1) // (8 * self._grf_bytes)
        self._accumulator_pairs(number, last, register.type.traits & INTEGER != 0)

    def _accumulator_pairs(self, first: i64, last: i64, is_integer: bool) -> None:
        """The layout inside a pair depends on the type, so any access takes all of it."""
        end = _round_up(last + 1, 2)
        if is_integer:  # an integer has more bits than its type, and vISA takes the next one too
            end = max(end, last + 2)
        start = ACCUMULATORS + _round_down(first, 2) * self._grf_bytes
        self._out.add(start, min(ACCUMULATORS + end * self._grf_bytes, POSITIONS))

    def _implicit_accumulator(self, instruction: Instruction) -> None:
        """It starts at the subregister of the destination: `mach r6.4` reads `acc0.4`."""
        dst = instruction.dst
        element_bytes: i64 = 4 if dst is None else max(dst.type.bits // 8, 1)
        size = instruction.size * element_bytes
        start = dst.first_bit // 8 if isinstance(dst, Register) else i64(0)
        if not self.widened:
            self._out.add(ACCUMULATORS + start, ACCUMULATORS + start + size)
            return
        self._accumulator_pairs(0, (start + size - 1) // self._grf_bytes, False)
        moved = instruction.offset * element_bytes // 32  # IGA moves the write by the offset
        self._accumulator_pairs(moved, moved, False)

    def _math_macro(self, register: Register) -> None:
        """The `mme` register that an operand such as `r9.mme2` names. Only IGA tracks those."""
        if self.widened:
            start = ACCUMULATORS + (_FIRST_MME + register.mme) * self._grf_bytes
            self._out.add(start, start + self._grf_bytes)

    # Sends and dpas

    def _send_reads(self, instruction: Instruction, message: Message) -> None:
        if self.widened or not self._block_address(instruction, message):
            self._payload(instruction, message.src0, 0)
        self._payload(instruction, message.src1, 1)
        for source in instruction.sources:
            descriptor = source.surface if isinstance(source, Address) else source
            if not isinstance(descriptor, Register):
                continue
            if descriptor.file is File.SCALAR:
                start = SCALAR + max(descriptor.sub, 0)
                self._out.add(start, start + 8)
            elif descriptor.file is File.ADDRESS and self.widened:
                # Only IGA tracks a descriptor in a0, and it takes all of that register (A4).
                self._out.add(ADDRESS, ADDRESS + self.target.address_bytes)

    def _block_address(self, instruction: Instruction, message: Message) -> bool:
        """If the message uses only a part of src0, add that part. Returns whether it did."""
        start, end = block_address(instruction, message)
        operand = message.src0.operand
        if end == 0 or not isinstance(operand, Register) or _is_stated(instruction, 0, False):
            return False
        base = operand.number * self._grf_bytes
        self._out.add(base + start, base + end)
        return True

    def _payload(self, instruction: Instruction, payload: Payload, position: i64) -> None:
        operand = payload.operand
        if isinstance(operand, Indirect):  # each byte of s0 names one GRF
            start = SCALAR + max(operand.pointer.sub, 0)
            self._out.add(start, min(start + self._length(payload), FLAGS))
            if not _is_stated(instruction, position, True):
                for address in self._pointers.get(position, _ANYWHERE):
                    if address is None:
                        self._any_grf()
                    else:
                        self._whole_grfs(address.low // self._grf_bytes, 1)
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
        return payload.most if self.widened else payload.least

    def _dpas_reads(self, instruction: Instruction) -> None:
        for position in range(len(instruction.sources)):
            if not _is_stated(instruction, position, False):
                self._dpas_operand(instruction, position)

    def _dpas_operand(self, instruction: Instruction, position: i64) -> None:
        """The compiler keeps other values in the rest of a short operand's GRF."""
        operand = dpas_operand(instruction, position)
        if not isinstance(operand, Register) or operand.file is not File.GRF:
            return
        start = operand.number * self._grf_bytes + operand.first_bit // 8
        size = dpas_bytes(instruction, position, self._grf_bytes)
        if not self.widened and position <= 2:  # the scales of a `bdpas` take a whole GRF
            self._rounded_bytes(start, start + size, 1)
            return
        if position == 1 and self.target.dpas_src1_full:
            self._whole_grfs(operand.number, 8)
        elif position == 2 and self.target.dpas_src2_full:
            size = max(size, src2_bytes(instruction, FULL_DEPTH, FULL_REPEAT))
        self._rounded_bytes(start, start + size, self._grf_bytes)

    def _whole_grfs(self, first: i64, count: i64) -> None:
        start = first * self._grf_bytes
        self._out.add(start, min(start + count * self._grf_bytes, self._grf_end))

    def _any_grf(self) -> None:
        """The exact footprint of an operand whose registers are not known is empty."""
        if self.widened:
            self._touches_any_grf = True

    def _stated(self, extents: list[range]) -> None:
        for extent in extents:
            self._out.add(extent.start, extent.stop)

    def __reduce__(self) -> Recipe:
        return DepSetBuilder, (self.target, self.widened)


def _bytes_in(bits: i64) -> i64:
    return (bits + 7) >> 3


def _round_down(value: i64, power_of_two: i64) -> i64:
    return value & -power_of_two


def _round_up(value: i64, power_of_two: i64) -> i64:
    return (value + power_of_two - 1) & -power_of_two


def is_movi_source(instruction: Instruction, operand: Indirect) -> bool:
    """Such an operand has an address for each channel, whatever region it is written with."""
    return instruction.operation.opcode is MOVI and operand is not instruction.dst


def address_count(instruction: Instruction, operand: Indirect) -> i64:
    """How many words of a0 an indirect operand reads."""
    if is_movi_source(instruction, operand):
        return instruction.size
    return operand.addresses(instruction.size)


def row_of(instruction: Instruction, operand: Indirect, widened: bool) -> tuple[Region, i64]:
    """The region that each address of an indirect operand starts, and its channels."""
    region = operand.layout(instruction.size, operand is instruction.dst)
    channels = max(instruction.size, region.width) if widened else instruction.size
    if region.vstride != OMITTED:
        return region, channels
    return strided(region.hstride), min(region.width, channels)


def row_bytes(instruction: Instruction, operand: Indirect) -> i64:
    """How far a row reaches from its address, at most."""
    if is_movi_source(instruction, operand):
        return _bytes_in(operand.type.bits)
    region, channels = row_of(instruction, operand, True)
    return _bytes_in((region.last_element(channels) + 1) * operand.type.bits)


def _is_stated(instruction: Instruction, position: i64, is_unknown: bool) -> bool:
    """Whether the author has given the extent of this source."""
    notes = instruction.notes
    if notes is None:
        return False
    return position in notes.reads or (is_unknown and UNKNOWN_OPERANDS in notes.reads)


def _is_replaced(instruction: Instruction, dst: Operand, message: Message | None) -> bool:
    """Whether the author's extent counts in place of the destination.

    A comment can stand only for one that is not known. A builder can override any.
    """
    notes = instruction.notes
    if notes is None or notes.writes is None:
        return False
    return (
        notes.overrides_dst
        or isinstance(dst, Indirect)
        or (message is not None and message.dst.length == UNKNOWN)
    )
