"""Finds the register values that footprints depend on: addresses, descriptors, lists and shapes.

This runs only on a kernel that has a *use* of such a value (`value_uses.py`). `slicing.py` first
finds the instructions that can affect one. A forward analysis then evaluates just those, along the
thread's paths, with the state, join and transfer of `contents.py`.

Nothing is known at an entry, at the start of a subroutine, after unseen code, or at the start of
any block of a kernel that jumps through a register. Only facts about demanded bytes leave a block,
so no fact outlives a write that the slice has left out.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.depset import FLAG_BITS, DepSet
from iga_deps.deps.instructions.special_registers import is_mode_access, writes_special_register
from iga_deps.deps.values.contents import Contents
from iga_deps.deps.values.evaluation import Evaluator
from iga_deps.deps.values.slicing import Slicer, Step, has_variable_result
from iga_deps.deps.values.value_uses import Resolved, Resolver, has_address
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import INLINE, MOV
from iga_deps.isa.operands import Label
from iga_deps.kernel.flow.dataflow import Dataflow
from iga_deps.kernel.flow.graph import FlowGraph
from iga_deps.kernel.flow.regions import Exit, block_regions

MOST_VISITS: Final = 24  # after so many visits to a block, nothing is known there
MOST_FACTS: Final = 768  # if more facts would leave a block, none does
_VISITS_BEFORE_WIDENING: Final = 3  # from then on, a bound that still grows is dropped


def resolve_uses(
    graph: FlowGraph,
    target: Target,
    strict: bool,
    uses: dict[int, DepSet],
    writes: list[DepSet],
    most_visits: i64 = MOST_VISITS,
) -> dict[int, Resolved]:
    """What is known at each use. Bounds are proved at the strict level only.

    `uses` gives the bytes that some instructions need, and `writes` at least what each may write.
    """
    if _may_jump_into_a_block(graph):
        return {}
    with_bounds = strict and any([has_address(graph.instructions[index]) for index in uses])
    slicer = Slicer(graph, target, with_bounds, uses, writes, most_visits)
    slicer.solve()
    propagation = _Propagation(slicer, target, most_visits)
    propagation.solve()
    return propagation.resolved


def _may_jump_into_a_block(graph: FlowGraph) -> bool:
    """A label whose offset is moved to a register starts no block, yet a branch may land on it."""
    if any([block.leaves for block in graph.blocks]):
        for instruction in graph.instructions:
            if instruction.operation.opcode is MOV and isinstance(instruction.sources[0], Label):
                return True
    return False


@final
class _Propagation(Dataflow):
    """The last visit of a block starts from its final state, so that visit's results stand."""

    def __init__(self, slicer: Slicer, target: Target, most_visits: i64) -> None:
        super().__init__(block_regions(slicer.graph), most_visits)
        self.slicer: Final = slicer
        self.resolved: Final[dict[int, Resolved]] = {}
        self._evaluator: Final = Evaluator(slicer.widened, slicer.with_bounds)
        self._resolver: Final = Resolver(target, self._evaluator)
        self._nothing: Final = Contents()
        # None stands for a block that no path has reached yet.
        self._tops: Final[list[Contents | None]] = [None] * len(self.regions)
        for block in slicer.afresh:
            self._tops[block] = self._nothing
        self._block: i64 = 0
        self._state: Contents | None = None

    def load(self, number: i64, assumes_worst: bool) -> None:
        self._block = number
        top = self._nothing if assumes_worst else self._tops[number]
        # Most blocks have no step, and pass their state on without a copy.
        self._state = top.copy() if top is not None and self.slicer.steps[number] else top

    def transfer(self, start: i64, end: i64) -> None:
        state = self._state
        if state is not None:
            for step in reversed(self.slicer.steps[self._block]):
                self._step(step, self.slicer.graph.instructions[step.index], state)

    def _step(self, step: Step, instruction: Instruction, state: Contents) -> None:
        restores_mode = False
        wanted = step.wanted
        if step.is_use:
            resolved = self.resolved[step.index] = self._resolver.resolve(instruction, state)
            restores_mode = resolved.restores_mode
            if wanted and resolved.tells_something and has_variable_result(instruction):
                if resolved.is_bounded:
                    # The error level knows no bounds, and so loses every constant here. Both levels
                    # must have the same constants, or their exact footprints would differ.
                    state.forget_constants(wanted)
                footprints = self.slicer.widened
                written = footprints.writes(instruction, resolved.message, resolved.pointers)
                wanted = wanted.intersection(written)
        if step.is_evaluated:
            inputs = state if step.reads_sources else self._nothing
            self._evaluator.execute(instruction, state, inputs, wanted)
        else:
            state.forget(wanted)
        if state.guarded and wanted.overlaps(FLAG_BITS):
            state.forget_predicates(wanted)
        if writes_special_register(instruction) and not is_mode_access(instruction, restores_mode):
            state.forget_control_state()
        elif instruction.operation.opcode is INLINE:
            state.forget_all()

    def join(self, edge: Exit) -> bool:
        state, top = self._state, self._tops[edge.target]
        if state is None or top is self._nothing:
            return False
        kept = self.slicer.demand_at_end[self._block]
        leaving = state.restricted(kept) if kept else self._nothing
        if leaving.size() > MOST_FACTS:
            leaving = self._nothing
        if top is not None:
            leaving = top.join(leaving, self.work.visits[edge.target] >= _VISITS_BEFORE_WIDENING)
        self._tops[edge.target] = leaving
        return leaving is not top
