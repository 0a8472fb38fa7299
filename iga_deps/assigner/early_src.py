"""Rule E4: picks the cheapest way to be sure that a send has read its last two GRFs."""

from typing import Final

from mypy_extensions import i64

from iga_deps.assigner.board import Board
from iga_deps.assigner.clock import Clock
from iga_deps.assigner.nodes import Node
from iga_deps.isa.bits import bit_numbers
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.swsb import ALL, DST, NO_PIPE, NO_SWSB, SRC, UNUSED, swsb_of
from iga_deps.isa.syncs import dummy_read, sync_nop

_DUMMY_CYCLES: Final = 12  # two moves and the wait for them


def cure(board: Board, clock: Clock, node: Node, grf_bytes: i64, price: i64) -> bool:
    """Turn `need_cure` into plain needs, or into dummy reads. True if there are dummies."""
    dummies: list[Instruction] = []
    for token in bit_numbers(board.need_cure):
        bit: i64 = 1 << token
        if (board.outrun(board.freed(board.need_src | board.need_dst)) | ~board.lagging) & bit:
            continue
        cost = clock.cost(node, clock.dst_at[token])
        later: i64 = -1
        for candidate in bit_numbers(board.outrun_by[token]):
            if clock.cost(node, clock.src_at[candidate]) <= cost:
                cost, later = clock.cost(node, clock.src_at[candidate]), candidate
        ready = max(clock.src_at[token], clock.now) + _DUMMY_CYCLES
        if clock.cost(node, ready) + 2 * price < cost and _may_prove(board, node, token, grf_bytes):
            dummies += _dummies(board, clock, node, token, grf_bytes)
            clock.expect(node, ready)
        elif later >= 0:
            board.need_src |= 1 << later
        else:
            board.need_dst |= bit
    node.prefix += tuple(dummies)
    return len(dummies) > 0


def _may_prove(board: Board, node: Node, token: i64, grf_bytes: i64) -> bool:
    late = board.owners[token].late
    if node.forced or node.leaves or node.follows:
        return False
    # The board has already seen the node's kept wait, which comes after the dummies.
    if node.kept.use == DST and board.owners[node.kept.token].writes.overlaps(late):
        return False
    return late.grfs(grf_bytes).bit_count() <= 2 and not board.is_written(late)


def _dummies(
    board: Board, clock: Clock, node: Node, token: i64, grf_bytes: i64
) -> list[Instruction]:
    owner = board.owners[token]
    bit: i64 = 1 << token
    first = swsb_of(NO_PIPE, 0, SRC, token) if board.reading & bit or node.kept else NO_SWSB
    inserted: list[Instruction] = []
    if clock.setter[token] < 0 or owner.is_shared:
        # On another path, an in-order instruction may have just written these registers.
        inserted = [sync_nop(first)] if first else []
        first = swsb_of(ALL, 1, UNUSED, 0)
    registers = owner.late.grfs(grf_bytes)
    while registers:
        inserted.append(dummy_read((registers & -registers).bit_length() - 1, first))
        registers &= registers - 1
        first = NO_SWSB
    board.wait(bit, 0)
    board.prove(bit, owner.late)
    board.need_src &= board.reading
    return inserted
