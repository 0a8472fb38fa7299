"""Gives labels to the branch targets that were emitted as byte offsets.

Inserted instructions invalidate an offset, while a result says where each label has gone.
"""

from iga_deps.isa.instruction import Instruction
from iga_deps.isa.operands import Immediate, Label, Operand
from iga_deps.kernel.kernel import Jump, Kernel


def label_numeric_targets(kernel: Kernel) -> Kernel:
    """`kernel` is linked. The labels are `L` and the offset before insertion."""
    numeric = [jump for jump in kernel.jumps if _is_numeric(kernel.instructions[jump.index])]
    if not numeric:
        return kernel
    labelled = Kernel(kernel.name, kernel.target, list(kernel.instructions), dict(kernel.labels))
    labelled.jumps = kernel.jumps
    for jump in numeric:
        labelled.instructions[jump.index] = _with_labels(labelled, jump)
    return labelled


def _is_numeric(branch: Instruction) -> bool:
    return isinstance(branch.sources[0], Immediate) or isinstance(branch.sources[-1], Immediate)


def _with_labels(kernel: Kernel, jump: Jump) -> Instruction:
    old = kernel.instructions[jump.index]
    sources = [
        _label(kernel, place) if isinstance(source, Immediate) else source
        for source, place in zip(old.sources, (jump.jip, jump.uip), strict=False)
    ]
    new = Instruction(
        old.operation, old.guard, old.size, old.offset, None, old.dst, tuple(sources), old.options
    )
    new.notes = old.notes
    return new


def _label(kernel: Kernel, place: int) -> Operand:
    name = f"L{kernel.offsets()[place]}"
    while kernel.labels.setdefault(name, place) != place:
        name += "_"
    return Label(name)
