"""The facts about each instruction of a kernel, at one level."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from bitarray import frozenbitarray

from iga_deps.isa.operands import Immediate, Indirect
from naive.footprints import Footprint, dpas_grfs, element_starts, needs_values
from naive.paths import Paths
from naive.pipes import TOKEN, bare_pipe, encodable, pipe_of, rival_pipes, types_of, windows
from naive.positions import ADDRESS, BITS, INTEGERS, bits_of, is_bank, rounded
from naive.sends import Send
from naive.values import Constants, Executions, extended

CONTROL = ("cr", "sr", "ce")
SPECIAL = (*CONTROL, "fc", "sp", "ip", "tm", "dbg")
NARROWING = ("goto", "if", "else", "break", "cont", "halt", "while", "brc")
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


def depends_on_values(kernel):
    return any(needs_values(each) or is_bank(each.dst, "cr") for each in kernel.instructions)


class Op:
    """`samples` are the states of the registers in which it may be issued."""

    def __init__(self, index, instruction, target, strict, samples):
        self.index, self.instruction = index, instruction
        self.name, self.form = instruction.operation.opcode.name, instruction.operation.form.name
        self.options = instruction.options.names
        guard = instruction.guard
        self.no_mask = guard.no_mask
        self.channels = Channels(
            self.no_mask, guard.predicate, instruction.size, instruction.offset
        )
        self.repeat = instruction.operation.repeat if self.form == "DPAS" else 0
        self.known = dict(set.intersection(*[set(each.items()) for each in samples or [{}]]))
        self.send = Send(instruction, target, self.known) if self.form == "SEND" else None
        operands = [instruction.dst, *instruction.sources]
        self.is_branch = self.form == "BRANCH" or is_bank(instruction.dst, "ip")
        # Reading: so does a `brc`, and a call or a return of only some channels.
        is_partial = self.name in ("call", "calla", "ret") and bool(guard.flag)
        self.narrows_mask = self.name in NARROWING or is_partial
        self.is_long = bool(types_of(*operands) & {"q", "uq", "df"})
        self.is_passive = self.form in ("SYNC", "NOP", "ILLEGAL")
        self.names_special = not self.is_passive and any(is_bank(o, *SPECIAL) for o in operands)
        self.controls = is_bank(instruction.dst, *CONTROL)  # Everything later reads it (A3).
        self._place(target, strict)
        self._read_annotation(target, strict)
        self._measure(target, strict, samples if strict else [self.known])
        # What follows depends on its neighbours, and is filled in by `Program`.
        self.block = None  # the first index of its write-combining block
        self.members = [self]  # of the macro that it ends
        self.lender = None  # the `dpas` whose token it borrows (T5)
        self.is_dummy = False  # M4
        self.drains = None  # "dpas" or "all": the tokens that must be retired before it (A3)
        self.discards_read = self.discards_result = False  # D5
        self.is_skippable = False  # F2
        self.is_ray_query_check = False  # O4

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
        """Reading: an annotation that cannot be encoded still names the token that it sets."""
        text = "" if self.form == "ILLEGAL" else str(self.instruction.swsb)
        is_garbled = text != "" and bool(self.instruction.swsb.fault)
        text = "" if is_garbled else text
        distance = re.search(r"(\w?)@(\d)", text)
        token = re.search(r"\$(\d+)\.?(\w*)", text)
        self.letter, self.distance = (distance[1], int(distance[2])) if distance else (None, 0)
        self.token, self.use = (int(token[1]), token[2] or "set") if token else (None, None)
        if "NoAccSBSet" in text:
            self.use = "NoAccSBSet"
        if self.is_token and self.form == "ALU" and (self.letter, self.use) == ("", "dst"):
            self.use = "set"  # W2
        kind = {"SEND": "send", "DPAS": "dpas", "MATH": "math"}.get(self.form)
        form = (target.mode.name, kind or ("math" if self.is_token else "other"))
        self.is_legal = not is_garbled and encodable(*form, self.letter, self.use, strict)
        self.owns = self.token if self.is_token and self.use in ("set", "inc") else None
        self.waits, self.claims = {}, False
        if encodable(*form, self.letter, self.use, False):
            self.waits = {self.token: self.use} if self.use in ("src", "dst") else {}
            self.claims = self.use == "set" and (self.is_token or self.form == "SYNC")  # T2
        else:  # W2
            self.letter, self.distance = None, 0
        bare = bare_pipe(self.instruction, target, strict)
        self.waited_pipes = {"A": "FILMS", "": bare, None: ""}.get(self.letter, self.letter)
        is_whole = self.letter == "" and target.mode.pipes == 1
        self.drains_pipes = self.distance == 1 and (self.letter == "A" or is_whole)
        self.listed = []
        kind = {"sync.allrd": "src", "sync.allwr": "dst"}.get(self.instruction.operation.text)
        if kind:
            mask = getattr(self.instruction.sources[0], "value", None)
            self.listed = [] if mask is None else [t for t in range(32) if mask >> t & 1]
            for each in range(32) if mask is None else self.listed:
                self.waits[each] = "dst" if self.waits.get(each) == "dst" else kind
        self.written_waits = dict(self.waits)
        if self.form == "SYNC" and self.claims:
            self.waits[self.token] = "dst"  # T2. Reading: a `sync` surely runs.

    def _measure(self, target, strict, samples):
        footprints = [Footprint(self.instruction, target, strict, each) for each in samples]
        written = set().union(*[each.written for each in footprints])
        self.reads = bits_of(set().union(*[each.read for each in footprints]))
        self.writes = bits_of(written)
        dst = self.instruction.dst
        in_grf = is_bank(dst, "r") or isinstance(dst, Indirect)
        self.writes_bytes = self.form in ("ALU", "MATH") and in_grf and BITS[dst.type.name] <= 8
        self.words = NOTHING
        if self.writes_bytes and "byte-write-word" in target.workarounds:  # D4
            self.words = bits_of(rounded([p for p in written if p < ADDRESS], 2))

    @property
    def held_reads(self):
        """What becomes pending with it."""
        return union(each.reads for each in self.members)

    @property
    def held_writes(self):
        return union(each.writes for each in self.members)


def union(bitsets):
    found = NOTHING
    for each in bitsets:
        found = found | each
    return frozenbitarray(found)


@lru_cache(maxsize=8)
def _analysed(kernel, knowledge):
    paths = Paths(kernel)
    return paths, knowledge(kernel, paths) if depends_on_values(kernel) else None


class Program:
    def __init__(self, kernel, strict, knowledge=Constants):
        self.target, self.strict = kernel.target, strict
        self.windows = windows(kernel.target, strict)
        self.dpas_latency = kernel.target.platform.latency.dpas[7]
        self.paths, self.values = _analysed(kernel, knowledge)
        self.labelled = set(kernel.labels.values()) | self.paths.jumped_to
        self.ops = [
            Op(n, each, self.target, strict, self.values.samples(n) if needs_values(each) else [{}])
            for n, each in enumerate(kernel.instructions)
        ]
        ends = [op.channels.offset + op.channels.size for op in self.ops if not op.no_mask]
        self.width = max(ends, default=0)
        # The basic blocks, without their syncs.
        self.basic_blocks = [
            [op for op in self.ops[start:end] if op.form != "SYNC"]
            for start, end in pairwise(sorted(self.paths.block_starts | {len(self.ops)}))
        ]
        self.macros = list(self._macros())
        for macro in self.macros:  # M1
            macro[-1].members = macro
        self.inner_members = {op.index for macro in self.macros for op in macro[:-1]}
        if self.target.grf_bytes == 64:
            self._find_blocks()
        for block in self.basic_blocks:
            self._find_dummy_dpas(block)
            self._find_discarding_movs(block)
            if not strict:
                self._find_loans(block)
                self._find_long_dpas_runs(block)
        if strict:
            self.special_chains = list(self._special_chains())
            self._find_skippable()
            self._find_ray_query_checks(kernel)

    def has(self, workaround):
        return self.strict and workaround in self.target.workarounds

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

    def _find_dummy_dpas(self, block):
        """M4."""
        for op, led in pairwise(block if "dummy-dpas" in self.target.workarounds else []):
            if op.repeat == led.repeat == 8 and op.name == led.name:
                dst, (src0, src1, src2) = op.instruction.dst, op.instruction.sources
                apart = abs(src1.number - led.instruction.sources[1].number)
                op.is_dummy = (
                    op.instruction.operation.depth == led.instruction.operation.depth == 8
                    and is_bank(dst, "r")
                    and dst.number == led.instruction.dst.number
                    and is_bank(src0, "null")
                    and src1.number == src2.number
                    and apart > 0
                    and (src1.number == dst.number or apart <= 7)
                )

    def reads_the_dummy(self, dummy, led):
        size = self.target.grf_bytes
        _, *sources = dpas_grfs(led.instruction, size)
        return any(grfs & dpas_grfs(dummy.instruction, size)[0] for grfs in sources)

    def _find_discarding_movs(self, block):
        """D5. Reading: a `sync` does not separate one from the next."""
        follows_dummy = False
        for op in block if self.target.name in ("xehpc-early", "xehpc") else []:
            instruction = op.instruction
            is_plain = op.name == "mov" and op.channels[:3] == (True, 0, 1)
            is_plain = is_plain and is_bank(instruction.dst, "null") and not instruction.condition
            op.discards_read = is_plain and is_bank(instruction.sources[0], "r")
            op.discards_result = op.discards_read and follows_dummy
            is_constant = is_plain and isinstance(instruction.sources[0], Immediate)
            follows_dummy = is_constant or op.discards_result

    def _find_loans(self, block):
        """T5."""
        lender = None
        for op in reversed([op for op in block if op.form == "DPAS"]):
            if op.owns is not None:
                lender = op
            elif lender and "Atomic" not in op.options:
                op.lender = lender if lender.channels.surely_runs_with(op.channels, False) else None

    def _find_long_dpas_runs(self, block):
        """D6."""
        repeats = 0
        for op in block:
            if op.repeat and repeats >= self.dpas_latency:
                op.waited_pipes, op.distance = "FILMS", 1
            repeats = repeats + op.repeat if op.repeat else 0

    def _special_chains(self):
        """A3: the chains of in-order instructions, most of length 1, that name one."""
        chains = []
        for op in self.ops:
            last = chains[-1][-1] if chains else None
            if last and "Atomic" in last.options and last.pipes and op.pipes:
                chains[-1].append(op)
            else:
                chains.append([op])
        for chain in chains:
            if special := [op for op in chain if op.names_special]:
                chain[0].drains = "dpas" if all(map(self._is_mode_access, special)) else "all"
                chain[-1].controls = True
                yield chain

    def _is_mode_access(self, op):
        instruction, dst = op.instruction, op.instruction.dst

        def bytes_of(operand, written):
            starts = element_starts(operand, 0, instruction.size, written)
            return {start + k for start in starts for k in range(BITS[operand.type.name] // 8)}

        def is_modes(operand, written=False):
            return is_bank(operand, "cr") and max(bytes_of(operand, written)) < 4

        read = [each for each in instruction.sources if is_bank(each, *SPECIAL)]
        if not all(is_modes(each) or (is_bank(each, "sr") and each.number == 0) for each in read):
            return False
        if not is_bank(dst, *SPECIAL):
            return True
        if not is_modes(dst, written=True):
            return False
        if isinstance(self.values, Executions):
            return op.index not in self.values.changes_exception_state
        return max(bytes_of(dst, True)) < 2 or _keeps_bit_31(op)

    def _find_skippable(self):
        """F2."""
        for op in self.ops if self.has("skipped-wait") else []:
            is_narrow = not op.no_mask and op.channels.size < self.width
            is_predicated = op.channels.predicate and op.name != "sel"
            op.is_skippable = op.pipes and op.form != "BRANCH" and (is_narrow or is_predicated)

    def _find_ray_query_checks(self, kernel):
        """O4. Reading: a tool may take a message for a check unless it knows that it is none."""
        for op in self.ops if self.has("ray-query-wait") else []:
            if op.send and op.send.unit == "rta":
                _, constants = _analysed(kernel, Constants)
                known = constants.samples(op.index)[0] if constants else {}
                verdict = Send(op.instruction, self.target, known).is_ray_query_check()
                op.is_ray_query_check = (
                    isinstance(self.values, Executions) if verdict is None else verdict
                )


def _keeps_bit_31(op):
    """Whether it combines all of cr0.0 with an immediate that leaves the top bit alone."""
    if op.name not in ("and", "or", "xor"):
        return False
    dst, (modes, constant) = op.instruction.dst, op.instruction.sources
    if not is_bank(modes, "cr") or modes.modifier or not isinstance(constant, Immediate):
        return False
    if not types_of(dst, modes) <= {"d", "ud"} or constant.type.name not in INTEGERS:
        return False
    return extended(constant.value, constant.type.name) >> 31 & 1 == (op.name == "and")
