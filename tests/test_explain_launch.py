"""`explain` along the path that a run really takes."""

import json

import numpy as np
import pytest

import iga_deps
from support import parse, write

# It runs as many trips as r2 says, and takes the short arm unless r3 is set.
COUNTED = """\
top:
(W) cmp (1) (eq)f1.0 null:d r3.0:d 0:w
(W&f1.0) jmpi short
(W) math.inv (8) r10:f r10:f
(W) math.inv (8) r10:f r10:f
short:
(W) add (1) r2.0:d r2.0:d -1:w
(W) cmp (1) (gt)f0.0 null:d r2.0:d 0:w
(W&f0.0) jmpi top
"""


def traced(kernel, trips, is_long, trace=0):
    registers = {"r2": np.int32([trips]), "r3": np.int32([is_long])}
    return iga_deps.execute(kernel, registers, trace=trace)


@pytest.fixture
def kernel():
    return iga_deps.assign(parse(COUNTED, "xe2")).kernel


def test_a_run_gives_the_trips_and_the_arm(kernel):
    assumed = iga_deps.explain(kernel)
    assert (assumed.trips(assumed.loops[0]), assumed.loops[0].skips) == (4, [])
    few, many = (iga_deps.explain(kernel, run=traced(kernel, n, 0)) for n in (7, 17))
    (loop,) = many.loops
    assert (many.trips(loop), loop.skips) == (17, [range(2, 4)])
    assert many.cost.cycles - few.cost.cycles == 10 * loop.cycles_per_trip
    assert iga_deps.explain(kernel, run=traced(kernel, 4, 1)).cost.cycles == assumed.cost.cycles


def test_a_run_has_to_fit(kernel):
    with pytest.raises(iga_deps.IgaDepsError, match="not the kernel that was run"):
        iga_deps.explain(parse("nop", "xe2"), run=traced(kernel, 1, 0))
    with pytest.raises(iga_deps.IgaDepsError, match="no thread of the run was traced"):
        iga_deps.explain(kernel, run=traced(kernel, 1, 0, None))
    with pytest.raises(iga_deps.IgaDepsError, match="a run of both or of neither"):
        iga_deps.explain(kernel, run=traced(kernel, 1, 0), against=kernel)


@pytest.mark.corpus
def test_a_launch_on_the_command_line(cli, corpus, iga64):
    program, launch = (
        corpus / "runs/bin/xe2/matmul_naive.zebin",
        corpus / "runs/data/matmul_naive.npz",
    )
    run = iga_deps.run_launch(program, launch, trace=1)
    assert cli("schedule", program, "-o", "new.zebin").status == 0
    arguments = "--launch", launch, "--thread=1"
    (old,) = json.loads(cli("explain", program, *arguments, "--format=json").out)["kernels"]
    executed = sum(stretch.end - stretch.start for stretch in run.path)
    assert old["timed_path"] == "launch"
    assert sum(row["runs"] for row in old["instructions"]) == executed
    text = cli("explain", "new.zebin", *arguments, "--against", program, "--summary").out
    assert f": {old['loops'][old['hottest_loop']]['trips']} trips; " in text
    assert f"{old['cycles']:,}" in text
    write("k.asm", iga_deps.strip(run.kernel).data)
    assert "name it with --program" in cli("explain", "k.asm", *arguments).err
    text = cli("explain", "k.asm", *arguments, "--program", program, "--summary").out
    assert f": {old['loops'][old['hottest_loop']]['trips']} trips; " in text
    assert "no thread 9999" in cli("explain", program, "--launch", launch, "--thread=9999").err
