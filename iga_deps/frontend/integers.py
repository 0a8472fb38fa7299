"""Integer arithmetic that an address needs, and that not every platform has an instruction for."""

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.arguments import integer
from iga_deps.frontend.buffers import RegBuffer
from iga_deps.frontend.builder import KernelBuilder
from iga_deps.frontend.capabilities import XE3P, generation_of
from iga_deps.frontend.expansion import Expansion, register_of, view
from iga_deps.frontend.operands import imm
from iga_deps.isa.operands import Operand, Register
from iga_deps.isa.types import INTEGER


def multiply(
    builder: KernelBuilder,
    size: int,
    dst: Register | RegBuffer,
    left: Register | RegBuffer,
    right: Register | RegBuffer | int,
    *,
    no_mask: bool = False,
    tag: object = None,
) -> None:
    """Set `dst` to the low 32 bits of `left * right`, in `size` channels.

    Before Xe3p, the second factor of a `mul` has only 16 bits. A wider one is taken in halves,
    and the accumulator is left alone.
    """
    result, factor = _integers(dst), _integers(left)
    with Expansion(builder, tag) as code:
        low, high = _halves(code, right, size)
        if high is None:
            builder.emit("mul", size, result, factor, low, no_mask=no_mask, tag=tag)
            return
        upper = code.temporary(4 * size)
        code.emit("mul", size, upper, factor, high)
        code.emit("shl", size, upper, upper, imm(16, "uw"))
        builder.emit("mad", size, result, upper, factor, low, no_mask=no_mask, tag=tag)


def _integers(given: object) -> Register:
    register = register_of(given, "an operand of `multiply`")
    if not register.type.traits & INTEGER or register.type.bits > 32:
        raise IgaDepsError(f"`multiply` takes integers of up to 32 bits, not `{register}`")
    return register


def _halves(code: Expansion, given: object, size: int) -> tuple[Operand, Operand | None]:
    """The low and the high word of a factor, or the factor alone if one `mul` can take it."""
    takes_dwords = generation_of(code.target) >= XE3P
    if not isinstance(given, (Register, RegBuffer)):
        value: int = integer(given, "a factor", -(1 << 31), (1 << 32) - 1)
        if -(1 << 15) <= value < 1 << 16:
            return imm(value, "w" if value < 0 else "uw"), None
        if takes_dwords:
            return imm(value, "d" if value < 0 else "ud"), None
        return imm(value & 0xFFFF, "uw"), imm(value >> 16 & 0xFFFF, "uw")
    register = _integers(given)
    if takes_dwords or register.type.bits < 32:
        return register, None
    stride = 2 * register.layout(size, False).element(1)
    grf_bytes = code.target.grf_bytes
    return view(register, grf_bytes, 0, "uw", stride), view(register, grf_bytes, 2, "uw", stride)
