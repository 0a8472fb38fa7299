"""Cuts a `dpas` macro where its members would hold each other up.

A macro waits at its head for the operands of every member, and whoever needs one member waits
for the last. A rough schedule shows where that stalls. Members that share src1 stay together,
since reading that only once is the main gain of a macro.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.choice import tuning
from iga_deps.assigner.choice.loops import Loop
from iga_deps.assigner.safety.macros import end_macro, may_end_macro
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import DPAS, Requirement
from iga_deps.deps.depset import ADDRESS, DepSet
from iga_deps.isa.operands import Register
from iga_deps.timing.latency import Latencies
from iga_deps.timing.machine import Machine

_NOBODY: Final = vec[i64]([-1] * (ADDRESS // 32))
_LONGEST_SEARCH: Final = 64  # members of a macro


def cut_macros(program: Program, loops: list[Loop | None]) -> None:
    if program.constraints.macros != "auto" or not program.free_macros:
        return
    schedule = _Schedule(program)
    for index in range(len(program.requirements) - 1):
        schedule.step(index)
        loop = loops[index]
        if loop is not None and loop.end == index + 1 and loop.is_innermost:
            schedule.take_branch()
            for again in range(loop.start, loop.end):
                schedule.step(again)


@final
class _Schedule(Machine):
    """Runs straight down the text, and waits only for the accesses of token instructions."""

    def __init__(self, program: Program) -> None:
        self.latencies: Final = Latencies(program.target.platform.latency)
        super().__init__(self.latencies.branch)
        self.program: Final = program
        self.requirements: Final = program.requirements
        # By row of the GRFs, the token instruction that has last read or written it.
        self.reader: Final = _NOBODY[:]
        self.writer: Final = _NOBODY[:]
        # By instruction.
        self.read_at: Final = vec[i64]([0] * len(program.requirements))
        self.written_at: Final = vec[i64]([0] * len(program.requirements))

    def step(self, index: i64) -> None:
        requirement = self.requirements[index]
        continues = index > 0 and self.requirements[index - 1].atomic
        timing = self.latencies.timing(requirement.op, continues)
        cycle = self.earliest(timing)
        if not continues:
            cycle = max(cycle, self._ready(requirement, cycle))
            if requirement.kind & DPAS:
                cycle = self._start_of_macro(index, cycle)
        self.issue(index, timing, cycle, -1)
        if requirement.op.pipe < 0:
            self.read_at[index], self.written_at[index] = self.last_src, self.last_dst
            _note(requirement.op.reads, self.reader, index)
            _note(requirement.op.writes, self.writer, index)

    def _start_of_macro(self, head: i64, start: i64) -> i64:
        """Cuts it before the first members whose operands come much later than those above."""
        group = head  # the first of the members since the last place for a cut
        group_start = start
        index = head
        while self.requirements[index].atomic:
            if self._may_cut_after(index):
                group, group_start = index + 1, start
            index += 1
            offset = (index - head) * self.requirements[head].op.instruction.operation.repeat
            start = max(start, self._ready(self.requirements[index], start + offset))
            if group > head and start - group_start > tuning.MACRO_STALL:
                end_macro(self.requirements[group - 1])
                return group_start
        return start

    def _ready(self, requirement: Requirement, cycle: i64) -> i64:
        """When its operands are there. It could issue at `cycle` otherwise."""
        op = requirement.op
        ready = self._latest(op.reads, self.writer, self.written_at, cycle)
        ready = max(ready, self._latest(op.writes, self.writer, self.written_at, cycle))
        if not requirement.kind & DPAS:
            ready = max(ready, self._latest(op.writes, self.reader, self.read_at, cycle))
        return ready

    def _latest(self, positions: DepSet, producers: vec[i64], times: vec[i64], cycle: i64) -> i64:
        latest: i64 = -1
        for row in positions.rows:
            producer = producers[row >> 32] if row >> 32 < len(producers) else i64(-1)
            if producer >= 0 and (latest < 0 or times[producer] > times[latest]):
                latest = producer
        return i64(0) if latest < 0 else times[self._stand_in(latest, times, cycle)]

    def _stand_in(self, producer: i64, times: vec[i64], cycle: i64) -> i64:
        """The member whose token stands for `producer`, after a cut if that saves a stall."""
        cut: i64 = -1
        last = producer
        while self.requirements[last].atomic and last < producer + _LONGEST_SEARCH:
            if cut < 0 and self._may_cut_after(last):
                cut = last
            last += 1
        if cut < 0 or times[last] - max(times[cut], cycle) <= tuning.MACRO_STALL:
            return last
        end_macro(self.requirements[cut])
        return cut

    def _may_cut_after(self, index: i64) -> bool:
        member = self.requirements[index]
        shares_src1 = _src1(member) == _src1(self.requirements[index + 1])
        return not shares_src1 and may_end_macro(self.program, member)


def _src1(member: Requirement) -> i64:
    operand = member.op.instruction.sources[1] if member.kind & DPAS else None
    return operand.number if isinstance(operand, Register) else -1


def _note(positions: DepSet, producers: vec[i64], index: i64) -> None:
    for row in positions.rows:
        if row >> 32 < len(producers):
            producers[row >> 32] = index
