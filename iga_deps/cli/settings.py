"""The settings of each file: the command line's, over the file's own, over the configuration's."""

import argparse
import os
from functools import cache
from typing import TYPE_CHECKING, Any

from iga_deps.api.loading import is_machine_code, kernels_in
from iga_deps.cli.files import STDIN, is_excluded, read_input
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.settings import Layer, Request, first
from iga_deps.kernel.kernel import Kernel

if TYPE_CHECKING:
    from iga_deps.api.patching import Program

TARGET_KEYS = ("platform", "grf", "tokens", "mode", "with", "without")
CPP_KEYS = ("cpp", "include", "define")
DEFAULTS: dict[str, Any] = {
    "macros": "auto",
    "forward": False,
    "keep": False,
    "fresh": False,
    "move": False,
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
            elif any(key in table for key in CPP_KEYS):
                message = "a kernel has no name yet when `cpp` runs; give this table a `path`"
                raise IgaDepsError(message, path)
            if "name" in table:
                self.by_name.append(layer)

    def layers_for(self, path: str) -> list[Layer]:
        """The tables that name this file or, if none does, those that name a kernel."""
        return self.by_path.get(os.path.realpath(path), self.by_name)


def _configuration_at(path: str) -> Configuration | None:
    return _read_configuration(path, os.path.exists(path) and os.stat(path).st_mtime_ns)


@cache
def _read_configuration(path: str, _version: int) -> Configuration | None:
    from iga_deps.cli.config_file import read_configuration

    tables = read_configuration(path)
    return None if tables is None else Configuration(path, *tables)


@cache
def _nearest_configuration(folder: str) -> Configuration | None:
    candidate = os.path.join(folder, "pyproject.toml")
    if os.access(candidate, os.R_OK) and os.path.isfile(candidate):
        with open(candidate, "rb") as file:
            # Validation imports pydantic, which takes longer than most runs.
            found = b"tool.iga-deps" in file.read().replace(b'"', b"").replace(b"'", b"")
        if found and (configuration := _configuration_at(candidate)):
            return configuration
    parent = os.path.dirname(folder)
    return None if parent == folder else _nearest_configuration(parent)


class Settings:
    def __init__(self, arguments: argparse.Namespace) -> None:
        given = {key.replace("_", "-"): value for key, value in vars(arguments).items()}
        self.options = Layer(
            "the command line", {k: given.get(k) for k in (*TARGET_KEYS, *CPP_KEYS, *DEFAULTS)}
        )
        self.config_path: str | None = arguments.config
        self.kernel: str | None = given.get("kernel")
        self.member: str | None = given.get("member")
        self.stdin_name: str = given.get("stdin-filename") or "<stdin>"
        self._requests: dict[str, Request] = {}  # each step of a job asks for that of its file

    def name(self, path: str) -> str:
        """What messages call an input, and what decides its settings."""
        return self.stdin_name if path == STDIN else path

    def refresh(self) -> None:
        """For a process that outlives changes to the configuration."""
        _nearest_configuration.cache_clear()
        self._requests.clear()

    def configuration(self, path: str) -> Configuration | None:
        if self.config_path is not None:
            return _configuration_at(self.config_path)
        folder = os.path.abspath(self.name(path))
        if not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        return _nearest_configuration(folder) or _nearest_configuration(os.getcwd())

    def request(self, path: str) -> Request:
        if path not in self._requests:
            self._requests[path] = self._new_request(path)
        return self._requests[path]

    def _new_request(self, path: str) -> Request:
        configuration = self.configuration(path)
        if configuration is None:
            return Request([self.options], [])
        tables = configuration.layers_for(self.name(path))
        return Request([self.options, *tables], [configuration.general])

    def preprocessing(self, path: str) -> dict[str, list[str]] | None:
        """`include` and `define`, which add up over the layers; None if `cpp` is off."""
        request = self.request(path)
        layers = [each.values for each in request.above + request.below]
        layers = [each for each in layers if any(key in each for key in CPP_KEYS)]
        if not layers or not layers[0].get("cpp", True):
            return None
        return {
            "include": [folder for each in layers for folder in each.get("include", [])],
            "define": [item for each in reversed(layers) for item in each.get("define", [])],
        }

    def read(self, path: str) -> bytes:
        return read_input(path)

    def load(self, path: str) -> list[Kernel]:
        return self.kernels_in(read_input(path), self.name(path))

    def kernels_in(self, data: bytes, name: str) -> list[Kernel]:
        return kernels_in(data, name, self.request(name), self.preprocessing(name))

    def load_named(self, path: str, kernel: str | None) -> list[Kernel]:
        """Every kernel of a file or of its `--member`; with a name or a part of one, just that."""
        return self.chosen_in(read_input(path), self.name(path), kernel)

    def chosen_in(self, data: bytes, name: str, kernel: str | None) -> list[Kernel]:
        member = self.member if is_machine_code(data, name) else None
        return kernels_in(data, name, self.request(name), self.preprocessing(name), kernel, member)

    def program(self, path: str, data: bytes | None = None) -> "Program":
        """A binary, in which `--kernel` and `--member` have chosen."""
        from iga_deps.api.patching import Program

        data = read_input(path) if data is None else data
        return Program(data, self.name(path), self.request(path), self.kernel, self.member)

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

    def excludes(self, path: str) -> bool:
        name = self.name(path)
        return is_excluded(name, os.path.basename(name), self.exclusions(name))

    def exclusions(self, path: str) -> list[tuple[str, str]]:
        """Patterns, each with the folder that it is relative to."""
        patterns = [(pattern, ".") for pattern in self.options.values.get("exclude", [])]
        configuration = self.configuration(path)
        if configuration is not None:
            folder = configuration.folder
            patterns += [(each, folder) for each in configuration.general.values.get("exclude", [])]
        return patterns
