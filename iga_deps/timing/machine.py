"""One thread of the static timing model, stepped one instruction at a time.

The machine knows when each unit is free, and when each recent instruction finishes. It knows
nothing of annotations: a caller asks when a wait would pass, and says when the instruction issues.
"""

from typing import Final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.isa.swsb import ALL, MAX_TOKENS, PIPES, SRC
from iga_deps.timing.interlocks import INTERLOCKS, lowest_interlock
from iga_deps.timing.latency import DPAS_UNIT, UNITS, UNKNOWN_QUEUE_UNIT, Timing

# The machine remembers the last instructions of each pipe in a ring. It counts them modulo the size
# of that ring, in one byte for each pipe, so that all the counts of a moment are one integer.
_RING: Final = 128
_COUNT_BITS: Final = 8
_COUNTS_MASK: Final = 0x7F7F7F7F7F
_LONGER_THAN_ANY_LATENCY: Final = 1 << 30


def _count_of(pipe: i64, counts: i64) -> i64:
    return (counts >> (_COUNT_BITS * pipe)) & (_RING - 1)


def _with_one_more(pipe: i64, counts: i64) -> i64:
    return (counts + (1 << (_COUNT_BITS * pipe))) & _COUNTS_MASK


def slot_at(pipe: i64, counts: i64, distance: i64) -> i64:
    """Where the instruction at a distance is remembered. The next one is at distance 0."""
    return pipe * _RING + ((_count_of(pipe, counts) + 1 - distance) & (_RING - 1))


class Machine:
    """All times are cycles since the machine was made."""

    def __init__(self, branch_cycles: i64) -> None:
        self.branch_cycles: Final = branch_cycles
        self.now: i64 = 0  # the earliest issue of the next instruction
        self.counts: i64 = 0  # of the instructions that each pipe has issued
        # By unit: when it takes the next instruction, and when its last has read its sources.
        self.unit_free: Final = vec[i64]([0] * UNITS)
        self.unit_src: Final = vec[i64]([0] * UNITS)
        self.last_dpas: i64 = 0  # when the last dpas finishes
        self.interlock_ready: Final = vec[i64]([0] * INTERLOCKS)
        # By `slot_at`: when an in-order instruction finishes, and its index.
        self.finish: Final = vec[i64]([0] * (PIPES * _RING))
        self.finisher: Final = vec[i64]([-1] * (PIPES * _RING))
        # By token: the times of its last owner, and the index of that.
        self.src_at: Final = vec[i64]([0] * MAX_TOKENS)
        self.dst_at: Final = vec[i64]([0] * MAX_TOKENS)
        self.owner: Final = vec[i64]([-1] * MAX_TOKENS)
        # When the instruction that issued last has read its sources, and when it has finished.
        self.last_src: i64 = 0
        self.last_dst: i64 = 0

    def idle(self) -> None:
        """Let everything finish."""
        self.now += _LONGER_THAN_ANY_LATENCY

    def take_branch(self) -> None:
        self.now += self.branch_cycles - 1

    def earliest(self, timing: Timing) -> i64:
        """When an instruction could issue next, were it to wait for nothing."""
        issue = self.now
        if timing.unit >= 0:
            issue = max(issue, self.unit_free[timing.unit])
        rest = timing.interlocks_read
        while rest:
            issue = max(issue, self.interlock_ready[lowest_interlock(rest)])
            rest &= rest - 1
        return issue

    def awaited_slot(self, pipe: i64, distance: i64, counts: i64) -> i64:
        """The slot of the instruction that a distance waits for, at a moment with these counts.

        `A@N` waits for one in each pipe, and this is the one that finishes last.
        """
        if pipe != ALL:
            return slot_at(pipe, counts, distance)
        latest = slot_at(0, counts, distance)
        for each in range(1, PIPES):
            if self.finish[slot_at(each, counts, distance)] > self.finish[latest]:
                latest = slot_at(each, counts, distance)
        return latest

    def token_ready(self, use: i64, token: i64) -> i64:
        return self.src_at[token] if use == SRC else self.dst_at[token]

    def issue(self, index: i64, timing: Timing, cycle: i64, token: i64) -> None:
        """Issue instruction `index`, which sets `token` unless that is negative."""
        self.now = cycle + 1
        counts = self.counts
        if 0 <= timing.unit < PIPES:
            self.counts = _with_one_more(timing.unit, counts)
            self.finisher[slot_at(timing.unit, counts, 0)] = index
        elif token >= 0:
            self.owner[token] = index
        self.occupy(timing, cycle, counts, token)

    def occupy(self, timing: Timing, cycle: i64, counts: i64, token: i64) -> None:
        """Work out when an instruction reads, finishes and frees its unit.

        If it turns out to issue later, call this again with the `counts` of before its issue.
        """
        unit = timing.unit
        src = dst = cycle + timing.until_dst
        if unit >= 0:
            self.unit_free[unit] = max(self.unit_free[unit], cycle + timing.busy)
        if 0 <= unit < PIPES:  # a pipe finishes in order
            src = dst = max(dst, self.finish[slot_at(unit, counts, 1)])
            self.finish[slot_at(unit, counts, 0)] = dst
        elif unit >= 0:
            src = cycle + timing.until_src
            if unit != UNKNOWN_QUEUE_UNIT:  # a queue reads in order
                src = self.unit_src[unit] = max(src, self.unit_src[unit])
            dst = max(dst, src)
            if unit == DPAS_UNIT:
                dst = self.last_dpas = max(dst, self.last_dpas)
            if token >= 0:
                self.src_at[token], self.dst_at[token] = src, dst
        self.last_src, self.last_dst = src, dst
        rest = timing.interlocks_written
        while rest:
            bit = lowest_interlock(rest)
            rest &= rest - 1
            ready = cycle + timing.until_written(bit)
            self.interlock_ready[bit] = max(self.interlock_ready[bit], ready)
