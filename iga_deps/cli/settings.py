"""The settings of each file: the command line's, over the file's own, over the configuration's."""

import argparse
import os
from functools import cache
from typing import Any

from iga_deps.api.loading import kernels_in
from iga_deps.cli.files import STDIN, read_input
from iga_deps.errors import IgaDepsError, suggestion
from iga_deps.hardware.settings import Layer, Request, first
from iga_deps.kernel.kernel import Kernel

TARGET_KEYS = ("platform", "grf", "tokens", "mode", "with", "without")
DEFAULTS: dict[str, Any] = {
    "macros": "auto",
    "forward": False,
    "keep": False,
    "fresh": False,
    "reserve-tokens": [],
    "serialize": False,
    "fragment": False,
    "strict": False,
    "select": [],
    "ignore": [],
    "exclude": [],
}


class Configuration:
    """The top level of a configuration, and its `[[kernel]]` tables."""

    def __init__(self, path: str, general: dict[str, Any], kernels: list[dict[str, Any]]) -> None:
        self.folder = os.path.dirname(path)
        self.general = Layer(path, general)
        self.by_path: dict[str, list[Layer]] = {}
        self.by_name: list[Layer] = []
        for table in kernels:
            layer = Layer(f"{path}, [[kernel]]", table, table.get("name"))
            if "path" in table:
                self.by_path.setdefault(os.path.realpath(table["path"]), []).append(layer)
            if "name" in table:
                self.by_name.append(layer)

    def layers_for(self, path: str) -> list[Layer]:
        """The tables that name this file or, if none does, those that name a kernel."""
        return self.by_path.get(os.path.realpath(path), self.by_name)


@cache
def _read_configuration(path: str) -> Configuration | None:
    from iga_deps.cli.config_file import read_configuration

    return read_configuration(path)


@cache
def _nearest_configuration(folder: str) -> Configuration | None:
    candidate = os.path.join(folder, "pyproject.toml")
    if os.access(candidate, os.R_OK) and os.path.isfile(candidate):
        with open(candidate, "rb") as file:
            # Validation imports pydantic, which takes longer than most runs.
            found = b"tool.iga-deps" in file.read().replace(b'"', b"").replace(b"'", b"")
        if found and (configuration := _read_configuration(candidate)):
            return configuration
    parent = os.path.dirname(folder)
    return None if parent == folder else _nearest_configuration(parent)


class Settings:
    def __init__(self, arguments: argparse.Namespace) -> None:
        given = {key.replace("_", "-"): value for key, value in vars(arguments).items()}
        self.options = Layer(
            "the command line", {k: given.get(k) for k in (*TARGET_KEYS, *DEFAULTS)}
        )
        self.config_path: str | None = arguments.config

    def configuration(self, path: str) -> Configuration | None:
        if self.config_path is not None:
            return _read_configuration(self.config_path)
        folder = os.path.abspath("." if path == STDIN else path)
        if not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        return _nearest_configuration(folder) or _nearest_configuration(os.getcwd())

    def request(self, path: str) -> Request:
        configuration = self.configuration(path)
        if configuration is None:
            return Request([self.options], [])
        return Request([self.options, *configuration.layers_for(path)], [configuration.general])

    def load(self, path: str) -> list[Kernel]:
        name = "<stdin>" if path == STDIN else path
        return kernels_in(read_input(path), name, self.request(path))

    def load_named(self, path: str, name: str | None) -> list[Kernel]:
        """Every kernel of a file or, with a name, that one."""
        kernels = self.load(path)
        chosen = [kernel for kernel in kernels if name in (None, kernel.name)]
        if name is not None and not chosen:
            known = [kernel.name for kernel in kernels]
            raise IgaDepsError(f"no kernel is called `{name}`; {suggestion(name, known)}", path)
        return chosen

    def choices(
        self,
        path: str,
        kernel: Kernel,
        keys: tuple[str, ...],
        origins: dict[str, str] | None = None,
    ) -> dict[str, Any]:
        """The values of `keys` for one kernel, as keyword arguments."""
        layers = self.request(path).layers(kernel.name, [])
        values = {key: first(layers, key, {} if origins is None else origins) for key in keys}
        return {k.replace("-", "_"): DEFAULTS[k] if v is None else v for k, v in values.items()}

    def exclusions(self, path: str) -> list[tuple[str, str]]:
        """Patterns, each with the folder that it is relative to."""
        patterns = [(pattern, ".") for pattern in self.options.values.get("exclude", [])]
        configuration = self.configuration(path)
        if configuration is not None:
            folder = configuration.folder
            patterns += [(each, folder) for each in configuration.general.values.get("exclude", [])]
        return patterns
