"""Hands out registers as buffers, and refuses overlaps."""

from collections.abc import Sequence
from typing import Final, final

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.arguments import integer
from iga_deps.frontend.buffers import MOST_GRFS, RegBuffer


@final
class RegAllocator:
    """First fit over a file of `grfs` registers. `buffers` lists every claim so far."""

    def __init__(self, grfs: int, grf_bytes: int) -> None:
        self.grfs: Final[int] = integer(grfs, "the number of GRFs", 1, MOST_GRFS)
        self.grf_bytes: Final = grf_bytes
        self.buffers: Final[list[RegBuffer]] = []
        self.now = 0  # a builder's clock, for the leases
        self._owners: Final[dict[int, RegBuffer]] = {}

    @property
    def free(self) -> int:
        return self.grfs - len(self._owners)

    def claim(
        self,
        label: str,
        count: int,
        type: str = "ud",
        *,
        block: int | None = None,
        align: int = 1,
        at: int | Sequence[int] | None = None,
        permutation: Sequence[int] | None = None,
    ) -> RegBuffer:
        """`count` registers, in one piece or in blocks of `block`.

        `at` fixes the first register, or that of each block. Each is a multiple of `align`.
        """
        total: int = integer(count, "a count of registers", 1, MOST_GRFS)
        step: int = integer(align, "an alignment", 1, MOST_GRFS)
        size: int = total // max(len(at), 1) if isinstance(at, Sequence) else total
        if block is not None:
            size = integer(block, "the size of a block", 1)
        if size == 0 or total % size or (isinstance(at, Sequence) and len(at) * size != total):
            raise IgaDepsError(f"buffer `{label}`: {total} registers do not divide into its blocks")
        if at is None:
            starts = self._find(label, total // size, size, step)
        else:
            starts = list(at if isinstance(at, Sequence) else range(at, at + total, size))
        buffer = RegBuffer(label, starts, size, self.grf_bytes, type, permutation)
        if any([start % step for start in buffer.starts]):
            raise IgaDepsError(f"buffer `{label}`: a block does not start at a multiple of {step}")
        return self.adopt(buffer)

    def adopt(self, buffer: RegBuffer) -> RegBuffer:
        """Claim the registers of a buffer that was laid out elsewhere."""
        name = f"buffer `{buffer.label}`"
        if buffer.lease.claimed:
            raise IgaDepsError(f"{name} has been claimed before; make a new one")
        if buffer.grf_bytes != self.grf_bytes:
            raise IgaDepsError(f"{name} has GRFs of {buffer.grf_bytes} bytes, not {self.grf_bytes}")
        for grf in buffer.grfs:
            if grf >= self.grfs:
                raise IgaDepsError(f"{name} runs past the last register, r{self.grfs - 1}")
            if grf in self._owners:
                raise IgaDepsError(f"{name} overlaps `{self._owners[grf].label}` in r{grf}")
        for grf in buffer.grfs:
            self._owners[grf] = buffer
        buffer.lease.claimed = True
        buffer.lease.start = self.now
        self.buffers.append(buffer)
        return buffer

    def release(self, buffer: RegBuffer) -> None:
        """Free a buffer, given as any view of it. It hands out no operands afterwards."""
        owner = self._owners.get(buffer.grfs[0])
        if owner is None or owner.lease is not buffer.lease:
            raise IgaDepsError(f"buffer `{buffer.label}` is not claimed here; was it released?")
        for grf in buffer.grfs:
            del self._owners[grf]
        buffer.lease.end = self.now

    def _find(self, label: str, blocks: int, size: int, align: int) -> list[int]:
        starts: list[int] = []
        start = 0
        for grf in range(self.grfs):
            if grf >= start and (grf in self._owners or grf + 1 == start + size):
                if grf not in self._owners:
                    starts.append(start)
                if len(starts) == blocks:
                    return starts
                start = (grf + align) // align * align
        wanted = f"{size} adjacent registers" if blocks == 1 else f"{blocks} blocks of {size}"
        raise IgaDepsError(
            f"buffer `{label}`: no room for {wanted}; {self.free} of {self.grfs} GRFs are free"
        )
