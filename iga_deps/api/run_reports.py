"""The outcome of a run, with its races and faults as the linter's diagnostics."""

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from iga_deps.emulator import faults, registers
from iga_deps.emulator.bare import read_registers
from iga_deps.emulator.launch.files import Launch, Mismatch
from iga_deps.emulator.machine import Machine
from iga_deps.emulator.races.checker import MISSING_TOKEN, Race
from iga_deps.emulator.registers import Array
from iga_deps.errors import IgaDepsError, counted
from iga_deps.hardware.pipes import TOKEN
from iga_deps.kernel.kernel import Kernel
from iga_deps.names import short_name

if TYPE_CHECKING:  # a run that finds nothing does not import the linter
    from iga_deps.deps.depset import DepSet
    from iga_deps.linter.diagnostic import Diagnostic
    from iga_deps.linter.findings import Finding

_SUMMARIES = {
    faults.OUT_OF_BOUNDS: "An access lies outside every buffer, or outside the registers.",
    faults.DEADLOCK: "A thread waits for others that never come.",
    faults.STEP_LIMIT: "A thread executes more instructions than the limit allows.",
    faults.STRAY_THREAD: "A thread leaves the code without ending.",
}


class Thread(NamedTuple):
    """Thread `number` of the launch is thread `within` of the work-group with the id `group`."""

    number: int
    within: int
    group: tuple[int, ...]

    def __str__(self) -> str:
        group = f" of group {', '.join(map(str, self.group))}" if self.group else ""
        return f"thread {self.within}{group}"


class Stretch(NamedTuple):
    """The instructions of `kernel` from index `start` up to `end`, executed one after the other."""

    kernel: Kernel
    start: int
    end: int


class Run:
    """What happened when a kernel ran.

    `diagnostics` are its races, and the fault that stopped it if `is_complete` is false. Each was
    first seen in the thread that `thread_of` gives. `path` is that of the traced thread.
    """

    def __init__(self, machine: Machine, groups: tuple[int, ...], warnings: list[str]) -> None:
        job = machine.job
        self.kernel = job.code.kernels()[0]
        self.threads = job.groups * job.group_size
        self.instructions = machine.executed
        self.is_complete = machine.fault is None
        self.warnings = warnings
        self.mismatches: list[Mismatch] = []
        self.launch: Launch | None = None  # with its arguments as they are afterwards
        self.path = [_stretch(machine, numbers) for numbers in machine.path]
        self._machine = machine
        self._groups = groups
        self._threads: dict[Diagnostic, Thread] = {}
        if machine.checker.races or machine.fault:
            self._threads = dict(_diagnostics(machine, self._thread))
        self.diagnostics = list(self._threads)

    @property
    def failed(self) -> bool:
        return bool(self.diagnostics or self.mismatches)

    def thread_of(self, diagnostic: "Diagnostic") -> Thread:
        return self._threads[diagnostic]

    def read(self, register: str, dtype: Any, count: int = 1) -> Array:
        """`count` elements from a register on, after `execute`. Several threads have a row each."""
        threads = self._machine.threads
        assert threads is not None
        rows = read_registers(threads, self.kernel.target, register, dtype, count)
        return rows[0] if len(rows) == 1 else rows

    def _thread(self, number: int) -> Thread:
        group, within = divmod(number, self._machine.job.group_size)
        ids = np.unravel_index(group, self._groups[::-1])[::-1] if self._groups else ()
        return Thread(number, within, tuple(map(int, ids)))

    def summary(self) -> str:
        work = f"{counted(self.threads, 'thread')}, {counted(self.instructions, 'instruction')}"
        found = [counted(len(self.diagnostics), "error")] if self.diagnostics else []
        if self.mismatches:
            found.append(counted(len(self.mismatches), "buffer differs", "buffers differ"))
        verb = "Ran" if self.is_complete else "Stopped"
        return f"{verb} {short_name(self.kernel.name)} ({work}): {', '.join(found) or 'no errors'}"

    def __repr__(self) -> str:
        return f"<{self.summary()}>"


class KernelFault(IgaDepsError):
    """A kernel raced, faulted or gave a wrong result. `run` has all that was found."""

    def __init__(self, run: Run) -> None:
        lines = [f"{each.place}: {each.message} [{each.rule}]" for each in run.diagnostics[:5]]
        lines += map(describe_mismatch, run.mismatches)
        super().__init__("\n".join([run.summary(), *lines]), run.kernel.path)
        self.run = run


def describe_mismatch(mismatch: Mismatch) -> str:
    return (
        f"argument {mismatch.argument} differs in {mismatch.differing:,} of"
        f" {counted(mismatch.size, 'element')}; the first is {list(mismatch.element)},"
        f" which is {mismatch.found!s} and should be {mismatch.expected!s}"
    )


def _stretch(machine: Machine, numbers: range) -> Stretch:
    kernel, start = machine.job.code.place(numbers.start)
    return Stretch(kernel, start, start + len(numbers))


def _diagnostics(
    machine: Machine, thread_at: Callable[[int], Thread]
) -> Iterator[tuple["Diagnostic", Thread]]:
    """In the order of the text, for one piece of code after the other."""
    from iga_deps.deps.subject import Subject
    from iga_deps.linter.diagnostic import Diagnostic, Report

    code = machine.job.code
    found = [
        (race.meeting.consumer.number, _of_race(machine, race), thread_at(race.thread))
        for race in machine.checker.races.values()
    ]
    if fault := machine.fault:
        found.append((fault.index, _of_fault(machine, fault), thread_at(fault.thread)))
    found.sort(key=lambda each: (each[0], each[1].rule.number))
    for kernel in code.kernels():
        own = [each for each in found if code.place(each[0])[0] is kernel]
        if own:
            report = Report(Subject(kernel), [finding for _, finding, _ in own])
            for position, (_, finding, thread) in enumerate(own):
                finding.message = f"in {thread}, {finding.message or finding.rule.message}"
                yield Diagnostic(report, position), thread


def _of_fault(machine: Machine, fault: faults.Fault) -> "Finding":
    from iga_deps.linter.findings import ERROR_LEVEL, Finding
    from iga_deps.linter.rules import ERROR, Rule

    rule = Rule(fault.rule, ERROR, _SUMMARIES[fault.rule], fault.message, "", listed=False)
    finding = Finding(rule, ERROR_LEVEL, machine.job.code.place(fault.index)[1])
    finding.advise(fault.advice)
    return finding


def _of_race(machine: Machine, race: Race) -> "Finding":
    from iga_deps.linter.findings import ERROR_LEVEL, SET_TOKEN, Finding
    from iga_deps.linter.rules import RULES

    meeting, code = race.meeting, machine.job.code
    kernel, index = code.place(meeting.consumer.number)
    finding = Finding(RULES[meeting.rule], ERROR_LEVEL, index)
    if meeting.rule == MISSING_TOKEN:
        finding.cure = SET_TOKEN
        return finding
    finding.shared = as_depset(meeting.shared)
    other, producer = code.place(meeting.producer.number)
    if other is kernel:
        finding.producer = finding.need.latest = producer
    else:
        where = f"{short_name(other.name)}, {other.place(producer)},"
        finding.message = finding.rule.message.replace("<producer>", f"the instruction in {where}")
    if meeting.producer.pipe != TOKEN:
        finding.need.add_distance(meeting.producer.pipe, meeting.distance)
    elif meeting.token < 0:
        finding.advise("let `iga-deps assign` form the macros and set their tokens")
    elif meeting.rule == "write-after-read":
        finding.need.add_tokens(1 << meeting.token, 0)
    else:
        finding.need.add_tokens(0, 1 << meeting.token)
    return finding


def as_depset(positions: int) -> "DepSet":
    """The same registers, as the linter numbers them."""
    from iga_deps.deps import depset

    # Where each file starts and ends here, and where it starts there.
    files = [
        (registers.GRFS, positions.bit_length(), 0),
        (registers.ADDRESS, registers.SCALAR, depset.ADDRESS),
        (registers.SCALAR, registers.CONTROL, depset.SCALAR),
        (registers.FLAGS, registers.ADDRESS, depset.FLAGS),
        (registers.ACCUMULATORS, registers.CARRIES, depset.ACCUMULATORS),
    ]
    lowest_first = f"{positions:b}"[::-1]
    runs = [
        range(base + run.start(), base + run.end())
        for start, end, base in files
        for run in re.finditer("1+", lowest_first[start:end])
    ]
    return depset.depset_of(runs)
