"""A change to a kernel, as the one value that every writer takes."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.isa.instruction import COMPACTED, Instruction
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import NO_SWSB
from iga_deps.isa.syncs import sync_nop
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.layout import Layout
from iga_deps.kernel.offsets import Anchor, landing, own
from iga_deps.kernel.source import Source
from iga_deps.kernel.steps import NOTHING, Step


@final
class Edits:
    """A step for each instruction that stays, in the kernel's order, and what comes `after` all.

    A step annotates its instruction, inserts others before it, or replaces it. An instruction
    without a step is removed. Making the value also replaces each instruction that holds a
    distance in bytes which has changed, and refuses edits that would send a branch astray.
    """

    def __init__(
        self, kernel: Kernel, steps: list[Step], after: tuple[Instruction, ...] = NOTHING
    ) -> None:
        previous: i64 = -1
        for step in steps:
            if step.index <= previous:
                raise ValueError(f"the step for instruction {step.index} is out of order")
            previous = step.index
        self.kernel: Final = kernel
        self.steps: Final = steps
        self.after: Final = after
        self._layout: Layout | None = None
        self._check_fixed_stretches()
        self._update_displacements()

    @property
    def layout(self) -> Layout:
        if self._layout is None:
            self._layout = Layout(self.kernel, self.steps, len(self.kernel.instructions))
        return self._layout

    def _check_fixed_stretches(self) -> None:
        kernel = self.kernel
        for stretch in kernel.references.fixed:
            moved = min(self.layout.first_moved(stretch), len(kernel.instructions) - 1)
            if moved >= 0:
                name = kernel.instructions[stretch.index].operation.text
                raise kernel.error(
                    stretch.index,
                    f"this {name} {stretch.reason}, so the code that it may reach cannot move, but"
                    f" {kernel.place(moved)} would. Leave a `sync.nop null` there as room for a"
                    " wait, or if the target is outside this code, say `// iga-deps: external`",
                )

    def _update_displacements(self) -> None:
        displacements = self.kernel.references.displacements
        by_index = {int(step.index): step for step in self.steps} if displacements else {}
        for displacement in displacements:
            step = by_index.get(displacement.index)
            if step is not None:
                step.instruction = self.layout.with_constant(step.instruction, displacement)

    def moved_anchors(self) -> list[Anchor]:
        """The recorded offsets that change, and that no writer will move along."""
        kernel = self.kernel
        if kernel.movable or not kernel.anchors:
            return []
        last = max([anchor.index for anchor in kernel.anchors])  # mostly it is near the start
        return Layout(kernel, self.steps, last).moved_anchors()

    def changes_anything(self) -> bool:
        instructions = self.kernel.instructions
        for step in self.steps:
            if (
                step.before
                or step.reannotates()
                or step.instruction is not instructions[step.index]
            ):
                return True
        return len(self.after) > 0 or len(self.steps) < len(instructions)

    def instruction_count(self) -> int:
        count = len(self.steps) + len(self.after)
        for step in self.steps:
            count += len(step.before)
        return count

    def instructions(self) -> list[Instruction]:
        """Those of the edited kernel. Each is a fresh copy that has no place in a text yet."""
        made: list[Instruction] = []
        places: dict[int, int] = {}
        for step in self.steps:
            for inserted in step.before:
                made.append(inserted.with_options(inserted.options))
            instruction = step.instruction.with_options(step.options())
            if instruction.notes is not None:
                places[step.index] = len(made)
                instruction.notes = instruction.notes.moved(places)
            made.append(instruction)
        return made + [each.with_options(each.options) for each in self.after]

    def applied(
        self, instructions: list[Instruction], source: Source | None = None, count_at: i64 = -1
    ) -> Kernel:
        """The edited kernel, from `instructions()` and the text that a writer has made of them."""
        kernel, layout = self.kernel, self.layout
        places = layout.places
        return kernel.replace(
            instructions=instructions,
            labels={name: int(places[landing(place)]) for name, place in kernel.labels.items()},
            anchors=[
                Anchor(anchor.name, places[anchor.point()], anchor.is_entry)
                for anchor in kernel.anchors
                if anchor.is_entry or not layout.is_removed(anchor.index)
            ],
            source=source,
            count_at=count_at,
        )

    def then(self, later: "Edits") -> "Edits":
        """These edits followed by `later` ones of their result, as edits of the same kernel."""
        places = self.layout.places
        earlier = {int(places[own(step.index)]): step for step in self.steps}
        steps: list[Step] = []
        inserted: list[Instruction] = []
        for step in later.steps:
            inserted += step.before
            first = earlier.get(step.index)
            if first is None:
                inserted.append(step.instruction.with_options(step.options()))
                continue
            is_replaced = step.instruction.operation is not first.instruction.operation
            kept = step.instruction if is_replaced else self.kernel.instructions[first.index]
            merged = Step(step.target, first.index, kept, step.swsb)
            merged.before, merged.atomic = tuple(inserted), step.atomic
            merged.forward = step.forward
            steps.append(merged)
            inserted = []
        return Edits(self.kernel, steps, (*inserted, *later.after))

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return Edits, (self.kernel, self.steps, self.after)


def unchanged_steps(kernel: Kernel) -> list[Step]:
    target = kernel.target
    return [Step(target, n, each, each.swsb) for n, each in enumerate(kernel.instructions)]


def stripping(kernel: Kernel) -> Edits:
    """Takes every annotation away. Where nothing may move, a bare `sync.nop` stays for a wait."""
    fixed = kernel.fixed_places()
    steps: list[Step] = []
    for step in unchanged_steps(kernel):
        instruction = step.instruction
        step.swsb = NO_SWSB
        if instruction.only_waits():
            if step.index not in fixed:
                continue
            if instruction.operation.function != "nop":
                step.instruction = sync_nop(NO_SWSB, instruction.has(COMPACTED))
        elif instruction.operation.form is Form.DPAS:
            # Without {Atomic} it would lose its compacted form, and with that its size.
            step.atomic = step.atomic and step.index in fixed and instruction.has(COMPACTED)
            step.forward = step.forward and step.atomic
        steps.append(step)
    return Edits(kernel, steps)
