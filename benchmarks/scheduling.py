"""Measures `schedule`: its modelled cycles beside vISA's, and its time beside `assign`'s.

    python benchmarks/scheduling.py [--fresh] FOLDER
    python benchmarks/scheduling.py --growth

FOLDER is the unscheduled corpus. It has the same kernels in `unscheduled/PLATFORM` and, as vISA
schedules them, in `scheduled/PLATFORM`, and those of a plain generator in `generated/PLATFORM`.
Every kernel is assigned before it is timed in the model, so that only the order differs. Times are
CPU time from text to text within this process, and the best of some runs.
"""

import argparse
import gc
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import iga_deps
from iga_deps.api.assigning import Assignment
from shapes import SHAPES, shape_text

_RUNS = 3
_GROWTH_SIZES = (5_000, 50_000)


class Result(NamedTuple):
    """Modelled cycles, and seconds. Without a schedule of vISA's, `peer` is `assigned`."""

    scheduled: int
    assigned: int
    peer: int
    schedule_seconds: float
    assign_seconds: float


def timed(call: Callable[..., Assignment], text: str, fresh: bool) -> tuple[Assignment, float]:
    seconds = []
    for _ in range(_RUNS):
        start = time.process_time()
        result = call(iga_deps.parse(text), fresh=fresh)
        _ = result.data
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def cycles(result: Assignment) -> int:
    return iga_deps.cost(result.kernel).cycles


def measured(path: Path, peer_path: Path | None, fresh: bool) -> Result:
    scheduled, schedule_seconds = timed(iga_deps.schedule, path.read_text(), fresh)
    assigned, assign_seconds = timed(iga_deps.assign, path.read_text(), fresh)
    if iga_deps.lint(scheduled.kernel, strict=True):
        raise SystemExit(f"{path}: the scheduled kernel does not pass the strict lint")
    peer = assigned
    if peer_path is not None:
        peer = iga_deps.assign(iga_deps.load(peer_path)[0], fresh=fresh)
    figures = cycles(scheduled), cycles(assigned), cycles(peer)
    return Result(*figures, schedule_seconds, assign_seconds)


def row(name: str, results: list[Result], has_peer: bool) -> str:
    against_assign = [each.scheduled / each.assigned for each in results]
    against_peer = geometric_mean(each.scheduled / each.peer for each in results)
    slowdown = sum(r.schedule_seconds for r in results) / sum(r.assign_seconds for r in results)
    cells = [
        name,
        str(len(results)),
        f"{against_peer:.3f}" if has_peer else "",
        f"{geometric_mean(against_assign):.3f}",
        f"{sum(r.scheduled for r in results) / sum(r.assigned for r in results):.3f}",
        f"{max(against_assign):.3f}",
        f"{slowdown:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def print_quality(folder: Path, fresh: bool) -> None:
    print("| Code | Kernels | Against vISA | Against `assign` | In total | Worst kernel | Time |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    compiled: list[Result] = []
    for platform in sorted((folder / "unscheduled").iterdir()):
        peers = folder / "scheduled" / platform.name
        paths = sorted(platform.glob("*.asm"))
        results = [measured(path, peers / path.name, fresh) for path in paths]
        print(row(f"`{platform.name}`", results, True))
        compiled += results
    print(row("All of the compiler's", compiled, True))
    generated = [measured(path, None, fresh) for path in sorted(folder.glob("generated/*/*.asm"))]
    print(row("A plain generator's", generated, False))


def print_growth() -> None:
    """Each shape is measured bare and annotated, since written orders are work of their own."""
    print("| Shape | Annotated | Time against `assign` | Growth for 10 times the size |")
    print("|---|---|--:|--:|")
    for name in SHAPES:
        bare = [shape_text(name, size, "xe2") for size in _GROWTH_SIZES]
        annotated = [iga_deps.assign(iga_deps.parse(text)).text for text in bare]
        for answer, texts in (("no", bare), ("yes", annotated)):
            small, large = (timed(iga_deps.schedule, text, False)[1] for text in texts)
            ratio = large / timed(iga_deps.assign, texts[-1], False)[1]
            print(f"| {name} | {answer} | {ratio:.1f} | {large / small:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("folder", metavar="FOLDER", type=Path, nargs="?")
    what.add_argument("--growth", action="store_true", help="time large kernels of odd shapes")
    parser.add_argument("--fresh", action="store_true", help="keep no written orders, on any side")
    arguments = parser.parse_args()
    gc.disable()  # as the command does
    if arguments.growth:
        print_growth()
    else:
        print_quality(arguments.folder, arguments.fresh)


if __name__ == "__main__":
    main()
