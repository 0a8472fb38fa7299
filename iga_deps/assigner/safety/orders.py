"""Rule O3: a send that the input has retired before a barrier signal is retired in the output.

This runs last and only adds, so that a second run finds nothing missing. It follows each send
as a triple: its token in the output, its token in the input, and its lanes.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.slots import Slot
from iga_deps.deps.ops import BARRIER, SEND, lanes_of, surely_runs
from iga_deps.deps.worklist import Worklist
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import ALL, DST, INC, SET, Swsb

_RETIRED: Final = 32  # as the input's token


def keep_orders(program: Program, slots: list[Slot]) -> None:
    if not any([each.kind & BARRIER for each in program.unusual]):
        return
    added = _Search(program, slots, {}, False).run()
    if not added:
        return
    # One addition can make another idle. A second run would not repeat that one, so drop it.
    for index, tokens in _Search(program, slots, added, True).run().items():
        slot = slots[index]
        while slot.requirement.continues_chain:
            slot = slots[slot.index - 1]
        slot.sync_dst |= tokens
        slot.sync_src &= ~slot.sync_dst
        if slot.requirement.has_drain:
            slot.sync_pipe, slot.sync_distance = ALL, 1


def _awaited(instruction: Instruction, swsb: Swsb) -> i64:
    tokens = instruction.listed_tokens() if instruction.operation.function == "allwr" else 0
    return tokens | 1 << swsb.token if swsb.use == DST else tokens


@final
class _Search:
    """Finds the waits to add or, when `pruning`, those of `added` that retire something."""

    def __init__(
        self, program: Program, slots: list[Slot], added: dict[int, int], pruning: bool
    ) -> None:
        self.program: Final = program
        self.added: Final = added
        self.slots: Final = slots
        self.pruning: Final = pruning
        self.useful: Final[dict[int, int]] = {}
        self.sends: set[int] = set()
        self.outputs: i64 = 0  # the tokens of `sends`, to skip waits that concern none
        self.inputs: i64 = 0

    def run(self) -> dict[int, int]:
        regions, slots = self.program.regions, self.slots
        tops: list[set[int]] = [set() for _ in regions]
        work = Worklist(len(regions))
        number = work.pop()
        while number >= 0:
            self._set(set(tops[number]))
            index = regions[number].start
            for edge in regions[number].exits:
                while index < edge.end:
                    self._step(slots[index])
                    index += 1
                if not self.sends <= tops[edge.target]:
                    tops[edge.target] |= self.sends
                    work.push(edge.target)
            for slot in slots[index : regions[number].end]:
                self._step(slot)
            number = work.pop()
        return self.useful

    def _set(self, sends: set[int]) -> None:
        self.sends = sends
        self.outputs = self.inputs = 0
        for send in sends:
            packed: i64 = send
            self.outputs |= 1 << (packed & 31)
            self.inputs |= 1 << (packed >> 5 & 63)

    def _step(self, slot: Slot) -> None:
        if self.sends:
            if not self.pruning:
                self._input_waits(slot)
            self._output_waits(slot)
            if slot.requirement.kind & BARRIER:
                self._signal(slot)
        written = slot.requirement.op.instruction.swsb
        if slot.requirement.kind & SEND and slot.owns_token():
            tracked = self.pruning or written.use == SET or written.use == INC
            if tracked:
                token: i64 = _RETIRED if self.pruning else written.token
                self.sends.add(slot.requirement.op.lanes() << 11 | token << 5 | slot.token)
                self.outputs |= 1 << slot.token
                self.inputs |= 1 << token

    def _input_waits(self, slot: Slot) -> None:
        """The syncs that were removed before `slot`, then its own annotation."""
        kernel = self.program.kernel
        first = self.slots[slot.index - 1].requirement.place + 1 if slot.index else 0
        for place in range(first, min(slot.requirement.place + 1, len(kernel.instructions))):
            instruction = kernel.instructions[place]
            swsb = kernel.target.meaning(instruction, instruction.swsb)
            self._retire_input(_awaited(instruction, swsb), -1)
            if swsb.use == SET and (
                slot.requirement.pipe == TOKEN or instruction.operation.form is Form.SYNC
            ):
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

    def _output_waits(self, slot: Slot) -> None:
        tokens = slot.sync_dst | _awaited(slot.requirement.op.instruction, slot.requirement.fixed)
        for inserted in slot.prefix:
            tokens |= _awaited(inserted, inserted.swsb)
        self._retire_output(tokens | 1 << slot.token if slot.use == DST else tokens, -1)
        if slot.use == SET and (
            slot.owns_token() or slot.requirement.op.instruction.operation.form is Form.SYNC
        ):
            self._retire_output(1 << slot.token, slot.requirement.op.lanes())

    def _retire_output(self, tokens: i64, lanes: i64) -> None:
        if tokens & self.outputs:
            self._set({s for s in self.sends if not _hit(s, s & 31, tokens, lanes)})

    def _signal(self, slot: Slot) -> None:
        tokens = self.added.get(slot.index, 0)
        if not self.pruning:
            for send in self.sends:
                tokens |= 1 << (send & 31) if send >> 5 & 63 == _RETIRED else 0
            self.added[slot.index] = tokens
        if tokens & self.outputs:
            self.useful[slot.index] = self.useful.get(slot.index, 0) | tokens & int(self.outputs)
            self._retire_output(tokens, -1)


def _hit(send: i64, token: i64, tokens: i64, lanes: i64) -> bool:
    """`lanes` are those of an instruction that sets the token, or -1 for a plain wait."""
    return tokens >> token & 1 != 0 and (lanes < 0 or surely_runs(lanes, send >> 11))
