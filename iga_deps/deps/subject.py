"""A kernel with its annotations as written, in the form that the linter and the reports read.

It holds the ops of each level, the flow graph, and the blocks that `{Atomic}` forms. An *op* is
what the scoreboard needs to know of one instruction: see `ops.py`.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.deps.instructions.lanes import lanes_of, probably_runs
from iga_deps.deps.instructions.waits import Waits, written_waits
from iga_deps.deps.ops import Op, build_ops
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.instruction import ATOMIC, Instruction
from iga_deps.isa.opcodes import ENDIF, JOIN, WHILE, Form
from iga_deps.isa.swsb import INC, NO_SWSB, SET, Swsb
from iga_deps.kernel.flow.graph import Block
from iga_deps.kernel.kernel import Kernel

NOBODY: Final = -1  # in place of the index of an instruction


@final
class Subject:
    """With `fragment`, other code may be joined to the kernel at any branch."""

    def __init__(self, kernel: Kernel, fragment: bool = False) -> None:
        instructions, jumps = kernel.instructions, kernel.jumps
        self.kernel: Final = kernel
        self.target: Final = kernel.target
        self.instructions: Final = instructions
        self.fragment: Final = fragment
        self.graph: Final = kernel.graph()
        # An instruction that writes `ip` is a branch too.
        self.branches: Final = {int(jump.index) for jump in jumps}
        self.branch_targets: Final = kernel.branch_targets()
        # The members of each `dpas` macro, listed under its last member.
        self.macros: Final[dict[int, list[int]]] = {}
        # For each other member of a macro, the last one.
        self.inner_members: Final[dict[int, int]] = {}
        # A `dpas` without a token may borrow that of a later one, its lender (T5).
        self.lenders: Final[dict[int, int]] = {}
        self.borrowers: Final[dict[int, list[int]]] = {}
        # For each member of a write-combining block, the first one.
        self.combined: Final = vec[i64]([NOBODY] * len(instructions))
        self._chain_heads: Final[dict[int, int]] = {}
        self._ops: Final[list[list[Op]]] = [[], []]
        for block in self.graph.blocks:
            self._find_atomic_blocks(block)

    def __reduce__(self) -> tuple[object, tuple[Kernel, bool]]:
        return Subject, (self.kernel, self.fragment)

    def ops(self, strict: bool) -> list[Op]:
        """The ops of a level are built when they are first needed."""
        ops = self._ops[strict]
        if not ops:
            ops = self._ops[strict] = build_ops(self.graph, self.target, strict)
        return ops

    def indices_of(self, kind: i64, strict: bool) -> list[int]:
        """The instructions whose ops have one of the bits of `kind`."""
        ops = self.ops(strict)
        return [index for index in range(len(ops)) if ops[index].kind & kind]

    def swsb(self, index: i64) -> Swsb:
        """The annotation as the hardware reads it."""
        instruction = self.instructions[index]
        if instruction.operation.form is Form.ILLEGAL:
            return NO_SWSB
        return self.target.meaning(instruction, instruction.options.swsb)

    def waits(self, index: i64, strict: bool) -> Waits:
        return written_waits(self.instructions[index], self.target, strict)

    def is_encodable(self, index: i64) -> bool:
        swsb = self.swsb(index)
        return not swsb.fault and self.target.is_encodable(self.instructions[index], swsb)

    def sets_token(self, index: i64) -> bool:
        use = self.swsb(index).use
        return use == SET or use == INC

    def after_syncs(self, index: i64) -> i64:
        """The first instruction from `index` on that is no `sync`, or the end."""
        instructions = self.instructions
        while index < len(instructions) and instructions[index].operation.form is Form.SYNC:
            index += 1
        return index

    def rejoins_channels(self, index: i64) -> bool:
        """Whether it is a `join`, `endif` or `while`, at whose address channels wait (C7)."""
        if index == len(self.instructions):
            return False
        return self.instructions[index].operation.opcode in (JOIN, ENDIF, WHILE)

    def token_holder(self, index: i64) -> i64:
        """The last member of the macro of an instruction, or the instruction itself."""
        return self.inner_members.get(index, index)

    def chain_head(self, index: i64) -> i64:
        """The first member of the `{Atomic}` chain of an instruction, or the instruction itself."""
        return self._chain_heads.get(index, index)

    def _find_atomic_blocks(self, block: Block) -> None:
        instructions = self.instructions
        members: list[int] = []  # of the macro that is still open
        tokenless: list[int] = []  # the dpas since the last one that set a token
        for index in range(block.start, block.end):
            instruction = instructions[index]
            if instruction.has(ATOMIC) and index + 1 < len(instructions):
                self._chain_heads[index + 1] = self.chain_head(index)
            if members or instruction.has(ATOMIC):
                members = self._extend_macro(members, index)
                self._extend_combining_block(index, block.end)
            if instruction.operation.form is Form.DPAS:
                if self.sets_token(index):
                    self._lend(index, tokenless)
                    tokenless.clear()
                elif not instruction.has(ATOMIC):
                    tokenless.append(index)
        self._close_macro(members)

    def _lend(self, lender: int, tokenless: list[int]) -> None:
        for index in tokenless:
            lanes = lanes_of(self.instructions[index])
            if probably_runs(lanes_of(self.instructions[lender]), lanes):
                self.lenders[index] = lender
                self.borrowers.setdefault(lender, []).extend(self.macros.get(index) or [index])

    def _extend_macro(self, members: list[int], index: int) -> list[int]:
        """Returns the members of the macro that is open after instruction `index`."""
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
            last = members[-1]
            self.macros[last] = members
            for member in members[:-1]:
                self.inner_members[member] = last

    def _extend_combining_block(self, index: i64, end: i64) -> None:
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
