"""Which instructions read which pending results, so that one search can ask another (C3).

Where one fact stands in for others, two searches may name different producers. Such a producer
is given as `NOBODY`, which matches any.
"""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from iga_deps.deps.subject import NOBODY


@final
class ResultReads:
    def __init__(self, instructions: int) -> None:
        self._producers: Final = vec[vec[i64]]([vec[i64]()] * instructions)  # by consumer

    def add(self, producer: i64, consumer: i64) -> None:
        known = self._producers[consumer]
        if producer not in known:
            self._producers[consumer] = append(known, producer)

    def has(self, producer: i64, consumer: i64) -> bool:
        for known in self._producers[consumer]:
            if known == producer or known == NOBODY or producer == NOBODY:
                return True
        return False
