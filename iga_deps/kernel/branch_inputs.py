"""The dwords of the GRFs that an operand covers, and those from which branches get their targets.

A dword is known by its number, counted from the start of r0.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, u8

from iga_deps.hardware.messages import decode_message
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import MAD, MOV, MUL, SHL, Form
from iga_deps.isa.operands import File, Immediate, Label, Operand, Register

NO_DWORD: Final = -1
TABLE_ROW_BYTES: Final = 16
_RETURN_SLOT_DWORDS: Final = 2
_MOST_PASSES: Final = 16


@final
class Dwords:
    def __init__(self, target: Target) -> None:
        self.target: Final = target
        self.per_grf: Final = target.grf_bytes // 4

    def of_branch(self, operand: Operand | None) -> i64:
        """The target or the return slot of a branch, whose subregister always counts dwords."""
        if not isinstance(operand, Register) or operand.file is not File.GRF:
            return NO_DWORD
        return operand.number * self.per_grf + max(operand.sub, 0)

    def of_channel(self, instruction: Instruction, operand: Operand | None, channel: i64) -> i64:
        """The dword in which one channel's element of an operand starts."""
        if not isinstance(operand, Register) or operand.file is not File.GRF:
            return NO_DWORD
        region = operand.layout(instruction.size, operand is instruction.dst)
        bit = operand.first_bit + region.element(channel) * operand.type.bits
        return operand.number * self.per_grf + bit // 32

    def may_touch(self, instruction: Instruction, operand: Operand | None, marks: vec[u8]) -> bool:
        """Whether a marked dword lies between the first and the last element of an operand."""
        first = self.of_channel(instruction, operand, 0)
        if operand is None or first == NO_DWORD:
            return False
        last = self.of_channel(instruction, operand, instruction.size - 1)
        for dword in range(first, last + (2 if operand.type.bits == 64 else 1)):
            if marks[dword]:
                return True
        return False

    def marks(self, dwords: set[int]) -> vec[u8]:
        """A flag for each dword, set for these. It is much faster to search than the set."""
        marks = vec[u8]([0] * (self.target.grfs * self.per_grf))
        for dword in dwords:
            marks[dword] = 1
        return marks

    def written(self, instruction: Instruction, among: list[int]) -> list[int]:
        """Those of some dwords that an instruction writes if all its channels are on."""
        dst, form = instruction.dst, instruction.operation.form
        first = self.of_branch(dst)
        if dst is None or first == NO_DWORD:
            return []
        if form is Form.BRANCH or form is Form.SEND:
            size: i64 = _RETURN_SLOT_DWORDS
            if form is Form.SEND:
                size = decode_message(instruction, self.target).dst.least * self.per_grf
            return [dword for dword in among if first <= dword < first + size]
        starts = {int(self.of_channel(instruction, dst, n)) for n in range(instruction.size)}
        is_wide = dst.type.bits == 64
        return [dword for dword in among if dword in starts or (is_wide and dword - 1 in starts)]


def counts_rows(instruction: Instruction) -> bool:
    """Whether it multiplies by the size of a row in a table of jumps."""
    opcode, last = instruction.operation.opcode, instruction.sources[-1]
    factor = last.element(0) if isinstance(last, Immediate) else None
    if opcode is SHL and factor is not None:
        return (1 << (factor % 32)) == TABLE_ROW_BYTES
    return (opcode is MUL or opcode is MAD) and factor == TABLE_ROW_BYTES


@final
class BranchInputs:
    """Finds the dwords from which a constant may get into the target of a branch.

    It may give too many. It gives none if no constant is involved at all, as with most subroutines.
    """

    def __init__(self, instructions: list[Instruction], target: Target, entered: set[int]) -> None:
        """`entered` are the places at which a basic block starts."""
        self._instructions: Final = instructions
        self._dwords: Final = Dwords(target)
        self._entered: Final = entered
        self._has_constant = False

    def watched(self, branches: list[int]) -> set[int]:
        found: set[int] = set()
        from_afar: set[int] = set()
        for index in branches:
            from_afar |= self._trace_in_block(index, found)
        if from_afar:
            found |= self._trace_anywhere(from_afar)
        return found if self._has_constant else set()

    def _trace_in_block(self, index: i64, found: set[int]) -> set[int]:
        """Adds to `found` what is made in the branch's block. Gives what comes from outside it."""
        branch, dwords = self._instructions[index], self._dwords
        wanted = {int(dwords.of_branch(branch.sources[0]))} - {NO_DWORD}
        if branch.operation.form is not Form.BRANCH:  # it writes `ip`
            wanted = self._inputs(branch, 0)
        while wanted and index not in self._entered:
            index -= 1
            writer = self._instructions[index]
            dword = dwords.of_channel(writer, writer.dst, 0)
            is_plain = writer.size == 1 and writer.guard.flag is None
            if is_plain and writer.operation.form is Form.ALU and dword in wanted:
                found.add(dword)
                wanted = (wanted - {dword}) | self._inputs(writer, 0)
            elif dwords.written(writer, list(wanted)):
                break
        return wanted

    def _trace_anywhere(self, wanted: set[int]) -> set[int]:
        """Adds the inputs of every instruction that writes one of the dwords, until none is new."""
        marks = self._dwords.marks(wanted)
        for _ in range(_MOST_PASSES):
            count = len(wanted)
            for index in range(i64(len(self._instructions)) - 1, -1, -1):
                writer = self._instructions[index]
                is_alu = writer.operation.form is Form.ALU
                if is_alu and self._dwords.may_touch(writer, writer.dst, marks):
                    for dword in self._inputs_of_wanted(writer, wanted):
                        wanted.add(dword)
                        marks[dword] = 1
            if len(wanted) == count:
                return wanted
        self._has_constant = True
        return set(range(len(marks)))

    def _inputs_of_wanted(self, writer: Instruction, wanted: set[int]) -> set[int]:
        inputs: set[int] = set()
        for channel in range(writer.size):
            if self._dwords.of_channel(writer, writer.dst, channel) in wanted:
                inputs |= self._inputs(writer, channel)
        return inputs

    def _inputs(self, writer: Instruction, channel: i64) -> set[int]:
        """The dwords whose counts of bytes one channel would pass on."""
        if any([isinstance(source, (Immediate, Label)) for source in writer.sources]):
            self._has_constant = True
        is_data = writer.size > 1 and writer.operation.opcode is not MOV
        if is_data or counts_rows(writer):
            return set()
        read = {int(self._dwords.of_channel(writer, source, channel)) for source in writer.sources}
        return read - {NO_DWORD}
