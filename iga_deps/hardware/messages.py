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
_SLM_SURFACE: Final = 0xFE


@final
@mypyc_attr(acyclic=True)
class Payload:
    """Whole registers. Of an `UNKNOWN` length, at least `least` are touched."""

    def __init__(self, operand: Operand, length: i64, least: i64 = 1) -> None:
        is_null = isinstance(operand, Register) and operand.file is File.NULL
        self.operand: Final = operand
        self.length: Final[i64] = 0 if is_null else length
        self.least: Final[i64] = max(least, 1) if self.length == UNKNOWN else self.length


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


def may_check_ray_query(instruction: Instruction, message: Message) -> bool:
    """Whether it is a ray-query check, as far as the instruction itself shows (rule O4)."""
    descriptor = message.descriptor
    if message.unit != RAY_TRACING:
        return False
    if instruction.operation.spelling is Spelling.GENERALIZED:
        return descriptor == 3
    return message.dst.length == 0 and (descriptor == UNKNOWN or _bits(descriptor, 17, 14) == 0)


def _constant(operand: Operand) -> i64:
    """The low 32 bits of a descriptor, or `UNKNOWN` for one in a register."""
    if isinstance(operand, Immediate) and isinstance(operand.value, int):
        return operand.value & 0xFFFFFFFF
    return UNKNOWN


def _suffix(operand: Operand) -> i64:
    if isinstance(operand, Register):
        return operand.length
    return operand.length if isinstance(operand, Indirect) else OMITTED


def _result_length(length: i64) -> i64:
    # The field has five bits, and a 2D block load of 32 registers says 31.
    return LONGEST_PAYLOAD if length == 31 else length


def decode_message(instruction: Instruction, target: Target) -> Message:
    operation = instruction.operation
    dst = instruction.dst
    if dst is None:
        dst = NULL
    if operation.transfer is not None:
        return _decode_transfer(instruction, dst, operation.transfer, target)
    sources = instruction.sources
    descriptor = _constant(sources[len(sources) - 1])
    src0 = sources[0]
    src1 = NULL if isinstance(src0, Indirect) else sources[1]
    if operation.spelling is Spelling.GENERALIZED:
        result = Payload(dst, _generalized_result(instruction, descriptor, target))
        first, second = Payload(src0, _suffix(src0)), Payload(src1, _suffix(src1))
        return Message(instruction, result, first, second, descriptor)
    second = _second_payload(instruction, src1, sources[len(sources) - 2], target)
    if descriptor == UNKNOWN:
        return Message(instruction, Payload(dst, UNKNOWN), Payload(src0, UNKNOWN), second, UNKNOWN)
    result = Payload(dst, _result_length(_bits(descriptor, 24, 20)))
    return Message(
        instruction, result, Payload(src0, _bits(descriptor, 28, 25)), second, descriptor
    )


def _second_payload(
    instruction: Instruction, src1: Operand, extended: Operand, target: Target
) -> Payload:
    suffix = _suffix(src1)
    if isinstance(extended, Immediate):
        return Payload(src1, max(suffix, _bits(_constant(extended), 10, 6)))
    return Payload(src1, suffix if _suffix_counts(instruction, target) else UNKNOWN, suffix)


def _suffix_counts(instruction: Instruction, target: Target) -> bool:
    """With the extended descriptor in a0, the length of src1 may be there too."""
    always = target.scratch_length_in_suffix and instruction.operation.unit == UGM
    return always or instruction.has(EX_BSO)


def _decode_transfer(
    instruction: Instruction, dst: Operand, transfer: Transfer, target: Target
) -> Message:
    address = instruction.sources[0]
    assert isinstance(address, Address)
    lanes = max(instruction.size, target.grf_bytes // 4)
    derived = _data_length(transfer, lanes, target.grf_bytes)
    length = _suffix(dst)
    result = Payload(dst, derived if length == OMITTED else _result_length(length))
    length = address.payload.length
    if length == OMITTED:
        per_lane = transfer.shape == "lanes"
        length = lanes * transfer.address_bytes // target.grf_bytes if per_lane else 1
    second = _NO_PAYLOAD
    if len(instruction.sources) > 1:
        data = instruction.sources[1]
        given = _suffix(data)
        if given == OMITTED and derived != UNKNOWN:
            given = derived * transfer.operands
        hidden = isinstance(address.surface, Register) and not _suffix_counts(instruction, target)
        second = Payload(data, UNKNOWN if hidden else given, given)
    return Message(instruction, result, Payload(address.payload, length), second, UNKNOWN)


def _data_length(transfer: Transfer, lanes: i64, grf_bytes: i64) -> i64:
    if transfer.shape == "block2d":
        return UNKNOWN
    if transfer.shape == "transposed":
        return (transfer.vector * transfer.data_bytes + grf_bytes - 1) // grf_bytes
    return max(lanes * transfer.data_bytes // grf_bytes, 1) * transfer.vector


def _generalized_result(instruction: Instruction, descriptor: i64, target: Target) -> i64:
    """A `sendg` does not encode the length of its result; the message implies it."""
    if instruction.operation.unit > TGM:
        return UNKNOWN
    opcode = _bits(descriptor, 5, 0)
    data_size = _bits(descriptor, 13, 11)
    data_bytes: i64 = 1 << data_size if data_size < 4 else 4
    registers: i64 = (2 if instruction.size == 32 else 1) * (2 if data_bytes == 8 else 1)
    if opcode == 0:  # load
        code = _bits(descriptor, 9, 7)
        vector: i64 = code + 1 if code < 4 else 1 << (code - 1)
        if _bits(descriptor, 10, 10):  # transposed
            return (vector * data_bytes + target.grf_bytes - 1) // target.grf_bytes
        return registers * vector
    if opcode == 2:  # load with a channel mask
        return registers * int(_bits(descriptor, 10, 7)).bit_count()
    if 4 <= opcode <= 7:  # stores
        return 0
    if 8 <= opcode <= 0x1A:  # atomics
        return registers
    return 1 if opcode == _FENCE_OPCODE else UNKNOWN
