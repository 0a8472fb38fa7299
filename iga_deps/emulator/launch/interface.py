"""What `.ze_info` says that a kernel expects of its launch."""

from typing import Any, NamedTuple

import yaml

from iga_deps.binary.image import damaged
from iga_deps.binary.ze_info import read_environments

BUFFER, LOCAL, VALUE, IMAGE = "a buffer", "local memory", "a value", "an image or a sampler"
_MOST_ARGUMENTS = 1 << 16
_Yaml = dict[str, Any]
# This loader leaves every scalar a string, so that an argument may be called `no` or `null`.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class Entry(NamedTuple):
    """One of the `payload_arguments`: some bytes of the data that every thread is given."""

    type: str
    offset: int
    size: int
    argument: int
    mode: str
    source_offset: int
    alignment: int
    binding: int


class Parameter(NamedTuple):
    """`kind` is empty if nothing is known. `type` and `size` need the compiler's notes."""

    number: int
    kind: str
    name: str = ""
    type: str = ""
    size: int = 0

    def __str__(self) -> str:
        described = f" (`{self.type} {self.name}`)" if self.name else ""
        return f"argument {self.number}{described}"


class Interface:
    def __init__(self, info: bytes, name: str) -> None:
        try:
            self._read(_item(info, "kernels", name), _item(info, "kernels_misc_info", name))
        except (yaml.YAMLError, ValueError, TypeError, KeyError, AttributeError) as error:
            reason = " ".join(str(error).split())[:200]
            raise damaged(f"`.ze_info` does not describe the kernel properly ({reason})") from None

    def _read(self, kernel: _Yaml, notes: _Yaml) -> None:
        environment = kernel["execution_env"]
        self.simd = int(environment["simd_size"])
        if self.simd not in (1, 8, 16, 32):
            raise ValueError(f"a simd_size of {self.simd}")
        self.inline_bytes = _size(environment, "inline_data_payload_size")
        self.local_bytes = _size(environment, "slm_size")
        self.required_size = tuple(map(int, environment.get("required_work_group_size", ())))
        order = [int(each) for each in environment.get("work_group_walk_order_dimensions", ())]
        self.walk_order = order if sorted(order) == [0, 1, 2] else [0, 1, 2]
        flags = ("has_stack_calls", "require_iab")
        self.has_implicit_arguments = any(environment.get(each) == "true" for each in flags)
        self.entries = [_entry(each) for each in kernel.get("payload_arguments") or ()]
        self.bindings = {
            int(each["arg_index"]): int(each["bti_value"])
            for each in kernel.get("binding_table_indices") or ()
        }
        per_thread = kernel.get("per_thread_payload_arguments") or ()
        self.id_bytes = sum(_size(each, "size") for each in per_thread)
        self._read_memory(kernel.get("per_thread_memory_buffers") or [])
        self.parameters = self._parameters(notes.get("args_info") or [])
        used = [each.argument for each in self.entries if each.type.startswith(("arg_", "buffer_"))]
        if not set(range(len(self.parameters))).issuperset([*used, *self.bindings]):
            raise ValueError("an arg_index that names no argument")

    def _read_memory(self, buffers: list[_Yaml]) -> None:
        self.private_bytes = 0
        self.scratch_bytes = [0, 0]  # by slot
        for each in buffers:
            if each["type"] == "scratch":
                self.scratch_bytes[_size(each, "slot") % 2] += _size(each, "size")
            elif each["type"] == "global":
                lanes = self.simd if each.get("is_simt_thread") == "true" else 1
                self.private_bytes += _size(each, "size") * lanes

    def _parameters(self, notes: list[_Yaml]) -> list[Parameter]:
        """An argument that the kernel never uses has a note, and no entry."""
        found: dict[int, Parameter] = {}
        for note in notes:
            type, _, size = note.get("type_name", "").rpartition(";")
            spaces = {"__local": LOCAL, "__global": BUFFER, "__constant": BUFFER}
            kind = spaces.get(note.get("address_qualifier", ""), "")
            number = min(_size(note, "index"), _MOST_ARGUMENTS)
            found[number] = Parameter(number, kind, note.get("name", ""), type, int(size or 0))
        for entry in self.entries:
            if entry.type in ("arg_byvalue", "arg_bypointer"):
                known = found.get(entry.argument, Parameter(entry.argument, ""))
                found[entry.argument] = known._replace(kind=_kind(entry))
        count = max(found, default=-1) + 1
        return [found.get(number, Parameter(number, "")) for number in range(count)]


def _item(info: bytes, key: str, name: str) -> _Yaml:
    """A kernel's part of a list, if it has one. A library's other kernels would take far longer."""
    found = read_environments(info, key).get(name)
    if found is None:
        return {}
    item: _Yaml = yaml.load(info[found.span].rstrip(b"\0"), _LOADER)[0]
    return item


def _size(mapping: _Yaml, key: str) -> int:
    value = int(mapping.get(key, 0))
    if not 0 <= value < 1 << 30:
        raise ValueError(f"a {key} of {value}")
    return value


def _entry(mapping: _Yaml) -> Entry:
    is_image = mapping.get("addrspace") in ("image", "sampler")
    return Entry(
        str(mapping["arg_type"]),
        _size(mapping, "offset"),
        _size(mapping, "size"),
        min(int(mapping.get("arg_index", -1)), _MOST_ARGUMENTS),
        "image" if is_image else str(mapping.get("addrmode", "")),
        max(int(mapping.get("source_offset", 0)), 0),
        _size(mapping, "slm_alignment") or 16,
        int(mapping.get("bti_value", -1)),
    )


def _kind(entry: Entry) -> str:
    if entry.type == "arg_byvalue":
        return VALUE
    return {"slm": LOCAL, "image": IMAGE}.get(entry.mode, BUFFER)
