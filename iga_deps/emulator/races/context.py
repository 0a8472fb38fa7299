"""The rules that depend on an instruction's neighbours in the text: `{Atomic}` blocks, mostly."""

from typing import NamedTuple

from iga_deps.hardware.systolic import is_dummy_dpas
from iga_deps.isa.instruction import ATOMIC, Instruction
from iga_deps.isa.opcodes import MOV, Form
from iga_deps.isa.operands import File, Immediate, Register
from iga_deps.isa.swsb import INC, SET
from iga_deps.kernel.kernel import Kernel


class Lanes(NamedTuple):
    """What decides which channels of an instruction are enabled."""

    no_mask: bool
    predicate: int
    size: int
    offset: int

    def surely_run_with(self, earlier: "Lanes") -> bool:
        if not self.predicate and self.no_mask:
            return True
        is_alike = (self.size, self.offset) == (earlier.size, earlier.offset)
        has_no_other_predicate = self.predicate in (0, earlier.predicate)
        return is_alike and has_no_other_predicate and self.no_mask >= earlier.no_mask


def lanes_of(instruction: Instruction) -> Lanes:
    guard = instruction.guard
    return Lanes(guard.no_mask, guard.predicate, instruction.size, instruction.offset)


class Context(NamedTuple):
    chain: int = -1  # the last instruction of its macro or its write-combining block
    has_lender: bool = False  # a later `dpas` sets the token that it lacks (M1, T5)
    is_dummy: bool = False  # M4
    outlasts_pipes: bool = False  # D6
    discards: bool = False  # it reads nothing that an in-order instruction writes (D5)
    discards_results: bool = False  # and no token's result either


PLAIN = Context()


def _sets_token(instruction: Instruction) -> bool:
    return instruction.swsb.use in (SET, INC)


def _is_null_move(instruction: Instruction) -> bool:
    """`(W) mov (1) null ...`, without a predicate or a condition."""
    dst = instruction.dst
    return (
        instruction.operation.opcode is MOV
        and isinstance(dst, Register)
        and dst.file is File.NULL
        and instruction.condition is None
        and lanes_of(instruction)[:3] == (True, 0, 1)
    )


class Contexts:
    """Those of one kernel. `starts` are the places at which its basic blocks begin."""

    def __init__(self, kernel: Kernel, starts: set[int]) -> None:
        self._instructions = kernel.instructions
        self._target = kernel.target
        self._starts = starts

    def of(self, index: int) -> Context:
        instruction = self._instructions[index]
        if instruction.operation.form is Form.DPAS:
            return self._of_dpas(index)
        if self._target.null_mov_discards and _is_null_move(instruction):
            return Context(discards=True, discards_results=self._follows_constant_move(index))
        earlier = self._neighbour(index, -1)
        if instruction.has(ATOMIC) or (
            earlier is not None and self._instructions[earlier].has(ATOMIC)
        ):
            return Context(chain=self._chain_end(index))
        return PLAIN

    def _neighbour(self, index: int, direction: int) -> int | None:
        """The next instruction of the basic block in a direction, leaving out each `sync`."""
        while max(index, index + direction) not in self._starts:
            index += direction
            if self._instructions[index].operation.form is not Form.SYNC:
                return index
        return None

    def _chain_end(self, index: int) -> int:
        instructions = self._instructions
        while instructions[index].has(ATOMIC) and not _sets_token(instructions[index]):
            following = self._neighbour(index, 1)
            if following is None:
                break
            index = following
        return index

    def _follows_constant_move(self, index: int) -> bool:
        while index > 0 and _is_null_move(self._instructions[index - 1]):
            index -= 1
            if isinstance(self._instructions[index].sources[0], Immediate):
                return True
        return False

    def _of_dpas(self, index: int) -> Context:
        instructions, following = self._instructions, self._neighbour(index, 1)
        is_dummy = (
            self._target.dummy_dpas
            and instructions[index].has(ATOMIC)
            and following is not None
            and is_dummy_dpas(instructions[index], instructions[following])
        )
        end = self._chain_end(index)
        has_lender = end != index or self._has_lender(index)
        return Context(end, has_lender, is_dummy, self._outlasts_pipes(index))

    def _has_lender(self, index: int) -> bool:
        borrower = self._instructions[index]
        later = self._neighbour(index, 1)
        while later is not None and not borrower.has(ATOMIC):
            lender = self._instructions[later]
            if lender.operation.form is Form.DPAS and _sets_token(lender):
                return lanes_of(lender).surely_run_with(lanes_of(borrower))
            later = self._neighbour(later, 1)
        return False

    def _outlasts_pipes(self, index: int) -> bool:
        repeats, earlier = 0, self._neighbour(index, -1)
        while earlier is not None and self._instructions[earlier].operation.form is Form.DPAS:
            repeats += self._instructions[earlier].operation.repeat
            if repeats >= self._target.dpas_window:
                return True
            earlier = self._neighbour(earlier, -1)
        return False
