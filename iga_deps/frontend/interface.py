"""A kernel's interface: what the runtime passes to it, and the registers in which that arrives."""

import math
from collections.abc import Mapping
from typing import Literal, TypeAlias, cast

from iga_deps.binary.new_zebin import Argument, Declaration
from iga_deps.errors import IgaDepsError
from iga_deps.frontend.arguments import check_name, integer, shown, type_named, unknown
from iga_deps.frontend.buffers import RegBuffer, Span
from iga_deps.frontend.builder import KernelBuilder
from iga_deps.frontend.capabilities import XE3P, XE_HPC, generation_of
from iga_deps.frontend.expansion import Expansion, view
from iga_deps.frontend.literals import TypeName
from iga_deps.frontend.lsc import has_sendg
from iga_deps.frontend.operands import grf
from iga_deps.frontend.prologue import keep_denormals, load_arguments, load_local_ids
from iga_deps.frontend.rules.lengths import grfs_for, has_lsc
from iga_deps.hardware.target import Target
from iga_deps.isa.operands import Register
from iga_deps.isa.types import TYPES

# A pointer to global or to local memory, or else the type of a value.
ArgumentKind: TypeAlias = Literal["global", "local"] | TypeName

_POINTER_TYPES: dict[str, TypeName] = {"global": "uq", "local": "ud"}
# The names that OpenCL has for the types that it can pass.
_C_NAMES = dict(
    zip(
        "b ub w uw d ud q uq hf bf f df".split(),
        "char uchar short ushort int uint long ulong half ushort float double".split(),
        strict=True,
    )
)
_GROUP_ID_DWORDS = (1, 6, 7)  # of r0
_THREAD_ID_BYTE = 8
_LARGEST_GROUP = 1024
_MOST_ARGUMENT_BYTES = 2048  # as the runtime reports for every device
_DATA_ALIGNMENT = 32  # The runtime rounds the size of the arguments up to this.


class Interface:
    """The operands through which a kernel reads what it has declared. `declare` makes one.

    `arguments` has a scalar for each argument, by name and in order. A pointer to global memory is
    a :uq address, and one to local memory a :ud offset for `Local`.
    """

    def __init__(
        self,
        builder: KernelBuilder,
        declaration: Declaration,
        ids: RegBuffer | None,
        inline: RegBuffer | None,
        rest: RegBuffer | None,
    ) -> None:
        self._builder = builder
        self._declaration = declaration
        self._ids, self._inline, self._rest = ids, inline, rest
        self._offsets = {each.kind: each.offset for each in declaration.arguments}
        self._scalars: dict[str, tuple[RegBuffer, int]] = {}  # with the bytes in use
        self.simd = declaration.simd
        self.arguments: dict[str, Register] = {
            each.name: self._scalar(each.offset, cast(TypeName, each.type))
            for each in declaration.arguments
            if each.name
        }

    def vector(self, label: str, type: TypeName = "ud", count: int = 1) -> RegBuffer:
        """Claim a buffer with an element for each channel, or with `count` rows of them."""
        row = grfs_for((self.simd * type_named(type).bits + 7) // 8, self._builder.target)
        return self._builder.claim(label, integer(count, "a count of rows", 1) * row, type)

    def scalar(self, label: str, type: TypeName = "ud") -> Register:
        """Claim one element, for a value that all channels share. It is never released.

        Those of one label lie side by side in a register, and `usage` reports them together.
        """
        size = max(type_named(type).bits // 8, 4)
        buffer, used = self._scalars.get(label, (None, 0))
        start = used + -used % size
        if buffer is None or start == buffer.size:
            buffer, start = self._builder.claim(label, 1, lowest=True), 0
        self._scalars[label] = buffer, start + size
        return buffer.sub(start, type)

    def local_id(self, dimension: int = 0) -> Register:
        """The position of each channel's work-item in its work group, as :uw."""
        if self._ids is None:
            raise IgaDepsError("this kernel was declared with `local_ids=False`")
        return self._ids.reg(_index(dimension) * self._ids.size // 3)

    def global_id(self, dimension: int = 0) -> RegBuffer:
        """Claim a :d vector, and emit the code that puts OpenCL's `get_global_id` into it."""
        local, grf_bytes = self.local_id(dimension), self._builder.target.grf_bytes
        ids = self.vector("ids", "d")
        with Expansion(self._builder, None) as code:
            first = view(code.temporary(4), grf_bytes, 0, "d", None)
            size = view(self.local_size(dimension), grf_bytes, 0, "uw", None)
            code.emit(
                "mad", 1, first, self.global_offset(dimension), self.group_id(dimension), size
            )
            step = min(self.simd, grf_bytes // 2)
            for channel in range(0, self.simd, step):
                part = ids.region(4 * channel, step)
                code.emit("add", step, part, view(local, grf_bytes, 2 * channel), first)
        return ids

    def group_id(self, dimension: int = 0) -> Register:
        """The position of the work group in the launch, as a :ud scalar."""
        return grf(0, "ud", _GROUP_ID_DWORDS[_index(dimension)])

    def group_count(self, dimension: int = 0) -> Register:
        """The number of work groups, as a :ud scalar."""
        return self._implicit("group_count", dimension)

    def local_size(self, dimension: int = 0) -> Register:
        """The number of work-items in a full work group, as a :ud scalar."""
        return self._implicit("enqueued_local_size", dimension)

    def global_offset(self, dimension: int = 0) -> Register:
        """The global id of the launch's first work-item, as a :ud scalar."""
        return self._implicit("global_id_offset", dimension)

    def thread_id(self) -> Register:
        """The number of the thread in its work group, OpenCL's sub-group id, as a :ub scalar."""
        return grf(0, "ub", _THREAD_ID_BYTE)

    def _implicit(self, kind: str, dimension: int) -> Register:
        return self._scalar(self._offsets[kind] + 4 * _index(dimension), "ud")

    def _scalar(self, offset: int, type: TypeName) -> Register:
        inline_bytes = self._declaration.inline_bytes
        buffer = self._inline if offset < inline_bytes else self._rest
        assert buffer is not None
        return buffer.sub(offset if offset < inline_bytes else offset - inline_bytes, type)


def declare(
    builder: KernelBuilder,
    arguments: Mapping[str, ArgumentKind],
    *,
    simd: Literal[8, 16, 32] = 16,
    group_size: int | tuple[int, ...] | None = None,
    local_memory: int = 0,
    local_ids: bool = True,
) -> Interface:
    """Say how the runtime calls this kernel, and emit the prologue. Call it first.

    `arguments` gives each name its kind: `global` or `local` for a pointer, or else a type. Each
    thread runs `simd` work-items, one in each channel. `group_size` is the only size of a work
    group, in up to three dimensions, with which the kernel may be launched. `local_memory` is the
    number of bytes that it uses from `Local(0)` on. Without `local_ids`, it loads none.
    """
    target = builder.target
    _check_start(builder, simd)
    inline_bytes = _inline_bytes(target)
    laid_out = _laid_out(arguments, target)
    declaration = Declaration(
        simd,
        _group_size(group_size),
        integer(local_memory, "the size of local memory", 0, _local_memory_bytes(target)),
        laid_out,
        inline_bytes,
        3 * max(target.grf_bytes, 2 * simd) if local_ids else 0,
    )
    end = laid_out[-1].offset + laid_out[-1].size
    rest_bytes = max(end + -end % _DATA_ALIGNMENT - inline_bytes, 0)
    ids, inline, rest = _claim_payload(
        builder, [declaration.local_id_bytes, inline_bytes, rest_bytes]
    )
    if ids is not None:
        load_local_ids(builder, ids, inline, rest_bytes)
    load_arguments(builder, Span([]) if rest is None else rest.span(0, rest_bytes), inline)
    keep_denormals(builder)
    builder.declaration = declaration
    return Interface(builder, declaration, ids, inline, rest)


def _check_start(builder: KernelBuilder, simd: int) -> None:
    target = builder.target
    if not has_lsc(target):
        raise IgaDepsError(f"a kernel can be declared from Xe-HPG on, and not for {target.name}")
    if len(builder) or builder.registers.buffers:
        raise IgaDepsError(f"{builder.name}: call `declare` once, before any `claim` or `emit`")
    widths = (8, 16, 32) if target.grf_bytes == 32 else (16, 32)
    if simd not in widths:
        choices = ", ".join(map(str, widths))
        raise IgaDepsError(
            f"the SIMD width on {target.name} is one of {choices}, not {shown(simd)}"
        )


def _inline_bytes(target: Target) -> int:
    """As much inline data as the compiler asks for."""
    generation = generation_of(target)
    return 64 if generation >= XE3P else 0 if generation == XE_HPC else 32


def _local_memory_bytes(target: Target) -> int:
    """The most that any device of the platform gives to a work group."""
    generation = generation_of(target)
    return 1024 * (384 if generation >= XE3P else 128 if generation >= XE_HPC else 64)


def _laid_out(arguments: Mapping[str, ArgumentKind], target: Target) -> list[Argument]:
    """The author's arguments come early, so that as many as possible are inline."""
    wanted = []
    if has_sendg(target):  # Xe3p finds the indirect data and scratch space through these.
        wanted += [Argument("indirect_data_pointer", 8), Argument("scratch_pointer", 8)]
    wanted += [_explicit(name, kind) for name, kind in arguments.items()]
    wanted += [
        Argument(kind, 12) for kind in ("global_id_offset", "enqueued_local_size", "group_count")
    ]
    laid_out, end = [], 0
    for argument in wanted:
        start = end + -end % (8 if argument.size == 8 else 4)
        laid_out.append(argument._replace(offset=start))
        end = start + argument.size
    if end > _MOST_ARGUMENT_BYTES:
        raise IgaDepsError(
            f"the arguments take {end} bytes, and {_MOST_ARGUMENT_BYTES} is the most"
        )
    return laid_out


def _explicit(name: str, kind: str) -> Argument:
    check_name(name, "kernel's argument")
    if kind in _POINTER_TYPES:
        type = TYPES[_POINTER_TYPES[kind]]
        return Argument(kind, type.bits // 8, name, type.name, "void*;8")
    if kind not in TYPES or TYPES[kind].name not in _C_NAMES:
        raise unknown("kind of argument", kind, [*_POINTER_TYPES, *_C_NAMES])
    type = TYPES[kind]
    size = type.bits // 8
    return Argument("value", size, name, type.name, f"{_C_NAMES[type.name]};{size}")


def _group_size(given: int | tuple[int, ...] | None) -> tuple[int, ...]:
    if given is None:
        return ()
    sizes = given if isinstance(given, tuple | list) else (given,)
    checked = [integer(size, "the size of a work group", 1, _LARGEST_GROUP) for size in sizes]
    if not 1 <= len(checked) <= 3 or math.prod(checked) > _LARGEST_GROUP:
        raise IgaDepsError(
            f"a work group has 1 to 3 dimensions and at most {_LARGEST_GROUP} work-items,"
            f" not {shown(given)}"
        )
    return (*checked, 1, 1)[:3]


def _claim_payload(builder: KernelBuilder, sizes: list[int]) -> list[RegBuffer | None]:
    """The local ids, the inline data and the other arguments, one after the other from r1 on."""
    builder.claim("thread", 1, at=0)
    buffers: list[RegBuffer | None] = []
    start = 1
    for label, size in zip(("ids", "arguments", "arguments"), sizes, strict=True):
        count = grfs_for(size, builder.target)
        type: TypeName = "uw" if label == "ids" else "ud"
        buffers.append(builder.claim(label, count, type, at=start) if count else None)
        start += count
    return buffers


def _index(dimension: int) -> int:
    return integer(dimension, "a dimension", 0, 2)
