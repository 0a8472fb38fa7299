"""Forms `dpas` macros, and moves the checks of every `{Atomic}` chain to its head."""

from mypy_extensions import i64

from iga_deps.assigner.constraints import Constraints
from iga_deps.assigner.safety.requirements import DISPUTED, Requirement
from iga_deps.deps.depset import EMPTY, FLAGS, DepSet, union_of
from iga_deps.deps.flow import Block
from iga_deps.deps.footprints import DepSetBuilder
from iga_deps.deps.macro_rules import Member, written_faults
from iga_deps.deps.macros import DpasMacroBuilder
from iga_deps.deps.names import first_register
from iga_deps.deps.ops import FENCE, SLM_LOAD, SPECIAL, WIDE
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.instruction import ATOMIC, FORWARD
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import NO_PIPE, NO_SWSB, SET
from iga_deps.kernel.kernel import Kernel


def form_macros(
    kernel: Kernel, members: list[Requirement], unusual: list[Requirement], constraints: Constraints
) -> None:
    """Decide which `dpas` carry {Atomic} and {Fwd}, and which set a token."""
    builder = DpasMacroBuilder(kernel, constraints.macros, constraints.forward)
    by_place: dict[int, Requirement] = {}
    places: list[int] = []
    for member in unusual:
        if member.op.instruction.operation.form is Form.DPAS:
            by_place[member.place] = member
            places.append(member.place)
            following = members[member.index + 1]
            if (
                following.op.instruction.operation.form is not Form.DPAS
                and following is not members[-1]
            ):
                places.append(following.place)  # it ends the run
    for run in builder.runs(places):
        adjacent = [by_place[place] for place in run]
        for stretch in _free_stretches(kernel, adjacent, constraints):
            for macro in builder.group(stretch):
                for place in macro.members[:-1]:
                    by_place[place].atomic = True
                    by_place[place].takes_token = False
                for place in macro.forwarding:
                    by_place[place].forward = True


def _free_stretches(
    kernel: Kernel, run: list[Requirement], constraints: Constraints
) -> list[list[int]]:
    """Keep the chains that the author insists on. Gives the places between them."""
    stretches: list[list[int]] = [[]]
    start = 0
    is_kept = False
    for end, member in enumerate(run):
        is_kept = is_kept or _is_insisted_on(member, constraints)
        if member.op.instruction.has(ATOMIC) and end + 1 < len(run):
            continue
        if is_kept:
            _keep_chain(kernel, run[start : end + 1])
            stretches.append([])
        else:
            for position in range(start, end + 1):
                stretches[-1].append(run[position].place)
        start, is_kept = end + 1, False
    return stretches


def _is_insisted_on(member: Requirement, constraints: Constraints) -> bool:
    instruction = member.op.instruction
    notes = instruction.notes
    if notes is not None and (notes.keep or notes.after or notes.after_bytes):
        return True
    return member.kept is not NO_SWSB or (constraints.keep_all and instruction.has(ATOMIC))


def _keep_chain(kernel: Kernel, chain: list[Requirement]) -> None:
    target = kernel.target
    macro: list[Member] = []
    for member in chain:
        instruction = member.op.instruction
        member.atomic = instruction.has(ATOMIC)
        member.forward = instruction.has(FORWARD)
        member.takes_token = member is chain[-1] or member.kept.use == SET
        macro.append(Member(instruction, target))
        if member.takes_token:
            for position, fault in written_faults(macro, target, False):
                place = chain[chain.index(member) - len(macro) + 1 + position].place
                raise kernel.error(place, f"this dpas cannot stay in its {{Atomic}} chain: {fault}")
            macro = []


def close_chains(
    kernel: Kernel, members: list[Requirement], unusual: list[Requirement], blocks: list[Block]
) -> None:
    entered: set[int] = set()  # the members that a branch can lead to
    for head in unusual:
        if head.atomic and not head.continues_chain:
            end = head.index + 1
            while members[end].atomic:
                end += 1
            entered = entered or {int(block.start) for block in blocks}
            _close(kernel, members[head.index : end + 1], entered)


def _close(kernel: Kernel, chain: list[Requirement], entered: set[int]) -> None:
    _refuse_inner_waits(kernel, chain, entered)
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
        head.send_class &= member.send_class
        head.awaits |= member.awaits
        head.may_run = head.may_run or member.may_run
        head.leaves = head.leaves or (
            member is not head and member.may_run and not head.never_dropped
        )
    head.check_reads, head.check_writes = union_of(reads), union_of(writes)
    head.rewrites, head.exclusive = union_of(rewrites), union_of(exclusive)
    head.overwrites = union_of([member.overwrites for member in chain])


def _make_follower(member: Requirement, previous: Requirement) -> None:
    member.check_reads = member.check_writes = member.rewrites = EMPTY
    member.exclusive = member.overwrites = EMPTY
    member.awaits = 0
    member.continues_chain = True
    member.has_drain = False
    member.is_closed = True
    member.counts = member.counts and member.op.pipe != previous.op.pipe  # vISA counts a block once


def _refuse_inner_waits(kernel: Kernel, chain: list[Requirement], entered: set[int]) -> None:
    """No wait can stand inside a chain, so a member that would need one is an error."""
    kinds: i64 = 0
    previous = chain[0]
    for member in chain:
        is_special = (kinds | member.kind) & SPECIAL or (
            member.drain_comes_first and member is not chain[0]
        )
        if is_special or kinds & member.awaits & (FENCE | SLM_LOAD):
            place = member.place if member.kind else previous.place
            raise kernel.error(place, "this needs a wait, so it cannot be in an {Atomic} chain")
        if member is not previous and (
            member.index in entered or member.drains or member.awaits_previous
        ):
            message = "this {Atomic} chain is still open where its block ends; remove this {Atomic}"
            raise kernel.error(previous.place, message)
        kinds |= member.kind
        previous = member
    if any([member.takes_token or member.pipe != TOKEN for member in chain[:-1]]):
        _refuse_dependencies(kernel, chain)


def _refuse_dependencies(kernel: Kernel, chain: list[Requirement]) -> None:
    # What is widened for a dpas concerns only its waits. It does not end an author's chain.
    only_dpas = all([member.op.instruction.operation.form is Form.DPAS for member in chain])
    footprints = DepSetBuilder(kernel.target, not only_dpas)
    # By pipe. The macro that is still open, whose members are already checked, is in none.
    earlier: dict[int, tuple[DepSet, DepSet]] = {}
    written = uncombined = wide = EMPTY  # by all, by all before this run of byte writes, by WIDE
    for member in chain:
        instruction = member.op.instruction
        reads, writes = footprints.reads(instruction), footprints.writes(instruction)
        shared = (uncombined & member.op.rewrites) | (
            EMPTY if member.kind & WIDE else wide & writes
        )
        for pipe, (their_reads, their_writes) in earlier.items():
            if pipe == member.pipe and pipe != TOKEN and pipe != DISPUTED:
                shared |= (their_writes & reads).within(0, FLAGS)
            elif pipe != NO_PIPE or instruction.operation.form is not Form.DPAS:
                shared |= (their_writes & (reads | writes)) | (their_reads & writes)
        if shared:
            register = first_register(shared, kernel.target.grf_bytes)
            raise kernel.error(
                member.place,
                f"this depends on an earlier member of its {{Atomic}} chain through {register},"
                " and no wait can stand inside a chain; remove the {Atomic} before it",
            )
        written |= writes
        uncombined = uncombined if member.op.rewrites else written
        wide |= writes if member.kind & WIDE else EMPTY
        key = NO_PIPE if member.pipe == TOKEN and not member.takes_token else int(member.pipe)
        for group in (key, NO_PIPE) if member.takes_token else (key,):
            their_reads, their_writes = earlier.pop(group, (EMPTY, EMPTY))
            reads, writes = reads | their_reads, writes | their_writes
        earlier[key] = reads, writes
