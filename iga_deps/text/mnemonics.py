"""Parses mnemonics."""

from functools import lru_cache
from typing import Final

from mypy_extensions import i64

from iga_deps.errors import suggestion
from iga_deps.isa.opcodes import (
    MATH_BINARY,
    MATH_UNARY,
    OPCODES,
    SHARED_FUNCTIONS,
    SYNC_FUNCTIONS,
    Form,
    Opcode,
    Operation,
    Transfer,
)
from iga_deps.kernel.source import Source, encode
from iga_deps.text.expressions import Evaluator
from iga_deps.text.scanner import DOT, Scanner

# The function of a `bfn` is an expression in its sources, each of which stands for a truth table.
_TRUTH_TABLES: Final[dict[str, int | float]] = {
    "s0": 0xAA,
    "s1": 0xCC,
    "s2": 0xF0,
    "zeros": 0,
    "ones": 0xFF,
}
_DPAS_SHAPES: Final = [f"{depth}x{repeat}" for depth in (8, 4, 2, 1) for repeat in range(1, 9)]
_FREE_FORM: Final = ("dnscl", "shfl", "lfsr")  # what follows their dot does not matter here

# The mnemonics of the load/store syntax, each with the number of values that it sends per element.
_TRANSFERS: Final = {
    **{f"load{shape}": 0 for shape in ("", "_quad", "_strided", "_block2d")},
    **{f"store{shape}": 1 for shape in ("", "_quad", "_strided", "_block2d")},
    **{f"store_uncompressed{shape}": 1 for shape in ("", "_quad")},
    **{f"atomic_{name}": 0 for name in ("iinc", "idec", "load")},
    **{f"atomic_{name}": 1 for name in "store iadd isub smin smax umin umax and or xor".split()},
    **{f"atomic_{kind}{name}": 1 for kind in ("f", "bf") for name in ("add", "sub", "min", "max")},
    **{f"atomic_{name}": 2 for name in ("icas", "fcas", "bfcas")},
}
_DATA_BYTES: Final = {
    "d8": 1,
    "d16": 2,
    "d32": 4,
    "d64": 8,
    "d8u32": 4,
    "d16u32": 4,
    "d16u32h": 4,
    "d8c32": 4,
    "d16c32": 4,
}
_VECTORS: Final = ["", "1", "2", "3", "4", "8", "16", "32", "64"]
# iga64 sizes the payload of 16-bit addresses like that of 64-bit ones.
_ADDRESS_BYTES: Final = {"a16": 8, "a32": 4, "a32u": 4, "a32s": 4, "a64": 8}
_CACHE_CONTROLS: Final = "df uc ca st wt wb ri cc".split()


@lru_cache(maxsize=1024)
def operation_named(mnemonic: str) -> Operation:
    scanner = Scanner(Source(encode(mnemonic), "<mnemonic>"))
    operation = parse_operation(scanner)
    if not scanner.at_statement_end():
        raise scanner.unexpected("the end of the mnemonic")
    return operation


def parse_operation(scanner: Scanner) -> Operation:
    scanner.peek()
    start = scanner.position
    name = scanner.name()
    if name in _TRANSFERS:
        return _parse_transfer(scanner, name, start)
    opcode = OPCODES.get(name)
    if opcode is None or name == "atomic":
        if not name:
            raise scanner.unexpected("an instruction")
        help_text = suggestion(name, [*OPCODES, *_TRANSFERS])
        hint = help_text if help_text.endswith("?") else "a label ends in a colon"
        raise scanner.error(f"unknown instruction `{name[:40]}`; {hint}", start)
    function = _parse_function(scanner, opcode)
    if opcode.form is Form.DPAS:
        return Operation(opcode, scanner.text(start), "", int(function[0]), int(function[2]))
    return Operation(opcode, scanner.text(start), function)


def _parse_function(scanner: Scanner, opcode: Opcode) -> str:
    if opcode.form is Form.MATH:
        return _choice(scanner, "math function", MATH_UNARY + MATH_BINARY)
    if opcode.form is Form.SYNC:
        return _choice(scanner, "sync function", SYNC_FUNCTIONS)
    if opcode.form is Form.SEND:
        return _choice(scanner, "shared function", SHARED_FUNCTIONS)
    if opcode.form is Form.DPAS:
        return _choice(scanner, "depth and repeat count", _DPAS_SHAPES)
    if opcode.name == "bfn":
        scanner.expect(DOT, "and a boolean function")
        Evaluator(scanner, _TRUTH_TABLES).integer(False)
    elif opcode.name in ("if", "else", "goto") and scanner.current() == DOT:
        _choice(scanner, "branch control", ["b"])
    elif opcode.name in _FREE_FORM:
        while scanner.accept(DOT):
            scanner.name()
    return ""


def _choice(scanner: Scanner, what: str, known: list[str]) -> str:
    scanner.expect(DOT, f"and a {what}")
    start = scanner.position
    name = scanner.name()
    if name not in known:
        raise scanner.error(f"unknown {what} `{name[:40]}`; {suggestion(name, known)}", start)
    return name


def _parse_transfer(scanner: Scanner, name: str, start: i64) -> Operation:
    """The rest of a mnemonic of the form `op.SFID.DATA[.COMPONENTS].ADDR[.L1.L3]`."""
    function = _choice(scanner, "shared function", SHARED_FUNCTIONS[:4])
    scanner.expect(DOT, "and a data size, such as d32")
    data_at = scanner.position
    data = scanner.name()
    plain = data.rstrip("tv")
    size, _, count = plain.replace("v", "x").partition("x")
    if size not in _DATA_BYTES or count not in _VECTORS:
        raise scanner.error(f"`{data[:40]}` is no data size; write d32, d16u32 or d32x4t", data_at)
    vector = int(count or "1")
    if name.endswith("_quad"):
        scanner.expect(DOT, "and the components, such as xyz")
        components = scanner.name()
        vector = len(components)
        if not components or components != "".join([c for c in "xyzw" if c in components]):
            raise scanner.error("components are some of x, y, z and w, in that order", data_at)
    address = _choice(scanner, "address size", [*_ADDRESS_BYTES])
    while scanner.current() == DOT:
        _choice(scanner, "cache control", _CACHE_CONTROLS)
    shape = name.rpartition("_")[2]
    if shape not in ("block2d", "strided"):
        shape = "transposed" if "t" in data[len(plain) :] else "lanes"
    transfer = Transfer(shape, _DATA_BYTES[size], vector, _ADDRESS_BYTES[address], _TRANSFERS[name])
    opcode = OPCODES[name.partition("_")[0]]
    return Operation(opcode, scanner.text(start), function, 0, 0, transfer)
