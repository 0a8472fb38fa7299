"""Runs the threads of a batch, which has whole work-groups, to their ends."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from iga_deps.emulator.barriers import ENDED, BarrierWait
from iga_deps.emulator.branches import Exit, Parked, Point
from iga_deps.emulator.code import NOWHERE, Block, Code
from iga_deps.emulator.cohorts import Cohort, Queue
from iga_deps.emulator.faults import DEADLOCK, STEP_LIMIT, STRAY_THREAD, Fault, Unsupported
from iga_deps.emulator.races.checker import Checker, State, after_jump
from iga_deps.emulator.registers import CONTROL, SIGNALS, Array, packed
from iga_deps.emulator.steps import Step
from iga_deps.emulator.threads import Disagreement, Threads

_FLOAT_MODE = packed(CONTROL, 1, 4)
_TURN = 2_000  # instructions, after which a cohort lets the others run: it may be waiting for them
# If no thread ends within so many instructions, one group runs ahead alone for some multiple of
# them. That is far quicker, and so an endless loop meets the limit soon on a launch of any size.
_PATIENCE = 20_000
_SCOUTING = 20
_DEEPEST_CALL = 10_000


class Settings(NamedTuple):
    max_steps: int  # the instructions that one thread may execute
    ends_with_text: bool  # a thread may end without EOT, by running off the end
    traced: int | None  # the slot whose path is recorded
    tick: Callable[["Batch"], None]  # is called between turns


class Batch:
    def __init__(self, code: Code, threads: Threads, checker: Checker, settings: Settings) -> None:
        self.threads = threads
        self.executed = np.zeros(threads.count, np.int64)  # instructions, by slot
        self.ended = 0
        self.path: list[range] = []
        self._code = code
        self._checker = checker
        self._settings = settings
        self._parked = Parked(threads)
        self._clock = 0  # counts the instructions of all cohorts
        self._counted = 0  # the time up to which `executed` is current
        self._ready = Queue()
        self._resting = Queue()  # those that have had their turn, or wait for other threads
        self._apart: list[Cohort] = []  # those at one point that cannot run its block together
        self._number = 0  # the instruction that is being executed

    def run(self) -> None:
        """Raises the first `Fault`."""
        self._ready.add(Cohort(Point(0, 0), self.threads.members, {}))
        patience = _PATIENCE
        try:
            while self._ready.cohorts or self._resting.cohorts:
                ended = self.ended
                self._run_for(patience)
                if self.ended == ended:
                    patience = max(patience, 2 * self._scout(_SCOUTING * patience))
        except Fault as fault:
            self.executed += self.threads.members * (self._clock - self._counted)
            fault.index = self._number
            raise
        except Unsupported as reason:
            raise self._code.refusal(self._number, reason) from None

    def _scout(self, steps: int) -> int:
        """Runs the busiest group alone. If it ends, gives the instructions that this took."""
        self._ready.take_all(self._resting)
        others, start, size = self._ready, self._clock, self.threads.group_size
        is_live = self.threads.of_all_slots(SIGNALS) != ENDED
        group = int(np.argmax(self.executed * is_live)) // size
        self._ready = others.split_off(np.arange(self.threads.count) // size == group)
        self._run_for(steps)
        has_ended = not (self._ready.cohorts or self._resting.cohorts)
        self._ready.take_all(others)
        return self._clock - start if has_ended else 0

    def _run_for(self, steps: int) -> None:
        end = self._clock + steps
        while self._clock < end and (self._ready.cohorts or self._resting.cohorts):
            is_everyone = not self._ready.cohorts
            if is_everyone:
                self._ready.take_all(self._resting)
            start = self._clock
            self._take_turn(start + _TURN)
            self._settings.tick(self)
            if is_everyone and self._clock == start and self._resting.cohorts:
                raise self._deadlock()

    def _take_turn(self, end: int) -> None:
        """Runs the ready cohorts. The one that is running when the turn ends has to rest."""
        while self._apart or (self._ready.cohorts and self._clock < end):
            taken = self._apart.pop() if self._apart else self._ready.take()
            self.threads.select(taken.members)
            cohort = self._run_block(taken)
            while cohort is not None and self._clock < end and self._is_first(cohort):
                cohort = self._run_block(cohort)
            self._count()
            if cohort is not None:
                (self._ready if self._clock < end else self._resting).add(cohort)

    def _is_first(self, cohort: Cohort) -> bool:
        waiting = self._ready.cohorts
        return not self._apart and (not waiting or cohort.point < min(waiting))

    def _count(self) -> None:
        self.executed += self.threads.members * (self._clock - self._counted)
        self._counted = self._clock
        limit = self._settings.max_steps
        if self._clock > limit and self.executed.max() > limit:
            raise Fault(
                STEP_LIMIT,
                f"this is still running after {limit:,} instructions; the loop may be endless",
                "check the loop's exit condition, or allow more with --max-steps",
                int(np.argmax(self.executed)),
            )

    def _deadlock(self) -> Fault:
        cohort = self._resting.take()
        self._number = cohort.point.number
        block = self._code.block_at(self._number)
        message = "this waits for ever: the other thread of its pair does not execute it"
        advice = "both threads of a fused pair have to reach each `dpasw`"
        if block is not None and isinstance(block.head, BarrierWait):
            message = "this waits for ever: a thread of its group does not signal the barrier"
            advice = "every thread of the group has to send a barrier signal before each `sync.bar`"
        return Fault(DEADLOCK, message, advice, int(np.argmax(cohort.members)))

    # One block

    def _run_block(self, cohort: Cohort) -> Cohort | None:
        """Gives the cohort at its next point. If it has split, its parts are queued instead."""
        threads, point = self.threads, cohort.point
        block = self._code.block_at(point.number)
        if block is None:
            self._run_off_the_end()
            return None
        self._number = point.number
        self._parked.wake(point)
        try:
            if block.head is not None and self._has_to_wait(block.head, cohort):
                return None
            if block.uses_float_mode:
                threads.float_mode = threads.uniform(_FLOAT_MODE)[0]
            head = block.head and block.head.resolve(threads)
        except Disagreement as disagreement:
            self._run_apart(cohort, threads.by_slot(disagreement.agreeing))
            return None
        pending = self._execute(block, head, cohort.pending)
        following = Point(point.level, point.number + block.length)
        self._account(cohort, following)
        if block.ends_thread:
            self._end()
            return None
        exits = block.branch.take(threads, self._parked, point.level) if block.branch else []
        going_on = self._divide(Cohort(following, cohort.members, pending), exits)
        threads.spend(block.length)
        return going_on

    def _execute(self, block: Block, head: Step | None, pending: State) -> State:
        threads, checker = self.threads, self._checker
        if head is not None:
            segment = block.head_segment(head, head.locate(threads))
            if head.indirect_sources or head.indirect_dst:
                checker.note_indirect(segment.accesses[0], threads)
            pending = checker.check(segment, pending, threads)
            threads.use(segment.lines)
            head.run(threads)
        threads.use(block.body_segment.lines)
        pending = checker.check(block.body_segment, pending, threads)
        for step in block.body:
            self._number = step.site.number
            step.run(threads)
        return pending

    def _account(self, cohort: Cohort, following: Point) -> None:
        start, end = cohort.point.number, following.number
        self._clock += end - start
        traced = self._settings.traced
        if traced is not None and cohort.members[traced]:
            if self.path and self.path[-1].stop == start:
                start = self.path.pop().start
            self.path.append(range(start, end))

    def _has_to_wait(self, head: Step, cohort: Cohort) -> bool:
        """Lets those rest that have to wait for other threads, and queues the others again."""
        ready = head.ready(self.threads)
        if ready is None or not (waiting := self.threads.by_slot(~ready)).any():
            return False
        self._resting.add(cohort._replace(members=waiting))
        if (others := cohort.members & ~waiting).any():
            self._ready.add(cohort._replace(members=others))
        return True

    def _run_apart(self, cohort: Cohort, agreeing: Array) -> None:
        """The threads that agree on a value run the block first, and meet the others behind it."""
        self._apart += [cohort._replace(members=cohort.members & ~agreeing)]
        self._apart += [cohort._replace(members=agreeing)]

    def _divide(self, cohort: Cohort, exits: list[Exit]) -> Cohort | None:
        """`cohort` stands behind the branch. Each exit takes some of those that are left."""
        threads, left = self.threads, self.threads.selected
        count = left_count = threads.width - threads.idle_columns
        for leaving, target in exits:
            leaving = leaving & left
            leaving_count = int(np.count_nonzero(leaving))
            if not leaving_count or target == cohort.point:
                continue
            self._check_target(target, leaving)
            is_next = target.number == cohort.point.number
            pending = cohort.pending if is_next else after_jump(cohort.pending)
            if leaving_count == count:
                return Cohort(target, cohort.members, pending)
            self._ready.add(Cohort(target, threads.by_slot(leaving), pending))
            left, left_count = left & ~leaving, left_count - leaving_count
        if left_count == count:
            return cohort
        if left_count:
            self._ready.add(cohort._replace(members=threads.by_slot(left)))
        return None

    def _check_target(self, target: Point, leaving: Array) -> None:
        if target.number == NOWHERE:
            message = "this branches to an address at which no instruction starts"
            advice = "check the register that holds the target, or the return address"
            raise Fault(STRAY_THREAD, message, advice, self.threads.first_slot(leaving))
        if -target.level > _DEEPEST_CALL:
            message = f"calls are nested more than {_DEEPEST_CALL:,} deep here"
            advice = "check the condition that ends the recursion"
            raise Fault(STEP_LIMIT, message, advice, self.threads.first_slot(leaving))

    def _run_off_the_end(self) -> None:
        if not self._settings.ends_with_text:
            message = "this runs on past the end of the code"
            advice = "end the thread with an {EOT} send"
            raise Fault(STRAY_THREAD, message, advice, self.threads.first_slot())
        self._end()

    def _end(self) -> None:
        threads = self.threads
        threads.window[SIGNALS // 4] |= threads.present & ENDED
        self.ended += threads.width - threads.idle_columns
