"""Finds the orders of rule O3: which sends the input has completed before which later ones.

State: sets of sends, as the bits of an integer. They are those that may be pending, those that
surely are on some path, and those that a written wait has retired. Join: union. Transfer: a wait
moves sends from the first two sets to the third, and a send joins the first two.

A pending send is not ordered, so here a path too many would lose an order. The flow graph has
such paths where it merges call sites, or threads with and without channels. Nothing is sure there.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.safety.program import Program
from iga_deps.deps.dataflow import Dataflow
from iga_deps.deps.ops import BARRIER, MAY_WRITE_MEMORY
from iga_deps.deps.regions import Exit
from iga_deps.deps.waits import written_waits
from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.swsb import MAX_TOKENS, UNUSED
from iga_deps.kernel.offsets import UNSEEN


@final
class TokenUses:
    """What a kernel does with tokens at each instruction, and in the syncs just before it."""

    def __init__(self, count: i64) -> None:
        self.awaited: Final = vec[i64]([0] * count)  # with `.dst` or `sync.allwr`
        self.claimed: Final = vec[i64]([0] * count)
        self.token: Final = vec[i64]([-1] * count)  # that it sets or counts on
        # Syncs above a branch target run only on the way that falls into it.
        self.awaited_above: Final = vec[i64]([0] * count)

    def with_waits(self, waits: dict[int, int]) -> "TokenUses":
        uses = TokenUses(len(self.token) if waits else 0)
        for index in range(len(uses.token)):
            uses.awaited[index] = self.awaited[index]
            uses.claimed[index], uses.token[index] = self.claimed[index], self.token[index]
        for place, tokens in waits.items():
            uses.awaited[place] |= tokens
        return uses if waits else self


def input_uses(program: Program) -> TokenUses:
    kernel, index_at = program.kernel, program.index_at
    uses = TokenUses(len(program.requirements))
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
    """The sends that are followed, and the bit of each."""

    def __init__(
        self, points: vec[i64], followed: list[int], written: TokenUses, output: TokenUses
    ) -> None:
        self.points: Final = points
        self.written: Final = written
        self.bits: Final = {index: 1 << number for number, index in enumerate(followed)}
        self.writers = 0  # those that may write memory
        self.by_input_token: Final = [0] * MAX_TOKENS
        self.by_output_token: Final = [0] * MAX_TOKENS
        for index, bit in self.bits.items():
            self.by_output_token[output.token[index]] |= bit
            if written.token[index] >= 0:
                self.by_input_token[written.token[index]] |= bit
            if points[index] & MAY_WRITE_MEMORY:
                self.writers |= bit

    def ordered_before(self, point: i64, awaited: int) -> int:
        """Those that stay before a point if they are complete there. -1 stands for all."""
        kind = self.points[point]
        if kind & BARRIER:
            return -1
        return awaited if kind & MAY_WRITE_MEMORY else awaited & self.writers


def owners_of(sends: int, tokens: i64, by_token: list[int]) -> int:
    owners = 0
    while tokens and sends:
        owners |= sends & by_token[lowest_bit(tokens)]
        tokens &= tokens - 1
    return owners


@final
class InputOrders(Dataflow):
    def __init__(self, program: Program, sends: Sends) -> None:
        super().__init__(program.regions)
        self.sends: Final = sends
        self.written: Final = sends.written
        # The sends that are ordered before each point, and those of them that it waits for itself.
        self.before: Final = [0] * len(sends.points)
        self.just_before: Final = [0] * len(sends.points)
        self.states: Final = [(0, 0, 0)] * len(program.regions)
        self.pending = self.sure = self.awaited = 0
        self.latest = 0  # awaited by the last instruction
        # The ends of the blocks from which a jump, or any edge, may be no real path.
        self.doubtful_jumps: Final[set[int]] = set()
        self.doubtful_ends: Final[set[int]] = set()
        self._find_doubtful_edges(program)

    def _find_doubtful_edges(self, program: Program) -> None:
        graph = program.graph
        for block in graph.blocks:
            ways = [
                {successor >> 1 for successor in graph.successors(node)}
                for node in (2 * block.number, 2 * block.number + 1)
                if graph.reached(node)
            ]
            doubtful = ways[0] ^ ways[-1] if ways else set()
            if block.returns or block.leaves or block.number + 1 in doubtful:
                self.doubtful_ends.add(block.end)
            elif doubtful:
                self.doubtful_jumps.add(block.end)

    def load(self, number: i64, assumes_worst: bool) -> None:
        self.pending, self.sure, self.awaited = self.states[number]
        self.latest = 0

    def join(self, edge: Exit) -> bool:
        tokens = self.written.awaited_above[edge.end] if edge.falls_through else 0
        retired = owners_of(self.pending, tokens, self.sends.by_input_token)
        is_doubtful = not edge.falls_through and edge.end in self.doubtful_jumps
        known = pending, sure, awaited = self.states[edge.target]
        state = self.states[edge.target] = (
            pending | self.pending ^ retired,
            sure if is_doubtful else sure | self.sure & ~retired,
            awaited | self.awaited | retired,
        )
        return state != known

    def transfer(self, start: i64, end: i64) -> None:
        for index in range(start, end):
            previous = self.latest
            self.latest = self._retire(self.written.awaited[index])
            if self.latest:
                self.awaited |= self.latest
            self._retire(self.written.claimed[index])
            if self.sends.points[index]:
                self._note_orders(index, previous | self.latest)
                if index in self.sends.bits:
                    self._issue(self.sends.bits[index])
            if self.sure and self.doubtful_ends and index + 1 in self.doubtful_ends:
                self.sure = 0

    def _retire(self, tokens: i64) -> int:
        retired = owners_of(self.pending, tokens, self.sends.by_input_token)
        if retired:
            self.pending ^= retired
            self.sure &= self.pending
        return retired

    def _issue(self, send: int) -> None:
        self.pending |= send
        self.sure |= send
        self.awaited ^= self.awaited & send

    def _note_orders(self, index: i64, latest: int) -> None:
        ordered = self.sends.ordered_before(index, self.awaited) & ~self.sure
        self.before[index] = ordered
        self.just_before[index] = latest and ordered & latest
