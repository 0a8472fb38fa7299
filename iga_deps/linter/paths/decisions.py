"""Removes the paths on which two `jmpi` decide differently on one unchanged flag bit (C1).

oneDNN puts a load and its wait under two such branches. A path through the load that skips the
wait cannot run, so a hazard on it is no error.

Each point is copied once for each set of *decisions* with which a thread can reach it. A decision
is the value that an earlier `jmpi` has found in a flag bit. It is kept only while a later `jmpi`
may still test that bit before it is written, and it is forgotten at a call and at a return.
"""

from typing import Final

from iga_deps.deps.depset import FLAGS
from iga_deps.deps.ops import Op
from iga_deps.deps.subject import NOBODY
from iga_deps.isa.instruction import flag_bit
from iga_deps.isa.opcodes import INLINE, JMPI
from iga_deps.kernel.flow.graph import Block
from iga_deps.linter.paths.block_copies import Point, Subroutine, link_points

_Decisions = frozenset[tuple[int, bool]]  # flag bits with their values
_Copy = tuple[int, _Decisions]  # a point, and the decisions that hold at its top
_UNDECIDED: Final[_Decisions] = frozenset()


def split_by_decisions(points: list[Point], ops: list[Op], most_copies: int) -> list[Point]:
    """`points` itself if no decision matters. A point with `most_copies` forgets further ones."""
    tested = [_tested_bit(point.block, ops) for point in points]
    live = _live_bits(points, tested, ops)
    if not any(tested[n] in live[to] for n in range(len(points)) for to in points[n].successors):
        return points
    edges: dict[_Copy, list[_Copy]] = {}
    copies = [0] * len(points)
    stack = [(number, _UNDECIDED) for number in range(len(points)) if points[number].is_entry]
    while stack:
        copy = stack.pop()
        if copy in edges:
            continue
        number, decisions = copy
        point = points[number]
        copies[number] += 1
        edges[copy] = []
        for successor, decided in _ways_on(point, tested[number], decisions, ops):
            kept = frozenset([each for each in decided if each[0] in live[successor]])
            if copies[successor] >= most_copies and (successor, kept) not in edges:
                kept = _UNDECIDED
            edges[copy].append((successor, kept))
        stack += edges[copy]
        if point.callee is not None:
            stack.append((point.callee.entry, _UNDECIDED))
        if point.after_call != NOBODY:
            stack.append((point.after_call, _UNDECIDED))
    return _copied_points(points, edges)


def _tested_bit(block: Block, ops: list[Op]) -> int:
    """The one flag bit on which the `jmpi` at the end of a block decides, or `NOBODY`."""
    if block.branch is not JMPI:
        return NOBODY
    instruction = ops[block.end - 1].instruction
    guard = instruction.guard
    if guard.flag is None or guard.group or instruction.size != 1:
        return NOBODY
    return flag_bit(guard.flag) + instruction.offset


def _live_bits(points: list[Point], tested: list[int], ops: list[Op]) -> list[set[int]]:
    """For the top of each point, the flag bits that a `jmpi` may test before they are written."""
    predecessors: list[list[int]] = [[] for _ in points]
    for number, point in enumerate(points):
        for successor in point.successors:
            predecessors[successor].append(number)
    live: list[set[int]] = [set() for _ in points]
    stack = [(number, bit) for number, bit in enumerate(tested) if bit != NOBODY]
    while stack:
        number, bit = stack.pop()
        if bit not in live[number] and not _may_write(points[number].block, bit, ops):
            live[number].add(bit)
            stack += [(earlier, bit) for earlier in predecessors[number]]
    return live


def _may_write(block: Block, bit: int, ops: list[Op]) -> bool:
    for op in ops[block.start : block.end]:
        if op.writes.has(FLAGS + bit) or op.instruction.operation.opcode is INLINE:
            return True
    return False


def _ways_on(point: Point, bit: int, decisions: _Decisions, ops: list[Op]) -> list[_Copy]:
    """The successors that `decisions` allow, each with what is decided on the way there."""
    if bit == NOBODY:
        return [(successor, decisions) for successor in point.successors]
    is_inverted = ops[point.block.end - 1].instruction.guard.inverted
    values = [is_inverted, not is_inverted]  # the falling edge comes first
    return [
        (successor, decisions | {(bit, value)})
        for successor, value in zip(point.successors, values, strict=False)
        if (bit, not value) not in decisions
    ]


def _point_of(copy: _Copy) -> int:
    return copy[0]


def _copied_points(points: list[Point], edges: dict[_Copy, list[_Copy]]) -> list[Point]:
    copies = sorted(edges, key=_point_of)
    numbers = {copy: number for number, copy in enumerate(copies)}
    subroutines: dict[Subroutine | None, Subroutine] = {}
    for number, _ in copies:
        if (callee := points[number].callee) is not None:
            subroutines[callee] = Subroutine(numbers[callee.entry, _UNDECIDED])
    copied: list[Point] = []
    for number, decisions in copies:
        old = points[number]
        successors = [numbers[each] for each in edges[number, decisions]]
        new = Point(old.block, subroutines.get(old.home), successors)
        new.is_entry = old.is_entry and not decisions
        new.callee = subroutines.get(old.callee)
        new.after_call = numbers.get((old.after_call, _UNDECIDED), NOBODY)
        copied.append(new)
    link_points(copied)
    return copied
