"""What the `.ze_info` section of a zebin gives each kernel: registers, entries and other grants.

The runtime reads only the block style of YAML, in which lines and their indentation say all, and
so does this. A YAML library takes longer to import than most programs take to assign.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from iga_deps.binary.image import Grants, damaged, read_name
from iga_deps.kernel.offsets import PROLOG
from iga_deps.names import short_name

SECTION_TYPE = 0xFF000011
# The keys that hold an offset at which threads may start, and the labels of those places.
START_LABELS = {
    "offset_to_skip_per_thread_data_load": PROLOG,
    "offset_to_skip_set_ffid_gp": "after_set_ffid",
}
_GRF_COUNT = "grf_count"
_MAX_DIGITS = 10

_TOP_KEY = re.compile(rb"\n\w+:(.*)")
_ITEM = re.compile(rb"\n *- ")
_VALUE = re.compile(rb": *(\"[^\"\n]*\"|'[^'\n]*'|\S*)")
_ENVIRONMENT_KEYS = re.compile(rb"execution_env:.*\n( +)")
_LOCAL_ARGUMENT = re.compile(rb"addrmode: *[\"']?slm\b")


Span = tuple[int, int]  # where a piece of the text starts and ends


class Number(NamedTuple):
    """A number, and where its text starts and ends."""

    value: int
    start: int
    end: int


class Environment(NamedTuple):
    """What the `execution_env` of a kernel or function says. `starts` goes by label."""

    grfs: int | None
    starts: dict[str, Number]
    span: slice  # the text of the whole item in the section


def read_environments(data: bytes, key: str) -> dict[str, Environment]:
    """Those of the list `kernels` or `functions`, by name."""
    text = b"\n" + data  # so that every line begins alike
    found = {}
    for start, end, column in _items(text, key):
        named = _name_key(column).search(text, start, end)
        name = read_name(named[1].strip(b"\"'")) if named else ""
        if not name:
            raise damaged(f"one of the `{key}` in `.ze_info` lacks its name")
        numbers = {
            each: _number(each, match, name)
            for each in (_GRF_COUNT, *START_LABELS)
            if (match := _find_key(text, each, start, end))
        }
        grfs = numbers.pop(_GRF_COUNT).value if _GRF_COUNT in numbers else 0
        starts = {START_LABELS[each]: number for each, number in numbers.items() if number.value}
        found[name] = Environment(grfs or None, starts, slice(start, end - 1))
    return found


@cache
def _name_key(column: int) -> re.Pattern[bytes]:
    """An argument has a name too, which is indented further."""
    return re.compile(rb"\n[ -]{%d}name%b" % (column, _VALUE.pattern))


def _find_key(
    text: bytes, key: str, start: int = 0, end: int | None = None
) -> re.Match[bytes] | None:
    """Its value is the first group. Most lines describe arguments, and `find` skips them fast."""
    word = b" %b:" % key.encode()
    while (start := text.find(word, start, end) + 1) > 0:
        if not text[text.rfind(b"\n", 0, start) + 1 : start].strip():
            return _VALUE.match(text, start + len(key))
    return None


def _items(text: bytes, key: str) -> Iterator[tuple[int, int, int]]:
    """The start and end of each item of a list at the top level, and the column of its keys."""
    heading = b"\n%b:" % key.encode()
    start = 0
    while (start := text.find(heading, start)) >= 0:
        top = _TOP_KEY.match(text, start)
        assert top is not None
        if top[1].partition(b"#")[0].strip(b" \r\0[]"):
            raise damaged(f"`{key}` in `.ze_info` is not a list")
        following = _TOP_KEY.search(text, top.end())
        start = end = following.start() if following else len(text)
        if first := _ITEM.search(text, top.end(), end):
            dashes = list(re.compile(re.escape(first[0]) + b" *").finditer(text, top.end(), end))
            ends = [*(dash.start() for dash in dashes[1:]), end]
            for dash, item_end in zip(dashes, ends, strict=True):
                yield dash.start(), item_end, len(dash[0]) - 1


def _number(key: str, match: re.Match[bytes], name: str) -> Number:
    digits = match[1].strip(b"\"'\0")
    if not digits.isdigit() or len(digits) >= _MAX_DIGITS:
        raise damaged(f"`{key}` of `{short_name(name)}` in `.ze_info` is not a number")
    start = match.start(1) + match[1].index(digits) - 1
    return Number(int(digits), start, start + len(digits))


def read_grants(item: bytes) -> Grants:
    """From the text of one kernel."""
    has_dpas, *numbers = [_value_of(item, key) for key in Grants._fields]
    return Grants(has_dpas == b"true", *[int(each) if each.isdigit() else 0 for each in numbers])


def has_local_argument(item: bytes) -> bool:
    return _LOCAL_ARGUMENT.search(item) is not None


def _value_of(item: bytes, key: str) -> bytes:
    match = _find_key(item, key)
    return match[1].strip(b"\"'\0")[:_MAX_DIGITS] if match else b""


def granting(data: bytes, environment: Environment, values: Mapping[str, int]) -> dict[Span, bytes]:
    """The replacements that set these keys in a kernel's `execution_env`."""
    item, base = data[environment.span], environment.span.start
    replacements: dict[Span, bytes] = {}
    for key, value in values.items():
        text = str(value).lower().encode()
        if match := _find_key(item, key):
            replacements[base + match.start(1), base + match.end(1)] = text
        elif first := _ENVIRONMENT_KEYS.search(item):
            place = (base + first.start(1), base + first.start(1))
            line = b"%b%b: %b\n" % (first[1], key.encode(), text)
            replacements[place] = replacements.get(place, b"") + line
        else:
            raise damaged("a kernel in `.ze_info` lacks its `execution_env`")
    return replacements


def replaced(data: bytes, replacements: Mapping[Span, bytes]) -> bytes:
    """The section with other text in some places, and every other byte as it was."""
    parts, copied = [], 0
    for (start, end), text in sorted(replacements.items()):
        parts += [data[copied:start], text]
        copied = end
    return b"".join(parts) + data[copied:]
