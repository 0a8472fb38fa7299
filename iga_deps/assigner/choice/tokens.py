"""Chooses the token that an instruction sets.

Setting a token waits for its previous owner. That is a cost if the owner is still running,
and a gain if the wait is needed anyway, since a send has no other room for one.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.choice.clock import Clock
from iga_deps.assigner.choice.estimates import Estimate
from iga_deps.assigner.choice.loops import Loop
from iga_deps.assigner.choice.tuning import (
    BYPASS_DISCOUNT,
    CYCLE,
    DOUBT,
    DOUBT_DISCOUNT,
    LOOKAHEAD,
    STALE_OWNER,
    TIDYING_SHARE,
)
from iga_deps.assigner.safety.scoreboard import Scoreboard, needs_result
from iga_deps.assigner.safety.slots import Slot
from iga_deps.assigner.safety.tracker import Needs, Tracker
from iga_deps.deps.ops import ENDS_THREAD
from iga_deps.isa.bits import lowest_bit


@final
class TokenChooser:
    def __init__(self, tracker: Tracker, clock: Clock) -> None:
        normal = tracker.normal
        self.clock: Final = clock
        self.normal: Final = normal
        self.fused: Final = tracker.fused
        self.tokens: Final = tracker.program.constraints.free_tokens
        self.branch_cycles: Final = clock.branch_cycles
        # In and after a subroutine, tokens are chosen before all that is pending there is known.
        # So the one that was chosen longest ago is the best guess.
        self.spreads = False
        self.last_chosen: Final = vec[i64]([0] * len(normal.owners))
        # For each token, the farthest instruction that a branch has reached with the token pending.
        self.bypassed_to: Final = vec[i64]([0] * len(normal.owners))

    def note_bypass(self, target: i64) -> None:
        rest = self.normal.unfinished | self.fused.unfinished
        while rest:
            token = lowest_bit(rest)
            rest &= rest - 1
            if self.normal.matters(token) or self.fused.matters(token):
                self.bypassed_to[token] = max(self.bypassed_to[token], target)

    def choose(self, slot: Slot, needs: Needs, loop: Loop | None, price: i64) -> i64:
        """`price` is that of a sync."""
        estimate = self.clock.estimates[slot.index]
        best: i64 = -1
        lowest: i64 = 0
        rest = self.tokens
        unfinished = self.normal.unfinished | self.fused.unfinished
        while rest:
            token = lowest_bit(rest)
            rest &= rest - 1
            cost: i64 = 0
            if loop is not None:
                cost = self._next_trip_cost(estimate, token, loop)
            if unfinished >> token & 1:
                cost += self._takeover_cost(estimate, needs, token, price)
            if self.bypassed_to[token] > estimate.index:
                cost += self._bypass_cost(estimate, token)
            if best < 0 or cost < lowest or (cost == lowest and self._is_fresher(token, best)):
                best, lowest = token, cost
        self.last_chosen[best] = estimate.index + 1
        return best

    def _is_fresher(self, token: i64, other: i64) -> bool:
        return self.spreads and self.last_chosen[token] < self.last_chosen[other]

    def _takeover_cost(self, estimate: Estimate, needs: Needs, token: i64, price: i64) -> i64:
        normal, fused, clock = self.normal, self.fused, self.clock
        bit: i64 = 1 << token
        cost = self._stale_cost(normal, estimate, token) + self._stale_cost(fused, estimate, token)
        if (needs.dst | needs.fused_dst) & bit and not estimate.requirement.atomic:
            return cost - price
        if not normal.unfinished & bit:  # only a dropped instruction has waited for it
            return cost - (
                price // TIDYING_SHARE
                if fused.would_retire(token, estimate.requirement.op.lanes())
                else 0
            )
        cost += clock.cost(estimate.index, clock.dst_at[token])
        doubt = clock.dst_at[token] + (DOUBT - 1) * clock.latency[token] - estimate.issue
        cost += max(doubt, 0) // DOUBT_DISCOUNT
        wanted = needs.src | needs.fused_src
        if wanted and not estimate.requirement.atomic and wanted & ~normal.freed(bit) == 0:
            return cost - price
        is_free = clock.dst_at[token] <= estimate.issue
        tidies = is_free and normal.matters(token) and not estimate.requirement.kind & ENDS_THREAD
        return cost - price // TIDYING_SHARE if tidies else cost

    def _stale_cost(self, board: Scoreboard, estimate: Estimate, token: i64) -> i64:
        """An owner that is not retired makes its next consumer wait for the new one too."""
        if not board.matters(token) or board.would_retire(token, estimate.requirement.op.lanes()):
            return 0
        owner = board.owners[token]
        reads = owner.reads.summary if board.reading >> token & 1 else 0
        estimates = self.clock.estimates
        cost: i64 = STALE_OWNER
        for index in range(estimate.index + 1, min(estimate.index + LOOKAHEAD, len(estimates))):
            later = estimates[index].requirement
            gap = estimate.tail - estimates[index].tail
            if gap >= estimate.dst_cycles:
                break
            if later.may_run or board is self.normal:
                if owner.writes.summary & later.touched() and needs_result(later, owner):
                    return max(cost, CYCLE * (estimate.dst_cycles - gap))
                if reads & later.changed() and owner.reads.overlaps(later.check_writes):
                    cost += CYCLE * max(estimate.src_cycles - gap, 0)
                    reads = 0  # that wait leaves its result pending
        return cost

    def _bypass_cost(self, estimate: Estimate, token: i64) -> i64:
        """After the join, a wait for the owner on the other path waits for this instruction too."""
        gap = estimate.tail - self.clock.estimates[self.bypassed_to[token]].tail
        return CYCLE * max(estimate.dst_cycles - gap, 0) // BYPASS_DISCOUNT + _doubt_cost(
            estimate, gap
        )

    def _next_trip_cost(self, estimate: Estimate, token: i64, loop: Loop) -> i64:
        """Whatever names the token earlier in the loop will wait for this one next time."""
        cost: i64 = 0
        estimates = self.clock.estimates
        current: Loop | None = loop
        for share in range(1, 3):
            if current is None:
                break
            first = current.first_use[token]
            if 0 <= first < estimate.index:
                to_end = estimate.tail - estimates[current.end - 1].tail + self.branch_cycles
                gap = to_end + estimates[current.start].tail - estimates[first].tail
                stall = CYCLE * max(estimate.dst_cycles - gap, 0)
                cost += (stall + _doubt_cost(estimate, gap)) // share
            current = current.parent
        return cost


def _doubt_cost(estimate: Estimate, gap: i64) -> i64:
    """Of waiting for an instruction after `gap` cycles, should it take longer than estimated."""
    return max(DOUBT * estimate.dst_cycles - gap, 0) // CYCLE
