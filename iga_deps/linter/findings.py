"""What the checks find, before it is put into words."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import EMPTY, DepSet
from iga_deps.isa.swsb import ALL, MAX_DISTANCE, NO_PIPE

RULES: Final = {
    "read-after-write": "An instruction reads bytes that an earlier one may still be writing.",
    "write-after-write": "An instruction writes bytes that an earlier one may still be writing.",
    "write-after-read": "An instruction writes bytes that an earlier one may still be reading.",
    "missing-token": "An out-of-order instruction sets no token.",
    "illegal-annotation": "An annotation does not fit the field of its instruction.",
    "broken-macro": "An {Atomic} block breaks a condition that the hardware relies on.",
    "unwaited-fence": "A message can overtake a fence.",
    "pending-at-end": "The text ends without EOT while accesses are pending.",
    "missing-drain": "Something is pending where everything has to have finished.",
    "unwaited-slm-load": "An SLM load is pending at a barrier signal or an SLM fence.",
    "early-overwrite": "The end of a payload is overwritten after a .src that can come early.",
    "needless-wait": "A wait protects nothing.",
}
RULE_NAMES: Final = list(RULES)
READ_AFTER_WRITE: Final = 0
WRITE_AFTER_WRITE: Final = 1
WRITE_AFTER_READ: Final = 2
MISSING_TOKEN: Final = 3
ILLEGAL_ANNOTATION: Final = 4
BROKEN_MACRO: Final = 5
UNWAITED_FENCE: Final = 6
PENDING_AT_END: Final = 7
MISSING_DRAIN: Final = 8
UNWAITED_SLM_LOAD: Final = 9
EARLY_OVERWRITE: Final = 10
NEEDLESS_WAIT: Final = 11

# Which reading of the hardware a finding comes from.
ERROR_LEVEL: Final = 0
STRICT_LEVEL: Final = 1
FUSED_LEVEL: Final = 2  # strict, with the masked instructions of divergent code dropped (F1)

NOBODY: Final = -1
_MOST_NAMED: Final = 6


@final
@mypyc_attr(acyclic=True)
class Need:
    """The waits that would retire every producer of a finding, on every path."""

    def __init__(self) -> None:
        self.pipe: i64 = NO_PIPE
        self.distance: i64 = 0
        self.src: i64 = 0
        self.dst: i64 = 0
        self.firm = False  # on a (W) instruction
        self.latest: i64 = NOBODY  # the last producer in the text
        self.tokenless: i64 = NOBODY  # a producer that no wait can retire

    def add_distance(self, pipe: i64, distance: i64) -> None:
        if pipe != NO_PIPE:
            is_first = self.pipe == NO_PIPE
            self.distance = min(distance, MAX_DISTANCE if is_first else self.distance)
            self.pipe = pipe if is_first or self.pipe == pipe else ALL

    def add(self, other: "Need") -> None:
        self.add_distance(other.pipe, other.distance)
        self.dst |= other.dst
        self.src = (self.src | other.src) & ~self.dst
        self.firm = self.firm or other.firm
        self.latest = max(self.latest, other.latest)
        self.tokenless = max(self.tokenless, other.tokenless)


@final
@mypyc_attr(acyclic=True)
class Finding:
    """One rule at one instruction. The end of the text has the index after the last."""

    def __init__(self, rule: i64, level: i64, index: i64, reason: str = "") -> None:
        self.rule: Final = rule
        self.level: Final = level
        self.index: Final = index
        self.reason: Final = reason
        self.advice = ""
        self.producer: i64 = NOBODY
        self.producers = vec[i64]()  # a few of them; `producer` is the nearest
        self.shared: DepSet = EMPTY
        self.via: i64 = NOBODY  # a branch taken between producer and consumer
        self.root: i64 = NOBODY  # an earlier consumer whose cure would cure this too
        self.need: Final = Need()

    def name_producer(self, producer: i64) -> None:
        if len(self.producers) < _MOST_NAMED and producer not in self.producers:
            self.producers = append(self.producers, producer)

    def key(self) -> i64:
        return finding_key(self.index, self.rule)

    def is_error(self) -> bool:
        return self.level == ERROR_LEVEL and self.rule not in (UNWAITED_FENCE, PENDING_AT_END)

    def __repr__(self) -> str:
        return f"<Finding {RULE_NAMES[self.rule]} at {self.index}, producer {self.producer}>"


def finding_key(index: i64, rule: i64) -> i64:
    return index << 4 | rule
