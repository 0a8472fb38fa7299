"""Block messages, which move consecutive bytes or a rectangle of a matrix for the whole thread.

They ignore the execution mask. Each call is the same on every platform that has the message, and
returns the handles of its messages, for `KernelBuilder.wait`.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.addresses import (
    Local,
    Offset,
    Pointer,
    address_payload,
    global_pointer,
    move_offset,
    offset_of,
    scalar_of,
)
from iga_deps.frontend.arguments import integer, shown, type_named, unknown
from iga_deps.frontend.buffers import RegBuffer, Span
from iga_deps.frontend.builder import Handle, KernelBuilder
from iga_deps.frontend.capabilities import XE_HPC, generation_of
from iga_deps.frontend.expansion import Expansion, register_of, view
from iga_deps.frontend.literals import TypeName
from iga_deps.frontend.lsc import Access, Caching, Channels, require_lsc, send, whole
from iga_deps.frontend.operands import grf, imm
from iga_deps.frontend.rules.lengths import LOAD, LOAD_2D, STORE, STORE_2D, VECTORS, grfs_for
from iga_deps.frontend.rules.shapes import SHAPE_DWORD, packed_shape
from iga_deps.hardware.messages import block_grfs
from iga_deps.isa.operands import Register

Layout: TypeAlias = Literal["rows", "transposed", "vnni"]
Scalar: TypeAlias = Register | int

# The dwords of a 2D block's header, after the address in the first two.
_WIDTH, _HEIGHT, _PITCH, _X, _Y = range(2, 7)
_HEADER_DWORDS = 8
_WIDEST_BLOCK = 64  # in bytes, of all the blocks of a message together
_NARROWEST_MATRIX = 64  # in bytes
_LARGEST_MATRIX = 1 << 24  # in bytes of a row, and in rows


def load_block(
    builder: KernelBuilder,
    dst: RegBuffer | Span,
    base: Pointer,
    offset: Scalar = 0,
    *,
    cache: Caching = "default",
    memory: str = "",
    tag: object = None,
) -> list[Handle]:
    """Fill a buffer, or a span of one, with the bytes from `base + offset` on.

    `base` is a 64-bit scalar for global memory, or `Local(...)`. The address is a multiple of 4.
    A span starts a register. If it ends inside one, the rest of that register is lost.
    """
    with Expansion(builder, tag) as code:
        return _move_block(code, LOAD, dst, base, offset, cache, memory)


def store_block(
    builder: KernelBuilder,
    src: RegBuffer | Span,
    base: Pointer,
    offset: Scalar = 0,
    *,
    cache: Caching = "default",
    memory: str = "",
    tag: object = None,
) -> list[Handle]:
    """Store a buffer, or a span of one, from `base + offset` on. See `load_block`."""
    with Expansion(builder, tag) as code:
        return _move_block(code, STORE, src, base, offset, cache, memory)


def _move_block(
    code: Expansion,
    operation: int,
    registers: object,
    base: Pointer,
    offset: Scalar,
    cache: Caching,
    memory: str,
) -> list[Handle]:
    require_lsc(code.target)
    span = registers.span() if isinstance(registers, RegBuffer) else registers
    if not isinstance(span, Span):
        raise IgaDepsError(f"a block is a buffer or a span of one, not {shown(registers)}")
    start = _scalar_offset(offset, "the offset of a block")
    handles = []
    for rows, dwords in block_pieces(code, span):
        access = Access(operation, isinstance(base, Local), 4, dwords, True, cache=cache)
        address = address_payload(code, base, start)
        result, data = (rows, None) if operation == LOAD else (None, rows)
        handles.append(
            send(code, access, Channels(), address, result=result, data=data, memory=memory)
        )
        code.release_temporaries()
        start = start.plus(4 * dwords)
    return handles


def block_pieces(code: Expansion, span: Span, most: int = 64) -> Iterator[tuple[Register, int]]:
    """The payload of each message that `span` needs, and its size in dwords, up to `most`."""
    grf_bytes = code.target.grf_bytes
    for run in span.runs:
        start = run.start
        while start < run.stop:
            if start % grf_bytes or (run.stop - start) % 4:
                raise IgaDepsError(
                    "a block starts a register, and has 4, 8, 12, 16 or 32 bytes in its last"
                    " register unless it fills that"
                )
            dwords = max(each for each in VECTORS if each <= min(most, (run.stop - start) // 4))
            yield whole(grf(start // grf_bytes), grfs_for(4 * dwords, code.target)), dwords
            start += 4 * dwords


def _scalar_offset(given: Scalar, what: str, constant: int = 0) -> Offset:
    return offset_of(scalar_of(given, what) if isinstance(given, Register) else given, constant)


class Matrix(NamedTuple):
    """A row-major matrix in global memory. Release its `header` when it is no longer needed."""

    header: RegBuffer
    type: TypeName

    @property
    def element_bytes(self) -> int:
        return type_named(self.type).bits // 8


def has_2d_blocks(builder: KernelBuilder) -> bool:
    """Whether the platform has 2D block messages, as all from Xe-HPC on do."""
    return generation_of(builder.target) >= XE_HPC


def matrix(
    builder: KernelBuilder,
    base: Register,
    type: TypeName,
    rows: Scalar,
    columns: Scalar,
    *,
    pitch: Scalar | None = None,
    tag: object = None,
) -> Matrix:
    """Describe a matrix for `load_2d` and `store_2d`. This claims one register and fills it.

    `pitch` is the distance between two rows in elements, by default `columns`. The hardware needs
    `base` at a multiple of 64 bytes, rows of at least 64 bytes, and a pitch that is a multiple of
    16 bytes. Only constants can be checked for that.
    """
    if not has_2d_blocks(builder):
        raise IgaDepsError(
            f"{builder.target.name} has no 2D block messages; use `load` and `store`"
        )
    size = type_named(type).bits // 8
    if not type or not size:
        raise IgaDepsError(f"the elements of a matrix have 8 to 64 bits, and no type `{type}`")
    pitch = columns if pitch is None else pitch
    _check_matrix(rows, columns, pitch, size)
    start = scalar_of(global_pointer(base), "the base")
    header = builder.claim("matrices", 1)
    try:
        with Expansion(builder, tag) as code:
            halves = view(start, builder.target.grf_bytes, 0, "ud")
            code.emit("mov", 2, header.region(0, 2), halves)
            for dword, count, unit in (
                (_WIDTH, columns, size),
                (_HEIGHT, rows, 1),
                (_PITCH, pitch, size),
            ):
                _set_size(code, header.sub(4 * dword, "d"), count, unit)
    except IgaDepsError:
        builder.release(header)
        raise
    return Matrix(header, type)


def _check_matrix(rows: Scalar, columns: Scalar, pitch: Scalar, size: int) -> None:
    if not isinstance(rows, Register):
        integer(rows, "the number of rows", 1, _LARGEST_MATRIX)
    if not isinstance(columns, Register):
        if not _NARROWEST_MATRIX <= columns * size <= _LARGEST_MATRIX or columns * size % 4:
            raise IgaDepsError(
                f"a row of a matrix has a multiple of 4 bytes, from {_NARROWEST_MATRIX} to 2**24,"
                f" not {columns * size}"
            )
    if not isinstance(pitch, Register):
        least = _NARROWEST_MATRIX if isinstance(columns, Register) else columns * size
        if not least <= pitch * size <= _LARGEST_MATRIX or pitch * size % 16:
            raise IgaDepsError(
                f"the pitch is a multiple of 16 bytes and no less than a row, not {pitch * size}"
            )


def _set_size(code: Expansion, field: Register, count: Scalar, unit: int) -> None:
    """The header holds each size less 1."""
    if not isinstance(count, Register):
        code.emit("mov", 1, field, imm(count * unit - 1, "d"))
    else:
        code.emit("mad", 1, field, imm(-1, "w"), scalar_of(count, "a size"), imm(unit, "w"))


def load_2d(
    builder: KernelBuilder,
    dst: RegBuffer | Register | None,
    source: Matrix,
    row: Scalar,
    column: Scalar,
    shape: tuple[int, int],
    *,
    plus: tuple[int, int] = (0, 0),
    blocks: int = 1,
    layout: Layout = "rows",
    cache: Caching = "default",
    memory: str = "",
    tag: object = None,
) -> list[Handle]:
    """Load the block of `shape` (rows, columns) whose first element is at (row, column) + `plus`.

    Elements outside the matrix are 0. The column lies at a multiple of 4 bytes. In `dst`, each row
    is padded to a power of two. The layout `transposed` puts column after column, and `vnni`
    interleaves the rows that share a dword, as `dpas` wants its src1. `blocks` loads so many
    blocks side by side, each into registers of its own. Without a `dst`, this is a prefetch.
    """
    if layout not in ("rows", "transposed", "vnni"):
        raise unknown("layout", layout, ["rows", "transposed", "vnni"])
    size, transposed, vnni = source.element_bytes, layout == "transposed", layout == "vnni"
    access = Access(LOAD_2D, False, size, transposed=transposed, vnni=vnni, cache=cache)
    with Expansion(builder, tag) as code:
        packed = _checked_shape(access, shape, blocks)
        first = None if dst is None else register_of(dst, "the data")
        result = whole(first, block_grfs(packed, size, transposed, vnni))
        header = _header(code, source, (row, column), plus, packed)
        return [send(code, access, Channels(), header, result=result, memory=memory)]


def store_2d(
    builder: KernelBuilder,
    src: RegBuffer | Register,
    destination: Matrix,
    row: Scalar,
    column: Scalar,
    shape: tuple[int, int],
    *,
    plus: tuple[int, int] = (0, 0),
    cache: Caching = "default",
    memory: str = "",
    tag: object = None,
) -> list[Handle]:
    """Store a block of up to 8 rows. Elements outside the matrix are dropped. See `load_2d`."""
    access = Access(STORE_2D, False, destination.element_bytes, cache=cache)
    with Expansion(builder, tag) as code:
        packed = _checked_shape(access, shape, 1)
        grfs = block_grfs(packed, access.element_bytes, False, False)
        data = whole(register_of(src, "the data"), grfs)
        header = _header(code, destination, (row, column), plus, packed)
        return [send(code, access, Channels(), header, data=data, memory=memory)]


def _checked_shape(access: Access, shape: tuple[int, int], blocks: int) -> int:
    size = access.element_bytes
    most_rows = 8 if access.operation == STORE_2D else 32
    rows = integer(shape[0], "the number of rows in this block", 1, most_rows)
    columns = integer(shape[1], "the number of columns in a block", 1)
    if blocks not in (1, 2, 4) or (
        blocks > 1 and (access.transposed or size * blocks > 8 or size == 8)
    ):
        raise IgaDepsError(f"a message cannot load {blocks} such blocks")
    widest = _WIDEST_BLOCK // 2 if access.transposed else _WIDEST_BLOCK
    if columns * size * blocks > widest or columns * size % 4:
        raise IgaDepsError(
            f"a row of a block has a multiple of 4 bytes, and this message takes {widest} bytes of"
            f" a row at most; here it is {blocks} x {columns * size}"
        )
    if access.transposed and (size < 4 or (size == 8 and rows != 8)):
        raise IgaDepsError("a transposed block has 32-bit elements, or 8 rows of 64-bit ones")
    if access.vnni and (size > 2 or rows * size % 4):
        raise IgaDepsError("a VNNI block has bytes or words, and enough rows to fill its dwords")
    return packed_shape(columns, rows, blocks)


def _header(
    code: Expansion, where: Matrix, corner: tuple[Scalar, Scalar], plus: tuple[int, int], shape: int
) -> Register:
    """Each message gets a copy of the header, so that none waits for the one before to read it."""
    grf_bytes = code.target.grf_bytes
    row, column = (_scalar_offset(corner[axis], "a coordinate", plus[axis]) for axis in (0, 1))
    if column.register is None and column.constant * where.element_bytes % 4:
        raise IgaDepsError(
            f"a block starts at a multiple of 4 bytes, not at column {column.constant}"
        )
    header = code.temporary(grf_bytes)
    code.emit("mov", _HEADER_DWORDS, header, where.header.reg())
    move_offset(code, view(header, grf_bytes, 4 * _X, "d"), column, 1)
    move_offset(code, view(header, grf_bytes, 4 * _Y, "d"), row, 1)
    code.emit("mov", 1, view(header, grf_bytes, 4 * SHAPE_DWORD), imm(shape, "ud"))
    return header
