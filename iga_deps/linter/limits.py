"""The bounds that keep time and memory in proportion. None of them can hide a mistake."""

from typing import Final, final

from mypy_extensions import i64


@final
class Limits:
    def __init__(
        self,
        facts: i64 = 64,
        variants: i64 = 12,
        hazards: i64 = 256,
        stand_ins: i64 = 512,
        decisions: int = 16,
    ) -> None:
        # Above a few times this many facts at one point, those that others cover are dropped. The
        # same instructions are reported, but perhaps with another producer. Only this many waits
        # are then still asked about, and older ones are taken to be needed.
        self.facts: Final = facts
        # Above this many ways in which one producer may be pending, they are merged into the
        # worst of them. That can only add findings.
        self.variants: Final = variants
        # After this many hazards, each is taken to be cured where it is found, so that its
        # echoes are no longer listed. Nor are the hazards that follow from a missing token.
        self.hazards: Final = hazards
        # Once this many facts for each 2,048 instructions of the kernel have been passed on
        # from one subroutine to another, call sites are merged. That can only add findings.
        self.stand_ins: Final = stand_ins
        # A block is walked for at most this many sets of decisions that earlier `jmpi` have made.
        # Further ones are forgotten, which can only turn warnings into errors.
        self.decisions: Final = decisions


DEFAULT_LIMITS: Final = Limits()
