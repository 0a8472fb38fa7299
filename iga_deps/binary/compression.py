"""The zstd frames into which SYCL's `--offload-compress` packs its programs."""

import struct

from iga_deps.binary.image import damaged
from iga_deps.text.parser import refuse_large

MAGIC = b"\x28\xb5\x2f\xfd"
_STEP = 1024  # bytes, which can grow to 32 MiB
_LEVELS = (10, 19, 22)  # the compiler's own, and then slower ones that pack tighter
# A frame that every decoder skips: this number, and then the size of what follows.
_SKIPPED_MAGIC = b"\x50\x2a\x4d\x18"
_SKIPPED_HEADER = struct.Struct("<4sI")


def unpacked(data: bytes, start: int, end: int, wanted: tuple[bytes, ...]) -> tuple[bytes, int]:
    """The content of the frame at `start`, and where the frame ends.

    The content is empty if there is no such frame, or if it begins with none of `wanted`.
    """
    import zstandard

    stream = zstandard.ZstdDecompressor().decompressobj()
    content = bytearray()
    for position in range(start, end, _STEP):
        chunk = data[position : min(position + _STEP, end)]
        try:
            content += stream.decompress(chunk)
        except zstandard.ZstdError:
            break
        if len(content) >= max(map(len, wanted)) and not content.startswith(wanted):
            break
        refuse_large(len(content), "")
        if stream.eof and content.startswith(wanted):
            frame_end = position + len(chunk) - len(stream.unused_data)
            return bytes(content), _behind_filler(data, frame_end, end)
        if stream.eof:
            break
    if content.startswith(wanted):
        raise damaged(f"the compressed program @{start:#x} breaks off")
    return b"", start


def _behind_filler(data: bytes, start: int, end: int) -> int:
    """The filler that `packed` has left is room for the next edit."""
    if data.startswith(_SKIPPED_MAGIC, start) and start + _SKIPPED_HEADER.size <= end:
        size: int = _SKIPPED_HEADER.unpack_from(data, start)[1]
        if start + _SKIPPED_HEADER.size + size <= end:
            return start + _SKIPPED_HEADER.size + size
    return start


def packed(content: bytes, size: int) -> bytes:
    """`content` in exactly `size` bytes if that can be done, and otherwise in more.

    SYCL hands all of them to the decoder, which accepts a frame to skip but no plain zeros.
    """
    import zstandard

    for level in _LEVELS:
        frame = zstandard.ZstdCompressor(level).compress(content)
        if len(frame) == size:
            return frame
        spare = size - len(frame) - _SKIPPED_HEADER.size
        if spare >= 0:
            break
    spare = max(spare, 0)
    return frame + _SKIPPED_HEADER.pack(_SKIPPED_MAGIC, spare) + bytes(spare)
