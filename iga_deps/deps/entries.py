"""The places at which a thread can arrive although no branch of the kernel names them."""

from iga_deps.isa.opcodes import RET, Form
from iga_deps.isa.operands import Label
from iga_deps.kernel.flow.graph import FlowGraph
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import UNSEEN


def graph_with_entries(kernel: Kernel) -> FlowGraph:
    """The flow graph in which each such place starts a block, so that no code moves across it.

    They are the entries that a container records, such as `cross_thread_prolog`, the labels whose
    offset an instruction computes with, and, if a branch's target is not known, all labels.
    """
    starts = [int(anchor.index) for anchor in kernel.anchors if anchor.is_entry]
    starts += [int(each.target >> 1) for each in kernel.references.displacements]
    for instruction in kernel.instructions:
        if instruction.names_code and instruction.operation.form is not Form.BRANCH:
            names = [each.name for each in instruction.sources if isinstance(each, Label)]
            starts += [kernel.labels[name] for name in names if name in kernel.labels]
    if any([jump.jip == UNSEEN and jump.opcode is not RET for jump in kernel.jumps]):
        starts += kernel.labels.values()
    return FlowGraph(kernel.instructions, kernel.jumps, starts)
