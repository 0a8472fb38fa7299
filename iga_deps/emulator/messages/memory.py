"""Buffers, the address spaces in which they lie, and the check that an access stays inside one."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from iga_deps.emulator.faults import OUT_OF_BOUNDS, Fault
from iga_deps.emulator.registers import UNSIGNED, Array
from iga_deps.emulator.threads import Threads
from iga_deps.errors import counted

SHARED, PER_GROUP, PER_THREAD = range(3)  # who has a copy of a buffer
_ALIGNMENT = 64
_LARGEST_BLOCK = 4096  # bytes of zeros behind a buffer, for a load that may overhang
_NEAR = 1 << 27  # an address so close before a buffer was probably meant for it


def aligned(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


class Buffer:
    """`size` bytes, or so many for each group or thread of a batch. `name` is for messages."""

    def __init__(self, name: str, size: int, owner: int = SHARED) -> None:
        self.name = name
        self.size = size
        self.owner = owner
        self.stride = aligned(max(size, 1), _ALIGNMENT)  # from one copy to the next
        self.data = np.zeros(self.stride + _LARGEST_BLOCK if owner == SHARED else 0, np.uint8)
        self.is_written = False

    @staticmethod
    def holding(name: str, content: bytes | Array) -> "Buffer":
        data = np.frombuffer(content, np.uint8) if isinstance(content, bytes) else content
        buffer = Buffer(name, len(data))
        buffer.data[: len(data)] = data
        return buffer

    def indexed(self, offsets: Array, size: int) -> tuple[Array, Array]:
        """The data as elements of `size` bytes, and the indices of those at these byte offsets."""
        if np.bitwise_or.reduce(offsets, axis=None) % size == 0:
            return self.data.view(UNSIGNED[size]), offsets >> (size.bit_length() - 1)
        # With a stride of 1, an element starts at every byte.
        count = len(self.data) - size + 1
        return np.ndarray(count, UNSIGNED[size], self.data, strides=(1,)), offsets


class Request(NamedTuple):
    """The addresses of the enabled channels of a message, in a flat array.

    `places` says where each lay in the array of all channels, unless all are enabled. At each
    address, elements of `size` bytes are accessed at the byte offsets `components`.

    Behind a surface the hardware reads zeros, and the compiler counts on that when it rounds the
    size of a block up. So a block that is loaded `may_overhang`.
    """

    addresses: Array
    places: Array | None
    components: Array
    size: int
    verb: str
    threads: Threads
    may_overhang: bool = False

    @staticmethod
    def of(
        addresses: Array,
        enabled: Array | None,
        components: Array,
        size: int,
        verb: str,
        threads: Threads,
    ) -> "Request":
        places = None if enabled is None else np.flatnonzero(enabled)
        flat = addresses.ravel() if places is None else addresses.take(places)
        return Request(flat, places, components, size, verb, threads)

    def slots(self) -> Array:
        """The thread of each address."""
        threads = self.threads
        if self.places is None:
            return np.tile(threads.slots, len(self.addresses) // threads.width)
        slots: Array = threads.slots[self.places % threads.width]
        return slots


class Part(NamedTuple):
    """The addresses of a request that lie in one buffer. `indices` has a row for each component."""

    chosen: slice | Array
    buffer: Buffer
    elements: Array
    indices: Array


class Space:
    """An address space. A surface is a space with one buffer, at address 0."""

    def __init__(self, buffer: Buffer | None = None) -> None:
        self._bases: list[int] = []
        self._buffers: list[Buffer] = []
        self._is_surface = buffer is not None
        if buffer is not None:
            self.map(0, buffer)

    def map(self, base: int, buffer: Buffer) -> None:
        position = bisect_right(self._bases, base)
        self._bases.insert(position, base)
        self._buffers.insert(position, buffer)

    def parts(self, request: Request) -> Iterator[Part]:
        """Nearly every message stays in one buffer, which its least and greatest address show."""
        addresses = request.addresses
        if not len(addresses):
            return
        least, greatest = int(addresses.min()), int(addresses.max())
        first = bisect_right(self._bases, least) - 1
        if first == bisect_right(self._bases, greatest) - 1:
            yield self._part(request, slice(None), first, greatest)
            return
        numbers = np.searchsorted(self._bases, addresses, "right") - 1
        for number in sorted(set(numbers.tolist())):
            chosen = np.flatnonzero(numbers == number)
            yield self._part(request, chosen, number, int(addresses[chosen].max()))

    def _part(self, request: Request, chosen: slice | Array, number: int, greatest: int) -> Part:
        addresses = request.addresses[chosen]
        if number < 0:
            raise self._outside(request, int(addresses.min()))
        base, buffer = self._bases[number], self._buffers[number]
        # The compiler may load a whole dword for the last bytes of a buffer.
        size = aligned(buffer.size, 4) if request.verb == "reads" else buffer.size
        reach = int(request.components[-1]) + request.size
        if request.may_overhang and self._is_surface and buffer.owner == SHARED:
            reach = min(reach, request.size)
        if greatest + reach > base + size:
            raise self._outside(request, int(addresses[addresses > base + size - reach].min()))
        offsets = addresses + (request.components - base)[:, None]
        if buffer.owner != SHARED:
            slots = request.slots()[chosen]
            copies = slots // request.threads.group_size if buffer.owner == PER_GROUP else slots
            offsets += copies * buffer.stride
        return Part(chosen, buffer, *buffer.indexed(offsets, request.size))

    def _outside(self, request: Request, address: int) -> Fault:
        amount = counted(int(request.components[-1]) + request.size, "byte")
        where = f"at address {address % (1 << 64):#x}, where no buffer lies"
        for base, buffer in zip(self._bases, self._buffers, strict=True):
            if -_NEAR < address - base < buffer.size + _NEAR or self._is_surface:
                size = counted(buffer.size, "byte")
                where = f"at offset {address - base:,} of {buffer.name}, which has {size}"
                if address < base + buffer.size:
                    break
        return Fault(
            OUT_OF_BOUNDS,
            f"this {request.verb} {amount} {where}",
            "check the index against the size of the buffer, and the sizes in the launch",
            int(request.slots()[request.addresses == address].min()),
        )

    def load(self, request: Request, channels: int) -> Array:
        """A row for each component, with an element for each of the `channels`, enabled or not."""
        values = np.zeros((len(request.components), channels), UNSIGNED[request.size])
        for part in self.parts(request):
            places = part.chosen if request.places is None else request.places[part.chosen]
            values[:, places] = part.elements[part.indices]
        return values

    def store(self, request: Request, values: Array) -> None:
        """`values` is shaped like the result of `load`."""
        if request.places is not None:
            values = values.take(request.places, axis=1)
        for part in self.parts(request):
            part.buffer.is_written = True
            part.elements[part.indices] = values[:, part.chosen]


class Memory:
    """Everything that a message can name."""

    def __init__(self, local_bytes: int = 0, scratch_bytes: int = 0) -> None:
        self.local = Buffer("local memory", local_bytes, PER_GROUP)
        self.scratch = Buffer("the thread's scratch memory", scratch_bytes, PER_THREAD)
        self.owned = [self.local, self.scratch]  # the buffers that each batch gets anew
        self.flat = Space()  # for 64-bit addresses
        self.stateless = Space()  # for 32-bit addresses without a surface
        self.local_space = Space(self.local)
        self.scratch_space = Space(self.scratch)
        self.bound: dict[int, Space] = {}  # the binding table
        self.bindless: dict[int, Space] = {}  # by the handle that the kernel is given
