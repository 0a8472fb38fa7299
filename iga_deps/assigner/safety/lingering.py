"""Finds the sends that may linger: pending in the output at a point, though complete in the input.

They are few, and only they can lose an order (O3). Two analyses find them, and both join by union.

The first goes forward. Its state is, for each token of the output, the input's tokens of the sends
that are pending under it. A wait of the input marks a token as complete, and one of the output
clears it. So it tells under which tokens a send may linger at each point.

The second goes backward from those points, with a set of tokens, to the sends that own them.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.safety.input_orders import TokenUses
from iga_deps.assigner.safety.program import Program
from iga_deps.deps.ops import BARRIER, MAY_WRITE_MEMORY
from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.swsb import MAX_TOKENS
from iga_deps.kernel.flow.dataflow import Dataflow
from iga_deps.kernel.flow.regions import Exit, reversed_regions

# Beside the bits of the input's tokens.
_COMPLETE: Final = 1 << MAX_TOKENS
_WRITES: Final = 2 << MAX_TOKENS
_NO_SENDS: Final = vec[i64]([0] * MAX_TOKENS)


def lingering_sends(
    program: Program, points: vec[i64], given: TokenUses, output: TokenUses
) -> tuple[list[int], vec[i64]]:
    """The sends, and for each point the tokens under which they may linger there."""
    tokens = _Tokens(program, points, given, output)
    tokens.solve()
    if not tokens.found_any:
        return [], tokens.lingering
    owners = _Owners(program, tokens)
    owners.solve()
    return sorted(owners.sends), tokens.lingering


@final
class _Tokens(Dataflow):
    def __init__(
        self, program: Program, points: vec[i64], given: TokenUses, output: TokenUses
    ) -> None:
        super().__init__(program.regions)
        self.points: Final = points
        self.given: Final = given
        self.output: Final = output
        self.lingering: Final = vec[i64]([0] * len(points))  # the tokens, at each point
        self.found_any = False
        self.states: Final = [_NO_SENDS] * len(program.regions)
        self.tokens_at: Final = vec[i64]([0] * len(program.regions))
        self.state = _NO_SENDS
        self.tokens: i64 = 0  # whose entries have a meaning
        self.complete: i64 = 0  # those of them that may be marked as complete

    def load(self, number: i64, assumes_worst: bool) -> None:
        self.tokens = self.complete = self.tokens_at[number]
        self.state = self.states[number][:]

    def join(self, edge: Exit) -> bool:
        number, rest, state = edge.target, self.tokens, self.state
        if rest and not self.tokens_at[number]:
            self.states[number] = _NO_SENDS[:]
        known = self.states[number]
        completed = self.given.awaited_above[edge.end] if edge.falls_through else 0
        news: i64 = 0
        while rest:
            token = lowest_bit(rest)
            rest &= rest - 1
            inputs = _completed(state[token], completed)
            news |= inputs & ~known[token]
            known[token] |= inputs
        self.tokens_at[number] |= self.tokens
        return news != 0

    def transfer(self, start: i64, end: i64) -> None:
        given, output = self.given, self.output
        for index in range(start, end):
            self.tokens &= ~(output.awaited[index] | output.claimed[index])
            if given.awaited[index] | given.claimed[index]:
                self._complete(given.awaited[index] | given.claimed[index])
            if self.points[index]:
                self._note_lingering(index)
                if output.token[index] >= 0 and given.token[index] >= 0:
                    self._add(index)

    def _complete(self, completed: i64) -> None:
        rest, state = self.tokens, self.state
        while rest:
            token = lowest_bit(rest)
            if state[token] & completed:
                state[token] = _completed(state[token], completed)
                self.complete |= rest & -rest
            rest &= rest - 1

    def _note_lingering(self, index: i64) -> None:
        orders_loads = self.points[index] & (BARRIER | MAY_WRITE_MEMORY) != 0
        wanted: i64 = _COMPLETE if orders_loads else _COMPLETE | _WRITES
        rest = self.tokens & self.complete
        while rest:
            inputs = self.state[lowest_bit(rest)]
            if inputs & wanted == wanted:
                self.lingering[index] |= rest & -rest
                self.found_any = True
            elif not inputs & _COMPLETE:
                self.complete ^= rest & -rest
            rest &= rest - 1

    def _add(self, index: i64) -> None:
        state, token = self.state, self.output.token[index]
        if not self.tokens >> token & 1:
            state[token] = 0
        self.tokens |= 1 << token
        state[token] |= 1 << self.given.token[index]
        if self.points[index] & MAY_WRITE_MEMORY:
            state[token] |= _WRITES


def _completed(inputs: i64, tokens: i64) -> i64:
    return inputs & ~tokens | _COMPLETE if inputs & tokens else inputs


@final
class _Owners(Dataflow):
    def __init__(self, program: Program, tokens: _Tokens) -> None:
        super().__init__(reversed_regions(program.graph))
        self.points: Final = tokens.points
        self.output: Final = tokens.output
        self.lingering: Final = tokens.lingering
        self.below: Final = vec[i64]([0] * len(self.regions))
        self.tokens: i64 = 0  # whose owners may linger further on
        self.sends: Final[set[int]] = set()

    def load(self, number: i64, assumes_worst: bool) -> None:
        self.tokens = self.below[number]

    def transfer(self, start: i64, end: i64) -> None:
        output, tokens = self.output, self.tokens
        for index in range(end - 1, start - 1, -1):
            if self.points[index]:
                if output.token[index] >= 0 and tokens >> output.token[index] & 1:
                    self.sends.add(index)
                tokens |= self.lingering[index]
            tokens &= ~(output.awaited[index] | output.claimed[index])
        self.tokens = tokens

    def join(self, edge: Exit) -> bool:
        grew = self.tokens & ~self.below[edge.target] != 0
        self.below[edge.target] |= self.tokens
        return grew
