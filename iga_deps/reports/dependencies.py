"""The dependencies of a kernel, as a scheduler wants them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import DepSet, depset_of
from iga_deps.deps.ops import build_ops
from iga_deps.deps.ordering.effects import find_effects, places_that_run_unseen_code
from iga_deps.deps.ordering.entries import graph_with_entries, pinned_places
from iga_deps.deps.ordering.paths import Paths
from iga_deps.deps.ordering.walks import find_edges
from iga_deps.kernel.kernel import Kernel
from iga_deps.names import short_name
from iga_deps.reports.names import Names
from iga_deps.timing.latency import Latencies, latency_of

if TYPE_CHECKING:
    from bitarray import frozenbitarray
    from numpy.typing import NDArray

    from iga_deps.deps.ordering.liveness import Liveness

KINDS: Final = ["read-after-write", "write-after-write", "write-after-read", "order"]


@final
@mypyc_attr(acyclic=True)
class Edge:
    """`consumer` may issue `latency` modelled cycles after `producer`. Both are instructions.

    `bytes` names the positions in `shared`. An edge is `carried` if it needs a backward branch.
    """

    def __init__(
        self,
        producer: int,
        consumer: int,
        kind: str,
        bytes: str,
        shared: DepSet,
        carried: bool,
        latency: int,
    ) -> None:
        self.producer: Final = producer
        self.consumer: Final = consumer
        self.kind: Final = kind
        self.bytes: Final = bytes
        self.shared: Final = shared
        self.carried: Final = carried
        self.latency: Final = latency

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        what = self.kind, self.bytes, self.shared
        return Edge, (self.producer, self.consumer, *what, self.carried, self.latency)

    def __repr__(self) -> str:
        what = f"{self.kind} on {self.bytes}" if self.bytes else self.kind
        return f"<Edge {self.producer} -> {self.consumer}: {what}{', carried' * self.carried}>"


@final
class Dependencies:
    """The edges, sorted by consumer and then by producer."""

    def __init__(self, kernel: Kernel) -> None:
        graph = graph_with_entries(kernel)
        ops = build_ops(graph, kernel.target, False)
        effects = find_effects(graph, kernel.target, ops, pinned=pinned_places(kernel))
        columns = find_edges(Paths(graph), effects)
        table = Latencies(kernel.platform.latency)
        latencies = columns.kinds[:]
        for edge in range(len(latencies)):
            producer, consumer = ops[columns.producers[edge]], ops[columns.consumers[edge]]
            latencies[edge] = latency_of(table, producer, consumer, columns.kinds[edge])
        self.kernel: Final = kernel
        self.graph: Final = graph
        self.columns: Final = columns
        self.latencies: Final[vec[i64]] = latencies
        self._names: Final = Names(kernel.target.grf_bytes)
        self._edges: Final[list[Edge]] = []
        self._effects: Final = effects
        self._liveness: Liveness | None = None

    @property
    def edges(self) -> list[Edge]:
        columns = self.columns
        for edge in range(len(self._edges), len(columns.kinds)):
            self._edges.append(
                Edge(
                    columns.producers[edge],
                    columns.consumers[edge],
                    KINDS[columns.kinds[edge]],
                    self.bytes_of(edge),
                    columns.shared[edge],
                    columns.carried[edge] != 0,
                    self.latencies[edge],
                )
            )
        return self._edges

    @property
    def array(self) -> "NDArray[Any]":
        """The edges as a numpy structured array, without their bytes."""
        import numpy as np

        columns = self.columns
        fields = [("producer", "i4"), ("consumer", "i4"), ("kind", "U17")]
        array = np.empty(len(self), [*fields, ("carried", "?"), ("latency", "i4")])
        array["producer"], array["consumer"] = list(columns.producers), list(columns.consumers)
        array["kind"] = np.array(KINDS)[list(columns.kinds)]
        array["carried"], array["latency"] = list(columns.carried), list(self.latencies)
        return array

    @property
    def blocks(self) -> list[range]:
        """The instructions of each basic block."""
        return [range(block.start, block.end) for block in self.graph.blocks[:-1]]

    def live_before(self, index: int) -> "frozenbitarray":
        """The bytes of the GRFs whose values may still be read, just before an instruction.

        Bit `n * grf_bytes + b` stands for byte b of GRF n.
        """
        from iga_deps.deps.ordering.liveness import (
            Liveness,  # bitarray would slow the start of `deps`
        )

        if not 0 <= index < len(self.kernel):
            raise IndexError(f"the kernel has no instruction {index}")
        if self._liveness is None:
            target = self.kernel.target
            reads = [each.reads for each in self._effects]
            for place in places_that_run_unseen_code(self.graph):
                reads[place] = depset_of([range(target.grfs * target.grf_bytes)])
            kills = [each.kills for each in self._effects]
            self._liveness = Liveness(self.graph, target, reads, kills, False)
        return self._liveness.bytes_before(index)

    def bytes_of(self, edge: i64) -> str:
        return self._names.of(self.columns.shared[edge])

    def __iter__(self) -> Iterator[Edge]:
        return iter(self.edges)

    def __len__(self) -> int:
        return len(self.latencies)

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return Dependencies, (self.kernel,)

    def __repr__(self) -> str:
        return f"<Dependencies of {short_name(self.kernel.name)}: {len(self)} edges>"
