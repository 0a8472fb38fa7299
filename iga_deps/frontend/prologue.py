"""The code that brings a kernel's local ids and arguments into its registers.

The runtime puts both into memory as the *indirect data*: first the arguments, which all threads
share, and then the local ids of each thread. Only the first bytes of the arguments, the *inline
data*, arrive in a register. The hardware can often make the local ids itself, so there are two
places at which a thread may start:

    offset 0    The inline data is in r1. Move it behind the local ids, and load those.
    the entry   The local ids are in r1 and up, followed by the inline data. Load the rest.
"""

from typing import Final

from iga_deps.frontend.addresses import Local, Offset, address_payload, move_offset
from iga_deps.frontend.blocks import block_pieces, load_block
from iga_deps.frontend.buffers import RegBuffer, Span
from iga_deps.frontend.builder import KernelBuilder
from iga_deps.frontend.capabilities import XE2, XE_HPC, generation_of
from iga_deps.frontend.expansion import Expansion, view
from iga_deps.frontend.lsc import Access, Channels, has_sendg, send, whole
from iga_deps.frontend.operands import arf, grf, imm, null
from iga_deps.frontend.rules.lengths import LOAD
from iga_deps.isa.operands import Register

# What r0 holds when a thread starts.
_DATA_OFFSET: Final = grf(0, "ud", 0)  # of the indirect data, but for its low six bits
_DATA_ADDRESS: Final = grf(0, "uq", 7)  # the same as a 64-bit address, on Xe3p
_THREAD_INDEX: Final = grf(0, "ub", 16)  # selects the thread's local ids

_DATA_SURFACE: Final = 255  # the entry of the binding table through which the offset counts
# Xe-HPG and MTL read it through the older data port, in blocks of 16-byte owords.
_OWORD_READ: Final = 1 << 25 | 1 << 19 | 1 << 14 | 253
_MOST_OWORDS: Final = 8

_CONTROL: Final = arf("cr", 0, "ud", 0)
_KEEP_DENORMALS: Final = 0x4C0  # of :df, :f and :hf
_KEEP_SYSTOLIC_DENORMALS: Final = 1 << 30  # from Xe2 on


def load_local_ids(
    builder: KernelBuilder, ids: RegBuffer, inline: RegBuffer | None, start: int
) -> None:
    """The first prologue. `start` is where the local ids begin in the indirect data."""
    with Expansion(builder, None) as code:
        if inline is not None:
            code.emit("mov", inline.size // 4, inline.reg(), ids.reg(type="ud"))
        offset = view(code.temporary(4), code.target.grf_bytes, 0, "ud", None)
        code.emit("mov", 1, offset, _THREAD_INDEX)
        code.emit("mad", 1, offset, imm(start, "uw"), offset, imm(ids.size, "uw"))
        if has_sendg(code.target):
            load_block(builder, ids, _DATA_ADDRESS, offset, cache="cached")
        else:
            _load_indirect(code, ids.span(), offset)
    builder.entry()


def load_arguments(builder: KernelBuilder, rest: Span, inline: RegBuffer | None) -> None:
    """The second prologue, for the arguments that are not inline."""
    if inline is not None and has_sendg(builder.target):
        load_block(builder, rest, inline.sub(0, "uq"), cache="cached")
    elif rest.runs:
        with Expansion(builder, None) as code:
            _load_indirect(code, rest, None)


def keep_denormals(builder: KernelBuilder) -> None:
    """A thread starts in a mode that flushes them to zero, which no compiled kernel stays in."""
    modes = _KEEP_DENORMALS
    if generation_of(builder.target) >= XE2:
        modes |= _KEEP_SYSTOLIC_DENORMALS
    builder.emit("or", 1, _CONTROL, _CONTROL, imm(modes, "ud"), no_mask=True)


def _load_indirect(code: Expansion, span: Span, offset: Register | None) -> None:
    start = view(code.temporary(4), code.target.grf_bytes, 0, "ud", None)
    code.emit("and", 1, start, _DATA_OFFSET, imm(0xFFFFFFC0, "ud"))
    if offset is not None:
        code.emit("add", 1, start, start, offset)
    has_surface = generation_of(code.target) >= XE_HPC
    position = Offset(0, start)
    for rows, dwords in block_pieces(code, span, 64 if has_surface else 4 * _MOST_OWORDS):
        if has_surface:
            access = Access(LOAD, False, 4, dwords, True, cache="cached", surface=_DATA_SURFACE)
            address = address_payload(code, Local(), position)
            send(code, access, Channels(), address, result=rows)
        else:
            _read_owords(code, rows, position)
        position = position.plus(4 * dwords)


def _read_owords(code: Expansion, rows: Register, position: Offset) -> None:
    header = code.temporary(4)
    code.emit("mov", 8, header, imm(0, "ud"))
    move_offset(code, view(header, code.target.grf_bytes, 8), position, 1)
    size_code = int(rows.length).bit_length() + 1  # 2, 3 or 4 for 2, 4 or 8 owords
    descriptor = _OWORD_READ | rows.length << 20 | size_code << 8
    code.builder.emit("send.dc0", 8, rows, whole(header, 1), null(), 0, descriptor, no_mask=True)
