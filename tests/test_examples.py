"""The example generators: their kernels lint clean, assemble, and compute the right thing."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gemm
import iga_deps
import reorder
import schedule
from iga_deps import IgaDepsError
from iga_deps.isa.operands import Immediate

EXAMPLES = Path(__file__).parent.parent / "examples"

NUMPY = {"ub": "u1", "b": "i1", "uw": "u2", "w": "i2", "ud": "u4", "d": "i4", "hf": "f2", "f": "f4"}
NUMPY |= {"u8": "u1", "s8": "i1", "s32": "i4", "f16": "f2", "f32": "f4", "tf32": "f4"}
ARITHMETIC = {
    "mov": np.copy,
    "add": np.add,
    "mul": np.multiply,
    "shl": np.left_shift,
    "rnde": np.rint,
}
GROUP = 1  # the work group that is run, so that its tile is not at offset 0


def encoded(values, type):
    """Bytes. Every value that a test makes bf16 of is exact in it."""
    if type in ("bf", "bf16"):
        return (values.astype("f4").ravel().view("u4") >> 16).astype("u2").view("u1")
    return values.astype(NUMPY[type]).ravel().view("u1")


def decoded(data, type):
    if type == "bf":
        return (data.view("u2").astype("u4") << 16).view("f4").astype(float)
    values = data.view(NUMPY[type])
    return values.astype(float if values.dtype.kind == "f" else int)


class Thread:
    """Runs the few instructions that the examples use, byte for byte."""

    def __init__(self, kernel, surfaces):
        self.kernel, self.surfaces, self.grf = kernel, surfaces, kernel.target.grf_bytes
        self.file = np.full(kernel.target.grfs * self.grf, 0xAB, "u1")
        self.file[4:8] = GROUP, 0, 0, 0
        self.flag = False

    def run(self):
        index = 0
        while "EOT" not in (each := self.kernel.instructions[index]).options.names:
            name = each.operation.opcode.name
            index += 1
            if name == "jmpi":
                index = self.kernel.labels[each.sources[0].name] if self.flag else index
            else:
                {"send": self.send, "dpas": self.dpas}.get(name, self.compute)(each)

    def addresses(self, operand, channels, written=False):
        size, region = operand.type.bits // 8, operand.layout(channels, written)
        first = operand.number * self.grf + operand.first_bit // 8
        return [first + region.element(i) * size + b for i in range(channels) for b in range(size)]

    def read(self, operand, channels):
        if isinstance(operand, Immediate):
            return np.full(channels, operand.value)
        return decoded(self.file[self.addresses(operand, channels)], operand.type.name)

    def write(self, operand, values):
        if operand.bank.name == "acc":
            return
        if operand.modifier == "(sat)":
            limits = np.iinfo(NUMPY[operand.type.name])
            values = values.clip(limits.min, limits.max)
        self.file[self.addresses(operand, values.size, True)] = encoded(values, operand.type.name)

    def compute(self, each):
        values = ARITHMETIC[each.operation.text](*[self.read(s, each.size) for s in each.sources])
        self.write(each.dst, values)
        if each.condition:
            self.flag = {"gt": values[0] > 0}[each.condition.test]

    def dpas(self, each):
        sums, b, a = each.sources
        lanes, pack = each.size, 32 // a.type.bits
        left = self.read(a, 64 * pack).reshape(8, -1)
        right = self.read(b, 8 * lanes * pack).reshape(8, lanes, pack).transpose(0, 2, 1)
        product = left @ right.reshape(-1, lanes)
        self.write(each.dst, self.read(sums, 8 * lanes) + product.ravel())

    def send(self, each):
        header, data, extended, descriptor = each.sources
        words, bits = self.file[header.number * self.grf :].view("u4"), descriptor.value
        if each.operation.function == "ugm":
            surface, start, size = extended.value >> 24, int(words[0]), 2 << (bits >> 12 & 7)
        else:
            surface, start, size = bits & 0xFF, 16 * int(words[2]), 8 << (bits >> 8 & 7)
        memory = self.surfaces[surface][start : start + size]
        if each.dst.bank.name == "null":
            memory[:] = self.file[data.number * self.grf :][:size]
        else:
            self.file[each.dst.number * self.grf :][:size] = memory


def second_tile(data):
    return np.concatenate([np.zeros_like(data), data])


def run_reorder(kernel, source, size):
    result = np.zeros(2 * size, "u1")
    parameters = encoded(np.array([2, 3] + [0] * 14), "f32")
    Thread(kernel, [second_tile(source), result, parameters]).run()
    return result[size:].tolist()


LAYOUTS = {
    "ab": lambda tile: tile,
    "ba": lambda tile: tile.T,
    "Ab2a": lambda tile: tile.reshape(-1, 2, tile.shape[1]).transpose(0, 2, 1),
    "BA4a8b": lambda tile: tile.reshape(-1, 4, tile.shape[1] // 8, 8).transpose(2, 0, 1, 3),
}


@pytest.mark.parametrize("platform", ["xelp", "xehpc"])
@pytest.mark.parametrize("type", ["u8", "f16", "s32"])
@pytest.mark.parametrize("layouts", ["ab ba", "ba ab", "ab Ab2a", "Ab2a BA4a8b", "ab ab"])
def test_each_element_moves_where_numpy_puts_it(platform, type, layouts):
    tile = np.arange(8 * 24).reshape(8, 24)
    source, expected = (encoded(LAYOUTS[name](tile), type) for name in layouts.split())
    kernel = reorder.build(platform, type, type, *layouts.split(), 8, 24)
    assert run_reorder(kernel, source, expected.size) == expected.tolist()


@pytest.mark.parametrize("src_type", reorder.SIZES)
@pytest.mark.parametrize("dst_type", reorder.SIZES)
def test_a_scaled_transpose_between_any_types(src_type, dst_type):
    tile = np.arange(128).reshape(16, 8) % 100
    scaled = (tile * 2 + 3).clip(0, 127 if dst_type == "s8" else None)
    expected = encoded(scaled.T, dst_type)
    kernel = reorder.build("xehpg", src_type, dst_type, "ab", "ba", 16, 8, True, True)
    assert run_reorder(kernel, encoded(tile, src_type), expected.size) == expected.tolist()


@pytest.mark.parametrize(
    ("platform", "dtype", "depth", "steps"),
    [
        ("xehp", "bf16", 16, 5),
        ("xehpg", "s8", 32, 1),
        ("xehpc", "f16", 16, 6),
        ("xe2", "tf32", 8, 2),
    ],
)
def test_gemm_multiplies(platform, dtype, depth, steps):
    m, n, k, pack = 16, 32, depth * steps, depth // 8
    kernel = gemm.build(platform, dtype, m, n, k)
    lanes, random = kernel.target.grf_bytes // 4, np.random.default_rng(0)
    a, b = random.integers(-4, 5, (m, k)), random.integers(-4, 5, (k, n))
    packed_a = a.reshape(m, steps, depth).transpose(1, 0, 2)
    packed_b = b.reshape(steps, 8, pack, -1, lanes).transpose(0, 3, 1, 4, 2)
    expected = encoded((a @ b).reshape(m, -1, lanes).transpose(1, 0, 2), gemm.TYPES[dtype][1])
    surfaces = [second_tile(encoded(each, dtype)) for each in (packed_a, packed_b)]
    result = np.zeros(2 * expected.size, "u1")
    Thread(kernel, [*surfaces, result]).run()
    assert result[expected.size :].tolist() == expected.tolist()


@pytest.mark.parametrize("platform", ["xehpg", "xehpc", "xe2"])
def test_a_scheduled_reorder_gives_the_same_result_sooner(platform):
    original = reorder.build(platform, "f16", "s8", "ab", "ba", 16, 16, True, True)
    scheduled = schedule.schedule(original)
    source = encoded(np.arange(256) % 60, "f16")
    assert run_reorder(scheduled, source, 256) == run_reorder(original, source, 256)
    before, after = (iga_deps.cost(iga_deps.assign(k).kernel).cycles for k in (original, scheduled))
    assert after < 0.85 * before


def kernels(platform):
    for src_type, dst_type in [("s8", "f16"), ("bf16", "u8"), ("f16", "s32"), ("s32", "f32")]:
        yield reorder.build(platform, src_type, dst_type, "ab", "ba", 8, 8, True, True)
    yield reorder.build(platform, "f16", "f16", "ab", "Ab2a")
    if platform != "xelp":
        yield reorder.build(platform)
        yield gemm.build(platform)
        yield gemm.build(platform, "u8", 8, 16, 128, unroll=4)


@pytest.mark.parametrize(
    "platform", ["xelp", "xehp", "xehpg", "mtl", "xehpc", "xe2", "xe3", "xe3p"]
)
def test_the_output_is_clean_at_the_strict_level(platform):
    for kernel in kernels(platform):
        assigned = iga_deps.assign(kernel).kernel
        assert iga_deps.lint(assigned, strict=True) == []
        assert iga_deps.usage(assigned)["other"].touched == 0


@pytest.mark.parametrize("platform", ["xelp", "xehp", "xehpg", "xehpc", "xe2", "xe3", "xe3p"])
def test_the_output_assembles_without_warnings(platform, iga64):
    for kernel in kernels(platform):
        assert iga64.run(platform, iga_deps.assign(kernel).text, "-a", "-Wall")[1] == ""


@pytest.mark.parametrize(
    ("message", "build"),
    [
        ("xelp has no dpas", lambda: gemm.build("xelp")),
        ("has no tf32", lambda: gemm.build("xehpg", "tf32")),
        ("not implemented for f64", lambda: gemm.build("xehpc", "f64")),
        ("multiple of 16, not 8", lambda: gemm.build("xehpc", n=8)),
        ("too many", lambda: gemm.build("xehpc", m=64, n=64)),
        ("cannot convert to bf16", lambda: reorder.build("xelp")),
        ("no layout", lambda: reorder.build("xe2", dst_layout="abc")),
        ("do not divide", lambda: reorder.build("xe2", dst_layout="Ab3a")),
        ("whole registers", lambda: reorder.build("xe2", rows=3, cols=3)),
    ],
)
def test_what_cannot_be_generated_is_refused(message, build):
    with pytest.raises(IgaDepsError, match=message):
        build()


@pytest.mark.parametrize("example", [gemm, reorder])
def test_each_runs_as_a_script(example):
    environment = os.environ | {"PYTHONPATH": str(Path(iga_deps.__file__).parent.parent)}
    printed = subprocess.check_output([sys.executable, example.__file__, "xe2"], env=environment)
    assert printed == iga_deps.assign(example.build("xe2")).data
