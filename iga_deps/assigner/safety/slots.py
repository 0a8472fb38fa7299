"""The waits of an instruction: those that it is owed, and the slot that holds the placed ones."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.assigner.safety.requirements import Requirement
from iga_deps.deps.instructions.waits import NO_TOKEN
from iga_deps.isa.swsb import INC, NO_PIPE, SET, UNUSED


@final
@mypyc_attr(acyclic=True)
class Slot:
    """The field of one instruction, and what is inserted before it."""

    def __init__(self, requirement: Requirement) -> None:
        self.requirement: Final = requirement
        self.index: Final = requirement.index
        self.pipe_counts: i64 = 0  # for `Pipes.count_at`
        self.has_room = True  # otherwise nothing is inserted before it that can be avoided
        # The field. `pipe` is the one that is meant, however it will be spelled.
        self.pipe: i64 = NO_PIPE
        self.distance: i64 = 0
        self.use: i64 = UNUSED
        self.token: i64 = NO_TOKEN
        # Before it come ready-made instructions, and then up to two syncs with these waits.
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
        return (self.sync_src | self.sync_dst | self.sync_distance) != 0

    def __repr__(self) -> str:
        return f"<Slot {self.index}: {self.requirement.op.instruction}>"


@final
@mypyc_attr(acyclic=True)
class TokenNeeds:
    """The tokens that an instruction has to wait for, as bits, before they become `Wait`s."""

    def __init__(self) -> None:
        self.src: i64 = 0
        self.dst: i64 = 0
        self.late: i64 = 0  # the sends whose late reads it would overtake (E4)
        self.unmasked: i64 = 0  # those of `src` and `dst` whose wait must not be dropped (F1)


@final
@mypyc_attr(acyclic=True)
class Wait:
    """A wait for a token, or for the instruction with a sequence `number` in a `pipe`.

    It may stand in any slot from `earliest` down to that of the instruction which is owed it.
    """

    def __init__(self) -> None:
        self.pipe: i64 = NO_PIPE
        self.number: i64 = 0
        self.use: i64 = UNUSED
        self.token: i64 = 0
        self.earliest: i64 = 0
        self.is_unmasked = False  # it must not be dropped (F1)
        self.is_placed = False
        self.ready: i64 = 0  # for whoever places it: the cycle at which it passes

    def is_for_token(self) -> bool:
        return self.pipe == NO_PIPE


@final
class Owed:
    """The waits that one instruction is owed: the first `count` of `waits`, which are reused."""

    def __init__(self) -> None:
        self.waits: Final[list[Wait]] = []
        self.count: i64 = 0

    def add_distance(self, pipe: i64, number: i64, earliest: i64, is_unmasked: bool) -> Wait:
        wait = self._add(earliest, is_unmasked)
        wait.pipe, wait.number, wait.use, wait.token = pipe, number, UNUSED, 0
        return wait

    def add_token(self, use: i64, token: i64, earliest: i64, is_unmasked: bool) -> None:
        wait = self._add(earliest, is_unmasked)
        wait.pipe, wait.number, wait.use, wait.token = NO_PIPE, 0, use, token

    def _add(self, earliest: i64, is_unmasked: bool) -> Wait:
        if self.count == len(self.waits):
            self.waits.append(Wait())
        wait = self.waits[self.count]
        self.count += 1
        wait.earliest, wait.is_unmasked, wait.is_placed = earliest, is_unmasked, False
        return wait

    def is_settled(self) -> bool:
        for position in range(self.count):
            if not self.waits[position].is_placed:
                return False
        return True
