"""A finding as users see it. Its words and its fix are made only when they are asked for."""

import sys
from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.register_names import first_register
from iga_deps.deps.subject import NOBODY, Subject
from iga_deps.errors import IgaDepsError
from iga_deps.kernel.kernel import Kernel
from iga_deps.linter.analysis import find_all
from iga_deps.linter.blind_spots import find_blind_spots
from iga_deps.linter.findings import Finding, Need
from iga_deps.linter.fixes.cures import Cure, Fix, cures_for
from iga_deps.linter.fixes.spare_tokens import SpareTokens
from iga_deps.linter.limits import DEFAULT_LIMITS, Limits
from iga_deps.linter.local.entries import find_misaligned_entries
from iga_deps.linter.local.pinned import last_pinned
from iga_deps.linter.messages import wording
from iga_deps.linter.rules import (
    BLIND_SPOT,
    HAZARDS,
    MISSING_TOKEN,
    NEEDLESS_WAIT,
    check_rule_names,
)


@final
class Place:
    """An instruction of a kernel, or its end. `line` and `column` are None without text."""

    def __init__(self, kernel: Kernel, index: int) -> None:
        self.kernel: Final = kernel
        self.index: Final = min(index, len(kernel.instructions) - 1)
        self._given: Final = index  # for the end, this is one more than `index`

    @property
    def pc(self) -> int:
        return self.kernel.offsets()[self._given]

    @property
    def path(self) -> str:
        """The file that line markers name, or else that of the kernel."""
        return self.kernel.file(self.index)

    @property
    def line(self) -> int | None:
        return self.kernel.line(self.index)

    @property
    def column(self) -> int | None:
        source = self.kernel.source
        if source is None or self.kernel.is_binary:
            return None
        return source.column(self.kernel.instructions[self.index].start)

    @property
    def tag(self) -> object:
        return self.kernel.instructions[self.index].tag

    def as_json(self) -> dict[str, object]:
        place: dict[str, object] = {"line": self.line, "pc": self.pc}
        return place if self.path == self.kernel.path else {"path": self.path, **place}

    def __reduce__(self) -> tuple[object, tuple[Kernel, int]]:
        return Place, (self.kernel, self._given)

    def __repr__(self) -> str:
        return self.kernel.place(self.index)


@final
class Report:
    """What the diagnostics of one run share. `findings` are in the order of the text."""

    def __init__(self, subject: Subject, findings: list[Finding]) -> None:
        self.subject: Final = subject
        self.findings: Final = findings
        self.spare: Final = SpareTokens(subject)
        self._causes: list[int] = []
        self._fixed: set[int] | None = None
        self._last_pinned: int = NOBODY

    def need_at(self, position: i64) -> Need:
        """The need of all findings at the same instruction as the one at `position`."""
        findings, need = self.findings, Need()
        index = findings[position].index
        while position > 0 and findings[position - 1].index == index:
            position -= 1
        while position < len(findings) and findings[position].index == index:
            need.add(findings[position].need)
            position += 1
        return need

    def is_pinned(self, index: int) -> bool:
        """Whether code may not be inserted before an instruction."""
        if self._fixed is None:
            self._fixed = self.subject.kernel.fixed_places()
            self._last_pinned = last_pinned(self.subject)
        return index <= self._last_pinned or index in self._fixed

    def cause_of(self, position: i64) -> i64:
        """The position of the finding of which this one is an echo, or `NOBODY`."""
        if not self._causes:
            self._causes = _causes(self.findings)
        return self._causes[position]

    def __reduce__(self) -> tuple[object, tuple[Subject, list[Finding]]]:
        return Report, (self.subject, self.findings)


@final
class Diagnostic:
    def __init__(self, report: Report, position: i64) -> None:
        self.report: Final = report
        self.position: Final = position
        self.subject: Final = report.subject
        self.finding: Final = report.findings[position]

    @property
    def rule(self) -> str:
        return self.finding.rule.name

    @property
    def severity(self) -> str:
        return self.finding.severity()

    @property
    def cause(self) -> "Diagnostic | None":
        """The diagnostic whose cure would cure this one too."""
        position = self.report.cause_of(self.position)
        return None if position == NOBODY else Diagnostic(self.report, position)

    @property
    def place(self) -> Place:
        return Place(self.subject.kernel, self.finding.index)

    @property
    def producer(self) -> Place | None:
        index = self.finding.producer
        return None if index == NOBODY else Place(self.subject.kernel, index)

    @property
    def via(self) -> Place | None:
        index = self.finding.via
        return None if index == NOBODY else Place(self.subject.kernel, index)

    @property
    def path(self) -> str:
        return self.place.path

    @property
    def line(self) -> int | None:
        return self.place.line

    @property
    def column(self) -> int | None:
        return self.place.column

    @property
    def pc(self) -> int:
        return self.place.pc

    @property
    def tag(self) -> object:
        return self.place.tag

    @property
    def register(self) -> str | None:
        grf_bytes = self.subject.target.grf_bytes
        return first_register(self.finding.shared, grf_bytes) or self.bytes

    @property
    def bytes(self) -> str | None:
        """Every register of the hazard, with its bytes."""
        return wording.registers(self.subject, self.finding) or None

    @property
    def message(self) -> str:
        return wording.message(self.subject, self.finding)

    @property
    def help(self) -> str:
        finding = self.finding
        return finding.advice or wording.advice(self.subject, finding, self.cures())

    @property
    def note(self) -> str:
        return wording.note(self.subject, self.finding)

    @property
    def fix(self) -> Fix | None:
        """What `help` asks for, if that is a small edit that moves no code which has to stay."""
        fix = Fix(self.subject.kernel, self.cures())
        for step in fix.steps:
            moves = bool(step.before) or step.code_bytes() != step.instruction.code_bytes()
            if moves and self.report.is_pinned(step.index):
                return None
        return fix if fix.steps or fix.after else None

    def cures(self) -> list[Cure]:
        need = self.report.need_at(self.position)
        return cures_for(self.subject, self.finding, need, self.report.spare)

    def as_json(self) -> dict[str, object]:
        producer, via, cause = self.producer, self.via, self.cause
        return {
            "rule": self.rule,
            "severity": self.severity,
            **({} if self.path == self.subject.kernel.path else {"path": self.path}),
            "line": self.line,
            "column": self.column,
            "pc": self.pc,
            "register": self.register,
            "bytes": self.bytes,
            "producer": None if producer is None else producer.as_json(),
            "via": None if via is None else via.as_json(),
            "cause": None if cause is None else cause.place.as_json(),
            "message": self.message,
            "help": self.help,
        }

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Diagnostic) and other.finding is self.finding

    def __hash__(self) -> int:
        return self.position

    def __reduce__(self) -> tuple[object, tuple[Report, int]]:
        return Diagnostic, (self.report, self.position)

    def __repr__(self) -> str:
        return f"<{self.severity} {self.rule} at {self.place}: {self.message}>"


def diagnose(subject: Subject, strict: bool, rules: list[str]) -> list[Diagnostic]:
    """The diagnostics of the named rules, in the order of the text."""
    ignored = _ignored(subject.kernel)
    chosen = [rule.name in rules for rule in [*HAZARDS, MISSING_TOKEN]]
    # Where some findings are hidden, an echo may be all that is left to report, so none is lost.
    hides_some = bool(ignored) or (any(chosen) and not all(chosen))
    limits = Limits(hazards=sys.maxsize) if hides_some else DEFAULT_LIMITS
    findings = find_all(subject, strict, NEEDLESS_WAIT.name in rules, limits)
    remarks = find_misaligned_entries(subject.kernel)
    if BLIND_SPOT.name in rules:
        remarks += find_blind_spots(subject)
    if remarks:
        findings = sorted(findings + remarks, key=_index_of)
    last = len(subject.instructions) - 1
    findings = [
        finding
        for finding in findings
        if finding.rule.name in rules
        and not (ignored and finding.rule.name in ignored.get(min(finding.index, last), ()))
    ]
    report = Report(subject, findings)
    return [Diagnostic(report, position) for position in range(len(findings))]


def _index_of(finding: Finding) -> int:
    return finding.index


def _ignored(kernel: Kernel) -> dict[int, list[str]]:
    """The rules that a comment turns off, for each instruction that has such a comment."""
    ignored: dict[int, list[str]] = {}
    for index, instruction in enumerate(kernel.instructions):
        notes = instruction.notes
        if notes is not None and notes.ignore:
            try:
                check_rule_names(notes.ignore)
            except IgaDepsError as error:
                raise kernel.error(index, error.message) from None
            ignored[index] = notes.ignore
    return ignored


def _causes(findings: list[Finding]) -> list[int]:
    """For each finding, the position of the one that *leads* it, or `NOBODY` if it leads itself.

    An error is never led by a warning. Where a cause is not reported, its first echo leads.
    """
    causes: list[int] = [NOBODY] * len(findings)
    error_leaders: dict[int, int] = {}  # by the index of the instruction with the mistake
    warning_leaders: dict[int, int] = {}
    for position, finding in enumerate(findings):
        if finding.echo_of == NOBODY and finding.need.latest != NOBODY:
            leaders = error_leaders if finding.is_error() else warning_leaders
            leader = leaders.setdefault(finding.index, position)
            if leader != position and findings[leader].producer == finding.producer:
                causes[position] = leader
    for position, finding in enumerate(findings):
        if finding.echo_of != NOBODY:
            follows_error = finding.is_error() or finding.echo_of in error_leaders
            leaders = error_leaders if follows_error else warning_leaders
            leader = leaders.setdefault(finding.echo_of, position)
            causes[position] = NOBODY if leader == position else leader
    return causes
