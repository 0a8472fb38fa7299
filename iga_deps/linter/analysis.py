"""Runs the checks of each level, and keeps one finding for each rule at each instruction."""

from functools import partial
from typing import Final

from iga_deps.deps.flow import LATCH
from iga_deps.isa import opcodes
from iga_deps.isa.swsb import BARE, NO_PIPE
from iga_deps.linter.findings import (
    ERROR_LEVEL,
    FUSED_LEVEL,
    STRICT_LEVEL,
    Finding,
)
from iga_deps.linter.forms import FormCheck
from iga_deps.linter.needless import find_needless
from iga_deps.linter.points import Point, find_points
from iga_deps.linter.result_reads import ResultReads
from iga_deps.linter.search import Search
from iga_deps.linter.subject import Subject
from iga_deps.linter.uses import WaitUses
from iga_deps.linter.walker import Walker

_UNIFORM: Final = [opcodes.JMPI, opcodes.BRD, opcodes.CALL, opcodes.CALLA, opcodes.RET]


def find_all(subject: Subject, strict: bool, needless: bool = False) -> list[Finding]:
    """In the order of the text."""
    found = FormCheck(subject, False).run() + _error_level(subject)
    if strict:
        found += FormCheck(subject, True).run()
        for level in _strict_levels(subject):
            found += _search(Walker(subject, level), subject.points).ledger.findings.values()
    if needless:
        found += find_needless(subject, *strict_uses(subject))
    by_key: dict[int, Finding] = {}
    for finding in found:
        known = by_key.setdefault(finding.key(), finding)
        if known is not finding and not known.is_error():
            known.need.add(finding.need)
    return [by_key[key] for key in sorted(by_key)]


def _search(walker: Walker, points: list[Point]) -> Walker:
    Search(walker, points).run()
    return walker


def _error_level(subject: Subject) -> list[Finding]:
    diverges = any([block.branch not in _UNIFORM for block in subject.graph.blocks if block.branch])
    walker = Walker(subject, ERROR_LEVEL)
    if diverges:
        walker.ledger.find_allowed = partial(_channel_reads, subject)
    return list(_search(walker, subject.points).ledger.findings.values())


def _channel_reads(subject: Subject) -> ResultReads:
    """C3: reading a result is an error only if one channel can take such a path too."""
    walker = Walker(subject, ERROR_LEVEL)
    reads = walker.ledger.listed = ResultReads(len(subject.instructions))
    _search(walker, find_points(subject.graph, True))
    return reads


def _strict_levels(subject: Subject) -> list[int]:
    drops = subject.target.fused_eu and max(subject.graph.divergence(), default=0) >= LATCH
    return [STRICT_LEVEL, FUSED_LEVEL] if drops else [STRICT_LEVEL]


def strict_uses(subject: Subject, looks_near: bool = False) -> tuple[WaitUses, set[int]]:
    """What each wait is good for, and the waits that a rule asks for by position."""
    forms = FormCheck(subject, True)
    forms.run()
    uses = WaitUses(len(subject.instructions), looks_near)
    for level in _strict_levels(subject) + ([ERROR_LEVEL] if _has_doubted_wait(subject) else []):
        _search(Walker(subject, level, uses), subject.points)
        uses.settle()
    return uses, forms.required


def _has_doubted_wait(subject: Subject) -> bool:
    """Where a bare distance proves nothing at the strict level, it still does at the other."""
    for instruction in subject.instructions:
        if instruction.swsb.pipe == BARE:
            if subject.target.trusted_bare_pipe(instruction) == NO_PIPE:
                return True
    return False
