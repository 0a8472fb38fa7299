"""Settles a kernel's target from the options, the file itself and the configuration.

Each of those origins gives a *layer* of settings, and the first layer that has a setting decides
it. Only the platform is special: an option that contradicts the file is an error.
"""

import re
from typing import Any, Final, final

from iga_deps.errors import IgaDepsError
from iga_deps.hardware.catalog import (
    find_dump_platform,
    find_platform,
    first_stepping_of,
    is_first_stepping,
    named_variant,
    variant_without_forwarding,
)
from iga_deps.hardware.platform import Platform
from iga_deps.hardware.target import Target, make_target

# The compiler puts the functions that are called by address into a "kernel" of this name, behind a
# stub that only ends the thread.
FUNCTION_HOLDER: Final = "Intel_Symbol_Table_Void_Program"
STATED_COUNTS: Final = "//.thread_config"


@final
class Layer:
    """Settings from one origin, by the names of the options. With `kernel`, only for that one."""

    def __init__(self, origin: str, values: dict[str, Any], kernel: str | None = None) -> None:
        self.origin: Final = origin
        self.values: Final = {key: value for key, value in values.items() if value is not None}
        self.kernel: Final = kernel


@final
class Request:
    """What the user asks for: the layers `above` what a file states, and those `below` it."""

    def __init__(self, above: list[Layer], below: list[Layer]) -> None:
        self.above: Final = above
        self.below: Final = below

    def layers(self, kernel: str, stated: list[Layer]) -> list[Layer]:
        return [each for each in self.above + stated + self.below if each.kernel in (None, kernel)]

    def names_platform(self, kernel: str) -> bool:
        return first(self.layers(kernel, []), "platform", {}) is not None

    def resolve(
        self, kernel: str, stated: list[Layer], text: bytes = b""
    ) -> tuple[Target, dict[str, str]]:
        """The target, and the origin of each setting that is not the platform's default."""
        layers = self.layers(kernel, stated)
        origins: dict[str, str] = {}
        platform = _platform(layers, stated, origins)
        switches: dict[str, bool] = {}
        for layer in reversed(layers):
            enabled, disabled = layer.values.get("with", ()), layer.values.get("without", ())
            for name in (*enabled, *disabled):
                if name in enabled and name in disabled:
                    raise IgaDepsError(f"workaround `{name}` is switched both on and off")
                switches[name] = name in enabled
                origins[name] = layer.origin
        mode = first(layers, "mode", origins)
        grfs = first(layers, "grf", origins)
        if kernel == FUNCTION_HOLDER and origins.get("grf") == STATED_COUNTS:
            grfs = _holder_grfs(platform, grfs, text)
        target = make_target(
            platform,
            grfs,
            first(layers, "tokens", origins),
            None if mode is None else str(mode),
            tuple([name for name, on in switches.items() if on]),
            tuple([name for name, on in switches.items() if not on]),
        )
        return target, origins


def _holder_grfs(platform: Platform, stated: int, text: bytes) -> int:
    """The smallest count of GRFs that holds every register which the function holder names.

    The count that it states is only that of the stub. Its functions may have more, and each names
    its last GRF, since that holds its stack frame.
    """
    registers = platform.registers
    # The pattern starts with a literal `r` and looks back, which is much faster than `\br`.
    named = [int(number) for number in set(re.findall(rb"r(?<!\wr)(\d{1,3})\b", text))]
    highest = max([*named, registers.default_grfs - 1])
    counts = [count for count in registers.grf_counts if count >= stated and count > highest]
    return min(counts) if counts and stated in registers.grf_counts else stated


def settled(target: Target) -> Layer:
    """The settings that give `target` again."""
    usual = set(target.platform.workarounds)
    values = {
        "platform": target.platform,
        "grf": target.grfs,
        "tokens": target.tokens,
        "mode": target.mode.name,
        "with": sorted(target.workarounds - usual),
        "without": sorted(usual - target.workarounds),
    }
    return Layer("the kernel", values)


def first(layers: list[Layer], key: str, origins: dict[str, str]) -> Any:
    """The value that counts for `key`, or None. Where it came from is added to `origins`."""
    for layer in layers:
        if key in layer.values:
            origins[key] = layer.origin
            return layer.values[key]
    return None


def _platform(layers: list[Layer], stated: list[Layer], origins: dict[str, str]) -> Platform:
    asked = first(layers, "platform", origins)
    if asked is None:
        raise IgaDepsError(
            "the platform is not known; pass -p NAME, or begin the file with `//.platform NAME`"
        )
    own: dict[str, str] = {}
    written = first(stated, "platform", own)
    if written is None:
        return find_platform(asked)
    if own["platform"] == origins["platform"]:
        return _stated_platform(written)
    agreed = _agreed_platform(asked, written)
    if agreed is not None:
        return agreed
    platform, actual = find_platform(asked), _stated_platform(written)
    shown = written if isinstance(written, str) else actual.name
    raise IgaDepsError(
        f"{origins['platform']} says {platform.name}, but {own['platform']} says {shown}"
        f" ({actual.name}); leave out or correct one of them"
    )


def _agreed_platform(asked: Any, written: Any) -> Platform | None:
    """The platform that an option and the file both name, or None if they contradict each other.

    If they name two variants of one platform, the more cautious one counts.
    """
    platform = find_platform(asked)
    if isinstance(written, str) and written.lower() == platform.name.lower():
        return platform  # the name of a user's own platform is known nowhere else
    if isinstance(written, str) and written in platform.dump_names:
        return named_variant(platform, written)
    actual = _stated_platform(written)
    if platform.name == actual.name or set(platform.dump_names) & set(actual.dump_names):
        if platform.macros.forwarding and not actual.macros.forwarding:
            return variant_without_forwarding(platform)
        return first_stepping_of(platform) if is_first_stepping(actual) else platform
    # An encoding's name does not contradict a platform that uses it.
    return actual if isinstance(asked, str) and asked.lower() == actual.encoding else None


def _stated_platform(written: Any) -> Platform:
    return written if isinstance(written, Platform) else find_dump_platform(written)
