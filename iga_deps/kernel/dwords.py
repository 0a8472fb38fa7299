"""The dwords of the GRFs that an operand covers. They are numbered from the start of r0."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, u8

from iga_deps.hardware.messages import decode_message
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import Form
from iga_deps.isa.operands import File, Operand, Register

NO_DWORD: Final = -1
_RETURN_SLOT_DWORDS: Final = 2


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
        return _has_mark(marks, first, last + (2 if operand.type.bits == 64 else 1))

    def may_write(self, instruction: Instruction, marks: vec[u8]) -> bool:
        """A quick test, to spare most instructions a call of `written`."""
        form = instruction.operation.form
        if form is not Form.BRANCH and form is not Form.SEND:
            return self.may_touch(instruction, instruction.dst, marks)
        first = self.of_branch(instruction.dst)
        return first != NO_DWORD and _has_mark(marks, first, first + self._result_size(instruction))

    def _result_size(self, instruction: Instruction) -> i64:
        """How many dwords a call or a send writes."""
        if instruction.operation.form is Form.BRANCH:
            return _RETURN_SLOT_DWORDS
        return decode_message(instruction, self.target).dst.least * self.per_grf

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
            end = first + self._result_size(instruction)
            return [dword for dword in among if first <= dword < end]
        starts = {int(self.of_channel(instruction, dst, n)) for n in range(instruction.size)}
        is_wide = dst.type.bits == 64
        return [dword for dword in among if dword in starts or (is_wide and dword - 1 in starts)]


def _has_mark(marks: vec[u8], start: i64, end: i64) -> bool:
    for dword in range(start, min(end, len(marks))):
        if marks[dword]:
            return True
    return False
