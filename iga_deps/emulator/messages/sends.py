"""Decodes a send: its payloads, its descriptors, and the action that they ask for."""

from collections.abc import Callable

from iga_deps.emulator.faults import Unsupported
from iga_deps.emulator.messages import block2d, descriptors, legacy, surfaces, transfers
from iga_deps.emulator.messages.descriptors import Fields, bits
from iga_deps.emulator.messages.memory import Memory, Space
from iga_deps.emulator.messages.payloads import Payload
from iga_deps.emulator.messages.transfers import LOAD, Action, Addressing, Nothing
from iga_deps.emulator.registers import ADDRESS, GRFS, SCALAR, Elements, packed, span
from iga_deps.emulator.spellings import number
from iga_deps.emulator.steps import Site, Step
from iga_deps.emulator.threads import Threads
from iga_deps.hardware import messages
from iga_deps.hardware.messages import UNKNOWN, KnownFields, block_address, decode_message
from iga_deps.isa.instruction import EOT
from iga_deps.isa.opcodes import Spelling
from iga_deps.isa.operands import Address, File, Immediate, Indirect, Operand, Register

_CACHE_FUNCTIONS = ("ugm", "ugml", "slm")
_PORT_FUNCTIONS = ("dc0", "dc1", "dcro")
_IMAGE_FUNCTIONS = ("smpl", "tgm")
_SIGNAL_BARRIER = 4
_MOST_KEPT = 16  # decodings of one send

Reader = Callable[[Elements], list[int]]


class _NeedsValues(Exception):
    """The message depends on what a register holds."""


def _refuse(elements: Elements) -> list[int]:
    raise _NeedsValues


def send_step(site: Site, memory: Memory) -> Step:
    try:
        return Send(site, memory, _refuse)
    except _NeedsValues:
        return OpenSend(site, memory)


class OpenSend(Step):
    """A send with a descriptor, a list of GRFs or the shape of a block in a register.

    It is decoded when it runs, once for each set of those values.
    """

    is_dynamic = True

    def __init__(self, site: Site, memory: Memory) -> None:
        super().__init__(site)
        self.ends_block = site.instruction.has(EOT)
        self._memory = memory
        self._decoded: list[Send] = []

    def resolve(self, threads: Threads) -> Step:
        for send in self._decoded:
            if all(threads.uniform(elements) == values for elements, values in send.assumed):
                return send
        del self._decoded[:-_MOST_KEPT]
        self._decoded.append(Send(self.site, self._memory, threads.uniform))
        return self._decoded[-1]


class Send(Step):
    """`read` gives the values of registers. `assumed` lists those that the decoding relied on."""

    def __init__(self, site: Site, memory: Memory, read: Reader) -> None:
        super().__init__(site)
        self.ends_block = site.instruction.has(EOT)
        self.assumed: list[tuple[Elements, list[int]]] = []
        self._memory = memory
        self._reader = read
        self._decode_descriptors()
        self._decode_payloads(UNKNOWN)
        self._action = self._decode_action()

    def run(self, threads: Threads) -> None:
        self._action.perform(threads, self.channels.enabled(threads))

    def _read(self, elements: Elements) -> list[int]:
        values = self._reader(elements)
        self.assumed.append((elements, values))
        return values

    # Descriptors and payloads

    def _value(self, operand: Operand | None) -> int:
        """That of a descriptor, which is a constant or a dword of a0."""
        if isinstance(operand, Register):
            return self._read(packed(ADDRESS + 4 * max(operand.sub, 0), 1, 4))[0]
        return int(operand.value) if isinstance(operand, Immediate) else 0

    def _decode_descriptors(self) -> None:
        instruction = self.site.instruction
        sources = instruction.sources
        self._descriptor = self._extended = 0
        self._scalar: Elements | None = None  # the base address or the surface of a `sendg`
        if isinstance(sources[0], Address):
            self._extended = self._value(sources[0].surface)
            return
        self._descriptor = self._value(sources[-1])
        if instruction.operation.spelling is not Spelling.GENERALIZED:
            self._extended = self._value(sources[-2])
        for source in reversed(sources):
            if isinstance(source, Register) and source.file is File.SCALAR:
                self._scalar = packed(SCALAR + max(source.sub, 0), 1, 8)
                self.reads |= self._scalar.touched

    def _decode_payloads(self, shape: int) -> None:
        instruction = self.site.instruction
        known = KnownFields(self._descriptor & 0xFFFFFFFF, self._extended & 0xFFFFFFFF, shape)
        message = self.message = decode_message(instruction, self.site.target, known)
        self._src0 = self._payload(message.src0, "src0")
        self._src1 = self._payload(message.src1, "src1")
        self._result = self._payload(message.dst, "result")
        start, end = block_address(instruction, message)
        first = self._src0.touched
        if end and self._src0.grfs:
            first = span(GRFS + self._src0.grfs[0] * self._src0.grf_bytes + start, end - start)
        self.reads |= first | self._src1.touched
        self.writes = self._result.touched

    def decode_shape(self) -> int:
        """Reads the shape of a 2D block, on which the length of a `sendg`'s result depends."""
        shape = self._read(self._src0.run(1, 4, block2d.SHAPE_BYTE))[0]
        self._decode_payloads(shape)
        return shape

    def _payload(self, payload: messages.Payload, role: str) -> Payload:
        operand, length = payload.operand, payload.length
        if length == UNKNOWN:  # a 2D block, whose length follows once its shape is read
            length = 0
        elif length < payload.most:
            length = payload.most
        grfs: list[int] = []
        if isinstance(operand, Register):
            grfs = list(range(operand.number, operand.number + length))
        elif isinstance(operand, Indirect) and length:
            listed = packed(SCALAR + max(operand.pointer.sub, 0), length, 1)
            self.reads |= listed.touched
            grfs = self._read(listed)
        return Payload(grfs, self.site.target, role)

    # Actions

    def _decode_action(self) -> Action:
        instruction = self.site.instruction
        function = instruction.operation.function
        if function in _CACHE_FUNCTIONS:
            return self._cache_action(self._fields())
        if function in _PORT_FUNCTIONS:
            payload = self._src0.then(self._src1)
            sizes = self._descriptor, self._extended, instruction.size
            return legacy.action_of(
                function, legacy.Port(*sizes, payload, self._result, self._memory)
            )
        if self.ends_block and function in ("gtwy", "ts"):
            return Nothing()
        if function == "gtwy" and bits(self._descriptor, 2, 0) == _SIGNAL_BARRIER:
            return transfers.BarrierSignal()
        if self.message is not None and self.message.is_fence:
            return Nothing()
        if function in _IMAGE_FUNCTIONS:
            raise Unsupported("samplers and images are not emulated")
        raise Unsupported(f"this message to `.{function}` is not emulated")

    def _fields(self) -> Fields:
        instruction = self.site.instruction
        first = instruction.sources[0]
        if isinstance(first, Address):
            return descriptors.of_mnemonic(instruction.operation, first)
        if instruction.operation.spelling is Spelling.GENERALIZED:
            return descriptors.of_sendg(self._descriptor)
        extended, constant = instruction.sources[-2], self._extended
        if isinstance(extended, Register):  # written `0x100:a0.2` if it has an offset
            constant = number(extended.modifier.removesuffix(":") or "0")
        return descriptors.of_send(self._descriptor, constant)

    def _space(self, fields: Fields) -> Space:
        memory, instruction = self._memory, self.site.instruction
        if instruction.operation.function == "slm":
            return memory.local_space
        if fields.surface == descriptors.FLAT:
            is_wide = fields.address_bytes == 8 or self._scalar is not None
            return memory.flat if is_wide else memory.stateless
        if fields.surface == descriptors.BINDING_TABLE:
            address = instruction.sources[0]
            is_index = isinstance(address, Address) and isinstance(address.surface, Immediate)
            return surfaces.by_index(memory, self._extended >> (0 if is_index else 24) & 0xFF)
        if fields.surface == descriptors.BINDLESS:
            return surfaces.by_handle(memory, self._extended)
        handle = self._extended if self._scalar is None else self._read(self._scalar)[0]
        handle += fields.state_index * surfaces.SURFACE_STATE_BYTES
        return memory.bindless.get(handle, memory.scratch_space)

    def _cache_action(self, fields: Fields) -> Action:
        if fields.operation == descriptors.FENCE:
            return Nothing()
        if fields.layout == "strided":
            raise Unsupported("strided messages are not emulated")
        if fields.layout == "block2d":
            return self._block2d_action(fields)
        instruction = self.site.instruction
        count = 1 if fields.is_transposed else instruction.size
        addressing = Addressing(
            self._space(fields),
            self._src0.run(count, fields.address_bytes),
            instruction.operation.function == "slm",
            fields.is_signed,
            fields.scale,
            fields.offsets[0],
            self._scalar if fields.surface == descriptors.FLAT else None,
        )
        data = self._src1
        if not data.grfs:  # a gather lists the data behind the addresses
            data = self._src0.after(count * fields.address_bytes)
        if fields.is_transposed:
            return transfers.block(fields.operation, addressing, fields.shape, data, self._result)
        return transfers.per_channel(
            fields.operation, addressing, fields.shape, data, self._result, count
        )

    def _block2d_action(self, fields: Fields) -> Action:
        instruction, target = self.site.instruction, self.site.target
        is_load = fields.operation == LOAD
        operand = instruction.dst if is_load else instruction.sources[1]
        if is_load and not (isinstance(operand, Register) and operand.file is File.GRF):
            return Nothing()  # a prefetch
        shape = self.decode_shape()
        layout = block2d.Layout(shape, fields.shape.size, fields.is_transposed, fields.is_vnni)
        data = self._result if is_load else self._src1 if self._src1.grfs else self._src0.after(1)
        if not data.grfs and isinstance(operand, Register):  # the text leaves its length out
            length = len(layout.coordinates(target.grf_bytes)[0]) * layout.size // target.grf_bytes
            data = Payload(list(range(operand.number, operand.number + length)), target, "data")
            self.writes |= data.touched if is_load else 0
            self.reads |= 0 if is_load else data.touched
        return block2d.Block2d(is_load, self._memory.flat, self._src0, data, layout, fields.offsets)
