"""Compiled programs: `list`, `extract` and `patch`, and `assign` and `fix` for a whole one."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

from iga_deps.api.loading import is_machine_code, read_file, with_extension
from iga_deps.api.options import TargetOptions, argument_layer, names
from iga_deps.binary.containers import Kind
from iga_deps.binary.image import NewCode
from iga_deps.binary.listing import text_of, written_name
from iga_deps.binary.loader import Copy, Loaded, MachineCode, Spread
from iga_deps.errors import IgaDepsError, counted
from iga_deps.hardware.settings import Layer, Request
from iga_deps.kernel.edits import Edits
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import PROLOG, START_ALIGNMENT
from iga_deps.kernel.source import Source, decode, encode
from iga_deps.names import demangled, listed, short_name

if TYPE_CHECKING:
    from iga_deps.binary.writer import Pieces
    from iga_deps.linter.diagnostic import Diagnostic

# Gives the edits of a kernel, or None to leave it alone. It may add to a list of messages.
Editor = Callable[[Kernel, list[str]], Edits | None]
_KERNELS_WITH_NOTES = 3
_MESA_AND_MACROS = (
    "this groups `dpas` with {Atomic}. Mesa rejects that, and runs its own code without a word;"
    " for Mesa, pass --macros none"
)


class Patched:
    """A program with new code, `notes` on what follows from that, and `warnings` on the text."""

    def __init__(self, pieces: "Pieces", notes: list[str]) -> None:
        self.pieces = pieces  # of `data`, to be written one after another
        self.notes = notes
        self.warnings: list[IgaDepsError] = []

    @cached_property
    def data(self) -> bytes:
        return b"".join(self.pieces)

    def __reduce__(self) -> tuple[object, ...]:
        return Patched, ([self.data], self.notes), {"warnings": self.warnings}


class UnsafeText(IgaDepsError):
    """`patch` was given text in which the linter finds errors, the `diagnostics`."""

    diagnostics: list["Diagnostic"]


class ListedKernel(NamedTuple):
    """What a container says of a kernel. None is what it leaves unsaid or in doubt."""

    name: str
    member: str | None
    platform: str | None
    bytes: int
    grf: int | None

    @property
    def demangled(self) -> str:
        return demangled(self.name)


class Program:
    """A container, a host library or raw code, whose kernels can be replaced.

    With `kernel` or `member`, only the kernels of that name, or in that member, take part.
    No call writes a file.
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
            raise IgaDepsError("this is text, and a compiled program or raw code is needed", path)
        self.file = MachineCode(data, path, with_extension(path, request), kernel, member)
        self._kernel, self._member = kernel, member
        self.path = path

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
        file = self.file
        return _restored, (file.data, file.path, _plain(file.request), self._kernel, self._member)

    # Reading

    @cached_property
    def loaded(self) -> list[Loaded]:
        """With a `kernel`, members that have the same code for it give it only once."""
        return self.file.load(True) if self._kernel is None else self.file.load_distinct(True)

    @property
    def kernels(self) -> list[Kernel]:
        """Since the writer moves what the container records, none of their offsets has to stay."""
        return [each.kernel for each in self.loaded]

    def listed(self, text: str | None = None) -> list[ListedKernel]:
        """Each kernel, or each that has `text` in its name. Nothing is decoded."""
        file = self.file
        rows = []
        for copy in file.copies() if text is None else file.copies_like(text):
            possible = file.platforms(copy.member, copy.name)
            platform = possible[0].name if len(possible) == 1 else None
            member = file.members[copy.member].name or None
            rows.append(ListedKernel(copy.name, member, platform, copy.size, copy.grfs))
        return rows

    def texts(self, spread: Spread = map) -> dict[str, bytes]:
        """The text of each kernel by its name, or by `MEMBER/NAME` where members differ in it."""
        by_name = defaultdict(list)
        for copy, text in self.file.each_kernel(_text_of, movable=True, spread=spread):
            member = written_name(self.file.members[copy.member].name)
            by_name[written_name(copy.name)].append((member, text))
        texts: dict[str, bytes] = {}
        for name, found in by_name.items():
            is_alike = len({text for _, text in found}) == 1
            for member, text in found[:1] if is_alike else found:
                # `patch` has to know which code was meant, if the file has others of this name.
                if member and (self._member is not None or not is_alike):
                    first, _, rest = text.partition(b"\n")
                    text = b"\n".join([first, encode(f"//.member {member}"), rest])
                texts.setdefault(name if is_alike else f"{member}/{name}", text)
        return texts

    def zebins(self) -> dict[str, bytes]:
        """Each member that has a chosen kernel as a program of its own, by the member's name."""
        file = self.file
        zebins: dict[str, bytes] = {}
        for number in file.chosen:
            member = file.members[number]
            if file.kernel not in (None, *member.outline.names):
                continue
            if member.part.kind is not Kind.ZEBIN:
                raise IgaDepsError(f"this is {member.part.kind.value}, not a zebin", self.path)
            # Of several members with one name, the runtime takes the first.
            zebins.setdefault(member.name, file.program(number))
        return zebins

    # Writing

    def edited(
        self,
        editor: Editor,
        drop_ir: bool = False,
        spread: Spread = map,
        copies: list[Copy] | None = None,
    ) -> tuple[Patched, list[str]]:
        """The program after `editor` has seen each distinct kernel, and the editor's messages."""
        from iga_deps.binary.writer import refuse_read_only

        def job(loaded: Loaded) -> tuple[NewCode | None, list[str]]:
            refuse_read_only(self.file, [loaded.copy.member])
            messages: list[str] = []
            edits = editor(loaded.kernel, messages)
            if edits is None:
                return None, messages
            if self.file.is_raw and any(step.atomic and step.regroups() for step in edits.steps):
                messages.append(f"{self.path}: note: {_MESA_AND_MACROS}")
            return new_code(edits, loaded), messages

        results = self.file.each_kernel(job, copies, movable=True, spread=spread)
        changes = {copy: new for copy, (new, _) in results if new is not None}
        said = {copy.key: messages for copy, (_, messages) in results}
        return self._with(changes, drop_ir), self._abridged(list(filter(None, said.values())))

    def _abridged(self, by_kernel: list[list[str]]) -> list[str]:
        """A library may have thousands of kernels with notes, which would bury all else."""
        shown = [message for part in by_kernel[:_KERNELS_WITH_NOTES] for message in part]
        if rest := by_kernel[_KERNELS_WITH_NOTES:]:
            shown += [message for part in rest for message in part if ": warning: " in message]
            shown.append(
                f"{self.path}: note: there are notes on {counted(len(rest), 'more kernel')};"
                " choose one with --kernel and --member to see them"
            )
        return shown

    def _with(self, changes: Mapping[Copy, NewCode], drop_ir: bool) -> Patched:
        from iga_deps.binary.writer import rewritten

        return Patched(*rewritten(self.file, changes, drop_ir))

    def rewritten(self, edits: Iterable[Edits], *, drop_ir: bool = False) -> Patched:
        """The program after edits of its `kernels`, such as those of `assign` or `fix`."""
        # By their text, so that edits may come from another process.
        unedited = defaultdict(list)
        for old in reversed(self.loaded):
            unedited[old.kernel.path, text_of(old.kernel)].append(old)
        changes = {}
        for each in edits:
            kernel = each.kernel
            found = unedited[kernel.path, text_of(kernel)] if kernel.is_binary else []
            if not found:
                name = short_name(kernel.name)
                message = f"`{name}` is not one of its `kernels`, or is edited twice"
                raise IgaDepsError(message, self.path)
            old = found.pop()
            changes[old.copy] = new_code(each, old)
        return self._with(changes, drop_ir)

    def assign(self, *, drop_ir: bool = False, **options: Any) -> Patched:
        """The program with new annotations. The options are those of `iga_deps.assign`."""
        from iga_deps.api.assigning import assign

        def editor(kernel: Kernel, notes: list[str]) -> Edits:
            result = assign(kernel, **options)
            notes += [
                f"{kernel.path}: note: {short_name(kernel.name)}: {note}" for note in result.notes
            ]
            return checked_for_moves(result.edits, options)

        patched, notes = self.edited(editor, drop_ir)
        patched.notes += notes
        return patched

    def fix(self, *, drop_ir: bool = False, **options: Any) -> Patched:
        """The program with its faults repaired. The options are those of `iga_deps.fix`."""
        return self.edited(lambda kernel, _: repair_of(kernel, options), drop_ir)[0]

    def patched(
        self, sources: list[Source], lint_options: Callable[[Kernel], dict[str, Any]]
    ) -> Patched:
        """The program with the kernels that the texts name replaced. See `patch`."""
        from iga_deps.api.edited_texts import Review, new_codes, patches_for

        patches = patches_for(self.file, sources)
        review = Review(patches, lint_options)
        if review.failures:
            error = UnsafeText(review.refusal())
            error.diagnostics = review.failures
            raise error
        patched = self._with(new_codes(patches, review.warnings), drop_ir=True)
        patched.notes += review.notes
        patched.warnings = review.warnings
        return patched


def _plain(request: Request) -> list[list[tuple[str, dict[str, Any], str | None]]]:
    sides = (request.above, request.below)
    return [[(each.origin, each.values, each.kernel) for each in side] for side in sides]


def _restored(data: bytes, path: str, sides: list[list[Any]], *chosen: str | None) -> Program:
    above, below = ([Layer(*each) for each in side] for side in sides)
    return Program(data, path, Request(above, below), *chosen)


def _text_of(loaded: Loaded) -> bytes:
    return text_of(loaded.kernel)


def repair_of(kernel: Kernel, options: Mapping[str, Any]) -> Edits | None:
    """What `fix` does to a kernel of a program, if anything."""
    from iga_deps.api.linting import fix

    repair = fix(kernel, **options)
    return checked_for_moves(repair.edits, options) if repair.changed else None


def checked_for_moves(edits: Edits, options: Mapping[str, Any]) -> Edits:
    """Refuses edits of machine code that move an offset which no writer will update."""
    may_move = options.get("move") or options.get("fresh")
    if edits.kernel.is_binary and not may_move and (moved := edits.moved_anchors()):
        raise IgaDepsError(
            f"this would move {listed(each.name for each in moved)} in"
            f" `{short_name(edits.kernel.name)}`, whose offset is recorded elsewhere; pass --move"
            " and update it there",
            edits.kernel.path,
        )
    return edits


def new_code(edits: Edits, old: Loaded) -> NewCode:
    """`fix` makes small edits, and leaves it to this to pad before a thread's start."""
    from iga_deps.assigner.padding import aligned
    from iga_deps.binary.code import reannotated

    offsets, landing_offset = edits.kernel.offsets(), edits.layout.landing_offset
    starts = [anchor.index for anchor in edits.kernel.anchors if anchor.name == PROLOG]
    moved = [landing_offset(place) for place in starts if landing_offset(place) != offsets[place]]
    is_misaligned = any(offset % START_ALIGNMENT for offset in moved)
    return reannotated(aligned(edits) if is_misaligned else edits, old.code)


def list_kernels(
    program: str | os.PathLike[str],
    kernel: str | None = None,
    member: str | None = None,
    **options: Unpack[TargetOptions],
) -> list[ListedKernel]:
    """The kernels of a program, without decoding them. `kernel` may be a part of several names."""
    return Program.load(program, None, member, **options).listed(kernel)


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
    member: str | None = None,
    strict: bool = False,
    select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    **options: Unpack[TargetOptions],
) -> Patched:
    """The program with the kernels that `texts` name replaced. Its file is not changed.

    The keys of a mapping are the paths for messages. If the linter finds an error in a text that
    differs from its kernel, this raises `UnsafeText`.
    """
    if not isinstance(texts, Mapping):
        given = [texts] if isinstance(texts, str | bytes) else list(texts)
        texts = {f"<text {number}>": text for number, text in enumerate(given, 1)}
    sources = [
        Source(encode(text) if isinstance(text, str) else text, path)
        for path, text in texts.items()
    ]
    chosen = {"strict": strict, "select": names(select), "ignore": names(ignore)}
    return Program.load(program, None, member, **options).patched(sources, lambda _: chosen)
