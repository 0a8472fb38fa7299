"""Which pipe an instruction runs in. That depends on the encode mode, which has a strategy."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import MAD, MOV, MUL, SRND, Form
from iga_deps.isa.operands import File, Immediate, Operand, Register
from iga_deps.isa.swsb import FLOAT, INT, LONG, MATH, NO_PIPE, SCALAR
from iga_deps.isa.types import BF, DOUBLE, FLOATING, HF, INTEGER, NARROW_FLOAT, QUADWORD, F

TOKEN: Final = -2  # in place of a pipe: it runs out of order, and needs a token


@final
class PipeStrategy:
    """By default, 64-bit operands go to the long pipe, other float results to the float pipe, and
    the rest to the integer pipe, and `math` needs a token. Each argument departs from that:

    - `single`: there is only one pipe.
    - `double_on_math`: `:df` runs on the math unit, and so needs a token.
    - `math_pipe`: `math` runs in order, in a pipe of its own.
    - `by_destination`: only a `:df` destination goes to the long pipe.
    - `scalar_pipe`: a constant that is moved to s0 has a pipe of its own.
    - `quad_to_float_on_int`: 64-bit integers become `:f` in the integer pipe.
    - `conversions_on_int`: every `mov` runs in the integer pipe, but for a plain copy of a float.
    """

    def __init__(
        self,
        name: str,
        single: bool = False,
        double_on_math: bool = False,
        math_pipe: bool = False,
        by_destination: bool = False,
        scalar_pipe: bool = False,
        quad_to_float_on_int: bool = False,
        conversions_on_int: bool = False,
    ) -> None:
        self.name: Final = name
        self.single: Final = single
        self.double_on_math: Final = double_on_math
        self.math_pipe: Final = math_pipe
        self.by_destination: Final = by_destination
        self.scalar_pipe: Final = scalar_pipe
        self.quad_to_float_on_int: Final = quad_to_float_on_int
        self.conversions_on_int: Final = conversions_on_int

    def classify(self, instruction: Instruction) -> i64:
        """An in-order pipe, `TOKEN` or `NO_PIPE`."""
        form = instruction.operation.form
        if form is Form.SYNC or form is Form.ILLEGAL:
            return NO_PIPE
        if form is Form.SEND or form is Form.DPAS:
            return TOKEN
        if form is Form.MATH:
            return MATH if self.math_pipe else TOKEN
        dst = instruction.dst
        if self.single or form is not Form.ALU or dst is None:
            return INT
        if self.by_destination:
            return self._by_destination(instruction, dst)
        traits = instruction.traits()
        if self.double_on_math and traits & DOUBLE:
            return TOKEN
        if traits & (DOUBLE | QUADWORD):
            return LONG
        return FLOAT if dst.type.traits & FLOATING else INT

    def _by_destination(self, instruction: Instruction, dst: Operand) -> i64:
        opcode = instruction.operation.opcode
        first = instruction.sources[0]
        if self.scalar_pipe and opcode is MOV and _is_scalar(dst) and isinstance(first, Immediate):
            return SCALAR
        if dst.type.traits & DOUBLE:
            return LONG
        if self.conversions_on_int and (opcode is MOV or opcode is SRND):
            plain = dst.type is F or dst.type is HF or dst.type is BF
            return FLOAT if opcode is MOV and plain and first.type is dst.type else INT
        if self.quad_to_float_on_int and dst.type is F and instruction.source_traits & QUADWORD:
            return INT
        return FLOAT if dst.type.traits & FLOATING else INT

    def bare_pipe(self, instruction: Instruction) -> i64:
        """The pipe that a bare `@N` names on this instruction, as vISA infers it (D1)."""
        form = instruction.operation.form
        if self.single or form is Form.BRANCH:
            return INT
        if form is not Form.ALU and form is not Form.MATH and form is not Form.DPAS:
            return NO_PIPE
        traits = instruction.source_traits
        if traits & DOUBLE or (traits & QUADWORD and not self.by_destination):
            return LONG
        return INT if traits & INTEGER else FLOAT


def _is_scalar(operand: Operand | None) -> bool:
    return isinstance(operand, Register) and operand.file is File.SCALAR


def _five(name: str, quad_to_float: bool = False, conversions: bool = False) -> PipeStrategy:
    return PipeStrategy(
        name,
        math_pipe=True,
        by_destination=True,
        scalar_pipe=True,
        quad_to_float_on_int=quad_to_float,
        conversions_on_int=conversions,
    )


STRATEGIES: Final = {
    "Single": PipeStrategy("single", single=True),
    "Three": PipeStrategy("three-pipe"),
    "ThreeDPMath": PipeStrategy("three-pipe, fp64 on math", double_on_math=True),
    "Four": PipeStrategy("four-pipe", math_pipe=True),
    "FourReduction": PipeStrategy("four-pipe reduction", math_pipe=True, by_destination=True),
    "Five": _five("five-pipe"),
    "FiveSWSBCntr": _five("five-pipe"),
    "FiveReduction": _five("five-pipe reduction", quad_to_float=True),
    "FiveCvtToInt": _five("five-pipe, conversions on int", conversions=True),
    "FiveCvtToIntNoFwd": _five("five-pipe, conversions on int", conversions=True),
}


@final
class Disputes:
    """Some instructions are in one pipe according to one compiler, and in another according to the
    next. The strict level waits for both.
    """

    def __init__(self, names: tuple[str, ...], strategy: PipeStrategy) -> None:
        several = not strategy.single
        self.dword_multiply: Final = several and "dword-multiply" in names
        self.narrow_float_to_int: Final = several and "narrow-float-to-int" in names
        self.scalar_write: Final = strategy.scalar_pipe and "scalar-write" in names

    def other_pipe(self, instruction: Instruction, pipe: i64) -> i64:
        """The other pipe that an instruction of `pipe` may be in, or `NO_PIPE`."""
        if self.scalar_write and pipe != SCALAR and _is_scalar(instruction.dst):
            return SCALAR
        if pipe != INT:
            return NO_PIPE
        opcode = instruction.operation.opcode
        sources = instruction.sources
        if self.dword_multiply and (opcode is MUL or opcode is MAD):
            last = len(sources) - 1
            return LONG if _is_dword(sources[last - 1]) and _is_dword(sources[last]) else NO_PIPE
        narrow = opcode is SRND or (opcode is MOV and (sources[0].type.traits & NARROW_FLOAT) != 0)
        return FLOAT if narrow and self.narrow_float_to_int else NO_PIPE


def _is_dword(operand: Operand) -> bool:
    return operand.type.bits == 32 and operand.type.traits == INTEGER
