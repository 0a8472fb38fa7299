"""One instruction, and the parts of it that are not operands."""

from typing import Any, Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.isa.opcodes import CSEL, SEL, Form, Operation, Spelling
from iga_deps.isa.operands import BANKS, Immediate, Indirect, Operand, Register
from iga_deps.isa.pickling import Recipe
from iga_deps.isa.swsb import NO_SWSB, Swsb

# The options that matter to the scoreboard or to offsets.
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
UNKNOWN_OPERANDS: Final = -1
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
            predicate = 1 + (flag_bit(flag) // 16 * 2 + int(inverted)) * 16
            predicate += PREDICATE_GROUPS.index(group)
        self.predicate: Final = predicate  # equal for equal predicates; 0 for none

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
    return 32 * flag.number + (16 if flag.sub == 1 else 0)


@final
class Notes:
    """What an author says about an instruction, in a comment or through a builder.

    Extents are ranges of GRF bytes. Those of `reads` are keyed by source, or by
    `UNKNOWN_OPERANDS` for every source whose extent the instruction does not show.
    """

    def __init__(self) -> None:
        self.keep = False
        self.pinned = False  # the token that it sets stays, and waits are still added
        self.dummy = False  # inserted by the assigner, and removed like a waiting sync
        self.external = False  # a branch whose target lies outside this code, or is set later
        self.reaches = ""  # the label that the constant of arithmetic on `ip` has to lead to
        self.ignore: list[str] = []
        self.reads: dict[int, list[range]] = {}
        self.writes: list[range] | None = None
        self.overrides_dst = False
        self.tag: object = None
        self.after: list[int] = []  # the instructions that have to finish first
        self.after_bytes: list[range] = []  # and the bytes whose accesses have to

    def moved(self, places: dict[int, int]) -> "Notes":
        """The same notes in a kernel whose instructions have these new places."""
        notes = Notes()
        notes.keep, notes.dummy, notes.ignore = self.keep, self.dummy, self.ignore
        notes.reads, notes.writes, notes.overrides_dst = self.reads, self.writes, self.overrides_dst
        notes.tag, notes.after_bytes, notes.pinned = self.tag, self.after_bytes, self.pinned
        notes.external, notes.reaches = self.external, self.reaches
        notes.after = [places[place] for place in self.after if place in places]
        return notes

    def __reduce__(self) -> Recipe:
        return _restored, (Notes, (), {name: getattr(self, name) for name in _NOTES})


_NOTES: Final = (
    "keep pinned dummy external reaches ignore reads writes overrides_dst tag after after_bytes"
).split()
_SET_LATER: Final = "notes is_relocated start body_end end".split()  # attributes of an instruction


def _restored(kind: Any, arguments: tuple[object, ...], attributes: dict[str, object]) -> object:
    restored = kind(*arguments)
    for name, value in attributes.items():
        setattr(restored, name, value)
    return restored


UNGUARDED: Final = Guard(False)
NO_MASK: Final = Guard(True)
NO_OPTIONS: Final = Options()


@final
@mypyc_attr(acyclic=True)
class Instruction:
    """The sources of a send are its payloads, then its descriptors, in every spelling."""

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
        self.notes: Notes | None = None
        self.names_code: Final = names_code  # an operand is a label, or `ip`
        self.is_relocated = False  # the loader fills in its immediate
        # Its place in the text, if it has one. Any braces lie between `body_end` and `end`.
        self.start: i64 = -1
        self.body_end: i64 = -1
        self.end: i64 = -1

    @property
    def swsb(self) -> Swsb:
        return self.options.swsb

    @property
    def tag(self) -> object:
        return None if self.notes is None else self.notes.tag

    def has(self, option: i64) -> bool:
        return self.options.flags & option != 0

    def code_bytes(self) -> i64:
        return 8 if self.has(COMPACTED) else 16

    def is_kept(self) -> bool:
        notes = self.notes
        return notes is not None and notes.keep

    def only_waits(self) -> bool:
        """Whether it serves the scoreboard alone, so that an assigner may replace it."""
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
        """The flag of its condition modifier, written or implied, unless that only selects."""
        operation, condition = self.operation, self.condition
        if condition is not None:
            return None if operation.opcode is SEL or operation.opcode is CSEL else condition.flag
        if operation.always_writes_flag:
            return self.guard.flag or _FIRST_FLAG
        return None

    def listed_tokens(self) -> i64:
        """The tokens of a `sync.allrd` or `sync.allwr`, as bits."""
        operation = self.operation
        if not operation.only_waits or operation.function == "nop":
            return 0
        tokens = self.sources[0]
        return int(tokens.value) if isinstance(tokens, Immediate) else 0xFFFFFFFF

    def with_options(self, options: Options) -> "Instruction":
        return self._copy(self.sources, options)

    def with_sources(self, sources: tuple[Operand, ...]) -> "Instruction":
        return self._copy(sources, self.options)

    def _copy(self, sources: tuple[Operand, ...], options: Options) -> "Instruction":
        copy = Instruction(
            self.operation,
            self.guard,
            self.size,
            self.offset,
            self.condition,
            self.dst,
            sources,
            options,
        )
        copy.notes = self.notes
        copy.is_relocated = self.is_relocated
        return copy

    def __repr__(self) -> str:
        """The instruction as assembly."""
        operation = self.operation
        parts: list[object] = [self.guard, operation]
        if operation.has_size:
            parts.append(f"({self.size}|M{self.offset})")
        parts.append(self.condition)
        if operation.form is not Form.SEND or operation.spelling is not Spelling.STORE:
            parts.append(self.dst)
        parts += self.sources
        parts.append(self.options)
        return " ".join([text for text in [str(p) for p in parts if p is not None] if text])

    def __reduce__(self) -> Recipe:
        head = (self.operation, self.guard, self.size, self.offset, self.condition)
        later = {name: getattr(self, name) for name in _SET_LATER}
        return _restored, (Instruction, (*head, self.dst, self.sources, self.options), later)
