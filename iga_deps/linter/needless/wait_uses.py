"""What each wait is good for.

To learn that, a fact is not dropped when a wait retires it. It is marked with that wait and
followed further, and the wait is needed if the fact then meets a hazard. A later wait takes the
fact over, unless that one is *idle*, with nothing of its own to retire. So of two waits that would
each do, only one is called needless, and all needless waits can go at once.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import DepSet
from iga_deps.deps.subject import NOBODY
from iga_deps.deps.wait_ids import wait_id
from iga_deps.linter.dataflow.facts import Fact

_NEAR: Final = 100  # instructions


@final
@mypyc_attr(acyclic=True)
class Use:
    """A wait keeps `producer` from `consumer`."""

    def __init__(self, reason: str, producer: i64, consumer: i64, shared: DepSet) -> None:
        self.reason: Final = reason
        self.producer: Final = producer
        self.consumer: Final = consumer
        self.shared: Final = shared


@final
@mypyc_attr(acyclic=True)
class WaitRecord:
    """What one wait does."""

    def __init__(self, wait: i64, other: "WaitRecord | None") -> None:
        self.wait: Final = wait
        self.other: Final = other  # of the same instruction
        self.is_needed = False
        self.is_settled = False  # an earlier walk found it needed
        self.uses: Final[list[Use]] = []  # one for each producer
        self.retires: i64 = NOBODY  # a producer
        self.covered_by: i64 = NOBODY  # the instruction whose wait makes it idle

    def keeps(self, producer: i64) -> bool:
        for use in self.uses:
            if use.producer == producer:
                return True
        return False


@final
class WaitUses:
    """With `looks_near`, retired facts go only a short way down the text, which is much cheaper.

    A wait without uses may then still be needed.
    """

    def __init__(self, instructions: int, looks_near: bool) -> None:
        self.looks_near: Final = looks_near
        self._records: Final[list[WaitRecord | None]] = [None] * instructions
        self.has_news = False

    def of(self, wait: i64) -> WaitRecord:
        record = first = self._records[wait >> 6]
        while record is not None and record.wait != wait:
            record = record.other
        if record is None:
            record = self._records[wait >> 6] = WaitRecord(wait, first)
        return record

    def settle(self) -> None:
        """A walk is over. The next need not ask about the waits that it found needed."""
        for record in self._records:
            while record is not None:
                record.is_settled = record.is_needed
                record = record.other

    def oldest_near(self, index: i64) -> i64:
        """What the waits up to this one retired is not followed as far as instruction `index`."""
        return max(wait_id(index - _NEAR, 0), NOBODY) if self.looks_near else NOBODY

    def retire(self, fact: Fact, wait: i64, is_idle: bool) -> Fact | None:
        """What becomes of a fact, pending or retired, that `wait` reaches."""
        if fact.retired_by == wait:
            return fact
        record = self.of(wait)
        if is_idle:
            record.covered_by = fact.retired_by >> 6
            return None if record.is_settled else fact
        if fact.retired_by == NOBODY:
            record.retires = fact.producer
        elif self.of(fact.retired_by).covered_by == NOBODY:
            self.of(fact.retired_by).covered_by = wait >> 6
        if record.is_settled:
            return None
        self.has_news = True
        retired = fact.copy()
        retired.retired_by = wait
        return retired

    def has_answered(self, fact: Fact) -> bool:
        """Whether a retired fact has nothing more to tell about its wait."""
        if fact.retired_by == NOBODY:
            return False
        record = self.of(fact.retired_by)
        return record.is_needed and (not record.uses or record.keeps(fact.producer))

    def give_up(self, retired: Fact) -> None:
        """Stop following a retired fact, and take its wait to be needed."""
        self.of(retired.retired_by).is_needed = True

    def note(self, reason: str, retired: Fact, consumer: i64, shared: DepSet) -> None:
        record = self.of(retired.retired_by)
        self.has_news = retired.has_shown_need = record.is_needed = True
        if not record.keeps(retired.producer):
            record.uses.append(Use(reason, retired.producer, consumer, shared))
