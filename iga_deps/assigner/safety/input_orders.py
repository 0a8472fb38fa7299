"""Reads from the input's annotations which sends it orders before which later ones (rule O3).

A send is *complete* once its `.dst` has been waited for. A *written* wait is `$t.dst` or
`sync.allwr`; setting the token again completes the send too, but shows no intent. A complete send
is ordered before a later *point*, which is a send, a branch to unseen code, or the end of the text:

- before a barrier signal, always;
- before any other point, if a written wait is for the send and one of the two may write memory.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.safety.program import Program
from iga_deps.deps.instructions.waits import EVERY_TOKEN, NO_TOKEN, Waits, written_waits
from iga_deps.deps.ops import BARRIER, ENDS_THREAD, MAY_WRITE_MEMORY, SEND
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.swsb import UNUSED
from iga_deps.kernel.flow.dataflow import Dataflow
from iga_deps.kernel.flow.regions import Exit, reversed_regions

# Each send has one of these ranks, and so has each point. A complete send is ordered before the
# points whose rank is at most its own.
NO_RANK: Final = 0
BARRIER_RANK: Final = 1  # a barrier signal; a send that no written wait is for
STORE_RANK: Final = 2  # a point that may write memory; a load with a written wait
LOAD_RANK: Final = 3  # any other point; a send with a written wait that may write memory


@final
class TokenUses:
    """What a kernel does with tokens at each instruction, and in the syncs just before it."""

    def __init__(self, count: i64) -> None:
        self.awaited = vec[i64]([0] * count)  # the tokens of its written waits, as bits
        self.claimed = self.awaited[:]  # the token that it sets, as a bit
        self.token = vec[i64]([NO_TOKEN] * count)  # the token that it becomes an owner of
        # Syncs above a branch target run only on the path that falls into it.
        self.awaited_above = self.awaited[:]

    def completed(self, index: i64) -> i64:
        """The tokens whose owners are complete when the instruction issues."""
        return self.awaited[index] | self.claimed[index]


def input_uses(program: Program) -> TokenUses:
    kernel, index_at = program.kernel, program.index_at
    uses = TokenUses(len(program.requirements))
    awaits_every_token = False
    for place in range(len(kernel.instructions)):
        instruction = kernel.instructions[place]
        if instruction.swsb.use != UNUSED or instruction.operation.only_waits:
            waits = written_waits(instruction, kernel.target, False)
            uses.awaited[index_at[place]] |= _awaited_by(instruction, waits)
            if waits.dst and instruction.listed_tokens() == EVERY_TOKEN:
                awaits_every_token = True
            if waits.token != NO_TOKEN and not instruction.operation.only_waits:
                uses.claimed[index_at[place]] = waits.claimed
                uses.token[index_at[place]] = waits.token
    if awaits_every_token:
        _lend_tokens(program, uses)
    _split_at_labels(program, uses)
    return uses


def _awaited_by(instruction: Instruction, waits: Waits) -> i64:
    """A sync that sets a token does nothing but wait for it, so that counts as a written wait."""
    return (waits.dst | waits.claimed) if instruction.operation.only_waits else waits.dst


def _lend_tokens(program: Program, uses: TokenUses) -> None:
    """An author may leave the tokens to us, and still order sends with `sync.allwr null`.

    That waits for every token, so any one can stand for the token that a send lacks.
    """
    for send in program.sends:
        if uses.token[send.index] == NO_TOKEN and not send.kind & ENDS_THREAD:
            uses.token[send.index] = program.target.tokens - 1


def _split_at_labels(program: Program, uses: TokenUses) -> None:
    """Tell the syncs above each branch target from those below it."""
    kernel = program.kernel
    targets = kernel.branch_targets()
    # Several labels can stand among the syncs before one instruction. The first sees the most.
    first_targets = {int(program.index_at[place]): place for place in sorted(targets, reverse=True)}
    for index, target in first_targets.items():
        if uses.awaited[index] and index in program.region_starts:
            uses.awaited_above[index] = uses.awaited[index]
            uses.awaited[index] = 0
            for instruction in kernel.instructions[target : program.requirements[index].place + 1]:
                waits = written_waits(instruction, kernel.target, False)
                uses.awaited[index] |= _awaited_by(instruction, waits)


def point_ranks(program: Program) -> vec[i64]:
    """The rank of each instruction as a point, or `NO_RANK` if it is none."""
    ranks = vec[i64]([NO_RANK] * len(program.requirements))
    for send in program.sends:
        if send.kind & BARRIER:
            ranks[send.index] = BARRIER_RANK
        else:
            ranks[send.index] = STORE_RANK if send.kind & MAY_WRITE_MEMORY else LOAD_RANK
    for block in program.graph.blocks:
        if block.leaves:
            ranks[block.end - 1] = LOAD_RANK
    ranks[len(ranks) - 1] = LOAD_RANK
    return ranks


def send_ranks(program: Program, uses: TokenUses) -> vec[i64]:
    """The rank of each instruction as a send, or `NO_RANK` if it is none or sets no token."""
    search = _WrittenWaits(program, uses)
    search.solve()
    return search.ranks


@final
class _WrittenWaits(Dataflow):
    """Goes backward to find the sends that a written wait completes on some path.

    State: the tokens whose next completion may be a written wait. Join: union.
    """

    def __init__(self, program: Program, uses: TokenUses) -> None:
        super().__init__(reversed_regions(program.graph))
        self.requirements: Final = program.requirements
        self.uses: Final = uses
        self.ranks: Final = vec[i64]([NO_RANK] * len(program.requirements))
        self.states: Final = vec[i64]([0] * len(self.regions))
        self.tokens: i64 = 0

    def load(self, number: i64, assumes_worst: bool) -> None:
        self.tokens = self.states[number]

    def transfer(self, start: i64, end: i64) -> None:
        uses, tokens = self.uses, self.tokens
        for index in range(end - 1, start - 1, -1):
            token = uses.token[index]
            if token != NO_TOKEN:
                self.ranks[index] = self._rank(index, (tokens & (1 << token)) != 0)
            tokens &= ~uses.claimed[index]
            tokens |= uses.awaited[index] | uses.awaited_above[index]
        self.tokens = tokens

    def _rank(self, index: i64, has_written_wait: bool) -> i64:
        kind = self.requirements[index].kind
        if not kind & SEND:
            return NO_RANK
        if not has_written_wait:
            return BARRIER_RANK
        return LOAD_RANK if kind & MAY_WRITE_MEMORY else STORE_RANK

    def join(self, edge: Exit) -> bool:
        new_tokens = self.tokens & ~self.states[edge.target]
        self.states[edge.target] |= new_tokens
        return new_tokens != 0
