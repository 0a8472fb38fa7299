"""Forms `dpas` macros, and moves the checks of every `{Atomic}` chain to its head."""

from mypy_extensions import i64

from iga_deps.assigner.constraints import Constraints
from iga_deps.assigner.nodes import Node
from iga_deps.deps.depset import EMPTY, FLAGS, DepSet
from iga_deps.deps.footprints import DepSetBuilder
from iga_deps.deps.macro_rules import Member, written_faults
from iga_deps.deps.macros import DpasMacroBuilder
from iga_deps.deps.names import first_register
from iga_deps.deps.ops import FENCE, SLM_LOAD, SPECIAL, WIDE
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.instruction import ATOMIC, FORWARD
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import NO_PIPE, SET
from iga_deps.kernel.kernel import Kernel


def form_macros(kernel: Kernel, nodes: list[Node], constraints: Constraints) -> None:
    """Decide which `dpas` carry {Atomic} and {Fwd}, and which set a token."""
    builder = DpasMacroBuilder(kernel, constraints.macros, constraints.forward)
    by_place: dict[int, Node] = {}
    for node in nodes:
        if node.op.instruction.operation.form is Form.DPAS:
            by_place[node.place] = node
    if not by_place:
        return
    for run in builder.runs([int(node.place) for node in nodes[:-1]]):
        members = [by_place[place] for place in run]
        for stretch in _free_stretches(kernel, members, constraints):
            for macro in builder.group(stretch):
                for place in macro.members[:-1]:
                    by_place[place].atomic = True
                    by_place[place].takes_token = False
                for place in macro.forwarding:
                    by_place[place].forward = True


def _free_stretches(kernel: Kernel, run: list[Node], constraints: Constraints) -> list[list[int]]:
    """Keep the chains that the author insists on. Gives the places between them."""
    stretches: list[list[int]] = [[]]
    start = 0
    for end, node in enumerate(run):
        if node.op.instruction.has(ATOMIC) and end + 1 < len(run):
            continue
        chain = run[start : end + 1]
        start = end + 1
        if any(_is_insisted_on(member, constraints) for member in chain):
            _keep_chain(kernel, chain)
            stretches.append([])
        else:
            stretches[-1] += [int(member.place) for member in chain]
    return stretches


def _is_insisted_on(node: Node, constraints: Constraints) -> bool:
    instruction = node.op.instruction
    notes = instruction.notes
    if notes is not None and (notes.keep or notes.after or notes.after_bytes):
        return True
    return bool(node.kept) or (constraints.keep_all and instruction.has(ATOMIC))


def _keep_chain(kernel: Kernel, chain: list[Node]) -> None:
    target = kernel.target
    macro: list[Member] = []
    for node in chain:
        instruction = node.op.instruction
        node.atomic = instruction.has(ATOMIC)
        node.forward = instruction.has(FORWARD)
        node.takes_token = node is chain[-1] or node.kept.use == SET
        macro.append(Member(instruction, target.grf_bytes))
        if node.takes_token:
            for position, fault in written_faults(macro, target, False):
                place = chain[chain.index(node) - len(macro) + 1 + position].place
                raise kernel.error(place, f"this dpas cannot stay in its {{Atomic}} chain: {fault}")
            macro = []


def close_chains(kernel: Kernel, nodes: list[Node], entered: set[int]) -> None:
    """`entered` holds the nodes that a branch can lead to."""
    start: i64 = 0
    for node in nodes:
        if not node.atomic:
            if start < node.index:
                _close(kernel, nodes[start : node.index + 1], entered)
            start = node.index + 1


def _close(kernel: Kernel, chain: list[Node], entered: set[int]) -> None:
    head = chain[0]
    _refuse_inner_waits(kernel, chain, entered)
    previous = head
    in_first_macro = True
    for node in chain[1:]:
        in_first_macro = in_first_macro and not previous.takes_token
        if node.pipe == head.pipe and (node.pipe != TOKEN or in_first_macro):
            head.check_reads = head.check_reads.union(node.check_reads)
            head.check_writes = head.check_writes.union(node.check_writes)
        else:  # the exemptions of the head's pipe or queue do not apply
            head.rewrites = head.rewrites.union(node.check_reads)
            head.settles = head.settles.union(node.check_writes)
        if head.kind & WIDE and not node.kind & WIDE:
            head.rewrites = head.rewrites.union(node.check_writes)
        head.rewrites = head.rewrites.union(node.rewrites)
        head.settles = head.settles.union(node.settles)
        head.overwrites = head.overwrites.union(node.overwrites)
        head.send_class &= node.send_class
        head.awaits |= node.awaits
        head.may_run = head.may_run or node.may_run
        head.leaves = head.leaves or (node.may_run and not head.holds)
        if previous.pipe == TOKEN and not previous.takes_token:  # the last stands for all
            node.reads = node.reads.union(previous.reads)
            node.writes = node.writes.union(previous.writes)
        _make_follower(node, previous)
        previous = node


def _make_follower(node: Node, previous: Node) -> None:
    node.check_reads = node.check_writes = node.rewrites = EMPTY
    node.settles = node.overwrites = EMPTY
    node.awaits = 0
    node.follows = True
    node.forced = False
    node.closed = True
    node.counts = node.counts and node.pipe != previous.pipe  # vISA counts a block once


def _refuse_inner_waits(kernel: Kernel, chain: list[Node], entered: set[int]) -> None:
    """No wait can stand inside a chain, so a member that would need one is an error."""
    kinds: i64 = 0
    previous = chain[0]
    for node in chain:
        if (kinds | node.kind) & SPECIAL or kinds & node.awaits & (FENCE | SLM_LOAD):
            place = node.place if node.kind else previous.place
            raise kernel.error(place, "this needs a wait, so it cannot be in an {Atomic} chain")
        if node is not previous and (node.index in entered or node.drains or node.after_fence):
            message = "this {Atomic} chain is still open where its block ends; remove this {Atomic}"
            raise kernel.error(previous.place, message)
        kinds |= node.kind
        previous = node
    if any(node.takes_token or node.pipe != TOKEN for node in chain[:-1]):
        _refuse_dependencies(kernel, chain)


def _refuse_dependencies(kernel: Kernel, chain: list[Node]) -> None:
    footprints = DepSetBuilder(kernel.target, False)
    # By pipe. The macro that is still open, whose members are already checked, is in none.
    earlier: dict[int, tuple[DepSet, DepSet]] = {}
    for node in chain:
        instruction = node.op.instruction
        reads, writes = footprints.reads(instruction), footprints.writes(instruction)
        for pipe, (their_reads, their_writes) in earlier.items():
            shared = EMPTY
            if pipe == node.pipe and pipe != TOKEN:
                shared = their_writes & reads if their_writes.overlaps(reads, 0, FLAGS) else EMPTY
            elif pipe != NO_PIPE or node.pipe != TOKEN:
                shared = (their_writes & (reads | writes)) | (their_reads & writes)
            if shared:
                register = first_register(shared, kernel.target.grf_bytes)
                raise kernel.error(
                    node.place,
                    f"this depends on an earlier member of its {{Atomic}} chain through {register},"
                    " and no wait can stand inside a chain; remove the {Atomic} before it",
                )
        key = NO_PIPE if node.pipe == TOKEN and not node.takes_token else int(node.pipe)
        for group in (key, NO_PIPE) if node.takes_token else (key,):
            their_reads, their_writes = earlier.pop(group, (EMPTY, EMPTY))
            reads, writes = reads | their_reads, writes | their_writes
        earlier[key] = reads, writes
