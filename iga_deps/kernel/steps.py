"""What becomes of one instruction in a change to its kernel."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.hardware.target import Target
from iga_deps.isa.encoding import inserted_bytes
from iga_deps.isa.instruction import ATOMIC, COMPACTED, FORWARD, NO_OPTIONS, Instruction, Options
from iga_deps.isa.swsb import Swsb

NOTHING: Final[tuple[Instruction, ...]] = ()


@final
@mypyc_attr(acyclic=True)
class Step:
    """What to emit for instruction `index` of the input: `before`, and then `instruction`.

    `swsb`, `atomic` and `forward` take the place of what the instruction's own options say. A label
    on the instruction stands ahead of `before`, so that every path runs the inserted code. But the
    first `before_label` of those instructions stand ahead of the label, on the path that falls
    through to it (rule C7).
    """

    def __init__(self, target: Target, index: i64, instruction: Instruction, swsb: Swsb) -> None:
        self.target: Final = target
        self.index: Final = index
        self.instruction = instruction
        self.swsb = swsb
        self.before = NOTHING
        self.before_label: i64 = 0
        self.atomic = instruction.has(ATOMIC)
        self.forward = instruction.has(FORWARD)

    @property
    def tag(self) -> object:
        return self.instruction.tag

    @property
    def field(self) -> int:
        """The bits of the SWSB field that hold `swsb`."""
        return encode_field(self.target, self.instruction, self.swsb)

    @property
    def before_fields(self) -> list[int]:
        """The fields of the instructions in `before`."""
        return [encode_field(self.target, inserted, inserted.swsb) for inserted in self.before]

    @property
    def before_bytes(self) -> list[bytes]:
        """The machine code of the instructions in `before`."""
        return [encode_inserted(self.target, inserted) for inserted in self.before]

    @property
    def compacted(self) -> bool:
        # Some forms of dpas can be compacted only with {Atomic}, and no form is known that can be
        # with {Fwd}. So a dpas that loses the first or gains the second gets the 16-byte form.
        instruction = self.instruction
        if not instruction.has(COMPACTED) or (instruction.has(ATOMIC) and not self.atomic):
            return False
        return self.forward == instruction.has(FORWARD)

    def code_bytes(self) -> i64:
        return 8 if self.compacted else 16

    def reannotates(self) -> bool:
        """Whether the braces change."""
        return self.swsb is not self.instruction.options.swsb or self.regroups()

    def regroups(self) -> bool:
        """Whether `{Atomic}` or `{Fwd}` comes or goes."""
        instruction = self.instruction
        return self.atomic != instruction.has(ATOMIC) or self.forward != instruction.has(FORWARD)

    def options(self) -> Options:
        """The instruction's options after the change."""
        old = self.instruction.options
        if not self.reannotates():
            return old
        if not self.regroups():
            return Options(old.names, self.swsb) if old.names or self.swsb else NO_OPTIONS
        wanted = {"Atomic": self.atomic, "Fwd": self.forward, "Compacted": self.compacted}
        names = [name for name in old.names if wanted.get(name, True)]
        names += [name for name, on in wanted.items() if on and name not in names]
        return Options(tuple(names), self.swsb)

    def emitted(self) -> Instruction:
        """The instruction with its options after the change."""
        return self.instruction.with_options(self.options())

    def copy(self) -> "Step":
        return self.with_instruction(self.index, self.instruction)

    def with_instruction(self, index: i64, instruction: Instruction) -> "Step":
        """A step that annotates another instruction in the same way, and inserts the same."""
        step = Step(self.target, index, instruction, self.swsb)
        step.before, step.before_label = self.before, self.before_label
        step.atomic, step.forward = self.atomic, self.forward
        return step

    def __reduce__(self) -> tuple[object, tuple[object, ...], dict[str, object]]:
        set_later = ("before", "before_label", "atomic", "forward")
        state = {name: getattr(self, name) for name in set_later}
        return Step, (self.target, self.index, self.instruction, self.swsb), state

    def __repr__(self) -> str:
        emitted = [*self.before, self.emitted()]
        return f"<Step {self.index}: {'; '.join([str(each) for each in emitted])}>"


def encode_field(target: Target, instruction: Instruction, swsb: Swsb) -> i64:
    return target.field_format(instruction).encode(target.meaning(instruction, swsb))


def encode_inserted(target: Target, inserted: Instruction) -> bytes:
    field = encode_field(target, inserted, inserted.swsb)
    return inserted_bytes(inserted, field, target.platform.container.iga_platform)


def code_bytes(instructions: tuple[Instruction, ...]) -> i64:
    size: i64 = 0
    for instruction in instructions:
        size += instruction.code_bytes()
    return size
