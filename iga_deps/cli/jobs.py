"""Runs one job for each file, in several processes where that pays off."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from iga_deps.cli.console import is_terminal
from iga_deps.cli.files import STDIN

Result = TypeVar("Result")
_BYTES_PER_PROCESS = 4 << 20  # less work than this does not pay for starting one
_QUIET_SECONDS = 1.0


def run_jobs(
    job: Callable[[str], Result], paths: list[str], processes: int | None
) -> Iterator[Result]:
    """The results in the order of `paths`, whatever the number of processes."""
    count = min(processes or _worthwhile(paths), len(paths))
    if count > 1 and STDIN not in paths:
        from iga_deps.cli.pool import run_in_pool

        results = run_in_pool(job, paths, count)
    else:
        results = map(job, paths)
    return _with_progress(results, len(paths)) if is_terminal(sys.stderr) else results


def _worthwhile(paths: list[str]) -> int:
    size = sum(os.path.getsize(path) for path in paths if os.path.isfile(path))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(min(cores or 1, size // _BYTES_PER_PROCESS), 1)


def _with_progress(results: Iterator[Result], total: int) -> Iterator[Result]:
    """Once a run turns out to be long, a bar shows and the results are held back until it ends."""
    deadline = time.monotonic() + _QUIET_SECONDS
    for done, result in enumerate(results, 1):
        yield result
        if time.monotonic() > deadline and done < total:
            yield from _collect_under_bar(results, done, total)


def _collect_under_bar(results: Iterator[Any], done: int, total: int) -> list[Any]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("files", total=total, completed=done)
        collected = []
        for result in results:
            collected.append(result)
            progress.advance(task)
    return collected
