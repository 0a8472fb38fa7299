"""Estimates how urgent each node is, so that placement knows which delays are free.

A node's *tail* is the longest chain of latencies from its issue to the end of the text, read
straight down. Delaying a node costs nothing while its issue plus its tail stays below that of
some earlier node. Only the quality of the result depends on these figures.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.loops import Loop
from iga_deps.assigner.nodes import EVERYTHING, FLAG_REGISTERS, Node, need_of
from iga_deps.deps.depset import ACCUMULATORS, FLAGS, POSITIONS, DepSet
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import PIPES
from iga_deps.timing.latency import FLAG_CYCLES, LONE_DPAS, UNITS, Latencies, unit_of

_RING: Final = 32
_NEVER: Final = -1_000_000
_NO_TAILS: Final = vec[i64]([_NEVER] * (POSITIONS // 32))


def estimate(nodes: list[Node], loops: list[Loop | None], branch_cycles: i64) -> None:
    _find_consumers(nodes)
    tails = _Tails(nodes)
    for index in range(len(nodes) - 2, -1, -1):
        tails.measure(nodes[index])
        loop = loops[index]
        if loop is not None and loop.start == index and loop.is_innermost:
            # A second trip shows the urgency of what the next trip uses, such as a prefetch.
            tails.tail += branch_cycles
            for again in range(loop.end - 1, index - 1, -1):
                tails.measure(nodes[again])


def price(node: Node, latencies: Latencies) -> None:
    """As if a `dpas` continued no macro."""
    op = node.op
    node.unit = unit_of(op)
    if node.unit < 0:
        return
    extra = LONE_DPAS * i64(op.instruction.operation.form is Form.DPAS)
    node.busy = latencies.busy(op) + extra
    node.src_cycles = latencies.until_src(op) + extra
    node.dst_cycles = latencies.until_dst(op) + extra
    node.flags = _flag_registers(op.reads) | _flag_registers(op.writes) << FLAG_REGISTERS


def _flag_registers(positions: DepSet) -> i64:
    rows = positions.rows
    found: i64 = 0
    last = len(rows) - 1
    while last >= 0 and rows[last] >> 32 >= FLAGS // 32:
        if rows[last] >> 32 < ACCUMULATORS // 32:
            found |= 1 << (rows[last] >> 32) % FLAG_REGISTERS
        last -= 1
    return found


def _find_consumers(nodes: list[Node]) -> None:
    """The first of each in-order producer, reading straight down the text."""
    recent = vec[i64]([-1] * (PIPES * _RING))
    counts = vec[i64]([0] * PIPES)
    for node in nodes:
        for pipe in range(PIPES if node.needs else 0):
            distance = need_of(node.needs, pipe) or need_of(node.needs, PIPES)
            producer = recent[pipe * _RING + (counts[pipe] - min(distance, 7) + 1 & _RING - 1)]
            if distance and producer >= 0 and nodes[producer].consumer < 0:
                nodes[producer].consumer = node.index
        if 0 <= node.unit < PIPES:
            counts[node.unit] += i64(node.counts)
            recent[node.unit * _RING + (counts[node.unit] & _RING - 1)] = node.index


@final
class _Tails:
    """Goes through the nodes from the last to the first."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes: Final = nodes
        self.tail: i64 = -1
        # The tail of the nearest later node that touches, writes or reads each row of positions.
        self.touching: Final = _NO_TAILS[:]
        self.writing: Final = _NO_TAILS[:]
        self.reading: Final = _NO_TAILS[:]
        self.in_unit: Final = vec[i64]([0] * UNITS)
        self.settling: i64 = _NEVER  # and of the nearest that waits for everything

    def measure(self, node: Node) -> None:
        tail = max(self.tail + 1, self._after_accesses(node))
        if node.consumer >= 0:
            tail = max(tail, self.nodes[node.consumer].tail + node.dst_cycles)
        if node.unit >= 0:
            tail = self.in_unit[node.unit] = max(tail, self.in_unit[node.unit] + node.busy)
        self.tail = node.tail = tail
        if node.settles is EVERYTHING:
            self.settling = tail
        touching, writing, reading = self.touching, self.writing, self.reading
        for row in node.check_reads.rows:
            touching[row >> 32] = reading[row >> 32] = tail
        for row in node.check_writes.rows:
            touching[row >> 32] = writing[row >> 32] = tail

    def _after_accesses(self, node: Node) -> i64:
        if not node.takes_token:
            if not node.flags >> FLAG_REGISTERS:
                return _NEVER
            return _latest(node.writes, self.reading, FLAGS, ACCUMULATORS) + FLAG_CYCLES
        result = _latest(node.writes, self.touching, 0, POSITIONS)
        if node.writes:
            result = max(result, self.settling)
        sources = _latest(node.reads, self.writing, 0, POSITIONS)
        return max(result + node.dst_cycles, sources + node.src_cycles)


def _latest(positions: DepSet, tails: vec[i64], start: i64, end: i64) -> i64:
    latest: i64 = _NEVER
    for row in positions.rows:
        if start <= row >> 32 << 5 < end:
            latest = max(latest, tails[row >> 32])
    return latest
