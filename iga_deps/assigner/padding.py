"""Pads with `sync.nop`: to keep recorded offsets, and to align what the hardware wants aligned.

A *stretch* is the steps between two anchors. The functions here change the steps in place.
"""

from typing import Final

from mypy_extensions import i64

from iga_deps.assigner.safety.fields import drain_swsb
from iga_deps.assigner.safety.program import JOINS
from iga_deps.deps.dpas.macro_rules import Member, leads_as_dummy
from iga_deps.isa.opcodes import Form
from iga_deps.isa.swsb import NO_SWSB, UNUSED
from iga_deps.isa.syncs import sync_nop
from iga_deps.kernel.edits import Edits
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import PROLOG, START_ALIGNMENT, Anchor, own
from iga_deps.kernel.steps import Step, code_bytes

_FULL_BYTES: Final = 16  # of an instruction
_COMPACTED_BYTES: Final = 8
_CACHE_LINE: Final = 64
# A dummy dpas that starts later in a cache line may have the member that it leads in the next.
_LATEST_DUMMY_START: Final = 32


def pad_to_anchors(kernel: Kernel, steps: list[Step]) -> Anchor | None:
    """Keep every recorded offset. Gives the first that there is no room to keep, if any."""
    offsets = kernel.offset_vector()
    start: i64 = 0  # the first step of the stretch
    offset: i64 = 0  # and where it begins
    for anchor in kernel.anchors:
        end = _end_of_stretch(steps, start, anchor)
        stretch = steps[start:end]
        wanted: i64 = offsets[anchor.index]
        if not anchor.is_entry:
            if not stretch or stretch[-1].index != anchor.index:
                continue  # the anchor was on a waiting sync, and has gone with it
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
            padding = _bytes_to_multiple(offset, START_ALIGNMENT)
            _pad(stretch, len(stretch) - 1, padding)
            start, offset = end, offset + padding
    _align_dummies(steps[start:] if start else steps, offset)


def aligned(edits: Edits) -> Edits:
    """The same for edits that are already made, which are not changed."""
    steps = [step.copy() for step in edits.steps]
    align(edits.kernel, steps)
    return Edits(edits.kernel, steps, edits.after)


def _bytes_to_multiple(offset: i64, unit: i64) -> i64:
    return (-offset) % unit


def _end_of_stretch(steps: list[Step], start: i64, anchor: Anchor) -> i64:
    """An entry begins the next stretch, with what is inserted there. Other anchors end one."""
    while start < len(steps) and own(steps[start].index) <= anchor.point():
        start += 1
    return start


def _size(steps: list[Step]) -> i64:
    size: i64 = 0
    for step in steps:
        size += code_bytes(step.before) + step.code_bytes()
    return size


def _fit(stretch: list[Step], start: i64, end: i64) -> bool:
    """Make the steps fill the bytes from `start` to `end`. False if that cannot be done."""
    _compact(stretch, start + _size(stretch) - end)
    _align_dummies(stretch, start)
    spare = end - start - _size(stretch)
    if spare <= 0 or not stretch:
        return spare == 0
    _pad(stretch, len(stretch) - 1, spare)
    _align_dummies(stretch, start)
    return start + _size(stretch) == end


def _compact(stretch: list[Step], excess: i64) -> None:
    """Save up to `excess` bytes by giving inserted syncs their short form."""
    if excess <= 0:
        return
    for step in stretch:
        before = list(step.before)
        for position, inserted in enumerate(before):
            if excess > 0 and inserted.operation.function == "nop":
                before[position] = sync_nop(inserted.swsb, True)
                excess -= _FULL_BYTES - _COMPACTED_BYTES
        step.before = tuple(before)


def _align_dummies(steps: list[Step], offset: i64) -> None:
    """M4: a miss of the instruction cache must not part a dummy from a member that reads it."""
    if not steps or not steps[0].target.dummy_dpas:
        return
    for position in range(len(steps) - 1):
        step = steps[position]
        offset += code_bytes(step.before)
        if offset % _CACHE_LINE > _LATEST_DUMMY_START and _is_read_dummy(step, steps[position + 1]):
            size = _bytes_to_multiple(offset, _CACHE_LINE)
            size += _bytes_to_multiple(size, _FULL_BYTES)
            _pad(steps, position, size)
            offset += size
        offset += step.code_bytes()


def _is_read_dummy(step: Step, following: Step) -> bool:
    first, second, target = step.instruction, following.instruction, step.target
    if first.operation.form is not Form.DPAS or second.operation.form is not Form.DPAS:
        return False
    is_read = (Member(first, target).dst & Member(second, target).reads) != 0
    return is_read and leads_as_dummy(first, second, target)


def _pad(steps: list[Step], position: i64, size: i64) -> None:
    """Insert `size` bytes at `position` or above it: in no chain, and not before a join (C7)."""
    while position > 0 and (steps[position - 1].atomic or _is_join(steps[position])):
        position -= 1
    step = steps[position]
    # Rules A3 and E3 look at the first inserted instruction, so the padding comes last. A3 also
    # looks at the last one, so the padding repeats an `A@1`.
    drain = drain_swsb(step.target)
    last_swsb = step.before[-1].swsb if step.before else step.swsb
    swsb = drain if last_swsb.with_token(UNUSED, 0) is drain else NO_SWSB
    padding = [sync_nop(swsb) for _ in range(size // _FULL_BYTES)]
    if size % _FULL_BYTES:
        padding.append(sync_nop(swsb, True))
    step.before = (*step.before, *padding)
    if _is_join(step):  # the stretch has nothing else
        step.before_label = len(step.before)


def _is_join(step: Step) -> bool:
    return step.instruction.operation.opcode in JOINS
