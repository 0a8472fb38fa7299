"""Tells the kinds of container apart, and finds those inside a host file. It needs no libiga64."""

import re
from collections.abc import Iterator

from iga_deps.binary import archive, elf, patch_tokens
from iga_deps.binary.image import Image, damaged
from iga_deps.binary.zebin import Zebin
from iga_deps.errors import IgaDepsError
from iga_deps.text.parser import refuse_large

_WINDOWS_MAGIC = b"MZ"
MAGIC = (elf.MAGIC, patch_tokens.MAGIC, archive.MAGIC)

# An ELF header up to `e_type` and `e_machine`. A zebin has machine 205, or one of the types that
# predate that number. Type 0xFF04 is the older container.
_IDENTITY = rb"\x7fELF[\x01\x02]\x01.{10}"
_GPU_ELF = re.compile(_IDENTITY + rb"(?:(?P<older>\x04\xff)|[\x11-\x13]\xff|..\xcd\x00)", re.DOTALL)
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ZSTD_STEP = 1024  # bytes, which can grow to 32 MiB
_DEVICE_BINARY = 0xFF000005  # the type of the section with the `CTNI` program
_IN_HOST = (
    "a program inside a host file cannot change its size, so it is only read;"
    " compile the kernel into a zebin of its own, and load that"
)


def is_container(data: bytes) -> bool:
    return data.startswith(MAGIC) or (data.startswith(_WINDOWS_MAGIC) and b"\0" in data[:64])


def read_container(data: bytes) -> list[Image]:
    images = _read_archive(data) if data.startswith(archive.MAGIC) else _read_file(data)
    if not images and not data.startswith(archive.MAGIC):
        raise IgaDepsError(
            "this is not a compiled program for an Intel GPU, and holds none;"
            " pass what `ocloc compile` writes, or a host file that was compiled ahead of time"
        )
    if not any(image.kernels for image in images):
        raise IgaDepsError("the container holds no kernels")
    return images


def _read_archive(data: bytes) -> list[Image]:
    images = []
    for number, member in enumerate(archive.read_members(data)):
        try:
            found = _read_file(member.content) if member.is_program() else []
        except IgaDepsError as error:
            raise IgaDepsError(f"member `{member.name}`: {error.message}") from None
        for image in found:
            version = image.device.ip_version or archive.ip_version_in(member.name)
            device = image.device._replace(ip_version=version)
            name = member.name + image.member
            images.append(image._replace(device=device, member=name, member_number=number))
    return images


def _read_file(data: bytes) -> list[Image]:
    if data.startswith(patch_tokens.MAGIC):
        return [patch_tokens.read_patch_tokens(data)]
    if match := _GPU_ELF.match(data):
        return [_read_elf(elf.Elf(data), bool(match["older"]))]
    if data.startswith((elf.MAGIC, _WINDOWS_MAGIC)):
        return list(_read_host(data))
    raise IgaDepsError("this is neither an ELF file nor a `CTNI` program")


def _read_elf(file: elf.Elf, is_older: bool) -> Image:
    if not is_older:
        return Zebin(file).image()
    found = [section for section in file.sections if section.type == _DEVICE_BINARY]
    if len(found) != 1:
        raise damaged(f"it should have one device binary, and has {len(found)}")
    return patch_tokens.read_patch_tokens(found[0].data)


def _read_host(data: bytes) -> Iterator[Image]:
    """SYCL lays its programs end to end in a section, but others keep them anywhere."""
    position = unpacked = 0
    frame = data.find(_ZSTD_MAGIC)
    while frame >= 0:
        content, end = _decompressed(data, frame, unpacked)
        if content:
            yield from _embedded(data, position, frame, "")
            yield from _embedded(content, 0, len(content), f"@{frame:#x}")
            position, unpacked = end, unpacked + len(content)
        frame = data.find(_ZSTD_MAGIC, end)
    yield from _embedded(data, position, len(data), "")


def _embedded(data: bytes, position: int, end: int, prefix: str) -> Iterator[Image]:
    """The programs that start in a stretch, whether or not an archive holds them."""
    while match := _GPU_ELF.search(data, position, end):
        name = f"{prefix}@{match.start():#x}"
        try:
            file = elf.Elf(memoryview(data)[match.start() :])
            image = _read_elf(file, bool(match["older"]))
        except IgaDepsError as error:
            raise IgaDepsError(f"the program {name}: {error.message}") from None
        yield image._replace(member=name, read_only=_IN_HOST)
        position = match.start() + file.size()


def _decompressed(data: bytes, start: int, unpacked: int) -> tuple[bytes, int]:
    """The program that `--offload-compress` packed into the frame at `start`, and the frame's end.

    `unpacked` bytes count against the limit on input already.
    """
    import zstandard

    stream = zstandard.ZstdDecompressor().decompressobj()
    content = bytearray()
    for position in range(start, len(data), _ZSTD_STEP):
        chunk = data[position : position + _ZSTD_STEP]
        try:
            content += stream.decompress(chunk)
        except zstandard.ZstdError:
            break
        if len(content) >= len(archive.MAGIC) and not content.startswith(MAGIC):
            return b"", start + 1
        refuse_large(unpacked + len(content), "")
        if stream.eof:
            return bytes(content), position + len(chunk) - len(stream.unused_data)
    if content.startswith(MAGIC):
        raise damaged(f"the compressed program @{start:#x} breaks off")
    return b"", start + 1
