"""One round of `--fix`: applies the cure of each diagnostic that is no echo of another."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.instructions.wait_ids import TOKEN_PART, wait_id
from iga_deps.deps.subject import NOBODY, Subject
from iga_deps.isa.swsb import DST, SRC, UNUSED
from iga_deps.kernel.edits import Edits
from iga_deps.linter.analysis import strict_uses
from iga_deps.linter.diagnostic import Diagnostic
from iga_deps.linter.findings import ADD_WAITS, Need
from iga_deps.linter.fixes.cures import Cure, Fix, moved_up, with_waits, with_waits_first
from iga_deps.linter.needless.notes import is_needless
from iga_deps.linter.needless.wait_uses import WaitUses

_REACH: Final = 16  # how far above its consumer a wait may go to find a free field


def repair_edits(subject: Subject, diagnostics: list[Diagnostic], keeps_offsets: bool) -> Edits:
    """Raises if the cures would send a branch astray."""
    cures = [(each, each.cures()) for each in diagnostics if _leads(each)]
    # Each round makes one kind of change, since the later kinds depend on the earlier ones. First
    # come {Atomic} blocks, then tokens and spellings, and last the waits.
    chosen = [cure for _, own in cures for cure in own if cure.ends_block]
    if not chosen:
        chosen = [cure for each, own in cures if each.finding.cure != ADD_WAITS for cure in own]
    if not chosen:
        fitter = _Fitter(subject, keeps_offsets)
        chosen = [fitter.fitted(each, cure) for each, own in cures for cure in own]
    return Fix(subject.kernel, chosen).edits()


def _leads(diagnostic: Diagnostic) -> bool:
    return diagnostic.finding.cure != ADD_WAITS or diagnostic.cause is None


@final
class _Fitter:
    """Where code may not move, finds room for a wait without inserting a `sync`."""

    def __init__(self, subject: Subject, keeps_offsets: bool) -> None:
        kernel = subject.kernel
        self.subject: Final = subject
        self.last_anchor: Final[i64] = kernel.anchors[-1].index if keeps_offsets else NOBODY
        self.fixed: Final = kernel.fixed_places()
        self.entered: Final = kernel.entered_places()
        self.uses: tuple[WaitUses, dict[int, str]] | None = None

    def fitted(self, diagnostic: Diagnostic, cure: Cure) -> Cure:
        if not cure.before or not (cure.index <= self.last_anchor or cure.index in self.fixed):
            return cure
        need = diagnostic.report.need_at(diagnostic.position)
        need = moved_up(self.subject, need, cure.index, diagnostic.finding.index)
        return self._above(cure.index, need) or self._instead(cure.index, need) or cure

    def _above(self, index: i64, need: Need) -> Cure | None:
        """Puts the waits into a free field further up, but below their producers."""
        subject = self.subject
        for above in range(index - 1, max(need.latest, index - _REACH), -1):
            if above in subject.branches or above + 1 in self.entered:
                break
            if subject.chain_head(above) == above:
                cure = with_waits_first(subject, above, moved_up(subject, need, above, index))
                if not cure.before:
                    return cure
        return None

    def _instead(self, index: i64, need: Need) -> Cure | None:
        """Replaces the instruction's token wait if that is needless, and so likely the mistake."""
        subject = self.subject
        if index == len(subject.instructions) or need.latest == NOBODY:
            return None
        swsb = subject.swsb(index)
        if swsb.use != SRC and swsb.use != DST:
            return None
        cure = with_waits(subject, index, swsb.with_token(UNUSED, 0), need)
        if cure.before:
            return None
        if self.uses is None:
            self.uses = strict_uses(subject)
        return cure if is_needless(subject, wait_id(index, TOKEN_PART), *self.uses) else None
