"""Decodes a send into what the scoreboard needs to know: its lengths, its queue and its kind.

A send has three spellings. `send` states its lengths in two descriptors, which may be in a0.
`sendg` (Xe3p) states those of its payloads, and its descriptor implies that of the result. And
`load`, `store` and `atomic_*` name the message in the mnemonic, with optional lengths.

A *unit* is the shared function that a message goes to, such as `.ugm` or the sampler. The first
four units form the load/store cache, and have one format of descriptor.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import EOT, EX_BSO, Instruction
from iga_deps.isa.opcodes import SHARED_FUNCTIONS, Spelling, Transfer
from iga_deps.isa.operands import (
    NULL,
    OMITTED,
    Address,
    File,
    Immediate,
    Indirect,
    Operand,
    Register,
)

UNKNOWN: Final = -1
LONGEST_PAYLOAD: Final = 32

UGM: Final[i64] = SHARED_FUNCTIONS.index("ugm")
SLM: Final[i64] = SHARED_FUNCTIONS.index("slm")
TGM: Final[i64] = SHARED_FUNCTIONS.index("tgm")
GATEWAY: Final[i64] = SHARED_FUNCTIONS.index("gtwy")
SAMPLER: Final[i64] = SHARED_FUNCTIONS.index("smpl")
DC0: Final[i64] = SHARED_FUNCTIONS.index("dc0")
DC1: Final[i64] = SHARED_FUNCTIONS.index("dc1")
DC2: Final[i64] = SHARED_FUNCTIONS.index("dc2")
DCRO: Final[i64] = SHARED_FUNCTIONS.index("dcro")
URB: Final[i64] = SHARED_FUNCTIONS.index("urb")
RAY_TRACING: Final[i64] = SHARED_FUNCTIONS.index("rta")
_READ_ONLY_UNITS: Final = frozenset(
    [SHARED_FUNCTIONS.index(name) for name in ("smpl", "dcro", "pixi", "gtwy", "ts")]
)

# The instructions of a *queue* read their sources in order. Each unit has two: one for messages to
# shared local memory (SLM), and one for the others.
NO_QUEUE: Final = -1
DPAS_QUEUE: Final = 0
MATH_QUEUE: Final = 1
_FIRST_SEND_QUEUE: Final = 2
QUEUES: Final[i64] = _FIRST_SEND_QUEUE + 2 * len(SHARED_FUNCTIONS)

# The operations of the load/store cache, in bits 5..0 of a descriptor.
_LOAD: Final = 0x00
_LOAD_QUAD: Final = 0x02
_LOAD_BLOCK_2D: Final = 0x03  # the last of the plain loads
_STORE: Final = 0x04
_STORE_BLOCK_2D: Final = 0x07  # the last of the plain stores
_LOAD_STATUS: Final = 0x1B
_LOAD_QUAD_STATUS: Final = 0x1C
_READ_STATE: Final = 0x1E
_FENCE: Final = 0x1F
_READ_WATCHPOINT: Final = 0x2D
_LOAD_QUAD_MSRT: Final = 0x31
_OTHER_LOADS: Final = (_LOAD_STATUS, _LOAD_QUAD_STATUS, _READ_STATE, _LOAD_QUAD_MSRT)

# The message types of the older data ports, in bits 18..14 of a descriptor.
_DC0_LAST_READ: Final = 4
_DC0_FENCE: Final = 7
_DC0_BLOCKS: Final = (0, 1, 8)  # the two block reads, and the block write
_DC0_FIRST_SCRATCH_READ: Final = 0x10
_DC0_LAST_SCRATCH_READ: Final = 0x17
_DC1_READS: Final = (0x01, 0x04, 0x05, 0x10, 0x11, 0x14)
_SLM_SURFACE: Final = 0xFE  # in bits 7..0

_BARRIER_SIGNALS: Final = (4, 5)  # in bits 2..0 of a message to the gateway
RAY_QUERY_CHECK_CODE: Final = 3
# The sampler's operations that return four components, whatever the channel mask says.
_GATHER4: Final = frozenset(
    [0x08, 0x0D, 0x0E, 0x0F, 0x10, 0x15, 0x17, 0x28, 0x2D, 0x2E, 0x2F, 0x30, 0x35, 0x37]
)
_GRF_BYTES: Final = 64  # on every platform that has `sendg` or 2D blocks


@final
@mypyc_attr(acyclic=True)
class Payload:
    """A payload or a result, which is from `least` to `most` whole registers.

    `length` is what the text says, or `UNKNOWN`. `least` and `most` differ if it is unknown, and if
    the kind of message `needs` more registers than are written.
    """

    def __init__(self, operand: Operand, length: i64, least: i64 = 1, needs: i64 = 0) -> None:
        is_null = isinstance(operand, Register) and operand.file is File.NULL
        self.operand: Final = operand
        self.length: Final[i64] = 0 if is_null else length
        if least == OMITTED:
            least = 1
        self.least: Final[i64] = least if self.length == UNKNOWN else self.length
        most: i64 = LONGEST_PAYLOAD
        if self.length != UNKNOWN:
            most = 0 if is_null else max(length, min(needs, most))
        self.most: Final = most


_NO_PAYLOAD: Final = Payload(NULL, 0)


@final
@mypyc_attr(acyclic=True)
class Message:
    def __init__(
        self, instruction: Instruction, dst: Payload, src0: Payload, src1: Payload, descriptor: i64
    ) -> None:
        operation = instruction.operation
        unit = operation.unit
        is_known = descriptor != UNKNOWN
        # For the older data ports, only the descriptor says whether a message goes to SLM.
        has_known_queue = is_known or not DC0 <= unit <= DC2
        self.dst: Final = dst
        self.src0: Final = src0
        self.src1: Final = src1
        self.unit: Final = unit
        self.descriptor: Final = descriptor  # its low 32 bits, or `UNKNOWN`
        self.uses_cache: Final = unit <= TGM
        self.is_slm: Final = unit == SLM or (is_known and _addresses_slm(unit, descriptor))
        self.queue: Final[i64] = (
            _FIRST_SEND_QUEUE + 2 * unit + (1 if self.is_slm else 0)
            if has_known_queue
            else NO_QUEUE
        )
        self.is_fence: Final = is_known and _is_fence(unit, descriptor)
        self.is_barrier: Final = is_known and _is_barrier_signal(instruction, descriptor)


@final
@mypyc_attr(acyclic=True)
class KnownFields:
    """The dwords of a message that lie in registers. Each is `UNKNOWN` unless it was derived."""

    def __init__(self, descriptor: i64, extended: i64, shape: i64) -> None:
        self.descriptor: Final = descriptor
        self.extended: Final = extended
        self.shape: Final = shape  # of a 2D block


_NOTHING_KNOWN: Final = KnownFields(UNKNOWN, UNKNOWN, UNKNOWN)


def _bits(value: i64, high: i64, low: i64) -> i64:
    """Bits `high` down to `low`, as the hardware's manuals count them."""
    return (value >> low) & ((2 << (high - low)) - 1)


def _operation(descriptor: i64) -> i64:
    """Of a message to the load/store cache, or of a `sendg` to the sampler."""
    return _bits(descriptor, 5, 0)


def _message_type(descriptor: i64) -> i64:
    """Of a message to `.dc0` or `.dc1`."""
    return _bits(descriptor, 18, 14)


def _is_barrier_signal(instruction: Instruction, descriptor: i64) -> bool:
    if instruction.operation.unit != GATEWAY or instruction.has(EOT):
        return False
    return _bits(descriptor, 2, 0) in _BARRIER_SIGNALS


def _addresses_slm(unit: i64, descriptor: i64) -> bool:
    if unit == DC2:  # without a header (bit 19), bit 7 chooses SLM
        return _bits(descriptor, 19, 19) == 0 and _bits(descriptor, 7, 7) == 1
    if _bits(descriptor, 7, 0) != _SLM_SURFACE:
        return False
    is_scratch = _message_type(descriptor) >= _DC0_FIRST_SCRATCH_READ  # these have no surface
    return unit == DC1 or (unit == DC0 and not is_scratch)


def _is_fence(unit: i64, descriptor: i64) -> bool:
    if unit == DC0:
        return _message_type(descriptor) == _DC0_FENCE
    return unit <= TGM and _operation(descriptor) == _FENCE


def may_write_memory(instruction: Instruction, message: Message) -> bool:
    """True unless the message is known to be a read. A fence counts as a write."""
    unit, descriptor = message.unit, message.descriptor
    if instruction.operation.spelling is Spelling.LOAD or unit in _READ_ONLY_UNITS:
        return False
    if descriptor == UNKNOWN:
        return True
    if unit <= TGM:
        operation = _operation(descriptor)
        return operation > _LOAD_BLOCK_2D and operation not in _OTHER_LOADS
    kind = _message_type(descriptor)
    if unit == DC0:
        reads_scratch = _DC0_FIRST_SCRATCH_READ <= kind <= _DC0_LAST_SCRATCH_READ
        return kind > _DC0_LAST_READ and not reads_scratch
    return unit != DC1 or kind not in _DC1_READS


def is_plain_store(instruction: Instruction, message: Message) -> bool:
    """Whether it is known to be a store, and so neither an atomic nor a fence."""
    if instruction.operation.spelling is Spelling.STORE:
        return True
    if not message.uses_cache or message.descriptor == UNKNOWN:
        return False
    return _STORE <= _operation(message.descriptor) <= _STORE_BLOCK_2D


def may_check_ray_query(instruction: Instruction, message: Message) -> bool:
    """Whether it is a ray-query check, as far as the instruction itself shows (rule O4)."""
    descriptor = message.descriptor
    if message.unit != RAY_TRACING:
        return False
    if instruction.operation.spelling is Spelling.GENERALIZED:
        return descriptor == RAY_QUERY_CHECK_CODE
    return message.dst.length == 0 and (descriptor == UNKNOWN or _bits(descriptor, 17, 14) == 0)


def _constant(operand: Operand, in_register: i64) -> i64:
    """The low 32 bits of a descriptor. `in_register` is the answer if it is no immediate."""
    if isinstance(operand, Immediate) and isinstance(operand.value, int):
        return operand.value & 0xFFFFFFFF
    return in_register


def _suffix(operand: Operand) -> i64:
    """The length that is written after a payload, as in `r10:2`, or `OMITTED`."""
    if isinstance(operand, Register):
        return operand.length
    return operand.length if isinstance(operand, Indirect) else OMITTED


def _result_length(length: i64) -> i64:
    # The field has five bits, and a 2D block load of 32 registers says 31.
    return LONGEST_PAYLOAD if length == 31 else length


def decode_message(
    instruction: Instruction, target: Target, known: KnownFields | None = None
) -> Message:
    operation = instruction.operation
    dst = instruction.dst
    if dst is None:
        dst = NULL
    if known is None:
        known = _NOTHING_KNOWN
    if operation.transfer is not None:
        return _decode_transfer(instruction, dst, operation.transfer, target, known)
    sources = instruction.sources
    descriptor = _constant(sources[len(sources) - 1], known.descriptor)
    src0 = sources[0]
    src1 = NULL if isinstance(src0, Indirect) else sources[1]
    if operation.spelling is Spelling.GENERALIZED:
        result = Payload(dst, _generalized_result(instruction, descriptor, known.shape))
        first = Payload(src0, _suffix(src0))
        second = Payload(src1, _suffix(src1), 1, _needed_by_shape(instruction, descriptor, known))
        return Message(instruction, result, first, second, descriptor)
    extended = sources[len(sources) - 2]
    if isinstance(extended, Immediate):
        # If both the suffix and the descriptor give a length, the assembler ORs them together.
        second = Payload(src1, max(_suffix(src1), 0) | _src1_length(_constant(extended, UNKNOWN)))
    else:
        second = _src1_with_register_descriptor(instruction, src1, _suffix(src1), target, known)
    if descriptor == UNKNOWN:
        return Message(instruction, Payload(dst, UNKNOWN), Payload(src0, UNKNOWN), second, UNKNOWN)
    needed = _needed_by_shape(instruction, descriptor, known)
    result = Payload(dst, _result_length(_bits(descriptor, 24, 20)), 1, needed)
    if needed:
        second = Payload(src1, second.length, second.least, needed)
    first = Payload(src0, _bits(descriptor, 28, 25))
    return Message(instruction, result, first, second, descriptor)


def _src1_length(extended_descriptor: i64) -> i64:
    return _bits(extended_descriptor, 10, 6)


def _src1_with_register_descriptor(
    instruction: Instruction, src1: Operand, written: i64, target: Target, known: KnownFields
) -> Payload:
    """The second payload of a send whose extended descriptor is in a0."""
    if _suffix_counts(instruction, target):
        return Payload(src1, written)
    if known.extended == UNKNOWN:
        return Payload(src1, UNKNOWN, written)
    return Payload(src1, max(written, _src1_length(known.extended)))


def _suffix_counts(instruction: Instruction, target: Target) -> bool:
    """Whether the suffix gives the length of src1 although the extended descriptor is in a0."""
    always = target.scratch_length_in_suffix and instruction.operation.unit == UGM
    return always or instruction.has(EX_BSO)


def _decode_transfer(
    instruction: Instruction, dst: Operand, transfer: Transfer, target: Target, known: KnownFields
) -> Message:
    """Decode a `load`, a `store` or an atomic.

    A length that is left out is `derived` as the assembler does it, for at least a full GRF of
    channels. What the message `needed` for its actual channels may be more than is written.
    """
    address = instruction.sources[0]
    assert isinstance(address, Address)
    operation, grf_bytes, size = instruction.operation, target.grf_bytes, instruction.size
    lanes = max(size, grf_bytes // 4)
    derived = _data_length(transfer, lanes, grf_bytes)
    needed = _data_length(transfer, size, grf_bytes)
    if transfer.shape == "block2d":
        needed = _needed_by_shape(instruction, UNKNOWN, known)
    written = _result_length(_suffix(dst))
    result = _sized(dst, written, derived, needed, operation.has_doubtful_data)
    first = _sized(
        address.payload,
        address.payload.length,
        _address_length(transfer, lanes, grf_bytes),
        1 if operation.has_doubtful_address else _address_length(transfer, size, grf_bytes),
        operation.has_doubtful_address,
    )
    second = _NO_PAYLOAD
    if len(instruction.sources) > 1:
        data, count = instruction.sources[1], transfer.operands
        if derived != UNKNOWN:
            derived *= count
        second = _sized(data, _suffix(data), derived, needed * count, operation.has_doubtful_data)
        if isinstance(address.surface, Register):
            length = _src1_with_register_descriptor(
                instruction, data, second.length, target, known
            ).length
            second = Payload(data, length, second.least, second.most)
    return Message(instruction, result, first, second, UNKNOWN)


def _sized(operand: Operand, written: i64, derived: i64, needed: i64, is_doubtful: bool) -> Payload:
    """A length `is_doubtful` if assemblers derive different ones, and only one GRF is then sure."""
    if written != OMITTED:
        return Payload(operand, written, 1, needed)
    if is_doubtful and derived > 0:
        return Payload(operand, 1, 1, derived)
    return Payload(operand, derived)


def _address_length(transfer: Transfer, lanes: i64, grf_bytes: i64) -> i64:
    return max(lanes * transfer.address_bytes // grf_bytes, 1) if transfer.shape == "lanes" else 1


def _data_length(transfer: Transfer, lanes: i64, grf_bytes: i64) -> i64:
    if transfer.shape == "block2d":
        return UNKNOWN
    if transfer.shape == "transposed":
        return (transfer.vector * transfer.data_bytes + grf_bytes - 1) // grf_bytes
    return max(lanes * transfer.data_bytes // grf_bytes, 1) * transfer.vector


def block_address(instruction: Instruction, message: Message) -> tuple[i64, i64]:
    """The bytes that a block message uses of its one GRF of src0: start and end, or (0, 0)."""
    operation, unit, descriptor = instruction.operation, message.unit, message.descriptor
    transfer = operation.transfer
    if message.src0.length != 1:
        return 0, 0
    if transfer is not None:
        is_block = transfer.shape == "transposed" and operation.spelling is not Spelling.ATOMIC
        if is_block and unit <= SLM:
            return 0, 8 if ".a64" in operation.text else 4
    elif descriptor == UNKNOWN:
        return 0, 0
    elif unit <= SLM and _operation(descriptor) in (_LOAD, _STORE):
        if operation.spelling is Spelling.GENERALIZED:
            is_block, is_a64 = _is_transposed(descriptor), _bits(descriptor, 15, 14) == 2
        else:
            is_block, is_a64 = _bits(descriptor, 15, 15) != 0, _bits(descriptor, 8, 7) == 3
        if is_block:
            return 0, 8 if is_a64 else 4
    elif unit == DC0 and message.is_slm and _message_type(descriptor) in _DC0_BLOCKS:
        return 8, 12  # the offset is dword 2 of the header
    return 0, 0


def _is_block_2d(instruction: Instruction, descriptor: i64) -> bool:
    """Whether it loads or stores a 2D block, whose shape is dword 7 of its first payload."""
    operation = instruction.operation
    if operation.unit != UGM:
        return False
    if operation.transfer is not None:
        return operation.transfer.shape == "block2d"
    return descriptor != UNKNOWN and _operation(descriptor) in (_LOAD_BLOCK_2D, _STORE_BLOCK_2D)


def needs_shape(instruction: Instruction, message: Message) -> bool:
    """Whether the shape of a 2D block gives its length, or could show that to be too short."""
    has_data = message.dst.length != 0 or message.src1.length != 0  # a prefetch has none
    return has_data and _is_block_2d(instruction, message.descriptor)


def _needed_by_shape(instruction: Instruction, descriptor: i64, known: KnownFields) -> i64:
    """The GRFs of a 2D block whose shape is known, and otherwise 0."""
    if known.shape == UNKNOWN:
        return 0
    return message_block_grfs(instruction, descriptor, known.shape)


def message_block_grfs(instruction: Instruction, descriptor: i64, shape: i64) -> i64:
    """How many GRFs a 2D block message in any spelling loads or stores, given its shape."""
    operation = instruction.operation
    if operation.transfer is not None:
        data_size = operation.text.split(".")[2]  # such as `d16v` or `d32t`
        return block_grfs(shape, operation.transfer.data_bytes, "t" in data_size, "v" in data_size)
    if operation.spelling is Spelling.GENERALIZED:
        is_vnni = _bits(descriptor, 9, 9) != 0
        return block_grfs(shape, _element_bytes(descriptor), _is_transposed(descriptor), is_vnni)
    is_transposed, is_vnni = _bits(descriptor, 15, 15) != 0, _bits(descriptor, 7, 7) != 0
    return block_grfs(shape, _size_in_register(_bits(descriptor, 11, 9)), is_transposed, is_vnni)


def _generalized_result(instruction: Instruction, descriptor: i64, shape: i64) -> i64:
    """A `sendg` does not encode the length of its result; the message implies it."""
    unit = instruction.operation.unit
    if unit == GATEWAY or unit == RAY_TRACING:
        return 1
    if unit == SAMPLER:
        return _sampler_result(descriptor, instruction.size)
    if unit == UGM and _operation(descriptor) == _LOAD_BLOCK_2D:
        if shape == UNKNOWN:
            return UNKNOWN
        return min(message_block_grfs(instruction, descriptor, shape), LONGEST_PAYLOAD)
    if unit in (UGM, SLM, TGM, URB):
        return _cache_result(unit, descriptor, instruction.size)
    return UNKNOWN


def _grfs(size: i64) -> i64:
    return (size + _GRF_BYTES - 1) // _GRF_BYTES


def _row(lanes: i64, element_bytes: i64) -> i64:
    """The GRFs of one element for each lane."""
    return _grfs(max(lanes, 16) * element_bytes)


def _size_in_register(code: i64) -> i64:
    """The bytes of an element. The codes from 4 on are bytes and words, widened to dwords."""
    return 1 << code if code < 4 else 4


# The fields of a `sendg`'s descriptor.


def _is_transposed(descriptor: i64) -> bool:
    return _bits(descriptor, 10, 10) != 0


def _element_bytes(descriptor: i64) -> i64:
    return _size_in_register(_bits(descriptor, 13, 11))


def _texel_row(descriptor: i64, lanes: i64) -> i64:
    is_half_precision = _bits(descriptor, 15, 15) != 0
    return _row(lanes, 2 if is_half_precision else 4)


def _components(descriptor: i64) -> i64:
    """How many of x, y, z and w the channel mask enables."""
    return int(_bits(descriptor, 10, 7)).bit_count()


def _cache_result(unit: i64, descriptor: i64, lanes: i64) -> i64:
    operation, element = _operation(descriptor), _element_bytes(descriptor)
    if operation == _LOAD:
        code = _bits(descriptor, 9, 7)  # for 1, 2, 3, 4, 8, 16, 32 or 64 elements
        vector: i64 = code + 1 if code < 4 else 1 << (code - 1)
        if _is_transposed(descriptor):
            return _grfs(vector * element)
        return vector * _row(lanes, element)
    if operation == _LOAD_QUAD or operation == _LOAD_QUAD_MSRT:
        row = _texel_row(descriptor, lanes) if unit == TGM else _row(lanes, max(element, 4))
        return _components(descriptor) * row
    if _is_atomic(operation):
        return _row(lanes, element)
    if operation == _LOAD_STATUS or operation == _LOAD_QUAD_STATUS:
        return 2
    return 1 if operation in (_READ_STATE, _FENCE, _READ_WATCHPOINT) else UNKNOWN


def _is_atomic(operation: i64) -> bool:
    """The three ranges are the usual atomics, those on `:bf`, and those on append counters."""
    return 0x08 <= operation <= 0x1A or 0x21 <= operation <= 0x25 or 0x28 <= operation <= 0x2A


def _sampler_result(descriptor: i64, lanes: i64) -> i64:
    components: i64 = 4
    if _operation(descriptor) not in _GATHER4:
        components = _components(descriptor)
    has_status = _bits(descriptor, 20, 20)
    status = has_status * _row(lanes, 4)
    return components * _texel_row(descriptor, lanes) + status


def block_grfs(shape: i64, element_bytes: i64, is_transposed: bool, is_vnni: bool) -> i64:
    """How many GRFs a 2D block load fills. `shape` is dword 7 of its payload."""
    width, height = _bits(shape, 7, 0) + 1, _bits(shape, 15, 8) + 1
    blocks = _bits(shape, 23, 16) + 1
    if is_transposed:
        width, height = height, width
    if is_vnni and element_bytes < 4:  # VNNI packs several rows into each dword
        rows_per_dword = 4 // element_bytes
        height = (height + rows_per_dword - 1) // rows_per_dword * rows_per_dword
    padded_width: i64 = 1 << int(width - 1).bit_length()
    return _grfs(padded_width * height * element_bytes) * blocks
