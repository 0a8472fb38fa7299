"""Hands out registers as buffers, and refuses overlaps."""

from collections.abc import Sequence
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.errors import IgaDepsError, OperandError
from iga_deps.frontend.arguments import integer
from iga_deps.frontend.buffers import MOST_GRFS, RegBuffer
from iga_deps.frontend.literals import TypeName
from iga_deps.isa.operands import OMITTED, File, Register

_UNAVAILABLE: Final = 1 << 60  # as a time of release, it is later than any real one


@final
class RegAllocator:
    """Hands out the registers of a file of `grfs`. `buffers` lists every claim so far.

    A claim gets the registers that were released longest ago. Their last readers have most
    likely finished by then, so the new owner neither waits for them nor is tied behind them
    when the code is scheduled.
    """

    def __init__(self, grfs: int, grf_bytes: int) -> None:
        self.grfs: Final[int] = integer(grfs, "the number of GRFs", 1, MOST_GRFS)
        self.grf_bytes: Final[i64] = grf_bytes
        self.buffers: Final[list[RegBuffer]] = []
        self.now = 0  # a builder's clock, for the leases
        self._owners: Final[dict[int, RegBuffer]] = {}
        self._reserved: Final[set[int]] = set()
        self._releases: i64 = 0
        # For each register, the number of the release that freed it; 0 if it was never claimed.
        self._released_at: Final = vec[i64]([0] * self.grfs)

    @property
    def free(self) -> int:
        """How many registers a claim can still get."""
        return len([time for time in self._released_at if time != _UNAVAILABLE])

    def claim(
        self,
        label: str,
        count: int,
        type: TypeName = "ud",
        *,
        block: int | None = None,
        align: int = 1,
        at: int | Sequence[int] | None = None,
        lowest: bool = False,
        permutation: Sequence[int] | None = None,
    ) -> RegBuffer:
        """A buffer of `count` registers, in one piece or in blocks of `block`.

        Each block starts at a multiple of `align`. `at` fixes the first register, or that of
        each block. `lowest` takes the lowest room that fits, which keeps the large rooms whole.
        """
        total: int = integer(count, "a count of registers", 1, MOST_GRFS)
        step: int = integer(align, "an alignment", 1, MOST_GRFS)
        size: int = total // max(len(at), 1) if isinstance(at, Sequence) else total
        if block is not None:
            size = integer(block, "the size of a block", 1)
        if size == 0 or total % size or (isinstance(at, Sequence) and len(at) * size != total):
            raise IgaDepsError(f"buffer `{label}`: {total} registers do not divide into its blocks")
        if at is None:
            starts = self._find(label, total // size, size, step, lowest)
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
            self._released_at[grf] = _UNAVAILABLE
        buffer.lease.claimed = True
        buffer.lease.start = self.now
        self.buffers.append(buffer)
        return buffer

    def release(self, buffer: RegBuffer) -> None:
        """Free a buffer, given as any view of it. It hands out no operands afterwards."""
        owner = self._owners.get(buffer.grfs[0])
        if owner is None or owner.lease is not buffer.lease:
            raise IgaDepsError(f"buffer `{buffer.label}` is not claimed here; was it released?")
        self._releases += 1
        for grf in buffer.grfs:
            del self._owners[grf]
            if grf not in self._reserved:
                self._released_at[grf] = self._releases
        buffer.lease.end = self.now

    def reserve(self, grf: int) -> None:
        """Keep a register from every claim that does not ask for it with `at`."""
        self._released_at[integer(grf, "a register number", 0, self.grfs - 1)] = _UNAVAILABLE
        self._reserved.add(grf)

    def note_use(self, register: Register, end: i64) -> None:
        """Take note of an operand that reaches up to the GRF `end`, and refuse an overrun.

        A free register that the author names by its number holds something of theirs, so it is
        reserved from then on.
        """
        if register.file is not File.GRF:
            return
        if register.limit == OMITTED:
            for grf in range(register.number, end):
                if self._released_at[grf] != _UNAVAILABLE:
                    self.reserve(grf)
        elif end > register.limit:
            raise self._overrun(register, end)

    def _overrun(self, register: Register, end: i64) -> IgaDepsError:
        owner = self._owners.get(register.number)
        buffer = "its buffer" if owner is None else f"the buffer `{owner.label}`"
        return OperandError(
            f"`{register}` reaches r{end - 1} here, but {buffer} ends or has a gap after"
            f" r{register.limit - 1}; a GRF has {self.grf_bytes} bytes on this platform",
            register,
        )

    def _find(self, label: str, blocks: int, size: i64, align: i64, lowest: bool) -> list[int]:
        released_at = vec[i64](self._released_at)
        starts: list[int] = []
        while len(starts) < blocks:
            start = _best_room(released_at, size, align, lowest)
            if start < 0:
                # Blocks that are packed from the bottom may fit where the oldest rooms did not.
                if starts and not lowest:
                    return self._find(label, blocks, size, align, True)
                raise self._no_room(label, blocks, size)
            for grf in range(start, start + size):
                released_at[grf] = _UNAVAILABLE
            starts.append(start)
        return starts

    def _no_room(self, label: str, blocks: int, size: int) -> IgaDepsError:
        wanted = f"{size} adjacent registers" if blocks == 1 else f"{blocks} blocks of {size}"
        message = (
            f"buffer `{label}`: no room for {wanted}; {self.free} of {self.grfs} GRFs are free"
        )
        if self.free >= blocks * size:
            message += ", but scattered: claim large buffers first, or others with `lowest=True`"
        return IgaDepsError(message)


def _best_room(released_at: vec[i64], size: i64, align: i64, lowest: bool) -> i64:
    """The start of the free room whose last release is the earliest, or -1 if there is none."""
    best: i64 = -1
    best_time: i64 = _UNAVAILABLE
    start: i64 = 0
    while start + size <= len(released_at):
        time: i64 = 0
        grf = start
        while grf < start + size and released_at[grf] < best_time:
            time = max(time, released_at[grf])
            grf += 1
        if grf < start + size:  # No room that includes this register can be better.
            start = (grf + align) // align * align
        elif lowest or time == 0:
            return start
        else:
            best, best_time = start, time
    return best
