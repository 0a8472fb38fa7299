"""The example generators: their programs lint clean, load, and compute what numpy does."""

import subprocess
import sys
from pathlib import Path

import pytest

import add
import gemm
import iga_deps
import reorder
import softmax
from iga_deps import IgaDepsError
from iga_deps.api.building import link

PLATFORMS = ["xehpg", "mtl", "xehpc", "xe2", "xe3", "xe3p"]
EXAMPLES = [add, softmax, gemm, reorder]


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
    programs = [results[0].zebin, link(*results)]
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
