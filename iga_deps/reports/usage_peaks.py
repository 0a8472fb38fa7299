"""The most registers that are live at once, and the most tokens in flight."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.deps.depset import EMPTY, NO_LIMIT, DepSet, depset_of, grf_of_row
from iga_deps.deps.instructions.waits import NO_WAITS, written_waits
from iga_deps.deps.ordering.effects import sure_writes
from iga_deps.deps.ordering.liveness import Liveness
from iga_deps.deps.subject import Subject
from iga_deps.hardware.pipes import TOKEN
from iga_deps.kernel.flow.dataflow import Dataflow
from iga_deps.kernel.flow.loops import find_loops, innermost_loops
from iga_deps.kernel.flow.regions import Exit, find_regions


@final
class Peak:
    """The highest count, and the first instruction that has it. `index` is -1 for a count of 0."""

    def __init__(self, count: int, index: int) -> None:
        self.count: Final = count
        self.index: Final = index

    def __reduce__(self) -> tuple[object, tuple[int, int]]:
        return Peak, (self.count, self.index)

    def __repr__(self) -> str:
        return f"<Peak {self.count} at instruction {self.index}>"


def live_peak(subject: Subject) -> Peak:
    """Registers are counted for one channel, as a register allocator counts them."""
    ops = subject.ops(False)
    reads = [EMPTY if op.instruction.only_waits() else op.reads for op in ops]
    kills = [sure_writes(op) for op in ops]
    _add_beginnings(subject, kills)
    counts = Liveness(subject.graph, subject.target, reads, kills, True).counts
    for index, op in enumerate(ops):
        if op.instruction.only_waits():
            counts[index] = 0
    return _peak(counts)


def _add_beginnings(subject: Subject, kills: list[DepSet]) -> None:
    """Let each GRF that the text writes before it reads it be free until that write.

    A message reads all of its header, though the code may set only one dword of it. The other bytes
    would then be live from the start of the kernel. But inside a loop they may come from the trip
    before, so there the register begins just ahead of the outermost loop.
    """
    ops, grf_bytes = subject.ops(False), subject.target.grf_bytes
    loops = innermost_loops(find_loops(subject.graph), len(ops))
    is_mentioned = vec[i64]([0] * (NO_LIMIT // grf_bytes))
    for index, op in enumerate(ops):
        for row in op.reads.rows:
            is_mentioned[grf_of_row(row, grf_bytes)] = 1
        for row in op.writes.rows:
            grf = grf_of_row(row, grf_bytes)
            if not is_mentioned[grf]:
                is_mentioned[grf] = 1
                place, loop = index, loops[index]
                while loop is not None:
                    place, loop = loop.start - 1, loop.parent
                if place >= 0:
                    whole = depset_of([range(grf * grf_bytes, (grf + 1) * grf_bytes)])
                    kills[place] = kills[place].union(whole)


def token_peak(subject: Subject) -> Peak:
    flights = _TokensInFlight(subject)
    flights.solve()
    return _peak(flights.counts)


def _peak(counts: vec[i64]) -> Peak:
    highest: i64 = 0
    place: i64 = -1
    for index in range(len(counts)):
        if counts[index] > highest:
            highest, place = counts[index], index
    return Peak(highest, place)


@final
class _TokensInFlight(Dataflow):
    """State: the tokens in flight, and those among them whose owner has a result.

    Join: union. Transfer: setting a token adds it, and a wait for its `.dst` removes it. So does
    a wait for its `.src` if there is no result.
    """

    def __init__(self, subject: Subject) -> None:
        super().__init__(find_regions(subject.graph))
        self.target: Final = subject.target
        self.ops: Final = subject.ops(False)
        self.counts: Final = vec[i64]([0] * len(self.ops))  # after each that sets a token
        self.flying_at: Final = vec[i64]([0] * len(self.regions))
        self.writing_at: Final = vec[i64]([0] * len(self.regions))
        self.flying: i64 = 0
        self.writing: i64 = 0

    def load(self, number: i64, assumes_worst: bool) -> None:
        self.flying, self.writing = self.flying_at[number], self.writing_at[number]

    def transfer(self, start: i64, end: i64) -> None:
        for index in range(start, end):
            op = self.ops[index]
            waits = written_waits(op.instruction, self.target, False)
            if waits is NO_WAITS:
                continue
            finished = waits.dst | waits.claimed
            self.writing &= ~finished
            has_no_result = ~self.writing
            self.flying &= ~((waits.src | finished) & has_no_result)
            if op.pipe == TOKEN and waits.token >= 0:
                token: i64 = 1 << waits.token
                self.flying |= token
                self.writing |= token * i64(op.writes.summary != 0)
                self.counts[index] = int(self.flying).bit_count()

    def join(self, edge: Exit) -> bool:
        flying, writing = self.flying_at[edge.target], self.writing_at[edge.target]
        self.flying_at[edge.target] = flying | self.flying
        self.writing_at[edge.target] = writing | self.writing
        return (self.flying & ~flying) != 0 or (self.writing & ~writing) != 0
