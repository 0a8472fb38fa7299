"""The first phase: turns the rules of the strict level into a requirement for each instruction."""

from typing import Final

from mypy_extensions import i64

from iga_deps.assigner.constraints import Constraints
from iga_deps.assigner.safety.chains import close_chains
from iga_deps.assigner.safety.joins import drain_ways_in
from iga_deps.assigner.safety.kept import fix_fields
from iga_deps.assigner.safety.macros import form_macros
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import (
    ANY_KIND,
    DISPUTED,
    DPAS,
    EVERYTHING,
    FIRST_ORDER,
    ORDERS,
    Requirement,
)
from iga_deps.assigner.safety.workarounds import apply_workarounds
from iga_deps.deps.depset import EMPTY, depset_of
from iga_deps.deps.ops import (
    BARRIER,
    DISCARDS_RESULT,
    DUMMY_READ,
    ENDS_THREAD,
    EXECUTES,
    FENCE,
    INDIRECT_SOURCE,
    MODE_ACCESS,
    RAY_QUERY_CHECK,
    SEND,
    SLM_LOAD,
    SPECIAL,
    UNKNOWN_ADDRESS,
    UNKNOWN_LENGTH,
    build_ops,
)
from iga_deps.deps.unknowns import Unknown, find_unknowns
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.instruction import ATOMIC, Instruction, Notes
from iga_deps.isa.opcodes import INLINE, Form
from iga_deps.isa.swsb import NO_ACC, NO_PIPE, NO_SWSB
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import UNSEEN

_NOTABLE: Final = DPAS | FENCE | ENDS_THREAD | DUMMY_READ | INDIRECT_SOURCE | RAY_QUERY_CHECK


def find_requirements(
    kernel: Kernel, constraints: Constraints, drains_first: bool, crowded: set[int]
) -> Program:
    """With `drains_first`, the first instruction has `A@1` for the sake of code in front (O5)."""
    program = described(kernel, constraints)
    _mark_exits(program)
    _drain_after_special_accesses(program)
    if drains_first:
        _drain_first(program, 0)
    if constraints.keep_all:
        crowded = crowded | {join for join, label in program.joins.items() if label < join}
    drain_ways_in(program, crowded)
    for earlier, later in constraints.orders:
        _add_order(program, earlier, program.requirements[program.index_at[later]])
    form_macros(program)
    apply_workarounds(program)
    close_chains(program)
    fix_fields(program)
    return program


def described(kernel: Kernel, constraints: Constraints) -> Program:
    program = Program(kernel, constraints)
    _describe_all(program)
    return program


def _describe_all(program: Program) -> None:
    index_at = program.index_at
    place: i64 = 0
    kinds: i64 = 0
    ops = build_ops(program.graph, program.target, True)
    for op in ops:
        kinds |= op.kind
        index: i64 = len(program.requirements)
        while place + 1 < len(index_at) and index_at[place + 1] == index:
            place += 1
        requirement = Requirement(op, index, place)
        program.requirements.append(requirement)
        _describe(program, requirement, op.instruction)
        if _is_notable(requirement):
            program.notable.append(requirement)
    if kinds & (UNKNOWN_ADDRESS | UNKNOWN_LENGTH):
        program.unknowns = [
            Unknown(
                program.requirements[each.index].place,
                each.kind,
                each.is_written,
                each.cause,
                each.note,
            )
            for each in find_unknowns(ops)
        ]


def _is_notable(requirement: Requirement) -> bool:
    if requirement.kind & _NOTABLE or requirement.atomic or requirement.has_drain:
        return True
    return requirement.kept is not NO_SWSB


def _describe(program: Program, requirement: Requirement, instruction: Instruction) -> None:
    op = requirement.op
    form = instruction.operation.form
    requirement.takes_token = op.pipe == TOKEN
    if form is Form.DPAS:
        requirement.kind |= DPAS
    elif instruction.has(ATOMIC):
        requirement.atomic = not op.kind & ENDS_THREAD
    if op.kind & EXECUTES:
        requirement.awaits = SPECIAL
    if op.pipe >= 0:
        _describe_pipe(requirement, form)
    if op.kind & SEND:
        _describe_send(requirement)
        program.sends.append(requirement)
    if op.kind & DISCARDS_RESULT:  # D5
        requirement.check_reads = EMPTY
    elif op.kind & DUMMY_READ and program.kernel.is_binary:
        requirement.resembles_dummy = True
    if op.kind & MODE_ACCESS:  # A3
        requirement.awaits |= DPAS
        requirement.has_drain = True
    elif _is_special(requirement):
        requirement.exclusive = EVERYTHING
        requirement.has_drain = True
    if program.constraints.serialize and op.kind & EXECUTES:
        requirement.awaits = ANY_KIND
        requirement.has_drain = True
    _describe_field(program, requirement, instruction)
    if instruction.notes is not None:
        _describe_orders(program, requirement, instruction.notes)


def _is_special(requirement: Requirement) -> bool:
    """Inline machine code could be anything, so it is treated like a special register."""
    return requirement.kind & SPECIAL != 0 or requirement.op.instruction.operation.opcode is INLINE


def _describe_pipe(requirement: Requirement, form: Form) -> None:
    requirement.is_counted = not requirement.op.is_uncounted()
    if form is Form.NOP:
        requirement.pipe = NO_PIPE
    elif requirement.op.other_pipe != NO_PIPE:
        requirement.pipe = DISPUTED
        requirement.is_counted = False


def _describe_send(requirement: Requirement) -> None:
    if not requirement.kind & FENCE:
        requirement.awaits |= FENCE  # O1
    if requirement.kind & BARRIER:
        requirement.awaits |= SLM_LOAD  # O2
    requirement.send_class = requirement.kind & SEND


def _describe_field(program: Program, requirement: Requirement, instruction: Instruction) -> None:
    target, constraints = program.target, program.constraints
    requirement.field_class = target.field_class(instruction)
    if instruction.operation.form is Form.ILLEGAL:
        requirement.is_closed = True
    elif instruction.swsb is not NO_SWSB and not instruction.swsb.fault:  # W2
        meant = target.meaning(instruction, instruction.swsb)
        requirement.kept = constraints.kept_swsb(instruction, meant)
        if requirement.kept.use == NO_ACC and requirement.takes_token:
            message = "this needs a token, but NoAccSBSet fills its field; remove that"
            raise program.error(requirement, message)
    if instruction.is_kept():
        requirement.is_closed = True
    elif instruction.only_waits():  # in code that cannot move, its field is the only room there is
        requirement.is_closed = requirement.place not in constraints.fixed_places
    requirement.has_kept_waits = requirement.kept is not NO_SWSB or instruction.operation.only_waits


def _describe_orders(program: Program, requirement: Requirement, notes: Notes) -> None:
    """An order becomes an invented register, which the earlier instruction writes."""
    requirement.exclusive = requirement.exclusive.union(depset_of(notes.after_bytes))
    for place in notes.after:
        _add_order(program, place, requirement)


def _add_order(program: Program, place: i64, later: Requirement) -> None:
    position = FIRST_ORDER + place % ORDERS
    order = depset_of([range(position, position + 1)])
    earlier = program.requirements[program.index_at[place]]
    earlier.writes = earlier.writes.union(order)
    later.exclusive = later.exclusive.union(order)


def _mark_exits(program: Program) -> None:
    """Unknown code assumes that nothing is pending (C5, C6)."""
    leaving = [program.requirements[-1]]
    for block in program.graph.blocks:
        if block.leaves or (program.constraints.fragment and block.branch is not None):
            leaving.append(program.requirements[block.end - 1])
        if block.returns:
            ret = program.requirements[block.end - 1]
            ret.awaits_pipes = ret.drains = ret.waits_for_others = True
    for requirement in leaving:
        requirement.exclusive = requirement.overwrites = EVERYTHING
        requirement.awaits |= SPECIAL | FENCE
        requirement.drains = requirement.leaves = requirement.waits_for_others = True


def _drain_after_special_accesses(program: Program) -> None:
    """Rule A3 asks for `A@1` on the very next instruction, on every path."""
    requirements = program.requirements
    for requirement in program.notable:
        if _is_special(requirement):
            last = requirement.index
            while requirements[last].atomic:  # a chain counts as one instruction
                last += 1
            _drain_first(program, min(last + 1, len(requirements) - 1))
    for jump in program.jumps:
        if requirements[jump.index].kind & SPECIAL and jump.jip != UNSEEN:
            _drain_first(program, jump.jip)
            _drain_first(program, jump.jip if jump.uip == UNSEEN else jump.uip)


def _drain_first(program: Program, index: i64) -> None:
    """An `illegal` has no field, and passes the duty on."""
    instructions = program.instructions
    while index + 1 < len(instructions) and instructions[index].operation.text == "illegal":
        index += 1
    program.requirements[index].drain_first()
