"""The dependencies between instructions. `walks.py` finds their parts, and `Hits` joins those."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from iga_deps.deps.depset import POSITIONS, Collector, DepSet
from iga_deps.deps.ordering.accesses import CHUNK_POSITIONS, add_chunk

READ_AFTER_WRITE: Final = 0
WRITE_AFTER_WRITE: Final = 1
WRITE_AFTER_READ: Final = 2
ORDER: Final = 3  # any of the three, on an invented position
_KINDS: Final = 4
_FIRST_INVENTED_CHUNK: Final = POSITIONS // CHUNK_POSITIONS


@final
class Edges:
    """A table with a column for each field, sorted by consumer, then producer, then kind.

    There are several edges to an instruction, and an object for each would cost more than finding
    it. `carried` is 1 if every path from the producer to the consumer takes a backward branch.
    """

    def __init__(self) -> None:
        self.producers = vec[i64]()
        self.consumers = vec[i64]()
        self.kinds = vec[i64]()
        self.carried = vec[i64]()
        self.shared: Final[list[DepSet]] = []  # empty for an order

    def add(self, producer: i64, consumer: i64, kind: i64, carried: i64, shared: DepSet) -> None:
        self.producers = append(self.producers, producer)
        self.consumers = append(self.consumers, consumer)
        self.kinds = append(self.kinds, kind)
        self.carried = append(self.carried, carried)
        self.shared.append(shared)


@final
class Hits:
    """A *hit* is a part of an edge: the bytes of one chunk that one walk found on one path."""

    def __init__(self) -> None:
        self.consumers = vec[i64]()
        self.sources = vec[i64]()  # `producer * _KINDS + kind`, which sorts by both at once
        self.places = vec[i64]()  # `2 * chunk + carried`
        self.masks = vec[i64]()

    def add(
        self, producer: i64, consumer: i64, kind: i64, chunk: i64, carried: i64, mask: i64
    ) -> None:
        if chunk >= _FIRST_INVENTED_CHUNK:
            kind = ORDER
        self.consumers = append(self.consumers, consumer)
        self.sources = append(self.sources, producer * _KINDS + kind)
        self.places = append(self.places, 2 * chunk + carried)
        self.masks = append(self.masks, mask)

    def merged(self, instructions: i64) -> Edges:
        """One edge for all the hits with the same producer, consumer and kind."""
        consumers, sources = self.consumers, self.sources
        order = self._sorted_hits(instructions)
        edges, out = Edges(), Collector()
        carried: i64 = 1  # until a hit of this edge is not
        for turn in range(len(order)):
            hit = order[turn]
            source, consumer = sources[hit], consumers[hit]
            producer, kind = source // _KINDS, source % _KINDS
            carried &= self.places[hit]
            if kind != ORDER:
                add_chunk(out, self.places[hit] >> 1, self.masks[hit])
            if turn + 1 < len(order):
                following = order[turn + 1]
                if sources[following] == source and consumers[following] == consumer:
                    continue
            if kind != ORDER or not _makes_order_needless(edges, producer, consumer, carried):
                edges.add(producer, consumer, kind, carried, out.take())
            carried = 1
        return edges

    def _sorted_hits(self, instructions: i64) -> vec[i64]:
        hits = self.masks[:]
        for hit in range(len(hits)):
            hits[hit] = hit
        by_source = _sorted(hits, self.sources, _KINDS * instructions)
        return _sorted(by_source, self.consumers, instructions)


def _makes_order_needless(edges: Edges, producer: i64, consumer: i64, carried: i64) -> bool:
    """Whether the two are already joined. Orders sort last, so such an edge was just added."""
    edge: i64 = len(edges.kinds) - 1
    while edge >= 0 and edges.producers[edge] == producer and edges.consumers[edge] == consumer:
        if edges.carried[edge] <= carried:
            return True
        edge -= 1
    return carried == 1 and producer == consumer  # no scheduler swaps the trips of a loop


def _sorted(items: vec[i64], keys: vec[i64], limit: i64) -> vec[i64]:
    """A stable counting sort by `keys[item]`, each of which is below `limit`."""
    starts = vec[i64]([0] * (limit + 1))
    for key in keys:
        starts[key + 1] += 1
    for key in range(limit):
        starts[key + 1] += starts[key]
    result = items[:]
    for item in items:
        key = keys[item]
        result[starts[key]] = item
        starts[key] += 1
    return result
