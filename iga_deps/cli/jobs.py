"""Spreads work over processes where that pays off, and shows the progress of a long run.

Many files are shared out whole. The kernels of one large binary are shared out among themselves.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from iga_deps.api.loading import TEXT_SUFFIXES
from iga_deps.cli.console import is_terminal
from iga_deps.cli.files import STDIN

if TYPE_CHECKING:
    from iga_deps.binary.loader import Batch, Spread

Result = TypeVar("Result")
_BYTES_PER_PROCESS = 4 << 20  # less work than this does not pay for starting one
_SECONDS_ALONE = 0.2  # the work on one file has to last this long before others join in
_QUIET_SECONDS = 1.0


def run_jobs(
    job: "Callable[[str, Spread], Result]", paths: list[str], processes: int | None
) -> Iterator[Result]:
    """The result for each of `paths`, in their order whatever the number of processes."""
    sizes = {path: os.path.getsize(path) if os.path.isfile(path) else 0 for path in paths}
    total = sum(sizes.values())
    binaries = [size for path, size in sizes.items() if not path.endswith(TEXT_SUFFIXES)]
    if len(paths) == 1 or max(binaries, default=0) > max(total // _cores(), _BYTES_PER_PROCESS):
        return (job(path, spread_over(processes)) for path in paths)

    def run(path: str) -> Result:
        return job(path, map)

    count = min(processes or min(_cores(), total // _BYTES_PER_PROCESS), len(paths))
    if count > 1 and STDIN not in paths:
        from iga_deps.cli.pool import run_in_pool

        results = run_in_pool(run, paths, count)
    else:
        results = map(run, paths)
    return _with_progress(((each, n) for n, each in enumerate(results, 1)), len(paths), "files")


def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def spread_over(processes: int | None) -> "Spread":
    """For the kernels of one file. Without a number, all cores join in if the work is long."""
    return partial(_spread, processes)


def _spread(
    processes: int | None, function: "Callable[[Batch], Any]", batches: "Iterator[Batch]"
) -> Iterator[Any]:
    def results() -> Iterator[tuple[Any, int]]:
        count = processes or _cores()
        deadline = time.monotonic() + (0 if processes else _SECONDS_ALONE)
        for batch in batches:
            yield function(batch), batch.percent
            if count > 1 and time.monotonic() >= deadline:
                break
        if rest := list(batches):
            from iga_deps.cli.pool import run_in_pool

            shared = run_in_pool(
                lambda n: function(rest[n]), range(len(rest)), min(count, len(rest))
            )
            yield from zip(shared, [batch.percent for batch in rest], strict=True)

    return _with_progress(results(), 100, "percent")


def _with_progress(
    results: Iterator[tuple[Result, int]], total: int, unit: str
) -> Iterator[Result]:
    """Each result comes with how much of `total` is then done.

    Once a run turns out to be long, a bar shows, and the results are held back until it ends.
    """
    deadline = time.monotonic() + _QUIET_SECONDS
    shows = is_terminal(sys.stderr)
    for result, done in results:
        yield result
        if shows and time.monotonic() > deadline and done < total:
            yield from _collect_under_bar(results, done, total, unit)


def _collect_under_bar(
    results: Iterator[tuple[Result, int]], done: int, total: int, unit: str
) -> list[Result]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    # Without a thread of its own, the bar is safe across the start of worker processes.
    bar = Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False)
    task = bar.add_task(unit, total=total, completed=done)
    collected, shown_at = [], time.monotonic()
    with bar:
        for result, done in results:
            collected.append(result)
            if time.monotonic() > shown_at + _QUIET_SECONDS / 10:
                bar.update(task, completed=done, refresh=True)
                shown_at = time.monotonic()
    return collected
