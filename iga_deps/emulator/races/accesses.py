"""What the search for races has to know about one executed instruction.

The rules are those of the error level of docs/model.md, and the comments give their names.
"""

import sys

from iga_deps.emulator.races.context import Context, lanes_of
from iga_deps.emulator.registers import (
    ACCUMULATORS,
    ADDRESS,
    CARRIES,
    CONTROL,
    FLAGS,
    GRFS,
    IP,
    SCALAR,
    span,
)
from iga_deps.emulator.steps import Step
from iga_deps.hardware.messages import DPAS_QUEUE, MATH_QUEUE, NO_QUEUE
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.instruction import EOT, FORWARD
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import ALL, BARE, DST, INC, NO_PIPE, NO_SWSB, PIPES, SET, SRC
from iga_deps.isa.types import DOUBLE, QUADWORD

NO_TOKEN = -1
FLAG_BITS = span(FLAGS, ADDRESS - FLAGS)
ADDRESS_BYTES = span(ADDRESS, SCALAR - ADDRESS)
# The hardware holds back a read of these until an in-order write is done (A1, A4).
INTERLOCKED = FLAG_BITS | ADDRESS_BYTES | span(ACCUMULATORS, CARRIES - ACCUMULATORS)
MODES = span(CONTROL, IP - CONTROL)  # cr0, sr0 and ce0, which every instruction reads (A3)
_UNORDERED = span(CONTROL, ACCUMULATORS - CONTROL)
_EVEN_BYTES = int("01" * (1 << 14), 2) << GRFS
_NEVER = sys.maxsize


class Access:
    """As a consumer, it is checked with `reads` and `writes`. Then `held_*` become pending.

    `indirect` is what the step's indirect operands read and write, in any of the threads.
    """

    def __init__(self, step: Step, context: Context, indirect: tuple[int, int] = (0, 0)) -> None:
        instruction, target = step.site.instruction, step.site.target
        form = instruction.operation.form
        self.step = step
        self.number = step.site.number
        self.target = target
        self.context = context
        self.indirect = indirect
        self.pipe: int = target.strategy.classify(instruction)
        self.is_dpas = form is Form.DPAS
        self.repeats: int = instruction.operation.repeat
        self.forwards = instruction.has(FORWARD)
        self.is_long = bool(instruction.traits() & (DOUBLE | QUADWORD))
        self.lanes = lanes_of(instruction)
        message = step.message
        self.queue: int = NO_QUEUE
        if self.pipe == TOKEN:
            self.queue = message.queue if message else DPAS_QUEUE if self.is_dpas else MATH_QUEUE
        self.is_local = message is not None and message.is_slm
        self.is_local_fence = message is not None and message.is_slm and message.is_fence
        self._decode_waits()
        self._decode_footprint()
        needs_token = self.pipe == TOKEN and not instruction.has(EOT) and not context.has_lender
        self.lacks_token = needs_token and self.token == NO_TOKEN

    def _decode_waits(self) -> None:
        instruction, target = self.step.site.instruction, self.target
        swsb = target.meaning(instruction, instruction.swsb)
        can_set = self.pipe == TOKEN or instruction.operation.form is Form.SYNC
        self.token: int = swsb.token if can_set and swsb.use in (SET, INC) else NO_TOKEN
        self.counts = swsb.use == INC
        if not target.is_encodable(instruction, swsb):  # it waits for nothing (W2)
            swsb = NO_SWSB
        bit, listed = 1 << swsb.token, instruction.listed_tokens()
        # Setting a token first waits for its owners (T2).
        self.awaited_dst: int = bit if swsb.use == DST or (swsb.use == SET and can_set) else 0
        self.awaited_src: int = listed | (bit if swsb.use == SRC else 0)
        if instruction.operation.function == "allwr":
            self.awaited_dst |= listed
        pipe = swsb.pipe
        if pipe == BARE:
            pipe = ALL if target.strategy.single else target.strategy.bare_pipe(instruction)
        # For each pipe, the distance from which on its instructions have retired (D1, D2, D6).
        self.retires = [window + 1 for window in target.platform.windows.error]
        for each in range(PIPES):
            if self.context.outlasts_pipes:
                self.retires[each] = 1
            elif pipe == each or pipe == ALL:
                self.retires[each] = min(swsb.distance or _NEVER, self.retires[each])

    def _decode_footprint(self) -> None:
        step, target = self.step, self.target
        instruction = step.site.instruction
        form = instruction.operation.form
        reads = (step.reads | self.indirect[0]) & ~_UNORDERED
        writes = step.writes | self.indirect[1]
        if step.channels.predicate is not None and self.pipe not in (TOKEN, NO_PIPE):
            reads |= step.channels.predicate.touched
        self.writes = writes & ~_UNORDERED
        self.reads = reads if self.pipe == NO_PIPE or form is Form.NOP else reads | MODES
        self.interlocked_reads = reads & INTERLOCKED
        self.held_reads = reads & ~self._ordered_reads()
        self.held_writes = self.writes | (MODES if writes & MODES else 0)
        if target.strategy.single and self.pipe != TOKEN:
            self.held_reads &= ~INTERLOCKED
            self.held_writes &= ~INTERLOCKED
        if target.strategy.double_on_math and self.pipe == TOKEN:
            self.held_writes &= ~FLAG_BITS
        # A byte destination rewrites the whole 16-bit word (D4).
        self.rewritten = 0
        dst = instruction.dst
        if target.byte_write_word and form is Form.ALU and dst is not None and dst.type.bits == 8:
            self.rewritten = ((writes | writes >> 1) & _EVEN_BYTES) * 3
        self.touched = self.reads | self.writes | self.rewritten

    def _ordered_reads(self) -> int:
        """The reads that no later write can overtake (A2, A4)."""
        registers = self.target.platform.registers
        if self.pipe == TOKEN or self.step.site.instruction.operation.form is Form.BRANCH:
            return INTERLOCKED
        ordered = FLAG_BITS if registers.flag_overwrite_is_ordered else 0
        return ordered | (ADDRESS_BYTES if registers.address_overwrite_is_ordered else 0)
