"""Finds the sends that may linger: pending in the output at a point, though complete in the input.

They are few, and only they can lose an order (O3). State: for each token of the output, the
input's tokens of the sends that are pending under it, and the first and last index of those
sends. Join: union. Transfer: a wait of the input marks a token as complete, and one of the
output clears it.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.safety.input_orders import TokenUses
from iga_deps.assigner.safety.program import Program
from iga_deps.deps.dataflow import Dataflow
from iga_deps.deps.ops import BARRIER, MAY_WRITE_MEMORY
from iga_deps.deps.regions import Exit
from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.swsb import MAX_TOKENS

# The entries of each token in a state.
_INPUTS: Final = 0
_FIRST: Final = 1
_LAST: Final = 2
_ENTRIES: Final = 3
# Beside the bits of the input's tokens.
_COMPLETE: Final = 1 << MAX_TOKENS
_WRITES: Final = 2 << MAX_TOKENS
_NO_SENDS: Final = vec[i64]([0] * (MAX_TOKENS * _ENTRIES))


def lingering_sends(
    program: Program, points: vec[i64], given: TokenUses, output: TokenUses
) -> list[int]:
    search = _Search(program, points, given, output)
    search.solve()
    lingering: list[int] = []
    until = vec[i64]([-1] * MAX_TOKENS)
    for index in range(len(points)):
        token = output.token[index]
        if token >= 0 and points[index]:
            until[token] = max(until[token], search.ranges[index])
            if index <= until[token]:
                lingering.append(index)
    return lingering


@final
class _Search(Dataflow):
    def __init__(
        self, program: Program, points: vec[i64], given: TokenUses, output: TokenUses
    ) -> None:
        super().__init__(program.regions)
        self.points: Final = points
        self.given: Final = given
        self.output: Final = output
        # The last of some lingering sends under one token, by the first.
        self.ranges: Final = vec[i64]([-1] * len(points))
        self.states: Final = [_NO_SENDS] * len(program.regions)
        self.tokens_at: Final = vec[i64]([0] * len(program.regions))
        self.state: Final = _NO_SENDS[:]
        self.tokens: i64 = 0  # whose entries have a meaning
        self.complete: i64 = 0  # those of them that may be marked as complete

    def load(self, number: i64, assumes_worst: bool) -> None:
        rest = self.tokens = self.complete = self.tokens_at[number]
        known = self.states[number]
        while rest:
            first = lowest_bit(rest) * _ENTRIES
            rest &= rest - 1
            for entry in range(first, first + _ENTRIES):
                self.state[entry] = known[entry]

    def join(self, edge: Exit) -> bool:
        number, rest, state = edge.target, self.tokens, self.state
        if rest and not self.tokens_at[number]:
            self.states[number] = _NO_SENDS[:]
        known = self.states[number]
        completed = self.given.awaited_above[edge.end] if edge.falls_through else 0
        grew = False
        while rest:
            at = lowest_bit(rest) * _ENTRIES
            inputs = known[at + _INPUTS] | _completed(state[at + _INPUTS], completed)
            first, last = state[at + _FIRST], max(state[at + _LAST], known[at + _LAST])
            if self.tokens_at[number] & rest & -rest:
                first = min(first, known[at + _FIRST])
            if inputs != known[at] or first != known[at + _FIRST] or last != known[at + _LAST]:
                known[at + _INPUTS], known[at + _FIRST], known[at + _LAST] = inputs, first, last
                grew = True
            rest &= rest - 1
        self.tokens_at[number] |= self.tokens
        return grew

    def transfer(self, start: i64, end: i64) -> None:
        given, output = self.given, self.output
        for index in range(start, end):
            self.tokens &= ~(output.awaited[index] | output.claimed[index])
            if given.awaited[index] | given.claimed[index]:
                self._complete(given.awaited[index] | given.claimed[index])
            if self.points[index]:
                self._note_lingering(self.points[index])
                if output.token[index] >= 0 and given.token[index] >= 0:
                    self._add(index)

    def _complete(self, completed: i64) -> None:
        rest = self.tokens
        while rest:
            at = lowest_bit(rest) * _ENTRIES + _INPUTS
            if self.state[at] & completed:
                self.state[at] = _completed(self.state[at], completed)
                self.complete |= rest & -rest
            rest &= rest - 1

    def _note_lingering(self, kind: i64) -> None:
        wanted: i64 = _COMPLETE if kind & (BARRIER | MAY_WRITE_MEMORY) else _COMPLETE | _WRITES
        rest = self.tokens & self.complete
        while rest:
            at = lowest_bit(rest) * _ENTRIES
            if self.state[at + _INPUTS] & wanted == wanted:
                first = self.state[at + _FIRST]
                self.ranges[first] = max(self.state[at + _LAST], self.ranges[first])
            elif not self.state[at + _INPUTS] & _COMPLETE:
                self.complete ^= rest & -rest
            rest &= rest - 1

    def _add(self, index: i64) -> None:
        state, token = self.state, self.output.token[index]
        at = token * _ENTRIES
        if not self.tokens >> token & 1:
            state[at + _INPUTS], state[at + _FIRST], state[at + _LAST] = 0, index, index
        self.tokens |= 1 << token
        state[at + _INPUTS] |= 1 << self.given.token[index]
        if self.points[index] & MAY_WRITE_MEMORY:
            state[at + _INPUTS] |= _WRITES
        state[at + _FIRST] = min(state[at + _FIRST], index)
        state[at + _LAST] = max(state[at + _LAST], index)


def _completed(inputs: i64, tokens: i64) -> i64:
    return inputs & ~tokens | _COMPLETE if inputs & tokens else inputs
