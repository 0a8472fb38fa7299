"""Finds platforms by name, and loads them.

A *variant* is a platform with a few facts changed, for some of its devices: those without `{Fwd}`,
or a first stepping. It keeps the platform's name.
"""

import marshal
import os
from functools import cache
from typing import Any

from iga_deps.errors import IgaDepsError, suggestion
from iga_deps.hardware.platform import Platform
from iga_deps.isa.fields import CLASS_NAMES, MODES, FieldFormat, Mode, find_mode

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
# Package data once installed; beside the package in a checkout.
_FOLDER = os.path.join(_PACKAGE, "platforms")
if not os.path.isdir(_FOLDER):
    _FOLDER = os.path.join(os.path.dirname(_PACKAGE), "platforms")


@cache
def builtin_texts() -> dict[str, str]:
    texts = {}
    for file_name in sorted(os.listdir(_FOLDER)):
        if file_name.endswith(".toml"):
            with open(os.path.join(_FOLDER, file_name), encoding="utf-8") as file:
                texts[file_name.removesuffix(".toml")] = file.read()
    return texts


@cache
def _builtin(name: str) -> Platform:
    # Importing pydantic takes longer than most runs, so only the tests validate the built-in files.
    platform: Platform = _freeze(Platform, _tables()[name])
    return platform


@cache
def _tables() -> dict[str, dict[str, Any]]:
    """An install holds the files already parsed, since importing tomllib would slow every start."""
    parsed = os.path.join(_FOLDER, "all.marshal")
    if os.path.exists(parsed):
        with open(parsed, "rb") as file:
            return dict(marshal.loads(file.read()))
    import tomllib

    return {name: tomllib.loads(text) for name, text in builtin_texts().items()}


def _freeze(kind: Any, value: object) -> Any:
    """A parsed TOML value as a named tuple of type `kind`, with tuples for its lists."""
    if isinstance(value, dict):
        return kind(**{key: _freeze(kind.__annotations__[key], v) for key, v in value.items()})
    return tuple(_freeze(None, item) for item in value) if isinstance(value, list) else value


def builtin_platforms() -> list[Platform]:
    """Oldest first."""
    platforms = [_builtin(name) for name in _tables()]
    return sorted(platforms, key=lambda p: (p.container.iga_platform, p.container.ip_versions))


@cache
def variant_without_forwarding(platform: Platform) -> Platform:
    """The platform as its `without_forwarding` devices have it, under the same name."""
    devices = platform.without_forwarding
    return platform._replace(
        aliases=devices.aliases or platform.aliases,
        dump_names=devices.dump_names or platform.dump_names,
        macros=platform.macros._replace(forwarding=False, src1_change_after=0),
    )


@cache
def first_stepping_of(platform: Platform) -> Platform:
    """The platform with the workarounds of its `first_stepping`, under the same name."""
    stepping = platform.first_stepping
    return platform._replace(
        dump_names=tuple(dict.fromkeys(stepping.dump_names + platform.dump_names)),
        workarounds=tuple(dict.fromkeys(platform.workarounds + stepping.workarounds)),
    )


def is_first_stepping(platform: Platform) -> bool:
    return bool(platform.first_stepping.workarounds) and first_stepping_of(platform) == platform


def variant_for_device(
    platform: Platform, product: int | None, ip_version: tuple[int, ...] | None
) -> Platform:
    """`platform`, or its variant, for a container that states these numbers."""
    devices = platform.without_forwarding
    if product in devices.products or in_ip_ranges(ip_version, devices.ip_versions):
        return variant_without_forwarding(platform)
    if in_ip_ranges(ip_version, platform.first_stepping.ip_versions):
        return first_stepping_of(platform)
    return platform


def in_ip_ranges(version: tuple[int, ...] | None, ranges: tuple[tuple[str, str], ...]) -> bool:
    return version is not None and any(
        _numbers(lowest) <= version <= _numbers(highest) for lowest, highest in ranges
    )


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def named_variant(platform: Platform, name: str) -> Platform | None:
    """`platform` or its variant, whichever goes by `name` in any way and in any case."""
    devices = platform.without_forwarding
    if name.lower() in map(str.lower, devices.aliases + devices.dump_names):
        return variant_without_forwarding(platform)
    stepping = platform.first_stepping
    if name.lower() in map(str.lower, stepping.aliases + stepping.dump_names):
        return first_stepping_of(platform)
    names = (platform.name, *platform.aliases, *platform.dump_names)
    return platform if name.lower() in map(str.lower, names) else None


def _names(table: dict[str, Any]) -> list[str]:
    parts = table, table.get("without_forwarding", {}), table.get("first_stepping", {})
    others = [
        name for part in parts for key in ("aliases", "dump_names") for name in part.get(key, ())
    ]
    return [name.lower() for name in (table["name"], *others)]


@cache
def _search(name: str, in_dump: bool) -> Platform:
    candidates = [
        _builtin(key) for key, table in _tables().items() if name.lower() in _names(table)
    ]
    found = [each for platform in candidates if (each := named_variant(platform, name))]
    if not found:
        known = [platform.name for platform in builtin_platforms()]
        raise IgaDepsError(f"unknown platform `{name[:40]}`; {suggestion(name, known)}")
    # `pvc` is the Xe-HPC that was sold. Only the compiler's own `PVC`, in a dump, is the early one.
    exact = [platform for platform in found if in_dump and name in platform.dump_names]
    aliased = [platform for platform in found if name.lower() in platform.aliases]
    return (exact or aliased or found)[0]


def find_platform(name: "str | os.PathLike[str] | Platform") -> Platform:
    if isinstance(name, Platform):
        return name
    name = os.fspath(name)
    if name.lower().endswith(".toml"):
        from iga_deps.hardware.schema import read_platform

        return read_platform(name, builtin_platforms())
    return _search(name.lower(), False)


def find_dump_platform(name: str) -> Platform:
    """The platform of a `//.platform` line."""
    return _search(name, True)


def require_mode(name: str) -> Mode:
    mode = find_mode(name)
    if mode is None:
        raise IgaDepsError(f"unknown mode `{name}`; {suggestion(name, [m.name for m in MODES])}")
    return mode


def field_format(where: Any, kind: str) -> FieldFormat:
    """The field of class `kind` on a platform, or in a mode given by name."""
    if kind not in CLASS_NAMES:
        raise IgaDepsError(f"unknown class `{kind}`; {suggestion(kind, CLASS_NAMES)}")
    # As a string, `2` is iga64's name for Xe2; as a number, it is mode Three.
    if hasattr(where, "__index__") or (str(where).isalpha() and find_mode(str(where))):
        return _format(require_mode(str(where)), kind)
    return _format(require_mode(find_platform(where).mode), kind)


@cache
def _format(mode: Mode, kind: str) -> FieldFormat:
    return FieldFormat(mode, CLASS_NAMES.index(kind))
