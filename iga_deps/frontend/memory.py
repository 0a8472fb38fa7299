"""Loads, stores and atomics in which each channel has an address of its own.

Each call is the same from Xe-HPG to Xe3p. It works out the addresses and the lengths, and splits
the access if the platform's messages are too small for it. It returns the handles of its
messages, for `KernelBuilder.wait`.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias, get_args

from iga_deps.binary.new_zebin import Declaration
from iga_deps.errors import IgaDepsError
from iga_deps.frontend.addresses import Local, Offset, Pointer, address_payload, offset_of
from iga_deps.frontend.arguments import integer, unknown
from iga_deps.frontend.buffers import RegBuffer
from iga_deps.frontend.builder import Handle, KernelBuilder
from iga_deps.frontend.capabilities import XE3P, XE_HPC, generation_of
from iga_deps.frontend.expansion import Expansion, from_channel, register_of, view
from iga_deps.frontend.lsc import Access, Caching, Channels, require_lsc, row_bytes, send, whole
from iga_deps.frontend.rows import data_rows, deliver, is_row, result_row
from iga_deps.frontend.rules.lengths import ATOMIC_OPERANDS, FIRST_ATOMIC, LOAD, STORE, grfs_for
from iga_deps.isa.instruction import Guard
from iga_deps.isa.operands import Immediate, Register
from iga_deps.isa.types import FLOATING, INTEGER

# fmt: off
# They stand in the order of their codes.
AtomicOperation: TypeAlias = Literal[
    "iinc", "idec", "load", "store", "iadd", "isub", "smin", "smax", "umin", "umax", "icas",
    "fadd", "fsub", "fmin", "fmax", "fcas", "and", "or", "xor",
]
# fmt: on
Vector: TypeAlias = Register | RegBuffer  # a value for each channel

_ATOMICS: list[str] = list(get_args(AtomicOperation))
_MOST_DATA_GRFS = 8  # of one message


def load(
    builder: KernelBuilder,
    dst: Vector,
    base: Pointer,
    offsets: Vector | int = 0,
    *,
    plus: int = 0,
    count: int = 1,
    size: int | None = None,
    pred: Register | Guard | None = None,
    no_mask: bool = False,
    cache: Caching = "default",
    memory: str = "",
    tag: object = None,
) -> list[Handle]:
    """Each channel loads an element of the type of `dst` from `base + offsets + plus`, in bytes.

    `base` is a 64-bit scalar for global memory, or `Local(...)`. With `count`, each channel loads
    that many consecutive elements, and `dst` gets the first of all channels, then the second, and
    so on. `size` is the number of channels, by default the kernel's SIMD width. A channel that
    `pred` or the execution mask switches off keeps its value; `no_mask` ignores that mask.
    """
    with Expansion(builder, tag) as code:
        place = _Place(base, offset_of(offsets, plus), memory)
        channels = _channels(builder, size, pred, no_mask)
        return _transfer(code, LOAD, register_of(dst, "the data"), place, channels, count, cache)


def store(
    builder: KernelBuilder,
    src: Vector | Immediate,
    base: Pointer,
    offsets: Vector | int = 0,
    *,
    plus: int = 0,
    count: int = 1,
    size: int | None = None,
    pred: Register | Guard | None = None,
    no_mask: bool = False,
    cache: Caching = "default",
    memory: str = "",
    tag: object = None,
) -> list[Handle]:
    """Each channel stores its element of `src` at `base + offsets + plus`. See `load`.

    A scalar or a constant gives all channels the same value.
    """
    with Expansion(builder, tag) as code:
        place = _Place(base, offset_of(offsets, plus), memory)
        channels = _channels(builder, size, pred, no_mask)
        return _transfer(code, STORE, _value(src), place, channels, count, cache)


def atomic(
    builder: KernelBuilder,
    operation: AtomicOperation,
    base: Pointer,
    offsets: Vector | int = 0,
    *values: Vector | Immediate,
    result: Vector | None = None,
    plus: int = 0,
    size: int | None = None,
    pred: Register | Guard | None = None,
    no_mask: bool = False,
    memory: str = "",
    tag: object = None,
) -> list[Handle]:
    """Each channel applies `operation` to the element at `base + offsets + plus`.

    `iinc`, `idec` and `load` take no value. `icas` and `fcas` take the expected value and then
    the new one, and all others take one value. `result` gets what memory held before. The type is
    that of the values or of the result, and otherwise :ud. For the rest, see `load`.
    """
    with Expansion(builder, tag) as code:
        sources = [_value(value) for value in values]
        old = None if result is None else register_of(result, "the result")
        access = _atomic_access(code, operation, isinstance(base, Local), sources, old)
        place = _Place(base, offset_of(offsets, plus), memory)
        handles = []
        for part in _parts(code, place, _channels(builder, size, pred, no_mask)):
            handles.append(part.exchange(access, sources, old))
            code.release_temporaries()
        return handles


class _Place(NamedTuple):
    base: Pointer
    offset: Offset
    memory: str


class _Part(NamedTuple):
    """Those of an access's `total` channels that one message can serve."""

    code: Expansion
    place: _Place
    channels: Channels
    total: int

    def of(self, register: Register) -> Register:
        """The elements of these channels."""
        return from_channel(register, self.code.target.grf_bytes, self.channels.first, self.total)

    def exchange(
        self, access: Access, values: list[Register | Immediate], dst: Register | None
    ) -> Handle:
        """Send one element of each value for each channel, and put the answer into `dst`."""
        code, size = self.code, self.channels.size
        own_values = [self.of(each) if isinstance(each, Register) else each for each in values]
        data = data_rows(code, own_values, size)
        own = None if dst is None else self.of(dst)
        result = result_row(code, own, size)
        handle = self.send(access, 0, result, data)
        deliver(code, own, result, self.channels)
        return handle

    def send(
        self,
        access: Access,
        plus: int,
        result: Register | None = None,
        data: Register | None = None,
    ) -> Handle:
        """Emit one message, whose addresses lie `plus` bytes beyond those of the access."""
        code, (base, offset, memory), size = self.code, self.place, self.channels.size
        if not isinstance(base, Local):
            base = self.of(register_of(base, "an address in global memory"))
        own = Offset(offset.constant + plus, offset.register and self.of(offset.register))
        used, room = size * access.address_bytes, row_bytes(code.target, size, access.address_bytes)
        address = address_payload(code, base, own, size, room)
        # With few channels, the author's own addresses may end before the message's payload does.
        is_short = used < room and address.limit - address.number < grfs_for(room, code.target)
        if is_short or _overlaps(address, room, [result, data], code):
            address = _copied(code, address, used, room)
        return send(code, access, self.channels, address, result=result, data=data, memory=memory)


def _channels(
    builder: KernelBuilder, size: int | None, pred: Register | Guard | None, no_mask: bool
) -> Channels:
    require_lsc(builder.target)
    if size is None:
        if not isinstance(builder.declaration, Declaration):
            raise IgaDepsError("give the number of channels as `size`, or call `declare` first")
        size = builder.declaration.simd
    if size not in (1, 2, 4, 8, 16, 32):
        raise IgaDepsError(f"the number of channels is 1, 2, 4, 8, 16 or 32, not {size}")
    return Channels(size, 0, pred, no_mask)


def _parts(code: Expansion, place: _Place, channels: Channels) -> Iterator[_Part]:
    size = min(channels.size, code.target.grf_bytes // 2)
    for first in range(0, channels.size, size):
        yield _Part(code, place, channels._replace(size=size, first=first), channels.size)


def _value(given: object) -> Register | Immediate:
    return given if isinstance(given, Immediate) else register_of(given, "a value")


def _transfer(
    code: Expansion,
    operation: int,
    data: Register | Immediate,
    place: _Place,
    channels: Channels,
    count: int,
    cache: Caching,
) -> list[Handle]:
    if data.type.bits < 8:
        raise IgaDepsError(f"a channel loads or stores whole bytes, not {data.type}")
    access = Access(operation, isinstance(place.base, Local), data.type.bits // 8, cache=cache)
    count = integer(count, "the count of elements", 1, 64)
    handles: list[Handle] = []
    for part in _parts(code, place, channels):
        if count > 1:
            handles += _transfer_rows(part, access, data, count)
        elif operation == LOAD and isinstance(data, Register):
            handles.append(part.exchange(access, [], data))
        else:
            handles.append(part.exchange(access, [data], None))
        code.release_temporaries()
    return handles


def _transfer_rows(
    part: _Part, access: Access, data: Register | Immediate, count: int
) -> Iterator[Handle]:
    """Each of the `count` elements has a row of its own, which takes whole registers."""
    if not isinstance(data, Register) or not is_row(part.code, data, part.total):
        raise IgaDepsError("with a `count`, the data has 32 or 64 bits and fills whole registers")
    target = part.code.target
    row_grfs = grfs_for(part.total * access.element_bytes, target)
    part_grfs = grfs_for(part.channels.size * access.element_bytes, target)
    # The rows of a part are adjacent only if it has all the channels.
    most = _MOST_DATA_GRFS // row_grfs if part.channels.size == part.total else 1
    row = 0
    while row < count:
        vector = max(each for each in (1, 2, 3, 4, 8) if each <= min(count - row, most))
        first = view(part.of(data), target.grf_bytes, row * row_grfs * target.grf_bytes)
        rows = whole(first, vector * part_grfs)
        result, stored = (rows, None) if access.operation == LOAD else (None, rows)
        yield part.send(access._replace(vector=vector), row * access.element_bytes, result, stored)
        part.code.release_temporaries()
        row += vector


def _overlaps(
    address: Register, size: int, payloads: list[Register | None], code: Expansion
) -> bool:
    """Some platforms forbid a message's addresses to share a register with its other payloads."""
    end = address.number + grfs_for(size, code.target)
    return any(
        each.number < end and address.number < each.number + each.length
        for each in payloads
        if each is not None and each.length
    )


def _copied(code: Expansion, register: Register, size: int, room: int) -> Register:
    """The first `size` bytes of a payload, in a new one of `room` bytes."""
    grf_bytes, copy = code.target.grf_bytes, code.temporary(room)
    for start in range(0, size, grf_bytes):
        operands = (view(each, grf_bytes, start, "ud") for each in (copy, register))
        code.emit("mov", min(size, grf_bytes) // 4, *operands)
    return copy


def _atomic_access(
    code: Expansion,
    operation: str,
    is_local: bool,
    values: list[Register | Immediate],
    old: Register | None,
) -> Access:
    if operation not in _ATOMICS:
        raise unknown("atomic operation", operation, _ATOMICS)
    number = _ATOMICS.index(operation)
    if len(values) != ATOMIC_OPERANDS[number]:
        wanted = ("no value", "one value", "two values")[ATOMIC_OPERANDS[number]]
        raise IgaDepsError(f"the atomic `{operation}` takes {wanted}, not {len(values)}")
    types = [each.type for each in [*values, old] if each is not None]
    bits = types[0].bits if types else 32
    if bits not in (32, 64) or any(type.bits != bits for type in types):
        raise IgaDepsError("the values and the result of an atomic all have 32 bits, or all 64")
    is_float = operation.startswith("f")
    if operation not in ("load", "store", "icas"):
        if any(not type.traits & (FLOATING if is_float else INTEGER) for type in types):
            raise IgaDepsError(f"`{operation}` works on {'floats' if is_float else 'integers'}")
    if not _has_atomic(generation_of(code.target), operation, is_local, bits):
        where = "local" if is_local else "global"
        raise IgaDepsError(
            f"{code.target.name} has no {bits}-bit `{operation}` in {where} memory; loop on `icas`"
        )
    return Access(FIRST_ATOMIC + number, is_local, bits // 8)


def _has_atomic(generation: int, operation: str, is_local: bool, bits: int) -> bool:
    """These are the ones that Intel's compiler does not emulate."""
    adds_floats = operation in ("fadd", "fsub")
    if is_local and bits == 64:
        return operation == "icas" and generation >= XE_HPC
    if is_local:
        return not adds_floats or generation >= XE3P
    if bits == 64 and operation.startswith("f"):
        return adds_floats and generation >= XE_HPC
    return True
