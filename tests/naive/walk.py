"""Follows one producer along every path, until nothing of it is pending."""

from typing import NamedTuple

from bitarray import frozenbitarray
from bitarray.util import any_and

from naive.pipes import is_xe3p
from naive.positions import ACCUMULATORS, ADDRESS, FLAGS, POSITIONS, SCALAR, bits_of, is_bank
from naive.program import NOTHING, union
from naive.sends import CACHE

GRFS = bits_of(range(ADDRESS))
A0 = bits_of(range(ADDRESS, SCALAR))
FLAG_FILE = bits_of(range(FLAGS, ACCUMULATORS))
FLAGS_AND_ACC = bits_of(range(FLAGS, POSITIONS))
FLAGS_ACC_AND_A0 = frozenbitarray(FLAGS_AND_ACC | A0)


class Tail(NamedTuple):
    """How far the proof has come that a send has read all of its payload (E4)."""

    unread: frozenset  # by a dummy
    dummy_distance: int = 0


class Pending(NamedTuple):
    """What is left of the producer."""

    reads: frozenbitarray
    writes: frozenbitarray
    distances: tuple = ()  # (pipe, distance), for each pipe that may still hold it
    followers: frozenset = frozenset()  # the tokens whose `.src` is its own too (T3)
    fences: frozenset = frozenset()  # the tokens whose `.dst` retires its reads (T3)
    tail: Tail | None = None
    token: int | None = None  # its own, or one that it has borrowed (T5)
    repeats: int = 0  # of the `dpas` issued since, as far as that matters (M5)
    younger_writes: frozenbitarray = NOTHING  # of flags and accumulators, in its pipe (A1)
    lost_channels: bool = False  # a branch since may have switched some off
    in_block: bool = False  # its write-combining block is still being issued
    is_fresh: bool = True  # nothing has been issued since


class Walk:
    """A state of None means that the producer has retired."""

    def __init__(self, program, producer, by_channel=False, dropped=frozenset(), paths=None):
        self.program, self.producer, self.paths = program, producer, paths or program.paths
        self.by_channel, self.dropped = by_channel, dropped
        self.strict, self.target = program.strict, program.target
        self.interlocked = FLAGS_AND_ACC if self.strict else FLAGS_ACC_AND_A0  # A1, A4
        self.retires_by_reading = not self.strict and is_xe3p(self.target) and producer.pipes
        self.last_two = frozenset()
        if producer.send and self.program.has("send-early-src"):
            self.last_two = producer.send.last_two()

    def hazards(self):
        """Pairs of a consumer's index and a rule."""
        paths, ops = self.paths, self.program.ops
        start = self._start()
        places = paths.places[self.producer.index] if start else []
        found, seen = set(), set()
        if places and self._owns_the_token_after(self.producer, start):
            found.add((self.producer.index + 1, "broken-macro"))
        work = [step for place in places for step in self._steps(place, start)]
        while work:
            place, state = step = work.pop()
            if step in seen:
                continue
            seen.add(step)
            if place.index == len(ops):
                found.update((place.index, rule) for rule in self._at_end(state))
                continue
            op = ops[place.index]
            rules, state = self._issue(op, state, paths.leaves(place))
            if state and self._owns_the_token_after(op, state):
                found.add((op.index + 1, "broken-macro"))
            found.update((op.index, rule) for rule in rules)
            work += self._steps(place, state) if state else []
        return found

    def _owns_the_token_after(self, op, state):
        """E6: whether it still owns the token of a send that is fused with `op`."""
        following = self.program.ops[op.index + 1 : op.index + 2]
        is_fused = op.send and "Atomic" in op.options and following and following[0].send
        shares_token = is_fused and state.token is not None and state.token == following[0].owns
        return shares_token and self.program.has("fused-sends") and op.index not in self.dropped

    def _start(self):
        op = self.producer
        if not (op.pipes or op.is_token) or op.index in self.program.inner_members:
            return None
        return Pending(
            op.held_reads,
            op.held_writes,
            distances=tuple((pipe, 1) for pipe in sorted(op.pipes)),
            tail=Tail(self.last_two) if self.last_two else None,
            token=op.owns,
            in_block=op.block is not None and "Atomic" in op.options,
        )

    def _steps(self, place, state):
        for to in self.paths.after(place, self.by_channel):
            if self.strict or self.producer.is_token or to.index == place.index + 1:  # C4
                yield to, state

    def _issue(self, op, state, leaves):
        """W1: wait, be checked, become pending. Gives the broken rules and the next state."""
        rules = []
        if op.index not in self.dropped:
            own_view = self._wait(op, state)
            if not (op.is_skippable and self.producer.is_token):  # F2
                state = own_view
            if op.is_token and op.claims:  # T2
                own_view = self._wait_for(op.token, "dst", state)
                if not self.strict or (state and self._surely_runs(op, state)):
                    state = own_view
            if state and self.retires_by_reading:
                own_view = state = self._after_interlock(op, state)
            if own_view:
                rules += [*self._conflicts(op, own_view), *self._orders(op, own_view)]
            if state and state.is_fresh and self._is_null_fence():
                rules.append("unwaited-fence")
            state = state and self._note(op, state)
        else:
            own_view = state
        if own_view and self.strict:  # C5
            returns = self.program.paths.names[op.index] == "ret"
            if self._holds_access(own_view) if leaves else returns and self.producer.pipes:
                rules.append("missing-drain")
        return rules, state and self._age(op, state)

    def _wait(self, op, state):
        if self.producer.is_token:  # T1
            for token, use in op.waits.items():
                state = self._wait_for(token, use, state)
            tail = state and state.tail
            if tail and not tail.unread and "I" in op.waited_pipes:
                return state._replace(tail=None) if tail.dummy_distance >= op.distance else state
            return state
        left = tuple(  # D1
            (pipe, distance)
            for pipe, distance in state.distances
            if pipe not in op.waited_pipes or distance < op.distance
        )
        return state._replace(distances=left) if left else None

    def _after_interlock(self, op, state):
        """A1 on Xe3p: a read that is held back by it, or by a younger one of its pipe."""
        if not any_and(op.reads & self.interlocked, state.writes | state.younger_writes):
            return state
        reads, writes = (frozenbitarray(each & ~self.interlocked) for each in state[:2])
        return state._replace(reads=reads, writes=writes, younger_writes=NOTHING)

    def _wait_for(self, token, use, state):
        if state is None or (token == state.token and use == "dst"):
            return None
        if token in {state.token, *state.followers, *(state.fences if use == "dst" else ())}:
            return state._replace(reads=NOTHING, followers=frozenset(), fences=frozenset())
        return state

    def _conflicts(self, op, state):
        producer, registers = self.producer, self.target.platform.registers
        if op is producer and op.use == "inc" and not self.strict:  # T6
            return
        if op.repeat and producer.repeat and not self.strict:
            state = state._replace(writes=self._recent_results(state))
        if producer.controls and not op.is_passive:  # A3
            yield "read-after-write"
        same_pipe = producer.pipe is not None and producer.pipe == op.pipe
        # On Xe-LP, A1 and A2 never ask for a distance.
        exempt = not producer.is_token and self.target.mode.name == "Single"
        trusted = exempt or (not producer.is_token and (same_pipe or not self.strict))  # A1
        discards = op.discards_result if producer.is_token else op.discards_read  # D5
        if producer.is_token and self.target.name == "mtl" and not self.strict:  # A1
            state = state._replace(writes=state.writes & ~FLAG_FILE)
        if not discards and _meet(state.writes, op.reads, self.interlocked if trusted else NOTHING):
            yield "read-after-write"
        spared = self.interlocked if exempt else NOTHING
        if any_and(state.writes, op.writes) and not self._serves_other_channels(op):
            overtakes = self.target.mode.name == "Single" and producer.is_long and not op.is_long
            also_read = NOTHING if self.strict else op.reads & self.interlocked  # A2
            if (not same_pipe or overtakes) and _meet(state.writes, op.writes, spared | also_read):
                yield "write-after-write"
        if any_and(state.writes, op.words) and not (state.in_block and op.block == producer.block):
            yield "write-after-write"  # D4
        is_ordered = same_pipe or self._is_queued_behind(op, state)
        if any_and(state.reads, op.writes) and not is_ordered:
            if not self.strict:  # A2, A4. Reading: a token reader holds no flag, `acc` or `a0`.
                spared = self.interlocked if producer.is_token else spared
                is_decided = registers.flag_overwrite_is_ordered or producer.form == "BRANCH"
                spared = spared | (FLAG_FILE if is_decided else NOTHING)
                spared = spared | (A0 if registers.address_overwrite_is_ordered else NOTHING)
            if _meet(state.reads, op.writes, spared):
                yield "write-after-read"

    def _recent_results(self, state):
        """M5: those of its members for which a later `dpas` has to wait."""
        repeats, recent = state.repeats, []
        for member in reversed(self.producer.members):
            repeats += member.repeat
            recent += [member.writes] if repeats < self.program.dpas_latency else []
        return union(recent)

    def _shares_queue(self, op):
        return self.producer.queue is not None and self.producer.queue == op.queue

    def _serves_other_channels(self, op):
        """T4. Reading: a send without a predicate excludes no other."""
        predicates = {each.channels.predicate if each.send else 0 for each in (self.producer, op)}
        return not self.strict and len(predicates) == 2 and 0 not in predicates

    def _may_have_no_channel(self, op, state):
        """Whether a size and an offset like the producer's prove nothing about `op` any more."""
        is_narrow = op.channels.size < self.program.width or self.program.has("fused-eu")
        return self.strict and state.lost_channels and is_narrow and not op.no_mask

    def _surely_runs(self, op, state):
        runs = op.channels.surely_runs_with(self.producer.channels, self.strict)
        return runs and not self._may_have_no_channel(op, state)

    def _is_queued_behind(self, op, state):
        """T3 (a). Reading: `(W)` is part of the predicate that has to be the same."""
        alike = self.producer.channels == op.channels and (op.channels.predicate or not op.no_mask)
        alike = alike and not self._may_have_no_channel(op, state)
        return self._shares_queue(op) and (alike or not self.strict)

    def _shares_class(self, op):
        return op.send and (op.send.unit in CACHE) == (self.producer.send.unit in CACHE)

    def _holds_access(self, state):
        """Reading: a drain is about accesses, so the `.src` of a store will do."""
        return state.reads.any() or state.writes.any() or self.producer.controls

    def _is_null_fence(self):
        """E3. Reading: it is reported at the instruction after the fence."""
        send = self.producer.send
        is_null_fence = send and send.is_fence and not send.dst.operand
        return (
            self.program.has("null-fence-wait") and is_null_fence and self.producer.owns is not None
        )

    def _orders(self, op, state):
        """The strict rules that need no shared byte."""
        if not self.strict:
            return
        producer, sent = self.producer, self.producer.send
        is_exempt = op.drains == "dpas" and producer.is_token and not producer.repeat
        if op.drains and not is_exempt and self._holds_access(state):  # A3
            yield "missing-drain"
        # O4. Reading: a label takes no time, so a wait directly behind it will do.
        ends_stretch = op.is_token or op.is_branch or op.index in self.program.labelled
        if producer.is_ray_query_check and ends_stretch:
            yield "unwaited-ray-query"
        # E1. Reading: an instruction that accesses nothing, such as a `join`, counts too.
        if "EOT" in op.options and producer.pipes and self.program.has("eot-drain"):
            yield "pending-at-eot"
        # T6. Reading: an owner is pending until its `.dst`, even if it writes nothing.
        if op.use == "inc" and op.owns is not None and op.owns == producer.owns:
            if producer.use == "set":
                yield "mixed-token"
        if state.tail and not state.reads.any() and not self._shares_class(op):  # E4
            if any_and(producer.reads & GRFS, op.writes):
                yield "early-src"
        if self._is_fused_with_the_end(op) and producer.is_token:  # E6
            yield "broken-macro"
        if not (sent and op.send):
            return
        if sent.is_fence and not op.send.is_fence:  # O1. Reading: every later send.
            yield "unwaited-fence"
        if sent.unit == op.send.unit == "slm" and op.send.is_fence:  # E2
            loads = state.writes.any() and self.program.has("slm-fence-wait")
            if loads or self.program.has("slm-store-fence-wait"):
                yield "pending-at-fence"
        if state.writes.any() and sent.is_slm and not sent.is_fence and op.send.is_barrier:  # O2
            yield "pending-at-barrier"

    def _is_fused_with_the_end(self, op):
        following = self.program.ops[op.index + 1 : op.index + 2]
        ends = following and "EOT" in following[0].options and "EOT" not in op.options
        return op.send and "Atomic" in op.options and ends and self.program.has("fused-sends")

    def _at_end(self, state):
        if self.strict and self._holds_access(state):  # C6
            yield "pending-at-end"
        if state.is_fresh and self._is_null_fence():
            yield "unwaited-fence"

    def _note(self, op, state):
        """What an instruction that is issued changes for the producer."""
        if not self.producer.is_token:
            if self.retires_by_reading and op.pipe == self.producer.pipe:
                younger = state.younger_writes | (op.writes & self.interlocked)
                state = state._replace(younger_writes=frozenbitarray(younger))
            if self.strict or not any_and(state.writes, op.reads):
                return state
            served = op.reads & self.interlocked  # A1
            return state._replace(writes=frozenbitarray(state.writes & ~served))
        # T3 (b) and (c). At the strict level, only the producer's own token retires its reads.
        surely = not self.strict and self._surely_runs(op, state)
        later = {op.owns} - {None}
        if surely and self._shares_queue(op) and state.reads.any():
            state = state._replace(followers=state.followers | later)
        is_slm_fence = op.send and op.send.unit == "slm" and op.send.is_fence
        sent = self.producer.send
        if surely and is_slm_fence and sent and sent.is_slm:
            state = state._replace(fences=state.fences | later)
        if op is self.producer.lender:
            state = state._replace(token=op.owns)
        if op.repeat and self.producer.repeat and not self.strict:
            repeats = min(state.repeats + op.repeat, self.program.dpas_latency)
            state = state._replace(repeats=repeats)
        tail = state.tail
        if tail and not state.reads.any() and _dummy_register(op) in tail.unread:
            # Reading: both GRFs need their dummy, even if only one is overwritten.
            return state._replace(tail=tail._replace(unread=tail.unread - {_dummy_register(op)}))
        return state

    def _age(self, op, state):
        windows = self.program.windows
        member = state.in_block and op.block == self.producer.block
        state = state._replace(
            is_fresh=False,
            lost_channels=state.lost_channels or (op.narrows_mask and self.producer.is_token),
            in_block=(member and "Atomic" in op.options) or (state.in_block and op.form == "SYNC"),
        )
        tail = state.tail
        if tail and not tail.unread and op.counts == "I":
            tail = tail._replace(dummy_distance=tail.dummy_distance + 1)
            return state._replace(tail=tail if tail.dummy_distance <= windows["I"] else None)
        if self.producer.is_token or (member and self.strict):
            return state
        aged = [(pipe, distance + (pipe == op.counts)) for pipe, distance in state.distances]
        left = tuple((pipe, distance) for pipe, distance in aged if distance <= windows[pipe])  # D2
        return state._replace(distances=left) if left else None


def _meet(one, other, spared):
    return any_and(one, other) and any_and(one & other, ~spared)


def _dummy_register(op):
    """The N of `(W) mov (1) null:ud rN.0:ud`, or None."""
    if op.name != "mov" or op.channels[:3] != (True, 0, 1):
        return None
    dst, source = op.instruction.dst, op.instruction.sources[0]
    shaped = is_bank(dst, "null") and is_bank(source, "r") and source.sub <= 0
    return source.number if shaped and dst.type.name == source.type.name == "ud" else None
