"""Refuses at `emit` what the encoder would refuse later, or what the platform cannot run.

These checks follow those of `hardware/checks.py`, and only a builder makes them. Text is
other people's finished code, which is analysed as long as its footprints are clear.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.allocator import RegAllocator
from iga_deps.frontend.capabilities import XE3, XE3P, XE_HPC, XE_LP, Capabilities, generation_of
from iga_deps.frontend.rules.constants import check_constant
from iga_deps.frontend.rules.dropped import (
    check_condition,
    check_modifier,
    check_predicate,
    opcodes,
)
from iga_deps.frontend.rules.messages import check_message
from iga_deps.hardware.checks import end_byte_of, high_half_grfs, result_grfs
from iga_deps.hardware.systolic import DESTINATION, dpas_grfs, dpas_operand
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import MAD, MOV, MUL, MULLH, OPCODES, SRND, Form
from iga_deps.isa.operands import File, Immediate, Indirect, Operand, Region, Register
from iga_deps.isa.types import (
    BF,
    DOUBLE,
    FLOATING,
    HF,
    INTEGER,
    NARROW_FLOAT,
    QUADWORD,
    TYPES,
    UD,
    UNTYPED,
    F,
    Type,
)

_ON_INTEGERS: Final = opcodes(
    "bfe bfi1 bfi2 bfn bfrev cbit fbh fbl lzd rol ror addc subb dp4a add3 and or xor not shl shr"
    " asr avg mach macl mullh"
)
_ON_FLOATS: Final = opcodes("frc rndd rnde rndu rndz madm")
_MIXING_KINDS: Final = opcodes("srnd movi shfl dnscl")  # of integers and floats
_ON_BF: Final = opcodes("mov add mul sel cmp mac mad")
_ON_BF_FROM_XE3P: Final = opcodes("cmpn csel math srnd")
_MACL: Final = OPCODES["macl"]
_D: Final = TYPES["d"]
_SEND_OPTIONS: Final = ("EOT", "ExBSO", "CPS")
# How many there are of each special register, where that is not one.
_SPECIAL_COUNTS: Final = {"fc": 4, "msg": 8}


@final
class Restrictions:
    """The checks for one builder. They also tell its allocator which registers are in use."""

    def __init__(self, target: Target, allocator: RegAllocator) -> None:
        self.target: Final = target
        self.allocator: Final = allocator
        self.generation: Final = generation_of(target)
        self.has: Final = Capabilities(target)
        self.grf_shift: Final[i64] = 5 if target.grf_bytes == 32 else 6
        self.widest: Final[i64] = 4 if self.generation >= XE3P else 2  # in GRFs, of an operand

    def check(self, instruction: Instruction) -> None:
        operation = instruction.operation
        form = operation.form
        if form is Form.MATH or form is Form.SEND or form is Form.SYNC:
            if operation.function not in self.has.functions:
                raise self._lacks(f"`{operation}`")
        if instruction.options.names:
            self._check_options(instruction)
        if instruction.guard.flag is not None:
            check_predicate(instruction, self.generation >= XE3P)
        group = instruction.guard.group
        if group and group not in self.has.predicate_groups:
            choices = ", ".join(self.has.predicate_groups)
            raise self._lacks(f"predicate group `{group}`; it has {choices}")
        if instruction.offset & 7 and self.generation >= XE_HPC:
            raise self._lacks(f"channel offset {instruction.offset}, only multiples of 8")
        if form is Form.ALU or form is Form.MATH:
            self._check_arithmetic(instruction)
        elif form is Form.SEND:
            check_message(instruction, self.target, self.allocator)
        elif form is Form.DPAS:
            self._check_dpas(instruction)
        elif form is Form.SYNC:
            self._check_sync(instruction)

    def _lacks(self, what: str) -> IgaDepsError:
        return IgaDepsError(f"{self.target.name} has no {what}")

    def _check_options(self, instruction: Instruction) -> None:
        form = instruction.operation.form
        for name in instruction.options.names:
            if name not in self.has.options:
                raise self._lacks(f"option {name}")
            if name in _SEND_OPTIONS:
                fits = form is Form.SEND
            elif name == "AccWrEn":
                fits = form is Form.ALU or form is Form.MATH or form is Form.DPAS
            elif name == "Atomic" and form is Form.SEND:
                fits = self.generation < XE3
            elif name == "Atomic":
                fits = form is not Form.NOP and form is not Form.ILLEGAL
            else:
                fits = name != "Fwd" or form is Form.DPAS
            if not fits:
                raise self._lacks(f"option {name} on this instruction")

    def _check_sync(self, instruction: Instruction) -> None:
        function, operand = instruction.operation.function, instruction.sources[0]
        if isinstance(operand, Register) and operand.file is File.NULL:
            return
        if function == "allrd" or function == "allwr":
            return
        is_named_barrier = function == "bar" and self.generation >= XE_HPC
        if isinstance(operand, Register):
            fits = self.generation < XE_HPC or (is_named_barrier and operand.file is File.FLAG)
        else:
            fits = is_named_barrier and not str(operand).startswith("(")
        if not fits:
            raise IgaDepsError(f"on {self.target.name} this takes null(), not `{operand}`")

    # Arithmetic

    def _check_arithmetic(self, instruction: Instruction) -> None:
        dst, sources = instruction.dst, instruction.sources
        assert dst is not None
        self._check_operand(instruction, dst, DESTINATION)
        position: i64 = 0
        for source in sources:
            self._check_operand(instruction, source, position)
            position += 1
        if instruction.operation.opcode is not MOV:
            self._check_kinds(instruction, dst)
        if position == 3:
            self._check_ternary(instruction, dst)
        if instruction.operation.form is Form.MATH:
            self._check_math(instruction)
        if instruction.condition is not None:
            check_condition(instruction, instruction.condition.test, self.generation >= XE3P)

    def _check_operand(self, instruction: Instruction, operand: Operand, position: i64) -> None:
        if isinstance(operand, Register):
            self._check_register(instruction, operand, position)
        elif isinstance(operand, Immediate):
            if operand.type not in self.has.constant_types:
                raise self._lacks(f"constants of type {operand.type}")
            check_constant(instruction, operand, position)
        elif isinstance(operand, Indirect):
            self._check_indirect(instruction, operand, position)

    def _check_register(self, instruction: Instruction, register: Register, position: i64) -> None:
        # Nearly every operand has one of these three types, which are allowed everywhere.
        if register.type is not F and register.type is not UD and register.type is not _D:
            self._check_type(instruction, register.type, position)
        if register.modifier or register.region is not None:
            self._check_spelling(instruction, register.modifier, register.region)
        if register.first_bit & 15 and self.generation >= XE_HPC:
            if position > 0 or len(instruction.sources) == 3:
                raise IgaDepsError(f"`{register}` starts at an odd byte, which it cannot here")
        if register.file is File.GRF:
            self._check_reach(instruction, register, position)
        elif register.file is not File.NULL:
            self._check_architectural(instruction, register, position)

    def _check_spelling(
        self, instruction: Instruction, modifier: str, region: Region | None
    ) -> None:
        if modifier:
            check_modifier(instruction, modifier, self.generation >= XE3P)
        if region is not None and region.width > 16:
            raise IgaDepsError(f"a row of the region {region} has at most 16 elements")

    def _check_type(self, instruction: Instruction, type: Type, position: i64) -> None:
        if type not in self.has.register_types and type is not UNTYPED:
            raise self._lacks(f"arithmetic on {type}")
        operation = instruction.operation
        opcode = operation.opcode
        if type.traits & NARROW_FLOAT:
            fits = opcode is MOV or (opcode is SRND and position == DESTINATION and type.bits == 8)
        elif type is BF:
            fits = opcode in _ON_BF or (self.generation >= XE3P and opcode in _ON_BF_FROM_XE3P)
        else:
            fits = opcode is not _MACL or _is_dword(type)
        if not fits:
            raise self._lacks(f"`{operation}` on {type}")

    def _check_reach(self, instruction: Instruction, register: Register, position: i64) -> None:
        written = position == DESTINATION
        grfs = ((end_byte_of(register, instruction.size, written) - 1) >> self.grf_shift) + 1
        if grfs > self.widest:
            raise IgaDepsError(
                f"`{register}` covers {grfs} GRFs at this execution size, and {self.target.name}"
                f" allows {self.widest}; split the instruction"
            )
        if written:
            if instruction.operation.opcode is MULLH:
                grfs += high_half_grfs(instruction)
            grfs = max(grfs, result_grfs(instruction))
        self.allocator.note_use(register, register.number + grfs)

    def _check_architectural(
        self, instruction: Instruction, register: Register, position: i64
    ) -> None:
        """Check a register that is no GRF, such as `acc0` or `sr0`."""
        file, name = register.file, register.bank.name
        if file is File.ACC:
            operation = instruction.operation
            if operation.is_math_macro and operation.form is Form.MATH and position != DESTINATION:
                if self.generation < XE3P:
                    raise IgaDepsError(f"the sources of this are GRFs, not `{register}`")
        elif file is File.SCALAR:
            if instruction.operation.opcode is not MOV or not register.type.traits & INTEGER:
                raise IgaDepsError("only a `mov` of integers reads or writes s0")
        elif len(instruction.sources) == 3 and position != DESTINATION:
            raise IgaDepsError(f"with three sources, each is a GRF or `acc`, not `{register}`")
        elif name == "sp" and self.generation > XE_LP:
            raise self._lacks("register `sp`")
        elif file is File.CONTROL or file is File.SPECIAL or file is File.PROTECTED:
            if register.number >= _SPECIAL_COUNTS.get(name, 1):
                raise self._lacks(f"register {name}{register.number}")

    def _check_indirect(self, instruction: Instruction, operand: Indirect, position: i64) -> None:
        self._check_type(instruction, operand.type, position)
        self._check_spelling(instruction, operand.modifier, operand.region)
        if len(instruction.sources) == 3 or instruction.operation.form is Form.MATH:
            raise IgaDepsError(f"this takes no indirect operand, such as `{operand}`")
        reach = 16 * self.target.grf_bytes
        if not -reach <= operand.offset < reach:
            raise IgaDepsError(f"the offset of `{operand}` is {-reach} to {reach - 1}")
        if position == 1 and operand.offset & 1 and self.generation >= XE_HPC:
            raise IgaDepsError(f"the offset of `{operand}` has to be even in the second source")

    def _check_kinds(self, instruction: Instruction, dst: Operand) -> None:
        """Check that the operation exists for these integers or floats."""
        opcode, sources = instruction.operation.opcode, instruction.sources
        if instruction.traits() & FLOATING and opcode in _ON_INTEGERS:
            raise IgaDepsError("this works on integers; `reinterpret` gives the bits of a float")
        if instruction.source_traits & INTEGER and opcode in _ON_FLOATS:
            raise IgaDepsError("this works on floats")
        if opcode is SRND and not self._rounds(dst.type, sources[0].type, sources[1].type):
            raise IgaDepsError("this rounds :f to :hf, or :hf to an 8-bit float")
        converts = len(sources) < 3 and self.generation < XE3P  # The result may be of either kind.
        traits = instruction.source_traits if converts else instruction.traits()
        if traits & INTEGER and traits & FLOATING and opcode not in _MIXING_KINDS:
            raise IgaDepsError("integers and floats do not mix here; convert one with a `mov`")
        if (opcode is MUL or opcode is MAD) and self.generation < XE3P:
            factor = sources[len(sources) - 1]
            if _is_dword(factor.type) and not dst.type.traits & QUADWORD:
                raise IgaDepsError(
                    f"{self.target.name} multiplies only by 16-bit integers, so the last source is"
                    f" :w or :uw, not `{factor}`; `multiply` takes wider factors"
                )

    def _rounds(self, result: Type, value: Type, random_bits: Type) -> bool:
        """Whether `srnd` takes these types."""
        if result.traits & INTEGER or result.bits > 16 or value not in (F, HF, BF):
            return False
        if self.generation >= XE3P:
            return random_bits.name in ("f", "hf", "ub", "uw")
        return result.name != "hf8" and random_bits in (F, HF)

    def _check_ternary(self, instruction: Instruction, dst: Operand) -> None:
        assert isinstance(dst, Register)
        if dst.region is not None and dst.region.vstride > 2:
            raise IgaDepsError(f"with three sources, the stride of `{dst}` is 1 or 2")
        if self.generation == XE_LP and dst.first_bit & 63:
            raise IgaDepsError(f"with three sources, `{dst}` starts at a multiple of 8 bytes")

    def _check_math(self, instruction: Instruction) -> None:
        traits = instruction.traits()
        if instruction.operation.function in ("idiv", "iqot", "irem"):
            return
        if traits & INTEGER:
            raise IgaDepsError("this function takes and gives only floats, such as :f or :hf")
        if traits & DOUBLE and not instruction.operation.is_math_macro:
            raise IgaDepsError("of the functions, only math.invm and math.rsqtm take :df")

    # The systolic array

    def _check_dpas(self, instruction: Instruction) -> None:
        factor = instruction.sources[1].type
        channels = self.target.grf_bytes // 4
        if instruction.size != channels:
            raise IgaDepsError(f"its execution size on {self.target.name} is {channels}")
        if instruction.operation.depth == 1 and self.generation == XE_HPC:
            raise self._lacks("dpas of depth 1")
        if instruction.operation.opcode.name == "bdpas" and factor.traits & INTEGER:
            raise IgaDepsError("a bdpas multiplies floats")
        for position in range(DESTINATION, len(instruction.sources)):
            operand = dpas_operand(instruction, position)
            assert isinstance(operand, Register)
            self._check_spelling(instruction, operand.modifier, None)
            if position < 1:
                _check_sum(operand, factor)
            elif position < 3 and operand.type not in self.has.factor_types:
                raise self._lacks(f"dpas on {operand.type}")
            if operand.first_bit & (15 if position > 1 else 511):
                raise IgaDepsError(f"`{operand}` has to start a register, or in src2 a row")
            end = dpas_grfs(instruction, position, self.target.grf_bytes)[1]
            self.allocator.note_use(operand, end)


def _is_dword(type: Type) -> bool:
    return type.bits == 32 and type.traits & INTEGER != 0 and not type.is_vector


def _check_sum(operand: Register, factor: Type) -> None:
    """Check the destination or src0 of a `dpas`."""
    if factor.traits & INTEGER:
        allowed = ["d", "ud"]
    else:
        allowed = ["f", "hf", "bf"]
    if operand.type.name not in allowed:
        choices = " or ".join([f":{name}" for name in allowed])
        raise IgaDepsError(f"products of {factor} are summed as {choices}, not in `{operand}`")
