"""Reports the waits that protect nothing, and says why each is needless."""

from typing import Final, final

from iga_deps.deps.instructions.wait_ids import (
    ALL_TOKENS_PART,
    DISTANCE_PART,
    TOKEN_PART,
    index_of_wait,
    part_of_wait,
    spelled_waits,
)
from iga_deps.deps.subject import NOBODY, Subject
from iga_deps.isa.swsb import ALL, MAX_TOKENS, PIPES
from iga_deps.kernel.offsets import place_of
from iga_deps.linter.findings import STRICT_LEVEL, Finding
from iga_deps.linter.local.pinned import aligned_dummies, last_pinned
from iga_deps.linter.needless.wait_uses import WaitUses
from iga_deps.linter.rules import NEEDLESS_WAIT


def find_needless(subject: Subject, uses: WaitUses, required: dict[int, str]) -> list[Finding]:
    """`required` has the waits that a rule asks for by their position, whatever is pending."""
    findings: list[Finding] = []
    above = _WaitsAbove(subject)
    fixed = subject.kernel.fixed_places() | _padding(subject)
    last_placed = _last_placed(subject)
    for index in range(len(subject.instructions)):
        needless: list[tuple[int, str]] = []
        for wait, text in spelled_waits(subject, index):
            if index not in fixed and is_needless(subject, wait, uses, required):
                needless.append((wait, text))
            else:
                above.add(wait)
        if needless:
            finding = _finding(subject, uses, above, needless)
            if index < last_placed and subject.instructions[index].only_waits():
                finding.advice += ", but keep the instruction: later code counts on its offset"
            findings.append(finding)
        above.issue(index)
    return findings


def is_needless(subject: Subject, wait: int, uses: WaitUses, required: dict[int, str]) -> bool:
    notes = subject.instructions[index_of_wait(wait)].notes
    if notes is not None and (notes.keep or notes.after or notes.after_bytes):
        return False
    return not uses.of(wait).is_needed and wait not in required


def _padding(subject: Subject) -> set[int]:
    """M4: the syncs directly before a dummy dpas that has to be aligned."""
    syncs: set[int] = set()
    for index in aligned_dummies(subject):
        while index > 0 and subject.instructions[index - 1].only_waits():
            index -= 1
            syncs.add(index)
    return syncs


def _last_placed(subject: Subject) -> int:
    """The last instruction whose offset matters, so that no line above it may be deleted."""
    indices = [last_pinned(subject)]
    for each in subject.kernel.references.displacements:
        indices.append(place_of(max(each.origin, each.target)))
    return max(indices)


@final
class _WaitsAbove:
    """Reads the needed waits straight down the text, to name one that covers a needless wait.

    It ignores branches, so it serves only the wording of a finding, and proves nothing.
    """

    def __init__(self, subject: Subject) -> None:
        self.subject: Final = subject
        self.counts: Final = [0] * PIPES
        # How many instructions of each pipe are retired, and which instruction waited for them.
        self.by_pipe: Final = [(0, NOBODY)] * PIPES
        self.by_token: Final = [NOBODY] * MAX_TOKENS  # who has waited since it was last set

    def add(self, wait: int) -> None:
        index: int = index_of_wait(wait)
        for pipe, count in self._counts_retired_by(wait):
            self.by_pipe[pipe] = max(self.by_pipe[pipe], (count, index))
        for token in self._tokens_of(wait):
            self.by_token[token] = index

    def issue(self, index: int) -> None:
        pipe = self.subject.ops(False)[index].pipe
        if pipe >= 0:
            self.counts[pipe] += 1
        elif self.subject.sets_token(index):
            self.by_token[self.subject.swsb(index).token] = NOBODY

    def covering(self, wait: int) -> int:
        """The instruction whose wait has retired what this one names, or `NOBODY`."""
        covers = [self.by_token[token] for token in self._tokens_of(wait)]
        for pipe, count in self._counts_retired_by(wait):
            retired, index = self.by_pipe[pipe]
            covers.append(index if count <= retired else NOBODY)
        return max([NOBODY, *covers])

    def _counts_retired_by(self, wait: int) -> list[tuple[int, int]]:
        if part_of_wait(wait) != DISTANCE_PART:
            return []
        waits = self.subject.waits(index_of_wait(wait), False)
        counts = [(pipe, self.counts[pipe] - int(waits.distance) + 1) for pipe in range(PIPES)]
        return [(pipe, count) for pipe, count in counts if waits.pipe in (pipe, ALL) and count > 0]

    def _tokens_of(self, wait: int) -> list[int]:
        part: int = part_of_wait(wait)
        if part == TOKEN_PART:
            return [self.subject.swsb(index_of_wait(wait)).token]
        if part == ALL_TOKENS_PART:
            return list(range(MAX_TOKENS))
        return [] if part == DISTANCE_PART else [part]


def _finding(
    subject: Subject, uses: WaitUses, above: _WaitsAbove, needless: list[tuple[int, str]]
) -> Finding:
    """One finding names all needless waits of an instruction, and explains the first."""
    names = " and ".join([f"`{text}`" for _, text in needless])
    wait = needless[0][0]
    record = uses.of(wait)
    cover = record.covered_by
    if cover == NOBODY and record.retires == NOBODY:
        cover = above.covering(wait)
    if cover != NOBODY:
        why = f"the wait at {subject.kernel.place(cover)} already covers it"
    elif record.retires != NOBODY:
        producer = subject.kernel.place(record.retires)
        why = f"nothing depends on {producer} before it is retired anyway"
    else:
        why = "nothing that it names is pending on any path"
    message = f"no hazard needs {names}: {why}"
    finding = Finding(NEEDLESS_WAIT, STRICT_LEVEL, index_of_wait(wait), message)
    finding.producer = record.retires if cover == NOBODY else cover
    finding.advise(f"remove {names}")
    return finding
