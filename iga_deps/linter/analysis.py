"""Runs the checks of each level, and keeps one finding for each rule at each instruction."""

from typing import Final

from iga_deps.deps.flow import LATCH
from iga_deps.isa import opcodes
from iga_deps.linter.findings import (
    ERROR_LEVEL,
    FUSED_LEVEL,
    STRICT_LEVEL,
    Finding,
)
from iga_deps.linter.forms import FormCheck
from iga_deps.linter.needless import find_needless
from iga_deps.linter.points import Point, find_points
from iga_deps.linter.search import Search
from iga_deps.linter.subject import Subject
from iga_deps.linter.uses import WaitUses
from iga_deps.linter.walker import Walker

_UNIFORM: Final = [opcodes.JMPI, opcodes.BRD, opcodes.CALL, opcodes.CALLA, opcodes.RET]


def find_all(subject: Subject, strict: bool, needless: bool = False) -> list[Finding]:
    """In the order of the text."""
    points = find_points(subject.graph, False)
    found = FormCheck(subject, False).run() + _error_level(subject, points)
    if strict:
        found += FormCheck(subject, True).run()
        for level in _strict_levels(subject):
            found += _search(Walker(subject, level), points).ledger.findings.values()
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


def _error_level(subject: Subject, points: list[Point]) -> list[Finding]:
    walker = _search(Walker(subject, ERROR_LEVEL), points)
    diverges = any([block.branch not in _UNIFORM for block in subject.graph.blocks if block.branch])
    if walker.ledger.result_reads and diverges:
        # C3: reading a result is an error only if one channel can take such a path too.
        channel = _search(Walker(subject, ERROR_LEVEL), find_points(subject.graph, True))
        allowed = channel.ledger.result_reads
        if not walker.ledger.result_reads <= allowed:
            walker = Walker(subject, ERROR_LEVEL)
            walker.ledger.allowed_reads = allowed
            _search(walker, points)
    return list(walker.ledger.findings.values())


def _strict_levels(subject: Subject) -> list[int]:
    drops = subject.target.fused_eu and max(subject.graph.divergence(), default=0) >= LATCH
    return [STRICT_LEVEL, FUSED_LEVEL] if drops else [STRICT_LEVEL]


def wait_uses(subject: Subject, levels: list[int]) -> WaitUses:
    uses = WaitUses()
    points = find_points(subject.graph, False)
    for level in levels:
        _search(Walker(subject, level, uses), points)
    return uses


def strict_uses(subject: Subject) -> tuple[WaitUses, set[int]]:
    """What each wait is good for, and the waits that a rule asks for by position."""
    forms = FormCheck(subject, True)
    forms.run()
    # Where a bare distance proves nothing at the strict level, it still does at the other.
    target = subject.target
    doubts_bare = not target.bare_distance_works or target.strategy.double_on_math
    levels = _strict_levels(subject) + ([ERROR_LEVEL] if doubts_bare else [])
    return wait_uses(subject, levels), forms.required
