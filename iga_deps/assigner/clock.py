"""Follows the static timing model through a region, to put a price on each possible wait."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.nodes import FLAG_REGISTERS, Node
from iga_deps.isa.swsb import ALL, MAX_TOKENS, PIPES, SRC
from iga_deps.timing.latency import FLAG_CYCLES, UNITS

CYCLE: Final = 16  # the cost of one cycle on the critical path; one off it costs 1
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
    def __init__(self, nodes: list[Node], tokens: i64, pipes: i64) -> None:
        self.nodes: Final = nodes
        self.tokens: Final = tokens
        self.pipes: Final = pipes
        self.now: i64 = 0  # the earliest issue of the next node
        self.bound: i64 = 0  # when the text will end, as far as is known
        # An in-order node's stamp is its pipe's count once it has issued.
        self.counts: Final = vec[i64]([_RING] * PIPES)
        self.packed_counts: i64 = 0
        self.finish: Final = vec[i64]([0] * (PIPES * _RING))
        self.unit_free: Final = vec[i64]([0] * UNITS)
        self.unit_src: Final = vec[i64]([0] * UNITS)
        self.flag_ready: Final = vec[i64]([0] * FLAG_REGISTERS)
        self.src_at: Final = vec[i64]([0] * tokens)
        self.dst_at: Final = vec[i64]([0] * tokens)
        self.latency: Final = vec[i64]([0] * tokens)
        self.setter: Final = vec[i64]([-1] * tokens)  # its node, if that is in this region

    def save(self, following: Node, delay: i64) -> vec[i64]:
        """The times to come, counted from the issue of `following` after `delay` cycles."""
        now = self.now + delay
        saved = _NO_TIMES[: _FIRST_TOKEN + 3 * self.tokens]
        saved[_SLACK] = 0 if delay else max(self.bound - now - following.tail, 0)
        for pipe in range(self.pipes):
            saved[_FIRST_PIPE + pipe] = self.finish[_slot(pipe, self.counts[pipe])] - now
        for token in range(self.tokens):
            saved[_FIRST_TOKEN + 3 * token] = self.src_at[token] - now
            saved[_FIRST_TOKEN + 3 * token + 1] = self.dst_at[token] - now
            saved[_FIRST_TOKEN + 3 * token + 2] = self.latency[token]
        return saved

    def load(self, saved: vec[i64], first: Node) -> None:
        """Start a region. With nothing saved, the machine is idle."""
        now = self.now = self.now + _LONG_AGO
        self.bound = now + first.tail
        for token in range(self.tokens):
            self.setter[token] = -1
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

    def forget_slack(self, following: Node) -> None:
        self.bound = self.now + following.tail

    def arrive(self, node: Node) -> None:
        """Set `node.issue` to its earliest, were it to wait for nothing."""
        issue = self.now
        if node.unit >= 0:
            issue = max(issue, self.unit_free[node.unit])
        for flag in range(FLAG_REGISTERS if node.flags else 0):
            if node.flags >> flag & 1:
                issue = max(issue, self.flag_ready[flag])
        node.issue = issue
        node.stamps = self.packed_counts

    def count_at(self, node: Node, pipe: i64) -> i64:
        """The count of a pipe just before a recent node."""
        count = self.counts[pipe]
        return count - (count - (node.stamps >> 8 * pipe) & _RING - 1)

    def distance_ready(self, node: Node, pipe: i64, distance: i64) -> i64:
        if pipe != ALL:
            return self.finish[_slot(pipe, (node.stamps >> 8 * pipe) - distance + 1)]
        ready: i64 = 0
        for each in range(self.pipes):
            ready = max(ready, self.distance_ready(node, each, distance))
        return ready

    def token_ready(self, use: i64, token: i64) -> i64:
        return self.src_at[token] if use == SRC else self.dst_at[token]

    def expect(self, node: Node, issue: i64) -> None:
        """`node` cannot issue earlier than this, whatever is decided."""
        node.issue = max(node.issue, issue)
        self.bound = max(self.bound, node.issue + node.tail)

    def cost(self, node: Node, issue: i64) -> i64:
        """The price of holding `node` back until `issue`."""
        if issue <= node.issue:
            return 0
        return CYCLE * max(issue + node.tail - self.bound, 0) + (issue - node.issue)

    def delay(self, node: Node, issue: i64, current: Node) -> None:
        """Hold back `node`, and with it the nodes up to `current`."""
        index = node.index
        while index < current.index and issue > self.nodes[index].issue:
            delayed = self.nodes[index]
            self.expect(delayed, issue)
            self._occupy(delayed)
            issue += 1
            index += 1
        if index == current.index:
            self.expect(current, issue)

    def issue(self, node: Node) -> None:
        self.expect(node, 0)
        self.now = node.issue + 1
        pipe = node.unit
        if 0 <= pipe < PIPES and node.counts and node.pipe == pipe:
            self.counts[pipe] += 1
            cleared = self.packed_counts & ~(0xFF << 8 * pipe)
            self.packed_counts = cleared | (self.counts[pipe] & _RING - 1) << 8 * pipe
        if node.takes_token and node.token >= 0:
            self.setter[node.token] = node.index
        self._occupy(node)

    def _occupy(self, node: Node) -> None:
        unit = node.unit
        if unit < 0:
            return
        issue = node.issue
        self.unit_free[unit] = max(self.unit_free[unit], issue + node.busy)
        if unit < PIPES:
            stamp = (node.stamps >> 8 * unit) + (1 if node.counts and node.pipe == unit else 0)
            slot = _slot(unit, stamp)
            self.finish[slot] = max(issue + node.dst_cycles, self.finish[_slot(unit, stamp - 1)])
            for flag in range(FLAG_REGISTERS if node.flags else 0):
                if node.flags >> FLAG_REGISTERS + flag & 1:
                    self.flag_ready[flag] = issue + FLAG_CYCLES
        elif node.takes_token and node.token >= 0 and self.setter[node.token] == node.index:
            src = self.unit_src[unit] = max(self.unit_src[unit], issue + node.src_cycles)
            self.src_at[node.token] = src
            self.dst_at[node.token] = max(src, issue + node.dst_cycles)
            self.latency[node.token] = node.dst_cycles


def _slot(pipe: i64, stamp: i64) -> i64:
    return pipe * _RING + (stamp & _RING - 1)


def blend(known: vec[i64], other: vec[i64], tokens: i64) -> None:
    """Take from another path the times of `tokens`, where they are later."""
    for token in range((len(known) - _FIRST_TOKEN) // 3):
        first = _FIRST_TOKEN + 3 * token
        if tokens >> token & 1 and other[first + 1] > known[first + 1]:
            for index in range(first, first + 3):
                known[index] = other[index]
