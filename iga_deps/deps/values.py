"""Finds the register values that footprints hang on: addresses, descriptors, lists and shapes.

Two analyses run over the thread's paths, and only on a kernel that has such a *use*.

The first goes backward, and slices the kernel. Its state is the *demand*, the bytes whose values
can reach a use. The join is their union. A use adds the bytes that it needs. An instruction that
writes demanded bytes joins the slice; it demands its own sources if it can be evaluated, and ends
the demand for bytes whose old value no longer matters.

The second goes forward over the slice alone, with the state, join and transfer of `Contents`.
Nothing is known at an entry, at the start of a callee, after unseen code, or at the start of any
block of a kernel that jumps through a register. Only demanded bytes leave a block, so no fact
outlives a write that the slice left out.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.contents import Contents
from iga_deps.deps.depset import EMPTY, FLAG_BITS, FLAGS, POSITIONS, DepSet, depset_of
from iga_deps.deps.evaluation import Evaluator, bounds_follow_sources, makes_bounds, makes_constants
from iga_deps.deps.footprints import DepSetBuilder
from iga_deps.deps.special import is_mode_access, writes_special_register
from iga_deps.deps.value_uses import Resolved, Resolver, has_address
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import INLINE, MOV, Form
from iga_deps.isa.operands import Indirect, Label
from iga_deps.kernel.flow.dataflow import Dataflow
from iga_deps.kernel.flow.graph import FlowGraph
from iga_deps.kernel.flow.regions import Exit, block_regions, reversed_regions

MOST_VISITS: Final = 24  # of one block, after which nothing is known there
MOST_FACTS: Final = 768  # that leave a block; with more, none does
_VISITS_BEFORE_WIDENING: Final = 3
_MOST_BOUNDED_ROWS: Final = 64  # a wider demand follows no further sources for the sake of bounds
EVERYTHING: Final = depset_of([range(POSITIONS)])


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
    if _may_enter_a_block(graph):
        return {}
    with_bounds = strict and any([has_address(graph.instructions[index]) for index in uses])
    slicer = _Slicer(graph, target, with_bounds, uses, writes, most_visits)
    slicer.solve()
    propagation = _Propagation(slicer, target, most_visits)
    propagation.solve()
    return propagation.resolved


@final
@mypyc_attr(acyclic=True)
class _Step:
    """An instruction of the slice."""

    def __init__(self, index: i64, is_use: bool) -> None:
        self.index: Final = index
        self.is_use: Final = is_use
        self.wanted = EMPTY  # the demanded bytes that it may write
        self.is_evaluated = False
        self.reads_sources = False


def _starts_afresh(graph: FlowGraph) -> set[int]:
    """The blocks at whose start nothing is known."""
    blocks = set(graph.entries)
    for block in graph.blocks:
        if block.callee >= 0:
            blocks.add(block.callee)
        elif block.calls():
            blocks.add(block.number + 1)
        elif block.leaves and not block.returns:
            return set(range(len(graph.blocks)))
    return blocks


def _may_enter_a_block(graph: FlowGraph) -> bool:
    """A label whose offset is moved to a register starts no block, yet a branch may land on it."""
    if any([block.leaves for block in graph.blocks]):
        for instruction in graph.instructions:
            if instruction.operation.opcode is MOV and isinstance(instruction.sources[0], Label):
                return True
    return False


def _has_varying_result(instruction: Instruction, is_use: bool) -> bool:
    """Whether known values may narrow what it writes."""
    is_send = instruction.operation.form is Form.SEND
    return is_use and (is_send or isinstance(instruction.dst, Indirect))


@final
class _Slicer(Dataflow):
    """Its regions are the hubs and blocks, last first; its lists are by block."""

    def __init__(
        self,
        graph: FlowGraph,
        target: Target,
        with_bounds: bool,
        uses: dict[int, DepSet],
        writes: list[DepSet],
        most_visits: i64,
    ) -> None:
        super().__init__(reversed_regions(graph), most_visits)
        count = len(self.regions)
        self.graph: Final = graph
        self.with_bounds: Final = with_bounds
        self.afresh: Final = _starts_afresh(graph)
        self.below: Final = [EMPTY] * count  # the demand at the end of each block
        self.steps: Final[list[list[_Step]]] = [[] for _ in range(count)]  # last first
        self.exact: Final = DepSetBuilder(target, False)
        self.widened: Final = DepSetBuilder(target, True)
        self._needs: Final = [EMPTY] * len(writes)
        for index, needed in uses.items():
            self._needs[index] = needed
        self.writes: Final = writes
        self._block: i64 = 0
        self._demand = EMPTY

    def load(self, number: i64, assumes_worst: bool) -> None:
        block = self._block = len(self.regions) - 1 - number
        if assumes_worst:
            self.below[block] = EMPTY  # no value leaves it
        self._demand = self.below[block]
        self.steps[block].clear()

    def transfer(self, start: i64, end: i64) -> None:
        index = end
        while index > start:
            index -= 1
            needed = self._needs[index]
            is_written = self._demand is not EMPTY and self.writes[index].overlaps(self._demand)
            if is_written or needed is not EMPTY:
                step = _Step(index, needed is not EMPTY)
                self.steps[self._block].append(step)
                if is_written:
                    self._follow(step, self.graph.instructions[index])
                self._demand = self._demand.union(needed)
        self._demand = self._demand.difference(FLAG_BITS)

    def _follow(self, step: _Step, instruction: Instruction) -> None:
        """Turn the demand below an instruction into that above it."""
        demand = self._demand
        may_be_wider = instruction.operation.form is Form.SEND or isinstance(
            instruction.dst, Indirect
        )
        written = (self.widened if may_be_wider else self.exact).writes(instruction)
        step.wanted = written.intersection(demand)
        is_exact = is_bounded = False
        if step.wanted.overlaps(demand, 0, FLAGS):
            is_exact = makes_constants(instruction)
            is_bounded = self.with_bounds and makes_bounds(instruction)
        step.is_evaluated = is_exact or is_bounded
        follows = is_bounded and bounds_follow_sources(instruction)
        step.reads_sources = is_exact or (follows and len(demand.rows) <= _MOST_BOUNDED_ROWS)
        guard = instruction.guard
        may_keep_old = is_bounded and (not guard.no_mask or guard.flag is not None)
        if not may_keep_old and not _has_varying_result(instruction, step.is_use):
            demand = demand.difference(written)
        if step.reads_sources:
            demand = demand.union(self.exact.reads(instruction))
        if step.is_evaluated and guard.flag is not None:
            demand = demand.union(FLAG_BITS)
        self._demand = demand

    def join(self, edge: Exit) -> bool:
        if int(self._block) in self.afresh:
            return False
        block = len(self.regions) - 1 - edge.target
        old = self.below[block]
        self.below[block] = old.union(self._demand)
        return self.below[block] is not old


@final
class _Propagation(Dataflow):
    """The last visit of a block starts from its final state, so that visit's results stand."""

    def __init__(self, slicer: _Slicer, target: Target, most_visits: i64) -> None:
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
        is_changed = top is not None and len(self.slicer.steps[number]) > 0
        self._state = top.copy() if top is not None and is_changed else top

    def transfer(self, start: i64, end: i64) -> None:
        state = self._state
        if state is not None:
            for step in reversed(self.slicer.steps[self._block]):
                self._step(step, self.slicer.graph.instructions[step.index], state)

    def _step(self, step: _Step, instruction: Instruction, state: Contents) -> None:
        restores_mode = False
        wanted = step.wanted
        if step.is_use:
            resolved = self.resolved[step.index] = self._resolver.resolve(instruction, state)
            restores_mode = resolved.restores_mode
            if wanted and _has_varying_result(instruction, True):
                if resolved.is_bounded:  # so that both levels have the same constants
                    state.forget_constants(wanted)
                written = self.slicer.widened.writes(
                    instruction, resolved.message, resolved.pointers
                )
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
        kept = self.slicer.below[self._block]
        leaving = state.restricted(kept) if kept else self._nothing
        if leaving.size() > MOST_FACTS:
            leaving = self._nothing
        if top is not None:
            leaving = top.join(leaving, self.work.visits[edge.target] >= _VISITS_BEFORE_WIDENING)
        self._tops[edge.target] = leaving
        return leaving is not top
