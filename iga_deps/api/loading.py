"""Reads kernels from text, from files and from machine code."""

import os
import stat
from collections.abc import Iterable
from typing import BinaryIO, Unpack

from iga_deps.api.options import TargetOptions, argument_layer
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.platform import Platform
from iga_deps.hardware.settings import Layer, Request
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.source import encode
from iga_deps.text.parser import MAX_FILE_BYTES, parse_kernel, parse_source, refuse_large

CONTAINER_MAGIC = (b"\x7fELF", b"CTNI", b"!<arch>\n")
SURE_CONTAINERS = (".zebin", ".elf", ".progbin")
# Drivers dump raw code and containers under these names, which other files have too.
DUMP_SUFFIXES = (".bin", ".gen", ".dat")
CONTAINER_SUFFIXES = (*SURE_CONTAINERS, ".ar", *DUMP_SUFFIXES)
# What follows `.asm` or `.krn` in iga64's own extensions.
_ENCODINGS = ("12p1", "12p5", "12p71", "12p72", "2", "3", "3pxpc")
TEXT_SUFFIXES = (".asm", *(f".asm{name}" for name in _ENCODINGS))
RAW_SUFFIXES = (".krn", *(f".krn{name}" for name in _ENCODINGS))


def parse(
    text: str | bytes,
    platform: str | os.PathLike[str] | Platform | None = None,
    *,
    path: str | os.PathLike[str] = "<text>",
    grf: int | None = None,
    tokens: int | None = None,
    mode: str | int | None = None,
    with_: tuple[str, ...] | list[str] | str = (),
    without: tuple[str, ...] | list[str] | str = (),
) -> Kernel:
    """Parse assembly. Without `platform`, the text has to name it. `path` is for messages."""
    path = os.fspath(path)
    try:
        data = encode(text) if isinstance(text, str) else bytes(text)
    except UnicodeEncodeError as error:
        raise IgaDepsError(f"the text is not valid Unicode: {error.reason}", path) from None
    options = TargetOptions(
        platform=platform, grf=grf, tokens=tokens, mode=mode, with_=with_, without=without
    )
    return parse_kernel(data, path, Request([argument_layer(options)], []), [])


def load(
    path: str | os.PathLike[str],
    *,
    kernel: str | None = None,
    member: str | None = None,
    cpp: bool = False,
    include: Iterable[str | os.PathLike[str]] = (),
    define: Iterable[str] = (),
    **options: Unpack[TargetOptions],
) -> list[Kernel]:
    """Read assembly, a container or raw machine code. A container holds several kernels.

    `kernel` is a name, or a part of just one name, and `member` the name of a member. With a
    `kernel`, members that have the same code for it give it only once.
    """
    name = os.fspath(path)
    lists = {"include": [os.fspath(each) for each in include], "define": list(define)}
    preprocessing = lists if cpp or any(lists.values()) else None
    request = Request([argument_layer(options)], [])
    return kernels_in(read_file(name), name, request, preprocessing, kernel, member)


def read_file(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return read_stream(file, path)
    except OSError as error:
        raise IgaDepsError(f"cannot read it: {error.strerror}", path) from None


def read_stream(file: BinaryIO, path: str) -> bytes:
    status = os.fstat(file.fileno())
    if stat.S_ISREG(status.st_mode):
        refuse_large(status.st_size, path)
        return file.read()
    chunks: list[bytes] = []
    size = 0
    while size <= MAX_FILE_BYTES and (chunk := file.read(1 << 20)):
        chunks.append(chunk)
        size += len(chunk)
    refuse_large(size, path)
    return b"".join(chunks)


def is_machine_code(data: bytes, path: str) -> bool:
    """A Windows program begins with `MZ`, and so may a label, which no NUL follows."""
    if data.startswith(CONTAINER_MAGIC) or (data.startswith(b"MZ") and b"\0" in data[:64]):
        return True
    return os.path.splitext(path)[1].lower() in CONTAINER_SUFFIXES + RAW_SUFFIXES


def with_extension(path: str, request: Request) -> Request:
    """`request` with the platform that an extension such as `.asm12p72` names."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in TEXT_SUFFIXES[1:] + RAW_SUFFIXES[1:]:
        return request
    extension = Layer("the file's extension", {"platform": suffix[4:]})
    return Request(request.above, [extension, *request.below])


def kernels_in(
    data: bytes,
    path: str,
    request: Request,
    preprocessing: dict[str, list[str]] | None = None,
    kernel: str | None = None,
    member: str | None = None,
) -> list[Kernel]:
    """With `preprocessing`, which has `include` and `define`, text goes through `cpp` first."""
    request = with_extension(path, request)
    if is_machine_code(data, path):
        from iga_deps.binary.loader import MachineCode

        file = MachineCode(data, path, request, kernel, member)
        return [each.kernel for each in (file.load() if kernel is None else file.load_distinct())]
    if member is not None:
        raise IgaDepsError(f"no member is called `{member}`; this is text, not an archive", path)
    parsed = _parsed_text(data, path, request, preprocessing)
    if kernel is not None:
        from iga_deps.names import chosen_name

        chosen_name(kernel, [parsed.name], path)
    return [parsed]


def _parsed_text(
    data: bytes, path: str, request: Request, preprocessing: dict[str, list[str]] | None
) -> Kernel:
    if preprocessing is None:
        kernel = parse_kernel(data, path, request, [])
    else:
        from iga_deps.text.preprocessor import Preprocessor

        kernel = parse_source(Preprocessor(**preprocessing).expand(data, path), request, [])
    if is_section_text(path):
        from iga_deps.binary.ocloc_folder import with_recorded_offsets

        return with_recorded_offsets(kernel, path)
    return kernel


def is_section_text(path: str) -> bool:
    """Whether a file is named as `ocloc disasm` names the text of a kernel."""
    name = os.path.basename(path)
    return name.startswith(".text.") and name.endswith(".asm")
