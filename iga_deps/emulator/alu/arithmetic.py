"""Executes an arithmetic, logic or math instruction, by its entry in `meanings.py`."""

import numpy as np

from iga_deps.emulator.alu.formats import FORMATS, flushed, is_float
from iga_deps.emulator.alu.meanings import MEANINGS, WRAPPING, Meaning
from iga_deps.emulator.alu.results import Results
from iga_deps.emulator.alu.sources import (
    Constant,
    Dtype,
    Source,
    float_work_type,
    integer_work_type,
    modifier_of,
    saturating_work_type,
    vector_elements,
)
from iga_deps.emulator.alu.unit import Unit
from iga_deps.emulator.channels import Enabled, spread
from iga_deps.emulator.faults import Unsupported
from iga_deps.emulator.operands import IndirectElements, Place, direct, size_of
from iga_deps.emulator.registers import (
    IP,
    Array,
)
from iga_deps.emulator.spellings import truth_table
from iga_deps.emulator.steps import Site, Step
from iga_deps.emulator.threads import Threads
from iga_deps.isa.instruction import ACC_WRITE, Instruction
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


def _only_copies(instruction: Instruction, meaning: Meaning, operands: list[Operand]) -> bool:
    """Whether it moves floats unchanged. The compiler moves integers so too."""
    type = operands[0].type
    is_plain = all(each.type is type and not modifier_of(each) for each in operands)
    return meaning.copies and is_float(type) and instruction.condition is None and is_plain


class Arithmetic(Step):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        instruction, dst = site.instruction, site.instruction.dst
        self._name = _name_of(site)
        if self._name not in MEANINGS or dst is None:
            raise Unsupported(f"`{instruction.operation}` is not emulated")
        meaning = self._meaning = MEANINGS[self._name]
        operands = list(instruction.sources[: 1 if self._name == "movi" else None])
        self._copies_bits = _only_copies(instruction, meaning, [dst, *operands])
        is_floating = any(is_float(self._type_of(each)) for each in operands)
        function = meaning.floating if is_floating else meaning.integer
        # Both of these work on the bits of the destination's format.
        needs_same_kind = meaning.reads_acc or meaning.raw_source is not None
        is_mixed = is_float(dst.type) != is_floating or is_float(operands[0].type) != is_floating
        if function is None or (needs_same_kind and is_mixed):
            raise Unsupported(f"`{instruction.operation}` does not take operands of these types")
        self._function = function
        table = truth_table(instruction.operation) if self._name == "bfn" else 0
        self._unit = Unit(instruction, self._type_of(dst), table)
        place = None if _is_in(dst, File.NULL) else self._place(dst, True)
        self._results = Results(site, meaning, self._unit, place)
        self._dtype = float_work_type(operands) if is_floating else self._integer_type(operands)
        self._decode_sources(operands)
        self.writes = self._results.touched
        self.uses_float_mode = is_floating or is_float(self._unit.dst_type)
        self.is_dynamic = bool(self.indirect_sources) or self.indirect_dst is not None
        self.ends_block = _is_in(dst, File.CONTROL)

    # Decoding

    def _type_of(self, operand: Operand) -> Type:
        size_of(operand.type)  # which refuses a type of less than a byte
        return _unsigned(operand.type) if self._copies_bits else operand.type

    def _integer_type(self, operands: list[Operand]) -> Dtype:
        integers = self._meaning.integers
        if integers is WRAPPING and (self._results.saturates or is_float(self._unit.dst_type)):
            return saturating_work_type(self._name, operands)
        if self._name == "asr":  # only the low bits of the count matter
            operands = operands[:1]
        bits = self._results.bits if integers is WRAPPING else self._unit.dst_type.bits
        return integer_work_type(integers, operands, bits)

    def _decode_sources(self, operands: list[Operand]) -> None:
        meaning = self._meaning
        self._sources = [
            self._source(operand, position == meaning.raw_source)
            for position, operand in enumerate(operands)
        ]
        self._flushable = [
            (position, FORMATS[operand.type.name])
            for position, operand in enumerate(operands)
            if is_float(operand.type) and not meaning.keeps_denormals
        ]
        self._accumulator = self._results.implicit if meaning.reads_acc else None
        if self._accumulator is not None:
            self.reads |= self._accumulator.elements.touched

    def _source(self, operand: Operand, is_raw: bool) -> Source | Constant:
        type, dtype = self._type_of(operand), self._dtype
        if is_raw:
            type, dtype = _unsigned(type), np.dtype(np.int64)
        if isinstance(operand, Immediate):
            return Constant(operand, type, vector_elements(self.site.instruction, operand), dtype)
        if _is_in(operand, File.NULL):
            return Constant(Immediate(0, type), type, range(1), dtype)
        place = self._place(operand, False)
        self.reads |= place.touched
        return Source(place, type, modifier_of(operand), dtype, self._meaning.is_logic)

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
        self._unit.rounding = threads.float_mode >> _ROUNDING_SHIFT & 3
        result, second = self._function(self._unit, *self._values(threads)), None
        if self._meaning.second:
            result, second = result
        self._results.write(threads, self._enabled(threads), result, second)

    def _values(self, threads: Threads) -> list[Array]:
        """What the meaning takes: the sources, and then any implicit one."""
        registers = threads.window
        if self.site.instruction.names_code:
            registers[IP // 4] = self.site.address
        values = [source.read(registers) for source in self._sources]
        for position, format in self._flushable:
            if format.keeps_denormals & ~threads.float_mode:
                values[position] = flushed(values[position], format)
        if self._name == "sel":
            predicate = self.channels.predicate
            bits = threads.present if predicate is None else predicate.bits(threads)
            values.append(spread(bits, self.channels.size))
        elif self._accumulator is not None:
            values.append(self._accumulator.read(registers, self._dtype))
        return values
