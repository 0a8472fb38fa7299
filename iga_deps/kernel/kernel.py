"""A kernel: instructions, where its branches lead, and the target that it runs on."""

from bisect import bisect_left
from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.errors import IgaDepsError
from iga_deps.hardware.checks import check_instruction
from iga_deps.hardware.platform import Platform
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import CALLA, Form
from iga_deps.isa.operands import Immediate, Label, Operand
from iga_deps.kernel.source import Source

MAX_INSTRUCTIONS: Final = 2_000_000
UNSEEN: Final = -1  # the target of a branch through a register, and of `ret`


@final
@mypyc_attr(acyclic=True)
class Jump:
    """The instructions that a branch names. With one target, `uip` equals `jip`."""

    def __init__(self, index: i64, jip: i64, uip: i64) -> None:
        self.index: Final = index
        self.jip: Final = jip
        self.uip: Final = uip


def _index_of(jump: Jump) -> int:
    return jump.index


@final
class Anchor:
    """A place whose offset a container records: an instruction, or the entry just before one."""

    def __init__(self, name: str, index: i64, is_entry: bool) -> None:
        self.name: Final = name
        self.index: Final = index
        self.is_entry: Final = is_entry


@final
class Kernel:
    """Made by `parse`, `load` or a `KernelBuilder`. Nothing changes it afterwards.

    Places are indices into `instructions`; its length stands for the end of the kernel.
    """

    def __init__(
        self,
        name: str,
        target: Target,
        instructions: list[Instruction],
        labels: dict[str, int],
        source: Source | None = None,
    ) -> None:
        self.name: Final = name
        self.target: Final = target
        self.instructions: Final = instructions
        self.labels: Final = labels
        self.source: Final = source
        self.jumps: list[Jump] = []
        self.anchors: list[Anchor] = []
        self.is_binary = False  # its text is a disassembly, so lines mean nothing to the user
        self.origins: dict[str, str] = {}  # where each setting came from
        self.buffers: list[object] = []
        self.count_at: i64 = -1  # where the number of `//.instCount` starts in the text
        self._offsets: list[int] = []

    @property
    def platform(self) -> Platform:
        return self.target.platform

    @property
    def path(self) -> str:
        return "<kernel>" if self.source is None else self.source.path

    def offsets(self) -> list[int]:
        """The byte offset of each instruction, and of the end."""
        if not self._offsets:
            offsets = [0]
            offset: i64 = 0
            for instruction in self.instructions:
                offset += instruction.code_bytes()
                offsets.append(offset)
            self._offsets = offsets
        return self._offsets

    def index_at(self, offset: int) -> int:
        """The instruction that starts at a byte offset, or -1."""
        offsets = self.offsets()
        index = bisect_left(offsets, offset)
        return index if index < len(offsets) and offsets[index] == offset else -1

    def jump_at(self, index: int) -> Jump:
        return self.jumps[bisect_left(self.jumps, index, key=_index_of)]

    def line(self, index: int) -> int | None:
        source = self.source
        if source is None or self.is_binary:
            return None
        return source.line_number(self.instructions[index].start)

    def place(self, index: int) -> str:
        """How a message refers to an instruction."""
        line = self.line(index)
        return f"offset {self.offsets()[index]:#x}" if line is None else f"line {line}"

    def error(self, index: int, message: str) -> IgaDepsError:
        instruction = self.instructions[index]
        if self.source is not None and not self.is_binary:
            return self.source.error(instruction.start, message)
        return IgaDepsError(
            f"{self.name}, {self.place(index)}: `{instruction}`: {message}", self.path
        )

    def link(self) -> None:
        """Resolve the targets of branches."""
        for index, instruction in enumerate(self.instructions):
            if instruction.operation.form is Form.BRANCH:
                sources = instruction.sources
                jip = self._resolve(index, sources[0])
                uip = self._resolve(index, sources[1]) if len(sources) > 1 else jip
                self.jumps.append(Jump(index, jip, uip))

    def _resolve(self, index: int, operand: Operand) -> i64:
        if isinstance(operand, Label):
            found = self.labels.get(operand.name)
            if found is None:
                raise self.error(index, f"the label `{operand.name}` is not defined")
            return found
        if not isinstance(operand, Immediate):
            return UNSEEN
        absolute = self.instructions[index].operation.opcode is CALLA
        offset = int(operand.value) + (0 if absolute else self.offsets()[index])
        reached = self.index_at(offset)
        if reached < 0:
            raise self.error(
                index, f"this branch leads to byte {offset}, where no instruction starts"
            )
        return reached

    def entered_places(self) -> set[int]:
        """The places that have a label, that a branch names, or whose offset is recorded."""
        places = set(self.labels.values())
        for jump in self.jumps:
            places.add(jump.jip)
            places.add(jump.uip)
        places.update([anchor.index for anchor in self.anchors if anchor.is_entry])
        return places

    def retargeted(self, target: Target) -> "Kernel":
        """The same kernel under other settings, checked against them."""
        old = self.target
        if target.platform is not old.platform or (target.grfs, target.mode) != (
            old.grfs,
            old.mode,
        ):
            for index, instruction in enumerate(self.instructions):
                try:
                    check_instruction(instruction, target)
                except IgaDepsError as error:
                    raise self.error(index, error.message) from None
        copy = Kernel(self.name, target, self.instructions, self.labels, self.source)
        copy.jumps = self.jumps
        copy.anchors = self.anchors
        copy.count_at = self.count_at
        copy.inherit(self)
        return copy

    def inherit(self, other: "Kernel") -> None:
        """Take over what no text says."""
        self.is_binary = other.is_binary
        self.origins = other.origins
        self.buffers = other.buffers

    def is_annotated(self) -> bool:
        for instruction in self.instructions:
            if instruction.swsb or instruction.only_waits():
                return True
        return False

    def __len__(self) -> int:
        return len(self.instructions)

    def __repr__(self) -> str:
        return f"<Kernel {self.name}: {len(self.instructions)} instructions for {self.target.name}>"
