"""Brings the table of a format-1 platform file up to date.

Such a file cannot mention what format 2 added, so its silence switches nothing off. It takes
those settings from the built-in platforms with its encoding and mode, which describe the same
hardware. Where they differ, or where there is none, it gets the choice that waits for more.
"""

from typing import Any

from iga_deps.hardware.platform import Platform

# Each of these only adds waits.
_NEW_WAITS = (
    "indirect-source-drain",
    "fused-sends",
    "leading-byte-block",
    "skipped-wait",
    "ray-query-wait",
)


def upgrade_format_1(table: dict[str, Any], builtin: list[Platform]) -> None:
    """Values of the wrong type are left for validation to report."""
    models = [each for each in builtin if each.encoding == table.get("encoding")]
    models = [each for each in models if each.mode == table.get("mode")] or models
    table["format"] = 2
    _extend(table, "workarounds", _new_workarounds(models))
    _extend(table, "opcodes", ["mac", "mach"])  # format 1 took these for universal
    for section, key in (
        ("", "bare_distance_works_on_mov"),
        ("", "null_mov_discards"),
        ("", "flat_src1"),
        ("registers", "interlock_retires_pipe"),
        ("macros", "src1_may_change"),
    ):
        facts = [getattr(getattr(each, section) if section else each, key) for each in models]
        _default(table.get(section) if section else table, key, bool(facts) and all(facts))
    _default(table.get("windows"), "dpas", max(each.windows.dpas for each in models or builtin))
    for each in models:
        _default(table, "without_forwarding", each.without_forwarding._asdict())


def _new_workarounds(models: list[Platform]) -> list[str]:
    if not models:
        return list(_NEW_WAITS)  # elsewhere, what looks like a dummy dpas needs its wait
    names = (*_NEW_WAITS, "dummy-dpas")
    return [name for name in names if any(name in each.workarounds for each in models)]


def _extend(table: dict[str, Any], key: str, names: list[str]) -> None:
    if isinstance(table.get(key), list):
        table[key] += [name for name in names if name not in table[key]]


def _default(table: object, key: str, value: object) -> None:
    if isinstance(table, dict):
        table.setdefault(key, value)
