"""Decodes the messages of the data ports, which Xe-LP uses throughout and later GPUs for spills.

The types and fields are those of IGA's message decoder.
"""

from collections.abc import Callable

from iga_deps.emulator.faults import Unsupported
from iga_deps.emulator.messages import surfaces
from iga_deps.emulator.messages.descriptors import bits
from iga_deps.emulator.messages.memory import Memory
from iga_deps.emulator.messages.payloads import Payload
from iga_deps.emulator.messages.transfers import (
    LOAD,
    STORE,
    Action,
    Addressing,
    MaskedBlock,
    Nothing,
    Shape,
    block,
    masked_vector,
    per_channel,
    vector,
)

_OWORD, _HWORD = 16, 32
_OWORDS = {0: 1, 2: 2, 3: 4, 4: 8, 5: 16}  # by the code of a block's size
_HEADER_OFFSET = 8  # the byte of a header at which a block's 32-bit address lies
_HEADER_BASE = 20  # and the byte of the base of a stateless message, a copy of r0.5
_INTEGER_ATOMICS = dict(
    enumerate("- and or xor store iinc idec iadd isub - smax smin umax umin icas".split())
)
_FLOAT_ATOMICS = dict(enumerate("- fmax fmin fcas fadd fsub".split()))


class Port:
    """One message. Its payload is an optional header, the addresses, and the data."""

    def __init__(
        self,
        descriptor: int,
        extended: int,
        channels: int,
        payload: Payload,
        result: Payload,
        memory: Memory,
    ) -> None:
        self._descriptor = descriptor
        self._channels = channels
        self._payload, self._result = payload, result
        self._memory = memory
        self._index = bits(descriptor, 7, 0)
        self._surface = surfaces.by_index(memory, self._index, extended)

    def field(self, high: int, low: int) -> int:
        return bits(self._descriptor, high, low)

    def _addressing(self, payload: Payload, count: int, is_a64: bool, start: int = 0) -> Addressing:
        if is_a64:
            return Addressing(self._memory.flat, payload.run(count, 8))
        is_local = self._index == surfaces.LOCAL_INDEX
        header = None
        if self._surface is self._memory.stateless and self.field(19, 19):
            header = self._payload.run(1, 4, _HEADER_BASE)
        return Addressing(self._surface, payload.run(count, 4, start), is_local, header=header)

    def scattered(self, operation: str, shape: Shape, is_a64: bool, lanes: int) -> Action:
        """The payload has room for `lanes` addresses, even if fewer channels execute."""
        payload = self._payload.after(self.field(19, 19))
        if self._channels > lanes:
            raise Unsupported(
                f"the descriptor is for {lanes} channels, and {self._channels} execute"
            )
        addressing = self._addressing(payload, self._channels, is_a64)
        data = payload.after(lanes * addressing.elements.size)
        return per_channel(operation, addressing, shape, data, self._result, lanes)

    def bytes(self, operation: str) -> Action:
        shape = Shape(1 << self.field(11, 10), 4)
        return self.scattered(operation, shape, False, 8 << self.field(8, 8))

    def dwords(self, operation: str, size: int) -> Action:
        shape = vector(size, size, 1 << self.field(11, 10))
        return self.scattered(operation, shape, False, 8 << self.field(8, 8))

    def untyped(self, operation: str, is_a64: bool) -> Action:
        shape = masked_vector(~self.field(11, 8))
        return self.scattered(operation, shape, is_a64, 16 if self.field(13, 12) == 1 else 8)

    def a64_scattered(self, operation: str) -> Action:
        kind, count = self.field(9, 8), 1 << self.field(11, 10)
        shape = vector(4 * kind, 4 * kind, count) if kind in (1, 2) else Shape(count, 4)
        return self.scattered(operation, shape, True, 8 << self.field(12, 12))

    def atomic(self, names: dict[int, str], size: int, is_a64: bool) -> Action:
        name = names.get(self.field(11, 8), "-")
        if name == "-":
            raise Unsupported(f"the atomic operation {self.field(11, 8)} is not emulated")
        lanes = 8 if is_a64 or self.field(12, 12) else 16
        return self.scattered(f"atomic_{name}", Shape(size, max(size, 4)), is_a64, lanes)

    def _block(self, operation: str, addressing: Addressing, size: int) -> Action:
        shape, data = vector(4, 4, size // 4), self._payload.after(1)
        return block(operation, addressing, shape, data, self._result, MaskedBlock)

    def _block_bytes(self, operation: str, has_hwords: bool) -> int:
        """IGA and nGEN count hwords differently, so for those the length of the data decides."""
        if has_hwords:
            return (self._result if operation == LOAD else self._payload.after(1)).size
        if self.field(10, 8) not in _OWORDS:
            raise Unsupported(f"the block size with code {self.field(10, 8)} is not emulated")
        return _OWORD * _OWORDS[self.field(10, 8)]

    def block(self, operation: str, scale: int) -> Action:
        addressing = self._addressing(self._payload, 1, False, _HEADER_OFFSET)
        size = self._block_bytes(operation, scale == 1 and bool(self.field(13, 13)))
        return self._block(operation, addressing._replace(scale=scale), size)

    def a64_block(self, operation: str) -> Action:
        size = self._block_bytes(operation, self.field(12, 11) == 3)
        return self._block(operation, self._addressing(self._payload, 1, True), size)

    def scratch(self) -> Action:
        """The descriptor has the whole address, so the header counts with a scale of 0."""
        space, header = self._memory.scratch_space, self._payload.run(1, 4)
        addressing = Addressing(space, header, scale=0, offset=_HWORD * self.field(11, 0))
        operation = STORE if self.field(17, 17) else LOAD
        return self._block(operation, addressing, _HWORD << self.field(13, 12))


# By the port and the message type.
_MESSAGES: dict[tuple[str, int], Callable[[Port], Action]] = {
    ("dc0", 0x00): lambda port: port.block(LOAD, _OWORD),
    ("dc0", 0x01): lambda port: port.block(LOAD, 1),
    ("dc0", 0x03): lambda port: port.dwords(LOAD, 4),
    ("dc0", 0x04): lambda port: port.bytes(LOAD),
    ("dc0", 0x05): lambda port: port.dwords(LOAD, 8),
    ("dc0", 0x07): lambda port: Nothing(),  # a fence
    ("dc0", 0x08): lambda port: port.block(STORE, _OWORD),
    ("dc0", 0x09): lambda port: port.block(STORE, 1),
    ("dc0", 0x0B): lambda port: port.dwords(STORE, 4),
    ("dc0", 0x0C): lambda port: port.bytes(STORE),
    ("dc0", 0x0D): lambda port: port.dwords(STORE, 8),
    **{("dc0", kind): Port.scratch for kind in range(0x10, 0x20)},
    ("dcro", 0x00): lambda port: port.block(LOAD, _OWORD),
    ("dcro", 0x01): lambda port: port.block(LOAD, 1),
    ("dc1", 0x01): lambda port: port.untyped(LOAD, False),
    ("dc1", 0x02): lambda port: port.atomic(_INTEGER_ATOMICS, 4, False),
    ("dc1", 0x03): lambda port: port.atomic(_INTEGER_ATOMICS, 2, False),
    ("dc1", 0x09): lambda port: port.untyped(STORE, False),
    ("dc1", 0x10): lambda port: port.a64_scattered(LOAD),
    ("dc1", 0x11): lambda port: port.untyped(LOAD, True),
    ("dc1", 0x12): lambda port: port.atomic(_INTEGER_ATOMICS, 4 << port.field(12, 12), True),
    ("dc1", 0x13): lambda port: port.atomic(_INTEGER_ATOMICS, 2, True),
    ("dc1", 0x14): lambda port: port.a64_block(LOAD),
    ("dc1", 0x15): lambda port: port.a64_block(STORE),
    ("dc1", 0x19): lambda port: port.untyped(STORE, True),
    ("dc1", 0x1A): lambda port: port.a64_scattered(STORE),
    ("dc1", 0x1B): lambda port: port.atomic(_FLOAT_ATOMICS, 4, False),
    ("dc1", 0x1C): lambda port: port.atomic(_FLOAT_ATOMICS, 2, False),
    ("dc1", 0x1D): lambda port: port.atomic(_FLOAT_ATOMICS, 4, True),
    ("dc1", 0x1E): lambda port: port.atomic(_FLOAT_ATOMICS, 2, True),
}


def action_of(function: str, port: Port) -> Action:
    kind = port.field(18, 14)
    if (function, kind) not in _MESSAGES:
        raise Unsupported(
            f"the message of type {kind:#x} to `.{function}` is not emulated;"
            " those that work on images are not"
        )
    return _MESSAGES[function, kind](port)
