"""Where a thread or a channel can go, with real call stacks (C1, C2, C5)."""

from itertools import accumulate
from typing import NamedTuple

from iga_deps.isa.operands import Immediate, Label
from naive.positions import is_bank

RECURSION = 2  # how many calls on a stack may enter a routine that is already running


class Place(NamedTuple):
    index: int
    idle: bool = False
    stack: tuple = ()


def _code_bytes(instruction):
    return 8 if "Compacted" in instruction.options.names else 16


class Paths:
    def __init__(self, kernel):
        self.kernel, self.code = kernel, kernel.instructions
        self.offsets = list(accumulate(map(_code_bytes, self.code), initial=0))
        self.names = [
            "jmpi" if is_bank(each.dst, "ip") else each.operation.opcode.name for each in self.code
        ]
        self.targets = [self._targets(index) for index in range(len(self.code))]
        self._find_reads_of_ip()
        conts = [index for index, name in enumerate(self.names) if name == "cont"]
        self.continued = {self._past_syncs(self.targets[index][-1]) for index in conts}
        self.places = [set() for _ in range(len(self.code) + 1)]  # all that reach each index
        self.entries = []
        for index in range(len(self.code)):
            if not self.places[index]:
                self.entries.append(index)
                self._explore(Place(index))
        self.divergent = set(self._divergent())
        self.jumped_to = {to for targets in self.targets for to in targets} - {None}
        self.block_starts = {*self.entries, *self.jumped_to}
        self.block_starts |= {index + 1 for index, targets in enumerate(self.targets) if targets}

    def _targets(self, index):
        """An index for each target; None for one in a register."""
        instruction = self.code[index]
        if is_bank(instruction.dst, "ip"):  # O6
            adds = instruction.operation.opcode.name == "add"
            is_relative = adds and is_bank(instruction.sources[0], "ip")
            return [self._resolve(index, instruction.sources[1]) if is_relative else None]
        if instruction.operation.form.name != "BRANCH":
            return []
        return [self._resolve(index, source) for source in instruction.sources]

    def _resolve(self, index, operand):
        if isinstance(operand, Label):
            return self.kernel.labels[operand.name]
        if not isinstance(operand, Immediate):
            return None
        origin = 0 if self.names[index] == "calla" else self.offsets[index]
        return self.offsets.index(origin + (operand.value + 2**31) % 2**32 - 2**31)

    def _find_reads_of_ip(self):
        """O6: a `call` to the next instruction, an `add` to the slot and a `ret` are two jumps."""
        code = [
            (index, each) for index, each in enumerate(self.code) if self.names[index] != "sync"
        ]
        for (call, first), (_, add), (ret, _) in zip(code, code[1:], code[2:], strict=False):
            is_pair = (self.names[call], self.names[ret]) == ("call", "ret")
            is_pair = is_pair and self.targets[call] == [call + 1] and add.operation.text == "add"
            if is_pair and is_bank(add.dst, "r") and add.dst.number == first.dst.number:
                self.names[call] = self.names[ret] = "jmpi"
                self.targets[ret] = [self._resolve(call + 1, add.sources[1])]

    def _past_syncs(self, index):
        """Reading: a `while` is still "at" a target with waits inserted in front of it."""
        while self.names[index : index + 1] == ["sync"]:
            index += 1
        return index

    def _explore(self, entry):
        work = [entry]
        while work:
            place = work.pop()
            if place not in self.places[place.index]:
                self.places[place.index].add(place)
                work += self.after(place)
                if self.calls_unseen(place.index):
                    work.append(Place(place.index + 1, False, place.stack))

    def _divergent(self):
        """F1. Reading: "between" leaves out both ends, and "from ... to" includes both."""
        for index, (name, targets) in enumerate(zip(self.names, self.targets, strict=True)):
            if name in ("if", "else", "goto", "break", "cont"):
                yield from range(index + 1, max(targets))
            if name in ("while", "goto"):
                yield from range(min(targets), index + 1)
            if any(place.stack for place in self.places[index]):
                yield index

    def calls_unseen(self, index):
        return (
            self.names[index : index + 1] in (["call"], ["calla"]) and None in self.targets[index]
        )

    def leaves(self, place):
        """Whether it branches to unseen code."""
        if self.names[place.index] == "ret":
            return not place.stack
        return None in self.targets[place.index]

    def successors(self, index):
        return {to.index for place in self.places[index] for to in self.after(place)}

    def after(self, place, by_channel=False):
        """The places into which what is pending can pass."""
        index, idle, stack = place
        if index == len(self.code) or "EOT" in self.code[index].options.names:
            return []
        if not self.targets[index]:
            return [Place(index + 1, idle, stack)]
        if self.names[index] in ("call", "calla", "ret"):
            return self._call_edges(index, stack)
        edges = self._channel_edges(index) if by_channel else self._thread_edges(index, idle)
        return [Place(to, now_idle, stack) for to, now_idle in edges if to is not None]

    def _skipped(self, index):
        return [(index + 1, False)] if self.code[index].guard.flag else []

    def _call_edges(self, index, stack):
        places = [Place(to, False, stack) for to, _ in self._skipped(index)]
        callee = self.targets[index][0]
        if self.names[index] == "ret":
            return places + ([Place(stack[-1] + 1, False, stack[:-1])] if stack else [])
        running = [self.targets[site][0] for site in (*stack, index)]
        if callee is not None and len(running) - len(set(running)) <= RECURSION:
            places.append(Place(callee, False, (*stack, index)))
        return places

    def _thread_edges(self, index, idle):
        name, jip, uip = self.names[index], self.targets[index][0], self.targets[index][-1]
        onward, skipped = [(index + 1, False)], self._skipped(index)
        if name in ("jmpi", "brd"):
            return [(jip, False), *skipped]
        if name in ("if", "else"):
            return [*onward, (jip, idle and name == "else")]
        if name in ("endif", "join"):
            return onward + ([(jip, True)] if idle else [])
        if name == "goto" and min(jip, uip) > index:
            return [(jip, idle or jip != uip), *skipped]
        if name == "goto":
            return [(min(jip, uip), False), *skipped] + ([(max(jip, uip), True)] if skipped else [])
        if name == "while":
            again = [] if idle and index not in self.continued else [(jip, False)]
            return again + (onward if idle else skipped)
        return [*onward, (jip, True)]

    def _channel_edges(self, index):
        name, jip, uip = self.names[index], self.targets[index][0], self.targets[index][-1]
        if name in ("jmpi", "brd", "if"):
            return self._thread_edges(index, False)
        if name in ("endif", "join"):
            return [(index + 1, False)]
        if name == "else":
            return [(uip, False)]
        if name == "goto" and min(jip, uip) <= index:
            uip = min(jip, uip)
        if name == "break":
            end = self._past_syncs(uip)
            uip = end + 1 if self.names[end : end + 1] == ["while"] else uip
        return [(uip, False), *self._skipped(index)]
