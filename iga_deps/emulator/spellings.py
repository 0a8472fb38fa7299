"""The numbers that an instruction keeps only as text, since the scoreboard never needs them."""

from iga_deps.isa.opcodes import Operation
from iga_deps.kernel.source import Source, encode
from iga_deps.text.expressions import Evaluator
from iga_deps.text.scanner import Scanner

_COLUMNS: dict[str, int | float] = {"s0": 0xAA, "s1": 0xCC, "s2": 0xF0, "zeros": 0, "ones": 0xFF}


def number(text: str) -> int:
    """The value of a constant expression that the parser has accepted."""
    return Evaluator(Scanner(Source(encode(text), "<operand>")), _COLUMNS).integer()


def truth_table(operation: Operation) -> int:
    """That of `bfn.0xCA`, or of `bfn.(s0&~s2|s1&s2)`."""
    return number(operation.text.partition(".")[2]) & 0xFF


def address_offsets(text: str) -> list[int]:
    """Those of `[r4+0x40]`, or the x and y of `[r4+(8,16)]`."""
    text = text.strip().removeprefix("+").strip()
    parts = text[1:-1].split(",") if "," in text else [text or "0"]
    return [number(part) for part in parts]
