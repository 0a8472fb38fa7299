"""The names of footprints, of which most repeat within a kernel."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.depset import EMPTY, DepSet
from iga_deps.deps.register_names import describe

_SLOTS: Final = 1 << 12


@final
class Names:
    """A cache with one slot for each hash. A dictionary would compare its keys far more slowly."""

    def __init__(self, grf_bytes: i64) -> None:
        self.grf_bytes: Final = grf_bytes
        self.sets: Final = [EMPTY] * _SLOTS
        self.names: Final = [""] * _SLOTS

    def of(self, positions: DepSet) -> str:
        slot = positions.__hash__() & (_SLOTS - 1)
        if not self.sets[slot].equals(positions):
            self.sets[slot], self.names[slot] = positions, describe(positions, self.grf_bytes)
        return self.names[slot]
