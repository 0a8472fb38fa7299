"""Says in a sentence what would make a loop faster.

A trip loses cycles to its hazards, which the floor shows, and to its annotations, which is the
rest. The advice is about the kind of loss that is largest, at the place where it is worst.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.deps.edges import ORDER, READ_AFTER_WRITE, WRITE_AFTER_READ
from iga_deps.deps.names import first_register
from iga_deps.errors import counted
from iga_deps.linter.uses import TOKEN_PART
from iga_deps.reports.timing import INTERLOCK, Model, Stall
from iga_deps.timing.latency import DPAS_UNIT, LONE_DPAS

_NOTABLE: Final = 0.05  # of a trip

_LOAD: Final = 0
_RESULT: Final = 1
_REGISTER: Final = 2
_FLAG: Final = 3
_MODE: Final = 4


@final
class Trip:
    """One trip in the steady state, with the stalls as written and the hazards of the floor."""

    def __init__(
        self,
        steps: vec[i64],
        cycles: float,
        floor: float,
        stalls: dict[int, Stall],
        hazards: dict[int, Stall],
    ) -> None:
        self.steps: Final = steps
        self.cycles: Final = cycles
        self.floor: Final = floor
        self.stalls: Final = stalls
        self.hazards: Final = hazards


def advice_for(model: Model, trip: Trip, bound: str, unit: str) -> str:
    lost = [0] * (_MODE + 1)
    worst = [-1] * (_MODE + 1)
    for key in _critical(trip):
        stall = trip.hazards[key]
        loss = _loss(model, key, stall)
        lost[loss] += stall.cycles
        if worst[loss] < 0 or stall.cycles > trip.hazards[worst[loss]].cycles:
            worst[loss] = key
    most, excess = max(lost), trip.cycles - trip.floor
    if bound == "chain":
        most = 0  # no order of the instructions avoids these
    if excess >= most and excess >= _NOTABLE * trip.cycles:
        return _about_annotations(model, trip)
    if most >= _NOTABLE * trip.cycles:
        loss = lost.index(most)
        return _about_hazard(model, loss, worst[loss], trip.hazards[worst[loss]])
    if bound == "chain":
        return "shorten that chain, or run several side by side in registers of their own"
    if bound == "unit":
        return f"only less work for {unit} would help"
    return "fewer instructions would help, or more work for each taken branch"


def _critical(trip: Trip) -> list[int]:
    """The hazards that set the pace. Others pass while one of these is being waited for anyway.

    Going backward from a stall to its producer, and otherwise to the instruction before, ends in
    a cycle round the loop.
    """
    steps = trip.steps
    keys = {key >> 6: key for key in trip.hazards}
    places = {int(steps[step]): step for step in range(len(steps))}
    visits = vec[i64]([0] * len(steps))
    critical: list[int] = []
    step: i64 = len(steps) - 1
    while visits[step] < 2:
        visits[step] += 1
        key = keys.get(steps[step], -1)
        if key >= 0 and visits[step] == 2:
            critical.append(key)
        blocker = -1 if key < 0 else int(trip.hazards[key].blocker)
        step = places[blocker] if blocker in places else (step or len(steps)) - 1
    return sorted(critical)


def _loss(model: Model, key: i64, stall: Stall) -> int:
    kind = key & 63
    if kind == READ_AFTER_WRITE:
        return _RESULT if model.ops[stall.blocker].message is None else _LOAD
    return _FLAG if kind == INTERLOCK else _MODE if kind == ORDER else _REGISTER


def _about_hazard(model: Model, loss: int, key: i64, stall: Stall) -> str:
    kernel, cycles = model.subject.kernel, counted(stall.cycles, "cycle")
    here = kernel.place(key >> 6)
    if loss == _FLAG:
        return f"{here} waits {cycles} for a flag, a0 or an accumulator; set that earlier"
    there = kernel.place(stall.blocker)
    if loss == _LOAD:
        return (
            f"the load at {there} is too close to its use at {here}, which waits {cycles};"
            " load earlier, or a trip ahead"
        )
    if loss == _RESULT:
        return f"{here} waits {cycles} for the result of {there}; put other work between them"
    if loss == _MODE:
        return (
            f"{here} waits {cycles} for the special register of {there}; move that out of the loop"
        )
    producer, consumer = model.ops[stall.blocker], model.ops[key >> 6]
    held = producer.reads if key & 63 == WRITE_AFTER_READ else producer.writes
    shared = held.intersection(consumer.writes.union(consumer.rewrites))
    return (
        f"{first_register(shared, kernel.target.grf_bytes)} is reused too soon: {here} waits"
        f" {cycles} until {there} is done with it; use another register"
    )


def _about_annotations(model: Model, trip: Trip) -> str:
    kernel = model.subject.kernel
    owed: dict[int, int] = {}  # by producer, the stalls that the floor has too
    for hazard in trip.hazards.values():
        owed[hazard.blocker] = owed.get(hazard.blocker, 0) + int(hazard.cycles)
    excesses = [(int(s.cycles) - owed.get(s.blocker, 0), -key) for key, s in trip.stalls.items()]
    excess, key = max([(0, 0), *excesses])
    breaks = _macro_breaks(model, trip.steps)
    if LONE_DPAS * len(breaks) > excess:
        return (
            f"a broken macro costs {LONE_DPAS} cycles at {counted(len(breaks), 'place')}, first"
            f" after {kernel.place(breaks[0])}; --line there says why it ends"
        )
    if excess <= 0:
        return "its syncs cost issue cycles; `iga-deps assign` may need fewer"
    stall, index = trip.stalls[-key], -key >> 6
    here, there = kernel.place(index), kernel.place(stall.blocker)
    cycles = counted(stall.cycles, "cycle")
    if -key & 63 != TOKEN_PART or not model.waits[index].claimed:
        return f"{here} waits {cycles} for {there}, more than a hazard needs; try `iga-deps assign`"
    reused = f"token ${model.waits[index].token} is reused too soon: {here} waits {cycles} for"
    if stall.blocker == index:
        return f"{reused} its own previous trip; unroll, so that tokens can take turns"
    return f"{reused} its previous owner at {there}; use another token"


def _macro_breaks(model: Model, steps: vec[i64]) -> list[int]:
    """Each `dpas` that ends a macro though another follows at once."""
    breaks: list[int] = []
    for step in range(len(steps) - 1):
        index, following = steps[step], steps[step + 1]
        if model.timings[index].unit == model.timings[following].unit == DPAS_UNIT:
            if index not in model.subject.inner_members:
                breaks.append(index)
    return breaks
