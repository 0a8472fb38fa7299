"""Parses operands. Nothing here depends on the platform or the instruction."""

from typing import Final, cast, final

from mypy_extensions import i64

from iga_deps.errors import IgaDepsError, suggestion
from iga_deps.isa.operands import (
    BANKS,
    NO_MME,
    OMITTED,
    Address,
    Bank,
    File,
    Immediate,
    Indirect,
    Label,
    Operand,
    Region,
    Register,
    per_row,
    rectangular,
    strided,
    ternary,
)
from iga_deps.isa.swsb import MAX_TOKENS
from iga_deps.isa.types import FLOATING, TYPES, UD, UNTYPED, Type
from iga_deps.text.expressions import FLOAT_NAMES, Evaluator
from iga_deps.text.grammar import bank_named
from iga_deps.text.scanner import (
    CLOSE,
    CLOSE_SQUARE,
    COLON,
    COMMA,
    DOLLAR,
    DOT,
    GREATER,
    LESS,
    MINUS,
    OPEN,
    OPEN_SQUARE,
    PLUS,
    SEMICOLON,
    TILDE,
    Scanner,
    is_digit,
    is_letter,
)
from iga_deps.text.words import WordCache

_OPERANDS: Final = WordCache(14)
_BARE_WORDS: Final = WordCache(12)
_ADDRESSES: Final = WordCache(11)
_SUFFIXES: Final = WordCache(11)
_GRFS: Final = BANKS["r"]
_SPACES: Final = ("flat", "bti", "ss", "bss")
_DESCRIPTOR_LIMIT: Final = 1 << 64  # a descriptor is a pattern of bits, and has no sign
_MME_NAMES: Final = [f"mme{number}" for number in range(8)]


@final
class _Suffix:
    """What follows a register's number: a region, then a colon with a length or a type."""

    def __init__(self, region: Region | None, length: i64, type: Type) -> None:
        self.region: Final = region
        self.length: Final = length
        self.type: Final = type


def parse_operand(scanner: Scanner, may_be_label: bool) -> Operand:
    """An operand of arithmetic: a register, or a constant expression with its type."""
    scanner.peek()
    start = scanner.position
    known = _OPERANDS.take(scanner)
    if known is not None:
        return cast(Operand, known)
    if may_be_label and is_letter(scanner.current()):
        name = scanner.name()
        if scanner.at_operands_end() and bank_named(name) is None and name not in FLOAT_NAMES:
            return Label(name, UD)
        scanner.position = start
    operand = _parse_register_operand(scanner)
    if operand is None:
        operand = _parse_immediate(scanner)
    # A type ends an operand, so such a word means the same whatever follows it.
    if operand.type is not UNTYPED:
        _OPERANDS.put(scanner, start, operand)
    return operand


def parse_bare_operand(scanner: Scanner) -> Operand:
    """An operand that needs no type: a payload, a descriptor, or the register of a branch."""
    scanner.peek()
    start = scanner.position
    known = _BARE_WORDS.take(scanner)
    if known is not None:
        # The operand may go on behind a blank, as in `r4 :2`. Then it has to be parsed after all.
        end = scanner.position
        following = scanner.peek()
        scanner.position = start
        if following != COLON and following != DOT and following != LESS:
            scanner.position = end
            return cast(Operand, known)
    operand = _parse_register_operand(scanner)
    if operand is None:
        operand = _parse_descriptor(scanner)
    _BARE_WORDS.put(scanner, start, operand)
    return operand


def parse_target(scanner: Scanner, may_be_register: bool, may_be_last: bool) -> Operand:
    if scanner.at_statement_end():
        raise scanner.unexpected("a branch target")
    start = scanner.position
    if not is_letter(scanner.current()):
        return _parse_register_operand(scanner) or _parse_integer(scanner, may_be_last)
    name = scanner.name()
    bank = bank_named(name)
    is_plain = bank is not None and (bank.file is File.GRF or bank.file is File.NULL)
    if may_be_register and (is_plain or scanner.current() in (DOT, OPEN_SQUARE)):
        scanner.position = start
        return parse_bare_operand(scanner)
    # Most platforms have neither `s0` nor `sp`, so these names are free for labels.
    if name in FLOAT_NAMES or (bank is not None and bank.name not in ("s", "sp")):
        raise scanner.error(f"the assembler does not read `{name}` as a label; rename it", start)
    if scanner.accept(COLON):
        parse_type(scanner)
    return Label(name)


def _parse_integer(scanner: Scanner, may_be_last: bool) -> Immediate:
    """An offset or a mask. A type may follow it, and has no effect."""
    start = scanner.position
    value = Evaluator(scanner).integer()
    if not may_be_last and scanner.at_operands_end():
        # The disassembler prints two targets as `16 -32`, which is no subtraction.
        scanner.position = start
        value = Evaluator(scanner).integer(False)
    if scanner.accept(COLON):
        parse_type(scanner)
    return Immediate(value, UNTYPED, scanner.text(start))


def parse_sync_operand(scanner: Scanner) -> Operand:
    if is_letter(scanner.peek()):
        return parse_bare_operand(scanner)
    start = scanner.position
    if not scanner.accept(OPEN) or (scanner.peek() != DOLLAR and scanner.peek() != CLOSE):
        scanner.position = start
        mask = _parse_integer(scanner, True)
        return Immediate(int(mask.value) % (1 << MAX_TOKENS), UNTYPED, mask.text)
    tokens: i64 = 0
    while not scanner.accept(CLOSE):
        if tokens:
            scanner.expect(COMMA, "between tokens")
        scanner.expect(DOLLAR, "and a token")
        token_at = scanner.position - 1
        token = scanner.number("a token")
        if token >= MAX_TOKENS:
            raise scanner.error(f"no platform has token ${token}; the highest is $31", token_at)
        tokens |= 1 << token
    return Immediate(tokens, UNTYPED, scanner.text(start))


def parse_address(scanner: Scanner) -> Address:
    """`[r4:2]`, with an optional surface before it and an offset inside."""
    scanner.peek()
    start = scanner.position
    known = _ADDRESSES.take(scanner)
    if isinstance(known, Address):
        return known
    space = scanner.letters()
    if space and space not in _SPACES:
        scanner.position = start
        raise scanner.unexpected("an address, such as [r4:2]")
    surface: Operand | None = None
    if space and space != "flat":
        scanner.expect(OPEN_SQUARE, "and a surface")
        if is_letter(scanner.peek()):
            surface = parse_register(scanner)
        else:
            surface = Immediate(Evaluator(scanner).integer())
        scanner.expect(CLOSE_SQUARE, "after the surface")
    scanner.expect(OPEN_SQUARE, "and an address, such as [r4:2]")
    payload = parse_register(scanner)
    if scanner.accept(COLON):
        payload = Register(payload.bank, payload.number, length=scanner.number("a length"))
    offset_at = scanner.position
    _skip_offset(scanner)
    offset = scanner.text(offset_at)
    scanner.expect(CLOSE_SQUARE, "to close the address")
    address = Address(payload, space, surface, offset)
    _ADDRESSES.put(scanner, start, address)
    return address


def _skip_offset(scanner: Scanner) -> None:
    start = scanner.position
    if scanner.accept(PLUS) and scanner.accept(OPEN):
        Evaluator(scanner).integer()
        if scanner.accept(COMMA):  # x and y, for a 2D block
            Evaluator(scanner).integer()
            scanner.expect(CLOSE, "after the offsets")
            return
    scanner.position = start
    if scanner.peek() == PLUS or scanner.peek() == MINUS:
        Evaluator(scanner).integer()


def parse_register(scanner: Scanner) -> Register:
    """A register's name and subregister, and nothing else."""
    bank = _parse_bank(scanner)
    if bank is None:
        raise scanner.unexpected("a register")
    number = _parse_register_number(scanner, bank)
    return Register(
        bank, number, scanner.number("a subregister") if scanner.accept(DOT) else OMITTED
    )


def _at_grf(scanner: Scanner) -> bool:
    """Nearly every register is a GRF, and this finds out without making a string of its name."""
    return scanner.current() == ord("r") and is_digit(scanner.data[scanner.position + 1])


def _parse_bank(scanner: Scanner) -> Bank | None:
    scanner.peek()
    start = scanner.position
    if _at_grf(scanner):
        scanner.position += 1
        return _GRFS
    bank = BANKS.get(scanner.letters())
    if bank is None:
        scanner.position = start
    return bank


def _parse_register_number(scanner: Scanner, bank: Bank) -> i64:
    if is_digit(scanner.current()):
        return scanner.number("a register number")
    if bank.numbered:
        raise scanner.error(f"expected the number of the register after `{bank.name}`")
    return 0


def _parse_modifier(scanner: Scanner) -> str:
    modifier = "-" if scanner.accept(MINUS) else "~" if scanner.accept(TILDE) else ""
    start = scanner.position
    if scanner.accept(OPEN):
        name = scanner.letters()
        if name in ("abs", "sat") and scanner.accept(CLOSE):
            return f"{modifier}({name})"
    scanner.position = start
    return modifier


def _parse_register_operand(scanner: Scanner) -> Operand | None:
    """None, with the cursor unmoved, if no register comes next."""
    start = scanner.position
    modifier = _parse_modifier(scanner)
    bank = _parse_bank(scanner)
    if bank is None:
        scanner.position = start
        return None
    if bank.file is File.GRF and scanner.accept(OPEN_SQUARE):
        return _parse_indirect(scanner, modifier)
    number = _parse_register_number(scanner, bank)
    sub: i64 = OMITTED
    mme: i64 = OMITTED
    if scanner.accept(DOT):
        if is_letter(scanner.peek()):
            mme = _parse_mme(scanner)
        else:
            sub = scanner.number("a subregister")
    suffix = _parse_suffix(scanner)
    return Register(bank, number, sub, suffix.type, suffix.region, modifier, suffix.length, mme)


def _parse_mme(scanner: Scanner) -> i64:
    start = scanner.position
    name = scanner.name()
    if name != "nomme" and name not in _MME_NAMES:
        raise scanner.error("expected a subregister, mme0 to mme7, or nomme", start)
    return NO_MME if name == "nomme" else _MME_NAMES.index(name)


def _parse_indirect(scanner: Scanner, modifier: str) -> Indirect:
    pointer = parse_register(scanner)
    offset = 0
    if scanner.accept(COMMA) or scanner.peek() == PLUS or scanner.peek() == MINUS:
        start = scanner.position
        offset = Evaluator(scanner).integer()
        if abs(offset) > 0xFFFF:
            raise scanner.error("this offset lies outside the register file", start)
    scanner.expect(CLOSE_SQUARE, "to close the indirect operand")
    suffix = _parse_suffix(scanner)
    return Indirect(pointer, offset, suffix.type, suffix.region, modifier, suffix.length)


def _parse_region(scanner: Scanner) -> Region | None:
    if not scanner.accept(LESS):
        return None
    start = scanner.position - 1
    first = scanner.number("a stride")
    second = scanner.number("a width or stride") if scanner.accept(SEMICOLON) else OMITTED
    last = scanner.number("a stride") if scanner.accept(COMMA) else OMITTED
    scanner.expect(GREATER, "to close the region")
    try:
        if second == OMITTED:
            return strided(first) if last == OMITTED else per_row(first, last)
        return ternary(first, second) if last == OMITTED else rectangular(first, second, last)
    except IgaDepsError as error:
        raise scanner.error(error.message, start) from None


def _parse_suffix(scanner: Scanner) -> _Suffix:
    """Suffixes have a cache of their own, since a new register mostly has a known suffix."""
    start = scanner.position
    known = _SUFFIXES.take(scanner)
    if known is not None:
        return cast(_Suffix, known)
    region = _parse_region(scanner)
    if not scanner.accept(COLON):
        return _Suffix(region, OMITTED, UNTYPED)
    if is_digit(scanner.peek()):
        suffix = _Suffix(region, scanner.number("a length"), UNTYPED)
    else:
        suffix = _Suffix(region, OMITTED, parse_type(scanner))
    _SUFFIXES.put(scanner, start, suffix)
    return suffix


def parse_type(scanner: Scanner) -> Type:
    start = scanner.position
    name = scanner.name()
    type = TYPES.get(name)
    if type is None:
        raise scanner.error(f"unknown type `:{name[:40]}`; {suggestion(name, [*TYPES])}", start)
    return type


def _parse_immediate(scanner: Scanner) -> Immediate:
    start = scanner.position
    value = Evaluator(scanner).expression()
    text = scanner.text(start)
    type = parse_type(scanner) if scanner.accept(COLON) else UNTYPED
    if type.traits & FLOATING:
        if text.lstrip("-").isdigit() and value:
            raise scanner.error(
                f"`{text}{type}` is ambiguous; write {text}.0, or bits in hex", start
            )
    elif isinstance(value, float) and type is not UNTYPED:
        raise scanner.error(f"`{text}` is not an integer, so it cannot be {type}", start)
    return Immediate(value, type, text)


def _parse_descriptor(scanner: Scanner) -> Operand:
    start = scanner.position
    value = Evaluator(scanner).integer(False) % _DESCRIPTOR_LIMIT
    text = scanner.text(start)
    if not scanner.accept(COLON):
        return Immediate(value, UNTYPED, text)
    if scanner.data.startswith(b"a0", scanner.position):  # `0x100:a0.2` has an offset too
        register = parse_register(scanner)
        return register.replace(UNTYPED, None, f"{text}:")
    parse_type(scanner)
    return Immediate(value, UNTYPED, scanner.text(start))
