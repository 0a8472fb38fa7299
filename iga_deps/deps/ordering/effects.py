"""What each instruction reads and writes, as a scheduler has to see it.

A footprint is exact where it is sure. Where it is a guess, it is all that it could be, as at the
strict level: a missing edge would let a scheduler change the program.

Some instructions must stay in order although they share no register: two stores, say. Such order
is stated on *invented positions* past the real registers, so that it is found like any other
dependency. An instruction that *follows* such a position acts as its reader, and one that *orders*
it as its writer. So followers may pass each other, and nothing passes one that orders.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.depset import (
    ACCUMULATORS,
    EMPTY,
    POSITIONS,
    Collector,
    DepSet,
    depset_of,
    row_start,
)
from iga_deps.deps.instructions.footprints import DepSetBuilder
from iga_deps.deps.instructions.special_registers import special_register
from iga_deps.deps.ops import (
    DUMMY_DPAS,
    MAY_WRITE_MEMORY,
    UNKNOWN_ADDRESS,
    UNKNOWN_LENGTH,
    Op,
    build_ops,
)
from iga_deps.deps.ordering.accesses import CHUNK_POSITIONS, Effect
from iga_deps.deps.values.guards import is_predicated
from iga_deps.hardware.messages import GATEWAY, NO_QUEUE, Message, is_plain_store
from iga_deps.hardware.pipes import TOKEN
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import ACC_WRITE, ATOMIC, EOT, Instruction
from iga_deps.isa.opcodes import INLINE, MOVI, Form
from iga_deps.isa.operands import File, Immediate, Operand, Register
from iga_deps.isa.types import DOUBLE, F
from iga_deps.kernel.flow.graph import CONVERGENT, FlowGraph

# Every instruction follows the first invented position, and a *wall* orders it.
_PROGRAM_ORDER: Final = depset_of([range(POSITIONS, POSITIONS + 1)])
# Shared local memory and all other memory each have a position for every name that an author
# gives to a part of them. With more names than positions some share one, which only adds edges.
_NAMES: Final = 16
_LOCAL_START: Final = POSITIONS + CHUNK_POSITIONS
_GLOBAL_START: Final = _LOCAL_START + CHUNK_POSITIONS
_LOCAL_MEMORY: Final = depset_of([range(_LOCAL_START, _LOCAL_START + _NAMES)])
_GLOBAL_MEMORY: Final = depset_of([range(_GLOBAL_START, _GLOBAL_START + _NAMES)])
_ALL_MEMORY: Final = _LOCAL_MEMORY.union(_GLOBAL_MEMORY)
# One position for each accumulator: see `_accumulator_order`.
_ACCUMULATOR_ORDER_START: Final = _GLOBAL_START + CHUNK_POSITIONS

_NOTHING: Final = Effect(EMPTY, EMPTY, EMPTY, EMPTY, EMPTY, EMPTY)


def find_effects(
    graph: FlowGraph,
    target: Target,
    ops: list[Op],
    separates_slm: bool = False,
    holds_chains: bool = True,
    pinned: set[int] | None = None,
) -> list[Effect]:
    """The effect of each instruction, given its op at the error level.

    The defaults suit a scheduler that knows nothing but the edges. One that keeps the waits that
    an author wrote between messages may ask for `separates_slm`: loads and stores of shared local
    memory are then independent of the others. One that moves each `{Atomic}` chain as a whole may
    switch `holds_chains` off, which otherwise makes a wall of every member. The instructions in
    `pinned` are walls too.
    """
    finder = _EffectFinder(graph, target, separates_slm)
    walls = _unseen_calls(graph) | (pinned or set())
    if holds_chains:
        walls |= _chain_members(ops)
    return [finder.effect(index, op, index in walls) for index, op in enumerate(ops)]


def sure_writes(op: Op) -> DepSet:
    """The bytes that it overwrites in every channel that the execution mask lets run."""
    notes = op.instruction.notes
    is_stated = notes is not None and notes.writes is not None  # a note is only a bound
    return EMPTY if is_stated or is_predicated(op.instruction) else op.writes


def places_that_run_unseen_code(graph: FlowGraph) -> list[int]:
    """The branches that leave the kernel, and each `.inline_inst`. They may read any register."""
    places = [int(block.end) - 1 for block in graph.blocks if block.leaves]
    instructions = enumerate(graph.instructions)
    return places + [index for index, each in instructions if each.operation.opcode is INLINE]


def _unseen_calls(graph: FlowGraph) -> set[int]:
    return {block.end - 1 for block in graph.blocks if block.leaves and block.calls()}


def _chain_members(ops: list[Op]) -> set[int]:
    """Each instruction with `{Atomic}`, each dummy `dpas`, and the instruction that it leads."""
    members: set[int] = set()
    is_led = False
    for index, op in enumerate(ops):
        if not op.instruction.only_waits():
            leads = op.instruction.has(ATOMIC) or op.kind & DUMMY_DPAS != 0
            if leads or is_led:
                members.add(index)
            is_led = leads
    return members


@final
class _EffectFinder:
    def __init__(self, graph: FlowGraph, target: Target, separates_slm: bool) -> None:
        self.graph: Final = graph
        self.target: Final = target
        self.separates_slm: Final = separates_slm
        self.divergence: Final = graph.divergence()
        self.widened: Final = DepSetBuilder(target, True)
        self.out: Final = Collector()
        self._strict_ops: list[Op] = []
        self._memory_names: Final[dict[str, int]] = {}

    def effect(self, index: i64, op: Op, is_wall: bool) -> Effect:
        instruction = op.instruction
        is_wall = is_wall or _is_wall(instruction)
        if not is_wall and (instruction.only_waits() or instruction.operation.form is Form.NOP):
            return _NOTHING
        reads, writes = self._possible_accesses(index, op)
        is_masked = not instruction.guard.no_mask and self.divergence[index] != CONVERGENT
        kills = EMPTY if is_masked else sure_writes(op)
        follows, orders = _PROGRAM_ORDER, _PROGRAM_ORDER if is_wall else EMPTY
        message = op.message
        if message is not None and not _orders_all_messages(op, message):
            memory = self._memory_of(instruction, message)
            follows = follows.union(memory)
            if op.kind & MAY_WRITE_MEMORY:
                orders = orders.union(memory)
        elif message is not None or _waits_for_other_threads(instruction):
            follows, orders = follows.union(_ALL_MEMORY), orders.union(_ALL_MEMORY)
        if _has_accumulator(reads) or _has_accumulator(writes):
            if _has_plain_accumulators(instruction):
                follows = follows.union(self._accumulator_order(reads.union(writes)))
            else:
                pairs = self.widened.reads(instruction).union(self.widened.writes(instruction))
                accumulators = self._accumulator_order(pairs)
                follows, orders = follows.union(accumulators), orders.union(accumulators)
        return Effect(reads, writes, kills, op.rewrites, follows, orders)

    def _possible_accesses(self, index: i64, op: Op) -> tuple[DepSet, DepSet]:
        """All that it may read, and all that it may write."""
        instruction = op.instruction
        if op.kind & (UNKNOWN_ADDRESS | UNKNOWN_LENGTH) or instruction.operation.opcode is MOVI:
            # Only the strict level looks for bounds on addresses, so it is built just for these.
            if not self._strict_ops:
                self._strict_ops = build_ops(self.graph, self.target, True)
            strict = self._strict_ops[index]
            return op.reads.union(strict.reads), op.writes.union(strict.writes)
        if _has_guessed_footprint(op):
            reads = self.widened.reads(instruction, op.message, op.pointers)
            return reads, self.widened.writes(instruction, op.message, op.pointers)
        if instruction.guard.group or (op.pipe == TOKEN and instruction.guard.flag is not None):
            return op.reads.union(self.widened.predicate(instruction)), op.writes
        return op.reads, op.writes

    def _memory_of(self, instruction: Instruction, message: Message) -> DepSet:
        """The invented positions of the memory that a plain load or store may touch."""
        is_local = self.separates_slm and message.is_slm
        notes = instruction.notes
        if notes is None or not notes.memory:
            return _LOCAL_MEMORY if is_local else _GLOBAL_MEMORY
        number = self._memory_names.setdefault(notes.memory, len(self._memory_names))
        position: i64 = (_LOCAL_START if is_local else _GLOBAL_START) + number % _NAMES
        self.out.add(position, position + 1)
        return self.out.take()

    def _accumulator_order(self, accessed: DepSet) -> DepSet:
        """An invented position for each accumulator among these bytes.

        Only `:f` and `:df` are known to lie in an accumulator as they would in a GRF. An access of
        any other type, or an implicit one, may touch any byte of a pair of accumulators. It keeps
        its exact bytes for its edges, and orders the positions of the whole pair.
        """
        for row in accessed.rows:
            if row_start(row) >= ACCUMULATORS:
                number = (row_start(row) - ACCUMULATORS) // self.target.grf_bytes
                position = _ACCUMULATOR_ORDER_START + number
                self.out.add(position, position + 1)
        return self.out.take()


def _is_wall(instruction: Instruction) -> bool:
    """Whether nothing at all may pass it."""
    notes, form = instruction.notes, instruction.operation.form
    if notes is not None and (notes.after or notes.after_bytes):
        return True  # a wait that a builder was asked for
    if form is Form.SYNC:
        if instruction.only_waits():
            return instruction.is_kept()
        # No footprint has the flag or the register that names a barrier.
        return instruction.guard.flag is not None or _has_register_source(instruction)
    # What an `.inline_inst` does is not known.
    return form is Form.ILLEGAL or special_register(instruction) is not None


def _has_register_source(instruction: Instruction) -> bool:
    source = instruction.sources[0]
    return not isinstance(source, Immediate) and not _is_in(source, File.NULL)


def _has_guessed_footprint(op: Op) -> bool:
    """The error level leaves out `mme`, and gives a message the least that it can touch."""
    instruction = op.instruction
    if op.message is not None or instruction.operation.is_math_macro:
        return True
    return _names(instruction, File.MME)


def _orders_all_messages(op: Op, message: Message) -> bool:
    """Fences, barriers, atomics and `EOT` do, and so does a message that is not understood."""
    instruction = op.instruction
    if message.unit == GATEWAY or message.queue == NO_QUEUE or instruction.has(EOT):
        return True
    if instruction.operation.opcode.name.endswith("c"):  # `sendc` waits for another thread
        return True
    return op.kind & MAY_WRITE_MEMORY != 0 and not is_plain_store(instruction, message)


def _waits_for_other_threads(instruction: Instruction) -> bool:
    """Such as `sync.bar`, or a read of `n0`."""
    if instruction.operation.form is Form.SYNC:
        return not instruction.only_waits()
    return _names(instruction, File.PROTECTED)


def _has_accumulator(positions: DepSet) -> bool:
    rows = positions.rows
    return len(rows) > 0 and row_start(rows[len(rows) - 1]) >= ACCUMULATORS


def _has_plain_accumulators(instruction: Instruction) -> bool:
    """Whether it names every accumulator that it accesses, and as `:f` or `:df`."""
    opcode = instruction.operation.opcode
    if opcode.reads_acc or opcode.writes_acc or instruction.has(ACC_WRITE):
        return False
    for source in instruction.sources:
        if _has_unknown_layout(source):
            return False
    return not _has_unknown_layout(instruction.dst)


def _has_unknown_layout(operand: Operand | None) -> bool:
    if operand is None or not _is_in(operand, File.ACC):
        return False
    return operand.type is not F and not operand.type.traits & DOUBLE


def _names(instruction: Instruction, file: File) -> bool:
    for source in instruction.sources:
        if _is_in(source, file):
            return True
    return _is_in(instruction.dst, file)


def _is_in(operand: Operand | None, file: File) -> bool:
    return isinstance(operand, Register) and operand.file is file
