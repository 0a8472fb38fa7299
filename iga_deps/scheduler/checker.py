"""Confirms that a new order is the same program, without the edges that the scheduler used.

It runs through both orders and keeps the last writer of every byte. The new one is accepted if

- the writes of each byte come in their old order, and
- each instruction reads from the same writers as before.

Together these rule out every swap of two instructions that conflict. Memory and special registers
count as bytes, by the invented positions of `effects.py`. So the checker shares the footprints
with the scheduler, and cannot find a fault in those.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.deps.depset import DepSet
from iga_deps.deps.ordering.accesses import Effect
from iga_deps.deps.ordering.last_writers import LastWriters

SOUND: Final = -1


def first_fault(effects: list[Effect], order: vec[i64]) -> i64:
    """The first instruction that `order` has moved wrongly, or `SOUND`."""
    checker = _Checker(effects)
    start: i64 = 0
    furthest: i64 = -1
    for place in range(len(order)):
        furthest = max(furthest, order[place])
        if furthest == place:  # the stretch from `start` to here is reordered within itself
            fault = checker.check(order, start, place + 1) if place > start else i64(SOUND)
            if fault != SOUND:
                return fault
            start = place + 1
    return SOUND


@final
class _Checker:
    def __init__(self, effects: list[Effect]) -> None:
        self.effects: Final = effects
        self.writers: Final = LastWriters()
        # By writer: the last reader that it was found for, in the old order and in the new.
        self.old_reader: Final = vec[i64]([SOUND] * len(effects))
        self.new_reader: Final = vec[i64]([SOUND] * len(effects))

    def check(self, order: vec[i64], start: i64, end: i64) -> i64:
        writers = self.writers
        old_sources: list[vec[i64]] = []
        writers.clear()
        for index in range(start, end):
            old_sources.append(writers.writers_of(self._reads(index)))
            writers.write(index, self._writes(index))
        writers.clear()
        for place in range(start, end):
            index = order[place]
            sources = writers.writers_of(self._reads(index))
            if not self._are_same(old_sources[index - start], sources, index):
                return index
            writes = self._writes(index)
            for overwritten in writers.writers_of(writes):
                if overwritten > index:
                    return index
            writers.write(index, writes)
        return SOUND

    def _reads(self, index: i64) -> DepSet:
        return self.effects[index].reads.union(self.effects[index].follows)

    def _writes(self, index: i64) -> DepSet:
        return self.effects[index].writes.union(self.effects[index].orders)

    def _are_same(self, old: vec[i64], new: vec[i64], reader: i64) -> bool:
        """Whether the two hold the same writers, in any order."""
        for writer in old:
            self.old_reader[writer] = reader
        for writer in new:
            self.new_reader[writer] = reader
            if self.old_reader[writer] != reader:
                return False
        for writer in old:
            if self.new_reader[writer] != reader:
                return False
        return True
