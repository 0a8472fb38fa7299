"""Lays out the memory of a launch, and the data that its threads start with.

Every thread is given the same *cross-thread data*, which holds the arguments, and its own local
ids. A part of that is in its registers from the start. The kernel's prologue loads the rest from
the *indirect data*.
"""

import math
import struct
from collections.abc import Callable

import numpy as np

from iga_deps.binary import image
from iga_deps.binary.zebin import Zebin
from iga_deps.emulator.code import Code
from iga_deps.emulator.launch.arguments import MOST_LOCAL_BYTES, Arguments, Grid, LocalMemory
from iga_deps.emulator.launch.interface import Entry, Interface
from iga_deps.emulator.launch.linking import Linker
from iga_deps.emulator.machine import Job
from iga_deps.emulator.messages.memory import PER_THREAD, Buffer, Memory, Space, aligned
from iga_deps.emulator.messages.surfaces import HANDLE_ALIGNMENT, SURFACE_STATE_BYTES
from iga_deps.emulator.registers import GRFS, MASK, STATE, Array, span
from iga_deps.emulator.threads import Threads, lines_of
from iga_deps.errors import IgaDepsError
from iga_deps.kernel.kernel import Kernel

# Buffers lie so far apart that no 32-bit index leads from one into another.
_BUFFER_SPACING = 1 << 37
# The 32-bit addresses of the indirect data and of scratch memory.
_INDIRECT_OFFSET = 0x1000_0000
_SCRATCH_OFFSET = 0x4000_0000
_SCRATCH_HANDLE = _SCRATCH_OFFSET >> 4
_PROLOGUE_SLACK = 256  # bytes that a prologue may load behind its data, to fill a register
# Version 1 of the runtime's `ImplicitArgs`, which functions read in place of the kernel's data.
_IMPLICIT = struct.Struct("<4B 3I 3Q Q 3Q Q 3I 4x 4Q 3I")
_IMPLICIT_VERSION = 1
_SERVICE_BYTES = 4 << 20  # of each buffer that the runtime provides, such as the one for `printf`
_SERVICES = ("printf_buffer", "assert_buffer", "sync_buffer")


class Dispatch:
    def __init__(
        self, kernel: Kernel, interface: Interface, grid: Grid, arguments: Arguments
    ) -> None:
        self._kernel = kernel
        self._interface = interface
        self._grid = grid
        self._arguments = arguments
        self._addresses: dict[Buffer, int] = {}
        self._group_size = -(-math.prod(grid.local_size) // interface.simd)
        self._local_offsets: dict[int, int] = {}
        self._memory = Memory(self._lay_out_local_memory(), interface.scratch_bytes[0])
        self._buffers: dict[str, Buffer] = {}  # by the type of the entries that name them
        ends = [entry.offset + entry.size for entry in interface.entries]
        self._cross_bytes = aligned(max(ends, default=0), 32)
        self._implicit_bytes = aligned(_IMPLICIT.size, 64) * interface.has_implicit_arguments
        # Xe-LP has no prologue: the hardware loads all the data into registers.
        self._has_prologue = not kernel.target.strategy.single

    def job(
        self, zebin: Zebin, code: image.Code, decode: Callable[[str], tuple[Kernel, image.Code]]
    ) -> Job:
        indirect_cross_bytes = max(self._cross_bytes - self._interface.inline_bytes, 0)
        values = {
            "__INTEL_PATCH_CROSS_THREAD_OFFSET_OFF_R0": self._implicit_bytes,
            "__INTEL_PER_THREAD_OFF": indirect_cross_bytes,
        }
        linker = Linker(zebin, self._address, decode, values)
        loaded = linker.link(self._kernel, code)
        self._buffers |= linker.segments
        self._add_thread_memory()
        ids = self._local_ids(self._interface.id_bytes, self._kernel.target.grf_bytes)
        size = self._implicit_bytes + indirect_cross_bytes + ids.size
        indirect = Buffer("the data of the launch", size + _PROLOGUE_SLACK)
        self._buffers["indirect_data_pointer"] = self._buffers["implicit_arg_buffer"] = indirect
        self._memory.stateless.map(_INDIRECT_OFFSET, indirect)
        cross = self._cross_thread_data()
        parts = self._implicit_arguments(), cross[self._interface.inline_bytes :], ids.tobytes()
        indirect.data[:size] = np.frombuffer(b"".join(parts), np.uint8)
        start = _Start(self._grid, self._interface.simd, self._first_registers(cross, ids))
        return Job(
            Code(loaded, self._memory), math.prod(self._grid.groups), self._group_size, start
        )

    # Memory

    def _address(self, buffer: Buffer) -> int:
        if buffer not in self._addresses:
            self._addresses[buffer] = (len(self._addresses) + 1) * _BUFFER_SPACING
            self._memory.flat.map(self._addresses[buffer], buffer)
        return self._addresses[buffer]

    def _handle(self, buffer: Buffer) -> int:
        handle = self._address(buffer) // _BUFFER_SPACING * HANDLE_ALIGNMENT
        self._memory.bindless[handle] = Space(buffer)
        return handle

    def _lay_out_local_memory(self) -> int:
        """The arguments lie behind the kernel's own variables. Gives the size of it all."""
        size = self._interface.local_bytes
        for entry in self._interface.entries:
            is_local = entry.type == "arg_bypointer" and entry.mode == "slm"
            given = self._arguments.bound[entry.argument] if is_local else None
            if isinstance(given, LocalMemory) and entry.argument not in self._local_offsets:
                start = self._local_offsets[entry.argument] = aligned(size, entry.alignment)
                size = start + given.size
        if size > MOST_LOCAL_BYTES:
            raise IgaDepsError(
                f"a group needs {size:,} bytes of local memory, more than any GPU has"
            )
        return size

    def _add_thread_memory(self) -> None:
        """Each thread sees its own copy at the same address, so all can have the same thread id."""
        memory, interface = self._memory, self._interface
        private = Buffer("the thread's private memory", interface.private_bytes, PER_THREAD)
        second = Buffer(
            "the thread's private scratch memory", interface.scratch_bytes[1], PER_THREAD
        )
        self._buffers["private_base_stateless"] = private
        memory.owned += [private, second]
        memory.stateless.map(_SCRATCH_OFFSET, memory.scratch)
        memory.bindless[_SCRATCH_HANDLE + SURFACE_STATE_BYTES] = Space(second)

    def _service(self, type: str) -> Buffer:
        if type not in self._buffers:
            self._buffers[type] = Buffer(f"the runtime's {type.replace('_', ' ')}", _SERVICE_BYTES)
            if type == "printf_buffer":  # it starts with the offset of its free part, and its size
                self._buffers[type].data.view(np.uint32)[:2] = 8, _SERVICE_BYTES
        return self._buffers[type]

    # The data of the threads

    def _cross_thread_data(self) -> bytes:
        data = bytearray(self._cross_bytes)
        for entry in self._interface.entries:
            value = self._value(entry)
            content = value.to_bytes(8, "little") if isinstance(value, int) else value
            data[entry.offset : entry.offset + entry.size] = content.ljust(entry.size, b"\0")[
                : entry.size
            ]
        for number, index in self._interface.bindings.items():
            if isinstance(buffer := self._arguments.bound[number], Buffer):
                self._memory.bound[index] = Space(buffer)
        return bytes(data)

    def _value(self, entry: Entry) -> int | bytes:
        grid = self._grid
        match entry.type:
            case "arg_byvalue" | "arg_bypointer" | "buffer_address" | "buffer_size":
                return self._of_argument(entry)
            case "global_id_offset" | "buffer_offset":
                return 0
            case "local_size" | "enqueued_local_size":
                return struct.pack("<3I", *grid.local_size)
            case "global_size":
                return struct.pack("<3I", *grid.global_size)
            case "group_count":
                return struct.pack("<3I", *grid.groups)
            case "work_dimensions":
                return grid.dimensions
            case "scratch_pointer":
                return _SCRATCH_HANDLE
            case type if type in _SERVICES:
                return self._pointer(self._service(type), entry)
            case type if type in self._buffers:
                return self._pointer(self._buffers[type], entry)
        raise IgaDepsError(f"the kernel asks for `{entry.type}`, which is not emulated")

    def _of_argument(self, entry: Entry) -> int | bytes:
        given = self._arguments.bound[entry.argument]
        if isinstance(given, bytes):
            return given[entry.source_offset :]
        if isinstance(given, LocalMemory):
            return self._local_offsets.get(entry.argument, 0)
        if given is None:
            return 0
        return given.size if entry.type == "buffer_size" else self._pointer(given, entry)

    def _pointer(self, buffer: Buffer, entry: Entry) -> int:
        if entry.binding >= 0:
            self._memory.bound[entry.binding] = Space(buffer)
        return self._handle(buffer) if entry.mode == "bindless" else self._address(buffer)

    def _local_ids(self, size: int, grf_bytes: int) -> Array:
        """`size` bytes for each thread of a group: a row of words for each dimension."""
        simd, order = self._interface.simd, self._interface.walk_order
        slowest_first = [self._grid.local_size[dimension] for dimension in reversed(order)]
        ids = np.zeros((3, self._group_size * simd), np.uint16)
        ids[order[::-1], : math.prod(slowest_first)] = np.indices(slowest_first).reshape(3, -1)
        row = 1 if simd == 1 else max(grf_bytes // 2, simd)
        rows = np.zeros((self._group_size, 3, row), np.uint16)
        rows[:, :, :simd] = ids.reshape(3, -1, simd).transpose(1, 0, 2)
        flat = rows.reshape(self._group_size, -1).view(np.uint8)[:, :size]
        return np.pad(flat, ((0, 0), (0, aligned(size, grf_bytes) - flat.shape[1])))

    def _implicit_arguments(self) -> bytes:
        if not self._implicit_bytes:
            return b""
        grid, simd = self._grid, self._interface.simd
        ids = self._local_ids(3 * max(32, 2 * simd), 32).ravel()
        table = self._address(Buffer.holding("the table of local ids", ids))
        printf, asserts, sync = (self._address(self._service(type)) for type in _SERVICES)
        header = _IMPLICIT.size, _IMPLICIT_VERSION, grid.dimensions, simd
        sizes = *grid.local_size, *grid.global_size, printf, 0, 0, 0, table, *grid.groups
        packed = _IMPLICIT.pack(
            *header, *sizes, 0, asserts, _SCRATCH_HANDLE, sync, *grid.local_size
        )
        return packed.ljust(self._implicit_bytes, b"\0")

    def _first_registers(self, cross: bytes, ids: Array) -> Array:
        """The dwords from r0 on, with a column for each thread of a group."""
        target, threads = self._kernel.target, np.arange(self._group_size)
        header = np.zeros((self._group_size, target.grf_bytes // 4), np.uint32)
        header[:, 0] = _INDIRECT_OFFSET
        header[:, 2] = threads | self._group_size % 256 << 24
        header[:, 4] = threads
        header[:, 5] = _SCRATCH_OFFSET
        if "sendg" in target.opcodes:
            header.view(np.uint64)[:, 7] = self._address(self._buffers["indirect_data_pointer"])
        if self._has_prologue:
            cross, ids = cross[: self._interface.inline_bytes], ids[:, :0]
        elif not ids.size:  # the runtime always loads a register of ids, and the compiler skips it
            ids = np.zeros((self._group_size, target.grf_bytes), np.uint8)
        shared = np.tile(np.frombuffer(cross, np.uint8), (self._group_size, 1))
        data = np.hstack([header.view(np.uint8), ids, shared])
        if data.shape[1] > target.grfs * target.grf_bytes or data.shape[1] % 4:
            raise image.damaged(
                "the data that `.ze_info` gives a thread does not fit its registers"
            )
        return data.view(np.uint32).T


class _Start:
    """Sets the registers with which the threads of a batch start."""

    def __init__(self, grid: Grid, simd: int, first_registers: Array) -> None:
        self._groups = grid.groups
        self._first_registers = first_registers
        self._group_size = first_registers.shape[1]
        left = math.prod(grid.local_size) - simd * np.arange(self._group_size)
        self._masks = (1 << np.minimum(left, simd)) - 1  # the last thread may be partial

    def __call__(self, threads: Threads, first_group: int) -> None:
        threads.use(lines_of(span(GRFS, 4 * len(self._first_registers))))
        by_group = threads.registers.reshape(len(threads.registers), -1, self._group_size)
        r0 = GRFS // 4
        by_group[r0 : r0 + len(self._first_registers)] = self._first_registers[:, None]
        numbers = first_group + np.arange(by_group.shape[1])
        z, y, x = np.unravel_index(numbers[:, None], self._groups[::-1])
        by_group[r0 + 1], by_group[r0 + 6], by_group[r0 + 7] = x, y, z
        by_group[MASK // 4] = by_group[STATE // 4 + 2] = self._masks
