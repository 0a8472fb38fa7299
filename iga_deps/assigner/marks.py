"""How far each pipe is known to have finished, within a region.

A wait that is placed often retires more than the need behind it, and these marks let later
needs profit from that.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.clock import Clock
from iga_deps.assigner.nodes import Node
from iga_deps.assigner.packing import REACH
from iga_deps.isa.swsb import ALL, PIPES


@final
class Marks:
    def __init__(self, clock: Clock) -> None:
        self.clock: Final = clock
        # The latest stamp that is retired: normally, and with fused EUs.
        self.done: Final = vec[i64]([0] * PIPES)
        self.firm_done: Final = vec[i64]([0] * PIPES)
        self.barrier: i64 = 0  # no distance moves above an instruction that has no stamp of its own
        self.next_node: i64 = 0

    def clear(self, start: i64) -> None:
        for pipe in range(PIPES):
            self.done[pipe] = self.firm_done[pipe] = 0
        self.barrier = self.next_node = start

    def retire(self, carrier: Node, pipe: i64, distance: i64, holds: bool) -> None:
        if distance == 0 or carrier.index < max(self.barrier, self.next_node - REACH):
            return
        for each in range(self.clock.pipes):
            if each == pipe or pipe == ALL:
                stamp = self.clock.count_at(carrier, each) - distance + 1
                self.done[each] = max(self.done[each], stamp)
                if holds:
                    self.firm_done[each] = max(self.firm_done[each], stamp)

    def issue(self, node: Node) -> None:
        self.next_node = node.index + 1
        pipe = node.pipe
        if 0 <= pipe < PIPES and not node.counts:
            # It shares the stamp of the one before, which is then pending again.
            stamp = self.clock.counts[pipe]
            self.done[pipe] = min(self.done[pipe], stamp - 1)
            self.firm_done[pipe] = min(self.firm_done[pipe], stamp - 1)
            self.barrier = node.index + 1
