"""What `assign` and `strip` share: each input goes to one output, and none is lost on the way."""

import argparse
import os
from collections.abc import Callable, Iterable

from iga_deps.api.assigning import Assignment
from iga_deps.api.loading import TEXT_SUFFIXES, is_machine_code
from iga_deps.cli.console import BAD_INPUT, FINE, JSON_VERSION, report
from iga_deps.cli.files import STDIN, Inputs
from iga_deps.cli.jobs import run_jobs
from iga_deps.cli.outputs import InputFiles, listed, write_output
from iga_deps.cli.settings import Settings
from iga_deps.errors import IgaDepsError
from iga_deps.kernel.kernel import Kernel

# What is written. `SAME` is text for text, a container for a container and raw code for raw code.
SAME, TEXT, RAW, JSON = "same", "text", "raw", "json"
_OPTIONS = {RAW: "--binary", JSON: "--format json"}

# Rewrites a kernel of the file at a path, and adds to a list of messages.
Rewrite = Callable[[Settings, str, Kernel, list[str]], Assignment]
# Freeing a kernel object by object takes a fortieth of the run. The last is left to the exit.
_LATEST: list[Assignment] = []


def rewrite_files(arguments: argparse.Namespace, rewrite: Rewrite, form: str = SAME) -> int:
    settings = Settings(arguments)
    inputs = Inputs(arguments.paths, settings.exclusions, False, arguments.out_dir)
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
    return status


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
        self.kernel: str | None = arguments.kernel
        self.makes_folders = arguments.out_dir is not None
        self.is_stdin_named = arguments.stdin_filename is not None
        self.inputs = InputFiles(outputs)

    def __call__(self, path: str) -> tuple[bool, list[str]]:
        messages: list[str] = []
        _LATEST.clear()
        try:
            self._convert(path, self.outputs[path], messages)
        except IgaDepsError as error:
            error.path = error.path or self.settings.name(path)
            return True, [error.render()]
        return False, messages

    def _convert(self, path: str, output: str, messages: list[str]) -> None:
        data, name = self.settings.read(path), self.settings.name(path)
        is_binary = is_machine_code(data, name)
        keeps_kind = self.form == SAME or (self.form == TEXT and not is_binary)
        replaces = self.inputs.is_replaced_by(output, path if keeps_kind else None)
        form = SAME if replaces else self._form(path, output, is_binary)
        if is_binary and form != TEXT:
            new = self._from_program(path, data, form, messages)
        else:
            kernels = self.settings.kernels_in(data, name)
            new = self._from_kernel(path, self._only(kernels), form, messages)
        if new != data or not replaces:
            write_output(output, new, self.makes_folders)

    def _form(self, path: str, output: str, is_binary: bool) -> str:
        """For text, `SAME` is the author's own, where `TEXT` may have been through `cpp`."""
        if self.form != SAME:
            return self.form
        if is_binary:
            wants_text = output == STDIN or os.path.splitext(output)[1].lower() in TEXT_SUFFIXES
            return TEXT if wants_text else SAME
        # With --stdin-filename, an editor puts the output in the place of that file.
        return SAME if path == STDIN == output and self.is_stdin_named else TEXT

    def _only(self, kernels: list[Kernel]) -> Kernel:
        names = [kernel.name for kernel in kernels]
        chosen = [kernel for kernel in kernels if self.kernel in (None, kernel.name)]
        if not chosen:
            raise IgaDepsError(f"no kernel is called `{self.kernel}`; choose from {listed(names)}")
        if len(chosen) > 1:
            choice = "its platform with -p" if len(set(names)) == 1 else "it with --kernel"
            raise IgaDepsError(
                f"text and raw code hold one kernel, and this has {len(chosen)}: {listed(names)};"
                f" choose {choice}, or write the whole program with -o PROGRAM"
            )
        return chosen[0]

    def _rewritten(self, path: str, kernel: Kernel, messages: list[str]) -> Assignment:
        result = self.rewrite(self.settings, path, kernel, messages)
        _LATEST[:] = [result]
        # In text without annotations they have moved already.
        if (moved := result.moved) and (kernel.is_binary or kernel.is_annotated()):
            messages.append(
                f"{kernel.path}: warning: this moves {listed(moved)}; a container records such"
                " offsets, so put the kernel back with `iga-deps patch`, which moves them too"
            )
        return result

    def _pinned(self, path: str, kernel: Kernel, messages: list[str]) -> Assignment:
        """For raw code, in which no label or comment says where an offset has gone."""
        pinned = kernel.replace(movable=False) if kernel.movable else kernel
        return self._rewritten(path, pinned, messages)

    def _from_kernel(self, path: str, kernel: Kernel, form: str, messages: list[str]) -> bytes:
        if form == RAW:
            from iga_deps.binary.code import assembled

            result = self._pinned(path, kernel, messages)
            warnings: list[IgaDepsError] = []
            code = assembled(result.edits, result.kernel, warnings)
            messages += [f"{each.place}: warning: {each.message}" for each in warnings]
            return code
        result = self._rewritten(path, kernel, messages)
        if form == JSON:
            return _as_json([(result, None)])
        if form == TEXT:
            return result.data
        from iga_deps.text.replacements import written_text

        return written_text(result.edits)

    def _from_program(self, path: str, data: bytes, form: str, messages: list[str]) -> bytes:
        from iga_deps.api.patching import Program
        from iga_deps.binary.code import edited_code

        name = self.settings.name(path)
        program = Program(data, name, self.settings.request(path), self.kernel)
        if form == RAW:
            result = self._pinned(path, self._only(program.kernels), messages)
            return edited_code(result.edits, program.loaded[0].code.data)
        if form == SAME:
            program.require_writable()
        results = (self._rewritten(path, each, messages) for each in program.kernels)
        if form == JSON:
            return _as_json(zip(results, [each.code.data for each in program.loaded], strict=True))
        patched = program.rewritten(result.edits for result in results)
        messages += [f"{name}: note: {note}" for note in patched.notes]
        return patched.data


def _as_json(results: Iterable[tuple[Assignment, bytes | None]]) -> bytes:
    """Each assignment comes with the old code, if the input had that."""
    import json

    from iga_deps.binary.code import described

    kernels = [described(result.edits, code) for result, code in results]
    return json.dumps({"version": JSON_VERSION, "kernels": kernels}).encode() + b"\n"
