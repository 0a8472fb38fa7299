"""The shape of a 2D block: how a header holds it, and whether its message has room for it."""

from typing import Final

from mypy_extensions import i64

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.rules.lengths import transfer_of
from iga_deps.hardware.messages import UGM, UNKNOWN, decode_message, message_block_grfs
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import MOV, Form
from iga_deps.isa.operands import OMITTED, File, Immediate, Register

SHAPE_DWORD: Final = 7  # of the header
_LOOK_BACK: Final = 64  # instructions, so that the search takes a constant time


def packed_shape(width: int, height: int, blocks: int) -> int:
    return width - 1 | (height - 1) << 8 | (blocks - 1) << 16


def check_known_shape(
    send: Instruction, earlier: list[Instruction], start: i64, target: Target
) -> None:
    """Compare a 2D block message with its shape, if a `mov` from `earlier[start:]` has set that."""
    if send.operation.unit != UGM or send.size != 1:
        return
    message = decode_message(send, target)
    transfer, header = transfer_of(send, message), message.src0.operand
    if transfer is None or transfer.shape != "block2d" or not isinstance(header, Register):
        return
    shape = _moved_shape(header.number, earlier, start)
    payload = message.src1 if transfer.operands else message.dst
    data = payload.operand
    if shape == UNKNOWN or not isinstance(data, Register) or data.file is not File.GRF:
        return
    needed = message_block_grfs(send, message.descriptor, shape)
    room = payload.length
    if room == UNKNOWN and data.limit != OMITTED:
        room = data.limit - data.number
    if room != UNKNOWN and needed > room:
        raise IgaDepsError(f"the shape in r{header.number} takes {needed} GRFs, not {room}")


def _moved_shape(header: i64, earlier: list[Instruction], start: i64) -> i64:
    """The constant that was last moved into the shape, or `UNKNOWN` if that is not certain."""
    end: i64 = len(earlier)
    for index in range(end - 1, max(start, end - _LOOK_BACK) - 1, -1):
        instruction = earlier[index]
        dst, form = instruction.dst, instruction.operation.form
        if form is Form.BRANCH or not (dst is None or isinstance(dst, Register)):
            break
        if not isinstance(dst, Register) or dst.file is not File.GRF or dst.number > header:
            continue
        if form is not Form.ALU or instruction.size > 1:
            if header - dst.number < (4 if form is Form.ALU else 32):
                break  # It may have written the header.
        elif dst.number == header and dst.first_bit + dst.type.bits > 32 * SHAPE_DWORD:
            return _constant_shape(instruction, dst)
    return UNKNOWN


def _constant_shape(move: Instruction, dst: Register) -> i64:
    source = move.sources[0]
    if move.operation.opcode is not MOV or move.guard.flag is not None:
        return UNKNOWN
    if dst.first_bit != 32 * SHAPE_DWORD or dst.type.bits != 32:
        return UNKNOWN
    if isinstance(source, Immediate) and source.type.traits == dst.type.traits:
        shape = source.element(0)
        return UNKNOWN if shape is None else shape & 0xFFFFFF
    return UNKNOWN
