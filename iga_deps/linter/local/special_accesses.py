"""Finds the instructions that name a special register such as `cr0` or `tm0` (A3)."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.ops import MODE_ACCESS, SPECIAL, Op
from iga_deps.deps.subject import NOBODY, Subject
from iga_deps.isa.instruction import ATOMIC


@final
class SpecialAccess:
    """One such instruction, or the whole `{Atomic}` chain of in-order instructions that holds it.

    A *mode access* only reads or sets the float modes or the state, and waits for fewer tokens.
    """

    def __init__(self, first: i64, last: i64) -> None:
        self.first: Final = first
        self.last: Final = last
        self.is_mode_access = True


def find_special_accesses(subject: Subject) -> dict[int, SpecialAccess]:
    """Those of the strict level, each under the index of its first instruction."""
    ops = subject.ops(True)
    accesses: dict[int, SpecialAccess] = {}
    access = SpecialAccess(NOBODY, NOBODY)
    for index in subject.indices_of(SPECIAL, True):
        if index > access.last:
            access = _chain_around(ops, index)
            accesses[access.first] = access
        if not ops[index].kind & MODE_ACCESS:
            access.is_mode_access = False
    return accesses


def _chain_around(ops: list[Op], index: i64) -> SpecialAccess:
    first = last = index
    while _is_chained_to_next(ops, first - 1):
        first -= 1
    while _is_chained_to_next(ops, last):
        last += 1
    return SpecialAccess(first, last)


def _is_chained_to_next(ops: list[Op], index: i64) -> bool:
    if index < 0 or index + 1 == len(ops) or not ops[index].instruction.has(ATOMIC):
        return False
    return ops[index].pipe >= 0 and ops[index + 1].pipe >= 0
