"""Checks the sizes and the arguments of a launch against what the kernel expects."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from iga_deps.emulator.launch.interface import BUFFER, LOCAL, VALUE, Interface, Parameter
from iga_deps.emulator.messages.memory import Buffer
from iga_deps.emulator.registers import Array
from iga_deps.errors import IgaDepsError, counted

MOST_WORK_ITEMS = 1024  # in a group
MOST_IN_ALL = 1 << 36
MOST_LOCAL_BYTES = 1 << 20
_USUAL_GROUP = 64
_DTYPES = {
    name: np.dtype(code)
    for name, code in zip(
        "char uchar short ushort int uint long ulong half float double".split(),
        "i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8".split(),
        strict=True,
    )
}
Sizes = tuple[int, int, int]


class LocalMemory(NamedTuple):
    """The argument for a `local` pointer: so many bytes for each work-group."""

    size: int


class Grid(NamedTuple):
    global_size: Sizes
    local_size: Sizes
    dimensions: int

    @property
    def groups(self) -> tuple[int, ...]:
        return tuple(map(operator.floordiv, self.global_size, self.local_size))


def _sizes(given: Any, which: str) -> list[int]:
    values = np.asarray(given).ravel().tolist()
    is_valid = all(isinstance(each, int | float) and 0 < each < 1 << 32 for each in values)
    if not (is_valid and 1 <= len(values) <= 3 and all(each % 1 == 0 for each in values)):
        raise IgaDepsError(
            f"the {which} size has to be one to three whole numbers above 0, not {values[:6]}"
        )
    return [int(each) for each in values]


def _in_three(sizes: Sequence[int]) -> Sizes:
    x, y, z, *_ = *sizes, 1, 1
    return x, y, z


def grid_of(global_size: Any, local_size: Any, interface: Interface) -> Grid:
    """Without a local size, the kernel's own is taken, or else one that divides the global size."""
    whole = _sizes(global_size, "global")
    required = interface.required_size if any(interface.required_size) else None
    group = required or [math.gcd(whole[0], _USUAL_GROUP)]
    if local_size is not None:
        group = _sizes(local_size, "local")
        if len(group) != len(whole):
            raise IgaDepsError(
                f"the global size {whole} and the local size {group} differ in length"
            )
    grid = Grid(_in_three(whole), _in_three(group), len(whole))
    if required and grid.local_size != _in_three(required):
        raise IgaDepsError(f"the kernel requires the local size {list(required)}, not {group}")
    if any(map(operator.mod, grid.global_size, grid.local_size)):
        raise IgaDepsError(f"the local size {list(group)} does not divide the global size {whole}")
    if math.prod(group) > MOST_WORK_ITEMS:
        raise IgaDepsError(f"the local size {group} has more than {MOST_WORK_ITEMS:,} work-items")
    if math.prod(whole) > MOST_IN_ALL:
        raise IgaDepsError(f"the global size {whole} has more than {MOST_IN_ALL:,} work-items")
    return grid


def little_endian_bytes(array: Array) -> Array:
    """The elements in C's order, however the array stores them."""
    plain = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    return plain.reshape(-1).view(np.uint8)


class Arrays:
    """The caller's arrays, each with the buffer that stands for it during a run."""

    def __init__(self) -> None:
        self._pairs: list[tuple[Array, Buffer]] = []

    def buffer_for(self, array: Array, name: str) -> Buffer:
        """An array that is given twice is one buffer."""
        if array.dtype.hasobject or array.dtype.kind in "US":
            raise IgaDepsError(f"{name} holds {array.dtype}, and a buffer needs numbers")
        for known, buffer in self._pairs:
            if known.__array_interface__ == array.__array_interface__:
                return buffer
            if np.shares_memory(known, array):
                raise IgaDepsError(
                    f"{name} overlaps {buffer.name}; pass one array twice, or a copy"
                )
        self._pairs.append((array, Buffer.holding(name, little_endian_bytes(array))))
        return self._pairs[-1][1]

    def write_back(self) -> None:
        written = [(array, buffer) for array, buffer in self._pairs if buffer.is_written]
        for array, buffer in written:
            if not array.flags.writeable:
                raise IgaDepsError(f"the kernel writes {buffer.name}, which is a read-only array")
        for array, buffer in written:
            content = buffer.data[: buffer.size].view(array.dtype.newbyteorder("<"))
            array[...] = content.reshape(array.shape)


Bound = Buffer | LocalMemory | bytes | None


class Arguments:
    """`bound` has what each argument stands for. `warnings` name those that look mistaken."""

    def __init__(self, given: Sequence[Any], interface: Interface) -> None:
        self.arrays = Arrays()
        self.warnings: list[str] = []
        self._interface = interface
        parameters = interface.parameters
        takes = f"the kernel takes {counted(len(parameters), 'argument')}"
        if len(given) < len(parameters):
            raise IgaDepsError(f"{parameters[len(given)]} is missing; {takes}")
        # Without the compiler's notes, an unused argument at the end leaves no trace.
        if len(given) > len(parameters) and all(each.name for each in parameters):
            raise IgaDepsError(f"argument {len(parameters)} is one too many; {takes}")
        self.bound = list(map(self._bind, parameters, given))

    def _bind(self, parameter: Parameter, given: Any) -> Bound:
        kind = VALUE
        if isinstance(given, LocalMemory):
            kind = LOCAL
        elif given is None or (isinstance(given, np.ndarray) and given.ndim):
            kind = BUFFER
        if parameter.kind not in ("", kind):
            raise IgaDepsError(f"{parameter} has to be {_HOW[parameter.kind]}, and {kind} is given")
        if kind is LOCAL:
            if not 0 < given.size <= MOST_LOCAL_BYTES:
                raise IgaDepsError(f"{parameter} has to have 1 to {MOST_LOCAL_BYTES:,} bytes")
            return LocalMemory(int(given.size))
        if kind is VALUE:
            return self._value(parameter, given)
        return None if given is None else self._buffer(parameter, given)

    def _buffer(self, parameter: Parameter, array: Array) -> Buffer:
        expected = _DTYPES.get(parameter.type.removesuffix("*"))
        # These two are what numpy makes when it is given no type.
        if expected is not None and array.dtype.name in ("int64", "float64"):
            if expected.itemsize != 8 or (expected.kind == "f") != (array.dtype.kind == "f"):
                self.warnings.append(
                    f"{parameter} is an array of {array.dtype}, whose bytes the kernel reads as"
                    f" {expected}"
                )
        return self.arrays.buffer_for(array, str(parameter))

    def _value(self, parameter: Parameter, given: Any) -> bytes:
        if not isinstance(given, bytes):
            given = little_endian_bytes(_scalar(parameter, given)).tobytes()
        entries = [each for each in self._interface.entries if each.argument == parameter.number]
        used = max((each.source_offset + each.size for each in entries), default=0)
        # Without a note of its size, the kernel may use only the first part of a struct.
        if len(given) != parameter.size if parameter.size else len(given) < used:
            size = counted(parameter.size or used, "byte")
            raise IgaDepsError(f"{parameter} has {size}, and the value given has {len(given)}")
        return bytes(given)


_HOW = {
    BUFFER: "a buffer, which is an array with dimensions",
    LOCAL: "local memory, which is given by its size in bytes",
    VALUE: "a value, which is a scalar, or the bytes of a vector or a struct",
}


def _scalar(parameter: Parameter, given: Any) -> Array:
    """Python's own numbers take the parameter's type. Those of numpy have to have it."""
    expected = _DTYPES.get(parameter.type)
    if not isinstance(given, np.generic | np.ndarray):
        if expected is None or not isinstance(given, (int, float) if expected.kind == "f" else int):
            raise IgaDepsError(f"{parameter} needs a numpy scalar, such as np.int32(1), or bytes")
        try:
            with np.errstate(over="raise"):
                return np.array(given, expected)
        except (OverflowError, FloatingPointError):
            raise IgaDepsError(f"{parameter} cannot hold {given}") from None
    value = np.asarray(given)
    if value.dtype.kind not in "biufcV":
        raise IgaDepsError(f"{parameter} has to be a number, and {value.dtype} is given")
    if expected is not None:
        is_other_kind = (expected.kind == "f") != (value.dtype.kind == "f") and value.itemsize > 2
        if value.itemsize != expected.itemsize or is_other_kind:
            raise IgaDepsError(f"{parameter} has to be {expected}, and {value.dtype.name} is given")
    return value
