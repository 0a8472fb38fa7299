"""Says in a sentence or two what would make a loop faster.

A trip loses cycles to its hazards, which the floor shows, and to its annotations, which is the
rest. The advice is about the kind of loss that is largest, at the place where it is worst.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.deps.instructions.wait_ids import TOKEN_PART
from iga_deps.deps.ops import MAY_WRITE_MEMORY
from iga_deps.deps.ordering.edges import ORDER, READ_AFTER_WRITE, WRITE_AFTER_READ
from iga_deps.deps.register_names import first_register
from iga_deps.errors import counted
from iga_deps.reports.steady_state import Reassigned
from iga_deps.reports.timing import INTERLOCK, Model, Stall
from iga_deps.timing.latency import DPAS_UNIT, LONE_DPAS

_NOTABLE: Final = 0.05  # the share of a trip from which a loss is worth advice

# The kinds of hazard that lose cycles, in the words of the advice.
_LOAD: Final = "waits for loads"
_ORDERING: Final = "waits for fences and atomics"
_RESULT: Final = "waits for results"
_REGISTER: Final = "registers that are reused too soon"
_FLAG: Final = "waits for flags and accumulators"
_MODE: Final = "waits for special registers"


@final
class Trip:
    """One trip in the steady state. `steps` are its instructions, without the waiting syncs.

    `stalls` are those of the annotations as written, and `hazards` those of the floor.
    """

    def __init__(
        self,
        steps: vec[i64],
        cycles: float,
        floor: float,
        stalls: list[Stall],
        hazards: list[Stall],
    ) -> None:
        self.steps: Final = steps
        self.cycles: Final = cycles
        self.floor: Final = floor
        self.stalls: Final = stalls
        self.hazards: Final = hazards


@final
class _Loss:
    """The cycles that a trip stalls between the issue of a producer and that of its consumer."""

    def __init__(self, kind: str, hazard: Stall, cycles: int, is_carried: bool) -> None:
        self.kind: Final = kind
        self.hazard: Final = hazard
        self.cycles: Final = cycles
        self.is_carried: Final = is_carried  # the producer ran in the trip before


def advice_for(model: Model, trip: Trip, bound: str, unit: str, reassigned: Reassigned) -> str:
    # No order of the instructions avoids the hazards of a carried chain.
    losses = [] if bound == "chain" else _critical_losses(model, trip)
    totals: dict[str, int] = {}
    for loss in losses:
        totals[loss.kind] = totals.get(loss.kind, 0) + loss.cycles
    most, kind = max([(0, ""), *[(total, kind) for kind, total in totals.items()]])
    least = _NOTABLE * trip.cycles
    if trip.cycles - trip.floor >= max(most, least):
        assigned_cycles = reassigned.cycles_per_trip(trip.steps[len(trip.steps) - 1], trip.cycles)
        advice = _about_annotations(model, trip, assigned_cycles)
        if advice:
            return advice
    if most >= least:
        return _about_hazards(model, losses, kind, least)
    if bound == "chain":
        return "shorten that chain, or run several side by side in registers of their own"
    if bound == "unit":
        return f"only less work for {unit} would help"
    return "fewer instructions would help, or more work for each taken branch"


def _critical_losses(model: Model, trip: Trip) -> list[_Loss]:
    """The hazards that set the pace, in the order of the trip.

    Going backward from a stalled instruction to its producer, and from any other to the one before
    it, ends in a cycle round the loop. Stalls between a producer and its consumer are charged to
    that hazard, since the consumer would have waited as long without them.
    """
    steps, count = trip.steps, len(trip.steps)
    hazard_at = {int(hazard.index): hazard for hazard in trip.hazards}
    step_of = {int(steps[step]): step for step in range(count)}
    stalled_before = [0]  # by step, the stall cycles of all earlier steps
    for step in range(count):
        hazard = hazard_at.get(steps[step]) if step_of[steps[step]] == step else None
        stalled_before.append(stalled_before[-1] + (0 if hazard is None else int(hazard.cycles)))
    visits = [0] * count
    losses: dict[int, _Loss] = {}
    step = count - 1
    while visits[step] < 2:  # the steps that are visited a second time are those of the cycle
        visits[step] += 1
        hazard = hazard_at.get(steps[step])
        earlier = (step - 1) % count
        if hazard is not None:
            earlier = step_of.get(hazard.blocker, earlier)
            is_carried = earlier >= step
            cycles = stalled_before[step + 1] - stalled_before[earlier + 1]
            cycles += stalled_before[count] if is_carried else 0
            if visits[step] == 2:
                losses[step] = _Loss(_kind_of(model, hazard), hazard, cycles, is_carried)
        step = earlier
    return [losses[step] for step in sorted(losses)]


def _kind_of(model: Model, hazard: Stall) -> str:
    if hazard.cause == INTERLOCK:
        return _FLAG
    if hazard.cause == ORDER:
        return _MODE
    if hazard.cause != READ_AFTER_WRITE:
        return _REGISTER
    producer = model.ops[hazard.blocker]
    if producer.message is None:
        return _RESULT
    return _ORDERING if producer.kind & MAY_WRITE_MEMORY else _LOAD


def _about_hazards(model: Model, losses: list[_Loss], kind: str, least: float) -> str:
    """About the worst loss of one kind, and about the worst of all if that is another."""
    of_kind = [loss for loss in losses if loss.kind == kind]
    worst, worst_of_all = _worst(of_kind), _worst(losses)
    advice = _about_loss(model, worst)
    if len(of_kind) > 1:
        total = counted(sum([loss.cycles for loss in of_kind]), "cycle")
        advice = f"{kind} cost {total} at {len(of_kind)} places. At the worst, {advice}"
    if worst_of_all.cycles > max(worst.cycles, least):
        advice += f". The longest single wait is another: {_about_loss(model, worst_of_all)}"
    return advice


def _worst(losses: list[_Loss]) -> _Loss:
    cycles = [loss.cycles for loss in losses]
    return losses[cycles.index(max(cycles))]


def _about_loss(model: Model, loss: _Loss) -> str:
    kernel, hazard = model.subject.kernel, loss.hazard
    here, cycles = kernel.place(hazard.index), counted(loss.cycles, "cycle")
    if loss.kind == _FLAG:
        return f"{here} waits {cycles} for a flag, a0 or an accumulator; set that earlier"
    there = kernel.place(hazard.blocker)
    if loss.kind == _LOAD:
        return _about_load(loss, there, here)
    if loss.kind == _ORDERING:
        return f"{here} waits {cycles} for the fence or atomic at {there}; use fewer of those"
    if loss.kind == _RESULT:
        return f"{here} waits {cycles} for the result of {there}; put other work between them"
    if loss.kind == _MODE:
        cure = "move that out of the loop"
        return f"{here} waits {cycles} for the special register of {there}; {cure}"
    producer, consumer = model.ops[hazard.blocker], model.ops[hazard.index]
    held = producer.reads if hazard.cause == WRITE_AFTER_READ else producer.writes
    shared = held.intersection(consumer.writes.union(consumer.rewrites))
    return (
        f"{first_register(shared, kernel.target.grf_bytes)} is reused too soon: {here} waits"
        f" {cycles} until {there} is done with it; use another register"
    )


def _about_load(loss: _Loss, load: str, use: str) -> str:
    cycles = counted(loss.cycles, "cycle")
    if loss.is_carried:
        return (
            f"the load at {load} is a trip ahead of its use at {use}, and the trip still waits"
            f" {cycles} for it; load two trips ahead, or give each trip more work"
        )
    waiter = "which waits" if loss.cycles == loss.hazard.cycles else "and the trip waits"
    return (
        f"the load at {load} is too close to its use at {use}, {waiter} {cycles};"
        " load earlier, or a trip ahead"
    )


def _about_annotations(model: Model, trip: Trip, assigned_cycles: float) -> str:
    """Empty if nothing that the author can do about the annotations is known to help."""
    kernel = model.subject.kernel
    remedy = ""
    if trip.cycles - assigned_cycles >= 1:
        remedy = f"`iga-deps assign` takes the trip to {assigned_cycles:,.0f} cycles"
    stall, excess = _most_needless_stall(trip)
    breaks = _macro_breaks(model, trip.steps)
    if LONE_DPAS * len(breaks) > excess:
        return (
            f"a broken macro costs {LONE_DPAS} cycles at {counted(len(breaks), 'place')}, first"
            f" after {kernel.place(breaks[0])}; {remedy or '--line there says why it ends'}"
        )
    if stall is None:
        return remedy and f"its syncs cost issue cycles; {remedy}"
    here, there = kernel.place(stall.index), kernel.place(stall.blocker)
    cycles = counted(stall.cycles, "cycle")
    waits = model.waits[stall.index]
    if stall.cause != TOKEN_PART or not waits.claimed:
        return remedy and f"{here} waits {cycles} for {there}, more than a hazard needs; {remedy}"
    reused = f"token ${waits.token} is reused too soon: {here} waits {cycles} for"
    if stall.blocker == stall.index:
        return f"{reused} its own previous trip; unroll, so that tokens can take turns"
    remedy = remedy or "keep fewer messages in flight, or allow more tokens"
    return f"{reused} its previous owner at {there}; {remedy}"


def _most_needless_stall(trip: Trip) -> tuple[Stall | None, int]:
    """The stall that most exceeds what the floor waits for the same producer, and by how much."""
    owed: dict[int, int] = {}
    for hazard in trip.hazards:
        owed[hazard.blocker] = owed.get(hazard.blocker, 0) + int(hazard.cycles)
    worst: Stall | None = None
    most = 0
    for stall in trip.stalls:
        excess = int(stall.cycles) - owed.get(stall.blocker, 0)
        if excess > most:
            worst, most = stall, excess
    return worst, most


def _macro_breaks(model: Model, steps: vec[i64]) -> list[int]:
    """Each `dpas` that ends a macro though another follows at once."""
    breaks: list[int] = []
    for step in range(len(steps) - 1):
        index, following = steps[step], steps[step + 1]
        if model.timings[index].unit == model.timings[following].unit == DPAS_UNIT:
            if index not in model.subject.inner_members:
                breaks.append(index)
    return breaks
