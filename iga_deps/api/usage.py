"""`usage`."""

from collections.abc import Mapping
from typing import Unpack

from iga_deps.api.options import TargetOptions, retargeted
from iga_deps.kernel.kernel import Kernel
from iga_deps.reports.usage import Usage


def usage(
    kernel: Kernel, estimate: Mapping[str, int] | None = None, **options: Unpack[TargetOptions]
) -> Usage:
    """The registers touched under each label, and the peaks of live registers and of tokens.

    `estimate` gives the most registers expected for a label or for `total`. A buffer's label
    is expected to stay within what was claimed for it.
    """
    return Usage(retargeted(kernel, options), estimate or {})
