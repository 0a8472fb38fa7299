"""Keeps the offsets that a container records, by padding with `sync.nop`."""

from iga_deps.isa.swsb import NO_SWSB, UNUSED, Swsb
from iga_deps.isa.syncs import sync_nop
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import Anchor
from iga_deps.kernel.steps import Step, code_bytes


def pad_to_anchors(kernel: Kernel, steps: list[Step], drain: Swsb) -> Anchor | None:
    """Gives the first anchor that there is no room to keep, if any. `drain` spells `A@1`."""
    offsets = kernel.offsets()
    start = 0  # the first step since the previous anchor, and its offset
    offset = 0
    for anchor in kernel.anchors:
        end = start
        while end < len(steps) and int(steps[end].index) < int(anchor.index) + (
            not anchor.is_entry
        ):
            end += 1
        stretch = steps[start:end]
        if not anchor.is_entry and (not stretch or stretch[-1].index != anchor.index):
            continue  # the comment was on a waiting sync
        own = 0 if anchor.is_entry else _size(stretch[-1]) - int(code_bytes(stretch[-1].before))
        spare = offsets[anchor.index] + own - offset - sum([_size(step) for step in stretch])
        spare = _compact(stretch, spare)
        if spare < 0 or (spare and not stretch):
            return anchor
        if spare:
            _pad(stretch, spare, drain)
        start, offset = end, offsets[anchor.index] + own
    return None


def _size(step: Step) -> int:
    return int(code_bytes(step.before)) + (8 if step.compacted else 16)


def _compact(stretch: list[Step], spare: int) -> int:
    for step in stretch:
        before = list(step.before)
        for position, inserted in enumerate(before):
            if spare < 0 and inserted.operation.function == "nop":
                before[position] = sync_nop(inserted.swsb, True)
                spare += 8
        step.before = tuple(before)
    return spare


def _pad(stretch: list[Step], size: int, drain: Swsb) -> None:
    """Before the last step that no {Atomic} precedes."""
    last = len(stretch) - 1
    while last > 0 and stretch[last - 1].atomic:
        last -= 1
    step = stretch[last]
    # Rules A3 and E3 look at the first inserted instruction, and A3 at the last one too.
    last_swsb = step.before[-1].swsb if step.before else step.swsb
    swsb = drain if last_swsb.with_token(UNUSED, 0) is drain else NO_SWSB
    padding = [sync_nop(swsb) for _ in range(size // 16)]
    if size % 16:
        padding.append(sync_nop(swsb, True))
    step.before = (*step.before, *padding)
