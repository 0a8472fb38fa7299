"""Intel's assembler and disassembler, libiga64, through ctypes."""

import ctypes
import os
import re
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from iga_deps.errors import IgaDepsError
from iga_deps.hardware.platform import Platform
from iga_deps.hardware.target import Target
from iga_deps.kernel.source import Source

VARIABLE = "IGA_DEPS_LIBIGA"
_NAMES = ("libiga64.so.2", "libiga64.so.1", "libiga64.so")
_NEWER = "a newer Intel Graphics Compiler, such as conda-forge's intel-graphics-compiler"

_UNSUPPORTED_PLATFORM = 10
_NUMERIC_LABELS = 0x1
_LOAD_STORE_SYNTAX = 0x40
_FAIL_IF_NOT_COMPACTED = 0x4
_ALLOW_COUNTERS = 0x20
_LEGACY_DIRECTIVES = 0x1
_CHECKS = 0x1 | 0x4  # of regions and of scheduling, as in `iga64`
# The library is never told an encode mode, because an older one writes every field as 0 in MTL's.
# MTL is assembled as XeHPG instead, and `Target.spelling` gives the text that has the right bits.
_OWN_MODE = 0

# Comments are matched only so that a `#` inside one is left alone.
_LINE_MARKER = re.compile(rb"(/\*.*?(?:\*/|\Z)|//[^\n]*)|#[^\n]*", re.DOTALL)
# The library does not say that it is reentrant.
_LOCK = threading.Lock()


class LibraryError(IgaDepsError):
    """The library cannot decode the instruction at `offset`."""

    def __init__(self, message: str, offset: int = 0) -> None:
        super().__init__(message)
        self.offset = offset


class DecodeError(IgaDepsError):
    """Bytes that are no instruction.

    It has to stay in an interpreted module: a compiled subclass of an interpreted exception
    crashes the garbage collector.
    """

    def __init__(self, message: str, instruction: bytes = b"") -> None:
        super().__init__(message)
        self.instruction = instruction


class _Diagnostic(ctypes.Structure):
    _fields_ = (
        ("line", ctypes.c_uint32),
        ("column", ctypes.c_uint32),
        ("offset", ctypes.c_uint32),
        ("extent", ctypes.c_uint32),
        ("message", ctypes.c_char_p),
    )


class _Complaint(NamedTuple):
    line: int
    column: int
    offset: int
    message: str


class _Context(NamedTuple):
    """A context owns the memory of its results, so they are copied before it is released."""

    library: ctypes.CDLL
    handle: ctypes.c_void_p

    def first_error(self, status: int) -> _Complaint:
        errors = self.complaints(self.library.iga_context_get_errors)
        return next(errors, _Complaint(0, 0, 0, f"it fails with status {status}"))

    def complaints(self, getter: Any) -> Iterator[_Complaint]:
        array, count = ctypes.POINTER(_Diagnostic)(), ctypes.c_uint32()
        getter(self.handle, ctypes.byref(array), ctypes.byref(count))
        for each in array[: count.value] if count.value else []:
            message = (each.message or b"").decode("utf-8", "replace").partition("\n")[0]
            # Some end in a line number of the library's own source.
            message = re.sub(r"\(line \d+\)", "", message).strip()
            yield _Complaint(each.line, each.column, each.offset, message)


def disassemble(code: bytes, platform: Platform, load_store: bool = False) -> bytes:
    """A line for each instruction of `code`, which has to end where one does.

    Branch targets are numbers, so a part of a kernel can be disassembled on its own.
    """
    options = _options(_NUMERIC_LABELS | (_LOAD_STORE_SYNTAX if load_store else 0), 0, 0, 0, 0)
    text = ctypes.c_char_p()
    with _context(platform) as context:
        status = context.library.iga_context_disassemble(
            context.handle, options, code, len(code), None, None, ctypes.byref(text)
        )
        if status:
            error = context.first_error(status)
            raise LibraryError(f"libiga64 cannot decode this: {error.message}", error.offset)
        return text.value or b""


def assemble(
    text: bytes,
    target: Target,
    path: str = "<text>",
    warnings: list[IgaDepsError] | None = None,
    placed: Callable[[int, str], IgaDepsError] | None = None,
) -> bytes:
    """The bytes that `iga64 -a` gives. What its checks find is added to `warnings`.

    `path` is for messages, unless `placed` makes them from a position in `text` and a cause.
    Pass only text that the parser has accepted: the library traps on a remainder by zero.
    """
    source = Source(text, path)
    placed = placed or source.error
    if (position := text.find(b"\0")) >= 0:
        raise source.error(position, "a NUL byte, at which the assembler would stop")
    plain = source.data[source.first :]
    if b"#" in plain:
        plain = _LINE_MARKER.sub(rb"\1", plain)
    flags = _FAIL_IF_NOT_COMPACTED | (_ALLOW_COUNTERS if target.mode.counters else 0)
    options = _options(_CHECKS, flags, _LEGACY_DIRECTIVES, 0, 0, target.tokens, _OWN_MODE)
    code, size = ctypes.c_void_p(), ctypes.c_uint32()
    with _context(target.platform) as context:
        status = context.library.iga_context_assemble(
            context.handle, options, plain, ctypes.byref(code), ctypes.byref(size)
        )
        if status:
            errors = [context.first_error(status)]
            raise next(_text_errors(source, errors, "libiga64 cannot assemble this", placed))
        if warnings is not None:
            found = list(context.complaints(context.library.iga_context_get_warnings))
            warnings += _text_errors(source, found, "libiga64", placed)
        return ctypes.string_at(code, size.value) if size.value else b""


def _text_errors(
    source: Source,
    complaints: list[_Complaint],
    heading: str,
    placed: Callable[[int, str], IgaDepsError],
) -> Iterator[IgaDepsError]:
    starts = [source.first]
    for complaint in complaints:
        while len(starts) < complaint.line and starts[-1] < len(source.data):
            starts.append(source.line_end(starts[-1]))
        message = f"{heading}: {complaint.message}"
        if "unable to compact" in message:
            message += "; take {Compacted} off"
        if 0 < complaint.line <= len(starts):
            yield placed(starts[complaint.line - 1] + max(complaint.column - 1, 0), message)
        else:
            yield IgaDepsError(message, source.path)


def _options(*words: int) -> bytes:
    """A structure of 32-bit words that begins with its own size."""
    return struct.pack(f"{len(words) + 1}I", 4 * (len(words) + 1), *words)


@contextmanager
def _context(platform: Platform) -> Iterator[_Context]:
    with _LOCK:
        context = _create_context(platform)
        try:
            yield context
        finally:
            context.library.iga_context_release(context.handle)


def _create_context(platform: Platform) -> _Context:
    """A context of the first installed library that knows the platform."""
    named = os.environ.get(VARIABLE)
    layout = struct.Struct("NI4x")
    options = layout.pack(layout.size, platform.container.iga_platform & 0xFFFFFFFF)
    too_old = ""
    for name in [named] if named else _NAMES:
        library = _open(name)
        if isinstance(library, str):
            if named:
                raise IgaDepsError(f"{VARIABLE} does not name a usable libiga64: {library}")
            continue
        handle = ctypes.c_void_p()
        status = library.iga_context_create(options, ctypes.byref(handle))
        if status == 0:
            return _Context(library, handle)
        if status != _UNSUPPORTED_PLATFORM:
            raise IgaDepsError(f"{name} fails to start, with status {status}")
        too_old = too_old or name
    if too_old:
        raise IgaDepsError(
            f"{too_old} is too old for {platform.name}; install {_NEWER},"
            f" and set {VARIABLE} to the path of its libiga64"
        )
    raise IgaDepsError(
        "machine code needs Intel's libiga64, which is not installed; install libigc1 or libigc2"
        f" (Debian, Ubuntu), or set {VARIABLE} to the path of the library"
    )


@cache
def _open(name: str) -> ctypes.CDLL | str:
    """The library, or why it cannot be used."""
    pointer, size = ctypes.c_void_p, ctypes.c_uint32
    signatures: dict[str, list[Any]] = {
        "iga_context_create": [pointer] * 2,
        "iga_context_release": [pointer],
        "iga_context_get_errors": [pointer] * 3,
        "iga_context_get_warnings": [pointer] * 3,
        "iga_context_assemble": [pointer] * 5,
        "iga_context_disassemble": [pointer, pointer, pointer, size, pointer, pointer, pointer],
    }
    try:
        library = ctypes.CDLL(name)
        for function, arguments in signatures.items():
            getattr(library, function).argtypes = arguments
    except (OSError, AttributeError) as error:
        return str(error)
    return library
