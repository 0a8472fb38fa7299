"""The waits of an instruction: one that is owed, and the slot that holds those which are placed."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.assigner.safety.requirements import Requirement
from iga_deps.isa.swsb import INC, NO_PIPE, SET, UNUSED


@final
@mypyc_attr(acyclic=True)
class Slot:
    """The field of one instruction, and what is inserted before it."""

    def __init__(self, requirement: Requirement) -> None:
        self.requirement: Final = requirement
        self.index: Final = requirement.index
        self.counts: i64 = 0  # a byte for each pipe: how many have issued there, modulo 128
        # The field. `pipe` is the one that is meant, however it will be spelled.
        self.pipe: i64 = NO_PIPE
        self.distance: i64 = 0
        self.use: i64 = UNUSED
        self.token: i64 = -1
        self.has_room = True  # for instructions before it
        # Before it: ready-made instructions, and then up to two syncs.
        self.prefix = requirement.prefix
        self.sync_src: i64 = 0
        self.sync_dst: i64 = 0
        self.sync_pipe: i64 = NO_PIPE
        self.sync_distance: i64 = 0

    def clear(self) -> None:
        """Take away every wait. A token that has been chosen stays in `token`."""
        self.pipe = self.sync_pipe = NO_PIPE
        self.distance = self.sync_distance = self.sync_src = self.sync_dst = 0
        self.use = UNUSED
        self.prefix = self.requirement.prefix

    def owns_token(self) -> bool:
        return self.requirement.takes_token and (self.use == SET or self.use == INC)

    def has_sync(self) -> bool:
        return self.sync_src | self.sync_dst | self.sync_distance != 0

    def __repr__(self) -> str:
        return f"<Slot {self.index}: {self.requirement.op.instruction}>"


@final
@mypyc_attr(acyclic=True)
class Wait:
    """For the instruction with a sequence `number` in a pipe, or for a token.

    It may stand in any slot from `earliest` down to that of the instruction which needs it.
    """

    def __init__(self) -> None:
        self.pipe: i64 = NO_PIPE
        self.number: i64 = 0
        self.use: i64 = UNUSED
        self.token: i64 = 0
        self.earliest: i64 = 0
        self.is_fused = False  # it is needed when masked instructions are dropped, too (F1)
        self.ready: i64 = 0  # for whoever places it: the cycle at which it passes


@final
class Owed:
    """The waits that one instruction is owed: the first `count` of `waits`, which are reused."""

    def __init__(self) -> None:
        self.waits: Final[list[Wait]] = []
        self.count: i64 = 0

    def add_distance(self, pipe: i64, number: i64, earliest: i64, is_fused: bool) -> Wait:
        wait = self._add(earliest, is_fused)
        wait.pipe, wait.number, wait.use, wait.token = pipe, number, UNUSED, 0
        return wait

    def add_token(self, use: i64, token: i64, earliest: i64, is_fused: bool) -> None:
        wait = self._add(earliest, is_fused)
        wait.pipe, wait.number, wait.use, wait.token = NO_PIPE, 0, use, token

    def _add(self, earliest: i64, is_fused: bool) -> Wait:
        if self.count == len(self.waits):
            self.waits.append(Wait())
        wait = self.waits[self.count]
        self.count += 1
        wait.earliest, wait.is_fused = earliest, is_fused
        return wait
