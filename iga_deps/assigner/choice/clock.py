"""Follows the static timing model through a region, to put a price on each possible wait."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.choice.estimates import FLAG_REGISTERS, Estimate
from iga_deps.assigner.choice.tuning import CYCLE
from iga_deps.assigner.safety.slots import Slot
from iga_deps.assigner.safety.tracker import Tracker
from iga_deps.isa.swsb import ALL, MAX_TOKENS, PIPES, SRC
from iga_deps.timing.latency import FLAG_CYCLES, UNITS

_RING: Final = 128
_HISTORY: Final = 8  # older instructions have finished by the top of a region
_LONG_AGO: Final = 1 << 20

# How `save` lays out the times that are still to come.
_SLACK: Final = 0
_FIRST_PIPE: Final = 1
_FIRST_TOKEN: Final = _FIRST_PIPE + PIPES
_NO_TIMES: Final = vec[i64]([0] * (_FIRST_TOKEN + 3 * MAX_TOKENS))


@final
class Clock:
    def __init__(self, tracker: Tracker, estimates: list[Estimate]) -> None:
        tokens: i64 = len(tracker.setter)
        self.estimates: Final = estimates
        self.slots: Final = tracker.slots
        self.tokens: Final = tokens
        self.pipes: Final = tracker.pipes.used
        self.counts: Final = tracker.pipes.counts
        self.setter: Final = tracker.setter
        self.branch_cycles: Final[i64] = tracker.target.platform.latency.branch
        self.now: i64 = 0  # the earliest issue of the next node
        self.bound: i64 = 0  # when the text will end, as far as is known
        self.finish: Final = vec[i64]([0] * (PIPES * _RING))
        self.unit_free: Final = vec[i64]([0] * UNITS)
        self.unit_src: Final = vec[i64]([0] * UNITS)
        self.flag_ready: Final = vec[i64]([0] * FLAG_REGISTERS)
        self.src_at: Final = vec[i64]([0] * tokens)
        self.dst_at: Final = vec[i64]([0] * tokens)
        self.latency: Final = vec[i64]([0] * tokens)

    def save(self, following: i64, is_taken: bool) -> vec[i64]:
        """The times to come, counted from the issue of `following`."""
        delay = self.branch_cycles * i64(is_taken)
        now = self.now + delay
        saved = _NO_TIMES[: _FIRST_TOKEN + 3 * self.tokens]
        saved[_SLACK] = 0 if delay else max(self.bound - now - self.estimates[following].tail, 0)
        for pipe in range(self.pipes):
            saved[_FIRST_PIPE + pipe] = self.finish[_slot(pipe, self.counts[pipe])] - now
        for token in range(self.tokens):
            saved[_FIRST_TOKEN + 3 * token] = self.src_at[token] - now
            saved[_FIRST_TOKEN + 3 * token + 1] = self.dst_at[token] - now
            saved[_FIRST_TOKEN + 3 * token + 2] = self.latency[token]
        return saved

    def load(self, saved: vec[i64], first: i64) -> None:
        """Start a region. With nothing saved, the machine is idle."""
        now = self.now = self.now + _LONG_AGO
        self.bound = now + self.estimates[first].tail
        if not len(saved):
            return
        self.bound += saved[_SLACK]
        for pipe in range(self.pipes):
            for back in range(_HISTORY):
                slot = _slot(pipe, self.counts[pipe] - back)
                self.finish[slot] = now + saved[_FIRST_PIPE + pipe] - 2 * back
        for token in range(self.tokens):
            self.src_at[token] = now + saved[_FIRST_TOKEN + 3 * token]
            self.dst_at[token] = now + saved[_FIRST_TOKEN + 3 * token + 1]
            self.latency[token] = saved[_FIRST_TOKEN + 3 * token + 2]

    def forget_slack(self, following: i64) -> None:
        self.bound = self.now + self.estimates[following].tail

    def arrive(self, slot: Slot) -> None:
        """Take an instruction to issue at its earliest, were it to wait for nothing."""
        estimate = self.estimates[slot.index]
        issue = self.now
        if estimate.unit >= 0:
            issue = max(issue, self.unit_free[estimate.unit])
        for flag in range(FLAG_REGISTERS if estimate.flags else 0):
            if estimate.flags >> flag & 1:
                issue = max(issue, self.flag_ready[flag])
        estimate.issue = issue

    def distance_ready(self, index: i64, pipe: i64, distance: i64) -> i64:
        if pipe != ALL:
            return self.finish[_slot(pipe, (self.slots[index].counts >> 8 * pipe) - distance + 1)]
        ready: i64 = 0
        for each in range(self.pipes):
            ready = max(ready, self.distance_ready(index, each, distance))
        return ready

    def token_ready(self, use: i64, token: i64) -> i64:
        return self.src_at[token] if use == SRC else self.dst_at[token]

    def expect(self, index: i64, issue: i64) -> None:
        """An instruction cannot issue earlier than this, whatever is decided."""
        estimate = self.estimates[index]
        estimate.issue = max(estimate.issue, issue)
        self.bound = max(self.bound, estimate.issue + estimate.tail)

    def cost(self, index: i64, issue: i64) -> i64:
        """The price of holding an instruction back until `issue`."""
        estimate = self.estimates[index]
        if issue <= estimate.issue:
            return 0
        return CYCLE * max(issue + estimate.tail - self.bound, 0) + (issue - estimate.issue)

    def delay(self, index: i64, issue: i64, current: i64) -> None:
        """Hold back an instruction, and with it those up to `current`."""
        while index < current and issue > self.estimates[index].issue:
            self.expect(index, issue)
            self._occupy(self.slots[index])
            issue += 1
            index += 1
        if index == current:
            self.expect(current, issue)

    def issue(self, slot: Slot) -> None:
        self.expect(slot.index, 0)
        self.now = self.estimates[slot.index].issue + 1
        self._occupy(slot)

    def _occupy(self, slot: Slot) -> None:
        node = self.estimates[slot.index]
        unit = node.unit
        if unit < 0:
            return
        issue = node.issue
        self.unit_free[unit] = max(self.unit_free[unit], issue + node.busy)
        if unit < PIPES:
            counts = slot.requirement.counts and slot.requirement.pipe == unit
            stamp = (slot.counts >> 8 * unit) + i64(counts)
            earlier = self.finish[_slot(unit, stamp - 1)]
            self.finish[_slot(unit, stamp)] = max(issue + node.dst_cycles, earlier)
            for flag in range(FLAG_REGISTERS if node.flags else 0):
                if node.flags >> FLAG_REGISTERS + flag & 1:
                    self.flag_ready[flag] = issue + FLAG_CYCLES
        elif slot.owns_token() and self.setter[slot.token] == slot.index:
            src = self.unit_src[unit] = max(self.unit_src[unit], issue + node.src_cycles)
            self.src_at[slot.token] = src
            self.dst_at[slot.token] = max(src, issue + node.dst_cycles)
            self.latency[slot.token] = node.dst_cycles


def _slot(pipe: i64, stamp: i64) -> i64:
    return pipe * _RING + (stamp & _RING - 1)


def blend(known: vec[i64], other: vec[i64], tokens: i64) -> None:
    """Take from another path the times of `tokens`, where they are later."""
    for token in range((len(known) - _FIRST_TOKEN) // 3):
        first = _FIRST_TOKEN + 3 * token
        if tokens >> token & 1 and other[first + 1] > known[first + 1]:
            for index in range(first, first + 3):
                known[index] = other[index]
