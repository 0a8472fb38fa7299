"""Labelled buffers of registers, addressed by byte offset."""

from collections.abc import Sequence
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.arguments import check_name, integer, type_named
from iga_deps.frontend.literals import TypeName
from iga_deps.frontend.regions import Shape, region_of
from iga_deps.frontend.sharing import GRF, shared_register
from iga_deps.isa.operands import OMITTED, Region, Register
from iga_deps.isa.types import UNTYPED, Type

MOST_GRFS: Final = 1024
FOREVER: Final = 1 << 40
_REGION_GRFS: Final = 2  # no operand of arithmetic spans more


@final
class Lease:
    """When a buffer holds its registers. All views of the buffer share one.

    Times count instructions other than waiting syncs, so assigning does not move them.
    """

    def __init__(self) -> None:
        self.claimed = False
        self.start: i64 = 0
        self.end: i64 = FOREVER

    def __reduce__(self) -> tuple[object, tuple[()], dict[str, object]]:
        return Lease, (), {"claimed": self.claimed, "start": self.start, "end": self.end}


@final
class Span:
    """Some bytes of the register file. Each run counts from the start of r0."""

    def __init__(self, runs: list[range]) -> None:
        self.runs: Final = runs

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return Span, (self.runs,)

    def __repr__(self) -> str:
        return f"Span({self.runs})"


@final
class RegBuffer:
    """Blocks of `block` registers each, which begin at the GRFs in `starts`.

    Register i of the buffer is register `permutation[i]` of the blocks laid end to end.
    Offsets and sizes count bytes. A `type` that is left out is the buffer's own.
    """

    def __init__(
        self,
        label: str,
        starts: Sequence[int],
        block: int,
        grf_bytes: int,
        type: TypeName = "ud",
        permutation: Sequence[int] | None = None,
    ) -> None:
        check_name(label, "buffer")
        if grf_bytes not in (32, 64):
            raise IgaDepsError(f"a GRF has 32 or 64 bytes, not {grf_bytes}")
        self.label: Final = label
        self.block: Final[int] = integer(block, "the size of a block", 1, MOST_GRFS)
        self.starts: Final = tuple(_starts(starts, self.block))
        self.grf_bytes: Final[i64] = grf_bytes
        self.type: Final[TypeName] = type
        self.permutation: Final = None if permutation is None else tuple(permutation)
        self.grfs: Final = tuple(_laid_out(label, self.starts, self.block, self.permutation))
        self.size: Final[i64] = len(self.grfs) * grf_bytes
        self.lease = Lease()
        self._type: Final = _element_type(type)
        self._run_ends: Final = _run_ends(self.grfs)

    # Views

    def reinterpret(self, type: TypeName) -> "RegBuffer":
        """The same bytes as elements of another type."""
        return self._view(type, self.permutation)

    def permuted(self, permutation: Sequence[int]) -> "RegBuffer":
        """The same blocks with this permutation in place of the present one."""
        return self._view(self.type, permutation)

    def unpermuted(self) -> "RegBuffer":
        """The same blocks in their own order."""
        return self._view(self.type, None)

    def _view(self, type: TypeName, permutation: Sequence[int] | None) -> "RegBuffer":
        view = RegBuffer(self.label, self.starts, self.block, self.grf_bytes, type, permutation)
        view.lease = self.lease
        return view

    # Questions

    def contains(self, offset: int, size: int = 1) -> bool:
        """Whether these bytes lie inside the buffer."""
        return offset >= 0 and size >= 0 and offset + size <= int(self.size)

    def is_dense(self, offset: int = 0, size: int | None = None) -> bool:
        """Whether these bytes follow one another in the register file. By default, the rest."""
        start, length = self._inside(offset, size)
        return length == 0 or length <= self._room(start)

    def byte_address(self, offset: int) -> int:
        """Where a byte lies in the register file."""
        start, _ = self._inside(offset, 1)
        return self._grf(start) * self.grf_bytes + start % self.grf_bytes

    def span(self, offset: int = 0, size: int | None = None) -> Span:
        """A part of the buffer, for `wait`, `reads`, `writes` and block messages."""
        self._check_held()
        start, length = self._inside(offset, size)
        runs: list[range] = []
        while length > 0:
            taken = min(length, self._room(start))
            first = self.byte_address(start)
            runs.append(range(first, first + int(taken)))
            start, length = start + taken, length - taken
        return Span(runs)

    def most_channels(self, offset: int, stride: int = 1, type: TypeName = "") -> int:
        """The largest execution size at which `region` accepts these arguments."""
        bits = self._kind(type).bits
        start, _ = self._inside(offset, (bits + 7) // 8)
        step = integer(stride, "a stride")
        if step > 32 or step & (step - 1):
            return 1
        room = min(self._room(start), _REGION_GRFS * self.grf_bytes - start % self.grf_bytes)
        channels: i64 = 32
        while channels > 1 and ((channels - 1) * step + 1) * bits > 8 * room:
            channels //= 2
        return channels

    # Operands

    def reg(self, offset: int = 0, count: int = 1, type: TypeName = "") -> Register:
        """The register at `offset`. At least `count` GRFs have to follow without a gap."""
        start = self._whole(offset, count)
        kind = self._kind(type)
        return shared_register(GRF, self._grf(start), OMITTED, kind, None, self._limit(start))

    def payload(self, offset: int = 0, count: int = 1) -> Register:
        """`count` registers from `offset` on, as the payload of a message: `r10:2`."""
        start = self._whole(offset, count)
        return Register(GRF, self._grf(start), length=count, limit=self._limit(start))

    def sub(self, offset: int = 0, type: TypeName = "") -> Register:
        """One element: a scalar source, or the destination of one channel."""
        kind = self._kind(type)
        return self._operand(self._dense(offset, (kind.bits + 7) // 8), kind, None)

    def region(self, offset: int, channels: int, shape: Shape = 1, type: TypeName = "") -> Register:
        """An element for each channel, a stride apart or in the shape `(V, W, H)`."""
        kind, region = self._kind(type), region_of(shape)
        count = integer(channels, "the number of channels", 1, 32)
        if region is None or region.vstride == OMITTED or count & (count - 1):
            raise self._error("a region has a stride or (V, W, H), and 1, 2, 4 ... 32 channels")
        length = ((region.last_element(count) + 1) * kind.bits + 7) // 8
        start = self._dense(offset, length)
        if start % self.grf_bytes + length > _REGION_GRFS * self.grf_bytes:
            raise self._error(f"{_bytes(start, length)} span more than two GRFs; split the operand")
        if region.width > 1:
            self._check_rows(start, count, region, kind)
        return self._operand(start, kind, region)

    def _check_rows(self, start: i64, channels: i64, region: Region, type: Type) -> None:
        if region.width > channels:
            raise self._error(f"a row of {region} is wider than the {channels} channels")
        grf_bits = 8 * self.grf_bytes
        for channel in range(0, channels, region.width):
            first = 8 * start + region.element(channel) * type.bits
            last = 8 * start + region.element(channel + region.width - 1) * type.bits
            if first // grf_bits != last // grf_bits:
                raise self._error(f"a row of {region} at byte {start} crosses into the next GRF")

    def _operand(self, start: i64, type: Type, region: Region | None) -> Register:
        bit = 8 * (start % self.grf_bytes)
        if bit % type.bits:
            raise self._error(f"byte {start} is not aligned for {type}")
        sub = bit // type.bits
        return shared_register(GRF, self._grf(start), sub, type, region, self._limit(start))

    def _whole(self, offset: int, count: int) -> i64:
        start = self._dense(offset, integer(count, "a count of registers", 1) * self.grf_bytes)
        if start % self.grf_bytes:
            raise self._error(f"byte {start} does not start a register; use `sub` or `region`")
        return start

    def _dense(self, offset: int, size: i64) -> i64:
        self._check_held()
        start, _ = self._inside(offset, size)
        room = self._room(start)
        if size > room:
            last, following = self._grf(start + room - 1), self._grf(start + room)
            raise self._error(
                f"{_bytes(start, size)} cross the gap at byte {start + room},"
                f" between r{last} and r{following}; split the operand"
            )
        return start

    def _inside(self, offset: int, size: int | None) -> tuple[i64, i64]:
        start = integer(offset, "an offset", -FOREVER, FOREVER)
        length = max(self.size - start, 0) if size is None else integer(size, "a size")
        if start < 0 or start + length > self.size:
            raise self._error(f"{_bytes(start, length)} lie outside its {self.size} bytes")
        return start, length

    def _check_held(self) -> None:
        if self.lease.end != FOREVER:
            raise self._error("it has been released")

    def _grf(self, start: i64) -> i64:
        return self.grfs[start // self.grf_bytes]

    def _limit(self, start: i64) -> i64:
        """The GRF after the last one that follows `start` without a gap."""
        index = start // self.grf_bytes
        return self._grf(start) + self._run_ends[index] - index

    def _room(self, start: i64) -> i64:
        """The bytes from `start` to the next gap."""
        return self._run_ends[start // self.grf_bytes] * self.grf_bytes - start

    def _kind(self, type: TypeName) -> Type:
        return type_named(type) if type else self._type

    def _error(self, message: str) -> IgaDepsError:
        return IgaDepsError(f"buffer `{self.label}`: {message}")

    def __len__(self) -> int:
        """The number of its registers."""
        return len(self.grfs)

    def __reduce__(self) -> tuple[object, tuple[object, ...], dict[str, object]]:
        layout = self.starts, self.block, self.grf_bytes
        return RegBuffer, (self.label, *layout, self.type, self.permutation), {"lease": self.lease}

    def __repr__(self) -> str:
        return f"<RegBuffer {self.label}{self._type} in {grf_names(self.grfs)}>"


def grf_names(grfs: Sequence[int]) -> str:
    """A list of registers as text, such as `r4-r7, r12`."""
    ends = _run_ends(tuple(grfs))
    names: list[str] = []
    index = 0
    while index < len(grfs):
        end = int(ends[index])
        names.append(f"r{grfs[index]}" + (f"-r{grfs[end - 1]}" if end > index + 1 else ""))
        index = end
    return ", ".join(names)


def _bytes(start: i64, length: i64) -> str:
    return f"bytes {start} to {start + max(length, 1) - 1}"


def _element_type(name: str) -> Type:
    type = type_named(name)
    if type is UNTYPED:
        raise IgaDepsError("a buffer needs a type, such as ud")
    return type


def _starts(starts: Sequence[int], block: int) -> list[int]:
    if not 1 <= len(starts) * block <= MOST_GRFS:
        raise IgaDepsError(f"a buffer has 1 to {MOST_GRFS} registers")
    return [int(integer(start, "the start of a block", 0, MOST_GRFS - block)) for start in starts]


def _laid_out(
    label: str, starts: tuple[int, ...], block: int, permutation: Sequence[object] | None
) -> list[int]:
    grfs = [start + step for start in starts for step in range(block)]
    if len(set(grfs)) < len(grfs):
        raise IgaDepsError(f"buffer `{label}`: its blocks overlap")
    if permutation is None:
        return grfs
    order = [int(integer(index, "an index in a permutation")) for index in permutation]
    if sorted(order) != list(range(len(grfs))):
        raise IgaDepsError(f"buffer `{label}`: a permutation has each of 0 to {len(grfs) - 1} once")
    return [grfs[index] for index in order]


def _run_ends(grfs: tuple[int, ...]) -> vec[i64]:
    """For each register, the index after the last one that follows it without a gap."""
    ends = vec[i64]([len(grfs)] * len(grfs))
    for index in range(len(grfs) - 2, -1, -1):
        ends[index] = ends[index + 1] if grfs[index + 1] == grfs[index] + 1 else index + 1
    return ends
