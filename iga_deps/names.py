"""The names of kernels: demangled, shortened for messages, and found by a part.

A C++ template gives a kernel a name of a thousand characters, and ten times that when demangled.
"""

import re
from collections.abc import Iterable

from iga_deps.errors import IgaDepsError, suggestion

_LONGEST_WHOLE = 80  # a name up to this length is shown as it is
_OUTLINE_LENGTH = 68
_NAMES_SHOWN = 6
# SYCL names a kernel after the run-time type information of its class.
_TYPE_PREFIX = "typeinfo name for "
_QUALIFIERS = r"\b\w+::|\(anonymous namespace\)::|&?\bvoid "


def demangled(name: str) -> str:
    """The name as it stands in C++ source. One that is not mangled stays as it is."""
    if not name.startswith("_Z"):
        return name
    import pycxxfilt

    try:
        return (pycxxfilt.demangle(name) or name).removeprefix(_TYPE_PREFIX)
    except ValueError:
        return name


def short_name(name: str) -> str:
    """How every message and report shows a kernel's name.

    A long one becomes its beginning, demangled and without namespaces, and a tag. Instances of a
    template often differ only far inside their names, so the tag is what tells them apart.
    """
    if len(name) <= _LONGEST_WHOLE:
        return name
    outline = re.sub(_QUALIFIERS, "", demangled(name)[: 8 * _OUTLINE_LENGTH])
    return f"{outline[:_OUTLINE_LENGTH]}...#{_tag(name)}"


def _tag(name: str) -> str:
    import zlib

    return f"{zlib.crc32(name.encode(errors='replace')):08x}"


def listed(names: Iterable[str]) -> str:
    """A few of these names, for a message of one line."""
    unique = list(dict.fromkeys(names))
    shown = ", ".join(f"`{short_name(name)}`" for name in unique[:_NAMES_SHOWN])
    more = len(unique) - _NAMES_SHOWN
    return f"{shown} and {more:,} more" if more > 0 else shown


def matching_names(text: str, names: Iterable[str]) -> list[str]:
    """The name that is `text`, or has it as its tag. Otherwise all that hold it, mangled or not."""
    known = list(dict.fromkeys(names))
    if text in known:
        return [text]
    tag = text.rpartition("#")[2]
    tagged = [name for name in known if len(name) > _LONGEST_WHOLE and _tag(name) == tag]
    return tagged or [name for name in known if text in name or text in demangled(name)]


def chosen_name(text: str, names: Iterable[str], path: str) -> str:
    """The one name that `--kernel TEXT` stands for, among those of the file at `path`."""
    known = list(dict.fromkeys(names))
    found = matching_names(text, known)
    if not found:
        message = f"no kernel is called `{short_name(text)}`; {advice_on(text, known)}"
        raise IgaDepsError(message, path)
    if len(found) > 1:
        has_tags = any(len(name) > _LONGEST_WHOLE for name in found)
        raise IgaDepsError(
            f"{len(found):,} kernels have `{short_name(text)}` in their names: {listed(found)};"
            f" give more of one name{', or the tag after its #' if has_tags else ''}",
            path,
        )
    return found[0]


def advice_on(text: str, known: list[str]) -> str:
    """The end of a message about a name that is not among those `known`."""
    close = suggestion(text, [name for name in known if len(name) <= _LONGEST_WHOLE])
    return close if close.startswith("did you mean") else f"choose from {listed(known)}"
