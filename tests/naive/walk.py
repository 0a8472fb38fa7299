"""Follows one producer along every path, until nothing of it is pending."""

from typing import NamedTuple

from bitarray import frozenbitarray
from bitarray.util import any_and

from iga_deps.deps.depset import ACCUMULATORS, ADDRESS, FLAGS, POSITIONS, SCALAR
from naive.footprints import bits_of
from naive.program import NOTHING
from naive.sends import CACHE, is_bank

A0 = bits_of(range(ADDRESS, SCALAR))
FLAG_FILE = bits_of(range(FLAGS, ACCUMULATORS))
FLAGS_AND_ACC = bits_of(range(FLAGS, POSITIONS))
FLAGS_ACC_AND_A0 = frozenbitarray(FLAGS_AND_ACC | A0)


class Tail(NamedTuple):
    """How far the proof has come that a send has read its last two GRFs (E4)."""

    unread: frozenset  # by a dummy
    dummy_distance: int = 0
    given: int = 0  # GRFs of later sends of the class, up to 2
    witnesses: frozenset = frozenset()  # later sends whose `.src` completes the proof


class Pending(NamedTuple):
    """What is left of the producer. Later token instructions are (token, channels)."""

    reads: frozenbitarray
    writes: frozenbitarray
    distances: tuple = ()  # (pipe, distance), for each pipe that may still hold it
    followers: frozenset = frozenset()  # whose `.src` is its own too (T3)
    tail: Tail | None = None
    in_block: bool = False  # its write-combining block is still being issued
    is_fresh: bool = True  # nothing has been issued since


class Walk:
    """A state of None means that the producer has retired."""

    def __init__(self, program, producer, by_channel=False, dropped=frozenset()):
        self.program, self.producer = program, producer
        self.by_channel, self.dropped = by_channel, dropped
        self.strict, self.target = program.strict, program.target
        self.interlocked = FLAGS_AND_ACC if self.strict else FLAGS_ACC_AND_A0  # A1, A4
        self.last_two = frozenset()
        if producer.send and self._has("send-early-src"):
            self.last_two = producer.send.last_two()
        size = self.target.grf_bytes
        self.tail_bytes = bits_of(n * size + k for n in self.last_two for k in range(size))

    def _has(self, workaround):
        return self.strict and workaround in self.program.workarounds

    def hazards(self):
        """Pairs of a consumer's index and a rule."""
        paths, ops = self.program.paths, self.program.ops
        start = self._start()
        places = paths.places[self.producer.index] if start else []
        work = [step for place in places for step in self._steps(place, start)]
        found, seen = set(), set()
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
            found.update((op.index, rule) for rule in rules)
            work += self._steps(place, state) if state else []
        return found

    def _start(self):
        op = self.producer
        if not (op.pipes or op.is_token) or op.index in self.program.inner_members:
            return None
        return Pending(
            op.held_reads,
            op.held_writes,
            distances=tuple((pipe, 1) for pipe in sorted(op.pipes)),
            tail=Tail(self.last_two) if self.last_two else None,
            in_block=op.block is not None and "Atomic" in op.options,
        )

    def _steps(self, place, state):
        for to in self.program.paths.after(place, self.by_channel):
            if self.strict or self.producer.is_token or to.index == place.index + 1:  # C4
                yield to, state

    def _issue(self, op, state, leaves):
        """W1: wait, be checked, become pending. Gives the broken rules and the next state."""
        rules = []
        if op.index not in self.dropped:
            state = self._wait(op, state)
            own_view = state
            if op.is_token and op.use == "set":  # T2
                own_view = self._wait_for(op.token, "dst", state)
                state = self._wait_for(op.token, "dst", state, op.channels)
            if own_view:
                rules += [*self._conflicts(op, own_view), *self._orders(op, own_view)]
            if state and state.is_fresh and self._is_null_fence():
                rules.append("unwaited-fence")
            state = state and self._note(op, state)
            leaves = leaves and own_view and self._holds_access(own_view)
        else:
            leaves = leaves and self._holds_access(state)
        if leaves and self.strict:  # C5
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

    def _wait_for(self, token, use, state, setter=None):
        """With `setter`, only towards the owners with which that surely runs (T2, strict)."""

        def reaches(owners):
            return any(
                owned == token
                and not (self.strict and setter and not setter.surely_runs_with(channels, True))
                for owned, channels in owners
            )

        if state is None:
            return None
        own = reaches([(self.producer.owns, self.producer.channels)])
        if own and use == "dst":
            return None
        if own or reaches(state.followers):
            state = state._replace(reads=NOTHING, followers=frozenset())
        if state.tail and reaches(state.tail.witnesses):
            state = state._replace(tail=None)
        return state

    def _conflicts(self, op, state):
        producer, registers = self.producer, self.target.platform.registers
        if producer.controls and not op.is_passive:  # A3
            yield "read-after-write"
        same_pipe = producer.pipe is not None and producer.pipe == op.pipe
        # On Xe-LP, A1 and A2 never ask for a distance.
        exempt = not producer.is_token and self.target.mode.name == "Single"
        trusted = exempt or (not producer.is_token and (same_pipe or not self.strict))  # A1
        if _meet(state.writes, op.reads, self.interlocked if trusted else NOTHING):
            yield "read-after-write"
        spared = self.interlocked if exempt else NOTHING
        if any_and(state.writes, op.writes):
            overtakes = self.target.mode.name == "Single" and producer.is_long and not op.is_long
            also_read = NOTHING if self.strict else op.reads & self.interlocked  # A2
            if (not same_pipe or overtakes) and _meet(state.writes, op.writes, spared | also_read):
                yield "write-after-write"
        if any_and(state.writes, op.words) and not (state.in_block and op.block == producer.block):
            yield "write-after-write"  # D4
        if any_and(state.reads, op.writes) and not same_pipe and not self._is_queued_behind(op):
            if not self.strict:  # A2, A4. Reading: a token reader holds no flag, `acc` or `a0`.
                spared = self.interlocked if producer.is_token else spared
                spared = spared | (FLAG_FILE if registers.flag_overwrite_is_ordered else NOTHING)
                spared = spared | (A0 if registers.address_overwrite_is_ordered else NOTHING)
            if _meet(state.reads, op.writes, spared):
                yield "write-after-read"

    def _shares_queue(self, op):
        return self.producer.queue is not None and self.producer.queue == op.queue

    def _is_queued_behind(self, op):
        """T3 (a)."""
        both = (self.producer.channels, op.channels)
        alike = both[0][1:] == both[1][1:] and not any(c.no_mask and not c.predicate for c in both)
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
        return self._has("null-fence-wait") and is_null_fence and self.producer.owns is not None

    def _orders(self, op, state):
        """The strict rules that need no shared byte."""
        if not self.strict:
            return
        producer, sent = self.producer, self.producer.send
        if op.names_special and self._holds_access(state):  # A3
            yield "missing-drain"
        # E1. Reading: an instruction that accesses nothing, such as a `join`, counts too.
        if "EOT" in op.options and producer.pipes and self._has("eot-drain"):
            yield "pending-at-eot"
        # T6. Reading: an owner is pending until its `.dst`, even if it writes nothing.
        if op.use == "inc" and op.owns is not None and op.owns == producer.owns:
            if producer.use == "set":
                yield "mixed-token"
        if state.tail and not state.reads.any() and not self._shares_class(op):  # E4
            if any_and(self.tail_bytes, op.writes):
                yield "early-src"
        if not (sent and op.send):
            return
        if sent.is_fence and not op.send.is_fence:  # O1. Reading: every later send.
            yield "unwaited-fence"
        if state.writes.any():
            both_slm = sent.unit == op.send.unit == "slm"
            if both_slm and op.send.is_fence and self._has("slm-fence-wait"):  # E2
                yield "pending-at-fence"
            if sent.is_slm and not sent.is_fence and op.send.is_barrier:  # O2
                yield "pending-at-barrier"

    def _at_end(self, state):
        if self.strict and self._holds_access(state):  # C6
            yield "pending-at-end"
        if state.is_fresh and self._is_null_fence():
            yield "unwaited-fence"

    def _note(self, op, state):
        """What an instruction that is issued changes for the producer."""
        if not self.producer.is_token:
            if self.strict or not any_and(state.writes, op.reads):
                return state
            served = op.reads & self.interlocked  # A1
            return state._replace(writes=frozenbitarray(state.writes & ~served))
        surely = op.channels.surely_runs_with(self.producer.channels, self.strict)
        later = {(op.owns, op.channels)} if op.owns is not None else set()
        if surely and self._shares_queue(op) and state.reads.any():
            state = state._replace(followers=state.followers | later)
        tail = state.tail
        if tail and surely and self._shares_class(op):
            # Reading: only sends that surely run give GRFs, the witness itself included.
            given = min(tail.given + op.send.src0.length + op.send.src1.length, 2)
            witnesses = tail.witnesses | later if given == 2 else tail.witnesses
            return state._replace(tail=tail._replace(given=given, witnesses=witnesses))
        if tail and not state.reads.any() and _dummy_register(op) in tail.unread:
            # Reading: both GRFs need their dummy, even if only one is overwritten.
            return state._replace(tail=tail._replace(unread=tail.unread - {_dummy_register(op)}))
        return state

    def _age(self, op, state):
        windows = self.program.windows
        member = state.in_block and op.block == self.producer.block
        state = state._replace(
            is_fresh=False,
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
