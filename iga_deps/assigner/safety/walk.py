"""Walks the regions until every instruction has its token and its waits, on every path.

State: the scoreboards. Join: theirs. Transfer: that of the `Tracker`. The waits of a region are
placed anew on each visit, so those of the last visit hold for all paths.

A `Policy` makes the choices along the way. It can place a wait only through the `SlotEditor` or
`LateReads`, and an instruction that is still owed one does not issue. So a poor policy makes a
slow kernel, and never an unsafe one.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.assigner.safety.early_src import LateReads
from iga_deps.assigner.safety.fused_eu import Scoreboards
from iga_deps.assigner.safety.slots import Slot
from iga_deps.assigner.safety.tracker import Tracker
from iga_deps.deps.ops import DUMMY_READ
from iga_deps.kernel.flow.dataflow import Dataflow
from iga_deps.kernel.flow.regions import Exit
from iga_deps.kernel.flow.worklist import Worklist


class Policy:
    """The walk calls these in the order in which they stand here."""

    def enter(self, number: i64, is_first_visit: bool) -> None:
        """The walk of a region begins."""

    def choose_tokens(self, slot: Slot) -> None:
        """Give the instruction its token, if it takes one, and see to the late reads."""

    def place_waits(self, slot: Slot) -> None:
        """Place every wait that it is owed."""

    def advance(self, slot: Slot) -> None:
        """It has issued."""

    def leave(self, edge: Exit, pending_there: i64, work: Worklist) -> None:
        """The walk takes an edge. Other paths have left the tokens `pending_there` at its target.

        A policy may push any region onto `work`, since another visit is always safe.
        """


@final
class TokenWalk(Dataflow):
    def __init__(self, tracker: Tracker, late_reads: LateReads, policy: Policy) -> None:
        program = tracker.program
        super().__init__(program.regions, program.constraints.most_visits)
        self.tracker: Final = tracker
        self.late_reads: Final = late_reads
        self.policy: Final = policy
        self.states: Final[list[Scoreboards | None]] = [None] * len(program.regions)

    def load(self, number: i64, assumes_worst: bool) -> None:
        tracker, state = self.tracker, self.states[number]
        if assumes_worst:
            tracker.boards.assume_worst(tracker.tokens, tracker.target.send_early_src)
        elif state is None:
            tracker.boards.clear()
        else:
            tracker.boards.copy(state)
        tracker.enter(self.regions[number].start)
        self.policy.enter(number, self.work.visits[number] == 1)

    def transfer(self, start: i64, end: i64) -> None:
        tracker, policy = self.tracker, self.policy
        for index in range(start, end):
            slot = tracker.slots[index]
            tracker.begin(slot)
            policy.choose_tokens(slot)
            tracker.owe_tokens(slot)
            if tracker.owed.count:
                policy.place_waits(slot)
            if slot.requirement.kind & DUMMY_READ:
                self.late_reads.issue_dummy(slot)
            tracker.issue(slot)
            policy.advance(slot)

    def join(self, edge: Exit) -> bool:
        boards, state = self.tracker.boards, self.states[edge.target]
        if state is None:
            state = Scoreboards(self.tracker.token_count, boards.drops_masked)
            self.states[edge.target] = state
        self.policy.leave(edge, state.normal.unfinished, self.work)
        return state.join(boards)
