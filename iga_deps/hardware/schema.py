"""Validates TOML that users wrote. Importing this module imports pydantic."""

import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from iga_deps.errors import IgaDepsError, suggestion
from iga_deps.hardware.platform import WORKAROUNDS, Platform
from iga_deps.hardware.upgrade import upgrade
from iga_deps.isa.fields import MODES, find_mode
from iga_deps.isa.opcodes import MATH_BINARY, MATH_UNARY, OPCODES

Model = TypeVar("Model")


def read_toml(path: str) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return tomllib.loads(file.read())
    except OSError as error:
        raise IgaDepsError(f"cannot read it: {error.strerror}", path) from None
    except (ValueError, RecursionError) as error:
        raise IgaDepsError(f"not valid TOML: {error}", path) from None


def validate(model: type[Model], table: dict[str, Any], path: str) -> Model:
    """`table` as a named tuple of type `model`."""
    _refuse_unknown_keys(model, table, path, "")
    try:
        # As JSON, strict validation takes arrays for tuples and tables for named tuples.
        return TypeAdapter(model).validate_json(json.dumps(table, default=str), strict=True)
    except ValidationError as error:
        problems = [f"`{'.'.join(map(str, e['loc']))}`: {e['msg']}" for e in error.errors()]
        raise IgaDepsError("; ".join(problems).replace(" argument", " key"), path) from None


def _refuse_unknown_keys(model: Any, table: dict[str, Any], path: str, prefix: str) -> None:
    for key, value in table.items():
        if key not in model._fields:
            help_text = suggestion(key, list(model._fields))
            raise IgaDepsError(f"unknown key `{prefix}{key}`; {help_text}", path)
        inner = model.__annotations__[key]
        if isinstance(value, dict) and hasattr(inner, "_fields"):
            _refuse_unknown_keys(inner, value, path, f"{prefix}{key}.")


def read_platform(path: str, builtin: list[Platform]) -> Platform:
    """A file of an older format takes what it could not state from the `builtin` platforms."""
    table = read_toml(path)
    upgrade(table, builtin)
    platform = validate(Platform, table, path)
    problems = list(_problems(platform))
    if problems:
        raise IgaDepsError("; ".join(problems), path)
    return platform


def _problems(platform: Platform) -> Iterator[str]:
    """What the types alone do not rule out."""
    mode = find_mode(platform.mode)
    if mode is None:
        yield f"`mode`: {suggestion(platform.mode, [m.name for m in MODES])}"
    functions = [f"math.{name}" for name in MATH_UNARY + MATH_BINARY]
    for key, names, known in (
        ("workarounds", platform.workarounds, list(WORKAROUNDS)),
        ("first_stepping.workarounds", platform.first_stepping.workarounds, list(WORKAROUNDS)),
        ("opcodes", platform.opcodes, [*OPCODES, *functions]),
    ):
        for name in names:
            if name not in known:
                yield f"`{key}`: unknown name `{name}`; {suggestion(name, known)}"
    registers, latency = platform.registers, platform.latency
    tokens = mode.tokens if mode else 32
    cycles = [value for value in latency if isinstance(value, int)]
    for key, values, lowest, highest in (
        ("registers.grf_counts", registers.grf_counts, 32, 512),
        ("registers.tokens", (registers.tokens,), 1, tokens),
        ("registers.large_grf_tokens", (registers.large_grf_tokens,), 1, tokens),
        ("windows", platform.windows.error + platform.windows.strict, 1, 30),
        ("windows.dpas", (platform.windows.dpas,), 1, 100_000),
        ("macros", (platform.macros.src1_entries, platform.macros.src2_entries), 0, 64),
        ("latency", (*cycles, *latency.dpas), 1, 100_000),
    ):
        if not all(lowest <= value <= highest for value in values):
            yield f"`{key}`: values must be from {lowest} to {highest}"
    if registers.default_grfs not in registers.grf_counts:
        yield "`registers.default_grfs` must be one of `registers.grf_counts`"
    if any(error > strict for error, strict in zip(*platform.windows[:2], strict=True)):
        yield "`windows.strict` must be at least `windows.error`"
    ranges = platform.container.ip_versions + platform.without_forwarding.ip_versions
    ranges += platform.first_stepping.ip_versions
    versions = [version for pair in ranges for version in pair]
    if not all(re.fullmatch(r"\d+\.\d+\.\d+", version) for version in versions):
        yield "`ip_versions` must be written like 12.60.7"
