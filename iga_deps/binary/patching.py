"""Turns edited text into new code for a kernel, and finds in it what the container records.

The text is compared with the kernel's disassembly. An instruction that it still has keeps its
bytes, with the bits that no text shows, and its row in the line table. Only the rest is assembled.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import pairwise

from iga_deps.binary.code import bare_text, edited_code, encoded, with_field
from iga_deps.binary.decoder import INFERRED
from iga_deps.binary.disassembler import Disassembler
from iga_deps.binary.fitting import check_ending, check_mesa_relocations, grants_for
from iga_deps.binary.image import AFTER_PROLOGUE, Entry, NewCode, packed_offsets
from iga_deps.binary.listing import (
    Listing,
    entry_labels,
    reached_places,
    relocation_note,
    written_symbol,
)
from iga_deps.binary.loader import Loaded
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.settings import Layer, Request, settled
from iga_deps.isa.encoding import NATIVE_BYTES
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import Form
from iga_deps.isa.operands import Address, Immediate, Label
from iga_deps.isa.swsb import NO_ACC, UNUSED
from iga_deps.kernel.edits import Edits
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import PROLOG, START_ALIGNMENT, Anchor
from iga_deps.kernel.source import Source, decode
from iga_deps.kernel.steps import encode_field
from iga_deps.names import short_name
from iga_deps.text.parser import parse_source

_RELOCATION = re.compile(rb"(R_SYM_\w+: )([^;\s*]*?)([+-]\d+)?(?![^;\s*])")
# A dump comments out the labels that nothing jumps to, and numbers those of functions.
_COMMENTED_LABEL = re.compile(rb"^[ \t]*//[ \t]*(\w+):[ \t\r]*$", re.MULTILINE)
_FUNCTION_PREFIX = re.compile(r"^L_f\d+_")
_DUMP_LABELS = {AFTER_PROLOGUE: "_main"}


class Patch:
    """An edited text, matched with the kernel that it replaces. If it does not fit, this raises."""

    def __init__(self, old: Loaded, source: Source) -> None:
        self.old = old
        self.kernel = kernel = _parsed(old, source)
        self._source = source
        self._starts = [instruction.start for instruction in kernel.instructions]
        if not kernel.instructions:
            raise IgaDepsError("this text has no instructions", source.path)
        self._check_tokens()
        self._texts = list(map(bare_text, kernel.instructions))
        self._spellings = self._old_spellings()
        self._first_with = {
            text: index for texts in self._spellings for index, text in [*enumerate(texts)][::-1]
        }
        self._successors = self._aligned()
        self.entries = self._find_entries()
        self._relocations = self._find_relocations()
        self._check_sums()
        self._check_fixed_stretches()
        self._check_ending()
        if not old.code.entries:  # raw code
            check_mesa_relocations(old.kernel, kernel)
        self._grants = grants_for(old, kernel, source)

    def _check_ending(self) -> None:
        old = self.old.kernel
        functions = [e for e in self.entries if not e.is_start and e.name != AFTER_PROLOGUE]
        old_starts = [old.index_at(entry.offset) for entry in functions]
        check_ending(old, self.kernel, old_starts, [self.entries[entry] for entry in functions])

    def _check_tokens(self) -> None:
        """oneDNN uses more tokens than the compiler would, so the old code's number is allowed."""
        target = self.kernel.target
        allowed = max([target.tokens, *map(_tokens_needed, self.old.kernel.instructions)])
        for index, instruction in enumerate(self.kernel.instructions):
            if _tokens_needed(instruction) > allowed:
                raise self.kernel.error(
                    index,
                    f"the container gives this kernel {target.grfs} registers, and with those the"
                    f" tokens $0 to ${allowed - 1}; run `iga-deps assign --tokens {allowed}` on"
                    " this text",
                )

    # Comparing the two texts

    def _old_spellings(self) -> list[list[str]]:
        """The old instructions as text, and also in load/store syntax if the new text has that."""
        kernels = [self.old.kernel]
        if any(isinstance(s, Address) for each in self.kernel.instructions for s in each.sources):
            disassembler = Disassembler(self.kernel.platform, is_raw=True, load_store=True)
            listing = Listing(self.old.code, disassembler)
            kernels.append(listing.kernel(kernels[0].path, kernels[0].target, {}, movable=True))
        return [list(map(bare_text, kernel.instructions)) for kernel in kernels]

    def _aligned(self) -> dict[int, int]:
        """Maps each old instruction that is kept or changed to its new index, leaving out waits."""
        from rapidfuzz.distance import Levenshtein

        olds, news = _without_waits(self.old.kernel), _without_waits(self.kernel)
        # Different sends can look alike in load/store syntax, so if the text uses that syntax,
        # instructions count as equal when they are equal in it.
        kinds = [self._first_with[text] for text in self._spellings[-1]]
        matches = [self._first_with.get(self._texts[index]) for index in news]
        new_kinds = [len(kinds) if match is None else kinds[match] for match in matches]
        blocks = Levenshtein.opcodes([kinds[index] for index in olds], new_kinds, score_hint=0)
        return {
            old: new
            for block in blocks
            for old, new in zip(
                olds[block.src_start : block.src_end],
                news[block.dest_start : block.dest_end],
                strict=False,
            )
        }

    def _new_places(self) -> list[int]:
        """Where each old place is in the new text. What is gone counts as what follows it."""
        old, new = self.old.kernel.instructions, self.kernel.instructions
        places = [len(new)] * (len(old) + 1)
        for index in reversed(range(len(old))):
            place = self._successors.get(index, places[index + 1])
            if old[index].only_waits() and place > 0 and new[place - 1].only_waits():
                place -= 1
            places[index] = place
        return places

    def _originals(self, places: list[int]) -> list[int | None]:
        """For each new instruction, an old one with the same text whose bytes it can take.

        That is the one that it was matched with, or else the first with that text.
        """
        originals = list(map(self._first_with.get, self._texts))
        for texts in self._spellings:
            for index, (text, place) in enumerate(zip(texts, places, strict=False)):
                is_own = (
                    index in self._successors or self.old.kernel.instructions[index].only_waits()
                )
                if is_own and place < len(originals) and self._texts[place] == text:
                    originals[place] = index
        return originals

    # What the container records

    def _lost(self, offset: int, message: str) -> IgaDepsError:
        """An error at the line where an old offset would be."""
        place = self._new_places()[bisect_right(self.old.kernel.offsets(), offset) - 1]
        return self.kernel.error(min(place, len(self.kernel) - 1), message)

    def _find_entries(self) -> dict[Entry, int]:
        labels = {
            decode(match[1]): bisect_left(self._starts, match.start())
            for match in _COMMENTED_LABEL.finditer(self._source.data)
        } | self.kernel.labels
        labels = {_FUNCTION_PREFIX.sub("", name): place for name, place in labels.items()} | labels
        code, found = self.old.code, {}
        for entry, label in zip(code.entries, entry_labels(code), strict=True):
            if entry.offset >= len(code.data):
                continue
            place = labels.get(label, labels.get(_DUMP_LABELS.get(label, "")))
            if entry.offset == 0 and (place is None or entry.name == code.name):
                place = 0
            if place is None or place == len(self.kernel):
                what = (
                    "threads may start" if entry.is_start else f"`{short_name(entry.name)}` begins"
                )
                cure = f"put the label `{short_name(label)}:` back before that instruction"
                raise self._lost(entry.offset, f"the container records that {what} here; {cure}")
            found[entry] = place
        for first, second in pairwise(sorted(found, key=lambda each: (each.offset, found[each]))):
            if found[second] < found[first]:
                later, earlier = short_name(second.name), short_name(first.name)
                message = f"`{later}` has to stay behind `{earlier}`; move its label back"
                raise self.kernel.error(found[second], message)
        return found

    def _find_relocations(self) -> list[tuple[int, int, int]]:
        """Those of the new text, as (number among the old ones, instruction, byte within it)."""
        code, offsets = self.old.code, self.old.kernel.offsets()
        unused: dict[tuple[str, object], list[tuple[int, int]]] = defaultdict(list)
        for number, relocation in sorted(enumerate(code.relocations), key=lambda each: each[1]):
            if relocation.offset < len(code.data):
                index = bisect_right(offsets, relocation.offset) - 1
                key = relocation_note(relocation), _shape(self.old.kernel.instructions[index])
                unused[key].append((number, relocation.offset - offsets[index]))
        # A copy of a relocated instruction, as in an unrolled loop, gets a relocation of its own.
        last = {key: entries[-1] for key, entries in unused.items()}
        found = []
        for note, index in self._notes():
            key = note, _shape(self.kernel.instructions[index])
            if key not in last:
                raise self.kernel.error(index, _stray(note, note in [each for each, _ in last]))
            number, byte = unused[key].pop(0) if unused[key] else last[key]
            found.append((number, index, byte))
        for (note, _), entries in unused.items():
            if entries:
                raise self._lost(
                    self._unmarked(note, {index for _, index, _ in found}, entries[0][0]),
                    f"the relocation `{note}` is gone from here, so the driver would not fill in"
                    f" that address; put its instruction back, with `// {note}` on the same line",
                )
        return found

    def _unmarked(self, note: str, marked: set[int], fallback: int) -> int:
        """The offset of an old relocation with this note, whose instruction has lost it."""
        offsets, relocations = self.old.kernel.offsets(), self.old.code.relocations
        for each in relocations:
            index = bisect_right(offsets, each.offset) - 1
            if relocation_note(each) == note and self._successors.get(index) not in marked:
                return each.offset
        return relocations[fallback].offset

    def _notes(self) -> list[tuple[str, int]]:
        """Each comment that marks a relocation, with the instruction before it on its line."""
        notes = []
        for match in _RELOCATION.finditer(self._source.data):
            index = bisect_left(self._starts, match.start()) - 1
            end = self.kernel.instructions[index].end
            if index >= 0 and self._source.line_start(match.start()) < end:
                kind, symbol, addend = map(decode, match.groups(b""))
                notes.append((kind + written_symbol(symbol) + addend, index))
        return notes

    # Code that counts on its own offsets

    def _check_sums(self) -> None:
        """A constant that was added to `ip`, and is still the same, has to lead where it led."""
        old, places = self.old.kernel, self._new_places()
        reached = reached_places(self.kernel)
        for index, place in reached_places(old).items():
            new = self._successors.get(index)
            if new is None or self._texts[new] != self._spellings[0][index]:
                continue
            notes = self.kernel.instructions[new].notes
            is_noted = notes is not None and notes.reaches != ""
            if new not in reached or not (is_noted or reached[new] == places[place]):
                line = self.kernel.place(min(places[place], len(self.kernel) - 1))
                raise self.kernel.error(
                    new,
                    f"this constant was the distance to {line}, and no longer is; put a label"
                    " there and `// iga-deps: reaches LABEL` here, as `extract` does, and keep the"
                    " arithmetic on `ip` in one block",
                )

    def _check_fixed_stretches(self) -> None:
        old, new = self.old.kernel, self.kernel
        for stretch in old.references.fixed if new.references.fixed else []:
            kept = [n for n in range(stretch.start, stretch.end) if n in self._successors]
            shifts = [new.offsets()[self._successors[n]] - old.offsets()[n] for n in kept]
            for index, shift in zip(kept, shifts, strict=True):
                if shift != shifts[0]:
                    raise new.error(
                        self._successors[index],
                        f"this has moved, but the instruction at {old.place(stretch.index)} of the"
                        f" program {stretch.reason}; keep the size of the code above, or if that"
                        " target is outside this kernel, mark it `// iga-deps: external`",
                    )

    # The new code

    def is_unchanged(self) -> bool:
        def facts(kernel: Kernel) -> object:
            targets = [(jump.jip, jump.uip) for jump in kernel.jumps]
            return targets, [each.swsb for each in kernel.instructions]

        is_same = self._texts in self._spellings and facts(self.kernel) == facts(self.old.kernel)
        return is_same and not any(self._grants)

    def anchors(self) -> list[Anchor]:
        """The entries of threads that have to be aligned.

        oneDNN puts one behind a few `nop`s, on which threads really start. If that entry has not
        moved, it can stay as it is.
        """
        offsets, instructions = self.kernel.offsets(), self.kernel.instructions
        places = []
        for entry, place in self.entries.items():
            leading = instructions[
                max(place - entry.offset % START_ALIGNMENT // NATIVE_BYTES, 0) : place
            ]
            is_idle = all(each.operation.form is Form.NOP for each in leading)
            if entry.is_start and not (offsets[place] == entry.offset and is_idle):
                places.append(place)
        return [Anchor(PROLOG, place, True) for place in sorted(places)]

    def new_code(self, padded: Edits, warnings: list[IgaDepsError]) -> NewCode:
        """`padded` are edits of `kernel` that align what has to be aligned."""
        old, layout, places = self.old, padded.layout, self._new_places()
        originals = self._originals(places)
        data = edited_code(padded, self._code(originals, warnings))
        kept = [originals[index] for index in _without_waits(self.kernel)]
        return NewCode(
            data,
            packed_offsets(old.kernel.offsets()),
            packed_offsets(map(layout.landing_offset, places)),
            {entry: layout.landing_offset(place) for entry, place in self.entries.items()},
            [(n, layout.own_offset(index) + byte) for n, index, byte in self._relocations],
            is_edited=kept != _without_waits(old.kernel),
            grants=self._grants,
        )

    def _code(self, originals: list[int | None], warnings: list[IgaDepsError]) -> bytes:
        """The bytes of the new text. The targets of its branches are filled in later."""
        kernel, old = self.kernel, self.old.kernel
        wanted = [(n, each) for n, each in enumerate(kernel.instructions) if originals[n] is None]
        fresh = iter(encoded(kernel, wanted, warnings))
        offsets, parts = old.offsets(), []
        for index, (instruction, first) in enumerate(
            zip(kernel.instructions, originals, strict=True)
        ):
            if first is None:
                code = next(fresh)
            else:
                code = self.old.code.data[offsets[first] : offsets[first + 1]]
            # Compilers write a few annotations that cannot be encoded again.
            if first is None or old.instructions[first].swsb != instruction.swsb:
                try:
                    field = encode_field(kernel.target, instruction, instruction.swsb)
                except IgaDepsError as error:
                    raise kernel.error(index, error.message) from None
                code = with_field(code, field, kernel.target)
            parts.append(code)
        return b"".join(parts)


def _parsed(loaded: Loaded, source: Source) -> Kernel:
    """The text is read with the container's settings, whatever its header says.

    Raw code does not fix the numbers of registers and tokens, so there the text may choose them.
    """
    old, target = loaded.kernel, loaded.kernel.target
    if loaded.code.grfs is None and old.origins.get("grf") == INFERRED:
        values = {k: v for k, v in settled(target).values.items() if k not in ("grf", "tokens")}
        request = Request([Layer("the program", values)], [settled(target)])
        return parse_source(source, request, [], old.name).replace(movable=True)
    most = Layer("the platform", {"grf": max(target.platform.registers.grf_counts)})
    kernel = parse_source(source, Request([most, settled(target)], []), [], old.name)
    try:
        return kernel.retargeted(target).replace(movable=True)
    except IgaDepsError as error:
        error.message = (
            f"{error.message.partition(';')[0]}: the container gives `{short_name(old.name)}`"
            f" {target.grfs} registers; use a lower one, or compile the kernel with more and"
            " extract it again"
        )
        raise


def _without_waits(kernel: Kernel) -> list[int]:
    return [index for index, each in enumerate(kernel.instructions) if not each.only_waits()]


def _tokens_needed(instruction: Instruction) -> int:
    """One more than the highest token that it names. A full mask names none."""
    swsb, listed = instruction.swsb, instruction.listed_tokens()
    own = 0 if swsb.use in (UNUSED, NO_ACC) else swsb.token + 1
    return max(own, 0 if listed == 0xFFFFFFFF else int(listed).bit_length())


def _shape(instruction: Instruction) -> object:
    """What decides where in its bytes an instruction has its constants."""
    constants = [
        (position, source.type.bits)
        for position, source in enumerate(instruction.sources)
        if isinstance(source, Immediate | Label)
    ]
    return instruction.operation.text, instruction.code_bytes(), tuple(constants)


def _stray(note: str, is_known: bool) -> str:
    if is_known:
        return (
            f"the driver writes `{note}` into the constant of this instruction, so it has to keep"
            " its opcode, its uncompacted form and the size of that constant; change those back"
        )
    return (
        f"the container has no relocation `{note}` in this kernel; remove the comment, or"
        " extract the text from this very program"
    )
