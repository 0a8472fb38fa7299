"""Everything about one instruction that a scoreboard cares for, at one level."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import A0, EMPTY, Collector, DepSet
from iga_deps.deps.footprints import DepSetBuilder, Pointers
from iga_deps.deps.lanes import CAN_LOSE_ALL_CHANNELS
from iga_deps.deps.lanes import lanes_of as lanes_of
from iga_deps.deps.lanes import may_overwrite as may_overwrite
from iga_deps.deps.lanes import probably_runs as probably_runs
from iga_deps.deps.lanes import surely_runs as surely_runs
from iga_deps.deps.macro_rules import leads_as_dummy
from iga_deps.deps.special import is_mode_access, is_mode_register, special_register
from iga_deps.deps.value_uses import Resolved, has_address, needed_bytes
from iga_deps.deps.values import EVERYTHING, MOST_VISITS, resolve_uses
from iga_deps.hardware.messages import (
    DPAS_QUEUE,
    MATH_QUEUE,
    NO_QUEUE,
    UNKNOWN,
    Message,
    decode_message,
    may_check_ray_query,
    may_write_memory,
)
from iga_deps.hardware.pipes import TOKEN
from iga_deps.hardware.systolic import DESTINATION
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import EOT, Instruction
from iga_deps.isa.opcodes import HALT, INLINE, SEL, Form
from iga_deps.isa.operands import File, Indirect, Register
from iga_deps.isa.swsb import NO_PIPE
from iga_deps.isa.syncs import is_constant_null_mov, is_dummy_read, is_null_mov
from iga_deps.isa.types import DOUBLE, QUADWORD
from iga_deps.kernel.flow.graph import Block, FlowGraph

# What an op is, as bits of `Op.kind`.
EXECUTES: Final = 1  # anything but sync, nop and illegal
ACCESSES: Final = 2  # has a footprint
SPECIAL: Final = 4  # A3
WIDE: Final = 8  # has a 64-bit operand, where that reorders writes (D3)
CACHE_SEND: Final = 16  # the two classes of rule E4
OTHER_SEND: Final = 1024
SEND: Final = CACHE_SEND | OTHER_SEND
FENCE: Final = 32
SLM_LOAD: Final = 64
BARRIER: Final = 128
ENDS_THREAD: Final = 256
DUMMY_READ: Final = 512  # E4
MODE_ACCESS: Final = 1 << 11  # a special access that no send has to wait for (A3)
MAY_WRITE_MEMORY: Final = 1 << 12  # O3
DISCARDS_READ: Final = 1 << 13  # needs no wait for an in-order producer (D5)
DISCARDS_RESULT: Final = 1 << 14  # nor for a token's result
# These are set only where their workaround is on.
RAY_QUERY_CHECK: Final = 1 << 15  # O4
DUMMY_DPAS: Final = 1 << 16  # M4
INDIRECT_SOURCE: Final = 1 << 17  # E5
SKIPPABLE: Final = 1 << 18  # its token wait serves itself alone (F2)
# What neither the text, a known value nor the author's notes show.
UNKNOWN_ADDRESS: Final = 1 << 19  # of an indirect operand, or a register of a gather
UNKNOWN_LENGTH: Final = 1 << 20  # of a payload or a result
_HAS_ADDRESS: Final = 1 << 21
# These two are set at the strict level only. `lanes.py` explains them.
NARROWS_MASK: Final = 1 << 22  # a branch after which the mask may have fewer channels
_CAN_LOSE_ALL_CHANNELS: Final = 1 << 23


@final
@mypyc_attr(acyclic=True)
class Op:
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
        self.other_pipe: i64 = NO_PIPE  # at the strict level, where its pipe is disputed
        self.pointers: Pointers | None = None  # where known values put its indirect operands

    def queue(self) -> i64:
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
        """Not every implementation counts it in a distance."""
        operation = self.instruction.operation
        return operation.form is Form.NOP or operation.opcode is HALT


@final
class OpBuilder:
    """Builds what one instruction shows by itself. `build_ops` adds what its context shows."""

    def __init__(self, target: Target, strict: bool) -> None:
        self.target: Final = target
        self.strict: Final = strict
        self.footprints: Final = DepSetBuilder(target, strict)
        # What it has met, so that a kernel pays only for the passes that it needs.
        self.kinds: i64 = 0
        self.has_dpas = False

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
        kind: i64 = EXECUTES | (ACCESSES if reads.summary | writes.summary else 0)
        if message is not None:
            kind |= _message_kind(instruction, message, target, known)
        elif self._is_special(instruction):
            restores_mode = known is not None and known.restores_mode
            kind |= SPECIAL | (MODE_ACCESS if is_mode_access(instruction, restores_mode) else 0)
        elif writes is EMPTY and is_null_mov(instruction):
            kind |= _null_mov_kind(instruction, target)
        if message is None and reads.overlaps(A0) and has_address(instruction):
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
        if not self.strict:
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
        kind |= 0 if known is not None and known.is_no_ray_query_check else RAY_QUERY_CHECK
    kind |= _unknown_length(instruction, message)
    return kind | ENDS_THREAD if instruction.has(EOT) else kind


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


def _unknown_length(instruction: Instruction, message: Message) -> i64:
    notes = instruction.notes
    if message.dst.length == UNKNOWN and (notes is None or notes.writes is None):
        return UNKNOWN_LENGTH
    is_hidden = message.src0.length == UNKNOWN or message.src1.length == UNKNOWN
    return UNKNOWN_LENGTH if is_hidden and (notes is None or not notes.reads) else 0


def build_ops(
    graph: FlowGraph, target: Target, strict: bool, most_visits: i64 = MOST_VISITS
) -> list[Op]:
    """The op of each instruction of `graph`. `most_visits` limits the search for known values."""
    builder = OpBuilder(target, strict)
    ops = [builder.build(instruction) for instruction in graph.instructions]
    uses = _find_uses(ops, target)
    if uses:
        writes = [_possible_writes(op) for op in ops]
        for index, known in resolve_uses(graph, target, strict, uses, writes, most_visits).items():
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
        may_restore_mode = op.kind & (SPECIAL | MODE_ACCESS) == SPECIAL and _writes_mode(op)
        if op.kind & (SEND | _HAS_ADDRESS) or may_restore_mode:
            needed = needed_bytes(op.instruction, op.message, op.reads, target.grf_bytes, out)
            if needed:
                uses[index] = needed
    return uses


def _writes_mode(op: Op) -> bool:
    dst = op.instruction.dst
    return isinstance(dst, Register) and is_mode_register(dst)


def _possible_writes(op: Op) -> DepSet:
    """At the error level `op.writes` leaves out guesses. Side effects can change any value."""
    if op.kind & (SLM_LOAD | _HAS_ADDRESS | SPECIAL):
        return EVERYTHING
    message = op.message
    if message is not None and message.dst.least != message.dst.most:
        return EVERYTHING
    return EVERYTHING if op.kind == 0 and op.instruction.operation.opcode is INLINE else op.writes


def _kernel_width(ops: list[Op]) -> i64:
    """How many channels the kernel runs in, as far as its instructions show."""
    width: i64 = 0
    for op in ops:
        instruction = op.instruction
        if not instruction.guard.no_mask and instruction.operation.has_size:
            width = max(width, instruction.offset + instruction.size)
    return width


def _mark_mask_changes(ops: list[Op], narrowing: list[Block], width: i64, target: Target) -> None:
    """A thread jumps over code in which no channel is on, unless it is fused with another. So
    without fused EUs, an instruction of the kernel's full width always has a channel.
    """
    for block in narrowing:
        ops[block.end - 1].kind |= NARROWS_MASK
    for op in ops:
        if op.pipe == TOKEN and not op.instruction.guard.no_mask:
            if target.fused_eu or op.instruction.size < width:
                op.kind |= _CAN_LOSE_ALL_CHANNELS


def _mark_skippable(ops: list[Op], width: i64) -> None:
    for op in ops:
        instruction = op.instruction
        operation, guard = instruction.operation, instruction.guard
        if op.pipe >= 0 and (operation.form is Form.ALU or operation.form is Form.MATH):
            is_predicated = guard.flag is not None and operation.opcode is not SEL
            if is_predicated or (not guard.no_mask and instruction.size < width):
                op.kind |= SKIPPABLE


def _mark_dummy_dpas(ops: list[Op], start: i64, end: i64, target: Target) -> None:
    previous: i64 = -1  # a dpas with only syncs since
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
    """The dummies of E4 follow a `mov` of a constant to null. Syncs between them do not matter."""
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
