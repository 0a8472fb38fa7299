"""Runs the checks of each level.

The *error level* asks only for the waits that no production generator does without. The *strict
level* asks for every wait that some generator writes for a hardware reason. Each has checks of
single instructions (in `local`) and a search along all paths (in `dataflow`). With fused EUs, the
strict level searches once more, without the instructions that may be dropped.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.instructions.wait_ids import spelled_waits
from iga_deps.deps.subject import Subject
from iga_deps.isa import opcodes
from iga_deps.linter.dataflow.channel_reads import ChannelReads
from iga_deps.linter.dataflow.pending import Pending
from iga_deps.linter.dataflow.recorder import FindingRecorder, Recorder
from iga_deps.linter.dataflow.search import search
from iga_deps.linter.dataflow.walker import Walker
from iga_deps.linter.findings import ERROR_LEVEL, FUSED_LEVEL, STRICT_LEVEL, Finding, Findings
from iga_deps.linter.limits import DEFAULT_LIMITS, Limits
from iga_deps.linter.local.annotations import AnnotationCheck
from iga_deps.linter.needless.notes import find_needless
from iga_deps.linter.needless.tracing import TracingPending, UseRecorder
from iga_deps.linter.needless.wait_uses import WaitUses
from iga_deps.linter.paths.block_copies import BlockCopy, channel_copies, thread_copies
from iga_deps.linter.paths.decisions import split_by_decisions
from iga_deps.linter.workarounds import workarounds_of

# All channels of a thread take these branches together.
_UNIFORM: Final = [opcodes.JMPI, opcodes.BRD, opcodes.CALL, opcodes.CALLA, opcodes.RET]


def find_all(
    subject: Subject, strict: bool, needless: bool = False, limits: Limits = DEFAULT_LIMITS
) -> list[Finding]:
    """The findings in the order of the text."""
    analysis = _Analysis(subject, limits)
    findings = analysis.find_errors()
    if strict:
        analysis.add_strict_findings(findings)
    if needless:
        for finding in find_needless(subject, *analysis.trace_waits()):
            findings.add(finding)
    return findings.in_text_order()


def strict_uses(subject: Subject) -> tuple[WaitUses, dict[int, str]]:
    """What each wait is good for; and the waits that a rule asks for by position, with why."""
    return _Analysis(subject, DEFAULT_LIMITS).trace_waits()


@final
class _Analysis:
    def __init__(self, subject: Subject, limits: Limits) -> None:
        self.subject: Final = subject
        self.limits: Final = limits
        self.copies: Final = thread_copies(subject.graph)
        self.workarounds: Final = workarounds_of(subject)

    def find_errors(self) -> Findings:
        """Ruling out impossible paths (C1) costs time, so it waits until something is found."""
        findings = self._find_errors_along(self.copies)
        if findings.is_empty:
            return findings
        possible = split_by_decisions(self.copies, self.subject.ops(False), self.limits.decisions)
        return findings if possible is self.copies else self._find_errors_along(possible)

    def _find_errors_along(self, copies: list[BlockCopy]) -> Findings:
        findings = Findings(len(self.subject.instructions))
        self._check_annotations(strict=False).hand_over(findings)
        channel_reads = ChannelReads(self._search_channels) if self._diverges() else None
        self._search(ERROR_LEVEL, self._recorder(ERROR_LEVEL, findings, channel_reads), copies)
        return findings

    def add_strict_findings(self, findings: Findings) -> None:
        self._check_annotations(strict=True).hand_over(findings)
        for level in (STRICT_LEVEL, FUSED_LEVEL):
            self._search(level, self._recorder(level, findings, None), self.copies)

    def trace_waits(self) -> tuple[WaitUses, dict[int, str]]:
        subject = self.subject
        uses = WaitUses(len(subject.instructions))
        # The strict level distrusts some waits, so only the error level shows their use.
        for level in (STRICT_LEVEL, FUSED_LEVEL, ERROR_LEVEL):
            if self._has_wait_without_use(uses):
                pending = TracingPending(subject.target, level != ERROR_LEVEL, self.limits, uses)
                self._search(level, UseRecorder(pending), self.copies)
                uses.settle()
        check = self._check_annotations(strict=True)
        if subject.instructions:
            check.reason = "code may run in front of the kernel"  # O5
            check.waits_for_every_pipe(0)
        return uses, check.required

    def _has_wait_without_use(self, uses: WaitUses) -> bool:
        for index in range(len(self.subject.instructions)):
            for wait, _ in spelled_waits(self.subject, index):
                if not uses.of(wait).is_needed:
                    return True
        return False

    def _check_annotations(self, strict: bool) -> AnnotationCheck:
        check = AnnotationCheck(self.subject, strict)
        check.run()
        for workaround in self.workarounds:
            check.reason = workaround.reason
            workaround.check_text(check)
        return check

    def _search(self, level: i64, recorder: Recorder, copies: list[BlockCopy]) -> None:
        dropped: set[int] = set()
        if level == FUSED_LEVEL:
            for workaround in self.workarounds:
                if own := workaround.dropped():
                    dropped |= own
                    recorder.reason = workaround.reason
            if not dropped:
                return
        workarounds = [] if level == ERROR_LEVEL else self.workarounds
        search(Walker(self.subject, recorder, workarounds, dropped), copies, self.limits)

    def _search_channels(self, reads: ChannelReads) -> None:
        unused = Findings(len(self.subject.instructions))
        recorder = self._recorder(ERROR_LEVEL, unused, reads)
        walker = Walker(self.subject, recorder, [], set(), only_results=True)
        search(walker, channel_copies(self.subject.graph), self.limits)

    def _recorder(self, level: i64, findings: Findings, reads: ChannelReads | None) -> Recorder:
        pending = Pending(self.subject.target, level != ERROR_LEVEL, self.limits)
        return FindingRecorder(pending, level, findings, self.limits, reads)

    def _diverges(self) -> bool:
        for block in self.subject.graph.blocks:
            if block.branch is not None and block.branch not in _UNIFORM:
                return True
        return False
