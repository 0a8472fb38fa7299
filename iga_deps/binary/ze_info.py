"""The register counts and the entry offsets in the `.ze_info` section of a zebin."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import yaml

from iga_deps.binary.image import damaged, read_name
from iga_deps.kernel.source import decode, encode
from iga_deps.text.notes import PROLOG

SECTION_TYPE = 0xFF000011
# The keys that hold an offset at which threads may start, and the labels of those places.
START_LABELS = {
    "offset_to_skip_per_thread_data_load": PROLOG,
    "offset_to_skip_set_ffid_gp": "after_set_ffid",
}

_MAX_DEPTH = 32
_MAX_DIGITS = 10
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
# The runtime loads a program without parsing this part, which is often the larger one.
_NOT_NEEDED = b"\nkernels_misc_info:"


class Number(NamedTuple):
    """A number, and where its text starts and ends."""

    value: int
    start: int
    end: int


class Environment(NamedTuple):
    """What the `execution_env` of a kernel or function says. `starts` goes by label."""

    grfs: int | None
    starts: dict[str, Number]


class ZeInfo(NamedTuple):
    kernels: dict[str, Environment]
    functions: dict[str, Environment]


def read_ze_info(data: bytes) -> ZeInfo:
    try:
        text = data.partition(_NOT_NEEDED)[0].rstrip(b"\0").decode()
        events = iter(yaml.parse(text, _LOADER))
        roots = [_value(event, events, 0) for event in events if isinstance(event, yaml.NodeEvent)]
    except (yaml.YAMLError, ValueError):
        raise damaged("`.ze_info` is not YAML") from None
    if not roots:
        return ZeInfo({}, {})
    if len(roots) != 1 or not isinstance(roots[0], dict):
        raise damaged("`.ze_info` does not describe a program")
    return ZeInfo(_environments(roots[0], "kernels"), _environments(roots[0], "functions"))


def with_numbers(data: bytes, values: Mapping[Number, int]) -> bytes:
    """The section with other values for some numbers, and every other byte as it was."""
    text = decode(data)
    parts, copied = [], 0
    for number in sorted(values, key=lambda number: number.start):
        if text[number.start : number.end].strip("'\"0123456789"):
            raise damaged("an offset in `.ze_info` is written in a way that no compiler uses")
        parts += [text[copied : number.start], str(values[number])]
        copied = number.end
    return encode("".join(parts) + text[copied:])


def _value(first: yaml.Event, events: Iterator[yaml.Event], depth: int) -> object:
    """Scalars, lists and dictionaries. `yaml.load` would overflow the C stack on deep nesting."""
    if isinstance(first, yaml.AliasEvent) or depth == _MAX_DEPTH:
        raise damaged("`.ze_info` has aliases or deep nesting, which no compiler writes")
    if isinstance(first, yaml.ScalarEvent):
        return first
    items: list[object] = []
    for event in events:
        if isinstance(event, yaml.ScalarEvent):
            items.append(event)
        elif isinstance(event, yaml.CollectionEndEvent):
            break
        else:
            items.append(_value(event, events, depth + 1))
    if isinstance(first, yaml.SequenceStartEvent):
        return items
    return dict(zip(map(_text, items[::2]), items[1::2], strict=True))


def _text(item: object) -> str:
    return item.value if isinstance(item, yaml.ScalarEvent) else ""


def _environments(root: dict[str, object], key: str) -> dict[str, Environment]:
    entries = root.get(key, [])
    if isinstance(entries, dict) or _text(entries):
        raise damaged(f"`{key}` in `.ze_info` is not a list")
    found = {}
    for entry in entries if isinstance(entries, list) else []:
        name = read_name(_text(_item(entry, "name")).encode("utf-8", "replace"))
        if not name:
            raise damaged(f"one of the `{key}` in `.ze_info` lacks its name")
        facts = _item(entry, "execution_env")
        grfs = _number(facts, "grf_count", name)
        starts = {label: _number(facts, each, name) for each, label in START_LABELS.items()}
        stated = {label: number for label, number in starts.items() if number and number.value}
        found[name] = Environment(grfs.value or None if grfs else None, stated)
    return found


def _item(mapping: object, key: str) -> object:
    return mapping.get(key) if isinstance(mapping, dict) else None


def _number(mapping: object, key: str, name: str) -> Number | None:
    item = _item(mapping, key)
    if item is None:
        return None
    text = _text(item)
    if not (text.isascii() and text.isdigit() and len(text) < _MAX_DIGITS):
        raise damaged(f"`{key}` of `{name}` in `.ze_info` is not a number")
    assert isinstance(item, yaml.ScalarEvent) and item.start_mark and item.end_mark
    return Number(int(text), item.start_mark.index, item.end_mark.index)
