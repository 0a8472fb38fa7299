"""Runs the timing model along with the walk of a region, to put a price on each possible wait.

An instruction's issue plus its tail (`estimates.py`) is a bound on when the text can end. The
clock keeps the highest such bound so far. An instruction's *slack* is how long it can be held back
without raising that. A delay within the slack is nearly free, and each cycle beyond costs `CYCLE`.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.choice.estimates import Estimates
from iga_deps.assigner.choice.tuning import CYCLE
from iga_deps.assigner.safety.pipes import REACH
from iga_deps.assigner.safety.slots import Slot, Wait
from iga_deps.assigner.safety.tracker import Tracker
from iga_deps.deps.instructions.waits import NO_TOKEN
from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.swsb import MAX_DISTANCE, MAX_TOKENS, PIPES
from iga_deps.timing.machine import Machine, slot_at

# Saved times are one vector: the slack, when each pipe finishes, and three entries for each token.
_SLACK: Final = 0
_FIRST_PIPE: Final = 1
_SRC: Final = 0
_DST: Final = 1
_LATENCY: Final = 2
_CYCLES_APART: Final = 2  # a guess for the instructions of a pipe before its last one


def _token_entry(token: i64, part: i64) -> i64:
    return _FIRST_PIPE + PIPES + 3 * token + part


_NO_TIMES: Final = vec[i64]([0] * _token_entry(MAX_TOKENS, 0))


@final
class Clock(Machine):
    """A machine whose recent instructions can still be held back, as waits move up to them."""

    def __init__(self, tracker: Tracker, estimates: Estimates) -> None:
        super().__init__(estimates.branch_cycles)
        self.slots: Final = tracker.slots
        self.pipes: Final = tracker.pipes
        self.token_count: Final = tracker.token_count
        self.timings: Final = estimates.timings
        self.tails: Final = estimates.tails
        # By instruction: the cycle of its issue, and the machine's `counts` just before it.
        self.issues: Final = vec[i64]([0] * len(tracker.slots))
        self.counts_at: Final = vec[i64]([0] * len(tracker.slots))
        self.latency: Final = vec[i64]([0] * MAX_TOKENS)  # of the last owner of each token
        self.end: i64 = 0  # when the text will end, as far as is known
        self.top: i64 = 0  # the first instruction of the region
        # The last instruction that the machine counts in a pipe, although a distance may not.
        self.last_uncounted: i64 = -1

    def save(self, following: i64, is_taken: bool) -> vec[i64]:
        """The times to come, counted from the issue of instruction `following`."""
        now = self.now + self.branch_cycles if is_taken else self.now
        saved = _NO_TIMES[: _token_entry(self.token_count, 0)]
        if not is_taken:
            saved[_SLACK] = max(self.end - now - self.tails[following], 0)
        for pipe in range(PIPES):
            saved[_FIRST_PIPE + pipe] = self.finish[slot_at(pipe, self.counts, 1)] - now
        for token in range(self.token_count):
            saved[_token_entry(token, _SRC)] = self.src_at[token] - now
            saved[_token_entry(token, _DST)] = self.dst_at[token] - now
            saved[_token_entry(token, _LATENCY)] = self.latency[token]
        return saved

    def load(self, saved: vec[i64], first: i64) -> None:
        """Start a region at instruction `first`. With nothing saved, the machine is idle."""
        self.idle()
        self.top, self.last_uncounted = first, -1
        now = self.now
        self.end = now + self.tails[first]
        if len(saved) == 0:
            return
        self.end += saved[_SLACK]
        for pipe in range(PIPES):
            if saved[_FIRST_PIPE + pipe] > 0:
                for age in range(MAX_DISTANCE):
                    finish = now + saved[_FIRST_PIPE + pipe] - _CYCLES_APART * age
                    self.finish[slot_at(pipe, self.counts, age + 1)] = finish
        for token in range(self.token_count):
            self.src_at[token] = now + saved[_token_entry(token, _SRC)]
            self.dst_at[token] = now + saved[_token_entry(token, _DST)]
            self.latency[token] = saved[_token_entry(token, _LATENCY)]

    def forget_slack(self, following: i64) -> None:
        self.end = self.now + self.tails[following]

    def arrive(self, index: i64) -> None:
        """Take an instruction to issue at its earliest, were it to wait for nothing."""
        self.issues[index] = self.earliest(self.timings[index])
        self.counts_at[index] = self.counts

    def distance_ready(self, index: i64, pipe: i64, distance: i64) -> i64:
        """When a distance on this instruction passes."""
        return self.finish[self.awaited_slot(pipe, distance, self.counts_at[index])]

    def producer_ready(self, index: i64, wait: Wait) -> i64:
        """When the producer itself finishes. A distance may have to name a younger instruction."""
        pipe = wait.pipe
        distance = self.pipes.counts[pipe] - wait.number + 1
        for above in range(self.last_uncounted, max(self.top, index - REACH) - 1, -1):
            if self.pipes.count_at(self.slots[above], pipe) < wait.number:
                break
            requirement = self.slots[above].requirement
            if requirement.op.pipe == pipe and requirement.pipe != pipe:
                distance += 1
        return self.distance_ready(index, pipe, distance)

    def expect(self, index: i64, issue: i64) -> None:
        """Take note that an instruction cannot issue earlier than this, whatever is decided."""
        issue = self.issues[index] = max(self.issues[index], issue)
        self.end = max(self.end, issue + self.tails[index])

    def cost(self, index: i64, issue: i64) -> i64:
        """The price of holding an instruction back until `issue`."""
        delay = issue - self.issues[index]
        if delay <= 0:
            return 0
        return CYCLE * max(issue + self.tails[index] - self.end, 0) + delay

    def delay(self, index: i64, issue: i64, current: i64) -> None:
        """Hold back an instruction, and with it those up to `current`."""
        while index < current and issue > self.issues[index]:
            self.expect(index, issue)
            token = _token_set_by(self.slots[index])
            if token != NO_TOKEN and self.owner[token] != index:
                token = NO_TOKEN  # it has been set again since
            self.occupy(self.timings[index], issue, self.counts_at[index], token)
            issue += 1
            index += 1
        if index == current:
            self.expect(current, issue)

    def advance(self, slot: Slot) -> None:
        """Issue the instruction at hand."""
        index, token = slot.index, _token_set_by(slot)
        timing = self.timings[index]
        issue = self.issues[index]
        self.end = max(self.end, issue + self.tails[index])
        self.issue(index, timing, issue, token)
        if token != NO_TOKEN:
            self.latency[token] = timing.until_dst
        elif timing.unit != slot.requirement.pipe and 0 <= timing.unit < PIPES:
            self.last_uncounted = index


def _token_set_by(slot: Slot) -> i64:
    return slot.token if slot.owns_token() else i64(NO_TOKEN)


def take_later_times(saved: vec[i64], other: vec[i64], tokens: i64) -> None:
    """Copy into `saved` the times that `tokens` have on another path, where those are later."""
    while tokens:
        token = lowest_bit(tokens)
        tokens &= tokens - 1
        if other[_token_entry(token, _DST)] > saved[_token_entry(token, _DST)]:
            for entry in range(_token_entry(token, 0), _token_entry(token + 1, 0)):
                saved[entry] = other[entry]
