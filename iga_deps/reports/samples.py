"""Lays a profile over a kernel, and charges each stall to the instructions that can cause it."""

import re
from typing import Final, final

from iga_deps.deps.subject import Subject
from iga_deps.errors import IgaDepsError, counted, suggestion
from iga_deps.kernel.kernel import Kernel
from iga_deps.names import short_name
from iga_deps.reports.causes import Causes
from iga_deps.reports.loops import Loop, totals_by_loop
from iga_deps.reports.timing import Model
from iga_deps.reports.unitrace import ACTIVE, DISTANCE_STALL, TOKEN_STALL, Profile, Sample

# The words of a demangled name that its mangled form does not spell out.
_UNSPELLED: Final = frozenset(
    "anonymous namespace auto bool char const double false float int lambda long operator short"
    " signed std true unsigned void volatile".split()
)


@final
class Samples:
    """A profile's samples of one kernel.

    For each instruction, `counts` has its own samples by reason, and `caused` the samples of the
    waits that it can be behind. `causes` lists those producers for each instruction and reason.

    The hardware does not say which of several producers was the late one, so each gets them all.
    """

    def __init__(self, model: Model, profile: Profile, name: str) -> None:
        kernel = model.subject.kernel
        runs = profile.runs[name]
        fitting = _fitting(runs, kernel, profile)
        self._arguments: Final = (kernel, profile, name)
        self.counts: Final[dict[int, dict[str, int]]] = {}
        self.totals: Final[dict[str, int]] = {}
        self.caused: Final[dict[int, int]] = {}
        self.causes: Final[dict[tuple[int, str], list[int]]] = {}
        self.left_out: Final = len(runs) - len(fitting)  # other kernels of the same name
        for run in fitting:
            for sample in run:
                counts = self.counts.setdefault(kernel.index_at(sample.offset), {})
                for reason, count in sample.counts.items():
                    counts[reason] = counts.get(reason, 0) + count
                    self.totals[reason] = self.totals.get(reason, 0) + count
        causes = Causes(model)
        for index, counts in self.counts.items():
            if TOKEN_STALL in counts:
                self._charge(index, TOKEN_STALL, causes.of_tokens(index))
            if DISTANCE_STALL in counts:
                self._charge(index, DISTANCE_STALL, causes.of_distance(index))

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return _restored, self._arguments

    def stalled(self, index: int) -> int:
        counts = self.counts.get(index)
        return 0 if counts is None else sum(counts.values()) - counts.get(ACTIVE, 0)

    def by_loop(self, loops: list[Loop]) -> list[int]:
        """The samples of each loop, outside its inner ones."""
        totals = {index: sum(counts.values()) for index, counts in self.counts.items()}
        return totals_by_loop(loops, totals)

    def _charge(self, index: int, reason: str, producers: list[int]) -> None:
        self.causes[index, reason] = producers
        for producer in producers:
            self.caused[producer] = self.caused.get(producer, 0) + self.counts[index][reason]


def _restored(kernel: Kernel, profile: Profile, name: str) -> Samples:
    return Samples(Model(Subject(kernel)), profile, name)


def names_for(profile: Profile, kernel: Kernel) -> list[str]:
    """The names in the profile that may be this kernel's. There they are demangled."""
    if kernel.name in profile.runs:
        return [kernel.name]
    if not kernel.name.startswith("_Z"):
        return []
    spelled = {name: _spelled_letters(name, kernel.name) for name in profile.runs}
    most = max(spelled.values())
    return [name for name, letters in spelled.items() if letters == most > 0]


def _spelled_letters(demangled: str, mangled: str) -> int:
    """How much of `mangled` the words of `demangled` account for, or 0 if one is not there."""
    words = set(re.findall(r"\b[A-Za-z_]\w*", demangled)) - _UNSPELLED
    if all([f"{len(word)}{word}" in mangled for word in words]):
        return sum([len(word) for word in words])
    return 0


def name_for(profile: Profile, kernel: Kernel, chosen: str | None) -> str:
    names = names_for(profile, kernel) if chosen is None else [chosen]
    if len(names) == 1 and names[0] in profile.runs:
        return names[0]
    wanted = kernel.name if chosen is None else chosen
    fault = "several kernels that could be" if len(names) > 1 else "no samples of"
    hint = suggestion(wanted, (names if len(names) > 1 else list(profile.runs))[:20])
    raise IgaDepsError(
        f"it has {fault} `{short_name(wanted)}`; for --profile-kernel, {hint}", profile.path
    )


def _fitting(runs: list[list[Sample]], kernel: Kernel, profile: Profile) -> list[list[Sample]]:
    """The tables of samples in which every offset starts an instruction.

    A table that fits badly beside one that fits is another kernel of the same name. A single stray
    offset that breaks the order of a table is more likely damage.
    """
    strays = [[s for s in run if not 0 <= kernel.index_at(s.offset) < len(kernel)] for run in runs]
    fitting = [run for run, stray in zip(runs, strays, strict=True) if not stray]
    for run, stray in zip(runs, strays, strict=True):
        if stray and (not fitting or (len(stray) == 1 and not profile.tells_kernels_apart)):
            raise IgaDepsError(
                f"no instruction of {short_name(kernel.name)} starts at {stray[0].offset:#x}, so"
                f" this is a profile of another build ({len(stray)} of"
                f" {counted(len(run), 'offset')} do not fit its {kernel.offsets()[-1]:#x} bytes)",
                profile.path,
                stray[0].line,
            )
    return fitting
