"""Finds the few instructions whose results can reach a use of a value: the *slice*.

Following the values of all registers would cost more than assigning the kernel. So this analysis
goes backward from the uses first, and `propagation.py` then evaluates the slice alone.

State: the *demand*, the bytes whose values can still reach a use.
Join: union.
Transfer: a use adds the bytes that it needs. An instruction that writes demanded bytes joins the
slice. It ends the demand for those whose old value no longer matters, and if it can be evaluated,
it demands its own sources.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import ALL_POSITIONS, EMPTY, FLAG_BITS, FLAGS, DepSet
from iga_deps.deps.instructions.footprints import DepSetBuilder
from iga_deps.deps.values.evaluation import bounds_follow_sources, makes_bounds, makes_constants
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import Form
from iga_deps.isa.operands import Indirect
from iga_deps.kernel.flow.dataflow import Dataflow
from iga_deps.kernel.flow.graph import FlowGraph
from iga_deps.kernel.flow.regions import Exit, reversed_regions

# Once the demand has this many rows, no further sources are demanded just to find a bound.
_MOST_ROWS_FOR_BOUNDS: Final = 64


@final
@mypyc_attr(acyclic=True)
class Step:
    """An instruction of the slice."""

    def __init__(self, index: i64, is_use: bool) -> None:
        self.index: Final = index
        self.is_use: Final = is_use
        self.wanted = EMPTY  # the demanded bytes that it may write
        self.is_evaluated = False  # if not, those bytes just become unknown
        self.reads_sources = False  # its sources are demanded, so what is known of them is valid


def has_variable_result(instruction: Instruction) -> bool:
    """Whether known values may narrow what it writes."""
    return instruction.operation.form is Form.SEND or isinstance(instruction.dst, Indirect)


def _blocks_that_start_afresh(graph: FlowGraph) -> set[int]:
    """The blocks at whose start nothing is known."""
    blocks = set(graph.entries)
    for block in graph.blocks:
        if block.callee >= 0:
            blocks.add(block.callee)
        elif block.calls():  # unseen code returns to the next block
            blocks.add(block.number + 1)
        elif block.leaves and not block.returns:  # a jump through a register may land anywhere
            return set(range(len(graph.blocks)))
    return blocks


@final
class Slicer(Dataflow):
    """`uses` gives the bytes that some instructions need, and `writes` at least what each changes.

    Its regions are the hubs and blocks with the last first, but its lists are by block number.
    """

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
        self.afresh: Final = _blocks_that_start_afresh(graph)
        self.demand_at_end: Final = [EMPTY] * count
        self.steps: Final[list[list[Step]]] = [[] for _ in range(count)]  # the last first
        self.exact: Final = DepSetBuilder(target, False)
        self.widened: Final = DepSetBuilder(target, True)
        self._needs: Final = [EMPTY] * len(writes)
        for index, needed in uses.items():
            self._needs[index] = needed
        self._writes: Final = writes
        self._block: i64 = 0
        self._demand = EMPTY

    def load(self, number: i64, assumes_worst: bool) -> None:
        block = self._block = len(self.regions) - 1 - number
        if assumes_worst:
            self.demand_at_end[block] = EMPTY  # no value leaves it
        self._demand = self.demand_at_end[block]
        self.steps[block].clear()

    def transfer(self, start: i64, end: i64) -> None:
        for index in range(end - 1, start - 1, -1):
            needed = self._needs[index]
            writes, demand = self._writes[index], self._demand
            is_written = demand is not EMPTY and (
                writes is ALL_POSITIONS or writes.overlaps(demand)
            )
            if is_written or needed is not EMPTY:
                step = Step(index, needed is not EMPTY)
                self.steps[self._block].append(step)
                if is_written:
                    self._pass_write(step, self.graph.instructions[index])
                self._demand = self._demand.union(needed)
        # Flags are demanded only so that a write of one ends the bounds that hold under it, and
        # no such bound leaves its block.
        self._demand = self._demand.difference(FLAG_BITS)

    def _pass_write(self, step: Step, instruction: Instruction) -> None:
        """Turn the demand after an instruction into the demand before it."""
        demand, guard = self._demand, instruction.guard
        is_variable = has_variable_result(instruction)
        written = (self.widened if is_variable else self.exact).writes(instruction)
        step.wanted = written.intersection(demand)
        has_result = step.wanted.overlaps(demand, 0, FLAGS)
        is_constant = has_result and makes_constants(instruction)
        is_bounded = has_result and self.with_bounds and makes_bounds(instruction)
        step.is_evaluated = is_constant or is_bounded
        step.reads_sources = is_constant or (
            is_bounded
            and bounds_follow_sources(instruction)
            and len(demand.rows) <= _MOST_ROWS_FOR_BOUNDS
        )
        # A channel that is off keeps its old value, and so may the bytes of a variable result.
        may_keep_old = is_bounded and (not guard.no_mask or guard.flag is not None)
        if not may_keep_old and not (is_variable and step.is_use):
            demand = demand.difference(step.wanted)
        if step.reads_sources:
            demand = demand.union(self.exact.reads(instruction))
        if step.is_evaluated and guard.flag is not None:
            demand = demand.union(FLAG_BITS)
        self._demand = demand

    def join(self, edge: Exit) -> bool:
        if int(self._block) in self.afresh:
            return False
        block = len(self.regions) - 1 - edge.target
        old = self.demand_at_end[block]
        self.demand_at_end[block] = old.union(self._demand)
        return self.demand_at_end[block] is not old
