"""Adds offsets to addresses, in global memory and in local memory.

Xe-HPG and MTL have no 64-bit integers, so there the halves of an address are added one after
the other. The compiler passes the carry through the accumulator. This code works it out from
the bits instead, so that it changes no register that its caller might be using.
"""

from typing import NamedTuple, TypeAlias

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.arguments import integer, shown
from iga_deps.frontend.buffers import RegBuffer
from iga_deps.frontend.builder import KernelBuilder
from iga_deps.frontend.capabilities import XE_HPC, generation_of
from iga_deps.frontend.expansion import Expansion, from_channel, register_of, view
from iga_deps.frontend.literals import TypeName
from iga_deps.frontend.operands import imm, mnemonic
from iga_deps.frontend.rows import is_packed
from iga_deps.hardware.target import Target
from iga_deps.isa.operands import Operand, Register
from iga_deps.isa.types import INTEGER

# The top bit of this function of two summands and their sum is the carry.
_CARRY = mnemonic("bfn.(s0&s1|(s0|s1)&~s2)")


class Local(NamedTuple):
    """A place in the work group's local memory: a byte offset, or a scalar that holds one."""

    offset: int | Register = 0


# A place in memory. A register holds a 64-bit address in global memory.
Pointer: TypeAlias = Register | RegBuffer | Local


class Offset(NamedTuple):
    """A number of bytes: a constant, plus what a register holds for each channel."""

    constant: int
    register: Register | None

    @property
    def type(self) -> TypeName:
        """The 32-bit type in which the two are added."""
        is_signed = self.constant < 0 if self.register is None else self.register.type.is_signed
        return "d" if is_signed else "ud"

    def plus(self, constant: int) -> "Offset":
        return Offset(self.constant + constant, self.register)


def offset_of(given: object, constant: int = 0) -> Offset:
    """An offset as an author gives it: a number, or a register of integers."""
    if not isinstance(given, Register | RegBuffer):
        return Offset(constant + integer(given, "an offset", -(1 << 31), (1 << 31) - 1), None)
    register = register_of(given, "an offset")
    if not register.type.traits & INTEGER or register.type.bits not in (16, 32):
        raise IgaDepsError(f"an offset is an integer of 16 or 32 bits, not `{register}`")
    return Offset(constant, register)


def scalar_of(given: object, what: str) -> Register:
    """An integer that is the same for all channels."""
    if isinstance(given, Register) and given.type.traits & INTEGER and is_scalar(given):
        return given
    raise IgaDepsError(f"{what} is one integer, such as `buffer.sub()`, not {shown(given)}")


def is_scalar(register: Register) -> bool:
    return register.layout(32, False).last_element(32) == 0


def global_pointer(given: object) -> Register:
    register = register_of(given, "an address in global memory")
    if register.type.name not in ("uq", "q"):
        raise IgaDepsError(
            f"an address in global memory is :uq, not `{register}`; for local memory, use `Local`"
        )
    return register


def add_offset(
    builder: KernelBuilder,
    dst: Register,
    base: Register,
    offset: Register | int,
    *,
    tag: object = None,
) -> None:
    """Set `dst` to the 64-bit address `base` plus `offset` bytes. All three are scalars.

    `dst` may be `base` itself. This also works on the platforms without 64-bit integers.
    """
    with Expansion(builder, tag) as code:
        start = scalar_of(global_pointer(base), "the base")
        _add_global(code, global_pointer(dst), start, offset_of(offset), 1)


def address_payload(
    code: Expansion, base: Pointer, offset: Offset, channels: int = 1, room: int = 8
) -> Register:
    """Registers with the address of each channel. New 64-bit ones get `room` bytes."""
    code.check_intact(offset.register, channels)
    if isinstance(base, Local):
        code.check_intact(base.offset, 1)
        return _local_addresses(code, base, offset, channels)
    pointer = global_pointer(base)
    code.check_intact(pointer, channels)
    has_offset = offset != (0, None)
    if not has_offset and is_packed(pointer, channels):
        return pointer
    if channels > 1 and not is_scalar(pointer):
        raise IgaDepsError("an address for each channel fills whole registers and takes no offset")
    addresses = code.temporary(room, "uq")
    _add_global(code, addresses, pointer, offset, channels)
    return addresses


def _local_addresses(code: Expansion, base: Local, offset: Offset, channels: int) -> Register:
    start = base.offset
    if not isinstance(start, Register):
        return _in_dwords(code, offset.plus(integer(start, "a local address")), channels)
    start = scalar_of(start, "a local address")
    if offset.register is None:
        return _in_dwords(code, Offset(offset.constant, start), channels)
    addresses = code.temporary(4 * channels)
    code.emit("add", channels, addresses, _in_dwords(code, offset, channels), start)
    return addresses


def _in_dwords(code: Expansion, offset: Offset, channels: int) -> Register:
    """A payload of 32-bit offsets. That is the author's own register, if it needs no change."""
    register = offset.register
    if register is not None and not offset.constant and register.type.bits == 32:
        if is_packed(register, channels):
            return register
    dwords = code.temporary(4 * channels, offset.type)
    move_offset(code, dwords, offset, channels)
    return dwords


def move_offset(code: Expansion, dst: Register, offset: Offset, channels: int) -> None:
    constant = imm(offset.constant, "d" if offset.constant < 0 else "ud")
    if offset.register is None:
        code.emit("mov", channels, dst, constant)
    elif offset.constant:
        code.emit("add", channels, dst, offset.register, constant)
    else:
        code.emit("mov", channels, dst, offset.register)


def _adds_quadwords(target: Target) -> bool:
    """The first steppings of Xe-HPC have the type, but cannot add it."""
    return generation_of(target) >= XE_HPC and target.name != "xehpc-early"


def _add_global(
    code: Expansion, dst: Register, base: Register, offset: Offset, channels: int
) -> None:
    grf_bytes = code.target.grf_bytes
    start = view(base, grf_bytes, 0, "q", None)
    if channels == 1 and offset == (0, None):
        code.emit("mov", 2, view(dst, grf_bytes, 0, "ud"), view(base, grf_bytes, 0, "ud"))
    elif not _adds_quadwords(code.target):
        _add_halves(code, dst, base, offset, channels)
    elif channels == 1:
        code.emit("add", 1, view(dst, grf_bytes, 0, "q"), start, _scalar_offset(code, offset))
    else:
        # The 64-bit pipe wants each offset in the place that its sum will have.
        step = min(channels, 16)
        for first in range(0, channels, step):
            part = offset
            if offset.register is not None:
                register = from_channel(offset.register, grf_bytes, first, channels)
                part = Offset(offset.constant, register)
            spread = view(dst, grf_bytes, 8 * first, offset.type, 2)
            move_offset(code, spread, part, step)
            code.emit("add", step, view(dst, grf_bytes, 8 * first, "q"), spread, start)


def _scalar_offset(code: Expansion, offset: Offset) -> Operand:
    if offset.register is None:
        return imm(offset.constant, offset.type)
    return _in_dwords(code, offset, 1) if offset.constant else offset.register


def _add_halves(
    code: Expansion, dst: Register, base: Register, offset: Offset, channels: int
) -> None:
    grf_bytes = code.target.grf_bytes
    base_low, base_high = (view(base, grf_bytes, byte, "ud", None) for byte in (0, 4))
    offsets = view(_in_dwords(code, offset, channels), grf_bytes, 0, "ud")
    low, carry = code.temporary(4 * channels), code.temporary(4 * channels)
    code.emit("add", channels, low, offsets, base_low)
    code.emit(_CARRY, channels, carry, offsets, base_low, low)
    code.emit("shr", channels, carry, carry, imm(31, "uw"))
    if offset.type == "d":  # The high half of a negative offset is -1.
        sign = code.temporary(4 * channels, "d")
        code.emit("asr", channels, sign, view(offsets, grf_bytes, 0, "d"), imm(31, "uw"))
        code.emit("add", channels, carry, carry, sign)
    step = min(channels, grf_bytes // 4)
    for first in range(0, channels, step):
        dst_low, dst_high = (view(dst, grf_bytes, 8 * first + byte, "ud", 2) for byte in (0, 4))
        code.emit("add", step, dst_high, view(carry, grf_bytes, 4 * first), base_high)
        code.emit("mov", step, dst_low, view(low, grf_bytes, 4 * first))
