"""Moves the checks of every `{Atomic}` chain to its head, since no wait can stand inside (M3).

A *chain* is a row of instructions with `{Atomic}`, and the one after them. The first is its *head*.
A chain that would need a wait between two of its members is refused.
"""

from typing import Final

from mypy_extensions import i64

from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import (
    ALWAYS_DRAINS,
    AWAITS_PREVIOUS,
    CLOSED_FIELD,
    DISPUTED,
    DPAS,
    DRAINS_FIRST,
    FREES_CHAIN_TOKENS,
    NO_CHECKS,
    SLM_ACCESS,
    WAITS_BY_DRAIN,
    WAITS_FOR_OTHERS,
    Checks,
    Requirement,
)
from iga_deps.deps.depset import EMPTY, FLAGS, DepSet, union_of
from iga_deps.deps.instructions.footprints import DepSetBuilder
from iga_deps.deps.ops import (
    ENDS_THREAD,
    FENCE,
    INDIRECT_SOURCE,
    RAY_QUERY_CHECK,
    SLM_LOAD,
    SPECIAL,
    WIDE,
)
from iga_deps.deps.register_names import first_register
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.opcodes import Form
from iga_deps.isa.operands import File, Register
from iga_deps.isa.swsb import NO_PIPE

_AWAITED_SENDS: Final = FENCE | SLM_LOAD | SLM_ACCESS | RAY_QUERY_CHECK
_DUTIES_FOR_HEAD: Final = WAITS_BY_DRAIN | FREES_CHAIN_TOKENS | WAITS_FOR_OTHERS
_OPEN_MACRO: Final = NO_PIPE  # stands for the pipe of the `dpas` whose macro has not ended yet


def close_chains(program: Program) -> None:
    requirements = program.requirements
    block_starts: set[int] = set()
    for head in program.rare:
        if head.atomic and not head.continues_chain:
            last = head.index + 1
            while requirements[last].atomic:
                last += 1
            chain = requirements[head.index : last + 1]
            block_starts = block_starts or program.block_starts()
            _refuse_inner_waits(program, chain, block_starts)
            if not all([_leads_on_in_macro(member) for member in chain[:-1]]):
                _refuse_dependencies(program, chain)  # in a macro, `macros.py` has ruled them out
            _check_at_head(chain)
            _merge_macros(chain)
            for position in range(1, len(chain)):
                _make_follower(chain[position], chain[position - 1])


def _leads_on_in_macro(member: Requirement) -> bool:
    return member.pipe == TOKEN and not member.takes_token


def _check_at_head(chain: list[Requirement]) -> None:
    head = chain[0]
    reads: list[DepSet] = []
    writes: list[DepSet] = []
    rewrites = [member.checks.rewrites for member in chain]
    exclusive = [member.checks.exclusive for member in chain]
    send_class, awaits = head.checks.send_class, head.checks.awaits
    in_first_macro = True
    for member in chain:
        checks = member.checks
        if member.pipe == head.pipe and (member.pipe != TOKEN or in_first_macro):
            reads.append(checks.reads)
            writes.append(checks.writes)
        else:  # the exemptions of the head's pipe or queue do not apply to this member
            rewrites.append(checks.reads)
            exclusive.append(checks.writes)
        if head.kind & WIDE and not member.kind & WIDE:  # it can overtake a wide write (D3)
            rewrites.append(checks.writes)
        in_first_macro = in_first_macro and not member.takes_token
        send_class &= checks.send_class
        awaits |= checks.awaits
    head.checks = Checks(
        union_of(reads),
        union_of(writes),
        union_of(rewrites),
        union_of(exclusive),
        union_of([member.checks.overwrites for member in chain]),
        send_class,
        awaits,
    )
    for member in chain[1:]:
        _take_over_duties(head, member)


def _take_over_duties(head: Requirement, member: Requirement) -> None:
    head.duties |= member.duties & _DUTIES_FOR_HEAD
    if member.kind & SPECIAL:
        head.duties |= ALWAYS_DRAINS
    # The member may run although the head is skipped (F2) or dropped (F1).
    if head.is_skippable() or (member.waits_with_channels_off() and not head.is_never_dropped()):
        head.duties |= WAITS_FOR_OTHERS


def _merge_macros(chain: list[Requirement]) -> None:
    """The last member of a macro sets its token, so it becomes pending for all of them (M1)."""
    start = 0
    for end, member in enumerate(chain):
        if not _leads_on_in_macro(member) or member is chain[-1]:
            if start < end:
                macro = chain[start : end + 1]
                member.reads = union_of([each.reads for each in macro])
                member.writes = union_of([each.writes for each in macro])
            start = end + 1


def _make_follower(member: Requirement, previous: Requirement) -> None:
    member.checks = NO_CHECKS
    member.duties &= ~(ALWAYS_DRAINS | FREES_CHAIN_TOKENS)
    member.duties |= CLOSED_FIELD
    member.continues_chain = True
    if member.op.pipe == previous.op.pipe:
        member.is_counted = False  # vISA counts a write-combining block once (D1)


def _refuse_inner_waits(program: Program, chain: list[Requirement], block_starts: set[int]) -> None:
    """Refuses a chain in which a rule asks for a wait, whatever the registers."""
    in_pipes = [member.pipe != TOKEN for member in chain]
    is_in_order, is_out_of_order = all(in_pipes), not any(in_pipes)
    earlier_kinds: i64 = 0
    previous = chain[0]
    for member in chain:
        is_inner = member is not chain[0]
        if (
            (member.kind & SPECIAL and (not is_in_order or _sets_mode_before_next(member)))
            or (is_inner and (member.has(DRAINS_FIRST) or previous.kind & INDIRECT_SOURCE))
            or member.op.instruction.operation.form is Form.SYNC
            or earlier_kinds & member.checks.awaits & _AWAITED_SENDS
        ):
            message = "this needs a wait, so it cannot be in an {Atomic} chain"
            raise program.error(member if member.kind else previous, message)
        # The head can drain the pipes for an EOT send, unless the chain itself fills them again.
        head_drains = is_out_of_order and (member.kind & ENDS_THREAD) != 0
        ends_block = member.has(AWAITS_PREVIOUS) or (member.has(WAITS_BY_DRAIN) and not head_drains)
        if is_inner and (ends_block or member.index in block_starts):
            message = "this {Atomic} chain is still open where its block ends; remove this {Atomic}"
            raise program.error(previous, message)
        earlier_kinds |= member.kind
        previous = member


def _sets_mode_before_next(member: Requirement) -> bool:
    """The very next instruction reads what is written to `cr`, `sr` or `ce` (A3)."""
    dst = member.op.instruction.dst
    return member.atomic and isinstance(dst, Register) and dst.file is File.CONTROL


def _refuse_dependencies(program: Program, chain: list[Requirement]) -> None:
    """Refuses a chain in which a member has a hazard with an earlier one."""
    # What is widened for a dpas concerns only its waits. It does not end an author's chain.
    only_dpas = all([(member.kind & DPAS) != 0 for member in chain])
    exact = DepSetBuilder(program.target, False)
    by_pipe: dict[int, tuple[DepSet, DepSet]] = {}  # the reads and writes of the earlier members
    written = EMPTY
    uncombined = EMPTY  # what was written before the current run of byte writes (D4)
    wide = EMPTY  # what members with a 64-bit operand have written (D3)
    for member in chain:
        op = member.op
        reads, writes = op.reads, op.writes
        if only_dpas:
            reads, writes = exact.reads(op.instruction), exact.writes(op.instruction)
        shared = (uncombined & op.rewrites) | _hazards(member, reads, writes, by_pipe)
        if member.kind & WIDE:
            wide |= writes
        else:
            shared |= wide & writes
        if shared:
            register = first_register(shared, program.target.grf_bytes)
            raise program.error(
                member,
                f"this depends on an earlier member of its {{Atomic}} chain through {register},"
                " and no wait can stand inside a chain; remove the {Atomic} before it",
            )
        written |= writes
        if not op.rewrites:
            uncombined = written
        pipe = _OPEN_MACRO if _leads_on_in_macro(member) else int(member.pipe)
        for merged in (pipe, _OPEN_MACRO) if member.takes_token else (pipe,):
            earlier_reads, earlier_writes = by_pipe.pop(merged, (EMPTY, EMPTY))
            reads, writes = reads | earlier_reads, writes | earlier_writes
        by_pipe[pipe] = reads, writes


def _hazards(
    member: Requirement, reads: DepSet, writes: DepSet, by_pipe: dict[int, tuple[DepSet, DepSet]]
) -> DepSet:
    """The positions on which a member conflicts with the earlier ones."""
    shared = EMPTY
    for pipe, (earlier_reads, earlier_writes) in by_pipe.items():
        if pipe == member.pipe and pipe != TOKEN and pipe != DISPUTED:
            shared |= (earlier_writes & reads).within(0, FLAGS)  # a pipe keeps its own order (D3)
        elif pipe != _OPEN_MACRO or not member.kind & DPAS:
            shared |= (earlier_writes & (reads | writes)) | (earlier_reads & writes)
    return shared
