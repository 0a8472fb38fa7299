"""The order between instructions that the edges of `deps` leave open, as pairs of indices."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from iga_deps.deps.depset import DepSet
from iga_deps.deps.instructions.waits import NO_WAITS, written_waits
from iga_deps.deps.ops import MAY_WRITE_MEMORY, Op
from iga_deps.deps.ordering.accesses import Effect
from iga_deps.hardware.target import Target
from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import MAX_TOKENS
from iga_deps.kernel.flow.graph import Block
from iga_deps.scheduler.idioms import awaits_result

_NONE: Final = -1


@final
class Orders:
    """Instruction `earlier[n]` stays before `later[n]`. If `completes[n]`, it finishes first."""

    def __init__(self) -> None:
        self.earlier = vec[i64]()
        self.later = vec[i64]()
        self.completes: Final[list[bool]] = []

    def add(self, earlier: i64, later: i64, completes: bool) -> None:
        self.earlier, self.later = append(self.earlier, earlier), append(self.later, later)
        self.completes.append(completes)


def add_awaiting_orders(orders: Orders, ops: list[Op], block: Block) -> None:
    """No message passes an instruction that is only there to wait for an earlier one."""
    waiter: i64 = _NONE
    for index in range(block.start, block.end):
        is_waiter = awaits_result(ops[index])
        if waiter != _NONE and (is_waiter or ops[index].message is not None):
            orders.add(waiter, index, False)
        if is_waiter:
            waiter = index


def keeps_dpas_in_order(target: Target) -> bool:
    return target.fused_eu or target.dummy_dpas


def add_systolic_orders(orders: Orders, ops: list[Op], block: Block) -> None:
    """With fused EUs, the flushes before a `dpas` were chosen for the order that it has.

    They depend on the `dpas` before it, and on whether a predicated load has come since.
    """
    previous: i64 = _NONE
    for index in range(block.start, block.end):
        op = ops[index]
        is_predicated_load = op.message is not None and op.instruction.guard.flag is not None
        if op.instruction.operation.form is Form.DPAS or is_predicated_load:
            if previous != _NONE:
                orders.add(previous, index, False)
            previous = index


@final
class WrittenOrders:
    """Rule O3: a send that a written wait completes stays before each later send, if either writes.

    Within one memory the edges see to that. This adds the pairs in different memories. The stores
    to one memory stay in order, so one pair for each send and each memory is enough.
    """

    def __init__(
        self, target: Target, ops: list[Op], effects: list[Effect], orders: Orders
    ) -> None:
        self.target: Final = target
        self.ops: Final = ops
        self.effects: Final = effects
        self.orders: Final = orders
        self.owners: Final[list[list[int]]] = [[] for _ in range(MAX_TOKENS)]  # pending sends
        self.completed: Final[list[int]] = []
        # By memory: how many of `completed` its stores follow, and its last completed store.
        self.followed: Final[dict[DepSet, int]] = {}
        self.completed_stores: Final[dict[DepSet, int]] = {}

    def add(self, block: Block) -> None:
        """A send of an earlier block stays before those of this one anyway."""
        owned: i64 = 0  # the tokens whose `owners` are of this block
        for index in range(block.start, block.end):
            op = self.ops[index]
            if not owned and op.message is None:
                continue
            waits = written_waits(op.instruction, self.target, False)
            if waits is not NO_WAITS:
                self._complete(owned & waits.dst)
                owned &= ~waits.dst
            if op.message is not None:
                self._order_before(index)
                if waits.token >= 0:
                    if not (owned >> waits.token) & 1:
                        self.owners[waits.token].clear()
                    owned |= 1 << waits.token
                    self.owners[waits.token].append(index)
        if self.completed:
            self.completed.clear()
            self.followed.clear()
            self.completed_stores.clear()

    def _complete(self, tokens: i64) -> None:
        while tokens:
            for send in self.owners[lowest_bit(tokens)]:
                self.completed.append(send)
                if self.ops[send].kind & MAY_WRITE_MEMORY:
                    memory = self.effects[send].orders
                    self.completed_stores[memory] = max(send, self.completed_stores.get(memory, 0))
            tokens &= tokens - 1

    def _order_before(self, send: i64) -> None:
        for store in self.completed_stores.values():
            self.orders.add(store, send, True)
        if self.completed and self.ops[send].kind & MAY_WRITE_MEMORY:
            memory = self.effects[send].orders
            for earlier in self.completed[self.followed.get(memory, 0) :]:
                self.orders.add(earlier, send, True)
            self.followed[memory] = len(self.completed)
