"""Refuses a constant that would not keep its value, or that has no place in its instruction."""

import math
from typing import Final

from mypy_extensions import i64

from iga_deps.errors import OperandError
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.operands import Immediate
from iga_deps.isa.types import HF, INTEGER, F

# The magnitudes at which rounding gives zero, and infinity.
_HALF_RANGE: Final = (2.0**-25, 65520.0)
_SINGLE_RANGE: Final = (2.0**-150, 2.0**128 - 2.0**103)
_IN_A_REGISTER: Final = "move it into a register first"


def check_constant(instruction: Instruction, constant: Immediate, position: i64) -> None:
    count: i64 = len(instruction.sources)
    type = constant.type
    if count == 2 and position == 0:
        raise OperandError(f"only the second source can be a constant, not `{constant}`")
    if count == 2 and type.bits > 32:
        raise OperandError(f"`{constant}` has 64 bits, and there is room for 32; {_IN_A_REGISTER}")
    if count == 3 and position == 1:
        raise OperandError(f"the second of three sources cannot be a constant, as `{constant}` is")
    if count == 3 and type.bits != 16:
        raise OperandError(
            f"with three sources a constant is :w, :uw or :hf, not `{constant}`; {_IN_A_REGISTER}"
        )
    if instruction.operation.is_math_macro:
        raise OperandError(f"this takes no constant; {_IN_A_REGISTER}")
    if type.bits != 32 and instruction.operation.opcode.name == "macl":
        raise OperandError(f"the constant of a macl is :d or :ud, not `{constant}`")
    check_value(constant)


def check_value(constant: Immediate) -> None:
    if constant.text:  # With a spelling of its own, it is a pattern of bits.
        return
    value, type = constant.value, constant.type
    if isinstance(value, int):
        if type.traits & INTEGER and not type.is_vector and not _fits(value, constant):
            raise OperandError(
                f"{value} does not fit {type}, and would be read as {type.extend(value)};"
                " choose another type, or give a pattern with `bits`"
            )
    elif value != 0 and not math.isinf(value) and (type is F or type is HF):
        smallest, largest = _SINGLE_RANGE if type is F else _HALF_RANGE
        if not smallest < abs(value) < largest:
            rounded = "zero" if abs(value) < 1 else "infinity"
            raise OperandError(f"{value} does not fit {type}, and would be rounded to {rounded}")


def _fits(value: int, constant: Immediate) -> bool:
    type = constant.type
    if not type.is_signed:
        return value >= 0  # `imm` has checked the number of bits
    return value >> (type.bits - 1) <= 0
