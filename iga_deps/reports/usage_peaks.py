"""The most registers that are live at once, and the most tokens in flight."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.deps.depset import EMPTY
from iga_deps.deps.effects import sure_writes
from iga_deps.deps.liveness import Liveness
from iga_deps.deps.subject import Subject
from iga_deps.deps.waits import NO_WAITS, written_waits
from iga_deps.hardware.pipes import TOKEN
from iga_deps.kernel.flow.dataflow import Dataflow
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
    live = Liveness(subject.graph, subject.target, reads, kills, True).grfs_before_each()
    in_use = _RegistersInUse(subject)
    in_use.solve()
    counts = vec[i64]([0] * len(ops))
    for index, op in enumerate(ops):
        if not op.instruction.only_waits():
            counts[index] = (live[index] & in_use.before[index]).bit_count()
    return _peak(counts)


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
class _RegistersInUse(Dataflow):
    """Finds the GRFs that may hold a value at all, as bits of an integer.

    A message reads all of its header, though the code may set only one dword of it. The other bytes
    are then live from the start of the kernel, but the register is free until that write.

    State: the kernel's inputs, and the GRFs that some path has written. Join: union.
    """

    def __init__(self, subject: Subject) -> None:
        super().__init__(find_regions(subject.graph))
        grf_bytes = subject.target.grf_bytes
        self.writes: Final = [op.writes.grfs(grf_bytes) for op in subject.ops(False)]
        inputs = written = 0  # an input is a GRF that the text reads before it writes it
        for op, writes in zip(subject.ops(False), self.writes, strict=True):
            inputs |= op.reads.grfs(grf_bytes) & ~written
            written |= writes
        self.before: Final = [0] * len(self.writes)  # for each instruction
        self.at_top: Final = [inputs] * len(self.regions)
        self.grfs = 0

    def load(self, number: i64, assumes_worst: bool) -> None:
        self.grfs = self.at_top[number]

    def transfer(self, start: i64, end: i64) -> None:
        for index in range(start, end):
            self.before[index] = self.grfs
            self.grfs |= self.writes[index]

    def join(self, edge: Exit) -> bool:
        known = self.at_top[edge.target]
        self.at_top[edge.target] = known | self.grfs
        return self.at_top[edge.target] != known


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
