"""Loads, stores and atomics, whichever port or descriptor format they were decoded from."""

from typing import NamedTuple, Protocol

import numpy as np

from iga_deps.emulator.channels import Enabled
from iga_deps.emulator.faults import Unsupported
from iga_deps.emulator.messages import atomics
from iga_deps.emulator.messages.memory import Request, Space
from iga_deps.emulator.messages.payloads import Payload
from iga_deps.emulator.registers import SIGNALS, SIGNED, UNSIGNED, Array, Elements
from iga_deps.emulator.threads import Threads

LOAD, STORE = "load", "store"
_HEADER_BASE_BITS = 0xFFFFFC00
_LOCAL_ADDRESS_BITS = 24  # the compiler may set higher ones, to keep a pointer from being null


class Action(Protocol):
    """What a send does."""

    def perform(self, threads: Threads, enabled: Enabled) -> None: ...


class Nothing:
    """A prefetch, or a fence. Memory changes as soon as a message issues, so nothing is owed."""

    def perform(self, threads: Threads, enabled: Enabled) -> None:
        pass


class BarrierSignal:
    def perform(self, threads: Threads, enabled: Enabled) -> None:
        threads.window[SIGNALS // 4] += enabled.bits != 0


class Addressing(NamedTuple):
    """An address is `base + scale * element + offset`.

    The base is the qword `base` of a `sendg`, or lies in the dword `header` of a legacy message.
    """

    space: Space
    elements: Elements
    is_local: bool = False
    is_signed: bool = False
    scale: int = 1
    offset: int = 0
    base: Elements | None = None
    header: Elements | None = None

    def addresses(self, threads: Threads) -> Array:
        bits = self.elements.read(threads.window)
        if self.is_signed or bits.itemsize == 8:
            bits = bits.view(SIGNED[bits.itemsize])
        addresses = bits.astype(np.int64, copy=False)
        if self.scale != 1:
            addresses = addresses * self.scale
        if self.offset:
            addresses = addresses + self.offset
        if self.base is not None:
            addresses = addresses + self.base.read(threads.window).view(np.int64)
        if self.header is not None:
            addresses = addresses + (self.header.read(threads.window) & _HEADER_BASE_BITS)
        if self.is_local:  # the sign stays, so that an index before the start is reported as such
            unused = 64 - _LOCAL_ADDRESS_BITS
            return addresses << unused >> unused
        if self.base is None and self.offset and self.elements.size < 8:
            return addresses & 0xFFFFFFFF
        return addresses


class Shape(NamedTuple):
    """The data at each address: elements of `size` bytes, whose numbers are the `components`.

    In a register each takes `slot` bytes. Stores ignore the rest of those, and loads zero it.
    """

    size: int
    slot: int
    components: tuple[int, ...] = (0,)

    def offsets(self) -> Array:
        return np.array([component * self.size for component in self.components])


def vector(size: int, slot: int, count: int) -> Shape:
    return Shape(size, slot, tuple(range(count)))


def masked_vector(mask: int) -> Shape:
    """The dwords x, y, z and w, for the bits that are set."""
    return Shape(4, 4, tuple(bit for bit in range(4) if mask >> bit & 1))


class Transfer:
    """A load or store. `data` has the elements of all addresses for one component after another."""

    def __init__(self, is_load: bool, addressing: Addressing, shape: Shape, data: Elements) -> None:
        self._is_load = is_load
        self._addressing = addressing
        self._size = shape.size
        self._components = shape.offsets()
        self._data = data

    def perform(self, threads: Threads, enabled: Enabled) -> None:
        addresses, flags = self._addressing.addresses(threads), enabled.flags
        if flags is not None and len(addresses) < len(flags):  # a block goes by its first channel
            flags = flags[:1]
        self._move(threads, addresses, flags, self._components)

    def _move(
        self, threads: Threads, addresses: Array, flags: Array | None, components: Array
    ) -> None:
        space, verb = self._addressing.space, "reads" if self._is_load else "writes"
        request = Request.of(addresses, flags, components, self._size, verb, threads)
        if not self._is_load:
            values = self._data.read(threads.window).astype(UNSIGNED[self._size], copy=False)
            space.store(request, values.reshape(len(components), -1))
            return
        request = request._replace(may_overhang=len(addresses) == 1)
        values = space.load(request, addresses.size).reshape(-1, threads.width)
        blend = None
        if flags is not None:
            blend = np.tile(np.negative(flags, dtype=np.int32), (len(components), 1))
        self._data.write(threads.window, values.astype(self._data.dtype, copy=False), blend)


class MaskedBlock(Transfer):
    """A block of a legacy port. Each dword is moved if the channel of its number is enabled."""

    def perform(self, threads: Threads, enabled: Enabled) -> None:
        if enabled.flags is None:
            super().perform(threads, enabled)
            return
        addresses = self._addressing.addresses(threads) + self._components[:, None]
        flags = enabled.flags[np.arange(len(addresses)) % enabled.size]
        self._move(threads, addresses, flags, self._components[:1])


class AtomicUpdate:
    def __init__(
        self,
        atomic: atomics.Atomic,
        addressing: Addressing,
        shape: Shape,
        operands: Elements | None,
        result: Elements | None,
    ) -> None:
        self._atomic = atomic
        self._addressing = addressing
        self._shape = shape
        self._operands = operands
        self._result = result

    def perform(self, threads: Threads, enabled: Enabled) -> None:
        addresses, shape = self._addressing.addresses(threads), self._shape
        operands = np.zeros((0, addresses.size), UNSIGNED[shape.size])
        if self._operands is not None:
            bits = self._operands.read(threads.window).astype(UNSIGNED[shape.size])
            operands = bits.reshape(-1, addresses.size)
        request = Request.of(
            addresses, enabled.flags, shape.offsets(), shape.size, "updates", threads
        )
        old = atomics.apply(self._atomic, self._addressing.space, request, operands)
        if self._result is not None:
            bits = old.reshape(addresses.shape).astype(self._result.dtype)
            self._result.write(threads.window, bits, enabled.blend)


def per_channel(
    operation: str, addressing: Addressing, shape: Shape, data: Payload, result: Payload, lanes: int
) -> Action:
    """A message with an address for each channel. Each row of its data has room for `lanes`."""
    channels = len(addressing.elements.positions)
    if operation.startswith("atomic_"):
        atomic = atomics.ATOMICS[operation.removeprefix("atomic_")]
        if shape.size == 1 or len(shape.components) != 1:
            raise Unsupported("an atomic message takes one element of 16 bits or more")
        count = atomic.operands
        operands = data.rows(count, channels, shape.slot, lanes) if count else None
        old = result.run(channels, shape.slot) if result.grfs else None
        return AtomicUpdate(atomic, addressing, shape, operands, old)
    payload = result if operation == LOAD else data
    if not shape.components or (operation == LOAD and not result.grfs):
        return Nothing()
    elements = payload.rows(len(shape.components), channels, shape.slot, lanes)
    return Transfer(operation == LOAD, addressing, shape, elements)


def block(
    operation: str,
    addressing: Addressing,
    shape: Shape,
    data: Payload,
    result: Payload,
    kind: type[Transfer] = Transfer,
) -> Action:
    """A message with one address, whose data is contiguous."""
    if operation not in (LOAD, STORE):
        raise Unsupported("an atomic message cannot be transposed")
    if operation == LOAD and not result.grfs:
        return Nothing()
    if shape.size == shape.slot == 8:  # pairs of dwords need not be put together
        shape = vector(4, 4, 2 * len(shape.components))
    elements = (result if operation == LOAD else data).run(len(shape.components), shape.slot)
    return kind(operation == LOAD, addressing, shape, elements)
