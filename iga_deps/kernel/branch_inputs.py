"""Finds the dwords from which a constant may get into the target of a branch.

`code_addresses.py` then follows just those. Most kernels have none, since a `ret` mostly finds in
its register what the `call` has put there. The analysis goes backward from each branch.

State: the *wanted* dwords, whose values can still reach a branch. Join: union.
Transfer: a write ends the want for its dwords, and arithmetic wants its sources in their place.

What is wanted after a call also goes round that call on an edge of its own. So it is dropped at
the start of the subroutine, and does not reach the other callers, which may keep data there.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import MAD, MOV, MUL, SHL, Form
from iga_deps.isa.operands import Immediate, Label
from iga_deps.kernel.dwords import NO_DWORD, Dwords
from iga_deps.kernel.flow.dataflow import Dataflow
from iga_deps.kernel.flow.graph import Block, FlowGraph
from iga_deps.kernel.flow.regions import Exit, reversed_regions

TABLE_ROW_BYTES: Final = 16
_MOST_VISITS: Final = 32


def counts_rows(instruction: Instruction) -> bool:
    """Whether it multiplies by the size of a row in a table of jumps."""
    opcode, last = instruction.operation.opcode, instruction.sources[-1]
    factor = last.element(0) if isinstance(last, Immediate) else None
    if opcode is SHL and factor is not None:
        return (1 << (factor % 32)) == TABLE_ROW_BYTES
    return (opcode is MUL or opcode is MAD) and factor == TABLE_ROW_BYTES


def watched_dwords(graph: FlowGraph, target: Target, branches: list[int]) -> set[int]:
    """`branches` take their targets from registers. It may give too many dwords, never too few."""
    search = _Search(graph, target, set(branches))
    search.solve()
    if search.gave_up:
        return set(range(len(search.marks)))
    return search.found if search.has_constant else set()


@final
class _Wanted:
    """Immutable. `for_callers` are wanted only by what follows a call of this subroutine."""

    def __init__(self, own: set[int], for_callers: set[int]) -> None:
        self.own: Final = own
        self.for_callers: Final = for_callers
        self.is_empty: Final = not own and not for_callers

    def all(self) -> set[int]:
        return self.own | self.for_callers

    def union(self, other: "_Wanted") -> "_Wanted":
        """`self` itself if `other` adds nothing."""
        if other is self or other.is_empty:
            return self
        if self.is_empty:
            return other
        if other.own <= self.own and other.for_callers <= self.for_callers:
            return self
        return _Wanted(self.own | other.own, self.for_callers | other.for_callers)

    def changed(self, ended: list[int], added: set[int]) -> "_Wanted":
        return _Wanted(self.own.difference(ended) | added, self.for_callers.difference(ended))


_NOTHING: Final = _Wanted(set(), set())


@final
class _Search(Dataflow):
    """Its regions are the hubs and then the blocks, with the last first."""

    def __init__(self, graph: FlowGraph, target: Target, branches: set[int]) -> None:
        super().__init__(reversed_regions(graph), _MOST_VISITS)
        self.graph: Final = graph
        self.branches: Final = branches
        self.dwords: Final = Dwords(target)
        self.found: Final[set[int]] = set()  # every dword that has been wanted
        self.marks: Final = self.dwords.marks(self.found)
        self.has_constant = False
        self.gave_up = False
        self.at_ends: Final = [_NOTHING] * len(self.regions)
        self.wanted = _NOTHING
        for call in graph.blocks:
            if call.callee >= 0:
                after = self.regions[self._reversed(call.number + 1)]
                after.exits.append(Exit(after.end, self._reversed(call.number), True))

    def _reversed(self, number: i64) -> i64:
        """The region of a block, or the block of a region."""
        return len(self.regions) - 1 - number

    def load(self, number: i64, assumes_worst: bool) -> None:
        self.gave_up = self.gave_up or assumes_worst
        self.wanted = self.at_ends[number]

    def join(self, edge: Exit) -> bool:
        wanted, block = self.wanted, self._reversed(edge.target)
        if wanted.is_empty:
            return False
        if block >= len(self.graph.blocks):  # a hub, which leads back into a subroutine
            wanted = _Wanted(set(), wanted.all())
        elif self._enters_callee(self.graph.blocks[block], edge):
            # A callee finds its return slot written, even if the call has a predicate.
            call = self.graph.instructions[self.graph.blocks[block].end - 1]
            slot = self.dwords.written(call, list(wanted.own))
            wanted = _Wanted(wanted.own.difference(slot), set())
        known = self.at_ends[edge.target]
        self.at_ends[edge.target] = known.union(wanted)
        return self.at_ends[edge.target] is not known

    def _enters_callee(self, block: Block, edge: Exit) -> bool:
        if block.callee < 0 or edge.falls_through:
            return False
        return edge.end == self.graph.blocks[block.callee].end

    def transfer(self, start: i64, end: i64) -> None:
        instructions = self.graph.instructions
        self._pass_write(instructions[end - 1])
        if end - 1 in self.branches:
            self._want([], self._target_of(instructions[end - 1]))
        for index in range(end - 2, start - 1, -1):
            if self.wanted.is_empty:
                return
            self._pass_write(instructions[index])

    def _target_of(self, branch: Instruction) -> set[int]:
        if branch.operation.form is not Form.BRANCH:  # it writes `ip`
            return self._inputs(branch, 0)
        return {int(self.dwords.of_branch(branch.sources[0]))} - {NO_DWORD}

    def _want(self, ended: list[int], added: set[int]) -> None:
        self.wanted = self.wanted.changed(ended, added)
        for dword in added:
            self.found.add(dword)
            self.marks[dword] = 1

    def _pass_write(self, writer: Instruction) -> None:
        """Turn what is wanted after an instruction into what is wanted before it."""
        if self.wanted.is_empty or not self.dwords.may_write(writer, self.marks):
            return
        written = self.dwords.written(writer, list(self.wanted.all()))
        if not written:
            return
        inputs: set[int] = set()
        if writer.operation.form is Form.ALU or writer.operation.form is Form.MATH:
            for channel in range(writer.size):
                if self.dwords.of_channel(writer, writer.dst, channel) in written:
                    inputs |= self._inputs(writer, channel)
        self._want(written if _replaces_dwords(writer) else [], inputs)

    def _inputs(self, writer: Instruction, channel: i64) -> set[int]:
        """The dwords whose counts of bytes one channel would pass on."""
        if any([isinstance(source, (Immediate, Label)) for source in writer.sources]):
            self.has_constant = True
        is_data = writer.size > 1 and writer.operation.opcode is not MOV
        if is_data or counts_rows(writer):
            return set()
        read = {int(self.dwords.of_channel(writer, source, channel)) for source in writer.sources}
        return read - {NO_DWORD}


def _replaces_dwords(writer: Instruction) -> bool:
    """Whether the old values are gone. `code_addresses.py` takes a `dpas` to write none."""
    return writer.guard.flag is None and writer.operation.form is not Form.DPAS
