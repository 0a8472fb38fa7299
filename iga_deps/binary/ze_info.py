"""The register counts and the entry offsets in the `.ze_info` section of a zebin.

The runtime reads only the block style of YAML, in which lines and their indentation say all, and
so does this. A YAML library takes longer to import than most programs take to assign.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from iga_deps.binary.image import damaged, read_name
from iga_deps.kernel.offsets import PROLOG

SECTION_TYPE = 0xFF000011
# The keys that hold an offset at which threads may start, and the labels of those places.
START_LABELS = {
    b"offset_to_skip_per_thread_data_load": PROLOG,
    b"offset_to_skip_set_ffid_gp": "after_set_ffid",
}
_GRF_COUNT = b"grf_count"
_MAX_DIGITS = 10

_TOP_KEY = re.compile(rb"\n(\w+):(.*)")
_ITEM = re.compile(rb"\n *- ")
_VALUE = rb": *(\"[^\"\n]*\"|'[^'\n]*'|\S*)"
_NUMBER = re.compile(rb"\n +(%b)%b" % (b"|".join([_GRF_COUNT, *START_LABELS]), _VALUE))


class Number(NamedTuple):
    """A number, and where its text starts and ends."""

    value: int
    start: int
    end: int


class Environment(NamedTuple):
    """What the `execution_env` of a kernel or function says. `starts` goes by label."""

    grfs: int | None
    starts: dict[str, Number]


def read_environments(data: bytes, key: str) -> dict[str, Environment]:
    """Those of the list `kernels` or `functions`, by name."""
    text = b"\n" + data  # so that every line begins alike
    found = {}
    for start, end, column in _items(text, key):
        named = re.compile(rb"\n[ -]{%d}name%b" % (column, _VALUE)).search(text, start, end)
        name = read_name(named[1].strip(b"\"'")) if named else ""
        if not name:
            raise damaged(f"one of the `{key}` in `.ze_info` lacks its name")
        numbers = {each[1]: _number(each, name) for each in _NUMBER.finditer(text, start, end)}
        grfs = numbers.pop(_GRF_COUNT, Number(0, 0, 0)).value
        starts = {START_LABELS[each]: number for each, number in numbers.items() if number.value}
        found[name] = Environment(grfs or None, starts)
    return found


def _items(text: bytes, key: str) -> Iterator[tuple[int, int, int]]:
    """The start and end of each item of a list at the top level, and the column of its keys."""
    tops = list(_TOP_KEY.finditer(text))
    for top, end in zip(tops, [*(each.start() for each in tops[1:]), len(text)], strict=False):
        if top[1].decode() != key:
            continue
        if top[2].partition(b"#")[0].strip(b" \r\0[]"):
            raise damaged(f"`{key}` in `.ze_info` is not a list")
        if first := _ITEM.search(text, top.end(), end):
            dashes = list(re.compile(re.escape(first[0]) + b" *").finditer(text, top.end(), end))
            ends = [*(dash.start() for dash in dashes[1:]), end]
            for dash, item_end in zip(dashes, ends, strict=True):
                yield dash.start(), item_end, len(dash[0]) - 1


def _number(match: re.Match[bytes], name: str) -> Number:
    digits = match[2].strip(b"\"'\0")
    if not digits.isdigit() or len(digits) >= _MAX_DIGITS:
        raise damaged(f"`{match[1].decode()}` of `{name}` in `.ze_info` is not a number")
    start = match.start(2) + match[2].index(digits) - 1
    return Number(int(digits), start, start + len(digits))


def with_numbers(data: bytes, values: Mapping[Number, int]) -> bytes:
    """The section with other values for some numbers, and every other byte as it was."""
    parts, copied = [], 0
    for number in sorted(values, key=lambda number: number.start):
        parts += [data[copied : number.start], b"%d" % values[number]]
        copied = number.end
    return b"".join(parts) + data[copied:]
