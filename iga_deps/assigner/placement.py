"""Walks the regions with real tokens, and carries what is pending along their edges.

Each region is walked again whenever more is found to be pending at its top. Tokens are chosen
on the first visit and then stay, while the waits are placed anew each time. What is pending at
a top only grows, so the walks end, and the last walk of each region has seen every path.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.assigner.board import Board
from iga_deps.assigner.clock import blend
from iga_deps.assigner.nodes import MOST_VISITS
from iga_deps.assigner.placer import Placer
from iga_deps.assigner.program import Program
from iga_deps.deps.regions import Exit, Region
from iga_deps.deps.worklist import Worklist


@final
@mypyc_attr(acyclic=True)
class _Top:
    """What is pending at the top of a region."""

    def __init__(self, normal: Board, fused: Board, times: vec[i64]) -> None:
        self.normal: Final = normal
        self.fused: Final = fused
        self.times = times
        self.is_loop = False


@final
class Placement:
    def __init__(self, program: Program, placer: Placer) -> None:
        self.program: Final = program
        self.nodes: Final = program.nodes
        self.placer: Final = placer
        self.normal: Final = placer.normal
        self.fused: Final = placer.fused
        self.branch_cycles: Final[i64] = program.target.platform.latency.branch
        self.tops: Final[list[_Top | None]] = [None] * len(program.regions)
        self.work: Final = Worklist(len(program.regions))
        self.repeated: Final = vec[i64]([0] * len(program.regions))

    def run(self) -> None:
        number = self.work.pop()
        while number >= 0:
            region = self.program.regions[number]
            self._load(number, region)
            self._walk(region)
            number = self.work.pop()

    def _walk(self, region: Region) -> None:
        index = region.start
        for edge in region.exits:
            while index < edge.end:
                self.placer.step(self.nodes[index])
                index += 1
            if self.work.visits[edge.target] < MOST_VISITS and self._join(edge):
                self.work.push(edge.target)
        while index < region.end:
            self.placer.step(self.nodes[index])
            index += 1

    def _load(self, number: i64, region: Region) -> None:
        top = self.tops[number]
        self.normal.clear()
        self.fused.clear()
        if self.work.visits[number] == MOST_VISITS:
            used, lags = self.placer.used, self.program.target.send_early_src
            self.normal.assume_worst(used, lags)
            if self.program.fused:
                self.fused.assume_worst(used, lags)
        elif top is not None:
            self.normal.copy(top.normal)
            self.fused.copy(top.fused)
        times = vec[i64]() if top is None else top.times
        self.placer.enter(region, times, self.work.visits[number] == 1)

    def _join(self, edge: Exit) -> bool:
        following = self.nodes[self.program.regions[edge.target].start]
        times = self.placer.clock.save(following, 0 if edge.falls_through else self.branch_cycles)
        top = self.tops[edge.target]
        if top is None:
            fused = Board(len(self.normal.owners)) if self.program.fused else self.fused
            top = self.tops[edge.target] = _Top(Board(len(self.normal.owners)), fused, times)
        elif following.index < edge.end:  # most trips of a loop come this way
            top.times = times
        elif top.is_loop:
            pass
        elif edge.falls_through:  # the likeliest way in, since a thread runs both arms
            blend(times, top.times, top.normal.unfinished & ~self.normal.unfinished)
            top.times = times
        else:
            blend(top.times, times, self.normal.unfinished)
        if following.index < edge.end and not top.is_loop:
            top.is_loop = True
            self._repeat(edge.target, edge.end)
        elif following.index > edge.end and self.placer.first_visit:
            self.placer.chooser.note_bypass(following.index)
        grew = top.normal.join(self.normal)
        return (self.program.fused and top.fused.join(self.fused)) or grew

    def _repeat(self, number: i64, end: i64) -> None:
        """Place a loop's waits once more, now that the times of its last trip are known."""
        regions = self.program.regions
        while number < len(regions) and regions[number].start < end and regions[number].end > 0:
            if self.work.visits[number] != 1 or self.repeated[number]:
                return
            self.repeated[number] = 1
            self.work.push(number)
            number += 1
