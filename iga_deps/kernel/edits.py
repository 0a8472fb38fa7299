"""A change to a kernel, as the one value that every writer takes."""

from collections.abc import Iterable
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.errors import IgaDepsError, OperandError
from iga_deps.hardware.checks import check_instruction
from iga_deps.isa.instruction import COMPACTED, Instruction, Notes, Options
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import NO_SWSB
from iga_deps.isa.syncs import sync_nop
from iga_deps.kernel.bisection import count_below
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.layout import Layout
from iga_deps.kernel.offsets import Anchor, landing, own
from iga_deps.kernel.source import Source
from iga_deps.kernel.steps import NOTHING, Step


@final
class Edits:
    """A step for each instruction that stays, in the new order, and what comes `after` them all.

    A step annotates its instruction, inserts others before it, or replaces it. An instruction
    without a step is removed. The steps may come in another order than the instructions, as long as
    none crosses one of the kernel's `boundaries`. Labels and entries then stay where they are, and
    all else goes with its instruction.

    Making the value brings each constant that is a distance in bytes up to date, in a copy of its
    step, and refuses edits that would send a branch astray.
    """

    def __init__(
        self, kernel: Kernel, steps: list[Step], after: tuple[Instruction, ...] = NOTHING
    ) -> None:
        indices = vec[i64]([step.index for step in steps])
        self.kernel: Final = kernel
        self.steps: Final = steps.copy()
        self.after: Final = after
        self.reorders: Final = not _ascends(indices)
        # For each step, the place of the input at which it is written.
        self.destinations: Final = vec[i64](sorted(indices)) if self.reorders else indices
        self._layout: Layout | None = None
        if self.reorders:
            self._check_moves()
        for step in steps:
            if step.instruction is not kernel.instructions[step.index]:
                self._check_replacement(step)
        self._check_fixed_stretches()
        self._update_displacements()

    @property
    def layout(self) -> Layout:
        if self._layout is None:
            end = len(self.kernel.instructions)
            self._layout = Layout(self.kernel, self.steps, self.destinations, end)
        return self._layout

    def _check_moves(self) -> None:
        if not _ascends(self.destinations):
            raise ValueError("an instruction has two steps")
        boundaries = vec[i64](sorted(self.kernel.boundaries()))
        for number, step in enumerate(self.steps):
            passed = count_below(boundaries, step.index + 1)
            if passed != count_below(boundaries, self.destinations[number] + 1):
                place = self.kernel.place(step.index)
                raise ValueError(f"{place} cannot move across a label, a branch or an entry")

    def _check_replacement(self, step: Step) -> None:
        kernel = self.kernel
        if _code_operands(step.instruction) != _code_operands(kernel.instructions[step.index]):
            raise ValueError(f"{kernel.place(step.index)}: an edit cannot change where code leads")
        try:
            check_instruction(step.instruction, kernel.target)
        except OperandError as error:
            raise kernel.error(step.index, f"as `{step.instruction}`: {error.message}") from None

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
        steps, displacements = self.steps, self.kernel.references.displacements
        numbers = {int(step.index): n for n, step in enumerate(steps)} if displacements else {}
        for displacement in displacements:
            number = numbers.get(displacement.index)
            if number is not None:
                step = steps[number]
                updated = self.layout.with_constant(step.instruction, displacement)
                steps[number] = step.with_instruction(step.index, updated)

    def moved_anchors(self) -> list[Anchor]:
        """The recorded offsets that change, and that no writer will move along."""
        kernel = self.kernel
        if kernel.movable or not kernel.anchors:
            return []
        if self.reorders:
            return self.layout.moved_anchors()
        last = max([anchor.index for anchor in kernel.anchors])  # mostly it is near the start
        return Layout(kernel, self.steps, self.destinations, last).moved_anchors()

    def changes_anything(self) -> bool:
        instructions = self.kernel.instructions
        if self.reorders or len(self.after) > 0 or len(self.steps) < len(instructions):
            return True
        for step in self.steps:
            is_replaced = step.instruction is not instructions[step.index]
            if is_replaced or len(step.before) > 0 or step.reannotates():
                return True
        return False

    def instruction_count(self) -> int:
        count = len(self.steps) + len(self.after)
        for step in self.steps:
            count += len(step.before)
        return count

    def instructions(self, spans: vec[i64] | None = None) -> list[Instruction]:
        """Those of the edited kernel.

        `spans` says where a writer has put them in its text, with the `start`, `body_end` and `end`
        of each in a row. Without it they still point into the text of the input.
        """
        made: list[Instruction] = []
        for step in self.steps:
            for inserted in step.before:
                made.append(_placed(inserted, inserted.options, inserted.notes, spans, len(made)))
            notes = self._renumbered(step.instruction.notes)
            made.append(_placed(step.instruction, step.options(), notes, spans, len(made)))
        for inserted in self.after:
            made.append(_placed(inserted, inserted.options, inserted.notes, spans, len(made)))
        return made

    def _renumbered(self, notes: Notes | None) -> Notes | None:
        if notes is None or not notes.after:
            return notes
        layout = self.layout
        staying = [index for index in notes.after if not layout.is_removed(index)]
        return notes.replace(after=[layout.places[own(index)] for index in staying])

    def applied(
        self, instructions: list[Instruction], source: Source | None = None, count_at: i64 = -1
    ) -> Kernel:
        """The edited kernel, from `instructions()` and the text that a writer has made of them."""
        kernel, layout = self.kernel, self.layout
        places = layout.places
        anchors = [
            Anchor(anchor.name, places[anchor.point()], anchor.is_entry)
            for anchor in kernel.anchors
            if anchor.is_entry or not layout.is_removed(anchor.index)
        ]
        return kernel.replace(
            instructions=instructions,
            labels={name: int(places[landing(place)]) for name, place in kernel.labels.items()},
            anchors=sorted(anchors, key=Anchor.point),
            source=source,
            count_at=count_at,
        )

    def then(self, later: "Edits") -> "Edits":
        """These edits followed by `later` ones of their result, as edits of the same kernel."""
        between, final_places = self.layout.places, later.layout.places
        earlier = {int(between[own(step.index)]): step for step in self.steps}
        entered = self.kernel.entered_places()
        landings = {int(final_places[landing(between[landing(place)])]) for place in entered}
        steps: list[Step] = []
        inserted: list[Instruction] = []
        for second in later.steps:
            inserted += second.before
            first = earlier.get(second.index)
            if first is None:
                inserted.append(second.emitted())
                continue
            step = _combined(first, second, later.kernel.instructions[second.index])
            step.before = tuple(inserted)
            own_place = final_places[own(second.index)]
            step.before_label = _count_before_label(own_place - len(inserted), own_place, landings)
            steps.append(step)
            inserted = []
        edits = Edits(self.kernel, steps, (*inserted, *later.after))
        if {int(edits.layout.places[landing(place)]) for place in entered} != landings:
            message = "these changes cannot be made in one go; save after the first of them"
            raise IgaDepsError(message, self.kernel.path)
        return edits

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return Edits, (self.kernel, self.steps, self.after)


def _ascends(numbers: vec[i64]) -> bool:
    for position in range(1, len(numbers)):
        if numbers[position] <= numbers[position - 1]:
            return False
    return True


def _code_operands(instruction: Instruction) -> list[str]:
    """What makes it refer to code: the mnemonic of a branch, any labels, and `ip`."""
    is_branch = instruction.operation.form is Form.BRANCH
    names = [instruction.operation.text] if is_branch else []
    for operand in (instruction.dst, *instruction.sources):
        if operand is not None and operand.is_code_address:
            names.append(str(operand))
    return names


def _placed(
    instruction: Instruction, options: Options, notes: Notes | None, spans: vec[i64] | None, n: i64
) -> Instruction:
    if spans is None:
        start, body_end, end = instruction.start, instruction.body_end, instruction.end
        return instruction.copied(options, notes, start, body_end, end)
    return instruction.copied(options, notes, spans[3 * n], spans[3 * n + 1], spans[3 * n + 2])


def _combined(first: Step, second: Step, between: Instruction) -> Step:
    """One step that does both. `between` is the instruction that the first has made."""
    instruction = first.instruction
    if second.instruction is not between:
        instruction = second.instruction.replace(notes=instruction.notes)
    elif first.regroups():  # it may have lost its compacted form, which must not come back
        instruction = first.emitted()
    return second.with_instruction(first.index, instruction)


def _count_before_label(start: i64, end: i64, landings: set[int]) -> i64:
    """How many of the instructions from `start` up to `end` stand ahead of a label."""
    for place in range(start + 1, end + 1):
        if place in landings:
            return place - start
    return 0


def rearranged(kernel: Kernel, instructions: Iterable[Instruction]) -> Edits:
    """The edits that leave these instructions, in this order.

    Each is one of the kernel's, or a copy of one that `Instruction.replace` has made.
    """
    indices: dict[int, list[int]] = {}
    for index in reversed(range(len(kernel.instructions))):
        indices.setdefault(kernel.instructions[index].identity(), []).append(index)
    steps: list[Step] = []
    for each in instructions:
        if not indices.get(each.identity()):
            raise ValueError(f"`{each}` is given twice, or is no instruction of this kernel")
        steps.append(Step(kernel.target, indices[each.identity()].pop(), each, each.swsb))
    return Edits(kernel, steps)


def reordering(kernel: Kernel, order: Iterable[int]) -> Edits:
    """The edits that leave the instructions with these indices, in this order."""
    steps = unchanged_steps(kernel)
    return Edits(kernel, [steps[index] for index in order])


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
