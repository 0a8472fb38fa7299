"""What the example generators share: a builder of the right size, block messages, and EOT."""

from iga_deps import IgaDepsError, KernelBuilder, Platform, RegBuffer
from iga_deps.frontend.lengths import has_lsc
from iga_deps.frontend.messages import end_thread
from iga_deps.frontend.operands import imm, null
from iga_deps.isa.operands import Register

HEADERS = 4  # used in turn, so that a message need not wait for the one before
OVERHEAD = HEADERS + 2  # with r0 and the payload of EOT

# The codes of a block's size: in dwords for the load/store cache, in owords for the data port.
VECTOR_CODES = {8: 4, 16: 5, 32: 6, 64: 7}
OWORD_CODES = {2: 2, 4: 3, 8: 4}


def builder_for(platform: Platform, name: str, needed: int) -> KernelBuilder:
    """A builder with the usual register file, or the smallest larger one that is enough."""
    registers = platform.registers
    needed += OVERHEAD
    for count in sorted(registers.grf_counts):
        if max(needed, registers.default_grfs) <= count <= 256:  # a plain send ends at r255
            return KernelBuilder(platform, name, grf=count)
    raise IgaDepsError(f"{name} needs {needed} registers, too many for {platform.name}")


class BlockIo:
    """Moves whole buffers between registers and the surfaces of the binding table."""

    def __init__(self, builder: KernelBuilder) -> None:
        self.builder = builder
        self.has_cache = has_lsc(builder.target)  # otherwise the older data port
        self.unit = 1 if self.has_cache else 16  # the bytes that an address counts in
        self.grf_bytes = builder.target.grf_bytes
        self.r0 = builder.claim("thread", 1, at=0)
        self.end = builder.claim("thread", 1, at=builder.target.grfs - 1)
        self.headers = builder.claim("headers", HEADERS)
        self.turn = 0
        if not self.has_cache:
            for offset in range(0, self.headers.size, self.grf_bytes):
                builder.emit("mov", 8, self.headers.reg(offset), imm(0, "ud"), no_mask=True)

    def point_at_tile(self, cursor: Register, tile_bytes: int) -> None:
        """Each work group has a tile of its own; r0.1 holds the group's number."""
        units = tile_bytes // self.unit
        shift = (units & -units).bit_length() - 1  # not every platform multiplies by a dword
        self.builder.emit("mul", 1, cursor, self.r0.sub(4), imm(units >> shift, "uw"), no_mask=True)
        self.builder.emit("shl", 1, cursor, cursor, imm(shift, "uw"), no_mask=True)

    def advance(self, cursor: Register, size: int) -> None:
        self.builder.emit("add", 1, cursor, cursor, imm(size // self.unit, "ud"), no_mask=True)

    def load(self, buffer: RegBuffer, surface: int, cursor: Register) -> None:
        self._transfer(buffer, surface, cursor, False)

    def store(self, buffer: RegBuffer, surface: int, cursor: Register) -> None:
        self._transfer(buffer, surface, cursor, True)

    def end_thread(self) -> None:
        end_thread(self.builder, self.end.reg())

    def _transfer(self, buffer: RegBuffer, surface: int, cursor: Register, stores: bool) -> None:
        offset = 0
        while offset < buffer.size:
            size = 256 if self.has_cache else 128
            while not (buffer.contains(offset, size) and buffer.is_dense(offset, size)):
                size //= 2
            data = buffer.payload(offset, size // self.grf_bytes)
            send = self._cache_message if self.has_cache else self._port_message
            send(self._header(cursor, offset), data, surface, stores)
            offset += size

    def _header(self, cursor: Register, offset: int) -> Register:
        start = self.turn % HEADERS * self.grf_bytes
        self.turn += 1
        address = self.headers.sub(start if self.has_cache else start + 8)
        self.builder.emit("add", 1, address, cursor, imm(offset // self.unit, "ud"), no_mask=True)
        return self.headers.payload(start)

    def _cache_message(self, header: Register, data: Register, surface: int, stores: bool) -> None:
        """A transposed block of dwords, at a 32-bit offset into a surface."""
        vector = VECTOR_CODES[data.length * self.grf_bytes // 4]
        descriptor = 3 << 29 | 1 << 25 | 1 << 15 | vector << 12 | 2 << 9 | 2 << 7
        if stores:
            operands = null(), header, data, surface << 24, descriptor | 4
        else:
            operands = (
                data,
                header,
                null(),
                surface << 24,
                descriptor | data.length << 20,
            )
        self.builder.emit("send.ugm", 1, *operands, no_mask=True)

    def _port_message(self, header: Register, data: Register, surface: int, stores: bool) -> None:
        """A block of owords. The extended descriptor holds the length of what is stored."""
        owords = OWORD_CODES[data.length * self.grf_bytes // 16]
        descriptor = 1 << 25 | 1 << 19 | owords << 8 | surface
        if stores:
            operands = null(), header, data, data.length << 6, descriptor | 8 << 14
        else:
            operands = data, header, null(), 0, descriptor | data.length << 20
        self.builder.emit("send.dc0", 8, *operands, no_mask=True)
