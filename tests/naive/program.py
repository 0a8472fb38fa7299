"""The facts about each instruction of a kernel, at one level."""

import re
from typing import NamedTuple

from bitarray import frozenbitarray

from iga_deps.deps.depset import ADDRESS
from iga_deps.isa.operands import Indirect
from naive.footprints import BITS, Footprint, bits_of, rounded
from naive.paths import Paths
from naive.pipes import TOKEN, bare_pipe, pipe_of, rival_pipes, types_of, windows
from naive.sends import Send, is_bank

CONTROL = ("cr", "sr", "ce")
SPECIAL = (*CONTROL, "fc", "sp", "ip", "tm", "dbg")
NOTHING = bits_of([])


class Channels(NamedTuple):
    no_mask: bool
    predicate: int
    size: int
    offset: int

    def surely_runs_with(self, earlier, strict):
        same_group = (self.size, self.offset) == (earlier.size, earlier.offset)
        if not self.predicate and (self.no_mask or (same_group and not earlier.no_mask)):
            return True
        same = same_group and self.predicate == earlier.predicate
        return not strict and same and (self.no_mask or not earlier.no_mask)


class Op:
    def __init__(self, index, instruction, target, strict):
        self.index, self.instruction = index, instruction
        self.name, self.form = instruction.operation.opcode.name, instruction.operation.form.name
        self.options = instruction.options.names
        guard = instruction.guard
        self.no_mask = guard.no_mask
        self.channels = Channels(
            self.no_mask, guard.predicate, instruction.size, instruction.offset
        )
        self.send = Send(instruction, target) if self.form == "SEND" else None
        operands = [instruction.dst, *instruction.sources]
        self.is_long = bool(types_of(*operands) & {"q", "uq", "df"})
        self.is_passive = self.form in ("SYNC", "NOP", "ILLEGAL")
        self.names_special = not self.is_passive and any(is_bank(o, *SPECIAL) for o in operands)
        self.controls = self.names_special if strict else is_bank(instruction.dst, *CONTROL)  # A3
        self._place(target, strict)
        self._read_annotation(target, strict)
        self._measure(target, strict)
        self.block = None  # the first index of its write-combining block

    def _place(self, target, strict):
        """`pipes` may hold it. `pipe` surely does, and there it `counts`."""
        pipe = pipe_of(self.instruction, target)
        self.is_token = pipe == TOKEN
        self.pipes = set() if pipe in (TOKEN, None) or (strict and self.name == "nop") else {pipe}
        if strict and self.pipes:
            self.pipes |= rival_pipes(self.instruction, target)
        # Reading: a `halt` that is in no pipe still holds its predicate until pipe I retires it.
        sure = len(self.pipes) == 1 and not (strict and self.name == "halt")
        self.pipe = self.counts = pipe if sure else None
        self.queue = None
        if self.send:
            self.queue = self.send.queue
        elif self.form == "DPAS":
            self.queue = "dpas"
        elif self.is_token and not strict:
            self.queue = "math"

    def _read_annotation(self, target, strict):
        """Reading: an annotation that cannot be encoded is reported, and then acts as written."""
        text = "" if self.form == "ILLEGAL" else str(self.instruction.swsb)
        distance = re.search(r"(\w?)@(\d)", text)
        token = re.search(r"\$(\d+)\.?(\w*)", text)
        self.letter, self.distance = (distance[1], int(distance[2])) if distance else (None, 0)
        self.token, self.use = (int(token[1]), token[2] or "set") if token else (None, None)
        if "NoAccSBSet" in text:
            self.use = "NoAccSBSet"
        if self.is_token and self.form == "ALU" and (self.letter, self.use) == ("", "dst"):
            self.use = "set"  # W2
        bare = bare_pipe(self.instruction, target, strict)
        self.waited_pipes = {"A": "FILMS", "": bare, None: ""}.get(self.letter, self.letter)
        is_whole = self.letter == "" and target.mode.pipes == 1
        self.drains_pipes = self.distance == 1 and (self.letter == "A" or is_whole)
        self.owns = self.token if self.is_token and self.use in ("set", "inc") else None
        self.waits = {self.token: self.use} if self.use in ("src", "dst") else {}
        self.listed = []
        kind = {"sync.allrd": "src", "sync.allwr": "dst"}.get(self.instruction.operation.text)
        if kind:
            mask = getattr(self.instruction.sources[0], "value", None)
            self.listed = [] if mask is None else [t for t in range(32) if mask >> t & 1]
            for each in range(32) if mask is None else self.listed:
                self.waits[each] = "dst" if self.waits.get(each) == "dst" else kind
        if self.form == "SYNC" and self.use == "set":
            self.waits[self.token] = "dst"  # T2. Reading: a `sync` surely runs.

    def _measure(self, target, strict):
        footprint = Footprint(self.instruction, target, strict)
        self.reads, self.writes = footprint.reads, footprint.writes
        self.held_reads, self.held_writes = self.reads, self.writes  # what becomes pending
        dst = self.instruction.dst
        in_grf = is_bank(dst, "r") or isinstance(dst, Indirect)
        self.writes_bytes = self.form in ("ALU", "MATH") and in_grf and BITS[dst.type.name] <= 8
        self.words = NOTHING
        if self.writes_bytes and "byte-write-word" in target.workarounds:  # D4
            self.words = bits_of(rounded([p for p in footprint.written if p < ADDRESS], 2))


class Program:
    def __init__(self, kernel, strict):
        self.target, self.strict = kernel.target, strict
        self.workarounds = kernel.target.workarounds
        self.windows = windows(kernel.target, strict)
        self.paths = Paths(kernel)
        self.ops = [Op(n, each, self.target, strict) for n, each in enumerate(kernel.instructions)]
        self.macros = list(self._macros())
        for *members, last in self.macros:  # M1
            for member in members:
                last.held_reads = frozenbitarray(last.held_reads | member.reads)
                last.held_writes = frozenbitarray(last.held_writes | member.writes)
        self.inner_members = {op.index for macro in self.macros for op in macro[:-1]}
        if self.target.grf_bytes == 64:
            self._find_blocks()

    def _macros(self):
        """Reading: a macro goes on across a `sync`, and ends before anything else."""
        macro = []
        for op in self.ops:
            if op.form == "DPAS":
                macro.append(op)
            goes_on = op.form == "DPAS" and "Atomic" in op.options and op.owns is None
            if macro and not goes_on and op.form != "SYNC":
                yield macro
                macro = []
        if macro:
            yield macro

    def _find_blocks(self):
        """Reading: a block that counts once does so at its last member (D1)."""
        block = []
        for op in self.ops:
            if op.writes_bytes and (block or "Atomic" in op.options):
                for earlier in block:
                    if self.strict and earlier.counts == op.counts:
                        earlier.counts = None
                block.append(op)
                op.block = block[0].index
            if op.form != "SYNC" and not (op.writes_bytes and "Atomic" in op.options):
                block = []
