"""`schedule` on whole programs: the same results, safe waits, whole macros, and fewer cycles."""

import os
import re
import subprocess
import sys
from statistics import geometric_mean

import pytest
from hypothesis import given
from hypothesis import strategies as st

import iga_deps
import naive
from conftest import ROOT
from emulator.oracle import outcome, runnable
from strategies import annotated_kernels, kernels
from support import END, load, sampled, write


def cycles(result):
    return iga_deps.cost(result.kernel).cycles


def assert_safe(kernel, result):
    assert iga_deps.lint(result.kernel, strict=True) == []
    kept = [index for index, each in enumerate(kernel.instructions) if not each.only_waits()]
    assert set(kept) <= {step.index for step in result.steps}
    assert iga_deps.parse(result.text, kernel.platform).instructions == result.kernel.instructions


def macros_of(result):
    """Pairs of `dpas` that are neighbours in one macro, by their indices in the input."""
    steps = result.steps
    return {
        (step.index, steps[place + 1].index)
        for place, step in enumerate(steps)
        if step.atomic and step.instruction.operation.repeat
    }


def check_drawn(text, seed):
    kernel = iga_deps.parse(runnable(text))
    try:
        iga_deps.assign(kernel)
    except iga_deps.IgaDepsError as error:
        with pytest.raises(iga_deps.IgaDepsError, match=re.escape(error.message)):
            iga_deps.schedule(kernel)
        return
    result = iga_deps.schedule(kernel)
    assert_safe(kernel, result)
    assert naive.check(result.kernel, True) == set(), result.text
    before, after = outcome(kernel, seed), outcome(result.kernel, seed)
    assert not after.races, result.text
    if not before.ending:  # a thread that is stopped midway has done other things by then
        assert (after.ending, after.state) == ("", before.state), result.text


@given(kernels() | annotated_kernels(), st.integers(0, 999))
def test_drawn_kernels_are_safe_and_compute_the_same(text, seed):
    check_drawn(text, seed)


@pytest.mark.corpus
def test_workloads_give_their_results(corpus, cli, iga64):
    step = 1 if os.environ.get("IGA_DEPS_WHOLE_CORPORA") else 29
    for path in corpus.glob("bin/*/*.zebin", ["runs"])[::step]:
        assert cli("schedule", path, "-o", "new.zebin").status == 0
        iga_deps.run_launch("new.zebin", corpus / f"runs/data/{path.stem}.npz")  # it checks them


@pytest.mark.corpus
@pytest.mark.parametrize(("folder", "most"), [("unscheduled", 0.9), ("generated", 0.9)])
def test_unscheduled_code_gets_faster(corpus, folder, most):
    ratios = []
    for path in sampled(corpus.glob(f"{folder}/*/*.asm", ["unscheduled"]), 25):
        (kernel,) = iga_deps.load(path)
        assigned, result = iga_deps.assign(kernel), iga_deps.schedule(kernel)
        assert_safe(kernel, result)
        assert result.moved == assigned.moved and macros_of(assigned) <= macros_of(result), path
        ratios.append(cycles(result) / cycles(assigned))
    assert max(ratios) <= 1.01 and geometric_mean(ratios) < most


def test_the_benchmark_compares_with_the_peer(tmp_path):
    first, second = (f"{load(n, n - 16)}\nmov (8) r{n + 10}:f r{n}:f\n" for n in (20, 21))
    for folder in ("unscheduled", "scheduled", "generated"):
        write(tmp_path / folder / "xe2/k.asm", f"//.platform XE2\n{first}{second}{END}")
    command = [sys.executable, ROOT / "benchmarks/scheduling.py", tmp_path]
    rows = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    _, name, count, against_peer, against_assign, *_ = rows[2].split("|")
    assert (name, count) == (" `xe2` ", " 1 ") and float(against_peer) == float(
        against_assign
    ) < 0.7
