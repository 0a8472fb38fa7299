"""Finds the places where the linter cannot see what happens."""

from collections.abc import Mapping
from typing import Final

from iga_deps.deps.ops import UNKNOWN_ADDRESS, UNKNOWN_LENGTH
from iga_deps.deps.subject import Subject
from iga_deps.deps.unknowns import LENGTH, find_unknowns
from iga_deps.errors import counted
from iga_deps.isa.opcodes import INLINE, Form
from iga_deps.linter.findings import ERROR_LEVEL, Finding
from iga_deps.linter.rules import BLIND_SPOT

_NOUNS: Final = {
    "indirect_accesses": ("indirect access", "indirect accesses"),
    "unknown_lengths": ("unknown length", "unknown lengths"),
    "unseen_callees": ("unseen callee", "unseen callees"),
    "unseen_jumps": ("jump to an unknown place", "jumps to unknown places"),
    "illegal_instructions": ("illegal instruction", "illegal instructions"),
}


def blind_spots(subject: Subject) -> dict[str, int]:
    """How many there are of each kind. What values or the author's comments settle is none."""
    callees, jumps = _unseen_branches(subject)
    counts = [
        len(subject.indices_of(UNKNOWN_ADDRESS, False)),
        len(subject.indices_of(UNKNOWN_LENGTH, False)),
        len(callees) + len(_inline_instructions(subject)),
        len(jumps),
        len(_reachable_illegals(subject)),
    ]
    return dict(zip(_NOUNS, counts, strict=True))


def describe_blind_spots(counts: Mapping[str, int]) -> str:
    """Such as `1 indirect access, 2 unknown lengths`. Other keys are ignored."""
    found = [(counts.get(key, 0), nouns) for key, nouns in _NOUNS.items()]
    return ", ".join([counted(count, one, several) for count, (one, several) in found if count])


def find_blind_spots(subject: Subject) -> list[Finding]:
    """One finding for each instruction that `blind_spots` counts."""
    findings = _unknown_operands(subject)
    callees, jumps = _unseen_branches(subject)
    drain = "`--strict` checks that nothing is pending here"
    for index in callees:
        findings.append(_note(index, "this calls code that cannot be seen", drain))
    for index in jumps:
        findings.append(_note(index, "this jumps to a place that is not known", drain))
    for index in _inline_instructions(subject):
        message = "what `.inline_inst` reads and writes is not known"
        findings.append(_note(index, message, "write it as an ordinary instruction"))
    for index in _reachable_illegals(subject):
        message = "a thread can reach this `illegal`, which may be an opcode that was not decoded"
        advice = "check the platform; if this is padding, end the code before it with EOT"
        findings.append(_note(index, message, advice))
    return findings


def _note(index: int, message: str, advice: str) -> Finding:
    finding = Finding(BLIND_SPOT, ERROR_LEVEL, index, message)
    finding.advise(advice)
    return finding


def _unknown_operands(subject: Subject) -> list[Finding]:
    causes: dict[int, list[str]] = {}
    comments: dict[int, list[str]] = {}
    for unknown in find_unknowns(subject.ops(False)):
        checked = "only its start is checked" if unknown.kind == LENGTH else "it is not checked"
        causes.setdefault(unknown.index, []).append(f"{unknown.cause}, so {checked}")
        comments.setdefault(unknown.index, []).append(f"`{unknown.note}`")
    findings: list[Finding] = []
    for index in causes:
        advice = f"state the registers with {' and '.join(dict.fromkeys(comments[index]))}"
        findings.append(_note(index, "; ".join(causes[index]), advice))
    return findings


def _unseen_branches(subject: Subject) -> tuple[list[int], list[int]]:
    """The calls and the jumps whose target is in a register."""
    callees: list[int] = []
    jumps: list[int] = []
    for block in subject.graph.blocks:
        if block.leaves and not block.returns:
            (callees if block.calls() else jumps).append(block.end - 1)
    return callees, jumps


def _inline_instructions(subject: Subject) -> list[int]:
    code = subject.instructions
    return [index for index in range(len(code)) if code[index].operation.opcode is INLINE]


def _reachable_illegals(subject: Subject) -> list[int]:
    """The first of each run of `illegal` that real code leads to. Padding after EOT is left out."""
    code, graph = subject.instructions, subject.graph
    entries = set(graph.entries[1:])
    found: list[int] = []
    for block in graph.blocks:
        is_padding = block.number in entries  # so far, nothing but `nop` and `illegal` has come
        for index in range(block.start, block.end):
            form = code[index].operation.form
            if form is not Form.ILLEGAL:
                is_padding = is_padding and form is Form.NOP
            elif not is_padding:
                found.append(index)
                is_padding = True
    return found
