"""Finds the orders of rule O3: which sends the input has completed before which later ones.

State: three sets of sends. They are those that may be pending, those that surely are on some
path, and those that a written wait has retired. Join: union. Transfer: a wait moves sends from the
first two sets to the third, and a send joins the first two.

A pending send is not ordered, so here a path too many would lose an order. The flow graph has
such paths where it merges call sites, or threads with and without channels. Nothing is sure there.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr, u8

from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.send_sets import SendSet
from iga_deps.deps.ops import BARRIER, MAY_WRITE_MEMORY
from iga_deps.deps.waits import written_waits
from iga_deps.isa.swsb import MAX_TOKENS, UNUSED
from iga_deps.kernel.flow.dataflow import Dataflow
from iga_deps.kernel.flow.regions import Exit
from iga_deps.kernel.offsets import UNSEEN

_NO_BLOCKS: Final[set[int]] = set()


@final
class TokenUses:
    """What a kernel does with tokens at each instruction, and in the syncs just before it."""

    def __init__(
        self, awaited: vec[i64], claimed: vec[i64], token: vec[i64], awaited_above: vec[i64]
    ) -> None:
        self.awaited: Final = awaited  # with `.dst` or `sync.allwr`
        self.claimed: Final = claimed
        self.token: Final = token  # that it sets or counts on
        # Syncs above a branch target run only on the way that falls into it.
        self.awaited_above: Final = awaited_above

    def with_waits(self, waits: dict[int, int]) -> "TokenUses":
        awaited = self.awaited[:] if waits else self.awaited
        for index, tokens in waits.items():
            awaited[index] |= tokens
        return TokenUses(awaited, self.claimed, self.token, self.awaited_above)


def no_uses(count: i64) -> TokenUses:
    zeros = vec[i64]([0] * count)
    return TokenUses(zeros, zeros[:], vec[i64]([-1] * count), zeros[:])


def input_uses(program: Program) -> TokenUses:
    kernel, index_at = program.kernel, program.index_at
    uses = no_uses(len(program.requirements))
    for place in range(len(kernel.instructions)):
        instruction = kernel.instructions[place]
        if instruction.swsb.use != UNUSED or instruction.operation.only_waits:
            waits = written_waits(instruction, kernel.target, False)
            uses.awaited[index_at[place]] |= waits.dst
            if waits.token >= 0:
                uses.claimed[index_at[place]] = waits.claimed
                uses.token[index_at[place]] = waits.token
    _split_at_targets(program, uses)
    return uses


def _split_at_targets(program: Program, uses: TokenUses) -> None:
    kernel = program.kernel
    targets = {int(place) for jump in kernel.jumps for place in (jump.jip, jump.uip)}
    seen: set[int] = set()
    for target in sorted(targets - {UNSEEN}):
        index = program.index_at[target]
        if uses.awaited[index] and index in program.region_starts and index not in seen:
            seen.add(index)
            uses.awaited_above[index], uses.awaited[index] = uses.awaited[index], 0
            last = min(program.requirements[index].place + 1, len(kernel.instructions))
            for instruction in kernel.instructions[target:last]:
                uses.awaited[index] |= written_waits(instruction, kernel.target, False).dst


@final
class Sends:
    """The sends that are followed. `watched` is not 0 at the points where one may linger."""

    def __init__(
        self,
        points: vec[i64],
        watched: vec[i64],
        followed: list[int],
        written: TokenUses,
        output: TokenUses,
    ) -> None:
        size: i64 = len(followed)
        self.points: Final = points
        self.watched: Final = watched
        self.written: Final = written
        self.numbers: Final = vec[i64]([-1] * len(points))
        self.nobody: Final = SendSet(size)
        self.loads: Final = SendSet(size)  # those that write no memory
        self.everybody: Final = SendSet(size)
        self.by_input_token: Final = [SendSet(size) for _ in range(MAX_TOKENS)]
        self.by_output_token: Final = [SendSet(size) for _ in range(MAX_TOKENS)]
        for number, index in enumerate(followed):
            self.numbers[index] = number
            self.everybody.add(number)
            self.by_output_token[output.token[index]].add(number)
            if written.token[index] >= 0:
                self.by_input_token[written.token[index]].add(number)
            if not points[index] & MAY_WRITE_MEMORY:
                self.loads.add(number)

    def ordered_before(self, point: i64, awaited: SendSet) -> SendSet:
        """Those that stay before a point if they are complete there."""
        kind = self.points[point]
        ordered = (self.everybody if kind & BARRIER else awaited).copy()
        if not kind & (BARRIER | MAY_WRITE_MEMORY):
            ordered.remove(self.loads)
        return ordered


@final
@mypyc_attr(acyclic=True)
class _State:
    def __init__(self, size: i64) -> None:
        self.pending: Final = SendSet(size)
        self.sure: Final = SendSet(size)
        self.awaited: Final = SendSet(size)

    def assign(self, other: "_State") -> None:
        self.pending.assign(other.pending)
        self.sure.assign(other.sure)
        self.awaited.assign(other.awaited)


@final
class InputOrders(Dataflow):
    def __init__(self, program: Program, sends: Sends) -> None:
        super().__init__(program.regions)
        size = sends.nobody.size
        self.sends: Final = sends
        self.written: Final = sends.written
        # The sends that are ordered before each point, and those of them that it waits for itself.
        self.before: Final = [sends.nobody] * len(sends.points)
        self.just_before: Final = [sends.nobody] * len(sends.points)
        self.states: Final = [_State(size) for _ in program.regions]
        self.state: Final = _State(size)
        self.falling: Final = _State(size)  # after the syncs above a branch target
        # Those that the instruction at hand has waited for, and the one before it.
        self.latest: Final = SendSet(size)
        self.previous: Final = SendSet(size)
        # The ends of the blocks from which a jump, or any edge, may be no real path.
        self.doubtful_jumps: Final[set[int]] = set()
        self.doubtful_ends: Final = vec[u8]([0] * (len(sends.points) + 1))
        self._find_doubtful_edges(program)

    def _find_doubtful_edges(self, program: Program) -> None:
        graph = program.graph
        for block in graph.blocks:
            doubtful = _NO_BLOCKS
            if graph.reached(2 * block.number) and graph.reached(2 * block.number + 1):
                active = {node >> 1 for node in graph.successors(2 * block.number)}
                doubtful = active ^ {node >> 1 for node in graph.successors(2 * block.number + 1)}
            if block.returns or block.leaves or block.number + 1 in doubtful:
                self.doubtful_ends[block.end] = 1
            elif doubtful:
                self.doubtful_jumps.add(block.end)

    def load(self, number: i64, assumes_worst: bool) -> None:
        self.state.assign(self.states[number])
        self.latest.clear()

    def join(self, edge: Exit) -> bool:
        state, known = self.state, self.states[edge.target]
        if edge.falls_through and self.written.awaited_above[edge.end]:
            state = self.falling
            state.assign(self.state)
            self._retire(state, self.written.awaited_above[edge.end], state.awaited)
        grew = known.pending.update(state.pending)
        if edge.falls_through or edge.end not in self.doubtful_jumps:
            grew = known.sure.update(state.sure) or grew
        return known.awaited.update(state.awaited) or grew

    def transfer(self, start: i64, end: i64) -> None:
        state, written = self.state, self.written
        for index in range(start, end):
            if self.previous.used | self.latest.used:
                self.previous.assign(self.latest)
                self.latest.clear()
            if written.awaited[index] | written.claimed[index]:
                self._retire(state, written.awaited[index], self.latest)
                state.awaited.update(self.latest)
                self._retire(state, written.claimed[index], None)
            if self.sends.watched[index]:
                self._note_orders(index)
            if self.sends.numbers[index] >= 0:
                self._issue(self.sends.numbers[index])
            if self.doubtful_ends[index + 1]:
                state.sure.clear()

    def _retire(self, state: _State, tokens: i64, retired: SendSet | None) -> None:
        state.pending.remove_owners(tokens, self.sends.by_input_token, retired)
        state.sure.remove_owners(tokens, self.sends.by_input_token)

    def _issue(self, send: i64) -> None:
        self.state.pending.add(send)
        self.state.sure.add(send)
        self.state.awaited.discard(send)

    def _note_orders(self, index: i64) -> None:
        ordered = self.before[index] = self.sends.ordered_before(index, self.state.awaited)
        ordered.remove(self.state.sure)
        self.just_before[index] = self.sends.nobody
        if self.previous.used | self.latest.used:
            just_before = self.just_before[index] = SendSet(ordered.size)
            rest = ordered.copy()
            rest.remove(self.previous, just_before)
            rest.remove(self.latest, just_before)
