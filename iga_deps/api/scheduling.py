"""`schedule`."""

from collections.abc import Iterable
from typing import Any, Unpack

from iga_deps.api.assigning import Assignment, assign, assign_reordered
from iga_deps.api.options import TargetOptions, retargeted
from iga_deps.errors import IgaDepsError
from iga_deps.kernel.edits import reordering
from iga_deps.kernel.kernel import Kernel
from iga_deps.scheduler.phases import find_order

# The scheduler times an order before it has annotations, and those can cost a few per cent more or
# less than they did. So a gain below this share of the cycles is confirmed by assigning both.
_SURE_GAIN = 0.05


def schedule(
    kernel: Kernel,
    *,
    keep: bool = False,
    fresh: bool = False,
    move: bool = False,
    reserve_tokens: Iterable[int] = (),
    fragment: bool = False,
    serialize: bool = False,
    macros: str = "auto",
    forward: bool = False,
    **options: Unpack[TargetOptions],
) -> Assignment:
    """`assign`, after reordering each basic block so that it stalls less.

    The steps of the result are in the new order, and each has the index and the tag that its
    instruction has in `kernel`. A kernel that would not get faster keeps its order.
    """
    kernel = retargeted(kernel, options)
    choices: dict[str, Any] = {
        "keep": keep,
        "fresh": fresh,
        "move": move,
        "reserve_tokens": tuple(reserve_tokens),
        "fragment": fragment,
        "serialize": serialize,
        "macros": macros,
        "forward": forward,
    }
    order = find_order(kernel, keep, fresh, move, macros, forward)
    if not order.gain:
        return assign(kernel, **choices)
    moves = reordering(kernel, order.indices)
    try:
        scheduled = assign_reordered(moves, **choices)
    except IgaDepsError:
        # The new order's waits may not fit before a recorded offset. Any other fault comes again.
        return assign(kernel, **choices)
    if order.gain >= _SURE_GAIN and not (order.is_rough or serialize):
        return scheduled
    unscheduled = assign(kernel, **choices)
    return scheduled if _cycles(scheduled) < _cycles(unscheduled) else unscheduled


def _cycles(result: Assignment) -> int:
    from iga_deps.deps.subject import Subject
    from iga_deps.reports.timing import Model

    edits = result.edits
    return Model(Subject(edits.applied(edits.instructions()))).cycles()
