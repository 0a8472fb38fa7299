"""Parses one instruction."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.errors import IgaDepsError, OperandError
from iga_deps.hardware.checks import check_instruction
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import NO_OPTIONS, UNGUARDED, Instruction
from iga_deps.isa.opcodes import JMPI, Operation
from iga_deps.isa.operands import OMITTED, Immediate, Indirect, Operand, Register
from iga_deps.isa.types import UNTYPED
from iga_deps.text.expressions import Evaluator
from iga_deps.text.grammar import (
    ADDRESS,
    INLINE_OPERATION,
    MOST_SOURCES,
    NONE,
    TARGET,
    TARGET_OR_REGISTER,
    TOKENS,
    TYPED,
    TYPED_OR_LABEL,
    WORD,
    Signature,
    finished_sources,
    signature_of,
)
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
        self.starts = vec[i64]([0] * (1 + MOST_SOURCES))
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
        signature = signature_of(operation)
        self.count = 0
        condition = parse_condition(scanner) if signature.destination == TYPED else None
        dst = None if signature.destination == NONE else self._operand(signature.destination, True)
        sources = self._sources(operation, signature)
        if signature.destination != TYPED:
            try:
                sources = finished_sources(operation, sources)
            except OperandError as error:
                raise self._located(error, dst, sources, start) from None
        body_end = end = scanner.position
        options = NO_OPTIONS
        if scanner.peek() == OPEN_BRACE:
            options = parse_options(scanner)
            end = scanner.position
        self._expect_end(operation)
        return Instruction(
            operation,
            guard,
            size,
            offset,
            condition,
            dst,
            sources,
            options,
            start=start,
            body_end=body_end,
            end=end,
        )

    def parse_inline(self, start: i64) -> Instruction:
        """The four words of an `.inline_inst`."""
        self.count = 0
        words = self._sources(INLINE_OPERATION, signature_of(INLINE_OPERATION))
        end = self.scanner.position
        self._expect_end(INLINE_OPERATION)
        instruction = Instruction(INLINE_OPERATION, UNGUARDED, 1, 0, None, None, words, NO_OPTIONS)
        return instruction.replace(start=start, body_end=end, end=end)

    def check(self, instruction: Instruction, target: Target) -> None:
        """Check the statement just parsed, and point at the part that is wrong."""
        try:
            check_instruction(instruction, target)
        except OperandError as error:
            position = instruction.start
            if error.operand is instruction.options:
                position = self.scanner.data.find(b"{", instruction.body_end)
            raise self._located(error, instruction.dst, instruction.sources, position) from None

    def _located(
        self, error: OperandError, dst: Operand | None, sources: tuple[Operand, ...], otherwise: i64
    ) -> IgaDepsError:
        """The error, pointing at its operand, or else at the offset `otherwise`."""
        written = [each for each in (dst, *sources) if each is not None]
        if error.operand in written:
            return self.scanner.error(error.message, self.starts[written.index(error.operand)])
        return self.scanner.error(error.message, otherwise)

    def _expect_end(self, operation: Operation) -> None:
        if not self.scanner.at_statement_end():
            raise self.scanner.unexpected(f"the end of the `{operation}` statement")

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
        size, offset = parse_channels(scanner)
        if operation.has_size or operation.opcode is JMPI:
            if size != OMITTED:
                return size, offset
        if not operation.has_size:  # on `sync` and `nop` a size has no effect
            return 1, 0
        if not self.default_size:
            raise scanner.unexpected("an execution size, such as (16|M0)")
        return self.default_size, 0

    def _sources(self, operation: Operation, signature: Signature) -> tuple[Operand, ...]:
        """Up to three sources are read without a loop, since making a list would be slower."""
        if signature.most == 0:
            return ()
        first = self._operand(signature.sources[0], signature.least == 1)
        if signature.destination != TYPED:
            signature = signature_of(operation, first)
        if self._ends(signature, 1):
            return (first,)
        second = self._operand(signature.sources[1], True)
        if self._ends(signature, 2):
            return first, second
        third = self._operand(signature.sources[2], True)
        if self._ends(signature, 3):
            return first, second, third
        sources = [first, second, third]
        while not self._ends(signature, len(sources)):
            sources.append(self._operand(signature.sources[len(sources)], True))
        return tuple(sources)

    def _ends(self, signature: Signature, count: i64) -> bool:
        """Whether no source follows the first `count`."""
        if count == signature.most or count < signature.least:
            return count == signature.most
        return self.scanner.at_operands_end()

    def _operand(self, kind: i64, may_be_last: bool) -> Operand:
        scanner = self.scanner
        scanner.peek()
        self.starts[self.count] = scanner.position
        self.count += 1
        if kind == TYPED or kind == TYPED_OR_LABEL:
            operand = parse_operand(scanner, kind == TYPED_OR_LABEL)
            return operand if self.default_type is UNTYPED else self._with_default_type(operand)
        if kind == ADDRESS:
            return parse_address(scanner)
        if kind == TARGET or kind == TARGET_OR_REGISTER:
            return parse_target(scanner, kind == TARGET_OR_REGISTER, may_be_last)
        if kind == TOKENS:
            return parse_sync_operand(scanner)
        if kind == WORD:
            return Immediate(Evaluator(scanner).integer(False))
        return parse_bare_operand(scanner)

    def _with_default_type(self, operand: Operand) -> Operand:
        type = self.default_type
        if operand.type is not UNTYPED:
            return operand
        if isinstance(operand, Register):
            return operand.replace(type, operand.region, operand.modifier)
        if isinstance(operand, Indirect):
            return Indirect(operand.pointer, operand.offset, type, operand.region, operand.modifier)
        assert isinstance(operand, Immediate)
        return Immediate(operand.value, type, operand.text)
