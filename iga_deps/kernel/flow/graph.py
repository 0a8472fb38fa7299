"""The flow graph: the paths of a thread, and those of its channels.

A thread runs both arms of an `if`, and it can reach a target *idle*, with no channel on,
which opens or closes some edges. So a node of the thread's graph is a block together with
that bit: `2 * block + idle`. Edges step over calls; `callee` and `returns` say where they go.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr, u8

from iga_deps.isa import opcodes
from iga_deps.isa.instruction import EOT, Instruction
from iga_deps.isa.opcodes import Opcode
from iga_deps.kernel.offsets import UNSEEN, Jump

NO_CALL: Final = -2

# Where an instruction stands towards divergent code (rule F1).
CONVERGENT: Final = 0
BORDER: Final = 1  # the branch that opens or closes it, or its target: it may count as either
LATCH: Final = 2  # inside by the letter, but may run: a backward branch, or a callee and entry
DIVERGENT: Final = 3


@final
@mypyc_attr(acyclic=True)
class Block:
    """`jip` and `uip` are block numbers, or `UNSEEN`."""

    def __init__(self, number: i64, start: i64, end: i64) -> None:
        self.number: Final = number
        self.start: Final = start
        self.end: Final = end
        self.branch: Opcode | None = None
        self.predicated = False
        self.ends_path = False
        self.jip: i64 = UNSEEN
        self.uip: i64 = UNSEEN
        self.callee: i64 = NO_CALL
        self.comes_back = False  # its call can return
        self.returns = False
        self.continued = False  # some `cont` leads to its `while`
        self.leaves = False  # it can branch to unseen code

    def calls(self) -> bool:
        return self.callee != NO_CALL

    def narrows_mask(self) -> bool:
        """Whether its branch may switch channels off."""
        if self.predicated and (self.returns or self.calls()):
            return True
        return self.branch is not None and self.branch in _DIVERGING

    def __repr__(self) -> str:
        return f"<Block {self.number}: {self.start}..{self.end} {self.branch or ''}>"


@final
class FlowGraph:
    """The last block is empty: a path that reaches it runs off the end of the text.

    A block also starts at each of `starts`, though no branch may lead there.
    """

    def __init__(
        self, instructions: list[Instruction], jumps: list[Jump], starts: list[int] | None = None
    ) -> None:
        self.instructions: Final = instructions
        self.jumps: Final = jumps
        self.blocks: Final = _split(instructions, jumps, starts or [])
        self.entries: Final[list[int]] = []
        # By node: reached from an entry without a call, and reached inside a callee.
        self.outer: Final = vec[u8]([0] * (2 * len(self.blocks)))
        self.inner: Final = vec[u8]([0] * (2 * len(self.blocks)))
        self.unseen_callee: Final = vec[u8]([0] * len(self.blocks))
        self.thread_edges: list[list[int]] = []  # where `block_edges` keeps them
        self._find_returning_calls()
        self._find_entries()

    def reached(self, node: i64) -> bool:
        return self.outer[node] != 0 or self.inner[node] != 0

    def successors(self, node: i64) -> list[int]:
        """The thread's next nodes. The way on after an unpredicated call is not among them."""
        block = self.blocks[node >> 1]
        idle = node & 1
        following = 2 * block.number + 2
        branch = block.branch
        if branch is None:
            return [] if block.ends_path else [following + idle]
        jip = 2 * block.jip
        if branch is opcodes.IF:
            return [following, jip]
        if branch is opcodes.ELSE:
            return [following, jip + idle]
        if branch is opcodes.ENDIF or branch is opcodes.JOIN:
            return [following, jip + 1] if idle else [following]
        if branch is opcodes.GOTO:
            return _goto_successors(block, idle)
        if branch is opcodes.WHILE:
            nodes: list[int] = [jip] if not idle or block.continued else []
            return [*nodes, following] if block.predicated or idle else nodes
        if _leaves_channels(branch):
            return [following] if block.jip == UNSEEN else [following, jip + 1]
        nodes = [following] if block.predicated else []
        return nodes if block.jip == UNSEEN or block.calls() else [*nodes, jip]

    def channel_successors(self, number: i64) -> list[int]:
        """The next blocks of one channel, again without calls."""
        block = self.blocks[number]
        branch = block.branch
        following: list[int] = [number + 1]
        if branch is opcodes.ENDIF or branch is opcodes.JOIN:
            return following
        if branch is opcodes.ELSE:
            return [block.uip]
        if branch is None or not (
            branch in (opcodes.GOTO, opcodes.WHILE) or _leaves_channels(branch)
        ):
            return [node >> 1 for node in self.successors(2 * number)]
        target = block.uip
        if branch is opcodes.GOTO and min(block.jip, block.uip) <= number:
            target = min(block.jip, block.uip)
        elif branch is opcodes.BREAK and self._starts_with_while(target):
            target += 1
        taken: list[int] = [] if target == UNSEEN else [target]
        return taken + following if block.predicated else taken

    def local_successors(self, node: i64) -> list[int]:
        """`successors`, and the return from a call."""
        nodes = self.successors(node)
        block = self.blocks[node >> 1]
        if block.comes_back and not block.predicated:
            nodes.append(2 * block.number + 2)
        return nodes

    def divergence(self) -> vec[u8]:
        """`CONVERGENT`, `BORDER`, `LATCH` or `DIVERGENT` for each instruction."""
        count = len(self.instructions)
        surely = vec[i64]([0] * (count + 2))
        possibly = vec[i64]([0] * (count + 2))
        latches: list[int] = []
        for jump in self.jumps:
            branch = jump.opcode
            first, last = min(jump.jip, jump.uip), max(jump.jip, jump.uip)
            if first == UNSEEN or branch not in _DIVERGING:
                continue
            _cover(possibly, min(first, jump.index), max(last, jump.index) + 1)
            if branch is not opcodes.HALT and branch is not opcodes.BRC:
                latches += [jump.index] if first <= jump.index else []
                _cover(surely, first, jump.index)
                _cover(surely, jump.index + 1, last)
        for block in self.blocks:
            if self.inner[2 * block.number] or self.inner[2 * block.number + 1]:
                shared = self.outer[2 * block.number] or self.outer[2 * block.number + 1]
                latches += range(block.start, block.end) if shared else []
                _cover(possibly if shared else surely, block.start, block.end)
            elif self.unseen_callee[block.number]:
                _cover(possibly, block.start, block.end)
        states = vec[u8]([CONVERGENT] * count)
        sure: i64 = 0
        possible: i64 = 0
        for index in range(count):
            sure += surely[index]
            possible += possibly[index]
            if sure or possible:
                states[index] = DIVERGENT if sure else BORDER
        for index in latches:
            states[index] = max(states[index], LATCH)
        return states

    def _starts_with_while(self, number: i64) -> bool:
        block = self.blocks[number]
        before = self.instructions[block.start : block.end - 1]
        return block.branch is opcodes.WHILE and all([each.only_waits() for each in before])

    def _find_returning_calls(self) -> None:
        """Works backward from each `ret`. A call is passed once its callee is known to return."""
        calls = [block for block in self.blocks if block.calls()]
        if not calls:
            return
        sources: list[list[int]] = [[] for _ in range(2 * len(self.blocks))]
        for node in range(len(sources)):
            for successor in self.successors(node):
                sources[successor].append(node)
        waiting: dict[int, list[Block]] = {}
        for call in calls:
            call.comes_back = call.callee == UNSEEN
            waiting.setdefault(2 * call.callee, []).append(call)
            waiting.setdefault(2 * call.number + 2, []).append(call)
        stack = [node for node in range(len(sources)) if self.blocks[node >> 1].returns]
        returning: set[int] = set()
        while stack:
            node = stack.pop()
            if node in returning:
                continue
            returning.add(node)
            stack += sources[node]
            for call in waiting.get(node, ()):
                call.comes_back = call.comes_back or 2 * call.callee in returning
                if call.comes_back and 2 * call.number + 2 in returning:
                    stack += [2 * call.number, 2 * call.number + 1]

    def _find_entries(self) -> None:
        """The first block, then again and again the first that no path has reached."""
        for block in self.blocks[:-1]:
            node = 2 * block.number
            if self.reached(node) or self.reached(node + 1):
                continue
            callees: list[int] = []
            visited = self._walk([node], self.outer, callees)
            returning = [each for each in visited if each.returns]
            for each in returning:
                each.leaves = True
            if returning:
                for each in visited:
                    self.unseen_callee[each.number] = 1
            self._walk(callees, self.inner, callees)
            self.entries.append(block.number)

    def _walk(self, stack: list[int], seen: vec[u8], callees: list[int]) -> list[Block]:
        visited: list[Block] = []
        while stack:
            node = stack.pop()
            if not seen[node]:
                seen[node] = 1
                block = self.blocks[node >> 1]
                visited.append(block)
                if block.callee >= 0:
                    callees.append(2 * block.callee)
                stack += self.local_successors(node)
        return visited


_DIVERGING: Final = [
    opcodes.GOTO,
    opcodes.IF,
    opcodes.ELSE,
    opcodes.WHILE,
    opcodes.BREAK,
    opcodes.CONT,
    opcodes.HALT,
    opcodes.BRC,
]


def _leaves_channels(branch: Opcode) -> bool:
    """These switch channels off, and jump only when none is left."""
    return branch in (opcodes.BREAK, opcodes.CONT, opcodes.HALT, opcodes.BRC)


def _cover(steps: vec[i64], start: i64, end: i64) -> None:
    if start < end:
        steps[start] += 1
        steps[end] -= 1


def _goto_successors(block: Block, idle: i64) -> list[int]:
    following = 2 * block.number + 2
    earlier, later = min(block.jip, block.uip), max(block.jip, block.uip)
    if earlier <= block.number:
        return [following, 2 * earlier, 2 * later + 1] if block.predicated else [2 * earlier]
    target = 2 * block.jip + (1 if idle or block.jip != block.uip else 0)
    return [following, target] if block.predicated else [target]


def _split(instructions: list[Instruction], jumps: list[Jump], starts: list[int]) -> list[Block]:
    count: i64 = len(instructions)
    numbers = vec[i64]([0] * (count + 1))  # first a mark on each block's start, then its number
    numbers[count] = 1
    for place in starts:
        numbers[place] = 1
    for jump in jumps:
        numbers[jump.index + 1] = 1
        for target in (jump.jip, jump.uip):
            if target != UNSEEN:
                numbers[target] = 1
    blocks: list[Block] = []
    start: i64 = 0
    for index in range(1, count + 1):
        ends_thread = instructions[index - 1].has(EOT)
        if numbers[index] or ends_thread:
            block = Block(len(blocks), start, index)
            block.ends_path = ends_thread
            blocks.append(block)
            start = index
        numbers[index] = len(blocks)
    numbers[0] = 0
    last = Block(len(blocks), count, count)
    last.ends_path = True
    blocks.append(last)
    for jump in jumps:
        _connect(blocks, instructions[jump.index], jump, numbers)
    return blocks


def _connect(blocks: list[Block], branch: Instruction, jump: Jump, numbers: vec[i64]) -> None:
    block = blocks[numbers[jump.index]]
    opcode = jump.opcode
    block.branch = opcode
    block.predicated = branch.guard.flag is not None
    block.returns = opcode is opcodes.RET
    block.jip = UNSEEN if jump.jip == UNSEEN else numbers[jump.jip]
    block.uip = UNSEEN if jump.uip == UNSEEN else numbers[jump.uip]
    block.leaves = not block.returns and UNSEEN in (block.jip, block.uip)
    if opcode is opcodes.CALL or opcode is opcodes.CALLA:
        block.callee = block.jip
    if opcode is opcodes.CONT:
        blocks[block.uip].continued = True
