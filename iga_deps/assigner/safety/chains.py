"""Moves the checks of every `{Atomic}` chain to its head, since no wait can stand inside (M3)."""

from mypy_extensions import i64

from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import DISPUTED, DPAS, SLM_ACCESS, Requirement
from iga_deps.deps.depset import EMPTY, FLAGS, DepSet, union_of
from iga_deps.deps.footprints import DepSetBuilder
from iga_deps.deps.names import first_register
from iga_deps.deps.ops import (
    ENDS_THREAD,
    FENCE,
    INDIRECT_SOURCE,
    RAY_QUERY_CHECK,
    SLM_LOAD,
    SPECIAL,
    WIDE,
)
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.opcodes import Form
from iga_deps.isa.operands import File, Register
from iga_deps.isa.swsb import NO_PIPE


def close_chains(program: Program) -> None:
    requirements = program.requirements
    entered: set[int] = set()  # the instructions that a branch can lead to
    for head in program.notable:
        if head.atomic and not head.continues_chain:
            end = head.index + 1
            while requirements[end].atomic:
                end += 1
            entered = entered or program.block_starts()
            _close(program, requirements[head.index : end + 1], entered)


def _close(program: Program, chain: list[Requirement], entered: set[int]) -> None:
    _refuse_inner_waits(program, chain, entered)
    if any([member.takes_token or member.pipe != TOKEN for member in chain[:-1]]):
        _refuse_dependencies(program, chain)
    _check_at_head(chain)
    start = 0
    for end, member in enumerate(chain):
        if member.pipe != TOKEN or member.takes_token or member is chain[-1]:
            if start < end:  # the last member of a macro stands for all
                macro = chain[start : end + 1]
                member.reads = union_of([each.reads for each in macro])
                member.writes = union_of([each.writes for each in macro])
            start = end + 1
        if end:
            _make_follower(member, chain[end - 1])


def _check_at_head(chain: list[Requirement]) -> None:
    head = chain[0]
    reads: list[DepSet] = []
    writes: list[DepSet] = []
    rewrites = [member.rewrites for member in chain]
    exclusive = [member.exclusive for member in chain]
    in_first_macro = True
    for member in chain:
        if member.pipe == head.pipe and (member.pipe != TOKEN or in_first_macro):
            reads.append(member.check_reads)
            writes.append(member.check_writes)
        else:  # the exemptions of the head's pipe or queue do not apply
            rewrites.append(member.check_reads)
            exclusive.append(member.check_writes)
        if head.kind & WIDE and not member.kind & WIDE:
            rewrites.append(member.check_writes)
        in_first_macro = in_first_macro and not member.takes_token
        if member is not head:
            _take_over_duties(head, member)
    head.check_reads, head.check_writes = union_of(reads), union_of(writes)
    head.rewrites, head.exclusive = union_of(rewrites), union_of(exclusive)
    head.overwrites = union_of([member.overwrites for member in chain])


def _take_over_duties(head: Requirement, member: Requirement) -> None:
    head.send_class &= member.send_class
    head.awaits |= member.awaits
    head.awaits_pipes = head.awaits_pipes or member.awaits_pipes
    head.drains = head.drains or member.drains
    head.has_drain = head.has_drain or member.kind & SPECIAL != 0
    head.may_run = head.may_run or member.may_run
    head.frees_chain_tokens = head.frees_chain_tokens or member.frees_chain_tokens
    member.frees_chain_tokens = False
    runs_alone = head.is_skippable() or (member.may_run and not head.never_dropped)
    head.waits_for_others = head.waits_for_others or member.waits_for_others or runs_alone


def _make_follower(member: Requirement, previous: Requirement) -> None:
    member.check_reads = member.check_writes = member.rewrites = EMPTY
    member.exclusive = member.overwrites = EMPTY
    member.awaits = 0
    member.awaits_pipes = False
    member.continues_chain = True
    member.has_drain = False
    member.is_closed = True
    if member.op.pipe == previous.op.pipe:
        member.is_counted = False  # vISA counts a block once


def _refuse_inner_waits(program: Program, chain: list[Requirement], entered: set[int]) -> None:
    kinds: i64 = 0
    previous = chain[0]
    is_in_order = all([member.pipe != TOKEN for member in chain])
    is_out_of_order = all([member.pipe == TOKEN for member in chain])
    for member in chain:
        is_inner = member is not chain[0]
        if (
            (member.kind & SPECIAL and (not is_in_order or _sets_mode(member)))
            or (is_inner and (member.drain_comes_first or previous.kind & INDIRECT_SOURCE))
            or member.op.instruction.operation.form is Form.SYNC
            or kinds & member.awaits & (FENCE | SLM_LOAD | SLM_ACCESS | RAY_QUERY_CHECK)
        ):
            message = "this needs a wait, so it cannot be in an {Atomic} chain"
            raise program.error(member if member.kind else previous, message)
        # The head can drain the pipes for an EOT send, unless the chain itself fills them again.
        needs_drain = member.drains and not (member.kind & ENDS_THREAD and is_out_of_order)
        if is_inner and (member.index in entered or needs_drain or member.awaits_previous):
            message = "this {Atomic} chain is still open where its block ends; remove this {Atomic}"
            raise program.error(previous, message)
        kinds |= member.kind
        previous = member


def _sets_mode(member: Requirement) -> bool:
    """The very next instruction reads what is written to `cr`, `sr` or `ce` (A3)."""
    dst = member.op.instruction.dst
    return member.atomic and isinstance(dst, Register) and dst.file is File.CONTROL


def _refuse_dependencies(program: Program, chain: list[Requirement]) -> None:
    # What is widened for a dpas concerns only its waits. It does not end an author's chain.
    only_dpas = all([member.kind & DPAS != 0 for member in chain])
    exact = DepSetBuilder(program.target, False)
    # By pipe. The macro that is still open, whose members are already checked, is in none.
    earlier: dict[int, tuple[DepSet, DepSet]] = {}
    written = uncombined = wide = EMPTY  # by all, by all before this run of byte writes, by WIDE
    for member in chain:
        op = member.op
        reads, writes = op.reads, op.writes
        if only_dpas:
            reads, writes = exact.reads(op.instruction), exact.writes(op.instruction)
        shared = (uncombined & op.rewrites) | (EMPTY if member.kind & WIDE else wide & writes)
        for pipe, (their_reads, their_writes) in earlier.items():
            if pipe == member.pipe and pipe != TOKEN and pipe != DISPUTED:
                shared |= (their_writes & reads).within(0, FLAGS)
            elif pipe != NO_PIPE or not member.kind & DPAS:
                shared |= (their_writes & (reads | writes)) | (their_reads & writes)
        if shared:
            register = first_register(shared, program.target.grf_bytes)
            raise program.error(
                member,
                f"this depends on an earlier member of its {{Atomic}} chain through {register},"
                " and no wait can stand inside a chain; remove the {Atomic} before it",
            )
        written |= writes
        uncombined = uncombined if op.rewrites else written
        wide |= writes if member.kind & WIDE else EMPTY
        key = NO_PIPE if member.pipe == TOKEN and not member.takes_token else int(member.pipe)
        for group in (key, NO_PIPE) if member.takes_token else (key,):
            their_reads, their_writes = earlier.pop(group, (EMPTY, EMPTY))
            reads, writes = reads | their_reads, writes | their_writes
        earlier[key] = reads, writes
