"""Lists the operands whose registers could not be worked out, and the comment that would help.

The error level does not check such an operand, and the strict level takes it for all that it
could be. Either way the author should hear of it, since one comment settles the matter.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.ops import (
    UNKNOWN_ADDRESS,
    UNKNOWN_LENGTH,
    Op,
    has_unknown_result,
    is_unknown_payload,
    unlocated_operands,
)
from iga_deps.hardware.messages import Message, needs_shape
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import Spelling
from iga_deps.isa.operands import Indirect, Operand, Register

ADDRESS: Final = "address"
GATHER: Final = "gather"
LENGTH: Final = "length"


@final
class Unknown:
    """One operand of instruction `index`. `kind` is `ADDRESS`, `GATHER` or `LENGTH`.

    `cause` is a clause that says what is not known. `note` is the comment that would bound the
    operand, with `rA` and `rB` for the registers that only the author knows.
    """

    def __init__(self, index: int, kind: str, is_written: bool, cause: str, note: str) -> None:
        self.index: Final = index
        self.kind: Final = kind
        self.is_written: Final = is_written
        self.cause: Final = cause
        self.note: Final = note

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return Unknown, (self.index, self.kind, self.is_written, self.cause, self.note)

    def __repr__(self) -> str:
        return f"<Unknown {self.kind} at {self.index}: {self.cause}>"


def find_unknowns(ops: list[Op]) -> list[Unknown]:
    """In the order of the text.

    The ops of the strict level give fewer than those of the error level: an address that is not
    constant, but is proved to lie within bounds, is unknown only to the error level.
    """
    unknowns: list[Unknown] = []
    for index, op in enumerate(ops):
        if op.kind & UNKNOWN_ADDRESS:
            unknowns += _addresses(index, op)
        if op.kind & UNKNOWN_LENGTH and op.message is not None:
            unknowns += _lengths(index, op.instruction, op.message)
    return unknowns


def _addresses(index: i64, op: Op) -> list[Unknown]:
    unknowns: list[Unknown] = []
    for operand in unlocated_operands(op):
        is_written = operand is op.instruction.dst
        note = _note(is_written, None)
        if op.message is None:
            cause = f"the address in {operand.pointer} is not known here"
            unknowns.append(Unknown(index, ADDRESS, is_written, cause, note))
        else:
            cause = f"the list of registers in {operand.pointer} is not known here"
            unknowns.append(Unknown(index, GATHER, False, cause, note))
    return unknowns


def _lengths(index: i64, instruction: Instruction, message: Message) -> list[Unknown]:
    unknowns: list[Unknown] = []
    if has_unknown_result(instruction, message):
        cause = f"the length of the result is not known: {_why_no_length(instruction, message)}"
        unknowns.append(Unknown(index, LENGTH, True, cause, _note(True, message.dst.operand)))
    for payload in (message.src0, message.src1):
        if is_unknown_payload(instruction, payload):
            reason = _why_no_length(instruction, message)
            if payload is message.src1 and instruction.operation.transfer is None:
                reason = "the extended descriptor in a0 is not a known constant"
            cause = f"the length of the payload {_name(payload.operand)} is not known: {reason}"
            unknowns.append(Unknown(index, LENGTH, False, cause, _note(False, payload.operand)))
    return unknowns


def _why_no_length(instruction: Instruction, message: Message) -> str:
    operation = instruction.operation
    if operation.spelling is Spelling.GENERALIZED and needs_shape(instruction, message):
        payload = _name(message.src0.operand)
        return f"the shape of the block, in dword 7 of {payload}, is not a known constant"
    if operation.spelling is Spelling.DESCRIPTORS:
        return "the descriptor in a0 is not a known constant"
    if operation.spelling is Spelling.GENERALIZED:
        return "this kind of message is not decoded"
    return "neither the text nor a known descriptor gives it"


def _name(operand: Operand) -> str:
    if isinstance(operand, Indirect):
        return f"r[{operand.pointer}]"
    return f"r{operand.number}" if isinstance(operand, Register) else str(operand)


def _note(is_written: bool, start: Operand | None) -> str:
    first = _name(start) if isinstance(start, Register) else "rA"
    return f"// iga-deps: {'writes' if is_written else 'reads'} {first}-rB"
