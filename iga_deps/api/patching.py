"""`extract` and `patch`, and `assign` and `fix` for a whole program."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

from iga_deps.api.loading import is_machine_code, read_file, with_extension
from iga_deps.api.options import TargetOptions, argument_layer, names
from iga_deps.assigner.padding import aligned
from iga_deps.binary.code import reannotated
from iga_deps.binary.image import Code, NewCode
from iga_deps.binary.listing import written_name
from iga_deps.binary.loader import Loaded, MachineCode, is_worth_reading
from iga_deps.binary.writer import refuse_read_only, rewritten
from iga_deps.errors import IgaDepsError, counted, suggestion
from iga_deps.hardware.catalog import named_variant
from iga_deps.hardware.settings import Layer, Request
from iga_deps.kernel.edits import Edits, unchanged_steps
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import PROLOG, START_ALIGNMENT
from iga_deps.kernel.source import Source, decode, encode

if TYPE_CHECKING:
    from iga_deps.binary.patching import Patch
    from iga_deps.linter.diagnostic import Diagnostic

_HEADER_LINE = re.compile(
    rb"^[ \t\xef\xbb\xbf]*//\.(kernel|platform|member)[ \t]+(\S+)", re.MULTILINE
)


class Patched(NamedTuple):
    """A program with new code. `notes` say what had to go, and `warnings` are the assembler's."""

    data: bytes
    notes: list[str]
    warnings: list[IgaDepsError]


class UnsafeText(IgaDepsError):
    """`patch` was given text in which the linter finds errors, the `diagnostics`."""

    diagnostics: list["Diagnostic"]


class Program:
    """A zebin, an archive or raw code, whose kernels can be replaced. No call writes a file.

    With `kernel` or `member`, only the kernels of that name, or in that member, take part.
    """

    def __init__(
        self,
        data: bytes,
        path: str,
        request: Request,
        kernel: str | None = None,
        member: str | None = None,
    ) -> None:
        if not is_machine_code(data, path):
            raise IgaDepsError("this is text, and a zebin, an archive or raw code is needed", path)
        self._file = MachineCode(data, path, with_extension(path, request))
        self._kernel, self._member = kernel, member
        self.path = path
        if member is not None:
            self._require("member", member, [image.member for image in self._file.images])
        if kernel is not None:
            self._require("kernel", kernel, self._names())

    @staticmethod
    def load(
        path: str | os.PathLike[str],
        kernel: str | None = None,
        member: str | None = None,
        **options: Unpack[TargetOptions],
    ) -> "Program":
        name = os.fspath(path)
        request = Request([argument_layer(options)], [])
        return Program(read_file(name), name, request, kernel, member)

    def __reduce__(self) -> tuple[object, ...]:
        file = self._file
        return _restored, (file.data, file.path, _plain(file.request), self._kernel, self._member)

    def _names(self) -> list[str]:
        codes = [code for image in self._file.images for code in image.kernels]
        return list(dict.fromkeys(written_name(code.name) for code in codes))

    def _require(self, what: str, name: str, known: list[str]) -> None:
        if name not in known:
            advice = suggestion(name, known) if any(known) else "this is no archive"
            raise IgaDepsError(f"no {what} is called `{name}`; {advice}", self.path)

    def _is_wanted(self, code: Code) -> bool:
        return written_name(code.name) == self._kernel if self._kernel else is_worth_reading(code)

    @cached_property
    def loaded(self) -> list[Loaded]:
        found = self._file.load(True, self._is_wanted, self._member)
        if not found:
            raise IgaDepsError("it holds no such kernel for that platform or member", self.path)
        return found

    @property
    def kernels(self) -> list[Kernel]:
        """Since the writer moves what the container records, none of their offsets has to stay."""
        return [each.kernel for each in self.loaded]

    def require_writable(self) -> None:
        refuse_read_only(self._file, [each.image for each in self.loaded])

    def rewritten(self, edits: Iterable[Edits]) -> Patched:
        """The program after edits of its `kernels`, such as those of `assign` or `fix`."""
        # By their text, so that edits may come from another process.
        unedited = defaultdict(list)
        for old in reversed(self.loaded):
            unedited[old.kernel.path, _text_of(old.kernel)].append(old)
        changes = defaultdict(list)
        for each in edits:
            kernel = each.kernel
            found = unedited[kernel.path, _text_of(kernel)] if kernel.is_binary else []
            if not found:
                message = f"`{kernel.name}` is not one of its `kernels`, or is edited twice"
                raise IgaDepsError(message, self.path)
            old = found.pop()
            changes[old.image].append(reannotated(_realigned(each), old.code))
        return Patched(*rewritten(self._file, changes), [])

    def assign(self, **options: Any) -> Patched:
        """The program with new annotations. The options are those of `iga_deps.assign`."""
        from iga_deps.api.assigning import assign

        return self.rewritten(assign(kernel, **options).edits for kernel in self.kernels)

    def fix(self, **options: Any) -> Patched:
        """The program with its faults repaired. The options are those of `iga_deps.fix`."""
        from iga_deps.api.linting import fix

        repairs = (fix(kernel, **options) for kernel in self.kernels)
        return self.rewritten(repair.edits for repair in repairs if repair.changed)

    def texts(self) -> dict[str, bytes]:
        """The text of each kernel by its name, or by `MEMBER/NAME` where members differ in it."""
        by_name = defaultdict(list)
        for each in self.loaded:
            by_name[written_name(each.code.name)].append(each)
        texts = {}
        for name, kernels in by_name.items():
            shared = len({_text_of(each.kernel) for each in kernels}) == 1 and self._member is None
            for each in kernels:
                member = written_name(self._file.images[each.image].member)
                if shared or not member:
                    texts[name] = _text_of(each.kernel)
                else:
                    first, _, rest = _text_of(each.kernel).partition(b"\n")
                    key = f"{member}/{name}" if len(kernels) > 1 else name
                    texts[key] = b"\n".join([first, encode(f"//.member {member}"), rest])
        return texts

    def patched(
        self, sources: list[Source], lint_options: Callable[[Kernel], dict[str, Any]]
    ) -> Patched:
        """The program with the kernels that the texts name replaced. See `patch`."""
        patches = self._patches([_Header(source) for source in sources])
        _refuse_hazards(patches, lint_options)
        changes: dict[int, list[NewCode]] = defaultdict(list)
        warnings: list[IgaDepsError] = []
        for patch in patches:
            kernel = patch.kernel.replace(anchors=patch.anchors())
            padded = aligned(Edits(kernel, unchanged_steps(kernel)))
            changes[patch.old.image].append(patch.new_code(padded, warnings))
        return Patched(*rewritten(self._file, changes), warnings)

    def _patches(self, headers: list["_Header"]) -> list["Patch"]:
        from iga_deps.binary.patching import Patch

        def key(name: str | None) -> str | None:
            """Raw code has no name but that of its file, so any text is meant for it."""
            return "" if self._file.is_raw else name and written_name(name)

        named: dict[str | None, list[Loaded]] = {key(each.value("kernel")): [] for each in headers}
        for each in self._file.load(True, lambda code: key(code.name) in named, self._member):
            named[key(each.code.name)].append(each)
        patches: dict[int, Patch] = {}
        for header in headers:
            for old in self._replaced(header, named[key(header.value("kernel"))]):
                refuse_read_only(self._file, [old.image])
                if (earlier := patches.get(id(old))) is not None:
                    raise header.error("kernel", f"{earlier.kernel.path} replaces this kernel too")
                patches[id(old)] = Patch(old, header.source)
        return list(patches.values())

    def _replaced(self, header: "_Header", found: list[Loaded]) -> list[Loaded]:
        """Which of the kernels of its name a text replaces."""
        name, platform, member = map(header.value, ("kernel", "platform", "member"))
        if not found:
            if name is None:
                raise header.error("kernel", "begin the text with `//.kernel NAME`")
            known = [each for each in self._names() if each != name]
            advice = suggestion(name, known) if known else "leave out -p"
            raise header.error("kernel", f"{self.path} has no such kernel; {advice}")
        members = {written_name(self._file.images[each.image].member): each for each in found}
        if member is not None and any(members):
            if member not in members:
                advice = suggestion(member, list(members))
                raise header.error("member", f"no such member has `{name}`; {advice}")
            found = [members[member]]
        fitting = [each for each in found if platform is None or _goes_by(each.kernel, platform)]
        if not fitting:
            actual = " and ".join(dict.fromkeys(each.kernel.target.name for each in found))
            raise header.error(
                "platform",
                f"this text is for {platform}, but {self.path} is for {actual}; edit the text that"
                " `iga-deps extract` gives for this program",
            )
        if len({_text_of(each.kernel) for each in fitting}) > 1:
            raise header.error(
                "kernel",
                "several members have this kernel, with different code; say which with a line"
                f" `//.member NAME`, choosing from {', '.join(members)}",
            )
        return fitting


def _plain(request: Request) -> list[list[tuple[str, dict[str, Any], str | None]]]:
    sides = (request.above, request.below)
    return [[(each.origin, each.values, each.kernel) for each in side] for side in sides]


def _restored(data: bytes, path: str, sides: list[list[Any]], *chosen: str | None) -> Program:
    above, below = ([Layer(*each) for each in side] for side in sides)
    return Program(data, path, Request(above, below), *chosen)


class _Header:
    """The lines by which a text says which kernel it replaces."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.lines = {decode(each[1]): each for each in [*_HEADER_LINE.finditer(source.data)][::-1]}

    def value(self, key: str) -> str | None:
        return decode(self.lines[key][2]) if key in self.lines else None

    def error(self, key: str, message: str) -> IgaDepsError:
        return self.source.error(self.lines[key].start(2) if key in self.lines else 0, message)


def _text_of(kernel: Kernel) -> bytes:
    assert kernel.source is not None
    return kernel.source.original()


def _goes_by(kernel: Kernel, name: str) -> bool:
    return named_variant(kernel.platform, name) == kernel.platform


def _realigned(edits: Edits) -> Edits:
    """`fix` makes small edits, and leaves it to the writer to pad before a thread's start."""
    offsets, landing_offset = edits.kernel.offsets(), edits.layout.landing_offset
    starts = [anchor.index for anchor in edits.kernel.anchors if anchor.name == PROLOG]
    moved = [landing_offset(place) for place in starts if landing_offset(place) != offsets[place]]
    return aligned(edits) if any(offset % START_ALIGNMENT for offset in moved) else edits


def _refuse_hazards(patches: list["Patch"], options: Callable[[Kernel], dict[str, Any]]) -> None:
    """A kernel that comes back as it was is no worse for it, whatever its faults."""
    from iga_deps.api.linting import lint

    found = []
    for kernel in {p.kernel.path: p.kernel for p in patches if not p.is_unchanged()}.values():
        chosen = options(kernel)
        failing = ("error", "warning") if chosen.get("strict") else ("error",)
        found += [each for each in lint(kernel, **chosen) if each.severity in failing]
    if found:
        error = UnsafeText(
            f"the linter has {counted(len(found), 'finding')}, so nothing is patched;"
            " run `iga-deps assign --in-place` on the text"
        )
        error.diagnostics = found
        raise error


def extract(
    program: str | os.PathLike[str],
    kernel: str | None = None,
    member: str | None = None,
    **options: Unpack[TargetOptions],
) -> dict[str, str]:
    """Each kernel as text that is safe to edit, by name; by `MEMBER/NAME` where members differ."""
    texts = Program.load(program, kernel, member, **options).texts()
    return {name: decode(text) for name, text in texts.items()}


def patch(
    program: str | os.PathLike[str],
    texts: str | bytes | Iterable[str | bytes] | Mapping[str, str | bytes],
    *,
    strict: bool = False,
    ignore: Iterable[str] = (),
    **options: Unpack[TargetOptions],
) -> Patched:
    """The program with the kernels that `texts` name replaced. Its file is not changed.

    The keys of a mapping are the paths for messages. If the linter finds an error in a text that
    differs from its kernel, this raises `UnsafeText`.
    """
    if not isinstance(texts, Mapping):
        listed = [texts] if isinstance(texts, str | bytes) else list(texts)
        texts = {f"<text {number}>": text for number, text in enumerate(listed, 1)}
    sources = [
        Source(encode(text) if isinstance(text, str) else text, path)
        for path, text in texts.items()
    ]
    chosen = {"strict": strict, "ignore": names(ignore)}
    return Program.load(program, **options).patched(sources, lambda _: chosen)
