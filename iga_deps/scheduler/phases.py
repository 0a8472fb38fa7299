"""The scheduler, phase by phase.

    Kernel -> Groups -> Graph (edges, cycles) -> Priorities -> an order -> the checker -> Edits

`idioms`, `groups`, `orders` and `errata` decide what is allowed, beside the edges of `deps`. The
other modules only decide what is fastest.
"""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from iga_deps.deps.ops import Op, build_ops
from iga_deps.deps.ordering.accesses import Effect
from iga_deps.deps.ordering.effects import find_effects
from iga_deps.deps.ordering.entries import graph_with_entries
from iga_deps.deps.ordering.paths import Paths
from iga_deps.deps.ordering.walks import find_edges
from iga_deps.kernel.flow.graph import FlowGraph
from iga_deps.kernel.flow.loops import find_loops
from iga_deps.kernel.kernel import Kernel
from iga_deps.scheduler.checker import SOUND, first_fault
from iga_deps.scheduler.errata import Errata
from iga_deps.scheduler.graph import Graph
from iga_deps.scheduler.groups import assigned_macros, find_groups
from iga_deps.scheduler.list_scheduler import ListScheduler
from iga_deps.scheduler.orders import (
    Orders,
    WrittenOrders,
    add_awaiting_orders,
    add_systolic_orders,
    keeps_dpas_in_order,
)
from iga_deps.scheduler.results import add_awaited_results
from iga_deps.timing.latency import Latencies


@final
class Order:
    """The indices of a kernel's instructions, and the share of its cycles that this order saves.

    That share is an estimate, for one pass down the text. It is 0 if nothing has moved. It
    `is_rough` where tokens stay in use across a call or round a loop, since the cycles then depend
    much on which tokens `assign` chooses.
    """

    def __init__(self, indices: list[int], gain: float, is_rough: bool) -> None:
        self.indices: Final = indices
        self.gain: Final = gain
        self.is_rough: Final = is_rough


def find_order(
    kernel: Kernel,
    keep: bool = False,
    fresh: bool = False,
    move: bool = False,
    macros: str = "auto",
    forward: bool = False,
) -> Order:
    """The options are those of `assign`."""
    target, flow = kernel.target, graph_with_entries(kernel)
    ops = build_ops(flow, target, False)
    effects = find_effects(flow, target, ops, separates_slm=True, holds_chains=False)
    members = assigned_macros(kernel, macros, forward)
    groups = find_groups(kernel, ops, members, keep, move or kernel.movable)
    graph = Graph(groups, ops, Latencies(target.platform.latency))
    graph.add_dependencies(find_edges(Paths(flow), effects, within_blocks=True))
    graph.add_orders(_orders(kernel, flow, ops, effects, fresh, len(members) > 0))
    carries_results = add_awaited_results(graph, find_loops(flow))
    scheduler = ListScheduler(graph, Errata(ops, target.grf_bytes), target.tokens)
    order = vec[i64]()
    for number in scheduler.run():
        for index in range(graph.nodes[number].start, graph.nodes[number].end):
            order = append(order, index)
    fault = first_fault(effects, order)
    if fault != SOUND:
        raise kernel.error(
            fault,
            "the scheduler has moved this instruction past one that it depends on. That is a bug"
            " in iga-deps; please report it, and use `assign` meanwhile",
        )
    saved, cycles = int(scheduler.gain), int(scheduler.settled.now)
    is_rough = carries_results or any([block.calls() for block in flow.blocks])
    return Order(list(order), saved / max(saved + cycles, 1), is_rough)


def _orders(
    kernel: Kernel,
    flow: FlowGraph,
    ops: list[Op],
    effects: list[Effect],
    fresh: bool,
    has_dpas: bool,
) -> Orders:
    target, orders = kernel.target, Orders()
    for block in flow.blocks:
        add_awaiting_orders(orders, ops, block)
    if not fresh and kernel.is_annotated():
        written = WrittenOrders(target, ops, effects, orders)
        for block in flow.blocks:
            written.add(block)
    if has_dpas and keeps_dpas_in_order(target):
        for block in flow.blocks:
            add_systolic_orders(orders, ops, block)
    return orders
