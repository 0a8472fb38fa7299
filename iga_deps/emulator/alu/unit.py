"""What a meaning may ask about the instruction that it computes for."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from iga_deps.emulator.alu import rounding
from iga_deps.emulator.alu.formats import FORMATS, NEAREST, Format
from iga_deps.emulator.faults import Unsupported
from iga_deps.emulator.registers import Array
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.types import F, Type

_TESTS: dict[str, Callable[[Any, Any], Any]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "un": lambda a, b: (a != a) | (b != b),
    "": operator.eq,  # a `csel` that only serves a workaround has no condition
}


class Unit:
    def __init__(self, instruction: Instruction, dst_type: Type, truth_table: int) -> None:
        self.dst_type = dst_type
        self.source_types = [source.type for source in instruction.sources]
        self.test = instruction.condition.test if instruction.condition else ""
        self.truth_table = truth_table
        self.rounding = NEAREST  # set before each execution
        if self.test not in _TESTS and not instruction.operation.always_writes_flag:
            raise Unsupported(f"the condition `{self.test}` is not emulated")
        self._count_mask = 63 if 64 in (dst_type.bits, self.source_types[0].bits) else 31

    def compare(self, a: Array, b: Array | int) -> Array:
        truth: Array = _TESTS[self.test](a, b)
        return truth

    def count(self, value: Array) -> Array:
        """The bits of a shift count that matter."""
        return value & self._count_mask

    @property
    def _format(self) -> Format:
        return FORMATS.get(self.source_types[0].name, FORMATS["f"])

    @property
    def below_one(self) -> float:
        """The greatest value of the first source's type that is less than 1."""
        return 1 - 2.0 ** -(self._format.fraction_bits + 1)

    def is_extreme(self, value: Array) -> Array:
        """Whether a quotient or a product of such values could leave the normal range."""
        limit = 2.0 ** (self._format.least_exponent // 3)
        magnitude = np.abs(value)
        is_moderate: Array = (magnitude > limit) & (magnitude < 1 / limit)
        return ~is_moderate

    # Floats. Converting these results to the destination's type completes a single rounding.

    def add(self, a: Array, b: Array) -> Array:
        return a + b if self._rounds_like_numpy(a) else self.fused(a, np.ones_like(a), b)

    def multiply(self, a: Array, b: Array) -> Array:
        if self._rounds_like_numpy(a):
            return a * b
        if a.dtype == np.float32:
            return a.astype(np.float64) * b.astype(np.float64)  # which is exact
        return self.fused(a, b, np.copysign(0, a * b))  # this zero leaves every product as it is

    def fused(self, a: Array, b: Array, c: Array) -> Array:
        """`a * b + c`, of integers too."""
        if a.dtype == np.float64:
            return rounding.fused_double(a, b, c, self.rounding)
        if a.dtype != np.float32:
            total: Array = a * b + c
            return total
        if self.rounding == NEAREST and self.dst_type is F:
            return rounding.fused_single(a, b, c)
        return rounding.fused_narrow(a, b, c, self.rounding)

    def _rounds_like_numpy(self, source: Array) -> bool:
        return self.rounding == NEAREST and 8 * source.itemsize == self.dst_type.bits
