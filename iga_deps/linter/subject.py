"""A kernel as the linter reads it: ops at each level, the flow graph, and `{Atomic}` blocks."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.deps.flow import FlowGraph
from iga_deps.deps.ops import Op, build_ops
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.instruction import ATOMIC, Instruction
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import INC, NO_SWSB, SET, Swsb
from iga_deps.kernel.kernel import Kernel
from iga_deps.linter.findings import NOBODY
from iga_deps.linter.points import Point, find_points


@final
class Subject:
    def __init__(self, kernel: Kernel, fragment: bool = False) -> None:
        instructions = kernel.instructions
        self.kernel: Final = kernel
        self.target: Final = kernel.target
        self.instructions: Final = instructions
        self.fragment: Final = fragment
        self.graph: Final = FlowGraph(instructions, kernel.jumps)
        # The members of each written macro, by its last; and the last, by each of the others.
        self.macros: Final[dict[int, list[int]]] = {}
        self.inner_members: Final[dict[int, int]] = {}
        # For a member of a write-combining block, its first.
        self.combined: Final = vec[i64]([NOBODY] * len(instructions))
        self._ops: Final[list[list[Op]]] = [[], []]
        self._heads: Final[dict[int, int]] = {}
        self._points: list[Point] | None = None
        self._find_blocks()

    @property
    def points(self) -> list[Point]:
        """Along the thread's paths."""
        if self._points is None:
            self._points = find_points(self.graph, False)
        return self._points

    def ops(self, strict: bool) -> list[Op]:
        ops = self._ops[strict]
        if not ops:
            ops += build_ops(self.graph, self.target, strict)
        return ops

    def swsb(self, index: i64) -> Swsb:
        """The annotation as the hardware reads it."""
        instruction = self.instructions[index]
        if instruction.operation.form is Form.ILLEGAL:
            return NO_SWSB
        return self.target.meaning(instruction, instruction.options.swsb)

    def sets_token(self, index: i64) -> bool:
        use = self.swsb(index).use
        return use == SET or use == INC

    def token_holder(self, index: i64) -> i64:
        """The instruction whose token stands for this one."""
        return self.inner_members.get(index, index)

    def chain_head(self, index: i64) -> i64:
        """The first member of the `{Atomic}` block of an instruction, or the instruction itself."""
        return self._heads.get(index, index)

    def _find_blocks(self) -> None:
        instructions = self.instructions
        for block in self.graph.blocks:
            members: list[int] = []
            for index in range(block.start, block.end):
                instruction = instructions[index]
                if instruction.has(ATOMIC) and index + 1 < len(instructions):
                    self._heads[index + 1] = self.chain_head(index)
                if members or instruction.has(ATOMIC):
                    members = self._extend_macro(members, index)
                    self._extend_combining(index, block.end)
            self._close_macro(members)

    def _extend_macro(self, members: list[int], index: int) -> list[int]:
        instruction = self.instructions[index]
        if instruction.operation.only_waits:
            return members
        if instruction.operation.form is Form.DPAS:
            members.append(index)
            if instruction.has(ATOMIC) and not self.sets_token(index):
                return members
        self._close_macro(members)
        return []

    def _close_macro(self, members: list[int]) -> None:
        if len(members) > 1:
            self.macros[members[-1]] = members
            self.inner_members.update(dict.fromkeys(members[:-1], members[-1]))

    def _extend_combining(self, index: i64, end: i64) -> None:
        instruction = self.instructions[index]
        if not instruction.has(ATOMIC) or not self._writes_bytes(instruction):
            return
        following = index + 1
        while following < end and self.instructions[following].operation.only_waits:
            following += 1
        if following < end and self._writes_bytes(self.instructions[following]):
            if self.combined[index] == NOBODY:
                self.combined[index] = index
            self.combined[following] = self.combined[index]

    def _writes_bytes(self, instruction: Instruction) -> bool:
        dst = instruction.dst
        if dst is None or dst.type.bits > 8 or self.target.grf_bytes < 64:
            return False
        return self.target.strategy.classify(instruction) != TOKEN
