"""`cost`, `explain` and `dependencies`."""

import os
from typing import TYPE_CHECKING, Unpack

from iga_deps.api.loading import read_file
from iga_deps.api.options import TargetOptions, retargeted
from iga_deps.deps.subject import Subject
from iga_deps.errors import IgaDepsError
from iga_deps.kernel.kernel import Kernel
from iga_deps.reports.dependencies import Dependencies
from iga_deps.reports.explanation import Explanation
from iga_deps.reports.timing import Cost, Model
from iga_deps.reports.unitrace import Profile, parse_profile

if TYPE_CHECKING:
    from iga_deps.api.running import Run


def cost(kernel: Kernel, *, memory_factor: int = 1, **options: Unpack[TargetOptions]) -> Cost:
    """Syncs, cycles and floor in the static model. A missing wait looks fast, so lint first."""
    return Model(Subject(retargeted(kernel, options)), memory_factor).cost()


def explain(
    kernel: Kernel,
    *,
    against: Kernel | None = None,
    profile: str | os.PathLike[str] | Profile | None = None,
    profile_kernel: str | None = None,
    run: "Run | None" = None,
    against_run: "Run | None" = None,
    **options: Unpack[TargetOptions],
) -> Explanation:
    """What each wait and each trip of a loop costs, and what each wait is for.

    `against` is the kernel before an edit. `profile` is a file of unitrace's stall samples, and
    `profile_kernel` the kernel's name there, if that is not its own.

    `run` is a run of this kernel with `trace=`, and the path of its traced thread is then the one
    that is timed. With `against`, `against_run` has to be the same for that kernel.
    """
    if profile is not None and not isinstance(profile, Profile):
        profile = parse_profile(read_file(os.fspath(profile)), os.fspath(profile))
    old = None if against is None else retargeted(against, options)
    if against is not None and (run is None) != (against_run is None):
        raise IgaDepsError("to compare two kernels, give a run of both or of neither")
    paths = _executed(kernel, run), None if against is None else _executed(against, against_run)
    return Explanation(Subject(retargeted(kernel, options)), old, profile, profile_kernel, *paths)


def _executed(kernel: Kernel, run: "Run | None") -> list[range] | None:
    """The stretches of `kernel` that the traced thread ran. Those of other kernels are left out."""
    if run is None:
        return None
    if not run.is_complete:
        stop = run.diagnostics[-1]
        raise IgaDepsError(f"the run stopped at {stop.place}: {stop.message}", kernel.path)
    if run.kernel.instructions != kernel.instructions:
        raise IgaDepsError("this is not the kernel that was run", kernel.path)
    if not run.path:
        message = f"no thread of the run was traced; choose one from 0 to {run.threads - 1}"
        raise IgaDepsError(message, kernel.path)
    return [range(each.start, each.end) for each in run.path if each.kernel is run.kernel]


def dependencies(kernel: Kernel, **options: Unpack[TargetOptions]) -> Dependencies:
    """Which instructions have to follow which, on any path. Annotations play no part."""
    return Dependencies(retargeted(kernel, options))
