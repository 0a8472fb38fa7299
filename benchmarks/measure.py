"""Makes the row of one problem: first the check, then the figures, then the times."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import jobs
from iga_deps import IgaDepsError
from launches import Launch
from problems import Problem, texts
from samples import Failure, Sample, checked_sample, quality
from stopwatch import Time

Row = dict[str, Any]


def measure(problem: Problem, mode: str, repeat: int) -> Row:
    row: Row = {"problem": problem.descriptor, **problem.options, "case": str(problem)}
    row["repro"] = f"python benchmarks {problem}"
    try:
        with tempfile.TemporaryDirectory() as folder:
            fill = _fill_run if problem.descriptor.startswith("run:") else _fill
            fill(row, problem, mode, repeat, Path(folder))
    except IgaDepsError as error:
        return row | {"status": "SKIPPED", "reason": str(error)}
    except (Failure, subprocess.CalledProcessError) as error:
        return row | {"status": "FAILED", "reason": str(error)}
    return row | {"status": "PASSED"}


def add_growth(rows: list[Row]) -> None:
    previous: dict[str, Row] = {}
    for row in rows:
        if row["problem"].startswith("shape:") and "ms" in row:
            series = row["case"].rpartition(":")[0]
            if before := previous.get(series):
                row["slower"] = row["ms"] / before["ms"]
                row["larger"] = row["mib"] and row["mib"] / before["mib"]
            previous[series] = row


def _fill(row: Row, problem: Problem, mode: str, repeat: int, folder: Path) -> None:
    options = problem.options["without"], problem.options["macros"], mode != "alone"
    samples = [checked_sample(name, text, *options) for name, text in texts(problem)]
    platforms = {sample.target.name for sample in samples}
    row["platform"] = platforms.pop() if len(platforms) == 1 else "several"
    row["kernels"], row["instructions"] = len(samples), sum(each.instructions for each in samples)
    if mode in ("all", "model"):
        row |= quality([sample.figures(int(problem.options["memory"])) for sample in samples])
    if mode != "model":
        row |= _speed(problem.options["job"], problem.options["via"], samples, repeat, folder)


def _fill_run(row: Row, problem: Problem, mode: str, repeat: int, folder: Path) -> None:
    _, name, items = problem.descriptor.split(":")
    launch = Launch(name, int(items), problem.options["platform"], folder)
    row["job"], row["instructions"] = "run", launch.check(asks_peer=mode != "alone")
    if mode == "model":
        return
    timers = {"": launch.timer(problem.options["via"])}
    if mode != "alone" and (peer := launch.peer_timer()):
        timers["oclgrind_"] = peer
    best = _best_times(timers, repeat)
    row |= _time_columns(best, row["instructions"])
    if "oclgrind_" in best:
        row["speedup"] = best["oclgrind_"].seconds / best[""].seconds


def _best_times(timers: dict[str, jobs.Timer], repeat: int) -> dict[str, Time]:
    """Taking turns spreads any slow spell of the machine over all of them."""
    rounds = [{who: timer() for who, timer in timers.items()} for _ in range(repeat)]
    return {who: min(each[who] for each in rounds) for who in timers}


def _time_columns(best: dict[str, Time], instructions: int) -> Row:
    row: Row = {"rate": instructions / best[""].seconds / 1000}
    for who, time in best.items():
        row[f"{who}ms"], row[f"{who}mib"] = 1000 * time.seconds, time.mebibytes
    return row


def _speed(job: str, via: str, samples: list[Sample], repeat: int, folder: Path) -> Row:
    timers = {"": jobs.timer(job, via, samples, folder)}
    if peer := jobs.peer_timer(job, samples, folder):
        timers["iga_"] = peer
    if job not in ("assign", "fields"):
        timers["assign_"] = jobs.timer("assign", via, samples, folder)
    if via == "command":
        timers["bare_"] = jobs.bare_start
    best = _best_times(timers, repeat)
    seconds = best[""].seconds
    row = _time_columns(best, sum(sample.instructions for sample in samples))
    if "iga_" in best:
        row["speedup"] = best["iga_"].seconds / seconds
        if row["mib"] is not None:
            row["room"] = row["mib"] / row["iga_mib"]
    for who, name in (("assign_", "assigns"), ("bare_", "starts")):
        if who in best:
            row[name] = seconds / best[who].seconds
    return row
