"""A constant has the bits that Intel's assembler gives it."""

import struct
from random import Random

import pytest

from support import parse

OPERATORS = ["|", "^", "&", "<<", ">>", "+", "-", "*", "/", "%"]
EDGES = [1, 3, 0xFF, 1 << 31, (1 << 32) - 1, (1 << 63) - 1, 1 << 63, (1 << 64) - 2]
FLOATS = """
    0.0 -0.0 1.5 0.1 9.43676e-41 1.4e-45 7e-46 3.4028235e38 3.5e38 65519.0 65520.0 5.96e-8 2.98e-8
    1.00048828125001 0x1.8p1 inf -inf qnan snan qnan(0x0) -qnan(0x1F) snan(0x1) 0x3C00 0b11
    (1.0/3.0) (0.5-0.5) (2.0*0.1+1.0) (1.0/0.0) (-1.0/0.0)
""".split()


def bits(constant):
    return parse(f"mov (1) r1:q {constant}").instructions[0].sources[0].bits()


def assembled_bits(iga64, constants, type):
    size = {"hf": 2, "f": 4}.get(type, 8)
    code = iga64.assemble("xehpc", "".join(f"mov (1) r1:{type} {c}:{type}\n" for c in constants))
    words = [code[start + 8 : start + 16] for start in range(0, len(code), 16)]
    # A constant of 64 bits has its upper half first.
    return [int.from_bytes((word[4:] + word[:4])[:size], "little") for word in words]


@pytest.mark.parametrize(
    ("constant", "expected"),
    [
        ("9.43676e-41:f", 0x1070F),
        ("-0.0:f", 0x80000000),
        ("1e39:f", 0x7F800000),
        ("snan(0x5):f", 0x7F800005),
        ("-qnan(0x1):hf", 0xFE01),
        ("1.00048828125001:hf", 0x3C00),
        ("0.5:df", 0x3FE0000000000000),
        ("-1:w", 0xFFFF),
        ("1.0:bf", None),
    ],
)
def test_bits(constant, expected):
    assert bits(constant) == expected


@pytest.mark.parametrize("type", ["hf", "f", "df"])
def test_floats_agree_with_the_assembler(iga64, type):
    random = Random(1)
    patterns = [random.randrange(1 << random.choice([23, 30])) for _ in range(300)]
    drawn = [f"{struct.unpack('<f', struct.pack('<I', each))[0]:.5e}" for each in patterns]
    drawn += [f"{random.uniform(-1, 1) * 10 ** random.randint(-8, 5):.9e}" for _ in range(300)]
    constants = FLOATS + drawn
    ours = {each: bits(f"{each}:{type}") for each in constants}
    assert ours == dict(zip(constants, assembled_bits(iga64, constants, type), strict=True))


def expression(random, depth):
    if depth == 0:
        return random.choice(["", "", "-", "~"]) + hex(random.choice(EDGES))
    operator, left = random.choice(OPERATORS), expression(random, depth - 1)
    if operator in ("<<", ">>"):
        return f"(({left}){operator}{random.randrange(64)})"
    if operator in ("/", "%"):
        return f"{left}{operator}{random.choice(['3', '-7', '0x8000000000000000'])}"
    right = expression(random, random.randrange(depth))
    return random.choice(["{}", "{}", "({})", "-({})", "~({})"]).format(f"{left}{operator} {right}")


def test_every_operator_agrees_with_the_assembler(iga64):
    random = Random(1)
    constants = [f"({expression(random, 1 + number % 3)})" for number in range(1500)]
    ours = {each: bits(f"{each}:uq") for each in constants}
    assert ours == dict(zip(constants, assembled_bits(iga64, constants, "uq"), strict=True))
