"""Decides which `dpas` carry `{Atomic}` and `{Fwd}`, and which set a token.

A *run* is a row of `dpas` in one block. The chains in it that the author insists on stay as they
are, and `deps/dpas/macros.py` groups the stretches between those into macros.
"""

from iga_deps.assigner.safety.kept import holds_wait
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import DPAS, Requirement
from iga_deps.deps.dpas.macro_rules import Chain, Member, forward_fault, forwards, written_faults
from iga_deps.deps.dpas.macros import DpasMacroBuilder
from iga_deps.deps.ops import DUMMY_DPAS
from iga_deps.isa.instruction import ATOMIC, FORWARD
from iga_deps.isa.swsb import NO_SWSB, SET


def form_macros(program: Program) -> None:
    constraints, requirements = program.constraints, program.requirements
    builder = DpasMacroBuilder(program.kernel, constraints.macros, constraints.forward)
    by_place: dict[int, Requirement] = {}
    places: list[int] = []
    for member in program.of_kind(DPAS):
        by_place[member.place] = member
        places.append(member.place)
        following = requirements[member.index + 1]
        if not following.kind & DPAS and following is not requirements[-1]:
            places.append(following.place)  # the builder needs to see what ends the run
    for run in builder.runs(places):
        for stretch in _free_stretches(program, [by_place[place] for place in run]):
            for macro in builder.group(stretch):
                for place in macro.members[:-1]:
                    by_place[place].atomic = True
                    by_place[place].takes_token = False
                for place in macro.forwarding:
                    by_place[place].forward = True


def _free_stretches(program: Program, run: list[Requirement]) -> list[list[int]]:
    """Keep the chains that the author insists on. Gives the places between them."""
    stretches: list[list[int]] = [[]]
    chain: list[Requirement] = []
    is_kept = False
    for member in run:
        chain.append(member)
        is_kept = is_kept or _is_insisted_on(program, member)
        if _leads_on(member) and member is not run[-1]:
            continue
        if is_kept:
            _keep_chain(program, chain)
            stretches.append([])
        else:
            stretches[-1] += [each.place for each in chain]
        chain, is_kept = [], False
    return stretches


def _leads_on(member: Requirement) -> bool:
    """Whether the input chains it to the next `dpas`."""
    return member.op.instruction.has(ATOMIC) or (member.kind & DUMMY_DPAS) != 0


def _is_insisted_on(program: Program, member: Requirement) -> bool:
    instruction = member.op.instruction
    notes = instruction.notes
    if notes is not None and (notes.keep or notes.after or notes.after_bytes):
        return True
    return member.kept.swsb is not NO_SWSB or (
        program.constraints.keep_all and instruction.has(ATOMIC)
    )


def _keep_chain(program: Program, chain: list[Requirement]) -> None:
    """A chain may hold several macros, each of which ends at a member with a token."""
    target = program.target
    members = [Member(each.op.instruction, target) for each in chain]
    _cut_at_faults(program, chain, members)
    start = 0
    for end, requirement in enumerate(chain):
        sets_token = requirement.kept.swsb.use == SET
        requirement.takes_token = requirement is chain[-1] or not requirement.atomic or sets_token
        following = None if requirement.takes_token else members[end + 1]
        _keep_forward(program, requirement, forward_fault(members[end], following, target))
        if requirement.takes_token:
            for position, fault in written_faults(members[start : end + 1], target, False):
                message = f"this dpas cannot stay in its {{Atomic}} chain: {fault}"
                raise program.error(chain[start + position], message)
            start = end + 1


def _cut_at_faults(program: Program, chain: list[Requirement], members: list[Member]) -> None:
    """An `{Atomic}` stays where the strict level allows it, or where a `keep` note holds it."""
    target = program.target
    macro: Chain | None = None
    for position, requirement in enumerate(chain):
        member = members[position]
        requirement.atomic = _leads_on(requirement)
        if requirement.kind & DUMMY_DPAS:
            continue  # the rules of a macro ignore it (M4)
        if macro is None:
            macro = Chain(member, target, False)
        else:
            macro.add(member)
        if requirement is not chain[-1] and requirement.kept.swsb.use != SET:
            macro.forward = forwards(member, members[position + 1], target)
            following = chain[position + 1]
            starts_macro = holds_wait(following.kept.swsb) or (following.kind & DUMMY_DPAS) != 0
            if not starts_macro and not macro.fault(members[position + 1]):
                continue
        requirement.atomic = requirement.atomic and requirement.op.instruction.is_kept()
        macro = None


def _keep_forward(program: Program, requirement: Requirement, fault: str) -> None:
    instruction = requirement.op.instruction
    if fault and instruction.is_kept():
        raise program.error(requirement, f"{{Fwd}} cannot stay here: {fault}")
    requirement.forward = instruction.has(FORWARD) and not fault
