"""Runs all the threads of a job, a batch of work-groups at a time, so that memory stays bounded.

The threads of a batch lie side by side in one array (`registers.py`). Those that stand at the same
instruction form a cohort (`cohorts.py`), and each step (`steps.py`) is a few numpy calls for the
whole cohort. Values are computed in program order. Beside that, `races` keeps every access pending
for as long as the annotations allow, and notes each instruction that meets one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from iga_deps.emulator.batch import Batch, Settings
from iga_deps.emulator.code import Code
from iga_deps.emulator.faults import Fault
from iga_deps.emulator.junk import junk
from iga_deps.emulator.messages.memory import PER_GROUP, Buffer
from iga_deps.emulator.races.checker import Checker
from iga_deps.emulator.threads import Threads, register_rows

DEFAULT_MAX_STEPS = 1_000_000
# More threads would save up to a fifth on divergent code, but a 2D block of each needs 100 KB.
_BATCH_THREADS = 2048
_BUFFER_ELEMENTS = (
    256  # with its usual buffer, numpy copies the rows of a window before it computes
)
_LARGE_BLOCK = 30 << 20
_BATCH_BYTES = 256 << 20  # for the registers and the private, scratch and local memory of a batch


class Job(NamedTuple):
    """`prepare` sets the registers of a batch, given the number of its first group."""

    code: Code
    groups: int
    group_size: int  # in threads
    prepare: Callable[[Threads, int], None]
    ends_with_text: bool = False


class Options(NamedTuple):
    seed: int = 0
    max_steps: int = DEFAULT_MAX_STEPS
    trace: int | None = None  # the thread whose path is recorded
    progress: Callable[[int, int, int], None] | None = None  # threads ended, of all; instructions


class Machine:
    """After `run`, it has the `fault` that stopped it if any, and the races of its `checker`."""

    def __init__(self, job: Job, options: Options) -> None:
        self.job = job
        self.checker = Checker()
        self.fault: Fault | None = None
        self.executed = 0  # instructions, over all threads
        self.path: list[range] = []  # the numbers of the traced thread's instructions
        self.threads: Threads | None = None  # those of the last batch
        self._options = options
        kernels = job.code.kernels()
        self._rows = max(register_rows(each.target.grf_bytes, each.target.grfs) for each in kernels)
        self._first_thread = 0

    def _groups_per_batch(self) -> int:
        size = self.job.group_size
        owned = self.job.code.memory.owned
        group_bytes = 4 * self._rows * size + sum(
            self._copies(each, 1) * each.stride for each in owned
        )
        return max(min(_BATCH_THREADS // size, _BATCH_BYTES // group_bytes), 1)

    def run(self) -> None:
        groups_per_batch = self._groups_per_batch()
        # Once glibc has freed a large block, it keeps smaller ones for reuse. Until then, each of
        # numpy's temporary arrays would be fetched from the system anew, at twice the cost.
        np.empty(_LARGE_BLOCK, np.uint8)
        # Disabled channels compute on junk, and overflow is part of what instructions mean.
        with np.errstate(all="ignore"):
            np.setbufsize(_BUFFER_ELEMENTS)
            for first in range(0, self.job.groups, groups_per_batch):
                self._run_batch(range(first, min(first + groups_per_batch, self.job.groups)))
                if self.fault is not None:
                    return

    def _run_batch(self, groups: range) -> None:
        job, options = self.job, self._options
        numbers = range(groups.start * job.group_size, groups.stop * job.group_size)
        self._first_thread = numbers.start
        self.threads = None  # so that two batches never take memory at once
        self._renew_memory(groups)
        self.threads = Threads(self._rows, numbers, job.group_size, options.seed)
        job.prepare(self.threads, groups.start)
        self.checker.start_batch(numbers.start)
        trace = options.trace
        traced = trace - numbers.start if trace is not None and trace in numbers else None
        settings = Settings(options.max_steps, job.ends_with_text, traced, self._tick)
        batch = Batch(job.code, self.threads, self.checker, settings)
        try:
            batch.run()
        except Fault as fault:
            fault.thread = numbers.start + fault.slot
            self.fault = fault
        self.executed += int(batch.executed.sum())
        self.path += batch.path

    def _tick(self, batch: Batch) -> None:
        if self._options.progress is not None:
            total = self.job.groups * self.job.group_size
            executed = self.executed + int(batch.executed.sum())
            self._options.progress(self._first_thread + batch.ended, total, executed)

    def _copies(self, buffer: Buffer, groups: int) -> int:
        return groups if buffer.owner == PER_GROUP else groups * self.job.group_size

    def _renew_memory(self, groups: range) -> None:
        """Private and scratch memory start as zeros, which cost nothing until they are touched."""
        for buffer in self.job.code.memory.owned:
            if buffer.owner == PER_GROUP:
                places, owners = junk(buffer.stride // 4, groups, self._options.seed + 1)
                buffer.data = np.bitwise_xor.outer(owners, places).ravel().view(np.uint8)
            else:
                buffer.data = np.zeros(self._copies(buffer, len(groups)) * buffer.stride, np.uint8)
