"""The flow graph: the paths of a thread, and those of each of its channels.

The two differ. A channel takes one arm of an `if`, but its thread runs both, one after the other.
A thread can also arrive at a branch target *idle*, with no channel on, and it then takes other
edges than usual: an idle thread jumps over a `join`, for one. So each basic block is two *nodes*
of the thread's graph, one for an idle thread and one for an active one.

No edge leads into a subroutine or out of it. `Block.callee` and `Block.returns` say where a call
or a return goes, and `calls.py` links them.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr, u8

from iga_deps.isa import opcodes
from iga_deps.isa.instruction import EOT, Instruction
from iga_deps.isa.opcodes import Opcode
from iga_deps.kernel.offsets import UNSEEN, Jump

NO_CALL: Final = -2  # as a callee, beside `UNSEEN` for a call through a register

# Whether an instruction lies in divergent code, where some channels may be off (rule F1).
CONVERGENT: Final = 0
# It may count as either: the branch that opens or closes such code, or the target of that branch.
BORDER: Final = 1
# It is inside by the rule, and yet may run with all channels: a backward branch, or code that is
# reached both through a call and without one.
LATCH: Final = 2
DIVERGENT: Final = 3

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


def active_node(block: i64) -> i64:
    return 2 * block


def idle_node(block: i64) -> i64:
    return 2 * block + 1


def block_of_node(node: i64) -> i64:
    return node >> 1


def is_idle(node: i64) -> bool:
    return node & 1 != 0


@final
@mypyc_attr(acyclic=True)
class Block:
    """The instructions from `start` up to `end`. Only the last can be a branch.

    `jip` and `uip`, the two targets of that branch, and `callee` are numbers of blocks. They are
    `UNSEEN` where the target is in a register.
    """

    def __init__(self, number: i64, start: i64, end: i64) -> None:
        self.number: Final = number
        self.start: Final = start
        self.end: Final = end
        self.branch: Opcode | None = None
        self.predicated = False
        self.ends_path = False  # it ends with `EOT`, or is the end of the text
        self.jip: i64 = UNSEEN
        self.uip: i64 = UNSEEN
        self.callee: i64 = NO_CALL
        self.comes_back = False  # it calls, and the callee can return
        self.returns = False
        self.continued = False  # it ends with a `while` to which some `cont` leads
        self.leaves = False  # it can branch to code that is not in this kernel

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
        self.nodes: Final[i64] = 2 * len(self.blocks)
        self.entries: Final[list[int]] = []  # the blocks at which a thread may start
        # For each node: whether a path from an entry reaches it outside any call, and inside one.
        self.outer: Final = vec[u8]([0] * self.nodes)
        self.inner: Final = vec[u8]([0] * self.nodes)
        # For each block: whether it belongs to a function that only unseen code calls.
        self._is_called_unseen: Final = vec[u8]([0] * len(self.blocks))
        self.thread_edges: list[list[int]] = []  # a cache for `regions.block_edges`
        self._find_returning_calls()
        self._find_entries()

    def reached(self, node: i64) -> bool:
        return self.outer[node] != 0 or self.inner[node] != 0

    def successors(self, node: i64) -> list[int]:
        """The thread's next nodes. The way on after an unpredicated call is not among them."""
        block = self.blocks[block_of_node(node)]
        idle = is_idle(node)
        following = active_node(block.number + 1)
        branch = block.branch
        if branch is None:
            return [] if block.ends_path else [idle_node(block.number + 1) if idle else following]
        target, idle_target = active_node(block.jip), idle_node(block.jip)
        if branch is opcodes.IF:
            return [following, target]
        if branch is opcodes.ELSE:
            return [following, idle_target if idle else target]
        if branch is opcodes.ENDIF or branch is opcodes.JOIN:
            return [following, idle_target] if idle else [following]
        if branch is opcodes.GOTO:
            return _goto_successors(block, idle)
        if branch is opcodes.WHILE:
            nodes: list[int] = [target] if not idle or block.continued else []
            return [*nodes, following] if block.predicated or idle else nodes
        if _jumps_only_when_idle(branch):
            return [following] if block.jip == UNSEEN else [following, idle_target]
        nodes = [following] if block.predicated else []
        return nodes if block.jip == UNSEEN or block.calls() else [*nodes, target]

    def local_successors(self, node: i64) -> list[int]:
        """`successors`, and the way on after a call that returns."""
        nodes = self.successors(node)
        block = self.blocks[block_of_node(node)]
        if block.comes_back and not block.predicated:
            nodes.append(active_node(block.number + 1))
        return nodes

    def channel_successors(self, number: i64) -> list[int]:
        """The next blocks of one channel. As in `successors`, calls are left out."""
        block = self.blocks[number]
        branch = block.branch
        following: list[int] = [number + 1]
        if branch is opcodes.ENDIF or branch is opcodes.JOIN:
            return following
        if branch is opcodes.ELSE:
            return [block.uip]
        is_loop_or_goto = branch is opcodes.GOTO or branch is opcodes.WHILE
        if branch is None or not (is_loop_or_goto or _jumps_only_when_idle(branch)):
            return [block_of_node(node) for node in self.successors(active_node(number))]
        target = block.uip
        if branch is opcodes.GOTO and min(block.jip, block.uip) <= number:
            target = min(block.jip, block.uip)
        elif branch is opcodes.BREAK and self._starts_with_while(target):
            target += 1
        taken: list[int] = [] if target == UNSEEN else [target]
        return taken + following if block.predicated else taken

    def _starts_with_while(self, number: i64) -> bool:
        block = self.blocks[number]
        before = self.instructions[block.start : block.end - 1]
        return block.branch is opcodes.WHILE and all([each.only_waits() for each in before])

    def divergence(self) -> vec[u8]:
        """`CONVERGENT`, `BORDER`, `LATCH` or `DIVERGENT` for each instruction."""
        count = len(self.instructions)
        # Each of these holds +1 where a stretch of such code starts, and -1 where one ends.
        surely = vec[i64]([0] * (count + 2))
        possibly = vec[i64]([0] * (count + 2))
        latches = self._cover_branches(surely, possibly) + self._cover_callees(surely, possibly)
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

    def _cover_branches(self, surely: vec[i64], possibly: vec[i64]) -> list[int]:
        """Mark the code between each diverging branch and its targets. Gives the backward ones."""
        backward: list[int] = []
        for jump in self.jumps:
            branch = jump.opcode
            first, last = min(jump.jip, jump.uip), max(jump.jip, jump.uip)
            if first == UNSEEN or branch not in _DIVERGING:
                continue
            _cover(possibly, min(first, jump.index), max(last, jump.index) + 1)
            if branch is not opcodes.HALT and branch is not opcodes.BRC:
                if first <= jump.index:
                    backward.append(jump.index)
                _cover(surely, first, jump.index)
                _cover(surely, jump.index + 1, last)
        return backward

    def _cover_callees(self, surely: vec[i64], possibly: vec[i64]) -> list[int]:
        """Mark every subroutine. Gives its instructions that are also reached without a call."""
        shared: list[int] = []
        for block in self.blocks:
            active, idle = active_node(block.number), idle_node(block.number)
            if not self.inner[active] and not self.inner[idle]:
                if self._is_called_unseen[block.number]:
                    _cover(possibly, block.start, block.end)
            elif self.outer[active] or self.outer[idle]:
                shared += range(block.start, block.end)
                _cover(possibly, block.start, block.end)
            else:
                _cover(surely, block.start, block.end)
        return shared

    def _find_returning_calls(self) -> None:
        """Sets `comes_back`, by finding the nodes from which some path reaches a `ret`.

        The search goes backward from each `ret`. It passes a call once it has reached both the
        callee's first node and the node after the call.
        """
        calls = [block for block in self.blocks if block.calls()]
        if not calls:
            return
        predecessors: list[list[int]] = [[] for _ in range(self.nodes)]
        for node in range(len(predecessors)):
            for successor in self.successors(node):
                predecessors[successor].append(node)
        waiting_for: dict[int, list[Block]] = {}
        for call in calls:
            call.comes_back = call.callee == UNSEEN
            waiting_for.setdefault(active_node(call.callee), []).append(call)
            waiting_for.setdefault(active_node(call.number + 1), []).append(call)
        stack: list[int] = []
        for block in self.blocks:
            if block.returns:
                stack += [active_node(block.number), idle_node(block.number)]
        returning: set[int] = set()
        while stack:
            node = stack.pop()
            if node in returning:
                continue
            returning.add(node)
            stack += predecessors[node]
            for call in waiting_for.get(node, ()):
                call.comes_back = call.comes_back or active_node(call.callee) in returning
                if call.comes_back and active_node(call.number + 1) in returning:
                    stack += [active_node(call.number), idle_node(call.number)]

    def _find_entries(self) -> None:
        """The first block is an entry, and then each block that no path has reached so far."""
        for block in self.blocks[:-1]:
            if self.reached(active_node(block.number)) or self.reached(idle_node(block.number)):
                continue
            self.entries.append(block.number)
            callees: list[int] = []
            visited = self._walk([active_node(block.number)], self.outer, callees)
            returning = [each for each in visited if each.returns]
            if returning:  # no call in the kernel leads here, so its `ret` goes to unseen code
                for each in returning:
                    each.leaves = True
                for each in visited:
                    self._is_called_unseen[each.number] = 1
            self._walk(callees, self.inner, callees)  # this goes on into their own callees

    def _walk(self, stack: list[int], seen: vec[u8], callees: list[int]) -> list[Block]:
        """Mark in `seen` all that the nodes on `stack` lead to, and add what that calls."""
        visited: list[Block] = []
        while stack:
            node = stack.pop()
            if not seen[node]:
                seen[node] = 1
                block = self.blocks[block_of_node(node)]
                visited.append(block)
                if block.callee >= 0:
                    callees.append(active_node(block.callee))
                stack += self.local_successors(node)
        return visited


def _jumps_only_when_idle(branch: Opcode) -> bool:
    """These switch channels off, and the thread goes on with the next instruction if any is on."""
    return branch in (opcodes.BREAK, opcodes.CONT, opcodes.HALT, opcodes.BRC)


def _cover(steps: vec[i64], start: i64, end: i64) -> None:
    if start < end:
        steps[start] += 1
        steps[end] -= 1


def _goto_successors(block: Block, idle: bool) -> list[int]:
    following = active_node(block.number + 1)
    earlier, later = min(block.jip, block.uip), max(block.jip, block.uip)
    if earlier <= block.number:
        if block.predicated:
            return [following, active_node(earlier), idle_node(later)]
        return [active_node(earlier)]
    # The channels that jump wait at the UIP. So at any other JIP the thread arrives without them.
    target = idle_node(block.jip) if idle or block.jip != block.uip else active_node(block.jip)
    return [following, target] if block.predicated else [target]


def _split(instructions: list[Instruction], jumps: list[Jump], starts: list[int]) -> list[Block]:
    count: i64 = len(instructions)
    # For each instruction, this first says whether it starts a block, and later which it is in.
    numbers = vec[i64]([0] * (count + 1))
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
