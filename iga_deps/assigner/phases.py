"""The assigner, phase by phase. Each phase makes one value, and the later ones only read it.

    Kernel -> Program (requirements) -> Distances -> Estimates -> Slots (tokens, waits) -> Edits

The modules of `safety` decide what has to hold, and those of `choice` what is fastest.
"""

from typing import Final, final

from iga_deps.assigner.choice.estimates import Estimates
from iga_deps.assigner.choice.placement import Placement
from iga_deps.assigner.constraints import Constraints, drains_pipes
from iga_deps.assigner.emit import emit
from iga_deps.assigner.notes import Remarks
from iga_deps.assigner.padding import align, pad_to_anchors
from iga_deps.assigner.safety.distances import Distances, find_distances
from iga_deps.assigner.safety.early_src import LateReads
from iga_deps.assigner.safety.joins import joins_to_drain
from iga_deps.assigner.safety.orders import add_order_waits, missing_orders
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import ALWAYS_DRAINS
from iga_deps.assigner.safety.rules import find_requirements
from iga_deps.assigner.safety.tracker import Tracker
from iga_deps.assigner.safety.walk import TokenWalk
from iga_deps.kernel.edits import Edits
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import MESA_RELOCATION, Anchor
from iga_deps.kernel.steps import Step

NOTABLE_LOSS: Final = 0.01  # of the modelled cycles


@final
class Outcome:
    """The steps of one assignment, and what its author may want to be told about it."""

    def __init__(self, steps: list[Step], remarks: Remarks, joins_to_drain: set[int]) -> None:
        self.steps: Final = steps  # the last is for the end of the text
        self.remarks: Final = remarks
        self.joins_to_drain: Final = joins_to_drain  # if there are any, the steps break rule C7


def assignment_edits(kernel: Kernel, constraints: Constraints) -> Edits:
    return edits_of(kernel, assign_waits(kernel, constraints).steps)


def edits_of(kernel: Kernel, steps: list[Step]) -> Edits:
    return Edits(kernel, steps[:-1], steps[-1].before)


def assign_waits(kernel: Kernel, constraints: Constraints) -> Outcome:
    """Runs the phases, and runs them again where their result calls for stricter requirements."""
    drains_first = len(kernel) > 0 and drains_pipes(kernel, kernel.instructions[0])
    drained_joins: set[int] = set()
    while True:
        program = find_requirements(kernel, constraints, drains_first, drained_joins)
        outcome = _fit_to_offsets(program)
        if outcome.joins_to_drain:
            # If the new drains give further joins a sync, drain at all of them and be done.
            drained_joins = set(program.joins) if drained_joins else outcome.joins_to_drain
        elif not drains_first and _starts_with_new_drain(program, outcome.steps[0]):
            # A second run would keep that wait (O5), so let this one choose as the second would.
            drains_first, drained_joins = True, set()
        else:
            return outcome


def _starts_with_new_drain(program: Program, step: Step) -> bool:
    """Whether the output begins with an `A@1` that was only chosen, and that no rule asks for."""
    if step.before:
        return drains_pipes(program.kernel, step.before[0])
    first = step.emitted()
    return drains_pipes(program.kernel, first) and not program.requirements[0].has(ALWAYS_DRAINS)


def _fit_to_offsets(program: Program) -> Outcome:
    """Place the waits so that the offsets which a container records stay, if they have to."""
    kernel, constraints = program.kernel, program.constraints
    distances = find_distances(program)
    estimates = Estimates(program, distances)
    free = _place(program, distances, estimates, constraints.fixed_places)
    if not (constraints.keeps_offsets and kernel.anchors):
        align(kernel, free.steps[:-1])
        return free
    if free.joins_to_drain:
        return free
    free_fits = pad_to_anchors(kernel, free.steps[:-1]) is None
    if free_fits and not _may_be_own_output(kernel):
        return free
    # Try again, with as few instructions as possible before the last recorded offset.
    last = kernel.anchors[-1]
    before_last = set(range(last.index if last.is_entry else last.index + 1))
    tight = _place(program, distances, estimates, constraints.fixed_places | before_last)
    anchor = None if tight.joins_to_drain else pad_to_anchors(kernel, tight.steps[:-1])
    if free_fits:
        # An earlier run may have lacked the room for orders (O3) that its output meets by reusing
        # tokens. Those no longer show, so that output has to stay as it is.
        is_usable = anchor is None and not tight.joins_to_drain
        return tight if is_usable and _reproduces(kernel, tight.steps) else free
    if anchor is not None:
        raise kernel.error(min(anchor.index, len(kernel.instructions) - 1), _no_room(anchor))
    # Finding what this costs is slow. At worst, each instruction before that offset is waited for
    # at once, and mostly even that is too little for a note.
    worst_loss = sum([each.until_dst for each in estimates.timings[: program.index_at[last.index]]])
    if int(worst_loss) > NOTABLE_LOSS * int(estimates.tails[0]):
        tight.remarks.steps_if_moved = free.steps
    return tight


def _no_room(anchor: Anchor) -> str:
    problem = "and the waits before it do not fit in the room that the input leaves"
    if anchor.name == MESA_RELOCATION:
        return (
            f"Mesa fills in this constant at its old offset, {problem}; pass --move only if you"
            " update the offset in the driver too"
        )
    return (
        f"the container records the offset of `{anchor.name}`, {problem}; if that offset may move,"
        " pass --move"
    )


def _may_be_own_output(kernel: Kernel) -> bool:
    """A quick test: the assigner writes `(W)` on each of its syncs, and the compiler does not."""
    for instruction in kernel.instructions:
        if instruction.only_waits() and not (instruction.guard.no_mask or instruction.is_kept()):
            return False
    return True


def _reproduces(kernel: Kernel, steps: list[Step]) -> bool:
    """Whether the steps give the very waits that the kernel has."""
    output = [each for step in steps for each in (*step.before, step.emitted())][:-1]
    return len(output) == len(kernel) and all(
        new.options.swsb is old.options.swsb and new.listed_tokens() == old.listed_tokens()
        for new, old in zip(output, kernel.instructions, strict=True)
    )


def _place(
    program: Program, distances: Distances, estimates: Estimates, without_room: set[int]
) -> Outcome:
    """Before the places of `without_room`, nothing is inserted that can be avoided."""
    constraints = program.constraints
    tracker = Tracker(program, distances, without_room | set(program.joins))
    late_reads = LateReads(tracker)
    TokenWalk(tracker, late_reads, Placement(tracker, late_reads, estimates)).solve()
    slots = tracker.slots
    dropped: list[int] = []
    if constraints.keeps_orders:
        add_order_waits(program, slots, tracker.fields, missing_orders(program, slots))
    elif constraints.drops_orders:
        for index, tokens in sorted(missing_orders(program, slots).items()):
            dropped += [program.requirements[index].place] * tokens.bit_count()
    remarks = Remarks(program.kernel, dropped, program.unknowns)
    joins = joins_to_drain(program, slots)
    return Outcome(emit(slots, tracker.fields), remarks, joins)
