"""What `assign` tells its user about a result: what made it slow, and what it has dropped."""

from typing import Final, final

from iga_deps.deps.unknowns import Unknown
from iga_deps.errors import counted
from iga_deps.isa.pickling import Recipe
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.steps import Step

_MOST_UNKNOWNS: Final = 5  # that get a note of their own


@final
class Remarks:
    """What the notes on one assignment of `kernel` are made from, if anyone asks for them."""

    def __init__(
        self,
        kernel: Kernel,
        dropped_orders: list[int],
        unknowns: list[Unknown],
        steps_if_moved: list[Step] | None = None,
    ) -> None:
        self.kernel: Final = kernel
        # For each order that `fresh` drops, the place that no longer waits.
        self.dropped_orders = dropped_orders
        self.unknowns: Final = unknowns
        # The steps if recorded offsets could move, where those may be notably faster.
        self.steps_if_moved = steps_if_moved

    def __reduce__(self) -> Recipe:
        return Remarks, (self.kernel, self.dropped_orders, self.unknowns, self.steps_if_moved)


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
