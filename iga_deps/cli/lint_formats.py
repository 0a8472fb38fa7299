"""The reports of `lint` that programs read: JSON, SARIF 2.1.0 and GitHub's workflow commands."""

import json
from typing import Any

from iga_deps.api.fixes import obstacle, replacements_of
from iga_deps.cli.console import emit, emit_json
from iga_deps.cli.sarif import in_member, sarif_log
from iga_deps.errors import MOST_ERRORS, printable
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.source import Source
from iga_deps.linter.blind_spots import describe_blind_spots
from iga_deps.linter.diagnostic import Diagnostic
from iga_deps.names import short_name
from iga_deps.text.replacements import has_far_effects

Json = dict[str, Any]


def kernel_json(
    kernel: Kernel, file: str, unseen: dict[str, int], diagnostics: list[Diagnostic], style: str
) -> Json:
    """A kernel's entry in the JSON report. For the other styles it has what those need too.

    Those can point only at a `file`, while the path of a kernel may name a member as well.
    """
    entries = [_diagnostic_json(each, style) for each in diagnostics]
    if style == "sarif":
        _add_edits(kernel, diagnostics, entries)
    return {
        "path": kernel.path,
        **({} if style == "json" else {"file": file}),
        "name": kernel.name,
        "platform": kernel.target.name,
        "instructions": len(kernel),
        **unseen,
        "diagnostics": entries,
    }


def _diagnostic_json(diagnostic: Diagnostic, style: str) -> Json:
    entry: Json = diagnostic.as_json()
    if entry["cause"] is None and (reason := obstacle(diagnostic)):
        entry["obstacle"] = reason
    if style != "json":
        entry["text"] = "; ".join(
            entry[key] for key in ("message", "help", "obstacle") if key in entry
        )
    return entry


def _add_edits(kernel: Kernel, diagnostics: list[Diagnostic], entries: list[Json]) -> None:
    """A fix that changes numeric offsets takes a pass over the kernel, so those are limited."""
    passes = 0
    for diagnostic, entry in zip(diagnostics, entries, strict=True):
        entry["edits"] = []
        cure = diagnostic.fix if entry["cause"] is None and "obstacle" not in entry else None
        if cure is None or kernel.source is None:
            continue
        is_slow = has_far_effects(kernel, cure.steps)
        passes += is_slow
        if not is_slow or passes <= MOST_ERRORS:
            written = kernel.source.written
            entry["edits"] = [
                (_position(written, start), _position(written, end), text.decode(errors="replace"))
                for start, end, text in replacements_of(diagnostic)
            ]


def _position(source: Source, offset: int) -> tuple[int, int]:
    """The line and the column in the very file that is to be edited, whatever its markers say."""
    return source.lines_before(offset) + 1, source.column(offset)


def emit_report(style: str, kernels: list[Json], failures: list[Json]) -> None:
    if style == "json":
        public = [{k: v for k, v in each.items() if k != "file"} for each in failures]
        emit_json(kernels=kernels, failures=public)
    elif style == "sarif":
        emit(json.dumps(sarif_log(kernels, failures)) + "\n")
    else:
        emit("".join(_github(kernels, failures)))


def _github(kernels: list[Json], failures: list[Json]) -> list[str]:
    commands = [
        _command("error", each["file"], each, "iga-deps", in_member(each) + each["message"])
        for each in failures
    ]
    for kernel in kernels:
        name = in_member(kernel) + short_name(kernel["name"])
        for each in kernel["diagnostics"]:
            if each["cause"] is None:
                where = "" if each["line"] else f"{name}, offset {each['pc']:#x}: "
                level = "notice" if each["severity"] == "note" else each["severity"]
                path = each.get("path", kernel["file"])
                commands.append(_command(level, path, each, each["rule"], where + each["text"]))
        if unseen := describe_blind_spots(kernel):
            message = f"{name}: could not see {unseen}"
            commands.append(_command("notice", kernel["file"], {}, "iga-deps", message))
    return commands


def _escaped(text: str, special: str) -> str:
    return printable("".join(f"%{ord(c):02X}" if c in special else c for c in text))


def _command(level: str, path: str, place: Json, title: str, message: str) -> str:
    given = {"file": path, "line": place.get("line"), "col": place.get("column"), "title": title}
    in_message, in_property = "%\r\n", "%\r\n:,"
    properties = ",".join(f"{k}={_escaped(str(v), in_property)}" for k, v in given.items() if v)
    return f"::{level} {properties}::{_escaped(message, in_message)}\n"
