"""Reads the older container: a `CTNI` program, whose kernels are described by patch tokens."""

import struct
from collections.abc import Iterator

from iga_deps.binary.image import (
    Code,
    Device,
    Outline,
    Relocation,
    cut,
    damaged,
    read_name,
)
from iga_deps.binary.walk import split_padding

MAGIC = b"CTNI"
# Core family, kernel count, revision, size of the patch list.
_PROGRAM_HEADER = struct.Struct("<8xI4x3I")
# The sizes of the name, the patch list, the code and three state heaps.
# The checksum is left out: a kernel whose fields were edited should still be checked.
_KERNEL_HEADER = struct.Struct("<12x6I4x")
_TWO_WORDS = struct.Struct("<2I")
_ENVIRONMENT_TOKEN = 23
_GRF_COUNT_AT = 88
_RELOCATIONS_TOKEN = 54
_READ_ONLY = (
    "this is the older container, with patch tokens, which is only read;"
    " compile with `ocloc --format zebin` for one that can be written"
)


class _Cursor:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def take(self, size: int, what: str) -> bytes:
        part = cut(self.data, self.position, size, what)
        self.position += size
        return part

    def unpack(self, layout: struct.Struct, what: str) -> tuple[int, ...]:
        return layout.unpack(self.take(layout.size, what))


def outline(data: bytes) -> Outline:
    device, kernels = read_patch_tokens(data)
    return Outline(len(data), device, [code.name for code in kernels], read_only=_READ_ONLY)


def read_patch_tokens(data: bytes) -> tuple[Device, list[Code]]:
    if not data.startswith(MAGIC):
        raise damaged("the device binary does not begin with `CTNI`")
    cursor = _Cursor(data)
    core_family, count, revision, list_size = cursor.unpack(_PROGRAM_HEADER, "the program header")
    cursor.take(list_size, "the program's patch list")
    kernels = [_kernel(cursor, number) for number in range(1, count + 1)]
    if data[cursor.position :].strip(b"\0"):
        raise damaged(f"something follows the {count} kernels that it states")
    if not core_family:
        raise damaged("its core family is 0")
    return Device(core_family=core_family, revision=revision), kernels


def _kernel(cursor: _Cursor, number: int) -> Code:
    header = cursor.unpack(_KERNEL_HEADER, f"the header of kernel {number}")
    name_size, list_size, padded_size, *heap_sizes = header
    name = read_name(cursor.take(name_size, f"the name of kernel {number}"))
    if not name:
        raise damaged(f"kernel {number} has no name")
    # The runtime loads all of it, so code behind the unpadded size is checked too.
    data, padding = split_padding(cursor.take(padded_size, f"the code of `{name}`"))
    cursor.take(sum(heap_sizes), f"the state of `{name}`")
    items = dict(_items(cursor.take(list_size, f"the patch list of `{name}`"), name))
    environment = items.get(_ENVIRONMENT_TOKEN, b"")
    grfs = _word(environment, _GRF_COUNT_AT, f"the GRF count of `{name}`")
    table = items.get(_RELOCATIONS_TOKEN)
    relocations = _relocations(table, name) if table else []
    return Code(name, data, padding, grfs or None, relocations=relocations)


def _word(data: bytes, start: int, what: str) -> int:
    return int.from_bytes(cut(data, start, 4, what), "little")


def _items(patch_list: bytes, name: str) -> Iterator[tuple[int, bytes]]:
    """Each token with its item, which includes the token and the size."""
    what = f"a patch token of `{name}`"
    start = 0
    while start < len(patch_list):
        token, size = _TWO_WORDS.unpack(cut(patch_list, start, _TWO_WORDS.size, what))
        if size < _TWO_WORDS.size:
            raise damaged(f"{what} is shorter than its own header")
        yield token, cut(patch_list, start, size, what)
        start += size


def _relocations(item: bytes, name: str) -> list[Relocation]:
    """An entry is a type, an offset and a symbol name whose length depends on the compiler."""
    what = f"the relocation table of `{name}`"
    count = _word(item, _TWO_WORDS.size, what)
    entries = item[_TWO_WORDS.size + 4 :]
    if not count and not entries:
        return []
    if not count or len(entries) % count or len(entries) // count <= _TWO_WORDS.size:
        raise damaged(f"{what} does not have the {count} entries that it states")
    layout = f"<2I{len(entries) // count - _TWO_WORDS.size}s"
    return [
        Relocation(offset, kind, read_name(symbol))
        for kind, offset, symbol in struct.iter_unpack(layout, entries)
    ]
