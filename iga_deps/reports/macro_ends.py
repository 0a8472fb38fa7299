"""Says why each `dpas` macro ends where it does."""

from iga_deps.deps.dpas.macro_rules import Chain, Member
from iga_deps.deps.dpas.macros import DpasMacroBuilder, Macro
from iga_deps.deps.subject import NOBODY, Subject
from iga_deps.isa.opcodes import Form


def macro_ends(subject: Subject) -> dict[int, str]:
    """A sentence for each macro, by the index of its last member."""
    for instruction in subject.instructions:
        if instruction.operation.form is Form.DPAS:
            return {m.members[-1]: f"macro of {len(m)} ends: {m.reason}" for m in _macros(subject)}
    return {}


def _macros(subject: Subject) -> list[Macro]:
    """As written or, without annotations, as `assign` would form them."""
    kernel = subject.kernel
    builder = DpasMacroBuilder(kernel)
    if not kernel.is_annotated():
        return builder.build()
    macros: list[Macro] = []
    for run in builder.runs(
        [n for n, each in enumerate(kernel.instructions) if not each.only_waits()]
    ):
        members: list[int] = []
        for position, index in enumerate(run):
            members.append(index)
            following = run[position + 1] if position + 1 < len(run) else NOBODY
            if index not in subject.inner_members or following == NOBODY:
                macros.append(Macro(members, [], _why_it_ends(subject, members, following)))
                members = []
    return macros


def _why_it_ends(subject: Subject, members: list[int], following: int) -> str:
    if following == NOBODY:
        return "no dpas follows directly"
    target = subject.target
    run = [Member(subject.instructions[n], target) for n in [*members, following]]
    chain = Chain(run[0], target, False)
    for member in run[1:-1]:
        chain.add(member)
    return chain.fault(run[-1]) or "the annotations end it, though the next dpas could join"
