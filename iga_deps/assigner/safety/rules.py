"""The first phase: turns the rules of the strict level into a requirement for each instruction.

Ids such as A3 name the rules of docs/model.md.
"""

from typing import Final

from mypy_extensions import i64

from iga_deps.assigner.constraints import Constraints
from iga_deps.assigner.safety.chains import close_chains
from iga_deps.assigner.safety.joins import drain_ways_in
from iga_deps.assigner.safety.kept import fit_kept_waits, keep_annotation
from iga_deps.assigner.safety.macros import form_macros
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import (
    ALL_POSITIONS,
    ALWAYS_DRAINS,
    ANY_KIND,
    CLOSED_FIELD,
    DISPUTED,
    DPAS,
    DRAINS_FIRST,
    FIRST_ORDER,
    IN_ORDER,
    NO_CHECKS,
    ORDERS,
    WAITS_BY_DRAIN,
    WAITS_FOR_OTHERS,
    WAITS_IN_PLACE,
    Checks,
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
    Op,
    build_ops,
)
from iga_deps.deps.unknowns import Unknown, find_unknowns
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.instruction import ATOMIC
from iga_deps.isa.opcodes import INLINE, Form
from iga_deps.isa.swsb import NO_PIPE
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import UNSEEN
from iga_deps.kernel.repeats import mixed

_RARE_KINDS: Final = DPAS | FENCE | ENDS_THREAD | DUMMY_READ | INDIRECT_SOURCE | RAY_QUERY_CHECK
_CHECKS_SLOTS: Final = 2039  # a prime, so that every bit of a hash counts


def find_requirements(
    kernel: Kernel, constraints: Constraints, drains_first: bool, drained_joins: set[int]
) -> Program:
    """With `drains_first`, the first instruction has `A@1`, for the sake of code in front (O5).

    `drained_joins` are the places of the joins whose waits do not fit in their fields (C7).
    """
    program = describe_instructions(kernel, constraints)
    _mark_exits(program)
    _drain_after_special_accesses(program)
    if drains_first:
        _drain_first(program, 0)
    for earlier, later in constraints.orders:
        _add_order(program.at_place(earlier), program.at_place(later))
    form_macros(program)
    apply_workarounds(program)
    drain_ways_in(program, drained_joins)
    close_chains(program)
    fit_kept_waits(program)
    return program


def describe_instructions(kernel: Kernel, constraints: Constraints) -> Program:
    """The requirements as far as each instruction shows them by itself."""
    program = Program(kernel, constraints)
    ops = build_ops(program.graph, program.target, True)
    index_at = program.index_at
    place: i64 = 0
    kinds: i64 = 0
    recent = [NO_CHECKS] * _CHECKS_SLOTS
    for op in ops:
        index: i64 = len(program.requirements)
        while place + 1 < len(index_at) and index_at[place + 1] == index:
            place += 1  # past a waiting sync that is left out
        slot = mixed(id(op.reads), id(op.writes)) % _CHECKS_SLOTS
        checks = recent[slot] = _checks_of(op, recent[slot])
        _describe(program, Requirement(op, index, place, checks))
        kinds |= op.kind
    if kinds & (UNKNOWN_ADDRESS | UNKNOWN_LENGTH):
        for each in find_unknowns(ops):
            place = program.requirements[each.index].place
            program.unknowns.append(
                Unknown(place, each.kind, each.is_written, each.cause, each.note)
            )
    return program


def _checks_of(op: Op, alike: Checks) -> Checks:
    """`alike` is given back if it is the same, which spares a large kernel most of these."""
    reads = EMPTY if op.kind & DISCARDS_RESULT else op.reads  # D5
    writes, send_class, awaits = op.writes, op.kind & SEND, _awaited_kinds(op)
    if reads is alike.reads and writes is alike.writes and op.rewrites is alike.rewrites:
        if send_class == alike.send_class and awaits == alike.awaits:
            return alike
    return Checks(reads, writes, op.rewrites, EMPTY, writes, send_class, awaits)


def _awaited_kinds(op: Op) -> i64:
    kinds: i64 = 0
    if op.kind & EXECUTES:
        kinds |= SPECIAL  # A3
    if op.kind & SEND and not op.kind & FENCE:
        kinds |= FENCE  # O1
    if op.kind & BARRIER:
        kinds |= SLM_LOAD  # O2
    return kinds


def _describe(program: Program, requirement: Requirement) -> None:
    program.requirements.append(requirement)
    op = requirement.op
    instruction = op.instruction
    form = instruction.operation.form
    requirement.takes_token = op.pipe == TOKEN
    requirement.field_class = program.target.field_class(instruction)
    if form is Form.DPAS:
        requirement.kind |= DPAS  # `macros.py` decides on its {Atomic}
    elif instruction.has(ATOMIC):
        requirement.atomic = not op.kind & ENDS_THREAD
    if op.pipe >= 0:
        _describe_pipe(requirement, form)
    if op.kind & SEND:
        program.sends.append(requirement)
    if _is_special(requirement):
        _describe_special_access(requirement)
    if program.constraints.serialize:
        _serialize(requirement)
    if form is Form.ILLEGAL:
        requirement.duties |= CLOSED_FIELD
    elif program.constraints.keeps_any:
        keep_annotation(program, requirement)
    if instruction.notes is not None:
        requirement.wait_for_accesses(depset_of(instruction.notes.after_bytes))
        for place in instruction.notes.after:
            _add_order(program.at_place(place), requirement)
    if _is_rare(requirement):
        program.rare.append(requirement)


def _is_rare(requirement: Requirement) -> bool:
    if requirement.kind & _RARE_KINDS or requirement.atomic:
        return True
    return requirement.has(ALWAYS_DRAINS) or requirement.has_kept_waits()


def _describe_pipe(requirement: Requirement, form: Form) -> None:
    """A distance counts only the instructions that every implementation counts (D1)."""
    requirement.is_counted = not requirement.op.is_uncounted()
    if form is Form.NOP:
        requirement.pipe = NO_PIPE
        return
    requirement.kind |= IN_ORDER
    if requirement.op.other_pipe != NO_PIPE:
        requirement.pipe = DISPUTED
        requirement.is_counted = False


def _is_special(requirement: Requirement) -> bool:
    """Inline machine code could do anything, so it is treated like a special register."""
    if requirement.kind & SPECIAL:
        return True
    return requirement.op.instruction.operation.opcode is INLINE


def _describe_special_access(requirement: Requirement) -> None:
    """A3: a change of the float modes waits only for `dpas`, and any other for all accesses."""
    requirement.duties |= ALWAYS_DRAINS
    if requirement.kind & MODE_ACCESS:
        requirement.wait_for_kinds(DPAS)
    else:
        requirement.wait_for_accesses(ALL_POSITIONS)


def _serialize(requirement: Requirement) -> None:
    requirement.duties |= WAITS_IN_PLACE
    if requirement.kind & EXECUTES:
        requirement.wait_for_kinds(ANY_KIND)
        requirement.duties |= ALWAYS_DRAINS


def _add_order(earlier: Requirement, later: Requirement) -> None:
    """Let the earlier one write an invented register, which the later one has to wait for."""
    position = FIRST_ORDER + earlier.place % ORDERS
    register = depset_of([range(position, position + 1)])
    earlier.writes = earlier.writes.union(register)
    later.wait_for_accesses(register)


def _mark_exits(program: Program) -> None:
    """C5 and C6: unknown code assumes that nothing is pending, and any caller that no pipe is."""
    exits = [program.requirements[-1]]
    for block in program.graph.blocks:
        if block.leaves or (program.constraints.fragment and block.branch is not None):
            exits.append(program.requirements[block.end - 1])
        if block.returns:
            ret = program.requirements[block.end - 1]
            ret.wait_for_kinds(IN_ORDER)
            ret.duties |= WAITS_BY_DRAIN | WAITS_FOR_OTHERS
    for requirement in exits:
        requirement.wait_for_every_access()
        requirement.wait_for_kinds(SPECIAL | FENCE)
        requirement.duties |= WAITS_BY_DRAIN | WAITS_FOR_OTHERS | WAITS_IN_PLACE


def _drain_after_special_accesses(program: Program) -> None:
    """A3 asks for `A@1` on the very next instruction, on every path."""
    requirements = program.requirements
    for requirement in program.rare:
        if _is_special(requirement):
            last = requirement.index
            while requirements[last].atomic:  # a chain counts as one instruction
                last += 1
            _drain_first(program, min(last + 1, len(requirements) - 1))
    for jump in program.jumps:
        if requirements[jump.index].kind & SPECIAL and jump.jip != UNSEEN:
            _drain_first(program, jump.jip)  # a write of `ip` has only one target


def _drain_first(program: Program, index: i64) -> None:
    """An `illegal` has no field, so it passes the duty on to the next instruction."""
    instructions = program.instructions
    while index + 1 < len(instructions) and instructions[index].operation.form is Form.ILLEGAL:
        index += 1
    program.requirements[index].duties |= ALWAYS_DRAINS | DRAINS_FIRST
