"""Counts the places where the linter cannot see what happens."""

from collections.abc import Mapping
from typing import Final

from iga_deps.deps.ops import UNKNOWN_ADDRESS, UNKNOWN_LENGTH
from iga_deps.errors import counted
from iga_deps.isa.opcodes import INLINE
from iga_deps.linter.subject import Subject

_NOUNS: Final = {
    "indirect_accesses": ("indirect access", "indirect accesses"),
    "unknown_lengths": ("unknown length", "unknown lengths"),
    "unseen_callees": ("unseen callee", "unseen callees"),
    "unseen_jumps": ("jump to an unknown place", "jumps to unknown places"),
}


def blind_spots(subject: Subject) -> dict[str, int]:
    """What known values settle, or the author has stated, is not counted."""
    indirect = unknown = callees = jumps = 0
    for op in subject.ops(False):
        indirect += 1 if op.kind & UNKNOWN_ADDRESS else 0
        unknown += 1 if op.kind & UNKNOWN_LENGTH else 0
        callees += 1 if op.instruction.operation.opcode is INLINE else 0
    for block in subject.graph.blocks:
        if block.leaves and block.calls():
            callees += 1
        elif block.leaves and not block.returns:
            jumps += 1
    return dict(zip(_NOUNS, (indirect, unknown, callees, jumps), strict=True))


def describe_blind_spots(counts: Mapping[str, int]) -> str:
    """Such as `1 indirect access, 2 unknown lengths`. Other keys are ignored."""
    found = [(counts.get(key, 0), nouns) for key, nouns in _NOUNS.items()]
    return ", ".join([counted(count, one, several) for count, (one, several) in found if count])
