"""Chooses the token that an instruction sets.

Setting a token waits for its previous owner. That is a cost if the owner is still running, and a
gain if the wait is needed anyway, since a send has no other room for one. Costs are in the units
of `tuning.CYCLE`, and the gap between two instructions is the difference of their tails.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.choice import tuning
from iga_deps.assigner.choice.clock import Clock
from iga_deps.assigner.choice.tuning import CYCLE
from iga_deps.assigner.safety.requirements import WAITS_FOR_OTHERS, Requirement
from iga_deps.assigner.safety.scoreboard import Scoreboard, needs_result
from iga_deps.assigner.safety.slots import TokenNeeds
from iga_deps.assigner.safety.tracker import Tracker
from iga_deps.deps.instructions.waits import NO_TOKEN
from iga_deps.deps.ops import ENDS_THREAD
from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.swsb import MAX_TOKENS
from iga_deps.kernel.flow.loops import Loop

_NO_USES: Final = vec[i64]([-1] * MAX_TOKENS)


@final
class TokenChooser:
    def __init__(self, tracker: Tracker, clock: Clock, loop_count: i64) -> None:
        self.clock: Final = clock
        self.tails: Final = clock.tails
        self.requirements: Final = tracker.program.requirements
        self.boards: Final = tracker.boards
        # In and after a subroutine, tokens are chosen before all that is pending there is known.
        # So the one that was chosen longest ago is the best guess.
        self.prefers_oldest = False
        self.last_chosen: Final = vec[i64]([0] * tracker.token_count)
        # For each token, the farthest instruction that a branch has reached with the token pending.
        self.pending_until: Final = vec[i64]([0] * tracker.token_count)
        # For each loop and token, the first instruction of the loop that sets or waits for it.
        self.first_uses: Final = [_NO_USES[:] for _ in range(loop_count)]

    def note_use(self, loop: Loop, token: i64, index: i64) -> None:
        self._note_first_use(loop, token, index)
        if loop.parent is not None:
            self._note_first_use(loop.parent, token, index)

    def _note_first_use(self, loop: Loop, token: i64, index: i64) -> None:
        first_uses = self.first_uses[loop.number]
        if first_uses[token] < 0:
            first_uses[token] = index

    def note_branch(self, target: i64) -> None:
        rest = self.boards.unfinished()
        while rest:
            token = lowest_bit(rest)
            rest &= rest - 1
            if self.boards.matters(token):
                self.pending_until[token] = max(self.pending_until[token], target)

    def choose(
        self, setter: Requirement, tokens: i64, needs: TokenNeeds, loop: Loop | None, price: i64
    ) -> i64:
        """The cheapest of `tokens`. `price` is that of a sync."""
        index, unfinished = setter.index, self.boards.unfinished()
        best: i64 = NO_TOKEN
        lowest: i64 = 0
        while tokens:
            token = lowest_bit(tokens)
            tokens &= tokens - 1
            cost: i64 = 0
            if loop is not None:
                cost += self._next_trip_cost(index, token, loop)
                if loop.parent is not None:
                    cost += self._next_trip_cost(index, token, loop.parent) // 2
            if self.pending_until[token] > index:
                # After the join, a wait for the owner on the other path waits for this one too.
                gap = self.tails[index] - self.tails[self.pending_until[token]]
                cost += _overrun_cost(self.clock.timings[index].until_dst, gap)
            if unfinished & (1 << token):
                cost += self._reuse_cost(setter, needs, token, price)
                if best == NO_TOKEN or cost <= lowest:  # the rest is slow to find, and only adds
                    cost += self._sharing_cost(self.boards.normal, setter, token)
                    cost += self._sharing_cost(self.boards.fused, setter, token)
            if (
                best == NO_TOKEN
                or cost < lowest
                or (cost == lowest and self._is_older(token, best))
            ):
                best, lowest = token, cost
        self.last_chosen[best] = index + 1
        return best

    def _is_older(self, token: i64, other: i64) -> bool:
        return self.prefers_oldest and self.last_chosen[token] < self.last_chosen[other]

    def _reuse_cost(self, setter: Requirement, needs: TokenNeeds, token: i64, price: i64) -> i64:
        """The cost of waiting for the token's owner, less the waits that this saves."""
        normal, clock = self.boards.normal, self.clock
        bit: i64 = 1 << token
        meets_needs = not setter.atomic and not setter.has(WAITS_FOR_OTHERS)
        bonus = price // tuning.RETIRING_SHARE
        if meets_needs and needs.dst & bit:
            return -price
        if not normal.unfinished & bit:  # only an instruction that may be dropped has waited for it
            return -bonus if self.boards.fused.would_retire(token, setter.op.lanes()) else 0
        issue, finish = clock.issues[setter.index], clock.dst_at[token]
        slow_finish = finish + (tuning.SLOW_MEMORY - 1) * clock.latency[token]
        cost = clock.cost(setter.index, finish)
        cost += max(slow_finish - issue, 0) // tuning.OVERRUN_DISCOUNT
        if meets_needs and needs.src == bit:
            return cost - price
        saves_later_wait = normal.matters(token) and not setter.kind & ENDS_THREAD
        return cost - bonus if finish <= issue and saves_later_wait else cost

    def _sharing_cost(self, board: Scoreboard, setter: Requirement, token: i64) -> i64:
        """An owner that is not retired (T2) makes its next consumer wait for the new one too."""
        if not board.matters(token) or board.would_retire(token, setter.op.lanes()):
            return 0
        owner, timing = board.owners[token], self.clock.timings[setter.index]
        is_reading = (board.reading & (1 << token)) != 0
        cost: i64 = tuning.SHARED_TOKEN
        for index in range(setter.index + 1, min(setter.index + tuning.LOOKAHEAD, len(self.tails))):
            later = self.requirements[index]
            gap = self.tails[setter.index] - self.tails[index]
            if gap >= timing.until_dst:
                break
            if board is self.boards.normal or later.waits_with_channels_off():
                if needs_result(later.checks, owner):
                    return max(cost, CYCLE * (timing.until_dst - gap))
                if is_reading and owner.reads.overlaps(later.checks.writes):
                    cost += CYCLE * max(timing.until_src - gap, 0)
                    is_reading = False  # that wait leaves the result pending, so the search goes on
        return cost

    def _next_trip_cost(self, index: i64, token: i64, loop: Loop) -> i64:
        """Whatever uses the token earlier in the loop will wait for this one on the next trip."""
        tails, first = self.tails, self.first_uses[loop.number][token]
        if not 0 <= first < index:
            return 0
        to_end = tails[index] - tails[loop.end - 1] + self.clock.branch_cycles
        gap = to_end + tails[loop.start] - tails[first]
        latency = self.clock.timings[index].until_dst
        return CYCLE * max(latency - gap, 0) + _overrun_cost(latency, gap)


def _overrun_cost(latency: i64, gap: i64) -> i64:
    """The risk in waiting for an instruction after `gap` cycles, should it be slower than usual."""
    return max(tuning.SLOW_MEMORY * latency - gap, 0) // CYCLE
