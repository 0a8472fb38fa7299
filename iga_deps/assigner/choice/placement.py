"""The policy of the walk: gives each instruction its token, and has its waits placed.

A token is chosen on the first visit of a region, and then stays. Along with the walk runs a clock.
Each region starts with the times of the likeliest way into it.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, u8

from iga_deps.assigner.choice import tuning
from iga_deps.assigner.choice.clock import Clock, take_later_times
from iga_deps.assigner.choice.early_src import DummyChooser
from iga_deps.assigner.choice.estimates import Estimates
from iga_deps.assigner.choice.packing import FORBIDDING_PRICE, Packer
from iga_deps.assigner.choice.tokens import TokenChooser
from iga_deps.assigner.safety.early_src import LateReads
from iga_deps.assigner.safety.kept import names_token
from iga_deps.assigner.safety.requirements import CLOSED_FIELD, FREES_CHAIN_TOKENS
from iga_deps.assigner.safety.slots import Slot, TokenNeeds
from iga_deps.assigner.safety.tracker import Tracker
from iga_deps.assigner.safety.walk import Policy
from iga_deps.deps.instructions.waits import NO_TOKEN
from iga_deps.deps.ops import DUMMY_READ, ENDS_THREAD
from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.swsb import ALL, DST, INC, SRC
from iga_deps.kernel.flow.loops import Loop
from iga_deps.kernel.flow.regions import Exit
from iga_deps.kernel.flow.worklist import Worklist

_UNREACHED: Final = vec[i64]()  # in place of the times of a region that no edge has led to


@final
class Placement(Policy):
    def __init__(self, tracker: Tracker, late_reads: LateReads, estimates: Estimates) -> None:
        self.tracker: Final = tracker
        self.needs: Final = tracker.needs
        self.regions: Final = tracker.program.regions
        self.free_tokens: Final = tracker.program.constraints.free_tokens
        self.loops: Final = estimates.loops
        self.clock: Final = Clock(tracker, estimates)
        self.packer: Final = Packer(tracker, self.clock)
        self.chooser: Final = TokenChooser(tracker, self.clock, estimates.loop_count)
        self.dummies: Final = DummyChooser(late_reads, self.clock, estimates)
        share = estimates.tails[0] * tuning.CYCLE // (tuning.PRICE_SHARE + estimates.token_count)
        self.sync_price: Final = min(max(share, tuning.LEAST_PRICE), tuning.MOST_PRICE)
        # By region.
        self.times: Final = [_UNREACHED] * len(self.regions)
        self.heads_loop: Final = vec[u8]([0] * len(self.regions))
        self.is_repeated: Final = vec[u8]([0] * len(self.regions))
        self.is_first_visit = True

    def enter(self, number: i64, is_first_visit: bool) -> None:
        region, times = self.regions[number], self.times[number]
        self.clock.load(times, region.start)
        loop = self.loops[region.start]
        if loop is not None and loop.start == region.start:
            self.clock.forget_slack(region.start)  # only the first trip has it
        self.packer.last_sync = -1
        self.chooser.prefers_oldest = region.in_callee or (region.start > 0 and len(times) == 0)
        self.is_first_visit = is_first_visit

    def choose_tokens(self, slot: Slot) -> None:
        """First works out when the instruction can issue, since each choice is priced by that."""
        requirement, needs = slot.requirement, self.needs
        self.clock.arrive(slot.index)
        if self.tracker.owed.count:
            self._expect_distances(slot)
        if requirement.kind & DUMMY_READ and not requirement.has(CLOSED_FIELD):
            needs.src |= self.dummies.worthwhile_src_waits(slot)
        if needs.src | needs.dst:
            self._expect_tokens(slot)
        if needs.late:
            self.dummies.retire_late_reads(slot, needs.late, self._price_at(slot))
            self._expect_tokens(slot)
        if requirement.takes_token:
            self._take_token(slot)
        if requirement.has(FREES_CHAIN_TOKENS):
            self._choose_chain_tokens(slot)

    def _price_at(self, slot: Slot) -> i64:
        """The price of a sync before this instruction."""
        if not slot.has_room:
            return FORBIDDING_PRICE
        if self.loops[slot.index] is None:
            return self.sync_price
        return self.sync_price // tuning.LOOP_WEIGHT

    def _expect_distances(self, slot: Slot) -> None:
        clock, owed = self.clock, self.tracker.owed
        for position in range(owed.count):
            wait = owed.waits[position]
            if wait.pipe == ALL:
                wait.ready = clock.distance_ready(wait.earliest, ALL, 1)
            else:
                wait.ready = clock.producer_ready(slot.index, wait)
            clock.expect(slot.index, wait.ready)

    def _expect_tokens(self, slot: Slot) -> None:
        clock, needs = self.clock, self.needs
        rest = needs.src | needs.dst
        while rest:
            token = lowest_bit(rest)
            rest &= rest - 1
            use: i64 = DST if needs.dst & (1 << token) else SRC
            clock.expect(slot.index, clock.token_ready(use, token))

    def _take_token(self, slot: Slot) -> None:
        tracker = self.tracker
        if slot.requirement.kind & ENDS_THREAD and not tracker.eot_needs_token(slot):
            return
        if slot.token == NO_TOKEN and not names_token(slot.requirement):
            self._choose_token(slot, self.free_tokens, self.needs)
        if slot.use == INC:
            return
        if tracker.boards.normal.unfinished & (1 << slot.token):
            self.clock.expect(slot.index, self.clock.token_ready(DST, slot.token))
        tracker.set_token(slot)

    def _choose_token(self, slot: Slot, tokens: i64, needs: TokenNeeds) -> None:
        loop, price = self.loops[slot.index], self._price_at(slot)
        slot.token = self.chooser.choose(slot.requirement, tokens, needs, loop, price)

    def _choose_chain_tokens(self, head: Slot) -> None:
        """The head of fused sends waits for the tokens of them all, so those are chosen now."""
        untaken = self.free_tokens
        if head.owns_token():
            untaken &= ~(1 << head.token)
        for member in self.tracker.fused_setters(head):
            if member.token == NO_TOKEN:
                self.clock.issues[member.index] = self.clock.issues[head.index]
                self._choose_token(member, untaken or self.free_tokens, TokenNeeds())
            untaken &= ~(1 << member.token)

    def place_waits(self, slot: Slot) -> None:
        owed = self.tracker.owed
        for position in range(owed.count):
            wait = owed.waits[position]
            if wait.is_for_token():
                wait.ready = self.clock.token_ready(wait.use, wait.token)
        self.packer.pack(slot, self._price_at(slot))

    def advance(self, slot: Slot) -> None:
        self.clock.advance(slot)
        loop = self.loops[slot.index]
        if loop is not None:
            self._advance_in_loop(slot, loop)

    def _advance_in_loop(self, slot: Slot, loop: Loop) -> None:
        used: i64 = self.tracker.awaited if self.is_first_visit else 0
        if slot.owns_token():
            used |= 1 << slot.token
        while used:
            self.chooser.note_use(loop, lowest_bit(used), slot.index)
            used &= used - 1
        if loop.end == slot.index + 1:
            self.clock.forget_slack(loop.end)  # the tails inside count a second trip

    def leave(self, edge: Exit, pending_there: i64, work: Worklist) -> None:
        target, pending_here = edge.target, self.tracker.boards.normal.unfinished
        start = self.regions[target].start
        is_back_edge = start < edge.end
        times, known = self.clock.save(start, not edge.falls_through), self.times[target]
        # Most trips of a loop come by its back edge. Elsewhere the falling path is the likeliest,
        # since a thread runs both arms of an `if`. The other ways add only their late tokens.
        if len(known) == 0:
            self.times[target] = times
        elif is_back_edge or (edge.falls_through and not self.heads_loop[target]):
            take_later_times(times, known, pending_there & ~pending_here)
            self.times[target] = times
        elif not self.heads_loop[target]:
            take_later_times(known, times, pending_here)
        if is_back_edge and not self.heads_loop[target]:
            self.heads_loop[target] = 1
            self._repeat_loop(target, edge.end, work)
        elif start > edge.end and self.is_first_visit:
            self.chooser.note_branch(start)

    def _repeat_loop(self, number: i64, end: i64, work: Worklist) -> None:
        """Place a loop's waits once more, now that the times of its previous trip are known."""
        regions = self.regions
        # The regions that stand for returns come last, and end at 0.
        while number < len(regions) and regions[number].start < end and regions[number].end > 0:
            if work.visits[number] != 1 or self.is_repeated[number]:
                return
            self.is_repeated[number] = 1
            work.push(number)
            number += 1
