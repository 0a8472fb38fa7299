"""Pads with `sync.nop`: to keep recorded offsets, and to align what the hardware wants aligned."""

from typing import Final

from mypy_extensions import i64

from iga_deps.assigner.safety.fields import drain_swsb
from iga_deps.assigner.safety.program import JOINS
from iga_deps.deps.macro_rules import Member, leads_as_dummy
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import NO_SWSB, UNUSED
from iga_deps.isa.syncs import sync_nop
from iga_deps.kernel.edits import Edits
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import PROLOG, START_ALIGNMENT, Anchor, own
from iga_deps.kernel.steps import Step, code_bytes

_CACHE_LINE: Final = 64
_LAST_DUMMY_BYTE: Final = 32  # from there on, the member after a dummy dpas is in the same line


def pad_to_anchors(kernel: Kernel, steps: list[Step]) -> Anchor | None:
    """Keep every recorded offset. Gives the first that there is no room to keep, if any."""
    offsets = kernel.offset_vector()
    start: i64 = 0  # the first step since the previous anchor, and its offset
    offset: i64 = 0
    for anchor in kernel.anchors:
        end = _end_of_stretch(steps, start, anchor)
        stretch = steps[start:end]
        wanted: i64 = offsets[anchor.index]
        if not anchor.is_entry:
            if not stretch or stretch[-1].index != anchor.index:
                continue  # it was on a waiting sync
            wanted += stretch[-1].code_bytes()
        if not _fit(stretch, offset, wanted):
            return anchor
        start, offset = end, wanted
    _align_dummies(steps[start:], offset)
    return None


def align(kernel: Kernel, steps: list[Step]) -> None:
    """For code whose offsets are free: align each dummy `dpas`, and where threads start."""
    start: i64 = 0
    offset: i64 = 0
    for anchor in kernel.anchors if kernel.movable else []:
        end = _end_of_stretch(steps, start, anchor)
        if anchor.name == PROLOG and start < end:
            stretch = steps[start:end]
            _align_dummies(stretch, offset)
            offset += _size(stretch)
            _pad(stretch, len(stretch) - 1, -offset % START_ALIGNMENT)
            start, offset = end, offset + -offset % START_ALIGNMENT
    _align_dummies(steps[start:] if start else steps, offset)


def aligned(edits: Edits) -> Edits:
    steps = [step.copy() for step in edits.steps]
    align(edits.kernel, steps)
    return Edits(edits.kernel, steps, edits.after)


def _end_of_stretch(steps: list[Step], start: i64, anchor: Anchor) -> i64:
    """What is inserted before an entry comes after the entry's offset, and any other before."""
    while start < len(steps) and own(steps[start].index) <= anchor.point():
        start += 1
    return start


def _size(steps: list[Step]) -> i64:
    size: i64 = 0
    for step in steps:
        size += code_bytes(step.before) + step.code_bytes()
    return size


def _fit(stretch: list[Step], start: i64, end: i64) -> bool:
    """Make the steps fill the bytes from `start` to `end`."""
    _compact(stretch, start + _size(stretch) - end)
    _align_dummies(stretch, start)
    spare = end - start - _size(stretch)
    if spare <= 0 or not stretch:
        return spare == 0
    _pad(stretch, len(stretch) - 1, spare)
    _align_dummies(stretch, start)
    return start + _size(stretch) == end


def _compact(stretch: list[Step], excess: i64) -> None:
    for step in stretch if excess > 0 else []:
        before = list(step.before)
        for position, inserted in enumerate(before):
            if excess > 0 and inserted.operation.function == "nop":
                before[position] = sync_nop(inserted.swsb, True)
                excess -= 8
        step.before = tuple(before)


def _align_dummies(steps: list[Step], offset: i64) -> None:
    """M4: a miss of the instruction cache must not part a dummy from a member that reads it."""
    if not steps or not steps[0].target.dummy_dpas:
        return
    for position in range(len(steps) - 1):
        step = steps[position]
        offset += code_bytes(step.before)
        if offset % _CACHE_LINE > _LAST_DUMMY_BYTE and _is_read_dummy(step, steps[position + 1]):
            size = (-offset % _CACHE_LINE + 15) // 16 * 16
            _pad(steps, position, size)
            offset += size
        offset += step.code_bytes()


def _is_read_dummy(step: Step, following: Step) -> bool:
    first, second, target = step.instruction, following.instruction, step.target
    if first.operation.form is not Form.DPAS or second.operation.form is not Form.DPAS:
        return False
    is_read = Member(first, target).dst & Member(second, target).reads != 0
    return is_read and leads_as_dummy(first, second, target)


def _pad(steps: list[Step], position: i64, size: i64) -> None:
    """Before the step at `position`, or before the head of its `{Atomic}` chain."""
    while position > 0 and (steps[position - 1].atomic or _is_join(steps[position])):
        position -= 1
    step = steps[position]
    # Rules A3 and E3 look at the first inserted instruction, and A3 at the last one too.
    drain = drain_swsb(step.target)
    last_swsb = step.before[-1].swsb if step.before else step.swsb
    swsb = drain if last_swsb.with_token(UNUSED, 0) is drain else NO_SWSB
    padding = [sync_nop(swsb) for _ in range(size // 16)]
    if size % 16:
        padding.append(sync_nop(swsb, True))
    step.before = (*step.before, *padding)
    if _is_join(step):
        step.before_label = len(step.before)


def _is_join(step: Step) -> bool:
    return step.instruction.operation.opcode in JOINS
