"""What every container comes down to: pieces of code, and what is said about their GPU."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from iga_deps.errors import IgaDepsError

AFTER_PROLOGUE = "_entry"


class Device(NamedTuple):
    """A GPU as a container names it. None is what it leaves unsaid."""

    ip_version: tuple[int, ...] | None = None
    product: int | None = None
    core_family: int | None = None
    revision: int | None = None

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
    is_start: bool = False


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


class NewCode(NamedTuple):
    """What becomes of a kernel's code, and of each offset into it."""

    old: Code
    data: bytes
    old_offsets: list[int]  # of each old instruction, and of the end
    landings: list[int]  # where a branch to each of those now arrives
    entries: dict[Entry, int]  # all but those in the padding
    relocations: list[tuple[int, int]]  # likewise: a number in `old.relocations`, and an offset
    is_edited: bool  # in more than its waits

    def moved(self, offset: int) -> int:
        """What lies in the padding keeps its distance from the end."""
        if offset >= len(self.old.data):
            return offset - len(self.old.data) + len(self.data)
        return self.landings[max(bisect_right(self.old_offsets, offset) - 1, 0)]

    def moves_anything(self) -> bool:
        return self.landings != self.old_offsets or len(self.data) != len(self.old.data)


class Image(NamedTuple):
    """The kernels for one GPU. `member` is its name in an archive, or its place in a host file."""

    device: Device
    kernels: list[Code]
    member: str = ""
    member_number: int = 0  # its place among `archive.read_members`
    read_only: str = ""  # why it cannot be written back


def damaged(what: str) -> IgaDepsError:
    return IgaDepsError(f"the container is truncated or damaged: {what}")


def cut(data: bytes | memoryview, start: int, size: int, what: str) -> bytes:
    """A part whose place and size the container states, and so cannot be trusted."""
    if start + size > len(data):
        left = max(len(data) - start, 0)
        raise damaged(f"{what} needs {size:,} bytes, and {left:,} are left")
    return bytes(data[start : start + size])


def read_name(data: bytes) -> str:
    """A name padded with NULs, made safe to print."""
    name = data.partition(b"\0")[0].decode("utf-8", "replace")
    return name if name.isprintable() else repr(name)[1:-1]
