"""Explains the annotations as written: what each wait is for, and what it costs."""

from heapq import nsmallest
from typing import Any, Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.instructions.wait_ids import TOKEN_PART, spelled_waits, wait_id
from iga_deps.deps.instructions.waits import NO_WAITS
from iga_deps.deps.subject import NOBODY, Subject
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.pipes import TOKEN
from iga_deps.kernel.kernel import Kernel
from iga_deps.linter.analysis import find_all, strict_uses
from iga_deps.names import short_name
from iga_deps.reports.comparison import compare
from iga_deps.reports.loops import Loop, find_loops, modelled_weights, totals_by_loop, unit_name
from iga_deps.reports.macro_ends import macro_ends
from iga_deps.reports.names import Names
from iga_deps.reports.samples import Samples, name_for
from iga_deps.reports.timed_path import TimedPath, legs_of_run
from iga_deps.reports.timing import Model
from iga_deps.reports.trips import Router
from iga_deps.reports.unitrace import ACTIVE, DISTANCE_STALL, TOKEN_STALL, Profile

COSTLIEST: Final = 5
_HINTED_LOOPS: Final = 3
_RETIRED: Final = "retired by it"


@final
@mypyc_attr(acyclic=True)
class Producer:
    """Why a wait is there: instruction `consumer` must not overtake instruction `index`."""

    def __init__(self, index: int, consumer: int, reason: str, registers: str) -> None:
        self.index: Final = index
        self.consumer: Final = consumer
        self.reason: Final = reason
        self.registers: Final = registers

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return Producer, (self.index, self.consumer, self.reason, self.registers)


@final
@mypyc_attr(acyclic=True)
class Wait:
    """`stall` is in modelled cycles, over the timed path. Its first producer takes longest.

    `note` names a rule that needs the wait, or stands in for missing producers.
    Only a wait made from a profile has `samples`.
    """

    def __init__(
        self, index: int, text: str, stall: int, producers: list[Producer], note: str, samples: int
    ) -> None:
        self.index: Final = index
        self.text: Final = text
        self.stall: Final = stall
        self.producers: Final = producers
        self.note: Final = note
        self.samples: Final = samples

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return Wait, (self.index, self.text, self.stall, self.producers, self.note, self.samples)


@final
@mypyc_attr(acyclic=True)
class Row:
    """One instruction. `macro` says why a macro ends here, if one does.

    `runs` counts how often the timed path runs it.
    With a profile, `samples` has its own by reason, and `caused` those of the waits for it.
    """

    def __init__(
        self,
        index: int,
        pipe: str,
        reads: str,
        writes: str,
        waits: list[Wait],
        macro: str,
        samples: dict[str, int] | None,
        caused: int,
        runs: int,
    ) -> None:
        self.index: Final = index
        self.pipe: Final = pipe
        self.reads: Final = reads
        self.writes: Final = writes
        self.waits: Final = waits
        self.macro: Final = macro
        self.samples: Final = samples
        self.caused: Final = caused
        self.runs: Final = runs
        stall = 0
        for wait in waits:
            stall += wait.stall
        self.stall: Final = stall

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        texts = self.pipe, self.reads, self.writes
        counts = self.samples, self.caused, self.runs
        return Row, (self.index, *texts, self.waits, self.macro, *counts)


@final
class Explanation:
    """`profile_kernel` chooses among the names in the profile, where the kernel's own does not.

    `executed` has the stretches of instructions that a real thread ran, in order, and
    `executed_before` the same for the kernel `against`.
    """

    def __init__(
        self,
        subject: Subject,
        against: Kernel | None = None,
        profile: Profile | None = None,
        profile_kernel: str | None = None,
        executed: list[range] | None = None,
        executed_before: list[range] | None = None,
    ) -> None:
        kernel, model = subject.kernel, Model(subject)
        samples = None
        if profile is not None:
            samples = Samples(model, profile, name_for(profile, kernel, profile_kernel))
        run = None if executed is None else legs_of_run(subject.graph, executed)
        router = Router(model, run)
        loops = find_loops(model, router)
        self.kernel: Final = kernel
        self.samples: Final = samples
        self.path: Final = TimedPath(model, router, run)
        self.cost: Final = self.path.cost
        self.loops: Final = loops
        self.against: Final = (
            None if against is None else compare(against, executed_before, model, loops)
        )
        self.errors: Final = sum([finding.is_error() for finding in find_all(subject, False)])
        uses, required = strict_uses(subject)
        self._arguments: Final = (
            kernel,
            against,
            profile,
            profile_kernel,
            executed,
            executed_before,
        )
        self._model: Final = model
        self._uses: Final = uses
        self._required: Final = required
        self._macro_ends: Final = macro_ends(subject)
        self._names: Final = Names(kernel.target.grf_bytes)

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return _restored, self._arguments

    def __repr__(self) -> str:
        return (
            f"<Explanation of {short_name(self.kernel.name)}: {self.cost.cycles} modelled cycles>"
        )

    @property
    def rows(self) -> list[Row]:
        return [self.row(index) for index in range(len(self.kernel.instructions))]

    def row(self, index: int) -> Row:
        op = self._model.subject.ops(True)[index]
        pipe = "token" if op.pipe == TOKEN else ""
        if op.pipe >= 0:
            pipe = unit_name(op, self.kernel.target)
        ending = self._macro_ends.get(index, "") if op.pipe == TOKEN else ""
        counts: dict[str, int] | None = None
        caused = 0
        if self.samples is not None:
            counts, caused = self.samples.counts.get(index, {}), self.samples.caused.get(index, 0)
        reads, writes = self._names.of(op.reads), self._names.of(op.writes)
        waits, runs = self.waits(index), self.path.runs[index]
        return Row(index, pipe, reads, writes, waits, ending, counts, caused, runs)

    def waits(self, index: int) -> list[Wait]:
        written = self._model.waits[index]
        if written is NO_WAITS:
            return []
        spelled = spelled_waits(self._model.subject, index)
        waits = [self._wait(index, wait, text) for wait, text in spelled]
        stall = self.cost.stalls.get(wait_id(index, TOKEN_PART)) if written.claimed else None
        if stall is not None:
            owner = Producer(stall.blocker, index, "previous owner of the token", "")
            waits.append(Wait(index, f"${written.token}", stall.cycles, [owner], "", 0))
        return waits

    def indices(self, loop: Loop | None) -> range:
        """The instructions of a loop, or of the whole kernel."""
        return range(len(self.kernel)) if loop is None else range(loop.first, loop.last + 1)

    def costliest(self, loop: Loop | None = None) -> list[Wait]:
        """On the timed path or in one loop: by modelled cycles or, with a profile, by samples."""
        inside = self.indices(loop)
        if self.samples is not None:
            return self._most_sampled(self.samples, inside)
        stalls = [
            (-int(stall.cycles), int(stall.index))
            for stall in self.cost.stalls.values()
            if (self.path.runs[stall.index] if loop is None else stall.index in inside)
        ]
        places = {index for _, index in nsmallest(COSTLIEST, stalls)}
        waits = [each for index in places for each in self.waits(index)]
        ranked = sorted(
            [(-each.stall, each.index, n) for n, each in enumerate(waits) if each.stall]
        )
        return [waits[n] for _, _, n in ranked[:COSTLIEST]]

    def hottest_loops(self) -> list[Loop]:
        """All loops, by the samples or else the modelled cycles outside their inner loops."""
        weights = modelled_weights(self.loops)
        own = self._observed_weights() or [0] * len(weights)
        ranked = sorted([(-own[n], -weights[n], n) for n in range(len(weights))])
        return [self.loops[n] for _, _, n in ranked]

    def hottest_loop(self) -> Loop | None:
        """None without loops, and if a profile or a real run shows that none of them runs."""
        observed = self._observed_weights()
        if not self.loops or (observed is not None and not any(observed)):
            return None
        return self.hottest_loops()[0]

    def _observed_weights(self) -> list[int] | None:
        """For each loop, its own samples, or else its own cycles on the path of a real run."""
        if self.samples is not None:
            return self.samples.by_loop(self.loops)
        if not self.path.is_real:
            return None
        cycles = self.path.block_cycles
        return totals_by_loop(self.loops, {n: cycles[n] for n in range(len(cycles)) if cycles[n]})

    def trips(self, loop: Loop) -> int:
        """How many trips of a loop begin on the timed path."""
        return self.path.runs[loop.first]

    def loop_around(self, index: int) -> Loop:
        """The innermost loop that holds an instruction."""
        around = [loop for loop in self.loops if loop.first <= index <= loop.last]
        if around:
            return around[-1]
        starts = [self.kernel.place(loop.first) for loop in self.hottest_loops()[:_HINTED_LOOPS]]
        hint = f"the hottest start at {', '.join(starts)}" if starts else "the kernel has none"
        raise IgaDepsError(f"{self.kernel.place(index)} is in no loop; {hint}", self.kernel.path)

    def at_line(self, line: int) -> list[int]:
        kernel = self.kernel
        found = [n for n in range(len(kernel.instructions)) if kernel.line(n) == line]
        found = [n for n in found if kernel.file(n) == kernel.path] or found  # not an include's
        if not found:
            hint = "no instruction starts there"
            if kernel.is_binary:
                hint = "machine code has no lines; use --pc"
            raise IgaDepsError(f"line {line}: {hint}", kernel.path)
        return self._with_syncs(found[0], found[-1])

    def at_or_after_line(self, line: int) -> int:
        """The first instruction from a line on, so that the line of a label names what follows."""
        kernel = self.kernel
        for index in range(len(kernel)):
            if (kernel.line(index) or 0) >= line and kernel.file(index) == kernel.path:
                return index
        return self.at_line(line)[-1]

    def at_pc(self, pc: int) -> list[int]:
        kernel = self.kernel
        index = kernel.index_at(pc)
        if not 0 <= index < len(kernel.instructions):
            size = kernel.offsets()[-1]
            name = short_name(kernel.name)
            message = f"no instruction of {name} starts at {pc:#x}; it has {size:#x} bytes"
            raise IgaDepsError(message, kernel.path)
        return self._with_syncs(index, index)

    def _with_syncs(self, first: int, last: int) -> list[int]:
        """An instruction also waits on the syncs directly before it."""
        while first > 0 and self.kernel.instructions[first - 1].only_waits():
            first -= 1
        return list(range(first, last + 1))

    def _wait(self, index: int, wait: int, text: str) -> Wait:
        record, stall = self._uses.of(wait), self.cost.stalls.get(wait)
        producers = [
            Producer(use.producer, use.consumer, use.reason, self._names.of(use.shared))
            for use in record.uses.values()
        ]
        rule = self._required.get(wait)
        note = "" if rule is None else f"a rule asks for it here ({rule})"
        if not producers:
            retired = record.retires
            idle = "it retires nothing" if retired == NOBODY else "no hazard needs it"
            note = note or idle
            if retired != NOBODY and stall is None:
                producers.append(Producer(retired, index, _RETIRED, ""))
        if stall is not None and not record.keeps(stall.blocker):
            producers.append(Producer(stall.blocker, index, _RETIRED, ""))
        if len(producers) > 1:
            decider = _nearest(producers, index) if stall is None else stall.blocker
            producers = _with_first(producers, decider)
        return Wait(index, text, 0 if stall is None else int(stall.cycles), producers, note, 0)

    def _most_sampled(self, samples: Samples, inside: range) -> list[Wait]:
        counts = [
            (-count, index, reason)
            for index, by_reason in samples.counts.items()
            for reason, count in by_reason.items()
            if reason != ACTIVE and index in inside
        ]
        return [
            self._sampled(samples, index, why) for _, index, why in nsmallest(COSTLIEST, counts)
        ]

    def sampled_waits(self, index: int) -> list[Wait]:
        """Its samples on tokens and on distances, each with every producer that can cause them."""
        samples = self.samples
        if samples is None or index not in samples.counts:
            return []
        reasons = [why for why in (TOKEN_STALL, DISTANCE_STALL) if why in samples.counts[index]]
        return [self._sampled(samples, index, reason) for reason in reasons]

    def _sampled(self, samples: Samples, index: int, reason: str) -> Wait:
        count = samples.counts[index][reason]
        if reason != TOKEN_STALL and reason != DISTANCE_STALL:
            return Wait(index, reason, 0, [], "", count)
        waits = [w for w in self.waits(index) if ("@" in w.text) == (reason == DISTANCE_STALL)]
        known = {each.index: each for wait in waits for each in wait.producers}
        producers = [
            known.get(cause) or Producer(cause, index, _RETIRED, "")
            for cause in samples.causes[index, reason]
        ]
        longest = max([(0, 0), *[(wait.stall, n) for n, wait in enumerate(waits)]])
        if longest[0]:
            producers = _with_first(producers, waits[longest[1]].producers[0].index)
        text = f"{reason} on {', '.join([wait.text for wait in waits])}" if waits else reason
        note = "" if producers else "nothing that it waits for can be pending"
        return Wait(index, text, sum([wait.stall for wait in waits]), producers, note, count)


def _restored(kernel: Kernel, *arguments: Any) -> Explanation:
    return Explanation(Subject(kernel), *arguments)


def _nearest(producers: list[Producer], index: i64) -> i64:
    """The last one above the wait or, if all come round a loop, the last of those."""
    nearest: i64 = producers[0].index
    for producer in producers:
        is_above, was_above = producer.index < index, nearest < index
        if (is_above and not was_above) or (is_above == was_above and producer.index > nearest):
            nearest = producer.index
    return nearest


def _with_first(producers: list[Producer], first: i64) -> list[Producer]:
    others = [each for each in producers if each.index != first]
    return [each for each in producers if each.index == first] + others
