"""`assign` and `strip`."""

from collections.abc import Iterable
from functools import cached_property
from typing import Unpack

from iga_deps.api.options import TargetOptions, retargeted
from iga_deps.assigner.constraints import Constraints
from iga_deps.assigner.phases import NOTABLE_LOSS, assign_waits, edits_of
from iga_deps.isa.instruction import Instruction
from iga_deps.kernel.edits import Edits, stripping, unchanged_steps
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.source import decode
from iga_deps.kernel.steps import Step, encode_field, encode_inserted
from iga_deps.text.output import edited_kernel, edited_text


class Assignment:
    """A kernel with new annotations. Each form of it is made when it is first asked for."""

    def __init__(self, edits: Edits, roomier: list[Step] | None = None) -> None:
        self.edits = edits
        self._roomier = roomier  # the steps that would not keep the recorded offsets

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
        """What the author could do to get a faster result."""
        if self._roomier is None:
            return []
        from iga_deps.api.reporting import cost

        kernel = self.edits.kernel
        faster = edited_kernel(edits_of(kernel, self._roomier))
        loss = cost(self.kernel).cycles / cost(faster).cycles - 1
        if loss <= NOTABLE_LOSS:
            return []
        return [
            f"keeping the offset of `{kernel.anchors[-1].name}` costs {loss:.0%} more modelled"
            " cycles; assign the program's binary instead, or pass --fresh and update that offset"
        ]

    @cached_property
    def binary(self) -> bytes:
        """Machine code. Needs libiga64."""
        from iga_deps.binary.code import assembled

        return assembled(self.edits, self.kernel)


def assign(
    kernel: Kernel,
    *,
    keep: bool = False,
    fresh: bool = False,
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
        reserved=tuple(reserve_tokens),
        fragment=fragment,
        serialize=serialize,
        macros=macros,
        forward=forward,
    )
    if constraints.keep_all and not serialize and _is_complete(kernel, fragment):
        return Assignment(Edits(kernel, unchanged_steps(kernel)))
    outcome = assign_waits(kernel, constraints)
    return Assignment(edits_of(kernel, outcome.steps), outcome.roomier)


def _is_complete(kernel: Kernel, fragment: bool) -> bool:
    """The linter tells more paths apart than the assigner, which might add to its own output."""
    from iga_deps.linter.analysis import find_all
    from iga_deps.linter.subject import Subject

    notes = [each.notes for each in kernel.instructions if each.notes is not None]
    has_orders = any(each.after or each.after_bytes for each in notes)
    return not has_orders and not find_all(Subject(kernel, fragment), True)


def strip(kernel: Kernel) -> Assignment:
    """Remove annotations, waiting syncs and `dpas` grouping."""
    return Assignment(stripping(kernel))
