"""Turns what a builder is given into operands of the kinds that `text.grammar` asks for.

What passes here prints as text that parses back to the same instruction.
"""

import re
from typing import Final, SupportsIndex

from mypy_extensions import i64

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.arguments import check_label, integer, shown
from iga_deps.frontend.buffers import RegBuffer
from iga_deps.frontend.operands import constant
from iga_deps.frontend.regions import DESTINATION, LAST_OF_THREE, SOURCE, TERNARY, fitted
from iga_deps.frontend.sharing import shared_register
from iga_deps.isa.opcodes import INLINE, Form, Operation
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
from iga_deps.isa.types import UD, UNTYPED
from iga_deps.text.grammar import (
    ADDRESS,
    DESCRIPTOR,
    INLINE_OPERATION,
    NONE,
    PAYLOAD,
    SLOT,
    TOKENS,
    TYPED,
    TYPED_OR_LABEL,
    WORD,
    Signature,
    finished_sources,
    signature_of,
)
from iga_deps.text.mnemonics import operation_named

_OPERATIONS: Final[dict[str, Operation]] = {}  # Compiled code calls an lru_cache slowly.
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
        return INLINE_OPERATION
    # The scanner would stop at a `;` and skip a comment; neither belongs in a mnemonic.
    if not re.fullmatch(r"[\w.()&|^~]{1,200}", mnemonic, re.ASCII):
        raise IgaDepsError(f"{shown(mnemonic)} is no mnemonic; write one like add or math.inv")
    return operation_named(mnemonic)


def is_arithmetic(operation: Operation) -> bool:
    return signature_of(operation).destination == TYPED


def destination_of(operation: Operation, given: tuple[object, ...], size: i64) -> Operand | None:
    """Check the number of operands, and give the first if it is a destination."""
    signature = _signature(operation, given)
    first: i64 = 0 if signature.destination == NONE else 1
    _check_count(operation, given, first + signature.least, first + signature.most)
    if signature.destination == TYPED:
        return _typed(operation, given[0], DESTINATION, size)
    return _untyped(signature.destination, given[0]) if first else None


def sources_of(operation: Operation, given: tuple[object, ...], size: i64) -> tuple[Operand, ...]:
    """The operands after the destination. Call `destination_of` first, which counts them."""
    signature = _signature(operation, given)
    if signature.destination == TYPED:
        return _typed_sources(operation, signature, given, size)
    rest = given if signature.destination == NONE else given[1:]
    sources = [_untyped(signature.sources[position], each) for position, each in enumerate(rest)]
    return finished_sources(operation, tuple(sources))


def _signature(operation: Operation, given: tuple[object, ...]) -> Signature:
    signature = signature_of(operation)
    first: i64 = 0 if signature.destination == NONE else 1
    if signature.destination == TYPED or len(given) <= first:
        return signature
    return signature_of(operation, given[first])


def _untyped(kind: i64, given: object) -> Operand:
    if kind == PAYLOAD:
        return _payload(given)
    if kind == DESCRIPTOR:
        return _descriptor(given)
    if kind == ADDRESS:
        return _address(given)
    if kind == SLOT:
        return _slot(given)
    if kind == TOKENS:
        return _sync_operand(given)
    return _word(given) if kind == WORD else _target(given)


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
    operation: Operation, signature: Signature, given: tuple[object, ...], size: i64
) -> tuple[Operand, ...]:
    if signature.sources[0] == TYPED_OR_LABEL and isinstance(given[1], Label):
        return (Label(given[1].name, UD),)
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
    if isinstance(given, RegBuffer):
        return _direct(operation, given.reg(), position, size)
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
    bank, number, sub = register.bank, register.number, register.sub
    return shared_register(bank, number, sub, register.type, region, register.limit)


def _check_modifier(operand: Operand, modifier: str, position: i64) -> None:
    if position == DESTINATION:
        if modifier and modifier != "(sat)":
            raise IgaDepsError(f"`{operand}`: the only modifier of a destination is (sat)")
    elif modifier and modifier not in _SOURCE_MODIFIERS:
        raise IgaDepsError(f"`{operand}`: the modifiers of a source are -, ~ and (abs)")


# Messages


def _address(given: object) -> Operand:
    if not isinstance(given, Address):
        raise _expected("an address, such as address(payload(4, 2))", given)
    return given


def _payload(given: object) -> Operand:
    if isinstance(given, RegBuffer):
        return given.payload(0, len(given))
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
    if given.sub == OMITTED and given.file is not File.NULL:
        # Without a subregister, `acc0` would look like a label.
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
