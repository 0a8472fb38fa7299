"""Which bytes of the GRFs some channel may still read.

State: the live bytes, at the end of each block. The analysis runs backward.
Join: union over the successors on a channel's paths. The calls of a subroutine share its returns.
Transfer: an instruction removes what it surely overwrites, and then adds what it reads.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.deps.depset import ADDRESS, EMPTY, Collector, DepSet
from iga_deps.deps.guards import is_predicated
from iga_deps.deps.ops import Op
from iga_deps.hardware.target import Target
from iga_deps.kernel.flow.dataflow import Dataflow
from iga_deps.kernel.flow.graph import FlowGraph
from iga_deps.kernel.flow.regions import Exit, Region, reversed_regions

_MASK: Final = 0xFFFFFFFF


def live_counts(graph: FlowGraph, ops: list[Op], target: Target) -> vec[i64]:
    """How many GRFs have a live byte before each instruction. One that only waits gets 0."""
    liveness = _Liveness(graph, ops, target)
    liveness.solve()
    return liveness.counts


@final
class _Liveness(Dataflow):
    """The state of the walk is a mask for each 32 bytes, with the number of GRFs that have any."""

    def __init__(self, graph: FlowGraph, ops: list[Op], target: Target) -> None:
        super().__init__(_along_edges(reversed_regions(graph, True)))
        self.ops: Final = ops
        self.kills: Final = _kills(ops, target.grf_bytes)
        self.counts: Final = vec[i64]([0] * len(ops))
        self.rows: Final = target.grfs * target.grf_bytes >> 5
        self.twin: Final = (target.grf_bytes >> 5) - 1  # `row ^ twin` is in the same GRF
        self.nothing: Final = vec[i64]([0] * self.rows)
        self.at_end: Final = [self.nothing] * len(self.regions)
        self.masks = self.nothing
        self.count: i64 = 0

    def load(self, number: i64, assumes_worst: bool) -> None:
        masks = self.masks = self.at_end[number][:]
        count: i64 = 0
        for grf in range(self.rows >> self.twin):
            row = grf << self.twin
            count += i64(masks[row] | masks[row + self.twin] != 0)
        self.count = count

    def transfer(self, start: i64, end: i64) -> None:
        for index in range(end - 1, start - 1, -1):
            if not self.ops[index].instruction.only_waits():
                self._remove(self.kills[index])
                self._add(self.ops[index].reads)
                self.counts[index] = self.count

    def join(self, edge: Exit) -> bool:
        known, masks = self.at_end[edge.target], self.masks
        news: i64 = 0
        for row in range(self.rows):
            news |= masks[row] & ~known[row]
        if news:
            known = self.at_end[edge.target] = known[:]
            for row in range(self.rows):
                known[row] |= masks[row]
        return news != 0

    def _add(self, positions: DepSet) -> None:
        masks = self.masks
        for each in positions.rows:
            row = each >> 32
            if row < self.rows:
                if masks[row] | masks[row ^ self.twin] == 0:
                    self.count += 1
                masks[row] |= each & _MASK

    def _remove(self, positions: DepSet) -> None:
        masks = self.masks
        for each in positions.rows:
            row = each >> 32
            if row < self.rows and masks[row]:
                masks[row] &= ~each
                if masks[row] | masks[row ^ self.twin] == 0:
                    self.count -= 1


def _along_edges(regions: list[Region]) -> list[Region]:
    """The same regions in reverse postorder. In the order of the text, a register would need a
    sweep of its own for each subroutine that it passes.
    """
    order: list[int] = []
    taken = vec[i64]([-1] * len(regions))  # how many of a region's exits have been followed
    for root in range(len(regions)):
        stack: list[int] = [root] if taken[root] < 0 else []
        while stack:
            number = stack[-1]
            taken[number] += 1
            if taken[number] == len(regions[number].exits):
                order.append(stack.pop())
            elif taken[regions[number].exits[taken[number]].target] < 0:
                stack.append(regions[number].exits[taken[number]].target)
    order.reverse()
    places = vec[i64]([0] * len(regions))
    for place, number in enumerate(order):
        places[number] = place
    for region in regions:
        region.exits[:] = [Exit(edge.end, places[edge.target], False) for edge in region.exits]
    return [regions[number] for number in order]


def _kills(ops: list[Op], grf_bytes: i64) -> list[DepSet]:
    """The bytes whose earlier contents each instruction ends.

    A predicated write ends nothing. But where a write is the first mention of a GRF, all of
    that GRF begins there; otherwise a header of which one dword is set would be live throughout.
    """
    seen = vec[i64]([0] * (ADDRESS // grf_bytes))
    out = Collector()
    kills: list[DepSet] = []
    for op in ops:
        for row in op.reads.rows:
            if row >> 32 << 5 < ADDRESS:
                seen[(row >> 32 << 5) // grf_bytes] = 1
        for row in op.writes.rows:
            grf = (row >> 32 << 5) // grf_bytes
            if row >> 32 << 5 < ADDRESS and not seen[grf]:
                seen[grf] = 1
                out.add(grf * grf_bytes, (grf + 1) * grf_bytes)
        kills.append((EMPTY if is_predicated(op.instruction) else op.writes).union(out.take()))
    return kills
