"""A cohort is the threads of a batch that stand at one point, and so run together.

The cohort that is furthest behind in the text runs first. Threads that took a shorter path wait
for it, and join it when it gets to their point.
"""

from typing import NamedTuple

from iga_deps.emulator.branches import Point
from iga_deps.emulator.races.checker import State, merged
from iga_deps.emulator.registers import Array


class Cohort(NamedTuple):
    point: Point
    members: Array  # a boolean for each slot
    pending: State


class Queue:
    """Cohorts by their points."""

    def __init__(self) -> None:
        self.cohorts: dict[Point, Cohort] = {}

    def add(self, cohort: Cohort) -> None:
        other = self.cohorts.get(cohort.point)
        if other is not None:
            pending = merged(cohort.pending, cohort.members, other.pending, other.members)
            cohort = Cohort(cohort.point, cohort.members | other.members, pending)
        self.cohorts[cohort.point] = cohort

    def take(self) -> Cohort:
        return self.cohorts.pop(min(self.cohorts))

    def take_all(self, other: "Queue") -> None:
        while other.cohorts:
            self.add(other.take())

    def split_off(self, chosen: Array) -> "Queue":
        """Takes some slots out, into a queue of their own."""
        taken = Queue()
        cohorts, self.cohorts = self.cohorts, {}
        for cohort in cohorts.values():
            for queue, members in ((taken, chosen), (self, ~chosen)):
                if (cohort.members & members).any():
                    queue.add(cohort._replace(members=cohort.members & members))
        return taken
