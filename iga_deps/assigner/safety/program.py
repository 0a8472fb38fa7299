"""The instructions that the assigner annotates, with their flow graph and their requirements."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.constraints import Constraints
from iga_deps.assigner.safety.requirements import Requirement
from iga_deps.deps.depset import DepSet
from iga_deps.deps.instructions.waits import EVERY_TOKEN
from iga_deps.deps.unknowns import Unknown
from iga_deps.errors import IgaDepsError
from iga_deps.isa.instruction import COMPACTED, NO_OPTIONS, UNGUARDED, Instruction
from iga_deps.isa.opcodes import ENDIF, JOIN, OPCODES, WHILE, Operation
from iga_deps.isa.syncs import sync_nop, token_list
from iga_deps.kernel.flow.graph import FlowGraph
from iga_deps.kernel.flow.regions import find_regions
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import UNSEEN, Jump

JOINS: Final = (JOIN, ENDIF, WHILE)  # the branches at which waiting channels are switched on
# Stands for the end of the text. Like `illegal`, it can carry no annotation.
_END: Final = Instruction(
    Operation(OPCODES["illegal"], "illegal"), UNGUARDED, 1, 0, None, None, (), NO_OPTIONS
)


@final
class Program:
    """The kernel without the waiting syncs that are replaced, and with an entry for its end.

    An *index* counts these instructions, and a *place* counts those of the kernel.
    """

    def __init__(self, kernel: Kernel, constraints: Constraints) -> None:
        self.kernel: Final = kernel
        self.target: Final = kernel.target
        self.constraints: Final = constraints
        self.joins: Final = _labelled_joins(kernel)
        self.instructions: Final[list[Instruction]] = []
        # For each place, the index of the first instruction at or after it.
        self.index_at: Final = vec[i64]([0] * (len(kernel.instructions) + 1))
        self._select_instructions()
        self.jumps: Final = [self._renumbered(jump) for jump in kernel.jumps]
        self.graph: Final = FlowGraph(self.instructions, self.jumps)
        self.regions: Final = find_regions(self.graph)
        self.region_starts: Final = {int(region.start) for region in self.regions}

        # `rules.py` fills in these. The two short lists spare each rule a walk over all.
        self.requirements: Final[list[Requirement]] = []
        self.sends: Final[list[Requirement]] = []
        self.rare: Final[list[Requirement]] = []  # those that some rule treats specially
        self.unknowns: list[Unknown] = []  # their `index` is a place
        # Set by `fused_eu.py` if any instruction can be dropped.
        self.drops_masked = False
        # `early_src.py` fills in these: for each send, its payload and the last two GRFs of that;
        # and for the last of each row of the author's dummies, the GRFs that the row reads.
        self.late_reads: Final[dict[int, tuple[DepSet, DepSet]]] = {}
        self.dummy_rows: Final[dict[int, DepSet]] = {}

    def _select_instructions(self) -> None:
        constraints, instructions = self.constraints, self.instructions
        # Even `keep` leaves no sync between a label and its join (C7).
        misplaced = {place for join, label in self.joins.items() for place in range(label, join)}
        place: i64 = 0
        for instruction in self.kernel.instructions:
            self.index_at[place] = len(instructions)
            if not instruction.only_waits():
                instructions.append(instruction)
            elif (
                instruction.is_kept()
                or place in constraints.fixed_places
                or (constraints.keep_all and place not in misplaced)
            ):
                instructions.append(_without_missing_tokens(instruction, self.target.tokens))
            place += 1
        self.index_at[place] = len(instructions)
        instructions.append(_END)

    def _renumbered(self, jump: Jump) -> Jump:
        index_at = self.index_at
        jip: i64 = UNSEEN if jump.jip == UNSEEN else index_at[jump.jip]
        uip: i64 = UNSEEN if jump.uip == UNSEEN else index_at[jump.uip]
        return Jump(index_at[jump.index], jump.opcode, jip, uip)

    def at_place(self, place: i64) -> Requirement:
        return self.requirements[self.index_at[place]]

    def block_starts(self) -> set[int]:
        return {int(block.start) for block in self.graph.blocks}

    def of_kind(self, kinds: i64) -> list[Requirement]:
        """Only those kinds can be asked for that `rules.py` lists as rare."""
        return [each for each in self.rare if each.kind & kinds]

    def after_syncs(self, index: i64) -> Requirement:
        """The first instruction from `index` on that is no waiting sync."""
        while self.instructions[index].operation.only_waits:
            index += 1
        return self.requirements[index]

    def error(self, requirement: Requirement, message: str) -> IgaDepsError:
        return self.kernel.error(min(requirement.place, len(self.kernel.instructions) - 1), message)


def _labelled_joins(kernel: Kernel) -> dict[int, int]:
    """The place of each join that a branch names, with the place of its first label.

    The two differ if the input has waiting syncs between them.
    """
    places = [int(jump.index) for jump in kernel.jumps if jump.opcode in JOINS]
    targets = kernel.branch_targets()
    joins: dict[int, int] = {}
    for join in places:
        first = join
        while first > 0 and kernel.instructions[first - 1].only_waits():
            first -= 1
        labels = [place for place in range(first, join + 1) if place in targets]
        if labels:
            joins[join] = labels[0]
    return joins


def _without_missing_tokens(sync: Instruction, tokens: i64) -> Instruction:
    """The compiler lists 32 tokens even in a kernel that has 16."""
    listed = sync.listed_tokens()
    existing = listed & ((1 << tokens) - 1)
    if listed == EVERY_TOKEN or listed == existing:
        return sync
    if not existing:
        return sync_nop(sync.swsb, sync.has(COMPACTED))
    return sync.with_sources((token_list(existing),))
