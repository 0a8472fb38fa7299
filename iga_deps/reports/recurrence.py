"""The chain of results that each trip of a loop hands to the next, which no schedule can hide."""

from typing import Final, NamedTuple, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import NO_LIMIT, DepSet
from iga_deps.deps.edges import READ_AFTER_WRITE
from iga_deps.deps.names import describe
from iga_deps.reports.dependencies import latency_of
from iga_deps.reports.timing import Model

_ROUNDS: Final = 3  # trips after which the longest chain has overtaken what merely feeds it
_MASK: Final = 0xFFFFFFFF


class Link(NamedTuple):
    """`consumer` reads what `producer` wrote: in the trip before, if the link is `carried`."""

    producer: int
    consumer: int
    bytes: str
    latency: int
    carried: bool


def cycles_per_trip(chain: list[Link]) -> float:
    trips = sum([link.carried for link in chain])
    return sum([link.latency for link in chain]) / trips if trips else 0.0


@final
@mypyc_attr(acyclic=True)
class _Writer:
    """The step that last wrote some bytes of a row, and the writers of the row's other bytes."""

    def __init__(self, step: i64, mask: i64, other: "_Writer | None") -> None:
        self.step: Final = step
        self.mask = mask
        self.other = other


@final
class Recurrences:
    """A *step* is a place in the trip, which can run an instruction more than once."""

    def __init__(self, model: Model) -> None:
        self.model: Final = model
        self.writers: Final[list[_Writer | None]] = [None] * (NO_LIMIT >> 5)
        self.trip = vec[i64]()

    def longest(self, trip: vec[i64]) -> list[Link]:
        """The cycle of read-after-write edges with the most latency for each trip that it spans."""
        self.trip = trip
        deciders = self._deciders(self._edges())
        visitors = vec[i64]([-1] * len(trip))
        best: list[int] = []
        best_cycles = 0.0
        for start in range(len(trip)):
            step = start
            while step >= 0 and visitors[step] < 0:
                visitors[step] = start
                step = deciders[step]
            if step >= 0 and visitors[step] == start:
                steps = _cycle(deciders, step)
                latency = sum([int(self._latency(deciders[each], each)) for each in steps])
                cycles = latency / sum([deciders[each] >= each for each in steps])
                if cycles > best_cycles:
                    best, best_cycles = steps, cycles
        return [self._link(deciders[step], step) for step in best]

    def _edges(self) -> vec[i64]:
        """Producer, consumer and latency of each, by consumer."""
        ops, trip, edges = self.model.ops, self.trip, vec[i64]()
        for step in range(len(trip)):  # the trip before
            self._write(step, ops[trip[step]].writes)
        for step in range(len(trip)):
            last: i64 = -1
            for row in ops[trip[step]].reads.rows:
                writer = self.writers[row >> 32]
                while writer is not None:
                    if writer.mask & row and writer.step != last:
                        last = writer.step
                        edges = append(append(append(edges, last), step), self._latency(last, step))
                    writer = writer.other
            self._write(step, ops[trip[step]].writes)
        for index in trip:
            for row in ops[index].writes.rows:
                self.writers[row >> 32] = None
        return edges

    def _write(self, step: i64, writes: DepSet) -> None:
        for row in writes.rows:
            kept = self.writers[row >> 32] = _Writer(step, row & _MASK, self.writers[row >> 32])
            writer = kept.other
            while writer is not None:
                writer.mask &= ~row
                if writer.mask:
                    kept = writer
                else:
                    kept.other = writer.other
                writer = writer.other

    def _deciders(self, edges: vec[i64]) -> vec[i64]:
        """For each step, the producer that it would wait for longest were nothing else to wait."""
        starts = vec[i64]([0] * len(self.trip))
        deciders = vec[i64]([-1] * len(self.trip))
        for _ in range(_ROUNDS):
            for edge in range(0, len(edges), 3):
                producer, consumer = edges[edge], edges[edge + 1]
                if starts[producer] + edges[edge + 2] > starts[consumer]:
                    starts[consumer] = starts[producer] + edges[edge + 2]
                    deciders[consumer] = producer
        return deciders

    def _shared(self, producer: i64, consumer: i64) -> DepSet:
        ops = self.model.ops
        return ops[self.trip[producer]].writes.intersection(ops[self.trip[consumer]].reads)

    def _latency(self, producer: i64, consumer: i64) -> i64:
        one, other = self.model.ops[self.trip[producer]], self.model.ops[self.trip[consumer]]
        return latency_of(self.model.latencies, one, other, READ_AFTER_WRITE)

    def _link(self, producer: i64, consumer: i64) -> Link:
        shared = describe(self._shared(producer, consumer), self.model.subject.target.grf_bytes)
        latency = self._latency(producer, consumer)
        return Link(self.trip[producer], self.trip[consumer], shared, latency, producer >= consumer)


def _cycle(deciders: vec[i64], member: i64) -> list[int]:
    """The steps of a cycle as they run, ending with the one that comes first in the trip."""
    steps: list[int] = [member]
    while deciders[steps[-1]] != member:
        steps.append(deciders[steps[-1]])
    steps.reverse()
    first = steps.index(min(steps)) + 1
    return steps[first:] + steps[:first]
