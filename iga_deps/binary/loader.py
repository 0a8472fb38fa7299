"""Chooses kernels in a container or in raw code, and decodes each distinct one once.

A library repeats a kernel for every GPU that it serves, often byte for byte. Each occurrence is a
`Copy`. Copies with the same key decode alike, so a job runs on the first and stands for them all.
"""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

from iga_deps.binary.containers import Container, Kind, Member, Part, Place, kind_of
from iga_deps.binary.decoder import Decoder, UnknownDevice
from iga_deps.binary.devices import names_encoding
from iga_deps.binary.image import AFTER_PROLOGUE, Code, Device, Outline
from iga_deps.binary.listing import written_name
from iga_deps.binary.walk import split_padding
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.catalog import find_platform
from iga_deps.hardware.platform import Platform
from iga_deps.hardware.settings import FUNCTION_HOLDER, Request, first
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.source import Source
from iga_deps.names import advice_on, chosen_name, listed, matching_names

Result = TypeVar("Result")
_BATCH_BYTES = 1 << 16  # of code
_HELD_BYTES = 1 << 20  # of small members, whose kernels share a batch; a large one is held alone
_NEVER_RAW = (".zebin", ".elf", ".progbin", ".ar")


class Copy(NamedTuple):
    """A kernel in one member, not yet decoded. `number` is its place among the member's kernels."""

    member: int
    number: int
    name: str
    size: int
    grfs: int | None
    is_stub: bool
    key: int


class Loaded(NamedTuple):
    """A kernel and where it came from. `program()` gives the zebin that holds it."""

    kernel: Kernel
    code: Code
    copy: Copy
    program: Callable[[], bytes]


class Batch(NamedTuple):
    """Kernels that are decoded together. With them, `percent` of the file is done."""

    copies: list[Copy]
    percent: int


# Runs a function on each batch as `map` does, but perhaps in other processes.
Spread = Callable[[Callable[[Batch], Any], Iterator[Batch]], Iterable[Any]]


class RawCode:
    """Stands in for a container. Its one kernel is named after the file."""

    def __init__(self, data: bytes, path: str) -> None:
        name, suffix = os.path.splitext(os.path.basename(path))
        if suffix.lower() in _NEVER_RAW:
            raise IgaDepsError(
                "this does not begin like a zebin, an ELF file, a `CTNI` program or an archive;"
                " if it is raw machine code, name it .krn and pass -p"
            )
        self.data = data
        self.code = Code(name, *split_padding(data))
        if data and not self.code.data:
            raise IgaDepsError("the file holds nothing but zeros")
        part = Part(Kind.RAW, 0, len(data), [], 0)
        self.members = [Member("", Place(), part, Outline(len(data), Device(), [name]))]

    def content(self, member: Member) -> memoryview:
        return memoryview(self.data)

    def codes(self, member: Member) -> list[Code]:
        return [self.code]


class MachineCode:
    """A container or raw code. `kernel`, `member` and the platform that is asked for choose in it.

    The kernels of a member have the path `file(member)`.
    """

    def __init__(
        self,
        data: bytes,
        path: str,
        request: Request,
        kernel: str | None = None,
        member: str | None = None,
    ) -> None:
        self.data, self.path, self.request = data, path, request
        self.is_raw = kind_of(data) is Kind.RAW
        self._decoder = Decoder(request, self.is_raw)
        self._held: dict[int, list[Code]] = {}  # the members that were read last, oldest first
        self._held_bytes = 0
        self._copies: dict[int, list[Copy]] = {}
        self._keys: dict[Hashable, int] = {}
        self._by_fingerprint: dict[Hashable, list[Copy]] = {}
        with placed_at(path):
            self.container = RawCode(data, path) if self.is_raw else Container(data)
            self.members = self.container.members
            self.chosen = self._for_platform(self.members_called(member))
            self.kernel = None if kernel is None else self._named(kernel)

    # Choosing

    def members_called(self, name: str | None) -> list[int]:
        """`64.bmg` is that member of every archive, and `@0x2040` all that lies at that offset."""
        if name is None:
            return list(range(len(self.members)))
        numbers = [
            number
            for number, member in enumerate(self.members)
            if name in (member.name, *member.place.labels) and member.name
        ]
        if not numbers:
            known = [member.name for member in self.members if member.name]
            advice = advice_on(name, known) if known else "this is no archive"
            raise IgaDepsError(f"no member is called `{name}`; {advice}")
        return numbers

    def _for_platform(self, numbers: list[int]) -> list[int]:
        """In a file for several GPUs, `-p` chooses."""
        asked = first(Request(self.request.above, []).layers("", []), "platform", {})
        if asked is None or len(numbers) == 1:
            return numbers
        platform = find_platform(asked)

        def fits(number: int) -> bool:
            possible = self.platforms(number, "")
            # Naming a platform does not rule out its variants, such as a first stepping.
            return any(
                each.name == platform.name or names_encoding(asked, each) for each in possible
            )

        fitting = list(filter(fits, numbers))
        if not fitting:
            names = {each.name for number in numbers for each in self.platforms(number, "")}
            if len(names) > 1:
                known = ", ".join(sorted(names))
                raise IgaDepsError(f"no member is for {platform.name}; -p can choose from {known}")
        return fitting or numbers  # with one platform, decoding names the contradiction

    def _named(self, text: str) -> str:
        by_written_name = {written_name(name): name for name in self.names()}
        return by_written_name[chosen_name(text, by_written_name, self.path)]

    def names(self) -> list[str]:
        """Those of the kernels in the chosen members, each once."""
        outlines = [self.members[number].outline for number in self.chosen]
        return list(dict.fromkeys(name for each in outlines for name in each.names))

    def platforms(self, member: int, name: str) -> list[Platform]:
        return self._decoder.platforms(self.members[member].outline.device, name)

    def path_of(self, member: int) -> str:
        name = self.members[member].name
        return f"{self.path}({name})" if name else self.path

    def copies(self) -> Iterator[Copy]:
        """The chosen kernels, in the order of the file."""
        if self.kernel is not None:
            return self.copies_called({self.kernel}, self.chosen)
        every = (copy for member in self.chosen for copy in self._copies_in(member))
        return (copy for copy in every if not copy.is_stub)

    def distinct_copies(self) -> list[Copy]:
        """The first of each set of chosen kernels that have the same code."""
        firsts: dict[int, Copy] = {}
        for copy in self.copies():
            firsts.setdefault(copy.key, copy)
        if not firsts:
            raise IgaDepsError("the container holds no kernels", self.path)
        return list(firsts.values())

    def how_to_choose(self, copies: list[Copy]) -> str:
        """The end of a message that says that only one of these can be taken."""
        if len({copy.name for copy in copies}) > 1:
            choice = "--kernel and --member" if len(self.chosen) > 1 else "--kernel"
            return f"{listed(copy.name for copy in copies)}; choose with {choice}"
        members = listed(self.members[copy.member].name for copy in copies)
        return f"the members {members} differ in it; choose with -p or --member"

    def copies_like(self, text: str) -> Iterator[Copy]:
        """Those of all the chosen kernels that have `text` in their names."""
        names = matching_names(text, self.names()) or [self._named(text)]
        return self.copies_called(set(names), self.chosen)

    def copies_called(self, names: set[str], members: Iterable[int]) -> Iterator[Copy]:
        """A member that has none of these names is not read."""
        for member in members:
            if not names.isdisjoint(self.members[member].outline.names):
                yield from (copy for copy in self._copies_in(member) if copy.name in names)

    # Telling which kernels are the same

    def _copies_in(self, member: int) -> list[Copy]:
        if member not in self._copies:
            fingerprint = self._fingerprint(member)
            if fingerprint not in self._by_fingerprint:
                self._by_fingerprint[fingerprint] = self._read_copies(member, fingerprint)
            found = self._by_fingerprint[fingerprint]
            self._copies[member] = [Copy._make((member, *copy[1:])) for copy in found]
        return self._copies[member]

    def _fingerprint(self, number: int) -> Hashable:
        """It is equal for programs that differ only in which GPU of one platform they name."""
        if len(self.members) == 1:
            return None
        member = self.members[number]
        content, note = self.container.content(member), member.outline.device_note
        platforms = self._decoder.identity(member.outline.device, member.outline.names)
        return platforms, _digest(content[: note.start], content[note.stop :])

    def _read_copies(self, member: int, fingerprint: Hashable) -> list[Copy]:
        device = self.members[member].outline.device
        copies = []
        for number, code in enumerate(self.codes(member)):
            identity: Hashable = (fingerprint, number)
            # Where the platform is in doubt, the other kernels of the program settle it.
            if fingerprint is not None and len(self.platforms(member, code.name)) == 1:
                identity = (self._decoder.identity(device, [code.name]), _identity(code))
            key = self._keys.setdefault(identity, len(self._keys))
            copy = Copy(member, number, code.name, len(code.data), code.grfs, _is_stub(code), key)
            copies.append(copy)
        return copies

    # Decoding

    def codes(self, member: int) -> list[Code]:
        if member not in self._held:
            self._held_bytes += self.members[member].outline.size
            while self._held and self._held_bytes > _HELD_BYTES:
                oldest = next(iter(self._held))
                self._held_bytes -= self.members[oldest].outline.size
                del self._held[oldest]
            with placed_at(self.path_of(member)):
                self._held[member] = self.container.codes(self.members[member])
        return self._held[member]

    def program(self, member: int) -> bytes:
        return bytes(self.container.content(self.members[member]))

    def decoded(self, copy: Copy, movable: bool = False) -> Loaded:
        """A `movable` kernel is to go back into this file, whose writer moves what it records."""
        member, codes = self.members[copy.member], self.codes(copy.member)
        code, path = codes[copy.number], self.path_of(copy.member)
        with placed_at(path):
            try:
                kernel = self._decoder.kernel(code, codes, member.outline.device, path, movable)
            except UnknownDevice as error:
                error.message += ", or choose another member with -p NAME" if member.name else ""
                raise
        return Loaded(kernel, code, copy, partial(self.program, copy.member))

    def each_kernel(
        self,
        job: Callable[[Loaded], Result],
        copies: Iterable[Copy] | None = None,
        movable: bool = False,
        spread: Spread = map,
    ) -> list[tuple[Copy, Result]]:
        """The job's result for each of `copies`, by default the chosen kernels."""
        found: list[Copy] = []
        firsts: dict[int, Copy] = {}

        def distinct() -> Iterator[Copy]:
            for copy in self.copies() if copies is None else copies:
                found.append(copy)
                if firsts.setdefault(copy.key, copy) is copy:
                    yield copy

        def run(batch: Batch) -> list[Result]:
            # Small kernels go faster if each step takes several, and stays in the CPU's caches.
            return list(map(job, [self.decoded(copy, movable) for copy in batch.copies]))

        results = [result for part in spread(run, self._batches(distinct())) for result in part]
        if not found and copies is None:
            raise IgaDepsError("the container holds no kernels", self.path)
        by_key = dict(zip(firsts, results, strict=True))
        return [(copy, by_key[copy.key]) for copy in found]

    def _batches(self, copies: Iterator[Copy]) -> Iterator[Batch]:
        batch, size = [], 0
        for copy in copies:
            batch.append(copy)
            size += copy.size
            if size >= _BATCH_BYTES:
                count = len(self.members[copy.member].outline.names)
                done = (copy.member + (copy.number + 1) / count) / len(self.members)
                yield Batch(batch, int(100 * done))
                batch, size = [], 0
        if batch:
            yield Batch(batch, 100)

    def load(self, movable: bool = False) -> list[Loaded]:
        """All the chosen kernels at once, each with its own path."""
        results = self.each_kernel(lambda loaded: loaded, movable=movable)
        return [self._as_copy(loaded, copy) for copy, loaded in results]

    def load_distinct(self, movable: bool = False) -> list[Loaded]:
        """Likewise, but only the first of those that have the same code."""
        return [self.decoded(copy, movable) for copy in self.distinct_copies()]

    def _as_copy(self, loaded: Loaded, copy: Copy) -> Loaded:
        if copy == loaded.copy:
            return loaded
        assert loaded.kernel.source is not None
        source = Source(loaded.kernel.source.original(), self.path_of(copy.member))
        program = partial(self.program, copy.member)
        code = self.codes(copy.member)[copy.number]
        return Loaded(loaded.kernel.replace(source=source), code, copy, program)


def _digest(*parts: bytes | memoryview) -> bytes:
    from hashlib import sha256

    digest = sha256()
    for part in parts:
        digest.update(part)
    return digest.digest()


def _identity(code: Code) -> Hashable:
    """All that decoding and writing go by, without holding on to the code."""
    lines = repr(code.lines).encode()
    recorded = tuple(code.entries), tuple(code.relocations)
    return code.name, code.grfs, len(code.data), recorded, _digest(code.data, code.padding, lines)


def _is_stub(code: Code) -> bool:
    """The compiler also writes the holder for a program with global variables and no functions."""
    if code.name != FUNCTION_HOLDER:
        return False
    return {entry.name for entry in code.entries} - {AFTER_PROLOGUE} == {code.name}


@contextmanager
def placed_at(path: str) -> Iterator[None]:
    """Errors in machine code have no line, and name the file or the member."""
    try:
        yield
    except IgaDepsError as error:
        if error.path and error.path != path:  # a fault in a platform file
            raise
        raise IgaDepsError(error.message, path) from None
