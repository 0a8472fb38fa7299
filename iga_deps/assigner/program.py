"""Turns a kernel and its constraints into nodes: each rule of the strict level becomes a check."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.chains import close_chains, form_macros
from iga_deps.assigner.constraints import Constraints
from iga_deps.assigner.estimates import price
from iga_deps.assigner.kept import fix_fields
from iga_deps.assigner.loops import find_loops
from iga_deps.assigner.nodes import (
    ANY_KIND,
    DISPUTED,
    EVERYTHING,
    FIRST_ORDER,
    ORDERS,
    Node,
)
from iga_deps.deps.depset import EMPTY, depset_of
from iga_deps.deps.flow import CONVERGENT, DIVERGENT, FlowGraph
from iga_deps.deps.ops import (
    BARRIER,
    ENDS_THREAD,
    EXECUTES,
    FENCE,
    SEND,
    SLM_LOAD,
    SPECIAL,
    Op,
    OpBuilder,
)
from iga_deps.deps.regions import find_regions
from iga_deps.hardware.messages import Message
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.instruction import ATOMIC, NO_OPTIONS, UNGUARDED, Instruction, Notes
from iga_deps.isa.opcodes import INLINE, OPCODES, Form, Operation
from iga_deps.isa.swsb import NO_ACC, NO_PIPE, NO_SWSB
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import UNSEEN, Jump
from iga_deps.timing.latency import Latencies

# Stands for the end of the text. Like `illegal`, it can carry no annotation.
_END: Final = Instruction(
    Operation(OPCODES["illegal"], "illegal"), UNGUARDED, 1, 0, None, None, (), NO_OPTIONS
)


def _is_unusual(node: Node) -> bool:
    if node.atomic or node.forced or node.kind & (FENCE | BARRIER) or node.kept is not NO_SWSB:
        return True
    return node.op.instruction.operation.form is Form.DPAS


@final
class Program:
    """Waiting syncs are left out, unless kept. The last node stands for the end of the text."""

    def __init__(self, kernel: Kernel, constraints: Constraints) -> None:
        self.kernel: Final = kernel
        self.target: Final = kernel.target
        self.constraints: Final = constraints
        self.nodes: Final[list[Node]] = []
        self.instructions: Final[list[Instruction]] = []  # of the nodes
        # The few nodes that the passes below concern. A walk over all would miss the cache.
        self.unusual: Final[list[Node]] = []
        # For each place of the kernel, the first node at or after it.
        self.node_at: Final = vec[i64]([0] * (len(kernel.instructions) + 1))
        self._make_nodes()
        self.jumps: Final = [self._renumbered(jump) for jump in kernel.jumps]
        self.graph: Final = FlowGraph(self.instructions, self.jumps)
        self.regions: Final = find_regions(self.graph)
        [each for each in self.regions if each.end or not each.in_callee][-1].end += 1
        self.loops: Final = find_loops(self.instructions, self.jumps)
        self.fused: Final = self.target.fused_eu and self._mark_divergence()
        self._mark_exits()
        self._mark_followups()
        form_macros(kernel, self.nodes, self.unusual, constraints)
        close_chains(kernel, self.nodes, self.unusual, self.graph.blocks)
        fix_fields(kernel, self.unusual)

    def _make_nodes(self) -> None:
        builder = OpBuilder(self.target, True)
        latencies = Latencies(self.target.platform.latency)
        nodes = self.nodes
        constraints = self.constraints
        place: i64 = 0
        for instruction in self.kernel.instructions:
            self.node_at[place] = len(nodes)
            if not instruction.only_waits() or constraints.keeps(instruction):
                node = Node(builder.build(instruction), len(nodes), place)
                nodes.append(node)
                self.instructions.append(instruction)
                self._describe(node, instruction)
                price(node, latencies)
                if _is_unusual(node):
                    self.unusual.append(node)
            place += 1
        self.node_at[place] = len(nodes)
        end = Node(Op(_END, NO_PIPE, 0, EMPTY, EMPTY, EMPTY, None), len(nodes), place)
        self._describe_field(end, _END)
        price(end, latencies)
        nodes.append(end)

    def _renumbered(self, jump: Jump) -> Jump:
        node_at = self.node_at
        jip: i64 = UNSEEN if jump.jip == UNSEEN else node_at[jump.jip]
        uip: i64 = UNSEEN if jump.uip == UNSEEN else node_at[jump.uip]
        return Jump(node_at[jump.index], jump.opcode, jip, uip)

    def _describe(self, node: Node, instruction: Instruction) -> None:
        op = node.op
        form = instruction.operation.form
        node.takes_token = op.pipe == TOKEN
        node.atomic = (
            instruction.has(ATOMIC) and form is not Form.DPAS and not op.kind & ENDS_THREAD
        )
        if op.kind & EXECUTES:
            node.awaits = SPECIAL
        if op.pipe >= 0:
            node.counts = not op.is_uncounted()
            if form is Form.NOP:
                node.pipe = NO_PIPE
            elif op.other_pipe != NO_PIPE:
                node.pipe = DISPUTED
                node.counts = False
        if op.message is not None:
            self._describe_send(node, op.message)
        if op.kind & SPECIAL or instruction.operation.opcode is INLINE:
            node.settles = EVERYTHING
            node.forced = True
        if self.constraints.serialize and op.kind & EXECUTES:
            node.awaits = ANY_KIND
            node.forced = True
        self._describe_field(node, instruction)
        if instruction.notes is not None:
            self._describe_orders(node, instruction.notes)

    def _describe_send(self, node: Node, message: Message) -> None:
        target = self.target
        if not message.is_fence:
            node.awaits |= FENCE  # O1
        elif message.is_slm and target.slm_fence_wait:
            node.awaits |= SLM_LOAD  # E2
        if message.is_barrier:
            node.awaits |= SLM_LOAD  # O2
        node.send_class = node.kind & SEND
        if node.kind & ENDS_THREAD and target.eot_drain:
            node.drains = node.awaits_pipes = True  # E1

    def _describe_field(self, node: Node, instruction: Instruction) -> None:
        constraints = self.constraints
        node.field_class = self.target.field_class(instruction)
        if instruction.operation.form is Form.ILLEGAL:
            node.closed = True
        elif instruction.swsb is not NO_SWSB:
            node.kept = constraints.kept_swsb(
                instruction, self.target.meaning(instruction, instruction.swsb)
            )
            if node.kept.use == NO_ACC and node.takes_token:
                message = "this needs a token, but NoAccSBSet fills its field; remove that"
                raise self.kernel.error(node.place, message)
        if instruction.is_kept() or instruction.only_waits():
            node.closed = True
        node.has_kept_waits = node.kept is not NO_SWSB or instruction.operation.only_waits

    def _describe_orders(self, node: Node, notes: Notes) -> None:
        """An order becomes an invented register, which the earlier instruction writes."""
        node.settles = node.settles.union(depset_of(notes.after_bytes))
        for place in notes.after:
            position = FIRST_ORDER + place % ORDERS
            order = depset_of([range(position, position + 1)])
            earlier = self.nodes[self.node_at[place]]
            earlier.writes = earlier.writes.union(order)
            node.settles = node.settles.union(order)

    def _mark_divergence(self) -> bool:
        """False if no instruction can be dropped."""
        states = self.graph.divergence()
        found = False
        for index in range(len(states)):
            node = self.nodes[index]
            if states[index] != CONVERGENT and not node.no_mask:
                node.holds = False
                node.may_run = states[index] != DIVERGENT
                found = True
        return found

    def _mark_exits(self) -> None:
        """Unknown code assumes that nothing is pending (C5, C6)."""
        leaving = [self.nodes[-1]]
        for block in self.graph.blocks:
            if block.leaves or (self.constraints.fragment and block.branch is not None):
                leaving.append(self.nodes[block.end - 1])
        for node in leaving:
            node.settles = EVERYTHING
            node.overwrites = EVERYTHING
            node.awaits |= SPECIAL | FENCE
            node.drains = node.may_run = node.leaves = True

    def _mark_followups(self) -> None:
        """Some rules ask something of the very next instruction (A3, E3)."""
        for node in self.unusual:
            message = node.op.message
            if node.kind & SPECIAL or node.op.instruction.operation.opcode is INLINE:
                self._force_after(node.index + 1)
            elif message is not None and self.target.null_fence_wait:
                ends = node.kind & ENDS_THREAD
                self.nodes[node.index + 1].after_fence = (
                    message.is_fence and message.dst.length == 0 and not ends
                )
        for jump in self.jumps:
            if self.nodes[jump.index].kind & SPECIAL:
                for target in (jump.jip, jump.uip):
                    if target != UNSEEN:
                        self._force_after(target)

    def _force_after(self, index: i64) -> None:
        nodes = self.nodes
        while index + 1 < len(nodes) and nodes[index].op.instruction.operation.text == "illegal":
            index += 1
        nodes[index].forced = nodes[index].after_special = True
