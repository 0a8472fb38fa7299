"""The paths of a thread on which no two `jmpi` decide differently on one flag bit (C1)."""

from typing import NamedTuple

from naive.paths import Place
from naive.positions import FLAGS


class DecidedPlace(NamedTuple):
    index: int
    idle: bool = False
    stack: tuple = ()
    decided: frozenset = frozenset()  # pairs of a flag's position and its value


class PossiblePaths:
    """Can stand in for `Paths` in a walk. Reading: a call or a return forgets every decision."""

    def __init__(self, program):
        self.paths, self.ops = program.paths, program.ops
        self.leaves = self.paths.leaves
        self.places = [set() for _ in self.paths.places]
        work = [DecidedPlace(index) for index in self.paths.entries]
        while work:
            place = work.pop()
            if place not in self.places[place.index]:
                self.places[place.index].add(place)
                work += self.after(place)
                if self.paths.calls_unseen(place.index):
                    work.append(DecidedPlace(place.index + 1, False, place.stack))

    def after(self, place, by_channel=False):
        onward = self.paths.after(Place(*place[:3]), by_channel)
        if not onward:
            return []
        op = self.ops[place.index]
        decided = frozenset(each for each in place.decided if not op.writes[each[0]])
        guard = op.instruction.guard
        is_on_one_bit = guard.flag and not guard.group and op.channels.size == 1
        if self.paths.names[place.index] == "jmpi" and is_on_one_bit:
            return list(self._decide(op, place.stack, decided))
        return [
            DecidedPlace(*to, decided if to.stack == place.stack else frozenset()) for to in onward
        ]

    def _decide(self, op, stack, decided):
        guard = op.instruction.guard
        bit = FLAGS + 32 * guard.flag.number + 16 * max(guard.flag.sub, 0) + op.channels.offset
        target = self.paths.targets[op.index][0]
        for to, value in ((target, not guard.inverted), (op.index + 1, guard.inverted)):
            if to is not None and (bit, not value) not in decided:
                yield DecidedPlace(to, False, stack, decided | {(bit, value)})
