"""Constant expressions, evaluated as the assembler does.

The operators are those of C. Every integer is a signed 64-bit number, whatever type follows the
expression: `0x8000000000000000` is negative, `>>` keeps the sign, and a result that does not fit
wraps around. Every other number is a double.
"""

import math
from typing import Final, final

from mypy_extensions import i64

from iga_deps.isa.floats import DOUBLE_QUIET_BIT, not_a_number
from iga_deps.text.scanner import (
    CLOSE,
    DOT,
    GREATER,
    LESS,
    MINUS,
    OPEN,
    PLUS,
    TILDE,
    Scanner,
    is_digit,
    is_letter,
    lower_case,
)

MAX_NESTING: Final = 100
_LOWEST: Final = -(1 << 63)
_MODULUS: Final = 1 << 64
_LONGEST_LITERAL: Final = 400
_PRECEDENCE: Final = {
    operator: level + 1
    for level, operators in enumerate(["|", "^", "&", "<< >>", "+ -", "* / %"])
    for operator in operators.split()
}
FLOAT_NAMES: Final[dict[str, int | float]] = {
    "inf": math.inf,
    "nan": not_a_number(False, DOUBLE_QUIET_BIT >> 1),
    "qnan": not_a_number(True, 0),
    "snan": not_a_number(False, 1),
}


@final
class Evaluator:
    def __init__(self, scanner: Scanner, names: dict[str, int | float] = FLOAT_NAMES) -> None:
        self.scanner: Final = scanner
        self.names: Final = names
        self.depth: i64 = 0

    def expression(self) -> int | float:
        # Operators wait on a stack, so that only parentheses cost recursion.
        scanner = self.scanner
        values = [self._term()]
        waiting: list[tuple[str, int]] = []
        while True:
            operator = self._operator()
            level = _PRECEDENCE.get(operator, 0)
            while waiting and _PRECEDENCE[waiting[-1][0]] >= level:
                right = values.pop()
                applied, position = waiting.pop()
                values[-1] = self._apply(applied, values[-1], right, position)
            if not level:
                return values[0]
            waiting.append((operator, scanner.position - len(operator)))
            values.append(self._term())

    def integer(self, whole: bool = True) -> int:
        """An integer expression or, unless `whole`, only its first term."""
        self.scanner.peek()
        start = self.scanner.position
        value = self.expression() if whole else self._term()
        if isinstance(value, float):
            raise self.scanner.error("expected an integer here", start)
        return value

    def _term(self) -> int | float:
        """A literal, a name or an expression in parentheses, with any signs before it."""
        scanner = self.scanner
        byte = scanner.peek()
        if is_digit(byte):
            return self._literal()
        if byte != OPEN and byte != MINUS and byte != TILDE and byte != PLUS:
            return self._named()
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise scanner.error(f"an expression may be nested at most {MAX_NESTING} deep")
        scanner.position += 1
        if byte == OPEN:
            value = self.expression()
            scanner.expect(CLOSE, "to close the expression")
        elif byte == TILDE:
            value = ~self.integer(False)
        else:
            value = self._term()
            if byte == MINUS:
                value = -value if isinstance(value, float) else _wrapped(-value)
        self.depth -= 1
        return value

    def _named(self) -> int | float:
        scanner = self.scanner
        start = scanner.position
        name = scanner.name()
        if name not in self.names:
            scanner.position = start
            raise scanner.unexpected("a register or a constant")
        if name.endswith("nan") and scanner.current() == OPEN:
            return not_a_number(name == "qnan", self.integer(False) % DOUBLE_QUIET_BIT)
        return self.names[name]

    def _operator(self) -> str:
        """Take a binary operator, if one comes next."""
        scanner = self.scanner
        start = scanner.position
        byte = scanner.peek()
        operator = chr(byte)
        if (byte == LESS or byte == GREATER) and scanner.data[scanner.position + 1] == byte:
            operator += operator
        if operator in _PRECEDENCE and not scanner.at_comment():
            scanner.position += len(operator)
            return operator
        scanner.position = start
        return ""

    def _literal(self) -> int | float:
        scanner = self.scanner
        start = scanner.position
        prefix = lower_case(scanner.data[start + 1]) if scanner.current() == ord("0") else 0
        is_hex = prefix == ord("x")
        is_float = self._take_digits(ord("p") if is_hex else ord("e"))
        text = scanner.text(start)
        try:
            if len(text) > _LONGEST_LITERAL:
                raise ValueError
            if is_float:
                return float.fromhex(text) if is_hex else float(text)
            value = int(text, 16 if is_hex else 2 if prefix == ord("b") else 10)
        except (ValueError, OverflowError):
            raise scanner.error(f"`{text[:40]}` is not a number of up to 64 bits", start) from None
        if value >= _MODULUS:
            raise scanner.error("this value needs more than 64 bits", start)
        return _wrapped(value)

    def _take_digits(self, exponent_letter: i64) -> bool:
        """Move to the end of a literal. True if it has a point or an exponent."""
        scanner = self.scanner
        is_float = False
        byte = scanner.current()
        while is_digit(byte) or is_letter(byte) or byte == DOT:
            at_exponent = lower_case(byte) == exponent_letter
            is_float = is_float or at_exponent or byte == DOT
            scanner.position += 1
            byte = scanner.current()
            if at_exponent and (byte == PLUS or byte == MINUS):
                scanner.position += 1
                byte = scanner.current()
        return is_float

    def _apply(self, operator: str, left: int | float, right: int | float, at: i64) -> int | float:
        if isinstance(left, float) or isinstance(right, float):
            if operator not in ("+", "-", "*", "/"):
                raise self.scanner.error(f"`{operator}` needs integers", at)
            return _apply_to_floats(operator, float(left), float(right))
        # C leaves these cases undefined, so the assembler's result would depend on its build.
        if operator in ("<<", ">>") and not 0 <= right < 64:
            raise self.scanner.error(f"a shift is by 0 to 63 bits, not by {right}", at)
        if operator in ("/", "%") and right == 0:
            raise self.scanner.error("this divides by zero", at)
        if operator in ("/", "%") and left == _LOWEST and right == -1:
            raise self.scanner.error("this quotient needs more than 64 bits", at)
        return _wrapped(_apply_to_integers(operator, left, right))


def _wrapped(value: int) -> int:
    """The signed number with the same low 64 bits."""
    return value if value.bit_length() < 64 else (value - _LOWEST) % _MODULUS + _LOWEST


def _apply_to_floats(operator: str, left: float, right: float) -> float:
    if operator in ("+", "-"):
        return left + right if operator == "+" else left - right
    if operator == "*":
        return left * right
    return left / right if right else left * math.copysign(math.inf, right)


def _apply_to_integers(operator: str, left: int, right: int) -> int:
    if operator in ("+", "-"):
        return left + right if operator == "+" else left - right
    if operator == "*":
        return left * right
    if operator in ("/", "%"):  # C rounds towards zero, and Python downwards
        quotient = abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
        return quotient if operator == "/" else left - quotient * right
    if operator in ("<<", ">>"):
        return left << right if operator == "<<" else left >> right
    if operator == "^":
        return left ^ right
    return left & right if operator == "&" else left | right
