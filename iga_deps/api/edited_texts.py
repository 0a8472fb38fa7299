"""The steps of `patch`: find the kernel that each text replaces, lint the text, and encode it."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from iga_deps.assigner.padding import aligned
from iga_deps.binary.image import NewCode
from iga_deps.binary.listing import text_of, written_name
from iga_deps.binary.loader import Copy, Loaded, MachineCode
from iga_deps.binary.patching import Patch
from iga_deps.binary.writer import refuse_read_only
from iga_deps.deps.subject import Subject
from iga_deps.errors import IgaDepsError, counted
from iga_deps.hardware.catalog import named_variant
from iga_deps.kernel.edits import Edits, unchanged_steps
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.source import Source, decode
from iga_deps.linter.blind_spots import blind_spots, describe_blind_spots
from iga_deps.linter.diagnostic import Diagnostic, diagnose
from iga_deps.linter.rules import ERROR, NOTE, chosen_rules
from iga_deps.names import advice_on, listed, short_name

_HEADER_LINE = re.compile(
    rb"^[ \t\xef\xbb\xbf]*//\.(kernel|platform|member)[ \t]+(\S+)", re.MULTILINE
)


class _Header:
    """The lines by which a text says which kernel it replaces."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.lines = {decode(each[1]): each for each in [*_HEADER_LINE.finditer(source.data)][::-1]}

    def value(self, key: str) -> str | None:
        return decode(self.lines[key][2]) if key in self.lines else None

    def error(self, key: str, message: str) -> IgaDepsError:
        return self.source.error(self.lines[key].start(2) if key in self.lines else 0, message)


def patches_for(file: MachineCode, sources: list[Source]) -> dict[Copy, Patch]:
    """A patch for each kernel that a text names. The writer adds those with the same code."""
    copies = _Copies(file)
    patches: dict[Copy, Patch] = {}
    for header in map(_Header, sources):
        made: dict[int, Patch] = {}
        for copy, old in copies.replaced_by(header):
            refuse_read_only(file, [copy.member])
            if copy in patches:
                raise header.error(
                    "kernel", f"{patches[copy].kernel.path} replaces this kernel too"
                )
            if copy.key not in made:
                made[copy.key] = Patch(old, header.source)
            patches[copy] = made[copy.key]
    # `extract --out-dir` writes a text for each member. Those left as they were must not hold back
    # an edit from the members that have the same code.
    unchanged = {patch for patch in set(patches.values()) if patch.is_unchanged()}
    edited = {copy.key for copy, patch in patches.items() if patch not in unchanged}
    return {
        c: patch for c, patch in patches.items() if not (patch in unchanged and c.key in edited)
    }


class _Copies:
    """Finds the kernels of a file by what a text says."""

    def __init__(self, file: MachineCode) -> None:
        self.file = file
        self.names = {written_name(name): name for name in file.names()}
        self.members: dict[str, list[int]] = defaultdict(list)  # by the name of a kernel
        for number in file.chosen:
            for name in file.members[number].outline.names:
                self.members[name].append(number)

    def replaced_by(self, header: _Header) -> list[tuple[Copy, Loaded]]:
        file = self.file
        name, platform = self._name(header), header.value("platform")
        copies = self._in_member(header, [*file.copies_called({name}, self.members[name])])
        found = file.each_kernel(lambda loaded: loaded, copies, movable=True)
        fitting = [each for each in found if platform is None or _goes_by(each[1].kernel, platform)]
        if not fitting:
            actual = " and ".join(dict.fromkeys(old.kernel.target.name for _, old in found))
            raise header.error(
                "platform",
                f"this text is for {platform}, but {file.path} is for {actual}; edit the text that"
                " `iga-deps extract` gives for this program",
            )
        if len({text_of(old.kernel) for _, old in fitting}) > 1:
            raise header.error(
                "kernel",
                "several members have this kernel, with different code; say which with a line"
                f" `//.member NAME`, choosing from {listed(self._member(c) for c, _ in fitting)}",
            )
        return fitting

    def _name(self, header: _Header) -> str:
        """Raw code has no name but that of its file, so any text is meant for it."""
        if self.file.is_raw:
            return self.file.names()[0]
        written = header.value("kernel")
        if written is None:
            raise header.error("kernel", "begin the text with `//.kernel NAME`")
        if written_name(written) not in self.names:
            advice = advice_on(written, list(self.names))
            raise header.error("kernel", f"{self.file.path} has no such kernel; {advice}")
        return self.names[written_name(written)]

    def _in_member(self, header: _Header, copies: list[Copy]) -> list[Copy]:
        """The line is ignored for a file without members, such as one taken out of a library."""
        wanted, members = header.value("member"), [self._member(copy) for copy in copies]
        if wanted is None or not any(members):
            return copies
        found = [
            copy
            for copy, member in zip(copies, members, strict=True)
            if wanted in (member, *self.file.members[copy.member].place.labels)
        ]
        if not found:
            name, advice = short_name(copies[0].name), advice_on(wanted, members)
            raise header.error("member", f"no such member has `{name}`; {advice}")
        return found

    def _member(self, copy: Copy) -> str:
        return written_name(self.file.members[copy.member].name)


def _goes_by(kernel: Kernel, name: str) -> bool:
    return named_variant(kernel.platform, name) == kernel.platform


class Review:
    """What the linter says of the texts. One that is the kernel as it was is not looked at."""

    def __init__(
        self, patches: dict[Copy, Patch], options: Callable[[Kernel], dict[str, Any]]
    ) -> None:
        self.failures: list[Diagnostic] = []
        self.warnings: list[IgaDepsError] = []
        self.notes: list[str] = []
        for patch in {each.kernel.path: each for each in patches.values()}.values():
            if not patch.is_unchanged():
                self._lint(patch.kernel, options(patch.kernel))

    def _lint(self, kernel: Kernel, options: dict[str, Any]) -> None:
        subject, is_strict = Subject(kernel, options.get("fragment", False)), options.get("strict")
        rules = chosen_rules(options.get("select", []), options.get("ignore", []))
        for each in diagnose(subject, bool(is_strict), rules):
            message = f"{each.message}; {each.help} [{each.rule}]"
            remark = IgaDepsError(message, each.path, each.line, each.column)
            if each.severity == NOTE:
                self.notes.append(str(remark))
            elif each.severity == ERROR or is_strict:
                self.failures.append(each)
            elif each.cause is None:
                self.warnings.append(remark)
        if unseen := describe_blind_spots(blind_spots(subject)):
            advice = "" if "blind-spot" in rules else "; `--select default,blind-spot` names each"
            self.notes.append(f"in {kernel.path}, the linter could not see {unseen}{advice}")

    def refusal(self) -> str:
        return (
            f"the linter has {counted(len(self.failures), 'finding')}, so nothing is patched;"
            " run `iga-deps assign --in-place` on the text"
        )


def new_codes(patches: dict[Copy, Patch], warnings: list[IgaDepsError]) -> dict[Copy, NewCode]:
    """The assembler's `warnings` are added to that list."""
    codes = {}
    for patch in dict.fromkeys(patches.values()):
        kernel = patch.kernel.replace(anchors=patch.anchors())
        codes[patch] = patch.new_code(aligned(Edits(kernel, unchanged_steps(kernel))), warnings)
    return {copy: codes[patch] for copy, patch in patches.items()}
