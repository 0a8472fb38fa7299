"""Which bytes of the GRFs may still be read.

State: the live bytes at the end of each block, as a `bitarray`. The analysis runs backward.
Join: union over a block's successors. The calls of a subroutine share its returns.
Transfer: an instruction removes what it surely overwrites, and then adds what it reads.
"""

from bisect import bisect_right
from typing import Final, final

from bitarray import bitarray, frozenbitarray
from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.deps.depset import DepSet, grf_of_row, row_mask, row_number
from iga_deps.hardware.target import Target
from iga_deps.kernel.flow.dataflow import Dataflow
from iga_deps.kernel.flow.graph import FlowGraph
from iga_deps.kernel.flow.regions import Exit, Region, reversed_regions


@final
class Liveness(Dataflow):
    """`reads` and `kills` give what each instruction may read and what it surely overwrites.

    With `of_channel` it follows the paths of one channel, and otherwise those of the thread.
    """

    def __init__(
        self,
        graph: FlowGraph,
        target: Target,
        reads: list[DepSet],
        kills: list[DepSet],
        of_channel: bool,
    ) -> None:
        super().__init__(_in_reverse_postorder(reversed_regions(graph, of_channel)))
        self.reads: Final = reads
        self.kills: Final = kills
        self.grf_bytes: Final = target.grf_bytes
        self.grfs: Final = target.grfs
        # For each instruction, how many GRFs have a live byte before it.
        self.counts: Final = vec[i64]([0] * len(reads))
        # The state of the walk at hand, and two views of it: as one integer for each row of a
        # `DepSet`, and as one for each GRF.
        self.live: Final = bitarray(target.grfs * target.grf_bytes, "little")
        self._by_row: Final = memoryview(self.live).cast("I")
        self._by_grf: Final = memoryview(self.live).cast("Q" if target.grf_bytes == 64 else "I")
        self.count: i64 = 0
        # A state is never changed once it is here, so regions can share one.
        self.at_end: Final = [self.live.copy()] * len(self.regions)
        # The regions that have instructions, in the order of the text.
        spans = sorted([(int(r.start), n) for n, r in enumerate(self.regions) if r.start < r.end])
        self._starts: Final = [start for start, _ in spans]
        self._numbers: Final = [number for _, number in spans]
        self.solve()

    def bytes_before(self, index: i64) -> frozenbitarray:
        """One bit for each byte of the GRFs."""
        number = self._numbers[bisect_right(self._starts, index) - 1]
        self.load(number, False)
        self.transfer(index, self.regions[number].end)
        return frozenbitarray(self.live)

    def load(self, number: i64, assumes_worst: bool) -> None:
        self.live[:] = self.at_end[number]
        self.count = self.grfs - self._by_grf.tolist().count(0)

    def transfer(self, start: i64, end: i64) -> None:
        for index in range(end - 1, start - 1, -1):
            self._set(self.kills[index], False)
            self._set(self.reads[index], True)
            self.counts[index] = self.count  # the last visit of a region has its final state

    def join(self, edge: Exit) -> bool:
        known = self.at_end[edge.target]
        self.at_end[edge.target] = known | self.live
        return self.at_end[edge.target] != known

    def _set(self, positions: DepSet, is_live: bool) -> None:
        for row in positions.rows:
            grf = grf_of_row(row, self.grf_bytes)
            if grf < self.grfs:
                number, mask = row_number(row), row_mask(row)
                old: i64 = self._by_row[number]
                new = old | mask if is_live else old & ~mask
                if new != old:
                    was_live = self._by_grf[grf] != 0
                    self._by_row[number] = new
                    self.count += i64(self._by_grf[grf] != 0) - i64(was_live)


def _in_reverse_postorder(regions: list[Region]) -> list[Region]:
    """The same regions, each as far as possible after those that have an edge to it.

    In the order of the text, a register would need one more sweep for each subroutine that it
    passes through.
    """
    postorder: list[int] = []
    followed = vec[i64]([-1] * len(regions))  # how many of a region's exits; -1 if it is not seen
    for root in range(len(regions)):
        stack: list[int] = [root] if followed[root] < 0 else []
        while stack:
            number = stack[-1]
            exits = regions[number].exits
            followed[number] += 1
            if followed[number] == len(exits):
                postorder.append(stack.pop())
            elif followed[exits[followed[number]].target] < 0:
                stack.append(exits[followed[number]].target)
    order = postorder[::-1]
    new_numbers = vec[i64]([0] * len(regions))
    for place, number in enumerate(order):
        new_numbers[number] = place
    for region in regions:
        region.exits[:] = [Exit(each.end, new_numbers[each.target], False) for each in region.exits]
    return [regions[number] for number in order]
