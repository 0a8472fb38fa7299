"""Recognises a statement whose *body*, all of it before the braces, has been parsed before."""

from typing import Final, final

from librt.strings import read_i64_le
from mypy_extensions import i64

from iga_deps.isa.instruction import NO_OPTIONS, Instruction
from iga_deps.kernel.chunks import CHUNK_BYTES, filled_with, first_bytes, first_of_three
from iga_deps.kernel.repeats import Repeats, mixed
from iga_deps.text.modifiers import parse_options
from iga_deps.text.scanner import NEWLINE, OPEN_BRACE, SLASH, SPACE, Scanner

_HASHED_BYTES: Final = 160  # a line may hold thousands of statements, so a hash has to stop early
_USUAL_LINE_BYTES: Final = 128


@final
class RepeatedStatements:
    """`instructions` is the list that the parser fills."""

    def __init__(self, scanner: Scanner, instructions: list[Instruction]) -> None:
        self.scanner: Final = scanner
        self.instructions: Final = instructions
        self.repeats: Final = Repeats(len(scanner.data) // _USUAL_LINE_BYTES)
        self.oldest: i64 = 0  # the instructions before this one do not count

    def forget(self) -> None:
        """The same text may mean something else from here on."""
        self.oldest = len(self.instructions)

    def take(self) -> Instruction | None:
        """The statement at the cursor if it is a repeat. Otherwise the cursor stays."""
        scanner = self.scanner
        start, count = scanner.position, i64(len(self.instructions))
        if start + _HASHED_BYTES > len(scanner.data):
            return None
        index = self.repeats.earlier(_hash_of_body(scanner.data, start), count)
        if not self.oldest <= index < count:
            return None
        instruction = self._repeat_of(self.instructions[index], start)
        if instruction is None:
            scanner.position = start
        return instruction

    def _repeat_of(self, earlier: Instruction, start: i64) -> Instruction | None:
        scanner = self.scanner
        length = earlier.body_end - earlier.start
        if not _are_equal(scanner.data, earlier.start, start, length):
            return None
        body_end = end = scanner.position = start + length
        options = NO_OPTIONS
        if scanner.peek() == OPEN_BRACE:
            options = parse_options(scanner)
            end = scanner.position
        if not scanner.at_statement_end() or not options.acts_like(earlier.options):
            return None
        return Instruction(
            earlier.operation,
            earlier.guard,
            earlier.size,
            earlier.offset,
            earlier.condition,
            earlier.dst,
            earlier.sources,
            options,
            start=start,
            body_end=body_end,
            end=end,
        )


def _hash_of_body(data: bytes, start: i64) -> i64:
    """It ignores trailing blanks, since a dump pads each line up to its braces or its comment."""
    key: i64 = 0
    for position in range(start, start + _HASHED_BYTES, CHUNK_BYTES):
        chunk = read_i64_le(data, position)
        if chunk == filled_with(SPACE):
            continue
        count = first_of_three(chunk, OPEN_BRACE, SLASH, NEWLINE)
        visible = first_bytes(chunk ^ filled_with(SPACE), count)  # blanks become 0
        if visible:
            key = mixed(key, visible)
        if count < CHUNK_BYTES:
            break
    return key


def _are_equal(data: bytes, earlier: i64, later: i64, length: i64) -> bool:
    """Whether two stretches of `data` are equal. Slices would take several times as long."""
    if later + length + CHUNK_BYTES > len(data):
        return False
    for offset in range(0, length, CHUNK_BYTES):
        differences = read_i64_le(data, earlier + offset) ^ read_i64_le(data, later + offset)
        if differences and first_bytes(differences, min(length - offset, CHUNK_BYTES)):
            return False
    return True
