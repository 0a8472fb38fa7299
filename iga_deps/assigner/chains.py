"""Forms `dpas` macros, and moves the checks of every `{Atomic}` chain to its head."""

from mypy_extensions import i64

from iga_deps.assigner.constraints import Constraints
from iga_deps.assigner.nodes import DISPUTED, Node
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
from iga_deps.timing.latency import LONE_DPAS


def form_macros(
    kernel: Kernel, nodes: list[Node], unusual: list[Node], constraints: Constraints
) -> None:
    """Decide which `dpas` carry {Atomic} and {Fwd}, and which set a token."""
    builder = DpasMacroBuilder(kernel, constraints.macros, constraints.forward)
    by_place: dict[int, Node] = {}
    places: list[int] = []
    for node in unusual:
        if node.op.instruction.operation.form is Form.DPAS:
            by_place[node.place] = node
            places.append(node.place)
            following = nodes[node.index + 1]
            if (
                following.op.instruction.operation.form is not Form.DPAS
                and following is not nodes[-1]
            ):
                places.append(following.place)  # it ends the run
    for run in builder.runs(places):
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
    is_kept = False
    for end, node in enumerate(run):
        is_kept = is_kept or _is_insisted_on(node, constraints)
        if node.op.instruction.has(ATOMIC) and end + 1 < len(run):
            continue
        if is_kept:
            _keep_chain(kernel, run[start : end + 1])
            stretches.append([])
        else:
            for position in range(start, end + 1):
                stretches[-1].append(run[position].place)
        start, is_kept = end + 1, False
    return stretches


def _is_insisted_on(node: Node, constraints: Constraints) -> bool:
    instruction = node.op.instruction
    notes = instruction.notes
    if notes is not None and (notes.keep or notes.after or notes.after_bytes):
        return True
    return node.kept is not NO_SWSB or (constraints.keep_all and instruction.has(ATOMIC))


def _keep_chain(kernel: Kernel, chain: list[Node]) -> None:
    target = kernel.target
    macro: list[Member] = []
    for node in chain:
        instruction = node.op.instruction
        node.atomic = instruction.has(ATOMIC)
        node.forward = instruction.has(FORWARD)
        node.takes_token = node is chain[-1] or node.kept.use == SET
        macro.append(Member(instruction, target))
        if node.takes_token:
            for position, fault in written_faults(macro, target, False):
                place = chain[chain.index(node) - len(macro) + 1 + position].place
                raise kernel.error(place, f"this dpas cannot stay in its {{Atomic}} chain: {fault}")
            macro = []


def close_chains(
    kernel: Kernel, nodes: list[Node], unusual: list[Node], blocks: list[Block]
) -> None:
    entered: set[int] = set()  # the nodes that a branch can lead to
    for head in unusual:
        if head.atomic and not head.follows:
            end = head.index + 1
            while nodes[end].atomic:
                end += 1
            entered = entered or {int(block.start) for block in blocks}
            _close(kernel, nodes[head.index : end + 1], entered)


def _close(kernel: Kernel, chain: list[Node], entered: set[int]) -> None:
    _refuse_inner_waits(kernel, chain, entered)
    _check_at_head(chain)
    start = 0
    for end, node in enumerate(chain):
        if node.pipe != TOKEN or node.takes_token or node is chain[-1]:
            if start < end:  # the last member of a macro stands for all
                macro = chain[start : end + 1]
                node.reads = union_of([member.reads for member in macro])
                node.writes = union_of([member.writes for member in macro])
            start = end + 1
        if end:
            _make_follower(node, chain[end - 1])


def _check_at_head(chain: list[Node]) -> None:
    head = chain[0]
    reads: list[DepSet] = []
    writes: list[DepSet] = []
    rewrites = [node.rewrites for node in chain]
    settles = [node.settles for node in chain]
    in_first_macro = True
    for node in chain:
        if node.pipe == head.pipe and (node.pipe != TOKEN or in_first_macro):
            reads.append(node.check_reads)
            writes.append(node.check_writes)
        else:  # the exemptions of the head's pipe or queue do not apply
            rewrites.append(node.check_reads)
            settles.append(node.check_writes)
        if head.kind & WIDE and not node.kind & WIDE:
            rewrites.append(node.check_writes)
        in_first_macro = in_first_macro and not node.takes_token
        head.send_class &= node.send_class
        head.awaits |= node.awaits
        head.may_run = head.may_run or node.may_run
        head.leaves = head.leaves or (node is not head and node.may_run and not head.holds)
    head.check_reads, head.check_writes = union_of(reads), union_of(writes)
    head.rewrites, head.settles = union_of(rewrites), union_of(settles)
    head.overwrites = union_of([node.overwrites for node in chain])


def _make_follower(node: Node, previous: Node) -> None:
    node.check_reads = node.check_writes = node.rewrites = EMPTY
    node.settles = node.overwrites = EMPTY
    node.awaits = 0
    node.follows = True
    if node.op.instruction.operation.form is Form.DPAS:
        node.busy -= LONE_DPAS
        node.src_cycles -= LONE_DPAS
        node.dst_cycles -= LONE_DPAS
    node.forced = False
    node.closed = True
    node.counts = node.counts and node.op.pipe != previous.op.pipe  # vISA counts a block once


def _refuse_inner_waits(kernel: Kernel, chain: list[Node], entered: set[int]) -> None:
    """No wait can stand inside a chain, so a member that would need one is an error."""
    kinds: i64 = 0
    previous = chain[0]
    for node in chain:
        is_special = (kinds | node.kind) & SPECIAL or (node.after_special and node is not chain[0])
        if is_special or kinds & node.awaits & (FENCE | SLM_LOAD):
            place = node.place if node.kind else previous.place
            raise kernel.error(place, "this needs a wait, so it cannot be in an {Atomic} chain")
        if node is not previous and (node.index in entered or node.drains or node.after_fence):
            message = "this {Atomic} chain is still open where its block ends; remove this {Atomic}"
            raise kernel.error(previous.place, message)
        kinds |= node.kind
        previous = node
    if any([node.takes_token or node.pipe != TOKEN for node in chain[:-1]]):
        _refuse_dependencies(kernel, chain)


def _refuse_dependencies(kernel: Kernel, chain: list[Node]) -> None:
    # What is widened for a dpas concerns only its waits. It does not end an author's chain.
    only_dpas = all([node.op.instruction.operation.form is Form.DPAS for node in chain])
    footprints = DepSetBuilder(kernel.target, not only_dpas)
    # By pipe. The macro that is still open, whose members are already checked, is in none.
    earlier: dict[int, tuple[DepSet, DepSet]] = {}
    written = uncombined = wide = EMPTY  # by all, by all before this run of byte writes, by WIDE
    for node in chain:
        instruction = node.op.instruction
        reads, writes = footprints.reads(instruction), footprints.writes(instruction)
        shared = (uncombined & node.op.rewrites) | (EMPTY if node.kind & WIDE else wide & writes)
        for pipe, (their_reads, their_writes) in earlier.items():
            if pipe == node.pipe and pipe != TOKEN and pipe != DISPUTED:
                shared |= (their_writes & reads).within(0, FLAGS)
            elif pipe != NO_PIPE or instruction.operation.form is not Form.DPAS:
                shared |= (their_writes & (reads | writes)) | (their_reads & writes)
        if shared:
            register = first_register(shared, kernel.target.grf_bytes)
            raise kernel.error(
                node.place,
                f"this depends on an earlier member of its {{Atomic}} chain through {register},"
                " and no wait can stand inside a chain; remove the {Atomic} before it",
            )
        written |= writes
        uncombined = uncombined if node.op.rewrites else written
        wide |= writes if node.kind & WIDE else EMPTY
        key = NO_PIPE if node.pipe == TOKEN and not node.takes_token else int(node.pipe)
        for group in (key, NO_PIPE) if node.takes_token else (key,):
            their_reads, their_writes = earlier.pop(group, (EMPTY, EMPTY))
            reads, writes = reads | their_reads, writes | their_writes
        earlier[key] = reads, writes
