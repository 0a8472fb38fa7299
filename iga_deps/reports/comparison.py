"""A kernel beside the same kernel before an edit."""

from itertools import zip_longest
from typing import Final, NamedTuple, final

from iga_deps.deps.ops import Op
from iga_deps.isa.opcodes import MOV
from iga_deps.isa.types import FLOATING
from iga_deps.kernel.kernel import Kernel
from iga_deps.linter.analysis import find_all
from iga_deps.linter.subject import Subject
from iga_deps.reports.loops import Loop, find_loops
from iga_deps.reports.timing import Cost, Model

# What a trip is there to do, in the order in which it is looked for.
_KINDS_OF_WORK: Final = ["dpas work", "floating-point work", "data"]


class LoopPair(NamedTuple):
    """A new trip does `factor` times as much `work` as an old one, as after unrolling."""

    old: Loop | None
    new: Loop | None
    work: str
    factor: float

    @property
    def change(self) -> float | None:
        """In cycles for the same work: -0.1 is a tenth fewer."""
        if self.old is None or self.new is None or not (self.old.bound and self.new.bound):
            return None
        return self.new.cycles_per_trip / self.factor / self.old.cycles_per_trip - 1


@final
class Comparison:
    """The older `kernel` with its `cost` and `errors`, and its `loops` paired with the new ones."""

    def __init__(self, kernel: Kernel, cost: Cost, errors: int, loops: list[LoopPair]) -> None:
        self.kernel: Final = kernel
        self.cost: Final = cost
        self.errors: Final = errors
        self.loops: Final = loops

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return Comparison, (self.kernel, self.cost, self.errors, self.loops)


def compare(kernel: Kernel, new: Model, new_loops: list[Loop]) -> Comparison:
    old = Model(Subject(kernel))
    pairs = _matched(find_loops(old), kernel, new_loops, new.subject.kernel)
    errors = sum([finding.is_error() for finding in find_all(old.subject, False)])
    return Comparison(
        kernel, old.cost(), errors, [_paired(a, old.ops, b, new.ops) for a, b in pairs]
    )


def _matched(
    old: list[Loop], old_kernel: Kernel, new: list[Loop], new_kernel: Kernel
) -> list[tuple[Loop | None, Loop | None]]:
    """Equally many loops go by their order. Otherwise labels decide, and then the order."""
    pairs: list[tuple[Loop | None, Loop | None]] = []
    old_left = {loop.first: loop for loop in old}
    new_left = {loop.first: loop for loop in new}
    if len(old) != len(new):
        for name, place in new_kernel.labels.items():
            if place in new_left and old_kernel.labels.get(name, -1) in old_left:
                pairs.append((old_left.pop(old_kernel.labels[name]), new_left.pop(place)))
    return pairs + list(zip_longest(old_left.values(), new_left.values()))


def _paired(old: Loop | None, old_ops: list[Op], new: Loop | None, new_ops: list[Op]) -> LoopPair:
    if old is not None and new is not None:
        for kind, before, after in zip(
            _KINDS_OF_WORK, _work(old, old_ops), _work(new, new_ops), strict=True
        ):
            if before and after:
                # An edit that saves a few operations leaves a trip the job that it had.
                is_unrolled = max(before, after) >= 1.5 * min(before, after)
                return LoopPair(old, new, kind, after / before if is_unrolled else 1.0)
    return LoopPair(old, new, "", 1.0)


def _work(loop: Loop, ops: list[Op]) -> list[int]:
    """The rows of `dpas`, the channels of floating-point arithmetic, and the GRFs of data."""
    rows = channels = grfs = 0
    for run in loop.trip:
        for op in ops[run.start : run.stop]:
            instruction, message = op.instruction, op.message
            if message is not None:
                grfs += message.dst.least + message.src1.least
            elif instruction.operation.repeat:
                rows += instruction.operation.repeat
            elif instruction.source_traits & FLOATING and instruction.operation.opcode is not MOV:
                channels += instruction.size
    return [rows, channels, grfs]
