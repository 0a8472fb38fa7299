"""Moves values into and out of the rows of a message.

A *row* starts a register and has one slot for each channel. A slot has 32 bits, even for a byte
or a word, or else 64.
"""

from collections.abc import Iterator
from typing import Final

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.expansion import Expansion, view
from iga_deps.frontend.literals import TypeName
from iga_deps.frontend.lsc import Channels, row_bytes, whole
from iga_deps.frontend.operands import bits
from iga_deps.frontend.rules.constants import check_value
from iga_deps.frontend.rules.lengths import grfs_for
from iga_deps.isa.operands import Immediate, Operand, Register

_UNSIGNED: Final[dict[int, TypeName]] = {8: "ub", 16: "uw", 32: "ud", 64: "ud"}  # by bits


def is_packed(register: Register, channels: int) -> bool:
    """Whether it starts a GRF, and has one element after the other."""
    last = register.layout(channels, False).last_element(channels)
    return register.first_bit == 0 and last == channels - 1


def is_row(code: Expansion, register: Register, channels: int) -> bool:
    """Whether it fills a row exactly, so that a message may use its registers as they are."""
    is_full = register.type.bits >= 32 and channels >= code.target.grf_bytes // 4
    return is_full and is_packed(register, channels)


def data_rows(code: Expansion, values: list[Register | Immediate], channels: int) -> Register:
    """A payload with a row for each value. A value that is a row already is not copied."""
    if not values:
        return whole(None, 0)
    for value in values:
        code.check_intact(value, channels)
    grf_bytes, first = code.target.grf_bytes, values[0]
    row_grfs = _row_grfs(code, first, channels)
    if len(values) == 1 and isinstance(first, Register) and is_row(code, first, channels):
        return whole(first, row_grfs)
    rows = code.temporary(len(values) * row_grfs * grf_bytes)
    for number, value in enumerate(values):
        row = view(rows, grf_bytes, number * row_grfs * grf_bytes)
        if isinstance(value, Immediate):
            _fill(code, row, value, channels)
            continue
        for _, size, elements, slots in _pieces(code, value, row, channels, "ud"):
            code.emit("mov", size, slots, elements)
    return whole(rows, len(values) * row_grfs)


def _fill(code: Expansion, row: Register, constant: Immediate, channels: int) -> None:
    check_value(constant)
    pattern = constant.bits()
    if pattern is None or constant.type.is_vector:
        raise IgaDepsError(f"`{constant}` cannot be stored; give its pattern with `bits`")
    grf_bytes, slot = code.target.grf_bytes, _slot_bytes(constant)
    size = min(channels, 2 * grf_bytes // slot)
    for first in range(0, channels, size):
        for byte in range(0, slot, 4):
            slots = view(row, grf_bytes, first * slot + byte, "ud", slot // 4)
            code.emit("mov", size, slots, bits(pattern >> 8 * byte & 0xFFFFFFFF, "ud"))


def result_row(code: Expansion, dst: Register | None, channels: int) -> Register:
    """The payload in which a result for `dst` arrives. Call `deliver` after the message."""
    if dst is None:
        return whole(None, 0)
    grfs = _row_grfs(code, dst, channels)
    if is_row(code, dst, channels):
        return whole(dst, grfs)
    return whole(code.temporary(grfs * code.target.grf_bytes), grfs)


def deliver(code: Expansion, dst: Register | None, row: Register, channels: Channels) -> None:
    """Move a result to `dst` if it has arrived elsewhere, in the channels that got one."""
    if dst is None or dst.number == row.number:
        return
    code.note_result(dst, channels.size)
    pieces = _pieces(code, dst, row, channels.size, _UNSIGNED[dst.type.bits])
    for first, size, elements, slots in pieces:
        offset = channels.first + first
        code.builder.emit(
            "mov",
            size,
            elements,
            slots,
            offset=offset,
            pred=channels.pred,
            no_mask=channels.no_mask,
            tag=code.tag,
        )


def _slot_bytes(value: Operand) -> int:
    return max(value.type.bits // 8, 4)


def _row_grfs(code: Expansion, value: Operand, channels: int) -> int:
    return grfs_for(row_bytes(code.target, channels, _slot_bytes(value)), code.target)


def _pieces(
    code: Expansion, value: Register, row: Register, channels: int, slot_type: TypeName
) -> Iterator[tuple[int, int, Register, Register]]:
    """The first channel, the size and the two operands of each `mov` between a value and a row.

    They move unsigned integers of up to 32 bits, for which every platform allows any stride.
    """
    grf_bytes, width, slot = code.target.grf_bytes, value.type.bits, _slot_bytes(value)
    region = value.layout(channels, False)
    stride = region.element(1) if channels > 1 else 1
    if region.last_element(channels) != stride * (channels - 1):
        raise IgaDepsError(f"the elements of `{value}` do not lie an even stride apart")
    pitch, halves = stride * width // 8, slot // 4
    size = min(channels, 2 * grf_bytes // max(slot, pitch))
    slot_stride = halves if slot_type == "ud" else 32 // width
    for first in range(0, channels, size):
        for byte in range(0, slot, 4):
            elements = view(
                value, grf_bytes, first * pitch + byte, _UNSIGNED[width], stride * halves
            )
            slots = view(row, grf_bytes, first * slot + byte, slot_type, slot_stride)
            yield first, size, elements, slots
