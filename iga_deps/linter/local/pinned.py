"""Finds the code whose offsets matter, so that no advice inserts or deletes a line above it."""

from iga_deps.deps.ops import DUMMY_DPAS
from iga_deps.deps.subject import NOBODY, Subject


def aligned_dummies(subject: Subject) -> list[int]:
    """The dummy `dpas` that have to share a cache line with the member after them (M4).

    Those are the ones that overwrite what that member reads.
    """
    ops = subject.ops(False)
    return [
        index
        for index in subject.indices_of(DUMMY_DPAS, False)
        if ops[subject.after_syncs(index + 1)].reads.overlaps(ops[index].writes)
    ]


def last_pinned(subject: Subject) -> int:
    """The last instruction that goes wrong if code above it grows or shrinks, or `NOBODY`."""
    kernel = subject.kernel
    anchors = [] if kernel.movable else [int(anchor.index) for anchor in kernel.anchors]
    return max([NOBODY, *anchors, *aligned_dummies(subject)])
