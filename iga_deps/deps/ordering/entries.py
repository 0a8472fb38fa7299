"""The places that limit reordering, although no branch of the kernel names them."""

from iga_deps.kernel.flow.graph import FlowGraph
from iga_deps.kernel.kernel import Kernel


def graph_with_entries(kernel: Kernel) -> FlowGraph:
    """The flow graph in which a block starts wherever a thread might arrive.

    That is at each entry that a container records, such as `cross_thread_prolog`, and at each
    label, since a jump through a register can lead to any of them.
    """
    # The boundary before a branch only keeps it last in its block.
    starts = kernel.boundaries() - {int(jump.index) for jump in kernel.jumps}
    starts |= kernel.entered_places()
    return FlowGraph(kernel.instructions, kernel.jumps, list(starts))


def pinned_places(kernel: Kernel) -> set[int]:
    """The instructions whose offsets something relies on."""
    places = kernel.fixed_places()
    if not kernel.movable:
        places.update([anchor.index for anchor in kernel.anchors if not anchor.is_entry])
    return places
