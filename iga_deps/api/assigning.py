"""`assign` and `strip`."""

from collections.abc import Iterable
from functools import cached_property
from typing import Unpack

from iga_deps.api.options import TargetOptions, retargeted
from iga_deps.assigner.constraints import Constraints
from iga_deps.assigner.passes import assign_plan
from iga_deps.isa.instruction import Instruction
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.source import decode
from iga_deps.kernel.steps import Plan, Step, encode_field
from iga_deps.kernel.stripping import moved_anchors, strip_plan
from iga_deps.text.output import plan_bytes, plan_kernel


class Assignment:
    """A kernel with new annotations. Each form of it is made when it is first asked for."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    @property
    def steps(self) -> list[Step]:
        """One for each instruction of the input, other than the waiting syncs that were dropped."""
        return self.plan.steps

    @property
    def after(self) -> tuple[Instruction, ...]:
        """The instructions that close a fragment."""
        return self.plan.after

    @property
    def after_fields(self) -> list[int]:
        target = self.plan.kernel.target
        return [encode_field(target, inserted, inserted.swsb) for inserted in self.after]

    @cached_property
    def data(self) -> bytes:
        """The annotated assembly, with every comment in the encoding that it had."""
        return plan_bytes(self.plan)

    @cached_property
    def text(self) -> str:
        return decode(self.data)

    @cached_property
    def kernel(self) -> Kernel:
        return plan_kernel(self.plan, self.data)

    @cached_property
    def labels(self) -> dict[str, int]:
        """The byte offset of each label, after insertion."""
        offsets = self.plan.offsets()
        return {name: offsets[index] for name, index in self.plan.kernel.labels.items()}

    @property
    def moved(self) -> list[str]:
        """The offsets that a container records and that are no longer where they were."""
        return [anchor.name for anchor in moved_anchors(self.plan)]

    @cached_property
    def binary(self) -> bytes:
        """Machine code. Needs libiga64."""
        from iga_deps.binary.library import assemble

        return assemble(self.data, self.plan.kernel.target, self.plan.kernel.path)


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
    return Assignment(assign_plan(kernel, constraints))


def strip(kernel: Kernel) -> Assignment:
    """Remove annotations, waiting syncs and `dpas` grouping."""
    return Assignment(strip_plan(kernel))
