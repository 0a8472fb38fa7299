"""What the checks find, before it is put into words."""

from typing import Any, Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import EMPTY, DepSet, depset_of
from iga_deps.deps.subject import NOBODY
from iga_deps.isa.swsb import ALL, MAX_DISTANCE, NO_PIPE
from iga_deps.linter.rules import ERROR, RULES, WARNING, Rule

# Which reading of the hardware a finding comes from.
ERROR_LEVEL: Final = 0
STRICT_LEVEL: Final = 1
FUSED_LEVEL: Final = 2  # strict, with the masked instructions of divergent code dropped (F1)

# What cures a finding.
ADD_WAITS: Final = 0  # the waits of its `need`
SET_TOKEN: Final = 1
RESPELL: Final = 2  # write the same annotation in a legal form
END_BLOCK: Final = 3  # take {Atomic} off its `producer`
NO_SMALL_CURE: Final = 4  # its `advice` says what to do

_MOST_NAMED: Final = 6  # how many producers a message lists


@final
@mypyc_attr(acyclic=True)
class Need:
    """The waits that would retire every producer of a finding, on every path."""

    def __init__(self) -> None:
        self.pipe: i64 = NO_PIPE
        self.distance: i64 = 0
        self.src: i64 = 0  # a set of tokens, as is `dst`
        self.dst: i64 = 0
        # The higher the level, the fewer instructions can be trusted to carry these waits.
        self.level: i64 = ERROR_LEVEL
        self.latest: i64 = NOBODY  # the last producer in the text
        self.tokenless: i64 = NOBODY  # a producer that sets no token to wait for

    def add_distance(self, pipe: i64, distance: i64) -> None:
        """An annotation holds one distance, so two pipes become `A` with the shorter one."""
        if pipe != NO_PIPE:
            is_first = self.pipe == NO_PIPE
            self.distance = min(distance, MAX_DISTANCE if is_first else self.distance)
            self.pipe = pipe if is_first or self.pipe == pipe else ALL

    def add_tokens(self, src: i64, dst: i64) -> None:
        self.dst |= dst
        self.src = (self.src | src) & ~self.dst

    def add(self, other: "Need") -> None:
        self.add_distance(other.pipe, other.distance)
        self.add_tokens(other.src, other.dst)
        self.level = max(self.level, other.level)
        self.latest = max(self.latest, other.latest)
        self.tokenless = max(self.tokenless, other.tokenless)


@final
@mypyc_attr(acyclic=True)
class Finding:
    """One rule at one instruction. The end of the text has the index after the last."""

    def __init__(self, rule: Rule, level: i64, index: i64, message: str = "") -> None:
        self.rule: Final = rule
        self.level: Final = level
        self.index: Final = index
        self.message = message  # empty for the usual message of the rule
        self.cure: i64 = ADD_WAITS
        self.advice = ""
        self.producer: i64 = NOBODY  # the nearest one
        self.producers: tuple[int, ...] = ()  # a few of them, where the message lists them
        self.shared: DepSet = EMPTY  # the bytes of the hazard
        self.via: i64 = NOBODY  # a branch taken between producer and consumer
        self.echo_of: i64 = NOBODY  # an earlier consumer whose cure would cure this too
        self.need: Final = Need()

    def name_producer(self, producer: int) -> None:
        if len(self.producers) < _MOST_NAMED and producer not in self.producers:
            self.producers = (*self.producers, producer)

    def advise(self, advice: str) -> None:
        self.cure, self.advice = NO_SMALL_CURE, advice

    def is_error(self) -> bool:
        return self.level == ERROR_LEVEL and self.rule.severity == ERROR

    def severity(self) -> str:
        severity = self.rule.severity
        return WARNING if severity == ERROR and self.level != ERROR_LEVEL else severity

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        identity = (self.rule.name, self.level, self.index, self.message)
        own = {name: getattr(self, name) for name in _FINDING_FIELDS}
        need = {name: getattr(self.need, name) for name in _NEED_FIELDS}
        return _restored, (identity, self.shared.ranges(), own, need)

    def __repr__(self) -> str:
        return f"<Finding {self.rule.name} at {self.index}, producer {self.producer}>"


_FINDING_FIELDS: Final = ["cure", "advice", "producer", "producers", "via", "echo_of"]
_NEED_FIELDS: Final = ["pipe", "distance", "src", "dst", "level", "latest", "tokenless"]


def _restored(
    identity: Any, shared: list[range], own: dict[str, object], need: dict[str, int]
) -> Finding:
    finding = Finding(RULES[identity[0]], identity[1], identity[2], identity[3])
    finding.shared = depset_of(shared)
    for name, value in own.items():
        setattr(finding, name, value)
    for name, number in need.items():
        setattr(finding.need, name, number)
    return finding


@final
class Findings:
    """Holds at most one finding for each rule at each instruction."""

    def __init__(self, instructions: int) -> None:
        self._by_index: Final[list[list[Finding] | None]] = [None] * (instructions + 1)
        self.is_empty = True

    def get(self, rule: Rule, index: i64) -> Finding | None:
        here = self._by_index[index]
        if here is not None:
            for finding in here:
                if finding.rule is rule:
                    return finding
        return None

    def add(self, finding: Finding) -> None:
        """An earlier finding stays. If it is only a warning, it gets the need of this one too."""
        self.is_empty = False
        here = self._by_index[finding.index]
        known = self.get(finding.rule, finding.index)
        if here is None:
            self._by_index[finding.index] = [finding]
        elif known is None:
            position: i64 = 0
            while position < len(here) and here[position].rule.number < finding.rule.number:
                position += 1
            here.insert(position, finding)
        elif not known.is_error():
            known.need.add(finding.need)

    def in_text_order(self) -> list[Finding]:
        return [finding for here in self._by_index if here is not None for finding in here]
