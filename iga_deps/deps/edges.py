"""The dependencies between instructions, as columns. `walks.py` finds their parts."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from iga_deps.deps.accesses import collect
from iga_deps.deps.depset import POSITIONS, Collector, DepSet

READ_AFTER_WRITE: Final = 0
WRITE_AFTER_WRITE: Final = 1
WRITE_AFTER_READ: Final = 2
ORDER: Final = 3  # any of the three, on a position past the real ones


@final
class Edges:
    """Columns, sorted by consumer, then producer, then kind."""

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
    """The parts of edges, one for each chunk and each visit, in the order of the chunks."""

    def __init__(self) -> None:
        self.consumers = vec[i64]()
        self.sources = vec[i64]()  # producer * 4 + kind
        self.places = vec[i64]()  # chunk * 2 + carried
        self.masks = vec[i64]()

    def add(self, producer: i64, consumer: i64, kind: i64, place: i64, mask: i64) -> None:
        if _is_order(place):
            kind = ORDER
        self.consumers = append(self.consumers, consumer)
        self.sources = append(self.sources, 4 * producer + kind)
        self.places = append(self.places, place)
        self.masks = append(self.masks, mask)

    def merged(self, instructions: i64) -> Edges:
        consumers, sources = self.consumers, self.sources
        order = self.masks[:]
        for hit in range(len(order)):
            order[hit] = hit
        order = _sorted(_sorted(order, sources, 4 * instructions), consumers, instructions)
        edges, out = Edges(), Collector()
        carried: i64 = 1
        for turn in range(len(order)):
            hit = order[turn]
            carried &= self.places[hit]
            source, consumer = sources[hit], consumers[hit]
            if source & 3 != ORDER:
                collect(out, self.places[hit] >> 1, self.masks[hit])
            if turn + 1 < len(order):
                following = order[turn + 1]
                if sources[following] == source and consumers[following] == consumer:
                    continue
            if source & 3 != ORDER or not _is_connected(edges, source >> 2, consumer, carried):
                edges.add(source >> 2, consumer, source & 3, carried, out.take())
            carried = 1
        return edges


def _is_order(place: i64) -> bool:
    return place >> 1 >= POSITIONS >> 6


def _is_connected(edges: Edges, producer: i64, consumer: i64, carried: i64) -> bool:
    """Whether one of the last edges makes an order between these two needless."""
    edge: i64 = len(edges.kinds) - 1
    while edge >= 0 and edges.producers[edge] == producer and edges.consumers[edge] == consumer:
        if edges.carried[edge] <= carried:
            return True
        edge -= 1
    return carried == 1 and producer == consumer  # its trips cannot be swapped anyway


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
