"""Reports the waits that protect nothing, each with the wait that makes it so."""

from typing import Final, final

from iga_deps.deps.subject import NOBODY, Subject
from iga_deps.deps.wait_ids import DISTANCE_PART, TOKEN_PART, spelled_waits
from iga_deps.isa.swsb import ALL, MAX_TOKENS, PIPES
from iga_deps.linter.findings import STRICT_LEVEL, Finding
from iga_deps.linter.local.pinned import aligned_dummies, last_pinned
from iga_deps.linter.needless.wait_uses import WaitUses
from iga_deps.linter.rules import NEEDLESS_WAIT


def find_needless(subject: Subject, uses: WaitUses, required: dict[int, str]) -> list[Finding]:
    findings: list[Finding] = []
    above = _WaitsAbove(subject)
    fixed = subject.kernel.fixed_places() | _padding(subject)
    placed = _last_placed(subject)
    for index in range(len(subject.instructions)):
        idle: list[tuple[int, str]] = []
        for wait, text in spelled_waits(subject, index):
            if index not in fixed and is_needless(subject, wait, uses, required):
                idle.append((wait, text))
            else:
                above.add(wait)
        if idle:
            finding = _finding(subject, uses, above, idle)
            if index < placed and subject.instructions[index].only_waits():
                finding.advice += ", but keep the instruction: later code counts on its offset"
            findings.append(finding)
        above.issue(index)
    return findings


def is_needless(subject: Subject, wait: int, uses: WaitUses, required: dict[int, str]) -> bool:
    notes = subject.instructions[wait >> 6].notes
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
    """The last instruction that depends on where it is, which deleting a line above it changes."""
    kernel = subject.kernel
    places = [last_pinned(subject)]
    for each in kernel.references.displacements:
        places.append(max(each.origin, each.target) >> 1)
    return max(places)


@final
class _WaitsAbove:
    """The needed waits, read straight down the text. They word a finding and prove nothing."""

    def __init__(self, subject: Subject) -> None:
        self.subject: Final = subject
        self.counts: Final = [0] * PIPES
        self.by_pipe: Final = [(0, NOBODY)] * PIPES  # the count that is retired, and by which
        self.by_token: Final = [NOBODY] * MAX_TOKENS

    def add(self, wait: int) -> None:
        for pipe, count in self._counts_named(wait):
            self.by_pipe[pipe] = max(self.by_pipe[pipe], (count, wait >> 6))
        for token in self._tokens_named(wait):
            self.by_token[token] = wait >> 6

    def issue(self, index: int) -> None:
        pipe = self.subject.ops(False)[index].pipe
        if pipe >= 0:
            self.counts[pipe] += 1
        elif self.subject.sets_token(index):
            self.by_token[self.subject.swsb(index).token] = NOBODY

    def cover(self, wait: int) -> int:
        """The instruction whose wait has retired what this one names, or `NOBODY`."""
        covers = [self.by_token[token] for token in self._tokens_named(wait)]
        for pipe, count in self._counts_named(wait):
            retired, index = self.by_pipe[pipe]
            covers.append(index if count <= retired else NOBODY)
        return max([NOBODY, *covers])

    def _counts_named(self, wait: int) -> list[tuple[int, int]]:
        if wait & 63 != DISTANCE_PART:
            return []
        swsb = self.subject.waits(wait >> 6, False)
        named = int(swsb.pipe)
        counts = [(pipe, self.counts[pipe] - int(swsb.distance) + 1) for pipe in range(PIPES)]
        return [(pipe, count) for pipe, count in counts if named in (pipe, ALL) and count > 0]

    def _tokens_named(self, wait: int) -> list[int]:
        part = wait & 63
        if part == TOKEN_PART:
            return [self.subject.swsb(wait >> 6).token]
        if part == DISTANCE_PART:
            return []
        return [part] if part < MAX_TOKENS else list(range(MAX_TOKENS))


def _finding(
    subject: Subject, uses: WaitUses, above: _WaitsAbove, idle: list[tuple[int, str]]
) -> Finding:
    names = " and ".join([f"`{text}`" for _, text in idle])
    wait = idle[0][0]
    record = uses.of(wait)
    cover = record.covered_by
    if cover < 0 and record.retires == NOBODY:
        cover = above.cover(wait)
    if cover >= 0:
        why = f"the wait at {subject.kernel.place(cover)} already covers it"
    elif record.retires != NOBODY:
        producer = subject.kernel.place(record.retires)
        why = f"nothing depends on {producer} before it is retired anyway"
    else:
        why = "nothing that it names is pending on any path"
    finding = Finding(NEEDLESS_WAIT, STRICT_LEVEL, wait >> 6, f"no hazard needs {names}: {why}")
    finding.producer = cover if cover >= 0 else record.retires
    finding.leave_to_assigner(f"remove {names}")
    return finding
