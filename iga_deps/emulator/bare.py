"""Runs a kernel without a container, on registers and memory that the caller gives."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from iga_deps.emulator.code import Code, Loaded
from iga_deps.emulator.launch.arguments import MOST_LOCAL_BYTES, Arrays, little_endian_bytes
from iga_deps.emulator.machine import Job
from iga_deps.emulator.messages.memory import Memory, Space
from iga_deps.emulator.registers import MASK, Array, extent, packed, span
from iga_deps.emulator.threads import ALL_CHANNELS, Threads, lines_of
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.target import Target
from iga_deps.isa.operands import BANKS, File, Register
from iga_deps.kernel.kernel import Kernel

SCRATCH_BYTES = 1 << 17
_CODE_ADDRESS = 0x1_0000
_NAME = re.compile(r"([a-z]+)(\d{0,3})(?:\.(\d{1,3}))?")
_OPAQUE = ("null", "mme", "fc", "tdr")


def position_of(name: str, element_bytes: int, size: int, target: Target) -> int:
    """Where `size` bytes from `r10.2` on lie. A subregister counts elements, or a flag's words."""
    named = _NAME.fullmatch(name)
    if not named or named[1] not in BANKS or named[1] in _OPAQUE:
        raise IgaDepsError(f"`{name}` is no register; write r10, r10.2, f0.1, a0, acc0 or cr0")
    bank = BANKS[named[1]]
    start, end = extent(Register(bank, int(named[2] or 0)), target.grf_bytes, target.grfs)
    start += int(named[3] or 0) * (2 if bank.file is File.FLAG else element_bytes)
    if start + size > end:
        raise IgaDepsError(f"{size:,} bytes from `{name}` on run past the last register")
    return start


def read_registers(threads: Threads, target: Target, name: str, dtype: Any, count: int) -> Array:
    """A row of `count` elements for each thread."""
    size = np.dtype(dtype).itemsize
    start = position_of(name, size, count * size, target)
    threads.use(lines_of(span(start, count * size)))
    data = np.empty((threads.count, count * size), np.uint8)
    data[threads.column_slots] = packed(start, count * size, 1).read(threads.registers).T
    rows: Array = data.view(dtype)
    return rows


class Setup:
    """The threads form one work-group."""

    def __init__(self, kernel: Kernel, threads: int, mask: int | None, local_bytes: int) -> None:
        if threads < 1:
            raise IgaDepsError("at least one thread has to run")
        if mask is None:
            masked = [each for each in kernel.instructions if not each.guard.no_mask]
            mask = span(0, max((each.offset + each.size for each in masked), default=1))
        if not 0 <= mask <= ALL_CHANNELS or not 0 <= local_bytes <= MOST_LOCAL_BYTES:
            limit = f"{MOST_LOCAL_BYTES:,}"
            raise IgaDepsError(f"a mask has 32 bits, and local memory has at most {limit} bytes")
        self.arrays = Arrays()
        self.memory = Memory(local_bytes, SCRATCH_BYTES)
        self._kernel = kernel
        self._threads = threads
        self._mask = mask
        self._contents: list[tuple[int, Array]] = []

    def set_registers(self, name: str, value: Any) -> None:
        """An array with two dimensions has a row for each thread."""
        if isinstance(value, bytes):
            value = np.frombuffer(value, np.uint8)
        if not isinstance(value, np.ndarray | np.generic):
            raise IgaDepsError(f"the value of `{name}` needs a type: give a numpy array or scalar")
        array = np.asarray(value)
        rows = len(array) if array.ndim > 1 else 1
        if rows not in (1, self._threads) or not array.size:
            raise IgaDepsError(f"the value of `{name}` needs one row, or one for each thread")
        data = little_endian_bytes(array).reshape(rows, -1)
        start = position_of(name, array.itemsize, data.shape[1], self._kernel.target)
        self._contents.append((start, data))

    def map_memory(self, arrays: Mapping[int, Array], surfaces: Mapping[int, Array]) -> None:
        for first, second in pairwise(sorted(arrays)):
            if first + arrays[first].nbytes > second:
                raise IgaDepsError(f"the buffers at {first:#x} and {second:#x} overlap")
        for address, array in arrays.items():
            buffer = self.arrays.buffer_for(array, f"the buffer at {address:#x}")
            self.memory.flat.map(address, buffer)
            self.memory.stateless.map(address, buffer)
        for index, array in surfaces.items():
            space = Space(self.arrays.buffer_for(array, f"surface {index}"))
            self.memory.bound[index] = self.memory.bindless[index] = space

    def job(self) -> Job:
        code = Code([Loaded(self._kernel, _CODE_ADDRESS, {})], self.memory)
        return Job(code, 1, self._threads, self._prepare, ends_with_text=True)

    def _prepare(self, threads: Threads, first_group: int) -> None:
        threads.registers[MASK // 4] = self._mask
        for start, data in self._contents:
            threads.use(lines_of(span(start, data.shape[1])))
            packed(start, data.shape[1], 1).write(threads.registers, data.T)
