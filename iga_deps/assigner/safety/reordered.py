"""The orders of rule O3 as pairs of instructions, for a kernel whose blocks have been reordered.

After reordering, the old annotations mean nothing where they stand. So the orders are read from
the original, and the assigner treats each pair like a dependency through a register.
"""

from collections.abc import Iterator
from typing import Final, final

from iga_deps.assigner.constraints import Constraints
from iga_deps.assigner.safety.input_orders import NO_RANK, input_uses, point_ranks, send_ranks
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.rules import describe_instructions
from iga_deps.kernel.edits import Edits
from iga_deps.kernel.flow.regions import block_edges
from iga_deps.kernel.offsets import own

# After so many blocks the search for a send's points ends, and the send is waited for on the spot.
# That only waits earlier than needed, and keeps the time in proportion to the kernel.
_MOST_BLOCKS: Final = 48


def order_pairs(moves: Edits) -> list[tuple[int, int]]:
    """Pairs of a send and a point that has to wait for it, by their places after `moves`.

    No instruction leaves its block, so on each path one point is enough: the one that now comes
    first in the first block that has any.
    """
    original = describe_instructions(moves.kernel, Constraints(moves.kernel))
    new_places = [int(moves.layout.places[own(place)]) for place in range(len(moves.kernel) + 1)]
    search = _PairSearch(original, new_places)
    return [
        (search.new_place(send), search.new_place(point))
        for block in original.graph.blocks
        for send in range(block.start, block.end)
        if search.send_ranks[send] != NO_RANK
        for point in search.points_after(send, block.number)
    ]


@final
class _PairSearch:
    def __init__(self, program: Program, new_places: list[int]) -> None:
        self.program: Final = program
        self.new_places: Final = new_places
        self.blocks: Final = program.graph.blocks
        self.edges: Final = block_edges(program.graph)
        self.uses: Final = input_uses(program)
        self.send_ranks: Final = send_ranks(program, self.uses)
        self.point_ranks: Final = point_ranks(program)
        self._first_points: Final[dict[int, list[int]]] = {}

    def new_place(self, index: int) -> int:
        return self.new_places[self.program.requirements[index].place]

    def points_after(self, send: int, block: int) -> Iterator[int]:
        """Follows each path until the send is complete, and then up to a block with a point."""
        token = 1 << int(self.uses.token[send])
        first_points = self._first_points_for(self.send_ranks[send])
        # Each path is a node of the graph, where in it to begin, and whether the send is complete.
        paths = [(block, send + 1, False)]
        seen: set[tuple[int, int, bool]] = set()
        while paths:
            node, index, is_complete = paths.pop()
            end = self._span(node).stop
            while index < end and not is_complete and not self.uses.completed(index) & token:
                index += 1
            is_complete = is_complete or index < end
            if index < end and first_points[index] >= 0:
                yield first_points[index]
                continue
            if len(seen) + self._fan_out(node) > _MOST_BLOCKS:
                stop = self._stop_in(node, is_entered=len(seen) > 0)
                if stop >= 0:
                    yield stop
                    continue
            for target in self.edges[node]:
                start = self._span(target).start
                falls = target == node + 1 and start < len(first_points)
                is_awaited = falls and (self.uses.awaited_above[start] & token) != 0
                path = (target, start, is_complete or is_awaited)
                if path not in seen:
                    seen.add(path)
                    paths.append(path)

    def _fan_out(self, node: int) -> int:
        """How many blocks can come next. A return leads to each call site, by way of a node."""
        returns = [target for target in self.edges[node] if target >= len(self.blocks)]
        return len(self.edges[node]) + sum([len(self.edges[target]) for target in returns])

    def _stop_in(self, node: int, is_entered: bool) -> int:
        """An instruction of a block that a path is sure to run after the send, or -1."""
        span = self._span(node)
        if span and self.blocks[node].branch is not None:
            return span[-1]
        return span[0] if span and is_entered else -1

    def _span(self, node: int) -> range:
        """The instructions of a block. The nodes past the blocks stand for returns."""
        if node >= len(self.blocks):
            return range(len(self.point_ranks), len(self.point_ranks))
        return range(self.blocks[node].start, self.blocks[node].end)

    def _first_points_for(self, rank: int) -> list[int]:
        """Of the points from each instruction to its block's end, the one that now comes first."""
        if rank not in self._first_points:
            first_points = self._first_points[rank] = [-1] * len(self.point_ranks)
            for block in self.blocks:
                first = -1
                for index in range(block.end - 1, block.start - 1, -1):
                    if NO_RANK < self.point_ranks[index] <= rank:
                        if first < 0 or self.new_place(index) < self.new_place(first):
                            first = index
                    first_points[index] = first
        return self._first_points[rank]
