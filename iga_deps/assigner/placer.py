"""Takes one node: finds its token waits, chooses its token, and places its waits."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.board import Board, Owner
from iga_deps.assigner.carriers import NO_FIT, Carriers
from iga_deps.assigner.clock import CYCLE, Clock
from iga_deps.assigner.early_src import Curer
from iga_deps.assigner.kept import names_token, restore
from iga_deps.assigner.loops import note_use
from iga_deps.assigner.marks import Marks
from iga_deps.assigner.nodes import PLAIN_OWNER, Node, need_of
from iga_deps.assigner.packing import PRICELESS, Change, Packer
from iga_deps.assigner.program import Program
from iga_deps.assigner.tokens import TokenChooser
from iga_deps.deps.depset import EMPTY, Collector
from iga_deps.deps.ops import DUMMY_READ, ENDS_THREAD
from iga_deps.deps.payloads import dummy_grf, grfs_given, late_grfs
from iga_deps.deps.regions import Region
from iga_deps.isa.bits import lowest_bit
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import (
    ALL,
    DST,
    INC,
    INT,
    NO_PIPE,
    SET,
    SRC,
    UNUSED,
    swsb_of,
)
from iga_deps.isa.syncs import sync_nop
from iga_deps.kernel.steps import NOTHING

# A sync is worth a share of the kernel's time, within bounds, and less stalling inside a loop.
_PRICE_SHARE: Final = 1000
_LEAST_PRICE: Final = 2 * CYCLE
_MOST_PRICE: Final = 24 * CYCLE
_LOOP_WEIGHT: Final = 4


@final
class Placer:
    """Before node `frugal_until`, offsets are fixed, so nothing is inserted that can be avoided."""

    def __init__(self, program: Program, carriers: Carriers, frugal_until: i64) -> None:
        target = program.target
        constraints = program.constraints
        self.program: Final = program
        self.target: Final = target
        self.nodes: Final = program.nodes
        self.loops: Final = program.loops
        self.frugal_until: Final = frugal_until
        self.used: Final = constraints.free_tokens | constraints.named
        tokens: i64 = int(self.used).bit_length()
        self.normal: Final = Board(tokens)
        self.fused: Final = Board(tokens)  # only (W) owners, with masked code dropped (F1)
        self.clock: Final = Clock(self.nodes, tokens, max(target.mode.pipes, INT + 1))
        self.marks: Final = Marks(self.clock)
        self.carriers: Final = carriers
        self.packer: Final = Packer(self.clock, carriers, self.normal, self.fused)
        self.chooser: Final = TokenChooser(
            self.clock,
            self.normal,
            self.fused,
            constraints.free_tokens,
            target.platform.latency.branch,
        )
        self.curer: Final = Curer(self.normal, self.packer, target.grf_bytes, program.fused)
        self.collector: Final = Collector()
        self.price: Final = min(
            max(self.nodes[0].tail * CYCLE // _PRICE_SHARE, _LEAST_PRICE), _MOST_PRICE
        )
        self.top: i64 = 0  # the first node of the region at hand
        self.first_visit = True

    def enter(self, region: Region, times: vec[i64], first_visit: bool) -> None:
        """The boards are the caller's to load."""
        first = self.nodes[region.start]
        self.clock.load(times, first)
        loop = self.loops[region.start]
        if loop is not None and loop.start == region.start:
            self.clock.forget_slack(first)  # only the first trip has it
        self.marks.clear(region.start)
        self.packer.last_sync = -1
        self.chooser.spreads = region.in_callee or (region.start > 0 and not len(times))
        self.top, self.first_visit = region.start, first_visit

    def step(self, node: Node) -> None:
        self._reset(node)
        self.clock.arrive(node)
        if node.after_fence:
            self._await_fence(node)
        if node.has_kept_waits:
            self._apply_kept(node)
        self.packer.count = 0
        self.normal.check(node)
        if node.may_run:
            self.fused.check(node)
        else:
            self.fused.need_src = self.fused.need_dst = self.fused.need_cure = 0
        if node.needs | node.firm_needs:
            self._demand_distances(node)
        if (
            node.takes_token
            or self.normal.has_needs()
            or self.fused.has_needs()
            or node.kind & DUMMY_READ
        ):
            self._demand_tokens(node)
        if self.packer.count:
            self._place(node)
        if (
            node.forced
            and node.has_sync()
            and (node.after_special or node.distance != 1 or node.wait_pipe != ALL)
        ):
            node.sync_pipe, node.sync_distance = ALL, 1  # A3 asks for A@1 on the very neighbour
        if node.kind & DUMMY_READ:
            read = dummy_grf(node.op, self.target.grf_bytes, self.collector)
            self.normal.prove(self.normal.lagging_on(read), read)
        if node.takes_token:
            self._own(node)
        self.clock.issue(node)
        self.marks.issue(node)
        loop = self.loops[node.index]
        if loop is not None and loop.end == node.index + 1:
            self.clock.forget_slack(self.nodes[loop.end])  # its tails count a second trip

    def _reset(self, node: Node) -> None:
        node.wait_pipe = node.sync_pipe = NO_PIPE
        node.distance = node.sync_distance = node.sync_src = node.sync_dst = 0
        node.use = UNUSED
        node.firm_use = False
        node.prefix = NOTHING
        if node.kind & ENDS_THREAD:
            node.takes_token = True
            node.token = -1
        elif self.first_visit or not node.takes_token:
            node.token = -1

    def _price_at(self, node: Node) -> i64:
        if node.index < self.frugal_until:
            return PRICELESS >> 8
        return self.price if self.loops[node.index] is None else self.price // _LOOP_WEIGHT

    def _await_fence(self, node: Node) -> None:
        """Rule E3."""
        token = self.nodes[node.index - 1].token
        kept = node.kept
        listed = (
            node.op.instruction.operation.function == "allwr"
            and node.op.instruction.listed_tokens() >> token & 1
        )
        if not listed and not (
            kept.use == DST and kept.token == token and node.fixed is kept and not node.needs
        ):
            node.prefix = (sync_nop(swsb_of(NO_PIPE, 0, DST, token)),)
            self._retire_tokens(0, 1 << token, True)

    def _apply_kept(self, node: Node) -> None:
        restore(self.target, node)
        instruction = node.op.instruction
        listed = instruction.listed_tokens() & self.used
        if instruction.operation.function == "allrd":
            self._retire_tokens(listed, 0, node.holds)
        else:
            self._retire_tokens(0, listed, node.holds)
        if node.use == SRC or node.use == DST:
            self._retire_field_token(node)
        elif node.use == SET and instruction.operation.form is Form.SYNC:
            self._claim(node)
        self._retire_tokens(node.sync_src, node.sync_dst, True)
        self.marks.retire(node, node.wait_pipe, node.distance, node.holds)
        self.marks.retire(node, node.sync_pipe, node.sync_distance, True)

    # What the node has to wait for

    def _demand_distances(self, node: Node) -> None:
        if need_of(node.needs | node.firm_needs, ALL):
            self._demand_drain(node)
            return
        clock, marks = self.clock, self.marks
        for pipe in range(clock.pipes):
            count = clock.counts[pipe]
            plain, firm = need_of(node.needs, pipe), need_of(node.firm_needs, pipe)
            if plain and count - plain < marks.done[pipe]:
                plain = 0
            if firm and count - firm < marks.firm_done[pipe]:
                firm = 0
            if node.distance and not node.leaves and node.wait_pipe in (pipe, ALL):
                firm = 0 if node.distance <= firm else firm  # a kept wait serves its own node
            if plain or firm:
                distance = min(plain, firm) if plain and firm else plain | firm
                ready = clock.distance_ready(node, pipe, distance)
                wait = self.packer.new_wait(firm != 0, self._earliest(node, marks.barrier), ready)
                wait.pipe, wait.stamp = pipe, count - distance + 1
                clock.expect(node, ready)

    def _demand_drain(self, node: Node) -> None:
        firm = node.firm_needs != 0
        if (
            node.wait_pipe == ALL
            and node.distance == 1
            and (node.holds or not firm or not node.leaves)
        ):
            return
        if self._follows_kept_drain(node):
            return
        ready = self.clock.distance_ready(node, ALL, 1)
        self.packer.new_wait(firm, node.index, ready).pipe = ALL
        self.clock.expect(node, ready)

    def _follows_kept_drain(self, node: Node) -> bool:
        if node.index == self.top or node.after_special:
            return False
        previous = self.nodes[node.index - 1]
        is_sync = previous.op.instruction.operation.form is Form.SYNC
        return (
            is_sync
            and previous.holds
            and previous.fixed.distance == 1
            and previous.wait_pipe == ALL
        )

    def _earliest(self, node: Node, limit: i64) -> i64:
        """Waits that say something about the node itself stay with it."""
        stays = node.leaves or self.program.constraints.serialize
        return node.index if stays else max(limit, self.top)

    def _demand_tokens(self, node: Node) -> None:
        normal, fused = self.normal, self.fused
        if node.kind & DUMMY_READ and not node.op.instruction.only_waits() and not node.follows:
            normal.need_src |= normal.lagging_on(node.reads) & normal.reading
        if node.use == INC:
            normal.need_dst |= self._plain_owner(normal, node.token)  # T6
            fused.need_dst |= self._plain_owner(fused, node.token)
        fused.need_dst |= fused.need_cure
        if (node.use == SRC or node.use == DST) and not node.leaves:  # a kept wait, as above
            fused.need_src &= ~fused.freed(1 << node.token)
            fused.need_dst &= ~(1 << node.token) if node.use == DST else -1
        self._expect_needs(node)
        if normal.need_cure:
            self._cure(node)
        if node.takes_token:
            self._take_token(node)
        dst = normal.need_dst | fused.need_dst
        firm_src = _unimplied(fused, fused.need_src, fused.need_dst)
        src = (_unimplied(normal, normal.need_src, dst | firm_src) | firm_src) & ~dst
        self._demand(node, DST, dst, fused.need_dst | firm_src)
        self._demand(node, SRC, src, firm_src)

    def _plain_owner(self, board: Board, token: i64) -> i64:
        is_plain = board.unfinished >> token & 1 and board.owners[token].kind & PLAIN_OWNER
        return 1 << token if is_plain else 0

    def _expect_needs(self, node: Node) -> None:
        dst = self.normal.need_dst | self.fused.need_dst
        rest = dst | self.normal.need_src | self.fused.need_src
        while rest:
            token = lowest_bit(rest)
            rest &= rest - 1
            self.clock.expect(node, self.clock.token_ready(DST if dst >> token & 1 else SRC, token))

    def _cure(self, node: Node) -> None:
        earliest = self._earliest(node, max(self.marks.barrier, self.frugal_until))
        self.curer.cure(node, earliest, self._price_at(node))
        self._expect_needs(node)

    def _take_token(self, node: Node) -> None:
        normal, fused = self.normal, self.fused
        if node.kind & ENDS_THREAD and not self._eot_needs_token(node):
            node.takes_token = False
            return
        loop = self.loops[node.index]
        if node.token < 0:
            node.token = self.chooser.choose(node, loop, self._price_at(node))
        if node.use == INC:
            return
        node.use = SET
        bit: i64 = 1 << node.token
        if normal.unfinished & bit:
            self.clock.expect(node, self.clock.dst_at[node.token])
        if not node.atomic:  # the wait that it implies is sure only for the node itself (T2)
            normal.meet(bit)
            fused.meet(bit)

    def _eot_needs_token(self, node: Node) -> bool:
        """An EOT send sets a token only to wait for one, or so that it may have a distance."""
        if names_token(node):
            return node.use == SET or node.use == INC
        has_distance = self.packer.count > 0 or node.distance > 0
        if has_distance and self.carriers.spell(node, ALL, UNUSED) == NO_FIT:
            return True
        fits = not node.fixed.distance or self.carriers.holds(node, node.fixed.pipe, SET)
        return fits and self.normal.need_dst | self.fused.need_dst != 0

    def _demand(self, node: Node, use: i64, tokens: i64, firm: i64) -> None:
        clock = self.clock
        while tokens:
            token = lowest_bit(tokens)
            tokens &= tokens - 1
            earliest = self._earliest(node, clock.setter[token] + 1)
            wait = self.packer.new_wait(
                firm >> token & 1 != 0, earliest, clock.token_ready(use, token)
            )
            wait.use, wait.token = use, token

    # What that changes

    def _place(self, node: Node) -> None:
        packer = self.packer
        packer.pack(node, self._price_at(node))
        for index in range(packer.changed):
            self._commit(packer.changes[index], node)

    def _commit(self, change: Change, node: Node) -> None:
        carrier = change.node
        if change.in_sync:
            self._retire_tokens(
                carrier.sync_src & ~change.src, carrier.sync_dst & ~change.dst, True
            )
            self.marks.retire(carrier, carrier.sync_pipe, carrier.sync_distance, True)
            self.packer.last_sync = max(self.packer.last_sync, carrier.index)
            self.clock.delay(carrier, self.clock.now + 1 if carrier is node else 0, node)
        else:
            if carrier.use != change.use or carrier.token != change.token:
                self._retire_field_token(carrier)
            self.marks.retire(carrier, carrier.wait_pipe, carrier.distance, carrier.holds)
        self.clock.delay(carrier, change.ready, node)

    def _retire_field_token(self, carrier: Node) -> None:
        bit: i64 = 1 << carrier.token
        carrier.firm_use = carrier.firm_use or (carrier.holds and self.fused.reading & bit != 0)
        self._retire_tokens(bit, bit if carrier.use == DST else 0, carrier.holds)

    def _retire_tokens(self, src: i64, dst: i64, holds: bool) -> None:
        self.normal.wait(src, dst)
        if holds:
            self.fused.wait(src, dst)
        if self.first_visit:
            rest = src | dst
            index = self.marks.next_node
            while rest and self.loops[index] is not None:
                note_use(self.loops[index], lowest_bit(rest), index)
                rest &= rest - 1

    def _claim(self, node: Node) -> None:
        lanes = node.op.lanes()
        self.normal.claim(node.token, lanes)
        if node.holds:
            self.fused.claim(node.token, lanes)

    def _own(self, node: Node) -> None:
        op = node.op
        message = op.message
        late = EMPTY
        given: i64 = 0
        if message is not None and self.target.send_early_src:
            late = late_grfs(op, message, self.target.grf_bytes, self.collector)
            given = grfs_given(message)
        kind = node.kind
        if node.use == SET:
            self._claim(node)
            kind |= PLAIN_OWNER
        owner = Owner(node.reads, node.writes, late, late, kind, op.queue(), op.lanes())
        self.normal.add(node.token, owner, given)
        if self.program.fused and node.no_mask:
            self.fused.add(node.token, owner, given)
        note_use(self.loops[node.index], node.token, node.index)


def _unimplied(board: Board, src: i64, others: i64) -> i64:
    """Those of the `.src` waits that neither `others` nor the rest of them imply (T3)."""
    rest = src
    while rest:
        bit = rest & -rest
        rest ^= bit
        if (others & bit) or board.freed_by[lowest_bit(bit)] & (src & ~bit | others):
            src ^= bit
    return src
