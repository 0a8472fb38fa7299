"""What every container comes down to: pieces of code, and what is said about their GPU."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from iga_deps.errors import IgaDepsError

AFTER_PROLOGUE = "_entry"


class Device(NamedTuple):
    """A GPU as a container names it. None is what it leaves unsaid."""

    ip_version: tuple[int, ...] | None = None
    product: int | None = None
    core_family: int | None = None
    revision: int | None = None

    def is_stated(self) -> bool:
        return bool(self.ip_version or self.product or self.core_family)

    def __str__(self) -> str:
        parts = [
            self.ip_version and "IP version " + ".".join(map(str, self.ip_version)),
            self.product and f"product family {self.product}",
            self.core_family and f"core family {self.core_family:#x}",
        ]
        return ", ".join([part for part in parts if isinstance(part, str)])


class Relocation(NamedTuple):
    """Bytes of the code that the driver fills in when it loads the program."""

    offset: int
    kind: int
    symbol: str
    addend: int = 0


class Entry(NamedTuple):
    """A place in the code that the container records: a symbol, or where threads may start."""

    name: str
    offset: int
    stated: int = 0  # for a start, the offset in `.ze_info`, which the hardware rounds down

    @property
    def is_start(self) -> bool:
        return self.stated > 0


class SourceLine(NamedTuple):
    """A row of the line table."""

    offset: int
    file: str
    line: int


class Code(NamedTuple):
    """One kernel. `data` ends with its last instruction, and `padding` is what follows."""

    name: str
    data: bytes
    padding: bytes = b""
    grfs: int | None = None
    entries: Sequence[Entry] = ()
    relocations: Sequence[Relocation] = ()
    lines: Sequence[SourceLine] = ()
    section: int = 0  # its number in a zebin


class Grants(NamedTuple):
    """What the runtime sets up for a kernel only if `.ze_info` asks for it."""

    has_dpas: bool = False
    barrier_count: int = 0
    slm_size: int = 0  # the bytes of local memory, apart from what the arguments bring


class NewCode(NamedTuple):
    """What becomes of a kernel's code, and of each offset into it."""

    data: bytes
    old_offsets: Sequence[int]  # of each old instruction, and of the end
    landings: Sequence[int]  # where a branch to each of those now arrives
    entries: dict[Entry, int]  # all but those in the padding
    relocations: list[tuple[int, int]]  # likewise: a number in `Code.relocations`, and an offset
    is_edited: bool  # in more than its waits
    grants: Grants = Grants()  # what it needs beyond those that the old code has
    # If instructions have changed their order: where each begins now, with what is put before it.
    # One that is removed has -1.
    starts: Sequence[int] = ()

    def moved(self, offset: int) -> int:
        """What lies in the padding keeps its distance from the end."""
        if offset >= self.old_offsets[-1]:
            return offset - self.old_offsets[-1] + len(self.data)
        return self.landings[max(bisect_right(self.old_offsets, offset) - 1, 0)]

    def moves_anything(self) -> bool:
        has_same_size = len(self.data) == self.old_offsets[-1]
        return bool(self.starts) or self.landings != self.old_offsets or not has_same_size


def packed_offsets(offsets: Iterable[int]) -> Sequence[int]:
    """Those of a whole library are held until it is written, and lists would be far larger."""
    return array("i", offsets)


class Outline(NamedTuple):
    """What a program says of itself without its code being read."""

    size: int
    device: Device
    names: list[str]  # of its kernels
    device_note: slice = slice(0, 0)  # the bytes that name the device
    read_only: str = ""  # why it cannot be written back


def damaged(what: str) -> IgaDepsError:
    return IgaDepsError(f"the container is truncated or damaged: {what}")


def require(rest: bytes | memoryview, size: int, what: str) -> None:
    """A size that the container states cannot be trusted."""
    if size > len(rest):
        raise damaged(f"{what} needs {size:,} bytes, and {len(rest):,} are left")


def cut(data: bytes | memoryview, start: int, size: int, what: str) -> bytes:
    """A copy of a part whose place and size the container states."""
    part = data[start : start + size]
    require(part, size, what)
    return bytes(part)


def read_name(data: bytes) -> str:
    """A name padded with NULs, made safe to print."""
    name = data.partition(b"\0")[0].decode("utf-8", "replace")
    return name if name.isprintable() else repr(name)[1:-1]
