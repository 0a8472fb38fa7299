"""What `assign` and `strip` share: each input goes to one output."""

import argparse
import os
from collections.abc import Callable

from iga_deps.cli.console import BAD_INPUT, FINE, emit, report
from iga_deps.cli.files import STDIN, Inputs, write_file
from iga_deps.cli.jobs import run_jobs
from iga_deps.cli.settings import Settings
from iga_deps.errors import IgaDepsError
from iga_deps.kernel.kernel import Kernel

# Gives a kernel's new content, and warnings.
Rewrite = Callable[[Settings, str, Kernel], tuple[bytes, list[str]]]


def rewrite_files(arguments: argparse.Namespace, rewrite: Rewrite, binary: bool = False) -> int:
    settings = Settings(arguments)
    inputs = Inputs(arguments.paths, settings.exclusions, False, arguments.out_dir)
    for failure in inputs.failures:
        report(failure.render())
    status = BAD_INPUT if inputs.failures else FINE
    if arguments.dump_config:
        from iga_deps.cli.dump_config import dump_config

        return max(status, dump_config(settings, list(inputs.files)))
    outputs = _outputs(arguments, inputs.files, binary)
    job = _Job(settings, rewrite, outputs, arguments.out_dir is not None)
    for failed, messages in run_jobs(job, list(outputs), arguments.jobs):
        status = BAD_INPUT if failed else status
        for message in messages:
            report(message)
    return status


def _outputs(arguments: argparse.Namespace, files: dict[str, str], binary: bool) -> dict[str, str]:
    if STDIN in files and (arguments.in_place or arguments.out_dir is not None):
        raise IgaDepsError("standard input has no name; use -o OUT, or standard output")
    if arguments.in_place:
        if binary:
            raise IgaDepsError("--binary --in-place would replace the source; use -o or --out-dir")
        return {path: path for path in files}
    if arguments.out_dir is None:
        if len(files) > 1:
            raise IgaDepsError(f"{len(files)} files need --out-dir DIR or --in-place")
        return dict.fromkeys(files, arguments.output or STDIN)
    sources: dict[str, str] = {}
    for path, name in files.items():
        if binary:
            stem, suffix = os.path.splitext(name)
            name = stem + (suffix.replace("asm", "krn") if suffix.startswith(".asm") else ".krn")
        output = os.path.join(arguments.out_dir, name)
        if sources.setdefault(output, path) != path:
            raise IgaDepsError(f"{sources[output]} and {path} would both be written to {output}")
    return {path: output for output, path in sources.items()}


class _Job:
    def __init__(
        self, settings: Settings, rewrite: Rewrite, outputs: dict[str, str], makes_folders: bool
    ) -> None:
        self.settings = settings
        self.rewrite = rewrite
        self.outputs = outputs
        self.makes_folders = makes_folders

    def __call__(self, path: str) -> tuple[bool, list[str]]:
        try:
            kernel = self._kernel(path)
            data, warnings = self.rewrite(self.settings, path, kernel)
            self._write(kernel, self.outputs[path], data, self.outputs[path] == path)
        except IgaDepsError as error:
            error.path = error.path or path
            return True, [error.render()]
        return False, warnings

    def _kernel(self, path: str) -> Kernel:
        kernels = self.settings.load(path)
        if len(kernels) != 1:
            names = ", ".join(kernel.name for kernel in kernels)
            raise IgaDepsError(f"a container cannot be rewritten; pass the assembly of {names}")
        if kernels[0].is_binary and self.outputs[path] == path != STDIN:
            raise IgaDepsError("machine code is not replaced in place; write to another file")
        return kernels[0]

    def _write(self, kernel: Kernel, output: str, data: bytes, in_place: bool) -> None:
        if output == STDIN:
            emit(data)
            return
        if in_place and kernel.source is not None and kernel.source.original() == data:
            return
        if self.makes_folders:
            try:
                os.makedirs(os.path.dirname(output) or ".", exist_ok=True)
            except OSError as error:
                raise IgaDepsError(f"cannot make its folder: {error.strerror}", output) from None
        write_file(output, data)
