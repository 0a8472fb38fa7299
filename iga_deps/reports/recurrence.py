"""The chain of results that each trip of a loop hands to the next, which no schedule can hide."""

from typing import Final, NamedTuple, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import DepSet
from iga_deps.deps.ordering.edges import READ_AFTER_WRITE
from iga_deps.deps.ordering.last_writers import LastWriters
from iga_deps.deps.register_names import describe
from iga_deps.reports.timing import Model
from iga_deps.timing.latency import latency_of

_ROUNDS: Final = 3  # trips after which the longest chain has overtaken what merely feeds it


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
class _Edge:
    """Step `consumer` reads what step `producer` wrote, and may issue `latency` cycles after it."""

    def __init__(self, producer: i64, consumer: i64, latency: i64) -> None:
        self.producer: Final = producer
        self.consumer: Final = consumer
        self.latency: Final = latency


@final
class Recurrences:
    """A *step* is a place in the trip, which can run an instruction more than once."""

    def __init__(self, model: Model) -> None:
        self.model: Final = model
        self.writers: Final = LastWriters()
        self.trip = vec[i64]()

    def longest(self, trip: vec[i64]) -> list[Link]:
        """The cycle of read-after-write edges with the most latency for each trip that it spans.

        Each step has one deciding producer, so following those from any step ends in a cycle or at
        a step without producers.
        """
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

    def _edges(self) -> list[_Edge]:
        """In the order of their consumers. A producer may be of the trip before."""
        ops, trip, writers = self.model.ops, self.trip, self.writers
        edges: list[_Edge] = []
        writers.clear()
        for step in range(len(trip)):  # the trip before
            writers.write(step, ops[trip[step]].writes)
        for step in range(len(trip)):
            for producer in writers.writers_of(ops[trip[step]].reads):
                edges.append(_Edge(producer, step, self._latency(producer, step)))
            writers.write(step, ops[trip[step]].writes)
        return edges

    def _deciders(self, edges: list[_Edge]) -> vec[i64]:
        """For each step, the producer whose result comes last if only results are waited for."""
        starts = vec[i64]([0] * len(self.trip))
        deciders = vec[i64]([-1] * len(self.trip))
        for _ in range(_ROUNDS):
            for edge in edges:
                arrival = starts[edge.producer] + edge.latency
                if arrival > starts[edge.consumer]:
                    starts[edge.consumer], deciders[edge.consumer] = arrival, edge.producer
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
