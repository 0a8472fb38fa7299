"""Explains the annotations as written: what each wait is for, and what it costs."""

from heapq import nsmallest
from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.waits import NO_WAITS
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.pipes import TOKEN
from iga_deps.kernel.kernel import Kernel
from iga_deps.linter.analysis import find_all, strict_uses
from iga_deps.linter.findings import NOBODY
from iga_deps.linter.subject import Subject
from iga_deps.linter.uses import TOKEN_PART, spelled_waits, wait_id
from iga_deps.reports.comparison import compare
from iga_deps.reports.loops import Loop, find_loops, modelled_weights, unit_name
from iga_deps.reports.macro_ends import macro_ends
from iga_deps.reports.names import Names
from iga_deps.reports.samples import Samples, name_for
from iga_deps.reports.timing import Model
from iga_deps.reports.unitrace import ACTIVE, DISTANCE_STALL, TOKEN_STALL, Profile

COSTLIEST: Final = 5
_RETIRED: Final = "retired by it"


@final
@mypyc_attr(acyclic=True)
class Producer:
    """Why a wait is there: it keeps `consumer` from `index`. Both are instructions."""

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
    """`stall` is in modelled cycles, over all traces. The first producer is the one that decides.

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
    ) -> None:
        self.index: Final = index
        self.pipe: Final = pipe
        self.reads: Final = reads
        self.writes: Final = writes
        self.waits: Final = waits
        self.macro: Final = macro
        self.samples: Final = samples
        self.caused: Final = caused
        stall = 0
        for wait in waits:
            stall += wait.stall
        self.stall: Final = stall

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        texts = self.pipe, self.reads, self.writes
        return Row, (self.index, *texts, self.waits, self.macro, self.samples, self.caused)


@final
class Explanation:
    """`profile_kernel` chooses among the names in the profile, where the kernel's own does not."""

    def __init__(
        self,
        subject: Subject,
        against: Kernel | None = None,
        profile: Profile | None = None,
        profile_kernel: str | None = None,
    ) -> None:
        kernel, model = subject.kernel, Model(subject)
        samples = None
        if profile is not None:
            samples = Samples(model, profile, name_for(profile, kernel, profile_kernel))
        loops = find_loops(model)
        self.kernel: Final = kernel
        self.samples: Final = samples
        self.cost: Final = model.cost()
        self.loops: Final = loops
        self.against: Final = None if against is None else compare(against, model, loops)
        self.errors: Final = sum([finding.is_error() for finding in find_all(subject, False)])
        uses, required = strict_uses(subject, looks_near=True)
        self._arguments: Final = (kernel, against, profile, profile_kernel)
        self._model: Final = model
        self._uses: Final = uses
        self._required: Final = required
        self._macro_ends: Final = macro_ends(subject)
        self._names: Final = Names(kernel.target.grf_bytes)

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return _restored, self._arguments

    def __repr__(self) -> str:
        return f"<Explanation of {self.kernel.name}: {self.cost.cycles} modelled cycles>"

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
        return Row(index, pipe, reads, writes, self.waits(index), ending, counts, caused)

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

    def costliest(self) -> list[Wait]:
        """By modelled cycles or, with a profile, by samples."""
        if self.samples is not None:
            return self._most_sampled(self.samples)
        stalls = [(-int(stall.cycles), wait) for wait, stall in self.cost.stalls.items()]
        places = {wait >> 6 for _, wait in nsmallest(COSTLIEST, stalls)}
        waits = [each for index in places for each in self.waits(index)]
        ranked = sorted(
            [(-each.stall, each.index, n) for n, each in enumerate(waits) if each.stall]
        )
        return [waits[n] for _, _, n in ranked[:COSTLIEST]]

    def hottest_loops(self) -> list[Loop]:
        """All loops, by the samples or else the modelled cycles outside their inner loops."""
        weights = modelled_weights(self.loops)
        own = [0] * len(weights) if self.samples is None else self.samples.by_loop(self.loops)
        ranked = sorted([(-own[n], -weights[n], n) for n in range(len(weights))])
        return [self.loops[n] for _, _, n in ranked]

    def hottest_loop(self) -> Loop | None:
        """None without loops, and if no sample of a profile lies in one."""
        if not self.loops or (
            self.samples is not None and not any(self.samples.by_loop(self.loops))
        ):
            return None
        return self.hottest_loops()[0]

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

    def at_pc(self, pc: int) -> list[int]:
        kernel = self.kernel
        index = kernel.index_at(pc)
        if not 0 <= index < len(kernel.instructions):
            size = kernel.offsets()[-1]
            message = f"no instruction of {kernel.name} starts at {pc:#x}; it has {size:#x} bytes"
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
            for use in record.uses
        ]
        rule = self._required.get(wait)
        note = "" if rule is None else f"a rule asks for it here ({rule})"
        if not producers:
            retired = record.retires
            idle = "it retires nothing" if retired == NOBODY else "no hazard nearby needs it"
            note = note or idle
            if retired != NOBODY and stall is None:
                producers.append(Producer(retired, index, _RETIRED, ""))
        if stall is not None and not record.keeps(stall.blocker):
            producers.append(Producer(stall.blocker, index, _RETIRED, ""))
        if len(producers) > 1:
            decider = _nearest(producers, index) if stall is None else stall.blocker
            producers = _with_first(producers, decider)
        return Wait(index, text, 0 if stall is None else int(stall.cycles), producers, note, 0)

    def _most_sampled(self, samples: Samples) -> list[Wait]:
        counts = [
            (-count, index, reason)
            for index, by_reason in samples.counts.items()
            for reason, count in by_reason.items()
            if reason != ACTIVE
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


def _restored(
    kernel: Kernel, against: Kernel | None, profile: Profile | None, profile_kernel: str | None
) -> Explanation:
    return Explanation(Subject(kernel), against, profile, profile_kernel)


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
