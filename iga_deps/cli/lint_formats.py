"""The reports of `lint` that programs read: JSON, SARIF 2.1.0 and GitHub's workflow commands."""

import json
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from iga_deps import __version__
from iga_deps.cli.console import emit, emit_json
from iga_deps.errors import printable
from iga_deps.linter.findings import RULE_NAMES, RULES

Json = dict[str, Any]
_SARIF_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)


def emit_report(style: str, kernels: list[Json], failures: list[Json]) -> None:
    if style == "json":
        emit_json(kernels=kernels, failures=failures)
    elif style == "sarif":
        emit(json.dumps(_sarif(kernels, failures)) + "\n")
    else:
        emit("".join(_github(kernels, failures)))


def _text(diagnostic: Json) -> str:
    return f"{diagnostic['message']}; {diagnostic['help']}"


def _sarif(kernels: list[Json], failures: list[Json]) -> Json:
    rules = [{"id": name, "shortDescription": {"text": text}} for name, text in RULES.items()]
    notifications = [
        {
            "level": "error",
            "message": _message(each["message"]),
            "locations": [_location(each, each)],
        }
        for each in failures
    ]
    run = {
        "tool": {"driver": {"name": "iga-deps", "version": __version__, "rules": rules}},
        "invocations": [
            {"executionSuccessful": not failures, "toolExecutionNotifications": notifications}
        ],
        "columnKind": "unicodeCodePoints",
        "results": [_result(kernel, each) for kernel in kernels for each in kernel["diagnostics"]],
    }
    return {"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}


def _message(text: str) -> Json:
    # In a SARIF message, braces are placeholders unless doubled, and brackets can start a link.
    for plain, escaped in (("{", "{{"), ("}", "}}"), ("[", "\\["), ("]", "\\]")):
        text = text.replace(plain, escaped)
    return {"text": text}


def _result(kernel: Json, diagnostic: Json) -> Json:
    result = {
        "ruleId": diagnostic["rule"],
        "ruleIndex": RULE_NAMES.index(diagnostic["rule"]),
        "level": diagnostic["severity"],
        "message": _message(_text(diagnostic)),
        "locations": [_location(kernel, diagnostic)],
    }
    if diagnostic["producer"] is not None:
        related = _location(kernel, diagnostic["producer"])
        result["relatedLocations"] = [{**related, "message": {"text": "the producer"}}]
    return result


def _location(file: Json, place: Json) -> Json:
    path = file["path"]
    uri = Path(path).as_uri() if os.path.isabs(path) else quote(os.fsencode(Path(path).as_posix()))
    physical: Json = {"artifactLocation": {"uri": uri}}
    if place["line"] is not None:
        columns = {"startColumn": place["column"]} if place.get("column") else {}
        physical["region"] = {"startLine": place["line"], **columns}
    elif "pc" in place:
        physical["address"] = {"name": file["name"], "relativeAddress": place["pc"]}
        logical = [{"name": file["name"], "kind": "function"}]
        return {"physicalLocation": physical, "logicalLocations": logical}
    return {"physicalLocation": physical}


def _github(kernels: list[Json], failures: list[Json]) -> list[str]:
    commands = [
        _command("error", each["path"], each, "iga-deps", each["message"]) for each in failures
    ]
    for kernel in kernels:
        for each in kernel["diagnostics"]:
            if each["cause"] is None:
                where = "" if each["line"] else f"{kernel['name']}, offset {each['pc']:#x}: "
                level = "notice" if each["severity"] == "note" else each["severity"]
                commands.append(
                    _command(level, kernel["path"], each, each["rule"], where + _text(each))
                )
    return commands


def _escaped(text: str, special: str) -> str:
    return printable("".join(f"%{ord(c):02X}" if c in special else c for c in text))


def _command(level: str, path: str, place: Json, title: str, message: str) -> str:
    given = {"file": path, "line": place["line"], "col": place["column"], "title": title}
    in_message, in_property = "%\r\n", "%\r\n:,"
    properties = ",".join(f"{k}={_escaped(str(v), in_property)}" for k, v in given.items() if v)
    return f"::{level} {properties}::{_escaped(message, in_message)}\n"
