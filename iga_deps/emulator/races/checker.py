"""Searches the threads of a batch for races, one segment of instructions at a time.

Threads that came by different paths have different accesses pending. So the state of a cohort maps
each pending access to the threads that have it, as the bits of their slots. What a segment does to
an access is worked out once, and after that costs one look into a dictionary.
"""

from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from iga_deps.emulator.races.accesses import NO_TOKEN, Access
from iga_deps.emulator.races.pending import (
    READ_AFTER_WRITE,
    WRITE_AFTER_READ,
    InOrder,
    Meeting,
    Pending,
    pending_of,
)
from iga_deps.emulator.registers import GRFS, TOKEN_MASKS, Array, span
from iga_deps.emulator.threads import Threads, lines_of
from iga_deps.hardware.pipes import TOKEN

MISSING_TOKEN = "missing-token"
EVERY_THREAD = -1
_MOST_REMEMBERED = 20_000  # outcomes, after which they are worked out anew

State = dict[Pending, int]


class Race(NamedTuple):
    meeting: Meeting
    thread: int


def slot_bits(members: Array) -> int:
    return int.from_bytes(np.packbits(members, bitorder="little").tobytes(), "little")


def merged(first: State, first_members: Array, second: State, second_members: Array) -> State:
    """The state of two cohorts together."""
    first_bits, second_bits = slot_bits(first_members), slot_bits(second_members)
    state = {each: bits for each, slots in first.items() if (bits := slots & first_bits)}
    for each, slots in second.items():
        if bits := slots & second_bits:
            state[each] = state.get(each, 0) | bits
    return state


def after_jump(state: State) -> State:
    """A taken branch retires every in-order instruction (C4)."""
    return {each: slots for each, slots in state.items() if not isinstance(each, InOrder)}


class Segment:
    """Instructions that always run together, and what they themselves leave pending.

    `lines` are those of the registers that they access.
    """

    def __init__(self, accesses: list[Access]) -> None:
        self.accesses = accesses
        self.setters = [each for each in accesses if each.token != NO_TOKEN and each.held_writes]
        self.meetings = [Meeting(MISSING_TOKEN, one, one, 0) for one in accesses if one.lacks_token]
        self.lines = lines_of(reduce(or_, [each.reads | each.writes for each in accesses], 0))
        self.left: State = {}
        for position, access in enumerate(accesses):
            pending = pending_of(access)
            if pending and (pending := pending.follow(accesses[position + 1 :], self.meetings)):
                self.left[pending] = EVERY_THREAD


class Checker:
    """`races` has the first that was seen for each rule at each instruction."""

    def __init__(self) -> None:
        self.races: dict[tuple[int, str], Race] = {}
        self.first_thread = 0  # the number in the launch of the thread in slot 0
        self._outcomes: dict[tuple[Segment, Pending], tuple[Pending | None, list[Meeting]]] = {}
        # By instruction and by whether it writes them: each slot's indirect GRF bytes, last time.
        self._located: dict[tuple[int, bool], list[tuple[Array, int]]] = {}

    def start_batch(self, first_thread: int) -> None:
        self.first_thread = first_thread
        self._located.clear()

    def check(self, segment: Segment, state: State, threads: Threads) -> State:
        """Gives the state after the segment."""
        if len(self._outcomes) > _MOST_REMEMBERED:
            self._outcomes.clear()
        after = segment.left.copy()
        for meeting in segment.meetings:
            self._consider(meeting, threads.members, threads)
        for pending, slots in state.items():
            outcome = self._outcomes.get((segment, pending))
            if outcome is None:
                meetings: list[Meeting] = []
                outcome = pending.follow(segment.accesses, meetings), meetings
                self._outcomes[segment, pending] = outcome
            survivor, meetings = outcome
            if survivor is not None:
                after[survivor] = after.get(survivor, 0) | slots
            for meeting in meetings:
                if (meeting.consumer.number, meeting.rule) not in self.races:
                    self._consider(meeting, self._exposed(meeting, slots, threads), threads)
        for access in segment.setters:
            masks = threads.window[TOKEN_MASKS // 4 + access.token]
            kept = masks if access.counts else masks & ~threads.present
            masks[:] = kept | threads.masks & threads.present
        return after

    def note_indirect(self, access: Access, threads: Threads) -> None:
        """Remembers the bytes of each thread, since the access has those of all together."""
        step = access.step
        written = [] if step.indirect_dst is None else [step.indirect_dst]
        for is_written, operands in ((False, step.indirect_sources), (True, written)):
            key = access.number, is_written
            if key not in self._located:
                shape = step.channels.size, threads.count
                self._located[key] = [(np.full(shape, -1), each.size) for each in operands]
            for (table, _), operand in zip(self._located[key], operands, strict=True):
                table[:, threads.slots[threads.selected]] = operand.located[:, threads.selected]

    def _exposed(self, meeting: Meeting, slots: int, threads: Threads) -> Array:
        """The selected slots that have the access pending, and for which that matters."""
        data = (slots & span(0, threads.count)).to_bytes(-(-threads.count // 8), "little")
        bits = np.unpackbits(np.frombuffer(data, np.uint8), count=threads.count, bitorder="little")
        exposed: Array = threads.members & bits.view(bool)
        producer = meeting.producer
        if meeting.rule == READ_AFTER_WRITE and producer.pipe == TOKEN and meeting.token >= 0:
            # A result only counts for the channels that were active when it was asked for (C3).
            masks = threads.window[TOKEN_MASKS // 4 + meeting.token]
            exposed &= threads.by_slot(masks & threads.masks != 0)
        return exposed

    def _consider(self, meeting: Meeting, exposed: Array, threads: Threads) -> None:
        key = meeting.consumer.number, meeting.rule
        if key in self.races:
            return
        for slot in np.flatnonzero(exposed).tolist():
            shared = meeting.shared
            shared &= self._own_bytes(meeting.producer, meeting.rule != WRITE_AFTER_READ, slot)
            shared &= self._own_bytes(meeting.consumer, meeting.rule != READ_AFTER_WRITE, slot)
            if shared or meeting.rule == MISSING_TOKEN:
                self.races[key] = Race(meeting._replace(shared=shared), self.first_thread + slot)
                return

    def _own_bytes(self, access: Access, is_written: bool, slot: int) -> int:
        """A set that has what one thread accessed, and nothing that only others did."""
        if not access.indirect[is_written]:
            return EVERY_THREAD
        own = span(0, GRFS) | (access.step.writes if is_written else access.step.reads)
        for table, size in self._located[access.number, is_written]:
            size = max(size, 2) if is_written and access.rewritten else size
            for start in set(table[:, slot].tolist()) - {-1}:
                own |= span(GRFS + start - start % size, size)
        return own
