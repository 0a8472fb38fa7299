"""What is known about each written wait: what it retires, and which hazards it prevents."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import DepSet
from iga_deps.deps.instructions.wait_ids import index_of_wait
from iga_deps.deps.subject import NOBODY


@final
@mypyc_attr(acyclic=True)
class Use:
    """Without the wait, `consumer` would have a hazard with `producer` on the bytes `shared`."""

    def __init__(self, reason: str, producer: i64, consumer: i64, shared: DepSet) -> None:
        self.reason: Final = reason
        self.producer: Final = producer
        self.consumer: Final = consumer
        self.shared: Final = shared


@final
@mypyc_attr(acyclic=True)
class WaitRecord:
    def __init__(self, wait: i64, following: "WaitRecord | None") -> None:
        self.wait: Final = wait
        self.following: Final = following  # another wait of the same instruction
        self.is_needed = False
        self.is_settled = False  # the search of an earlier level found it needed
        self.is_given_up = False  # it counts as needed, and `uses` may lack some producers
        self.uses: Final[dict[int, Use]] = {}  # by their producers
        self.retires: i64 = NOBODY  # one of the producers that it retires
        self.covered_by: i64 = NOBODY  # an instruction whose wait retires the same

    def keeps(self, producer: i64) -> bool:
        """Whether it is known to keep `producer` from a hazard."""
        return producer in self.uses


@final
class WaitUses:
    def __init__(self, instructions: int) -> None:
        self._records: Final[list[WaitRecord | None]] = [None] * instructions

    def of(self, wait: i64) -> WaitRecord:
        index = index_of_wait(wait)
        record = first = self._records[index]
        while record is not None and record.wait != wait:
            record = record.following
        if record is None:
            record = self._records[index] = WaitRecord(wait, first)
        return record

    def settle(self) -> None:
        """One level's search is over. The next need not trace the waits that it found needed."""
        for record in self._records:
            while record is not None:
                record.is_settled = record.is_needed
                record = record.following
