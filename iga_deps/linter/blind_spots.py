"""Counts the places where the linter cannot see what happens."""

from iga_deps.deps.ops import UNKNOWN_ADDRESS, UNKNOWN_LENGTH
from iga_deps.isa.opcodes import INLINE
from iga_deps.linter.subject import Subject


def blind_spots(subject: Subject) -> dict[str, int]:
    """What known values settle, or the author has stated, is not counted."""
    indirect = unknown = 0
    unseen = sum([block.leaves and not block.returns for block in subject.graph.blocks])
    for op in subject.ops(False):
        indirect += 1 if op.kind & UNKNOWN_ADDRESS else 0
        unknown += 1 if op.kind & UNKNOWN_LENGTH else 0
        unseen += 1 if op.instruction.operation.opcode is INLINE else 0
    return {"indirect_accesses": indirect, "unknown_lengths": unknown, "unseen_callees": unseen}
