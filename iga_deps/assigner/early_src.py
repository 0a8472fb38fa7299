"""Rule E4: picks the cheapest way to be sure that a send has read its last two GRFs."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.assigner.board import Board
from iga_deps.assigner.clock import Clock
from iga_deps.assigner.nodes import Node
from iga_deps.assigner.packing import REACH, Packer
from iga_deps.isa.bits import bit_numbers
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import ALL, DST, INT, NO_PIPE, NO_SWSB, SRC, UNUSED, swsb_of
from iga_deps.isa.syncs import dummy_read, sync_nop

_DUMMY_CYCLES: Final = 12  # two moves and the wait for them
_FARTHEST_SEND: Final = 256  # nodes searched for another write of the same GRFs


@final
class Curer:
    def __init__(self, board: Board, packer: Packer, grf_bytes: i64, firm: bool) -> None:
        self.board: Final = board
        self.packer: Final = packer
        self.clock: Final[Clock] = packer.clock
        self.grf_bytes: Final = grf_bytes
        self.firm: Final = firm

    def cure(self, node: Node, earliest: i64, price: i64) -> None:
        """Turn `need_cure` into plain needs, or into dummy reads from node `earliest` on."""
        board, clock = self.board, self.clock
        last: i64 = -1  # the last node with dummies before it, and when they have finished
        finished: i64 = 0
        for token in bit_numbers(board.need_cure):
            bit: i64 = 1 << token
            if (board.outrun(board.freed(board.need_src | board.need_dst)) | ~board.lagging) & bit:
                continue
            cost = clock.cost(node, clock.dst_at[token])
            later: i64 = -1
            for candidate in bit_numbers(board.outrun_by[token]):
                if clock.cost(node, clock.src_at[candidate]) <= cost:
                    cost, later = clock.cost(node, clock.src_at[candidate]), candidate
            carrier = self._carrier(node, token, earliest) if cost > 2 * price else node
            ready = max(clock.src_at[token], min(carrier.issue, clock.now)) + _DUMMY_CYCLES
            if clock.cost(node, ready) + 2 * price < cost and self._may_prove(node, token):
                self._insert(carrier, node, token)
                clock.expect(node, ready)
                last, finished = max(last, carrier.index), max(finished, ready)
            elif later >= 0:
                board.need_src |= 1 << later
            else:
                board.need_dst |= bit
        if last >= 0:
            self._await_dummies(clock.nodes[last], node, finished)

    def _may_prove(self, node: Node, token: i64) -> bool:
        board = self.board
        late = board.owners[token].late
        if node.forced or node.leaves or node.follows:
            return False
        # The board has already seen the node's kept wait, which comes after the dummies.
        if node.kept.use == DST and board.owners[node.kept.token].writes.overlaps(late):
            return False
        return late.grfs(self.grf_bytes).bit_count() <= 2 and not board.is_written(late)

    def _carrier(self, node: Node, token: i64, earliest: i64) -> Node:
        """The node to put dummies before: the first that the send's `.src` does not hold back."""
        nodes, owner = self.clock.nodes, self.board.owners[token]
        send = self.clock.setter[token]
        if send < 0 or owner.is_shared or node.index - send > _FARTHEST_SEND:
            return node
        for index in range(send, node.index):
            if nodes[index].op.writes.overlaps(owner.late):
                return node
        carrier = node
        for index in range(node.index - 1, max(send, earliest - 1, node.index - REACH), -1):
            above = nodes[index]
            if above.issue < self.clock.src_at[token] or _stops_dummies(above):
                break
            if not above.follows:
                carrier = above
        return carrier

    def _insert(self, carrier: Node, node: Node, token: i64) -> None:
        board = self.board
        owner = board.owners[token]
        bit: i64 = 1 << token
        has_read = not board.reading & bit and not node.kept and carrier is node
        first = NO_SWSB if has_read else swsb_of(NO_PIPE, 0, SRC, token)
        inserted: list[Instruction] = []
        if self.clock.setter[token] < 0 or owner.is_shared:
            # On another path, an in-order instruction may have just written these registers.
            inserted = [sync_nop(first)] if first else []
            first = swsb_of(ALL, 1, UNUSED, 0)
        registers = owner.late.grfs(self.grf_bytes)
        while registers:
            inserted.append(dummy_read((registers & -registers).bit_length() - 1, first))
            registers &= registers - 1
            first = NO_SWSB
        carrier.prefix += tuple(inserted)
        board.wait(bit, 0)
        board.prove(bit, owner.late)
        board.need_src &= board.reading

    def _await_dummies(self, carrier: Node, node: Node, finished: i64) -> None:
        """They are not counted, so the wait names them as it names the integer node before."""
        clock = self.clock
        earliest = carrier.index
        while earliest < node.index and clock.nodes[earliest].issue < finished:
            earliest += 1
        wait = self.packer.new_wait(self.firm, earliest, min(finished, node.issue))
        wait.pipe, wait.stamp = INT, clock.count_at(carrier, INT)


def _stops_dummies(node: Node) -> bool:
    """Above a branch, a dummy would be pending on a path that knows nothing of it."""
    is_branch = node.op.instruction.operation.form is Form.BRANCH
    return is_branch or node.forced or node.after_fence or node.has_kept_waits
