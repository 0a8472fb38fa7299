"""Writes a container, or raw code, in which some kernels have new code.

A zebin or an archive may change its size. Inside a host file it may not, since the host's code
knows where each image starts and ends. There it is filled up to its old size, or refused.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from iga_deps.binary import archive, compression
from iga_deps.binary.containers import Container, Kind, Part
from iga_deps.binary.image import Code, NewCode
from iga_deps.binary.loader import Copy, MachineCode, RawCode, placed_at
from iga_deps.binary.walk import COMPACTED_NOP
from iga_deps.binary.zebin_writer import ZebinWriter
from iga_deps.errors import IgaDepsError, counted
from iga_deps.isa.encoding import NATIVE_BYTES, inserted_bytes
from iga_deps.isa.swsb import NO_SWSB
from iga_deps.isa.syncs import sync_nop
from iga_deps.names import listed

_MESA_SUFFIX = ".bin"
# The stretches of a file in a row. Joining them would copy a library of perhaps 300 MB.
Pieces = list[bytes | memoryview]
_Changes = Mapping[int, Mapping[int, NewCode]]  # by member, and then by the kernel's place in it


def rewritten(
    file: MachineCode, changes: Mapping[Copy, NewCode], drop_ir: bool
) -> tuple[Pieces, list[str]]:
    """The new file, and notes on what else has changed, or what the user has to know."""
    refuse_read_only(file, [copy.member for copy in changes])
    if not changes:
        return [file.data], []
    if isinstance(file.container, RawCode):
        (new,) = changes.values()
        data = new.data + _raw_padding(file, file.container.code, len(new.data))
        return [data], [] if data == file.data else notes_on_raw_code(new)
    by_member = _with_twins(file, changes)
    with placed_at(file.path):
        writer = _ContainerWriter(file.container, by_member, drop_ir)
        pieces = writer.file()
    notes = writer.notes()
    if others := by_member.keys() - {copy.member for copy in changes}:
        names = listed(file.members[number].name for number in sorted(others))
        notes.insert(0, f"also changed {names}, with the same code, which the runtime may choose")
    return pieces, notes


def refuse_read_only(file: MachineCode, members: Iterable[int]) -> None:
    for number in members:
        if reason := file.members[number].outline.read_only:
            raise IgaDepsError(reason, file.path)


def _with_twins(file: MachineCode, changes: Mapping[Copy, NewCode]) -> _Changes:
    """A change reaches every kernel with the same code, unless that has a change of its own.

    The runtime prefers `64.20.1.0` to `64.bmg`, so a change to only one of them could go unused.
    """
    by_key = {copy.key: new for copy, new in changes.items()}
    writable = [n for n, member in enumerate(file.members) if not member.outline.read_only]
    by_member: dict[int, dict[int, NewCode]] = defaultdict(dict)
    for copy in file.copies_called({copy.name for copy in changes}, writable):
        if copy.key in by_key:
            by_member[copy.member][copy.number] = changes.get(copy, by_key[copy.key])
    return dict(by_member)


class _ContainerWriter:
    """Each method gives the new bytes of a part, which lies in `data`."""

    def __init__(self, container: Container, changes: _Changes, drop_ir: bool) -> None:
        self.container, self.changes, self.drop_ir = container, changes, drop_ir
        self._members_by_note: dict[str, list[str]] = defaultdict(list)
        self._ir: set[str] = set()  # the names of the sections and members, dropped or kept
        self._changed = 0  # the number of programs with other code
        self._is_bindless = False

    def file(self) -> Pieces:
        root, data = self.container.root, self.container.data
        if root.kind is Kind.HOST:
            return self._host(root, data)
        return [self._whole(root, data, len(data))]

    def _whole(self, part: Part, data: bytes, end: int, size: int = 0) -> bytes:
        """Whatever follows the part, up to `end`, stays behind it."""
        rest = data[part.end : end]
        return self._part(part, data, size - len(rest)) + rest

    def _is_touched(self, part: Part) -> bool:
        return part.member in self.changes or any(map(self._is_touched, part.children))

    def _part(self, part: Part, data: bytes, size: int) -> bytes:
        """It is filled up to `size`, and may be larger."""
        if not self._is_touched(part):
            return data[part.start : part.end]
        if part.kind is Kind.HOST:
            return b"".join(self._host(part, data))
        if part.kind is Kind.ARCHIVE:
            return self._archive(part, data, size)
        if part.kind is Kind.COMPRESSED:
            old = self.container.unpacked(part.start, part.end)
            new = self._whole(part.children[0], old, len(old))
            return data[part.start : part.end] if new == old else compression.packed(new, size)
        return self._zebin(part, data, size)

    def _zebin(self, part: Part, data: bytes, size: int) -> bytes:
        writer = ZebinWriter(data[part.start : part.end], self.changes[part.member])
        new = writer.write(self.drop_ir, size)
        for note in writer.notes:
            self._members_by_note[note].append(self.container.members[part.member].name)
        if writer.codes or self.drop_ir:
            self._changed += 1
            self._ir |= {section.name for section in writer.ir}
            self._is_bindless |= writer.is_bindless()
        return new

    def _archive(self, part: Part, data: bytes, size: int) -> bytes:
        entries, _ = archive.read_entries(data, part.start, part.end)
        children = {child.start: child for child in part.children}
        changed_before = self._changed
        members = []
        for entry in entries:
            if entry.start in children:
                members.append((entry, self._whole(children[entry.start], data, entry.end)))
            elif entry.name != archive.PORTABLE_FORM or not self.drop_ir:
                members.append((entry, data[entry.start : entry.end]))
        if self._changed > changed_before:
            self._ir |= {each.name for each in entries if each.name == archive.PORTABLE_FORM}
        if [len(new) for _, new in members] != [each.end - each.start for each in entries]:
            return archive.write_archive(data, members, size)
        # A static library keeps its index of symbols this way, whose offsets still hold.
        return b"".join(_spliced(data, part, [(entry.start, new) for entry, new in members]))

    def _host(self, part: Part, data: bytes) -> Pieces:
        images = [
            (child, self._part(child, data, child.end - child.start))
            for child in filter(self._is_touched, part.children)
        ]
        excesses = [(child, len(new) - (child.end - child.start)) for child, new in images]
        if too_large := [(child, excess) for child, excess in excesses if excess > 0]:
            raise self._no_room(part, data, too_large)
        return _spliced(data, part, [(child.start, new) for child, new in images])

    def _no_room(self, host: Part, data: bytes, too_large: list[tuple[Part, int]]) -> IgaDepsError:
        worst, excess = max(too_large, key=lambda each: each[1])
        message = (
            f"the image @{worst.start - host.start:#x} would be {counted(excess, 'byte')} larger"
            " than its place in the host file"
        )
        if len(too_large) > 1:
            message += f", and {counted(len(too_large) - 1, 'other')} would not fit either"
        other_way = "shorten the code, or load a copy from `iga-deps extract --format zebin`"
        if self.drop_ir:
            return IgaDepsError(f"{message}, even without the SPIR-V; {other_way}")
        trial = _ContainerWriter(self.container, self.changes, drop_ir=True)
        if all(trial._fits(child, data) for child, _ in too_large):
            return IgaDepsError(f"{message}; --drop-ir would make room")
        return IgaDepsError(f"{message}; --drop-ir would not make enough room, so {other_way}")

    def _fits(self, part: Part, data: bytes) -> bool:
        size = part.end - part.start
        return len(self._part(part, data, size)) == size

    def notes(self) -> list[str]:
        """A note that holds for many members is given once."""
        notes = self._notes_on_ir()
        for note, members in self._members_by_note.items():
            where = members[0] if len(members) == 1 else counted(len(members), "member")
            notes.append(f"{where}: {note}" if where else note)
        return notes

    def _notes_on_ir(self) -> list[str]:
        if not self._ir:
            return []
        names = listed(sorted(self._ir))
        if not self.drop_ir:
            when = "on a GPU that the code is not for"
            if self._is_bindless:
                when += ", and always in OpenCL, since a kernel is bindless"
            return [
                f"kept {names}, the SPIR-V which the runtime compiles in place of the new code"
                f" {when}; --drop-ir removes it"
            ]
        notes = [
            f"dropped {names}, the SPIR-V which the runtime may compile in place of the new code"
        ]
        if archive.PORTABLE_FORM in self._ir:
            notes.append("without it, an archive serves only the GPUs that it has a member for")
        if self._is_bindless:
            notes.append(
                "OpenCL needs that SPIR-V for a bindless kernel; load this through Level Zero,"
                " or compile with `ocloc -stateful_address_mode bindful`"
            )
        return notes


def _spliced(data: bytes, part: Part, contents: list[tuple[int, bytes]]) -> Pieces:
    """The part with each content laid over the bytes at its offset."""
    view, position = memoryview(data), part.start
    pieces: Pieces = []
    for start, content in contents:
        if not data.startswith(content, start):
            pieces += [view[position:start], content]
            position = start + len(content)
    return [*pieces, view[position : part.end]] if pieces else [data[part.start : part.end]]


def _raw_padding(file: MachineCode, old: Code, size: int) -> bytes:
    """The zeros after the code stay, and so does Mesa's rounding up to a native instruction.

    Mesa counts the code that it reads back in those, and would overwrite half of one at the end.
    """
    zeros = old.padding.removeprefix(COMPACTED_NOP)
    growth = (size - len(old.data)) % NATIVE_BYTES
    if zeros != old.padding:
        return zeros if growth else old.padding
    if growth and size % NATIVE_BYTES and not zeros and file.path.endswith(_MESA_SUFFIX):
        # Unlike Mesa's own filler, this is one that `iga64` can read as well.
        form = file.platforms(0, old.name)[0].container.iga_platform
        return inserted_bytes(sync_nop(NO_SWSB, True), 0, form)
    return zeros


def notes_on_raw_code(new: NewCode) -> list[str]:
    offsets = new.old_offsets
    moved = [n for n, start in enumerate(new.starts) if start != offsets[n]]
    # A landing moves if the instruction before it has gone, or has got another in front of it.
    moved += [max(n - 1, 0) for n, landing in enumerate(new.landings) if landing != offsets[n]]
    if not moved:
        return []
    return [
        f"the code from offset {offsets[min(moved)]:#x} on has moved; raw code records no entries"
        " or relocations, so update any that its owner has there"
    ]
