"""Standard input, read so that work is done only while no message is waiting."""

import os
import select
from collections.abc import Callable


class Inbox:
    """pygls's own reader passes each line through a thread, which takes as long as an analysis.

    `work` does what is due, and gives the seconds until more will be, or None if nothing will.
    """

    def __init__(self, work: Callable[[], float | None]) -> None:
        self._work = work
        self._buffer = bytearray()

    def readline(self) -> bytes:
        while b"\n" not in self._buffer and self._receive():
            pass
        return self.read(self._buffer.find(b"\n") + 1)

    def read(self, n: int) -> bytes:
        while len(self._buffer) < n and self._receive():
            pass
        taken = bytes(self._buffer[:n])
        del self._buffer[:n]
        return taken

    def _receive(self) -> bool:
        """False at the end of the input."""
        seconds: float | None = 0
        while not select.select([0], [], [], seconds)[0]:
            seconds = self._work()
        received = os.read(0, 1 << 16)
        self._buffer += received
        return bool(received)
