"""Executes an arithmetic, logic or math instruction, by its entry in `meanings.py`."""

import numpy as np

from iga_deps.emulator.alu import formats
from iga_deps.emulator.alu.formats import FORMATS, NEAREST, is_float
from iga_deps.emulator.alu.meanings import EXACT, MEANINGS, WRAPPING, Meaning
from iga_deps.emulator.alu.rounding import from_integers
from iga_deps.emulator.alu.sources import (
    Constant,
    Dtype,
    Source,
    converted,
    float_work_type,
    integer_work_type,
    modifier_of,
    saturating_work_type,
)
from iga_deps.emulator.alu.unit import Unit
from iga_deps.emulator.channels import Enabled, FlagBits, spread
from iga_deps.emulator.faults import Unsupported
from iga_deps.emulator.operands import IndirectElements, Place, direct, size_of
from iga_deps.emulator.registers import (
    ACCUMULATORS,
    CARRIES,
    IP,
    UNSIGNED,
    Array,
    Elements,
    elements_at,
    packed,
)
from iga_deps.emulator.spellings import truth_table
from iga_deps.emulator.steps import Site, Step
from iga_deps.emulator.threads import Threads
from iga_deps.isa.instruction import ACC_WRITE
from iga_deps.isa.opcodes import MOVI, SEL, Form
from iga_deps.isa.operands import File, Immediate, Indirect, Operand, Register
from iga_deps.isa.types import TYPES, Type

_ROUNDING_SHIFT = 4  # in cr0.0


def _name_of(site: Site) -> str:
    """The key of an instruction in `MEANINGS`."""
    instruction = site.instruction
    operation = instruction.operation
    name = operation.opcode.name
    if operation.form is Form.MATH:
        return f"math.{operation.function}"
    if operation.opcode is SEL and instruction.condition is not None:
        return "sel with a condition"
    # Until `macl` got an opcode, it was written as a `mach` that leaves the accumulator alone.
    if name == "mach" and "macl" not in site.target.opcodes and not instruction.has(ACC_WRITE):
        return "macl"
    return name


def _is_in(operand: Operand | None, file: File) -> bool:
    return isinstance(operand, Register) and operand.file is file


def _unsigned(type: Type) -> Type:
    return TYPES[f"u{8 * size_of(type)}"]


def _moved(elements: Elements, distance: int) -> Elements:
    return elements_at(tuple([at + distance for at in elements.positions]), elements.size)


class Arithmetic(Step):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        instruction = site.instruction
        dst = instruction.dst
        self._name = _name_of(site)
        if self._name not in MEANINGS or dst is None:
            raise Unsupported(f"`{instruction.operation}` is not emulated")
        meaning = self._meaning = MEANINGS[self._name]
        operands = list(instruction.sources[: 1 if self._name == "movi" else None])
        self._saturates = "sat" in modifier_of(dst)
        self._copies_bits = self._only_copies(meaning, dst, operands)
        self._keeps_denormals = meaning.copies or meaning.raw_source is not None
        self._type = self._type_of(dst)
        self._is_floating = any(is_float(self._type_of(each)) for each in operands)
        self._decode_results(dst)
        function = meaning.floating if self._is_floating else meaning.integer
        if function is None:
            raise Unsupported(f"`{instruction.operation}` does not take sources of these types")
        self._function = function
        table = truth_table(instruction.operation) if self._name == "bfn" else 0
        self._unit = Unit(instruction, self._type, table)
        self._dtype = self._work_type(operands)
        self._sources = [
            self._source(each, position == meaning.raw_source)
            for position, each in enumerate(operands)
        ]
        self._flushable = [
            (position, FORMATS[each.type.name])
            for position, each in enumerate(operands)
            if is_float(each.type) and not self._keeps_denormals
        ]
        self._names_ip = instruction.names_code
        self.uses_float_mode = self._is_floating or is_float(self._type)
        self.is_dynamic = bool(self.indirect_sources) or self.indirect_dst is not None
        self.ends_block = _is_in(dst, File.CONTROL)

    # Decoding

    def _only_copies(self, meaning: Meaning, dst: Operand, operands: list[Operand]) -> bool:
        """Floats that are only moved are treated as integers: the compiler moves integers so."""
        return (
            meaning.copies
            and is_float(dst.type)
            and self.site.instruction.condition is None
            and all(each.type is dst.type and not modifier_of(each) for each in (dst, *operands))
        )

    def _type_of(self, operand: Operand) -> Type:
        return _unsigned(operand.type) if self._copies_bits else operand.type

    def _place(self, operand: Operand, is_written: bool) -> Place:
        instruction, target = self.site.instruction, self.site.target
        if isinstance(operand, Register):
            return direct(operand, instruction.size, is_written, target)
        if not isinstance(operand, Indirect):
            raise Unsupported(f"the label `{operand}` is not emulated as an operand")
        is_movi = instruction.operation.opcode is MOVI and not is_written
        place = IndirectElements(operand, instruction.size, is_written, is_movi, target)
        self.reads |= place.touched
        if is_written:
            self.indirect_dst = place
        else:
            self.indirect_sources.append(place)
        return place

    def _source(self, operand: Operand, is_raw: bool) -> Source | Constant:
        type, dtype = self._type_of(operand), self._dtype
        if is_raw:
            type, dtype = _unsigned(type), np.dtype(np.int64)
        if isinstance(operand, Immediate):
            return Constant(operand, type, self.channels.size, dtype)
        if _is_in(operand, File.NULL):
            return Constant(Immediate(0, type), type, 1, dtype)
        place = self._place(operand, False)
        self.reads |= place.touched
        return Source(place, type, modifier_of(operand), dtype, self._meaning.is_logic)

    def _decode_results(self, dst: Operand) -> None:
        instruction, meaning = self.site.instruction, self._meaning
        if isinstance(dst, Register) and dst.bank.name == "ce":
            raise Unsupported("`ce0` can only be read")
        self._dst = None if _is_in(dst, File.NULL) else self._place(dst, True)
        if isinstance(self._dst, Elements):
            self.writes |= self._dst.touched
        flag = instruction.written_flag()
        self._flag = None if flag is None else FlagBits(flag, instruction.offset, instruction.size)
        if self._flag is not None:
            self.writes |= self._flag.touched
        self._next: Elements | None = None
        if meaning.second == "next" and isinstance(self._dst, Elements):
            grf_bytes = self.site.target.grf_bytes
            grfs = -(-instruction.size * self._dst.size // grf_bytes)
            self._next = _moved(self._dst, grfs * grf_bytes)
            self.writes |= self._next.touched
        self._decode_accumulator(dst)

    def _decode_accumulator(self, dst: Operand) -> None:
        """An accumulator has 64 bits for each dword. Only `mac` and its kin see the upper half."""
        instruction, meaning = self.site.instruction, self._meaning
        self._writes_acc = meaning.second == "acc" or instruction.has(ACC_WRITE)
        self._acc: Elements | None = None
        if self._writes_acc or meaning.reads_acc:
            first = dst.first_bit // 8 if isinstance(dst, Register) else 0
            self._acc = packed(ACCUMULATORS + first, instruction.size, size_of(dst.type))
            self.reads |= self._acc.touched if meaning.reads_acc else 0
            self.writes |= self._acc.touched if self._writes_acc else 0
        named = self._dst if _is_in(dst, File.ACC) and isinstance(self._dst, Elements) else None
        written = self._acc if self._writes_acc else named
        self._read_carries = self._written_carries = None
        if dst.type.name in ("d", "ud") and "mach" in self.site.target.opcodes:
            self._read_carries = self._acc and _moved(self._acc, CARRIES - ACCUMULATORS)
            self._written_carries = written and _moved(written, CARRIES - ACCUMULATORS)

    def _work_type(self, operands: list[Operand]) -> Dtype:
        if self._is_floating:
            return float_work_type(operands)
        integers = self._meaning.integers
        if integers is WRAPPING and (self._saturates or is_float(self._type)):
            return saturating_work_type(self._name, operands)
        is_wide = integers is WRAPPING and self._written_carries is not None
        if self._name == "asr":  # only the low bits of the count matter
            return integer_work_type(EXACT, operands[:1], self._type.bits)
        return integer_work_type(integers, operands, 64 if is_wide else self._type.bits)

    # Execution

    def _enabled(self, threads: Threads) -> Enabled:
        """The predicate of a `sel` chooses the source, and disables nothing."""
        if self._name == "sel":
            return self.channels.unpredicated(threads)
        return self.channels.enabled(threads)

    def locate(self, threads: Threads) -> tuple[int, int]:
        enabled, reads = self._enabled(threads), 0
        for source in self.indirect_sources:
            reads |= source.locate(threads, enabled)
        return reads, self.indirect_dst.locate(threads, enabled) if self.indirect_dst else 0

    def run(self, threads: Threads) -> None:
        registers, enabled = threads.window, self._enabled(threads)
        result, second = self._compute(threads), None
        if self._meaning.second:
            result, second = result
        is_truth = result.dtype == bool
        if self._dst is not None or not is_truth or self._writes_acc:
            bits = self._bits(result, threads.float_mode)
        if self._flag is not None:
            truth = result if is_truth else self._tested(bits, second)
            self._flag.write(threads, truth, enabled)
        if self._dst is not None:
            self._dst.write(registers, bits, enabled.blend)
        if self._next is not None and second is not None:
            self._next.write(registers, converted(second, self._next.dtype), enabled.blend)
        if self._acc is not None and self._writes_acc:
            if second is not None:
                result, bits = second, converted(second, self._acc.dtype)
            self._acc.write(registers, bits, enabled.blend)
        if self._written_carries is not None:
            carries = (converted(result, np.dtype(np.int64)) >> 32).astype(np.uint32)
            self._written_carries.write(registers, carries, enabled.blend)

    def _compute(self, threads: Threads) -> Array:
        registers = threads.window
        if self._names_ip:
            registers[IP // 4] = self.site.address
        values = [source.read(registers) for source in self._sources]
        if self.uses_float_mode:
            self._unit.rounding = threads.float_mode >> _ROUNDING_SHIFT & 3
            for position, format in self._flushable:
                if format.keeps_denormals & ~threads.float_mode:
                    values[position] = formats.flushed(values[position], format)
        if self._name == "sel":
            values.append(self._choice(threads))
        elif self._acc is not None and self._meaning.reads_acc:
            values.append(self._accumulator(self._acc, registers))
        result: Array = self._function(self._unit, *values)
        return result

    def _choice(self, threads: Threads) -> Array:
        predicate = self.channels.predicate
        bits = threads.present if predicate is None else predicate.bits(threads)
        return spread(bits, self.channels.size)

    def _accumulator(self, acc: Elements, registers: Array) -> Array:
        if self._read_carries is None or self._dtype.itemsize < 8:
            return Source(acc, self._type, "", self._dtype, False).read(registers)
        carries = self._read_carries.read(registers).astype(np.int64)
        return converted(carries << 32 | acc.read(registers), self._dtype)

    def _bits(self, result: Array, float_mode: int) -> Array:
        """A result in the destination's type. Truth is all ones."""
        type, unsigned = self._type, UNSIGNED[self._type.bits // 8]
        if result.dtype == bool:
            return np.negative(result, dtype=unsigned)
        if is_float(type):
            return self._float_bits(result, float_mode)
        if result.dtype.kind == "f":
            return formats.truncated(result, type).view(unsigned)
        if self._saturates:
            result = formats.clamped(result, type)
        return converted(result, unsigned)

    def _float_bits(self, result: Array, float_mode: int) -> Array:
        type, rounding = self._type, self._unit.rounding
        if result.dtype.kind != "f":
            result = from_integers(result, type.name == "df", rounding)
        if self._saturates:
            result = np.where(result > 0, np.minimum(result, 1), 0)
        if self.site.instruction.operation.form is Form.MATH:
            rounding = NEAREST  # the math unit has no rounding modes
        bits = formats.float_bits(result, type, rounding)
        if FORMATS[type.name].keeps_denormals & ~float_mode and not self._keeps_denormals:
            kept = formats.flushed(formats.float_values(bits, type), FORMATS[type.name])
            return formats.float_bits(kept, type, NEAREST)
        return bits

    def _tested(self, bits: Array, second: Array | None) -> Array:
        """A condition modifier compares the result with 0, in the destination's type."""
        if second is not None and self._meaning.second == "flag":
            return second
        if is_float(self._type):
            return self._unit.compare(formats.float_values(bits, self._type), 0)
        return self._unit.compare(bits.view(formats.integer_dtype(self._type)), 0)
