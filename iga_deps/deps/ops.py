"""For each instruction an `Op`: everything about it that a scoreboard cares for.

An op depends on the level. At the error level its footprints are exact, and at the strict level
they are widened. docs/model.md lists the rules that comments name, such as A3.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import ALL_POSITIONS, EMPTY, Collector, DepSet
from iga_deps.deps.dpas.macro_rules import leads_as_dummy
from iga_deps.deps.instructions.footprints import DepSetBuilder, Pointers
from iga_deps.deps.instructions.lanes import CAN_LOSE_ALL_CHANNELS, lanes_of
from iga_deps.deps.instructions.special_registers import (
    is_mode_access,
    is_mode_register,
    special_register,
)
from iga_deps.deps.values.guards import is_predicated
from iga_deps.deps.values.propagation import MOST_VISITS, resolve_uses
from iga_deps.deps.values.value_uses import Resolved, has_address, needed_bytes
from iga_deps.hardware.messages import (
    DPAS_QUEUE,
    MATH_QUEUE,
    NO_QUEUE,
    UNKNOWN,
    Message,
    Payload,
    decode_message,
    may_check_ray_query,
    may_write_memory,
)
from iga_deps.hardware.pipes import TOKEN
from iga_deps.hardware.systolic import DESTINATION
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import EOT, Instruction
from iga_deps.isa.opcodes import HALT, INLINE, Form
from iga_deps.isa.operands import File, Indirect, Register
from iga_deps.isa.swsb import NO_PIPE
from iga_deps.isa.syncs import is_constant_null_mov, is_dummy_read, is_null_mov
from iga_deps.isa.types import DOUBLE, QUADWORD
from iga_deps.kernel.flow.graph import Block, FlowGraph
from iga_deps.kernel.repeats import Repeats, has_same_parts, hash_of_parts

# What an op is, as bits of `Op.kind`.
EXECUTES: Final = 1 << 0  # anything but `sync`, `nop` and `illegal`
ACCESSES: Final = 1 << 1  # it has a footprint
SPECIAL: Final = 1 << 2  # it names a special register, such as `cr0` (A3)
WIDE: Final = 1 << 3  # it has a 64-bit operand, on a platform where that reorders writes (D3)
# Rule E4 has two classes of send: those to the load/store cache, and all others.
CACHE_SEND: Final = 1 << 4
OTHER_SEND: Final = 1 << 10
SEND: Final = CACHE_SEND | OTHER_SEND
FENCE: Final = 1 << 5
SLM_LOAD: Final = 1 << 6  # any message to shared local memory that has a result
BARRIER: Final = 1 << 7  # it signals one
ENDS_THREAD: Final = 1 << 8
DUMMY_READ: Final = 1 << 9  # a `mov` to null that makes sure that a send has read a GRF (E4)
MODE_ACCESS: Final = 1 << 11  # a special access that has to wait for no send (A3)
MAY_WRITE_MEMORY: Final = 1 << 12  # unless it is known to be a read (O3)
DISCARDS_READ: Final = 1 << 13  # a `mov` to null that need not wait for an in-order write (D5)
DISCARDS_RESULT: Final = 1 << 14  # one that need not wait for a token's result either
# These four are set only where their workaround is on.
RAY_QUERY_CHECK: Final = 1 << 15  # it has to complete before the next message or branch (O4)
DUMMY_DPAS: Final = 1 << 16  # it only clears a buffer for the `dpas` after it (M4)
INDIRECT_SOURCE: Final = 1 << 17  # the instruction after it has to wait for all pipes (E5)
SKIPPABLE: Final = 1 << 18  # it may be skipped, so its token wait serves no later one (F2)
# Neither the text, a known value nor a comment shows these. `unknowns.py` lists them.
UNKNOWN_ADDRESS: Final = 1 << 19  # of an indirect operand, or of a register of a gather
UNKNOWN_LENGTH: Final = 1 << 20  # of a payload or a result
_HAS_ADDRESS: Final = 1 << 21  # an operand is found through a0
# These two are set only at the strict level. `instructions/lanes.py` explains them.
NARROWS_MASK: Final = 1 << 22  # a branch after which the mask may have fewer channels
_CAN_LOSE_ALL_CHANNELS: Final = 1 << 23


@final
@mypyc_attr(acyclic=True)
class Op:
    """`pipe` is an in-order pipe, `TOKEN` or `NO_PIPE`, and `kind` has the bits above.

    `rewrites` holds the words that a byte destination reads and writes back (D4). `message` is the
    decoded send, if it is one.
    """

    def __init__(
        self,
        instruction: Instruction,
        pipe: i64,
        kind: i64,
        reads: DepSet,
        writes: DepSet,
        rewrites: DepSet,
        message: Message | None,
    ) -> None:
        self.instruction: Final = instruction
        self.pipe: Final = pipe
        self.kind = kind
        self.reads: Final = reads
        self.writes: Final = writes
        self.rewrites: Final = rewrites
        self.message: Final = message
        # At the strict level: the other pipe that some implementation puts it in, if any does.
        self.other_pipe: i64 = NO_PIPE
        self.pointers: Pointers | None = None  # where known values put its indirect operands

    def repeated(self, instruction: Instruction) -> "Op":
        """The same op for an instruction that repeats this one."""
        op = Op(
            instruction, self.pipe, self.kind, self.reads, self.writes, self.rewrites, self.message
        )
        op.other_pipe = self.other_pipe
        return op

    def queue(self) -> i64:
        """The instructions of one queue read their sources in order (T3)."""
        message = self.message
        if message is not None:
            return message.queue
        if self.pipe != TOKEN:
            return NO_QUEUE
        return DPAS_QUEUE if self.instruction.operation.form is Form.DPAS else MATH_QUEUE

    def lanes(self) -> i64:
        lanes = lanes_of(self.instruction)
        return lanes | CAN_LOSE_ALL_CHANNELS if self.kind & _CAN_LOSE_ALL_CHANNELS else lanes

    def is_uncounted(self) -> bool:
        """Whether some implementation leaves it out when it counts a distance."""
        operation = self.instruction.operation
        return operation.form is Form.NOP or operation.opcode is HALT


@final
class OpBuilder:
    """Builds what one instruction shows by itself. `build_ops` adds what its context shows."""

    def __init__(self, target: Target, strict: bool) -> None:
        self.target: Final = target
        self.strict: Final = strict
        self.footprints: Final = DepSetBuilder(target, strict)
        # The kinds of all ops so far, so that a kernel pays only for the passes that it needs.
        self.kinds: i64 = 0
        self.has_dpas = False

    def build_all(self, instructions: list[Instruction]) -> list[Op]:
        ops: list[Op] = []
        repeats = Repeats(len(instructions))
        for instruction in instructions:
            earlier = repeats.earlier(hash_of_parts(instruction), len(ops))
            if earlier >= 0 and has_same_parts(instruction, ops[earlier].instruction):
                ops.append(ops[earlier].repeated(instruction))
            else:
                ops.append(self.build(instruction))
        return ops

    def build(self, instruction: Instruction, known: Resolved | None = None) -> Op:
        target = self.target
        pipe = target.strategy.classify(instruction)
        form = instruction.operation.form
        if pipe == NO_PIPE or form is Form.NOP:
            return Op(instruction, pipe, 0, EMPTY, EMPTY, EMPTY, None)
        message: Message | None = None
        pointers: Pointers | None = None
        if known is not None:
            message, pointers = known.message, known.pointers
        elif form is Form.SEND:
            message = decode_message(instruction, target)
        footprints = self.footprints
        reads = footprints.reads(instruction, message, pointers)
        writes = footprints.writes(instruction, message, pointers)
        kind: i64 = EXECUTES
        if reads is not EMPTY or writes is not EMPTY:
            kind |= ACCESSES
        if message is not None:
            kind |= _message_kind(instruction, message, target, known)
        elif self._is_special(instruction):
            kind |= SPECIAL
            if is_mode_access(instruction, known is not None and known.restores_mode):
                kind |= MODE_ACCESS
        elif writes is EMPTY and is_null_mov(instruction):
            kind |= _null_mov_kind(instruction, target)
        if message is None and not reads.has_only_grfs() and has_address(instruction):
            kind |= _HAS_ADDRESS
            if target.indirect_source_drain and pipe >= 0 and instruction.has_indirect_source():
                kind |= INDIRECT_SOURCE
        if target.strategy.single and instruction.traits() & (DOUBLE | QUADWORD):
            kind |= WIDE
        self.kinds |= kind
        self.has_dpas = self.has_dpas or form is Form.DPAS
        rewrites = footprints.rewrites(instruction, pointers)
        op = Op(instruction, pipe, kind, reads, writes, rewrites, message)
        if kind & _HAS_ADDRESS or (message is not None and instruction.has_indirect_source()):
            op.pointers = pointers
            if unlocated_operands(op):
                op.kind |= UNKNOWN_ADDRESS
        if self.strict and pipe >= 0:
            op.other_pipe = target.disputes.other_pipe(instruction, pipe)
        return op

    def _is_special(self, instruction: Instruction) -> bool:
        dst = instruction.dst
        if not self.strict:  # only a write of `cr`, `sr` or `ce` counts at the error level
            return isinstance(dst, Register) and dst.file is File.CONTROL
        return special_register(instruction) is not None


def _message_kind(
    instruction: Instruction, message: Message, target: Target, known: Resolved | None
) -> i64:
    kind: i64 = CACHE_SEND if message.uses_cache else OTHER_SEND
    if message.is_fence:
        kind |= FENCE
    if message.is_slm and message.dst.length != 0:
        kind |= SLM_LOAD
    if message.is_barrier:
        kind |= BARRIER
    if may_write_memory(instruction, message):
        kind |= MAY_WRITE_MEMORY
    if target.ray_query_wait and may_check_ray_query(instruction, message):
        # A payload that is not known may well ask for a check.
        if known is None or not known.is_no_ray_query_check:
            kind |= RAY_QUERY_CHECK
    if (
        has_unknown_result(instruction, message)
        or is_unknown_payload(instruction, message.src0)
        or is_unknown_payload(instruction, message.src1)
    ):
        kind |= UNKNOWN_LENGTH
    if instruction.has(EOT):
        kind |= ENDS_THREAD
    return kind


def _null_mov_kind(instruction: Instruction, target: Target) -> i64:
    source = instruction.sources[0]
    kind: i64 = DUMMY_READ if target.send_early_src and is_dummy_read(instruction) else 0
    if target.null_mov_discards and isinstance(source, Register) and source.file is File.GRF:
        kind |= DISCARDS_READ
    return kind


def unlocated_operands(op: Op) -> list[Indirect]:
    """The indirect operands whose registers neither a known value nor a note gives."""
    operands: list[Indirect] = []
    dst, notes = op.instruction.dst, op.instruction.notes
    if isinstance(dst, Indirect) and (notes is None or notes.writes is None):
        if not _is_located(op.pointers, DESTINATION):
            operands.append(dst)
    if notes is None or not notes.reads:
        for position, source in enumerate(op.instruction.sources):
            if isinstance(source, Indirect) and not _is_located(op.pointers, position):
                operands.append(source)
    return operands


def _is_located(pointers: Pointers | None, position: i64) -> bool:
    addresses = None if pointers is None else pointers.get(position)
    return addresses is not None and None not in addresses


def has_unknown_result(instruction: Instruction, message: Message) -> bool:
    notes = instruction.notes
    return message.dst.length == UNKNOWN and (notes is None or notes.writes is None)


def is_unknown_payload(instruction: Instruction, payload: Payload) -> bool:
    notes = instruction.notes
    return payload.length == UNKNOWN and (notes is None or not notes.reads)


def build_ops(
    graph: FlowGraph, target: Target, strict: bool, most_visits: i64 = MOST_VISITS
) -> list[Op]:
    """The op of each instruction of `graph`. `most_visits` limits the search for known values."""
    builder = OpBuilder(target, strict)
    ops = builder.build_all(graph.instructions)
    uses = _find_uses(ops, target)
    if uses:
        writes = [_possible_writes(op) for op in ops]
        for index, known in resolve_uses(graph, target, strict, uses, writes, most_visits).items():
            if known.tells_something:
                ops[index] = builder.build(graph.instructions[index], known)
    narrowing = [block for block in graph.blocks if block.narrows_mask()] if strict else []
    width = _kernel_width(ops) if narrowing or target.skipped_wait else i64(0)
    if narrowing:
        _mark_mask_changes(ops, narrowing, width, target)
    if target.skipped_wait:
        _mark_skippable(ops, width)
    has_dummies = target.dummy_dpas and builder.has_dpas
    for block in graph.blocks:
        if has_dummies:
            _mark_dummy_dpas(ops, block.start, block.end, target)
        if builder.kinds & DISCARDS_READ:
            _mark_discarded_results(ops, block.start, block.end)
    return ops


def _find_uses(ops: list[Op], target: Target) -> dict[int, DepSet]:
    """The bytes whose values would tell more about an op, for each op that has some."""
    uses: dict[int, DepSet] = {}
    out = Collector()
    for index in range(len(ops)):
        op = ops[index]
        if not op.kind & (SEND | _HAS_ADDRESS | SPECIAL):
            continue
        may_restore_mode = (op.kind & (SPECIAL | MODE_ACCESS)) == SPECIAL and _writes_mode(op)
        if op.kind & (SEND | _HAS_ADDRESS) or may_restore_mode:
            needed = needed_bytes(op.instruction, op.message, op.reads, target.grf_bytes, out)
            if needed:
                uses[index] = needed
    return uses


def _writes_mode(op: Op) -> bool:
    dst = op.instruction.dst
    return isinstance(dst, Register) and is_mode_register(dst)


def _possible_writes(op: Op) -> DepSet:
    """At least all that it may change, so that the search for values can skip the others.

    At the error level `op.writes` leaves out guesses, and a side effect can change any value.
    """
    if op.kind & (SLM_LOAD | _HAS_ADDRESS | SPECIAL):
        return ALL_POSITIONS
    message = op.message
    if message is not None and message.dst.least != message.dst.most:
        return ALL_POSITIONS
    return (
        ALL_POSITIONS if op.kind == 0 and op.instruction.operation.opcode is INLINE else op.writes
    )


def _kernel_width(ops: list[Op]) -> i64:
    """How many channels the kernel runs in, as far as its instructions show."""
    width: i64 = 0
    for op in ops:
        instruction = op.instruction
        if not instruction.guard.no_mask and instruction.operation.has_size:
            width = max(width, instruction.offset + instruction.size)
    return width


def _mark_mask_changes(ops: list[Op], narrowing: list[Block], width: i64, target: Target) -> None:
    """Mark the branches that narrow the mask, and the ops that those can leave without a channel.

    A thread jumps over code in which no channel is on, unless it is fused with another. So without
    fused EUs, an instruction of the kernel's full width always has a channel.
    """
    for block in narrowing:
        ops[block.end - 1].kind |= NARROWS_MASK
    for op in ops:
        if op.pipe == TOKEN and not op.instruction.guard.no_mask:
            if target.fused_eu or op.instruction.size < width:
                op.kind |= _CAN_LOSE_ALL_CHANNELS


def _mark_skippable(ops: list[Op], width: i64) -> None:
    """Mark the in-order instructions that may have no channel on while the thread has one."""
    for op in ops:
        instruction = op.instruction
        form = instruction.operation.form
        if op.pipe >= 0 and (form is Form.ALU or form is Form.MATH):
            is_narrow = not instruction.guard.no_mask and instruction.size < width
            if is_narrow or is_predicated(instruction):
                op.kind |= SKIPPABLE


def _mark_dummy_dpas(ops: list[Op], start: i64, end: i64, target: Target) -> None:
    previous: i64 = -1  # the last dpas, if nothing but waiting syncs has come since
    for index in range(start, end):
        instruction = ops[index].instruction
        form = instruction.operation.form
        if form is Form.DPAS:
            if previous >= 0 and leads_as_dummy(ops[previous].instruction, instruction, target):
                ops[previous].kind |= DUMMY_DPAS
            previous = index
        elif previous >= 0 and not instruction.only_waits():
            previous = -1


def _mark_discarded_results(ops: list[Op], start: i64, end: i64) -> None:
    """Tell the dummy reads of rule E4 from a `mov` to null that is meant to wait for a load.

    The dummies follow a `mov` of a constant to null, with at most syncs in between.
    """
    after_constant = False
    for index in range(start, end):
        op = ops[index]
        instruction = op.instruction
        if op.kind & DISCARDS_READ:
            if after_constant:
                op.kind |= DISCARDS_RESULT
        elif op.kind & ACCESSES:
            after_constant = False
        elif not instruction.operation.only_waits:
            after_constant = is_constant_null_mov(instruction)
