"""The lengths of a message's payloads: how they are spelled, and whether they fit the message.

The descriptors of a plain `send` hold its lengths, and its text may not repeat them. An author
can still pass `payload(10, 2)`. That length is compared with the descriptor, and then left out.
"""

from typing import Final

from mypy_extensions import i64

from iga_deps.errors import IgaDepsError, counted
from iga_deps.frontend.capabilities import XE3, XE_HPG, generation_of
from iga_deps.hardware.messages import LONGEST_PAYLOAD, SLM, UNKNOWN, Message, decode_message
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import EX_BSO, Instruction
from iga_deps.isa.opcodes import Spelling, Transfer
from iga_deps.isa.operands import NULL, OMITTED, Address, File, Indirect, Operand, Register
from iga_deps.isa.types import UNTYPED

# The operations of the load/store cache, in the low six bits of every kind of descriptor.
LOAD: Final = 0x00
LOAD_2D: Final = 0x03
STORE: Final = 0x04
STORE_2D: Final = 0x07
FIRST_ATOMIC: Final = 0x08
# How many values each atomic operation takes, from the first on.
ATOMIC_OPERANDS: Final = [0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 2, 1, 1, 1, 1, 2, 1, 1, 1]
# These go by their codes in a descriptor. The last two sizes put 8 and 16 bits into a dword.
VECTORS: Final = [1, 2, 3, 4, 8, 16, 32, 64]
_DATA_BYTES: Final = [1, 2, 4, 8, 4, 4, 4, 4]

_NO_PAYLOAD: Final = Register(NULL.bank, 0, length=0)


def has_lsc(target: Target) -> bool:
    """Whether memory is reached through the load/store cache, and not the older data port."""
    return generation_of(target) >= XE_HPG


def spelled(send: Instruction, target: Target) -> Instruction:
    """The same message, with the lengths and types that the assembler takes for it."""
    spelling = send.operation.spelling
    if spelling is not Spelling.DESCRIPTORS and spelling is not Spelling.GENERALIZED:
        return _with_derived_lengths(send, target)
    dst, sources = send.dst, list(send.sources)
    assert dst is not None
    if generation_of(target) >= XE3:
        dst, sources = _untyped(dst), [_untyped(source) for source in sources]
    if spelling is Spelling.DESCRIPTORS:
        sources[0] = _with_length(sources[0], OMITTED)
    if not isinstance(sources[0], Indirect):
        sources[1] = _spelled_src1(sources[1], send, target)
    result = _with_operands(send, _with_length(dst, OMITTED), sources)
    if _has_other_payloads(send, result):
        message = decode_message(result, target)
        _check_described(send.dst, message.dst.length)
        _check_described(send.sources[0], message.src0.length)
        _check_described(send.sources[1], message.src1.length)
    return result


def _with_derived_lengths(send: Instruction, target: Target) -> Instruction:
    """The assembler derives a length that a load or store leaves out, but it warns of each."""
    operation = send.operation
    if operation.has_doubtful_address or operation.has_doubtful_data:
        return send
    message = decode_message(send, target)
    address = send.sources[0]
    assert isinstance(address, Address)
    payload = _or_derived(address.payload, message.src0.length)
    assert isinstance(payload, Register)
    sources: list[Operand] = [Address(payload, address.space, address.surface, address.offset)]
    sources += [_or_derived(data, message.src1.length) for data in send.sources[1:]]
    dst = None if send.dst is None else _or_derived(send.dst, message.dst.length)
    if isinstance(dst, Register) and dst.length == LONGEST_PAYLOAD:
        dst = _with_length(dst, LONGEST_PAYLOAD - 1)  # The field has five bits, and 31 means 32.
    return _with_operands(send, dst, sources)


def _or_derived(operand: Operand, derived: i64) -> Operand:
    if isinstance(operand, Register) and operand.length == OMITTED and derived != UNKNOWN:
        return _with_length(operand, derived)
    return operand


def _with_operands(send: Instruction, dst: Operand | None, sources: list[Operand]) -> Instruction:
    return Instruction(
        send.operation,
        send.guard,
        send.size,
        send.offset,
        None,
        dst,
        tuple(sources),
        send.options,
        send.notes,
    )


def _spelled_src1(src1: Operand, send: Instruction, target: Target) -> Operand:
    # This length got a field of its own, and so a suffix, together with the load/store cache.
    if not has_lsc(target) and not send.has(EX_BSO):
        return _with_length(src1, OMITTED)
    if isinstance(src1, Register) and src1.file is File.NULL and src1.length == OMITTED:
        return _NO_PAYLOAD
    return src1


def _untyped(operand: Operand) -> Operand:
    if isinstance(operand, Register) and operand.type is not UNTYPED:
        return operand.replace(UNTYPED, None, operand.modifier)
    return operand


def _with_length(operand: Operand, length: i64) -> Operand:
    if isinstance(operand, Register) and operand.length != length:
        return Register(operand.bank, operand.number, length=length, limit=operand.limit)
    return operand


def _has_other_payloads(given: Instruction, result: Instruction) -> bool:
    old, new = given.sources, result.sources
    return given.dst is not result.dst or old[0] is not new[0] or old[1] is not new[1]


def _check_described(operand: Operand | None, described: i64) -> None:
    if isinstance(operand, Register) and operand.length != OMITTED:
        if described != UNKNOWN and described != operand.length:
            raise IgaDepsError(f"the descriptors give `{operand}` a length of {described}")


def transfer_of(send: Instruction, message: Message) -> Transfer | None:
    """What a load, store or atomic of untyped memory moves. None for every other message."""
    operation, descriptor = send.operation, message.descriptor
    if message.unit > SLM:
        return None
    if operation.transfer is not None or descriptor == UNKNOWN:
        return operation.transfer
    if operation.spelling is Spelling.GENERALIZED:
        data, vector, transposed = descriptor >> 11 & 7, descriptor >> 7 & 7, descriptor >> 10 & 1
        is_wide = descriptor >> 14 & 3 == 2
    else:
        data, vector, transposed = descriptor >> 9 & 7, descriptor >> 12 & 7, descriptor >> 15 & 1
        is_wide = descriptor >> 7 & 3 == 3
    code, address_bytes = descriptor & 0x3F, 8 if is_wide else 4
    if code == LOAD_2D or code == STORE_2D:
        return Transfer("block2d", _DATA_BYTES[data], 1, 8, int(code == STORE_2D))
    if code == LOAD or code == STORE:
        shape = "transposed" if transposed else "lanes"
        operands = int(code == STORE)
        return Transfer(shape, _DATA_BYTES[data], VECTORS[vector], address_bytes, operands)
    if FIRST_ATOMIC <= code < FIRST_ATOMIC + len(ATOMIC_OPERANDS):
        operands = ATOMIC_OPERANDS[code - FIRST_ATOMIC]
        return Transfer("lanes", _DATA_BYTES[data], 1, address_bytes, operands)
    return None


def check_lengths(send: Instruction, message: Message, transfer: Transfer, target: Target) -> None:
    """A length may be that for the execution size, or that for a full row of 16 channels."""
    if transfer.shape == "block2d":
        return
    size, row = send.size, max(send.size, 16)
    if transfer.shape == "transposed":
        least = most = grfs_for(transfer.vector * transfer.data_bytes, target)
    else:
        least = transfer.vector * grfs_for(size * transfer.data_bytes, target)
        most = transfer.vector * grfs_for(row * transfer.data_bytes, target)
    if message.dst.length > 0:  # Without a result, a load is a prefetch.
        _check_length("its result", message.dst.length, least, most)
    if isinstance(message.src0.operand, Indirect):  # It gathers addresses and data in one list.
        return
    least, most = transfer.operands * least, transfer.operands * most
    # A transposed message has a single address, whatever its length says.
    fewest = widest = src0 = message.src0.length
    if transfer.shape == "lanes":
        fewest = grfs_for(size * transfer.address_bytes, target)
        widest = grfs_for(row * transfer.address_bytes, target)
    src1 = message.src1.length
    # The hardware joins the two sources, so Mesa may put half of the addresses into src1.
    if src0 > 0 and src1 > 0 and not transfer.operands and fewest <= src0 + src1 <= widest:
        return
    _check_length("its data", src1, least, most)
    _check_length("its addresses", src0, fewest, widest)


def _check_length(what: str, length: i64, least: i64, most: i64) -> None:
    if length != UNKNOWN and not least <= length <= most:
        raise IgaDepsError(
            f"at this execution size the message takes {counted(least, 'GRF')} for {what},"
            f" not {length}"
        )


def grfs_for(size: i64, target: Target) -> i64:
    """How many GRFs `size` bytes take."""
    return (size + target.grf_bytes - 1) // target.grf_bytes
