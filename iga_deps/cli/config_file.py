"""Reads and validates a configuration. Importing this module imports pydantic."""

import os
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from iga_deps.errors import IgaDepsError, suggestion
from iga_deps.hardware.schema import read_toml


def _key(name: str) -> str:
    return name.rstrip("_").replace("_", "-")


class _Options(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, alias_generator=_key)

    platform: str | None = None
    grf: int | None = Field(None, ge=1, le=512)
    tokens: int | None = Field(None, ge=1, le=32)
    mode: str | int | None = None
    with_: list[str] | None = None
    without: list[str] | None = None
    cpp: bool | None = None
    include: list[str] | None = None
    define: list[str] | None = None
    macros: Literal["auto", "reuse", "greedy", "none"] | None = None
    forward: bool | None = None
    keep: bool | None = None
    fresh: bool | None = None
    move: bool | None = None
    reserve_tokens: list[int] | None = None
    serialize: bool | None = None
    fragment: bool | None = None
    strict: bool | None = None
    select: list[str] | None = None
    ignore: list[str] | None = None


class _KernelTable(_Options):
    path: str | None = None
    name: str | None = None


class _File(_Options):
    format: Literal[1] = 1
    exclude: list[str] | None = None
    kernel: list[_KernelTable] = []


def read_configuration(path: str) -> tuple[dict[str, Any], list[dict[str, Any]]] | None:
    """Its top level and its `[[kernel]]` tables; None for a `pyproject.toml` of other tools."""
    table = read_toml(path)
    tools = table.get("tool")
    if isinstance(tools, dict) and "iga-deps" in tools:
        table = tools["iga-deps"]
    elif os.path.basename(path) == "pyproject.toml":
        return None
    try:
        content = _File.model_validate(table).model_dump(by_alias=True, exclude_none=True)
    except ValidationError as error:
        raise IgaDepsError("; ".join(_problem(each) for each in error.errors()), path) from None
    kernels = content.pop("kernel")
    for each in (content, *kernels):
        if each.get("platform", "").lower().endswith(".toml"):
            each["platform"] = os.path.join(os.path.dirname(path), each["platform"])
        if "include" in each:
            each["include"] = [os.path.join(os.path.dirname(path), to) for to in each["include"]]
    for each in kernels:
        if "path" in each:
            each["path"] = os.path.join(os.path.dirname(path), each["path"])
        elif "name" not in each:
            raise IgaDepsError("a [[kernel]] table needs a `path` or a `name`", path)
    return content, kernels


def _problem(error: Any) -> str:
    place = error["loc"]
    if error["type"] == "extra_forbidden":
        known = [_key(name) for name in (_File if len(place) == 1 else _KernelTable).model_fields]
        return f"unknown key `{place[-1]}`; {suggestion(place[-1], known)}"
    return f"`{'.'.join(map(str, place)) or 'tool.iga-deps'}`: {error['msg']}"
