"""Removes the paths on which two `jmpi` decide differently on one unchanged flag bit (C1).

oneDNN puts a load and its wait under two such branches. A path through the load that skips the
wait cannot run, so a hazard on it is no error.

Each block is copied once more for each set of *decisions* with which a thread can reach it. A
decision is the value that an earlier `jmpi` has found in a flag bit. It is kept only while a later
`jmpi` may still test that bit before it is written, and it is forgotten at a call and at a return.
"""

from typing import Final

from iga_deps.deps.depset import FLAGS
from iga_deps.deps.ops import Op
from iga_deps.deps.subject import NOBODY
from iga_deps.isa.instruction import flag_bit
from iga_deps.isa.opcodes import INLINE, JMPI
from iga_deps.kernel.flow.graph import Block
from iga_deps.linter.paths.block_copies import BlockCopy, Callee, link_copies

_Decisions = frozenset[tuple[int, bool]]  # flag bits with their values
_Case = tuple[int, _Decisions]  # the number of a copy, and the decisions that hold at its top
_UNDECIDED: Final[_Decisions] = frozenset()


def split_by_decisions(copies: list[BlockCopy], ops: list[Op], most: int) -> list[BlockCopy]:
    """Returns `copies` itself if no decision matters.

    Once a copy has been reached with `most` sets of decisions, further sets are forgotten there.
    """
    tested = [_tested_bit(copy.block, ops) for copy in copies]
    live = _live_bits(copies, tested, ops)
    if not any(tested[n] in live[to] for n in range(len(copies)) for to in copies[n].successors):
        return copies
    edges: dict[_Case, list[_Case]] = {}
    counts = [0] * len(copies)
    stack = [(number, _UNDECIDED) for number in range(len(copies)) if copies[number].is_entry]
    while stack:
        case = stack.pop()
        if case in edges:
            continue
        number, decisions = case
        copy = copies[number]
        counts[number] += 1
        edges[case] = []
        for successor, decided in _possible_successors(copy, tested[number], decisions, ops):
            kept = frozenset([(bit, value) for bit, value in decided if bit in live[successor]])
            if counts[successor] >= most and (successor, kept) not in edges:
                kept = _UNDECIDED
            edges[case].append((successor, kept))
        stack += edges[case]
        if copy.callee is not None:
            stack.append((copy.callee.entry, _UNDECIDED))
        if copy.after_call != NOBODY:
            stack.append((copy.after_call, _UNDECIDED))
    return _copy_for_each_case(copies, edges)


def _tested_bit(block: Block, ops: list[Op]) -> int:
    """The one flag bit on which the `jmpi` at the end of a block decides, or `NOBODY`."""
    if block.branch is not JMPI:
        return NOBODY
    instruction = ops[block.end - 1].instruction
    guard = instruction.guard
    if guard.flag is None or guard.group or instruction.size != 1:
        return NOBODY
    return flag_bit(guard.flag) + instruction.offset


def _live_bits(copies: list[BlockCopy], tested: list[int], ops: list[Op]) -> list[set[int]]:
    """For the top of each copy, the flag bits that a `jmpi` may test before they are written."""
    predecessors: list[list[int]] = [[] for _ in copies]
    for number, copy in enumerate(copies):
        for successor in copy.successors:
            predecessors[successor].append(number)
    live: list[set[int]] = [set() for _ in copies]
    stack = [(number, bit) for number, bit in enumerate(tested) if bit != NOBODY]
    while stack:
        number, bit = stack.pop()
        if bit not in live[number] and not _may_write(copies[number].block, bit, ops):
            live[number].add(bit)
            stack += [(earlier, bit) for earlier in predecessors[number]]
    return live


def _may_write(block: Block, bit: int, ops: list[Op]) -> bool:
    for op in ops[block.start : block.end]:
        if op.writes.has(FLAGS + bit) or op.instruction.operation.opcode is INLINE:
            return True
    return False


def _possible_successors(
    copy: BlockCopy, bit: int, decisions: _Decisions, ops: list[Op]
) -> list[_Case]:
    """The successors that `decisions` allow, each with what is decided on the way there."""
    if bit == NOBODY:
        return [(successor, decisions) for successor in copy.successors]
    is_inverted = ops[copy.block.end - 1].instruction.guard.inverted
    values = [is_inverted, not is_inverted]  # the falling edge comes first
    return [
        (successor, decisions | {(bit, value)})
        for successor, value in zip(copy.successors, values, strict=False)
        if (bit, not value) not in decisions
    ]


def _number_of(case: _Case) -> int:
    return case[0]


def _copy_for_each_case(
    copies: list[BlockCopy], edges: dict[_Case, list[_Case]]
) -> list[BlockCopy]:
    cases = sorted(edges, key=_number_of)
    numbers = {case: number for number, case in enumerate(cases)}
    callees: dict[Callee | None, Callee] = {}  # the new one for each old one
    for number, _ in cases:
        if (callee := copies[number].callee) is not None:
            callees[callee] = Callee(numbers[callee.entry, _UNDECIDED])
    split: list[BlockCopy] = []
    for number, decisions in cases:
        old = copies[number]
        successors = [numbers[each] for each in edges[number, decisions]]
        new = BlockCopy(old.block, callees.get(old.subroutine), successors)
        new.is_entry = old.is_entry and not decisions
        new.callee = callees.get(old.callee)
        new.after_call = numbers.get((old.after_call, _UNDECIDED), NOBODY)
        split.append(new)
    link_copies(split)
    return split
