"""Which waits fit in an instruction's field, and how they are spelled."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.assigner.safety.requirements import DRAINS_FIRST, Requirement
from iga_deps.hardware.pipes import TOKEN
from iga_deps.hardware.target import Target
from iga_deps.isa.fields import OTHER_CLASS
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import ALL, BARE, NO_ACC, NO_PIPE, UNUSED, Swsb, swsb_of
from iga_deps.isa.syncs import syncs_for
from iga_deps.isa.types import QUADWORD

NO_FIT: Final = -2
_SPELLINGS: Final = BARE - NO_PIPE + 1  # of a distance's pipe
_USES: Final = NO_ACC + 1


@final
class Fields:
    def __init__(self, target: Target) -> None:
        self.target: Final = target
        self.sync: Final = target.formats[OTHER_CLASS]
        self.has_one_pipe: Final = target.strategy.single  # whose distances are all bare
        # A table of what each class of field can hold, by `_entry`.
        fits = [0] * (len(target.formats) * _SPELLINGS * _USES)
        for field in target.formats:
            for pipe, use in field.legal:
                fits[_entry(field.kind, pipe, use)] = 1
        self.fits: Final = vec[i64](fits)

    def holds(self, requirement: Requirement, pipe: i64, use: i64) -> bool:
        """Whether the field takes exactly this spelling."""
        return self.fits[_entry(requirement.field_class, pipe, use)] != 0

    def spell(self, requirement: Requirement, pipe: i64, use: i64) -> i64:
        """How to name `pipe` beside `use`: as itself, `BARE`, the wider `ALL`, or `NO_FIT`."""
        kind = requirement.field_class
        if self.has_one_pipe and pipe != NO_PIPE:
            pipe = BARE
        if self.fits[_entry(kind, pipe, use)]:
            return pipe
        if pipe == NO_PIPE:
            return NO_FIT
        if (
            use != UNUSED
            and self.fits[_entry(kind, BARE, use)]
            and pipe == self._bare_pipe(requirement)
        ):
            return BARE
        return ALL if self.fits[_entry(kind, ALL, use)] else NO_FIT

    def sync_pipe(self, pipe: i64) -> i64:
        """How a sync names `pipe`."""
        return BARE if self.has_one_pipe and pipe != NO_PIPE else pipe

    def first_wait(self, requirement: Requirement, token: i64) -> tuple[Instruction, ...]:
        """A sync for the `.dst` of a token. It comes first of all, so A3 may want `A@1` on it."""
        drains = requirement.has(DRAINS_FIRST)
        pipe = self.sync_pipe(ALL) if drains else NO_PIPE
        return tuple(syncs_for(self.sync, pipe, i64(drains), 0, 1 << token))

    def _bare_pipe(self, requirement: Requirement) -> i64:
        """The pipe of a bare `@N` if every implementation infers the same one, or `NO_PIPE`."""
        instruction = requirement.op.instruction
        if instruction.operation.form is Form.BRANCH:
            return NO_PIPE
        if self.target.strategy.by_destination and instruction.source_traits & QUADWORD:
            return NO_PIPE  # vISA infers the integer pipe, and Mesa the long one
        pipe = self.target.trusted_bare_pipe(instruction)
        # nGEN takes the instruction's own pipe.
        return pipe if requirement.pipe == pipe or requirement.pipe == TOKEN else NO_PIPE


def drain_swsb(target: Target) -> Swsb:
    """The wait for every pipe: `A@1`, or `@1` where there is only one."""
    return swsb_of(BARE if target.strategy.single else ALL, 1, UNUSED, 0)


def _entry(kind: i64, pipe: i64, use: i64) -> i64:
    return (kind * _SPELLINGS + pipe - NO_PIPE) * _USES + use
