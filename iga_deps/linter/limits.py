"""The bounds that keep time and memory in proportion. None of them can hide a mistake."""

from typing import Final, final

from mypy_extensions import i64

INSTRUCTIONS_PER_ALLOWANCE: Final = 2048  # see `Limits.stand_ins`


@final
class Limits:
    def __init__(
        self,
        facts: i64 = 64,
        variants: i64 = 12,
        hazards: i64 = 256,
        stand_ins: i64 = 512,
        decisions: int = 16,
        visits: i64 = 6,
    ) -> None:
        # A state with a few times this many facts is thinned (see `dataflow/join.py`). The search
        # for needless waits then follows only this many waits, and takes older ones to be needed.
        self.facts: Final = facts
        # A producer with this many variants at one block is weakened, which can add findings.
        self.variants: Final = variants
        # So is every fact that comes to a large state after its block has been walked this often.
        self.visits: Final = visits
        # After this many hazards, each is taken to be cured where it is found. Its echoes are then
        # no longer listed, and neither are the hazards that follow from a missing token.
        self.hazards: Final = hazards
        # This many facts may pass from one subroutine to another, for each allowance of
        # instructions in the kernel. After that, call sites are merged, which can add findings.
        self.stand_ins: Final = stand_ins
        # A block is walked for this many sets of decisions that earlier `jmpi` have made. Further
        # ones are forgotten, which can turn warnings into errors.
        self.decisions: Final = decisions


DEFAULT_LIMITS: Final = Limits()
