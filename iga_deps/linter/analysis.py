"""Runs the checks of each level."""

from functools import partial
from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.subject import Subject
from iga_deps.isa import opcodes
from iga_deps.isa.swsb import BARE, NO_PIPE
from iga_deps.linter.dataflow.channel_reads import ResultReads
from iga_deps.linter.dataflow.pending import Pending
from iga_deps.linter.dataflow.recorder import Recorder
from iga_deps.linter.dataflow.search import search
from iga_deps.linter.dataflow.walker import Walker
from iga_deps.linter.findings import ERROR_LEVEL, FUSED_LEVEL, STRICT_LEVEL, Finding, Findings
from iga_deps.linter.limits import DEFAULT_LIMITS, Limits
from iga_deps.linter.local.annotations import FormCheck
from iga_deps.linter.needless.notes import find_needless
from iga_deps.linter.needless.wait_uses import WaitUses
from iga_deps.linter.paths.block_copies import Point, find_points
from iga_deps.linter.paths.decisions import split_by_decisions
from iga_deps.linter.workarounds import workarounds_of

_UNIFORM: Final = [opcodes.JMPI, opcodes.BRD, opcodes.CALL, opcodes.CALLA, opcodes.RET]


def find_all(
    subject: Subject, strict: bool, needless: bool = False, limits: Limits = DEFAULT_LIMITS
) -> list[Finding]:
    """In the order of the text."""
    analysis = _Analysis(subject, limits)
    findings = analysis.find_errors(analysis.points)
    if not findings.is_empty:
        possible = split_by_decisions(analysis.points, subject.ops(False), limits.decisions)
        if possible is not analysis.points:
            findings = analysis.find_errors(possible)
    if strict:
        analysis.check_text(True).hand_over(findings)
        analysis.check_paths(STRICT_LEVEL, analysis.points, findings, None)
        analysis.check_paths(FUSED_LEVEL, analysis.points, findings, None)
    if needless:
        for finding in find_needless(subject, *strict_uses(subject, False, limits)):
            findings.add(finding)
    return findings.in_text_order()


def strict_uses(
    subject: Subject, looks_near: bool = False, limits: Limits = DEFAULT_LIMITS
) -> tuple[WaitUses, dict[int, str]]:
    """What each wait is good for, and the waits that a rule asks for by their position."""
    analysis = _Analysis(subject, limits)
    uses = WaitUses(len(subject.instructions), looks_near)
    # The strict level trusts fewer waits, so only the error level shows what those are for.
    levels = [STRICT_LEVEL, FUSED_LEVEL]
    if not looks_near or _has_doubted_distance(subject):
        levels.append(ERROR_LEVEL)
    for level in levels if subject.kernel.is_annotated() else []:
        analysis.check_paths(level, analysis.points, Findings(0), uses)
        uses.settle()
    forms = analysis.check_text(True)
    if subject.instructions:
        forms.reason = "code may run in front of the kernel"  # O5
        forms.waits_for_every_pipe(0)
    return uses, forms.required


def _has_doubted_distance(subject: Subject) -> bool:
    for instruction in subject.instructions:
        if instruction.swsb.pipe == BARE:
            if subject.target.trusted_bare_pipe(instruction) == NO_PIPE:
                return True
    return False


@final
class _Analysis:
    def __init__(self, subject: Subject, limits: Limits) -> None:
        self.subject: Final = subject
        self.limits: Final = limits
        self.points: Final = find_points(subject.graph, False)
        self.workarounds: Final = workarounds_of(subject)

    def find_errors(self, points: list[Point]) -> Findings:
        findings = Findings(len(self.subject.instructions))
        self.check_text(False).hand_over(findings)
        self.check_paths(ERROR_LEVEL, points, findings, None)
        return findings

    def check_text(self, strict: bool) -> FormCheck:
        forms = FormCheck(self.subject, strict)
        forms.run()
        for workaround in self.workarounds:
            forms.reason = workaround.reason
            workaround.check_text(forms)
        return forms

    def check_paths(
        self, level: i64, points: list[Point], findings: Findings, uses: WaitUses | None
    ) -> None:
        subject = self.subject
        dropped: set[int] = set()
        recorder = self._recorder(level, findings, uses)
        if level == FUSED_LEVEL:
            for workaround in self.workarounds:
                if own := workaround.dropped():
                    dropped, recorder.reason = dropped | own, workaround.reason
            if not dropped:
                return
        if level == ERROR_LEVEL and self._diverges():
            recorder.list_channel_reads = partial(_Analysis.list_channel_reads, self)
        workarounds = [] if level == ERROR_LEVEL else self.workarounds
        search(Walker(subject, recorder, workarounds, dropped), points, self.limits)

    def list_channel_reads(self) -> ResultReads:
        """C3: reading a result is an error only if one channel can take such a path too."""
        count = len(self.subject.instructions)
        recorder = self._recorder(ERROR_LEVEL, Findings(count), None)
        reads = recorder.listed = ResultReads(count)
        walker = Walker(self.subject, recorder, [], set())
        search(walker, find_points(self.subject.graph, True), self.limits)
        return reads

    def _recorder(self, level: i64, findings: Findings, uses: WaitUses | None) -> Recorder:
        pending = Pending(self.subject.target, level != ERROR_LEVEL, self.limits, uses)
        return Recorder(level, pending, findings, self.limits)

    def _diverges(self) -> bool:
        for block in self.subject.graph.blocks:
            if block.branch is not None and block.branch not in _UNIFORM:
                return True
        return False
