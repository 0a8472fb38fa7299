"""Reads and writes a launch as an `.npz` file, and compares results with what it expects."""

import io
import re
from typing import Any, NamedTuple

import numpy as np

from iga_deps.emulator.launch.arguments import LocalMemory, little_endian_bytes
from iga_deps.emulator.registers import Array
from iga_deps.errors import IgaDepsError, suggestion

FORMAT = 1
_KEYS = ["kernel", "global", "local", "rtol", "atol", "format"]
_NUMBERED = re.compile(r"(arg|bytes|local|out)(0|[1-9]\d{0,3})")


class Mismatch(NamedTuple):
    """Buffer `argument` has `size` elements. The first of those `differing` is at `element`."""

    argument: int
    differing: int
    size: int
    element: tuple[int, ...]
    found: Any
    expected: Any


class Launch(NamedTuple):
    """`expected` has, by the number of its argument, what a buffer has to hold afterwards."""

    global_size: Any
    local_size: Any
    arguments: list[Any]
    kernel: str | None = None
    expected: dict[int, Array] = {}  # noqa: RUF012
    rtol: float = 0.0
    atol: float = 0.0
    ignored: tuple[str, ...] = ()  # the keys of the file that mean nothing

    def mismatches(self) -> list[Mismatch]:
        found = []
        for number, expected in sorted(self.expected.items()):
            result = self.arguments[number]
            differs = ~self._agree(result, expected)
            if differs.any():
                first = tuple(map(int, np.unravel_index(np.argmax(differs), differs.shape)))
                count = int(np.count_nonzero(differs))
                found.append(
                    Mismatch(number, count, result.size, first, result[first], expected[first])
                )
        return found

    def _agree(self, result: Array, expected: Array) -> Array:
        if result.dtype.names:  # a struct, whose padding does not count
            fields = [self._agree(result[name], expected[name]) for name in result.dtype.names]
            agree: Array = np.all(
                [each.reshape(*result.shape, -1).all(axis=-1) for each in fields], axis=0
            )
            return agree
        if result.dtype.kind not in "fc":
            return np.asarray(result == expected)
        precise = expected.astype(np.promote_types(expected.dtype, np.float64))
        with np.errstate(all="ignore"):
            return np.asarray(np.isclose(result, precise, self.rtol, self.atol, equal_nan=True))

    def to_bytes(self, inputs: list[Any]) -> bytes:
        """A file that starts from `inputs`, and expects the arguments as they are now."""
        content: dict[str, Any] = {
            "format": FORMAT,
            "kernel": self.kernel,
            "rtol": self.rtol,
            "atol": self.atol,
        }
        content |= {"global": self.global_size, "local": self.local_size}
        for number, (given, result) in enumerate(zip(inputs, self.arguments, strict=True)):
            if isinstance(given, LocalMemory):
                content[f"local{number}"] = given.size
            elif isinstance(given, bytes):
                content[f"bytes{number}"] = np.frombuffer(given, np.uint8)
            else:
                content[f"arg{number}"] = given
                if np.ndim(given):
                    content[f"out{number}"] = result
        file = io.BytesIO()
        arrays: Any = {key: np.asarray(each) for key, each in content.items() if each is not None}
        np.savez(file, **arrays)
        return file.getvalue()


def load_numpy(path: str) -> Any:
    """An array from a `.npy` file, or a dictionary of them from an `.npz` file."""
    key = ""
    try:
        with open(path, "rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            arrays = {}
            for key in loaded:
                arrays[key] = np.asarray(loaded[key])
            return arrays
    except Exception as error:  # numpy passes on the errors of zipfile, zlib and its own parser
        reason = "it is not a whole file as `numpy.save` or `numpy.savez` writes it"
        if isinstance(error, MemoryError):
            reason = "it states an array that is larger than the memory"
        elif isinstance(error, OSError) and error.strerror:
            reason = error.strerror
        elif "Object arrays" in str(error):
            reason = f"`{key or path}` holds Python objects, and only numbers and text are read"
        raise IgaDepsError(f"cannot read it: {reason}", path) from None


def read_launch(path: str) -> Launch:
    content = load_numpy(path)
    try:
        if not isinstance(content, dict):
            raise IgaDepsError("this is one array, and a launch is an `.npz` file of several")
        return _launch_of(content)
    except IgaDepsError as error:
        raise IgaDepsError(error.message, path) from None


def _single(content: dict[str, Array], key: str, kinds: str, default: Any) -> Any:
    if key not in content:
        return default
    if content[key].size != 1 or content[key].dtype.kind not in kinds:
        raise IgaDepsError(f"`{key}` has to be a single {'name' if 'U' in kinds else 'number'}")
    return content[key].item()


def _launch_of(content: dict[str, Array]) -> Launch:
    if (format := _single(content, "format", "iuf", FORMAT)) != FORMAT:
        raise IgaDepsError(f"it has format {format}, and this release reads format {FORMAT}")
    ignored = tuple(key for key in content if key not in _KEYS and not _NUMBERED.fullmatch(key))
    for key in ignored:  # a misspelt expectation would otherwise pass unchecked
        if re.match(r"(?i)(arg|arr|bytes|local|out)[a-z]*_?\d", key):
            known = [*_KEYS, "arg0", "bytes0", "local0", "out0"]
            raise IgaDepsError(f"a launch has no key `{key[:40]}`; {suggestion(key, known)}")
    if "global" not in content:
        raise IgaDepsError("it lacks the key `global`, the number of work-items")
    kernel = _single(content, "kernel", "US", None)
    arguments = _arguments(content)
    rtol, atol = (float(_single(content, key, "iuf", 0)) for key in ("rtol", "atol"))
    if not (rtol >= 0 and atol >= 0):
        raise IgaDepsError("`rtol` and `atol` cannot be negative")
    return Launch(
        content["global"],
        content.get("local"),
        arguments,
        kernel.decode(errors="replace") if isinstance(kernel, bytes) else kernel,
        _expected(content, arguments),
        rtol,
        atol,
        ignored,
    )


def _arguments(content: dict[str, Array]) -> list[Any]:
    found: dict[int, Any] = {}
    for key, array in content.items():
        numbered = _NUMBERED.fullmatch(key)
        if not numbered or numbered[1] == "out":
            continue
        number = int(numbered[2])
        if number in found:
            raise IgaDepsError(f"argument {number} is given twice, the second time as `{key}`")
        if numbered[1] == "local":
            found[number] = LocalMemory(_single(content, key, "iu", 0))
        else:
            found[number] = array if numbered[1] == "arg" else little_endian_bytes(array).tobytes()
    for number in range(len(found)):
        if number not in found:
            raise IgaDepsError(f"argument {number} is missing: it has no key `arg{number}`")
    return [found[number] for number in range(len(found))]


def _expected(content: dict[str, Array], arguments: list[Any]) -> dict[int, Array]:
    expected = {}
    for key, array in content.items():
        numbered = _NUMBERED.fullmatch(key)
        if not numbered or numbered[1] != "out":
            continue
        number = int(numbered[2])
        given = arguments[number] if number < len(arguments) else None
        if not isinstance(given, np.ndarray) or not given.ndim:
            raise IgaDepsError(f"`{key}` expects a result of argument {number}, which is no buffer")
        kinds = [(each.dtype.newbyteorder("="), each.shape) for each in (array, given)]
        if kinds[0] != kinds[1]:
            first, second = (f"{dtype} of shape {shape}" for dtype, shape in kinds)
            raise IgaDepsError(f"`{key}` is {first}, but argument {number} is {second}")
        expected[number] = array
    return expected
