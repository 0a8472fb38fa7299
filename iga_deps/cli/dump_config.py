"""`--dump-config`: the settings in effect for each kernel, as a file that `--config` accepts."""

import json
import os

from iga_deps.cli.console import BAD_INPUT, FINE, emit, report
from iga_deps.cli.files import STDIN
from iga_deps.cli.settings import DEFAULTS, Settings
from iga_deps.errors import IgaDepsError, printable
from iga_deps.hardware.settings import first
from iga_deps.kernel.kernel import Kernel

_KEYS = tuple(key for key in DEFAULTS if key != "exclude")


def dump_config(settings: Settings, paths: list[str]) -> int:
    status = FINE
    emit("format = 1\n")
    for path in paths:
        try:
            kernels = settings.load_named(path, settings.kernel)
        except IgaDepsError as error:
            report(error.render())
            status = BAD_INPUT
            continue
        for kernel in kernels:
            if kernel.instructions:
                emit("\n".join(["", "[[kernel]]", *_table(settings, path, kernel), ""]))
    return status


def _toml(value: object) -> str:
    # These values are spelled alike in JSON and TOML, once nothing unprintable is left in them.
    return json.dumps(printable(value) if isinstance(value, str) else value, ensure_ascii=False)


def _table(settings: Settings, path: str, kernel: Kernel) -> list[str]:
    target = kernel.target
    origins = dict(kernel.origins)
    asked = first(settings.request(path).layers(kernel.name, []), "platform", {})
    is_file = isinstance(asked, str) and asked.lower().endswith(".toml")
    values = {
        "platform": os.path.abspath(asked) if is_file else target.name,
        "mode": target.mode.name,
        "grf": target.grfs,
        "tokens": target.tokens,
    }
    lines = [] if path == STDIN else [f"path = {_toml(os.path.abspath(path))}"]
    lines.append(f"name = {_toml(kernel.name)}")
    lines += [_line(f"{k} = {_toml(v)}", origins.get(k, "the platform")) for k, v in values.items()]
    off = {*target.platform.workarounds} - target.workarounds
    for key, names in (("with", target.workarounds), ("without", off)):
        items = [_line(f"    {_toml(n)},", origins.get(n, "the platform")) for n in sorted(names)]
        lines += [f"{key} = [", *items, "]"] if items else [f"{key} = []"]
    chosen = settings.choices(path, kernel, _KEYS, origins)
    for key, value in zip(_KEYS, chosen.values(), strict=True):
        lines.append(_line(f"{key} = {_toml(value)}", origins.get(key, "the default")))
    preprocessing = settings.preprocessing(path)
    if preprocessing is not None and path != STDIN:
        folders = [os.path.abspath(folder) for folder in preprocessing["include"]]
        lines += [f"include = {_toml(folders)}", f"define = {_toml(preprocessing['define'])}"]
    return lines


def _line(setting: str, origin: str) -> str:
    return f"{setting:<32} # from {printable(origin)}"
