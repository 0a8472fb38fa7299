"""What `assign` tells its user about a result: what made it slow, and what it has dropped."""

from typing import Final, NamedTuple

from iga_deps.deps.unknowns import Unknown
from iga_deps.errors import counted
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.steps import Step

_MOST_UNKNOWNS: Final = 5  # that get a note of their own


class Remarks(NamedTuple):
    """What the notes on one assignment of `kernel` are made from, if anyone asks for them."""

    kernel: Kernel
    # The steps if recorded offsets could move, where those may be notably faster.
    steps_if_moved: list[Step] | None
    dropped_orders: list[int]  # for each order that `fresh` drops, the place that no longer waits
    unknowns: list[Unknown]


def offset_note(kernel: Kernel, loss: float) -> str:
    """`loss` is the share of modelled cycles that keeping the recorded offsets adds."""
    return (
        f"keeping the offset of `{kernel.anchors[-1].name}` costs {loss:.0%} more modelled"
        " cycles; assign the program's binary instead, or pass --move and update that offset"
    )


def order_notes(remarks: Remarks) -> list[str]:
    kernel, points = remarks.kernel, remarks.dropped_orders
    if not points:
        return []
    first = kernel.place(points[0]) if points[0] < len(kernel) else "the end of the text"
    return [
        f"--fresh dropped {counted(len(points), 'written order')}, where the input waits for a send"
        f" to finish though no register needs it; the first is before {first}."
        " To keep orders and only let offsets move, pass --move instead"
    ]


def unknown_notes(remarks: Remarks) -> list[str]:
    """Names the first few operands that were taken for all that they could be."""
    kernel, unknowns = remarks.kernel, remarks.unknowns
    notes = [
        f"{kernel.place(each.index)}: {each.cause}, so the waits cover every register that it"
        f" could {'write' if each.is_written else 'read'}; if you know which, add `{each.note}`"
        + (" to the text that `extract` gives" if kernel.is_binary else "")
        for each in unknowns[:_MOST_UNKNOWNS]
    ]
    rest = unknowns[_MOST_UNKNOWNS:]
    if rest:
        more = counted(len(rest), "more address or length is", "more addresses or lengths are")
        notes.append(f"{more} not known, from {kernel.place(rest[0].index)} on")
    return notes
