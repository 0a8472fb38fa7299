"""The report of `lint` in SARIF 2.1.0."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from iga_deps import __version__
from iga_deps.linter.blind_spots import describe_blind_spots
from iga_deps.linter.rules import RULES
from iga_deps.names import short_name

Json = dict[str, Any]
_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)


def sarif_log(kernels: list[Json], failures: list[Json]) -> Json:
    rules = [
        {"id": name, "shortDescription": {"text": rule.summary}} for name, rule in RULES.items()
    ]
    notifications = [
        _notification("error", in_member(each) + each["message"], each) for each in failures
    ]
    addresses: list[Json] = []  # an offset counts from one of these, the start of its kernel
    results: list[Json] = []
    for kernel in kernels:
        if unseen := describe_blind_spots(kernel):
            message = f"{in_member(kernel)}{short_name(kernel['name'])}: could not see {unseen}"
            notifications.append(_notification("note", message, {"file": kernel["file"]}))
        results += [_result(kernel, len(addresses), each) for each in kernel["diagnostics"]]
        if any(each["line"] is None for each in kernel["diagnostics"]):
            addresses.append({"name": kernel["name"], "kind": "function", "index": len(addresses)})
    run = {
        "tool": {"driver": {"name": "iga-deps", "version": __version__, "rules": rules}},
        "invocations": [
            {"executionSuccessful": not failures, "toolExecutionNotifications": notifications}
        ],
        "columnKind": "unicodeCodePoints",
        "addresses": addresses,
        "results": results,
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def in_member(entry: Json) -> str:
    """The start of a message about a kernel or a failure, if its path is `file(member)`."""
    member = entry["path"].removeprefix(entry["file"])
    return f"{member[1:-1]}: " if member else ""


def _notification(level: str, text: str, place: Json) -> Json:
    location = {"physicalLocation": _physical(place["file"], place)}
    return {"level": level, "message": _message(text), "locations": [location]}


def _message(text: str) -> Json:
    # In a SARIF message, braces are placeholders unless doubled, and brackets can start a link.
    for plain, escaped in (("{", "{{"), ("}", "}}"), ("[", "\\["), ("]", "\\]")):
        text = text.replace(plain, escaped)
    return {"text": text}


def _result(kernel: Json, address: int, diagnostic: Json) -> Json:
    result = {
        "ruleId": diagnostic["rule"],
        "level": diagnostic["severity"],
        "message": _message(in_member(kernel) + diagnostic["text"]),
        "locations": [_location(kernel, address, diagnostic)],
    }
    if diagnostic["rule"] in RULES:  # `run` has a few more
        result["ruleIndex"] = RULES[diagnostic["rule"]].number
    if diagnostic["producer"] is not None:
        related = _location(kernel, address, diagnostic["producer"])
        result["relatedLocations"] = [{**related, "message": {"text": "the producer"}}]
    if diagnostic["edits"]:
        replacements = [_replacement(*each) for each in diagnostic["edits"]]
        change = {"artifactLocation": _artifact(kernel["file"]), "replacements": replacements}
        result["fixes"] = [
            {"description": _message(diagnostic["help"]), "artifactChanges": [change]}
        ]
    return result


def _replacement(start: tuple[int, int], end: tuple[int, int], text: str) -> Json:
    keys = ("startLine", "startColumn", "endLine", "endColumn")
    region = dict(zip(keys, (*start, *end), strict=True))
    return {"deletedRegion": region, "insertedContent": {"text": text}}


def _location(kernel: Json, address: int, place: Json) -> Json:
    physical = _physical(place.get("path") or kernel["file"], place)
    if place["line"] is not None:
        return {"physicalLocation": physical}
    physical["address"] = {
        "kind": "instruction",
        "parentIndex": address,
        "offsetFromParent": place["pc"],
        "relativeAddress": place["pc"],
    }
    logical = [{"name": kernel["name"], "kind": "function"}]
    return {"physicalLocation": physical, "logicalLocations": logical}


def _physical(path: str, place: Json) -> Json:
    physical: Json = {"artifactLocation": _artifact(path)}
    if place.get("line"):
        columns = {"startColumn": place["column"]} if place.get("column") else {}
        physical["region"] = {"startLine": place["line"], **columns}
    return physical


def _artifact(path: str) -> Json:
    if os.path.isabs(path):
        return {"uri": Path(path).as_uri()}
    return {"uri": quote(os.fsencode(os.path.normpath(path)))}
