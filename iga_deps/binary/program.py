"""What every container comes down to: pieces of code, and what is said about their GPU."""

from collections.abc import Sequence
from typing import NamedTuple

from iga_deps.errors import IgaDepsError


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


class Code(NamedTuple):
    """One kernel, without its padding. `entries` are the offsets that symbols name."""

    name: str
    data: bytes
    grfs: int | None = None
    entries: Sequence[int] = ()
    relocations: Sequence[Relocation] = ()


class Program(NamedTuple):
    """The kernels for one GPU. `member` is its name in an archive."""

    device: Device
    kernels: list[Code]
    member: str = ""


def damaged(what: str) -> IgaDepsError:
    return IgaDepsError(f"the container is truncated or damaged: {what}")


def cut(data: bytes, start: int, size: int, what: str) -> bytes:
    """A part whose place and size the container states, and so cannot be trusted."""
    if start + size > len(data):
        left = max(len(data) - start, 0)
        raise damaged(f"{what} needs {size:,} bytes, and {left:,} are left")
    return data[start : start + size]


def is_padding(data: bytes) -> bool:
    return data.count(0) == len(data)


def unpadded(code: bytes, size: int, name: str) -> bytes:
    """The first `size` bytes. Any code after them would escape checking."""
    if not is_padding(code[size:]):
        raise damaged(f"`{name}` has code after its stated {size:,} bytes")
    return cut(code, 0, size, f"the code of `{name}`")


def read_name(data: bytes) -> str:
    """A name padded with NULs, made safe to print."""
    name = data.partition(b"\0")[0].decode("utf-8", "replace")
    return name if name.isprintable() else repr(name)[1:-1]
