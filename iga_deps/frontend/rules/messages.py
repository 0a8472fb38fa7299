"""Refuses a message that the encoder would refuse, or that the platform does not have."""

from typing import Final

from mypy_extensions import i64

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.allocator import RegAllocator
from iga_deps.frontend.capabilities import XE2, XE_HPC, generation_of
from iga_deps.frontend.rules.lengths import check_lengths, has_lsc, transfer_of
from iga_deps.hardware.messages import SLM, UGM, Message, Payload, decode_message
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import EX_BSO, Instruction
from iga_deps.isa.opcodes import Spelling, Transfer
from iga_deps.isa.operands import OMITTED, Address, File, Immediate, Indirect, Operand, Register

# The pairs of cache controls, for L1 and L3.
_CACHING: Final = {
    Spelling.LOAD: "df.df uc.uc uc.ca ca.uc ca.ca st.uc st.ca ri.ca".split(),
    Spelling.STORE: "df.df uc.uc uc.wb wt.uc wt.wb st.uc st.wb wb.wb".split(),
    Spelling.ATOMIC: "df.df uc.uc uc.wb".split(),
}
_CACHING_FROM_XE2: Final = "uc.cc ca.cc ri.ri".split()  # of loads
_LONGEST_FIELD: Final = 31


def check_message(send: Instruction, target: Target, allocator: RegAllocator) -> None:
    operation = send.operation
    message = decode_message(send, target)
    transfer = transfer_of(send, message)
    if transfer is not None:
        _check_shape(send, message, transfer, target)
        check_lengths(send, message, transfer, target)
    if operation.transfer is not None:
        _check_mnemonic(send, operation.transfer, target)
        _check_address(send, operation.transfer, target)
    elif operation.spelling is Spelling.GENERALIZED:
        _check_sendg(send)
    else:
        _check_descriptors(send, message, target)
    if send.has(EX_BSO) and not _has_extended_in_a0(send):
        raise IgaDepsError("ExBSO needs the extended descriptor, or the surface, in a0")
    if max(message.src0.least, message.src1.least) > _LONGEST_FIELD:
        raise IgaDepsError(f"a source has at most {_LONGEST_FIELD} GRFs")
    for payload in (message.dst, message.src0, message.src1):
        _check_payload(send, payload, allocator)


def _has_extended_in_a0(send: Instruction) -> bool:
    first = send.sources[0]
    extended = first.surface if isinstance(first, Address) else send.sources[-2]
    return isinstance(extended, Register) and extended.file is File.ADDRESS


def _check_payload(send: Instruction, payload: Payload, allocator: RegAllocator) -> None:
    register = payload.operand
    if isinstance(register, Register) and register.file is File.GRF:
        if register.number > 255 and not send.operation.text.startswith("sendgx"):
            raise IgaDepsError(f"only a `sendgx` reaches `{register}`")
        allocator.note_use(register, register.number + payload.least)


def _check_shape(send: Instruction, message: Message, transfer: Transfer, target: Target) -> None:
    if transfer.shape == "block2d":
        if generation_of(target) < XE_HPC:
            raise IgaDepsError(f"{target.name} has no 2D block messages")
        if message.unit != UGM:
            raise IgaDepsError("a 2D block lies in global memory")
    elif send.size > target.grf_bytes // 2:
        raise IgaDepsError(f"{target.name} loads and stores 16 channels at most; split the message")


# `send`


def _check_descriptors(send: Instruction, message: Message, target: Target) -> None:
    sources = send.sources
    extended, descriptor = sources[len(sources) - 2], sources[len(sources) - 1]
    if isinstance(descriptor, Register) and (descriptor.sub > 0 or descriptor.modifier):
        raise IgaDepsError(f"a descriptor in a register is a0(0), not `{descriptor}`")
    if _number(extended) >> 32 or _number(descriptor) >> 32:
        raise IgaDepsError("a descriptor is an unsigned number of 32 bits")
    if isinstance(extended, Register):
        if extended.modifier and generation_of(target) < XE2:
            raise IgaDepsError(f"{target.name} takes no offset beside a0, as in `{extended}`")
        return
    if _number(extended) & 0x3F:
        raise IgaDepsError("the low 6 bits of the extended descriptor have to be 0")
    src1, described = message.src1.operand, _number(extended) >> 6 & 0x1F
    if isinstance(src1, Register) and has_lsc(target):
        if src1.length != OMITTED and described and described != src1.length:
            raise IgaDepsError(f"the extended descriptor gives `{src1}` a length of {described}")
        if src1.length == OMITTED and not described and src1.file is File.GRF:
            raise IgaDepsError(f"`{src1}` needs its length, as in payload({src1.number}, 1)")
    if described and generation_of(target) >= XE2:
        raise IgaDepsError("the length of src1 is no part of the extended descriptor here")


def _number(descriptor: Operand) -> int:
    return int(descriptor.value) if isinstance(descriptor, Immediate) else 0


# `sendg`


def _check_sendg(send: Instruction) -> None:
    sources = send.sources
    first = sources[0]
    payloads: i64 = 1 if isinstance(first, Indirect) else 2
    if isinstance(first, Indirect):
        if send.operation.text.startswith("sendgx"):
            raise IgaDepsError("a `sendgx` cannot gather its payload")
        if first.length == OMITTED or first.pointer.sub & 1:
            raise IgaDepsError("a gather has an even start in s0 and a length, as in gather(8, 2)")
    for position in range(len(sources) - 1):
        source = sources[position]
        if isinstance(source, Register):
            if position < payloads and source.length == OMITTED:
                raise IgaDepsError(f"`{source}` needs its length, as in payload(4, 2)")
            if position >= payloads and source.sub & 7:
                raise IgaDepsError(f"a descriptor in s0 starts at a multiple of 8, not `{source}`")
    bits: int = 42 if len(sources) - payloads == 3 else 47
    if _number(sources[len(sources) - 1]) >> bits:
        raise IgaDepsError(f"the descriptor is an unsigned number of {bits} bits here")


# The load/store spelling


def _check_mnemonic(send: Instruction, transfer: Transfer, target: Target) -> None:
    operation = send.operation
    name, _, data, *rest = operation.text.split(".")
    if name.endswith("_quad"):
        rest = rest[1:]
    address, caching = rest[0], ".".join(rest[1:])
    is_2d, is_atomic = transfer.shape == "block2d", operation.spelling is Spelling.ATOMIC
    if name.startswith("atomic_bf") or address in ("a32u", "a32s"):
        raise IgaDepsError(f"{target.name} has no such message")
    if (is_atomic or name.endswith("_quad")) and ("x" in data or data.endswith("t")):
        raise IgaDepsError(f"this moves single elements, so its data size is like d32, not {data}")
    if "v" in data[-2:] and not data[-1].isdigit() and name != "load_block2d":
        raise IgaDepsError("only load_block2d has the `v` of VNNI")
    if is_2d and operation.unit == UGM and address != "a64":
        raise IgaDepsError("a 2D block has a 64-bit address, a64")
    if caching and operation.unit == SLM and caching != "df.df":
        raise IgaDepsError("local memory has no cache")
    choices = _CACHING[operation.spelling]
    if operation.spelling is Spelling.LOAD and generation_of(target) >= XE2:
        choices = choices + _CACHING_FROM_XE2
    if caching and caching not in choices:
        raise IgaDepsError(f"its cache controls are one of {', '.join(choices)}, not {caching}")
    if is_2d:
        for operand in (send.dst, *send.sources):
            if isinstance(operand, Register) and operand.file is File.GRF:
                if operand.length == OMITTED:
                    raise IgaDepsError(f"`{operand}` needs its length, as in payload(10, 8)")


def _check_address(send: Instruction, transfer: Transfer, target: Target) -> None:
    address = send.sources[0]
    assert isinstance(address, Address)
    surface = address.surface
    if surface is not None and send.operation.unit == SLM:
        raise IgaDepsError("local memory has no surfaces")
    if isinstance(surface, Immediate):
        if address.space == "bti" and _number(surface) > 255:
            raise IgaDepsError(f"the binding table has 256 entries, so none is {surface}")
        if address.space != "bti" and _number(surface) & 0xFFF:
            raise IgaDepsError(f"a constant surface is a multiple of 4096, not {surface}")
    if address.offset:
        if generation_of(target) < XE2:
            raise IgaDepsError(f"{target.name} takes no offset in an address; add it beforehand")
        _check_offset(address, transfer.shape == "block2d", send.operation.unit)


def _check_offset(address: Address, is_2d: bool, unit: i64) -> None:
    if is_2d != ("," in address.offset):
        raise IgaDepsError("a 2D block has the offset (x, y), and any other message a number")
    bits = 10 if is_2d else 20 if address.surface is None else 12 if address.space == "bti" else 17
    if address.space in ("ss", "bss") and (unit != UGM or isinstance(address.surface, Immediate)):
        raise IgaDepsError("this kind of surface takes an offset only in a0, and for `ugm`")
    limit = 1 << (bits - 1)
    for text in address.offset.strip("+()").split(","):
        offset = int(text, 0)
        if not -limit <= offset < limit or (offset % 4 and not is_2d):
            step = "" if is_2d else " and a multiple of 4"
            raise IgaDepsError(f"this offset is {-limit} to {limit - 1}{step}, not {offset}")
