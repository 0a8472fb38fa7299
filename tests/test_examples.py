"""The example generators: their programs lint clean, load, and compute what numpy does."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import add
import gemm
import iga_deps
import reorder
import softmax
from iga_deps import IgaDepsError

PLATFORMS = ["xehpg", "mtl", "xehpc", "xe2", "xe3", "xe3p"]
EXAMPLES = [add, softmax, gemm, reorder]


NUMPY = {"u8": "u1", "s8": "i1", "s32": "i4", "f16": "f2", "f32": "f4", "tf32": "f4"}
LAYOUTS = {
    "ab": lambda tile: tile,
    "ba": lambda tile: tile.T,
    "Ab2a": lambda tile: tile.reshape(-1, 2, tile.shape[1]).transpose(0, 2, 1),
    "BA4a8b": lambda tile: tile.reshape(-1, 4, tile.shape[1] // 8, 8).transpose(2, 0, 1, 3),
}


@pytest.fixture
def run(iga64):
    return lambda kernel, *launch: iga_deps.run(iga_deps.assign(kernel).zebin, *launch)


def encoded(values, type):
    """Every value that a test makes bf16 of is exact in it."""
    if type == "bf16":
        return (np.ascontiguousarray(values, "f4").view("u4") >> 16).astype("u2")
    return np.ascontiguousarray(values, NUMPY[type])


@pytest.mark.parametrize("platform", PLATFORMS)
def test_add_adds_below_n(platform, run):
    a, b = np.random.default_rng(0).normal(size=(2, 150)).astype("f4")
    a[0], b[0] = 1e-40, 2e-40  # Denormals are kept.
    c = np.full(192, 7, "f4")
    run(add.build(platform), 192, 64, a, b, c, np.int32(150))
    assert c.tolist() == [*(a + b), *[7] * 42]


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("finish", [iga_deps.assign, iga_deps.schedule])
def test_softmax_matches_numpy(platform, finish, iga64):
    x = np.random.default_rng(0).normal(100, 5, (3, 64)).astype("f4")
    y = np.zeros_like(x)
    iga_deps.run(finish(softmax.build(platform)).zebin, x.size, 64, x, y)
    powers = np.exp(x - x.max(1, keepdims=True))
    np.testing.assert_allclose(y, powers / powers.sum(1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize(
    ("platform", "dtype", "m", "n", "k"),
    [
        *[(platform, "bf16", 32, 16, 256) for platform in PLATFORMS],
        ("xehpg", "s8", 8, 8, 32),
        ("xehpc", "f16", 40, 32, 96),
        ("xe2", "tf32", 16, 32, 16),
        ("xe3p", "s8", 8, 16, 160),
    ],
)
def test_gemm_multiplies(platform, dtype, m, n, k, run):
    random = np.random.default_rng(0)
    a, b = random.integers(-4, 5, (2 * m, k)), random.integers(-4, 5, (3 * n, k))
    c = np.zeros((2 * m, 3 * n), "i4" if dtype == "s8" else "f4")
    kernel = gemm.build(platform, dtype, m, n, k)
    simd = kernel.target.grf_bytes // 4
    run(kernel, (3 * simd, 2), (simd, 1), encoded(a, dtype), encoded(b, dtype), c)
    assert c.tolist() == (a @ b.T).tolist()


def reordered(run, kernel, source, expected, *arguments):
    """The tile is the second of two, so that it does not lie at offset 0."""
    result = np.zeros((2, expected.size), expected.dtype)
    run(kernel, 2, 1, np.stack([np.zeros_like(source), source]), result, *arguments)
    return result[1].tolist()


@pytest.mark.parametrize(("platform", "type"), [("xehpg", "u8"), ("xehpc", "f16"), ("xe3p", "s32")])
@pytest.mark.parametrize("layouts", ["ab ba", "ba ab", "ab Ab2a", "Ab2a BA4a8b", "ab ab"])
def test_each_element_moves_where_numpy_puts_it(platform, type, layouts, run):
    tile = np.arange(8 * 24).reshape(8, 24)
    source, expected = (encoded(LAYOUTS[name](tile), type) for name in layouts.split())
    kernel = reorder.build(platform, type, type, *layouts.split(), 8, 24)
    assert reordered(run, kernel, source, expected) == expected.ravel().tolist()


@pytest.mark.parametrize("src_type", reorder.SIZES)
@pytest.mark.parametrize("dst_type", reorder.SIZES)
def test_a_scaled_transpose_between_any_types(src_type, dst_type, run):
    tile = np.arange(128).reshape(16, 8) % 100
    expected = encoded((tile * 2 + 3).clip(0, 127 if dst_type == "s8" else None).T, dst_type)
    kernel = reorder.build("xehpg", src_type, dst_type, "ab", "ba", 16, 8, True, True)
    found = reordered(run, kernel, encoded(tile, src_type), expected, np.float32(2), np.float32(3))
    assert found == expected.ravel().tolist()


def kernels(platform):
    for example in EXAMPLES:
        yield example.build(platform)
    for src_type, dst_type in [("s8", "f16"), ("bf16", "u8"), ("f16", "s32"), ("s32", "f32")]:
        yield reorder.build(platform, src_type, dst_type, "ab", "ba", 8, 8, True, True)
    yield gemm.build(platform, "u8", 8, 16, 128, unroll=4)


@pytest.mark.parametrize("platform", [*PLATFORMS, "xehpc-early"])
def test_the_output_is_clean_at_the_strict_level(platform):
    for kernel in kernels(platform):
        assigned = iga_deps.assign(kernel).kernel
        assert iga_deps.lint(assigned, strict=True) == []
        assert iga_deps.usage(assigned)["other"].touched <= 1  # the payload of EOT


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_output_assembles_without_warnings(platform, iga64):
    for kernel in kernels(platform):
        assert iga64.run(platform, iga_deps.assign(kernel).text, "-a", "-Wall")[1] == ""


@pytest.mark.parametrize("platform", PLATFORMS)
def test_intels_drivers_load_the_programs(platform, iga64, runtime):
    results = [iga_deps.assign(example.build(platform)) for example in EXAMPLES]
    if platform == "mtl":  # Of that platform, only Arrow Lake has `dpas`.
        del results[EXAMPLES.index(gemm)]
    programs = [results[0].zebin, iga_deps.link(*results)]
    expected = [(1, False, ""), (len(results), False, "")]
    assert runtime.level_zero(platform, *programs) == expected
    assert runtime.opencl(platform, *programs) == expected


@pytest.mark.parametrize(
    ("message", "build"),
    [
        ("from Xe-HPG on", lambda: add.build("xehp")),
        ("xelp has no dpas", lambda: gemm.build("xelp")),
        ("no dpas on :tf32", lambda: gemm.build("xehpg", "tf32")),
        ("not implemented for f64", lambda: gemm.build("xehpc", "f64")),
        ("multiple of 16, not 8", lambda: gemm.build("xehpc", n=8)),
        ("too many", lambda: gemm.build("xehpc", m=64, n=64)),
        ("no layout", lambda: reorder.build("xe2", dst_layout="abc")),
        ("do not divide", lambda: reorder.build("xe2", dst_layout="Ab3a")),
        ("whole registers", lambda: reorder.build("xe2", rows=3, cols=3)),
    ],
)
def test_what_cannot_be_generated_is_refused(message, build):
    with pytest.raises(IgaDepsError, match=message):
        build()


@pytest.mark.parametrize("example", EXAMPLES)
def test_each_runs_as_a_script(example, iga64, tmp_path):
    subprocess.run([sys.executable, example.__file__, "xe2", "-o", tmp_path / "out"], check=True)
    assert (tmp_path / "out").read_bytes() == iga_deps.assign(example.build("xe2")).zebin


def test_add_is_short():
    assert len(Path(add.__file__).read_text().splitlines()) < 40
