"""Follows one pending access through the instructions after it, until something retires it.

Each access is followed by itself, since no rule makes one access depend on what else is pending.
The comments name the rules of docs/model.md.
"""

from typing import NamedTuple

from iga_deps.emulator.races.accesses import INTERLOCKED, MODES, NO_TOKEN, Access
from iga_deps.emulator.races.context import Lanes
from iga_deps.emulator.registers import ADDRESS, SCALAR, span
from iga_deps.hardware.messages import NO_QUEUE
from iga_deps.hardware.pipes import TOKEN

READ_AFTER_WRITE = "read-after-write"
WRITE_AFTER_WRITE = "write-after-write"
WRITE_AFTER_READ = "write-after-read"
_FLAGS_AND_ACCUMULATORS = INTERLOCKED & ~span(ADDRESS, SCALAR - ADDRESS)


class Meeting(NamedTuple):
    """A consumer issued while the producer's access to the positions `shared` was pending.

    What would have retired it is a wait for `distance` in the producer's pipe, or for `token`.
    """

    rule: str
    producer: Access
    consumer: Access
    shared: int
    distance: int = 0
    token: int = NO_TOKEN


class InOrder(NamedTuple):
    """What an in-order instruction may still read and write.

    `watched` has the flags and accumulators that it, or a later instruction of its pipe, writes.
    On Xe3p a read of one of those shows that it has finished with all of them (A1).
    """

    producer: Access
    reads: int
    writes: int
    distance: int = 1
    watched: int = 0

    def follow(self, consumers: list[Access], meetings: list[Meeting]) -> "InOrder | None":
        producer, reads, writes, distance, watched = self
        pipe = producer.pipe
        for consumer in consumers:
            if distance >= consumer.retires[pipe]:
                return None
            if (writes | watched) & consumer.touched or reads & consumer.writes:
                if watched & consumer.interlocked_reads:
                    reads &= ~_FLAGS_AND_ACCUMULATORS
                    writes &= ~_FLAGS_AND_ACCUMULATORS
                    watched = 0
                writes &= ~consumer.interlocked_reads  # A1
                for rule, shared in _in_order_conflicts(producer, reads, writes, consumer):
                    if shared:
                        meetings.append(Meeting(rule, producer, consumer, shared, distance))
            if consumer.pipe == pipe:
                distance += 1
                if producer.target.interlock_retires_pipe:
                    watched |= _watched(reads | writes, consumer)
        return InOrder(producer, reads, writes, distance, watched) if reads or writes else None


def _watched(pending: int, writer: Access) -> int:
    has_any = pending & _FLAGS_AND_ACCUMULATORS
    return writer.writes & _FLAGS_AND_ACCUMULATORS if has_any else 0


def _in_order_conflicts(
    producer: Access, reads: int, writes: int, consumer: Access
) -> list[tuple[str, int]]:
    is_other_pipe = consumer.pipe != producer.pipe
    # On Xe-LP a short instruction can finish before a long one (D3).
    overtakes = producer.target.strategy.single and producer.is_long and not consumer.is_long
    overwritten = consumer.writes if is_other_pipe or overtakes else 0
    if consumer.context.chain < 0 or consumer.context.chain != producer.context.chain:
        overwritten |= consumer.rewritten  # D4
    read = consumer.reads & MODES if consumer.context.discards else consumer.reads  # D5
    return [
        (READ_AFTER_WRITE, writes & read),
        (WRITE_AFTER_WRITE, writes & overwritten),
        (WRITE_AFTER_READ, reads & consumer.writes if is_other_pipe else 0),
    ]


class OutOfOrder(NamedTuple):
    """What a token instruction may still read and write.

    A `dpas` has no `token` until the last of its macro has set one. `elapsed` adds up the repeat
    counts of each `dpas` since. A queue reads in order, so the reads also retire with the `.src`
    of the `followers` (T3), whose tokens are the bits of `src_tokens`. Those of `fence_tokens`
    belong to SLM fences.
    """

    producer: Access
    reads: int
    writes: int
    token: int
    elapsed: int = 0
    followers: frozenset[Lanes] = frozenset()
    src_tokens: int = 0
    fence_tokens: int = 0

    def follow(self, consumers: list[Access], meetings: list[Meeting]) -> "OutOfOrder | None":
        state = self
        for consumer in consumers:
            if consumer.awaited_dst or consumer.awaited_src:
                own = 0 if state.token == NO_TOKEN else 1 << state.token
                if own & consumer.awaited_dst:
                    return None
                awaited = (consumer.awaited_dst | consumer.awaited_src) & (own | state.src_tokens)
                if awaited or consumer.awaited_dst & state.fence_tokens:
                    if not state.writes:
                        return None
                    state = OutOfOrder(state.producer, 0, state.writes, state.token, state.elapsed)
            if state.writes & consumer.touched or state.reads & consumer.writes:
                for rule, shared in state._conflicts(consumer):
                    if shared:
                        meetings.append(
                            Meeting(rule, state.producer, consumer, shared, token=state.token)
                        )
            if consumer.pipe == TOKEN:
                state = state._after(consumer)
        return state

    def _conflicts(self, consumer: Access) -> list[tuple[str, int]]:
        producer = self.producer
        if consumer.number == producer.number and producer.counts:  # T6
            return []
        read = 0 if consumer.context.discards_results else consumer.reads  # D5
        overwritten = consumer.writes | consumer.rewritten
        if producer.is_dpas and consumer.is_dpas:
            window = producer.target.dpas_window
            if self.token == NO_TOKEN and consumer.context.chain == producer.context.chain:  # M2
                is_exempt = producer.context.is_dummy or producer.forwards or self.elapsed > window
                return [] if is_exempt else [(READ_AFTER_WRITE, self.writes & read)]
            if self.elapsed >= window:  # M5
                return []
        are_sends = producer.step.message is not None and consumer.step.message is not None
        if are_sends and producer.lanes.predicate != consumer.lanes.predicate:  # T4
            overwritten = 0
        is_same_queue = consumer.queue == producer.queue != NO_QUEUE  # T3 (a)
        return [
            (READ_AFTER_WRITE, self.writes & read),
            (WRITE_AFTER_WRITE, self.writes & overwritten),
            (WRITE_AFTER_READ, 0 if is_same_queue else self.reads & consumer.writes),
        ]

    def _after(self, later: Access) -> "OutOfOrder":
        """The state once another token instruction has issued."""
        producer, state = self.producer, self
        if producer.is_dpas and later.is_dpas:
            elapsed = min(self.elapsed + later.repeats, producer.target.dpas_window + 1)
            token = later.token if self.token == NO_TOKEN else self.token
            state = self._replace(elapsed=elapsed, token=token)
        if not self.reads or later.token == NO_TOKEN:
            return state
        bit = 1 << later.token
        if later.is_local_fence and producer.is_local:
            if later.lanes.surely_run_with(producer.lanes):  # T3 (c)
                state = state._replace(fence_tokens=self.fence_tokens | bit)
        if later.queue == producer.queue != NO_QUEUE:
            if any(later.lanes.surely_run_with(each) for each in (producer.lanes, *self.followers)):
                followers = self.followers | {later.lanes}  # T3 (b)
                return state._replace(followers=followers, src_tokens=self.src_tokens | bit)
        return state


Pending = InOrder | OutOfOrder


def pending_of(access: Access) -> Pending | None:
    """What an instruction leaves pending as it issues."""
    reads, writes = access.held_reads, access.held_writes
    if not (reads or writes) or access.lacks_token:  # a missing token is reported once, by itself
        return None
    if access.pipe == TOKEN:
        return OutOfOrder(access, reads, writes, access.token, access.repeats)
    watched = _watched(reads | writes, access) if access.target.interlock_retires_pipe else 0
    return InOrder(access, reads, writes, watched=watched)
