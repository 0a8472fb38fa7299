"""Compiled programs give their expected results, and a wait that is taken from them is missed."""

import os
from random import Random

import numpy as np
import pytest

import iga_deps
from emulator.oracle import Claims
from emulator.running import bundled_programs, launch_of
from iga_deps.emulator import machine
from iga_deps.isa.instruction import Options
from iga_deps.isa.swsb import DST, NO_SWSB, SRC

WHOLE = bool(os.environ.get("IGA_DEPS_WHOLE_CORPORA"))
PLATFORMS = ["xelp", "xehpg", "mtl", "xehpc", "xe2", "xe3", "xe3p"]
READS_BEFORE_WRITING = """
kernel void k(global ulong *a, global ulong *b, global ulong *o)
{
    int i = get_global_id(0);
    ulong x = a[i], y = b[i];
    o[i] = x * y + 1;
    o[i + 32] = mul_hi(x, y);
}
"""


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_bundled_workloads(platform, iga64):
    with Claims().checked():
        for path in bundled_programs(f"{platform}/*"):
            assert iga_deps.run_launch(path, launch_of(path)).launch.expected


@pytest.mark.corpus
@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_corpus_as_compiled_and_as_assigned(platform, corpus, iga64):
    paths = corpus.glob(f"bin/{platform}/*.zebin", ["runs"])
    assert len(paths) > 40
    for number, path in enumerate(paths):
        iga_deps.run_launch(path, launch_of(path))
        if WHOLE or number % 3 == PLATFORMS.index(platform) % 3:
            iga_deps.run_launch(iga_deps.Program.load(path).assign().data, launch_of(path))


@pytest.mark.parametrize("name", ["ids_3d", "local_reduce", "private_small", "call_recursive"])
def test_a_launch_may_take_several_batches(name, iga64, monkeypatch):
    monkeypatch.setattr(machine, "_BATCH_BYTES", 1)
    (path,) = bundled_programs(f"xehpg/{name}")
    reports = []
    run = iga_deps.run_launch(path, launch_of(path), progress=lambda *state: reports.append(state))
    assert len(reports) > 1 and reports[-1] == (run.threads, run.threads, run.instructions)


def without_wait(kernel, index):
    instructions = list(kernel.instructions)
    old = instructions[index]
    swsb = kernel.target.meaning(old, old.swsb)
    kept = NO_SWSB if swsb.use in (SRC, DST) else NO_SWSB.with_token(swsb.use, swsb.token)
    instructions[index] = old.with_options(Options(old.options.names, kept))
    return kernel.replace(instructions=instructions)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_deleted_wait_is_reported_where_the_linter_reports_it(platform, iga64):
    """These kernels have one path, which every thread takes."""
    random, verdicts = Random(platform), []
    for path in bundled_programs(f"{platform}/*"):
        kernel = iga_deps.load(path)[0]
        if kernel.jumps or any(each.has_indirect_source() for each in kernel.instructions):
            continue
        waiting = [index for index, each in enumerate(kernel.instructions) if each.swsb]
        for index in random.sample(waiting, len(waiting) if WHOLE else 2):
            mutant = without_wait(kernel, index)
            run = iga_deps.run_launch(path, launch_of(path), code=mutant, check=False)
            errors = [each for each in iga_deps.lint(mutant) if each.severity == "error"]
            seen, linted = ([(d.pc, d.rule) for d in each] for each in (run.diagnostics, errors))
            assert seen[:1] == linted[:1] and set(linted) <= set(seen), (path.name, index)
            verdicts.append(bool(seen))
    assert sum(verdicts) > len(verdicts) / 3


@pytest.mark.parametrize(("device", "is_right"), [("bmg", True), ("cri", False)])
def test_a_bug_of_the_compiler_shows(device, is_right, ocloc):
    a, b = np.random.default_rng(0).integers(0, 1 << 64, (2, 32), np.uint64)
    out = np.zeros(64, np.uint64)
    iga_deps.run(ocloc.compile(READS_BEFORE_WRITING, device), 32, 32, a, b, out)
    assert (out[:32] == a * b + 1).all() == is_right
