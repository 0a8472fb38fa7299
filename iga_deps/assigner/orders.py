"""Rule O3: a send that the input has retired before a barrier signal is retired in the output.

This runs last and only adds, so that a second run finds nothing missing. It follows each send
as a triple: its token in the output, its token in the input, and its lanes.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.assigner.nodes import Node
from iga_deps.assigner.program import Program
from iga_deps.deps.ops import BARRIER, SEND, lanes_of, surely_runs
from iga_deps.deps.worklist import Worklist
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import ALL, DST, INC, SET, Swsb

_RETIRED: Final = 32  # as the input's token


def keep_orders(program: Program) -> None:
    if not any([node.kind & BARRIER for node in program.unusual]):
        return
    added = _Search(program, {}, False).run()
    if not added:
        return
    # One addition can make another idle. A second run would not repeat that one, so drop it.
    for index, tokens in _Search(program, added, True).run().items():
        node = program.nodes[index]
        while node.follows:
            node = program.nodes[node.index - 1]
        node.sync_dst |= tokens
        node.sync_src &= ~node.sync_dst
        if node.forced:
            node.sync_pipe, node.sync_distance = ALL, 1


def _awaited(instruction: Instruction, swsb: Swsb) -> i64:
    tokens = instruction.listed_tokens() if instruction.operation.function == "allwr" else 0
    return tokens | 1 << swsb.token if swsb.use == DST else tokens


@final
class _Search:
    """Finds the waits to add or, when `pruning`, those of `added` that retire something."""

    def __init__(self, program: Program, added: dict[int, int], pruning: bool) -> None:
        self.program: Final = program
        self.added: Final = added
        self.pruning: Final = pruning
        self.useful: Final[dict[int, int]] = {}
        self.sends: set[int] = set()
        self.outputs: i64 = 0  # the tokens of `sends`, to skip waits that concern none
        self.inputs: i64 = 0

    def run(self) -> dict[int, int]:
        regions, nodes = self.program.regions, self.program.nodes
        tops: list[set[int]] = [set() for _ in regions]
        work = Worklist(len(regions))
        number = work.pop()
        while number >= 0:
            self._set(set(tops[number]))
            index = regions[number].start
            for edge in regions[number].exits:
                while index < edge.end:
                    self._step(nodes[index])
                    index += 1
                if not self.sends <= tops[edge.target]:
                    tops[edge.target] |= self.sends
                    work.push(edge.target)
            for node in nodes[index : regions[number].end]:
                self._step(node)
            number = work.pop()
        return self.useful

    def _set(self, sends: set[int]) -> None:
        self.sends = sends
        self.outputs = self.inputs = 0
        for send in sends:
            packed: i64 = send
            self.outputs |= 1 << (packed & 31)
            self.inputs |= 1 << (packed >> 5 & 63)

    def _step(self, node: Node) -> None:
        if self.sends:
            if not self.pruning:
                self._input_waits(node)
            self._output_waits(node)
            if node.kind & BARRIER:
                self._signal(node)
        written = node.op.instruction.swsb
        if node.kind & SEND and node.takes_token:
            tracked = self.pruning or written.use == SET or written.use == INC
            if tracked:
                token: i64 = _RETIRED if self.pruning else written.token
                self.sends.add(node.op.lanes() << 11 | token << 5 | node.token)
                self.outputs |= 1 << node.token
                self.inputs |= 1 << token

    def _input_waits(self, node: Node) -> None:
        """The syncs that were removed before `node`, then its own annotation."""
        kernel = self.program.kernel
        first = self.program.nodes[node.index - 1].place + 1 if node.index else 0
        for place in range(first, min(node.place + 1, len(kernel.instructions))):
            instruction = kernel.instructions[place]
            swsb = kernel.target.meaning(instruction, instruction.swsb)
            self._retire_input(_awaited(instruction, swsb), -1)
            if swsb.use == SET and (node.pipe == TOKEN or instruction.operation.form is Form.SYNC):
                self._retire_input(1 << swsb.token, lanes_of(instruction))

    def _retire_input(self, tokens: i64, lanes: i64) -> None:
        if tokens & self.inputs:
            retired = _RETIRED << 5
            self._set(
                {
                    s & ~(63 << 5) | retired if _hit(s, s >> 5 & 63, tokens, lanes) else s
                    for s in self.sends
                }
            )

    def _output_waits(self, node: Node) -> None:
        tokens = node.sync_dst | _awaited(node.op.instruction, node.fixed)
        for inserted in node.prefix:
            tokens |= _awaited(inserted, inserted.swsb)
        self._retire_output(tokens | 1 << node.token if node.use == DST else tokens, -1)
        if node.use == SET and (
            node.takes_token or node.op.instruction.operation.form is Form.SYNC
        ):
            self._retire_output(1 << node.token, node.op.lanes())

    def _retire_output(self, tokens: i64, lanes: i64) -> None:
        if tokens & self.outputs:
            self._set({s for s in self.sends if not _hit(s, s & 31, tokens, lanes)})

    def _signal(self, node: Node) -> None:
        tokens = self.added.get(node.index, 0)
        if not self.pruning:
            for send in self.sends:
                tokens |= 1 << (send & 31) if send >> 5 & 63 == _RETIRED else 0
            self.added[node.index] = tokens
        if tokens & self.outputs:
            self.useful[node.index] = self.useful.get(node.index, 0) | tokens & int(self.outputs)
            self._retire_output(tokens, -1)


def _hit(send: i64, token: i64, tokens: i64, lanes: i64) -> bool:
    """`lanes` are those of an instruction that sets the token, or -1 for a plain wait."""
    return tokens >> token & 1 != 0 and (lanes < 0 or surely_runs(lanes, send >> 11))
