"""Constant expressions, with C's operators and 64-bit values."""

from typing import Final, final

from mypy_extensions import i64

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
)

MAX_NESTING: Final = 100
_LOWEST: Final = -(1 << 63)
_LIMIT: Final = 1 << 64
_LONGEST_LITERAL: Final = 400
_PRECEDENCE: Final = {
    operator: level + 1
    for level, operators in enumerate(["|", "^", "&", "<< >>", "+ -", "* / %"])
    for operator in operators.split()
}
FLOAT_NAMES: Final[dict[str, int | float]] = {
    name: float("inf" if name == "inf" else "nan") for name in ("inf", "nan", "qnan", "snan")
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
        values = [self.unary()]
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
            values.append(self.unary())

    def integer(self, whole: bool = True) -> int:
        """An integer expression or, unless `whole`, only its first term."""
        self.scanner.peek()
        start = self.scanner.position
        value = self.expression() if whole else self.unary()
        if isinstance(value, float):
            raise self.scanner.error("expected an integer here", start)
        return value

    def unary(self) -> int | float:
        scanner = self.scanner
        byte = scanner.peek()
        start = scanner.position
        if is_digit(byte):
            return self._checked(self._literal(), start)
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
            value = _wrapped(~self.integer(False))
        else:
            value = self._apply(chr(byte), 0, self.unary(), start)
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
            self.unary()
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
        base: i64 = scanner.data[start + 1] | 32 if scanner.current() == 48 else 0
        is_hex = base == ord("x")
        exponent: i64 = ord("p") if is_hex else ord("e")
        is_float = False
        byte = scanner.current()
        while is_digit(byte) or is_letter(byte) or byte == DOT:
            at_exponent = byte | 32 == exponent
            is_float = is_float or at_exponent or byte == DOT
            scanner.position += 1
            byte = scanner.current()
            if at_exponent and (byte == PLUS or byte == MINUS):
                scanner.position += 1
                byte = scanner.current()
        text = scanner.text(start)
        try:
            if len(text) > _LONGEST_LITERAL:
                return _LIMIT
            if is_float:
                return float.fromhex(text) if is_hex else float(text)
            return int(text, 16 if is_hex else 2 if base == ord("b") else 10)
        except (ValueError, OverflowError):
            raise scanner.error(f"`{text[:40]}` is not a number", start) from None

    def _apply(self, operator: str, left: int | float, right: int | float, at: i64) -> int | float:
        if operator in ("/", "%") and right == 0:
            raise self.scanner.error("this divides by zero", at)
        if isinstance(left, int) and isinstance(right, int):
            if operator in ("<<", ">>") and not 0 <= right < 64:
                raise self.scanner.error(f"a shift is by 0 to 63 bits, not by {right}", at)
            if operator in ("/", "%") and (left % _LIMIT, right % _LIMIT) == (-_LOWEST, _LIMIT - 1):
                raise self.scanner.error("this quotient needs more than 64 bits", at)
            return self._checked(_apply_integers(operator, left, right), at)
        if operator not in ("+", "-", "*", "/"):
            raise self.scanner.error(f"`{operator}` needs integers", at)
        if operator in ("+", "-"):
            return float(left) + (float(right) if operator == "+" else -float(right))
        return float(left) * float(right) if operator == "*" else float(left) / float(right)

    def _checked(self, value: int | float, at: i64) -> int | float:
        if isinstance(value, int) and not _LOWEST <= value < _LIMIT:
            raise self.scanner.error("this value needs more than 64 bits", at)
        return value


def _wrapped(value: int) -> int:
    return value + _LIMIT if value < _LOWEST else value


def _apply_integers(operator: str, left: int, right: int) -> int:
    if operator in ("+", "-"):
        return left + right if operator == "+" else left - right
    if operator == "*":
        return left * right
    if operator in ("/", "%"):
        quotient = abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
        return quotient if operator == "/" else left - quotient * right
    if operator in ("<<", ">>"):
        return left << right if operator == "<<" else left >> right
    if operator == "^":
        return _wrapped(left ^ right)
    return left & right if operator == "&" else left | right
