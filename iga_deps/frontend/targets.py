"""Gives labels to the branch targets that were emitted as byte offsets.

Inserted instructions invalidate an offset, while a result says where each label has gone.
"""

from iga_deps.isa.opcodes import Form
from iga_deps.isa.operands import Label
from iga_deps.kernel.kernel import Kernel


def label_numeric_targets(kernel: Kernel) -> Kernel:
    """Each new label is named after its offset before insertion, as in `L128`."""
    if not kernel.references.displacements:
        return kernel
    instructions, labels = list(kernel.instructions), dict(kernel.labels)
    for displacement in kernel.references.displacements:
        branch = instructions[displacement.index]
        if branch.operation.form is Form.BRANCH:
            place: int = displacement.target >> 1
            name = f"L{kernel.offsets()[place]}"
            while labels.setdefault(name, place) != place:
                name += "_"
            sources = list(branch.sources)
            sources[displacement.position] = Label(name)
            instructions[displacement.index] = branch.with_sources(tuple(sources))
    return kernel.replace(instructions=instructions, labels=labels)
