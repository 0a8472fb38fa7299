"""Chooses the token that an instruction sets.

Setting a token waits for its previous owner. That is a cost if the owner is still running,
and a gain if the wait is needed anyway, since a send has no other room for one.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.board import Board, needs_result
from iga_deps.assigner.clock import CYCLE, Clock
from iga_deps.assigner.loops import Loop
from iga_deps.assigner.nodes import Node
from iga_deps.deps.ops import ENDS_THREAD
from iga_deps.isa.bits import lowest_bit

# Memory can take longer than estimated. A token is beyond doubt after this many latencies.
_DOUBT: Final = 3
_DOUBT_DISCOUNT: Final = 32
_STALE_OWNER: Final = 3 * CYCLE  # the least that an owner costs that stays under a new one
_LOOKAHEAD: Final = 64  # nodes searched for the next consumer of such an owner
_BYPASS_DISCOUNT: Final = 4  # the other path is the less likely one
_TIDYING_SHARE: Final = 4  # of a sync's price, for retiring an owner that has finished anyway


@final
class TokenChooser:
    def __init__(self, clock: Clock, normal: Board, fused: Board, tokens: i64, branch: i64) -> None:
        self.clock: Final = clock
        self.normal: Final = normal
        self.fused: Final = fused
        self.tokens: Final = tokens
        self.branch_cycles: Final = branch
        # In and after a subroutine, tokens are chosen before all that is pending there is known.
        # So the one that was chosen longest ago is the best guess.
        self.spreads = False
        self.last_chosen: Final = vec[i64]([0] * len(normal.owners))
        # For each token, the farthest node that a branch has reached with the token pending.
        self.bypassed_to: Final = vec[i64]([0] * len(normal.owners))

    def note_bypass(self, target: i64) -> None:
        rest = self.normal.unfinished | self.fused.unfinished
        while rest:
            token = lowest_bit(rest)
            rest &= rest - 1
            if self.normal.matters(token) or self.fused.matters(token):
                self.bypassed_to[token] = max(self.bypassed_to[token], target)

    def choose(self, node: Node, loop: Loop | None, price: i64) -> i64:
        """The boards hold the needs of `node`, and `price` is that of a sync."""
        best: i64 = -1
        lowest: i64 = 0
        rest = self.tokens
        unfinished = self.normal.unfinished | self.fused.unfinished
        while rest:
            token = lowest_bit(rest)
            rest &= rest - 1
            cost: i64 = 0
            if loop is not None:
                cost = self._next_trip_cost(node, token, loop)
            if unfinished >> token & 1:
                cost += self._takeover_cost(node, token, price)
            if self.bypassed_to[token] > node.index:
                cost += self._bypass_cost(node, token)
            if best < 0 or cost < lowest or (cost == lowest and self._is_fresher(token, best)):
                best, lowest = token, cost
        self.last_chosen[best] = node.index + 1
        return best

    def _is_fresher(self, token: i64, other: i64) -> bool:
        return self.spreads and self.last_chosen[token] < self.last_chosen[other]

    def _takeover_cost(self, node: Node, token: i64, price: i64) -> i64:
        normal, fused, clock = self.normal, self.fused, self.clock
        bit: i64 = 1 << token
        cost = self._stale_cost(normal, node, token) + self._stale_cost(fused, node, token)
        if (normal.need_dst | fused.need_dst) & bit and not node.atomic:
            return cost - price
        if not normal.unfinished & bit:  # only a dropped instruction has waited for it
            return cost - (
                price // _TIDYING_SHARE if fused.would_retire(token, node.op.lanes()) else 0
            )
        cost += clock.cost(node, clock.dst_at[token])
        doubt = clock.dst_at[token] + (_DOUBT - 1) * clock.latency[token] - node.issue
        cost += max(doubt, 0) // _DOUBT_DISCOUNT
        wanted = normal.need_src | fused.need_src
        if wanted and not node.atomic and wanted & ~normal.freed(bit) == 0:
            return cost - price
        is_free = clock.dst_at[token] <= node.issue
        tidies = is_free and normal.matters(token) and not node.kind & ENDS_THREAD
        return cost - price // _TIDYING_SHARE if tidies else cost

    def _stale_cost(self, board: Board, node: Node, token: i64) -> i64:
        """An owner that is not retired makes its next consumer wait for the new one too."""
        if not board.matters(token) or board.would_retire(token, node.op.lanes()):
            return 0
        owner = board.owners[token]
        reads = owner.reads.summary if board.reading >> token & 1 else 0
        nodes = self.clock.nodes
        cost: i64 = _STALE_OWNER
        for index in range(node.index + 1, min(node.index + _LOOKAHEAD, len(nodes))):
            later = nodes[index]
            gap = node.tail - later.tail
            if gap >= node.dst_cycles:
                break
            if later.may_run or board is self.normal:
                if owner.writes.summary & later.touched() and needs_result(later, owner):
                    return max(cost, CYCLE * (node.dst_cycles - gap))
                if reads & later.changed() and owner.reads.overlaps(later.check_writes):
                    cost += CYCLE * max(node.src_cycles - gap, 0)
                    reads = 0  # that wait leaves its result pending
        return cost

    def _bypass_cost(self, node: Node, token: i64) -> i64:
        """After the join, a wait for the owner on the other path waits for this node too."""
        gap = node.tail - self.clock.nodes[self.bypassed_to[token]].tail
        return CYCLE * max(node.dst_cycles - gap, 0) // _BYPASS_DISCOUNT + _doubt_cost(node, gap)

    def _next_trip_cost(self, node: Node, token: i64, loop: Loop) -> i64:
        """Whatever names the token earlier in the loop will wait for this node on the next trip."""
        cost: i64 = 0
        nodes = self.clock.nodes
        current: Loop | None = loop
        for share in range(1, 3):
            if current is None:
                break
            first = current.first_use[token]
            if 0 <= first < node.index:
                to_end = node.tail - nodes[current.end - 1].tail + self.branch_cycles
                gap = to_end + nodes[current.start].tail - nodes[first].tail
                stall = CYCLE * max(node.dst_cycles - gap, 0)
                cost += (stall + _doubt_cost(node, gap)) // share
            current = current.parent
        return cost


def _doubt_cost(node: Node, gap: i64) -> i64:
    """Of waiting for `node` after `gap` cycles, should it take longer than estimated."""
    return max(_DOUBT * node.dst_cycles - gap, 0) // CYCLE
