"""Times whole processes.

A child inherits the peak memory of the process that starts it, so this file runs as a small
process of its own in between.
"""

import json
import os
import sys
from typing import NamedTuple


class Time(NamedTuple):
    seconds: float  # of CPU, user and system
    mebibytes: float | None = None  # the peak, of a whole process


def time_commands(commands: list[list[str]], statuses: tuple[int, ...] = (0,)) -> Time:
    """Run them one after another. Their output is dropped."""
    import subprocess

    launcher = [sys.executable, "-I", "-S", __file__]
    done = subprocess.run(launcher, input=json.dumps(commands), stdout=subprocess.PIPE, text=True)
    runs = json.loads(done.stdout)
    for command, (status, _, _) in zip(commands, runs, strict=True):
        if status not in statuses:
            raise subprocess.CalledProcessError(status, " ".join(command))
    return Time(sum(run[1] for run in runs), max(run[2] for run in runs) / 1024)


def _run(command: list[str]) -> tuple[int, float, int]:
    silence = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    child = os.posix_spawnp(command[0], command, os.environ, file_actions=silence)
    _, status, usage = os.wait4(child, 0)
    return os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss


if __name__ == "__main__":
    json.dump([_run(command) for command in json.load(sys.stdin)], sys.stdout)
