"""Rule F1: with fused EUs, a block can run with every channel off.

Its `(W)` instructions then execute, and the others are *dropped* along with their waits. So each
analysis of the assigner runs twice. In the `normal` run every instruction executes. In the `fused`
run only `(W)` instructions become pending, and only a wait that is never dropped retires them. A
wait that the fused run asks for is called *unmasked*: if it is to serve any instruction but its
own, it has to stand where it is never dropped.

The two runs for tokens are here. Those for distances are in `distances.py` and `pipes.py`.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import DROPPED, MAYBE_DROPPED, Requirement
from iga_deps.assigner.safety.scoreboard import Owner, Scoreboard
from iga_deps.assigner.safety.slots import TokenNeeds
from iga_deps.kernel.flow.graph import CONVERGENT, DIVERGENT


def mark_dropped(program: Program) -> None:
    """At the edges of divergent code it is unsure what runs, so both cases have to be safe."""
    states, requirements = program.graph.divergence(), program.requirements
    for index in range(len(states) - 1):
        if states[index] != CONVERGENT and not requirements[index].no_mask:
            requirements[index].dropping = DROPPED if states[index] == DIVERGENT else MAYBE_DROPPED
            program.drops_masked = True


@final
@mypyc_attr(acyclic=True)
class Scoreboards:
    """The scoreboards of both runs. The fused one stays empty if nothing can be dropped."""

    def __init__(self, tokens: i64, drops_masked: bool) -> None:
        self.drops_masked: Final = drops_masked
        self.normal: Final = Scoreboard(tokens)
        self.fused: Final = Scoreboard(tokens if drops_masked else i64(0))

    def clear(self) -> None:
        self.normal.clear()
        self.fused.clear()

    def assume_worst(self, tokens: i64, reads_late: bool) -> None:
        self.normal.assume_worst(tokens, reads_late)
        if self.drops_masked:
            self.fused.assume_worst(tokens, reads_late)

    def copy(self, other: "Scoreboards") -> None:
        self.normal.copy(other.normal)
        if self.drops_masked:
            self.fused.copy(other.fused)

    def join(self, other: "Scoreboards") -> bool:
        grew = self.normal.join(other.normal)
        return (self.drops_masked and self.fused.join(other.fused)) or grew

    def unfinished(self) -> i64:
        return self.normal.unfinished | self.fused.unfinished

    def matters(self, token: i64) -> bool:
        return self.normal.matters(token) or self.fused.matters(token)

    def check(self, requirement: Requirement, needs: TokenNeeds) -> None:
        """Set `needs` to what the instruction has to wait for."""
        needs.src, needs.dst, needs.late = self.normal.check(requirement)
        needs.unmasked = 0
        if self.fused.unfinished and requirement.waits_with_channels_off():
            src, dst, late = self.fused.check(requirement)
            needs.src |= src
            needs.dst |= dst | late
            needs.unmasked = src | dst | late

    def need_results(self, token: i64, kinds: i64, needs: TokenNeeds) -> None:
        """Add the `.dst` of `token` to `needs`, if it has a pending owner of one of these kinds."""
        bit: i64 = 1 << token
        if self.normal.has_owner(token, kinds):
            needs.dst |= bit
        if self.fused.has_owner(token, kinds):
            needs.dst |= bit
            needs.unmasked |= bit

    def wait(self, src: i64, dst: i64, is_never_dropped: bool) -> None:
        self.normal.wait(src, dst)
        if is_never_dropped:
            self.fused.wait(src, dst)

    def claim(self, token: i64, setter: Requirement) -> None:
        lanes = setter.op.lanes()
        self.normal.claim(token, lanes)
        if setter.is_never_dropped():
            self.fused.claim(token, lanes)

    def add(self, token: i64, owner: Owner, setter: Requirement) -> None:
        self.normal.add(token, owner)
        if self.drops_masked and setter.no_mask:
            self.fused.add(token, owner)
