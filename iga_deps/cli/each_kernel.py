"""Makes a report on each kernel of a file, without holding the kernels of a whole library."""

import argparse
from collections.abc import Callable
from typing import NamedTuple

from iga_deps.api.loading import is_machine_code
from iga_deps.cli.settings import Settings
from iga_deps.kernel.kernel import Kernel


class Report(NamedTuple):
    text: str  # with `--format json`, the kernel's entry
    failed: bool = False


def reports_on(
    settings: Settings, arguments: argparse.Namespace, report: Callable[[Kernel], Report]
) -> list[Report]:
    """One for each chosen kernel. With `--kernel`, members with the same code share one."""
    data, name = settings.read(arguments.path), settings.name(arguments.path)
    if not is_machine_code(data, name):
        return list(map(report, settings.chosen_in(data, name, settings.kernel)))
    from iga_deps.cli.jobs import spread_over

    file = settings.program(arguments.path, data).file
    results = file.each_kernel(
        lambda loaded: (loaded.kernel.path, report(loaded.kernel)),
        None if settings.kernel is None else file.distinct_copies(),
        spread=spread_over(None),
    )
    if arguments.format != "json":
        return [made for _, (_, made) in results]
    return [_moved(made, path, file.path_of(copy.member)) for copy, (path, made) in results]


def _moved(entry: Report, path: str, own_path: str) -> Report:
    """The entry of a kernel serves another with the same code, but for its path."""
    import json

    old, new = (f'"path": {json.dumps(each)}' for each in (path, own_path))
    return entry._replace(text=entry.text.replace(old, new, 1))
