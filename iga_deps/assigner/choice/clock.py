"""Runs the timing model along with the walk of a region, to put a price on each possible wait."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.choice.estimates import Estimates
from iga_deps.assigner.choice.tuning import CYCLE
from iga_deps.assigner.safety.pipes import REACH
from iga_deps.assigner.safety.slots import Slot, Wait
from iga_deps.assigner.safety.tracker import Tracker
from iga_deps.isa.swsb import MAX_DISTANCE, MAX_TOKENS, PIPES
from iga_deps.timing.machine import Machine, slot_at

# How `save` lays out the times that are still to come.
_SLACK: Final = 0
_FIRST_PIPE: Final = 1
_FIRST_TOKEN: Final = _FIRST_PIPE + PIPES
_NO_TIMES: Final = vec[i64]([0] * (_FIRST_TOKEN + 3 * MAX_TOKENS))


@final
class Clock(Machine):
    """A machine whose recent instructions can still be held back, as waits move up to them."""

    def __init__(self, tracker: Tracker, estimates: Estimates) -> None:
        super().__init__(estimates.branch_cycles)
        self.slots: Final = tracker.slots
        self.pipes: Final = tracker.pipes
        self.tokens: Final[i64] = len(tracker.setter)
        self.timings: Final = estimates.timings
        self.tails: Final = estimates.tails
        # By instruction: its issue, and the machine's `counts` just before it.
        self.issues: Final = vec[i64]([0] * len(tracker.slots))
        self.counts_at: Final = vec[i64]([0] * len(tracker.slots))
        self.latency: Final = vec[i64]([0] * MAX_TOKENS)  # of the last owner of each token
        self.end: i64 = 0  # when the text will end, as far as is known
        self.top: i64 = 0  # the first instruction of the region
        self.last_uncounted: i64 = -1  # the last one in a pipe that no distance may count

    def save(self, following: i64, is_taken: bool) -> vec[i64]:
        """The times to come, counted from the issue of `following`."""
        now = self.now + self.branch_cycles * i64(is_taken)
        saved = _NO_TIMES[: _FIRST_TOKEN + 3 * self.tokens]
        saved[_SLACK] = 0 if is_taken else max(self.end - now - self.tails[following], 0)
        for pipe in range(PIPES):
            saved[_FIRST_PIPE + pipe] = self.finish[slot_at(pipe, self.counts, 1)] - now
        for token in range(self.tokens):
            saved[_FIRST_TOKEN + 3 * token] = self.src_at[token] - now
            saved[_FIRST_TOKEN + 3 * token + 1] = self.dst_at[token] - now
            saved[_FIRST_TOKEN + 3 * token + 2] = self.latency[token]
        return saved

    def load(self, saved: vec[i64], first: i64) -> None:
        """Start a region. With nothing saved, the machine is idle."""
        self.idle()
        self.top, self.last_uncounted = first, -1
        now = self.now
        self.end = now + self.tails[first]
        if not len(saved):
            return
        self.end += saved[_SLACK]
        for pipe in range(PIPES):
            for back in range(MAX_DISTANCE if saved[_FIRST_PIPE + pipe] > 0 else 0):
                finish = now + saved[_FIRST_PIPE + pipe] - 2 * back
                self.finish[slot_at(pipe, self.counts, back + 1)] = finish
        for token in range(self.tokens):
            self.src_at[token] = now + saved[_FIRST_TOKEN + 3 * token]
            self.dst_at[token] = now + saved[_FIRST_TOKEN + 3 * token + 1]
            self.latency[token] = saved[_FIRST_TOKEN + 3 * token + 2]

    def forget_slack(self, following: i64) -> None:
        self.end = self.now + self.tails[following]

    def arrive(self, index: i64) -> None:
        """Take an instruction to issue at its earliest, were it to wait for nothing."""
        self.issues[index] = self.earliest(self.timings[index])
        self.counts_at[index] = self.counts

    def distance_ready(self, index: i64, pipe: i64, distance: i64) -> i64:
        return self.finish[self.awaited_slot(pipe, distance, self.counts_at[index])]

    def producer_ready(self, index: i64, wait: Wait) -> i64:
        """When the producer itself finishes. A distance may have to name a younger instruction."""
        pipe = wait.pipe
        distance = self.pipes.counts[pipe] - wait.number + 1
        above = self.last_uncounted
        while above >= max(self.top, index - REACH):
            if self.pipes.count_at(self.slots[above], pipe) < wait.number:
                break
            requirement = self.slots[above].requirement
            distance += i64(requirement.op.pipe == pipe and requirement.pipe != pipe)
            above -= 1
        return self.distance_ready(index, pipe, distance)

    def expect(self, index: i64, issue: i64) -> None:
        """An instruction cannot issue earlier than this, whatever is decided."""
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
            if token >= 0 and self.owner[token] != index:
                token = -1
            self.occupy(self.timings[index], issue, self.counts_at[index], token)
            issue += 1
            index += 1
        if index == current:
            self.expect(current, issue)

    def advance(self, slot: Slot) -> None:
        index, token = slot.index, _token_set_by(slot)
        timing = self.timings[index]
        self.expect(index, 0)
        self.issue(index, timing, self.issues[index], token)
        if token >= 0:
            self.latency[token] = timing.until_dst
        elif timing.unit != slot.requirement.pipe and 0 <= timing.unit < PIPES:
            self.last_uncounted = index


def _token_set_by(slot: Slot) -> i64:
    return slot.token if slot.owns_token() else i64(-1)


def blend(known: vec[i64], other: vec[i64], tokens: i64) -> None:
    """Take from another path the times of `tokens`, where they are later."""
    for token in range((len(known) - _FIRST_TOKEN) // 3):
        first = _FIRST_TOKEN + 3 * token
        if tokens >> token & 1 and other[first + 1] > known[first + 1]:
            for index in range(first, first + 3):
                known[index] = other[index]
