"""One round of `--fix`: applies the cure of each diagnostic that is no echo of another."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import DST, SRC, UNUSED
from iga_deps.kernel.edits import Edits, unchanged_steps
from iga_deps.kernel.steps import NOTHING
from iga_deps.linter.cures import Cure, cure_for, moved_up, respelled, with_waits
from iga_deps.linter.diagnostic import Diagnostic
from iga_deps.linter.findings import (
    BROKEN_MACRO,
    ILLEGAL_ANNOTATION,
    MISSING_TOKEN,
    NOBODY,
    Finding,
    Need,
)
from iga_deps.linter.spare_tokens import SpareTokens
from iga_deps.linter.subject import Subject

_REACH: Final = 16


def repair_edits(subject: Subject, diagnostics: list[Diagnostic], frugal_until: i64) -> Edits:
    """Up to instruction `frugal_until`, offsets are fixed, so an insertion is the last resort."""
    repair = _Repair(subject, frugal_until)
    # A wait can be worked out only once blocks, tokens and spellings are right.
    for diagnostic in diagnostics:
        repair.mend_block(diagnostic.finding, diagnostic.need)
    if not repair.touched:
        for diagnostic in diagnostics:
            repair.mend_field(diagnostic.finding)
    if not repair.touched:
        for diagnostic in diagnostics:
            if diagnostic.cause is None:
                repair.add_waits(diagnostic.finding.index, diagnostic.need)
    return Edits(subject.kernel, repair.steps, repair.after)


def is_about_form(finding: Finding) -> bool:
    return finding.rule in (BROKEN_MACRO, ILLEGAL_ANNOTATION, MISSING_TOKEN)


@final
class _Repair:
    def __init__(self, subject: Subject, frugal_until: i64) -> None:
        self.subject: Final = subject
        self.frugal_until: Final = frugal_until
        self.steps: Final = unchanged_steps(subject.kernel)
        self.after: tuple[Instruction, ...] = NOTHING
        self.spare: Final = SpareTokens(subject)
        self.touched: Final[set[int]] = set()
        self.entered: Final = subject.kernel.entered_places()

    def mend_block(self, finding: Finding, need: Need) -> None:
        """Cut an `{Atomic}` block that cannot hold."""
        index = finding.index
        if finding.rule == BROKEN_MACRO:
            self._end_block(finding.producer)
        elif self.subject.chain_head(index) <= need.latest < index or (
            finding.need.tokenless in self.subject.inner_members
            and self.subject.token_holder(finding.need.tokenless) >= index > need.latest
        ):
            while self.subject.instructions[index - 1].operation.only_waits:
                index -= 1
            self._end_block(index - 1)

    def _end_block(self, index: i64) -> None:
        step = self.steps[index]
        if step.atomic:
            step.atomic = step.forward = False
            self.touched.add(index)

    def mend_field(self, finding: Finding) -> None:
        subject = self.subject
        index = finding.index
        if finding.rule == MISSING_TOKEN:
            self._apply(respelled(subject, index, self.spare.near(index)))
        elif finding.rule == ILLEGAL_ANNOTATION and finding.reason and not finding.advice:
            self._apply(respelled(subject, index))

    def add_waits(self, index: i64, need: Need) -> None:
        cure = cure_for(self.subject, index, need)
        if cure.before and cure.index <= self.frugal_until:
            cure = (
                self._without_insertion(cure.index, moved_up(self.subject, need, cure.index, index))
                or cure
            )
        self._apply(cure)

    def _without_insertion(self, index: i64, need: Need) -> Cure | None:
        """Use a free field above, or else take the place of a wait, which may be the mistake."""
        subject = self.subject
        for above in range(index - 1, max(need.latest, index - _REACH), -1):
            if (
                above + 1 in self.entered
                or subject.instructions[above].operation.form is Form.BRANCH
            ):
                break
            if subject.chain_head(above) == above and above not in self.touched:
                cure = cure_for(subject, above, moved_up(subject, need, above, index))
                if not cure.before:
                    return cure
        swsb = subject.swsb(index) if index < len(self.steps) else None
        if swsb is None or (swsb.use != SRC and swsb.use != DST) or need.latest == NOBODY:
            return None
        cure = with_waits(subject, index, swsb.with_token(UNUSED, 0), need)
        return None if cure.before else cure

    def _apply(self, cure: Cure) -> None:
        if cure.index in self.touched:
            return
        if cure.index == len(self.steps):
            self.after = tuple(cure.before)
        elif cure.before or cure.swsb is not self.steps[cure.index].swsb:
            self.steps[cure.index].swsb = cure.swsb
            self.steps[cure.index].before = tuple(cure.before)
        else:
            return
        self.touched.add(cure.index)
