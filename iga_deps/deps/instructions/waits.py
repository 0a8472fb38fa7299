"""Decodes what an instruction waits for: by its annotation, and by the list of a `sync`."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.hardware.pipes import TOKEN
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import ALL, BARE, DST, INC, NO_PIPE, NO_SWSB, SET, SRC, Swsb

EVERY_TOKEN: Final = 0xFFFFFFFF  # what `sync.allrd null` and `sync.allwr null` list
NO_TOKEN: Final = -1


@final
@mypyc_attr(acyclic=True)
class Waits:
    """`src`, `dst`, `listed` and `claimed` are sets of tokens, with a bit for each.

    `listed` has the tokens of a `sync.allrd` or `sync.allwr`, which are in `src` or `dst` too. A
    wait for a `.dst` implies the `.src`, but its token is in `dst` only.
    """

    def __init__(self, swsb: Swsb, pipe: i64, listed: i64, lists_dst: bool, token: i64) -> None:
        bit: i64 = 1 << swsb.token
        self.swsb: Final = swsb  # as the hardware reads it
        self.pipe: Final = pipe  # in which the distance counts; `NO_PIPE` if it proves nothing
        self.distance: Final = swsb.distance
        self.listed: Final = listed
        self.lists_dst: Final = lists_dst
        self.src: Final = (bit * i64(swsb.use == SRC)) | (listed * i64(not lists_dst))
        self.dst: Final = (bit * i64(swsb.use == DST)) | (listed * i64(lists_dst))
        self.token: Final = token  # the one that it sets, also with `.inc`, or `NO_TOKEN`
        # Setting a token first waits for the `.dst` of its owners (T2), and `.inc` does not.
        self.claimed: Final = bit * i64(token != NO_TOKEN and swsb.use == SET)


NO_WAITS: Final = Waits(NO_SWSB, NO_PIPE, 0, False, NO_TOKEN)


def written_waits(instruction: Instruction, target: Target, strict: bool) -> Waits:
    return waits_with(instruction, instruction.options.swsb, target, strict)


def waits_with(instruction: Instruction, written: Swsb, target: Target, strict: bool) -> Waits:
    """What `instruction` would wait for, were it annotated with `written`."""
    operation = instruction.operation
    if (written is NO_SWSB and not operation.only_waits) or operation.form is Form.ILLEGAL:
        return NO_WAITS
    swsb = target.meaning(instruction, written)
    token: i64 = NO_TOKEN
    if swsb.use == SET or swsb.use == INC:
        if operation.form is Form.SYNC or target.strategy.classify(instruction) == TOKEN:
            token = swsb.token
    if not target.is_encodable(instruction, swsb):
        swsb = NO_SWSB  # it waits for nothing (W2), though later waits can still name its token
    listed = instruction.listed_tokens()
    lists_dst = listed != 0 and operation.function == "allwr"
    return Waits(swsb, distance_pipe(instruction, swsb, target, strict), listed, lists_dst, token)


def distance_pipe(instruction: Instruction, swsb: Swsb, target: Target, strict: bool) -> i64:
    """The pipe that a written distance counts in, or `NO_PIPE` if it proves nothing (D1)."""
    if target.strategy.single:
        return ALL if swsb.pipe == BARE or swsb.pipe == ALL else NO_PIPE
    if swsb.pipe != BARE:
        return swsb.pipe if swsb.pipe == ALL or swsb.pipe < target.mode.pipes else NO_PIPE
    if strict:
        return target.trusted_bare_pipe(instruction)
    return target.strategy.bare_pipe(instruction)
