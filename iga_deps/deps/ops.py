"""Everything about one instruction that a scoreboard cares for, at one level."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import EMPTY, DepSet
from iga_deps.deps.footprints import DepSetBuilder
from iga_deps.hardware.messages import DPAS_QUEUE, MATH_QUEUE, NO_QUEUE, Message, decode_message
from iga_deps.hardware.pipes import TOKEN
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import EOT, Instruction
from iga_deps.isa.opcodes import HALT, Form
from iga_deps.isa.operands import File, Operand, Register
from iga_deps.isa.swsb import NO_PIPE
from iga_deps.isa.syncs import is_dummy_read
from iga_deps.isa.types import DOUBLE, QUADWORD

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

# Which channels an instruction runs in, as one number.
_NO_MASK: Final = 1 << 12
_PREDICATE_SHIFT: Final = 13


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
        self.kind: Final = kind
        self.reads: Final = reads
        self.writes: Final = writes
        self.rewrites: Final = rewrites
        self.message: Final = message
        self.rival: i64 = NO_PIPE  # at the strict level, another pipe that it may be in

    def queue(self) -> i64:
        message = self.message
        if message is not None:
            return message.queue
        if self.pipe != TOKEN:
            return NO_QUEUE
        return DPAS_QUEUE if self.instruction.operation.form is Form.DPAS else MATH_QUEUE

    def lanes(self) -> i64:
        return lanes_of(self.instruction)

    def is_uncounted(self) -> bool:
        """Not every implementation counts it in a distance."""
        operation = self.instruction.operation
        return operation.form is Form.NOP or operation.opcode is HALT


def lanes_of(instruction: Instruction) -> i64:
    guard = instruction.guard
    if instruction.operation.form is Form.SYNC:
        return _NO_MASK  # it has no channels to lose
    lanes = guard.predicate << _PREDICATE_SHIFT | instruction.size << 6 | instruction.offset
    return lanes | _NO_MASK if guard.no_mask else lanes


def surely_runs(later: i64, earlier: i64) -> bool:
    """Whether a token instruction runs whenever an earlier one did, given their lanes."""
    if later >> _PREDICATE_SHIFT:
        return False
    return later & _NO_MASK != 0 or (earlier >= 0 and later == earlier & (2 * _NO_MASK - 1))


def probably_runs(later: i64, earlier: i64) -> bool:
    """The same at the error level, which takes equal predicates to hold equal values."""
    return later in (earlier, earlier | _NO_MASK) or surely_runs(later, earlier)


def may_overwrite(later: i64, earlier: i64) -> bool:
    """T3 (a) at the strict level."""
    return later == earlier and (later & _NO_MASK == 0 or later >> _PREDICATE_SHIFT != 0)


@final
class OpBuilder:
    def __init__(self, target: Target, strict: bool) -> None:
        self.target: Final = target
        self.strict: Final = strict
        self.footprints: Final = DepSetBuilder(target, strict)

    def build(self, instruction: Instruction) -> Op:
        target = self.target
        pipe = target.strategy.classify(instruction)
        form = instruction.operation.form
        if pipe == NO_PIPE or form is Form.NOP:
            return Op(instruction, pipe, 0, EMPTY, EMPTY, EMPTY, None)
        message = decode_message(instruction, target) if form is Form.SEND else None
        footprints = self.footprints
        reads = footprints.reads(instruction, message)
        writes = footprints.writes(instruction, message)
        kind: i64 = EXECUTES | (ACCESSES if reads.summary | writes.summary else 0)
        if message is not None:
            kind |= _message_kind(instruction, message)
        elif self._is_special(instruction):
            kind |= SPECIAL
        if target.strategy.single and instruction.traits() & (DOUBLE | QUADWORD):
            kind |= WIDE
        if target.send_early_src and writes is EMPTY and is_dummy_read(instruction):
            kind |= DUMMY_READ
        op = Op(instruction, pipe, kind, reads, writes, footprints.rewrites(instruction), message)
        if self.strict and pipe >= 0:
            op.rival = target.disputes.rival(instruction, pipe)
        return op

    def _is_special(self, instruction: Instruction) -> bool:
        dst = instruction.dst
        if not self.strict:
            return isinstance(dst, Register) and dst.file is File.CONTROL
        return special_register(instruction) is not None


def special_register(instruction: Instruction) -> Operand | None:
    if _is_special_register(instruction.dst):
        return instruction.dst
    for source in instruction.sources:
        if _is_special_register(source):
            return source
    return None


def _is_special_register(operand: Operand | None) -> bool:
    if not isinstance(operand, Register):
        return False
    return operand.file is File.CONTROL or operand.file is File.SPECIAL


def _message_kind(instruction: Instruction, message: Message) -> i64:
    kind: i64 = CACHE_SEND if message.uses_cache else OTHER_SEND
    if message.is_fence:
        kind |= FENCE
    if message.is_slm and message.dst.length != 0:
        kind |= SLM_LOAD
    if message.is_barrier:
        kind |= BARRIER
    return kind | ENDS_THREAD if instruction.has(EOT) else kind


def build_ops(instructions: list[Instruction], target: Target, strict: bool) -> list[Op]:
    builder = OpBuilder(target, strict)
    return [builder.build(instruction) for instruction in instructions]
