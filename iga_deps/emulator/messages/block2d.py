"""2D block loads and stores, which move a rectangle of a matrix."""

from typing import NamedTuple

import numpy as np

from iga_deps.emulator.channels import Enabled
from iga_deps.emulator.messages.memory import Request, Space, aligned
from iga_deps.emulator.messages.payloads import Payload
from iga_deps.emulator.registers import Array
from iga_deps.emulator.threads import Threads

SHAPE_BYTE = 28  # where the header has the block's width, height and count, each minus 1
_ONE_ELEMENT = np.zeros(1, np.int64)


class Layout(NamedTuple):
    """How a block lies in the registers. `shape` is the header's dword."""

    shape: int
    size: int
    is_transposed: bool
    is_vnni: bool

    def coordinates(self, grf_bytes: int) -> tuple[Array, Array]:
        """The x and y of each element of the registers. Padding has an x of -1."""
        width, height, count = ((self.shape >> shift & 0xFF) + 1 for shift in (0, 8, 16))
        y, x = np.divmod(np.arange(width * height), width)
        padded_width, padded_height = (1 << (each - 1).bit_length() for each in (width, height))
        if self.is_transposed:
            places, used = x * padded_height + y, width * padded_height
        else:
            packing = max(4 // self.size, 1) if self.is_vnni else 1  # rows that share a dword
            places = (y // packing * padded_width + x) * packing + y % packing
            used = aligned(height, packing) * padded_width
        xs, ys = np.full((2, count, aligned(used, grf_bytes // self.size)), -1)
        xs[:, places], ys[:, places] = x + width * np.arange(count)[:, None], y
        return xs.ravel(), ys.ravel()


class Block2d:
    """Outside the matrix, a load gives 0 and a store is dropped."""

    def __init__(
        self,
        is_load: bool,
        space: Space,
        header: Payload,
        data: Payload,
        layout: Layout,
        offsets: tuple[int, int],
    ) -> None:
        xs, ys = layout.coordinates(header.grf_bytes)
        count = len(xs) if is_load else int(np.flatnonzero(xs >= 0)[-1]) + 1
        self._is_load = is_load
        self._space = space
        self._size = layout.size
        self._base = header.run(1, 8)
        self._fields = header.run(5, 4, start=8)
        self._data = data.run(count, layout.size)
        self._is_element = xs[:count, None] >= 0
        self._xs, self._ys = xs[:count, None] + offsets[0], ys[:count, None] + offsets[1]

    def perform(self, threads: Threads, enabled: Enabled) -> None:
        registers, size = threads.window, self._size
        fields = self._fields.read(registers).view(np.int32).astype(np.int64)
        last_byte, last_row, pitch = fields[0], fields[1], fields[2] + 1
        x, y = (fields[3] + self._xs) * size, fields[4] + self._ys
        runs = enabled.bits & 1 != 0
        inside = (x >= 0) & (x <= last_byte) & (y >= 0) & (y <= last_row) & self._is_element & runs
        addresses = self._base.read(registers).view(np.int64) + y * pitch + x
        verb = "reads" if self._is_load else "writes"
        flags = None if inside.all() else inside
        request = Request.of(addresses, flags, _ONE_ELEMENT, size, verb, threads)
        if self._is_load:
            values = self._space.load(request, addresses.size).reshape(addresses.shape)
            blend = None if runs.all() else np.negative(runs[None], dtype=np.int32)
            self._data.write(registers, values, blend)
        else:
            self._space.store(request, self._data.read(registers).reshape(1, -1))
