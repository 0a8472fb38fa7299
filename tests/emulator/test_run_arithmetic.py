"""What single instructions compute. The sources are r2, r4 and r6, and the result is r10."""

import math
import re
from fractions import Fraction

import numpy as np
import pytest

import iga_deps
from emulator.running import KEEP_DENORMALS, dwords, executed
from iga_deps.emulator.alu.meanings import MEANINGS
from iga_deps.isa.opcodes import MATH_BINARY, MATH_UNARY, OPCODES, Form

DTYPES = {"b": "i1", "ub": "u1", "w": "i2", "uw": "u2", "d": "i4", "ud": "u4", "q": "i8"}
DTYPES |= {"uq": "u8", "hf": "f2", "f": "f4", "df": "f8", "bf": "u2", "bf8": "u1", "hf8": "u1"}
NAN, INF = math.nan, math.inf
NEAREST, UP, DOWN, TOWARD_ZERO = range(4)

CASES = [
    ("mov (1) r10:d r2:b", [-3], -3),
    ("mov (1) r10:q r2:ud", [0xFFFFFFFF], 0xFFFFFFFF),
    ("mov (1) r10:q -(abs)r2:d", [-(2**31)], -(2**31)),
    ("mov (1) (sat)r10:ub r2:d", [-5], 0),
    ("mov (1) (sat)r10:d r2:uq", [2**63], 2**31 - 1),
    ("mov (1) r10:d r2:f", [-2.9], -2),
    ("mov (1) r10:d r2:f", [3e9], 2**31 - 1),
    ("mov (1) r10:ud r2:f", [NAN], 0),
    ("mov (1) r10:uq r2:df", [2.0**64], 2**64 - 1),
    ("mov (1) r10:f r2:uq", [2**63 + 2**39 + 1], 2.0**63 + 2.0**40),  # rounded only once
    ("mov (1) r10:bf r2:f", [1 + 3 * 2**-8], 0x3F82),
    ("mov (1) r10:f r2:bf", [0xC020], -2.5),
    ("mov (1) r10:bf8 r2:hf", [1.75], 0x3F),
    ("mov (1) r10:hf8 r2:hf", [-448], 0xFE),
    ("mov (1) r10:hf r2:hf8", [0x01], 2**-9),
    ("mov (1) (sat)r10:f r2:f", [NAN], 0),
    ("add (1) r10:d r2:d r4:d", [2**31 - 1, 1], -(2**31)),
    ("add (1) (sat)r10:ud r2:ud -r4:ud", [1, 2], 0),
    ("add (1) (sat)r10:q r2:q r4:q", [2**63 - 1, 5], 2**63 - 1),
    ("add3 (1) r10:d r2:d -r4:w r6:d", [10, 3, 100], 107),
    ("avg (1) r10:ud r2:ud r4:ud", [0xFFFFFFFF, 0xFFFFFFFE], 0xFFFFFFFF),
    ("mul (1) r10:q r2:d r4:ud", [-2, 0x80000000], -(2**32)),
    ("mul (1) (sat)r10:ud r2:ud r4:ud", [0xFFFFFFFF, 0xFFFFFFFF], 0xFFFFFFFF),
    ("mad (1) r10:d r2:d r4:d r6:w", [1, 5, -3], -14),
    ("mad (1) r10:f r2:f r4:f r6:f", [-1, 1 + 2**-13, 1 - 2**-13], -(2**-26)),  # fused
    ("dp4a (1) r10:d r2:d r4:ud r6:d", [1, 0xFF000002, -0xFFFFFD], 1 + 2 * 3 - 255),
    ("and (1) r10:ud ~r2:ud r4:ud", [0b0110, 0b0011], 0b0001),
    ("bfn.0xCA (1) r10:ud r2:ud r4:ud r6:ud", [0x1234, 0xABCD, 0xFF00], 0xAB34),
    ("bfn.(~s0&~s1) (1) r10:uw r2:uw r4:uw r6:uw", [0x0F00, 0x00FF, 1], 0xF000),
    ("shl (1) r10:d r2:d r4:d", [1, 33], 2),
    ("shl (1) r10:q r2:d r4:d", [-1, 33], -(2**33)),
    ("shr (1) r10:d r2:d r4:d", [-1, 28], 15),
    ("asr (1) r10:d r2:d r4:ud", [-16, 2], -4),
    ("rol (1) r10:uw r2:uw r4:uw", [0x8001, 17], 3),
    ("ror (1) r10:ud r2:ud r4:ud", [3, 1], 0x80000001),
    ("lzd (1) r10:ud r2:ud", [0], 32),
    ("fbh (1) r10:ud r2:d", [-5], 29),
    ("fbh (1) r10:ud r2:d", [-1], 0xFFFFFFFF),
    ("fbl (1) r10:ud r2:ud", [0x50], 4),
    ("cbit (1) r10:ud r2:ud", [0xF0F1], 9),
    ("bfrev (1) r10:ud r2:ud", [0x6], 0x60000000),
    ("bfe (1) r10:d r2:d r4:d r6:d", [4, 8, 0xF00], -1),
    ("bfi1 (1) r10:ud r2:ud r4:ud", [4, 8], 0xF00),
    ("bfi2 (1) r10:ud r2:ud r4:ud r6:ud", [0xF00, 0x15, 0xFFFF], 0xF5FF),
    ("cmp (1) (lt)f0.0 r10:d r2:d r4:ud", [-1, 0], -1),
    ("cmp (1) (ne)f0.0 r10:d r2:f r4:f", [NAN, NAN], -1),
    ("cmp (1) (un)f0.0 r10:d r2:f r4:f", [1, 2], 0),
    ("cmpn (1) (lt)f0.0 r10:d r2:f r4:f", [1, NAN], -1),
    ("sel (1) (lt)f0.0 r10:f r2:f r4:f", [NAN, 2], 2),
    ("sel (1) (lt)f0.0 r10:f r2:f r4:f", [0.0, -0.0], -0.0),
    ("sel (1) (ge)f0.0 r10:ud r2:ud r4:ud", [1, 0x80000000], 0x80000000),
    ("csel (1) (gt)f0.0 r10:f r2:f r4:f r6:f", [1, 2, -3], 2),
    ("rnde (1) r10:f r2:f", [2.5], 2),
    ("rndd (1) r10:f r2:f", [-0.5], -1),
    ("rndu (1) r10:f r2:f", [-0.5], -0.0),
    ("frc (1) r10:f r2:f", [-1e-20], 1 - 2**-24),
    ("srnd (1) r10:hf r2:f r4:uw", [1 + 2**-11, 0x0FFF], 1),
    ("srnd (1) r10:hf r2:f r4:uw", [1 + 2**-11, 0x1000], 1 + 2**-10),
    ("math.exp (1) r10:f r2:f", [3], 8),
    ("math.log (1) r10:f r2:f", [0], -INF),
    ("math.rsqt (1) r10:hf r2:hf", [4], 0.5),
    ("math.iqot (1) r10:d r2:d r4:d", [-7, 2], -3),
    ("math.irem (1) r10:d r2:d r4:d", [-7, 2], -1),
]


def result_of(line, sources, mode=KEEP_DENORMALS):
    """Each source is a list, with a value for each thread."""
    result, *types = re.findall(r"r\d+:(\w+)", line)
    registers = {"cr0": np.uint32(mode)}
    for name, values, type in zip(("r2", "r4", "r6"), sources, types, strict=False):
        registers[name] = np.array(values, DTYPES[type])[:, None]
    return executed(line, registers, threads=len(sources[0])).read("r10", DTYPES[result]).ravel()


@pytest.mark.parametrize(("line", "sources", "expected"), CASES)
def test_an_instruction(line, sources, expected):
    found = result_of(line, [[each] for each in sources])
    assert found.tobytes() == np.array([expected], found.dtype).tobytes(), found


def test_every_opcode_has_a_meaning_or_is_refused_by_name():
    names = {name for name, opcode in OPCODES.items() if opcode.form is Form.ALU}
    names |= {f"math.{function}" for function in MATH_UNARY + MATH_BINARY}
    assert names - set(MEANINGS) == {"dnscl", "lfsr", "shfl"}
    with pytest.raises(iga_deps.IgaDepsError, match=r"<text>:1:1: .*`lfsr.b32` is not emulated"):
        executed("lfsr.b32 (16) r2:ud r4:ud r6:ud", platform="xe3p")


def exactly_rounded(value, dtype, mode):
    """A fraction as a float, worked out with Python's integers."""
    limits, magnitude = np.finfo(dtype), abs(value)
    exponent = magnitude.numerator.bit_length() - magnitude.denominator.bit_length()
    exponent -= magnitude < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, limits.minexp) - limits.nmant)
    rounded = [round, math.ceil, math.floor, math.trunc][mode](value / unit) * unit
    if abs(rounded) > Fraction(float(limits.max)):
        is_away = mode in (NEAREST, UP if value > 0 else DOWN)
        rounded = INF if is_away else float(limits.max)
    return math.copysign(abs(rounded), -1 if value < 0 else 1)


def hard_floats(dtype, random, count):
    """Few bits are set, so that ties are common. Exponents reach both ends of the range."""
    limits = np.finfo(dtype)
    places = random.integers(1, limits.nmant + 1, (2, count))
    fractions = (1 + 2.0 ** -places[0] + 2.0 ** -places[1]) / 2 * random.choice([-1, 1], count)
    centres = random.choice([0, 0, limits.minexp, limits.minexp // 2, limits.maxexp // 2], count)
    exponents = np.minimum(centres + random.integers(-12, 13, count), limits.maxexp - 1)
    return np.ldexp(fractions, exponents).astype(dtype)


@pytest.mark.parametrize("mode", [NEAREST, UP, DOWN, TOWARD_ZERO])
@pytest.mark.parametrize("type", ["hf", "f", "df"])
@pytest.mark.parametrize("name", ["add", "mul", "mad"])
def test_floats_are_rounded_once(name, type, mode, count=400):
    random, dtype = np.random.default_rng(mode), DTYPES[type]
    sources = [hard_floats(dtype, random, count) for _ in range(3 if name == "mad" else 2)]
    operands = " ".join(f"r{number}:{type}" for number in (10, 2, 4, 6)[: len(sources) + 1])
    found = result_of(f"{name} (1) {operands}", sources, KEEP_DENORMALS | mode << 4)
    exact = {"add": lambda a, b: a + b, "mul": lambda a, b: a * b, "mad": lambda a, b, c: a + b * c}
    for result, *values in zip(found.tolist(), *(each.tolist() for each in sources), strict=True):
        assert result == exactly_rounded(exact[name](*map(Fraction, values)), dtype, mode), values


@pytest.mark.parametrize("mode", [NEAREST, UP, DOWN, TOWARD_ZERO])
@pytest.mark.parametrize("line", ["r10:f r2:q", "r10:df r2:q", "r10:hf r2:d", "r10:f r2:df"])
def test_so_are_conversions(line, mode):
    random = np.random.default_rng(mode)
    values = hard_floats("f8", random, 300)
    if not line.endswith("df"):
        bits = random.integers(0, 62 if line.endswith("q") else 18, (3, 300))
        values = (1 << bits).sum(axis=0) * random.choice([-1, 1], 300)
    found = result_of(f"mov (1) {line}", [values], KEEP_DENORMALS | mode << 4)
    expected = [exactly_rounded(Fraction(each), found.dtype, mode) for each in values.tolist()]
    assert found.tolist() == expected


def test_denormals_are_flushed_unless_cr0_keeps_them():
    assert result_of("mul (1) r10:f r2:f r4:f", [[2.0**-126], [0.5]], mode=0) == 0
    assert result_of("mul (1) r10:f r2:f r4:f", [[2.0**-127], [4]], mode=0) == 0
    assert result_of("mul (1) r10:f r2:f r4:f", [[2.0**-127], [4]]) == 2.0**-125
    assert result_of("mov (1) r10:f r2:f", [[2.0**-127]], mode=0) == 2.0**-127


def test_threads_may_differ_in_their_rounding():
    modes = (KEEP_DENORMALS | np.arange(4, dtype=np.uint32) << 4)[:, None]
    run = executed("mov (1) r10:f r2:d", {"cr0": modes, "r2": np.int32(2**24 + 3)}, threads=4)
    assert (run.read("r10", np.float32).ravel() - 2**24).tolist() == [4, 4, 2, 2]


@pytest.mark.parametrize(
    ("dst", "words"), [("r10:uw", [0, 1, 2, 3]), ("r10:ud", [0, 0, 2, 0, 4, 0, 6, 0])]
)
def test_a_vector_lines_up_with_the_words_of_the_destination(dst, words):
    run = executed(f"(W) mov (4) {dst} 0x76543210:uv")
    assert run.read("r10", np.uint16, len(words)).tolist() == words


def test_regions_vectors_and_masks():
    run = executed(
        """
        (W) mov (8) r10:w -1:w
        (W) mov (8) r11:w 0xFEDC3210:v
        (f0.0) mov (4|M4) r10.1<2>:w r11.2<4;2,1>:w
        (W) mov (4) r12:f 0xC0403000:vf
        """,
        {"f0": np.uint16(0b1011_0000)},
        mask=0b1110_0000,
    )
    assert run.read("r10", np.int16, 8).tolist() == [-1, -1, -1, 3, -1, -1, -1, -1]
    assert run.read("r11", np.int16, 8).tolist() == [0, 1, 2, 3, -4, -3, -2, -1]
    assert run.read("r12", np.float32, 4).tolist() == [0, 1, 2, -2]


def test_a_disabled_channel_keeps_its_flag():
    registers = {"f0": np.uint32(0xFFFF_000C), "r2": dwords(1, 0, 1, 0)}
    run = executed("cmp (4) (ne)f0.0 null:d r2:d 0:w", registers, mask=0b0011)
    assert run.read("f0", np.uint32) == 0xFFFF_000D


@pytest.mark.parametrize(
    ("group", "written"), [("any2h", 0x33), ("all2h", 0x03), ("any8h", 0xFF), ("allv", 0x11)]
)
def test_a_predicate_may_judge_groups(group, written):
    registers = {"f0": dwords(0x13, 0x31), "r10": np.zeros(8, np.uint32)}
    run = executed(f"(f0.0.{group}) mov (8) r10:ud 1:ud", registers, platform="xelp")
    assert np.packbits(run.read("r10", np.uint32, 8), bitorder="little") == written


@pytest.mark.parametrize(
    ("platform", "text"),
    [
        ("xe2", "mul (1) acc0:d r2:d r4:uw\nmacl (1) r10:d r2:d r4:d\nmach (1) r11:d r2:d r4:d"),
        (
            "xelp",
            "mul (1) acc0:d r2:d r4:uw\nmach (1) r10:d r2:d r4:d\n"
            "mach (1) r11:d r2:d r4:d {AccWrEn}",
        ),
        ("xe3p", "mullh (1) r10:d r2:d r4:d"),
    ],
)
def test_both_halves_of_a_product(platform, text):
    a, b = -123456789, 987654321
    run = executed(text, {"r2": np.int32(a), "r4": np.int32(b)}, platform=platform)
    assert [run.read("r11", np.int32), run.read("r10", np.uint32)] == list(divmod(a * b, 2**32))


def test_the_carry_goes_to_the_accumulator():
    text = "addc (2) r10:ud r2:ud r4:ud\nmov (2) r11:ud acc0:ud"
    run = executed(text, {"r2": dwords(-1, 1), "r4": dwords(3, 3)})
    assert [run.read(name, np.uint32, 2).tolist() for name in ("r10", "r11")] == [[2, 4], [1, 0]]


def test_each_thread_has_its_own_indirect_addresses():
    run = executed(
        """
        mov (2) r10:uw r[a0.0,2]<1,0>:uw
        mov (1) r[a0.1]<1>:uw 99:uw
        """,
        {"a0": np.array([[128, 132], [134, 128]], np.uint16), "r2": np.arange(6, dtype=np.uint16)},
        threads=2,
    )
    assert run.read("r10", np.uint16, 2).tolist() == [[1, 3], [4, 1]]
    assert run.read("r2", np.uint16, 3).tolist() == [[0, 1, 99], [99, 1, 2]]


def test_dpas_multiplies_matrices():
    random = np.random.default_rng(0)
    a, b = random.integers(-9, 9, (4, 32), np.int8), random.integers(0, 200, (32, 16), np.uint8)
    c = random.integers(-99, 99, (4, 16), np.int32)
    packed_b = b.reshape(8, 4, 16).transpose(0, 2, 1)
    registers = {"r10": c.ravel(), "r20": packed_b.ravel(), "r30": a.ravel()}
    run = executed("dpas.8x4 (16) r10:d r10:d r20:ub r30.0:b", registers)
    assert (run.read("r10", np.int32, 64) == (c + a.astype(int) @ b).ravel()).all()


def test_junk_depends_on_the_seed_and_the_thread():
    first, again, other = (
        executed("nop", threads=2, seed=seed).read("r5", np.uint64) for seed in (0, 0, 1)
    )
    assert (first == again).all() and len({*first.ravel(), *other.ravel()}) == 4
