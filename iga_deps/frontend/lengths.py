"""The lengths of a plain `send`, which its descriptors hold and its text may not repeat.

An author can still pass `payload(10, 2)`. The length is then checked, and left out.
"""

from typing import Final

from mypy_extensions import i64

from iga_deps.errors import IgaDepsError
from iga_deps.hardware.messages import UNKNOWN, decode_message
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import EX_BSO, Instruction
from iga_deps.isa.operands import NULL, OMITTED, File, Indirect, Operand, Register

_NO_PAYLOAD: Final = Register(NULL.bank, 0, length=0)


def has_lsc(target: Target) -> bool:
    """Whether memory is reached through the load/store cache, and not the older data port."""
    return target.platform.encoding not in ("12p1", "12p5")


def with_legal_lengths(send: Instruction, target: Target) -> Instruction:
    dst, sources = send.dst, send.sources
    assert dst is not None
    src1 = sources[1] if isinstance(sources[0], Indirect) else _spelled_src1(send, target)
    if src1 is sources[1] and not _has_length(dst) and not _has_length(sources[0]):
        return send
    plain = list(sources)
    plain[0], plain[1] = _plain(sources[0]), src1
    result = Instruction(
        send.operation,
        send.guard,
        send.size,
        send.offset,
        None,
        _plain(dst),
        tuple(plain),
        send.options,
    )
    message = decode_message(result, target)
    _check_length(dst, message.dst.length)
    _check_length(sources[0], message.src0.length)
    _check_length(sources[1], message.src1.length)
    return result


def _spelled_src1(send: Instruction, target: Target) -> Operand:
    src1 = send.sources[1]
    # This length got a field of its own, and so a suffix, together with the load/store cache.
    if not has_lsc(target) and not send.has(EX_BSO):
        return _plain(src1)
    if isinstance(src1, Register) and src1.file is File.NULL and src1.length == OMITTED:
        return _NO_PAYLOAD
    return src1


def _has_length(operand: Operand) -> bool:
    return isinstance(operand, Register) and operand.length != OMITTED


def _plain(operand: Operand) -> Operand:
    if isinstance(operand, Register) and operand.length != OMITTED:
        return Register(operand.bank, operand.number)
    return operand


def _check_length(operand: Operand, described: i64) -> None:
    if isinstance(operand, Register) and operand.length != OMITTED:
        if described != UNKNOWN and described != operand.length:
            raise IgaDepsError(f"the descriptors give `{operand}` a length of {described}")
