"""The GRF counts in the `.ze_info` section of a zebin."""

from collections.abc import Iterator
from typing import NamedTuple

import yaml

from iga_deps.binary.program import damaged, read_name

_MAX_DEPTH = 32
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class GrfCounts(NamedTuple):
    kernels: dict[str, int]
    functions: dict[str, int]


def read_grf_counts(data: bytes) -> GrfCounts:
    try:
        events = iter(yaml.parse(data.rstrip(b"\0"), _LOADER))
        roots = [_value(event, events, 0) for event in events if isinstance(event, yaml.NodeEvent)]
    except (yaml.YAMLError, ValueError):
        raise damaged("`.ze_info` is not YAML") from None
    if len(roots) != 1 or not isinstance(roots[0], dict):
        raise damaged("`.ze_info` does not describe a program")
    return GrfCounts(_counts(roots[0], "kernels"), _counts(roots[0], "functions"))


def _value(first: yaml.Event, events: Iterator[yaml.Event], depth: int) -> object:
    """Strings, lists and dictionaries. `yaml.load` would overflow the C stack on deep nesting."""
    if isinstance(first, yaml.ScalarEvent):
        return first.value
    if isinstance(first, yaml.AliasEvent) or depth == _MAX_DEPTH:
        raise damaged("`.ze_info` has aliases or deep nesting, which no compiler writes")
    items = []
    while not isinstance(event := next(events), yaml.CollectionEndEvent):
        items.append(_value(event, events, depth + 1))
    if isinstance(first, yaml.SequenceStartEvent):
        return items
    return dict(zip(map(str, items[::2]), items[1::2], strict=True))


def _counts(root: dict[str, object], key: str) -> dict[str, int]:
    entries = root.get(key) or []
    if not isinstance(entries, list):
        raise damaged(f"`{key}` in `.ze_info` is not a list")
    counts = {}
    for entry in entries:
        name = _item(entry, "name")
        count = _item(_item(entry, "execution_env"), "grf_count")
        if not isinstance(name, str) or not isinstance(count, str) or not _is_count(count):
            raise damaged(f"one of the `{key}` in `.ze_info` lacks its name or its `grf_count`")
        counts[read_name(name.encode("utf-8", "replace"))] = int(count)
    return counts


def _item(mapping: object, key: str) -> object:
    return mapping.get(key) if isinstance(mapping, dict) else None


def _is_count(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 6
