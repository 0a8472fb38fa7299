"""Parses what stands around the mnemonic and after the operands."""

from functools import lru_cache
from typing import Final, final

from mypy_extensions import i64

from iga_deps.errors import IgaDepsError, suggestion
from iga_deps.isa.instruction import (
    NO_MASK,
    OPTION_FLAGS,
    PREDICATE_GROUPS,
    Condition,
    Guard,
    Options,
)
from iga_deps.isa.operands import BANKS, OMITTED, Register
from iga_deps.isa.swsb import NO_SWSB, is_annotation
from iga_deps.text.scanner import (
    BAR,
    CLOSE,
    CLOSE_BRACE,
    CLOSE_SQUARE,
    COMMA,
    DOLLAR,
    DOT,
    OPEN,
    OPEN_SQUARE,
    TILDE,
    Scanner,
    is_digit,
)
from iga_deps.text.words import WordCache

# The first nine are today's names, and the others are older ones that the assembler still reads.
CONDITIONS: Final = "eq ne gt ge lt le ov un eo e z nz g l o u".split()

_GUARDS: Final = WordCache(9)
_CONDITIONS: Final = WordCache(9)
_OPTIONS: Final = WordCache(13)
_CHANNELS: Final = WordCache(9)


@final
class _Channels:
    def __init__(self, size: i64, offset: i64) -> None:
        self.size: Final = size
        self.offset: Final = offset


def parse_guard(scanner: Scanner) -> Guard:
    """The cursor is at the opening parenthesis."""
    start = scanner.position
    known = _GUARDS.take(scanner)
    if isinstance(known, Guard):
        return known
    scanner.position += 1
    no_mask = scanner.accept(ord("W"))
    guard = NO_MASK
    if not no_mask or scanner.accept(ord("&")):
        inverted = scanner.accept(TILDE)
        flag = _parse_flag(scanner)
        group = scanner.name() if scanner.accept(DOT) else ""
        if group not in PREDICATE_GROUPS:
            help_text = suggestion(group, PREDICATE_GROUPS[1:])
            raise scanner.error(f"unknown predicate group `{group[:40]}`; {help_text}", start)
        guard = Guard(no_mask, flag, inverted, group)
    scanner.expect(CLOSE, "to close the predicate")
    _GUARDS.put(scanner, start, guard)
    return guard


def _parse_flag(scanner: Scanner) -> Register:
    if not scanner.accept(ord("f")):
        raise scanner.unexpected("a flag, such as f0.0")
    number = scanner.number("the number of a flag")
    sub: i64 = OMITTED
    if scanner.current() == DOT and is_digit(scanner.data[scanner.position + 1]):
        scanner.position += 1
        sub = scanner.number("a subregister")
    return Register(BANKS["f"], number, sub)


def parse_channels(scanner: Scanner) -> tuple[i64, i64]:
    """The execution size and the channel offset. If none come next, the size is `OMITTED`."""
    before = scanner.position
    scanner.peek()
    start = scanner.position
    known = _CHANNELS.take(scanner)
    if isinstance(known, _Channels):
        return known.size, known.offset
    if not scanner.accept(OPEN) or not is_digit(scanner.peek()):
        scanner.position = before
        return OMITTED, 0
    size = scanner.number("an execution size")
    offset: i64 = 0
    if scanner.accept(BAR):
        scanner.expect(ord("M"), "and a channel offset")
        offset = scanner.number("a channel offset")
    scanner.expect(CLOSE, "after the execution size")
    _CHANNELS.put(scanner, start, _Channels(size, offset))
    return size, offset


def parse_condition(scanner: Scanner) -> Condition | None:
    byte = scanner.peek()
    if byte != OPEN and byte != OPEN_SQUARE:
        return None
    start = scanner.position
    known = _CONDITIONS.take(scanner)
    if isinstance(known, Condition):
        return known
    bracketed = scanner.accept(OPEN_SQUARE)
    test = scanner.letters() if scanner.accept(OPEN) else ""
    if test == "sat" and not bracketed:
        scanner.position = start
        return None
    if test not in CONDITIONS:
        raise scanner.error(f"expected a condition: one of {' '.join(CONDITIONS[:9])}", start)
    scanner.expect(CLOSE, "after the condition")
    condition = Condition(test, _parse_flag(scanner))
    if bracketed:
        scanner.expect(CLOSE_SQUARE, "after the flag")
    _CONDITIONS.put(scanner, start, condition)
    return condition


def parse_options(scanner: Scanner) -> Options:
    """The cursor is at the opening brace."""
    start = scanner.position
    known = _OPTIONS.take(scanner)
    if isinstance(known, Options):
        return known
    names: list[str] = []
    swsb = NO_SWSB
    for item, item_start, _ in option_items(scanner):
        if item in OPTION_FLAGS:
            names.append(item)
        elif is_annotation(item):
            try:
                swsb = swsb.plus(item)
            except IgaDepsError as error:
                raise scanner.error(error.message, item_start) from None
        else:
            help_text = suggestion(item, [*OPTION_FLAGS, "NoAccSBSet"])
            raise scanner.error(f"unknown option `{item[:40]}`; {help_text}", item_start)
    options = Options(_shared(tuple(names)), swsb)
    _OPTIONS.put(scanner, start, options)
    return options


@lru_cache(maxsize=256)
def _shared(names: tuple[str, ...]) -> tuple[str, ...]:
    """The same tuple for equal names, because the rewriter's cache compares them with `is`."""
    return names


def option_items(scanner: Scanner) -> list[tuple[str, int, int]]:
    """Take the braces at the cursor. Gives each item with its start and end."""
    items: list[tuple[str, int, int]] = []
    scanner.position += 1
    while not scanner.accept(CLOSE_BRACE):
        if items and not scanner.accept(COMMA):
            raise scanner.unexpected("`,` or `}`")
        scanner.peek()
        start = scanner.position
        item = scanner.name()
        if scanner.accept(ord("@")):
            item += "@" + scanner.name()
        elif not item and scanner.accept(DOLLAR):
            item = "$" + scanner.name()
            if scanner.accept(DOT):
                item += "." + scanner.name()
        if not item:
            raise scanner.unexpected("an option")
        items.append((item, start, scanner.position))
    return items
