"""What the commands that rewrite kernels share: each input goes to one output, and none is lost."""

import argparse
import os
from collections.abc import Callable
from itertools import accumulate
from typing import TYPE_CHECKING

from iga_deps.api.assigning import Assignment
from iga_deps.api.loading import TEXT_SUFFIXES, is_machine_code, is_section_text
from iga_deps.cli.console import BAD_INPUT, FINE, JSON_VERSION, Content, report
from iga_deps.cli.files import STDIN, Inputs
from iga_deps.cli.jobs import run_jobs
from iga_deps.cli.outputs import InputFiles, write_output
from iga_deps.cli.settings import Settings
from iga_deps.cli.storing import updating
from iga_deps.errors import IgaDepsError, counted
from iga_deps.kernel.kernel import Kernel
from iga_deps.names import listed, short_name
from iga_deps.text.output import edited_parts

if TYPE_CHECKING:
    from iga_deps.api.patching import Program
    from iga_deps.binary.loader import Loaded, Spread

# What is written. `SAME` is text for text, a container for a container and raw code for raw code.
SAME, TEXT, RAW, JSON = "same", "text", "raw", "json"
_OPTIONS = {RAW: "--binary", JSON: "--format json"}

# Rewrites a kernel of the file at a path, and adds to a list of messages.
Rewrite = Callable[[Settings, str, Kernel, list[str]], Assignment]


def rewrite_files(arguments: argparse.Namespace, rewrite: Rewrite, form: str = SAME) -> int:
    settings = Settings(arguments)
    inputs = Inputs(arguments.paths, settings.exclusions, out_dir=arguments.out_dir)
    for failure in inputs.failures:
        report(failure.render())
    status = BAD_INPUT if inputs.failures else FINE
    if arguments.dump_config:
        from iga_deps.cli.dump_config import dump_config

        return max(status, dump_config(settings, list(inputs.files)))
    outputs = _outputs(arguments, inputs.files, form)
    job = _Job(settings, arguments, rewrite, outputs, form)
    for failed, messages in run_jobs(job, list(outputs), arguments.jobs):
        status = BAD_INPUT if failed else status
        for message in messages:
            report(message)
    if inputs.skipped:
        report(
            f"iga-deps: note: skipped {counted(len(inputs.skipped), 'binary', 'binaries')}, such as"
            f" {inputs.skipped[0]}; a binary is rewritten only if it is named"
        )
    return status


def note_on(kernel: Kernel, note: str) -> str:
    """A binary may hold many kernels, so there a note says which it is about."""
    name = f"{short_name(kernel.name)}: " if kernel.is_binary else ""
    return f"{kernel.path}: note: {name}{note}"


def _outputs(arguments: argparse.Namespace, files: dict[str, str], form: str) -> dict[str, str]:
    if STDIN in files and (arguments.in_place or arguments.out_dir is not None):
        raise IgaDepsError("standard input has no name; use -o OUT, or standard output")
    if arguments.in_place:
        if form in _OPTIONS:
            option = _OPTIONS[form]
            raise IgaDepsError(f"{option} --in-place would replace the source; use -o or --out-dir")
        return {path: path for path in files}
    if arguments.out_dir is None:
        if len(files) > 1:
            raise IgaDepsError(f"{len(files)} files need --out-dir DIR or --in-place")
        return dict.fromkeys(files, arguments.output or STDIN)
    sources: dict[str, str] = {}
    for path, name in files.items():
        output = os.path.join(arguments.out_dir, _renamed(name, form))
        if sources.setdefault(output, path) != path:
            raise IgaDepsError(f"{sources[output]} and {path} would both be written to {output}")
    return {path: output for output, path in sources.items()}


def _renamed(name: str, form: str) -> str:
    stem, suffix = os.path.splitext(name)
    if form == RAW:
        return stem + (".krn" + suffix[4:] if suffix.startswith((".asm", ".krn")) else ".krn")
    if form == SAME or (form == TEXT and suffix in TEXT_SUFFIXES):
        return name
    return stem + (".json" if form == JSON else ".asm")


class _Job:
    def __init__(
        self,
        settings: Settings,
        arguments: argparse.Namespace,
        rewrite: Rewrite,
        outputs: dict[str, str],
        form: str,
    ) -> None:
        self.settings = settings
        self.rewrite = rewrite
        self.outputs = outputs
        self.form = form
        self.drop_ir: bool = arguments.drop_ir
        self.makes_folders = arguments.out_dir is not None
        self.is_stdin_named = arguments.stdin_filename is not None
        self.inputs = InputFiles(outputs)

    def __call__(self, path: str, spread: "Spread") -> tuple[bool, list[str]]:
        """Whether it has failed, and what there is to say."""
        messages: list[str] = []
        try:
            self._convert(path, self.outputs[path], spread, messages)
        except IgaDepsError as error:
            error.path = error.path or self.settings.name(path)
            return True, [error.render()]
        return False, messages

    def _convert(self, path: str, output: str, spread: "Spread", messages: list[str]) -> None:
        replaces = self.inputs.is_replaced_by(output, path if self.form in (SAME, TEXT) else None)
        with updating(output if replaces else None) as version:
            data, name = self.settings.read(path), self.settings.name(path)
            is_binary = is_machine_code(data, name)
            if is_binary and self.form == TEXT:
                self.inputs.is_replaced_by(output)
            form = SAME if replaces else self._form(path, output, is_binary)
            if is_binary:
                program = self.settings.program(path, data)
                new = self._from_program(path, program, form, spread, messages)
            else:
                (kernel,) = self.settings.chosen_in(data, name, self.settings.kernel)
                new = self._from_kernel(path, kernel, form, messages)
            if not replaces or not _is_unchanged(new, data):
                write_output(output, new, self.makes_folders, version)

    def _form(self, path: str, output: str, is_binary: bool) -> str:
        """With macros, `SAME` writes into the author's text, and `TEXT` into its expansion."""
        if self.form != SAME:
            return self.form
        if is_binary:
            wants_text = output == STDIN or os.path.splitext(output)[1].lower() in TEXT_SUFFIXES
            return TEXT if wants_text else SAME
        # With --stdin-filename, an editor puts the output in the place of that file.
        return SAME if path == STDIN == output and self.is_stdin_named else TEXT

    def _rewritten(self, path: str, kernel: Kernel, messages: list[str]) -> Assignment:
        result = self.rewrite(self.settings, path, kernel, messages)
        # In text without annotations they have moved already.
        if (moved := result.moved) and (kernel.is_binary or kernel.is_annotated()):
            messages.append(
                f"{kernel.path}: warning: this moves {listed(moved)}, whose offset is recorded"
                " elsewhere; update it there, or if a container has it, use `iga-deps patch`"
            )
        if is_section_text(kernel.path):
            from iga_deps.binary.ocloc_folder import is_in_its_folder

            if not is_in_its_folder(kernel.path):
                messages.append(
                    f"{kernel.path}: warning: outside its folder from `ocloc disasm`, the entries"
                    " and relocations of this text are not known and may move; to keep them, run"
                    " this on the program itself"
                )
        return result

    def _from_kernel(self, path: str, kernel: Kernel, form: str, messages: list[str]) -> Content:
        if form == RAW:
            from iga_deps.binary.code import assembled

            # In raw code, no label or comment says where an offset has gone.
            pinned = kernel.replace(movable=False) if kernel.movable else kernel
            result = self._rewritten(path, pinned, messages)
            warnings: list[IgaDepsError] = []
            code = assembled(result.edits, result.kernel, warnings)
            messages += [f"{each.place}: warning: {each.message}" for each in warnings]
            return [code]
        result = self._rewritten(path, kernel, messages)
        if form == JSON:
            from iga_deps.binary.code import described

            return [_as_json([described(result.edits, None)])]
        if form == TEXT:
            return edited_parts(result.edits)
        from iga_deps.text.replacements import written_text

        return [written_text(result.edits)]

    def _from_program(
        self, path: str, program: "Program", form: str, spread: "Spread", messages: list[str]
    ) -> Content:
        if form == SAME:
            patched, said = program.edited(
                lambda kernel, said: self._rewritten(path, kernel, said).edits, self.drop_ir, spread
            )
            messages += [*said, *(f"{program.path}: note: {note}" for note in patched.notes)]
            return patched.pieces
        if form == JSON:
            return [self._described(path, program, messages)]
        loaded = _only_kernel(program)
        if form == TEXT:
            return self._from_kernel(path, loaded.kernel, TEXT, messages)
        from iga_deps.binary.code import reannotated
        from iga_deps.binary.writer import notes_on_raw_code

        new = reannotated(self._rewritten(path, loaded.kernel, messages).edits, loaded.code)
        if program.file.is_raw:
            messages += [f"{program.path}: note: {note}" for note in notes_on_raw_code(new)]
        return [new.data]

    def _described(self, path: str, program: "Program", messages: list[str]) -> bytes:
        from iga_deps.binary.code import described

        return _as_json(
            [
                described(self._rewritten(path, each.kernel, messages).edits, each.code.data)
                for each in program.loaded
            ]
        )


def _is_unchanged(new: Content, old: bytes) -> bool:
    starts = accumulate(map(len, new), initial=0)
    return sum(map(len, new)) == len(old) and all(map(old.startswith, new, starts))


def _only_kernel(program: "Program") -> "Loaded":
    """It keeps its offsets, since the container stays as it is."""
    file = program.file
    copies = file.distinct_copies()
    if len(copies) > 1:
        raise IgaDepsError(
            f"text and raw code hold one kernel, and this has {len(copies):,}:"
            f" {file.how_to_choose(copies)}, or write the whole program with -o PROGRAM"
        )
    return file.decoded(copies[0])


def _as_json(kernels: list[dict[str, object]]) -> bytes:
    import json

    return json.dumps({"version": JSON_VERSION, "kernels": kernels}).encode() + b"\n"
