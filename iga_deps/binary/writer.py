"""Writes a container, or raw code, in which some kernels have new code."""

from collections.abc import Iterable, Mapping

from iga_deps.binary import archive
from iga_deps.binary.image import NewCode
from iga_deps.binary.loader import MachineCode, placed_at
from iga_deps.binary.walk import COMPACTED_NOP
from iga_deps.binary.zebin_writer import RECOMPILED, ZebinWriter
from iga_deps.errors import IgaDepsError
from iga_deps.isa.encoding import NATIVE_BYTES


def rewritten(file: MachineCode, changes: Mapping[int, list[NewCode]]) -> tuple[bytes, list[str]]:
    """The new file, and a note on each part that had to go. `changes` go by image."""
    refuse_read_only(file, changes)
    if not changes:
        return file.data, []
    if file.is_raw:
        return _raw(changes[0][-1]), []
    with placed_at(file.path):
        if not file.data.startswith(archive.MAGIC):
            return ZebinWriter(file.data, changes[0]).write()
        members = archive.read_members(file.data)
        notes = []
        for number, codes in changes.items():
            place = file.images[number].member_number
            content, dropped = ZebinWriter(members[place].content, codes).write()
            members[place] = members[place]._replace(content=content)
            notes += [f"{members[place].name}: {note}" for note in dropped]
        kept = [member for member in members if member.name != archive.PORTABLE_FORM]
        if len(kept) < len(members):
            notes.append(f"dropped the member `{archive.PORTABLE_FORM}`, {RECOMPILED}")
        return archive.write_archive(kept), notes


def refuse_read_only(file: MachineCode, images: Iterable[int]) -> None:
    for number in images:
        if file.images[number].read_only:
            raise IgaDepsError(file.images[number].read_only, file.path)


def _raw(new: NewCode) -> bytes:
    """The zeros after the code stay, and so does Mesa's rounding up to a native instruction."""
    padding = new.old.padding
    zeros = padding.removeprefix(COMPACTED_NOP)
    is_rounded = zeros != padding and (len(new.data) - len(new.old.data)) % NATIVE_BYTES == 0
    return new.data + (padding if is_rounded else zeros)
