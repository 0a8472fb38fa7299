"""Explains the annotations as written: what each wait is for, and what it costs."""

from typing import Final, final

from mypy_extensions import mypyc_attr

from iga_deps.deps.depset import DepSet
from iga_deps.deps.macro_rules import Chain, Member
from iga_deps.deps.macros import DpasMacroBuilder, Macro
from iga_deps.deps.names import describe
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.swsb import NO_SWSB, PIPE_NAMES, SET
from iga_deps.linter.analysis import find_all, strict_uses
from iga_deps.linter.findings import NOBODY, RULE_NAMES
from iga_deps.linter.subject import Subject
from iga_deps.linter.uses import TOKEN_PART, wait_id, written_waits
from iga_deps.reports.timing import measure

COSTLIEST: Final = 5
_REASONS: Final = [
    name.replace("unwaited-", "order after ")
    .replace("missing-", "")
    .replace("needless-wait", "order before a barrier")
    for name in RULE_NAMES
]


@final
@mypyc_attr(acyclic=True)
class Producer:
    """Why a wait is there: it keeps `consumer` from `index`. Both are instructions."""

    def __init__(self, index: int, consumer: int, reason: str, registers: str) -> None:
        self.index: Final = index
        self.consumer: Final = consumer
        self.reason: Final = reason
        self.registers: Final = registers


@final
@mypyc_attr(acyclic=True)
class Wait:
    """`stall` is in modelled cycles, over all traces. `note` stands in for missing producers."""

    def __init__(
        self, index: int, text: str, stall: int, producers: list[Producer], note: str
    ) -> None:
        self.index: Final = index
        self.text: Final = text
        self.stall: Final = stall
        self.producers: Final = producers
        self.note: Final = note


@final
@mypyc_attr(acyclic=True)
class Row:
    """One instruction. `macro` says why a macro ends here, if one does."""

    def __init__(
        self, index: int, pipe: str, reads: str, writes: str, waits: list[Wait], macro: str
    ) -> None:
        self.index: Final = index
        self.pipe: Final = pipe
        self.reads: Final = reads
        self.writes: Final = writes
        self.waits: Final = waits
        self.macro: Final = macro
        stall = 0
        for wait in waits:
            stall += wait.stall
        self.stall: Final = stall


@final
class Explanation:
    def __init__(self, subject: Subject) -> None:
        self.subject: Final = subject
        self.kernel: Final = subject.kernel
        self.cost: Final = measure(subject)
        self.errors: Final = sum([finding.is_error() for finding in find_all(subject, False)])
        uses, required = strict_uses(subject, looks_near=True)
        self._uses: Final = uses
        self._required: Final = required
        self._macro_ends: Final = {macro.members[-1]: macro for macro in _macros(subject)}
        self._names: Final[dict[DepSet, str]] = {}

    @property
    def rows(self) -> list[Row]:
        return [self.row(index) for index in range(len(self.kernel.instructions))]

    def row(self, index: int) -> Row:
        op = self.subject.ops(True)[index]
        pipe = "token" if op.pipe == TOKEN else "" if op.pipe < 0 else PIPE_NAMES[op.pipe]
        if op.pipe >= 0 and self.subject.target.strategy.single:
            pipe = "alu"
        macro = self._macro_ends.get(index)
        ending = "" if macro is None else f"macro of {len(macro)} ends: {macro.reason}"
        return Row(
            index, pipe, self._name(op.reads), self._name(op.writes), self.waits(index), ending
        )

    def waits(self, index: int) -> list[Wait]:
        swsb = self.subject.swsb(index)
        if swsb is NO_SWSB and not self.kernel.instructions[index].operation.only_waits:
            return []
        waits = [self._wait(index, wait, text) for wait, text in written_waits(self.subject, index)]
        stall = self.cost.stalls.get(wait_id(index, TOKEN_PART))
        if swsb.use == SET and stall is not None:
            owner = Producer(stall.blocker, index, "previous owner of the token", "")
            waits.append(Wait(index, f"${swsb.token}", stall.cycles, [owner], ""))
        return waits

    def costliest(self) -> list[Wait]:
        stalls = self.cost.stalls
        worst = sorted([(-int(stall.cycles), wait) for wait, stall in stalls.items()])[:COSTLIEST]
        waits = [each for index in {wait >> 6 for _, wait in worst} for each in self.waits(index)]
        ranked = sorted(
            [(-wait.stall, wait.index, n) for n, wait in enumerate(waits) if wait.stall]
        )
        return [waits[n] for _, _, n in ranked[:COSTLIEST]]

    def at_line(self, line: int) -> list[int]:
        kernel = self.kernel
        found = [n for n in range(len(kernel.instructions)) if kernel.line(n) == line]
        if not found:
            hint = (
                "machine code has no lines; use --pc"
                if kernel.is_binary
                else "no instruction starts there"
            )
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

    def _name(self, positions: DepSet) -> str:
        name = self._names.get(positions)
        if name is None:
            name = self._names[positions] = describe(positions, self.subject.target.grf_bytes)
        return name

    def _wait(self, index: int, wait: int, text: str) -> Wait:
        service = self._uses.of(wait)
        producers = [
            Producer(use.producer, use.consumer, _REASONS[use.rule], self._name(use.shared))
            for use in service.uses
        ]
        stall = self.cost.stalls.get(wait)
        note = ""
        if not producers:
            retired = service.retires
            note = "it retires nothing" if retired == NOBODY else "no hazard nearby needs it"
            note = "a rule asks for it here" if wait in self._required else note
            if retired != NOBODY and stall is None:
                producers.append(Producer(retired, index, "retired by it", ""))
        if stall is not None and not service.keeps(stall.blocker):
            producers.append(Producer(stall.blocker, index, "retired by it", ""))
        return Wait(index, text, 0 if stall is None else int(stall.cycles), producers, note)


def _macros(subject: Subject) -> list[Macro]:
    """As written or, without annotations, as `assign` would form them."""
    kernel = subject.kernel
    builder = DpasMacroBuilder(kernel)
    if not kernel.is_annotated():
        return builder.build()
    macros: list[Macro] = []
    for run in builder.runs(
        [n for n, each in enumerate(kernel.instructions) if not each.only_waits()]
    ):
        members: list[int] = []
        for position, index in enumerate(run):
            members.append(index)
            following = run[position + 1] if position + 1 < len(run) else NOBODY
            if index not in subject.inner_members or following == NOBODY:
                macros.append(Macro(members, [], _why_it_ends(subject, members, following)))
                members = []
    return macros


def _why_it_ends(subject: Subject, members: list[int], following: int) -> str:
    if following == NOBODY:
        return "no dpas follows directly"
    target = subject.target
    run = [Member(subject.instructions[n], target) for n in [*members, following]]
    chain = Chain(run[0], target, False)
    for member in run[1:-1]:
        chain.add(member)
    return chain.fault(run[-1]) or "the annotations end it, though the next dpas could join"
