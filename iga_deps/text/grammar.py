"""Which operands each instruction takes. The parser and the builder both go by this."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.errors import OperandError
from iga_deps.isa.opcodes import (
    BRC,
    BRD,
    CALL,
    CALLA,
    INLINE,
    JMPI,
    MOV,
    MOVI,
    RET,
    Form,
    Operation,
    Spelling,
)
from iga_deps.isa.operands import BANKS, Bank, File, Immediate, Indirect, Operand, Register

# The kinds of operand.
NONE: Final = 0
TYPED: Final = 1  # r2.0<1;1,0>:f, r[a0.2]<1>:f or 3:d
TYPED_OR_LABEL: Final = 2  # a label stands for its offset from the start of the kernel
PAYLOAD: Final = 3  # r4, r4:2, null, or the gather r[s0.0]
ADDRESS: Final = 4  # bti[3][r4:2]
DESCRIPTOR: Final = 5  # 0x2108580, a0.2 or s0.8
SLOT: Final = 6  # the register that holds a return address
TARGET: Final = 7  # a label or an offset
TARGET_OR_REGISTER: Final = 8
TOKENS: Final = 9  # null, ($1,$2), a mask or a flag
WORD: Final = 10  # one of the four 32-bit words of an `.inline_inst`

INLINE_OPERATION: Final = Operation(INLINE, INLINE.name)
MOST_SOURCES: Final = 5


@final
class Signature:
    """The kinds of the destination and of the sources. The last `optional` may be left out."""

    def __init__(self, destination: i64, sources: list[int], optional: i64 = 0) -> None:
        self.destination: Final = destination
        self.sources: Final = bytes(sources)
        self.most: Final[i64] = len(sources)
        self.least: Final = self.most - optional


_ARITHMETIC: Final = [Signature(TYPED, [TYPED] * count) for count in range(MOST_SOURCES + 1)]
_MOV: Final = Signature(TYPED, [TYPED_OR_LABEL])
_MOVI: Final = Signature(TYPED, [TYPED, TYPED], 1)
_SEND: Final = Signature(PAYLOAD, [PAYLOAD, PAYLOAD, DESCRIPTOR, DESCRIPTOR])
_GATHER_SEND: Final = Signature(PAYLOAD, [PAYLOAD, DESCRIPTOR, DESCRIPTOR])
_SENDG: Final = Signature(PAYLOAD, [PAYLOAD, PAYLOAD, DESCRIPTOR, DESCRIPTOR, DESCRIPTOR], 2)
_GATHER_SENDG: Final = Signature(PAYLOAD, [PAYLOAD, DESCRIPTOR, DESCRIPTOR, DESCRIPTOR], 2)
_LOAD: Final = Signature(PAYLOAD, [ADDRESS])
_STORE: Final = Signature(NONE, [ADDRESS, PAYLOAD])
_ATOMIC: Final = Signature(PAYLOAD, [ADDRESS, PAYLOAD])
_ATOMIC_WITHOUT_DATA: Final = Signature(PAYLOAD, [ADDRESS, PAYLOAD], 1)
_CALL: Final = Signature(SLOT, [TARGET_OR_REGISTER])
_RET: Final = Signature(NONE, [SLOT])
_JUMP: Final = Signature(NONE, [TARGET_OR_REGISTER])
_BRC: Final = Signature(NONE, [TARGET_OR_REGISTER, TARGET_OR_REGISTER])
_BRC_BY_REGISTER: Final = Signature(NONE, [TARGET_OR_REGISTER, TARGET_OR_REGISTER], 1)
_ONE_TARGET: Final = Signature(NONE, [TARGET])
_TWO_TARGETS: Final = Signature(NONE, [TARGET, TARGET])
_SYNC: Final = Signature(NONE, [TOKENS])
_INLINE: Final = Signature(NONE, [WORD] * 4)
_NOTHING: Final = Signature(NONE, [])


def signature_of(operation: Operation, first_source: object = None) -> Signature:
    """The operands that an operation takes.

    The first source may decide which others follow: a gather has no src1, and the register of a
    `brc` holds both targets. So a parser asks once without it, and again when it has read it.
    """
    form, opcode = operation.form, operation.opcode
    if form is Form.ALU or form is Form.MATH or form is Form.DPAS:
        if opcode is MOV or opcode is MOVI:
            return _MOV if opcode is MOV else _MOVI
        return _ARITHMETIC[operation.sources]
    if form is Form.SEND:
        return _message_signature(operation, isinstance(first_source, Indirect))
    if form is Form.BRANCH:
        return _branch_signature(operation, isinstance(first_source, (Register, Indirect)))
    if form is Form.SYNC:
        return _SYNC
    return _INLINE if opcode is INLINE else _NOTHING


def _message_signature(operation: Operation, gathers: bool) -> Signature:
    spelling, transfer = operation.spelling, operation.transfer
    if transfer is None:
        if spelling is Spelling.GENERALIZED:
            return _GATHER_SENDG if gathers else _SENDG
        return _GATHER_SEND if gathers else _SEND
    if spelling is Spelling.ATOMIC:
        return _ATOMIC if transfer.operands else _ATOMIC_WITHOUT_DATA
    return _LOAD if spelling is Spelling.LOAD else _STORE


def _branch_signature(operation: Operation, by_register: bool) -> Signature:
    opcode = operation.opcode
    if opcode is CALL or opcode is CALLA:
        return _CALL
    if opcode is RET:
        return _RET
    if opcode is JMPI or opcode is BRD:
        return _JUMP
    if opcode is BRC:
        return _BRC_BY_REGISTER if by_register else _BRC
    return _ONE_TARGET if operation.sources == 1 else _TWO_TARGETS


def finished_sources(operation: Operation, sources: tuple[Operand, ...]) -> tuple[Operand, ...]:
    """Applies the rules that relate one source to another."""
    if operation.opcode is BRC and len(sources) == 2:
        return _brc_sources(sources[0], sources[1])
    if operation.spelling is Spelling.GENERALIZED:
        for position in range(1 if isinstance(sources[0], Indirect) else 2, len(sources) - 1):
            if not isinstance(sources[position], Register):
                message = "expected a descriptor in s0, since only the last is a constant"
                raise OperandError(f"{message}, not `{sources[position]}`", sources[position])
    return sources


def _brc_sources(first: Operand, second: Operand) -> tuple[Operand, ...]:
    by_register = isinstance(first, (Register, Indirect))
    if isinstance(second, Register) and second.file is File.NULL:
        return (first,) if by_register else (first, Immediate(0, text="null"))
    if by_register or isinstance(second, (Register, Indirect)):
        raise OperandError("`brc` takes two targets, or one register that holds both", second)
    return first, second


def bank_named(word: str) -> Bank | None:
    """The bank of the register that the assembler takes `word` for, even if a label has it."""
    letters = word.rstrip("0123456789")
    bank = BANKS.get(letters)
    return bank if bank is not None and (letters != word or not bank.numbered) else None
