"""`cost`, `explain` and `dependencies`."""

from typing import Unpack

from iga_deps.api.options import TargetOptions, retargeted
from iga_deps.kernel.kernel import Kernel
from iga_deps.linter.subject import Subject
from iga_deps.reports.dependencies import Dependencies
from iga_deps.reports.explanation import Explanation
from iga_deps.reports.timing import Cost, measure


def cost(kernel: Kernel, *, memory_factor: int = 1, **options: Unpack[TargetOptions]) -> Cost:
    """Syncs, cycles and floor in the static model. A missing wait looks fast, so lint first."""
    return measure(Subject(retargeted(kernel, options)), memory_factor)


def explain(kernel: Kernel, **options: Unpack[TargetOptions]) -> Explanation:
    """What each wait is for and what it costs, instruction by instruction."""
    return Explanation(Subject(retargeted(kernel, options)))


def dependencies(kernel: Kernel, **options: Unpack[TargetOptions]) -> Dependencies:
    """Which instructions have to follow which, on any path. Annotations play no part."""
    return Dependencies(retargeted(kernel, options))
