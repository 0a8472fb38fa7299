"""What each branch does to a thread's execution mask, and where the thread goes next.

A channel that leaves the thread's path is *parked* at the instruction where it will go on, and
wakes when the thread gets there. Each call has a *depth* of its own, so that the channels of a
caller stay parked while its callee passes the same instructions.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from iga_deps.emulator.faults import Unsupported
from iga_deps.emulator.registers import IP, Array, Elements, extent, packed
from iga_deps.emulator.steps import Site, Step
from iga_deps.emulator.threads import ALL_CHANNELS, Threads
from iga_deps.isa.opcodes import CALL, CALLA, JMPI, RET, Form
from iga_deps.isa.operands import File, Immediate, Operand, Register

THROUGH_REGISTER = -1


class Point(NamedTuple):
    """Where threads stand. Points compare by urgency: callees first, then in the text's order."""

    level: int  # the depth of calls, negated
    number: int


class Exit(NamedTuple):
    """The columns for which `leaving` is true go to `target`, and the others go on."""

    leaving: Array
    target: Point


class Parked:
    """For each point, the channels of each slot that wait there."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self.channels: dict[Point, Array] = {}

    def add(self, point: Point, channels: Array) -> None:
        if point not in self.channels:
            self.channels[point] = np.zeros(self._threads.count, np.uint32)
        self.channels[point][self._threads.slots] |= channels

    def wake(self, point: Point) -> None:
        threads, parked = self._threads, self.channels.get(point)
        if parked is not None:
            threads.flip_channels(parked[threads.slots] & threads.present & ~threads.masks)
            parked[threads.members] = 0
            if not np.count_nonzero(parked):
                del self.channels[point]

    def at_level(self, level: int) -> Array:
        """The channels of each column that are parked anywhere in its current function."""
        channels = np.zeros(self._threads.width, np.uint32)
        for point, parked in self.channels.items():
            if point.level == level:
                channels |= parked[self._threads.slots]
        return channels


class Turn:
    """One execution of a branch. The *taking* channels are active and have a true predicate."""

    def __init__(self, branch: "Branch", threads: Threads, parked: Parked, level: int) -> None:
        self.branch, self.threads, self.parked, self.level = branch, threads, parked, level
        self.next = Point(level, branch.site.number + 1)
        self.jip: Point = Point(level, branch.jip)
        self.uip: Point = Point(level, branch.uip)
        self.active: Array = threads.masks & threads.present
        self.taking: Array = self.active
        if branch.is_selective:
            self.taking = self.active & branch.true_channels(threads)

    def park(self, channels: Array, point: Point) -> None:
        """The channels are some of those that are active."""
        if np.count_nonzero(channels):
            self.parked.add(point, channels)
            self.active = self.active ^ channels
            self.threads.flip_channels(channels)

    def skip(self) -> list[Exit]:
        """A thread that has no channel left, and none at the next instruction, goes to JIP."""
        if self.jip <= self.next:
            return []
        waiting = self.parked.channels.get(self.next)
        left = self.active if waiting is None else self.active | waiting[self.threads.slots]
        return [Exit(left == 0, self.jip)]

    def leave(self, channels: Array, point: Point) -> list[Exit]:
        self.park(channels, point)
        return self.skip()

    def repeat(self, start: Point) -> list[Exit]:
        """If any channel takes the branch, the thread goes back, and the others wait behind it."""
        repeats = self.taking != 0
        self.park((self.active ^ self.taking) * repeats, self.next)
        return [Exit(repeats, start), *self.skip()]

    def exits(self, leaving: Array, level: int) -> list[Exit]:
        """To the branch's target, which may lie in a register and differ between threads."""
        branch, threads = self.branch, self.threads
        if branch.pointer is None:
            return [Exit(leaving, Point(level, branch.jip))]
        addresses = branch.pointer.read(threads.window)[0] + np.uint32(branch.origin)
        return [
            Exit(leaving & (addresses == each), Point(level, branch.number_at(each)))
            for each in set(addresses[leaving & threads.selected].tolist())
        ]


def _goto(turn: Turn) -> list[Exit]:
    if turn.uip < turn.next:
        return turn.repeat(turn.uip)
    return turn.leave(turn.taking, turn.uip)


def _jump(turn: Turn) -> list[Exit]:
    """The whole thread goes by the first bit of the predicate, whatever its mask."""
    return turn.exits(turn.branch.true_channels(turn.threads) != 0, turn.level)


def _call(turn: Turn) -> list[Exit]:
    """The return slot gets the address of the next instruction, and the channels that call."""
    branch, threads = turn.branch, turn.threads
    calls = turn.taking != 0
    exits = turn.exits(
        calls, turn.level - 1
    )  # before the slot is written, which may hold the target
    turn.park((turn.active ^ turn.taking) * calls, turn.next)
    if branch.slot is not None:
        saved = np.zeros((len(branch.slot.positions), threads.width), np.uint32)
        saved[0] = branch.site.address + branch.site.instruction.code_bytes()
        saved[-1] = turn.taking
        branch.slot.write(threads.window, saved, np.negative(calls[None], dtype=np.int32))
    return exits


def _return(turn: Turn) -> list[Exit]:
    """With a predicate, the thread returns once all the channels of this call have."""
    branch, threads = turn.branch, turn.threads
    assert branch.slot is not None
    staying = turn.active ^ turn.taking
    returns = threads.selected
    if branch.channels.predicate is not None:
        returns = staying | turn.parked.at_level(turn.level) == 0
    masks = np.where(returns, branch.slot.read(threads.window)[-1], staying)
    threads.flip_channels((masks ^ threads.masks) & threads.present)
    return turn.exits(returns, min(turn.level + 1, 0))


MEANINGS: dict[str, Callable[[Turn], list[Exit]]] = {
    "goto": _goto,
    "join": Turn.skip,
    "if": lambda turn: turn.leave(turn.active ^ turn.taking, turn.jip),
    "else": lambda turn: turn.leave(turn.active, turn.uip),
    "endif": Turn.skip,
    "while": lambda turn: turn.repeat(turn.jip),
    "break": lambda turn: turn.leave(turn.taking, turn.uip),  # which stands behind the `while`
    "cont": lambda turn: turn.leave(turn.taking, turn.uip),
    "halt": lambda turn: turn.leave(turn.taking, turn.uip),
    "jmpi": _jump,
    "call": _call,
    "calla": _call,
    "ret": _return,
}


class Branch(Step):
    """`number_at` finds the instruction at an address."""

    ends_block = True

    def __init__(self, site: Site, jip: int, uip: int, number_at: Callable[[int], int]) -> None:
        super().__init__(site)
        instruction = site.instruction
        opcode = instruction.operation.opcode
        self.jip, self.uip, self.number_at = jip, uip, number_at
        self.slot: Elements | None = None  # the return slot
        self.pointer: Elements | None = None  # holds the target, counted from `origin`
        self.origin = 0
        self.is_selective = self.channels.predicate is not None or 1 < instruction.size < 32
        self.meaning: Callable[[Turn], list[Exit]] = _jump
        if instruction.operation.form is not Form.BRANCH:  # it has just written `ip`
            self.pointer = packed(IP, 1, 4)
            return
        if opcode.name not in MEANINGS:
            raise Unsupported(f"`{opcode}` is not emulated")
        self.meaning = MEANINGS[opcode.name]
        # Addresses have 64 bits where there is `sendg`.
        slot_dwords = 3 if "sendg" in site.target.opcodes else 2
        if opcode is CALL or opcode is CALLA:
            self.slot = self._dwords(instruction.dst, slot_dwords)
            self.writes = self.slot.touched
        elif opcode is RET:
            self.slot = self._dwords(instruction.sources[0], slot_dwords)
            self.reads = self.slot.touched
        target = instruction.sources[0]
        if opcode is CALLA and instruction.is_relocated and isinstance(target, Immediate):
            self.jip = number_at(int(target.value))
        elif jip == THROUGH_REGISTER:
            self.pointer = self._dwords(instruction.sources[0], 1)
            self.reads |= self.pointer.touched
            self.origin = 0 if opcode is CALLA or opcode is RET else site.address
            if opcode is JMPI and site.target.grf_bytes == 32:  # these count from the next one
                self.origin += instruction.code_bytes()

    def _dwords(self, operand: Operand | None, count: int) -> Elements:
        target = self.site.target
        if not isinstance(operand, Register) or operand.file is File.NULL:
            raise Unsupported("this branch leads to code that is not loaded")
        return packed(extent(operand, target.grf_bytes, target.grfs)[0], count, 4)

    def true_channels(self, threads: Threads) -> Array:
        """Where the predicate holds. A branch of one channel decides for all."""
        size, predicate = self.channels.size, self.channels.predicate
        if predicate is None:
            bits = threads.present if size == 1 else threads.present >> (32 - size)
        else:
            bits = predicate.bits(threads) * (ALL_CHANNELS if size == 1 else 1)
        return bits if size == 1 else bits << self.site.instruction.offset

    def take(self, threads: Threads, parked: Parked, level: int) -> list[Exit]:
        """A column follows the first exit that is true for it."""
        return self.meaning(Turn(self, threads, parked, level))
