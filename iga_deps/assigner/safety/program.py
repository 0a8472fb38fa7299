"""The instructions that the assigner annotates, with their flow graph and their requirements."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.constraints import Constraints
from iga_deps.assigner.safety.requirements import Requirement
from iga_deps.deps.depset import DepSet
from iga_deps.deps.unknowns import Unknown
from iga_deps.deps.waits import EVERY_TOKEN
from iga_deps.errors import IgaDepsError
from iga_deps.isa.instruction import COMPACTED, NO_OPTIONS, UNGUARDED, Instruction
from iga_deps.isa.opcodes import ENDIF, JOIN, OPCODES, WHILE, Operation
from iga_deps.isa.syncs import sync_nop, token_list
from iga_deps.kernel.flow.graph import FlowGraph
from iga_deps.kernel.flow.regions import find_regions
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import UNSEEN, Jump

JOINS: Final = (JOIN, ENDIF, WHILE)
# Stands for the end of the text. Like `illegal`, it can carry no annotation.
_END: Final = Instruction(
    Operation(OPCODES["illegal"], "illegal"), UNGUARDED, 1, 0, None, None, (), NO_OPTIONS
)


def _within(sync: Instruction, count: i64) -> Instruction:
    """The compiler lists 32 tokens even in a kernel that has 16."""
    listed = sync.listed_tokens()
    existing = listed & (1 << count) - 1
    if listed == EVERY_TOKEN or listed == existing:
        return sync
    if not existing:
        return sync_nop(sync.swsb, sync.has(COMPACTED))
    return sync.with_sources((token_list(existing),))


def _labelled_joins(kernel: Kernel) -> dict[int, int]:
    """The place of each `join`, `endif` and `while` that a branch names, and of its first label.

    The two differ if the input has waiting syncs between them.
    """
    instructions = kernel.instructions
    targets = {int(place) for jump in kernel.jumps for place in (jump.jip, jump.uip)}
    joins: dict[int, int] = {}
    for jump in kernel.jumps:
        if jump.opcode in JOINS:
            label: int = jump.index
            while label > 0 and instructions[label - 1].only_waits():
                label -= 1
            while label <= jump.index and label not in targets:
                label += 1
            if label <= jump.index:
                joins[jump.index] = label
    return joins


@final
class Program:
    """Waiting syncs are left out, unless they stay. The last entry is for the end of the text.

    An *index* counts these instructions, and a *place* those of the kernel.
    """

    def __init__(self, kernel: Kernel, constraints: Constraints) -> None:
        self.kernel: Final = kernel
        self.target: Final = kernel.target
        self.constraints: Final = constraints
        self.instructions: Final[list[Instruction]] = []
        # For each place, the index of the first instruction at or after it.
        self.index_at: Final = vec[i64]([0] * (len(kernel.instructions) + 1))
        self.joins: Final = _labelled_joins(kernel)  # their places (C7)
        self._behind_labels: Final = {
            place for join, label in self.joins.items() for place in range(label, join)
        }
        self._select_instructions()
        self.jumps: Final = [self._renumbered(jump) for jump in kernel.jumps]
        self.graph: Final = FlowGraph(self.instructions, self.jumps)
        self.regions: Final = find_regions(self.graph)
        self.region_starts: Final = {int(region.start) for region in self.regions}
        # `find_requirements` fills in the rest.
        self.requirements: Final[list[Requirement]] = []
        # The few that rules and workarounds look for. A walk over all would miss the cache.
        self.notable: Final[list[Requirement]] = []
        self.unknowns: list[Unknown] = []  # by their places in the kernel
        self.sends: Final[list[Requirement]] = []
        self.drops_masked = False  # some instruction can be dropped with its waits (F1)
        # The GRFs that the author's dummies read in a row, by the index of the last (E4).
        self.dummy_rows: Final[dict[int, DepSet]] = {}

    def _select_instructions(self) -> None:
        instructions = self.instructions
        place: i64 = 0
        for instruction in self.kernel.instructions:
            self.index_at[place] = len(instructions)
            if not instruction.only_waits():
                instructions.append(instruction)
            elif self._stays(instruction, place):
                instructions.append(_within(instruction, self.target.tokens))
            place += 1
        self.index_at[place] = len(instructions)
        instructions.append(_END)

    def _stays(self, sync: Instruction, place: i64) -> bool:
        if sync.is_kept() or place in self.constraints.fixed_places:
            return True
        return self.constraints.keep_all and place not in self._behind_labels

    def _renumbered(self, jump: Jump) -> Jump:
        index_at = self.index_at
        jip: i64 = UNSEEN if jump.jip == UNSEEN else index_at[jump.jip]
        uip: i64 = UNSEEN if jump.uip == UNSEEN else index_at[jump.uip]
        return Jump(index_at[jump.index], jump.opcode, jip, uip)

    def block_starts(self) -> set[int]:
        return {int(block.start) for block in self.graph.blocks}

    def of_kind(self, kinds: i64) -> list[Requirement]:
        """Only kinds that make a requirement notable can be asked for."""
        return [each for each in self.notable if each.kind & kinds]

    def after_syncs(self, index: i64) -> Requirement:
        """The first instruction from `index` on that is no waiting sync."""
        while self.instructions[index].operation.only_waits:
            index += 1
        return self.requirements[index]

    def error(self, requirement: Requirement, message: str) -> IgaDepsError:
        return self.kernel.error(min(requirement.place, len(self.kernel.instructions) - 1), message)
