"""Chooses the token that an instruction sets.

Setting a token waits for its previous owner. That is a cost if the owner is still running,
and a gain if the wait is needed anyway, since a send has no other room for one.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.choice import tuning
from iga_deps.assigner.choice.clock import Clock
from iga_deps.assigner.choice.tuning import CYCLE
from iga_deps.assigner.safety.requirements import Requirement
from iga_deps.assigner.safety.scoreboard import Scoreboard, needs_result
from iga_deps.assigner.safety.tracker import Needs, Tracker
from iga_deps.deps.ops import ENDS_THREAD
from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.swsb import MAX_TOKENS
from iga_deps.kernel.flow.loops import Loop

_UNUSED: Final = vec[i64]([-1] * MAX_TOKENS)


@final
class TokenChooser:
    def __init__(self, tracker: Tracker, clock: Clock, loops: i64) -> None:
        normal = tracker.normal
        self.clock: Final = clock
        self.tails: Final = clock.tails
        self.requirements: Final = tracker.program.requirements
        self.normal: Final = normal
        self.fused: Final = tracker.fused
        # In and after a subroutine, tokens are chosen before all that is pending there is known.
        # So the one that was chosen longest ago is the best guess.
        self.prefers_oldest = False
        self.last_chosen: Final = vec[i64]([0] * len(normal.owners))
        # For each token, the farthest instruction that a branch has reached with the token pending.
        self.pending_until: Final = vec[i64]([0] * len(normal.owners))

        # For each loop and token, the first instruction of the loop that sets or waits for it.
        self.first_uses: Final = [_UNUSED[:] for _ in range(loops)]

    def note_use(self, loop: Loop, token: i64, index: i64) -> None:
        self._note_first_use(loop, token, index)
        if loop.parent is not None:
            self._note_first_use(loop.parent, token, index)

    def _note_first_use(self, loop: Loop, token: i64, index: i64) -> None:
        first_uses = self.first_uses[loop.number]
        if first_uses[token] < 0:
            first_uses[token] = index

    def note_branch(self, target: i64) -> None:
        rest = self.normal.unfinished | self.fused.unfinished
        while rest:
            token = lowest_bit(rest)
            rest &= rest - 1
            if self.normal.matters(token) or self.fused.matters(token):
                self.pending_until[token] = max(self.pending_until[token], target)

    def choose(
        self, setter: Requirement, tokens: i64, needs: Needs, loop: Loop | None, price: i64
    ) -> i64:
        """The cheapest of `tokens`. `price` is that of a sync."""
        index = setter.index
        best: i64 = -1
        lowest: i64 = 0
        unfinished = self.normal.unfinished | self.fused.unfinished
        while tokens:
            token = lowest_bit(tokens)
            tokens &= tokens - 1
            cost: i64 = 0
            if loop is not None:
                cost = self._next_trip_cost(index, token, loop)
            if self.pending_until[token] > index:
                # After the join, a wait for the owner on the other path waits for this one too.
                gap = self.tails[index] - self.tails[self.pending_until[token]]
                cost += _overrun_cost(self.clock.timings[index].until_dst, gap)
            if unfinished >> token & 1:
                cost += self._reuse_cost(setter, needs, token, price)
                if best < 0 or cost <= lowest:  # the rest takes long to find, and only adds
                    sharing = self._sharing_cost(self.normal, setter, token)
                    sharing += self._sharing_cost(self.fused, setter, token)
                    cost += sharing
            if best < 0 or cost < lowest or (cost == lowest and self._is_older(token, best)):
                best, lowest = token, cost
        self.last_chosen[best] = index + 1
        return best

    def _is_older(self, token: i64, other: i64) -> bool:
        return self.prefers_oldest and self.last_chosen[token] < self.last_chosen[other]

    def _reuse_cost(self, setter: Requirement, needs: Needs, token: i64, price: i64) -> i64:
        normal, fused, clock = self.normal, self.fused, self.clock
        bit: i64 = 1 << token
        issue = clock.issues[setter.index]
        saves_waits = not setter.atomic and not setter.waits_for_others
        bonus = price // tuning.RETIRING_SHARE
        if (needs.dst | needs.fused_dst) & bit and saves_waits:
            return -price
        if not normal.unfinished & bit:  # only a dropped instruction has waited for it
            return -bonus if fused.would_retire(token, setter.op.lanes()) else 0
        cost = clock.cost(setter.index, clock.dst_at[token])
        overrun = clock.dst_at[token] + (tuning.SLOW_MEMORY - 1) * clock.latency[token] - issue
        cost += max(overrun, 0) // tuning.OVERRUN_DISCOUNT
        if saves_waits and (needs.src | needs.fused_src) == bit:
            return cost - price
        has_finished = clock.dst_at[token] <= issue and normal.matters(token)
        return cost - bonus if has_finished and not setter.kind & ENDS_THREAD else cost

    def _sharing_cost(self, board: Scoreboard, setter: Requirement, token: i64) -> i64:
        """An owner that is not retired makes its next consumer wait for the new one too."""
        if not board.matters(token) or board.would_retire(token, setter.op.lanes()):
            return 0
        owner, timing = board.owners[token], self.clock.timings[setter.index]
        reads = owner.reads.summary if board.reading >> token & 1 else i64(0)
        cost: i64 = tuning.SHARED_TOKEN
        for index in range(setter.index + 1, min(setter.index + tuning.LOOKAHEAD, len(self.tails))):
            later = self.requirements[index]
            gap = self.tails[setter.index] - self.tails[index]
            if gap >= timing.until_dst:
                break
            if later.may_run or board is self.normal:
                is_near = owner.write_summary & later.touched() != 0
                if owner.kind & later.awaits or (is_near and needs_result(later, owner)):
                    return max(cost, CYCLE * (timing.until_dst - gap))
                if reads & later.changed() and owner.reads.overlaps(later.check_writes):
                    cost += CYCLE * max(timing.until_src - gap, 0)
                    reads = 0  # that wait leaves its result pending
        return cost

    def _next_trip_cost(self, index: i64, token: i64, loop: Loop) -> i64:
        """Whatever names the token earlier in the loop will wait for this one next time."""
        cost: i64 = 0
        tails = self.tails
        current: Loop | None = loop
        for share in range(1, 3):
            if current is None:
                break
            first = self.first_uses[current.number][token]
            if 0 <= first < index:
                to_end = tails[index] - tails[current.end - 1] + self.clock.branch_cycles
                gap = to_end + tails[current.start] - tails[first]
                latency = self.clock.timings[index].until_dst
                cost += (CYCLE * max(latency - gap, 0) + _overrun_cost(latency, gap)) // share
            current = current.parent
        return cost


def _overrun_cost(latency: i64, gap: i64) -> i64:
    """Of waiting for an instruction after `gap` cycles, should it take longer than estimated."""
    return max(tuning.SLOW_MEMORY * latency - gap, 0) // CYCLE
