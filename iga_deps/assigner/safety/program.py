"""Turns each rule of the strict level into requirements of instructions."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.constraints import Constraints
from iga_deps.assigner.safety.chains import close_chains, form_macros
from iga_deps.assigner.safety.kept import fix_fields
from iga_deps.assigner.safety.requirements import (
    ANY_KIND,
    DISPUTED,
    EVERYTHING,
    FIRST_ORDER,
    ORDERS,
    Requirement,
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

# Stands for the end of the text. Like `illegal`, it can carry no annotation.
_END: Final = Instruction(
    Operation(OPCODES["illegal"], "illegal"), UNGUARDED, 1, 0, None, None, (), NO_OPTIONS
)


def _is_unusual(requirement: Requirement) -> bool:
    if (
        requirement.atomic
        or requirement.has_drain
        or requirement.kind & (FENCE | BARRIER)
        or requirement.kept is not NO_SWSB
    ):
        return True
    return requirement.op.instruction.operation.form is Form.DPAS


@final
class Program:
    """Waiting syncs are left out, unless kept. The last entry is for the end of the text."""

    def __init__(self, kernel: Kernel, constraints: Constraints) -> None:
        self.kernel: Final = kernel
        self.target: Final = kernel.target
        self.constraints: Final = constraints
        self.requirements: Final[list[Requirement]] = []
        self.instructions: Final[list[Instruction]] = []  # of the requirements
        # The few requirements that the passes below concern. A walk over all would miss the cache.
        self.unusual: Final[list[Requirement]] = []
        # For each place of the kernel, the first requirement at or after it.
        self.index_at: Final = vec[i64]([0] * (len(kernel.instructions) + 1))
        self._make_nodes()
        self.jumps: Final = [self._renumbered(jump) for jump in kernel.jumps]
        self.graph: Final = FlowGraph(self.instructions, self.jumps)
        self.regions: Final = find_regions(self.graph)
        self.drops_masked: Final = self.target.fused_eu and self._mark_divergence()
        self._mark_exits()
        self._mark_followups()
        form_macros(kernel, self.requirements, self.unusual, constraints)
        close_chains(kernel, self.requirements, self.unusual, self.graph.blocks)
        fix_fields(kernel, self.unusual)

    def _make_nodes(self) -> None:
        builder = OpBuilder(self.target, True)
        requirements = self.requirements
        constraints = self.constraints
        place: i64 = 0
        for instruction in self.kernel.instructions:
            self.index_at[place] = len(requirements)
            if not instruction.only_waits() or constraints.keeps(instruction):
                requirement = Requirement(builder.build(instruction), len(requirements), place)
                requirements.append(requirement)
                self.instructions.append(instruction)
                self._describe(requirement, instruction)
                if _is_unusual(requirement):
                    self.unusual.append(requirement)
            place += 1
        self.index_at[place] = len(requirements)
        end = Requirement(Op(_END, NO_PIPE, 0, EMPTY, EMPTY, EMPTY, None), len(requirements), place)
        self._describe_field(end, _END)
        self.instructions.append(_END)
        requirements.append(end)

    def _renumbered(self, jump: Jump) -> Jump:
        index_at = self.index_at
        jip: i64 = UNSEEN if jump.jip == UNSEEN else index_at[jump.jip]
        uip: i64 = UNSEEN if jump.uip == UNSEEN else index_at[jump.uip]
        return Jump(index_at[jump.index], jump.opcode, jip, uip)

    def _describe(self, requirement: Requirement, instruction: Instruction) -> None:
        op = requirement.op
        form = instruction.operation.form
        requirement.takes_token = op.pipe == TOKEN
        requirement.atomic = (
            instruction.has(ATOMIC) and form is not Form.DPAS and not op.kind & ENDS_THREAD
        )
        if op.kind & EXECUTES:
            requirement.awaits = SPECIAL
        if op.pipe >= 0:
            requirement.counts = not op.is_uncounted()
            if form is Form.NOP:
                requirement.pipe = NO_PIPE
            elif op.other_pipe != NO_PIPE:
                requirement.pipe = DISPUTED
                requirement.counts = False
        if op.message is not None:
            self._describe_send(requirement, op.message)
        if op.kind & SPECIAL or instruction.operation.opcode is INLINE:
            requirement.exclusive = EVERYTHING
            requirement.has_drain = True
        if self.constraints.serialize and op.kind & EXECUTES:
            requirement.awaits = ANY_KIND
            requirement.has_drain = True
        self._describe_field(requirement, instruction)
        if instruction.notes is not None:
            self._describe_orders(requirement, instruction.notes)

    def _describe_send(self, requirement: Requirement, message: Message) -> None:
        target = self.target
        if not message.is_fence:
            requirement.awaits |= FENCE  # O1
        elif message.is_slm and target.slm_fence_wait:
            requirement.awaits |= SLM_LOAD  # E2
        if message.is_barrier:
            requirement.awaits |= SLM_LOAD  # O2
        requirement.send_class = requirement.kind & SEND
        if requirement.kind & ENDS_THREAD and target.eot_drain:
            requirement.drains = requirement.awaits_pipes = True  # E1

    def _describe_field(self, requirement: Requirement, instruction: Instruction) -> None:
        constraints = self.constraints
        requirement.field_class = self.target.field_class(instruction)
        if instruction.operation.form is Form.ILLEGAL:
            requirement.is_closed = True
        elif instruction.swsb is not NO_SWSB:
            requirement.kept = constraints.kept_swsb(
                instruction, self.target.meaning(instruction, instruction.swsb)
            )
            if requirement.kept.use == NO_ACC and requirement.takes_token:
                message = "this needs a token, but NoAccSBSet fills its field; remove that"
                raise self.kernel.error(requirement.place, message)
        if instruction.is_kept() or instruction.only_waits():
            requirement.is_closed = True
        requirement.has_kept_waits = (
            requirement.kept is not NO_SWSB or instruction.operation.only_waits
        )

    def _describe_orders(self, requirement: Requirement, notes: Notes) -> None:
        """An order becomes an invented register, which the earlier instruction writes."""
        requirement.exclusive = requirement.exclusive.union(depset_of(notes.after_bytes))
        for place in notes.after:
            position = FIRST_ORDER + place % ORDERS
            order = depset_of([range(position, position + 1)])
            earlier = self.requirements[self.index_at[place]]
            earlier.writes = earlier.writes.union(order)
            requirement.exclusive = requirement.exclusive.union(order)

    def _mark_divergence(self) -> bool:
        """False if no instruction can be dropped."""
        states = self.graph.divergence()
        found = False
        for index in range(len(states) - 1):
            requirement = self.requirements[index]
            if states[index] != CONVERGENT and not requirement.no_mask:
                requirement.never_dropped = False
                requirement.may_run = states[index] != DIVERGENT
                found = True
        return found

    def _mark_exits(self) -> None:
        """Unknown code assumes that nothing is pending (C5, C6)."""
        leaving = [self.requirements[-1]]
        for block in self.graph.blocks:
            if block.leaves or (self.constraints.fragment and block.branch is not None):
                leaving.append(self.requirements[block.end - 1])
        for requirement in leaving:
            requirement.exclusive = EVERYTHING
            requirement.overwrites = EVERYTHING
            requirement.awaits |= SPECIAL | FENCE
            requirement.drains = requirement.may_run = requirement.leaves = True

    def _mark_followups(self) -> None:
        """Some rules ask something of the very next instruction (A3, E3)."""
        for requirement in self.unusual:
            message = requirement.op.message
            if requirement.kind & SPECIAL or requirement.op.instruction.operation.opcode is INLINE:
                self._force_after(requirement.index + 1)
            elif message is not None and self.target.null_fence_wait:
                ends = requirement.kind & ENDS_THREAD
                self.requirements[requirement.index + 1].awaits_previous = (
                    message.is_fence and message.dst.length == 0 and not ends
                )
        for jump in self.jumps:
            if self.requirements[jump.index].kind & SPECIAL:
                for target in (jump.jip, jump.uip):
                    if target != UNSEEN:
                        self._force_after(target)

    def _force_after(self, index: i64) -> None:
        requirements = self.requirements
        while (
            index + 1 < len(requirements)
            and requirements[index].op.instruction.operation.text == "illegal"
        ):
            index += 1
        requirements[index].has_drain = requirements[index].drain_comes_first = True
