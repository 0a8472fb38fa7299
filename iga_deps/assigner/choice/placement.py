"""Walks the regions, gives each instruction its token, and places its waits.

State: the two scoreboards, and the times that are still to come. Join: that of the scoreboards;
the times are those of the likeliest way in. Transfer: that of the `Tracker`. Tokens are chosen on
the first visit of a region and then stay, while its waits are placed anew each time, so the last
visit has seen every path.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.assigner.choice import tuning
from iga_deps.assigner.choice.clock import Clock, blend
from iga_deps.assigner.choice.early_src import LateReads
from iga_deps.assigner.choice.estimates import Estimates
from iga_deps.assigner.choice.packing import PRICELESS, Packer
from iga_deps.assigner.choice.tokens import TokenChooser
from iga_deps.assigner.safety.kept import names_token
from iga_deps.assigner.safety.scoreboard import Scoreboard
from iga_deps.assigner.safety.slots import Slot
from iga_deps.assigner.safety.tracker import NO_NEEDS, Needs, Tracker
from iga_deps.deps.ops import DUMMY_READ, ENDS_THREAD
from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.swsb import ALL, DST, INC, NO_PIPE, SRC
from iga_deps.kernel.flow.dataflow import Dataflow
from iga_deps.kernel.flow.loops import Loop
from iga_deps.kernel.flow.regions import Exit


@final
@mypyc_attr(acyclic=True)
class _Top:
    def __init__(self, normal: Scoreboard, fused: Scoreboard, times: vec[i64]) -> None:
        self.normal: Final = normal
        self.fused: Final = fused
        self.times = times
        self.is_loop = False


@final
class Placement(Dataflow):
    def __init__(self, tracker: Tracker, estimates: Estimates) -> None:
        program = tracker.program
        super().__init__(program.regions, program.constraints.most_visits)
        self.program: Final = program
        self.tracker: Final = tracker
        self.slots: Final = tracker.slots
        self.loops: Final = estimates.loops
        self.clock: Final = Clock(tracker, estimates)
        self.packer: Final = Packer(tracker, self.clock)
        self.chooser: Final = TokenChooser(tracker, self.clock, estimates.loop_count)
        self.late_reads: Final = LateReads(tracker, self.clock, estimates)
        share = estimates.tails[0] * tuning.CYCLE // (tuning.PRICE_SHARE + estimates.token_count)
        self.price: Final = min(max(share, tuning.LEAST_PRICE), tuning.MOST_PRICE)
        self.tops: Final[list[_Top | None]] = [None] * len(self.regions)
        self.repeated: Final = vec[i64]([0] * len(self.regions))
        self.first_visit = True

    # One instruction

    def transfer(self, start: i64, end: i64) -> None:
        for index in range(start, end):
            self._step(self.slots[index])

    def _step(self, slot: Slot) -> None:
        tracker, requirement = self.tracker, slot.requirement
        if requirement.kind & ENDS_THREAD:
            slot.token = -1  # whether it needs one depends on its waits
        tracker.begin(slot)
        self.clock.arrive(slot.index)
        if tracker.owed.count:
            self._time_waits(slot, 0)
        needs = tracker.token_needs(slot)
        if requirement.kind & DUMMY_READ and not requirement.is_closed:
            needs = self.late_reads.use_dummy(slot, needs)
        if needs is not NO_NEEDS:
            self._expect(slot, needs)
        if needs.late:
            needs = self.late_reads.retire(slot, needs, self._price_at(slot))
            self._expect(slot, needs)
        if requirement.takes_token:
            needs = self._take_token(slot, needs)
        if requirement.frees_chain_tokens:
            needs = self._take_chain_tokens(slot, needs)
        if needs is not NO_NEEDS:
            known = tracker.owed.count
            tracker.owe_tokens(slot, needs)
            self._time_waits(slot, known)
        if tracker.owed.count:
            self.packer.pack(slot, self._price_at(slot))
        tracker.issue(slot)
        self.clock.advance(slot)
        loop = self.loops[slot.index]
        if loop is not None:
            self._note_in_loop(slot, loop)

    def _price_at(self, slot: Slot) -> i64:
        if not slot.has_room:
            return PRICELESS >> 8
        return self.price if self.loops[slot.index] is None else self.price // tuning.LOOP_WEIGHT

    def _time_waits(self, slot: Slot, first: i64) -> None:
        clock, tracker = self.clock, self.tracker
        for position in range(first, tracker.owed.count):
            wait = tracker.owed.waits[position]
            if wait.pipe == NO_PIPE:
                wait.ready = clock.token_ready(wait.use, wait.token)
                continue
            if wait.pipe == ALL:
                wait.ready = clock.distance_ready(wait.earliest, ALL, 1)
            else:
                wait.ready = clock.producer_ready(slot.index, wait)
            clock.expect(slot.index, wait.ready)

    def _expect(self, slot: Slot, needs: Needs) -> None:
        clock = self.clock
        dst = needs.dst | needs.fused_dst
        rest = dst | needs.src | needs.fused_src
        while rest:
            token = lowest_bit(rest)
            rest &= rest - 1
            clock.expect(slot.index, clock.token_ready(DST if dst >> token & 1 else SRC, token))

    def _take_token(self, slot: Slot, needs: Needs) -> Needs:
        tracker = self.tracker
        if slot.requirement.kind & ENDS_THREAD and not tracker.eot_needs_token(slot, needs):
            return needs
        if slot.token < 0 and not names_token(slot.requirement):
            self._choose_token(slot, self.program.constraints.free_tokens, needs)
        if slot.use == INC:
            return needs
        if tracker.normal.unfinished >> slot.token & 1:
            self.clock.expect(slot.index, self.clock.token_ready(DST, slot.token))
        return tracker.set_token(slot, needs)

    def _choose_token(self, slot: Slot, tokens: i64, needs: Needs) -> None:
        loop, price = self.loops[slot.index], self._price_at(slot)
        slot.token = self.chooser.choose(slot.requirement, tokens, needs, loop, price)

    def _take_chain_tokens(self, head: Slot, needs: Needs) -> Needs:
        free = self.program.constraints.free_tokens
        untaken = free & ~(1 << head.token) if head.owns_token() else free
        member = head
        while member.requirement.atomic:
            member = self.slots[member.index + 1]
            requirement = member.requirement
            if names_token(requirement):
                member.token = requirement.fixed.token
            elif not requirement.takes_token or requirement.kind & ENDS_THREAD:
                continue
            elif member.token < 0:
                self.clock.issues[member.index] = self.clock.issues[head.index]
                self._choose_token(member, untaken or free, NO_NEEDS)
            untaken &= ~(1 << member.token)
            needs = self.tracker.free_token(head, member, needs)
        return needs

    def _note_in_loop(self, slot: Slot, loop: Loop) -> None:
        rest = self.tracker.awaited * i64(self.first_visit)
        if slot.owns_token():
            rest |= 1 << slot.token
        while rest:
            self.chooser.note_use(loop, lowest_bit(rest), slot.index)
            rest &= rest - 1
        if loop.end == slot.index + 1:
            self.clock.forget_slack(loop.end)  # the tails inside count a second trip

    # Between regions

    def load(self, number: i64, assumes_worst: bool) -> None:
        tracker, top, region = self.tracker, self.tops[number], self.regions[number]
        tracker.normal.clear()
        tracker.fused.clear()
        if assumes_worst:
            reads_late = self.program.target.send_early_src
            tracker.normal.assume_worst(tracker.tokens, reads_late)
            if self.program.drops_masked:
                tracker.fused.assume_worst(tracker.tokens, reads_late)
        elif top is not None:
            tracker.normal.copy(top.normal)
            tracker.fused.copy(top.fused)
        tracker.enter(region.start)
        self.clock.load(vec[i64]() if top is None else top.times, region.start)
        loop = self.loops[region.start]
        if loop is not None and loop.start == region.start:
            self.clock.forget_slack(region.start)  # only the first trip has it
        self.packer.last_sync = -1
        self.chooser.prefers_oldest = region.in_callee or (region.start > 0 and top is None)
        self.first_visit = self.work.visits[number] == 1

    def join(self, edge: Exit) -> bool:
        normal, fused = self.tracker.normal, self.tracker.fused
        start = self.regions[edge.target].start
        times = self.clock.save(start, not edge.falls_through)
        top = self.tops[edge.target]
        if top is None:
            tokens: i64 = len(normal.owners)
            own_fused = Scoreboard(tokens) if self.program.drops_masked else fused
            top = self.tops[edge.target] = _Top(Scoreboard(tokens), own_fused, times)
        elif start < edge.end:  # most trips of a loop come this way
            # What was sent before the loop is still on its way in the first trip.
            blend(times, top.times, top.normal.unfinished & ~normal.unfinished)
            top.times = times
        elif top.is_loop:
            pass
        elif edge.falls_through:  # the likeliest way in, since a thread runs both arms
            blend(times, top.times, top.normal.unfinished & ~normal.unfinished)
            top.times = times
        else:
            blend(top.times, times, normal.unfinished)
        if start < edge.end and not top.is_loop:
            top.is_loop = True
            self._repeat(edge.target, edge.end)
        elif start > edge.end and self.first_visit:
            self.chooser.note_branch(start)
        grew = top.normal.join(normal)
        return (self.program.drops_masked and top.fused.join(fused)) or grew

    def _repeat(self, number: i64, end: i64) -> None:
        """Place a loop's waits once more, now that the times of its last trip are known."""
        regions = self.regions
        while number < len(regions) and regions[number].start < end and regions[number].end > 0:
            if self.work.visits[number] != 1 or self.repeated[number]:
                return
            self.repeated[number] = 1
            self.work.push(number)
            number += 1
