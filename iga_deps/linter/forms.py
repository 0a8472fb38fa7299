"""The rules that need no paths: legal annotations, tokens, macros, and neighbours."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.macro_rules import READS_A_RESULT, Member, unready_producer, written_faults
from iga_deps.deps.ops import ENDS_THREAD, SPECIAL, Op
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.fields import SEND_CLASS
from iga_deps.isa.instruction import ATOMIC
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import (
    ALL,
    DST,
    NO_PIPE,
    NO_SWSB,
    SCALAR,
    SET,
    SRC,
    UNUSED,
    Swsb,
)
from iga_deps.kernel.offsets import UNSEEN
from iga_deps.linter.findings import (
    BROKEN_MACRO,
    ERROR_LEVEL,
    ILLEGAL_ANNOTATION,
    MISSING_DRAIN,
    MISSING_TOKEN,
    READ_AFTER_WRITE,
    STRICT_LEVEL,
    UNWAITED_FENCE,
    Finding,
)
from iga_deps.linter.subject import Subject
from iga_deps.linter.uses import ALL_TOKENS_PART, DISTANCE_PART, TOKEN_PART, wait_id
from iga_deps.linter.walker import distance_pipe


@final
class FormCheck:
    def __init__(self, subject: Subject, strict: bool) -> None:
        self.subject: Final = subject
        self.target: Final = subject.target
        self.strict: Final = strict
        self.level: Final[i64] = STRICT_LEVEL if strict else ERROR_LEVEL
        self.ops: Final = subject.ops(strict)
        self.findings: Final[list[Finding]] = []
        self.branched_to: set[int] | None = None
        self.required: Final[set[int]] = set()  # the waits that these rules ask for

    def run(self) -> list[Finding]:
        for index in range(len(self.ops)):
            op = self.ops[index]
            if op.instruction.swsb is not NO_SWSB or op.instruction.operation.only_waits:
                self._check_annotation(index, op)
            if self.strict:
                self._check_neighbours(index, op)
            elif op.pipe == TOKEN:
                self._check_token(index, op)
        for members in self.subject.macros.values():
            self._check_macro(members)
        return self.findings

    def _report(self, rule: i64, index: i64, reason: str, producer: i64 = -1) -> Finding:
        finding = Finding(rule, self.level, index, reason)
        finding.producer = producer
        self.findings.append(finding)
        return finding

    def _check_annotation(self, index: i64, op: Op) -> None:
        """W2."""
        target = self.target
        instruction = op.instruction
        swsb = self.subject.swsb(index)
        field = target.field_format(instruction)
        lone_scalar = swsb.pipe == SCALAR and swsb.use == UNUSED and field.kind == SEND_CLASS
        if lone_scalar or not field.holds(swsb.pipe, swsb.use):
            if not self._is_tolerated(swsb, field.kind):
                self._report(ILLEGAL_ANNOTATION, index, field.refusal(swsb))
            elif self.strict:
                reason = "current IGA lets a send wait only if it also sets a token"
                self._report(ILLEGAL_ANNOTATION, index, reason)
        elif target.spelling(instruction, swsb) is not instruction.swsb and swsb is not NO_SWSB:
            reason = f"iga64 refuses {{{swsb}}} on a :df instruction; `.dst` there sets the token"
            self._report(ILLEGAL_ANNOTATION, index, reason)
        listed = instruction.listed_tokens()
        named = (0 if listed == 0xFFFFFFFF else listed) | 1 << swsb.token
        if self.strict and named >> target.tokens:
            highest = int(named).bit_length() - 1
            reason = f"the kernel has {target.tokens} tokens, so ${highest} may not exist"
            advice = f"use $0 to ${target.tokens - 1}, or pass --tokens if the kernel has more"
            self._report(ILLEGAL_ANNOTATION, index, reason).advice = advice

    def _is_tolerated(self, swsb: Swsb, kind: i64) -> bool:
        """Older assemblers and compilers write a lone wait on a send."""
        if kind != SEND_CLASS or (swsb.pipe != NO_PIPE and swsb.use != UNUSED):
            return False
        return self.target.formats[-1].holds(swsb.pipe, swsb.use)

    def _check_token(self, index: i64, op: Op) -> None:
        """T5."""
        subject = self.subject
        if subject.sets_token(index) or op.kind & ENDS_THREAD or index in subject.inner_members:
            return
        instruction = op.instruction
        if instruction.operation.form is Form.DPAS and instruction.has(ATOMIC):
            reason = "this dpas has {Atomic}, but no dpas follows in its block to end the macro"
            self._report(BROKEN_MACRO, index, reason, index)
        reason = f"`{instruction.operation}` runs out of order but sets no token"
        self._report(MISSING_TOKEN, index, reason + ", so nothing can wait for it")

    def _check_macro(self, indices: list[int]) -> None:
        """M1, M2."""
        target = self.target
        macro = [Member(self.subject.instructions[n], target) for n in indices]
        for position, fault in written_faults(macro, target, self.strict):
            index = indices[position]
            if fault != READS_A_RESULT:
                previous = indices[max(position - 1, 0)]
                self._report(
                    BROKEN_MACRO, index, f"this dpas cannot be in its macro: {fault}", previous
                )
                continue
            producer = indices[unready_producer(macro, position, target, self.strict)]
            finding = self._report(READ_AFTER_WRITE, index, "", producer)
            finding.shared = self.ops[producer].writes & self.ops[index].reads
            finding.need.latest = finding.need.tokenless = producer

    def _check_neighbours(self, index: i64, op: Op) -> None:
        if op.kind & SPECIAL:
            self._check_special(index)
        if index + 1 == len(self.ops):
            return
        following = self.ops[index + 1].instruction
        swsb = self.subject.swsb(index + 1)
        if op.instruction.has(ATOMIC) and not op.kind & ENDS_THREAD:  # M3
            if following.operation.only_waits or swsb.distance or swsb.use in (SRC, DST):
                reason = "this waits directly after an {Atomic}"
                finding = self._report(BROKEN_MACRO, index + 1, reason, index)
                finding.advice = "move the wait to the first member of the block, or before it"
        message = op.message
        if message is not None and self.target.null_fence_wait and not op.kind & ENDS_THREAD:
            if message.is_fence and message.dst.length == 0 and self.subject.sets_token(index):
                self._check_fence(index, self.subject.swsb(index).token)

    def _check_fence(self, index: i64, token: i64) -> None:
        """E3."""
        following = self.ops[index + 1]
        swsb = self.subject.swsb(index + 1)
        instruction = following.instruction
        claims = swsb.use == SET and (
            following.pipe == TOKEN or instruction.operation.form is Form.SYNC
        )
        if swsb.token == token and (swsb.use == DST or claims):
            self.required.add(wait_id(index + 1, TOKEN_PART))
        elif instruction.operation.function == "allwr" and instruction.listed_tokens() >> token & 1:
            self.required.update((wait_id(index + 1, token), wait_id(index + 1, ALL_TOKENS_PART)))
        else:
            reason = (
                "a fence without a destination has to be waited for by the very next instruction"
            )
            self._report(UNWAITED_FENCE, index + 1, reason, index).need.dst = 1 << token

    def _check_special(self, index: i64) -> None:
        """A3. A neighbour has to be one on every path."""
        kernel = self.subject.kernel
        instructions = kernel.instructions
        if self.branched_to is None:
            self.branched_to = {
                int(place) for jump in kernel.jumps for place in (jump.jip, jump.uip)
            }
        after_sync = index > 0 and instructions[index - 1].operation.form is Form.SYNC
        after_sync = after_sync and index not in self.branched_to
        if not self._has_drain(index) and not (after_sync and self._has_drain(index - 1)):
            reason = "an instruction that names a special register has to wait for every pipe"
            self._report(MISSING_DRAIN, index, reason).need.add_distance(ALL, 1)
        neighbours = {int(index + 1)}
        if instructions[index].operation.form is Form.BRANCH:
            jump = kernel.jump_at(index)
            neighbours.update([int(place) for place in (jump.jip, jump.uip) if place != UNSEEN])
        for following in neighbours:
            while (
                following < len(instructions)
                and instructions[following].operation.form is Form.ILLEGAL
            ):
                following += 1
            if following < len(instructions) and not self._has_drain(following):
                reason = (
                    "this follows the use of a special register, so it has to wait for every pipe"
                )
                self._report(MISSING_DRAIN, following, reason, index).need.add_distance(ALL, 1)

    def _has_drain(self, index: i64) -> bool:
        swsb = self.subject.swsb(index)
        if swsb.distance != 1 or distance_pipe(self.subject, index, swsb, True) != ALL:
            return False
        self.required.add(wait_id(index, DISTANCE_PART))
        return True
