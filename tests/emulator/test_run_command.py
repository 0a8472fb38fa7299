"""`iga-deps run`, launch files, and the arguments of `iga_deps.run`.

Most tests give the kernel as text too, so that they need no libiga64.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import iga_deps
from emulator.running import bundled_programs, workloads
from iga_deps.cli import run as command

X, Y = np.arange(120, dtype=np.float32), np.ones(120, np.float32)
LAUNCH = {"global": [120], "local": [24], "arg0": np.float32(2), "arg1": X, "arg2": Y}
LAUNCH |= {"arg3": np.int32(120), "out2": 2 * X + Y}
SIZES = ["--global", "120", "--local", "24"]
ARGUMENTS = ["--arg=f32:2", "--arg=x.npy", "--arg=y.npy", "--arg=i32:120"]


@pytest.fixture
def saxpy(cli):
    shutil.copy(workloads() / "bin/xe2/saxpy.zebin", ".")
    shutil.copy(workloads() / "asm/xe2/saxpy.asm", ".")
    np.save("x.npy", X), np.save("y.npy", Y)

    def run(*arguments, **changes):
        launch = {key: each for key, each in (LAUNCH | changes).items() if each is not None}
        np.savez("launch.npz", **launch)
        return cli("run", "saxpy.zebin", "--code=saxpy.asm", *(arguments or ["launch.npz"]))

    return run


def edit(old, new):
    text = Path("saxpy.asm").read_text()
    assert old in text
    Path("saxpy.asm").write_text(text.replace(old, new, 1))


def test_a_recorded_launch_catches_a_changed_kernel(saxpy):
    assert saxpy(*SIZES, *ARGUMENTS, "-o", "good.npz").status == 0
    good = np.load("good.npz")
    assert (good["arg2"] == Y).all() and (good["out2"] == 2 * X + Y).all()
    assert (good["kernel"], good["format"], good["arg3"].shape) == ("saxpy", 1, ())
    assert saxpy("good.npz").out.endswith("no errors, and the results are as expected.\n")
    edit("r19.0<1;0>:f", "-r19.0<1;0>:f")
    status, out, _ = saxpy("good.npz")
    assert status == 1
    assert "argument 2 differs in 120 of 120 elements; the first is [0], which is -1.0" in out
    assert json.loads(saxpy("good.npz", "--format=json").out)["mismatches"][0]["element"] == [0]


def test_a_race_is_reported_in_each_format_of_the_linter(saxpy):
    edit(",$2.dst}", "}")
    status, out, err = saxpy("launch.npz", "-o", "out.npz")
    assert status == 1 and "in thread 0 of group 0, this reads r13-r14" in out
    assert "= help: use {$2.dst}" in out and "not written" in err and not os.path.exists("out.npz")
    (found,) = json.loads(saxpy("launch.npz", "--format=json").out)["kernels"][0]["diagnostics"]
    assert found["rule"] == "read-after-write"
    assert found["thread"] == {"number": 0, "within": 0, "group": [0]}
    assert saxpy("launch.npz", "--format=github").out.startswith("::error file=saxpy.asm,line=")


def test_a_short_buffer_is_named(saxpy):
    status, out, _ = saxpy(arg1=X[:100])
    assert status == 1
    assert "group 4, this reads 4 bytes at offset 400 of argument 1 (`float* x`)" in out
    log = json.loads(saxpy("launch.npz", "--format=sarif", arg1=X[:100]).out)
    assert log["runs"][0]["results"][0]["ruleId"] == "out-of-bounds"


@pytest.mark.parametrize(
    "changes",
    [
        {"global": 120, "local": np.array([24.0]), "kernel": b"saxpy", "format": np.array([1])},
        {"arg1": X.astype(">f4"), "arg2": Y.astype(">f4"), "arg3": np.array(120, ">i4")},
        {"arg1": np.asfortranarray(X.reshape(10, 12)), "local": None},
        {"arg0": None, "bytes0": np.frombuffer(np.float32(2), np.uint8)},
        {"out2": (2 * X + Y) * np.float32(1.001), "rtol": 0.002},
        {"arg2": Y * np.nan, "out2": Y * np.nan},
    ],
)
def test_a_launch_as_numpy_may_save_it(saxpy, changes):
    assert saxpy(**changes)[::2] == (0, "")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"arg0": 2.0}, "argument 0 (`float a`) has to be float32, and float64 is given"),
        ({"arg0": np.int32(2)}, "argument 0 (`float a`) has to be float32, and int32 is given"),
        ({"arg3": np.array([120], np.int32)}, "argument 3 (`int n`) has to be a value"),
        ({"arg1": np.float32(1)}, "argument 1 (`float* x`) has to be a buffer"),
        ({"arg1": None, "local1": 64}, "and local memory is given"),
        ({"arg0": None, "bytes0": np.zeros(3, np.uint8)}, "has 4 bytes, and the value given has 3"),
        ({"arg3": None}, "argument 3 (`int n`) is missing; the kernel takes 4 arguments"),
        ({"arg1": None}, "argument 1 is missing"),
        ({"arg4": X}, "argument 4 is one too many"),
        ({"bytes3": X}, "argument 3 is given twice"),
        ({"arg1": np.array([{}])}, "`arg1` holds Python objects"),
        ({"out2": X.astype(float)}, "`out2` is float64 of shape (120,), but argument 2 is float32"),
        ({"out3": X}, "argument 3, which is no buffer"),
        ({"out_2": X}, "no key `out_2`"),
        ({"global": None}, "lacks the key `global`"),
        ({"global": [0]}, "whole numbers above 0"),
        ({"global": [1 << 31, 1 << 31], "local": [1, 1]}, "has more than"),
        ({"local": [7]}, "the local size [7] does not divide the global size [120]"),
        ({"local": [24, 1]}, "differ in length"),
        ({"format": 2}, "it has format 2"),
        ({"kernel": "saxby"}, "did you mean `saxpy`?"),
    ],
)
def test_a_launch_that_does_not_fit(saxpy, changes, words):
    status, out, err = saxpy(**changes)
    assert (status, out) == (2, "") and words in err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["x.npy"], "this is one array"),
        (["saxpy.asm"], "not a whole file as `numpy.save`"),
        (["missing.npz"], "No such file"),
        (["launch.npz", "--arg=i32:1"], "--arg cannot be given too"),
        (["--local=4"], "name a launch file"),
        ([*SIZES, "--arg=2.5"], "--arg 2.5: expected"),
        ([*SIZES, "--arg=u8:300"], "does not fit the type uint8"),
        ([*SIZES, "--arg=f16:70000"], "does not fit the type float16"),
        ([*SIZES, *ARGUMENTS, "-o", "x.npy"], "would replace x.npy"),
    ],
)
def test_a_bad_command(saxpy, arguments, words):
    status, _, err = saxpy(*arguments)
    assert status == 2 and words in err


def test_an_array_without_a_type_earns_a_warning(saxpy):
    assert "argument 1 (`float* x`) is an array of float64" in saxpy(arg1=np.arange(120.0)).err


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"simd_size:       32", b"simd_size:       []"), (b"x:       3", b"x:      -3")],
)
def test_a_damaged_description_is_refused(saxpy, old, new):
    program = Path("saxpy.zebin")
    program.write_bytes(program.read_bytes().replace(old, new))
    status, _, err = saxpy()
    assert status == 2 and "`.ze_info` does not describe the kernel" in err


def test_a_thread_has_to_end(saxpy):
    edit("{EOT,", "{")
    edit("send.gtwy", "// send.gtwy")
    edit("(W)     //", "//")
    assert "runs on past the end of the code [stray-thread]" in saxpy().out


def test_a_terminal_shows_progress(saxpy, monkeypatch):
    monkeypatch.setattr(command, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(command, "is_terminal", lambda stream: True)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "5 of 5 threads" in saxpy().err


def run_saxpy(*arguments):
    (code,) = iga_deps.load(workloads() / "asm/xe2/saxpy.asm")
    return iga_deps.run(bundled_programs("xe2/saxpy")[0], 120, None, *arguments, code=code)


def test_arrays_change_in_place():
    y = np.ones(240, np.float32)
    run_saxpy(2, X, y[::2], 120)
    assert (y[::2] == 2 * X + 1).all() and (y[1::2] == 1).all()
    x = X.copy()
    run_saxpy(2.0, x, x, np.uint32(120))
    assert (x == 3 * X).all()


def test_arrays_that_cannot_be_buffers():
    y = np.ones(121, np.float32)
    with pytest.raises(iga_deps.IgaDepsError, match=r"argument 2 .* overlaps argument 1"):
        run_saxpy(2, y[1:], y[:-1], 120)
    with pytest.raises(iga_deps.IgaDepsError, match=r"writes argument 2 .* read-only"):
        run_saxpy(2, X, np.broadcast_to(y, y.shape), 120)
    with pytest.raises(iga_deps.IgaDepsError, match=r"argument 3 .* cannot hold"):
        run_saxpy(2, X, y, 1 << 40)
    with pytest.raises(iga_deps.IgaDepsError, match=r"argument 0 .* cannot hold"):
        run_saxpy(1e99, X, y, 120)


@pytest.mark.parametrize("device", ["tgllp", "dg2", "bmg"])
def test_a_kernel_that_needs_no_local_ids(ocloc, device):
    source = "kernel void k(global int *o, int n) { o[get_group_id(0)] = n + get_num_groups(0); }"
    out = np.zeros(3, np.int32)
    iga_deps.run(ocloc.compile(source, device), 3, 1, out, 40)
    assert out.tolist() == [43, 43, 43]


def test_code_without_instructions_is_refused(saxpy):
    Path("saxpy.asm").write_text("")
    status, _, err = saxpy()
    assert status == 2 and "this has no instructions" in err


def test_a_program_of_several_kernels_and_one_with_an_image(cli, ocloc):
    source = """
        kernel void fill(global int *o) { o[get_global_id(0)] = 7; }
        kernel void fetch(read_only image2d_t image, global float4 *o)
        { *o = read_imagef(image, (int2)(0, 0)); }
        """
    program = ocloc.compile(source, "bmg")
    status, _, err = cli("run", program, "--global=8", "--arg=i32[8]")
    assert status == 2 and "choose with --kernel" in err
    assert cli("run", program, "--global=8", "--arg=i32[8]", "--kernel=fill").status == 0
    status, _, err = cli("run", program, "--global=8", "--kernel=fetch")
    assert status == 2 and "send.smpl" in err and "samplers and images are not emulated" in err
