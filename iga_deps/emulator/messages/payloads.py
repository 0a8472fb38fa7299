"""The registers of a message, as one run of bytes."""

from iga_deps.emulator.faults import Unsupported
from iga_deps.emulator.registers import GRFS, Elements, elements_at, span
from iga_deps.hardware.target import Target


class Payload:
    """Some whole GRFs, which need not be consecutive. `role` names them in messages."""

    def __init__(self, grfs: list[int], target: Target, role: str) -> None:
        if grfs and max(grfs) >= target.grfs:
            raise Unsupported(f"its {role} runs past r{target.grfs - 1}, the last register")
        self.grfs = grfs
        self.grf_bytes: int = target.grf_bytes
        self.size = len(grfs) * self.grf_bytes
        self._target = target
        self._role = role
        self.touched = 0
        for grf in grfs:
            self.touched |= span(GRFS + grf * self.grf_bytes, self.grf_bytes)

    def then(self, other: "Payload") -> "Payload":
        return Payload(self.grfs + other.grfs, self._target, self._role)

    def after(self, size: int) -> "Payload":
        """What is left behind the GRFs that hold the first `size` bytes."""
        return Payload(self.grfs[-(-size // self.grf_bytes) :], self._target, self._role)

    def at(self, offsets: list[int], size: int) -> Elements:
        end = offsets[-1] + size if offsets else 1
        if end > self.size:
            needed = -(-end // self.grf_bytes)
            raise Unsupported(
                f"the message needs {needed} GRFs of {self._role}, and has {len(self.grfs)}"
            )
        starts, unit = [GRFS + grf * self.grf_bytes for grf in self.grfs], self.grf_bytes
        return elements_at(tuple([starts[at // unit] + at % unit for at in offsets]), size)

    def run(self, count: int, size: int, start: int = 0) -> Elements:
        """`count` elements without gaps."""
        return self.at(list(range(start, start + count * size, size)), size)

    def rows(self, rows: int, count: int, size: int, lanes: int) -> Elements:
        """Rows of `count` elements. Each has room for `lanes`, and starts on a GRF of its own."""
        step = -(-lanes * size // self.grf_bytes) * self.grf_bytes
        return self.at([row * step + at * size for row in range(rows) for at in range(count)], size)
