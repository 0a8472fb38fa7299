"""The loops of a kernel as its text shows them, and how they nest.

A loop is the stretch from the target of a backward branch to the last branch that leads there.
Loops steer choices and reports. Nothing that has to be safe relies on them.

Compilers also put rarely used code at the end of the text, and jump back from it. Such a branch
closes no loop, because its target does not lead forward to it.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.isa import opcodes
from iga_deps.isa.bits import lowest_bit
from iga_deps.kernel.flow.graph import Block, FlowGraph, active_node, block_of_node, idle_node
from iga_deps.kernel.offsets import UNSEEN

_LOOP_BRANCHES: Final = [opcodes.JMPI, opcodes.BRD, opcodes.GOTO, opcodes.WHILE]
# So many backward branches around one block are checked, and any further one is taken for a loop.
_MOST_CHECKED: Final = 32
_UNCHECKED: Final = -1


@final
@mypyc_attr(acyclic=True)
class Loop:
    """The blocks from `head` to `latch`, which are the instructions from `start` up to `end`.

    `parent` is the innermost loop that holds all of it, and an outermost loop has `depth` 1.
    """

    def __init__(self, number: i64, head: Block, latch: Block, parent: "Loop | None") -> None:
        self.number: Final = number  # its place in the list of `find_loops`
        self.head: Final = head
        self.latch: Final = latch
        self.start: Final = head.start
        self.end: Final = latch.end
        self.parent: Final = parent
        self.depth: Final[i64] = 1 if parent is None else parent.depth + 1
        self.is_innermost = True


def find_loops(graph: FlowGraph) -> list[Loop]:
    """In the order of their heads, so that each comes after its parent."""
    latches: dict[int, Block] = {}  # by the number of the head
    for block in graph.blocks:
        target = min(block.jip, block.uip)
        if UNSEEN < target <= block.number and block.branch in _LOOP_BRANCHES:
            latches[target] = block
    loops: list[Loop] = []
    around: Loop | None = None
    for head in sorted(_heads_that_reach_their_latch(graph, latches)):
        latch = latches[head]
        while around is not None and around.end < latch.end:
            around = around.parent
        if around is not None:
            around.is_innermost = False
        around = Loop(len(loops), graph.blocks[head], latch, around)
        loops.append(around)
    return loops


def innermost_loops(loops: list[Loop], instructions: i64) -> list[Loop | None]:
    """For each instruction, and for the end, the loop around it that starts last."""
    innermost: list[Loop | None] = [None] * (instructions + 1)
    open_loops: list[Loop] = []
    started: i64 = 0
    for index in range(loops[0].start if loops else instructions, instructions):
        if started < len(loops) and loops[started].start == index:
            open_loops.append(loops[started])
            started += 1
        while open_loops and open_loops[-1].end <= index:
            open_loops.pop()
        if open_loops:
            innermost[index] = open_loops[-1]
    return innermost


def _heads_that_reach_their_latch(graph: FlowGraph, latches: dict[int, Block]) -> list[int]:
    """One pass down the text answers this for all of them.

    From its head to its latch, each candidate holds one bit of a mask. The mask of a block says
    which of those heads lead to it by forward edges.
    """
    if not latches:
        return []
    heads = {int(latch.number): head for head, latch in latches.items()}
    reached_from = vec[i64]([0] * len(graph.blocks))
    last_block = vec[i64]([0] * _MOST_CHECKED)  # for each bit, the latch of its candidate
    bit_of: dict[int, int] = {}
    free: i64 = (1 << _MOST_CHECKED) - 1
    found: list[int] = []
    for block in graph.blocks:
        number, mask = block.number, reached_from[block.number]
        if number in latches and free:
            bit = bit_of[number] = lowest_bit(free)
            last_block[bit] = latches[number].number
            free &= ~(1 << bit)
            mask |= 1 << bit
        if number in heads:
            bit = bit_of.get(heads[number], _UNCHECKED)
            if bit == _UNCHECKED or (mask >> bit) & 1:
                found.append(heads[number])
            if bit != _UNCHECKED:
                free |= 1 << bit
        if mask:
            for target in _forward_targets(graph, block):
                reached_from[target] |= _still_open(mask, target, last_block)
    return found


def _still_open(mask: i64, block: i64, last_block: vec[i64]) -> i64:
    """The bits of `mask` that another candidate cannot have taken over by that block."""
    rest = mask
    while rest:
        bit = lowest_bit(rest)
        rest &= rest - 1
        if last_block[bit] < block:
            mask &= ~(1 << bit)
    return mask


def _forward_targets(graph: FlowGraph, block: Block) -> list[int]:
    nodes = graph.local_successors(active_node(block.number))
    if graph.reached(idle_node(block.number)):
        nodes += graph.local_successors(idle_node(block.number))
    return [block_of_node(node) for node in nodes if block_of_node(node) > block.number]
