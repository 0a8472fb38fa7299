"""`assign` and `strip`."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Unpack
from warnings import warn

from iga_deps.api.options import TargetOptions, retargeted
from iga_deps.assigner.constraints import Constraints
from iga_deps.assigner.notes import Remarks, offset_note, order_notes, unknown_notes
from iga_deps.assigner.phases import NOTABLE_LOSS, assign_waits, edits_of
from iga_deps.errors import IgaDepsError
from iga_deps.isa.instruction import Instruction
from iga_deps.kernel.edits import Edits, stripping, unchanged_steps
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import own
from iga_deps.kernel.source import decode
from iga_deps.kernel.steps import Step, encode_field, encode_inserted
from iga_deps.text.output import edited_kernel, edited_text


class Assignment:
    """A kernel with new annotations. Each form of it is made when it is first asked for."""

    def __init__(self, edits: Edits, remarks: Remarks | None = None) -> None:
        self.edits = edits
        self._remarks = remarks

    @property
    def steps(self) -> list[Step]:
        """One for each instruction of the input, other than the waiting syncs that were dropped."""
        return self.edits.steps

    @property
    def after(self) -> tuple[Instruction, ...]:
        """The instructions that close a fragment."""
        return self.edits.after

    @property
    def after_fields(self) -> list[int]:
        target = self.edits.kernel.target
        return [encode_field(target, inserted, inserted.swsb) for inserted in self.after]

    @property
    def after_bytes(self) -> list[bytes]:
        return [encode_inserted(self.edits.kernel.target, inserted) for inserted in self.after]

    @cached_property
    def data(self) -> bytes:
        """The annotated assembly, with every comment in the encoding that it had."""
        return edited_text(self.edits)

    @cached_property
    def text(self) -> str:
        return decode(self.data)

    @cached_property
    def kernel(self) -> Kernel:
        return edited_kernel(self.edits)

    @cached_property
    def labels(self) -> dict[str, int]:
        """The byte offset of each label, after insertion."""
        offset = self.edits.layout.landing_offset
        return {name: offset(index) for name, index in self.edits.kernel.labels.items()}

    @property
    def moved(self) -> list[str]:
        """The offsets that a container records and that are no longer where they were."""
        return [anchor.name for anchor in self.edits.moved_anchors()]

    @cached_property
    def notes(self) -> list[str]:
        """What the author should know: what made the result slower, and what was dropped."""
        remarks = self._remarks
        if remarks is None:
            return []
        return [*self._offset_notes(remarks), *order_notes(remarks), *unknown_notes(remarks)]

    def _offset_notes(self, remarks: Remarks) -> list[str]:
        if remarks.steps_if_moved is None:
            return []
        from iga_deps.deps.subject import Subject
        from iga_deps.reports.timing import Model

        moved = edits_of(remarks.kernel, remarks.steps_if_moved)
        kernels = [self.kernel, moved.applied(moved.instructions())]
        cycles, cycles_if_moved = [Model(Subject(each)).cost().cycles for each in kernels]
        loss = cycles / cycles_if_moved - 1
        return [offset_note(remarks.kernel, loss)] if loss > NOTABLE_LOSS else []

    @cached_property
    def _assembled(self) -> tuple[bytes, list[str]]:
        from iga_deps.binary.code import assembled

        found: list[IgaDepsError] = []
        return assembled(self.edits, self.kernel, found), [str(each) for each in found]

    @property
    def binary(self) -> bytes:
        """Machine code. Needs libiga64. A builder's kernel issues its `warnings` as Python's."""
        if self.edits.kernel.source is None:
            for message in self.warnings:
                warn(message, stacklevel=2)
        return self._assembled[0]

    @property
    def warnings(self) -> list[str]:
        """What the assembler finds doubtful in the code, though it encodes it. Needs libiga64."""
        return self._assembled[1]

    @cached_property
    def zebin(self) -> bytes:
        """A program that Intel's runtime loads, of a kernel whose builder was given `declare`."""
        from iga_deps.binary.new_zebin import new_zebin

        return new_zebin([(self.kernel, self.binary)])


def assign(
    kernel: Kernel,
    *,
    keep: bool = False,
    fresh: bool = False,
    move: bool = False,
    reserve_tokens: Iterable[int] = (),
    fragment: bool = False,
    serialize: bool = False,
    macros: str = "auto",
    forward: bool = False,
    **options: Unpack[TargetOptions],
) -> Assignment:
    """Give `kernel` annotations that hold at the strict level. The kernel is not changed."""
    kernel = retargeted(kernel, options)
    constraints = Constraints(
        kernel,
        keep=keep,
        fresh=fresh,
        move=move,
        reserved=tuple(reserve_tokens),
        fragment=fragment,
        serialize=serialize,
        macros=macros,
        forward=forward,
    )
    if constraints.keep_all and not serialize and _is_complete(kernel, fragment):
        return Assignment(Edits(kernel, unchanged_steps(kernel)))
    outcome = assign_waits(kernel, constraints)
    return Assignment(edits_of(kernel, outcome.steps), outcome.remarks)


def assign_reordered(
    moves: Edits, *, fresh: bool = False, reserve_tokens: Iterable[int] = (), **choices: Any
) -> Assignment:
    """Make `moves`, and assign the result. The orders that stay are those of the original (O3).

    Within a block, the caller has to keep a send before each point that it is ordered with.
    `choices` are the other keywords of `assign`, without `keep` and those for the target.
    """
    from iga_deps.assigner.safety.reordered import order_pairs

    kernel = moves.applied(moves.instructions(), moves.kernel.source)
    choices |= {"fresh": fresh, "reserved": tuple(reserve_tokens)}
    orders = [] if fresh else order_pairs(moves)
    outcome = assign_waits(kernel, Constraints(kernel, orders=orders, **choices))
    remarks = outcome.remarks
    if fresh and kernel.is_annotated():  # only the original shows which orders that drops
        original = Constraints(moves.kernel, keeps_offsets=False, **choices)
        dropped = assign_waits(moves.kernel, original).remarks.dropped_orders
        places = moves.layout.places
        remarks.dropped_orders = [places[own(place)] for place in dropped]
    return Assignment(moves.then(edits_of(kernel, outcome.steps)), remarks)


def _is_complete(kernel: Kernel, fragment: bool) -> bool:
    """The linter tells more paths apart than the assigner, which might add to its own output."""
    from iga_deps.deps.subject import Subject
    from iga_deps.linter.analysis import find_all

    notes = [each.notes for each in kernel.instructions if each.notes is not None]
    has_orders = any(each.after or each.after_bytes for each in notes)
    return not has_orders and not find_all(Subject(kernel, fragment), True)


def strip(kernel: Kernel) -> Assignment:
    """Remove annotations, waiting syncs and `dpas` grouping."""
    return Assignment(stripping(kernel))
