"""Parses one instruction."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.errors import OperandError
from iga_deps.hardware.checks import check_instruction
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import NO_OPTIONS, UNGUARDED, Condition, Instruction
from iga_deps.isa.opcodes import (
    BRC,
    BRD,
    CALL,
    CALLA,
    INLINE,
    JMPI,
    MOVI,
    RET,
    Form,
    Operation,
    Spelling,
)
from iga_deps.isa.operands import OMITTED, Immediate, Indirect, Label, Operand, Register
from iga_deps.isa.types import UNTYPED
from iga_deps.text.expressions import Evaluator
from iga_deps.text.mnemonics import parse_operation
from iga_deps.text.modifiers import parse_channels, parse_condition, parse_guard, parse_options
from iga_deps.text.operands import (
    parse_address,
    parse_bare_operand,
    parse_operand,
    parse_sync_operand,
    parse_target,
)
from iga_deps.text.scanner import OPEN, OPEN_BRACE, Scanner
from iga_deps.text.words import WordCache

_OPERATIONS: Final = WordCache(11)
_INLINE: Final = Operation(INLINE, INLINE.name)
_MOST_OPERANDS: Final = 8


def known_operation(scanner: Scanner) -> Operation | None:
    """The word at the cursor, if it has been seen as a mnemonic before. Takes it."""
    known = _OPERATIONS.take(scanner)
    return known if isinstance(known, Operation) else None


@final
class StatementParser:
    def __init__(self, scanner: Scanner) -> None:
        self.scanner: Final = scanner
        self.default_size: i64 = 0  # the legacy `.default_*` directives
        self.default_type = UNTYPED
        # Where each operand of the last statement starts, in the order of the text.
        self.starts = vec[i64]([0] * _MOST_OPERANDS)
        self.count: i64 = 0

    def parse(self, start: i64, operation: Operation | None) -> Instruction:
        """The statement at `start`. `operation` is its mnemonic if that is already taken."""
        scanner = self.scanner
        guard = UNGUARDED
        if operation is None:
            if scanner.peek() == OPEN:
                guard = parse_guard(scanner)
            operation = self._operation()
        size, offset = self._channels(operation)
        form = operation.form
        self.count = 0
        condition: Condition | None = None
        dst: Operand | None = None
        sources: tuple[Operand, ...] = ()
        if form is Form.ALU or form is Form.MATH or form is Form.DPAS:
            condition = parse_condition(scanner)
            dst = self._typed()
            sources = self._typed_sources(operation)
        elif form is Form.SEND:
            dst = None if operation.spelling is Spelling.STORE else self._bare()
            sources = self._send_sources(operation)
        elif form is Form.BRANCH:
            dst = self._bare() if operation.opcode is CALL or operation.opcode is CALLA else None
            sources = self._branch_sources(operation)
        elif form is Form.SYNC:
            self._mark()
            sources = (parse_sync_operand(scanner),)
        body_end = end = scanner.position
        options = NO_OPTIONS
        if scanner.peek() == OPEN_BRACE:
            options = parse_options(scanner)
            end = scanner.position
        instruction = Instruction(operation, guard, size, offset, condition, dst, sources, options)
        return self._finished(instruction, start, body_end, end)

    def parse_inline(self, start: i64) -> Instruction:
        """The four words of an `.inline_inst`."""
        scanner = self.scanner
        words = tuple([Immediate(Evaluator(scanner).integer(False)) for _ in range(4)])
        instruction = Instruction(_INLINE, UNGUARDED, 1, 0, None, None, words, NO_OPTIONS)
        return self._finished(instruction, start, scanner.position, scanner.position)

    def check(self, instruction: Instruction, target: Target) -> None:
        """Check the statement just parsed, and point at the part that is wrong."""
        try:
            check_instruction(instruction, target)
        except OperandError as error:
            position = instruction.start
            written = [each for each in (instruction.dst, *instruction.sources) if each is not None]
            if error.operand is instruction.options:
                position = self.scanner.data.find(b"{", instruction.body_end)
            elif error.operand in written:
                position = self.starts[written.index(error.operand)]
            raise self.scanner.error(error.message, position) from None

    def _finished(
        self, instruction: Instruction, start: i64, body_end: i64, end: i64
    ) -> Instruction:
        if not self.scanner.at_statement_end():
            raise self.scanner.unexpected(f"the end of the `{instruction.operation}` statement")
        instruction.start = start
        instruction.body_end = body_end
        instruction.end = end
        return instruction

    def _operation(self) -> Operation:
        scanner = self.scanner
        scanner.peek()
        operation = known_operation(scanner)
        if operation is None:
            start = scanner.position
            operation = parse_operation(scanner)
            _OPERATIONS.put(scanner, start, operation)
        return operation

    def _channels(self, operation: Operation) -> tuple[i64, i64]:
        scanner = self.scanner
        if not operation.has_size and operation.opcode is not JMPI:
            return 1, 0
        size, offset = parse_channels(scanner)
        if size != OMITTED:
            return size, offset
        if operation.opcode is JMPI:
            return 1, 0
        if not self.default_size:
            raise scanner.unexpected("an execution size, such as (16|M0)")
        return self.default_size, 0

    def _mark(self) -> None:
        self.scanner.peek()
        self.starts[self.count] = self.scanner.position
        self.count += 1

    def _has_more(self) -> bool:
        scanner = self.scanner
        start = scanner.position
        more = not scanner.at_statement_end() and scanner.current() != OPEN_BRACE
        scanner.position = start
        return more

    def _typed(self) -> Operand:
        self._mark()
        operand = parse_operand(self.scanner)
        type = self.default_type
        if operand.type is not UNTYPED or type is UNTYPED:
            return operand
        if isinstance(operand, Register):
            return operand.replace(type, operand.region, operand.modifier)
        if isinstance(operand, Indirect):
            return Indirect(operand.pointer, operand.offset, type, operand.region, operand.modifier)
        assert isinstance(operand, Immediate)
        return Immediate(operand.value, type, operand.text)

    def _typed_sources(self, operation: Operation) -> tuple[Operand, ...]:
        count = operation.sources
        first = self._typed()
        if count == 1 or (operation.opcode is MOVI and not self._has_more()):
            return (first,)
        second = self._typed()
        if count == 2:
            return first, second
        third = self._typed()
        if count == 3:
            return first, second, third
        return first, second, third, self._typed(), self._typed()

    def _bare(self) -> Operand:
        self._mark()
        return parse_bare_operand(self.scanner)

    def _send_sources(self, operation: Operation) -> tuple[Operand, ...]:
        if operation.transfer is not None:
            self._mark()
            address = parse_address(self.scanner)
            if operation.spelling is Spelling.LOAD:
                return (address,)
            return (
                (address, self._bare())
                if operation.transfer.operands or self._has_more()
                else (address,)
            )
        sources = [self._bare()]
        if not isinstance(sources[0], Indirect):  # a gather has no src1
            sources.append(self._bare())
        sources.append(self._bare())
        if operation.spelling is Spelling.DESCRIPTORS:
            sources.append(self._bare())
        else:
            while isinstance(sources[-1], Register) and len(sources) < 5:
                sources.append(self._bare())
        return tuple(sources)

    def _branch_sources(self, operation: Operation) -> tuple[Operand, ...]:
        opcode = operation.opcode
        if opcode is RET:
            return (self._bare(),)
        self._mark()
        may_be_register = opcode in (JMPI, BRD, BRC, CALL, CALLA)
        first = parse_target(self.scanner, may_be_register)
        named = isinstance(first, (Label, Immediate))
        if operation.sources == 1 or not (named or self._has_more()):
            return (first,)
        self._mark()
        return first, parse_target(self.scanner, may_be_register)
