"""The state of the thread that decides when the next node can issue, besides its operands."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.scheduler.errata import NOBODY, STREAMS, Errata
from iga_deps.scheduler.graph import UNIT_COUNT, Node


@final
class Clock:
    def __init__(self, errata: Errata, tokens: i64) -> None:
        self.errata: Final = errata
        self.now: i64 = 0
        self.unit_free: Final = vec[i64]([0] * UNIT_COUNT)
        self.token_free: Final = vec[i64]([0] * tokens)  # in ascending order
        self.latest: Final = vec[i64]([NOBODY] * STREAMS)  # the last instruction of each stream

    def copy_from(self, other: "Clock") -> None:
        self.now = other.now
        _copy(other.unit_free, self.unit_free)
        _copy(other.token_free, self.token_free)
        _copy(other.latest, self.latest)

    def earliest(self, node: Node) -> i64:
        """When it could issue, were its operands ready."""
        cycle = max(self.now, self.unit_free[node.unit])
        return max(cycle, self.token_free[0]) if node.token_held else cycle

    def issue(self, node: Node, cycle: i64) -> None:
        self.now = cycle + node.last_issue + 1
        self.unit_free[node.unit] = cycle + node.busy
        if node.token_held:
            self._take_token(cycle + node.token_held)
        for stream in range(STREAMS):
            index = self.errata.first_from(node.start, stream)
            while NOBODY < index < node.end:
                self.latest[stream] = index
                index = self.errata.first_from(index + 1, stream)

    def _take_token(self, until: i64) -> None:
        """`assign` takes the token that is free first."""
        free = self.token_free
        place: i64 = 0
        while place + 1 < len(free) and free[place + 1] < until:
            free[place] = free[place + 1]
            place += 1
        free[place] = until

    def allows(self, start: i64, end: i64) -> bool:
        """Whether the errata let the instructions from `start` up to `end` come next."""
        for stream in range(STREAMS):
            first = self.errata.first_from(start, stream)
            if first < end and self.errata.forbids(self.latest[stream], first, stream):
                return False
        return True


def _copy(source: vec[i64], target: vec[i64]) -> None:
    for place in range(len(source)):
        target[place] = source[place]
