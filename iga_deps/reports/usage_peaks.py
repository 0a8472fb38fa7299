"""The most registers that are live at once, and the most tokens in flight."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.deps.depset import ADDRESS, EMPTY, Collector, DepSet
from iga_deps.deps.ops import Op
from iga_deps.deps.worklist import Worklist
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.opcodes import SEL
from iga_deps.isa.swsb import DST, INC, SET, SRC
from iga_deps.linter.subject import Subject
from iga_deps.reports.usage_paths import predecessors, successors

_MASK: Final = 0xFFFFFFFF
_GRF_ROWS: Final = ADDRESS >> 5


@final
class Peak:
    """The highest count, and the first instruction that has it. `index` is -1 for a count of 0."""

    def __init__(self) -> None:
        self.count: i64 = 0
        self.index: i64 = -1

    def note(self, count: i64, index: i64) -> None:
        if count > self.count or (count == self.count and index < self.index):
            self.count, self.index = count, index

    def __repr__(self) -> str:
        return f"<Peak {self.count} at instruction {self.index}>"


def live_peak(subject: Subject) -> Peak:
    """A GRF is live before an instruction if some channel may yet read one of its bytes."""
    blocks, ops = subject.graph.blocks, subject.ops(False)
    kills = _kills(ops, subject.target.grf_bytes)
    edges = successors(subject.graph, False)
    before = predecessors(edges)
    live = _LiveBytes(subject.target.grfs, subject.target.grf_bytes)
    at_top = [EMPTY] * len(edges)
    peak = Peak()  # sets only grow, so the peak of all visits is that of the fixed point
    last: i64 = len(edges) - 1
    work = Worklist(len(edges))
    turn = work.pop()
    while turn >= 0:
        number = last - turn
        for following in edges[number]:
            live.add(at_top[following])
        if number < last:
            for index in range(blocks[number].end - 1, blocks[number].start - 1, -1):
                if not ops[index].instruction.only_waits():
                    live.remove(kills[index])
                    live.add(ops[index].reads)
                    peak.note(live.count, index)
        found = live.take()
        if not at_top[number].covers(found):
            at_top[number] = found
            for earlier in before[number]:
                work.push(last - earlier)
        turn = work.pop()
    return peak


def _kills(ops: list[Op], grf_bytes: i64) -> list[DepSet]:
    """The bytes whose earlier contents each instruction ends.

    A predicated write ends nothing. But where a write is the first mention of a GRF, all of
    that GRF begins there; otherwise a header of which one dword is set would be live throughout.
    """
    seen = vec[i64]([0] * (ADDRESS // grf_bytes))
    out = Collector()
    kills: list[DepSet] = []
    for op in ops:
        for row in op.reads.rows:
            if row >> 32 < _GRF_ROWS:
                seen[(row >> 32 << 5) // grf_bytes] = 1
        for row in op.writes.rows:
            grf = (row >> 32 << 5) // grf_bytes
            if row >> 32 < _GRF_ROWS and not seen[grf]:
                seen[grf] = 1
                out.add(grf * grf_bytes, (grf + 1) * grf_bytes)
        instruction = op.instruction
        is_sure = instruction.guard.flag is None or instruction.operation.opcode is SEL
        kills.append(op.writes.union(out.take()) if is_sure else out.take())
    return kills


@final
class _LiveBytes:
    """A mask for each 32 bytes, and the number of GRFs that have any bit set."""

    def __init__(self, grfs: i64, grf_bytes: i64) -> None:
        self.rows: Final = grfs * grf_bytes >> 5
        self.masks: Final = vec[i64]([0] * self.rows)
        self.twin: Final = (grf_bytes >> 5) - 1  # `row ^ twin` is in the same GRF
        self.count: i64 = 0
        self.out: Final = Collector()

    def add(self, positions: DepSet) -> None:
        masks = self.masks
        for row in positions.rows:
            unit = row >> 32
            if unit < self.rows:
                if masks[unit] | masks[unit ^ self.twin] == 0:
                    self.count += 1
                masks[unit] |= row & _MASK

    def remove(self, positions: DepSet) -> None:
        masks = self.masks
        for row in positions.rows:
            unit = row >> 32
            if unit < self.rows and masks[unit]:
                masks[unit] &= ~row
                if masks[unit] | masks[unit ^ self.twin] == 0:
                    self.count -= 1

    def take(self) -> DepSet:
        masks = self.masks
        for unit in range(self.rows):
            if masks[unit]:
                self.out.add_mask(unit, masks[unit])
                masks[unit] = 0
        self.count = 0
        return self.out.take()


def token_peak(subject: Subject) -> Peak:
    """A token flies until a wait for its `.dst`, or for its `.src` if there is no result."""
    blocks, ops = subject.graph.blocks, subject.ops(False)
    edges = successors(subject.graph, True)
    flying_at, writing_at = vec[i64]([0] * len(edges)), vec[i64]([0] * len(edges))
    peak = Peak()
    one: i64 = 1
    work = Worklist(len(edges))
    number = work.pop()
    while number >= 0:
        flying, writing = flying_at[number], writing_at[number]
        if number < len(blocks):
            for index in range(blocks[number].start, blocks[number].end):
                op, swsb = ops[index], subject.swsb(index)
                token = one << swsb.token
                src, dst = _awaited(op, swsb.use, token)
                writing &= ~dst
                flying &= writing | ~(src | dst)
                if op.pipe == TOKEN and (swsb.use == SET or swsb.use == INC):
                    flying |= token
                    writing |= token if op.writes.summary else 0
                    peak.note(int(flying).bit_count(), index)
        for following in edges[number]:
            if flying & ~flying_at[following] or writing & ~writing_at[following]:
                flying_at[following] |= flying
                writing_at[following] |= writing
                work.push(following)
        number = work.pop()
    return peak


def _awaited(op: Op, use: i64, token: i64) -> tuple[i64, i64]:
    """The tokens whose `.src` an instruction waits for, and those whose `.dst` it does."""
    instruction = op.instruction
    src: i64 = token if use == SRC else 0
    dst: i64 = token if use == DST or (use == SET and op.pipe == TOKEN) else 0
    listed = instruction.listed_tokens()
    if listed and instruction.operation.function == "allwr":
        return src, dst | listed
    return src | listed, dst
