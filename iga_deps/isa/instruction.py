"""One instruction, and the parts of it that are not operands."""

from collections.abc import Mapping, Sequence
from typing import Any, Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.isa.opcodes import CSEL, SEL, Operation, Spelling
from iga_deps.isa.operands import BANKS, Immediate, Indirect, Operand, Register
from iga_deps.isa.pickling import Recipe
from iga_deps.isa.swsb import NO_SWSB, Swsb

# Each option that matters to the scoreboard or to offsets has a bit. The others have 0.
ATOMIC: Final = 1
FORWARD: Final = 2
EOT: Final = 4
EX_BSO: Final = 8
ACC_WRITE: Final = 16
COMPACTED: Final = 32
OPTION_FLAGS: Final = {
    "Atomic": ATOMIC,
    "Fwd": FORWARD,
    "EOT": EOT,
    "ExBSO": EX_BSO,
    "AccWrEn": ACC_WRITE,
    "Compacted": COMPACTED,
    "CPS": 0,
    "NoCompact": 0,
    "Uncompacted": 0,
    "Breakpoint": 0,
    "Serialize": 0,
    "Switch": 0,
}

PREDICATE_GROUPS: Final = ["", "any", "all", "anyv", "allv"] + [
    f"{kind}{size}h" for kind in ("any", "all") for size in (2, 4, 8, 16, 32)
]
# The key in `Notes.reads` that stands for every source whose extent the instruction does not show.
UNKNOWN_OPERANDS: Final = -1
# The arguments of `Notes` and of `Instruction`, each of which is also an attribute.
_NOTE_PARTS: Final = (
    "keep pinned dummy external reaches memory ignore reads writes overrides_dst tag after"
    " after_bytes"
).split()
_INSTRUCTION_PARTS: Final = (
    "operation guard size offset condition dst sources options notes is_relocated start body_end"
    " end original"
).split()
_FLAG_SUBREGISTER_BITS: Final = 16
_FIRST_FLAG: Final = Register(BANKS["f"], 0, 0)


@final
@mypyc_attr(acyclic=True)
class Options:
    """What stands between the braces."""

    def __init__(self, names: tuple[str, ...] = (), swsb: Swsb = NO_SWSB) -> None:
        flags: i64 = 0
        for name in names:
            flags |= OPTION_FLAGS[name]
        self.names: Final = names
        self.swsb: Final = swsb
        self.flags: Final = flags

    def acts_like(self, other: "Options") -> bool:
        """Whether an instruction does the same under both, whatever its waits and its size."""
        return ((self.flags ^ other.flags) & ~COMPACTED) == 0

    def __repr__(self) -> str:
        items = [*self.names, str(self.swsb)] if self.swsb else self.names
        return "{" + ",".join(items) + "}" if items else ""

    def __reduce__(self) -> Recipe:
        return "NO_OPTIONS" if self is NO_OPTIONS else (Options, (self.names, self.swsb))


@final
@mypyc_attr(acyclic=True)
class Guard:
    """What stands before the mnemonic: `(W)`, a predicate, both or neither."""

    def __init__(
        self, no_mask: bool, flag: Register | None = None, inverted: bool = False, group: str = ""
    ) -> None:
        self.no_mask: Final = no_mask
        self.flag: Final = flag
        self.inverted: Final = inverted
        self.group: Final = group
        predicate: i64 = 0
        if flag is not None:
            test = 2 * (flag_bit(flag) // _FLAG_SUBREGISTER_BITS) + int(inverted)
            predicate = 1 + test * len(PREDICATE_GROUPS) + PREDICATE_GROUPS.index(group)
        # A number that is equal for equal predicates, and 0 without one. It has no other meaning.
        self.predicate: Final = predicate

    def __repr__(self) -> str:
        parts = ["W"] if self.no_mask else []
        if self.flag is not None:
            group = f".{self.group}" if self.group else ""
            parts.append(f"{'~' if self.inverted else ''}{self.flag}{group}")
        return f"({'&'.join(parts)})" if parts else ""

    def __reduce__(self) -> Recipe:
        if self is UNGUARDED or self is NO_MASK:
            return "NO_MASK" if self.no_mask else "UNGUARDED"
        return Guard, (self.no_mask, self.flag, self.inverted, self.group)


@final
@mypyc_attr(acyclic=True)
class Condition:
    """A condition modifier, such as `(lt)f0.0`."""

    def __init__(self, test: str, flag: Register) -> None:
        self.test: Final = test
        self.flag: Final = flag

    def __repr__(self) -> str:
        return f"({self.test}){self.flag}"

    def __reduce__(self) -> Recipe:
        return Condition, (self.test, self.flag)


def flag_bit(flag: Register) -> i64:
    """Where a predicate or a condition modifier starts in the flag file, for channel 0."""
    return _FLAG_SUBREGISTER_BITS * (2 * flag.number + (1 if flag.sub == 1 else 0))


@final
class Notes:
    """What an author says about an instruction, in a comment or through a builder. Immutable.

    A range stands for bytes of the GRFs, counted from the start of r0.
    """

    def __init__(
        self,
        keep: bool = False,
        pinned: bool = False,
        dummy: bool = False,
        external: bool = False,
        reaches: str = "",
        memory: str = "",
        ignore: Sequence[str] = (),
        reads: Mapping[int, list[range]] | None = None,
        writes: list[range] | None = None,
        overrides_dst: bool = False,
        tag: object = None,
        after: Sequence[int] = (),
        after_bytes: Sequence[range] = (),
    ) -> None:
        self.keep: Final = keep  # its annotation stays as written
        self.pinned: Final = pinned  # the token that it sets stays, and waits are still added
        self.dummy: Final = dummy  # an assigner inserted it, and may remove it like a waiting sync
        self.external: Final = external  # it branches out of this code, or its target is set later
        self.reaches: Final = reaches  # the label to which the constant that it adds to `ip` leads
        self.memory: Final = memory  # messages with different names here touch different memory
        self.ignore: Final = list(ignore)  # the linter's rules that are not to report it
        self.reads: Final[dict[int, list[range]]] = dict(reads or {})  # by source position
        self.writes: Final = writes
        self.overrides_dst: Final = overrides_dst  # `writes` even replaces a known destination
        self.tag: Final = tag  # whatever a frontend wants to find it by
        self.after: Final = list(after)  # the indices of the instructions that have to finish first
        self.after_bytes: Final = list(after_bytes)  # the bytes whose accesses have to finish first

    def replace(self, **changes: Any) -> "Notes":
        """Notes like these, but for the arguments that are given."""
        return Notes(**({part: getattr(self, part) for part in _NOTE_PARTS} | changes))

    def _parts(self) -> tuple[object, ...]:
        return tuple([getattr(self, part) for part in _NOTE_PARTS])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Notes) and self._parts() == other._parts()

    def __repr__(self) -> str:
        given = [f"{part}={getattr(self, part)!r}" for part in _NOTE_PARTS if getattr(self, part)]
        return f"Notes({', '.join(given)})"

    def __reduce__(self) -> Recipe:
        return Notes, self._parts()


UNGUARDED: Final = Guard(False)
NO_MASK: Final = Guard(True)
NO_OPTIONS: Final = Options()
NO_NOTES: Final = Notes()


@final
@mypyc_attr(acyclic=True)
class Instruction:
    """One instruction with its annotation. Immutable: `replace` gives a changed copy.

    Two instructions are equal if they have the same parts and notes, wherever they stand. The
    sources of a send are its payloads and then its descriptors, in every spelling.
    """

    def __init__(
        self,
        operation: Operation,
        guard: Guard,
        size: i64,
        offset: i64,
        condition: Condition | None,
        dst: Operand | None,
        sources: tuple[Operand, ...],
        options: Options,
        notes: Notes | None = None,
        is_relocated: bool = False,
        start: i64 = -1,
        body_end: i64 = -1,
        end: i64 = -1,
        original: "Instruction | None" = None,
    ) -> None:
        traits: i64 = 0
        names_code = dst is not None and dst.is_code_address
        for source in sources:
            traits |= source.type.traits
            names_code |= source.is_code_address
        self.operation: Final = operation
        self.guard: Final = guard
        self.size: Final = size
        self.offset: Final = offset
        self.condition: Final = condition
        self.dst: Final = dst
        self.sources: Final = sources
        self.source_traits: Final = traits
        self.options: Final = options
        self.notes: Final = notes
        self.names_code: Final = names_code  # an operand is a label, or `ip`
        self.is_relocated: Final = is_relocated  # the loader fills in its immediate
        # Where it stands in its kernel's text, if any. The braces lie between `body_end` and `end`.
        self.start: Final = start
        self.body_end: Final = body_end
        self.end: Final = end
        self.original: Final = original  # the first of the instructions that it is a copy of

    def identity(self) -> int:
        """A number that all copies of an instruction share, however they are changed or moved."""
        return id(self.original or self)

    @property
    def swsb(self) -> Swsb:
        return self.options.swsb

    @property
    def tag(self) -> object:
        return None if self.notes is None else self.notes.tag

    def has(self, option: i64) -> bool:
        return (self.options.flags & option) != 0

    def code_bytes(self) -> i64:
        return 8 if self.has(COMPACTED) else 16

    def is_kept(self) -> bool:
        notes = self.notes
        return notes is not None and notes.keep

    def is_external(self) -> bool:
        notes = self.notes
        return notes is not None and notes.external

    def only_waits(self) -> bool:
        """Whether it is a sync or a dummy that only waits, so that an assigner may replace it."""
        notes = self.notes
        return self.operation.only_waits or (notes is not None and notes.dummy)

    def traits(self) -> i64:
        """The traits of the types of all operands."""
        dst = self.dst
        return self.source_traits if dst is None else self.source_traits | dst.type.traits

    def has_indirect_source(self) -> bool:
        for source in self.sources:
            if isinstance(source, Indirect):
                return True
        return False

    def written_flag(self) -> Register | None:
        """The flag that it sets, if any. On `sel` and `csel`, a condition modifier sets none."""
        operation, condition = self.operation, self.condition
        if condition is not None:
            return None if operation.opcode is SEL or operation.opcode is CSEL else condition.flag
        if operation.always_writes_flag:
            return self.guard.flag or _FIRST_FLAG
        return None

    def listed_tokens(self) -> i64:
        """The tokens of a `sync.allrd` or `sync.allwr`, as bits. `null` lists them all."""
        operation = self.operation
        if not operation.only_waits or operation.function == "nop":
            return 0
        tokens = self.sources[0]
        return int(tokens.value) if isinstance(tokens, Immediate) else 0xFFFFFFFF

    def replace(self, **changes: Any) -> "Instruction":
        """A copy, but for the arguments of the constructor that are given."""
        parts = {part: getattr(self, part) for part in _INSTRUCTION_PARTS}
        parts["original"] = self.original or self
        return Instruction(**(parts | changes))

    def with_notes(self, **changes: Any) -> "Instruction":
        """A copy whose notes differ in the arguments of `Notes` that are given."""
        notes = Notes(**changes) if self.notes is None else self.notes.replace(**changes)
        return self.copied(self.options, notes, self.start, self.body_end, self.end)

    def with_options(self, options: Options) -> "Instruction":
        return self.copied(options, self.notes, self.start, self.body_end, self.end)

    def with_sources(self, sources: tuple[Operand, ...]) -> "Instruction":
        return self.replace(sources=sources)

    def copied(
        self, options: Options, notes: Notes | None, start: i64, body_end: i64, end: i64
    ) -> "Instruction":
        """A copy with the parts that differ in every edited kernel."""
        return Instruction(
            self.operation,
            self.guard,
            self.size,
            self.offset,
            self.condition,
            self.dst,
            self.sources,
            options,
            notes,
            self.is_relocated,
            start,
            body_end,
            end,
            self.original or self,
        )

    def head(self) -> str:
        """All that stands before the operands, as assembly."""
        operation = self.operation
        channels = f"({self.size}|M{self.offset})" if operation.has_size else None
        return _joined([self.guard, operation, channels, self.condition])

    def _compared(self) -> tuple[object, ...]:
        operands = tuple([_comparable(operand) for operand in (self.dst, *self.sources)])
        names = frozenset(self.options.names)
        return self.head(), operands, names, self.swsb, self.is_relocated

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Instruction) or self._compared() != other._compared():
            return False
        return (self.notes or NO_NOTES) == (other.notes or NO_NOTES)

    def __hash__(self) -> int:
        return hash(self._compared())

    def __repr__(self) -> str:
        """The instruction as assembly."""
        dst = None if self.operation.spelling is Spelling.STORE else self.dst
        return _joined([self.head(), dst, *self.sources, self.options])

    def __reduce__(self) -> Recipe:
        return Instruction, tuple([getattr(self, part) for part in _INSTRUCTION_PARTS])


def _joined(parts: list[object]) -> str:
    texts = [str(part) for part in parts if part is not None]
    return " ".join([text for text in texts if text])


def _comparable(operand: Operand | None) -> object:
    """A constant counts by its value, since `16` and `0x10` are the same operand."""
    if isinstance(operand, Immediate) and operand.bits() is not None:
        return operand.bits(), operand.type.name
    return str(operand)
