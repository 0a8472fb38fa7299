"""A kernel as the linter reads it: ops at each level, the flow graph, and `{Atomic}` blocks."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.deps.lanes import lanes_of, probably_runs
from iga_deps.deps.ops import DUMMY_DPAS, MODE_ACCESS, SPECIAL, Op, build_ops
from iga_deps.deps.waits import distance_pipe, is_encodable
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.instruction import ATOMIC, Instruction
from iga_deps.isa.opcodes import ENDIF, JOIN, WHILE, Form
from iga_deps.isa.swsb import INC, NO_SWSB, SET, Swsb
from iga_deps.kernel.flow.graph import Block, FlowGraph
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import UNSEEN
from iga_deps.linter.findings import NOBODY
from iga_deps.linter.points import Point, find_points


@final
class SpecialAccess:
    """An instruction that names a special register, or the in-order chain that holds it (A3)."""

    def __init__(self, first: i64, last: i64) -> None:
        self.first: Final = first
        self.last: Final = last
        self.is_mode_access = True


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
        # T5: the dpas that borrow a token, by the one that lends it, and the other way round.
        self.borrowers: Final[dict[int, list[int]]] = {}
        self.lenders: Final[dict[int, int]] = {}
        # For a member of a write-combining block, its first.
        self.combined: Final = vec[i64]([NOBODY] * len(instructions))
        self._ops: Final[list[list[Op]]] = [[], []]
        self._heads: Final[dict[int, int]] = {}
        self._points: list[Point] | None = None
        self._targets: set[int] | None = None
        self._entered: set[int] | None = None
        self._branches: Final[set[int]] = set()
        self._last_pinned: int | None = None
        self._specials: dict[int, SpecialAccess] | None = None
        for block in self.graph.blocks:
            self._read_block(block)

    def __reduce__(self) -> tuple[object, tuple[Kernel, bool]]:
        return Subject, (self.kernel, self.fragment)

    @property
    def points(self) -> list[Point]:
        """Along the thread's paths."""
        if self._points is None:
            self._points = find_points(self.graph, False)
        return self._points

    def ops(self, strict: bool) -> list[Op]:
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

    def is_encodable(self, index: i64) -> bool:
        swsb = self.swsb(index)
        return not swsb.fault and is_encodable(self.instructions[index], swsb, self.target)

    def distance_pipe(self, index: i64, swsb: Swsb, strict: bool) -> i64:
        return distance_pipe(self.instructions[index], swsb, self.target, strict)

    def sets_token(self, index: i64) -> bool:
        use = self.swsb(index).use
        return use == SET or use == INC

    def after_syncs(self, index: i64) -> i64:
        """The first instruction from `index` on that is no `sync`, or the end."""
        instructions = self.instructions
        while index < len(instructions) and instructions[index].operation.form is Form.SYNC:
            index += 1
        return index

    def entered_places(self) -> set[int]:
        if self._entered is None:
            self._entered = self.kernel.entered_places()
        return self._entered

    def branch_targets(self) -> set[int]:
        if self._targets is None:
            jumps = self.kernel.jumps
            self._targets = {int(place) for jump in jumps for place in (jump.jip, jump.uip)}
            self._targets.discard(UNSEEN)
        return self._targets

    def rejoins_channels(self, index: i64) -> bool:
        """Whether it is a `join`, `endif` or `while`, at whose address channels wait (C7)."""
        if index == len(self.instructions):
            return False
        return self.instructions[index].operation.opcode in (JOIN, ENDIF, WHILE)

    def is_branch(self, index: i64) -> bool:
        """An instruction that writes `ip` is one too."""
        if not self._branches:
            self._branches.update([NOBODY] + [int(jump.index) for jump in self.kernel.jumps])
        return index in self._branches

    def aligned_dummies(self) -> list[int]:
        """M4: the dummy dpas that overwrite what the member after them reads."""
        ops = self.ops(False)
        return [
            index
            for index in self.indices_of(DUMMY_DPAS, False)
            if ops[self.after_syncs(index + 1)].reads.overlaps(ops[index].writes)
        ]

    def last_pinned(self) -> int:
        """The last instruction that goes wrong if code above it grows or shrinks, or `NOBODY`."""
        if self._last_pinned is None:
            kernel = self.kernel
            places = [] if kernel.movable else [int(anchor.index) for anchor in kernel.anchors]
            self._last_pinned = max([NOBODY, *places, *self.aligned_dummies()])
        return self._last_pinned

    def token_holder(self, index: i64) -> i64:
        """The last member of the macro of an instruction, or the instruction itself."""
        return self.inner_members.get(index, index)

    def chain_head(self, index: i64) -> i64:
        """The first member of the `{Atomic}` block of an instruction, or the instruction itself."""
        return self._heads.get(index, index)

    def special_accesses(self) -> dict[int, SpecialAccess]:
        """At the strict level, by their first instructions."""
        if self._specials is not None:
            return self._specials
        specials: dict[int, SpecialAccess] = {}
        access = SpecialAccess(NOBODY, NOBODY)
        for index in self.indices_of(SPECIAL, True):
            if index > access.last:
                access = self._in_order_chain(index)
                specials[access.first] = access
            if not self.ops(True)[index].kind & MODE_ACCESS:
                access.is_mode_access = False
        self._specials = specials
        return specials

    def _in_order_chain(self, index: i64) -> SpecialAccess:
        first = last = index
        while self._is_chained(first - 1):
            first -= 1
        while self._is_chained(last):
            last += 1
        return SpecialAccess(first, last)

    def _is_chained(self, index: i64) -> bool:
        """Whether an in-order instruction has `{Atomic}`, and another one follows."""
        ops = self.ops(True)
        if index < 0 or index + 1 == len(ops) or not ops[index].instruction.has(ATOMIC):
            return False
        return ops[index].pipe >= 0 and ops[index + 1].pipe >= 0

    def _read_block(self, block: Block) -> None:
        instructions = self.instructions
        members: list[int] = []
        tokenless: list[int] = []  # the dpas since the last one that set a token
        for index in range(block.start, block.end):
            instruction = instructions[index]
            if instruction.has(ATOMIC) and index + 1 < len(instructions):
                self._heads[index + 1] = self.chain_head(index)
            if members or instruction.has(ATOMIC):
                members = self._extend_macro(members, index)
                self._extend_combining(index, block.end)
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
