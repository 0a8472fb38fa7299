"""`cost`, `explain` and `dependencies`."""

import os
from typing import Unpack

from iga_deps.api.loading import read_file
from iga_deps.api.options import TargetOptions, retargeted
from iga_deps.deps.subject import Subject
from iga_deps.kernel.kernel import Kernel
from iga_deps.reports.dependencies import Dependencies
from iga_deps.reports.explanation import Explanation
from iga_deps.reports.timing import Cost, Model
from iga_deps.reports.unitrace import Profile, parse_profile


def cost(kernel: Kernel, *, memory_factor: int = 1, **options: Unpack[TargetOptions]) -> Cost:
    """Syncs, cycles and floor in the static model. A missing wait looks fast, so lint first."""
    return Model(Subject(retargeted(kernel, options)), memory_factor).cost()


def explain(
    kernel: Kernel,
    *,
    against: Kernel | None = None,
    profile: str | os.PathLike[str] | Profile | None = None,
    profile_kernel: str | None = None,
    **options: Unpack[TargetOptions],
) -> Explanation:
    """What each wait and each trip of a loop costs, and what each wait is for.

    `against` is the kernel before an edit. `profile` is a file of unitrace's stall samples, and
    `profile_kernel` the kernel's name there, if that is not its own.
    """
    if profile is not None and not isinstance(profile, Profile):
        profile = parse_profile(read_file(os.fspath(profile)), os.fspath(profile))
    old = None if against is None else retargeted(against, options)
    return Explanation(Subject(retargeted(kernel, options)), old, profile, profile_kernel)


def dependencies(kernel: Kernel, **options: Unpack[TargetOptions]) -> Dependencies:
    """Which instructions have to follow which, on any path. Annotations play no part."""
    return Dependencies(retargeted(kernel, options))
