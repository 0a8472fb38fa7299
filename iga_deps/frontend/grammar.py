"""Which operands each instruction takes. The parser gets the same from its grammar.

What passes here prints as text that parses back to the same instruction.
"""

import re
from typing import Final, SupportsIndex

from mypy_extensions import i64

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.arguments import check_label, integer, shown
from iga_deps.frontend.operands import constant, shared_register
from iga_deps.frontend.regions import DESTINATION, LAST_OF_THREE, SOURCE, TERNARY, fitted
from iga_deps.isa.opcodes import (
    BRC,
    CALL,
    CALLA,
    INLINE,
    MOVI,
    RET,
    Form,
    Operation,
    Spelling,
)
from iga_deps.isa.operands import (
    OMITTED,
    Address,
    File,
    Immediate,
    Indirect,
    Label,
    Operand,
    Register,
)
from iga_deps.isa.types import UNTYPED
from iga_deps.text.mnemonics import operation_named

_INLINE: Final = Operation(INLINE, INLINE.name)
_OPERATIONS: Final[dict[str, Operation]] = {}  # compiled code calls an lru_cache slowly
_MOST_OPERATIONS: Final = 1024
_SOURCE_MODIFIERS: Final = ("-", "~", "(abs)", "-(abs)")


def operation_for(mnemonic: str) -> Operation:
    operation = _OPERATIONS.get(mnemonic)
    if operation is None:
        if len(_OPERATIONS) >= _MOST_OPERATIONS:
            _OPERATIONS.clear()
        operation = _OPERATIONS[mnemonic] = _parsed(mnemonic)
    return operation


def _parsed(mnemonic: str) -> Operation:
    if mnemonic == INLINE.name:
        return _INLINE
    # The scanner would stop at a `;` and skip a comment; neither belongs in a mnemonic.
    if not re.fullmatch(r"[\w.()&|^~]{1,200}", mnemonic, re.ASCII):
        raise IgaDepsError(f"{shown(mnemonic)} is no mnemonic; write one like add or math.inv")
    return operation_named(mnemonic)


def is_arithmetic(operation: Operation) -> bool:
    form = operation.form
    return form is Form.ALU or form is Form.MATH or form is Form.DPAS


def destination_of(operation: Operation, given: tuple[object, ...], size: i64) -> Operand | None:
    """The first of the operands, if the instruction has a destination."""
    if is_arithmetic(operation):
        sources = operation.sources
        _check_count(operation, given, 2 if operation.opcode is MOVI else sources + 1, sources + 1)
        return _typed(operation, given[0], DESTINATION, size)
    if operation.form is Form.SEND and operation.spelling is not Spelling.STORE:
        _check_count(operation, given, 1, 99)
        return _payload(given[0])
    if operation.opcode is CALL or operation.opcode is CALLA:
        _check_count(operation, given, 2, 2)
        return _slot(given[0])
    return None


def sources_of(operation: Operation, given: tuple[object, ...], size: i64) -> tuple[Operand, ...]:
    """The operands after the destination. `destination_of` has seen them first."""
    if is_arithmetic(operation):
        return _typed_sources(operation, given, size)
    form = operation.form
    if form is Form.SEND:
        if operation.transfer is None:
            return _send_sources(operation, given)
        return _transfer_sources(operation, given, operation.transfer.operands > 0)
    if form is Form.BRANCH:
        return _branch_sources(operation, given)
    if form is Form.SYNC:
        _check_count(operation, given, 1, 1)
        return (_sync_operand(given[0]),)
    words: i64 = 4 if operation.opcode is INLINE else 0
    _check_count(operation, given, words, words)
    return tuple([_word(word) for word in given])


def _check_count(operation: Operation, given: tuple[object, ...], least: i64, most: i64) -> None:
    count: i64 = len(given)
    if not least <= count <= most:
        bound = "" if least == most else "at least " if count < least else "at most "
        wanted = least if count < least else most
        noun = "operand" if wanted == 1 else "operands"
        raise IgaDepsError(f"`{operation}` takes {bound}{wanted} {noun} here, not {count}")


def _expected(what: str, given: object) -> IgaDepsError:
    return IgaDepsError(f"expected {what}, not {shown(given)}")


# Arithmetic


def _typed_sources(
    operation: Operation, given: tuple[object, ...], size: i64
) -> tuple[Operand, ...]:
    count: i64 = len(given) - 1
    position: i64 = SOURCE if count < 3 else TERNARY
    first = _typed(operation, given[1], position, size)
    if count == 1:
        return (first,)
    second = _typed(operation, given[2], position, size)
    if count == 2:
        return first, second
    third = _typed(operation, given[3], LAST_OF_THREE, size)
    if count == 3:
        return first, second, third
    scales = [_typed(operation, given[index], SOURCE, size) for index in (4, 5)]
    return first, second, third, scales[0], scales[1]


def _typed(operation: Operation, given: object, position: i64, size: i64) -> Operand:
    if isinstance(given, Register):
        return _direct(operation, given, position, size)
    if isinstance(given, Immediate):
        return given
    if not isinstance(given, Indirect) or operation.is_math_macro:
        raise _expected('a register, or a constant such as imm(1, "d")', given)
    _check_modifier(given, given.modifier, position)
    if given.region is None:
        return given
    region = fitted(given.region, position, size)
    return Indirect(given.pointer, given.offset, given.type, region, given.modifier)


def _direct(operation: Operation, register: Register, position: i64, size: i64) -> Register:
    if register.modifier:
        _check_modifier(register, register.modifier, position)
    if register.length != OMITTED:
        raise _expected("a register with a type", register)
    if operation.is_math_macro != (register.mme != OMITTED) and register.file is not File.NULL:
        raise IgaDepsError("`macro` makes the operands of madm, math.invm and math.rsqtm only")
    if register.region is None:
        return register
    if operation.form is Form.DPAS:
        raise _expected("an operand without a region", register)
    region = fitted(register.region, position, size)
    if region is register.region:
        return register
    if register.modifier:
        return register.replace(register.type, region, register.modifier)
    return shared_register(register.bank, register.number, register.sub, register.type, region)


def _check_modifier(operand: Operand, modifier: str, position: i64) -> None:
    if position == DESTINATION:
        if modifier and modifier != "(sat)":
            raise IgaDepsError(f"`{operand}`: the only modifier of a destination is (sat)")
    elif modifier and modifier not in _SOURCE_MODIFIERS:
        raise IgaDepsError(f"`{operand}`: the modifiers of a source are -, ~ and (abs)")


# Messages


def _send_sources(operation: Operation, given: tuple[object, ...]) -> tuple[Operand, ...]:
    gathers = len(given) > 1 and isinstance(given[1], Indirect)
    payloads: i64 = 2 if gathers else 3  # with the destination
    generalized = operation.spelling is Spelling.GENERALIZED
    if generalized:
        _check_count(operation, given, payloads + 1, payloads + 3)
    else:
        _check_count(operation, given, payloads + 2, payloads + 2)
    sources: list[Operand] = []
    for index in range(1, len(given)):
        each = given[index]
        if generalized and payloads <= index < len(given) - 1 and not isinstance(each, Register):
            raise _expected("a descriptor in s0, since only the last is a constant", each)
        sources.append(_payload(each) if index < payloads else _descriptor(each))
    return tuple(sources)


def _transfer_sources(
    operation: Operation, given: tuple[object, ...], needs_data: bool
) -> tuple[Operand, ...]:
    first: i64 = 0 if operation.spelling is Spelling.STORE else 1
    most: i64 = first + (1 if operation.spelling is Spelling.LOAD else 2)
    _check_count(operation, given, first + (2 if needs_data else 1), most)
    address = given[first]
    if not isinstance(address, Address):
        raise _expected("an address, such as address(payload(4, 2))", address)
    if len(given) == first + 1:
        return (address,)
    return address, _payload(given[first + 1])


def _payload(given: object) -> Operand:
    if isinstance(given, Indirect) and given.pointer.file is File.SCALAR and not given.modifier:
        return given
    if isinstance(given, Register) and given.region is None and not given.modifier:
        if given.sub <= 0 and given.mme == OMITTED:
            return given
    raise _expected("whole registers, such as grf(4) or payload(4, 2)", given)


def _descriptor(given: object) -> Operand:
    if isinstance(given, Register):
        if given.region is None and (not given.modifier or given.modifier.endswith(":")):
            return given
    return _number(given, "a descriptor: an integer, a0(2) or s0(8)")


def _number(given: object, what: str) -> Operand:
    if isinstance(given, Immediate):
        if isinstance(given.value, int):
            return constant(given.value)  # without its type or spelling
    elif isinstance(given, int) or isinstance(given, SupportsIndex):  # noqa: SIM101 (int is faster)
        return constant(given)
    raise _expected(what, given)


# Control


def _branch_sources(operation: Operation, given: tuple[object, ...]) -> tuple[Operand, ...]:
    opcode = operation.opcode
    if opcode is CALL or opcode is CALLA:
        return (_target(given[1]),)
    in_register = opcode is BRC and len(given) > 0 and isinstance(given[0], (Register, Indirect))
    _check_count(operation, given, 1 if in_register else operation.sources, operation.sources)
    if opcode is RET:
        return (_slot(given[0]),)
    return tuple([_target(each) for each in given])


def _target(given: object) -> Operand:
    if isinstance(given, str):
        check_label(given)
        return Label(given)
    if isinstance(given, Label):
        return given
    if isinstance(given, (Register, Indirect)):
        return _slot(given)
    return _number(given, "a label, an offset or a register")


def _slot(given: object) -> Operand:
    if isinstance(given, Indirect) and given.pointer.file is File.ADDRESS and not given.modifier:
        return given
    if not isinstance(given, Register) or given.modifier or given.length != OMITTED:
        raise _expected("a register that holds an address", given)
    if given.sub == OMITTED:  # without a subregister, `acc0` would be read as a label
        return Register(given.bank, given.number, 0, given.type, given.region)
    return given


def _sync_operand(given: object) -> Operand:
    if isinstance(given, Register) and not given.modifier:
        return given
    if isinstance(given, Immediate) and given.type is UNTYPED:
        return given
    return _number(given, "null(), token_set(...), an integer or a register")


def _word(given: object) -> Operand:
    word = integer(given, "a word of an instruction", 0, 0xFFFFFFFF)
    return Immediate(word, UNTYPED, hex(word))
