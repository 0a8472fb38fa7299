"""Decodes a send, in any spelling, into what the scoreboard needs to know."""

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
_READ_ONLY_UNITS: Final[i64] = sum(
    [1 << SHARED_FUNCTIONS.index(name) for name in ("smpl", "dcro", "pixi", "gtwy", "ts")]
)

# Queues read their sources in order. Each shared function has a plain one and one for SLM.
NO_QUEUE: Final = -1
DPAS_QUEUE: Final = 0
MATH_QUEUE: Final = 1
_FIRST_SEND_QUEUE: Final = 2
QUEUES: Final[i64] = _FIRST_SEND_QUEUE + 2 * len(SHARED_FUNCTIONS)

_FENCE_OPCODE: Final = 0x1F
_BLOCK_2D_LOAD: Final = 0x03
_SLM_SURFACE: Final = 0xFE
_GATHER4: Final = (
    0x08,
    0x0D,
    0x0E,
    0x0F,
    0x10,
    0x15,
    0x17,
    0x28,
    0x2D,
    0x2E,
    0x2F,
    0x30,
    0x35,
    0x37,
)
_GRF_BYTES: Final = 64  # wherever there is a sendg


@final
@mypyc_attr(acyclic=True)
class Payload:
    """Whole registers, from `least` to `most` of them. The two differ where `length` is
    `UNKNOWN`, and where the message `needs` more than the written length.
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
        shown = descriptor >= 0
        known = shown or not DC0 <= unit <= DC2  # the descriptor says which of these go to SLM
        self.dst: Final = dst
        self.src0: Final = src0
        self.src1: Final = src1
        self.unit: Final = unit
        self.descriptor: Final = descriptor  # its low 32 bits, or `UNKNOWN`
        self.uses_cache: Final = unit <= TGM
        self.is_slm: Final = unit == SLM or (shown and _addresses_slm(unit, descriptor))
        self.queue: Final[i64] = (
            _FIRST_SEND_QUEUE + 2 * unit + (1 if self.is_slm else 0) if known else NO_QUEUE
        )
        self.is_fence: Final = shown and _is_fence(unit, descriptor)
        self.is_barrier: Final = (
            shown and unit == GATEWAY and not instruction.has(EOT) and descriptor & 6 == 4
        )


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
    return value >> low & (2 << (high - low)) - 1


def _addresses_slm(unit: i64, descriptor: i64) -> bool:
    if unit == DC2:
        return _bits(descriptor, 19, 19) == 0 and _bits(descriptor, 7, 7) == 1
    if _bits(descriptor, 7, 0) != _SLM_SURFACE:
        return False
    return unit == DC1 or (unit == DC0 and _bits(descriptor, 18, 18) == 0)


def _is_fence(unit: i64, descriptor: i64) -> bool:
    if unit == DC0:
        return _bits(descriptor, 18, 14) == 7
    return unit <= TGM and _bits(descriptor, 5, 0) == _FENCE_OPCODE


def may_write_memory(instruction: Instruction, message: Message) -> bool:
    """True unless the message is known to be a read. A fence counts as a write."""
    unit, descriptor = message.unit, message.descriptor
    if instruction.operation.spelling is Spelling.LOAD or _READ_ONLY_UNITS >> unit & 1:
        return False
    if descriptor == UNKNOWN:
        return True
    if unit <= TGM:
        return _bits(descriptor, 5, 0) not in (0, 1, 2, 3, 0x1B, 0x1C, 0x1E, 0x31)
    kind = _bits(descriptor, 18, 14)
    if unit == DC0:
        return not (kind <= 4 or 0x10 <= kind <= 0x17)
    return unit != DC1 or kind not in (0x01, 0x04, 0x05, 0x10, 0x11, 0x14)


def is_plain_store(instruction: Instruction, message: Message) -> bool:
    """Whether it is known to be a store, and so neither an atomic nor a fence."""
    if instruction.operation.spelling is Spelling.STORE:
        return True
    if not message.uses_cache or message.descriptor == UNKNOWN:
        return False
    return _bits(message.descriptor, 5, 0) in (4, 5, 6, 7)


def may_check_ray_query(instruction: Instruction, message: Message) -> bool:
    """Whether it is a ray-query check, as far as the instruction itself shows (rule O4)."""
    descriptor = message.descriptor
    if message.unit != RAY_TRACING:
        return False
    if instruction.operation.spelling is Spelling.GENERALIZED:
        return descriptor == 3
    return message.dst.length == 0 and (descriptor == UNKNOWN or _bits(descriptor, 17, 14) == 0)


def _constant(operand: Operand, in_register: i64) -> i64:
    """The low 32 bits of a descriptor."""
    if isinstance(operand, Immediate) and isinstance(operand.value, int):
        return operand.value & 0xFFFFFFFF
    return in_register


def _suffix(operand: Operand) -> i64:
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
        first, second = Payload(src0, _suffix(src0)), Payload(src1, _suffix(src1))
        return Message(instruction, result, first, second, descriptor)
    extended = sources[len(sources) - 2]
    if isinstance(extended, Immediate):
        # Where the assembler takes both, it puts the suffix into the same bits.
        second = Payload(src1, max(_suffix(src1), 0) | _bits(_constant(extended, UNKNOWN), 10, 6))
    else:
        second = _beside_register(instruction, src1, _suffix(src1), target, known)
    if descriptor == UNKNOWN:
        return Message(instruction, Payload(dst, UNKNOWN), Payload(src0, UNKNOWN), second, UNKNOWN)
    result = Payload(dst, _result_length(_bits(descriptor, 24, 20)))
    return Message(
        instruction, result, Payload(src0, _bits(descriptor, 28, 25)), second, descriptor
    )


def _beside_register(
    instruction: Instruction, src1: Operand, written: i64, target: Target, known: KnownFields
) -> Payload:
    """The second payload of a send whose extended descriptor is in a0."""
    if _suffix_counts(instruction, target):
        return Payload(src1, written)
    if known.extended == UNKNOWN:
        return Payload(src1, UNKNOWN, written)
    return Payload(src1, max(written, _bits(known.extended, 10, 6)))


def _suffix_counts(instruction: Instruction, target: Target) -> bool:
    """With the extended descriptor in a0, the length of src1 may be there too."""
    always = target.scratch_length_in_suffix and instruction.operation.unit == UGM
    return always or instruction.has(EX_BSO)


def _decode_transfer(
    instruction: Instruction, dst: Operand, transfer: Transfer, target: Target, known: KnownFields
) -> Message:
    """A length that is left out is derived as the assembler does, for at least a full row."""
    address = instruction.sources[0]
    assert isinstance(address, Address)
    operation, grf_bytes, size = instruction.operation, target.grf_bytes, instruction.size
    lanes = max(size, grf_bytes // 4)
    derived = _data_length(transfer, lanes, grf_bytes)
    needed = _data_length(transfer, size, grf_bytes)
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
            length = _beside_register(instruction, data, second.length, target, known).length
            second = Payload(data, length, second.least, second.most)
    return Message(instruction, result, first, second, UNKNOWN)


def _sized(operand: Operand, written: i64, derived: i64, needed: i64, is_doubtful: bool) -> Payload:
    """Where assemblers derive different lengths, only one GRF is sure."""
    if written != OMITTED:
        return Payload(operand, written, 1, needed)
    return (
        Payload(operand, 1, 1, derived)
        if is_doubtful and derived > 0
        else Payload(operand, derived)
    )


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
        if (
            transfer.shape == "transposed"
            and unit <= SLM
            and operation.spelling is not Spelling.ATOMIC
        ):
            return 0, 8 if ".a64" in operation.text else 4
    elif descriptor == UNKNOWN:
        return 0, 0
    elif unit <= SLM and _bits(descriptor, 5, 0) in (0, 4):
        if operation.spelling is Spelling.GENERALIZED:
            if _bits(descriptor, 10, 10):
                return 0, 8 if _bits(descriptor, 15, 14) == 2 else 4
        elif _bits(descriptor, 15, 15):
            return 0, 8 if _bits(descriptor, 8, 7) == 3 else 4
    elif unit == DC0 and message.is_slm and _bits(descriptor, 18, 14) in (0, 1, 8):
        return 8, 12
    return 0, 0


def needs_shape(instruction: Instruction, message: Message) -> bool:
    """Whether it is a 2D block load whose length only the shape in its payload gives."""
    return (
        instruction.operation.spelling is Spelling.GENERALIZED
        and message.unit == UGM
        and message.dst.length == UNKNOWN
        and _bits(message.descriptor, 5, 0) == _BLOCK_2D_LOAD
    )


def _generalized_result(instruction: Instruction, descriptor: i64, shape: i64) -> i64:
    """A `sendg` does not encode the length of its result; the message implies it."""
    unit = instruction.operation.unit
    if unit == GATEWAY or unit == RAY_TRACING:
        return 1
    if unit == SAMPLER:
        return _sampler_result(descriptor, instruction.size)
    if unit == UGM and _bits(descriptor, 5, 0) == _BLOCK_2D_LOAD:
        return UNKNOWN if shape == UNKNOWN else _block_result(descriptor, shape)
    if unit in (UGM, SLM, TGM, URB):
        return _cache_result(unit, descriptor, instruction.size)
    return UNKNOWN


def _grfs(size: i64) -> i64:
    return (size + _GRF_BYTES - 1) // _GRF_BYTES


def _row(lanes: i64, element_bytes: i64) -> i64:
    """The GRFs of one element for each lane."""
    return _grfs(max(lanes, 16) * element_bytes)


def _element_bytes(descriptor: i64) -> i64:
    code = _bits(descriptor, 13, 11)
    return 1 << code if code < 4 else 4


def _texel_row(descriptor: i64, lanes: i64) -> i64:
    return _row(lanes, 2 if _bits(descriptor, 15, 15) else 4)


def _components(descriptor: i64) -> i64:
    return int(_bits(descriptor, 10, 7)).bit_count()


def _cache_result(unit: i64, descriptor: i64, lanes: i64) -> i64:
    opcode, element = _bits(descriptor, 5, 0), _element_bytes(descriptor)
    if opcode == 0:  # load
        code = _bits(descriptor, 9, 7)
        vector: i64 = code + 1 if code < 4 else 1 << (code - 1)
        is_transposed = _bits(descriptor, 10, 10) != 0
        return _grfs(vector * element) if is_transposed else vector * _row(lanes, element)
    if opcode == 0x02 or opcode == 0x31:  # load by channel mask
        row = _texel_row(descriptor, lanes) if unit == TGM else _row(lanes, max(element, 4))
        return _components(descriptor) * row
    if 0x08 <= opcode <= 0x1A or 0x21 <= opcode <= 0x25 or 0x28 <= opcode <= 0x2A:  # atomics
        return _row(lanes, element)
    if opcode == 0x1B or opcode == 0x1C:  # load status
        return 2
    return 1 if opcode in (0x1E, _FENCE_OPCODE, 0x2D) else UNKNOWN  # also state and watchpoints


def _sampler_result(descriptor: i64, lanes: i64) -> i64:
    components: i64 = 4
    if _bits(descriptor, 5, 0) not in _GATHER4:
        components = _components(descriptor)
    status = _bits(descriptor, 20, 20) * _row(lanes, 4)
    return components * _texel_row(descriptor, lanes) + status


def _block_result(descriptor: i64, shape: i64) -> i64:
    is_transposed, is_vnni = _bits(descriptor, 10, 10) != 0, _bits(descriptor, 9, 9) != 0
    grfs = block_grfs(shape, _element_bytes(descriptor), is_transposed, is_vnni)
    return min(grfs, LONGEST_PAYLOAD)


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
