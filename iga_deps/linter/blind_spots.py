"""Counts the places where the text does not show what an instruction touches."""

from iga_deps.hardware.messages import UNKNOWN
from iga_deps.isa.opcodes import INLINE
from iga_deps.isa.operands import Indirect
from iga_deps.linter.hazards import A0
from iga_deps.linter.subject import Subject


def blind_spots(subject: Subject) -> dict[str, int]:
    """An extent that the author has stated is not counted."""
    indirect = unknown = 0
    unseen = sum([block.leaves and not block.returns for block in subject.graph.blocks])
    for op in subject.ops(False):
        instruction = op.instruction
        if op.message is None and op.kind and not op.reads.overlaps(A0):
            continue  # an indirect operand would read its address
        notes = instruction.notes
        hides_writes = notes is None or notes.writes is None
        hides_reads = notes is None or not notes.reads
        has_indirect = hides_writes and isinstance(instruction.dst, Indirect)
        for source in instruction.sources:
            has_indirect = has_indirect or (hides_reads and isinstance(source, Indirect))
        indirect += 1 if has_indirect else 0
        message = op.message
        if message is not None:
            hidden = hides_reads and UNKNOWN in (message.src0.length, message.src1.length)
            unknown += 1 if hidden or (hides_writes and message.dst.length == UNKNOWN) else 0
        unseen += 1 if instruction.operation.opcode is INLINE else 0
    return {"indirect_accesses": indirect, "unknown_lengths": unknown, "unseen_callees": unseen}
