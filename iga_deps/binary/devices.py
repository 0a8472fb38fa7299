"""Finds the platform of a program from what its container and the user say."""

from collections.abc import Callable

from iga_deps.binary.image import Device
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.catalog import (
    builtin_platforms,
    find_platform,
    in_ip_ranges,
    variant_for_device,
)
from iga_deps.hardware.platform import Container, Platform
from iga_deps.hardware.settings import Request, first


def candidates(device: Device, platforms: list[Platform]) -> list[Platform]:
    """The platforms that fit the IP version, or failing that the product, or the core family."""
    statements: list[Callable[[Container], bool]] = [
        lambda facts: in_ip_ranges(device.ip_version, facts.ip_versions),
        lambda facts: device.product in facts.products and _has_revision(facts, device),
        lambda facts: device.core_family in facts.core_families and _has_revision(facts, device),
    ]
    for fits in statements:
        if found := [platform for platform in platforms if fits(platform.container)]:
            return [variant_for_device(each, device.product, device.ip_version) for each in found]
    return []


def _has_revision(facts: Container, device: Device) -> bool:
    lowest, highest = facts.revisions
    return device.revision is None or lowest <= device.revision <= highest


def possible_platforms(device: Device, request: Request, kernel: str) -> list[Platform]:
    """What the device may be, narrowed by the user's choice. Empty if nothing describes it."""
    found = candidates(device, builtin_platforms())
    asked = first(request.layers(kernel, []), "platform", {})
    if asked is None:
        return _without_early_steppings(found)
    platform = find_platform(asked)
    if names_encoding(asked, platform) and len(found) > 1:
        return _without_early_steppings(found)
    # A platform from the command line counts if it fits the device, even if it is the user's own
    # file. One from the top level of the configuration only chooses among several that fit.
    outranks = first(Request(request.above, []).layers(kernel, []), "platform", {}) is not None
    fits = platform in candidates(device, [platform, *builtin_platforms()])
    if fits and (outranks or len(found) != 1):
        return [platform]
    return _without_early_steppings(found)


def _without_early_steppings(platforms: list[Platform]) -> list[Platform]:
    """A container that states no revision, like those of oneDNN, is for the part that was sold."""
    latest = max([each.container.revisions[1] for each in platforms], default=0)
    return [each for each in platforms if each.container.revisions[1] == latest]


def names_encoding(asked: object, platform: Platform) -> bool:
    """`12p71` is DG2 to `iga64`, but it does not rule out MTL."""
    return isinstance(asked, str) and asked.lower() == platform.encoding


def settle(device: Device, possible: list[Platform], uses_fp64: bool) -> Platform:
    """Tell platforms of one core family apart by their code, as DG2 and MTL have to be.

    Only one of the two runs `:df`. Code without it means the same on both, and the other's
    workarounds include all of its own, so taking the other misses no finding.
    """
    chosen = [platform for platform in possible if platform.has_fp64 == uses_fp64]
    if len(chosen) == 1:
        covered = all(set(each.workarounds) <= set(chosen[0].workarounds) for each in possible)
        if uses_fp64 or covered:
            return chosen[0]
    names = " or ".join(platform.name for platform in possible)
    raise IgaDepsError(f"the container ({device}) may be for {names}; say which with -p")
