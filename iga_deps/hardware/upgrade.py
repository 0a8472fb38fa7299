"""Brings the table of a platform file in an older format up to date.

Such a file cannot mention what later formats added, so its silence switches nothing off. It takes
those settings from its *models*: the built-in platforms with its encoding and mode, which describe
the same hardware. Where they differ, or where there is none, it gets the choice that waits for
more. Values of the wrong type are left alone, so that validation reports them.
"""

from typing import Any

from iga_deps.hardware.platform import Platform

# Each of these only adds waits.
_WAITS_OF_FORMAT_2 = (
    "indirect-source-drain",
    "fused-sends",
    "leading-byte-block",
    "skipped-wait",
    "ray-query-wait",
)
_WAITS_OF_FORMAT_3 = ("slm-store-fence-wait",)


def upgrade(table: dict[str, Any], builtin: list[Platform]) -> None:
    if type(table.get("format")) is not int:
        return
    models = [each for each in builtin if each.encoding == table.get("encoding")]
    models = [each for each in models if each.mode == table.get("mode")] or models
    if table["format"] == 1:
        _upgrade_format_1(table, models, builtin)
    if table["format"] == 2:
        _upgrade_format_2(table, models)


def _upgrade_format_1(
    table: dict[str, Any], models: list[Platform], builtin: list[Platform]
) -> None:
    table["format"] = 2
    _add_waits(table, _WAITS_OF_FORMAT_2, models)
    if models:  # on other hardware, what looks like a dummy dpas needs its wait
        _add_waits(table, ("dummy-dpas",), models)
    _extend(table, "opcodes", ["mac", "mach"])  # format 1 took these for universal
    for key in ("bare_distance_works_on_mov", "null_mov_discards", "flat_src1"):
        _add_exception(table, key, models)
    registers, macros = [each.registers for each in models], [each.macros for each in models]
    _add_exception(table.get("registers"), "interlock_retires_pipe", registers)
    _add_exception(table.get("macros"), "src1_may_change", macros)
    _default(table.get("windows"), "dpas", max(each.windows.dpas for each in models or builtin))
    for each in models:
        _default(table, "without_forwarding", each.without_forwarding._asdict())


def _upgrade_format_2(table: dict[str, Any], models: list[Platform]) -> None:
    table["format"] = 3
    _add_waits(table, _WAITS_OF_FORMAT_3, models)
    registers = [each.registers for each in models]
    _add_exception(table.get("registers"), "token_flag_write_is_ordered", registers)
    for each in models:
        if each.first_stepping.workarounds:
            _default(table, "first_stepping", each.first_stepping._asdict())


def _add_waits(table: dict[str, Any], names: tuple[str, ...], models: list[Platform]) -> None:
    """Switch on each of these workarounds that some model has, or all if there is no model."""
    needed = {name for each in models for name in each.workarounds} if models else set(names)
    _extend(table, "workarounds", [name for name in names if name in needed])


def _add_exception(section: object, key: str, models: list[Any]) -> None:
    """A fact that spares a wait holds only if there are models, and all of them have it."""
    _default(section, key, bool(models) and all(getattr(each, key) for each in models))


def _extend(table: dict[str, Any], key: str, names: list[str]) -> None:
    if isinstance(table.get(key), list):
        table[key] += [name for name in names if name not in table[key]]


def _default(table: object, key: str, value: object) -> None:
    if isinstance(table, dict):
        table.setdefault(key, value)
