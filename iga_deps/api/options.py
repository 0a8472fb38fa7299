"""The keyword arguments that every public call shares."""

import os
from collections.abc import Iterable
from typing import Any, TypedDict

from iga_deps.errors import suggestion
from iga_deps.hardware.platform import Platform
from iga_deps.hardware.settings import Layer, Request, settled
from iga_deps.kernel.kernel import Kernel

# The settings of each job, by their names in the configuration.
ASSIGN_KEYS = (
    "keep",
    "move",
    "fresh",
    "reserve-tokens",
    "fragment",
    "serialize",
    "macros",
    "forward",
)
LINT_KEYS = ("strict", "select", "ignore", "fragment")
FIX_KEYS = (*LINT_KEYS, "move", "fresh")


class TargetOptions(TypedDict, total=False):
    """Named as on the command line, but for `with_`, since `with` is a keyword."""

    platform: str | os.PathLike[str] | Platform | None
    grf: int | None
    tokens: int | None
    mode: str | int | None
    with_: Iterable[str]
    without: Iterable[str]


def names(value: Iterable[str]) -> list[str]:
    """A list of names, which may also be given as on the command line: `"a,b"`."""
    items = [value] if isinstance(value, str) else value
    return [name for item in items for name in item.replace(",", " ").split()]


def argument_layer(options: TargetOptions) -> Layer:
    values: dict[str, Any] = {}
    for key, value in dict[str, Any](options).items():
        if key not in TargetOptions.__annotations__:
            known = list(TargetOptions.__annotations__)
            raise TypeError(f"unexpected keyword argument `{key}`; {suggestion(key, known)}")
        values[key.rstrip("_")] = names(value) if key.startswith("with") else value
    return Layer("the call", values)


def retargeted(kernel: Kernel, options: TargetOptions) -> Kernel:
    """`kernel` with these options laid over those that it was read with."""
    if not options:
        return kernel
    layer = argument_layer(options)
    current = settled(kernel.target)
    if "grf" in layer.values and "tokens" not in kernel.origins:
        del current.values["tokens"]  # their usual number goes with the register count
    return kernel.retargeted(Request([layer], []).resolve(kernel.name, [current])[0])
