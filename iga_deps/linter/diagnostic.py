"""A finding as users see it. The words are made only when they are asked for."""

from typing import Final, final

from iga_deps.deps.names import first_register
from iga_deps.errors import IgaDepsError, suggestion
from iga_deps.kernel.kernel import Kernel
from iga_deps.linter import wording
from iga_deps.linter.analysis import find_all
from iga_deps.linter.findings import NEEDLESS_WAIT, NOBODY, RULE_NAMES, Finding, Need
from iga_deps.linter.spare_tokens import SpareTokens
from iga_deps.linter.subject import Subject


@final
class Place:
    """An instruction of a kernel, or its end. `line` and `column` are None without text."""

    def __init__(self, kernel: Kernel, index: int) -> None:
        self.kernel: Final = kernel
        self.index: Final = min(index, len(kernel.instructions) - 1)
        self.pc: Final = kernel.offsets()[index]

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
        return {"line": self.line, "pc": self.pc}

    def __repr__(self) -> str:
        return self.kernel.place(self.index)


@final
class Diagnostic:
    def __init__(self, subject: Subject, finding: Finding, need: Need, spare: SpareTokens) -> None:
        self.subject: Final = subject
        self.finding: Final = finding
        self.need: Final = need
        self._spare: Final = spare
        self.rule: Final = RULE_NAMES[finding.rule]
        self.severity: Final = (
            "error"
            if finding.is_error()
            else "note"
            if finding.rule == NEEDLESS_WAIT
            else "warning"
        )
        # The diagnostic whose cure would cure this one too.
        self.cause: Diagnostic | None = None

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
        return wording.advice(self.subject, self.finding, self.need, self._spare)

    @property
    def note(self) -> str:
        return wording.note(self.subject, self.finding)

    def as_json(self) -> dict[str, object]:
        return {
            "rule": self.rule,
            "severity": self.severity,
            "line": self.line,
            "column": self.column,
            "pc": self.pc,
            "register": self.register,
            "bytes": self.bytes,
            "producer": None if self.producer is None else self.producer.as_json(),
            "via": None if self.via is None else self.via.as_json(),
            "cause": None if self.cause is None else self.cause.place.as_json(),
            "message": self.message,
            "help": self.help,
        }

    def __repr__(self) -> str:
        return f"<{self.severity} {self.rule} at {self.place}: {self.message}>"


def check_rule_names(names: list[str]) -> None:
    for name in names:
        if name not in RULE_NAMES:
            raise IgaDepsError(f"unknown rule `{name[:40]}`; {suggestion(name, RULE_NAMES)}")


def chosen_rules(select: list[str], ignore: list[str]) -> list[str]:
    """`all` selects every rule, and `default` those that are on unless others are selected."""
    groups = {"all": RULE_NAMES, "default": RULE_NAMES[:NEEDLESS_WAIT]}
    chosen = [rule for name in select or ["default"] for rule in groups.get(name, [name])]
    check_rule_names(chosen + ignore)
    return [rule for rule in RULE_NAMES if rule in chosen and rule not in ignore]


def diagnose(subject: Subject, strict: bool, rules: list[str]) -> list[Diagnostic]:
    ignored = _ignored(subject.kernel)
    spare = SpareTokens(subject)
    need = Need()  # shared by the diagnostics of one instruction
    diagnostics: list[Diagnostic] = []
    for finding in find_all(subject, strict, RULE_NAMES[NEEDLESS_WAIT] in rules):
        rule = RULE_NAMES[finding.rule]
        index = min(int(finding.index), len(subject.instructions) - 1)
        if rule in rules and rule not in ignored.get(index, ()):
            if diagnostics and diagnostics[-1].finding.index != finding.index:
                need = Need()
            need.add(finding.need)
            diagnostics.append(Diagnostic(subject, finding, need, spare))
    _link_causes(diagnostics)
    return diagnostics


def _ignored(kernel: Kernel) -> dict[int, list[str]]:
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


def _link_causes(diagnostics: list[Diagnostic]) -> None:
    """An error never hides behind a warning. Where a cause is not reported, its echo leads."""
    leaders: dict[tuple[int, bool], Diagnostic] = {}
    for diagnostic in diagnostics:
        finding = diagnostic.finding
        if finding.root == NOBODY and finding.need.latest != NOBODY:
            leader = leaders.setdefault((finding.index, finding.is_error()), diagnostic)
            if leader is not diagnostic and leader.finding.producer == finding.producer:
                diagnostic.cause = leader
    for diagnostic in diagnostics:
        finding = diagnostic.finding
        if finding.root != NOBODY:
            leader = leaders.get((finding.root, True)) or leaders.setdefault(
                (finding.root, finding.is_error()), diagnostic
            )
            diagnostic.cause = None if leader is diagnostic else leader
