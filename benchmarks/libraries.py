"""Times commands on a host library, beside another build of this package.

    python benchmarks/libraries.py LIBRARY KERNEL [--against FOLDER]

KERNEL is the whole name of a kernel in LIBRARY. FOLDER holds the other build, as
`pip install --target FOLDER` leaves it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from typing import NamedTuple

import iga_deps


class Measure(NamedTuple):
    cpu_seconds: float
    seconds: float
    megabytes: float


def measure(build: str, arguments: list[str]) -> Measure:
    """Of a whole process and its workers. The memory is the peak of the largest of them."""
    command = [sys.executable, "-P", "-m", "iga_deps", *arguments]
    started = os.times().elapsed
    process = subprocess.Popen(
        command, env={**os.environ, "PYTHONPATH": build}, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"this failed: {' '.join(command)}")
    elapsed = os.times().elapsed - started
    return Measure(usage.ru_utime + usage.ru_stime, elapsed, usage.ru_maxrss / 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library")
    parser.add_argument("kernel")
    parser.add_argument("--against", metavar="FOLDER")
    parser.add_argument("--repeat", type=int, default=5, help="the fastest of these runs counts")
    parser.add_argument("--one-kernel", action="store_true", help="leave out the whole library")
    options = parser.parse_args()
    builds = [os.path.dirname(iga_deps.__path__[0]), *filter(None, [options.against])]
    with tempfile.TemporaryDirectory() as folder:
        jobs = {
            "usage --kernel": ["usage", "--kernel", options.kernel],
            "extract --kernel": ["extract", "--kernel", options.kernel, "--out-dir", folder],
        }
        if not options.one_kernel:
            jobs |= {"lint -j 1": ["lint", "-j", "1"], "lint": ["lint"]}
        for name, arguments in jobs.items():
            # The builds take turns, so that a busy spell slows both.
            rounds = [
                [measure(build, [*arguments, options.library]) for build in builds]
                for _ in range(options.repeat)
            ]
            best = [min(runs) for runs in zip(*rounds, strict=True)]
            cells = [
                f"{m.cpu_seconds:6.2f} s CPU {m.seconds:6.2f} s {m.megabytes:5.0f} MB" for m in best
            ]
            ratios = [
                f"{other.cpu_seconds / best[0].cpu_seconds:4.1f} times as fast"
                for other in best[1:]
            ]
            print(f"{name:<17}", " | ".join([*cells, *ratios]), flush=True)


if __name__ == "__main__":
    main()
