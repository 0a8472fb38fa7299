"""C3: reading a pending result is an error only if one channel can take a path between the two.

A thread runs both arms of an `if`, but no channel that loads in one arm reads in the other. So the
first time that the search along the thread's paths meets such a read, a second search runs along
the paths of a channel, and lists the reads that it meets.
"""

from collections.abc import Callable
from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.subject import NOBODY


@final
class ChannelReads:
    """`search` runs the second search, which has to report to this same object."""

    def __init__(self, search: Callable[["ChannelReads"], None]) -> None:
        self._search: Final = search
        self._producers: Final[dict[int, set[int]]] = {}  # of each consumer
        self._is_listed = False
        self._is_listing = False

    def confirms(self, producer: i64, consumer: i64) -> bool:
        """Where one fact stands for several producers, `producer` is `NOBODY` and matches any."""
        if self._is_listing:
            self._producers.setdefault(consumer, set()).add(producer)
            return True
        if not self._is_listed:
            self._is_listing = True
            self._search(self)
            self._is_listing, self._is_listed = False, True
        known = self._producers.get(consumer)
        return known is not None and (producer == NOBODY or producer in known or NOBODY in known)
