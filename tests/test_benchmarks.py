"""The benchmark driver. Nothing here asserts a time."""

import csv
import json
import os
import shlex
from pathlib import Path

import pytest

import driver
import iga_deps
import problems
import refresh
from support import BAD, write

SMALL = "bundled:xelp/calls_sub-nested"


@pytest.fixture
def bench(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line):
        status = driver.main(["--format=json", "--repeat=1", *shlex.split(line)])
        out, run.err = capsys.readouterr()
        return status, json.loads(out) if out.startswith("[") else out

    return run


def test_lists_run_as_their_cross_product_and_each_row_reproduces(bench):
    options = "--mode=model --template=repro,syncs"
    status, rows = bench(f"{options} --platform=xelp,xehpc --dt=bf16,s8 gemm:m16n16k64")
    assert status == 0
    assert [row["status"] for row in rows] == ["SKIPPED", "SKIPPED", "PASSED", "PASSED"]
    assert "xelp" in rows[0]["reason"]
    for row in rows:
        (again,) = bench(f"{options} {row['repro'].removeprefix('python benchmarks')}")[1]
        assert again.items() <= row.items()


@pytest.mark.parametrize("via", ["python", "command", "builder", "binary"])
def test_every_job_runs_through_every_interface(bench, via, request):
    if via == "binary":
        request.getfixturevalue("iga64")
    jobs = "assign,reassign,keep,lint,strict,errors,fix,explain,json,html,against,deps,usage,fields"
    status, rows = bench(f"--mode=time --template=job,ms --via={via} --job={jobs} shape:block:40")
    untimed = [row["job"] for row in rows if row["ms"] is None]
    assert (status, untimed) == (0, ["fix" if via == "binary" else "fields"])


def test_a_run_is_checked_and_timed(bench, ocloc):
    status, rows = bench("--mode=alone --template=run --via=python,command run:collatz:64")
    assert status == 0 and len(rows) == 2
    assert all(row["instructions"] > 1000 and row["ms"] > 0 for row in rows)


def test_a_run_that_differs_from_oclgrind_fails(bench, ocloc, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    write("oclgrind-kernel", "#!/bin/sh\necho '  y[0] = 1'\n").chmod(0o755)
    assert bench("--mode=model run:saxpy:64")[0] == 1 and "differ from Oclgrind" in bench.err


def test_growth_is_counted_from_the_size_before(bench):
    _, rows = bench(
        "--mode=alone --template=growth shape:block:40 shape:indirect:40 shape:block:80"
    )
    assert [row["slower"] for row in rows] == [None, None, rows[2]["ms"] / rows[0]["ms"]]


def test_a_folder_a_batch_file_and_csv(bench):
    write("=in/a.asm", BAD), write("=in/b.asm", BAD)
    write("set.txt", "# two rows, then one\n=in\n--macros=none all:=in\n")
    _, out = bench("--mode=model --format=csv --template=problem,kernels --batch set.txt")
    assert list(csv.reader(out.splitlines()))[1:] == [
        ["'=in/a.asm", "1"],
        ["'=in/b.asm", "1"],
        ["all:=in", "2"],
    ]


@pytest.mark.parametrize("figure", ["syncs", "cycles"])
def test_a_baseline_catches_a_regression(bench, figure):
    assert bench(f"--mode=model {SMALL} --save-baseline base.json")[0] == 0
    assert bench(f"--mode=model {SMALL} --baseline base.json")[0] == 0
    baseline = json.loads(Path("base.json").read_text())
    baseline["cases"][SMALL][figure] -= 1
    write("base.json", json.dumps(baseline))
    assert bench(f"--mode=model {SMALL} --baseline base.json")[0] == 1
    assert f"{figure} rose" in bench.err


def test_a_wrong_output_fails_before_it_is_timed(bench, monkeypatch):
    monkeypatch.setattr(iga_deps, "assign", lambda kernel, macros: iga_deps.strip(kernel))
    status, (row,) = bench(f"--template=ms {SMALL}")
    assert (status, row["status"], row["ms"]) == (1, "FAILED", None)


def test_the_chart_shows_both_peers(bench, iga64):
    status, (row,) = bench(f"{SMALL} --chart chart.svg --template=quality,speedup")
    assert status == 0 and row["syncs"] < row["compiler_syncs"] and row["speedup"] > 0
    assert "iga64 -Xauto-deps" in Path("chart.svg").read_text()


@pytest.mark.parametrize("problem", ["gemm:m16", "shape:spiral:5", "nowhere", "--batch nothing"])
def test_a_bad_descriptor(bench, problem):
    assert bench(problem)[0] == 2 and "benchmarks: error:" in bench.err


def test_a_dump_is_assigned_as_it_is_given(bench):
    (text,) = (text for _, text in problems.texts(problems.Problem(SMALL, {})))
    ours, theirs = (
        iga_deps.cost(k)
        for k in (iga_deps.assign(iga_deps.parse(text)).kernel, iga_deps.parse(text))
    )
    (row,) = bench(f"--mode=model --template=cycles,worst,syncing {SMALL}")[1]
    assert row["cycles"] == ours.cycles and row["syncing"] == ours.syncs / theirs.syncs
    assert row["worst"] == pytest.approx(100 * (ours.cycles / theirs.cycles - 1))


def test_large_takes_only_the_large_kernels(bench, monkeypatch):
    monkeypatch.setattr(problems, "LARGE", 4)
    write("in/a.asm", BAD), write("in/b.asm", BAD.replace("mov", "nop\nmov", 1))
    assert bench("--mode=model --template=problem large:in")[1] == [{"problem": "in/b.asm"}]


def test_the_page_gets_the_tables_that_its_commands_print(tmp_path):
    command = "```sh\npython benchmarks --mode model --template kernels all:in\n```\n\n"
    write(tmp_path / "in/a.asm", BAD)
    page = write(tmp_path / "page.md", f"Text.\n\n{command}| old |\n| --- |\n\nMore.\n")
    refresh.refresh_page(page, tmp_path, "")
    assert page.read_text() == f"Text.\n\n{command}| kernels |\n| ------: |\n|       1 |\n\nMore.\n"
