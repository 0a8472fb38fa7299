"""Checks that annotations are legal, that tokens are set, and what neighbours owe each other."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.dpas.macro_rules import (
    READS_A_RESULT,
    Member,
    forward_fault,
    unready_producer,
    written_faults,
)
from iga_deps.deps.instructions.wait_ids import DISTANCE_PART, wait_id
from iga_deps.deps.instructions.waits import EVERY_TOKEN
from iga_deps.deps.ops import DUMMY_DPAS, ENDS_THREAD, SPECIAL, Op
from iga_deps.deps.subject import NOBODY, Subject
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.fields import SEND_CLASS
from iga_deps.isa.instruction import ATOMIC, FORWARD
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import ALL, DST, NO_SWSB, SCALAR, SRC, UNUSED
from iga_deps.kernel.offsets import UNSEEN
from iga_deps.linter.findings import (
    END_BLOCK,
    ERROR_LEVEL,
    RESPELL,
    SET_TOKEN,
    STRICT_LEVEL,
    Finding,
    Findings,
)
from iga_deps.linter.local.special_accesses import SpecialAccess, find_special_accesses
from iga_deps.linter.rules import (
    BROKEN_MACRO,
    ILLEGAL_ANNOTATION,
    MISPLACED_SYNC,
    MISSING_DRAIN,
    MISSING_TOKEN,
    READ_AFTER_WRITE,
    Rule,
)


@final
class AnnotationCheck:
    """The checks of one level. A workaround adds its own through `report` and `require`."""

    def __init__(self, subject: Subject, strict: bool) -> None:
        self.subject: Final = subject
        self.target: Final = subject.target
        self.strict: Final = strict
        self.ops: Final = subject.ops(strict)
        self.findings: Final[list[Finding]] = []
        self.required: Final[dict[int, str]] = {}  # the waits that these rules ask for, and why
        self.reason = "special register"  # why the rule that is being checked requires a wait

    def run(self) -> None:
        for index in range(len(self.ops)):
            op = self.ops[index]
            instruction = op.instruction
            if instruction.swsb is not NO_SWSB or instruction.operation.only_waits:
                self._check_annotation(index, op)
            if op.pipe == TOKEN:
                self._check_token(index, op)
            if instruction.has(ATOMIC | FORWARD):
                self._check_chained(index, op)
        for members in self.subject.macros.values():
            self._check_macro(members)
        if self.strict:
            for access in find_special_accesses(self.subject).values():
                self._check_special(access)
            for target in self.subject.branch_targets:
                self._check_branch_target(target)

    def report(self, rule: Rule, index: i64, message: str, producer: i64 = NOBODY) -> Finding:
        finding = Finding(rule, STRICT_LEVEL if self.strict else ERROR_LEVEL, index, message)
        finding.producer = producer
        finding.need.level = finding.level
        self.findings.append(finding)
        return finding

    def hand_over(self, findings: Findings) -> None:
        for finding in self.findings:
            findings.add(finding)

    def require(self, index: i64, part: i64) -> None:
        """Notes that a wait is needed for its position alone, whatever is pending there."""
        self.required.setdefault(wait_id(index, part), self.reason)

    def waits_for_every_pipe(self, index: i64) -> bool:
        """Whether it has `A@1`. If so, the rule that is being checked `require`s that wait."""
        waits = self.subject.waits(index, True)
        if waits.distance != 1 or waits.pipe != ALL:
            return False
        self.require(index, DISTANCE_PART)
        return True

    def _check_annotation(self, index: i64, op: Op) -> None:
        """W2: an annotation has to fit its field, and name only tokens that the kernel has."""
        target = self.target
        instruction = op.instruction
        swsb = self.subject.swsb(index)
        field = target.field_format(instruction)
        # The field's format lets a lone `S@N` pass on a send, but the model does not.
        is_lone_scalar = swsb.pipe == SCALAR and swsb.use == UNUSED and field.kind == SEND_CLASS
        message = ""
        if not self.subject.is_encodable(index):
            message = field.refusal(swsb)
        elif is_lone_scalar or not field.holds(swsb.pipe, swsb.use):
            if self.strict:
                message = "current IGA lets a send wait only if it also sets a token"
        elif target.spelling(instruction, swsb) is not instruction.swsb and swsb is not NO_SWSB:
            message = f"iga64 refuses {{{swsb}}} on a :df instruction; `.dst` there sets the token"
        if message:
            self.report(ILLEGAL_ANNOTATION, index, message).cure = RESPELL
        if self.strict:
            named: i64 = 1 << swsb.token
            if instruction.listed_tokens() != EVERY_TOKEN:
                named |= instruction.listed_tokens()
            self._check_token_count(index, named)

    def _check_token_count(self, index: i64, named: i64) -> None:
        count = self.target.tokens
        if named >> count:
            highest = int(named).bit_length() - 1
            message = f"the kernel has {count} tokens, so ${highest} may not exist"
            advice = f"use $0 to ${count - 1}, or pass --tokens if the kernel has more"
            self.report(ILLEGAL_ANNOTATION, index, message).advise(advice)

    def _check_token(self, index: i64, op: Op) -> None:
        """T5: an out-of-order instruction sets a token, unless a later dpas does so for it."""
        subject = self.subject
        if subject.sets_token(index) or op.kind & ENDS_THREAD:
            return
        message = ""
        if op.instruction.operation.form is Form.DPAS:
            if index in subject.inner_members or op.kind & DUMMY_DPAS:
                return
            if index in subject.lenders:
                if not self.strict:
                    return
                message = "this dpas sets no token, and counts on that of a later one"
            elif op.instruction.has(ATOMIC):
                unended = "this has {Atomic}, but no dpas follows in its block to end the macro"
                self.report(BROKEN_MACRO, index, unended, index).cure = END_BLOCK
        if message or not self.strict:  # the strict level does not repeat an error
            self.report(MISSING_TOKEN, index, message).cure = SET_TOKEN

    def _check_chained(self, index: i64, op: Op) -> None:
        """Checks an instruction that has `{Atomic}` or `{Fwd}`."""
        subject, instruction = self.subject, op.instruction
        if self.strict:
            if instruction.has(ATOMIC) and not op.kind & ENDS_THREAD:
                self._check_no_wait_follows(index)
        elif instruction.has(ATOMIC) and op.kind & SPECIAL:  # A3
            message = "{Atomic} leaves no place for the wait that follows a write of cr, sr or ce"
            self.report(BROKEN_MACRO, index, message, index).cure = END_BLOCK
        elif instruction.has(FORWARD) and instruction.operation.form is Form.DPAS:  # M1
            following: Member | None = None
            if index in subject.inner_members:
                later = subject.after_syncs(index + 1)
                following = Member(subject.instructions[later], self.target)
            fault = forward_fault(Member(instruction, self.target), following, self.target)
            if fault:
                message = f"{{Fwd}} cannot stand here: {fault}"
                self.report(BROKEN_MACRO, index, message, index).cure = END_BLOCK

    def _check_no_wait_follows(self, index: i64) -> None:
        """M3: the waits of an `{Atomic}` block stand on its first member, or before it."""
        if index + 1 < len(self.ops):
            swsb = self.subject.waits(index + 1, True).swsb
            is_sync = self.ops[index + 1].instruction.operation.form is Form.SYNC
            if is_sync or swsb.distance or swsb.use == SRC or swsb.use == DST:
                finding = self.report(BROKEN_MACRO, index + 1, "", index)
                finding.cure = END_BLOCK
                finding.advice = "move the wait to the first member of the block, or before it"

    def _check_macro(self, indices: list[int]) -> None:
        """M1, M2: the members of a macro fit together, and none reads another's result."""
        target = self.target
        macro = [Member(self.subject.instructions[n], target) for n in indices]
        for position, fault in written_faults(macro, target, self.strict):
            index = indices[position]
            if fault != READS_A_RESULT:
                message = f"this dpas cannot be in its macro: {fault}"
                previous = indices[max(position - 1, 0)]
                self.report(BROKEN_MACRO, index, message, previous).cure = END_BLOCK
                continue
            producer = indices[unready_producer(macro, position, target, self.strict)]
            if macro[position - 1].instruction.has(FORWARD):
                if forward_fault(macro[position - 1], macro[position], target):
                    continue  # the mistake is that {Fwd}, which is reported where it stands
            finding = self.report(READ_AFTER_WRITE, index, "", producer)
            finding.shared = self.ops[producer].writes & self.ops[index].reads
            finding.need.latest = finding.need.tokenless = producer

    def _check_special(self, access: SpecialAccess) -> None:
        """A3: the access has `A@1`, and so has each instruction that can come directly after it."""
        kernel = self.subject.kernel
        instructions = kernel.instructions
        first, last = access.first, access.last
        if not self.waits_for_every_pipe(first):
            if not (self._follows_a_sync(first) and self.waits_for_every_pipe(first - 1)):
                message = "an instruction that names a special register has to wait for every pipe"
                self.report(MISSING_DRAIN, first, message).need.add_distance(ALL, 1)
        neighbours = {int(last + 1)}
        if last in self.subject.branches:
            jump = kernel.jump_at(last)
            neighbours.update([int(place) for place in (jump.jip, jump.uip) if place != UNSEEN])
        for index in neighbours:
            while index < len(instructions) and instructions[index].operation.form is Form.ILLEGAL:
                index += 1
            if index < len(instructions) and not self.waits_for_every_pipe(index):
                message = (
                    "this follows the use of a special register, so it must wait for every pipe"
                )
                self.report(MISSING_DRAIN, index, message, last).need.add_distance(ALL, 1)

    def _follows_a_sync(self, index: i64) -> bool:
        """Whether a `sync` comes directly before it on every path."""
        if index == 0 or self.ops[index - 1].instruction.operation.form is not Form.SYNC:
            return False
        return index not in self.subject.branch_targets

    def _check_branch_target(self, target: i64) -> None:
        """C7: channels wait at the very address that a branch names."""
        index = target
        while index < len(self.ops) and self.ops[index].instruction.only_waits():
            index += 1
        if index > target and self.subject.rejoins_channels(index):
            advice = "move the wait before the label, and before each branch that leads here"
            self.report(MISPLACED_SYNC, target, "", index).advise(advice)
