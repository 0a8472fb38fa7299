"""A change to a kernel's annotations, as a value."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import ATOMIC, COMPACTED, FORWARD, Instruction, Options
from iga_deps.isa.operands import Immediate
from iga_deps.isa.swsb import Swsb
from iga_deps.kernel.kernel import Jump, Kernel

NOTHING: Final[tuple[Instruction, ...]] = ()


@final
@mypyc_attr(acyclic=True)
class Step:
    """What to emit for one instruction of the input."""

    def __init__(self, target: Target, index: i64, instruction: Instruction, swsb: Swsb) -> None:
        self.target: Final = target
        self.index: Final = index
        self.instruction: Final = instruction
        self.swsb = swsb
        self.before = NOTHING
        self.atomic = instruction.has(ATOMIC)
        self.forward = instruction.has(FORWARD)

    @property
    def tag(self) -> object:
        return self.instruction.tag

    @property
    def field(self) -> int:
        """`swsb` as bits."""
        return encode_field(self.target, self.instruction, self.swsb)

    @property
    def before_fields(self) -> list[int]:
        """The fields of the instructions in `before`."""
        return [encode_field(self.target, inserted, inserted.swsb) for inserted in self.before]

    @property
    def compacted(self) -> bool:
        # Some forms of dpas can be compacted only with {Atomic}, and none is known to with {Fwd}.
        instruction = self.instruction
        if not instruction.has(COMPACTED) or (instruction.has(ATOMIC) and not self.atomic):
            return False
        return self.forward == instruction.has(FORWARD)

    def regroups(self) -> bool:
        instruction = self.instruction
        return self.atomic != instruction.has(ATOMIC) or self.forward != instruction.has(FORWARD)

    def options(self) -> Options:
        """The instruction's options after the change."""
        old = self.instruction.options
        if not self.regroups():
            return old if old.swsb is self.swsb else Options(old.names, self.swsb)
        wanted = {"Atomic": self.atomic, "Fwd": self.forward, "Compacted": self.compacted}
        names = [name for name in old.names if wanted.get(name, True)]
        names += [name for name, on in wanted.items() if on and name not in names]
        return Options(tuple(names), self.swsb)

    def __repr__(self) -> str:
        emitted = [*self.before, self.instruction.with_options(self.options())]
        return f"<Step {self.index}: {'; '.join([str(each) for each in emitted])}>"


def encode_field(target: Target, instruction: Instruction, swsb: Swsb) -> i64:
    return target.field_format(instruction).encode(target.meaning(instruction, swsb))


def code_bytes(instructions: tuple[Instruction, ...]) -> i64:
    size: i64 = 0
    for instruction in instructions:
        size += instruction.code_bytes()
    return size


def _has_constant(branch: Instruction) -> bool:
    sources = branch.sources
    return isinstance(sources[0], Immediate) or isinstance(sources[len(sources) - 1], Immediate)


@final
class Plan:
    """Steps in the kernel's order. An instruction without a step is removed."""

    def __init__(self, kernel: Kernel, steps: list[Step], after: tuple[Instruction, ...]) -> None:
        self.kernel: Final = kernel
        self.steps: Final = steps
        self.after: Final = after

    def offsets(self) -> list[int]:
        """For each place of the input, where a branch to it lands: ahead of what is inserted."""
        offsets: list[int] = []
        offset: i64 = 0
        for step in self.steps:
            while len(offsets) <= step.index:
                offsets.append(offset)
            offset += code_bytes(step.before) + (8 if step.compacted else 16)
        while len(offsets) <= len(self.kernel.instructions):
            offsets.append(offset)
        return offsets

    def numeric_jumps(self) -> dict[int, Jump]:
        """The branches whose targets are byte offsets, which insertions invalidate."""
        instructions = self.kernel.instructions
        return {
            jump.index: jump
            for jump in self.kernel.jumps
            if _has_constant(instructions[jump.index])
        }

    def changes_anything(self) -> bool:
        for step in self.steps:
            if step.before or step.swsb is not step.instruction.swsb or step.regroups():
                return True
        return len(self.after) > 0 or len(self.steps) < len(self.kernel.instructions)

    def instruction_count(self) -> int:
        count = len(self.steps) + len(self.after)
        for step in self.steps:
            count += len(step.before)
        return count
