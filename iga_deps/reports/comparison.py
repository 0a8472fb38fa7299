"""A kernel beside the same kernel before an edit."""

from itertools import zip_longest
from typing import Final, NamedTuple, final

from iga_deps.deps.ops import Op
from iga_deps.deps.subject import Subject
from iga_deps.isa.opcodes import MOV
from iga_deps.isa.types import FLOATING
from iga_deps.kernel.kernel import Kernel
from iga_deps.linter.analysis import find_all
from iga_deps.reports.loops import Loop, find_loops
from iga_deps.reports.timed_path import TimedPath, legs_of_run
from iga_deps.reports.timing import Cost, Model
from iga_deps.reports.trips import ASSUMED_TRIPS, Router

# What a trip is there to do, in the order in which it is looked for.
_KINDS_OF_WORK: Final = ["dpas work", "floating-point work", "data"]
# A trip counts as unrolled from this many times the work. An edit that only saves a few operations
# leaves a trip the job that it had.
_UNROLLED: Final = 1.5
_DEEPEST_NEST: Final = 8  # deeper loops count once, so that the figures stay meaningful


class LoopPair(NamedTuple):
    """A new trip does `factor` times as much `work` as an old one, as after unrolling.

    `old_cycles` and `new_cycles` are for the same work: that of one old trip, in which each inner
    loop runs its assumed trips. They are 0 unless both loops are timed.
    """

    old: Loop | None
    new: Loop | None
    work: str
    factor: float
    old_cycles: float = 0.0
    new_cycles: float = 0.0

    @property
    def change(self) -> float | None:
        """In cycles for the same work: -0.1 is a tenth fewer."""
        return self.new_cycles / self.old_cycles - 1 if self.old_cycles else None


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


def compare(
    kernel: Kernel, executed: list[range] | None, new: Model, new_loops: list[Loop]
) -> Comparison:
    """`executed` is the path of a real thread through the older `kernel`, if that is known."""
    old = Model(Subject(kernel))
    run = None if executed is None else legs_of_run(old.subject.graph, executed)
    router = Router(old, run)
    old_loops = find_loops(old, router)
    old_efforts, new_efforts = _efforts(old_loops, old.ops), _efforts(new_loops, new.ops)
    pairs = [
        _paired(before, old_efforts, after, new_efforts)
        for before, after in _matched(old_loops, kernel, new_loops, new.subject.kernel)
    ]
    errors = sum([finding.is_error() for finding in find_all(old.subject, False)])
    return Comparison(kernel, TimedPath(old, router, run).cost, errors, pairs)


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


@final
class _Effort:
    """The cycles and each kind of work of a trip in which inner loops run their assumed trips.

    `inner_cycles` and `inner_work` are those of one trip of each loop directly inside it.
    """

    def __init__(self, cycles: float, work: list[float]) -> None:
        self.cycles = cycles
        self.work: Final = work
        self.inner_loops = 0
        self.inner_cycles = 0.0
        self.inner_work: Final = [0.0] * len(work)

    def add_inner(self, inner: "_Effort", once: "_Effort") -> None:
        """`once` is the share of the inner loop that has been counted already."""
        self.inner_loops += 1
        self.inner_cycles += inner.cycles
        self.cycles += ASSUMED_TRIPS * inner.cycles - once.cycles
        for kind in range(len(self.work)):
            self.inner_work[kind] += inner.work[kind]
            self.work[kind] += ASSUMED_TRIPS * inner.work[kind] - once.work[kind]


def _efforts(loops: list[Loop], ops: list[Op]) -> dict[int, _Effort]:
    """By the first instruction of each timed loop."""
    timed = {loop.first: loop for loop in loops if loop.bound}
    once = {first: _Effort(each.cycles_per_trip, _work(each, ops)) for first, each in timed.items()}
    efforts: dict[int, _Effort] = {}
    for loop in reversed(timed.values()):  # inner loops come first
        effort = efforts[loop.first] = _Effort(loop.cycles_per_trip, once[loop.first].work.copy())
        for stretch in loop.trip if loop.depth < _DEEPEST_NEST else []:
            if stretch.start in efforts and timed[stretch.start].depth == loop.depth + 1:
                effort.add_inner(efforts[stretch.start], once[stretch.start])
    return efforts


def _paired(
    old: Loop | None, olds: dict[int, _Effort], new: Loop | None, news: dict[int, _Effort]
) -> LoopPair:
    if old is None or new is None or not (old.bound and new.bound):
        return LoopPair(old, new, "", 1.0)
    before, after = olds[old.first], news[new.first]
    kinds = [n for n in range(len(_KINDS_OF_WORK)) if before.work[n] and after.work[n]]
    if not kinds:
        return LoopPair(old, new, "", 1.0, before.cycles, after.cycles)
    kind = kinds[0]
    name, surplus = _KINDS_OF_WORK[kind], after.work[kind] - before.work[kind]
    if before.inner_loops == after.inner_loops and after.inner_work[kind]:
        # An inner loop that was unrolled or peeled needs fewer trips for the same work.
        fewer_trips = surplus / after.inner_work[kind]
        if fewer_trips < ASSUMED_TRIPS:
            cycles = after.cycles - fewer_trips * after.inner_cycles
            return LoopPair(old, new, name, 1.0, before.cycles, cycles)
    factor = after.work[kind] / before.work[kind]
    if 1 / _UNROLLED < factor < _UNROLLED:
        factor = 1.0
    return LoopPair(old, new, name, factor, before.cycles, after.cycles / factor)


def _work(loop: Loop, ops: list[Op]) -> list[float]:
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
    return [float(rows), float(channels), float(grfs)]
